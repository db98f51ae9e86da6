"""Write the strain less a catalogue's signals, a frame file at a time."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import check_output
from pycbc_dlwave.io import formats
from pycbc_dlwave.io.frames import frame_name, list_channels, rewrite_frames, write_frame
from pycbc_dlwave.search.detectors import Detector
from pycbc_dlwave.subtraction.result import Catalogue
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

FRAME_SECONDS = 2048
"""Strain that did not come as frames is written in frames this long."""
Change = Callable[[Strain], None]


class Output(NamedTuple):
    """A frame file to write: a copy of an input file, or else a span of one detector's strain."""

    path: Path
    detectors: tuple[str, ...]
    origin: Path | Span


def _own_frames(detector: Detector) -> list[Path]:
    """Return the frame files that hold a detector's channel, if all of its strain is in such."""
    paths = [Path(name) for name in detector.source.files]
    kinds = {path: formats.identify_format(path) for path in paths}
    if formats.HDF5 in kinds.values() or ":" not in detector.source.channel:
        return []
    frames = (path for path, kind in kinds.items() if kind == formats.FRAME)
    return [path for path in frames if detector.source.channel in list_channels(path)]


def plan_outputs(
    detectors: Mapping[str, Detector], folder: Path, inputs: Sequence[str]
) -> list[Output]:
    """List the frames to write, having checked that none would replace an input or another."""
    outputs = []
    holders: dict[Path, list[str]] = {}
    for name, detector in detectors.items():
        frames = _own_frames(detector)
        for path in frames:
            holders.setdefault(path, []).append(name)
        source = detector.source
        for held in () if frames else source.available or (source.span,):
            for start in np.arange(*held, FRAME_SECONDS).tolist():
                span = Span(start, min(start + FRAME_SECONDS, held.end))
                outputs.append(Output(folder / frame_name(name, "CLEANED", span), (name,), span))
    outputs += [Output(folder / path.name, tuple(names), path) for path, names in holders.items()]

    taken = set()
    known = {Path(name).resolve() for name in inputs}
    for path, _, _ in outputs:
        if path in taken:
            raise InputError(f"two of the cleaned frames would be named {path.name}; rename one")
        taken.add(path)
        if path.exists():
            check_output(path, inputs if path.stat().st_nlink > 1 else known & {path.resolve()})
    return outputs


def write_outputs(
    outputs: Sequence[Output],
    detectors: Mapping[str, Detector],
    catalogue: Catalogue,
    checkpoint: Path,
    *,
    progress: bool,
) -> None:
    """Write the frames that no stopped run has, and note each in the ``checkpoint`` folder."""
    fits = hashlib.sha256(b"".join(fit.envelopes.tobytes() for fit in catalogue.fits)).hexdigest()

    def marker(output: Output) -> Path:
        origin = output.origin
        state = (
            (origin.stat().st_size, origin.stat().st_mtime_ns) if isinstance(origin, Path) else ()
        )
        return (
            checkpoint / f"frame-{hashlib.sha256(repr((fits, output, state)).encode()).hexdigest()}"
        )

    def write(output: Output) -> None:
        changes = {}
        for name in output.detectors:
            source, settings = detectors[name].source, detectors[name].settings
            change = partial(catalogue.take_from, name, noise_free=settings.noise_free)
            changes[source.channel if ":" in source.channel else f"{name}:STRAIN"] = change
        if isinstance(output.origin, Path):
            rewrite_frames(output.origin, output.path, changes)
        else:
            _write_new(output.path, source.read(output.origin), changes)

    checkpoint.mkdir(exist_ok=True)
    left = [output for output in outputs if not (marker(output).exists() and output.path.exists())]
    for output in tqdm(left, unit="frame", disable=None if progress else True):
        write(output)
        marker(output).touch()
    for path in checkpoint.glob("frame-*"):
        path.unlink()


def _write_new(path: Path, strain: Strain, changes: Mapping[str, Change]) -> None:
    ((channel, change),) = changes.items()
    change(strain)
    write_frame(path, {channel: strain})
