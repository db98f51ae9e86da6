"""A scan's events over time, and their count against its background."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from pycbc_dlwave.common.plotting import DATA_COLOUR, SIGNAL_COLOUR, house_style
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.search.rates import COMMON_RANKING, Background
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.types.span import Span, merge_spans, spans_without

LEAST_COUNT = 0.01
"""The count's axis starts here."""
LEAST_TOP_RANKING = 12.0


def plot_triggers(triggers: Triggers) -> Figure:
    """Draw the two panels."""
    searched = merge_spans(span for spans in triggers.searched.values() for span in spans)
    with house_style():
        figure, (left, right) = plt.subplots(
            1, 2, figsize=(11, 4), width_ratios=(3, 2), layout="constrained"
        )
        _draw_events(figure, left, triggers.events, searched)
        _draw_counts(right, triggers, sum(span.duration for span in searched))
        figure.suptitle(f"{counted(len(triggers), 'event')} in {', '.join(triggers.detectors)}")
    return figure


def _plain_numbers(axis: Axis, steps: tuple[float, ...] = (1, 2, 3, 5)) -> None:
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_formatter(ticker.NullFormatter())


def _draw_events(
    figure: Figure, axes: Axes, events: np.ndarray, searched: tuple[Span, ...]
) -> None:
    whole = Span(searched[0].start, searched[-1].end)
    unit, seconds = ("Hours", 3600) if whole.duration > 2 * 3600 else ("Seconds", 1)
    for gap in spans_without(whole, searched):
        axes.axvspan(*(np.array(gap) - whole.start) / seconds, color=DATA_COLOUR, linewidth=0)
    scale = LogNorm(COMMON_RANKING, events["snr"].max(initial=LEAST_TOP_RANKING))
    times = (events["time"] - whole.start) / seconds
    dots = axes.scatter(
        times, events["chirp_mass"], 18, events["snr"], norm=scale, cmap="viridis_r"
    )
    _plain_numbers(figure.colorbar(dots, label="Network SNR").ax.yaxis)
    axes.set(
        title="Events over time",
        xlabel=f"{unit} from GPS {whole.start:.0f}",
        xlim=(0, whole.duration / seconds),
        ylabel="Chirp mass in the detector's frame ($M_\\odot$)",
        yscale="log",
        ylim=(0.6, 15),
    )
    _plain_numbers(axes.yaxis)


def _draw_counts(axes: Axes, triggers: Triggers, seconds: float) -> None:
    found = np.sort(triggers.events["ranking"])
    low = found.min(initial=COMMON_RANKING)
    high = found.max(initial=LEAST_TOP_RANKING)
    axes.step(found, np.arange(len(found), 0, -1), ".-", color=SIGNAL_COLOUR, label="Events")
    background = Background(triggers.background, triggers.background_seconds)
    if (background.ranking > low).any():
        counts = background.louder_than(background.ranking) * seconds / background.seconds
        axes.step(background.ranking, counts, color="#d1761a", label="Counted in the background")
    rankings = np.geomspace(low, high, 400)
    expected = background.rate(rankings) * seconds / SECONDS_PER_DAY
    axes.plot(rankings, expected, "k--", linewidth=1, label="Expected from noise")
    axes.set(
        title="Their count against the background",
        xlabel="Ranking statistic",
        xscale="log",
        xlim=(low, 1.05 * high),
        ylabel="Number that rank higher",
        yscale="log",
        ylim=(LEAST_COUNT, 3 * max(len(found), expected[0], 1)),
    )
    _plain_numbers(axes.xaxis, (1, 1.2, 1.5, 2, 3, 5, 7, 8))
    axes.legend()
