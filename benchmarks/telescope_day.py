"""Scan and clean the frames of ``pycbc_dlwave_mock_data``, and score both by its injections."""

import argparse
import math
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
from measuring import run_command

import pycbc_dlwave
from pycbc_dlwave.family.basis import longest_seconds
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.coherent.waveform import Waveform
from pycbc_dlwave.simulation.events import ET_POPULATION, Event
from pycbc_dlwave.simulation.mock_data import START_HZ, MockData
from pycbc_dlwave.simulation.network import NetworkSimulator, true_psd
from pycbc_dlwave.simulation.pieces import Sweep, strain_of
from pycbc_dlwave.simulation.population import PARAMETERS, Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

DETECTORS = ("E1", "E2", "E3")
SAMPLE_RATE = 8192
START = 1_400_000_000
LOUD_SNR = 200
LOUD_SAMPLE_RATE = 4096
SAME_SECONDS = 0.5
SAME_CHIRP_MASS = 0.01
NEAR_SECONDS = 5.0
NEAR_CHIRP_MASS = 0.1
"""A second trigger this near an injection counts as reporting it twice."""
RATES = (1, 3, 10, 30, 100)
"""False alarms a day."""
SNR_EDGES = (8, 9, 10, 12, np.inf)
_PLACE = ("ra", "dec", "polarization", "coa_phase", "distance", "redshift", "f_ref")


def read_injections(folder: Path) -> dict[str, np.ndarray]:
    """Return the columns of a folder's list."""
    with h5py.File(folder / "injections.hdf") as file:
        return {name: file[name][()] for name in file}


def matches(
    events: np.ndarray, injections: dict[str, np.ndarray], seconds: float, share: float
) -> np.ndarray:
    """Say which events lie near which injections: (events, injections)."""
    in_time = abs(events["time"][:, None] - injections["tc"]) < seconds
    return in_time & (abs(events["chirp_mass"][:, None] / injections["chirp_mass"] - 1) < share)


def timed(seconds: float, *command: object) -> None:
    """Run an executable on that much strain, and print its speed and memory."""
    taken, peak = run_command(*command)
    print(
        f"{command[0]}: {seconds:.0f} s in {taken:.0f} s, {seconds / taken:.0f} times real time, "
        f"{peak:.0f} MB",
        flush=True,
    )


def score_scan(triggers: pycbc_dlwave.Triggers, injections: dict[str, np.ndarray]) -> None:
    """Print the shares found, and the triggers that are no injection's or a second of one."""
    (span,) = triggers.searched["E1"]
    is_found = matches(triggers.events, injections, SAME_SECONDS, SAME_CHIRP_MASS)
    merges = (injections["tc"] > span.start) & (injections["tc"] < span.end)
    snrs = injections["optimal_snr"]
    for low, high in (*pairwise(SNR_EDGES), (SNR_EDGES[0], np.inf)):
        chosen = is_found.any(axis=0)[merges & (snrs > low) & (snrs <= high)]
        print(f"SNR {low} to {high}: {chosen.sum()} of {len(chosen)} found, {chosen.mean():.1%}")
    twice = matches(triggers.events, injections, NEAR_SECONDS, NEAR_CHIRP_MASS).sum(axis=0) > 1
    false = triggers.events[~is_found.any(axis=1)]
    print(f"{len(triggers)} triggers; {twice.sum()} injections have two; the rates of the false:")
    print(false["false_alarm_rate"], flush=True)


def true_sweep(injections: dict[str, np.ndarray], row: int) -> Sweep:
    """Make an injection's signal again."""
    source = Source(
        **{name: injections[name][row] for name in (*PARAMETERS, "inclination")},
        approximant=injections["approximant"][row].decode(),
    )
    event = Event(source, **{name: injections[name][row] for name in _PLACE})
    psds = dict.fromkeys(DETECTORS, model_curve(EINSTEIN_TELESCOPE))
    return MockData(psds, Span(0, 1), SAMPLE_RATE, 0).sweep(event, injections["tc"][row])


def left_snr(truth: Sweep, fit: Waveform, start_time: float) -> float:
    """Return the network SNR of a signal less its fit, from the start of the data."""
    frequencies = truth.frequencies
    fitted = fit.over_chirp(frequencies, truth.epoch) * frequencies ** (-7 / 6)
    left = truth.envelopes * np.exp(-1j * truth.phase) - fitted
    is_in_data = truth.epoch + truth.times > start_time
    noise = true_psd(model_curve(EINSTEIN_TELESCOPE), frequencies)
    return float(np.sqrt(4 * np.trapezoid(abs(left) ** 2 * is_in_data / noise, frequencies).sum()))


