"""Training examples for the `aligned` preset, made directly as envelopes.

Each is a source of the family, or a smooth or periodic departure from one, in a made-up
detector. The reference is fitted to the same noise that the networks see, as in real use.
Shapes: ``n`` examples, and ``c`` cells, which are the overlaps of the bands' pieces.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from keras import ops
from scipy.special import expit

from pycbc_dlwave.bands.envelopes import PIECES, cut, project
from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.common.backend import Tensor, compiled
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import POINT_WIDTHS, POINTS
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.refinement import Binned, newton
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.random_psds import dataset_psd_power, log_uniform, random_psd_power

SNR_RANGE = (7.0, 3000.0)
COMMON_SNR_RANGE = (9.0, 120.0)
IN_FAMILY_SHARE = 0.45
INTERFERENCE_SHARE = 0.12
EXAMPLES_PER_SETTING = 8
LOSS_FLOOR = 3.0
"""Squared error, in noise units, below which a band gains little by being better."""
TRAINING_RANGE = {
    "mass": [1, 3],
    "spin": [-0.998, 0.998],
    "tidal_deformability": [0, 5000],
    "snr": SNR_RANGE,
    "noise": "random smooth curves with lines, gates and short spans",
    "in_family_share": IN_FAMILY_SHARE,
    "interference_share": INTERFERENCE_SHARE,
}

CELLS = len(BANDS) * (PIECES + 1)

_newton, _cut, _project = compiled(newton), compiled(partial(cut, POINTS)), compiled(project)


@dataclass(frozen=True)
class _Pool:
    """The sources to draw from, and the detector if there is just one."""

    coefficients: np.ndarray
    derived: np.ndarray
    detector: np.ndarray | None = None

    @classmethod
    def of(cls, dataset: Dataset | None = None, split: str = "training") -> "_Pool":
        if dataset is None:
            return cls(load_family().members, load_family().member_derived)
        sources = dataset.splits[split]
        return cls(sources.coefficients, sources.derived, dataset_psd_power(dataset))


@dataclass(frozen=True)
class _Setting:
    """One source in one detector, reduced to cells."""

    coefficients: np.ndarray
    derived: np.ndarray
    pieces: np.ndarray
    frequencies: np.ndarray
    widths: np.ndarray
    power: np.ndarray
    """The carrier's squared SNR with nothing gated, scaled to a sum of 1."""
    presence: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, pool: _Pool) -> "_Setting":
        family = load_family()
        member = rng.integers(len(pool.derived))
        coefficients, derived = pool.coefficients[member].astype(float), pool.derived[member]
        times = family.grid_times(coefficients)
        detector = random_psd_power(rng) if pool.detector is None else pool.detector
        power = detector * amplitude(derived, POINTS) ** 2 * (times > WAVEFORM_SPAN.start)
        start = WAVEFORM_SPAN.start if rng.random() < 0.75 else -log_uniform(rng, 4, 96).item()
        presence = np.ones(len(POINTS))
        for _ in range(rng.poisson(0.3)):
            centre, length = -log_uniform(rng, 0.01, 90), log_uniform(rng, 0.03, 4)
            presence[abs(times - centre) < length / 2] = 0
        if rng.random() < 0.1:  # A stretch of louder noise.
            centre = -log_uniform(rng, 0.3, 90)
            presence[abs(times - centre) < rng.uniform(0.5, 20)] *= log_uniform(rng, 0.03, 0.8)

        power /= power.sum()
        pieces = _cut(*(np.array([x], np.float32) for x in (times, power, start)))[0]
        changes = np.flatnonzero(
            np.diff(pieces % (PIECES + 1), prepend=PIECES, append=PIECES).any(axis=0)
        )
        bounds = np.pad(changes, (0, CELLS + 1 - len(changes)), mode="edge")
        values = np.stack([power, power * presence, power * POINTS, POINT_WIDTHS])
        total, left, moment, widths = np.diff(
            np.pad(values.cumsum(axis=1), [(0, 0), (1, 0)])[:, bounds]
        )
        lowest = POINTS.take(bounds[:-1], mode="clip")
        filled = total > 1e-9 * total.sum()
        total = np.where(filled, total, 1)
        return cls(
            coefficients,
            derived,
            pieces.take(bounds[:-1], axis=1, mode="clip"),
            np.where(filled, moment / total, lowest),
            widths,
            total * filled / total[filled].sum(),
            np.clip(left / total, 0, 1),
        )

    def project(self, terms: np.ndarray, *powers_and_taper: np.ndarray) -> np.ndarray:
        """Return the envelopes of examples' terms."""
        arrays = (x.astype(np.float32) for x in (terms.real, terms.imag, *powers_and_taper))
        return _project(np.tile(self.pieces, (len(terms), 1, 1)), *arrays)


