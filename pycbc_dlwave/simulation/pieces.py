"""Make the strain of signals that last for hours, a block at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR
from pycbc_dlwave.types.span import Span

RISE_SHARE = 0.004
"""A signal rises smoothly while its frequency grows by this share."""
BLOCK_SECONDS = 384
FADE_SECONDS = 32
MARGIN_SECONDS = 64
"""A block is made with this much more at each end, in the middle of which each signal fades out.
The slowest chirp needs about that long to stop without ringing back into the block."""
RINGING_SECONDS = 256
"""A signal that starts suddenly, at a low frequency, rings for about this long before its start."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """Spectra ``envelopes * exp(-1j * phase)``, which are linear between their frequencies."""

    epoch: float
    """The GPS time that is time zero."""
    frequencies: np.ndarray
    phase: np.ndarray
    times: np.ndarray
    """When each frequency sounds."""
    envelopes: np.ndarray
    """In strain per Hz: (detectors, frequencies)."""

    @property
    def span(self) -> Span:
        """The GPS times outside which it is silent."""
        return Span(self.times[0] - RINGING_SECONDS, self.times.max() + 1).shifted(self.epoch)


def _add(spectra: np.ndarray, sweep: Sweep, detectors: list[int], block: Span) -> None:
    """Add the part of a signal that lies in a block to spectra that start a margin before it."""
    seconds = block.duration + 2 * MARGIN_SECONDS
    times = np.maximum.accumulate(sweep.times) + (sweep.epoch - block.start + MARGIN_SECONDS)
    from_ends = np.minimum(times, seconds - times) - (MARGIN_SECONDS - FADE_SECONDS) / 2
    gain = ramp(from_ends / FADE_SECONDS)
    (sounding,) = np.nonzero(gain)
    if not len(sounding):
        return
    knots = slice(max(sounding[0] - 1, 0), sounding[-1] + 2)
    nodes = sweep.frequencies[knots]
    last = min(int(nodes[-1] * seconds) + 1, spectra.shape[1])
    bins = slice(min(math.ceil(nodes[0] * seconds), last), last)
    frequencies = np.arange(bins.start, bins.stop) / seconds
    phase = np.interp(frequencies, nodes, sweep.phase[knots])
    delay = sweep.epoch - block.start + MARGIN_SECONDS
    carrier = phasor(-phase - 2 * np.pi * delay * frequencies)
    for spectrum, envelope in zip(spectra, sweep.envelopes[detectors, knots], strict=True):
        scaled = envelope * (gain[knots] * DYNAMIC_RANGE_FACTOR)
        spectrum[bins] += np.interp(frequencies, nodes, scaled) * carrier


def strain_of(
    sweeps: Iterable[Sweep], detectors: list[int], start_time: float, size: int, sample_rate: int
) -> np.ndarray:
    """Return the sum of signals in some of their detectors: (detectors, ``size`` samples)."""
    sweeps = list(sweeps)
    samples = np.zeros((len(detectors), size))
    step = BLOCK_SECONDS * sample_rate
    margin = MARGIN_SECONDS * sample_rate
    for first in range(0, size, step):
        block = Span(0, BLOCK_SECONDS).shifted(start_time + first / sample_rate)
        near = [sweep for sweep in sweeps if sweep.span.overlaps(block.widened(MARGIN_SECONDS))]
        if not near:
            continue
        spectra = np.zeros((len(detectors), step // 2 + margin + 1), np.complex64)
        for sweep in near:
            _add(spectra, sweep, detectors, block)
        kept = samples[:, first : first + step]
        kept[:] = fft.irfft(spectra, overwrite_x=True)[:, margin : margin + kept.shape[1]]
    samples *= sample_rate / DYNAMIC_RANGE_FACTOR
    return samples
