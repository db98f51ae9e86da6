"""Score the whole extraction on fresh injections, as the paper's Section IV does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.layout import BANDS, SECONDS_AFTER_MERGER, SEGMENT_SECONDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.detection.detections import Detection
from pycbc_dlwave.detection.joint import find_joint_events
from pycbc_dlwave.detection.selection import check_sample_rate
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.evaluation.trials import STITCHED, TRIGGER_ERROR_SECONDS, Trial
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.extraction.reconstruction.steps import (
    REFERENCE,
    STAGES,
    Stage,
    check_domain,
    denoise,
    split_bands,
    stitch,
    template_alone,
)
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import APPROXIMANT, Source
from pycbc_dlwave.templates.fitting import fit_waveform, fitted_waveform
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

REAL_PSD_SECONDS = 1024
"""The PSD that sets the SNRs in real noise is estimated from at most this much of it."""
EXAMPLE_SNRS = (20, 40, 60, 80)
"""Those of the paper's Figs. 9, 11 and 14."""
TRIGGER_TIME = SEGMENT_SECONDS - SECONDS_AFTER_MERGER
"""In seconds from the start of each injection's segment."""


@dataclass(frozen=True, eq=False)
class Injection:
    """A source at an SNR of 1, and noise."""

    simulator: Simulator
    source: Source
    merger: float
    """Seconds from the start of the segment."""
    signal: np.ndarray
    noise: np.ndarray

    @cached_property
    def _bands(self) -> list[np.ndarray]:
        """The whitened signal at each band's rate, scaled to keep its sum of squares."""
        duration = self.simulator.duration
        spectrum = fft.rfft(self.simulator.whiten(self.signal))
        frequencies = np.arange(len(spectrum)) / duration
        bands = []
        for band in BANDS:
            samples = fft.irfft(spectrum * band.low_pass(frequencies), duration * band.sample_rate)
            bands.append(samples * np.sqrt(band.sample_rate / self.simulator.sample_rate))
        return bands

    def band(self, index: int, window: Strain) -> np.ndarray:
        """Return the whitened signal in a band's window, with zeros outside the segment."""
        whole = Strain(self._bands[index], window.sample_rate, self.simulator.start_time)
        middles = (np.arange(len(window.samples)) + 0.5) / window.sample_rate
        return np.nan_to_num(whole.at(window.start_time + middles))

    def band_overlaps(self, reconstruction: Reconstruction) -> dict[str, float]:
        """Return the overlap of each band with the signal, before stitching."""
        overlaps = {}
        for index, band in enumerate(BANDS):
            window = reconstruction.band(index)
            overlaps[band.name] = float(overlap(window.samples, self.band(index, window)))
        return overlaps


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
        """Draw a source and noise. With ``silent``, no time is spent on the source's waveform."""
        source = draw(rng)
        merger = TRIGGER_TIME + rng.uniform(-TRIGGER_ERROR_SECONDS, TRIGGER_ERROR_SECONDS)
        if self.real_noise is None:
            noise = self.simulator.noise(rng)
        else:
            noise = _draw_real_noise(self.real_noise, rng)
        phase = rng.uniform(0, 2 * np.pi)
        if silent:
            signal = np.zeros_like(noise)
        else:
            signal = self.simulator.signal(source, merger, snr=1, phase=phase)
        return Injection(self.simulator, source, merger, signal, noise)

    def _find(self, injection: Injection, snr: float) -> Detection:
        """Take the steps of `extract` up to its verdict."""
        strain = self.simulator.strain(injection.noise + snr * injection.signal)
        source = StrainSource.holding(strain)
        trigger = strain.start_time + TRIGGER_TIME if self.with_trigger else None
        (joint,) = find_joint_events({"": source}, trigger, {"": self.settings})
        return joint.signal

    def run_trial(self, injection: Injection, snr: float) -> Trial:
        """Extract an injection at one SNR with every method."""
        signal = self._find(injection, snr)
        if not signal.detected or snr == 0:
            return Trial(snr, bool(signal.detected), signal.match.snr)
        reconstructions = {
            f"{name} {stage}": reconstruction
            for name, model in self.models.items()
            for stage, reconstruction in _reconstruct(model, signal).items()
        }
        waveforms = self._make_waveforms(signal, reconstructions)
        scores = self.simulator.scores(waveforms.values(), snr * injection.signal, injection.merger)

        overlaps = {}
        amplitudes = {}
        for method, score in zip(waveforms, scores, strict=True):
            overlaps[method] = {STITCHED: score.overlap}
            amplitudes[method] = score.amplitude
            if self.by_band and method in reconstructions:
                overlaps[method] |= injection.band_overlaps(reconstructions[method])
        return Trial(
            snr,
            detected=True,
            found_snr=signal.match.snr,
            overlaps=overlaps,
            amplitudes=amplitudes,
            refused=[name for name, model in self.models.items() if _is_refused(model, signal)],
            time_error=signal.merger_time - self.simulator.start_time - injection.merger,
            chirp_mass_error=signal.match.chirp_mass - injection.source.chirp_mass,
        )

    def _make_waveforms(
        self, signal: Detection, reconstructions: Mapping[str, Reconstruction]
    ) -> dict[str, Strain]:
        """Return the finder's template, any physical fit, and each of the networks' waveforms."""
        reference = template_alone(signal).waveform()
        waveforms = {REFERENCE: reference}
        if self.fit:
            summary = SummaryData.of(signal.match, signal.data, self.settings.family)
            fit = fit_waveform(summary, signal.merger_time, signal.match.chirp_mass, APPROXIMANT)
            waveforms["fitted"] = fitted_waveform(fit, reference)
        return waveforms | {method: each.waveform() for method, each in reconstructions.items()}

    def make_examples(
        self, injection: Injection
    ) -> Iterator[tuple[float, dict[str, dict[str, Strain]]]]:
        """Yield, at each of `EXAMPLE_SNRS`, the first model's bands and the signal in them."""
        model = next(iter(self.models.values()))
        for snr in EXAMPLE_SNRS:
            signal = self._find(injection, snr)
            if not signal.detected:
                continue
            stages = _reconstruct(model, signal)
            bands = {}
            for index, band in enumerate(BANDS):
                both = stages["both"].band(index)
                bands[band.name] = {
                    "signal": both.starting_at(0, snr * injection.band(index, both)),
                    "denoiser": stages["denoiser"].band(index),
                    "with the amplitude model": both,
                }
            yield snr, bands


