"""Pick one of the things that a file holds, or list them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pycbc_dlwave.common.errors import InputError, MissingChoiceError
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, detector_of

Entry = TypeVar("Entry")

MAX_LISTED = 30
MAX_CHANNEL_CHARACTERS = 255
CHANNEL_OPTION = "--channel-name (channel in Python)"
_STRAIN_NAME = re.compile(r"strain|hoft|hrec|:h_\d", re.IGNORECASE)


class OtherDetectorError(MissingChoiceError):
    """A file holds nothing of the detector that was asked for."""


def choose(names: list[str], wanted: str | None, path: Path, what: str, option: str) -> str:
    """Return ``wanted``, or the only name if none is wanted."""
    if not names:
        raise InputError(f"{path} holds no {what}")
    if wanted and wanted in names:
        return wanted
    advice = f"choose with {option} from {list_names(names)}"
    if wanted:
        raise MissingChoiceError(f"{path} has no {what} {wanted}; {advice}")
    if len(names) > 1:
        raise InputError(f"{path} has more than one {what}; {advice}")
    return names[0]


def choose_entry(entries: Mapping[str, Entry], detector: str, what: str) -> Entry:
    """Return a detector's entry, keyed by it or its channel, or the only one if it is unnamed."""
    is_named = detector not in ("", UNKNOWN_DETECTOR)
    own = [key for key in entries if detector_of(str(key)) == detector or not is_named]
    if len(own) != 1:
        raise MissingChoiceError(
            f"the {what} are for {list_names(list(map(str, entries)))}, and the strain's detector "
            f"is {detector if is_named else 'not named'}; give one for each detector, and name the "
            f"strain's with {CHANNEL_OPTION}"
        )
    return entries[own[0]]


def list_names(names: list[str]) -> str:
    """Return the first few names, in order, for a message."""
    listed = ", ".join(sorted(names)[:MAX_LISTED])
    if len(names) > MAX_LISTED:
        return f"{listed} and {len(names) - MAX_LISTED} more"
    return listed


def check_channel_name(channel: str | None) -> None:
    """Refuse a name that frames and HDF5 cannot store."""
    if channel and not (channel.isprintable() and len(channel) <= MAX_CHANNEL_CHARACTERS):
        raise InputError(
            f"the channel name {channel[:80]!r} must be at most {MAX_CHANNEL_CHARACTERS} printable "
            "characters, such as H1:STRAIN"
        )


def is_named_as_strain(channel: str) -> bool:
    """Say whether a channel has a name of the kind that observatories give to strain."""
    return bool(_STRAIN_NAME.search(channel))


def is_open_choice(wanted: str | None) -> bool:
    """Say whether ``wanted`` leaves the channel open: it is nothing, or a bare detector."""
    return not wanted or wanted == detector_of(wanted)


def choose_channel(detectors: dict[str, str], wanted: str | None, path: Path) -> str:
    """Return the wanted channel, or the only strain channel (of the wanted detector).

    ``detectors`` gives the detector of each of the file's channels, or "" where it is unknown.
    """
    if wanted and wanted in detectors:
        return wanted
    names = list(detectors)
    detector = detector_of(wanted or "")
    if detector and names:
        own = [name for name in names if detectors[name] == detector]
        unlabelled = [name for name in names if not detectors[name]]
        if not own and not unlabelled:
            raise OtherDetectorError(
                f"{path} has no channel {wanted}; choose with {CHANNEL_OPTION} from "
                f"{list_names(names)}"
            )
        names = own or unlabelled
    # A name such as "Strain" or "H1" is no channel's, so the wanted channel only labels it.
    has_channel_names = any(":" in name for name in names)
    if is_open_choice(wanted) or (detector and not has_channel_names):
        likely = [name for name in names if is_named_as_strain(name)]
        return choose(likely or names, None, path, "channel", CHANNEL_OPTION)
    return choose(names, wanted, path, "channel", CHANNEL_OPTION)


def label_channel(detector: str, wanted: str | None, path: Path) -> str:
    """Name the strain of a file that has no channel names, but may know its detector."""
    if wanted and detector and detector_of(wanted) != detector:
        raise OtherDetectorError(
            f"{path} has no channel {wanted}: it holds only the strain of {detector}"
        )
    if wanted and not is_open_choice(wanted):
        return wanted
    detector = detector or wanted or ""
    return f"{detector}:STRAIN" if detector else ""
