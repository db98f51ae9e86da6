"""GWF frame files, read a frame at a time through LALFrame."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

import lal
import lalframe
import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingChoiceError
from pycbc_dlwave.common.files import PathLike, replacing
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.io.choices import (
    check_channel_name,
    choose_channel,
    is_named_as_strain,
    is_open_choice,
    label_channel,
)
from pycbc_dlwave.io.masks import Mask, apply_masks, mask_channels
from pycbc_dlwave.io.series import rate_from_delta_t
from pycbc_dlwave.types.strain import Strain, StrainSource, detector_of

MAX_FRAME_SAMPLES = 2**27
"""A frame's channel is unpacked whole. This is 1 GiB, or 8192 s at 16384 Hz."""
TAIL_SECONDS = 128
"""The end of the frame before the last is kept too, for blocks that overlap across the seam."""
_STRAIN_READERS = {
    lal.D_TYPE_CODE: lalframe.FrFileReadREAL8TimeSeries,
    lal.S_TYPE_CODE: lalframe.FrFileReadREAL4TimeSeries,
}
_MASK_READERS = {
    **_STRAIN_READERS,
    lal.I4_TYPE_CODE: lalframe.FrFileReadINT4TimeSeries,
    lal.U4_TYPE_CODE: lalframe.FrFileReadUINT4TimeSeries,
    lal.I8_TYPE_CODE: lalframe.FrFileReadINT8TimeSeries,
}
_HEADER_BYTES = 40
_CLOSING_BYTES = 28
"""Version 8 ends with the file's size and its contents' offset (8 each), and 3 checksums (4)."""


@contextmanager
def _reporting(problem: str) -> Iterator[None]:
    """Replace LAL's own error printing by one message."""
    try:
        with quiet_lal():
            yield
    except RuntimeError as error:
        raise InputError(f"{problem}: {error}") from None


def _reporting_damage(path: Path) -> AbstractContextManager[None]:
    return _reporting(f"{path} is truncated or damaged")


def _check_whole(path: Path) -> None:
    """Refuse a frame file whose closing record disagrees with its size; LAL may crash on one."""
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        file.seek(max(size - _CLOSING_BYTES, 0))
        closing = file.read()
    # The header gives the format's version in byte 5, and 0x1234 in the writer's order from 12.
    order: Literal["little", "big"] = "little" if header[12:14] == b"\x34\x12" else "big"
    recorded_size = int.from_bytes(closing[:8], order)
    contents_offset = int.from_bytes(closing[8:16], order)
    disagrees = recorded_size not in (0, size) or contents_offset > size
    if len(header) < _HEADER_BYTES or (header[5] == 8 and disagrees):
        raise InputError(f"{path} is truncated or damaged: it lacks a frame file's closing record")


def _list_channels(path: Path) -> list[str]:
    _check_whole(path)
    with _reporting_damage(path):
        file = lalframe.FrameUFrFileOpen(str(path), "r")
        contents = lalframe.FrameUFrTOCRead(file)
        return [
            getattr(lalframe, f"FrameUFrTOCQuery{kind}Name")(contents, index)
            for kind in ("Adc", "Proc", "Sim")
            for index in range(getattr(lalframe, f"FrameUFrTOCQuery{kind}N")(contents))
        ]


def _list_frames(path: Path) -> list[tuple[float, float]]:
    """Return the GPS start and the duration of each frame in a file."""
    with _reporting_damage(path):
        file = lalframe.FrFileOpenURL(str(path))
        return [
            (
                float(lalframe.FrFileQueryGTime(lal.LIGOTimeGPS(), file, position)),
                lalframe.FrFileQueryDt(file, position),
            )
            for position in range(lalframe.FrFileQueryNFrame(file))
        ]


def _read_strain(path: Path, channel: str, position: int) -> Strain:
    with _reporting_damage(path):
        file = lalframe.FrFileOpenURL(str(path))
        reader = _STRAIN_READERS.get(lalframe.FrFileQueryChanType(file, channel, position))
        if reader is None:
            raise InputError(f"the channel {channel} of {path} is not floating-point strain")
        series = reader(file, channel, position)
    return Strain(series.data.data, rate_from_delta_t(series.deltaT), float(series.epoch))


def _read_rate(path: Path, channel: str) -> int:
    with _reporting_damage(path):
        file = lalframe.FrameUFrFileOpen(str(path), "r")
        vector = lalframe.FrameUFrChanRead(file, channel, 0)
        return rate_from_delta_t(lalframe.FrameUFrChanVectorQueryDx(vector, 0))


def _read_mask(path: Path, channel: str, position: int) -> Mask:
    with _reporting_damage(path):
        file = lalframe.FrFileOpenURL(str(path))
        reader = _MASK_READERS.get(lalframe.FrFileQueryChanType(file, channel, position))
        if reader is None:
            raise InputError(f"the channel {channel} of {path} is not a bit mask")
        series = reader(file, channel, position)
        # GWOSC names the bits in the channel's unit, as "0:DATA 1:CBC_CAT1".
        raw_file = lalframe.FrameUFrFileOpen(str(path), "r")
        vector = lalframe.FrameUFrChanRead(raw_file, channel, position)
        unit = lalframe.FrameUFrChanVectorQueryUnitY(vector) or ""
    names = {int(bit): name for bit, name in re.findall(r"\b(\d\d?):(\w+)", unit)}
    flags = [names.get(bit, "") for bit in range(max(names, default=-1) + 1)]
    return Mask(series.data.data, float(series.epoch), series.deltaT, flags)


