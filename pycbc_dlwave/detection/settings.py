"""The choices that an extraction is made with, and the limits on its input."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pycbc_dlwave import __version__
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.finder.ranking import Guide
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

DEFAULT_BAND = FrequencyBand(18.0, 1800.0)
USABLE_SHARE_OF_NYQUIST = 0.83
"""Resampled data have lost their gain above this."""
WIDEST_BAND = FrequencyBand(12.0, 2048.0)
NARROWEST_BAND = FrequencyBand(80.0, 250.0)


@dataclass(frozen=True)
class Settings:
    """See `pycbc_dlwave.extract` for the meaning of each."""

    psd: Psd | None = None
    low_frequency_cutoff: float = DEFAULT_BAND.low
    high_frequency_cutoff: float | None = None
    false_alarm_probability: float = DEFAULT_FALSE_ALARM_PROBABILITY
    gates: tuple[Span, ...] = ()
    noise_free: bool = False
    guide: Guide | None = None

    def __post_init__(self) -> None:
        limits = {
            "low frequency cutoff": (
                self.low_frequency_cutoff,
                WIDEST_BAND.low,
                NARROWEST_BAND.low,
            ),
            "high frequency cutoff": (
                self.high_frequency_cutoff,
                NARROWEST_BAND.high,
                WIDEST_BAND.high,
            ),
            "false-alarm probability": (self.false_alarm_probability, 0, 1),
        }
        for name, (value, least, most) in limits.items():
            if value is not None and not least <= value <= most:
                raise InputError(f"the {name} is {value}; it must lie from {least:g} to {most:g}")
        for gate in self.gates:
            if not 0 < gate.duration < float("inf"):
                raise InputError(f"the gate {gate} is not a GPS start and a later end")
        if self.noise_free and self.psd is None:
            raise InputError("strain with no noise needs a noise curve; give a PSD")

    def fingerprint(self, strain: Strain, searched: Span, model_sha256: str) -> str:
        """Return a hash of everything that decides a result."""
        choices = vars(self) | {"psd": None}, searched, strain.span, model_sha256, __version__
        digest = hashlib.sha256(json.dumps(choices, default=float).encode())
        psd = (self.psd.frequencies, self.psd.values) if self.psd else ()
        for array in (strain.samples, *psd):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def input_files(self, source: StrainSource) -> list[str]:
        """Return the files that the strain and any noise curve came from."""
        names = [*source.files, *([self.psd.origin] if self.psd else [])]
        return [str(Path(name).absolute()) for name in names if Path(name).is_file()]

    def wanted_band(self, sample_rate: int) -> FrequencyBand:
        """Return the analysis band that was asked for, or the default at this rate."""
        default = min(DEFAULT_BAND.high, round(USABLE_SHARE_OF_NYQUIST * sample_rate / 2))
        high = self.high_frequency_cutoff or default
        if high > sample_rate / 2:
            raise InputError(
                f"the high frequency cutoff, {high:g} Hz, is above the strain's Nyquist "
                f"frequency, {sample_rate / 2:g} Hz; lower it"
            )
        return FrequencyBand(self.low_frequency_cutoff, high)

    def psd_and_band(self, sample_rate: int) -> tuple[Psd | None, FrequencyBand]:
        """Return any given curve's usable part, and the wanted band narrowed to it."""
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
        return psd, FrequencyBand(max(band.low, first), min(band.high, last))
