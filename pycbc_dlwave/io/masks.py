"""GWOSC's masks of data quality and of hardware injections, applied to a source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.types.span import Span, merge_spans, spans_without
from pycbc_dlwave.types.strain import HardwareInjection, StrainSource, runs

REQUIRED_FLAGS = ("DATA", "CBC_CAT1", "CBCLOW_CAT1")
"""Strain counts only where these are set. The last is S5's and S6's name for the second."""
INJECTION_KINDS = {
    "CBC": "compact-binary",
    "BURST": "burst",
    "DETCHAR": "detector-characterisation",
    "STOCH": "stochastic",
}
"""Continuous waves are left out: they are on for whole runs, and look like no transient."""
_USUAL_QUALITY_FLAGS = ("DATA", "CBC_CAT1")
_USUAL_INJECTION_FLAGS = tuple(
    f"NO_{kind}_HW_INJ" for kind in ("CBC", "BURST", "DETCHAR", "CW", "STOCH")
)
_USUAL_FLAGS_SINCE = 1_100_000_000
"""A GPS time between S6 and O1. The injection bits of the earlier runs mean something else."""


@dataclass(frozen=True)
class Mask:
    """A bit mask over time."""

    values: np.ndarray
    start_time: float
    delta_t: float
    flags: Sequence[str]
    """The name of each bit, from the lowest. Empty if the file does not say."""

    def is_set(self, flag: str) -> np.ndarray:
        """Return where a flag's bit is set."""
        return (self.values.astype(np.int64) >> self.flags.index(flag)) & 1 == 1

    def spans(self, where: np.ndarray) -> list[Span]:
        """Return the GPS times of the mask's samples at which ``where`` is true."""
        edges = self.start_time + runs(where) * self.delta_t
        return [Span(start, end) for start, end in edges.tolist()]


def mask_channels(channel: str) -> tuple[str, str] | None:
    """Return the names of the quality and injection masks that go with a GWOSC channel."""
    match = re.fullmatch(r"([A-Z]\d:(?:GW|L)OSC-.*)STRAIN", channel)
    return (f"{match[1]}DQMASK", f"{match[1]}INJMASK") if match else None


def apply_masks(
    source: StrainSource, quality: Mask | None, injections: Mask | None
) -> StrainSource:
    """Turn the time that fails ``quality`` into NaN, and list the hardware injections."""
    gaps = _find_gaps(quality) if quality else ()
    if injections:
        source = replace(source, hardware_injections=_find_injections(injections, gaps))
    if not gaps:
        return source
    gap_indices = np.rint((np.array(gaps) - source.start_time) * source.sample_rate).astype(int)

    def fetch(first: int, stop: int) -> np.ndarray:
        samples = np.array(source.fetch(first, stop), dtype=np.float64)
        for low, high in np.clip(gap_indices - first, 0, len(samples)):
            samples[low:high] = np.nan
        return samples

    return replace(source, fetch=fetch, available=spans_without(source.span, gaps))


def _find_gaps(quality: Mask) -> tuple[Span, ...]:
    quality = replace(quality, flags=quality.flags or _USUAL_QUALITY_FLAGS)
    required = [flag for flag in REQUIRED_FLAGS if flag in quality.flags]
    return merge_spans(span for flag in required for span in quality.spans(~quality.is_set(flag)))


def _find_injections(mask: Mask, gaps: Sequence[Span]) -> tuple[HardwareInjection, ...]:
    if not mask.flags and mask.start_time > _USUAL_FLAGS_SINCE:
        mask = replace(mask, flags=_USUAL_INJECTION_FLAGS)
    found = []
    for short_name, kind in INJECTION_KINDS.items():
        absent_flag = f"NO_{short_name}_HW_INJ"
        present_flag = f"HW_{short_name}"  # S5 and S6
        if absent_flag in mask.flags:
            # Every bit is clear where nothing was recorded; five kinds never run at once.
            injected = ~mask.is_set(absent_flag) & (mask.values != 0)
        elif present_flag in mask.flags:
            injected = mask.is_set(present_flag)
        else:
            continue
        for span in mask.spans(injected):
            found += [HardwareInjection(part, kind) for part in spans_without(span, gaps)]
    return tuple(sorted(found))
