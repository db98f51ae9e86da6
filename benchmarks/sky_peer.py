"""Compare sky maps and times with BAYESTAR's, which needs ``pip install ligo.skymap``.

The injections are the first of the P-P test in H1, L1 and V1. BAYESTAR is given the true PSDs and
the SNR series of the true waveform, and only its own call is timed. Our time runs from strain to
2,000 effective samples and the map. ``ligo.skymap`` reads our FITS file, and measures both maps.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from astropy import units
from astropy.coordinates import SkyCoord
from posteriors import SETTINGS, Trial, strain_of
from pycbc.filter import matched_filter
from pycbc.psd import from_string
from pycbc.types import TimeSeries
from pycbc.waveform import get_fd_waveform

from pycbc_dlwave import Posterior, estimate
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.simulation.injector import DESIGN_CURVES

TEMPLATE_SECONDS = 100
"""The data start 111 s before a merger."""
LOWEST_HZ = 12.0
TRIGGER_SNR = 4.5
"""As in PyCBC Live, a quieter detector's series is centred on the others' mean time."""
PEAK_SECONDS = 0.01
SERIES_SECONDS = 0.1
"""Either side of the true arrival, and of a series' centre."""


def bayestar_event(trial: Trial) -> tuple[SimpleNamespace, float]:
    """Return what a search would hand to BAYESTAR, and the frequency at which its band starts."""
    source = trial.injection.event.source
    low = max(float(frequency_before_merger(source.chirp_mass, TEMPLATE_SECONDS)), LOWEST_HZ)
    series, psds, peaks = {}, {}, {}
    for name, strain in trial.injection.strains.items():
        data = TimeSeries(strain.samples, 1 / strain.sample_rate, epoch=strain.start_time)
        spectrum = data.to_frequencyseries()
        psds[name] = from_string(DESIGN_CURVES[name], len(spectrum), data.delta_f, LOWEST_HZ - 2)
        psds[name].data[psds[name].data == 0] = psds[name].max()
        template, _ = get_fd_waveform(delta_f=data.delta_f, f_lower=low, **source.parameters())
        template.resize(len(spectrum))
        series[name] = matched_filter(template, spectrum, psds[name], low)
        arrival = trial.injection.arrival_time(name)
        near = series[name].time_slice(arrival - PEAK_SECONDS, arrival + PEAK_SECONDS)
        height, index = near.abs_max_loc()
        peaks[name] = height, near.sample_times[index]

    times = [at for height, at in peaks.values() if height > TRIGGER_SNR]
    singles = []
    for name, snr in series.items():
        height, at = peaks[name]
        at = at if height > TRIGGER_SNR else np.mean(times)
        centre = round((at - float(snr.start_time)) * snr.sample_rate)
        reach = round(SERIES_SECONDS * snr.sample_rate)
        single = SimpleNamespace(
            detector=name,
            snr=abs(snr[centre]),
            phase=np.angle(snr[centre]),
            time=snr.sample_times[centre],
            zerolag_time=snr.sample_times[centre],
            psd=psds[name].lal(),
            snr_series=snr[centre - reach : centre + reach + 1].astype(np.complex64).lal(),
        )
        singles.append(single)
    template_args = {name: getattr(source, name) for name in ("mass1", "mass2", "spin1z", "spin2z")}
    return SimpleNamespace(singles=singles, template_args=template_args), low


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    """Return a call's result, and the seconds that it took."""
    began = time.perf_counter()
    return call(*arguments, **keywords), time.perf_counter() - began


def our_posterior(trial: Trial, prior: str) -> Posterior:
    """Go from strain to the posterior, which holds its sky map."""
    return estimate(strain_of(trial.injection), trial.injection.merger_time, prior=prior)


def compare(trial: Trial, folder: Path) -> dict[str, float]:
    """Return both maps' 90% areas, searched probabilities and times."""
    from ligo.skymap.bayestar import localize
    from ligo.skymap.io import read_sky_map
    from ligo.skymap.postprocess import crossmatch

    posterior, own_seconds = timed(our_posterior, trial, "high-spin")
    posterior.write_sky_map(folder / "map.fits")
    event, low = bayestar_event(trial)
    theirs, their_seconds = timed(localize, event, "IMRPhenomD", low, cosmology=True)
    truth = trial.truth
    place = SkyCoord(
        truth["ra"] * units.rad, truth["dec"] * units.rad, truth["distance"] * units.Mpc
    )
    row = {"our seconds": own_seconds, "their seconds": their_seconds}
    for whose, sky_map in (("our", read_sky_map(folder / "map.fits", moc=True)), ("their", theirs)):
        match = crossmatch(sky_map, place, contours=[0.9])
        row[f"{whose} area"] = match.contour_areas[0]
        row[f"{whose} searched"] = match.searched_prob
        row[f"{whose} searched distance"] = match.searched_prob_dist
    return row | {
        "area ratio": row["our area"] / row["their area"],
        "time ratio": own_seconds / their_seconds,
    }


def main() -> None:
    """Print each injection's figures, and their medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=SETTINGS, help="et has no peer, and is only timed")
    parser.add_argument("--injections", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2031)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for trial in islice(SETTINGS[options.network].trials(options.seed), options.injections):
            if options.network == "hlv":
                rows.append(compare(trial, Path(folder)))
            else:
                rows.append({"our seconds": timed(our_posterior, trial, "et")[1]})
            print({name: round(float(value), 2) for name, value in rows[-1].items()}, flush=True)
    for name in rows[0]:
        least, median, most = np.quantile([row[name] for row in rows], [0, 0.5, 1])
        print(f"{name:24} median {median:.2f}, from {least:.2f} to {most:.2f}")


if __name__ == "__main__":
    main()
