"""The corner plot, and the band round the waveform."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from pycbc_dlwave.common.plotting import SIGNAL_COLOUR, house_style

if TYPE_CHECKING:
    from pycbc_dlwave.inference.result import Posterior

BINS = 30
CONTOUR_SHARES = (0.9, 0.5)
BAND_SECONDS = 0.06


def _contours(axes: Any, x: np.ndarray, y: np.ndarray) -> None:
    counts, *edges = np.histogram2d(x, y, BINS)
    counts = ndimage.gaussian_filter(counts, 1)
    heights = np.sort(counts, axis=None)[::-1]
    levels = heights[np.searchsorted(np.cumsum(heights) / heights.sum(), CONTOUR_SHARES)]
    axes.plot(
        x[:2000], y[:2000], ".", markersize=1, color=SIGNAL_COLOUR, alpha=0.3, rasterized=True
    )
    centres = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
    axes.contour(*centres, counts.T, np.unique(levels), colors="black", linewidths=0.8)


def _band(axes: Any, posterior: "Posterior") -> None:
    lower, median, upper = posterior.band_strains(0.9, BAND_SECONDS)
    times = np.arange(len(median.samples)) / median.sample_rate
    times = 1e3 * (times + (median.start_time - posterior.reference_time))
    axes.fill_between(
        times, lower.samples, upper.samples, color=SIGNAL_COLOUR, alpha=0.35, linewidth=0
    )
    axes.plot(times, median.samples, color=SIGNAL_COLOUR, linewidth=0.7)
    axes.set(xlim=(-1e3 * BAND_SECONDS, 10), ylabel="Strain", title="Waveform: median and 90% band")
    axes.set_xlabel(f"Milliseconds from GPS {posterior.reference_time:.4f}")


def plot_posterior(posterior: "Posterior", parameters: tuple[str, ...]) -> Any:
    """Draw each parameter with its 90% interval, and each pair with its 50% and 90% regions."""
    intervals = np.array([posterior.interval(name) for name in parameters])
    columns, labels = [posterior.samples[name] for name in parameters], list(parameters)
    if "tc" in parameters:
        index = parameters.index("tc")
        columns[index] = 1e3 * (columns[index] - posterior.reference_time)
        intervals[index] = 1e3 * (intervals[index] - posterior.reference_time)
        labels[index] = f"tc, ms from\n{posterior.reference_time:.4f}"
    size = len(parameters)
    with house_style():
        figure = plt.figure(figsize=(11, 10))
        grid = figure.add_gridspec(
            size, size, hspace=0.06, wspace=0.06, left=0.09, right=0.98, top=0.94
        )
        for row, column in zip(*np.tril_indices(size), strict=True):
            axes = figure.add_subplot(grid[row, column])
            if row == column:
                axes.hist(columns[row], BINS, color=SIGNAL_COLOUR, histtype="step")
                for end in intervals[row]:
                    axes.axvline(end, color="black", linestyle=":", linewidth=0.8)
                axes.set_yticks([])
            else:
                _contours(axes, columns[column], columns[row])
                axes.set(
                    ylim=np.quantile(columns[row], [0, 1]), ylabel="" if column else labels[row]
                )
                axes.yaxis.set_major_locator(MaxNLocator(4, prune="both"))
            axes.xaxis.set_major_locator(MaxNLocator(3, prune="both"))
            axes.ticklabel_format(useOffset=False)
            axes.set(
                xlim=np.quantile(columns[column], [0, 1]),
                xlabel=labels[column] * (row == size - 1).item(),
            )
            axes.tick_params(labelbottom=row == size - 1, labelleft=column == 0)
            axes.tick_params(axis="x", labelrotation=45)
        figure.suptitle(str(posterior).splitlines()[0])
        if posterior.method == "flow" and size > 1:
            _band(figure.add_axes((0.61, 0.70, 0.37, 0.22)), posterior)
    return figure
