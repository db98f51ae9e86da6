"""Each detector's part in a search: its strain, its settings and the times that are fit to use."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeAlias, Union, Unpack

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike, make_settings
from pycbc_dlwave.detection.selection import MIN_SECONDS, check_source, islands
from pycbc_dlwave.detection.settings import HIGHEST_HZ, USABLE_SHARE_OF_NYQUIST, Settings
from pycbc_dlwave.io.choices import choose_entry
from pycbc_dlwave.io.detectors import as_network
from pycbc_dlwave.io.segments import SegmentList, read_segments
from pycbc_dlwave.io.strain_files import as_paths
from pycbc_dlwave.io.strain_options import resampled
from pycbc_dlwave.search.options import read_search_options
from pycbc_dlwave.types.span import Span, common_spans, describe_spans
from pycbc_dlwave.types.strain import StrainSource, detector_of

logger = logging.getLogger(__name__)

COMPARED_AT_SECONDS = 64

OwnSegments: TypeAlias = Union[PathLike, Sequence[PathLike], SegmentList]  # noqa: UP007
SegmentsLike: TypeAlias = OwnSegments | Mapping[str, OwnSegments]
"""Files, pairs of start and end, or a ``DataQualityFlag``; or a dictionary of them by detector."""


@dataclass(frozen=True)
class Detector:
    """One detector's part in a search."""

    source: StrainSource
    settings: Settings
    segments: tuple[Span, ...] | None = None
    """The GPS times that are fit to use. With None all are, and with none the detector is off."""

    def usable_spans(self) -> list[Span]:
        """Return the GPS times that hold data, are fit to use, and are long enough to search."""
        spans = list(islands(self.source, self.settings.family))
        if self.segments is not None:
            spans = common_spans(spans, self.segments)
        return [span for span in spans if span.duration >= MIN_SECONDS]

    def over(self, span: Span) -> StrainSource:
        """Return its strain over any GPS times, with NaN outside `usable_spans`."""
        source = self.source
        rate = source.sample_rate
        offset = round((span.start - source.start_time) * rate)
        usable = np.rint((np.reshape(self.usable_spans(), (-1, 2)) - source.start_time) * rate)
        usable = usable.astype(int).clip(0, source.size) - offset

        def fetch(first: int, stop: int) -> np.ndarray:
            samples = np.full(stop - first, np.nan)
            for low, high in usable.clip(first, stop).tolist():
                if low < high:
                    samples[low - first : high - first] = source.fetch(low + offset, high + offset)
            return samples

        size = round(span.duration * rate)
        return StrainSource(fetch, size, rate, source.start_time + offset / rate, source.channel)

    def idle_reason(self) -> str:
        """Say why none of the merger times that were asked for can be searched; else ""."""
        wanted = self.source.core or self.source.span
        if common_spans(self.usable_spans(), [wanted]):
            return ""
        if self.segments == ():
            return "its list of segments is empty, so it is off"
        held = common_spans(islands(self.source, self.settings.family), [wanted])
        if not held:
            return f"it has no valid strain from GPS {wanted}"
        if self.segments is None:
            return f"its strain, GPS {describe_spans(held)}, never lasts {MIN_SECONDS} s"
        return (
            f"no segment holds {MIN_SECONDS} s of its strain: the segments lie at GPS "
            f"{describe_spans(self.segments)}, and the strain at {describe_spans(held)}"
        )

    def thinned(self, sample_rate: int, highest: float = HIGHEST_HZ) -> "Detector":
        """Resample faster strain, and end the band at a frequency at most."""
        source = self.source
        high = min(self.settings.wanted_band(source.sample_rate).high, highest)
        if source.sample_rate > sample_rate and source.sample_rate % sample_rate == 0:
            source = resampled(source, sample_rate)
            high = min(high, round(USABLE_SHARE_OF_NYQUIST * sample_rate / 2))
        settings = replace(self.settings, high_frequency_cutoff=high)
        return replace(self, source=source, settings=settings)