def _departures(setting: _Setting, rng: np.random.Generator, n: int) -> tuple[np.ndarray, ...]:
    """Return an unwrapped phase and a complex factor that take a source out of the family."""
    log_f = np.log(setting.frequencies / setting.frequencies[0])
    place = (np.cumsum(setting.power) + log_f / log_f[-1]) / 2
    outside = rng.random((n, 1)) > IN_FAMILY_SHARE

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (n, 1))

    def size(share: float, low: float, high: float) -> np.ndarray:
        chosen = outside & (uniform(0, 1) < share)
        return chosen * np.sign(uniform(-1, 1)) * log_uniform(rng, low, high, n, 1)

    def unit(shape: np.ndarray) -> np.ndarray:
        shape = shape - (shape * setting.power).sum(1, keepdims=True)
        return shape / np.sqrt((shape**2 * setting.power).sum(1, keepdims=True) + 1e-20)

    modes = np.arange(1, 40)
    waves = np.cos(np.pi * modes[:, None] * (0.1 + 0.8 * place))

    def smooth() -> np.ndarray:
        fall = (1 + (modes / log_uniform(rng, 1, 25, n, 1)) ** 2) ** -uniform(1, 3)
        return unit(np.einsum("nm,mc->nc", rng.standard_normal(fall.shape) * fall, waves))

    phase = size(0.35, 0.003, 4) * smooth()
    phase += size(0.5, 0.2, 200) * unit(np.exp(-uniform(1.5, 6) * log_f))
    phase += size(0.25, 0.2, 20) * (setting.frequencies / 1000) ** uniform(1, 3)

    beat = np.sign(uniform(-1, 1)) * log_uniform(rng, 10, 300, n, 1)
    turn = phasor(beat * np.exp(-uniform(0.6, 1.1) * log_f) + uniform(0, 2 * np.pi))
    depth = size(0.35, 0.01, 0.7) * np.exp(uniform(-0.2, 0.3) * (log_f - 1))
    factor = 1 + depth * (turn + uniform(0, 1) ** 2 * turn.conj() * phasor(uniform(0, 2 * np.pi)))
    factor *= np.exp(size(0.3, 0.003, 0.4) * np.clip(smooth(), -3, 3))
    factor *= np.exp(size(0.3, 0.02, 0.5) * (setting.frequencies / 1000) ** uniform(0.6, 1.3))
    for share, beyond in ((0.06, uniform(0, 0.35) - place), (0.1, place - uniform(0.65, 1))):
        factor *= 1 - abs(size(share, 1, 1)) * expit(beyond / log_uniform(rng, 2e-3, 0.03, n, 1))
    return phase, factor, place, abs(size(0.35, 1, 1))


def _interference(place: np.ndarray, rng: np.random.Generator, n: int) -> np.ndarray:
    """Return another signal, or what is left of a glitch, that crosses the source's track."""
    curvature = rng.choice([-1, 1], (n, 1)) * log_uniform(rng, 300, 30_000, n, 1)
    phase = curvature * (place - rng.random((n, 1))) ** 2 + rng.uniform(0, 2 * np.pi, (n, 1))
    size = log_uniform(rng, 0.7, 20, n, 1) * (rng.random((n, 1)) < INTERFERENCE_SHARE)
    return size * phasor(phase) * np.sinc(np.gradient(phase, axis=1) / (2 * np.pi))


def _absorb(phase: np.ndarray, weight: np.ndarray, problem: Binned) -> np.ndarray:
    """Return the step by which the family takes up a phase, where the two stay coherent."""
    basis = np.vstack([problem.basis, np.ones(phase.shape[1])])
    precision = np.pad(problem.precision, (0, 1)) + 1e-6 * np.eye(len(basis))
    pull = precision @ np.append(problem.offset, 0)
    trusted = weight
    for _ in range(3):
        weighted = basis * trusted[:, None]
        gradient = (weighted * phase[:, None]).sum(2) - pull
        step = np.linalg.solve(weighted @ basis.T + precision, gradient[..., None])[..., 0]
        trusted = weight / (1 + (phase - step @ basis) ** 2) ** 2
    return step[:, :-1]


