"""One chirp of the family, placed in a stretch of data."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.chirps.family import CHIRP_TERM, TIME_OFFSET, amplitude, load_family, taper
from pycbc_dlwave.conditioning.subbands import POINTS, Conditioned, Weighting
from pycbc_dlwave.conditioning.whitening import ramp

LEAD_IN = (2.0, 6.0)
"""A synthesised chirp is whole this many seconds before its span, and gone this many before."""
LEAST_PRESENCE = 0.01
"""Some noise leaks into any gap, and over no power at all it would be an endless SNR."""


def phasor(phase: np.ndarray) -> np.ndarray:
    """Return ``exp(1j * phase)`` in single precision, wrapping the phase in double first."""
    turns = phase / (2 * np.pi)
    wrapped = ((turns - np.rint(turns)) * (2 * np.pi)).astype(np.float32)
    result = np.empty(phase.shape, dtype=np.complex64)
    result.real, result.imag = np.cos(wrapped), np.sin(wrapped)
    return result


@dataclass(frozen=True)
class Track:
    """Chirps and the data along them. Arrays run over `POINTS`, after any axis of chirps.

    All but `taper` describe the carrier: the chirp run on past its cut-off at merger.
    """

    times: np.ndarray
    """When each point is crossed, in seconds from the merger."""
    data: np.ndarray
    """The matched filter's terms, with the chirp's phase still to be taken out."""
    power: np.ndarray
    """Each term's share of the squared SNR, which is also half its noise variance."""
    full_power: np.ndarray
    """The share that it would have with no gates, gaps or drift."""
    taper: np.ndarray


def follow(
    data: Conditioned, anchors: np.ndarray, coordinates: np.ndarray, kinds: np.ndarray
) -> Track:
    """Read the data along each chirp, over the span of the extracted waveform."""
    family = load_family()
    traits = family.traits(coordinates, kinds)
    crossings = family.point_times(coordinates)
    times = crossings - (coordinates[:, -1] - traits[:, TIME_OFFSET])[:, None]
    size = amplitude(traits, POINTS) * (times > WAVEFORM_SPAN.start)
    power = data.power * size**2
    crossings += anchors[:, None]
    reliability = np.maximum(data.presence(crossings), LEAST_PRESENCE) / data.level(
        crossings, POINTS
    )
    cut_off = taper(traits, POINTS, family.cut_off_width[family.cell(coordinates), kinds])
    return Track(times, data.spectra(anchors) * size, power * reliability, power, cut_off)


@dataclass(frozen=True)
class Chirp:
    """The finder's best fit. Times are seconds from the start of the strain."""

    anchor: float
    """The time that the coordinates count from."""
    coordinates: np.ndarray
    kind: int
    track: Track

    @classmethod
    def measure(
        cls, data: Conditioned, anchor: float, coordinates: np.ndarray, kind: int
    ) -> "Chirp":
        """Filter the data with the chirp that has these coordinates."""
        tracks = follow(data, np.array([anchor]), coordinates[None], np.array([kind]))
        return cls(anchor, coordinates, kind, Track(*(rows[0] for rows in vars(tracks).values())))

    @cached_property
    def terms(self) -> np.ndarray:
        """The dechirped data at `POINTS`, whose mean is ``scale * track.power * track.taper``."""
        return self.track.data * phasor(load_family().point_phase(self.coordinates))

    @cached_property
    def power(self) -> np.ndarray:
        """The chirp's own squared SNR at `POINTS`, for a `scale` of 1."""
        return self.track.power * self.track.taper**2

    @cached_property
    def scale(self) -> complex:
        """The complex factor that fits the chirp to the data."""
        total = float(self.power.sum())
        return complex((self.terms * self.track.taper).sum(dtype=complex)) / total if total else 0j

    @property
    def snr(self) -> float:
        """Matched-filter signal-to-noise ratio."""
        return abs(self.scale) * math.sqrt(self.power.sum())

    @cached_property
    def traits(self) -> np.ndarray:
        """The chirp's traits, in the columns that `family` names."""
        return load_family().traits(self.coordinates, self.kind)

    @property
    def chirp_mass(self) -> float:
        """Detector-frame chirp mass, in solar masses."""
        return float(max(self.traits[CHIRP_TERM], 1e-3) ** (-3 / 5))

    @property
    def merger_time(self) -> float:
        """Time zero of IMRPhenomD_NRTidal, which PyCBC calls ``tc``."""
        return float(self.anchor + self.coordinates[-1] - self.traits[TIME_OFFSET])

    def spectrum(
        self, weighting: Weighting, envelope: np.ndarray, start: float = WAVEFORM_SPAN.start
    ) -> np.ndarray:
        """Return the carrier times an envelope at `POINTS`, in strain, on the whitener's grid.

        It begins smoothly, shortly before ``start``, in seconds from the merger, or before the
        data if they start later.
        """
        frequencies = weighting.whitener.frequencies
        start = max(start, -self.merger_time)
        whole, gone = LEAD_IN
        lead_in = ramp((self.track.times - start + gone) / (gone - whole))
        slow = self.scale * envelope * amplitude(self.traits, POINTS) * lead_in
        phase = load_family().phase(self.coordinates, frequencies)
        phase += 2 * np.pi * self.anchor * frequencies
        spectrum = np.interp(frequencies, POINTS, slow)
        spectrum *= weighting.amplitude * weighting.whitener.roll_off
        spectrum *= phasor(-phase)
        return spectrum

    def whole_spectrum(self, weighting: Weighting) -> np.ndarray:
        """Return the chirp itself, over all of the data."""
        return self.spectrum(weighting, self.track.taper, -math.inf)
