"""A posterior's three figures: the corner, the sky, and the waveform's band in each detector."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import corner
import numpy as np
from matplotlib import pyplot as plt
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from pycbc_dlwave.common.plotting import SIGNAL_COLOUR
from pycbc_dlwave.inference.sky_map import SkyMap

if TYPE_CHECKING:
    from pycbc_dlwave.inference.result import Posterior

SOLAR = r"M_\odot"
SYMBOLS = {
    "mchirp": (r"\mathcal{M}", SOLAR),
    "mass1": ("m_1", SOLAR),
    "mass2": ("m_2", SOLAR),
    "srcmchirp": (r"\mathcal{M}^\mathrm{source}", SOLAR),
    "srcmass1": (r"m_1^\mathrm{source}", SOLAR),
    "srcmass2": (r"m_2^\mathrm{source}", SOLAR),
    "q": ("q = m_1/m_2", ""),
    "spin1z": (r"\chi_{1z}", ""),
    "spin2z": (r"\chi_{2z}", ""),
    "chi_eff": (r"\chi_\mathrm{eff}", ""),
    "lambda1": (r"\Lambda_1", ""),
    "lambda2": (r"\Lambda_2", ""),
    "lambda_tilde": (r"\tilde\Lambda", ""),
    "eccentricity": (r"e_{20\,\mathrm{Hz}}", ""),
    "distance": ("d_L", r"\mathrm{Mpc}"),
    "effective_distance": (r"d_\mathrm{eff}", r"\mathrm{Mpc}"),
    "redshift": ("z", ""),
    "ra": (r"\alpha", r"\mathrm{rad}"),
    "dec": (r"\delta", r"\mathrm{rad}"),
    "inclination": (r"\iota", r"\mathrm{rad}"),
    "polarization": (r"\psi", r"\mathrm{rad}"),
    "coa_phase": (r"\phi", r"\mathrm{rad}"),
    "tc": ("t_c - t_0", r"\mathrm{ms}"),
}
"""Each parameter's symbol and unit."""
REGIONS = (0.5, 0.9)
PANEL_INCHES = 1.9
BAND_SECONDS_A_SOLAR_MASS = 0.04
"""Of chirp mass. A band so long shows about the last twenty cycles."""
MS_PER_SECOND = 1e3
SKY_POINTS = 400
CONTOUR_SMOOTHING = 4.0
"""In those points. It hides the pixels' edges in a close-up."""
SHOWN_QUANTILES = (0.002, 0.998)
CLOSE_UP_DEGREES = 40.0
"""A region that reaches less far than this from its peak is also drawn close up."""


def _talk_style() -> AbstractContextManager[None]:
    return style.context(["default", {"font.size": 12, "axes.titlesize": 12, "axes.grid": False}])


def _title(posterior: "Posterior") -> str:
    detectors = ", ".join(sorted(each.detector or each.channel for each in posterior.observations))
    source = f" in {detectors}" if detectors else ""
    return f"Merger at GPS {posterior.reference_time:.2f}{source}, SNR {posterior.snr:.1f}"


def _label(name: str) -> str:
    if name not in SYMBOLS:
        return name.replace("_", " ")
    symbol, unit = SYMBOLS[name]
    return rf"${symbol}\ [{unit}]$" if unit else f"${symbol}$"


def _summary(values: np.ndarray) -> str:
    """Return the median and the 90% interval, to two figures of its width."""
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
    places = max(1 - int(np.floor(np.log10(high - low))), 0) if high > low else 2
    return f"${median:.{places}f}^{{+{high - median:.{places}f}}}_{{-{median - low:.{places}f}}}$"


def plot_corner(posterior: "Posterior", parameters: Sequence[str]) -> Figure:
    """Draw each parameter with its 90% interval, and each pair with its 50% and 90% regions."""
    columns = {name: posterior.samples[name] for name in parameters}
    title = f"{_title(posterior)}\nMedians with 90% intervals, and 50% and 90% regions"
    if "tc" in columns:
        zero = round(float(np.median(columns["tc"])), 3)
        columns["tc"] = MS_PER_SECOND * (columns["tc"] - zero)
        title += f"; $t_0$ = GPS {zero:.3f}"
    ends = (np.quantile(values, SHOWN_QUANTILES) for values in columns.values())
    ranges = [(low, high) if high > low else (low - 1, high + 1) for low, high in ends]
    size = len(columns)
    with _talk_style():
        figure = corner.corner(
            np.column_stack(list(columns.values())),
            labels=[_label(name) for name in columns],
            range=ranges,
            bins=30,
            color=SIGNAL_COLOUR,
            levels=REGIONS,
            quantiles=(0.05, 0.95),
            smooth=1.0,
            fill_contours=True,
            plot_datapoints=False,
            max_n_ticks=3,
            labelpad=0.12,
            quiet=True,
        )
        figure.set_size_inches(2 * [max(PANEL_INCHES * size + 1, 6.5)])
        margin = 1.3 / figure.get_figwidth()
        figure.subplots_adjust(left=margin, bottom=margin, top=1 - 0.85 * margin)
        for axes, values in zip(figure.axes[:: size + 1], columns.values(), strict=True):
            axes.set_title(_summary(values))
        figure.suptitle(title, fontsize=14, y=1 - 0.1 * margin)
    return figure


