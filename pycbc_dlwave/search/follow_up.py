"""Filter one detector with the chirp that the network found."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.multiband import POINTS, Conditioned
from pycbc_dlwave.detection.segments import cleaned, for_survey
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.finder.candidates import places_of, table_of
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.tracks import Stack, Templates
from pycbc_dlwave.search.file import PSD_HZ
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

SERIES_RATE = 4096
SERIES_SECONDS = 0.1
"""Kept either side of the peak."""
_GRID_SECONDS = 8


@dataclass(frozen=True)
class FollowUp:
    """The network's chirp in one detector, at its loudest within the time of flight."""

    table: np.ndarray
    series: Strain
    psd: np.ndarray


def _snr_series(chirp: Match) -> np.ndarray:
    """Return the complex SNR against the delay, which wraps round."""
    track, spectrum = chirp.track, np.zeros(_GRID_SECONDS * SERIES_RATE, complex)
    np.add.at(
        spectrum,
        np.rint(POINTS * _GRID_SECONDS).astype(int),
        (track.real + 1j * track.imag) * track.taper,
    )
    return fft.ifft(spectrum, norm="forward") / np.sqrt(np.sum(track.power * track.taper**2))


def _loudest(data: Conditioned, place: Templates, reach: float) -> Matches:
    stack, steps = (
        Stack.of([data]),
        np.arange(-round(reach * SERIES_RATE), round(reach * SERIES_RATE) + 1),
    )
    coefficients = place.coefficients.copy()
    coefficients[:, -1] += (
        steps[np.argmax(abs(_snr_series(Matches.measure(stack, place)[0])[steps]))] / SERIES_RATE
    )
    return Matches.measure(stack, replace(place, coefficients=coefficients))


def follow_up(
    strain: Strain, table: np.ndarray, reach: float, settings: Settings
) -> FollowUp | None:
    """Filter with a table's one chirp, within ``reach`` seconds of its time; None if no data."""
    time, place = table["end_time"].item(), places_of(table, strain.start_time)
    try:
        data, chirps = cleaned(
            strain,
            Span(time, time),
            for_survey(settings, strain.sample_rate),
            lambda data: _loudest(data, place, reach),
            lambda chirps, data: chirps[0].whitened(data),
        )
    except MissingDataError:
        return None
    found, whitener = table_of(chirps, data), data.whitened.whitener
    steps = np.arange(-round(SERIES_SECONDS * SERIES_RATE), round(SERIES_SECONDS * SERIES_RATE) + 1)
    start = found["end_time"].item() + steps[0] / SERIES_RATE
    series = Strain(_snr_series(chirps[0])[steps].astype(np.complex64), SERIES_RATE, start)
    inside = (whitener.band.low <= PSD_HZ) & (whitener.band.high >= PSD_HZ)
    return FollowUp(
        found, series, whitener.psd.at(np.maximum(PSD_HZ, 1)) * inside / data.strain_scale**2
    )
