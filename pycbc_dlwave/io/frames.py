"""GWF frame files, read a frame at a time through LALFrame."""

import ctypes
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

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
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource, detector_of

MAX_FRAME_SAMPLES = 2**27
"""A frame's channel is unpacked whole. This is 1 GiB, or 8192 s at 16384 Hz."""
TAIL_SECONDS = 132
"""The end of the frame before the last is kept too, for blocks that overlap across the seam."""
_STRAIN_READERS: dict[int | None, Any] = {
    lal.D_TYPE_CODE: lalframe.FrFileReadREAL8TimeSeries,
    lal.S_TYPE_CODE: lalframe.FrFileReadREAL4TimeSeries,
}
_TYPE_CODES = {
    lalframe.FRAMEU_FR_VECT_8R: lal.D_TYPE_CODE,
    lalframe.FRAMEU_FR_VECT_4R: lal.S_TYPE_CODE,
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


def list_channels(path: Path) -> list[str]:
    """Return the names of a frame file's channels."""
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


class _Format(NamedTuple):
    """A channel's sample rate, and LAL's code for the type of its samples."""

    sample_rate: int
    type_code: int | None


def _read_strain(path: Path, channel: str, position: int, type_code: int | None) -> Strain:
    """Read a channel. Asking for its type unpacks it too, so the expected one is tried first."""
    with _reporting_damage(path):
        file = lalframe.FrFileOpenURL(str(path))
        try:
            series = _STRAIN_READERS[type_code](file, channel, position)
        except (KeyError, RuntimeError):
            reader = _STRAIN_READERS.get(lalframe.FrFileQueryChanType(file, channel, position))
            if reader is None:
                raise InputError(
                    f"the channel {channel} of {path} is not floating-point strain"
                ) from None
            series = reader(file, channel, position)
    return Strain(series.data.data, rate_from_delta_t(series.deltaT), float(series.epoch))


def _read_format(path: Path, channel: str) -> _Format:
    with _reporting_damage(path):
        file = lalframe.FrameUFrFileOpen(str(path), "r")
        vector = lalframe.FrameUFrChanRead(file, channel, 0)
        rate = rate_from_delta_t(lalframe.FrameUFrChanVectorQueryDx(vector, 0))
        return _Format(rate, _TYPE_CODES.get(lalframe.FrameUFrChanVectorQueryType(vector)))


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
    """Opens one channel of a set of frame files. It keeps each channel's last frame."""

    def __init__(self, paths: Sequence[Path], channel: str | None) -> None:
        self._paths = paths
        self._wanted = channel
        self._formats: dict[str, _Format] = {}
        self._last: dict[str, _Unpacked] = {}
        self._tails: dict[str, _Unpacked] = {}

    def open(self, path: Path) -> list[StrainSource]:
        """Return a source for each frame in a file. Masks are read now, and strain later."""
        names = list_channels(path)
        channel = self._choose(names, path)
        label = channel
        if ":" not in channel and self._wanted not in (None, channel):
            label = label_channel("", self._wanted, path)
        path = path.resolve()
        if channel not in self._formats:
            self._formats[channel] = _read_format(path, channel)
        rate = self._formats[channel].sample_rate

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
        names = (name for path in self._paths for name in list_channels(path))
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
        rate, type_code = self._formats[channel]
        last = self._last.get(channel)
        tail = self._tails.get(channel)
        if last and last.frame == frame:
            return last
        if tail and tail.frame == frame and first >= tail.offset:
            return tail
        if last:
            cut = max(len(last.samples) - TAIL_SECONDS * rate, 0)
            self._tails[channel] = _Unpacked(
                last.frame, last.samples[cut:].copy(), last.offset + cut
            )
            del last, self._last[channel]  # So that two whole frames are never held at once.

        strain = _read_strain(*frame, type_code)
        if strain.sample_rate != rate:
            raise InputError(f"{path} is at {strain.sample_rate} Hz, and other frames at {rate} Hz")
        unpacked = _Unpacked(frame, strain.samples, round((strain.start_time - start) * rate))
        self._last[channel] = unpacked
        return unpacked


def frame_name(detector: str, description: str, span: Span) -> str:
    """Return a frame file's name in the observatories' form, which gives its whole seconds."""
    start = math.floor(span.start)
    return f"{detector[0]}-{detector}_{description}-{start}-{math.ceil(span.end) - start}.gwf"


def _samples_in(channel: Any) -> np.ndarray:
    """Return an unpacked channel's own memory, which lasts only as long as the channel does."""
    memory = lalframe.FrameUFrChanVectorQueryData(channel)
    memory.disown()
    is_double = lalframe.FrameUFrChanVectorQueryType(channel) == lalframe.FRAMEU_FR_VECT_8R
    pointer = ctypes.cast(
        int(memory), ctypes.POINTER(ctypes.c_double if is_double else ctypes.c_float)
    )
    return np.ctypeslib.as_array(pointer, (lalframe.FrameUFrChanVectorQueryNData(channel),))


def _uncompressed_channel(name: str, strain: Strain, offset: float) -> Any:
    """Return a frame's channel. LAL's own calls spend up to 30 s on gzip, to save 5% of noise."""
    channel = lalframe.FrameUFrProcChanAlloc(
        name,
        lalframe.FRAMEU_FR_PROC_TYPE_TIME_SERIES,
        lalframe.FRAMEU_FR_PROC_SUB_TYPE_UNKNOWN,
        lalframe.FRAMEU_FR_VECT_8R,
        len(strain.samples),
    )
    _samples_in(channel)[:] = strain.samples
    lalframe.FrameUFrChanSetTimeOffset(channel, offset)
    lalframe.FrameUFrChanSetTRange(channel, strain.duration)
    lalframe.FrameUFrChanVectorSetName(channel, name)
    lalframe.FrameUFrChanVectorSetDx(channel, 1 / strain.sample_rate)
    lalframe.FrameUFrChanVectorSetStartX(channel, 0.0)
    lalframe.FrameUFrChanVectorSetUnitX(channel, "s")
    lalframe.FrameUFrChanVectorSetUnitY(channel, "strain")
    return channel


def write_frame(path: PathLike, channels: dict[str, Strain], inputs: tuple[str, ...] = ()) -> None:
    """Write channels as a single frame, which spans them all."""
    for name in channels:
        check_channel_name(name)
    start = min(strain.start_time for strain in channels.values())
    duration = max(strain.start_time - start + strain.duration for strain in channels.values())
    with replacing(path, inputs) as scratch, _reporting(f"cannot write {path}"):
        frame = lalframe.FrameNew(lal.LIGOTimeGPS(start), duration, "pycbc_dlwave", 0, 0, 0)
        for name, strain in channels.items():
            offset = float(lal.LIGOTimeGPS(strain.start_time) - lal.LIGOTimeGPS(start))
            lalframe.FrameUFrameHFrChanAdd(frame, _uncompressed_channel(name, strain, offset))
        lalframe.FrameWrite(frame, str(scratch))
        _check_whole(scratch)


def rewrite_frames(
    path: Path, output: Path, changes: Mapping[str, Callable[[Strain], None]]
) -> None:
    """Copy a frame file with all its channels, and change the samples of some in place."""
    names = list_channels(path)
    frames = _list_frames(path)
    with replacing(output, [path]) as scratch, _reporting(f"cannot copy {path} to {output}"):
        source = lalframe.FrameUFrFileOpen(str(path), "r")
        copy = lalframe.FrameUFrFileOpen(str(scratch), "w")
        for position, (start, duration) in enumerate(frames):
            frame = lalframe.FrameNew(
                lal.LIGOTimeGPS(start), duration, "pycbc_dlwave", 0, position, 0
            )
            for name in names:
                channel = lalframe.FrameUFrChanRead(source, name, position)
                if name in changes:
                    changes[name](_strain_in(channel, start))
                lalframe.FrameUFrameHFrChanAdd(frame, channel)
            lalframe.FrameUFrameHWrite(copy, frame)
        del copy  # This closes the file.
        _check_whole(scratch)


def _strain_in(channel: Any, frame_start: float) -> Strain:
    lalframe.FrameUFrChanVectorExpand(channel)
    if lalframe.FrameUFrChanVectorQueryType(channel) not in _TYPE_CODES:
        raise RuntimeError("a channel is not floating-point strain")
    rate = rate_from_delta_t(lalframe.FrameUFrChanVectorQueryDx(channel, 0))
    offset = lalframe.FrameUFrChanQueryTimeOffset(channel)
    offset += lalframe.FrameUFrChanVectorQueryStartX(channel, 0)
    return Strain(_samples_in(channel), rate, frame_start + offset)
