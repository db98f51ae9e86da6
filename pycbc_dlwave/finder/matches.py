"""Templates as matched filters: their SNR and chi-squared in the data, and their waveforms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from keras import ops
from scipy import fft

from pycbc_dlwave.bands.envelopes import cut_into_pieces, project
from pycbc_dlwave.bands.layout import band_spans
from pycbc_dlwave.common.backend import (
    Tensor,
    multiply,
    on_device,
    precise_matmul,
    rotate,
    to_host,
)
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.conditioning.multiband import Conditioned, Weighting
from pycbc_dlwave.family.amplitude import CUT_OFF_WIDTH, taper
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.significance import chi_squared
from pycbc_dlwave.finder.synthesis import synthesise
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, TemplateArrays, Track, follow
from pycbc_dlwave.types.grid import SubBand, to_bins

LEAST_H_H = 1e-6
"""A template with less of its power in the data is outside them, and its scale means nothing."""
MAX_SCALE = 1e12
"""Only a corrupt sample gives more, and its square must stay within float32."""
RUN_ON_WIDTHS = 8
"""A logistic taper's width is half its standard deviation, so this is about four of those."""
SNR_SERIES_SECONDS = 8
"""An SNR series rounds frequencies to one over this, which holds for shifts of 0.1 s or so."""


@cache
def _measuring_graph(family: Family) -> Callable[..., tuple[Track, Tensor]]:
    def measure(stack: Stack, templates: TemplateArrays) -> tuple[Track, Tensor]:
        track = follow(family, stack, templates, family.grid.sub_bands)
        basis = family.grid_basis.astype("float32")
        phase = basis[0] + precise_matmul(templates.coefficients, basis[1:])
        real, imag = rotate(track.real, track.imag, phase)
        tapered = ops.stack([real, imag, track.power * track.taper]) * track.taper
        return track._replace(real=real, imag=imag), to_bins(tapered, ops)

    return on_device(measure)


class Envelopes(NamedTuple):
    """What the networks see of matches, and what puts their answer back on the grid."""

    inputs: Tensor
    pieces: Tensor
    times: Tensor
    power: Tensor
    taper: Tensor


@cache
def _envelope_graph(family: Family) -> Callable[..., Envelopes]:
    frequencies = family.grid.frequencies
    spans = band_spans(family.duration)

    def envelopes(
        track: Track, scale_real: Tensor, scale_imag: Tensor, starts: Tensor
    ) -> Envelopes:
        pieces = cut_into_pieces(frequencies, track.times, track.full_power, starts, spans)
        real, imag = multiply(track.real, track.imag, scale_real, -scale_imag)
        scale_squared = scale_real**2 + scale_imag**2
        power = track.power * scale_squared
        inputs = project(pieces, real, imag, power, track.full_power * scale_squared, track.taper)
        return Envelopes(inputs, pieces, track.times, power, track.taper)

    return on_device(envelopes)


def _envelopes(
    templates: Templates, tracks: Track, scales: np.ndarray, early_seconds: float = 0.0
) -> Envelopes:
    scales = (scales / np.maximum(abs(scales) / MAX_SCALE, 1)).astype(np.complex64)[:, None]
    data_starts = -(templates.merger_times + early_seconds).astype(np.float32)
    return _envelope_graph(templates.family)(tracks, scales.real, scales.imag, data_starts)


@dataclass(frozen=True)
class Matches:
    """Matched filters. The tracks stay on the device; their terms have the phase taken out."""

    templates: Templates
    tracks: Track
    d_h: np.ndarray
    """(d|h) in each bin of the grid, complex. Its mean is ``scales * h_h``."""
    h_h: np.ndarray
    log_odds: np.ndarray
    """Of each one's `Fits`, if it was searched for; else 0."""

    @classmethod
    def measure(
        cls, stack: Stack, templates: Templates, log_odds: np.ndarray | float = 0.0
    ) -> "Matches":
        """Filter the data with each template."""
        tracks, sums = _measuring_graph(templates.family)(stack, TemplateArrays.of(templates))
        real, imag, h_h = to_host(sums).astype(float)
        return cls(templates, tracks, real + 1j * imag, h_h, np.full(len(templates), log_odds))

    @cached_property
    def scales(self) -> np.ndarray:
        """The complex factor that fits each template to the data."""
        return self.d_h.sum(axis=1) / np.maximum(self.h_h.sum(axis=1), LEAST_H_H)

    @cached_property
    def snrs(self) -> np.ndarray:
        """Matched-filter signal-to-noise ratios."""
        return abs(self.scales) * np.sqrt(self.h_h.sum(axis=1))

    @cached_property
    def chi_squared(self) -> np.ndarray:
        """Each one's scatter among bins of equal power."""
        return np.array([chi_squared(*pair) for pair in zip(self.d_h, self.h_h, strict=True)])

    @property
    def envelopes(self) -> Envelopes:
        """The data in each band, projected on pieces of each template."""
        return _envelopes(self.templates, self.tracks, self.scales)

    @cached_property
    def _tracks_on_host(self) -> Track:
        return to_host(self.tracks)

    def __getitem__(self, index: int) -> "Match":
        return Match(
            template=self.templates[index : index + 1],
            track=Track(*(rows[index] for rows in self._tracks_on_host)),
            scale=self.scales[index].item(),
            snr=self.snrs[index].item(),
            chi_squared=self.chi_squared[index].item(),
            log_odds=self.log_odds[index].item(),
        )


