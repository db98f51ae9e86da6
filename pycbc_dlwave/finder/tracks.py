"""Read sub-bands along chirps, on the device, for any number of stretches at once.

Shapes: ``n`` chirps and ``p`` points.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.common.backend import Tensor, rotate
from pycbc_dlwave.conditioning.multiband import CARRIED_BANDS, POINTS, SUB_BANDS, Conditioned
from pycbc_dlwave.family.amplitude import TIME_OFFSET, amplitude, taper
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.types.grid import SLICE_SIZE, TICKS_PER_SECOND, SubBand

LEAST_PRESENCE = 0.01
"""Some noise leaks into any gap, and over no power at all it would be an endless SNR."""
RELIABILITY_RATE = 512
STACK_SECONDS = (144, 512)
"""Stretches are padded to the first of these, or a multiple of the second, to share graphs."""
_SAMPLES_PER_SECOND = sum(band.rate for band in CARRIED_BANDS)


class Stack(NamedTuple):
    """Conditioned stretches, on the device."""

    series: Tensor
    """Each one's sub-bands end to end, weighted by their noise level: (stretches, samples, 2)."""
    reliability: Tensor
    """The share of a signal's squared SNR that is left: (stretches, sub-bands, times)."""
    power: Tensor
    """Each point's share of the squared SNR in steady noise: (stretches, p)."""

    @classmethod
    def of(
        cls, stretches: Sequence[Conditioned], least_presence: float = LEAST_PRESENCE
    ) -> "Stack":
        """Send stretches to the device."""
        longest, (short, step) = max(d.whitened.whitener.duration for d in stretches), STACK_SECONDS
        seconds = short if longest <= short else step * math.ceil(longest / step)
        series = np.zeros((len(stretches), seconds * _SAMPLES_PER_SECOND), np.complex64)
        times = (np.arange(seconds * RELIABILITY_RATE) + 0.5) / RELIABILITY_RATE
        reliability = np.empty((len(stretches), len(SUB_BANDS), len(times)), np.float32)
        for data, row, weights in zip(stretches, series, reliability, strict=True):
            weights[:] = np.maximum(data.presence(times), least_presence)
            for index, band in enumerate(CARRIED_BANDS):
                part = row[_first_sample(band, seconds) :][: len(data.series[band])]
                part[:] = data.series[band]
                if level := data.levels.get(band):
                    part /= level.at(np.arange(len(part)) / band.rate)
                    weights[index : index + 1] /= level.at(times)
        power = np.array([data.power for data in stretches], np.float32)
        return cls(*map(ops.convert_to_tensor, (series[..., None].view("f4"), reliability, power)))


def _first_sample(band: SubBand, seconds: int) -> int:
    return seconds * sum(other.rate for other in CARRIED_BANDS[: CARRIED_BANDS.index(band)])