def _draw_regions(
    axes: Axes,
    sky: SkyMap,
    x: np.ndarray,
    y: np.ndarray,
    ra: np.ndarray,
    dec: np.ndarray,
    smoothing: float = 0.0,
) -> None:
    pixels = sky.pixels_at(ra % (2 * np.pi), dec)
    axes.pcolormesh(x, y, sky.density[pixels], cmap="Blues", vmin=0, rasterized=True)
    levels = gaussian_filter(sky.credible_levels[pixels], smoothing, mode="nearest")
    axes.contour(x, y, levels, REGIONS, colors="black", linewidths=0.8, linestyles=["--", "-"])


def plot_sky(posterior: "Posterior", sky: SkyMap) -> Figure:
    """Draw the whole sky with its 50% and 90% regions, and beside it a small region close up."""
    from astropy_healpix import healpix_to_lonlat

    ra, dec = (x.radian for x in healpix_to_lonlat(sky.index, 2**sky.order, order="nested"))
    peak = np.argmax(sky.density)
    held = sky.credible_levels <= 0.99
    held[peak] = True
    east = (ra[held] - ra[peak] + np.pi) % (2 * np.pi) - np.pi
    reach = np.hypot(east * np.cos(dec[peak]), dec[held] - dec[peak]).max()
    is_small = np.degrees(reach) < CLOSE_UP_DEGREES and abs(dec[peak]) + reach < np.pi / 2
    with _talk_style():
        figure = plt.figure(figsize=(12, 5) if is_small else (9, 5.4), layout="constrained")
        grid = figure.add_gridspec(1, 1 + is_small, width_ratios=[3, 2][: 1 + is_small])
        whole = figure.add_subplot(grid[0], projection="mollweide")
        x, y = np.meshgrid(
            np.linspace(-np.pi, np.pi, 2 * SKY_POINTS),
            np.linspace(-np.pi / 2, np.pi / 2, SKY_POINTS),
        )
        _draw_regions(whole, sky, x, y, np.pi - x, y)  # Right ascension grows to the left.
        ticks = np.arange(60, 360, 60)
        whole.set_xticks(np.pi - np.radians(ticks), [f"{tick}°" for tick in ticks])
        whole.set_yticks(np.radians(np.arange(-60, 61, 30)))
        whole.grid(alpha=0.4)
        if is_small:
            whole.plot(np.pi - ra[peak], dec[peak], "o", mfc="none", mec=SIGNAL_COLOUR, ms=22)
            margin = reach / 4
            ras = ra[peak] + np.linspace(east.min() - margin, east.max() + margin, SKY_POINTS)
            decs = np.linspace(dec[held].min() - margin, dec[held].max() + margin, SKY_POINTS)
            x, y = np.meshgrid(ras, decs.clip(-np.pi / 2, np.pi / 2))
            close = figure.add_subplot(grid[1], aspect=1 / np.cos(dec[peak]))
            _draw_regions(close, sky, np.degrees(x), np.degrees(y), x, y, CONTOUR_SMOOTHING)
            close.set(xlabel="Right ascension [deg]", ylabel="Declination [deg]")
            close.set_title("The circled region")
            close.invert_xaxis()
            close.locator_params(axis="x", nbins=3)
        low, high = np.quantile(posterior.samples["distance"], [0.05, 0.95])
        inner, outer = (f"{x:.0%} in {_figures(sky.area(x))} deg$^2$" for x in REGIONS)
        areas = f"{inner} (dashed) and {outer} (solid)"
        distances = f", at {_figures(low)} to {_figures(high)} Mpc" if high > low else ""
        figure.suptitle(f"{_title(posterior)}\n{areas}{distances}", fontsize=14)
    return figure


def _figures(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def plot_bands(posterior: "Posterior") -> Figure:
    """Draw the last cycles in each detector: the median of the waveforms, and their 90% band."""
    seconds = BAND_SECONDS_A_SOLAR_MASS * float(np.median(posterior.samples["mchirp"]))
    observations = sorted(posterior.observations, key=lambda each: each.detector)
    bands = [posterior.band_strains(0.9, 2 * seconds, each.detector) for each in observations]
    exponent = int(np.floor(np.log10(max(abs(upper.samples).max() for *_, upper in bands))))
    with _talk_style():
        size = 10, 1.4 + 2 * len(bands)
        figure, grid = plt.subplots(
            len(bands), figsize=size, sharex=True, squeeze=False, layout="constrained"
        )
        for axes, observation, band in zip(grid[:, 0], observations, bands, strict=True):
            lower, median, upper = (each.samples / 10.0**exponent for each in band)
            times = np.arange(len(median)) / observation.sample_rate
            times = MS_PER_SECOND * (times + (band[0].start_time - posterior.reference_time))
            axes.fill_between(times, lower, upper, color=SIGNAL_COLOUR, alpha=0.3, linewidth=0)
            axes.plot(times, median, color=SIGNAL_COLOUR, linewidth=1)
            axes.set_ylabel(f"{observation.detector} strain [$10^{{{exponent}}}$]".strip())
        latest = max(each.merger_time for each in observations) - posterior.reference_time
        axes.set_xlim(-MS_PER_SECOND * seconds, MS_PER_SECOND * (latest + seconds / 4))
        axes.set_xlabel(f"Time from GPS {posterior.reference_time:.4f} [ms]")
        figure.suptitle(f"{_title(posterior)}\nThe waveform's median and 90% band", fontsize=14)
    return figure
