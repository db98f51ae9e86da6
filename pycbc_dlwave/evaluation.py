"""Score the whole extraction on fresh injections."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.conditioning.noise import NoiseCurve
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.strain import Span, StrainSource
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.detection import detect
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.reconstruction import STAGES, reconstruct
from pycbc_dlwave.settings import Settings
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Population
from pycbc_dlwave.stretches import SECONDS_AFTER_MERGER, STRETCH_SECONDS

GOOD_OVERLAP = 0.9
REAL_CURVE_SECONDS = 1024


@dataclass(frozen=True)
class Trial:
    """One injection and what came of it. A miss has overlaps of 0 and NaN for the rest."""

    snr: float
    detected: bool
    found_snr: float
    overlaps: dict[str, float]
    """By stage."""
    amplitude: float = np.nan
    """The waveform's projection on the signal, over the signal's own."""
    time_error: float = np.nan
    chirp_mass_error: float = np.nan


@dataclass(frozen=True)
class Bench:
    """A detector to inject into: Gaussian noise of a curve, or stretches of real noise."""

    simulator: Simulator
    settings: Settings
    real_noise: StrainSource | None = None

    @classmethod
    def of_real_noise(
        cls, noise: StrainSource, curve: NoiseCurve | None, settings: Settings
    ) -> "Bench":
        """Use real noise. SNRs and overlaps are by ``curve``, or by the noise's own."""
        if curve is None:
            strain = noise.read(Span(noise.start_time, noise.start_time + REAL_CURVE_SECONDS))
            band = settings.wanted_band(noise.sample_rate)
            curve = whiten(mark_missing(strain, noise_free=False), band).whitener.curve
        return cls(Simulator(curve, noise.sample_rate), settings, noise)

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """Draw one stretch."""
        if self.real_noise is None:
            return self.simulator.noise(rng)
        size = STRETCH_SECONDS * self.real_noise.sample_rate
        first = int(rng.integers(self.real_noise.size - size + 1))
        return self.real_noise.fetch(first, first + size).astype(float)


def run_trials(
    bench: Bench,
    model: Model,
    population: Population,
    snr_ranges: list[tuple[float, float]],
    rng: np.random.Generator,
    *,
    with_trigger: bool,
) -> Iterator[list[Trial]]:
    """Yield without end, for each new source and noise, a trial in each range of SNR."""
    simulator = bench.simulator
    nominal = STRETCH_SECONDS - SECONDS_AFTER_MERGER
    trigger = simulator.start_time + nominal if with_trigger else None
    while True:
        source, merger = population.draw(rng), nominal + rng.uniform(-1, 1)
        noise, phase = bench.noise(rng), rng.uniform(0, 2 * np.pi)
        snrs = [rng.uniform(*limits) for limits in snr_ranges]
        signal = simulator.signal(source, merger, 1, phase) if any(snrs) else np.zeros(len(noise))
        trials = []
        for snr in snrs:
            strain = StrainSource.holding(simulator.strain(noise + snr * signal))
            detection = detect(strain, trigger, bench.settings)
            verdict = detection.significance
            trial = Trial(snr, verdict.detected, verdict.snr, dict.fromkeys(STAGES, 0.0))
            if verdict.detected and snr:
                waveforms = map(reconstruct([detection], model)[0].waveform, STAGES)
                scores = simulator.scores(waveforms, snr * signal, merger)
                trial = replace(
                    trial,
                    overlaps={
                        stage: score.overlap for stage, score in zip(STAGES, scores, strict=True)
                    },
                    amplitude=scores[-1].amplitude,
                    time_error=detection.chirp.merger_time - merger,
                    chirp_mass_error=detection.chirp.chirp_mass - source.chirp_mass,
                )
            trials.append(trial)
        yield trials


def summarise(trials: list[Trial]) -> dict[str, float]:
    """Return one row of figures."""
    found = [trial for trial in trials if trial.detected and trial.snr]
    row: dict[str, float] = {
        "sources": len(trials),
        "detected": sum(trial.detected for trial in trials),
    }
    for stage in trials[0].overlaps:
        row[f"median_overlap_{stage}"] = float(np.median([t.overlaps[stage] for t in trials]))
    row["share_above_0.9"] = float(np.mean([t.overlaps["both"] > GOOD_OVERLAP for t in trials]))
    if found:
        row["mean_amplitude"] = float(np.mean([trial.amplitude for trial in found]))
        row["median_time_error"] = float(np.median([abs(trial.time_error) for trial in found]))
        row["median_chirp_mass_error"] = float(np.median([abs(t.chirp_mass_error) for t in found]))
    return row