def slices(
    series: Tensor, bands: Sequence[SubBand], stretches: Tensor, ticks: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the spectrum at the bands' points, with time zero at each anchor: (n, p), twice."""
    size = series.shape[1]
    seconds = size // _SAMPLES_PER_SECOND
    rates, carriers, firsts = np.array(
        [(band.rate, band.shift, _first_sample(band, seconds)) for band in bands], "int32"
    ).T[..., None]
    trails = [round(band.trail * band.rate) for band in bands]
    offsets = np.array([np.roll(np.arange(t - SLICE_SIZE, t), t) for t in trails], "int32")
    ticks = ticks[:, None, None]
    index = ticks * (rates // TICKS_PER_SECOND) + offsets
    held = ops.clip(index, 0, seconds * rates - 1)
    rows = held + firsts + stretches[:, None, None] * size
    samples = ops.take(ops.reshape(series, (-1, 2)), rows, axis=0)
    scale = ops.cast(ops.equal(index, held), "float32") / SLICE_SIZE
    turns = ops.cast(ticks * carriers % TICKS_PER_SECOND, "float32") / TICKS_PER_SECOND
    spectra = ops.fft(rotate(samples[..., 0] * scale, samples[..., 1] * scale, 2 * math.pi * turns))
    real, imag = (
        ops.concatenate([part[:, i, band.points] for i, band in enumerate(bands)], axis=1)
        for part in spectra
    )
    return real, imag


@dataclass(frozen=True)
class Templates:
    """Chirps, each in one stretch of a stack. Times are seconds from that stretch's start."""

    stretches: np.ndarray
    anchors: np.ndarray
    """The times that the coordinates count from."""
    coefficients: np.ndarray
    kinds: np.ndarray

    def __len__(self) -> int:
        return len(self.anchors)

    def __getitem__(self, index: np.ndarray | slice) -> "Templates":
        return Templates(*(column[index] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["Templates"]) -> "Templates":
        """Put several sets end to end."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def derived(self) -> np.ndarray:
        """The chirps' traits, in the columns that `family` names."""
        return load_family().derived(self.coefficients, self.kinds)

    @property
    def merger_times(self) -> np.ndarray:
        """Time zero of IMRPhenomD_NRTidal, which PyCBC calls ``tc``."""
        return self.anchors + self.coefficients[:, -1] - self.derived[:, TIME_OFFSET]

    def arrays(self) -> tuple[np.ndarray, ...]:
        """Return what `follow` takes."""
        family = load_family()
        widths = family.cut_off_width[family.mass_bin(self.coefficients), self.kinds]
        whole = self.stretches, np.round(self.anchors * TICKS_PER_SECOND)
        rest = self.coefficients, self.derived, widths
        return *(x.astype(np.int32) for x in whole), *(x.astype(np.float32) for x in rest)


class Track(NamedTuple):
    """Chirps and the data along them. Arrays run over `POINTS`, after any axis of chirps.

    All but `taper` describe the carrier: the chirp run on past its cut-off at merger.
    """

    times: Tensor
    """When each point is crossed, in seconds from the merger."""
    real: Tensor
    imag: Tensor
    """The matched filter's terms."""
    power: Tensor
    """Each term's share of the squared SNR, which is also half its noise variance."""
    full_power: Tensor
    """The share that it would have with no gates, gaps or drift."""
    taper: Tensor


def points_of(bands: Sequence[SubBand]) -> slice:
    """Return the part of `POINTS` that consecutive sub-bands hold."""
    return slice(*np.searchsorted(POINTS, [bands[0].low, bands[-1].high]).tolist())


def follow(stack: Stack, places: Sequence[Tensor], bands: Sequence[SubBand] = SUB_BANDS) -> Track:
    """Read the data along each chirp, over the span of the waveform. Its phase is left in."""
    stretches, ticks, coefficients, derived, widths = places
    points = points_of(bands)
    delays = load_family().grid_delays[:, points].astype("float32")
    crossings = delays[0] + ops.matmul(coefficients, delays[1:])
    times = crossings - (coefficients[:, -1] - derived[:, TIME_OFFSET])[:, None]
    size = amplitude(derived, POINTS[points], ops) * ops.cast(
        times > WAVEFORM_SPAN.start, "float32"
    )
    power = ops.take(stack.power[:, points], stretches, axis=0) * size * size

    _, count, length = stack.reliability.shape
    moments = ops.cast(ops.floor(crossings * RELIABILITY_RATE), "int32")
    moments += ticks[:, None] * (RELIABILITY_RATE // TICKS_PER_SECOND)
    owners = np.searchsorted([band.high for band in SUB_BANDS], POINTS[points], "right")
    rows = ops.clip(moments, 0, length - 1) + (owners * length).astype("int32")
    rows += stretches[:, None] * (count * length)
    reliability = ops.take(ops.reshape(stack.reliability, (-1,)), rows)
    real, imag = slices(stack.series, bands, stretches, ticks)
    cut_off = taper(derived, POINTS[points], widths[:, None], ops)
    return Track(times, real * size, imag * size, power * reliability, power, cut_off)
