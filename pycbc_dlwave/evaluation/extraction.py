"""Score the whole extraction on fresh injections, as the paper's Section IV does."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.detection.detect import Detection, detect
from pycbc_dlwave.detection.segments import SECONDS_AFTER_MERGER, STRETCH_SECONDS
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.extraction.reconstruction.base import STAGES, Reconstruction
from pycbc_dlwave.extraction.reconstruction.denoise import reconstruct
from pycbc_dlwave.extraction.report import check_domain
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import APPROXIMANT, Source
from pycbc_dlwave.templates.fitting import fit_waveform, fitted_waveform
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

GOOD_OVERLAP = 0.9
REAL_CURVE_SECONDS = 1024
EXAMPLE_SNRS = (20, 40, 60, 80)
STITCHED = "stitched"
_NOMINAL_MERGER = STRETCH_SECONDS - SECONDS_AFTER_MERGER

Overlaps = dict[str, dict[str, float]]
"""By the method, and then by the part: `STITCHED` or a band."""


@dataclass(frozen=True)
class Trial:
    """One injection and what came of it. A miss has no overlaps, and counts as 0."""

    snr: float
    detected: bool
    found_snr: float
    overlaps: Overlaps = field(default_factory=dict)
    amplitudes: dict[str, float] = field(default_factory=dict)
    """Each method's projection on the signal, over the signal's own."""
    refused: list[str] = field(default_factory=list)
    """The models that `extract` would not use on this event. They are scored all the same."""
    time_error: float | None = None
    chirp_mass_error: float | None = None


@dataclass(frozen=True)
class Injection:
    """A source at an SNR of 1, and noise."""

    simulator: Simulator
    source: Source
    merger: float
    signal: np.ndarray
    noise: np.ndarray

    @cached_property
    def _bands(self) -> list[np.ndarray]:
        spectrum = fft.rfft(self.simulator.whiten(self.signal))
        frequencies, rate = np.arange(len(spectrum)) / STRETCH_SECONDS, self.simulator.sample_rate
        return [
            fft.irfft(spectrum * band.low_pass(frequencies), STRETCH_SECONDS * band.sample_rate)
            * np.sqrt(band.sample_rate / rate)
            for band in BANDS
        ]

    def band(self, index: int, window: Strain) -> np.ndarray:
        """Return the whitened signal on the samples of a band's window."""
        first = round((window.start_time - self.simulator.start_time) * window.sample_rate)
        return self._bands[index][first : first + len(window.samples)]


