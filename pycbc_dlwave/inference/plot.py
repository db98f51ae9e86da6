"""The corner plot, and the band round the waveform."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from pycbc_dlwave.common.plotting import SIGNAL_COLOUR, house_style

if TYPE_CHECKING:
    from pycbc_dlwave.inference.result import Posterior

BINS = 30
SMOOTHING_BINS = 1
CONTOUR_SHARES = (0.9, 0.5)
MAX_DOTS = 2000
BAND_SECONDS = 0.06
BAND_END_MS = 10
BAND_PLACE = (0.61, 0.70, 0.37, 0.22)
"""Left, bottom, width and height, as shares of the figure: its empty upper corner."""
MS_PER_SECOND = 1e3


class _Column(NamedTuple):
    """One parameter, as it is drawn."""

    label: str
    values: np.ndarray
    interval: np.ndarray

    @classmethod
    def of(cls, posterior: "Posterior", name: str) -> "_Column":
        interval = np.array(posterior.interval(name))
        if name != "tc":
            return cls(name, posterior.samples[name], interval)
        zero = posterior.reference_time
        values = MS_PER_SECOND * (posterior.samples[name] - zero)
        return cls(f"tc, ms from\n{zero:.4f}", values, MS_PER_SECOND * (interval - zero))

    @property
    def limits(self) -> tuple[float, float]:
        return self.values.min(), self.values.max()


def _draw_marginal(axes: Axes, column: _Column) -> None:
    axes.hist(column.values, BINS, color=SIGNAL_COLOUR, histtype="step")
    for end in column.interval:
        axes.axvline(end, color="black", linestyle=":", linewidth=0.8)
    axes.set_yticks([])


def _draw_pair(axes: Axes, x: _Column, y: _Column) -> None:
    dots = x.values[:MAX_DOTS], y.values[:MAX_DOTS]
    axes.plot(*dots, ".", markersize=1, color=SIGNAL_COLOUR, alpha=0.3, rasterized=True)
    counts, *edges = np.histogram2d(x.values, y.values, BINS)
    counts = ndimage.gaussian_filter(counts, SMOOTHING_BINS)
    heights = np.sort(counts, axis=None)[::-1]
    levels = heights[np.searchsorted(np.cumsum(heights) / heights.sum(), CONTOUR_SHARES)]
    centres = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
    axes.contour(*centres, counts.T, np.unique(levels), colors="black", linewidths=0.8)
    axes.set_ylim(y.limits)
    axes.yaxis.set_major_locator(MaxNLocator(4, prune="both"))


def _draw_band(axes: Axes, posterior: "Posterior") -> None:
    lower, median, upper = posterior.band_strains(0.9, BAND_SECONDS)
    seconds = np.arange(len(median.samples)) / median.sample_rate
    times = MS_PER_SECOND * (seconds + (median.start_time - posterior.reference_time))
    axes.fill_between(
        times, lower.samples, upper.samples, color=SIGNAL_COLOUR, alpha=0.35, linewidth=0
    )
    axes.plot(times, median.samples, color=SIGNAL_COLOUR, linewidth=0.7)
    axes.set(
        xlim=(-MS_PER_SECOND * BAND_SECONDS, BAND_END_MS),
        xlabel=f"Milliseconds from GPS {posterior.reference_time:.4f}",
        ylabel="Strain",
        title="Waveform: median and 90% band",
    )


def plot_posterior(posterior: "Posterior", parameters: Sequence[str]) -> Figure:
    """Draw each parameter with its 90% interval, and each pair with its 50% and 90% regions."""
    columns = [_Column.of(posterior, name) for name in parameters]
    size = len(columns)
    with house_style():
        figure = plt.figure(figsize=(11, 10))
        grid = figure.add_gridspec(
            size, size, hspace=0.06, wspace=0.06, left=0.09, right=0.98, top=0.94
        )
        for row, y in enumerate(columns):
            for place, x in enumerate(columns[: row + 1]):
                axes = figure.add_subplot(grid[row, place])
                if place == row:
                    _draw_marginal(axes, x)
                else:
                    _draw_pair(axes, x, y)
                is_bottom = row == size - 1
                if is_bottom:
                    axes.set_xlabel(x.label)
                if place == 0 and row > 0:
                    axes.set_ylabel(y.label)
                axes.set_xlim(x.limits)
                axes.xaxis.set_major_locator(MaxNLocator(3, prune="both"))
                axes.ticklabel_format(useOffset=False)
                axes.tick_params(labelbottom=is_bottom, labelleft=place == 0)
                axes.tick_params(axis="x", labelrotation=45)
        figure.suptitle(str(posterior).splitlines()[0])
        if posterior.method == "flow" and size > 1:
            _draw_band(figure.add_axes(BAND_PLACE), posterior)
    return figure