@dataclass(frozen=True, eq=False)
class Match(PlainData):
    """One of `Matches`, on the host. Times are seconds from the start of the strain."""

    template: Templates
    """Of one row."""
    track: Track
    scale: complex
    snr: float
    chi_squared: float
    log_odds: float = 0.0
    early_seconds: float = 0.0
    """How long before the strain any early data start."""
    onset: float = 0.0
    """The frequency below which the template is silent, if the signal has been seen to start."""

    @classmethod
    def measure(cls, data: Conditioned, template: Templates) -> "Match":
        """Filter a segment with one template."""
        return Matches.measure(Stack.of([data], family=template.family), template)[0]

    @property
    def family(self) -> Family:
        """The template's family."""
        return self.template.family

    @property
    def chirp_mass(self) -> float:
        """Detector-frame chirp mass, in solar masses."""
        return self.template.chirp_masses.item()

    @property
    def merger_time(self) -> float:
        """Time zero of the family's waveform model, which PyCBC calls ``tc``."""
        return self.template.merger_times.item()

    @cached_property
    def envelopes(self) -> Envelopes:
        """`Matches.envelopes`, with an axis of one template."""
        track = Track(*(row[None] for row in self.track))
        return _envelopes(self.template, track, np.array([self.scale]), self.early_seconds)

    @property
    def binned(self) -> tuple[np.ndarray, np.ndarray]:
        """(d|h) and (h|h) in each bin of the grid."""
        track = self.track
        d_h = to_bins((track.real + 1j * track.imag) * track.taper)
        return d_h.astype(complex), to_bins(track.power * track.taper**2).astype(float)

    def along(self, track: Track) -> "Match":
        """Return the same template, fitted to another reading of the data along it."""
        d_h, h_h = replace(self, track=track).binned
        scale = complex(d_h.sum() / max(h_h.sum(), LEAST_H_H))
        snr = abs(scale) * math.sqrt(h_h.sum())
        return replace(self, track=track, scale=scale, snr=snr, chi_squared=chi_squared(d_h, h_h))

    def starting_at(self, frequency: float) -> "Match":
        """Return the match of a template that is silent below that frequency."""
        begun = self.family.grid.frequencies >= frequency
        names = "real", "imag", "power", "full_power"
        track = self.track._replace(**{name: getattr(self.track, name) * begun for name in names})
        return replace(self.along(track), onset=frequency)

    def spectrum(
        self,
        weighting: Weighting,
        envelope: np.ndarray,
        start: float,
        bins: slice = slice(None),
        lead: float = 0.0,
    ) -> np.ndarray:
        """Return the fitted template times an envelope, in strain, on the whitener's bins.

        The envelope, (points, 2), stands in for the cut-off. The waveform fades in shortly before
        ``start``, in seconds from the merger. The transform starts ``lead`` seconds before the
        strain.
        """
        whitener = weighting.whitener
        template = replace(self.template, anchors=self.template.anchors + lead)
        first, stop, _ = bins.indices(len(whitener.frequencies))
        parts = synthesise(
            template,
            self.track.times[None],
            envelope[None],
            np.angle([self.scale]),
            np.array([start]),
            range(whitener.bins.start + first, whitener.bins.start + stop),
            whitener.duration,
        )
        real, imag = to_host(parts)
        spectrum = np.empty(real.shape[1], complex)
        spectrum.real = real[0]
        spectrum.imag = imag[0]
        spectrum *= abs(self.scale) * weighting.amplitude[bins] * whitener.waveform_roll_off[bins]
        return spectrum

    def whole_spectrum(
        self, weighting: Weighting, bins: slice = slice(None), lead: float = 0.0
    ) -> np.ndarray:
        """Return the fitted template itself, over all of the data."""
        envelope = np.column_stack([self.track.taper, np.zeros_like(self.track.taper)])
        return self.spectrum(weighting, envelope, -self.merger_time - lead, bins, lead)

    def run_on_spectrum(self, weighting: Weighting) -> np.ndarray:
        """Return `whole_spectrum` with its cut-off as high as its prior allows."""
        family = self.family
        width = family.cut_off_width[self.template.priors].item()
        lowered = family.grid.frequencies * math.exp(-RUN_ON_WIDTHS * (width - CUT_OFF_WIDTH))
        gain = taper(self.template.derived[0], lowered, width).astype(np.float32)
        envelope = np.column_stack([gain, np.zeros_like(gain)])
        return self.spectrum(weighting, envelope, -self.merger_time)

    def whitened(self, data: Conditioned, band: SubBand | None = None) -> np.ndarray:
        """Return the fitted template's spectrum as it lies in the whitened data, gates and all.

        With a ``band``, it may be zero outside it.
        """
        bins = slice(None)
        if band is not None and not data.whitened.gates + data.whitened.gaps:
            bins = data.weighting.bins(band)
        spectrum = np.zeros_like(data.whitened.spectrum)
        spectrum[bins] = self.whole_spectrum(data.weighting, bins)
        return data.whitened.whiten_signal(spectrum)

    def snr_series(self, sample_rate: int, reach: int) -> np.ndarray:
        """Return the complex SNR of the template shifted by up to ``reach`` samples either way."""
        track = self.track
        terms = (track.real + 1j * track.imag) * track.taper
        h_h = np.sum(track.power * track.taper**2)
        return snr_series_of(self.family.grid.frequencies, terms, h_h, sample_rate, reach)


def snr_series_of(
    frequencies: np.ndarray, terms: np.ndarray, h_h: float, sample_rate: int, reach: int
) -> np.ndarray:
    """Return `Match.snr_series`, given the terms of (d|h) at some frequencies."""
    spectrum = np.zeros(SNR_SERIES_SECONDS * sample_rate, complex)
    np.add.at(spectrum, np.rint(frequencies * SNR_SERIES_SECONDS).astype(int), terms)
    norm = math.sqrt(max(h_h, float(np.finfo(np.float32).tiny)))
    return fft.ifft(spectrum, norm="forward")[np.arange(-reach, reach + 1)] / norm
