"""Chirps of the family, placed in stretches of data and measured there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.bands.envelopes import cut, project
from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.common.backend import Tensor, multiply, on_device, rotate, to_host
from pycbc_dlwave.conditioning.multiband import POINTS, Conditioned, Weighting
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.refinement import to_bins
from pycbc_dlwave.finder.significance import chi_squared
from pycbc_dlwave.finder.synthesis import synthesise
from pycbc_dlwave.finder.tracks import Stack, Templates, Track, follow


@on_device
def _measure(stack: Stack, places: Sequence[Tensor]) -> tuple[Track, Tensor]:
    track, basis = follow(stack, places), load_family().grid_basis.astype("float32")
    real, imag = rotate(track.real, track.imag, basis[0] + ops.matmul(places[2], basis[1:]))
    sums = ops.stack([real, imag, track.power * track.taper]) * track.taper
    return track._replace(real=real, imag=imag), to_bins(sums, ops)


class Envelopes(NamedTuple):
    """What the networks see of chirps, and what puts their answer back on `POINTS`."""

    inputs: Tensor
    pieces: Tensor
    times: Tensor
    power: Tensor
    taper: Tensor


@on_device
def _envelopes(track: Track, scale_real: Tensor, scale_imag: Tensor, starts: Tensor) -> Envelopes:
    pieces = cut(POINTS, track.times, track.full_power, starts)
    terms = multiply(track.real, track.imag, scale_real, -scale_imag)
    power, full = (x * (scale_real**2 + scale_imag**2) for x in (track.power, track.full_power))
    inputs = project(pieces, *terms, power, full, track.taper)
    return Envelopes(inputs, pieces, track.times, power, track.taper)


def _envelopes_of(places: Templates, tracks: Track, scales: np.ndarray) -> Envelopes:
    numbers = scales.real[:, None], scales.imag[:, None], -places.merger_times
    return _envelopes(tracks, *(x.astype(np.float32) for x in numbers))


@dataclass(frozen=True)
class Matches:
    """Matched filters. The tracks stay on the device; their terms have the phase taken out."""

    places: Templates
    tracks: Track
    terms: np.ndarray
    """Binned, with the cut-off applied. Their mean is ``scales * power``."""
    power: np.ndarray

    @classmethod
    def measure(cls, stack: Stack, places: Templates) -> "Matches":
        """Filter the data with each chirp."""
        tracks, sums = _measure(stack, places.arrays())
        real, imag, power = to_host(sums).astype(float)
        return cls(places, tracks, real + 1j * imag, power)

    @cached_property
    def scales(self) -> np.ndarray:
        """The complex factor that fits each chirp to the data."""
        return self.terms.sum(axis=1) / np.maximum(self.power.sum(axis=1), 1e-30)

    @property
    def snrs(self) -> np.ndarray:
        """Matched-filter signal-to-noise ratios."""
        return abs(self.scales) * np.sqrt(self.power.sum(axis=1))

    @property
    def chi_squared(self) -> np.ndarray:
        """Each one's scatter among pieces of equal power."""
        return np.array([chi_squared(*pair) for pair in zip(self.terms, self.power, strict=True)])

    @property
    def envelopes(self) -> Envelopes:
        """The data in each band, projected on pieces of each chirp."""
        return _envelopes_of(self.places, self.tracks, self.scales)

    def __getitem__(self, index: int) -> "Match":
        track = Track(*(rows[index] for rows in to_host(self.tracks)))
        scatter = chi_squared(self.terms[index], self.power[index])
        numbers = self.scales[index].item(), self.snrs[index].item(), scatter
        return Match(self.places[index : index + 1], track, *numbers)


@dataclass(frozen=True)
class Match:
    """One of `Matches`, on the host. Times are seconds from the start of the strain."""

    place: Templates
    track: Track
    scale: complex
    snr: float
    chi_squared: float

    @classmethod
    def measure(cls, data: Conditioned, place: Templates) -> "Match":
        """Filter a stretch with one chirp."""
        return Matches.measure(Stack.of([data]), place)[0]

    @property
    def anchor(self) -> float:
        """The time that the coordinates count from."""
        return self.place.anchors.item()

    @property
    def coefficients(self) -> np.ndarray:
        """In the family."""
        return self.place.coefficients[0]

    @cached_property
    def derived(self) -> np.ndarray:
        """The chirp's traits, in the columns that `family` names."""
        return self.place.derived[0]

    @property
    def chirp_mass(self) -> float:
        """Detector-frame chirp mass, in solar masses."""
        return float(chirp_mass_of(self.derived))

    @cached_property
    def merger_time(self) -> float:
        """Time zero of IMRPhenomD_NRTidal, which PyCBC calls ``tc``."""
        return self.place.merger_times.item()

    @cached_property
    def envelopes(self) -> Envelopes:
        """`Matches.envelopes`, with an axis of one chirp."""
        track = Track(*(row[None] for row in self.track))
        return _envelopes_of(self.place, track, np.array([self.scale]))

    def spectrum(
        self, weighting: Weighting, envelope: np.ndarray, start: float = WAVEFORM_SPAN.start
    ) -> np.ndarray:
        """Return the carrier times an envelope, (points, 2), in strain, on the whitener's grid."""
        given = self.track.times[None], envelope[None], np.angle([self.scale]), start
        real, imag = to_host(synthesise(self.place, *given, weighting.whitener))
        spectrum = np.empty(real.shape[1], complex)
        spectrum.real, spectrum.imag = real[0], imag[0]
        spectrum *= abs(self.scale) * weighting.amplitude * weighting.whitener.roll_off
        return spectrum

    def whole_spectrum(self, weighting: Weighting) -> np.ndarray:
        """Return the chirp itself, over all of the data."""
        return self.spectrum(
            weighting, np.pad(self.track.taper[:, None], [(0, 0), (0, 1)]), -math.inf
        )

    def whitened(self, data: Conditioned) -> np.ndarray:
        """Return the chirp's spectrum as it is in the whitened data, gates and all."""
        return data.whitened.whiten_like(self.whole_spectrum(data.weighting))
