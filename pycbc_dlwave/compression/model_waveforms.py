"""A parameter bank's templates, made by their waveform model. It needs PyCBC."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from pycbc.waveform import get_waveform_end_frequency

from pycbc_dlwave.bands.layout import WAVEFORM_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.compression.originals import ModelWaveform, noise_weight
from pycbc_dlwave.compression.parameter_banks import Columns
from pycbc_dlwave.compression.representation import checked_frequencies, fit_carrier
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import DEFAULT_FAMILY, WHOLE_SIGNAL_FAMILY, load_family
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.simulation.population import APPROXIMANT, Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase, has_tides
from pycbc_dlwave.templates.banks import START_RANGE
from pycbc_dlwave.types.psd import FrequencyBand, Psd

LIGHTEST_MASS = 0.5
HEAVIEST_MASS = 10.0
HEAVIEST_FACTOR = 2.0
"""A family takes masses up to the first, or to this many times its own heaviest if that is more."""
SPIN_RANGE = (-1.0, 1.0)
TIDAL_RANGE = (0.0, 1e6)
"""The lightest and stiffest neutron stars stay under a tenth of this."""
INCLINATION_RANGE = (-2 * math.pi, 2 * math.pi)
PARAMETER_RANGES = {
    "spin1z": SPIN_RANGE,
    "spin2z": SPIN_RANGE,
    "lambda1": TIDAL_RANGE,
    "lambda2": TIDAL_RANGE,
    "inclination": INCLINATION_RANGE,
}
"""The columns that shape a template, beside the masses. Any may be left out, and is then zero."""
UNSUPPORTED = ("spin1x", "spin1y", "spin2x", "spin2y", "eccentricity")
DURATION_STEP_SECONDS = 10
"""With no lowest frequency, a template lasts as long as the paper's bands, rounded up to this."""


@dataclass(frozen=True)
class BankTemplate:
    """One row of a bank."""

    source: Source
    low: float
    high: float
    """Where it starts and ends, in Hz. The model may end earlier."""

    def make(self, family: Family, psd: Psd) -> ModelWaveform:
        """Return the plus polarisation at 1 Mpc, with the carrier that fits it in this noise."""
        frequencies = checked_frequencies(family)
        try:
            with quiet_lal():
                size, phase = amplitude_and_phase(self.source, frequencies)
        except RuntimeError as error:
            raise InputError(f"PyCBC cannot make {self.source}: {error}") from None
        high = self.high
        if self.source.approximant == "TaylorF2":  # On a sequence of frequencies it never ends.
            high = min(high, get_waveform_end_frequency(**self.source.parameters()))
        size[high < frequencies] = 0

        # The frequencies are evenly spaced in their log, so each stands for a width in proportion.
        widths = frequencies / frequencies[0]
        weight = (noise_weight(psd, frequencies, self.low) * widths).astype(np.float32)
        size_at_1_hz = size[0] * frequencies[0] ** (7 / 6)
        if not np.any(weight * size):
            raise InputError(
                f"{self.source} runs from {self.low:g} to at most {high:g} Hz, and has no power "
                f"in the band of the PSD ({psd.origin}); mend its frequencies, or give another PSD"
            )
        carrier = fit_carrier(family, phase, weight * (size / size_at_1_hz) ** 2, size_at_1_hz)
        values = (size * np.exp(-1j * phase)).astype(np.complex64)
        return ModelWaveform(family, carrier, self.low, 0.0, values, weight)


def family_for(columns: Columns, low_frequency_cutoff: float | None) -> Family:
    """Return the shipped family of the smallest basis that takes a bank's masses and starts."""
    family = load_family(DEFAULT_FAMILY)
    heaviest = max(_numbers(columns, name).max() for name in ("mass1", "mass2"))
    lows = _numbers(columns, "f_lower")
    if isinstance(low_frequency_cutoff, Real):
        lows = np.array([low_frequency_cutoff])
    is_deep = np.any((lows != 0) & (lows < family.lowest_frequency))
    is_heavy = heaviest > _mass_range(family)[1]
    return load_family(WHOLE_SIGNAL_FAMILY) if is_deep or is_heavy else family


def _mass_range(family: Family) -> tuple[float, float]:
    return LIGHTEST_MASS, max(HEAVIEST_MASS, HEAVIEST_FACTOR * family.mass_range[1])


def bank_templates(
    columns: Columns, family: Family, approximant: str | None, low_frequency_cutoff: float | None
) -> list[BankTemplate]:
    """Return a bank's rows, having checked them. The two options override its columns."""
    sources = list(_sources(columns, family, approximant))
    if low_frequency_cutoff is None:
        stated = _numbers(columns, "f_lower")
        lows = np.where(stated == 0, _default_starts(sources, family), stated)
    elif isinstance(low_frequency_cutoff, Real):
        lows = np.full(len(sources), float(low_frequency_cutoff))
    else:
        raise InputError(f"the low frequency cutoff is {low_frequency_cutoff!r}; give it in Hz")
    starts = FrequencyBand(family.lowest_frequency, START_RANGE.high)
    outside = _first_outside(lows, starts)
    if outside is not None:
        raise InputError(
            f"template {outside} starts at {lows[outside]:g} Hz; give a low frequency cutoff from "
            f"{starts}"
        )
    ends = _numbers(columns, "f_final")
    highs = np.where(ends > 0, ends, np.inf)
    return list(map(BankTemplate, sources, lows.tolist(), highs.tolist()))


def _numbers(columns: Columns, name: str) -> np.ndarray:
    """Return a column as floats, or zeros, which are PyCBC's default, if there is none."""
    if name not in columns:
        return np.zeros(len(columns["mass1"]))
    try:
        return columns[name].astype(float)
    except ValueError:
        raise InputError(f"the bank's {name} holds text; give numbers") from None


def _first_outside(values: np.ndarray, limits: tuple[float, float]) -> int | None:
    inside = (values >= limits[0]) & (values <= limits[1])
    return None if inside.all() else int(np.argmin(inside))


def _approximants(columns: Columns, approximant: str | None) -> list[str]:
    if approximant or "approximant" not in columns:
        return [approximant or APPROXIMANT] * len(columns["mass1"])
    return np.char.decode(columns["approximant"].astype("S"), errors="replace").tolist()


def _sources(columns: Columns, family: Family, approximant: str | None) -> Iterator[Source]:
    if any(_numbers(columns, name).any() for name in UNSUPPORTED):
        raise InputError(
            "the bank has in-plane spins or eccentricity; only aligned-spin banks are taken"
        )
    ranges = dict.fromkeys(("mass1", "mass2"), _mass_range(family)) | PARAMETER_RANGES
    numbers = {name: _numbers(columns, name) for name in ranges}
    for name, (least, most) in ranges.items():
        outside = _first_outside(numbers[name], (least, most))
        if outside is not None:
            raise InputError(
                f"template {outside} has {name} = {numbers[name][outside]:g}; it must lie from "
                f"{least:g} to {most:g}"
            )
    for index, model in enumerate(_approximants(columns, approximant)):
        row = {name: values[index].item() for name, values in numbers.items()}
        source = Source(**row, approximant=model)
        yield source if has_tides(model) else replace(source, lambda1=0.0, lambda2=0.0)


def _default_starts(sources: list[Source], family: Family) -> np.ndarray:
    seconds = DURATION_STEP_SECONDS * math.ceil(WAVEFORM_SECONDS / DURATION_STEP_SECONDS)
    chirp_masses = np.array([source.chirp_mass for source in sources])
    starts = np.round(frequency_before_merger(chirp_masses, seconds), 1)
    return np.maximum(starts, family.lowest_frequency)
