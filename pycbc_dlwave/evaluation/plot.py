"""The figures of the paper's Section IV, and those of a search."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.plotting import DATA_COLOUR, house_style
from pycbc_dlwave.evaluation.trials import GOOD_OVERLAP, Summary
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

PANEL_INCHES = (5.5, 3.5)
MISMATCH_DECADES = 5
BINS_PER_DECADE = 10
LEGEND_HEADROOM = 1.5
"""A histogram's axis is this many times as high as its bars, to leave room for the legend."""
_ZOOMS = {
    "early_inspiral": Span(60.0, 60.5),
    "late_inspiral": Span(17.0, 17.25),
    "merger": Span(3.42, 3.52),
}
"""Seconds from the start of each band's window, in which single cycles can be seen."""


def plot_histograms(summaries: Mapping[str, Summary], title: str) -> Figure:
    """Draw the methods' overlaps, stitched and in any bands, as in Figs. 10, 12, 13 and 16."""
    parts = list(dict.fromkeys(part for each in summaries.values() for part in each.overlaps))
    columns = min(len(parts), 2)
    rows = math.ceil(len(parts) / columns)
    size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    with house_style():
        figure, axes = plt.subplots(
            rows, columns, figsize=size, layout="constrained", squeeze=False
        )
        for panel, part in zip(axes.flat, parts, strict=False):
            _draw_histograms(panel, summaries, part)
        figure.suptitle(title, parse_math=False)
    return figure


def _draw_histograms(panel: Axes, summaries: Mapping[str, Summary], part: str) -> None:
    least = 10.0**-MISMATCH_DECADES
    edges = np.geomspace(least, 1, MISMATCH_DECADES * BINS_PER_DECADE + 1).tolist()
    for index, (method, summary) in enumerate(summaries.items()):
        if part in summary.overlaps:
            mismatches = np.clip(1 - np.array(summary.overlaps[part]), least, 1)
            label = f"{method}: {summary.good_share(part):.1%} above {GOOD_OVERLAP}"
            panel.hist(mismatches, edges, histtype="step", color=f"C{index}", label=label)
    # The axis is logarithmic in the mismatch, and is labelled with the overlap.
    panel.set(xscale="log", xlim=(1, least), xlabel="Overlap", title=part.replace("_", " "))
    ticks = 10.0 ** -np.arange(MISMATCH_DECADES)
    panel.set_xticks(ticks, [f"{1 - tick:g}" for tick in ticks])
    panel.set(ylabel="Sources", ylim=(0, LEGEND_HEADROOM * panel.get_ylim()[1]))
    for text in panel.legend(loc="upper left", fontsize=8).get_texts():
        text.set_parse_math(False)  # A model's file may have a dollar sign in its name.


def plot_examples(examples: Mapping[float, Mapping[str, Mapping[str, Strain]]]) -> Figure:
    """Draw windows by SNR, then band, then label, as in Figs. 9, 11 and 14."""
    with house_style():
        figure, axes = plt.subplots(
            len(examples), len(BANDS), figsize=(12, 8), layout="constrained", squeeze=False
        )
        for row, (snr, bands) in zip(axes, examples.items(), strict=True):
            for panel, (band, windows) in zip(row, bands.items(), strict=True):
                _draw_windows(panel, windows, _ZOOMS[band])
                panel.set_title(f"{band.replace('_', ' ')}, SNR {snr:g}")
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        figure.supxlabel("Time in the window (s)")
        figure.supylabel("Whitened strain")
    return figure


def _draw_windows(panel: Axes, windows: Mapping[str, Strain], zoom: Span) -> None:
    for label, window in windows.items():
        kept = window.indices(zoom.shifted(window.start_time))
        times = np.arange(kept.start, kept.stop) / window.sample_rate
        style = {"color": DATA_COLOUR, "lw": 3} if label == "signal" else {"lw": 0.9}
        panel.plot(times, window.samples[kept], label=label, **style)
    panel.margins(x=0)


def plot_search(tables: Mapping[str, Mapping[str, Sequence[float]]], title: str) -> Figure:
    """Draw each statistic's ROC curve, and its sensitive distance against the false-alarm rate."""
    labels = {
        "share_found": "Share of injections found, at SNR 7 to 12",
        "sensitive_distance": "Sensitive effective distance (Mpc)",
    }
    with house_style():
        figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
        for panel, (key, label) in zip(axes, labels.items(), strict=True):
            for name, table in tables.items():
                panel.step(table["false_alarms_per_day"], table[key], where="post", label=name)
            panel.set(xscale="log", xlabel="False alarms a day", ylabel=label)
            panel.xaxis.set_minor_formatter(LogFormatter())  # Powers of ten would overlap.
        for text in axes[0].legend().get_texts():
            text.set_parse_math(False)
        figure.suptitle(title)
    return figure
