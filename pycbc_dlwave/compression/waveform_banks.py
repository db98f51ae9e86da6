"""A set's waveforms in PyCBC's own compressed format."""

import numpy as np

from pycbc_dlwave.compression.representation import Waveform, band_of, knots_of
from pycbc_dlwave.templates.banks import (
    INSPIRAL_RATES,
    STORED_APPROXIMANT,
    Entry,
    Row,
    StoredWaveform,
    equal_masses,
    needed_points,
)
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR

STEPS_PER_KNOT = 32
"""A bank's points are chosen from frequencies this many times closer than the knots."""
ERROR_SHARE = 0.3
"""Interpolation errs by at most this share of the phase error that the set's mismatch allows."""
SILENT_FROM_HZ = 1.0
"""PyCBC wants points from its own cutoff, which may lie below a template's start."""
_JUST_BELOW = 1 - 1e-9


def thin_waveform(
    waveform: Waveform, to_one_megaparsec: float, mismatch: float, max_mismatch: float
) -> StoredWaveform:
    """Return a waveform at 1 Mpc, at just the points that linear interpolation needs."""
    count = STEPS_PER_KNOT * (len(knots_of(waveform.family)) - 1) + 1
    candidates = np.geomspace(*band_of(waveform.family), count)
    low = max(waveform.low, waveform.silent_below)
    frequencies = np.union1d(candidates[low < candidates], [low])
    envelope = waveform.envelope_at(frequencies)
    size = waveform.carrier_size(frequencies) * DYNAMIC_RANGE_FACTOR * to_one_megaparsec
    amplitude = size * abs(envelope)
    phase = np.unwrap(np.angle(envelope)) - waveform.carrier_phase(frequencies)
    allowed = ERROR_SHARE * np.sqrt(2 * max_mismatch) * size
    kept = needed_points(frequencies, amplitude, phase, allowed)
    return StoredWaveform(
        sample_points=np.append([SILENT_FROM_HZ, low * _JUST_BELOW], frequencies[kept]),
        amplitude=np.append([0, 0], amplitude[kept]),
        phase=np.append([phase[0], phase[0]], phase[kept]),
        mismatch=mismatch,
    )


def bank_entry(
    waveform: Waveform, stored: StoredWaveform, parameters: dict[str, float | bytes]
) -> Entry:
    """Return a template of a bank, given its row of the set's table."""
    row: Row = {}
    if "mass1" in parameters:
        for name, value in parameters.items():
            row[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
        row.pop("template_hash", None)
    else:
        row = equal_masses(float(parameters["chirp_mass"]))
    row["approximant"] = STORED_APPROXIMANT
    row["template_duration"] = waveform.duration
    row["f_lower"] = waveform.low
    return Entry(row, stored, origin={}, sample_rate=max(INSPIRAL_RATES))
