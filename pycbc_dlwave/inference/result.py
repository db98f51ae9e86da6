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
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Source
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INTRINSIC = ("mchirp", "q", "spin1z", "spin2z", "lambda1", "lambda2")
"""With the merger time and the distance, these are the parameters that vary."""
SHOWN = {"mchirp": 5, "q": 3, "chi_eff": 3, "lambda_tilde": 0, "tc": 4, "distance": 3}
"""The parameters that one detector measures, which are printed to so many decimals, and plotted."""
BAND_DRAWS = 200
BAND_BLOCKS = 16
"""Quantiles copy their input, so they are taken over a part of the times at once."""


def distance_name(strain_scale: float) -> str:
    """Return the name of the samples that hold the amplitude. With no scale it is no distance."""
    return "distance_over_scale" if math.isnan(strain_scale) else "distance"


class WaveformBand(NamedTuple):
    """At each time, the median of the posterior's waveforms and a central interval round it."""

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
        Equally weighted, under PyCBC's names; the ``point`` method gives one. ``distance`` is the
        effective distance in Mpc, and ``tc`` the GPS time of the merger at the detector. Strain of
        an unknown scale gives ``distance_over_scale`` in place of ``distance``.
    method : str
        ``flow``, ``bayesian`` or ``point``.
    prior : dict
        Each star's ranges, and the range of the distance.
    efficiency, effective_samples : float
        Effective samples over all the draws made, and their number. NaN for the quick methods.
    log_evidence, log_evidence_error : float
        Of a signal against Gaussian noise. NaN for the quick methods.
    snr : float
        Matched-filter SNR of the finder's template.
    channel : str
        Of the strain.
    notes : tuple of str
        What a reader of the posterior should know, in words.
    heterodyne : SummaryData
        The data along the finder's template, which is all that the likelihood read.
    reference_time : float
        GPS time of that template's merger.
    span : Span
        GPS times of `waveform_band`.
    sample_rate : int
        Of the strain, in Hz.
    strain_scale : float
        The factor by which the strain was multiplied; NaN if it was scaled by an unknown one.
    provenance : dict
        The input, the settings, the model and the software.
    """

    samples: dict[str, np.ndarray]
    method: str
    prior: dict[str, list[float]]
    snr: float
    channel: str
    notes: tuple[str, ...]
    heterodyne: SummaryData
    reference_time: float
    span: Span
    sample_rate: int
    strain_scale: float
    provenance: dict[str, Any]
    efficiency: float = math.nan
    effective_samples: float = math.nan
    log_evidence: float = math.nan
    log_evidence_error: float = math.nan
    style: SeriesStyle = field(default_factory=SeriesStyle)

    @property
    def median(self) -> dict[str, float]:
        """Each parameter's median, or the ``point`` method's answer."""
        return {name: float(np.median(column)) for name, column in self.samples.items()}

    @property
    def _shown(self) -> list[str]:
        return [name for name in SHOWN if name in self.samples]

    def interval(self, name: str, probability: float = 0.9) -> tuple[float, float]:
        """Return a parameter's central credible interval.

        Parameters
        ----------
        name
            A key of `samples`.
        probability
            The share of the posterior that it holds, between 0 and 1.

        Raises
        ------
        InputError
            If there is no such parameter, or the method was ``point``.
        """
        if self.method == "point":
            raise InputError("the point method gives no errors; use the flow or bayesian method")
        if name == "distance" and name not in self.samples:
            raise InputError(
                "the data are not in units of strain, and a distance needs their scale; estimate "
                "again with strain_scale or --strain-scale, the factor that they were multiplied by"
            )
        if name not in self.samples:
            raise InputError(f"there is no parameter {name}; choose from {', '.join(self.samples)}")
        low, _, high = np.quantile(self.samples[name], _quantiles(probability)).tolist()
        return low, high

    def waveform_band(self, probability: float = 0.9, seconds: float | None = None) -> WaveformBand:
        """Return the band that holds a share of the posterior's waveforms at each time.

        Parameters
        ----------
        probability
            That share, between 0 and 1.
        seconds
            The band starts this long before the merger. By default it covers all of `span`.

        Returns
        -------
        WaveformBand
            Three series, of the type and in the units of the strain that came in.

        Raises
        ------
        InputError
            If the method was not ``flow``.
        """
        return WaveformBand(*map(self.style.series, self.band_strains(probability, seconds)))

    def band_strains(self, probability: float, seconds: float | None) -> list[Strain]:
        """Return `waveform_band` as plain arrays."""
        from pycbc_dlwave.templates.fitting import fitted_waveform

        if self.method != "flow":
            raise InputError(
                f"the {self.method} method's parameters are not in phase with the data, so they "
                "give no waveform; use the flow method"
            )
        if seconds is not None and not seconds > 0:
            raise InputError(f"seconds is {seconds}; give a positive number, or none for them all")
        quantiles = _quantiles(probability)
        size = round(self.span.duration * self.sample_rate)
        whole = Strain(np.zeros(size), self.sample_rate, self.span.start)
        start = max(self.reference_time - (seconds or math.inf), self.span.start)
        kept = whole.indices(Span(start, self.span.end))

        rng = np.random.default_rng(0)
        count = min(BAND_DRAWS, len(self.samples["tc"]))
        waveforms = np.empty((count, kept.stop - kept.start), np.float32)
        for index in range(count):
            waveforms[index] = fitted_waveform(self._as_fit(index, rng), whole).samples[kept]
        blocks = np.array_split(waveforms, BAND_BLOCKS, axis=1)
        rows = np.hstack([np.quantile(block, quantiles, axis=0) for block in blocks])
        scale = 1.0 if math.isnan(self.strain_scale) else self.strain_scale
        return [whole.starting_at(kept.start, row * scale) for row in rows]

    def _as_fit(self, index: int, rng: np.random.Generator) -> Fit:
        """Return one sample, with a constant phase drawn for it."""
        from pycbc_dlwave.templates.fitting import draw_phase

        stars = {name: self.samples[name][index].item() for name in PARAMETERS}
        time = self.samples["tc"][index]
        distance = self.samples[distance_name(self.strain_scale)][index]
        delay = time - self.reference_time
        return Fit(
            approximant=APPROXIMANT,
            **stars,
            merger_time=time,
            effective_distance=distance,
            phase=draw_phase(self.heterodyne, Source(**stars), delay, distance, rng),
            snr=self.snr,
        )

    def write(self, path: PathLike) -> None:
        """Write a file that `read` and ``pycbc_inference_plot_posterior`` open.

        Parameters
        ----------
        path
            Of the HDF5 file. Any earlier file is replaced only once the new one is whole.
        """
        from pycbc_dlwave.inference.file import write_posterior

        write_posterior(path, self)

    def plot(
        self, path: PathLike | None = None, parameters: Sequence[str] | None = None
    ) -> "Figure":
        """Draw a corner plot with the waveform's band, and return the figure.

        Parameters
        ----------
        path
            Where to save it, as .png, .pdf or .svg.
        parameters
            Keys of `samples`. By default, those that are printed.
        """
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.inference.plot import plot_posterior

        figure = plot_posterior(self, parameters or self._shown)
        if path is not None:
            save_figure(figure, path, self.provenance["input_files"])
        return figure

    def __str__(self) -> str:
        title = f"SNR {self.snr:.1f}, by the {self.method} method"
        if self.method == "flow":
            title += (
                f": {self.effective_samples:.0f} effective samples at an efficiency of "
                f"{self.efficiency:.0%}; log evidence {self.log_evidence:.2f}"
            )
        lines = [title]
        for name in self._shown:
            layout = f".{SHOWN[name]}f"
            line = f"  {name:13}{np.median(self.samples[name]):{layout}}"
            if self.method != "point":
                low, high = self.interval(name)
                line += f"  (90%: {low:{layout}} to {high:{layout}})"
            lines.append(line)
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Posterior: {self}>"


def _quantiles(probability: float) -> np.ndarray:
    """Return the quantiles of a central interval's two ends, with the median between them."""
    if not 0 < probability < 1:
        raise InputError(f"the probability is {probability}; it must lie between 0 and 1")
    return 0.5 + np.array([-0.5, 0, 0.5]) * probability