def _examples(rng: np.random.Generator, n: int, pool: _Pool) -> tuple[np.ndarray, np.ndarray]:
    family, setting = load_family(), _Setting.draw(rng, pool)
    frequencies, cell = setting.frequencies, family.mass_bin(setting.coefficients)
    basis = family.basis(frequencies)[1:]
    common = rng.random((n, 1)) < 0.65
    snr = np.where(common, *(log_uniform(rng, *r, n, 1) for r in (COMMON_SNR_RANGE, SNR_RANGE)))
    observed = setting.power * setting.presence

    phase, factor, place, uncut = _departures(setting, rng, n)
    true_taper = taper(setting.derived, frequencies)
    factor *= np.maximum(true_taper, uncut)
    factor *= snr / np.sqrt((abs(factor) ** 2 * observed).sum(1, keepdims=True) + 1e-3)

    # The finder grows from the middle of the band, and may lose a departing chirp early on.
    offsets = setting.coefficients - family.prior_mean[cell]
    precisions = family.prior_precision[cell]
    lost_before = rng.uniform(-0.3, 0.3, (n, 1))
    weight = abs(factor) ** 2 * observed * expit((place - lost_before) / 0.03)
    step = _absorb(phase, weight, Binned(None, None, None, basis, offsets[0], precisions[0]))

    def signal(step: np.ndarray) -> np.ndarray:
        left = phase - step @ basis
        slope = np.gradient(left, axis=1) / np.maximum(np.gradient(frequencies), 1e-3)
        return factor * phasor(-left) * np.sinc(slope * setting.widths / (2 * np.pi))

    noise = rng.standard_normal((n, 2 * len(frequencies))).view(complex) * np.sqrt(observed)
    noise += _interference(place, rng, n) * np.minimum(snr, COMMON_SNR_RANGE[1]) * observed
    terms = signal(step) * observed + noise
    kinds = len(offsets)
    arrays = (
        *(np.repeat(part * true_taper, kinds, 0) for part in (terms.real, terms.imag)),
        np.tile(observed * true_taper**2, (n * kinds, 1)),
        basis,
        (step[:, None] + offsets).reshape(n * kinds, -1),
        np.tile(precisions, (n, 1, 1)),
    )
    problem = Binned(*(array.astype(np.float32) for array in arrays))
    fit = _newton(problem, _newton(problem, np.zeros_like(problem.offset)).step)
    kind = (fit.log_evidence.reshape(n, kinds) + family.log_prior_density[cell]).argmax(1)
    refit = fit.step.reshape(n, kinds, -1)[np.arange(n), kind]

    derived = family.derived(setting.coefficients + step + refit, kind)
    carrier = amplitude(derived, frequencies) / amplitude(setting.derived, frequencies)
    cut_off = taper(derived, frequencies, family.cut_off_width[cell, kind][:, None])
    truth = signal(step + refit)
    terms = (truth * observed + noise * phasor(refit @ basis)) * carrier
    power = (observed * (carrier * cut_off) ** 2).sum(1, keepdims=True)
    scale = (terms * cut_off).sum(1, keepdims=True) / (power + 1e-6)
    full = setting.power * abs(scale * carrier) ** 2
    inputs = setting.project(terms * scale.conj(), full * setting.presence, full, cut_off)
    clean = truth * setting.power * carrier * scale.conj()
    return inputs, setting.project(clean, full, full, cut_off)


def draw_batch(
    rng: np.random.Generator, size: int, pool: _Pool | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy envelopes, and the same with no noise and nothing gated."""
    draws = [
        _examples(rng, EXAMPLES_PER_SETTING, pool or _Pool.of())
        for _ in range(-(-size // EXAMPLES_PER_SETTING))
    ]
    noisy, clean = (np.concatenate(part)[:size] for part in zip(*draws, strict=True))
    return noisy, clean


def loss(clean: Tensor, corrections: Tensor) -> Tensor:
    """Return the log of each band's squared error, averaged over bands and the two stages.

    The log weighs a quiet and a loud source alike, as a median overlap does.
    """
    error = corrections * clean[..., 3, None, None] - clean[..., None, :2]
    return ops.mean(ops.log(ops.sum(error * error, axis=(2, 4)) + LOSS_FLOOR), axis=(1, 2))


def _overlap(clean: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    reference = np.stack([clean[..., 3] * clean[..., 4], np.zeros(clean.shape[:-1])], axis=-1)
    estimate = reference + corrections[..., -1, :] * clean[..., 3:4]
    return overlap(*(x.reshape(len(clean), -1) for x in (estimate, reference + clean[..., :2])))


def envelope_task(dataset: Dataset | None) -> Task:
    """Learn from a dataset's sources and curve, or from the whole family in any detector."""
    training, validation = (
        partial(draw_batch, pool=_Pool.of(dataset, name)) for name in ("training", "validation")
    )
    return Task(training, validation, loss, _overlap)
