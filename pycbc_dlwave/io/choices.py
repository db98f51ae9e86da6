"""Pick one of the things that a file holds, or list them."""

import re
from pathlib import Path

from pycbc_dlwave.common.errors import InputError, MissingChoiceError

MAX_LISTED = 30
_STRAIN_NAME = re.compile(r"strain|hoft|hrec|:h_\d", re.IGNORECASE)


def choose(names: list[str], wanted: str | None, path: Path, what: str, option: str) -> str:
    """Return ``wanted``, or the only name if none is wanted."""
    if not names:
        raise InputError(f"{path} holds no {what}")
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    problem = f"has no {what} {wanted}" if wanted else f"has more than one {what}"
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    listed = ", ".join(sorted(names)[:MAX_LISTED]) + more
    raise (MissingChoiceError if wanted else InputError)(
        f"{path} {problem}; choose with {option} from {listed}"
    )


def choose_channel(names: list[str], wanted: str | None, path: Path) -> str:
    """Return the wanted channel, or the only one that is named as strain is."""
    likely = [] if wanted else [name for name in names if _STRAIN_NAME.search(name)]
    return choose(likely or names, wanted, path, "channel", "--channel-name (channel in Python)")


def label_channel(detector: str, wanted: str | None, path: Path) -> str:
    """Name the strain of a file that has no channel names, but may know its detector."""
    if wanted and detector and wanted.partition(":")[0] != detector:
        raise MissingChoiceError(
            f"{path} has no channel {wanted}: it holds only the strain of {detector}"
        )
    return wanted or (f"{detector}:STRAIN" if detector else "")
