"""The strain of several detectors, sorted by detector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.io.joining import join
from pycbc_dlwave.io.open_data import fetch_event, is_event_name, list_event_detectors
from pycbc_dlwave.io.series import Series
from pycbc_dlwave.io.strain_files import as_paths, as_source, assign_detector, by_prefix, open_parts
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, StrainSource, detector_of


def as_network(
    strain: "Mapping[str, object] | StrainSource | Series | PathLike | Iterable[PathLike]",
    channel: str | Sequence[str] | None = None,
) -> dict[str, StrainSource]:
    """Wrap what `as_source` takes, a dictionary of them, or files of several detectors.

    ``channel`` names the channels or the bare detectors to keep; by default all are kept.
    """
    channels = [channel] if isinstance(channel, str) else list(channel or ())
    if isinstance(strain, str) and is_event_name(strain):
        return open_event_network(strain, channels)
    paths = as_paths(strain)
    if isinstance(strain, Mapping):
        sources = _wrap_mapping(strain, channels)
    elif paths is not None:
        sources = list(_open_files(paths, channels))
    elif isinstance(strain, list | tuple):
        raise InputError("give several series as a dictionary by detector, such as {'H1': series}")
    else:
        sources = [as_source(strain, channels[0] if channels else None)[0]]

    names = [source.detector or UNKNOWN_DETECTOR for source in sources]
    one_is_unnamed = len(sources) > 1 and UNKNOWN_DETECTOR in names
    expected = max(len(sources), len(channels), 1)
    if one_is_unnamed or len(set(names)) < expected:
        given = list(map(str, strain)) if isinstance(strain, Mapping) else names
        raise InputError(
            f"the strain is of the detectors [{', '.join(given)}]; give one strain for each, "
            "named as in H1:FILE L1:FILE, or {'H1': series, 'L1': series} in Python"
        )
    return dict(sorted(zip(names, sources, strict=True)))


def open_event_network(name: str, channels: Sequence[str]) -> dict[str, StrainSource]:
    """Fetch the open strain of an event, for the channels' detectors or for all that saw it."""
    detectors = [detector_of(channel) or channel for channel in channels]
    return as_network(fetch_event(name, detectors or list_event_detectors(name)).files, channels)


def _wrap_mapping(strain: Mapping[str, object], channels: Sequence[str]) -> list[StrainSource]:
    """Wrap the entries that ``channels`` name. A key is a detector or a channel."""
    sources = []
    for key, value in strain.items():
        name = str(key)
        is_wanted = any(
            channel in (name, detector_of(name)) or detector_of(channel) == name
            for channel in channels
        )
        if is_wanted or not channels:
            sources.append(_wrap_named(value, name, channels))
    return sources


def _open_files(paths: Iterable[PathLike], channels: Sequence[str]) -> Iterator[StrainSource]:
    by_detector, shared = by_prefix(paths)
    for detector, own_files in by_detector.items():
        yield _wrap_named(own_files, detector, channels)
    if not shared:
        return
    remaining: list[str | None] = [
        channel for channel in channels if detector_of(channel) not in by_detector
    ]
    for channel in remaining or [None]:
        parts = open_parts(shared, channel)
        for detector in dict.fromkeys(part.detector for part in parts):
            yield join([part for part in parts if part.detector == detector])


def _wrap_named(strain: object, key: str, channels: Sequence[str]) -> StrainSource:
    """Wrap the strain that was given under a detector's or a channel's name."""
    detector = detector_of(key)
    own_channels = [
        name for name in (key, *channels) if ":" in name and detector_of(name) == detector
    ]
    # The bare detector picks its channel out of files that hold several detectors.
    default = detector if as_paths(strain) else ""
    channel = next(iter(own_channels), default)
    return assign_detector(as_source(strain, channel or None)[0], detector)
