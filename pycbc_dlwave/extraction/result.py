"""What an extraction returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.extraction.file import IN_STRAIN_UNITS, Record, read_result, write_result
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.simulation.population import APPROXIMANT
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.templates.template import TimeDomainTemplate
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain, detector_of

TEMPLATE_KINDS = ("stitched", "fitted")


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
    path: Path | None = None
    """The file that it was read from, if any."""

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

    def fit(self, approximant: str | None = None) -> Fit:
        """Return the best-fit physical waveform's parameters.

        ``approximant`` is any aligned-spin model that PyCBC can make on a sequence of
        frequencies. It defaults to that of a stored fit, or else to IMRPhenomD_NRTidal.
        """
        if self.heterodyne is None:
            raise InputError("no signal was detected, so there is no waveform to fit")
        if self.fitted and approximant in (None, self.fitted.approximant):
            return self.fitted
        name = approximant or APPROXIMANT
        if name not in self._fits:
            from pycbc_dlwave.templates.fitting import fit_waveform

            self._fits[name] = fit_waveform(
                self.heterodyne, self.merger_time, self.chirp_mass, name
            )
        return self._fits[name]

    @cached_property
    def _fits(self) -> dict[str, Fit]:
        return {}

    def with_fit(self, approximant: bool | str = True) -> "Extraction":
        """Return the result with a fit stored in it, if it holds a signal."""
        if not approximant or not self.detected:
            return self
        return replace(self, fitted=self.fit(APPROXIMANT if approximant is True else approximant))

    def fitted_waveform(self, approximant: str | None = None) -> Series:
        """Return the best-fit physical waveform, on the samples of `waveform`."""
        return self.style.series(self._fitted_strain(approximant))

    def _fitted_strain(self, approximant: str | None) -> Strain:
        from pycbc_dlwave.templates.fitting import fitted_waveform

        fitted = fitted_waveform(self.fit(approximant), self.parts["waveform"]())
        return fitted.starting_at(0, fitted.samples * self.strain_scale)

    def as_template(
        self, kind: str = "stitched", approximant: str | None = None
    ) -> TimeDomainTemplate:
        """Return the ``stitched`` or ``fitted`` waveform as arrays, with the merger at zero."""
        if kind not in TEMPLATE_KINDS:
            raise InputError(f"the template is {kind!r}; choose from {', '.join(TEMPLATE_KINDS)}")
        if not self.detected:
            raise InputError("no signal was detected, so there is no template")
        strain = self._fitted_strain(approximant) if kind == "fitted" else self.parts["waveform"]()
        event = self.fit(approximant) if kind == "fitted" else self
        strain = replace(strain, start_time=strain.start_time - event.merger_time)
        return TimeDomainTemplate(strain, event.effective_distance / self.strain_scale, self.track)

    def template(
        self, delta_f: float, length: int, kind: str = "stitched", approximant: str | None = None
    ) -> Any:
        """Return a PyCBC ``FrequencySeries`` for ``pycbc.filter.matched_filter``.

        Its merger is at time zero, and it keeps the amplitude that was extracted. Give the
        ``delta_f`` and the length of the data's frequency series. A ``stitched`` template
        overstates the SNR of the very data that it came from; `matched_filter` allows for that.
        """
        from pycbc.types import FrequencySeries

        spectrum = self.as_template(kind, approximant).spectrum(float(delta_f), length)
        return FrequencySeries(spectrum, delta_f, epoch=0, copy=False)

    def matched_filter(
        self,
        strain: Any,
        psd: Any = None,
        kind: str | None = None,
        *,
        channel: str | None = None,
        **options: Any,
    ) -> Series:
        """Return the complex SNR of other strain, for a merger at each of its samples.

        ``strain``, ``psd``, ``channel`` and the options are those of `extract`, and the strain
        is conditioned and gated as it is there. ``kind`` defaults to ``stitched``; but if the
        strain holds the noise that the waveform was extracted from, which the networks have
        partly fitted, it defaults to ``fitted``.
        """
        from pycbc_dlwave.detection.options import make_settings
        from pycbc_dlwave.io.strain_files import as_source
        from pycbc_dlwave.templates.filtering import shares_noise, snr_series

        source, style = as_source(strain, channel)
        settings = make_settings(source.detector, psd=psd, **options)
        if kind is None:
            same = self.detected and shares_noise(self.whitened_residual(), source, settings)
            kind = "fitted" if same else "stitched"
        return style.series(snr_series(self.as_template(kind), source, settings), whitened=True)

    def whitened_residual(self) -> Strain:
        """Return the whitened strain less the whitened waveform, outside gates and gaps."""
        data, waveform = self.parts["whitened_strain"](), self.parts["whitened"]()
        left = data.samples.copy()
        left[data.indices(waveform.span)] -= waveform.samples
        for hole in self.provenance.gates + self.provenance.gaps:
            left[data.indices(hole)] = 0
        return data.starting_at(0, left)

    def write(self, path: PathLike) -> None:
        """Write the result, replacing any earlier file only once the new one is whole.

        A name that ends in ``.gwf`` gets a frame of the waveform and the residual. Any other
        gets the whole result, as HDF5.
        """
        if Path(path).suffix != ".gwf":
            write_result(path, self, {name: part() for name, part in self.parts.items()})
            return
        from pycbc_dlwave.io.frames import write_frame

        residual, waveform = self.parts["residual"](), self.parts["waveform"]()
        padded = np.zeros(len(residual.samples))
        padded[residual.indices(waveform.span)] = waveform.samples
        prefix = f"{detector_of(self.channel) or UNKNOWN_DETECTOR}:DLWAVE"
        channels = {
            f"{prefix}_WAVEFORM": residual.starting_at(0, padded),
            f"{prefix}_RESIDUAL": residual,
        }
        write_frame(path, channels, self.provenance.input_files)

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the one-page summary, save it if a path is given, and return the figure."""
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.extraction.plot import plot_extraction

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


class Extractions(dict[str, Extraction]):
    """The results for a ``TimeSeriesDict``, under the same keys."""

    def _gather(self, name: str) -> Any:
        series = {key: getattr(result, name) for key, result in self.items()}
        if all(result.style.library == "gwpy" for result in self.values()):
            from gwpy.timeseries import TimeSeriesDict

            return TimeSeriesDict(series)
        return series

    @property
    def waveform(self) -> Any:
        """Every detector's waveform, as a ``TimeSeriesDict`` if gwpy series came in."""
        return self._gather("waveform")

    @property
    def residual(self) -> Any:
        """Every detector's residual, in the same form."""
        return self._gather("residual")


def read_lazily(path: PathLike) -> Extraction:
    """Open a result, leaving its series in the file until they are asked for."""
    record, parts = read_result(path)
    return Extraction(**vars(record), parts=parts, path=Path(path).absolute())


def read(path: PathLike) -> Extraction:
    """Read a result that `Extraction.write` or ``pycbc_dlwave_extract`` wrote."""
    result = read_lazily(path)
    return replace(
        result, parts={name: partial(replace, part()) for name, part in result.parts.items()}
    )
