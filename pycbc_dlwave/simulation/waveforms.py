"""PyCBC's waveform models, as unwrapped phases and as strain in time."""

from functools import cache

import numpy as np
from pycbc.types import Array
from pycbc.waveform import get_fd_waveform, get_fd_waveform_sequence
from scipy import fft

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.post_newtonian import frequency_before_merger, leading_phase
from pycbc_dlwave.simulation.population import REFERENCE_HZ, SNR_SECONDS, Source

WHOLE_SECONDS = SNR_SECONDS + 5
"""A waveform is whole from this long before its merger. The margin is for whitening filters, and
for the error of the leading-order chirp time."""
BEGUN_SECONDS = WHOLE_SECONDS + 6
"""It rises smoothly from this long before its merger."""
_ROOM_SECONDS = 4
"""Kept clear before a waveform's start, for what its rise spreads out."""
_ENDED = 1e-3
"""A waveform has ended where it falls below this share of a Newtonian chirp."""
_SLOW_HZ = 350
"""Here, or where it ends, a chirp turns by under half a cycle from one frequency to the next."""


def amplitude_and_phase(source: Source, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the plus polarisation at 1 Mpc as ``amplitude * exp(-1j * phase)``.

    ``frequencies`` must be evenly spaced in their log, by 0.9% or less. Past the waveform's
    end the phase runs on in a straight line.
    """
    wave = get_fd_waveform_sequence(
        sample_points=Array(frequencies), f_ref=REFERENCE_HZ, **source.parameters()
    )[0].numpy()
    shape = abs(wave) * frequencies ** (7 / 6)
    stop = np.flatnonzero(shape > _ENDED * shape[0])[-1] + 1

    # Less its leading order, the phase still steps by many turns, but its steps change slowly.
    leading = leading_phase(source.chirp_mass, frequencies[:stop])
    rest = wave[:stop] * np.exp(1j * leading)
    steps = np.unwrap(-np.angle(rest[1:] / rest[:-1]))
    slow = min(int(np.searchsorted(frequencies, _SLOW_HZ)), len(steps) - 1)
    steps -= 2 * np.pi * np.round(steps[slow] / (2 * np.pi))
    steps += np.diff(leading)
    widths = np.diff(frequencies)
    steps = np.concatenate([steps, steps[-1] / widths[stop - 2] * widths[stop - 1 :]])
    return abs(wave), np.concatenate([[0], np.cumsum(steps)]) - np.angle(wave[0])


def time_domain(
    source: Source, sample_rate: int, duration: int, merger: float, factor: complex = 1
) -> np.ndarray:
    """Return ``duration`` seconds of strain that merges ``merger`` seconds in.

    It is the plus polarisation at 1 Mpc, with its spectrum multiplied by ``factor``.
    """
    # Made on a longer segment where needed, so that its start never wraps round.
    skipped = max(int(np.ceil(BEGUN_SECONDS + _ROOM_SECONDS - merger)), 0)
    seconds = fft.next_fast_len(duration + skipped, real=True)
    whole = frequency_before_merger(source.chirp_mass, WHOLE_SECONDS)
    begun = frequency_before_merger(source.chirp_mass, BEGUN_SECONDS)
    wave = get_fd_waveform(
        delta_f=1 / seconds,
        f_lower=begun,
        f_final=sample_rate / 2,
        f_ref=REFERENCE_HZ,
        **source.parameters(),
    )[0].numpy()[: seconds * sample_rate // 2]
    frequencies = np.arange(len(wave)) / seconds
    wave *= np.exp(-2j * np.pi * frequencies * (merger + skipped)) * (factor * sample_rate)
    rising = slice(0, int(whole * seconds) + 1)
    wave[rising] *= ramp((frequencies[rising] - begun) / (whole - begun))
    samples = fft.irfft(wave, seconds * sample_rate)
    return samples[skipped * sample_rate : (skipped + duration) * sample_rate]


@cache
def has_tides(approximant: str) -> bool:
    """Say whether an approximant takes tides; refuse one that cannot serve."""
    for tides in (400.0, 0.0):  # Any ordinary binary serves as the trial.
        source = Source(1.5, 1.3, 0.1, 0.1, tides, tides, approximant=approximant)
        try:
            with quiet_lal():
                amplitude_and_phase(source, np.geomspace(100, 200, 200))
        except (RuntimeError, ValueError, KeyError, IndexError):
            continue
        return tides > 0
    raise InputError(
        f"{approximant} cannot be used: it must be an aligned-spin approximant that PyCBC's "
        "get_fd_waveform_sequence can make, such as IMRPhenomD_NRTidalv2 or TaylorF2"
    )
