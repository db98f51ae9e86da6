"""Training examples for the `classifier` preset: what the scan finds in made-up whitened data.

Every example is the finder's own fit, so that noise has been given its best chance to look like
a chirp. Glitches are those that gating lets through: quiet, or chirping. They are not those of
`simulation.glitches`, which are kept for testing.
"""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from keras import losses
from scipy.special import expit

from pycbc_dlwave.bands.layout import WAVEFORM_SECONDS
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import Conditioned, Weighting
from pycbc_dlwave.conditioning.whitening import Whitened, Whitener, padded_duration, ramp
from pycbc_dlwave.family.basis import Family, chirp_mass_of
from pycbc_dlwave.family.chirps import evaluate_chirps
from pycbc_dlwave.finder.amplitudes import Geometry
from pycbc_dlwave.finder.ranking import Tolerance, alike
from pycbc_dlwave.search.classifying import envelopes_of
from pycbc_dlwave.search.coherent.banks import WINDOW_SECONDS
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.survey import Survey, windows_of
from pycbc_dlwave.search.tables import detector_rows
from pycbc_dlwave.simulation.population import log_uniform
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.pool import Pool
from pycbc_dlwave.training.random_psds import psd_from_power
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

SAMPLE_RATE = 1024
BAND = FrequencyBand(18, 500)
"""A signal near the threshold shows nothing higher, and so low a rate keeps segments cheap."""
FADE_IN_SECONDS = 4
SIGNAL_SECONDS = math.ceil(WAVEFORM_SECONDS) + FADE_IN_SECONDS
"""From a signal's first trace to its merger."""
WINDOWS = 14
MERGERS = Span(0, WINDOWS * WINDOW_SECONDS).shifted(SIGNAL_SECONDS + 1)
SECONDS = round(MERGERS.end) + 6
"""Of a segment. The finder reads a few seconds past the last merger."""

SIGNALS = 20
"""In each segment."""
SIGNAL_SNR = (7.0, 14.0)
"""Round the threshold, where a classifier can change the outcome."""
GLITCHES = 100
GLITCH_SNR = (5.0, 14.0)
GLITCH_KINDS = ("burst", "sine-gaussian", "arch", "whistle", "chirp")
GLITCH_HZ = (25, 350)
GLITCH_CYCLES = (0.2, 30)
"""The standard deviation of the Gaussian that a burst or a sine-Gaussian lies under."""
GLITCH_WIDTH_SECONDS = (0.03, 1.0)
"""The same for the other kinds."""
GLITCH_WIDTHS = 4
"""A glitch is cut off this many widths from its centre."""
GLITCH_SECONDS = round(2 * GLITCH_WIDTHS * GLITCH_WIDTH_SECONDS[1])
GLITCH_LEAD_SECONDS = 20
"""Glitches start this long before the first merger, since they are mistaken for inspirals."""
ARCH_WIDTHS = 3
"""An arch's frequency is a cosine that turns one radian in this many widths."""
WHISTLE_DRIFT = 0.25
"""The greatest share by which a whistle's frequency changes in one width."""
CHIRP_WIDTHS = 4.2
"""A chirping glitch would merge this long after its centre, just after it is cut off."""

FOUND = Tolerance(0.1, 0.005)
"""A candidate this near an injection is that signal."""
SIDE_LOBE = Tolerance(2, 0.05)
"""Any other this near is neither a signal nor noise, and is left out."""
USES_OF_A_SEGMENT = 2000
"""A run makes one segment, of about 60 candidates, for each this many examples that it draws."""
SEGMENTS_PER_BATCH = 4
VALIDATION_SHARE = 0.1
"""Validation has this share as many segments as training."""
TRAINING_RANGE = {"snr": SIGNAL_SNR, "glitch_snr": GLITCH_SNR, "noise": "made up, with glitches"}
_PSD_LEVEL = 1e-46
"""Per Hz, of the order of a real detector's. Whitened data do not depend on it."""
_STREAM = 7
"""Keeps the segments' random numbers apart from the training loop's."""

_Examples = tuple[np.ndarray, np.ndarray]
"""Candidates' envelopes, and a column with 1 for each that is a signal."""


def _draw_glitch(rng: np.random.Generator) -> np.ndarray:
    """Return `GLITCH_SECONDS` of a whitened glitch, at an SNR of 1."""
    times = np.arange(GLITCH_SECONDS * SAMPLE_RATE) / SAMPLE_RATE - GLITCH_SECONDS / 2
    central_hz = log_uniform(rng, *GLITCH_HZ)
    kind = GLITCH_KINDS[rng.integers(len(GLITCH_KINDS))]
    if kind in ("burst", "sine-gaussian"):
        width = log_uniform(rng, *GLITCH_CYCLES) / central_hz
    else:
        width = log_uniform(rng, *GLITCH_WIDTH_SECONDS)
    widths = np.clip(times / width, -GLITCH_WIDTHS, GLITCH_WIDTHS)
    sweeps = {
        "arch": np.cos(widths / ARCH_WIDTHS),
        "whistle": 1 + rng.uniform(-WHISTLE_DRIFT, WHISTLE_DRIFT) * widths,
        "chirp": (1 - widths / CHIRP_WIDTHS) ** (-3 / 8),  # An inspiral's law.
    }
    frequencies = central_hz * sweeps.get(kind, np.ones(len(times)))
    phase = 2 * np.pi * np.cumsum(frequencies) / SAMPLE_RATE + rng.uniform(0, 2 * np.pi)
    carrier = rng.standard_normal(len(times)) if kind == "burst" else np.cos(phase)
    shape = np.where(abs(widths) < GLITCH_WIDTHS, carrier * np.exp(-(widths**2) / 2), 0)
    return shape / np.linalg.norm(shape)