def _reconstruct(model: Model, signal: Detection) -> dict[Stage, Reconstruction]:
    """Take the steps of `extract` after its verdict, and keep the waveform of each stage."""
    bands = denoise(model, split_bands(model, signal), signal.match.snr)
    return {stage: stitch(model, signal, bands, stage) for stage in STAGES}


def _is_refused(model: Model, signal: Detection) -> bool:
    try:
        check_domain(model, signal)
    except InputError:
        return True
    return False


def _unbroken_spans(noise: StrainSource) -> Sequence[Span]:
    """Return the GPS times in which real noise has a whole segment with no gap."""
    held = (noise.span,) if noise.available is None else noise.available
    spans = [span for span in held if span.duration >= SEGMENT_SECONDS]
    if not spans:
        longest = max((span.duration for span in held), default=0)
        raise InputError(
            f"the noise lasts {longest:g} s with no gap; give {SEGMENT_SECONDS} s or more"
        )
    return spans


def _draw_real_noise(noise: StrainSource, rng: np.random.Generator) -> np.ndarray:
    """Return one segment, from anywhere that has no gap."""
    size = SEGMENT_SECONDS * noise.sample_rate
    edges = (np.array(_unbroken_spans(noise)) - noise.start_time) * noise.sample_rate
    starts, stops = np.rint(edges).astype(int).T
    choices = stops - starts - size + 1
    # One draw among the spans' first samples, counted end to end.
    choice = rng.integers(choices.sum())
    index = np.searchsorted(np.cumsum(choices), choice, side="right")
    first = int(starts[index] + choice - choices[:index].sum())
    return noise.fetch(first, first + size).astype(float)


def real_noise_simulator(noise: StrainSource, psd: Psd | None, settings: Settings) -> Simulator:
    """Return a simulator whose SNRs and overlaps are by ``psd``, or by the noise's own."""
    check_sample_rate(noise.sample_rate)
    longest = max(_unbroken_spans(noise), key=lambda span: span.duration)
    if psd is None:
        strain = noise.read(Span(longest.start, min(longest.start + REAL_PSD_SECONDS, longest.end)))
        band = settings.wanted_band(noise.sample_rate)
        psd = whiten(mark_missing(strain, noise_free=False), band).whitener.psd
    return Simulator(psd, noise.sample_rate)
