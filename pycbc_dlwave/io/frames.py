"""GWF frame files, read a frame at a time through LALFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import lal
import lalframe
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, replacing
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.io.choices import choose_channel
from pycbc_dlwave.io.series import rate_from_delta_t
from pycbc_dlwave.types.strain import Strain, StrainSource

_READERS = {
    lal.D_TYPE_CODE: lalframe.FrFileReadREAL8TimeSeries,
    lal.S_TYPE_CODE: lalframe.FrFileReadREAL4TimeSeries,
}


@contextmanager
def _reporting(problem: str) -> Iterator[None]:
    """Replace LAL's own error printing by one message."""
    try:
        with quiet_lal():
            yield
    except RuntimeError as error:
        raise InputError(f"{problem}: {error}") from None


def _damage(path: Path) -> Any:
    return _reporting(f"{path} is truncated or damaged")


def _check_whole(path: Path) -> None:
    """Refuse a frame file whose closing record disagrees with its size; LAL may crash on one."""
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(40)
        file.seek(max(size - 28, 0))
        tail = file.read()
    order: Any = "little" if header[12:14] == b"\x34\x12" else "big"
    # From version 8 the record ends: frames, file size, offset of the contents, three checksums.
    recorded, to_contents = (int.from_bytes(tail[i : i + 8], order) for i in (0, 8))
    if len(header) < 40 or (header[5] == 8 and (recorded not in (0, size) or to_contents > size)):
        raise InputError(f"{path} is truncated or damaged: it lacks a frame file's closing record")


def _channels(path: Path) -> list[str]:
    file = lalframe.FrameUFrFileOpen(str(path), "r")
    contents = lalframe.FrameUFrTOCRead(file)
    return [
        getattr(lalframe, f"FrameUFrTOCQuery{kind}Name")(contents, index)
        for kind in ("Adc", "Proc", "Sim")
        for index in range(getattr(lalframe, f"FrameUFrTOCQuery{kind}N")(contents))
    ]


class FrameReader:
    """Opens the frame files of one channel. It keeps the last frame that it read."""

    def __init__(self, channel: str | None) -> None:
        self._channel = channel
        self._rates: dict[str, int] = {}
        self._read = lru_cache(maxsize=1)(self._read_frame)

    def open(self, path: Path) -> list[StrainSource]:
        """Return a source for each frame in the file. Only the first file's data are read."""
        _check_whole(path)
        with _damage(path):
            channel = choose_channel(_channels(path), self._channel, path)
            file = lalframe.FrFileOpenURL(str(path.resolve()))
            spans = [
                (
                    float(lalframe.FrFileQueryGTime(lal.LIGOTimeGPS(), file, position)),
                    lalframe.FrFileQueryDt(file, position),
                )
                for position in range(lalframe.FrFileQueryNFrame(file))
            ]
        if channel not in self._rates:
            self._rates[channel] = self._read(path, channel, 0).sample_rate
        rate = self._rates[channel]
        return [
            StrainSource(
                partial(self._fetch, path, channel, position, start),
                round(duration * rate),
                rate,
                start,
                channel,
            )
            for position, (start, duration) in enumerate(spans)
        ]

    def _fetch(
        self, path: Path, channel: str, position: int, start: float, first: int, stop: int
    ) -> np.ndarray:
        strain, rate = self._read(path, channel, position), self._rates[channel]
        if strain.sample_rate != rate:
            raise InputError(f"{path} is at {strain.sample_rate} Hz, and other frames at {rate} Hz")
        # A channel may fill only part of its frame.
        offset = round((strain.start_time - start) * rate)
        held = strain.samples[max(first - offset, 0) : max(stop - offset, 0)]
        before = min(max(offset - first, 0), stop - first)
        return np.pad(held, (before, stop - first - before - len(held)), constant_values=np.nan)

    @staticmethod
    def _read_frame(path: Path, channel: str, position: int) -> Strain:
        with _damage(path):
            file = lalframe.FrFileOpenURL(str(path.resolve()))
            reader = _READERS.get(lalframe.FrFileQueryChanType(file, channel, position))
            if reader is None:
                raise InputError(f"the channel {channel} of {path} is not floating-point strain")
            series = reader(file, channel, position)
        return Strain(series.data.data, rate_from_delta_t(series.deltaT), float(series.epoch))


def write_frame(path: PathLike, channels: dict[str, Strain], inputs: tuple[str, ...] = ()) -> None:
    """Write channels of one span as a single frame."""
    first = next(iter(channels.values()))
    epoch = lal.LIGOTimeGPS(first.start_time)
    with replacing(path, inputs) as scratch, _reporting(f"cannot write {path}"):
        frame = lalframe.FrameNew(epoch, first.duration, "pycbc_dlwave", 0, 0, 0)
        for name, strain in channels.items():
            series = lal.CreateREAL8TimeSeries(
                name, epoch, 0, 1 / strain.sample_rate, lal.StrainUnit, len(strain.samples)
            )
            series.data.data = strain.samples
            lalframe.FrameAddREAL8TimeSeriesProcData(frame, series)
        lalframe.FrameWrite(frame, str(scratch))
        _check_whole(scratch)