class _Unpacked(NamedTuple):
    """A frame's channel, or its end."""

    frame: tuple[Path, str, int]
    """The file, the channel and the frame's position in the file."""
    samples: np.ndarray
    offset: int
    """Of the first of them, in samples from the frame's start. A channel may fill only part."""


class FrameReader:
    """Opens one channel of a set of frame files. It keeps the last frame that it read."""

    def __init__(self, paths: Sequence[Path], channel: str | None) -> None:
        self._paths = paths
        self._wanted = channel
        self._rates: dict[str, int] = {}
        self._last: _Unpacked | None = None
        self._tail: _Unpacked | None = None

    def open(self, path: Path) -> list[StrainSource]:
        """Return a source for each frame in a file. Masks are read now, and strain later."""
        names = _list_channels(path)
        channel = self._choose(names, path)
        label = channel
        if ":" not in channel and self._wanted not in (None, channel):
            label = label_channel("", self._wanted, path)
        path = path.resolve()
        if channel not in self._rates:
            self._rates[channel] = _read_rate(path, channel)
        rate = self._rates[channel]

        parts = []
        for position, (start, duration) in enumerate(_list_frames(path)):
            if not 0 <= duration * rate <= MAX_FRAME_SAMPLES:
                raise InputError(
                    f"{path} has a frame of {duration:g} s at {rate} Hz, and the limit is "
                    f"{MAX_FRAME_SAMPLES} samples; write shorter frames"
                )
            fetch = partial(self._fetch, path, channel, position, start)
            part = StrainSource(fetch, round(duration * rate), rate, start, label)
            masks = [
                _read_mask(path, name, position) if name in names else None
                for name in mask_channels(channel) or ()
            ]
            parts.append(apply_masks(part, *masks) if masks else part)
        return parts

    def _choose(self, names: list[str], path: Path) -> str:
        detectors = {name: detector_of(name) for name in names}
        # The one channel of a frame that has lost its strain must not stand in for it.
        if (
            is_open_choice(self._wanted)
            and not any(map(is_named_as_strain, names))
            and self._detectors_with_strain & set(detectors.values())
        ):
            raise MissingChoiceError(f"{path} has no strain channel")
        return choose_channel(detectors, self._wanted, path)

    @cached_property
    def _detectors_with_strain(self) -> set[str]:
        names = (name for path in self._paths for name in _list_channels(path))
        return {detector_of(name) for name in names if is_named_as_strain(name)}

    def _fetch(
        self, path: Path, channel: str, position: int, start: float, first: int, stop: int
    ) -> np.ndarray:
        _, samples, offset = self._unpack((path, channel, position), start, first)
        held = samples[max(first - offset, 0) : max(stop - offset, 0)]
        before = min(max(offset - first, 0), stop - first)
        after = stop - first - before - len(held)
        return np.pad(held, (before, after), constant_values=np.nan)

    def _unpack(self, frame: tuple[Path, str, int], start: float, first: int) -> _Unpacked:
        """Return a frame's samples from the index ``first`` or earlier, unpacking it if need be."""
        path, channel, _ = frame
        rate = self._rates[channel]
        last = self._last
        tail = self._tail
        if last and last.frame == frame:
            return last
        if tail and tail.frame == frame and first >= tail.offset:
            return tail
        if last:
            cut = max(len(last.samples) - TAIL_SECONDS * rate, 0)
            self._tail = _Unpacked(last.frame, last.samples[cut:].copy(), last.offset + cut)
        self._last = last = None  # So that two whole frames are never held at once.

        strain = _read_strain(*frame)
        if strain.sample_rate != rate:
            raise InputError(f"{path} is at {strain.sample_rate} Hz, and other frames at {rate} Hz")
        unpacked = _Unpacked(frame, strain.samples, round((strain.start_time - start) * rate))
        self._last = unpacked
        return unpacked


def write_frame(path: PathLike, channels: dict[str, Strain], inputs: tuple[str, ...] = ()) -> None:
    """Write channels as a single frame, which spans them all."""
    for name in channels:
        check_channel_name(name)
    start = min(strain.start_time for strain in channels.values())
    duration = max(strain.start_time - start + strain.duration for strain in channels.values())
    with replacing(path, inputs) as scratch, _reporting(f"cannot write {path}"):
        frame = lalframe.FrameNew(lal.LIGOTimeGPS(start), duration, "pycbc_dlwave", 0, 0, 0)
        for name, strain in channels.items():
            epoch = lal.LIGOTimeGPS(strain.start_time)
            series = lal.CreateREAL8TimeSeries(
                name, epoch, 0, 1 / strain.sample_rate, lal.StrainUnit, len(strain.samples)
            )
            series.data.data = strain.samples
            lalframe.FrameAddREAL8TimeSeriesProcData(frame, series)
        lalframe.FrameWrite(frame, str(scratch))
        _check_whole(scratch)
