"""A fit's waveform on any stretch of samples, however long its signal lasts."""

import math

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.early import EARLY_RATE
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.templates.template import slow_roll_off
from pycbc_dlwave.types.strain import Strain

LEAD_FACTOR = 1.1
LEAD_SECONDS = 8
"""A waveform is whole from that many times as long before its merger as its first sample lies, and
this much more, since the leading order misjudges a chirp's time. It rises over as long again."""
RINGING_SECONDS = 4
"""Room after a waveform in time, so that its end does not wrap round."""
LOG_STEP = 2e-3
"""The model is made at frequencies this far apart in their log, and a spline fills in the rest."""
LEAST_TOP_HZ = 1024
"""The model's phase is unwrapped from near its merger, so it is made this far at any rate."""
RISE_SHARE = 0.002
"""A waveform that begins at a frequency rises while that grows by this share."""


def fitted_samples(fit: Fit, like: Strain, silent_below: float = 0.0) -> Strain:
    """Return the fitted waveform on the samples of ``like``, from a frequency in Hz."""
    rate = like.sample_rate
    merger = fit.merger_time - like.start_time
    chirp_mass = fit.source.chirp_mass
    lead = (LEAD_FACTOR - 1) * abs(merger) + LEAD_SECONDS
    whole = frequency_before_merger(chirp_mass, abs(merger) + lead)
    begun = frequency_before_merger(chirp_mass, abs(merger) + 2 * lead)
    room = max(like.duration, merger + RINGING_SECONDS) + 3 * lead
    seconds = fft.next_fast_len(math.ceil(room), real=True)
    bins = np.arange(int(begun * seconds) + 1, seconds * rate // 2)
    frequencies = bins / seconds

    top = max(rate / 2, LEAST_TOP_HZ)
    knots = np.geomspace(begun, top, math.ceil(math.log(top / begun) / LOG_STEP))
    amplitude, phase = amplitude_and_phase(fit.source, knots)
    size = np.interp(frequencies, knots, amplitude * ramp((knots - begun) / (whole - begun)))
    if silent_below:
        size *= ramp((frequencies / silent_below - 1) / RISE_SHARE + 0.5)
    if rate == EARLY_RATE:
        size *= slow_roll_off(frequencies)
    phase = CubicSpline(knots, phase + 2 * np.pi * knots * merger)(frequencies)

    spectrum = np.zeros(seconds * rate // 2 + 1, complex)
    spectrum[bins] = size * phasor(-phase) * (fit.factor * rate)
    samples = fft.irfft(spectrum, seconds * rate, overwrite_x=True)
    return like.starting_at(0, samples[: len(like.samples)])
