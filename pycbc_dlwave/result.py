"""What an extraction returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.strain import Span, Strain
from pycbc_dlwave.io.results import IN_STRAIN_UNITS, Record, read_result, write_result
from pycbc_dlwave.io.series import Series, SeriesStyle


class Bands(NamedTuple):
    """The three bands before stitching: whitened, 40,960 samples each, at 512, 2048 and 8192 Hz."""

    early_inspiral: Series
    late_inspiral: Series
    merger: Series


@dataclass(frozen=True, eq=False, repr=False)
class Extraction(Record):
    """A waveform extracted from strain, with the finder's verdict and the provenance.

    Series are of the type that came in; for files, and from `read`, they are PyCBC's.
    """

    parts: Mapping[str, Callable[[], Strain]]
    """Gives each series as a plain array. Most are computed when first asked for."""
    style: SeriesStyle = field(default_factory=SeriesStyle)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def _series(self, name: str) -> Series:
        return self.style.series(self.parts[name](), whitened=name not in IN_STRAIN_UNITS)

    @cached_property
    def waveform(self) -> Series:
        """The stitched waveform in strain units, over `span`, at the rate that came in."""
        return self._series("waveform")

    @cached_property
    def whitened(self) -> Series:
        """The waveform, whitened so that its squares sum to its squared SNR."""
        return self._series("whitened")

    @cached_property
    def whitened_strain(self) -> Series:
        """The analysed stretch, gated and whitened on the same scale."""
        return self._series("whitened_strain")

    @cached_property
    def residual(self) -> Series:
        """The analysed stretch as it came, less the waveform."""
        return self._series("residual")

    @cached_property
    def bands(self) -> Bands:
        """The networks' output in each band."""
        return Bands(*(self._series(f"bands/{band.name}") for band in BANDS))

    @property
    def span(self) -> Span:
        """GPS times of the waveform: 96.5 s before the merger to 1.5 s after, within the data."""
        return self.parts["waveform"]().span

    def write(self, path: PathLike) -> None:
        """Write the result as HDF5, replacing any earlier file only once it is whole."""
        write_result(path, self, {name: part() for name, part in self.parts.items()})

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the one-page summary, save it if a path is given, and return the figure."""
        from pycbc_dlwave.plots import plot_extraction, save_figure

        figure = plot_extraction(self)
        if path is not None:
            save_figure(figure, path, self.provenance.input_files)
        return figure

    def __str__(self) -> str:
        test = (
            f"SNR {self.snr:.1f}, false-alarm probability {self.false_alarm_probability:.2g}, "
            f"reduced chi-squared {self.reduced_chi_squared:.2f}"
        )
        if not self.detected:
            return f"no signal detected, so the waveform is zeros (best candidate: {test})"
        return (
            f"detected: merger at GPS {self.merger_time:.4f}, chirp mass {self.chirp_mass:.4f}, "
            f"{test}"
        )

    def __repr__(self) -> str:
        return f"<Extraction: {self}>"


def read(path: PathLike) -> Extraction:
    """Read a result that `Extraction.write` or ``pycbc_dlwave_extract`` wrote."""
    record, series = read_result(path)
    parts = {name: (lambda strain=strain: strain) for name, strain in series.items()}
    return Extraction(**vars(record), parts=parts)
