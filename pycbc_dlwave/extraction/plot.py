"""The one-page plot of a result."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from scipy import fft

from pycbc_dlwave.common.plotting import DATA_COLOUR, SIGNAL_COLOUR, house_style
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.result import Extraction

MERGER_VIEW = Span(-0.1, 0.02)
NEAREST_SECONDS = 0.01
"""The logarithmic axis of time ends this long before the merger."""
HIGHEST_HZ = 1000
ROWS = 130
COLUMNS = 500
BRIGHTEST_POWER = 12
"""Over the noise's. Noise alone reaches about this once in a picture."""
TYPICAL_CHIRP_RATE = 9.5
"""Hz per second at 100 Hz, for two stars of 1.4 solar masses."""
LEAST_QUALITY = 6
"""A row's frequency is at least this many times its window's width."""
WINDOW_SIGMAS = 4
TRACK_MARGIN = 1.25
"""The track is drawn this factor above and below its frequency, so that it hides nothing."""
OUTLINE_POINTS = 1500
LOWEST_OUTLINE_HZ = 16
"""Each point of the waveform's outline spans at least a cycle at this frequency."""


def _power_at(strain: Strain, spectrum: np.ndarray, frequency: float) -> np.ndarray:
    """Return the power over the noise's in a Gaussian window matched to a chirp, evenly in time."""
    chirp_rate = TYPICAL_CHIRP_RATE * (frequency / 100) ** (11 / 3)
    width_hz = min(math.sqrt(chirp_rate / (2 * math.pi)), frequency / LEAST_QUALITY)
    width = width_hz * strain.duration
    centre = frequency * strain.duration
    first = max(int(centre - WINDOW_SIGMAS * width), 0)
    stop = min(int(centre + WINDOW_SIGMAS * width), len(spectrum))
    window = np.exp(-0.5 * ((np.arange(first, stop) - centre) / width) ** 2)
    size = fft.next_fast_len(2 * len(window))
    series = fft.ifft(spectrum[first:stop] * window, size, norm="forward")
    return abs(series) ** 2 / (len(strain.samples) * (window @ window))


def _spectrogram(strain: Strain, times: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return power over the noise's: (frequencies, times)."""
    spectrum = fft.rfft(strain.samples)
    positions = (times - strain.start_time) / strain.duration
    widths = abs(np.gradient(positions))
    rows = []
    for frequency in frequencies:
        energy = np.cumsum(_power_at(strain, spectrum, frequency))
        # Averaging over each column keeps the short windows of high rows from aliasing.
        indices = np.arange(len(energy))
        centres = positions * len(energy)
        steps = np.maximum(widths * len(energy), 1)
        late = np.interp(centres + steps / 2, indices, energy)
        early = np.interp(centres - steps / 2, indices, energy)
        rows.append((late - early) / steps)
    return np.array(rows)


def _draw_spectrogram(axes: Axes, strain: Strain, result: "Extraction", title: str) -> QuadMesh:
    band = result.provenance.frequency_band
    frequencies = np.geomspace(band.low, min(band.high, HIGHEST_HZ), ROWS)
    if result.detected:
        x = np.geomspace(result.merger_time - result.span.start, NEAREST_SECONDS, COLUMNS)
        times = result.merger_time - x
        axes.set(xscale="log", xlabel="Time before the merger (s)")
    else:
        x = np.linspace(0, strain.duration, COLUMNS)
        times = strain.start_time + x
        axes.set(xlabel=f"Time from GPS {strain.start_time:.2f} (s)")
    power = _spectrogram(strain, times, frequencies)
    image = axes.pcolormesh(
        x, frequencies, power, vmin=0, vmax=BRIGHTEST_POWER, cmap="magma", rasterized=True
    )
    for hole in result.provenance.gates + result.provenance.gaps:
        start, end = np.interp(hole, times, x)
        axes.axvspan(start, end, color="white", alpha=0.35, linewidth=0)
    axes.set(xlim=x[[0, -1]], yscale="log", ylim=frequencies[[0, -1]])
    axes.set(ylabel="Frequency (Hz)", title=title)
    ticks = [tick for tick in (5, 10, 20, 50, 100, 200, 500) if tick >= band.low]
    axes.set_yticks(ticks, map(str, ticks))
    axes.tick_params(axis="y", which="minor", labelleft=False)
    return image


def _draw_track(axes: Axes, result: "Extraction") -> None:
    times, frequencies = result.track.T
    sides = np.outer(frequencies, [TRACK_MARGIN, 1 / TRACK_MARGIN])
    lines = axes.plot(-times, sides, color="cyan", linewidth=0.7, linestyle="--")
    axes.legend(lines[:1], ["either side of the fitted track"], loc="upper left")


def _draw_outline(axes: Axes, result: "Extraction") -> None:
    waveform = result.series["waveform"]
    size = len(waveform.samples)
    step = max(size // OUTLINE_POINTS, waveform.sample_rate // LOWEST_OUTLINE_HZ)
    starts = np.arange(0, size, step)
    times = waveform.start_time - result.merger_time + starts / waveform.sample_rate
    low = np.minimum.reduceat(waveform.samples, starts)
    high = np.maximum.reduceat(waveform.samples, starts)
    axes.fill_between(times, low, high, color=SIGNAL_COLOUR, linewidth=0, step="post")
    axes.set(xlabel="Time from the merger (s)", ylabel="Strain", title="Extracted waveform")
    axes.margins(x=0)


def _draw_merger(axes: Axes, result: "Extraction") -> None:
    for name, colour, label in (
        ("whitened_strain", DATA_COLOUR, "data"),
        ("whitened", SIGNAL_COLOUR, "waveform"),
    ):
        strain = result.series[name]
        kept = strain.indices(MERGER_VIEW.shifted(result.merger_time))
        times = np.arange(kept.start, kept.stop) / strain.sample_rate
        milliseconds = 1000 * (times + (strain.start_time - result.merger_time))
        axes.plot(milliseconds, strain.samples[kept], color=colour, linewidth=0.9, label=label)
    axes.set(xlabel="Time from the merger (ms)", ylabel="Whitened strain", title="Near the merger")
    axes.margins(x=0)
    axes.legend(loc="upper left", ncols=2)


def plot_extraction(result: "Extraction") -> Figure:
    """Draw the data with the track, the waveform whole and near merger, and the residual."""
    data = result.series["whitened_strain"]
    layout = "dr;wm" if result.detected else "d"
    with house_style():
        figure, axes = plt.subplot_mosaic(layout, figsize=(11, 7), layout="constrained")
        heading = f"{result.channel}\n{result}".strip()
        figure.suptitle("\n".join([heading, *result.notes]), parse_math=False, fontsize=10)
        image = _draw_spectrogram(axes["d"], data, result, "Whitened data")
        if result.detected:
            _draw_track(axes["d"], result)
            _draw_spectrogram(axes["r"], result.whitened_residual(), result, "Residual")
            _draw_outline(axes["w"], result)
            _draw_merger(axes["m"], result)
        figure.colorbar(image, ax=axes.get("r", axes["d"]), label="Power over the noise's")
    return figure
