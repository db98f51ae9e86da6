"""What a result was made from, and how."""

from dataclasses import dataclass
from typing import Any

from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span

_SPANS = ("input_span", "analysed_span", "searched_span")
_LISTS_OF_SPANS = ("gates", "gaps")


@dataclass(frozen=True)
class Provenance:
    """The input, the settings and the software of an extraction. Spans are in GPS seconds."""

    versions: dict[str, str]
    command: str
    fingerprint: str
    """A hash of the samples, the trigger, the settings, the family, the model and the release."""
    model: str
    model_sha256: str
    input_files: tuple[str, ...]
    input_span: Span
    analysed_span: Span
    searched_span: Span
    """The merger times that were searched."""
    frequency_band: FrequencyBand
    threshold: float
    """The largest false-alarm probability that counts as a detection."""
    noise_free: bool
    gates: tuple[Span, ...]
    gaps: tuple[Span, ...]
    psd: Psd
    network: tuple[str, ...] = ()
    """The detectors that were fitted together, if several were."""
    early_span: Span | None = None
    """The strain that was read at a low rate, if any was."""
    early_digest: str = ""
    """A hash of those slow samples."""

    def plain(self) -> dict[str, Any]:
        """Return all but the PSD's values, as JSON takes it."""
        return {**vars(self), "psd": self.psd.origin}

    @classmethod
    def from_plain(cls, values: dict[str, Any], psd: Psd) -> "Provenance":
        """Invert `plain`, after a trip through JSON."""
        values = values | {name: Span(*values[name]) for name in _SPANS}
        for name in _LISTS_OF_SPANS:
            values[name] = tuple(Span(*span) for span in values[name])
        values["frequency_band"] = FrequencyBand(*values["frequency_band"])
        values["input_files"] = tuple(values["input_files"])
        values["psd"] = psd
        values["network"] = tuple(values.get("network", ()))
        if values.get("early_span"):
            values["early_span"] = Span(*values["early_span"])
        return cls(**values)
