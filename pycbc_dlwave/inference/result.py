"""What an estimate returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.inference.sky_map import SkyMap
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CLASSES = ("BNS", "NSBH", "BBH")
"""Binaries of two neutron stars, of one, and of none."""
SHOWN = {
    "mchirp": 5,
    "q": 3,
    "chi_eff": 3,
    "lambda_tilde": 0,
    "eccentricity": 4,
    "distance": 1,
    "effective_distance": 1,
    "inclination": 2,
    "redshift": 4,
    "srcmass1": 3,
    "srcmass2": 3,
    "tc": 4,
}
"""The parameters that are printed, each to so many decimals."""
PLOTTED = ("mchirp", "q", "chi_eff", "lambda_tilde", "eccentricity", "distance", "inclination")
PLOTTED_WITH_NO_PLACE = ("tc", "effective_distance")


class WaveformBand(NamedTuple):
    """At each time, the median of the posterior's waveforms and a central interval round it.

    Attributes
    ----------
    lower, median, upper : TimeSeries
        In the units of the strain.

    Examples
    --------
    >>> lower, median, upper = posterior.waveform_band(0.9, seconds=1)
    """

    lower: Series
    median: Series
    upper: Series


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(PlainData):
    """A source's parameters, with the quality of their sampling and the provenance.

    It is plain data: it pickles, and does not change if its input does.

    Attributes
    ----------
    samples : dict of numpy.ndarray
        Equally weighted, under PyCBC's names; the ``point`` method gives one. Masses are in solar
        masses, distances in Mpc and angles in radians. ``tc`` is the GPS time at the geocentre.
        Strain that names no detector gives no place on the sky, only an ``effective_distance``,
        and its ``tc`` is the arrival there. Strain of an unknown scale gives
        ``distance_over_scale`` instead.
    method : str
        ``flow``, ``bayesian`` or ``point``.
    prior : dict
        Each parameter's range.
    approximant : str
        The waveform model.
    class_probabilities : dict
        Of two neutron stars (``BNS``), one (``NSBH``) and none (``BBH``).
    eccentric_log_odds : float
        The log Bayes factor of an eccentric orbit over a circular one. Above 3, `samples` has the
        ``eccentricity``.
    sky_map : SkyMap or None
        There is none if the strain names no detector, or the sky position was fixed.
    efficiency, effective_samples : float
        Effective samples over all the weighted draws, and their number. NaN for the quick methods.
    log_evidence, log_evidence_error : float
        Of a signal against Gaussian noise. NaN for the quick methods, and for an unknown scale.
    snr : float
        Matched-filter SNR of the finder's template, in all the detectors.
    notes : tuple of str
        What a reader of the posterior should know, in words.
    observations : tuple of Observation
        Each detector's data along the finder's template, which is all that the likelihood read.
        The loudest is first, and `channel`, `heterodyne`, `reference_time`, `span`, `sample_rate`
        and `strain_scale` are its own.
    provenance : dict
        The input, the settings, any model and the software.

    Examples
    --------
    >>> posterior = pycbc_dlwave.read("posterior.hdf")
    >>> print(posterior.median["mchirp"], posterior.samples["distance"].std())
    """

    samples: dict[str, np.ndarray]
    method: str
    prior: dict[str, list[float]]
    approximant: str
    snr: float
    notes: tuple[str, ...]
    observations: tuple[Observation, ...]
    provenance: dict[str, Any]
    class_probabilities: dict[str, float] = field(default_factory=dict)
    eccentric_log_odds: float = math.nan
    sky_map: SkyMap | None = None
    efficiency: float = math.nan
    effective_samples: float = math.nan
    log_evidence: float = math.nan
    log_evidence_error: float = math.nan
    style: SeriesStyle = field(default_factory=SeriesStyle)

    @property
    def channel(self) -> str:
        """Of the loudest detector's strain."""
        return self.observations[0].channel

    @property
    def heterodyne(self) -> SummaryData:
        """The loudest detector's data along the finder's template."""
        return self.observations[0].summary

    @property
    def reference_time(self) -> float:
        """GPS time of that template's merger there."""
        return self.observations[0].merger_time

    @property
    def span(self) -> Span:
        """GPS times of the loudest detector's `waveform_band`."""
        return self.observations[0].span

    @property
    def sample_rate(self) -> int:
        """Of its strain, in Hz."""
        return self.observations[0].sample_rate

    @property
    def strain_scale(self) -> float:
        """The factor by which its strain was multiplied; NaN if that is unknown."""
        return self.observations[0].strain_scale

    @property
    def median(self) -> dict[str, float]:
        """Each parameter's median, or the ``point`` method's answer."""
        return {name: float(np.median(column)) for name, column in self.samples.items()}

    def interval(self, name: str, probability: float = 0.9) -> tuple[float, float]:
        """Return a parameter's central credible interval.

        Parameters
        ----------
        name : str
            A key of `samples`.
        probability : float, optional
            The share of the posterior that it holds, between 0 and 1.

        Returns
        -------
        tuple of float
            Its two ends, in the parameter's units.

        Raises
        ------
        InputError
            If there is no such parameter, or the method was ``point``.

        Examples
        --------
        >>> near, far = posterior.interval("distance", 0.9)
        """
        if self.method == "point":
            raise InputError("the point method gives no errors; use the flow or bayesian method")
        self._require(name)
        low, _, high = np.quantile(self.samples[name], _quantiles(probability)).tolist()
        return low, high

    def _require(self, name: str) -> None:
        if name in self.samples:
            return
        if name.endswith("distance") and math.isnan(self.strain_scale):
            raise InputError(
                "the data are not in units of strain, and a distance needs their scale; estimate "
                "again with strain_scale or --strain-scale, the factor that they were multiplied by"
            )
        raise InputError(f"there is no parameter {name}; choose from {', '.join(self.samples)}")

    def require_sky_map(self) -> SkyMap:
        """Return `sky_map`, or raise `InputError` with the reason that there is none."""
        if self.sky_map is not None:
            return self.sky_map
        if "ra" in self.samples:
            raise InputError("there is no sky map, because the sky position was fixed")
        raise InputError(
            "there is no sky map, because that needs strain of a known scale that names its "
            "detector, as in H1:FILE; estimate again from such strain"
        )

    def sky_area(self, probability: float = 0.9) -> float:
        """Return the least area of the sky that holds a probability.

        Parameters
        ----------
        probability : float, optional
            Between 0 and 1.

        Returns
        -------
        float
            In square degrees.

        Raises
        ------
        InputError
            If there is no sky map.

        Examples
        --------
        >>> area = posterior.sky_area(0.9)
        """
        _quantiles(probability)
        return self.require_sky_map().area(probability)

    def write_sky_map(self, path: PathLike) -> None:
        """Write a multi-order FITS sky map with distances, which ``ligo.skymap`` reads.

        Parameters
        ----------
        path : str or Path
            Its name ends in ``.fits`` or ``.fits.gz``.

        Raises
        ------
        InputError
            If there is no sky map.

        Examples
        --------
        >>> posterior.write_sky_map("event.multiorder.fits")
        """
        detectors = [each.detector for each in self.observations]
        inputs = self.provenance["input_files"]
        self.require_sky_map().write_for(path, detectors, self.median["tc"], inputs)

    def waveform_band(
        self, probability: float = 0.9, seconds: float | None = None, detector: str | None = None
    ) -> WaveformBand:
        """Return the band that holds a share of the posterior's waveforms at each time.

        Parameters
        ----------
        probability : float, optional
            That share, between 0 and 1.
        seconds : float, optional
            The band starts this long before the merger. By default, and at most, that is 96.5 s.
        detector : str, optional
            By default, the loudest.

        Returns
        -------
        WaveformBand
            Three series, of the type and in the units of the strain that came in.

        Raises
        ------
        InputError
            If the method was not ``flow``.

        Examples
        --------
        >>> band = posterior.waveform_band(0.9, seconds=1, detector="L1")
        """
        strains = self.band_strains(probability, seconds, detector)
        return WaveformBand(*map(self.style.series, strains))

    def band_strains(
        self, probability: float, seconds: float | None, detector: str | None = None
    ) -> list[Strain]:
        """Return `waveform_band` as plain arrays."""
        from pycbc_dlwave.inference.approximants import load_approximant
        from pycbc_dlwave.inference.band import band_strains

        if self.method != "flow":
            raise InputError(
                f"the {self.method} method's parameters are not in phase with the data, so they "
                "give no waveform; use the flow method"
            )
        if seconds is not None and not seconds > 0:
            raise InputError(f"seconds is {seconds}; give a positive number, or none for them all")
        by_name = {each.detector: each for each in self.observations}
        if detector and detector not in by_name:
            names = ", ".join(filter(None, by_name)) or "strain that names no detector"
            raise InputError(f"there is no detector {detector}; the posterior is of {names}")
        observation = by_name[detector] if detector else self.observations[0]
        start = max(observation.merger_time - (seconds or math.inf), observation.span.start)
        model = load_approximant(self.approximant)
        return band_strains(self.samples, observation, model, start, _quantiles(probability))

    def write(self, path: PathLike) -> None:
        """Write a file that `read`, PyCBC's inference tools and PESummary open.

        Parameters
        ----------
        path : str or Path
            Of the HDF5 file. Any earlier file is replaced only once the new one is whole.

        Examples
        --------
        >>> posterior.write("copy.hdf")
        """
        from pycbc_dlwave.inference.file import write_posterior

        write_posterior(path, self)

    def plot(
        self, path: PathLike | None = None, parameters: Sequence[str] | None = None
    ) -> "Figure":
        """Draw a corner plot.

        Parameters
        ----------
        path : str or Path, optional
            Where to save it, as .png, .pdf or .svg.
        parameters : list of str, optional
            Keys of `samples`. By default, the masses, spin, tides, distance and inclination.

        Returns
        -------
        matplotlib.figure.Figure
            The plot.

        Examples
        --------
        >>> figure = posterior.plot("corner.png", ["mchirp", "q", "distance"])
        """
        from pycbc_dlwave.inference.plot import plot_corner

        if parameters is None:
            usual = PLOTTED if "ra" in self.samples else PLOTTED + PLOTTED_WITH_NO_PLACE
            parameters = [name for name in usual if name in self.samples]
            parameters = [name for name in parameters if np.ptp(self.samples[name])] or parameters
        for name in parameters:
            self.interval(name)
        if len(self.samples["tc"]) < len(parameters):
            raise InputError("there are too few samples to plot; estimate again with more")
        return self._saved(plot_corner(self, parameters), path)

    def plot_sky(self, path: PathLike | None = None) -> "Figure":
        """Draw the sky map's 50% and 90% regions.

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
        >>> figure = posterior.plot_sky("sky.png")
        """
        from pycbc_dlwave.inference.plot import plot_sky

        return self._saved(plot_sky(self, self.require_sky_map()), path)

    def plot_waveform(self, path: PathLike | None = None) -> "Figure":
        """Draw each detector's 90% band of waveforms.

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
        >>> figure = posterior.plot_waveform("band.png")
        """
        from pycbc_dlwave.inference.plot import plot_bands

        return self._saved(plot_bands(self), path)

    def _saved(self, figure: "Figure", path: PathLike | None) -> "Figure":
        from pycbc_dlwave.common.plotting import save_figure

        if path is not None:
            save_figure(figure, path, self.provenance["input_files"])
        return figure

    def __str__(self) -> str:
        title = f"SNR {self.snr:.1f}, by the {self.method} method with {self.approximant}"
        if self.method == "flow":
            title += (
                f": {self.effective_samples:.0f} effective samples at an efficiency of "
                f"{self.efficiency:.0%}"
            )
        if not math.isnan(self.log_evidence):
            title += f"; log evidence {self.log_evidence:.2f}"
        lines = [title]
        for name in filter(self.samples.__contains__, SHOWN):
            layout = f".{SHOWN[name]}f"
            line = f"  {name:20}{np.median(self.samples[name]):{layout}}"
            if self.method != "point":
                low, high = self.interval(name)
                line += f"  (90%: {low:{layout}} to {high:{layout}})"
            lines.append(line)
        if self.sky_map is not None:
            lines.append(f"  {'90% sky area':20}{self.sky_area():.1f} square degrees")
        if self.class_probabilities:
            shares = (f"{name} {share:.1%}" for name, share in self.class_probabilities.items())
            lines.append(f"  {'probabilities':20}{', '.join(shares)}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Posterior: {self}>"


def _quantiles(probability: float) -> np.ndarray:
    """Return the quantiles of a central interval's two ends, with the median between them."""
    if not 0 < probability < 1:
        raise InputError(f"the probability is {probability}; it must lie between 0 and 1")
    return 0.5 + np.array([-0.5, 0, 0.5]) * probability
