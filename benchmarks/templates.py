"""Measure the fitted template, and by how much each template overstates its own data's SNR."""

import argparse
import time
from dataclasses import replace

import numpy as np

from pycbc_dlwave import extract
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import POPULATIONS
from pycbc_dlwave.templates.fitting import fitted_waveform, refine_fit
from pycbc_dlwave.types.strain import Strain, StrainSource

SIMULATOR = Simulator(model_curve(EINSTEIN_TELESCOPE))
TRIGGER = 116.0
"""Seconds into the segment. The merger is within a second of it."""
MS_PER_SECOND = 1e3


def excess_snr(waveform: Strain, noise: np.ndarray) -> float:
    """Return the noise's share of a waveform's SNR, which is 0 on average for an honest one."""
    samples = np.zeros(len(noise))
    samples[SIMULATOR.strain(noise).indices(waveform.span)] = waveform.samples
    whitened = SIMULATOR.whiten(samples)
    return float(np.sum(whitened * noise) / np.sqrt(np.sum(whitened**2)))


def trial(population: str, snrs: list[float], rng: np.random.Generator) -> list[dict[str, float]]:
    """Return the figures for one source and noise, at each SNR."""
    source = POPULATIONS[population].draw(rng)
    merger = TRIGGER + rng.uniform(-1, 1)
    signal = SIMULATOR.signal(source, merger, 1, rng.uniform(0, 2 * np.pi))
    noise = SIMULATOR.noise(rng)
    white = SIMULATOR.whiten(noise)
    rows = []
    for snr in snrs:
        strain = SIMULATOR.strain(noise + snr * signal)
        result = extract(StrainSource.holding(strain), strain.start_time + TRIGGER)
        if not result.detected:
            rows.append({"fitted": 1.0})
            continue
        began = time.perf_counter()
        fit = result.fit()
        seconds = time.perf_counter() - began
        names = fit.parameters.keys() - {"approximant"}
        truth = {name: getattr(source, name) for name in names}
        start = replace(fit, merger_time=strain.start_time + merger, **truth)
        best = refine_fit(result.heterodyne, result.merger_time, start)
        stitched = result.series["waveform"]
        waveforms = stitched, fitted_waveform(fit, stitched), fitted_waveform(best, stitched)
        scores = SIMULATOR.scores(waveforms, snr * signal, merger)
        true_excess = excess_snr(SIMULATOR.strain(signal), white)
        rows.append(
            {
                "stitched": 1 - scores[0].overlap,
                "fitted": 1 - scores[1].overlap,
                "from truth": 1 - scores[2].overlap,
                "fit seconds": seconds,
                "stitched excess SNR": excess_snr(waveforms[0], white) - true_excess,
                "fitted excess SNR": excess_snr(waveforms[1], white) - true_excess,
                "time error ms": MS_PER_SECOND * abs(result.merger_time - start.merger_time),
            }
        )
    return rows


def main() -> None:
    """Print medians over sources. Mismatches are 1 less the overlap; a miss counts as 1."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=200)
    parser.add_argument("--snr", type=float, nargs="+", default=[12, 20, 50])
    parser.add_argument("--population", choices=POPULATIONS, default="paper")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    trials = [trial(options.population, options.snr, rng) for _ in range(options.sources)]
    for snr, rows in zip(options.snr, zip(*trials, strict=True), strict=True):
        names = max(rows, key=len)
        medians = {name: np.median([row[name] for row in rows if name in row]) for name in names}
        figures = ", ".join(f"{name} {value:.4g}" for name, value in medians.items())
        slowest = max(row.get("fit seconds", 0) for row in rows)
        worst = max(row["fitted"] for row in rows if "stitched" in row)
        ratio = medians["fitted"] / medians["from truth"]
        print(f"SNR {snr:g}: {figures}")
        print(f"  fitted over from truth {ratio:.2f}, worst {worst:.2f}, slowest {slowest:.2f} s")


if __name__ == "__main__":
    main()
