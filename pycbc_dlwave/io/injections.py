"""The signals of a PyCBC injection file, a block of strain at a time."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.hdf import reading_hdf
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.io.limits import check_hdf_size, check_unpacked_size
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from lal import LIGOTimeGPS

MAX_INJECTION_FILE_BYTES = 2**28
LENGTH_MARGIN = 2
"""PyCBC allows an injection this many times its Newtonian length."""
MARGIN_SECONDS = 2
"""For the ringdown, the light's time of flight, and the ringing of a shift by part of a sample."""
LONG_SECONDS = 512
"""PyCBC makes all of an injection for each block that it touches. Longer ones are made once."""
MAX_KEPT = 16
"""That many are kept in scratch files, each of about 100 MB an hour at 4096 Hz."""


class _Made(NamedTuple):
    """One injection as a detector sees it."""

    spool: Spool
    size: int
    epoch: "LIGOTimeGPS"


class Injections:
    """A PyCBC injection file."""

    def __init__(self, path: Path) -> None:
        _check_file(path)

        from pycbc.inject import InjectionSet

        try:
            self._set = InjectionSet(str(path))
        except Exception as error:
            raise InputError(f"{path} is not a PyCBC injection file: {error}") from error
        self._path = path
        self._spans = _find_spans(self._set.table)
        self._made = lru_cache(maxsize=MAX_KEPT)(self._make)

    def first_time(self, mergers: Span) -> float:
        """Return a GPS time before the start of every injection that merges in a span."""
        wanted = mergers.widened(2 * MARGIN_SECONDS)
        starts = [span.start for span in self._spans if wanted.start <= span.end <= wanted.end]
        return min([mergers.start, *starts])

    def signals_in(self, block: Strain, detector: str, distance_scale: float) -> np.ndarray:
        """Return the sum of the injections at a block's samples."""
        import pycbc.types
        from astropy.utils import iers

        zeros = np.zeros(len(block.samples))
        signals = pycbc.types.TimeSeries(zeros, 1 / block.sample_rate, epoch=block.start_time)
        near = [index for index, span in enumerate(self._spans) if span.overlaps(block.span)]
        try:
            with iers.conf.set_temp("auto_download", False):
                if all(self._spans[index].duration < LONG_SECONDS for index in near):
                    self._set.apply(signals, detector, distance_scale=distance_scale)
                    return np.asarray(signals.numpy())
                total = signals.lal()
                for index in near:
                    _add(total, self._made(index, detector, block.sample_rate, distance_scale))
                return np.array(total.data.data)
        except OSError:
            raise
        except Exception as error:
            raise InputError(
                f"PyCBC cannot make the injections of {self._path}: {error}"
            ) from error

    def _make(self, index: int, detector: str, sample_rate: int, distance_scale: float) -> _Made:
        signal = self._set.make_strain_from_inj_object(
            self._set.table[index], 1 / sample_rate, detector, distance_scale=distance_scale
        )
        spool = Spool()
        spool.append(np.asarray(signal.numpy(), float))
        return _Made(spool, len(signal), signal.start_time)


def _add(total: Any, made: _Made) -> None:
    """Add the part of an injection that a LAL series covers, as PyCBC would add all of it."""
    import lal
    import lalsimulation

    rate = round(1 / total.deltaT)
    offset = round(float(total.epoch - made.epoch) * rate)
    first = max(offset - MARGIN_SECONDS * rate, 0)
    stop = min(offset + total.data.length + MARGIN_SECONDS * rate, made.size)
    if first >= stop:
        return
    epoch = lal.LIGOTimeGPS(made.epoch) + first / rate
    part = lal.CreateREAL8TimeSeries("", epoch, 0, total.deltaT, total.sampleUnits, stop - first)
    part.data.data = made.spool.fetch(first, stop)
    lalsimulation.SimAddInjectionREAL8TimeSeries(total, part, None)


def _find_spans(table: Any) -> list[Span]:
    """Return the GPS times that each inspiral may cover, or nothing for other kinds of signal."""
    from pycbc.conversions import tau0_from_mass1_mass2

    spans = []
    try:
        for row in table:
            merger = float(row.tc if hasattr(row, "tc") else row.time_geocent)
            seconds = LENGTH_MARGIN * tau0_from_mass1_mass2(row.mass1, row.mass2, row.f_lower)
            spans.append(Span(merger - float(seconds), merger).widened(MARGIN_SECONDS))
    except (AttributeError, TypeError, ValueError, ZeroDivisionError):
        return []
    return spans if np.isfinite(spans).all() else []


def _check_file(path: Path) -> None:
    """Refuse a file that PyCBC, which reads it whole, could not hold in memory."""
    require_file(path, MAX_INJECTION_FILE_BYTES)
    if h5py.is_hdf5(path):
        with reading_hdf(path) as file:
            columns = [item for item in file.values() if isinstance(item, h5py.Dataset)]
            check_hdf_size(columns, path, MAX_INJECTION_FILE_BYTES)
    else:
        check_unpacked_size(path, "an injection file", MAX_INJECTION_FILE_BYTES)
