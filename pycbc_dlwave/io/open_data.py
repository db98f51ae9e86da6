"""Fetch the open strain of a named event from GWOSC, and keep it for the next time."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote, urlparse

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import replacing

HOST_VARIABLE = "GWOSC_SERVER_URL"
"""The gwosc package's own setting, so that one value serves both."""
DETECTORS = ("H1", "L1", "V1", "K1")
"""Those that are taken by default. GEO600 sees too little of an inspiral."""
SECONDS_BEFORE = SEGMENT_SECONDS
SECONDS_AFTER = 8
SAMPLE_RATE = 4096
"""The lower of GWOSC's two rates, which holds the whole analysis band."""
RUN_FILE_SECONDS = 4096
TIMEOUT_SECONDS = 60
_EVENT_NAME = re.compile(r"GW\d{6}(_\d{6})?(-v\d+)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class OpenEvent:
    """A published event, and the local files of its strain."""

    name: str
    gps: float
    """The merger time in the catalogue."""
    files: dict[str, list[Path]]
    """GWOSC HDF5 at 4096 Hz, by detector."""


@dataclass(frozen=True)
class _Listing:
    """What the server has said of an event."""

    gps: float
    run: str
    detectors: list[str]
    urls: dict[str, list[str]]
    """The files chosen for each detector that has been asked for."""


def is_event_name(value: object) -> bool:
    """Say whether ``value`` is a name such as GW170817, and not that of an existing file."""
    return (
        isinstance(value, str) and bool(_EVENT_NAME.fullmatch(value)) and not Path(value).is_file()
    )


def fetch_event(name: str, detectors: Iterable[str] = (), *, progress: bool = True) -> OpenEvent:
    """Download an event's strain from GWOSC, unless it is in the cache already.

    Parameters
    ----------
    name
        Such as ``GW170817`` or ``GW190425_081805``; ``GW170817-v2`` picks a version.
    detectors
        Such as ``["H1", "L1"]``. By default, all that the catalogue lists for the event.
    progress
        Whether a terminal shows a progress bar for each file.

    Returns
    -------
    OpenEvent
        Its files hold the whole inspiral, where GWOSC has them.
    """
    name = _normalise_name(name)
    asked = [detectors] if isinstance(detectors, str) else list(detectors)
    host = _find_host()
    listing_file = _locate_listing(name, host)
    folder = listing_file.parent

    listing = _find_listing(name, host)
    wanted = asked or listing.detectors
    unlisted = [detector for detector in wanted if detector not in listing.urls]
    for detector in unlisted:
        with _reporting(name, host):
            listing.urls[detector] = _choose_urls(name, listing, detector, host)
    empty = [detector for detector in wanted if not listing.urls[detector]]
    if empty == wanted or (asked and empty):
        raise InputError(
            f"GWOSC has no strain of {', '.join(empty) or 'any detector'} for {name}; it lists the "
            f"detectors [{', '.join(listing.detectors)}]"
        )

    files = {
        detector: [_download(url, folder, progress=progress) for url in listing.urls[detector]]
        for detector in sorted(set(wanted) - set(empty))
    }
    if unlisted:
        with replacing(listing_file) as scratch:
            scratch.write_text(json.dumps(asdict(listing), indent=1))
    return OpenEvent(name, listing.gps, files)


def fetch_event_time(name: str) -> float:
    """Return the GPS merger time that the catalogue gives for an event."""
    return _find_listing(_normalise_name(name), _find_host()).gps


def list_event_detectors(name: str) -> list[str]:
    """Return the detectors that observed an event, from the usually most sensitive down."""
    listed = _find_listing(_normalise_name(name), _find_host()).detectors
    return [detector for detector in DETECTORS if detector in listed] or sorted(listed)


def cache_folder() -> Path:
    """Return the folder of downloaded events, which may be deleted at any time."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "pycbc_dlwave"


def _find_host() -> str:
    from gwosc.api import DEFAULT_URL

    return (os.environ.get(HOST_VARIABLE) or DEFAULT_URL).rstrip("/")


def _normalise_name(name: str) -> str:
    if not _EVENT_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not an event's name, such as GW170817 or GW190425_081805")
    return name.upper().replace("-V", "-v")


def _locate_listing(name: str, host: str) -> Path:
    return cache_folder() / quote(urlparse(host).netloc, safe="") / f"{name}.json"


def _find_listing(name: str, host: str) -> _Listing:
    """Return an earlier call's listing if it is there and whole, or else ask the server."""
    try:
        return _Listing(**json.loads(_locate_listing(name, host).read_text()))
    except (OSError, TypeError, ValueError):
        return _ask_for_event(name, host)


def _is_not_found(error: Exception) -> bool:
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND


@contextmanager
def _reporting(name: str, host: str) -> Iterator[None]:
    """Give one message for the many errors of gwosc and of the libraries under it."""
    try:
        yield
    except Exception as error:
        if _is_not_found(error):
            raise InputError(
                f"{host} has no event {name}; check the name in its catalogues. Later events "
                "have the time in their names, as GW200105_162426 has"
            ) from None
        raise InputError(
            f"cannot look {name} up at {host} ({type(error).__name__}); check the network, or "
            "download the strain elsewhere and give its files"
        ) from error


def _ask_for_event(name: str, host: str) -> _Listing:
    from gwosc.api.v2 import fetch_event_version

    with _reporting(name, host):
        event = fetch_event_version(name, host=host)
        return _Listing(float(event["gps"]), event.get("run") or "", list(event["detectors"]), {})


def _choose_urls(name: str, listing: _Listing, detector: str, host: str) -> list[str]:
    """Return the event's shortest file that holds the inspiral, or else the files with the most."""
    from gwosc.api.v2 import fetch_event_strain_data
    from gwosc.utils import url_segment

    start = listing.gps - SECONDS_BEFORE
    end = listing.gps + SECONDS_AFTER

    def seconds_held(urls: list[str]) -> float:
        segments = map(url_segment, urls)
        return sum(max(min(last, end) - max(first, start), 0) for first, last in segments)

    def merit(urls: list[str]) -> tuple[float, float]:
        length = sum(last - first for first, last in map(url_segment, urls))
        return round(seconds_held(urls)), -length

    entries = fetch_event_strain_data(name, detector=detector, sample_rate=SAMPLE_RATE, host=host)
    choices = [[entry["download_url"]] for entry in entries]
    if not any(round(seconds_held(urls)) == round(end - start) for urls in choices):
        run_urls = _list_run_files(listing.run, detector, start, end, host)
        choices.append([url for url in run_urls if seconds_held([url])])
    return max((urls for urls in choices if seconds_held(urls)), key=merit, default=[])


def _list_run_files(run: str, detector: str, start: float, end: float, host: str) -> list[str]:
    """Return the observing run's files round a span; the run may not be public yet."""
    from gwosc.locate import get_run_urls

    try:
        urls = get_run_urls(run or None, detector, start - RUN_FILE_SECONDS, end, host=host)
    except OSError as error:
        if not _is_not_found(error):
            raise
        return []
    return sorted(set(urls))


def _download(url: str, folder: Path, *, progress: bool) -> Path:
    """Return the cached copy of a file, under the name that GWOSC gives it."""
    from http.client import HTTPException

    target = folder / Path(urlparse(url).path).name
    if _is_whole_hdf(target):
        return target

    from astropy.utils.data import download_file

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(target) as scratch:
            downloaded = download_file(url, show_progress=progress, timeout=TIMEOUT_SECONDS)
            shutil.move(downloaded, scratch)
            if not _is_whole_hdf(scratch):
                raise InputError(f"{url} did not give a whole HDF5 file; try again later")
    except (OSError, HTTPException) as error:
        raise InputError(
            f"cannot download {url} into {folder}: {error}; check the network and the disk"
        ) from error
    return target


def _is_whole_hdf(path: Path) -> bool:
    import h5py

    try:
        # HDF5 compares a file's size with its header when it opens it.
        with h5py.File(path):
            return True
    except OSError:
        return False
