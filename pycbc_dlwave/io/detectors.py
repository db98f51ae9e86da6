"""The strain of several detectors, sorted by detector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.io.choices import CHANNEL_OPTION
from pycbc_dlwave.io.joining import join
from pycbc_dlwave.io.open_data import fetch_event, is_event_name, list_event_detectors
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.io.strain_files import as_paths, as_source, assign_detector, by_prefix, open_parts
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, StrainSource, detector_of

NULL_STREAM = "E0"
"""The sum of the Einstein Telescope's three detectors, in which every signal cancels."""
Channels = str | Sequence[str] | None
"""One or several channels or bare detectors, or None for all."""
OpenedStrain = dict[str, tuple[StrainSource, SeriesStyle]]
"""Each detector's source, and the type of series that it came as."""


def open_network(strain: object, channel: Channels = None) -> OpenedStrain:
    """Open the strain of one detector or of several, without reading it.

    A dictionary keeps its keys, whatever they are. Anything else is keyed by detector, or by
    ``""`` if it names none. The null stream is left out.
    """
    channels = _list_channels(channel)
    if isinstance(strain, Mapping):
        opened = _open_entries(strain, channels)
    elif len(channels) != 1 and as_paths(strain) is not None:
        sources = as_network(strain, channels).values()
        opened = {source.detector: (source, SeriesStyle()) for source in sources}
    elif len(channels) > 1:
        raise InputError(
            f"the channels are {', '.join(channels)}, and the strain is one series; give several "
            "series as a dictionary by detector, such as {'H1': series}"
        )
    else:
        source, style = _open_one(strain, channels)
        opened = {source.detector: (source, style)}
    kept = _without_null_stream({key: source for key, (source, _) in opened.items()})
    return {key: opened[key] for key in kept}


def _open_one(strain: object, channels: Sequence[str]) -> tuple[StrainSource, SeriesStyle]:
    """Open one detector's strain. A series that names another than the channel does is refused."""
    channel = next(iter(channels), None)
    source, style = as_source(strain, channel)
    wanted = detector_of(channel or "")
    if wanted and source.detector and wanted != source.detector:
        raise InputError(f"the channel is {channel}, and the strain is that of {source.channel}")
    return source, style


def is_network(strain: object, channel: Channels, opened: Mapping[str, object]) -> bool:
    """Say whether a call has a result for each detector, and not one result alone."""
    is_one_chosen = isinstance(channel, str)
    return len(opened) > 1 or (isinstance(strain, Mapping) and not is_one_chosen)


def as_network(
    strain: "Mapping[str, object] | StrainSource | Series | PathLike | Iterable[PathLike]",
    channel: Channels = None,
) -> dict[str, StrainSource]:
    """Wrap what `as_source` takes, a dictionary of them, or files of several detectors.

    ``channel`` names the channels or the bare detectors to keep; by default all are kept, except
    the null stream.
    """
    channels = _list_channels(channel)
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
        sources = [_open_one(strain, channels)[0]]

    names = [source.detector or UNKNOWN_DETECTOR for source in sources]
    one_is_unnamed = len(sources) > 1 and UNKNOWN_DETECTOR in names
    expected = max(len(sources), len(channels), 1)
    if one_is_unnamed or len(set(names)) < expected:
        given = list(map(str, strain)) if isinstance(strain, Mapping) else names
        raise InputError(
            f"the strain is of the detectors [{', '.join(given)}]; give one strain for each, "
            "named as in H1:FILE L1:FILE, or {'H1': series, 'L1': series} in Python"
        )
    return _without_null_stream(dict(sorted(zip(names, sources, strict=True))))


def open_event_network(name: str, channels: Sequence[str]) -> dict[str, StrainSource]:
    """Fetch the open strain of an event, for the channels' detectors or for all that saw it."""
    detectors = [detector_of(channel) or channel for channel in channels]
    return as_network(fetch_event(name, detectors or list_event_detectors(name)).files, channels)


def find_key(channels: Mapping[str, str], wanted: str, what: str) -> str:
    """Return the key that is ``wanted``, or else the one whose channel or detector is."""
    if wanted in channels:
        return wanted
    keys = [key for key, channel in channels.items() if _is_named_by(channel, wanted)]
    if len(keys) != 1:
        held = ", ".join(channel or key or "unnamed strain" for key, channel in channels.items())
        raise InputError(f"{what} has no one detector {wanted}; it holds {held}")
    return keys[0]


def _list_channels(channel: Channels) -> list[str]:
    channels = [channel] if isinstance(channel, str) else list(channel or ())
    for name in channels:
        if detector_of(name) == NULL_STREAM:
            raise _null_stream_error(name)
    return channels


def _without_null_stream(sources: dict[str, StrainSource]) -> dict[str, StrainSource]:
    kept = {key: source for key, source in sources.items() if source.detector != NULL_STREAM}
    if sources and not kept:
        raise _null_stream_error(next(iter(sources.values())).channel)
    return kept


def _null_stream_error(channel: str) -> InputError:
    return InputError(
        f"{channel} is the Einstein Telescope's null stream ({NULL_STREAM}), in which signals "
        f"cancel; give the strain of E1, E2 and E3, or pick those with {CHANNEL_OPTION}"
    )


def _is_named_by(key: str, channel: str) -> bool:
    """Say whether a channel or a bare detector picks a dictionary's key, which is one of those."""
    return channel in (key, detector_of(key)) or detector_of(channel) == key


def _open_entries(strain: Mapping[str, object], channels: Sequence[str]) -> OpenedStrain:
    """Open the entries that ``channels`` name, or all of them, under their own keys."""
    if not strain:
        raise InputError("the dictionary of strain is empty; give a series for each detector")
    if not channels:
        return {key: as_source(value, str(key)) for key, value in strain.items()}
    opened = {}
    for channel in channels:
        exact = [key for key in strain if str(key) == channel]
        keys = exact or [key for key in strain if _is_named_by(str(key), channel)]
        if len(keys) != 1:
            choices = ", ".join(map(str, strain))
            raise InputError(f"there is no channel {channel}; choose from {choices}")
        key = keys[0]
        # The longer of the two is the channel's name, where the other is its bare detector.
        opened[key] = as_source(strain[key], max(str(key), channel, key=len))
    return opened


def _wrap_mapping(strain: Mapping[str, object], channels: Sequence[str]) -> list[StrainSource]:
    """Wrap the entries that ``channels`` name. A key is a detector or a channel."""
    sources = []
    for key, value in strain.items():
        name = str(key)
        if not channels or any(_is_named_by(name, channel) for channel in channels):
            sources.append(_wrap_named(value, name, channels))
    return sources


def _open_files(paths: Iterable[PathLike], channels: Sequence[str]) -> Iterator[StrainSource]:
    by_detector, shared = by_prefix(paths)
    wanted = {detector_of(channel) for channel in channels} - {""}
    for detector, own_files in by_detector.items():
        if detector in wanted or not wanted:
            yield _wrap_named(own_files, detector, channels)
    if not shared:
        return
    remaining: list[str | None] = [
        channel for channel in channels if detector_of(channel) not in by_detector
    ]
    for channel in remaining if channels else [None]:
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
