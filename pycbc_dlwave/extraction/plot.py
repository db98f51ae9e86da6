"""The one-page plots of a result and of a network's."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend_handler import HandlerLine2D
from matplotlib.lines import Line2D
from scipy import fft, signal

from pycbc_dlwave.common.plotting import DATA_COLOUR, SIGNAL_COLOUR, house_style
from pycbc_dlwave.extraction.spectrogram import draw_spectrogram, seconds_before, splice
from pycbc_dlwave.extraction.whole import EARLY
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.network_result import Extractions
    from pycbc_dlwave.extraction.result import Extraction

MERGER_VIEW = Span(-0.1, 0.02)
TRACK_MARGIN = 1.25
"""The track is drawn this factor above and below its frequency, so that it hides nothing."""
OUTLINE_POINTS = 1500
HEADING_CHARACTERS = 150
MAX_HEADING_NOTES = 5
DETECTOR_COLOURS = {"H1": "#d55e00", "L1": "#0b8fd6", "V1": "#9b59b6", "K1": "#e69f00"}
"""Near the observatories' customary ones."""
OTHER_COLOURS = (SIGNAL_COLOUR, "#c2185b", "#009e73", "#8c564b", "#555555", "#b5a100")
_TIME_BEFORE = "Time before the merger (s)"
_AS_LINES = {Line2D: HandlerLine2D()}
"""Importing gwpy would otherwise make a thin dashed line a thick block in a legend."""
_POWER = "Power, relative to the noise"


def _draw_track(axes: Axes, result: "Extraction", *, legend: bool = True) -> None:
    times, frequencies = result.track.T
    sides = np.outer(frequencies, [TRACK_MARGIN, 1 / TRACK_MARGIN])
    lines = axes.plot(-times, sides, color="cyan", linewidth=0.7, linestyle="--")
    if legend:
        axes.legend(
            lines[:1], ["Edges of the fitted chirp"], loc="upper left", handler_map=_AS_LINES
        )


