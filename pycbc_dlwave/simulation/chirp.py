"""An event's whole waveform from LAL, at few enough frequencies to be cheap however long it is."""

from dataclasses import dataclass, replace
from functools import cached_property

import lal
import lalsimulation
import numpy as np
from pycbc.types import Array
from pycbc.waveform import get_fd_waveform_sequence

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.population import PAST_MERGER_HZ

N_FREQUENCIES = 2**15
"""Evenly spaced in their log. A straight line between two of them is out by 0.001 rad at 5 Hz, for
a chirp mass of 1.2, and by less above. They also follow each cycle of precession."""
ECCENTRIC_APPROXIMANT = "TaylorF2Ecc"


@dataclass(frozen=True, eq=False)
class Chirp:
    """The polarisations at the geocentre, as ``plus * exp(-1j * phase)`` and likewise for cross.

    The phase is unwrapped, and the rest changes slowly, so each can be interpolated.
    """

    frequencies: np.ndarray
    phase: np.ndarray
    plus: np.ndarray
    cross: np.ndarray

    @cached_property
    def times(self) -> np.ndarray:
        """Seconds from the merger at which each frequency sounds, by stationary phase."""
        return np.gradient(self.phase, self.frequencies) / (2 * np.pi)

    def seconds_from(self, frequency: float) -> float:
        """Return the time from a frequency to the merger."""
        return -float(np.interp(frequency, self.frequencies, self.times))

    def frequency_before(self, seconds: float) -> float:
        """Return the frequency that many seconds before the merger, or else the lowest."""
        return float(self.frequencies[np.argmax(self.times >= -seconds)])


def make_chirp(event: Event, low: float, high: float) -> Chirp:
    """Make an event's waveform from ``low`` Hz up to ``high``, or to its end if that is sooner."""
    # Some models refuse a reference frequency below their first.
    frequencies = np.geomspace(min(low, event.f_ref), high, N_FREQUENCIES)
    plus, cross = _polarisations(event, frequencies)
    carrier = plus
    if event.source.spin1x:
        # Precession takes a polarisation through zero, where its phase jumps.
        aligned = replace(event, source=replace(event.source, spin1x=0.0))
        carrier = _polarisations(aligned, frequencies)[0]

    sounding = np.isfinite(carrier) & (carrier != 0)
    stop = len(sounding) if sounding.all() else int(sounding.argmin())
    if stop < 2 or frequencies[stop - 1] <= low:
        raise InputError(
            f"the signal has ended by {low:g} Hz, where it was to start; start it lower, or take "
            "a lighter source"
        )
    phase = _unwrap(carrier[:stop])
    unwind = np.exp(1j * phase)
    return Chirp(frequencies[:stop], phase, plus[:stop] * unwind, cross[:stop] * unwind)


def _unwrap(wave: np.ndarray) -> np.ndarray:
    """Return minus the phase. Its steps change slowly, and are under half a turn at the top."""
    backward_steps = np.unwrap(np.diff(np.angle(wave[::-1])))
    backward_steps -= 2 * np.pi * np.round(backward_steps[0] / (2 * np.pi))
    return -np.angle(wave[-1]) - np.concatenate([[0], np.cumsum(backward_steps)])[::-1]


def _polarisations(event: Event, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    source = event.source
    if source.approximant == ECCENTRIC_APPROXIMANT:
        # As in `get_fd_waveform`, it ends at the innermost stable circular orbit.
        last_orbit = 1 / (6**1.5 * np.pi * (source.mass1 + source.mass2) * lal.MTSUN_SI)
        wave = _eccentric_inspiral(event, frequencies) * (frequencies <= last_orbit)
        cosine = np.cos(source.inclination)
        return wave * (1 + cosine**2) / 2, -1j * cosine * wave
    if source.eccentricity:
        # Any other model is circular, and takes the phase that eccentricity adds to the inspiral.
        circular = replace(event, source=replace(source, eccentricity=0.0))
        turn = _eccentric_inspiral(event, frequencies) / _eccentric_inspiral(circular, frequencies)
        plus, cross = _polarisations(circular, frequencies)
        return plus * turn, cross * turn
    plus, cross = get_fd_waveform_sequence(
        sample_points=Array(np.append(frequencies, PAST_MERGER_HZ)),
        f_ref=event.f_ref,
        coa_phase=event.coa_phase,
        distance=event.distance,
        **event.source.parameters(),
    )
    return plus.numpy()[:-1], cross.numpy()[:-1]


def _eccentric_inspiral(event: Event, frequencies: np.ndarray) -> np.ndarray:
    """Call the core of TaylorF2Ecc, which LAL's general call for sequences leaves out.

    The wave is face-on, and the eccentricity is that at ``f_ref``.
    """
    source = event.source
    points = lal.CreateREAL8Vector(len(frequencies))
    points.data = frequencies
    options = lal.CreateDict()
    lalsimulation.SimInspiralWaveformParamsInsertEccentricityFreq(options, event.f_ref)
    lalsimulation.SimInspiralWaveformParamsInsertTidalLambda1(options, source.lambda1)
    lalsimulation.SimInspiralWaveformParamsInsertTidalLambda2(options, source.lambda2)
    phasing = lalsimulation.SimInspiralTaylorF2AlignedPhasing(
        source.mass1, source.mass2, source.spin1z, source.spin2z, options
    )
    time_shift = 0.0
    face_on = lalsimulation.SimInspiralTaylorF2CoreEcc(
        points,
        event.coa_phase,
        source.mass1 * lal.MSUN_SI,
        source.mass2 * lal.MSUN_SI,
        event.f_ref,
        time_shift,
        event.distance * 1e6 * lal.PC_SI,
        source.eccentricity,
        options,
        phasing,
    )
    return face_on.data.data.copy()
