"""The figures of the paper's Section IV, and those of a search."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt

from pycbc_dlwave.common.plotting import DATA_COLOUR, house_style
from pycbc_dlwave.types.strain import Strain

_ZOOMS = {"early_inspiral": (60.0, 0.5), "late_inspiral": (17.0, 0.25), "merger": (3.42, 0.1)}
"""Where to look in each band's window, and for how long, in seconds."""


def plot_histograms(overlaps: Mapping[str, Mapping[str, Sequence[float]]], title: str) -> Any:
    """Draw overlaps by part of the waveform and then by label, as in Figs. 10, 12, 13 and 16."""
    edges = np.geomspace(1e-5, 1, 51)
    colours = {label: f"C{i}" for i, label in enumerate(next(iter(overlaps.values())))}
    with house_style():
        figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
        for panel, (part, curves) in zip(axes.flat, overlaps.items(), strict=True):
            for label, values in curves.items():
                above = np.mean(np.greater(values, 0.9))
                mismatch = np.clip(1 - np.array(values), *edges[[0, -1]])
                panel.hist(
                    mismatch,
                    edges,
                    histtype="step",
                    color=colours[label],
                    label=f"{label}: {above:.1%} above 0.9",
                )
            panel.set(xscale="log", xlim=(1, 1e-5), title=part.replace("_", " "), ylabel="Sources")
            panel.set_xticks(ticks := 10.0 ** -np.arange(5), [f"{1 - tick:g}" for tick in ticks])
            panel.set(xlabel="Overlap", ylim=(0, 1.5 * panel.get_ylim()[1]))
            for text in panel.legend(loc="upper left", fontsize=8).get_texts():
                text.set_parse_math(False)
        figure.suptitle(title, parse_math=False)
    return figure


def plot_examples(examples: Mapping[float, Mapping[str, Mapping[str, Strain]]]) -> Any:
    """Draw windows by SNR, then band, then label, as in Figs. 9, 11 and 14."""
    with house_style():
        figure, axes = plt.subplots(len(examples), 3, figsize=(12, 8), layout="constrained")
        for row, (snr, bands) in zip(axes, examples.items(), strict=True):
            for panel, (band, curves) in zip(row, bands.items(), strict=True):
                start, seconds = _ZOOMS[band]
                for label, window in curves.items():
                    kept = np.arange(
                        start * window.sample_rate, (start + seconds) * window.sample_rate
                    )
                    style = {"color": DATA_COLOUR, "lw": 3} if label == "signal" else {"lw": 0.9}
                    values = window.samples[kept.astype(int)]
                    panel.plot(kept / window.sample_rate, values, label=label, **style)
                panel.set_title(f"{band.replace('_', ' ')}, SNR {snr:g}")
                panel.margins(x=0)
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        figure.supxlabel("Time in the window (s)")
        figure.supylabel("Whitened strain")
    return figure


def plot_search(tables: Mapping[str, Mapping[str, Sequence[float]]], title: str) -> Any:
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
        for text in axes[0].legend().get_texts():
            text.set_parse_math(False)
        figure.suptitle(title)
    return figure
