"""The choices that an analysis is made with, and their limits."""

import hashlib
import json
import math
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

import numpy as np

from pycbc_dlwave import __version__
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.screening import is_strain
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span, describe_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

DEFAULT_BAND = FrequencyBand(18.0, 1800.0)
HIGHEST_HZ = 2048.0
NARROWEST_BAND = FrequencyBand(80.0, 250.0)
USABLE_SHARE_OF_NYQUIST = 0.83
"""Resampled data have lost their gain above this."""
SURVEY_HIGH_HZ = 800.0
"""A pass that only finds signals stops here; the top octave is not worth its time."""
STRAIN_SCALE_RANGE = (1e-30, 1e60)
"""The square of any of these, times a detector's PSD, stays well inside float64."""


@dataclass(frozen=True)
class Settings:
    """How one detector's strain is analysed. `pycbc_dlwave.extract` describes each field."""

    family: Family
    psd: Psd | None = None
    low_frequency_cutoff: float | None = None
    high_frequency_cutoff: float | None = None
    false_alarm_probability: float = DEFAULT_FALSE_ALARM_PROBABILITY
    gates: tuple[Span, ...] = ()
    noise_free: bool = False
    strain_scale: float | None = None
    default_low: float = DEFAULT_BAND.low
    """Where the band starts with no cutoff. An extraction chooses it from the data."""

    def __post_init__(self) -> None:
        low = self.low_frequency_cutoff
        high = self.high_frequency_cutoff
        if low is not None:
            lowest = self.family.lowest_frequency
            _check_range("low frequency cutoff", low, lowest, NARROWEST_BAND.low)
        if high is not None:
            _check_range("high frequency cutoff", high, NARROWEST_BAND.high, HIGHEST_HZ)
        _check_range("false-alarm probability", self.false_alarm_probability, 0, 1)
        if self.strain_scale is not None:
            _check_range("strain scale", self.strain_scale, *STRAIN_SCALE_RANGE)
        for gate in self.gates:
            if not 0 < gate.duration < math.inf:
                raise InputError(f"the gate {gate} is not a GPS start and a later end")
        if self.noise_free and self.psd is None:
            raise InputError("strain with no noise needs a noise curve; give a PSD")

    def fingerprint(self, strain: Strain, *choices: object) -> str:
        """Return a hash of the strain, the settings, the release and any other plain choices."""
        own = vars(self) | {"psd": None, "default_low": None, "family": self.family.fingerprint}
        text = json.dumps([own, choices, strain.span, __version__], default=float)
        digest = hashlib.sha256(text.encode())
        digest.update(np.ascontiguousarray(strain.samples).data)
        if self.psd:
            digest.update(np.ascontiguousarray(self.psd.frequencies).data)
            digest.update(np.ascontiguousarray(self.psd.values).data)
        return digest.hexdigest()

    def input_files(self, source: StrainSource) -> list[str]:
        """Return the files that the strain and any noise curve came from."""
        names = list(source.files)
        if self.psd:
            names.append(self.psd.origin)
        return [str(Path(name).absolute()) for name in names if Path(name).is_file()]

    def idle_gates_note(self, span: Span) -> str:
        """Say so if gates were given and none touches the GPS times of the strain; else ""."""
        if not self.gates or any(gate.overlaps(span) for gate in self.gates):
            return ""
        return (
            f"no gate that was given touches the strain: they lie at GPS "
            f"{describe_spans(self.gates)}, and the strain at {span}"
        )

    def wanted_band(self, sample_rate: int) -> FrequencyBand:
        """Return the analysis band that was asked for, or the default at this rate."""
        nyquist = sample_rate / 2
        default = min(DEFAULT_BAND.high, round(USABLE_SHARE_OF_NYQUIST * nyquist))
        high = self.high_frequency_cutoff or default
        if high > nyquist:
            raise InputError(
                f"the high frequency cutoff, {high:g} Hz, is above the strain's Nyquist "
                f"frequency, {nyquist:g} Hz; lower it"
            )
        return FrequencyBand(self.low_frequency_cutoff or self.default_low, high)

    def for_survey(self, sample_rate: int) -> "Settings":
        """Return the settings of a pass that only finds signals."""
        high = min(self.wanted_band(sample_rate).high, SURVEY_HIGH_HZ)
        return replace(self, high_frequency_cutoff=high)

    def psd_and_band(self, sample_rate: int) -> tuple[Psd | None, FrequencyBand]:
        """Return any given PSD's usable part, in the data's units, and the band that it covers."""
        band = self.wanted_band(sample_rate)
        if self.psd is None:
            return None, band
        psd = self.psd.usable_in(band)
        first, last = psd.frequencies[[0, -1]].tolist()
        if first > NARROWEST_BAND.low or last < NARROWEST_BAND.high:
            raise InputError(
                f"the noise curve ({psd.origin}) misses the band: it is positive from {first:g} "
                f"to {last:g} Hz, and must cover at least {NARROWEST_BAND}"
            )
        if self.strain_scale and is_strain(psd) and not is_strain(psd, self.strain_scale):
            psd = replace(psd, values=psd.values * self.strain_scale**2)
        return psd, FrequencyBand(max(band.low, first), min(band.high, last))


def _check_range(name: str, value: object, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"the {name} is {value}; it must lie from {least:g} to {most:g}")