def score_subtraction(path: Path, injections: dict[str, np.ndarray], start_time: float) -> None:
    """Print what the found signals leave, and the catalogue's size."""
    catalogue = pycbc_dlwave.read(path)
    pairs = np.argwhere(matches(catalogue.events, injections, SAME_SECONDS, SAME_CHIRP_MASS))
    left = np.array(
        [
            left_snr(true_sweep(injections, row), catalogue.fits[event], start_time)
            for event, row in pairs
        ]
    )
    snrs = injections["optimal_snr"][pairs[:, 1]]
    kilobytes = path.stat().st_size / len(catalogue) / 1e3
    print(
        f"{len(left)} signals leave a median SNR of {np.median(left):.2f}, 90% under "
        f"{np.quantile(left, 0.9):.2f}, at most {left.max():.2f}; the loudest, {snrs.max():.0f}, "
        f"leaves {left[snrs.argmax()]:.2f}; {kilobytes:.1f} kB each",
        flush=True,
    )


def score_rescan(
    again: pycbc_dlwave.Triggers, first: pycbc_dlwave.Triggers, injections: dict[str, np.ndarray]
) -> None:
    """Print what the cleaned frames give at each rate, beside what noise should."""
    events = again.events
    days = again.searched["E1"][0].duration / SECONDS_PER_DAY
    is_injected = matches(events, injections, SAME_SECONDS, SAME_CHIRP_MASS).any(axis=1)
    is_repeat = (abs(events["time"][:, None] - first.events["time"]) < NEAR_SECONDS).any(axis=1)
    for rate in RATES:
        is_rare = events["false_alarm_rate"] <= rate
        false, true, repeats = (np.sum(is_rare & x) for x in (~is_injected, is_injected, is_repeat))
        print(
            f"under {rate} a day, for {rate * days:.1f}: {false} false and {true} true; "
            f"{repeats} at subtracted times"
        )


def loud_signals(snr: float, count: int, seed: int) -> None:
    """Scan and subtract sources of one SNR, each in its own noise, and print what they leave."""
    psds = dict.fromkeys(DETECTORS, model_curve(EINSTEIN_TELESCOPE))
    rng = np.random.default_rng(seed)
    left = []
    for index in range(count):
        event = ET_POPULATION.draw(rng, NetworkSimulator(psds).reach, snr)
        seconds = math.ceil(longest_seconds(event.source.chirp_mass, START_HZ))
        span = Span(0, seconds).shifted(START)
        mock = MockData(psds, span, LOUD_SAMPLE_RATE, seed + index)
        sweep = mock.sweep(event, span.end - 10 - rng.random())
        sweep = replace(sweep, envelopes=sweep.envelopes * snr / np.linalg.norm(mock.snrs(sweep)))
        samples = mock.noise(span)
        samples += strain_of([sweep], [0, 1, 2], START, samples.shape[1], LOUD_SAMPLE_RATE)
        strain = {
            name: StrainSource.holding(Strain(own, LOUD_SAMPLE_RATE, START), f"{name}:STRAIN")
            for name, own in zip(DETECTORS, samples, strict=True)
        }
        last = {name: replace(x, core=Span(span.end - 20, span.end)) for name, x in strain.items()}
        triggers = pycbc_dlwave.scan(last, progress=False)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "catalogue.hdf"
            pycbc_dlwave.subtract(strain, triggers, catalogue_file=path, progress=False)
            (fit,) = pycbc_dlwave.read(path).fits
        left.append(left_snr(sweep, fit, START))
        print(triggers.events[["chirp_mass", "snr"]], f"leaves {left[-1]:.2f}", flush=True)
    print(f"SNR {snr:g}: the median leaves {np.median(left):.2f}, and the worst {max(left):.2f}")


def main() -> None:
    """Run the steps that are asked for."""
    steps = ("scan", "subtract", "rescan", "loud")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of frames and injections")
    parser.add_argument("output", type=Path, help="a folder for the results")
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    parser.add_argument("--frames", type=int, help="use only so many of each detector's")
    parser.add_argument("--loud-sources", type=int, default=8, help=f"of SNR {LOUD_SNR}")
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    injections = read_injections(options.folder)
    frames = [
        path
        for name in DETECTORS
        for path in sorted(options.folder.glob(f"*-{name}_*.gwf"))[: options.frames]
    ]
    starts, lengths = np.array([path.stem.split("-")[-2:] for path in frames], float).T
    seconds = lengths.sum() / len(DETECTORS)
    triggers = options.output / "triggers.hdf"
    cleaned = options.output / "cleaned"

    if "scan" in options.steps:
        timed(seconds, "pycbc_dlwave_scan", "--frame-files", *frames, "--output-file", triggers)
        score_scan(pycbc_dlwave.read(triggers), injections)
    if "subtract" in options.steps:
        words = "--frame-files", *frames, "--trigger-file", triggers, "--output-dir", cleaned
        timed(seconds, "pycbc_dlwave_subtract", *words)
        score_subtraction(cleaned / "catalogue.hdf", injections, starts.min())
    if "rescan" in options.steps:
        again = options.output / "again.hdf"
        words = "--frame-files", *(cleaned / path.name for path in frames), "--output-file", again
        words += "--false-alarm-rate", max(RATES)
        timed(seconds, "pycbc_dlwave_scan", *words)
        score_rescan(pycbc_dlwave.read(again), pycbc_dlwave.read(triggers), injections)
    if "loud" in options.steps:
        loud_signals(LOUD_SNR, options.loud_sources, seed=2027)


if __name__ == "__main__":
    main()
