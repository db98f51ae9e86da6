"""Each band as an envelope: the data projected on consecutive pieces of a reference chirp."""

from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.bands.layout import BANDS

PIECES = 128
ENVELOPE_CHANNELS = 5
"""Residual (real, imaginary), amplitude as observed and in full, and the reference's cut-off."""


@dataclass(frozen=True)
class Pieces:
    """The pieces of every band, as ranges on a grid of rising frequencies."""

    edges: np.ndarray
    """Grid indices: (bands, `PIECES` + 1). A band with no data has only empty pieces."""

    @classmethod
    def along(
        cls, frequencies: np.ndarray, times: np.ndarray, power: np.ndarray, start: float
    ) -> "Pieces":
        """Cut each band's window into pieces, spaced half by power and half by log frequency.

        ``times`` and ``start``, the data's first moment, are in seconds from the merger.
        """
        inside = np.flatnonzero(power)
        low, high = (inside[0], inside[-1] + 1) if len(inside) else (0, 0)
        rising = np.maximum.accumulate(times)
        measures = np.cumsum(power), np.log(frequencies)
        edges = []
        for band in BANDS:
            window = np.searchsorted(rising, np.maximum(band.span, start))
            first, stop = np.clip(window, low, high)
            if stop - first < 2:
                edges.append(np.full(PIECES + 1, first))
                continue
            parts = [measure[first:stop] - measure[first] for measure in measures]
            progress = sum(part / max(part[-1], 1e-30) for part in parts) / 2
            inner = np.searchsorted(progress, np.arange(PIECES) / PIECES)
            edges.append(np.append(np.minimum(first + inner, stop), stop))
        return cls(np.array(edges))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sum values on the grid over each piece: (..., grid) to (..., bands, pieces)."""
        running = np.zeros(
            (*values.shape[:-1], values.shape[-1] + 1), np.result_type(values, float)
        )
        np.cumsum(values, axis=-1, dtype=running.dtype, out=running[..., 1:])
        return np.diff(running[..., self.edges], axis=-1)

    def project(
        self, terms: np.ndarray, power: np.ndarray, full_power: np.ndarray, taper: np.ndarray
    ) -> np.ndarray:
        """Return the networks' input: (..., bands, pieces, `ENVELOPE_CHANNELS`), in noise units.

        On the grid, ``terms`` is the data times the conjugate of the fitted carrier, ``power``
        the carrier's squared SNR as observed, and ``full_power`` that with nothing gated.
        """
        observed, full = (np.maximum(self.sum(x), 0) for x in (power, full_power))
        residual = self.sum(terms - power * taper) / np.sqrt(observed + 1e-12)
        # A gated piece still catches a little noise from its neighbours in time.
        residual *= observed > 0.05 * full
        cut_off = self.sum(full_power * taper) / (full + 1e-12)
        channels = residual.real, residual.imag, np.sqrt(observed), np.sqrt(full), cut_off
        return np.stack(channels, axis=-1).astype(np.float32)

    def spread(self, values: np.ndarray, size: int) -> np.ndarray:
        """Interpolate (bands, pieces) back onto the grid, leaving no step between pieces."""
        centres = (self.edges[:, :-1] + self.edges[:, 1:] - 1) / 2
        filled = np.diff(self.edges, axis=1) > 0
        spread = np.zeros((len(BANDS), size), dtype=values.dtype)
        for band in np.flatnonzero(filled.any(axis=1)):
            keep = filled[band]
            spread[band] = np.interp(np.arange(size), centres[band, keep], values[band, keep])
        return spread
