"""Count wrong answers on bad data: real noise, glitches, drift, lines and other signals."""

import argparse
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pycbc.waveform import get_td_waveform

from pycbc_dlwave import extract, extract_many, scan
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.simulation.glitches import GLITCH_KINDS, glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import POPULATIONS, log_uniform
from pycbc_dlwave.types.strain import StrainSource

TRIGGER = 116.0
SIMULATOR = Simulator(model_curve(EINSTEIN_TELESCOPE))
TIMES = np.arange(SIMULATOR.duration * SIMULATOR.sample_rate) / SIMULATOR.sample_rate
O3_GLITCH_TIME = 1238205532.1
Generator = np.random.Generator


def with_glitch(reach: float) -> Callable[[np.ndarray, float, Generator], np.ndarray]:
    """Add a glitch of SNR 10-500 within ``reach`` seconds of the merger."""

    def spoil(noise: np.ndarray, merger: float, rng: Generator) -> np.ndarray:
        centre, snr = merger + rng.uniform(-reach, reach), log_uniform(rng, 10, 500)
        return noise + glitch(SIMULATOR, rng.choice(GLITCH_KINDS), centre, snr, rng)

    return spoil


def with_drift(noise: np.ndarray, _: float, rng: Generator) -> np.ndarray:
    """Let the noise's amplitude wander by up to a factor of 2 either way."""
    period, phase = rng.uniform(60, 300), rng.uniform(0, 2 * np.pi)
    return noise * 2 ** (rng.uniform(0.3, 1) * np.sin(2 * np.pi * TIMES / period + phase))


def with_lines(noise: np.ndarray, _: float, rng: Generator) -> np.ndarray:
    """Add five lines, each 10 to 1000 times the noise's ASD."""
    for frequency in (log_uniform(rng, 20, 1000) for _ in range(5)):
        size = log_uniform(rng, 10, 1000) * np.sqrt(SIMULATOR.psd.at(frequency))
        noise = noise + size * np.sin(2 * np.pi * frequency * TIMES + rng.uniform(0, 2 * np.pi))
    return noise


def with_neighbour(noise: np.ndarray, merger: float, rng: Generator) -> np.ndarray:
    """Add another neutron-star signal, of SNR 20-200, that merges 2.5 to 10 s away."""
    other = merger + rng.choice([-1, 1]) * rng.uniform(2.5, 10)
    return noise + SIMULATOR.signal(
        POPULATIONS["paper"].draw(rng), other, log_uniform(rng, 20, 200)
    )


def with_close_neighbour(noise: np.ndarray, merger: float, rng: Generator) -> np.ndarray:
    """Add a louder signal, of SNR 30-200, that merges 0.3 to 1 s away."""
    other = merger + rng.choice([-1, 1]) * rng.uniform(0.3, 1)
    source = POPULATIONS["paper"].draw(rng)
    return noise + SIMULATOR.signal(source, other, log_uniform(rng, 30, 200))


def with_later_neighbour(noise: np.ndarray, merger: float, rng: Generator) -> np.ndarray:
    """Add another signal, of SNR 20-200, that merges after the data end, up to 60 s later."""
    source, other = POPULATIONS["paper"].draw(rng), merger + rng.uniform(13, 60)
    longer = replace(SIMULATOR, duration=192)
    return noise + longer.signal(source, other, log_uniform(rng, 20, 200))[: len(noise)]


def with_black_holes(noise: np.ndarray, merger: float, rng: Generator) -> np.ndarray:
    """Add black holes of 20-80 solar masses, which are too heavy to extract, at SNR 10-200."""
    masses = {name: log_uniform(rng, 20, 80) for name in ("mass1", "mass2")}
    wave = get_td_waveform(approximant="IMRPhenomD", delta_t=TIMES[1], f_lower=9, **masses)[0]
    samples = np.interp(TIMES - merger, wave.sample_times.numpy(), wave.numpy(), 0, 0)
    return noise + samples * log_uniform(rng, 10, 200) / np.linalg.norm(SIMULATOR.whiten(samples))