def _sample(strain: Strain, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return values that lie on a series' samples, at GPS times."""
    index = np.rint((times - strain.start_time) * strain.sample_rate).astype(int)
    return np.asarray(values.take(index, mode="clip"))


def _amplitude(result: "Extraction", times: np.ndarray) -> np.ndarray:
    """Return the envelope of the whole waveform at GPS times."""

    def envelope(strain: Strain) -> np.ndarray:
        size = fft.next_fast_len(len(strain.samples) + strain.sample_rate)
        analytic = signal.hilbert(strain.samples, size)[: len(strain.samples)]
        return _sample(strain, abs(analytic), times)

    late = result.series["waveform"]
    if EARLY + "waveform" not in result.series:
        return envelope(late)
    return splice(envelope(result.series[EARLY + "waveform"]), envelope(late), times, late)


def _squared_snr(result: "Extraction", times: np.ndarray) -> np.ndarray:
    """Return the squared SNR that the waveform has gathered by each GPS time."""
    late = result.series["whitened"]
    gathered = _sample(late, np.cumsum(late.samples**2, dtype=float), times)
    if EARLY + "whitened" not in result.series:
        return gathered
    early = result.series[EARLY + "whitened"]
    early_times = np.minimum(times, late.start_time)
    return gathered + _sample(early, np.cumsum(early.samples**2, dtype=float), early_times)


def _draw_outline(axes: Axes, result: "Extraction") -> None:
    before = seconds_before(result, OUTLINE_POINTS)
    amplitude = _amplitude(result, result.merger_time - before)
    axes.fill_between(before, -amplitude, amplitude, color=SIGNAL_COLOUR, linewidth=0)
    axes.set(xscale="log", xlim=before[[0, -1]], xlabel=_TIME_BEFORE)
    axes.set(ylabel="Strain", title="Extracted waveform")


def _draw_near_merger(axes: Axes, strain: Strain, merger: float, colour: str, label: str) -> None:
    kept = strain.indices(MERGER_VIEW.shifted(merger))
    times = np.arange(kept.start, kept.stop) / strain.sample_rate
    milliseconds = 1000 * (times + (strain.start_time - merger))
    axes.plot(milliseconds, strain.samples[kept], color=colour, linewidth=0.9, label=label)
    axes.set(xlabel="Time from the merger (ms)", title="Near the merger")
    axes.margins(x=0)


def _draw_merger(axes: Axes, result: "Extraction") -> None:
    merger = result.merger_time
    _draw_near_merger(axes, result.series["whitened_strain"], merger, DATA_COLOUR, "data")
    _draw_near_merger(axes, result.series["whitened"], merger, SIGNAL_COLOUR, "waveform")
    axes.set(ylabel="Whitened strain")
    axes.legend(loc="upper left", ncols=2)


def _write_heading(figure: Figure, lines: list[str], notes: tuple[str, ...]) -> None:
    lines = [*filter(None, lines), *notes[:MAX_HEADING_NOTES]]
    if len(notes) > MAX_HEADING_NOTES:
        lines.append(f"(and {len(notes) - MAX_HEADING_NOTES} more in the result's notes)")
    wrapped = [textwrap.fill(line, HEADING_CHARACTERS) for line in lines]
    figure.suptitle("\n".join(wrapped), parse_math=False, fontsize=10)


def plot_extraction(result: "Extraction") -> Figure:
    """Draw the data with the track, the waveform whole and near merger, and the residual."""
    layout = "dr;wm" if result.detected else "d"
    with house_style():
        figure, axes = plt.subplot_mosaic(layout, figsize=(11, 7), layout="constrained")
        _write_heading(figure, [result.channel, str(result)], result.notes)
        image = draw_spectrogram(axes["d"], result, "Whitened data")
        if result.detected:
            _draw_track(axes["d"], result)
            draw_spectrogram(axes["r"], result, "Residual", residual=True)
            _draw_outline(axes["w"], result)
            _draw_merger(axes["m"], result)
        figure.colorbar(image, ax=axes.get("r", axes["d"]), label=_POWER)
    return figure


def _choose_colours(results: "Extractions") -> dict[str, str]:
    return {
        key: DETECTOR_COLOURS.get(str(key)[:2], OTHER_COLOURS[index % len(OTHER_COLOURS)])
        for index, key in enumerate(results)
    }


def _draw_waveforms(axes: Mapping[str, Axes], results: "Extractions") -> None:
    """Draw each detector's amplitude, the SNR as it grows, and the last cycles, on one clock."""
    found = {key: result for key, result in results.items() if result.detected}
    longest = max(found.values(), key=lambda result: result.span.duration)
    before = seconds_before(longest, OUTLINE_POINTS)
    merger = results.merger_time
    colours = _choose_colours(results)
    network = np.zeros(len(before))
    for key, result in found.items():
        times = result.merger_time - before
        amplitude = np.where(times < result.span.start, np.nan, _amplitude(result, times))
        squared_snr = _squared_snr(result, times)
        network += squared_snr
        axes["amplitude"].plot(before, amplitude, color=colours[key])
        axes["snr"].plot(before, np.sqrt(squared_snr), color=colours[key], label=str(key))
        _draw_near_merger(axes["merger"], result.series["waveform"], merger, colours[key], str(key))
    axes["snr"].plot(before, np.sqrt(network), color="black", linewidth=2, label="network")

    for name in ("amplitude", "snr"):
        axes[name].set(xscale="log", xlim=before[[0, -1]], xlabel=_TIME_BEFORE, ylim=(0, None))
    axes["amplitude"].set(ylabel="Strain", title="Amplitude of the extracted waveforms")
    axes["snr"].set(ylabel="SNR of the waveform", title="SNR gathered so far")
    for text in axes["snr"].legend(loc="best", ncols=2).get_texts():
        text.set_parse_math(False)
    axes["merger"].set(ylabel="Strain")


def plot_network(results: "Extractions") -> Figure:
    """Draw each detector's data with the track, above the waveforms and the SNR that they hold."""
    with house_style():
        figure = plt.figure(figsize=(12.8, 7.2), layout="constrained")
        _write_heading(figure, [str(results)], results.notes)
        rows = figure.add_gridspec(2 if results.detected else 1)
        columns = rows[0].subgridspec(1, len(results))
        panels = [figure.add_subplot(columns[index]) for index in range(len(results))]
        for axes, (key, result) in zip(panels, results.items(), strict=True):
            image = draw_spectrogram(axes, result, f"{key}: whitened data, SNR {result.snr:.1f}")
            if result.detected:
                _draw_track(axes, result, legend=axes is panels[0])
            if axes is not panels[0]:
                axes.set(ylabel="")
        figure.colorbar(image, ax=panels[-1], label=_POWER)
        if results.detected:
            names = ["amplitude", "snr", "merger"]
            columns = rows[1].subgridspec(1, len(names))
            lower = {name: figure.add_subplot(columns[index]) for index, name in enumerate(names)}
            _draw_waveforms(lower, results)
    return figure
