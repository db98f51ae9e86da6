"""A result's whitened data in time and frequency, from hours before the merger to its end."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from scipy import fft

from pycbc_dlwave.extraction.whole import EARLY, EARLY_SHARE_OF_NYQUIST
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.result import Extraction

NEAREST_SECONDS = 0.01
"""The logarithmic axis of time ends this long before the merger."""
SPLICE_SECONDS = 4
"""The early part is shown this far into the last segment, clear of the edges of both."""
HIGHEST_HZ = 1000
FREQUENCY_TICKS = (3, 5, 10, 20, 50, 100, 200, 500)
ROWS = 130
COLUMNS = 500
BRIGHTEST_POWER = 12
"""Over the noise's. Noise alone reaches about this once in a picture."""
NO_DATA_COLOUR = "#3a3a3a"
TYPICAL_CHIRP_MASS = 1.22
TYPICAL_CHIRP_RATE = 9.5
"""Hz per second at 100 Hz, at that chirp mass: two stars of 1.4 solar masses."""
LEAST_QUALITY = 6
"""A row's frequency is at least this many times its window's width."""
LEAST_WIDTH_BINS = 2
"""A window is at least this wide in frequency, so that it is much shorter than the data."""
WINDOW_SIGMAS = 4


def seconds_before(result: "Extraction", count: int) -> np.ndarray:
    """Return times before the merger, falling evenly in their logarithm from the signal's start."""
    return np.geomspace(result.merger_time - result.span.start, NEAREST_SECONDS, count)


def splice(early: np.ndarray, late: np.ndarray, times: np.ndarray, last: Strain) -> np.ndarray:
    """Choose between values of the early part and of the ``last`` segment, at each GPS time."""
    return np.where(times < last.start_time + SPLICE_SECONDS, early, late)


def _power_at(
    strain: Strain, spectrum: np.ndarray, frequency: float, chirp_mass: float
) -> np.ndarray:
    """Return the power over the noise's in a Gaussian window matched to a chirp, evenly in time."""
    rate_at_100_hz = TYPICAL_CHIRP_RATE * (chirp_mass / TYPICAL_CHIRP_MASS) ** (5 / 3)
    chirp_rate = rate_at_100_hz * (frequency / 100) ** (11 / 3)
    width_hz = min(math.sqrt(chirp_rate / (2 * math.pi)), frequency / LEAST_QUALITY)
    width = max(width_hz * strain.duration, LEAST_WIDTH_BINS)
    centre = frequency * strain.duration
    first = max(int(centre - WINDOW_SIGMAS * width), 0)
    stop = min(int(centre + WINDOW_SIGMAS * width), len(spectrum))
    window = np.exp(-0.5 * ((np.arange(first, stop) - centre) / width) ** 2)
    size = fft.next_fast_len(2 * len(window))
    series = fft.ifft(spectrum[first:stop] * window, size, norm="forward")
    return abs(series) ** 2 / (len(strain.samples) * (window @ window))


def _spectrogram(
    strain: Strain, times: np.ndarray, frequencies: np.ndarray, chirp_mass: float
) -> np.ndarray:
    """Return power over the noise's: (frequencies, times)."""
    spectrum = fft.rfft(strain.samples)
    positions = (times - strain.start_time) / strain.duration
    widths = abs(np.gradient(positions))
    power = np.empty((len(frequencies), len(times)))
    for row, frequency in enumerate(frequencies):
        energy = np.cumsum(_power_at(strain, spectrum, frequency, chirp_mass))
        # Averaging over each column keeps the short windows of high rows from aliasing.
        indices = np.arange(len(energy))
        centres = positions * len(energy)
        steps = np.maximum(widths * len(energy), 1)
        late = np.interp(centres + steps / 2, indices, energy)
        early = np.interp(centres - steps / 2, indices, energy)
        power[row] = (late - early) / steps
    return power


def _whole_spectrogram(
    result: "Extraction", times: np.ndarray, frequencies: np.ndarray, *, residual: bool
) -> np.ndarray:
    """Return the power of the last segment and of any early part, with NaN where neither is."""
    chirp_mass = result.chirp_mass if result.detected else TYPICAL_CHIRP_MASS
    last = result.whitened_residual() if residual else result.series["whitened_strain"]
    power = _spectrogram(last, times, frequencies, chirp_mass)
    early_name = EARLY + "whitened_strain"
    if not result.detected or early_name not in result.series:
        return np.where(times < last.start_time, np.nan, power)
    early = result.whitened_residual(early=True) if residual else result.series[early_name]
    is_held = frequencies < EARLY_SHARE_OF_NYQUIST * early.sample_rate / 2
    early_power = np.full(power.shape, np.nan)
    early_power[is_held] = _spectrogram(early, times, frequencies[is_held], chirp_mass)
    return splice(early_power, power, times, last)


def draw_spectrogram(
    axes: Axes, result: "Extraction", title: str, *, residual: bool = False
) -> QuadMesh:
    """Draw the whitened data, or the ``residual``, with its gates and gaps shaded."""
    band = result.provenance.frequency_band
    frequencies = np.geomspace(band.low, min(band.high, HIGHEST_HZ), ROWS)
    if result.detected:
        x = seconds_before(result, COLUMNS)
        times = result.merger_time - x
        axes.set(xscale="log", xlabel="Time before the merger (s)")
    else:
        span = result.series["whitened_strain"].span
        x = np.linspace(0, span.duration, COLUMNS)
        times = span.start + x
        axes.set(xlabel=f"Time from GPS {span.start:.2f} (s)")
    power = _whole_spectrogram(result, times, frequencies, residual=residual)
    image = axes.pcolormesh(
        x, frequencies, power, vmin=0, vmax=BRIGHTEST_POWER, cmap="magma", rasterized=True
    )
    if np.isnan(power[-1, 0]):
        axes.text(0.02, 0.8, "not analysed", color="silver", transform=axes.transAxes, fontsize=8)
    for hole in result.provenance.gates + result.provenance.gaps:
        start, end = np.interp(hole, times, x)
        axes.axvspan(start, end, color="white", alpha=0.35, linewidth=0)
    axes.set(xlim=x[[0, -1]], yscale="log", ylim=frequencies[[0, -1]])
    axes.set(ylabel="Frequency (Hz)", facecolor=NO_DATA_COLOUR)
    axes.set_title(title, parse_math=False)
    ticks = [tick for tick in FREQUENCY_TICKS if band.low <= tick <= frequencies[-1]]
    axes.set_yticks(ticks, map(str, ticks))
    axes.tick_params(axis="y", which="minor", labelleft=False)
    return image
