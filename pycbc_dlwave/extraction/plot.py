"""The one-page plot of a result."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import pyplot as plt
from scipy import fft

from pycbc_dlwave.common.plotting import DATA_COLOUR, SIGNAL_COLOUR, house_style
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.result import Extraction

MERGER_VIEW = Span(-0.1, 0.02)
_NEAREST_SECONDS = 0.01
_TYPICAL_CHIRP_RATE = 9.5
"""Hz per second at 100 Hz, for two stars of 1.4 solar masses."""


def _spectrogram(strain: Strain, times: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return power over the noise's, with each row's window matched to a chirp's rate there."""
    spectrum = fft.rfft(strain.samples)
    columns = np.gradient(times)
    rows = []
    for frequency in frequencies:
        rate = _TYPICAL_CHIRP_RATE * (frequency / 100) ** (11 / 3)
        width = min(np.sqrt(rate / (2 * np.pi)), frequency / 6) * strain.duration
        centre = frequency * strain.duration
        bins = np.arange(
            max(int(centre - 4 * width), 0), min(int(centre + 4 * width), len(spectrum))
        )
        window = np.exp(-0.5 * ((bins - centre) / width) ** 2)
        series = fft.ifft(spectrum[bins] * window, fft.next_fast_len(2 * len(bins)), norm="forward")
        energy = np.cumsum(abs(series) ** 2) / (len(strain.samples) * (window @ window))
        # Averaging over each column keeps the short windows of high rows from aliasing.
        index = (times - strain.start_time) / strain.duration * len(series)
        half = np.maximum(abs(columns) / strain.duration * len(series), 1) / 2
        late, early = (np.interp(index + x, np.arange(len(series)), energy) for x in (half, -half))
        rows.append((late - early) / (2 * half))
    return np.array(rows)


def _draw_spectrogram(axes: Any, strain: Strain, result: "Extraction", title: str) -> Any:
    band = result.provenance.frequency_band
    frequencies = np.geomspace(*FrequencyBand(band.low, min(band.high, 1000)), 130)
    if result.detected:
        x = np.geomspace(result.merger_time - result.span.start, _NEAREST_SECONDS, 500)
        times = result.merger_time - x
        axes.set(xscale="log", xlim=x[[0, -1]], xlabel="Time before the merger (s)")
    else:
        x = np.linspace(0, strain.duration, 500)
        times = strain.start_time + x
        axes.set(xlim=x[[0, -1]], xlabel=f"Time from GPS {strain.start_time:.2f} (s)")
    power = _spectrogram(strain, times, frequencies)
    image = axes.pcolormesh(x, frequencies, power, vmin=0, vmax=12, cmap="magma", rasterized=True)
    for hole in result.provenance.gates + result.provenance.gaps:
        edges = np.interp(hole, times, x)
        axes.axvspan(*edges, color="white", alpha=0.35, linewidth=0)
    axes.set(yscale="log", ylim=frequencies[[0, -1]], ylabel="Frequency (Hz)", title=title)
    axes.set_yticks(ticks := [t for t in (20, 50, 100, 200, 500) if t >= band.low], map(str, ticks))
    axes.tick_params(axis="y", which="minor", labelleft=False)
    return image


def _draw_waveform(whole: Any, near: Any, result: "Extraction") -> None:
    waveform, merger = result.series["waveform"], result.merger_time
    step = max(len(waveform.samples) // 1500, waveform.sample_rate // 16)
    starts = np.arange(0, len(waveform.samples), step)
    times = waveform.start_time - merger + starts / waveform.sample_rate
    low, high = (extreme.reduceat(waveform.samples, starts) for extreme in (np.minimum, np.maximum))
    whole.fill_between(times, low, high, color=SIGNAL_COLOUR, linewidth=0, step="post")
    whole.set(xlabel="Time from the merger (s)", ylabel="Strain", title="Extracted waveform")
    whole.margins(x=0)

    for name, colour, label in (
        ("whitened_strain", DATA_COLOUR, "data"),
        ("whitened", SIGNAL_COLOUR, "waveform"),
    ):
        strain = result.series[name]
        kept = strain.indices(MERGER_VIEW.shifted(merger))
        times = strain.start_time - merger + np.arange(kept.start, kept.stop) / strain.sample_rate
        near.plot(1000 * times, strain.samples[kept], color=colour, linewidth=0.9, label=label)
    near.set(xlabel="Time from the merger (ms)", ylabel="Whitened strain", title="Near the merger")
    near.margins(x=0)
    near.legend(loc="upper left", ncols=2)


def plot_extraction(result: "Extraction") -> Any:
    """Draw the data with the track, the waveform whole and near merger, and the residual."""
    data = result.series["whitened_strain"]
    layout = [["data", "residual"], ["whole", "near"]] if result.detected else [["data"]]
    with house_style():
        figure, axes = plt.subplot_mosaic(layout, figsize=(11, 7), layout="constrained")
        heading = f"{result.channel}\n{result}".strip()
        figure.suptitle("\n".join([heading, *result.notes]), parse_math=False, fontsize=10)
        image = _draw_spectrogram(axes["data"], data, result, "Whitened data")
        if result.detected:
            times, frequencies = result.track.T
            for side in (1.25, 1 / 1.25):
                (line,) = axes["data"].plot(
                    -times, frequencies * side, color="cyan", linewidth=0.7, ls="--"
                )
            axes["data"].legend([line], ["either side of the fitted track"], loc="upper left")
            _draw_spectrogram(axes["residual"], result.whitened_residual(), result, "Residual")
            _draw_waveform(axes["whole"], axes["near"], result)
        figure.colorbar(image, ax=axes[layout[0][-1]], label="Power over the noise's")
    return figure
