"""The ``--search`` half of ``pycbc_dlwave_evaluate``."""

import argparse
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.cli.program import within
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.search.options import SHIPPED_CLASSIFIER

if TYPE_CHECKING:
    from pycbc_dlwave.evaluation.search import Draw, Foreground, SearchBench

SHOWN_FALSE_ALARMS = (1, 3, 10, 100)
"""The table has a column at the threshold that each of these counts of false alarms pass."""
MAX_BACKGROUND_SECONDS = 100.0 * SECONDS_PER_DAY
MAX_GLITCHES_PER_MINUTE = 120.0
CELL_WIDTH = 14


def add_search_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that score the scan instead of the extraction."""
    add = parser.add_argument_group("the scan").add_argument
    add("--search", action="store_true", help="give ROC curves and the sensitive distance instead")
    add(
        "--classifier",
        nargs="+",
        default=[],
        help=f"{SHIPPED_CLASSIFIER} or model files, to compare; the first enters the ranking",
    )
    add(
        "--background-seconds",
        type=within(1.0, MAX_BACKGROUND_SECONDS),
        default=3600,
        help="of noise alone; default: %(default)s",
    )
    add(
        "--glitch-rate",
        type=within(0.0, MAX_GLITCHES_PER_MINUTE),
        default=0,
        metavar="PER_MINUTE",
        help="made-up glitches to add",
    )


def evaluate_search(
    options: argparse.Namespace, bench: "SearchBench", draw: "Draw"
) -> dict[str, Any]:
    """Run the scan on noise and on injections, print and draw the curves, and return the record."""
    from pycbc_dlwave.evaluation.search import curves

    noise_chunks, injected_chunks = _scan_chunks(options, bench, draw)
    seconds = len(noise_chunks) * bench.mergers.duration
    injections = np.concatenate([chunk.injections for chunk in injected_chunks])
    background = bench.statistics(noise_chunks)
    found = bench.statistics([chunk.tables for chunk in injected_chunks])
    tables = {name: curves(background[name], seconds, injections, found[name]) for name in found}

    title = f"{len(injections)} injections, and {seconds:.0f} s of noise alone"
    print(title)
    _print_table(tables, seconds)
    if options.plot_dir:
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.evaluation.plot import plot_search

        save_figure(plot_search(tables, title), options.plot_dir / "search.png")
        print(f"plots: {options.plot_dir}")
    return {
        "background_seconds": seconds,
        "curves": tables,
        "injections": {name: injections[name].tolist() for name in injections.dtype.names or ()},
        "statistics": {name: values.tolist() for name, values in found.items()},
    }


def _scan_chunks(
    options: argparse.Namespace, bench: "SearchBench", draw: "Draw"
) -> tuple[list[list[np.ndarray]], list["Foreground"]]:
    """Return what the chunks of noise alone give, and what those with injections do."""
    from tqdm import tqdm

    from pycbc_dlwave.common.workers import workers
    from pycbc_dlwave.evaluation.search import SIGNALS_PER_CHUNK

    wanted = math.ceil(options.background_seconds / bench.mergers.duration)
    quiet = int(min(wanted, bench.most_chunks))
    injected = math.ceil(options.sources / SIGNALS_PER_CHUNK)

    def jobs() -> Iterator[Callable[[], Any]]:
        for index in range(quiet):
            yield bench.background(index, options.seed)
        for index in range(injected):
            yield bench.foreground(index, options.seed, draw)

    with workers() as pool:
        running = pool.run(enumerate(jobs()))
        done = dict(tqdm(running, total=quiet + injected, unit="chunk", disable=None))
    in_order = [done[index] for index in sorted(done)]
    return in_order[:quiet], in_order[quiet:]


def _print_table(tables: dict[str, dict[str, list[float]]], seconds: float) -> None:
    from pycbc_dlwave.evaluation.search import ROC_SNR_RANGE

    low, high = ROC_SNR_RANGE
    print(f"Sensitive effective distance in Mpc, and the share found at SNR {low:g} to {high:g}:")
    rates = np.array(tables["SNR"]["false_alarms_per_day"])
    counts = rates * seconds / SECONDS_PER_DAY
    shown = np.unique([abs(counts - count).argmin() for count in SHOWN_FALSE_ALARMS])
    rows = {"false alarms a day": [f"{rates[index]:.3g}" for index in shown]}
    for name, table in tables.items():
        distances = table["sensitive_distance"]
        shares = table["share_found"]
        rows[name] = [f"{distances[index]:.0f} ({shares[index]:.0%})" for index in shown]
    width = max(map(len, rows))
    for name, cells in rows.items():
        print(f"  {name:{width}}", *(cell.rjust(CELL_WIDTH) for cell in cells))