def open_detectors(
    strain: StrainLike | Mapping[str, StrainLike],
    psd: PsdLike | None = None,
    *,
    channel: str | Sequence[str] | None = None,
    segments: SegmentsLike | None = None,
    **options: Unpack[AnalysisOptions],
) -> dict[str, Detector]:
    """Open and check what `pycbc_dlwave.scan` is given, and log what will go unused."""
    gates = options.get("gates")
    gating_files = [gates] if isinstance(gates, str | os.PathLike) else []
    options = read_search_options(options)
    sources = as_network(strain, channel)
    detectors = {}
    for name, source in sources.items():
        check_source(source)
        settings = settings_of(source.detector, sources, psd, options)
        settings.psd_and_band(source.sample_rate)
        own_segments = _own_segments(segments, name, sources)
        other_files = [os.fspath(path) for path in (*gating_files, *(as_paths(own_segments) or ()))]
        detectors[name] = Detector(
            replace(source, files=(*source.files, *other_files)),
            settings,
            None if own_segments is None else read_segments(own_segments, name),
        )
    _report_idle(detectors)
    _refuse_copies(detectors)
    return detectors


def settings_of(
    detector: str, network: Collection[str], psd: PsdLike | None, options: AnalysisOptions
) -> Settings:
    """Return a detector's settings. Its PSD is estimated if a dictionary of them leaves it out."""
    own_options = options.copy()
    if _leaves_out(options.get("asd"), detector, network):
        own_options["asd"] = None
    return make_settings(
        detector, None if _leaves_out(psd, detector, network) else psd, **own_options
    )


def _leaves_out(values: object, name: str, names: Collection[str]) -> bool:
    """Say whether this is a dictionary by the search's detectors that has nothing for one."""
    if not isinstance(values, Mapping):
        return False
    keys = {detector_of(str(key)) for key in values}
    return name not in keys and keys <= set(names)


def _own_segments(
    segments: SegmentsLike | None, name: str, names: Collection[str]
) -> "OwnSegments | Mapping[str, SegmentList] | None":
    if _leaves_out(segments, name, names):
        return None
    if isinstance(segments, Mapping) and all(detector_of(str(key)) for key in segments):
        return choose_entry(segments, name, "segments")
    return segments


def _report_idle(detectors: Mapping[str, Detector]) -> None:
    reasons = {name: detector.idle_reason() for name, detector in detectors.items()}
    if all(reasons.values()):
        why = "; ".join(f"in {name}, {reason}" for name, reason in reasons.items())
        raise InputError(f"nothing could be searched: {why}")
    for name, reason in reasons.items():
        if reason:
            logger.warning("%s is not searched: %s", name, reason)
    # The gates serve every detector, so they are idle only if they touch none.
    notes = [
        detector.settings.idle_gates_note(span)
        for detector in detectors.values()
        for span in islands(detector.source, detector.settings.family)
    ]
    if all(notes):
        logger.warning(notes[0])


def _refuse_copies(detectors: Mapping[str, Detector]) -> None:
    """Refuse one strain under two names, whose noise would all be coincident."""
    for (name, one), (other_name, other) in combinations(detectors.items(), 2):
        shared = common_spans(one.usable_spans(), other.usable_spans())
        if not shared or one.settings.noise_free:
            continue
        # Near the start, whose frames are the next to be read, but past any taper or fill there.
        start = shared[0].start + min(shared[0].duration / 2, COMPARED_AT_SECONDS)
        second = Span(start, min(start + 1, shared[0].end))
        samples = one.source.read(second).samples
        if samples.any() and np.array_equal(samples, other.source.read(second).samples):
            raise InputError(
                f"{name} and {other_name} were given the same strain; give each its own"
            )


def input_files(detectors: Iterable[Detector]) -> list[str]:
    """Return the files that a search reads, each once."""
    names = (name for each in detectors for name in each.settings.input_files(each.source))
    return list(dict.fromkeys(names))