CASES = {
    "glitch within 10 s": (with_glitch(10), (20, 0)),
    "glitch within 0.5 s": (with_glitch(0.5), (20, 0)),
    "drift": (with_drift, (20, 0)),
    "lines": (with_lines, (20, 0)),
    "neighbour": (with_neighbour, (20, 0)),
    "black holes": (with_black_holes, (0,)),
    "loud": (lambda noise, *_: noise, (2000,)),
    "loud with a glitch": (with_glitch(2), (2000,)),
    "later neighbour": (with_later_neighbour, (20, 0)),
    "close neighbour": (with_close_neighbour, (20,)),
}


def run_case(name: str, trials: int, rng: Generator) -> None:
    """Print one row for each SNR of a case; at SNR 0 every detection is wrong."""
    spoil, snrs = CASES[name]
    overlaps: dict[float, list[float]] = {snr: [] for snr in snrs}
    for _ in range(trials):
        merger = TRIGGER + rng.uniform(-1, 1)
        noise = spoil(SIMULATOR.noise(rng), merger, rng)
        signal = SIMULATOR.signal(POPULATIONS["paper"].draw(rng), merger, 1) if any(snrs) else 0
        for snr in snrs:
            strain = SIMULATOR.strain(noise + snr * signal)
            trigger = merger if spoil is with_close_neighbour else TRIGGER
            result = extract(StrainSource.holding(strain), strain.start_time + trigger)
            if result.detected:
                score = SIMULATOR.scores([result.series["waveform"]], signal, merger) if snr else []
                overlaps[snr].append(score[0].overlap if score else 0)
    for snr, found in overlaps.items():
        good, wrong = sum(x > 0.9 for x in found), sum(x < 0.7 for x in found)
        print(
            f"{name:20} SNR {snr:4}: {trials} trials, {len(found)} detected, {good} above 0.9, "
            f"{wrong} below 0.7, median {np.median(found or [np.nan]):.4f}",
            flush=True,
        )


def run_real_noise(path: str) -> None:
    """Trigger at 200 times spread over the O3a noise, one of them on its glitch."""
    source = open_strain([path])
    times = np.linspace(source.span.start + 8, source.span.end - 2, 200)
    times[np.argmin(abs(times - O3_GLITCH_TIME))] = O3_GLITCH_TIME
    results = (extract(source, time) for time in times)
    detected, snrs = zip(*((result.detected, result.snr) for result in results), strict=True)
    print(f"real noise: {sum(detected)} of 200 detected, loudest SNR {max(snrs):.2f}", flush=True)


def run_scan_triggers(rng: Generator, scans: int = 10, redraws: int = 10) -> None:
    """Extract at a two-detector scan's triggers, from the scanned strain and from other noise."""
    own = []
    other = []
    for _ in range(scans):
        signal = SIMULATOR.signal(POPULATIONS["paper"].draw(rng), TRIGGER + rng.uniform(-1, 1), 1)
        snrs = {"E1": 20, "E2": rng.uniform(0, 7)}
        sources = {
            name: StrainSource.holding(SIMULATOR.strain(SIMULATOR.noise(rng) + snr * signal), name)
            for name, snr in snrs.items()
        }
        triggers = scan(sources, progress=False)
        for name, source in sources.items():
            own += extract_many(source, triggers, progress=False)
            for _ in range(redraws):
                noise = StrainSource.holding(SIMULATOR.strain(SIMULATOR.noise(rng)), name)
                other += extract_many(noise, triggers, progress=False)
    for name, results in {"the scanned strain": own, "other noise": other}.items():
        detected = sum(result.detected for result in results)
        print(f"a scan's triggers in {name}: {detected} of {len(results)} detected", flush=True)


def main() -> None:
    """Run the cases that are asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--real-noise", help="real_noise.hdf of the MLGWSC-1 challenge")
    parser.add_argument("--scan-triggers", action="store_true", help="try them on other noise")
    options = parser.parse_args()
    if options.scan_triggers:
        run_scan_triggers(np.random.default_rng(options.seed))
    if options.real_noise:
        run_real_noise(options.real_noise)
    for name in options.cases:
        run_case(
            name, options.trials, np.random.default_rng([options.seed, list(CASES).index(name)])
        )


if __name__ == "__main__":
    main()
