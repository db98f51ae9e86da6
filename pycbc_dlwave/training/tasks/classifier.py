"""Training examples for the `classifier` preset: what the scan finds in made-up whitened data.

Every example is the finder's own fit, so that noise has been given its best chance to look like
a chirp. Glitches are those that gating lets through: quiet, or chirping.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from keras import losses

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import POINT_WIDTHS, POINTS, Conditioned, Weighting
from pycbc_dlwave.conditioning.whitening import Whitened, Whitener, ramp
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.candidates import find_candidates, windows_of
from pycbc_dlwave.finder.ranking import alike
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.random_psds import dataset_psd_power, log_uniform, random_psd_power
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

RATE, SECONDS, PADDED_SECONDS = 1024, 492, 512
BAND = FrequencyBand(18, 500)
MERGERS = Span(102, 486)
SIGNALS, GLITCHES = 20, 100
"""In each stretch."""
SIGNAL_SNR = (7.0, 14.0)
GLITCH_SNR = (5.0, 14.0)
GLITCH_SECONDS = 8
USES_OF_A_STRETCH = 2000
"""A run makes one stretch, of about 60 candidates, for each this many examples that it draws."""
STRETCHES_PER_BATCH = 4
TRAINING_RANGE = {"snr": SIGNAL_SNR, "glitch_snr": GLITCH_SNR, "noise": "made up, with glitches"}


def _glitch(rng: np.random.Generator) -> np.ndarray:
    """Return a whitened burst, sine-Gaussian, arch, whistle or short chirp, at an SNR of 1."""
    t = np.arange(GLITCH_SECONDS * RATE) / RATE - GLITCH_SECONDS / 2
    centre, kind = log_uniform(rng, 25, 350), rng.integers(5)
    width = log_uniform(rng, 0.2, 30) / centre if kind < 2 else log_uniform(rng, 0.03, 1.0)
    x = np.clip(t / width, -4, 4)
    steady, arch, whistle = np.ones(len(x)), np.cos(x / 3), 1 + rng.uniform(-0.25, 0.25) * x
    frequency = centre * [steady, steady, arch, whistle, (1 - x / 4.2) ** (-3 / 8)][kind]
    carrier = np.cos(2 * np.pi * np.cumsum(frequency) / RATE + rng.uniform(0, 7))
    shape = (carrier if kind else rng.standard_normal(len(t))) * np.exp(-x * x / 2) * (abs(x) < 4)
    return shape / np.linalg.norm(shape)


def whitened_source(
    weighting: Weighting, coefficients: np.ndarray, derived: np.ndarray, merger: float
) -> np.ndarray:
    """Return a source's whitened spectrum at an SNR of 1."""
    family, frequencies = load_family(), weighting.whitener.frequencies
    size = (
        amplitude(derived, POINTS)
        * taper(derived, POINTS)
        * ramp((family.grid_times(coefficients) + 101) / 4)
    )
    size = np.interp(frequencies, POINTS, size) * weighting.amplitude * weighting.whitener.gain
    phase = family.phase(coefficients, frequencies) + 2 * np.pi * merger * frequencies
    return (
        phasor(-phase) * size * np.sqrt(weighting.whitener.size / 2 / np.einsum("i,i", size, size))
    )


def _stretch(dataset: Dataset | None, split: str, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the envelopes of a stretch's candidates, and whether each is a signal."""
    rng, family = np.random.default_rng([7, split == "training", index]), load_family()
    power = dataset_psd_power(dataset) if dataset else random_psd_power(rng)
    known = power > 0
    psd = Psd(
        POINTS[known], (POINTS ** (-7 / 3) * POINT_WIDTHS)[known] / power[known] * 1e-46, "made up"
    )
    whitener = Whitener(psd, BAND, RATE, PADDED_SECONDS)
    samples = rng.standard_normal(SECONDS * RATE)
    for first in (
        RATE * rng.uniform(MERGERS.start - 20, SECONDS - GLITCH_SECONDS, GLITCHES)
    ).astype(int):
        samples[first : first + GLITCH_SECONDS * RATE] += log_uniform(rng, *GLITCH_SNR) * _glitch(
            rng
        )
    spectrum = whitener.to_spectrum(samples) * whitener.roll_off

    sources = dataset.splits[split] if dataset else None
    coefficients, derived = (
        (sources.coefficients, sources.derived)
        if sources
        else (family.members, family.member_derived)
    )
    chosen, mergers = rng.integers(len(derived), size=SIGNALS), rng.uniform(*MERGERS, SIGNALS)
    weighting = Weighting(whitener)
    for source, merger in zip(chosen, mergers, strict=True):
        size = log_uniform(rng, *SIGNAL_SNR) * np.exp(2j * np.pi * rng.random())
        spectrum += size * whitened_source(
            weighting, coefficients[source].astype(float), derived[source], merger
        )

    whitened = Whitened(
        Strain(samples, RATE, 0.0), whitener, spectrum, np.ones(len(samples)), (), (), ()
    )
    parts = find_candidates(Conditioned.from_whitened(whitened), windows_of(MERGERS))
    truth = {"end_time": mergers, "chirp_mass": chirp_mass_of(derived[chosen])}
    rows = [row for part in parts for row in part.table]
    signal, near = (
        np.array([alike(row, truth, *reach).any() for row in rows])
        for reach in ((0.1, 0.005), (2, 0.05))
    )
    kept = signal | ~near  # A signal's side lobe is neither.
    return np.concatenate([part.envelopes for part in parts])[kept], signal[kept, None].astype("f4")


def _batch(
    stretch: Callable[[int], tuple[np.ndarray, np.ndarray]],
    count: int,
    rng: np.random.Generator,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    parts = (stretch(index) for index in rng.integers(count, size=STRETCHES_PER_BATCH).tolist())
    envelopes, labels = map(np.concatenate, zip(*parts, strict=True))
    chosen = rng.integers(len(labels), size=n)
    envelopes = envelopes[chosen]
    envelopes[..., 1] *= rng.choice([-1, 1], (n, 1, 1))  # A lead in phase is as likely as a lag.
    return envelopes, labels[chosen]


def _belief(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip((1 - 2 * labels) * logits, -30, 30)))[:, 0]


def classifier_task(dataset: Dataset | None, examples: int) -> Task:
    """Learn from a dataset's sources and curve, or from the whole family in any detector."""
    count = -(-examples // USES_OF_A_STRETCH)
    training, validation = (
        partial(_batch, cache(partial(_stretch, dataset, split)), size)
        for split, size in (("training", count), ("validation", -(-count // 10)))
    )
    return Task(
        training,
        validation,
        losses.BinaryCrossentropy(from_logits=True),
        _belief,
        "probability of the true class",
    )
