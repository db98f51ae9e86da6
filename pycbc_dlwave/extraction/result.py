"""What an extraction from one detector returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Unpack, get_args

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.common.words import chance
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.extraction.output import plot_any, write_any
from pycbc_dlwave.extraction.provenance import Provenance
from pycbc_dlwave.extraction.template_series import (
    EARLY_WAVEFORM,
    LATE_WAVEFORM,
    first_frequency,
    slow_waveform,
    waveform_parts,
)
from pycbc_dlwave.extraction.whole import EARLY, is_whitened, whole_series
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.templates.template import TimeDomainTemplate
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pycbc.types import FrequencySeries

    from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike

TemplateKind = Literal["stitched", "fitted"]
TEMPLATE_KINDS: tuple[str, ...] = get_args(TemplateKind)


class Bands(NamedTuple):
    """The three bands before stitching: whitened, 40,960 samples each, at 512, 2048 and 8192 Hz."""

    early_inspiral: Series
    late_inspiral: Series
    merger: Series


@dataclass(frozen=True, eq=False, repr=False)
class Extraction(PlainData):
    """A waveform extracted from strain, with the finder's verdict and the provenance.

    It is plain data: it pickles, and does not change if its input does. Its series are of the type
    that came in; for files, and from `read`, they are PyCBC's.

    Attributes
    ----------
    detected : bool
        Whether a signal was found. If not, the waveform is zeros.
    snr : float
        Matched-filter SNR of the finder's template; never that of the networks' output.
    false_alarm_probability : float
        Chance of that SNR in Gaussian noise, over the merger times searched.
    reduced_chi_squared : float
        Allen's test in 16 bins; about 1 for a signal of the family.
    merger_time, chirp_mass, effective_distance : float
        GPS arrival time, solar masses in the detector's frame, and Mpc. NaN with no detection.
    strain_scale : float
        The factor by which the strain, and so the waveform, was multiplied. If the strain was
        scaled and the factor was not stated, this and the distance are NaN.
    channel : str
        Of the strain.
    notes : tuple of str
        What a reader of the result should know, in words.
    significance_source : str
        Empty, unless these data are too quiet to be a detection by themselves. It then names the
        network or the scan's trigger whose false-alarm probability this is.
    hardware_injections : tuple of HardwareInjection
        Those that the strain's masks flag at the merger.
    outside_family : bool
        Whether a merger was found whose masses are outside the family's, and so not extracted.
    span : Span
        GPS times of the whole waveform, from the signal's start to 1.5 s after the merger.
    sample_rate : int
        Of the strain and of the waveform, in Hz.
    track : numpy.ndarray
        Seconds from the merger, and the signal's frequency in Hz: (points, 2).
    heterodyne : SummaryData or None
        The data along the template, which is what a fit or a likelihood reads.
    fitted : Fit or None
        The fit that was asked for with the extraction.
    family : Family
        The waveform family of the template.
    provenance : Provenance
        The input, the settings and the software.
    series : mapping
        Each series of the last segment as a plain array with its rate and start, by name. A
        longer signal adds its earlier hours at a low rate, under names that start with ``early/``.
        `whole` joins the two.
    path : pathlib.Path or None
        The file that it was read from or is kept in.

    Examples
    --------
    >>> result = pycbc_dlwave.extract("data.gwf", trigger_time=1400000116)
    >>> round(result.chirp_mass, 2)
    1.19
    >>> last_second = result.waveform.time_slice(result.merger_time - 1, result.merger_time)
    """

    detected: bool
    snr: float
    false_alarm_probability: float
    reduced_chi_squared: float
    merger_time: float
    chirp_mass: float
    effective_distance: float
    strain_scale: float
    channel: str
    notes: tuple[str, ...]
    significance_source: str
    hardware_injections: tuple[HardwareInjection, ...]
    outside_family: bool
    span: Span
    sample_rate: int
    track: np.ndarray
    heterodyne: SummaryData | None
    fitted: Fit | None
    family: Family
    provenance: Provenance
    series: Mapping[str, Strain]
    style: SeriesStyle = field(default_factory=SeriesStyle)
    path: Path | None = None

    def whole(self, name: str) -> Strain:
        """Return a series over all of `span`, with no need of PyCBC or gwpy.

        Parameters
        ----------
        name : {"waveform", "whitened"}
            The waveform in units of strain, or whitened.

        Returns
        -------
        Strain
            Its ``samples``, their ``sample_rate`` in Hz and their GPS ``start_time``.

        Examples
        --------
        >>> samples = result.whole("waveform").samples
        """
        return whole_series(self.series, name)

    def _styled(self, name: str) -> Series:
        return self.style.series(self.series[name], whitened=is_whitened(name))

    def _styled_whole(self, name: str) -> Series:
        # Hours that were just joined belong to no one else, and a copy would take as long again.
        is_new = EARLY + name in self.series
        return self.style.series(self.whole(name), whitened=is_whitened(name), copy=not is_new)

    @cached_property
    def waveform(self) -> Series:
        """The stitched waveform in strain units, over `span`, at the rate that came in."""
        return self._styled_whole("waveform")

    @cached_property
    def whitened(self) -> Series:
        """The waveform, whitened so that its squares sum to its squared SNR."""
        return self._styled_whole("whitened")

    @cached_property
    def whitened_strain(self) -> Series:
        """The last segment, gated and whitened on the same scale."""
        return self._styled("whitened_strain")

    @cached_property
    def residual(self) -> Series:
        """The last segment as it came, less the waveform."""
        return self._styled("residual")

    @cached_property
    def bands(self) -> Bands:
        """The networks' output in each of the paper's bands."""
        return Bands(*(self._styled(f"bands/{name}") for name in Bands._fields))

    def whitened_residual(self, *, early: bool = False) -> Strain:
        """Return the whitened strain less the whitened waveform, outside gates and gaps.

        It is that of the last segment, or of the ``early`` part of a longer signal.
        """
        part = EARLY if early else ""
        data = self.series[part + "whitened_strain"]
        waveform = self.series[part + "whitened"]
        left = data.samples.copy()
        left[data.indices(waveform.span)] -= waveform.samples[waveform.indices(data.span)]
        for hole in self.provenance.gates + self.provenance.gaps:
            left[data.indices(hole)] = 0
        return data.starting_at(0, left)

    def shares_template_with(self, other: "Extraction") -> bool:
        """Say whether the two are detectors of one coherent fit."""
        is_network = bool(self.provenance.network)
        is_alike = self.provenance.network == other.provenance.network
        masses = self.chirp_mass, other.chirp_mass
        return is_network and is_alike and bool(np.isclose(*masses, rtol=1e-9, equal_nan=True))

    def require_scale(self, purpose: str) -> None:
        """Refuse a ``purpose``, such as "a distance", for strain of an unknown scale."""
        if math.isnan(self.strain_scale):
            raise InputError(
                f"the data are not in units of strain, and {purpose} needs their scale; extract "
                "again with strain_scale or --strain-scale, the factor that they were multiplied by"
            )

    def fit(self, approximant: str | None = None) -> Fit:
        """Return the best-fit physical waveform's parameters.

        A detector of a network is fitted to the network's template; `Extractions.fit` uses all
        their data.

        Parameters
        ----------
        approximant : str, optional
            Any aligned-spin model that PyCBC can make on a sequence of frequencies. It defaults to
            that of a stored fit, or else to IMRPhenomD_NRTidal, unless another of the family's
            models fits notably better.

        Returns
        -------
        Fit
            Masses, spins, tides, time and distance, under PyCBC's names.

        Raises
        ------
        InputError
            If no signal was detected.

        Examples
        --------
        >>> fit = result.fit()
        >>> print(fit.mass1, fit.mass2, fit.snr)
        """
        if self.fitted and approximant in (None, self.fitted.approximant):
            return self.fitted
        return self.with_known_distance(self._fit_summary_data(approximant))

    def with_known_distance(self, fit: Fit) -> Fit:
        """Return a fit, less its distance if the strain's scale is unknown."""
        return replace(fit, effective_distance=math.nan) if math.isnan(self.strain_scale) else fit

    def _fit_summary_data(self, approximant: str | None) -> Fit:
        """Fit the summary data. With an unknown scale, the distance is in no known unit."""
        from pycbc_dlwave.templates.fitting import fit_waveform, rescale_fit, without_noise

        summary = self.heterodyne
        if summary is None:
            raise InputError("no signal was detected, so there is no waveform to fit")
        if self.fitted and approximant in (None, self.fitted.approximant):
            return rescale_fit(summary, self.merger_time, self.fitted)
        if approximant not in self._fits:
            guide = without_noise(summary, self.track[-1, 1]) if self.provenance.network else None
            self._fits[approximant] = fit_waveform(
                summary, self.merger_time, self.chirp_mass, approximant, guide
            )
        return self._fits[approximant]

    @cached_property
    def _fits(self) -> dict[str | None, Fit]:
        return {}

    def with_fit(self, approximant: bool | str = True) -> "Extraction":
        """Return the result with a fit stored in it, if it holds a signal.

        Parameters
        ----------
        approximant : bool or str, optional
            True, or a model as for `Extraction.fit`. False stores no fit.

        Returns
        -------
        Extraction
            A copy whose `fitted` is set, and is written to its file.

        Examples
        --------
        >>> result.with_fit().write("fitted.hdf")
        """
        if not approximant or not self.detected:
            return self
        return replace(self, fitted=self.fit(None if approximant is True else approximant))

    def fitted_waveform(self, approximant: str | None = None) -> Series:
        """Return the best-fit physical waveform, on the samples of `waveform`.

        Parameters
        ----------
        approximant : str, optional
            As for `Extraction.fit`.

        Returns
        -------
        TimeSeries
            In the units of the strain.

        Examples
        --------
        >>> difference = result.waveform - result.fitted_waveform()
        """
        whole = whole_series(self._fitted_parts(approximant), LATE_WAVEFORM)
        return self.style.series(whole, copy=False)

    @property
    def _silent_below(self) -> float:
        start = self.span.start - self.merger_time
        return first_frequency(self.track, start, self.provenance.frequency_band.low)

    def _fitted_parts(self, approximant: str | None) -> dict[str, Strain]:
        from pycbc_dlwave.templates.synthesis import fitted_samples

        if math.isnan(self.strain_scale):
            fit = self._fit_summary_data(approximant)
        else:
            fit = self.fit(approximant)
            fit = replace(fit, effective_distance=fit.effective_distance / self.strain_scale)
        parts = {
            name: fitted_samples(fit, like, self._silent_below)
            for name, like in waveform_parts(self.series).items()
        }
        first = EARLY_WAVEFORM if EARLY_WAVEFORM in parts else LATE_WAVEFORM
        return parts | {first: soft_start(parts[first])}

    def as_template(
        self, kind: str = "stitched", approximant: str | None = None
    ) -> TimeDomainTemplate:
        """Return the ``stitched`` or ``fitted`` waveform as arrays, with the merger at zero."""
        if kind not in TEMPLATE_KINDS:
            raise InputError(f"the template is {kind!r}; choose from {', '.join(TEMPLATE_KINDS)}")
        if not self.detected:
            raise InputError("no signal was detected, so there is no template")
        parts = self._fitted_parts(approximant) if kind == "fitted" else waveform_parts(self.series)
        event = self.fit(approximant) if kind == "fitted" else self
        parts = {
            name: replace(part, start_time=part.start_time - event.merger_time)
            for name, part in parts.items()
        }
        return TimeDomainTemplate(
            strain=parts[LATE_WAVEFORM],
            to_one_megaparsec=event.effective_distance / self.strain_scale,
            track=self.track,
            slow=slow_waveform(parts),
            silent_below=self._silent_below,
        )

    def template(
        self,
        delta_f: float,
        length: int,
        kind: TemplateKind = "stitched",
        approximant: str | None = None,
    ) -> "FrequencySeries":
        """Return the waveform as a template for ``pycbc.filter.matched_filter``.

        Its merger is at time zero, and it keeps the amplitude that was extracted. It is the whole
        waveform, or as much of its end as ``1 / delta_f`` holds. A ``stitched`` template overstates
        the SNR of the very data that it came from; `matched_filter` allows for that.

        Parameters
        ----------
        delta_f, length : float, int
            The spacing in Hz and the length of the data's frequency series.
        kind : {"stitched", "fitted"}, optional
            The networks' ``stitched`` waveform, or the ``fitted`` physical one.
        approximant : str, optional
            As for `fit`.

        Returns
        -------
        pycbc.types.FrequencySeries
            The continuous Fourier transform, in strain per Hz, from 0 Hz.

        Examples
        --------
        >>> data = strain.to_pycbc().to_frequencyseries()
        >>> template = result.template(data.delta_f, len(data))
        """
        from pycbc.types import FrequencySeries

        spectrum = self.as_template(kind, approximant).spectrum(float(delta_f), length)
        return FrequencySeries(spectrum, delta_f, epoch=0, copy=False)

    def matched_filter(
        self,
        strain: "StrainLike",
        psd: "PsdLike | None" = None,
        kind: TemplateKind | None = None,
        *,
        channel: str | None = None,
        **options: Unpack["AnalysisOptions"],
    ) -> Series:
        """Return the complex SNR of other strain, for a merger at each of its samples.

        Parameters
        ----------
        strain, psd, channel, options
            As for `extract`. The strain is conditioned and gated as it is there, and all of it
            that the whole template reaches is filtered.
        kind : {"stitched", "fitted"}, optional
            By default ``stitched``; but ``fitted`` if the strain holds the noise that the waveform
            was extracted from, which the networks have partly fitted.

        Returns
        -------
        TimeSeries
            The SNR at GPS merger times, of the type and at the rate of ``strain``.

        Examples
        --------
        >>> snr = results["H1"].matched_filter(livingston)
        >>> peak = abs(snr).max()
        """
        from pycbc_dlwave.detection.options import make_settings
        from pycbc_dlwave.io.strain_files import as_source
        from pycbc_dlwave.templates.filtering import shares_noise, snr_series

        source, style = as_source(strain, channel)
        options.setdefault("family", self.family)
        settings = make_settings(source.detector, psd, **options)
        if kind is None:
            is_same = self.detected and shares_noise(self.whitened_residual(), source, settings)
            kind = "fitted" if is_same else "stitched"
        return style.series(snr_series(self.as_template(kind), source, settings), whitened=True)

    def write(self, path: PathLike) -> None:
        """Write the result, replacing any earlier file only once the new one is whole.

        Parameters
        ----------
        path : str or Path
            A name that ends in ``.gwf`` gets a frame of the waveform and the residual over the last
            segment. Any other gets the whole result, as HDF5.

        Examples
        --------
        >>> result.write("copy.hdf")
        """
        write_any(path, self)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the data, the waveform and the residual on one page.

        Parameters
        ----------
        path : str or Path, optional
            Where to save it, as .png, .pdf or .svg.

        Returns
        -------
        matplotlib.figure.Figure
            The plot.

        Examples
        --------
        >>> figure = result.plot("event.png")
        """
        return plot_any(path, self)

    def __str__(self) -> str:
        test = (
            f"SNR {self.snr:.1f}, false-alarm probability {chance(self.false_alarm_probability)}, "
            f"reduced chi-squared {self.reduced_chi_squared:.2f}"
        )
        signal = f"merger at GPS {self.merger_time:.4f}, chirp mass {self.chirp_mass:.4f}"
        if self.significance_source:
            line = f"detected on the significance of {self.significance_source}: {signal}, {test}"
        elif self.detected:
            line = f"detected: {signal}, {test}"
        elif self.outside_family:
            lightest, heaviest = self.family.mass_range
            line = (
                f"a merger is there, but not of stars of {lightest:g} to {heaviest:g} solar "
                "masses, so the waveform is zeros"
            )
        else:
            line = f"no signal detected, so the waveform is zeros (best candidate: {test})"
        return f"{line}; at a flagged hardware injection" if self.hardware_injections else line

    def __repr__(self) -> str:
        return f"<Extraction: {self}>"
