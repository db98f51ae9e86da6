"""What an estimate returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.inference.file import Record, write_posterior
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Source
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

SHOWN = ("mchirp", "q", "chi_eff", "lambda_tilde", "tc", "distance")
"""The parameters that one detector measures, which are printed and plotted."""
BAND_DRAWS = 200
BAND_BLOCKS = 16


class WaveformBand(NamedTuple):
    """At each time, the median of the posterior's waveforms and a central interval round it."""

    lower: Series
    median: Series
    upper: Series


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Record):
    """A source's parameters, with the quality of their sampling and the provenance."""

    style: SeriesStyle = field(default_factory=SeriesStyle)

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def median(self) -> dict[str, float]:
        """Each parameter's median, or the ``point`` method's answer."""
        return {name: float(np.median(column)) for name, column in self.samples.items()}

    def interval(self, name: str, probability: float = 0.9) -> tuple[float, float]:
        """Return a parameter's central credible interval."""
        if self.method == "point":
            raise InputError("the point method gives no errors; use the flow or bayesian method")
        if name not in self.samples:
            raise InputError(f"there is no parameter {name}; choose from {', '.join(self.samples)}")
        low, high = np.quantile(self.samples[name], _quantiles(probability)[::2]).tolist()
        return low, high

    def band_strains(self, probability: float, seconds: float | None) -> list[Strain]:
        """Return `waveform_band` as plain arrays."""
        from pycbc_dlwave.templates.fitting import drawn_phase, fitted_waveform

        if self.method != "flow":
            raise InputError(
                f"the {self.method} method's parameters are not in phase with the data, so they "
                "give no waveform; use the flow method"
            )
        if seconds is not None and not seconds > 0:
            raise InputError(f"seconds is {seconds}; give a positive number, or none for them all")
        size = round(self.span.duration * self.sample_rate)
        whole = Strain(np.zeros(size), self.sample_rate, self.span.start)
        start = self.reference_time - seconds if seconds else self.span.start
        kept = whole.indices(Span(start, self.span.end))
        quantiles, rng = _quantiles(probability), np.random.default_rng(0)
        count = min(BAND_DRAWS, len(self.samples["tc"]))
        waveforms = np.empty((count, kept.stop - kept.start), np.float32)
        for index, row in enumerate(waveforms):
            stars = {name: self.samples[name][index].item() for name in PARAMETERS}
            time, distance = self.samples["tc"][index], self.samples["distance"][index]
            delay = time - self.reference_time
            phase = drawn_phase(self.heterodyne, Source(**stars), delay, distance, rng)
            fit = Fit(
                APPROXIMANT,
                **stars,
                merger_time=time,
                effective_distance=distance,
                phase=phase,
                snr=self.snr,
            )
            row[:] = fitted_waveform(fit, whole).samples[kept]
        blocks = np.array_split(waveforms, BAND_BLOCKS, axis=1)
        rows = np.hstack([np.quantile(block, quantiles, axis=0) for block in blocks])
        return [whole.starting_at(kept.start, row * self.strain_scale) for row in rows]

    def waveform_band(self, probability: float = 0.9, seconds: float | None = None) -> WaveformBand:
        """Return the band that holds that share of the posterior's waveforms, in strain.

        It runs from ``seconds`` before the merger, or over all of an extraction's span.
        """
        return WaveformBand(*map(self.style.series, self.band_strains(probability, seconds)))

    def write(self, path: PathLike) -> None:
        """Write a file that `read` and ``pycbc_inference_plot_posterior`` open."""
        write_posterior(path, self, APPROXIMANT)

    def plot(self, path: PathLike | None = None, parameters: tuple[str, ...] = SHOWN) -> Any:
        """Draw a corner plot with the waveform's band, save it if asked, and return the figure."""
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.inference.plot import plot_posterior

        figure = plot_posterior(self, parameters)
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
        lines, medians = [title], self.median
        for name in SHOWN:
            layout = {"mchirp": ".5f", "tc": ".4f", "lambda_tilde": ".0f"}.get(name, ".3f")
            lines.append(f"  {name:13}{medians[name]:{layout}}")
            if self.method != "point":
                low, high = self.interval(name)
                lines[-1] += f"  (90%: {low:{layout}} to {high:{layout}})"
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Posterior: {self}>"


def _quantiles(probability: float) -> np.ndarray:
    if not 0 < probability < 1:
        raise InputError(f"the probability is {probability}; it must lie between 0 and 1")
    return 0.5 + np.array([-0.5, 0, 0.5]) * probability