@dataclass(frozen=True)
class Bench:
    """A detector to inject into, and the methods to score."""

    simulator: Simulator
    settings: Settings
    models: Mapping[str, Model]
    real_noise: StrainSource | None = None
    with_trigger: bool = True
    by_band: bool = False
    fit: bool = False

    def inject(
        self,
        draw: Callable[[np.random.Generator], Source],
        rng: np.random.Generator,
        *,
        silent: bool = False,
    ) -> Injection:
        """Draw a source and noise. The trigger time is off by up to a second."""
        source, merger = draw(rng), _NOMINAL_MERGER + rng.uniform(-1, 1)
        if self.real_noise is None:
            noise = self.simulator.noise(rng)
        else:
            size = STRETCH_SECONDS * self.real_noise.sample_rate
            first = int(rng.integers(self.real_noise.size - size + 1))
            noise = self.real_noise.fetch(first, first + size).astype(float)
        phase = rng.uniform(0, 2 * np.pi)
        signal = 0 * noise if silent else self.simulator.signal(source, merger, 1, phase)
        return Injection(self.simulator, source, merger, signal, noise)

    def _detect(self, injection: Injection, snr: float) -> Detection:
        strain = self.simulator.strain(injection.noise + snr * injection.signal)
        trigger = strain.start_time + _NOMINAL_MERGER if self.with_trigger else None
        return detect(StrainSource.holding(strain), trigger, self.settings)

    def trial(self, injection: Injection, snr: float) -> Trial:
        """Extract an injection at one SNR with every method."""
        found = self._detect(injection, snr)
        if not found.significance.detected or not snr:
            return Trial(snr, found.significance.detected, found.significance.snr)
        built = {name: reconstruct(found, model) for name, model in self.models.items()}
        waveforms = {"reference": next(iter(built.values())).waveform("reference")}
        if self.fit:
            data = SummaryData.of(found.chirp, found.data.weighting)
            fit = fit_waveform(data, found.merger_time, found.chirp.chirp_mass, APPROXIMANT)
            waveforms["fitted"] = fitted_waveform(fit, waveforms["reference"])
        bands: Overlaps = {}
        for name, reconstruction in built.items():
            for stage in STAGES[1:]:
                waveforms[f"{name} {stage}"] = reconstruction.waveform(stage)
                windows = [reconstruction.band(i, stage) for i in range(len(BANDS) * self.by_band)]
                bands[f"{name} {stage}"] = {
                    BANDS[i].name: float(overlap(window.samples, injection.band(i, window)))
                    for i, window in enumerate(windows)
                }
        scored = self.simulator.scores(waveforms.values(), snr * injection.signal, injection.merger)
        scores = dict(zip(waveforms, scored, strict=True))
        return Trial(
            snr,
            detected=True,
            found_snr=found.significance.snr,
            overlaps={
                k: {STITCHED: score.overlap, **bands.get(k, {})} for k, score in scores.items()
            },
            amplitudes={method: score.amplitude for method, score in scores.items()},
            refused=[name for name, reconstruction in built.items() if _is_refused(reconstruction)],
            time_error=found.chirp.merger_time - injection.merger,
            chirp_mass_error=found.chirp.chirp_mass - injection.source.chirp_mass,
        )

    def examples(
        self, injection: Injection
    ) -> Iterator[tuple[float, dict[str, dict[str, Strain]]]]:
        """Yield, at each of `EXAMPLE_SNRS`, the first model's bands and the signal in them."""
        for snr in EXAMPLE_SNRS:
            built = reconstruct(self._detect(injection, snr), next(iter(self.models.values())))
            bands = {}
            for index, band in enumerate(BANDS * built.detection.significance.detected):
                denoised, both = (built.band(index, stage) for stage in STAGES[1:])
                signal = both.starting_at(0, snr * injection.band(index, both))
                bands[band.name] = {
                    "signal": signal,
                    "denoiser": denoised,
                    "with the amplitude model": both,
                }
            if bands:
                yield snr, bands


def _is_refused(reconstruction: Reconstruction) -> bool:
    try:
        check_domain(reconstruction)
    except InputError:
        return True
    return False


def real_noise_simulator(noise: StrainSource, psd: Psd | None, settings: Settings) -> Simulator:
    """Return a simulator whose SNRs and overlaps are by ``psd``, or by the noise's own."""
    if noise.span.duration < STRETCH_SECONDS:
        raise InputError(
            f"the noise lasts {noise.span.duration:g} s; give {STRETCH_SECONDS} s or more"
        )
    if psd is None:
        strain = noise.read(Span(noise.start_time, noise.start_time + REAL_CURVE_SECONDS))
        band = settings.wanted_band(noise.sample_rate)
        psd = whiten(mark_missing(strain, noise_free=False), band).whitener.psd
    return Simulator(psd, noise.sample_rate)


def overlaps_by_method(trials: list[Trial]) -> dict[str, dict[str, list[float]]]:
    """Return every trial's overlap, by method and then by part, with 0 for a miss."""
    layout = max((trial.overlaps for trial in trials), key=len)
    return {
        method: {
            part: [t.overlaps[method][part] if t.overlaps else 0.0 for t in trials]
            for part in parts
        }
        for method, parts in layout.items()
    }


def summarise(trials: list[Trial]) -> dict[str, dict[str, float]]:
    """Return a row of figures for each method."""
    rows: dict[str, dict[str, float]] = {}
    for method, parts in overlaps_by_method(trials).items():
        row = rows[method] = {}
        for part, values in parts.items():
            row[f"{part} median"] = float(np.median(values))
            row[f"{part} above 0.9"] = float(np.mean(np.greater(values, GOOD_OVERLAP)))
        row["amplitude"] = float(np.mean([t.amplitudes[method] for t in trials if t.amplitudes]))
    return rows