def _draw_noise(rng: np.random.Generator) -> np.ndarray:
    """Return a segment of white noise, with glitches."""
    samples = rng.standard_normal(SECONDS * SAMPLE_RATE)
    starts = rng.uniform(MERGERS.start - GLITCH_LEAD_SECONDS, SECONDS - GLITCH_SECONDS, GLITCHES)
    for first in (starts * SAMPLE_RATE).astype(int):
        glitch = log_uniform(rng, *GLITCH_SNR) * _draw_glitch(rng)
        samples[first : first + len(glitch)] += glitch
    return samples


def whitened_sources(
    family: Family,
    weighting: Weighting,
    coefficients: np.ndarray,
    derived: np.ndarray,
    mergers: np.ndarray,
    seconds: float = SIGNAL_SECONDS,
) -> np.ndarray:
    """Return sources' whitened spectra at an SNR of 1: (sources, the whitener's bins)."""
    whitener = weighting.whitener
    chirps = evaluate_chirps(family, coefficients.astype(float), derived, whitener.frequencies)
    fade_in = ramp((chirps.times + seconds) / FADE_IN_SECONDS)
    size = chirps.size * fade_in * (weighting.amplitude * whitener.gain)
    snrs = np.sqrt(2 / whitener.size * np.einsum("ni,ni->n", size, size))
    phase = chirps.phase + 2 * np.pi * np.outer(mergers, whitener.frequencies)
    return phasor(-phase) * (size / snrs[:, None])


def _make_segment(pool: Pool, is_training: bool, index: int) -> _Examples:
    """Make one segment of data, and label what the finder finds in it."""
    rng = np.random.default_rng([_STREAM, is_training, index])
    family = pool.family
    frequencies, psd = psd_from_power(family.grid, pool.draw_power(rng))
    made_up = Psd(frequencies, psd * _PSD_LEVEL, "made up")
    whitener = Whitener(made_up, BAND, SAMPLE_RATE, padded_duration(SECONDS))
    samples = _draw_noise(rng)
    spectrum = whitener.to_spectrum(samples) * whitener.roll_off

    chosen = rng.integers(len(pool), size=SIGNALS)
    mergers = rng.uniform(*MERGERS, SIGNALS)
    derived = pool.derived[chosen]
    weighting = Weighting(whitener)
    for signal in whitened_sources(family, weighting, pool.coefficients[chosen], derived, mergers):
        spectrum += log_uniform(rng, *SIGNAL_SNR) * np.exp(2j * np.pi * rng.random()) * signal

    strain = Strain(samples, SAMPLE_RATE, 0.0)
    whitened = Whitened(strain, whitener, spectrum, mask=np.ones(len(samples)))
    data = Conditioned(whitened, family.grid, weighting)
    survey = Survey(NetworkData.of(family, {"": data}, Geometry.of_one_detector()))
    found = survey.find(windows_of(MERGERS), MERGERS)
    table = np.concatenate([detector_rows(candidate, np.ones(1)) for candidate in found])

    injections = {"end_time": mergers, "chirp_mass": chirp_mass_of(derived)}
    is_signal = np.array([alike(row, injections, FOUND).any() for row in table])
    is_near = np.array([alike(row, injections, SIDE_LOBE).any() for row in table])
    kept = is_signal | ~is_near
    return envelopes_of(family, table[kept], data), is_signal[kept, None].astype(np.float32)


def _draw_batch(
    segment: Callable[[int], _Examples], segments: int, rng: np.random.Generator, size: int
) -> _Examples:
    parts = [segment(index) for index in rng.integers(segments, size=SEGMENTS_PER_BATCH).tolist()]
    envelopes, labels = map(np.concatenate, zip(*parts, strict=True))
    chosen = rng.integers(len(labels), size=size)
    envelopes = envelopes[chosen]
    # A lead in phase is as likely as a lag, so the residual's imaginary part may change sign.
    envelopes[..., 1] *= rng.choice([-1, 1], (size, 1, 1))
    return envelopes, labels[chosen]


def _true_class_probability(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return expit(np.where(labels == 1, logits, -logits))[:, 0]


def classifier_task(family: Family, dataset: Dataset | None, examples: int) -> Task:
    """Learn from a dataset's sources and PSD, or from the whole family in any detector."""

    def batches(split: str, segments: int) -> Callable[[np.random.Generator, int], _Examples]:
        pool = Pool.of(family, dataset, split)
        segment = cache(partial(_make_segment, pool, split == "training"))
        return partial(_draw_batch, segment, segments)

    segments = math.ceil(examples / USES_OF_A_SEGMENT)
    return Task(
        batches("training", segments),
        batches("validation", math.ceil(segments * VALIDATION_SHARE)),
        losses.BinaryCrossentropy(from_logits=True),
        _true_class_probability,
        "probability of the true class",
    )
