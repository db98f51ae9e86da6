"""The ``--search`` half of ``pycbc_dlwave_evaluate``."""

import argparse
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.cli.program import at_least
from pycbc_dlwave.simulation.population import Source

if TYPE_CHECKING:
    from pycbc_dlwave.evaluation.search import SearchBench

SHOWN_FALSE_ALARMS = (1, 3, 10, 100)


def add_search_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that score the scan instead of the extraction."""
    add = parser.add_argument_group("the scan").add_argument
    add("--search", action="store_true", help="give ROC curves and the sensitive distance instead")
    add(
        "--classifier",
        nargs="+",
        default=["classifier"],
        help="model files to compare; the first enters the ranking; default: the shipped one",
    )
    add(
        "--background-seconds",
        type=at_least(1.0),
        default=3600,
        help="of noise alone; default: %(default)s",
    )
    add(
        "--glitch-rate",
        type=at_least(0.0),
        default=0,
        metavar="PER_MINUTE",
        help="made-up glitches to add",
    )


def evaluate_search(
    options: argparse.Namespace, bench: "SearchBench", draw: Callable[[np.random.Generator], Source]
) -> dict[str, Any]:
    """Run the scan on noise and on injections, print and draw the curves, and return the record."""
    from tqdm import tqdm

    from pycbc_dlwave.common.workers import workers
    from pycbc_dlwave.evaluation.search import MERGERS, SIGNALS_PER_STRETCH, curves

    quiet = int(min(math.ceil(options.background_seconds / MERGERS.duration), bench.most_stretches))
    loud, seconds = math.ceil(options.sources / SIGNALS_PER_STRETCH), quiet * MERGERS.duration
    jobs = (
        (
            i,
            bench.background(i, options.seed)
            if i < quiet
            else bench.foreground(i - quiet, options.seed, draw),
        )
        for i in range(quiet + loud)
    )
    with workers() as pool:
        done = dict(tqdm(pool.run(jobs), total=quiet + loud, unit="stretch", disable=None))
    rows, matches = zip(*(done[i] for i in range(quiet, quiet + loud)), strict=True)
    injections = np.concatenate(rows)
    background, found = (
        bench.statistics([np.concatenate(tables) for tables in zip(*parts, strict=True)])
        for parts in ([done[i] for i in range(quiet)], matches)
    )
    tables = {name: curves(background[name], seconds, injections, found[name]) for name in found}

    title = f"{len(injections)} injections, and {seconds:.0f} s of noise alone"
    print(f"{title}\nSensitive effective distance in Mpc, and the share found at SNR 7 to 12:")
    rates = np.array(tables["SNR"]["false_alarms_per_day"])
    places = np.unique(
        [abs(rates * seconds / 86_400 - count).argmin() for count in SHOWN_FALSE_ALARMS]
    )
    width = max(*map(len, tables), 18)
    print(f"  {'false alarms a day':{width}}", *(f"{rates[i]:14.3g}" for i in places))
    for name, table in tables.items():
        cells = (
            f"{table['sensitive_distance'][i]:.0f} ({table['share_found'][i]:.0%})" for i in places
        )
        print(f"  {name:{width}}", *(f"{cell:>14}" for cell in cells))
    if options.plot_dir:
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.evaluation.plot import plot_search

        save_figure(plot_search(tables, title), options.plot_dir / "search.png")
        print(f"plots: {options.plot_dir}")
    columns = {name: injections[name].tolist() for name in injections.dtype.names or ()}
    return {
        "background_seconds": seconds,
        "curves": tables,
        "injections": columns,
        "statistics": {name: values.tolist() for name, values in found.items()},
    }
