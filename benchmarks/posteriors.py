"""Check posteriors: P-P tests on fresh injections, and beside pycbc_inference."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import combinations, cycle, islice
from pathlib import Path

import numpy as np
from inference_peer import CASES, Case, peer_samples
from matplotlib import pyplot as plt
from pycbc import conversions
from scipy import stats
from scipy.spatial.distance import jensenshannon

from pycbc_dlwave import Extraction, InputError, estimate, extract
from pycbc_dlwave.common.plotting import house_style, save_figure
from pycbc_dlwave.detection.options import METHODS
from pycbc_dlwave.inference.file import VARIABLE_PARAMETERS
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Population, Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

SPINS = {"high-spin": 0.998, "low-spin": 0.05}
CURVES = (EINSTEIN_TELESCOPE, "aLIGOZeroDetHighPower")
SNR_RANGE, DRAWN_SNRS = (12, 80), (9, 84)
MOST_CUBE = 1.8
NAMES = (*VARIABLE_PARAMETERS, "chi_eff", "lambda_tilde")


def truth(source: Source, merger: float, distance: float) -> np.ndarray:
    """Return a source's `NAMES`."""
    masses, spins, tides = (
        (getattr(source, name.format(1)), getattr(source, name.format(2)))
        for name in ("mass{}", "spin{}z", "lambda{}")
    )
    sums = (
        conversions.chi_eff(*masses, *spins),
        conversions.lambda_tilde(*np.array([*masses, *tides])[:, None]).item(),
    )
    return np.array(
        [source.chirp_mass, masses[0] / masses[1], *spins, *tides, merger, distance, *sums]
    )


def injections(
    prior: str, seconds: int, rng: np.random.Generator
) -> Iterator[tuple[Extraction, np.ndarray]]:
    """Yield events and their true parameters, in each curve by turns, as the prior draws them.

    The prior is uniform in volume, which would put nearly every event near SNR 12. Choosing by what
    the data show leaves a posterior valid. So distances are drawn uniform in their log, and kept
    by the cube of the true over the measured one, which evens out the measured SNRs.
    """
    population = Population((1, 3), (-SPINS[prior], SPINS[prior]), (0, 5000))
    for simulator in cycle([Simulator(model_curve(curve)) for curve in CURVES]):
        source, trigger = population.draw(rng), simulator.start_time + 116
        snr, merger = np.exp(rng.uniform(*np.log(DRAWN_SNRS))), 116 + rng.uniform(-1, 1)
        signal, horizon = simulator.signal_and_horizon(source, merger, rng.uniform(0, 2 * np.pi))
        strain = StrainSource.holding(simulator.strain(snr * signal + simulator.noise(rng)))
        if seconds < simulator.duration:
            strain = StrainSource.holding(strain.read(Span(4 - seconds, 4).shifted(trigger)))
        event, distance = extract(strain, trigger), horizon / snr
        chance = (distance / event.effective_distance) ** 3 / MOST_CUBE
        if SNR_RANGE[0] <= event.snr <= SNR_RANGE[1] and rng.random() < chance:
            yield event, truth(source, simulator.start_time + merger, distance)


def calibration(prior: str, count: int, seconds: int, seed: int, plot: Path | None) -> None:
    """Print each method's errors and coverage."""
    ranks, errors, efficiencies = {m: [] for m in METHODS}, {m: [] for m in METHODS}, []
    events = islice(injections(prior, seconds, np.random.default_rng([seed, 4])), count)
    for index, (event, true) in enumerate(events):
        try:
            posteriors = {m: estimate(event, prior=prior, method=m, seed=index) for m in METHODS}
        except InputError as error:
            print(f"refused {true.round(4)}: {error}", flush=True)
            continue
        efficiencies.append(posteriors["flow"].efficiency)
        for method, posterior in posteriors.items():
            samples = np.column_stack([posterior.samples[name] for name in NAMES])
            ranks[method].append(np.mean(samples < true, axis=0))
            errors[method].append(
                abs(np.median(samples, axis=0) - true)
                / np.where(np.isin(NAMES, ["mchirp", "distance"]), true, 1)
            )
    print(
        f"{prior}: {len(efficiencies)} of {count}; efficiency quantiles 0, 10, 50, 90%: "
        f"{np.quantile(efficiencies, [0, 0.1, 0.5, 0.9]).round(3)}"
    )
    print("| | " + " | ".join(NAMES) + " |")
    for method in METHODS:
        print(
            f"| {method}, median error |",
            *(f"{x:.2g} |" for x in np.median(errors[method], axis=0)),
        )
        if method != "point":
            p = [stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks[method])]
            covered = np.mean(abs(np.array(ranks[method]) - 0.5) < 0.45, axis=0)
            print(f"| {method}, 90% coverage |", *(f"{x:.0%} |" for x in covered))
            combined = stats.combine_pvalues(p[: len(VARIABLE_PARAMETERS)]).pvalue
            print(
                f"| {method}, P-P p-value |", *(f"{x:.2g} |" for x in p), f"combined {combined:.2g}"
            )
    if plot:
        draw_ranks(np.array(ranks["flow"]), plot)


def draw_ranks(ranks: np.ndarray, path: Path) -> None:
    """Draw the P-P plot, over the 1, 2 and 3 sigma bands of chance."""
    x, count = np.linspace(0, 1, 201), len(ranks)
    with house_style():
        figure, axes = plt.subplots(figsize=(5.5, 5), layout="constrained")
        for share in (0.683, 0.954, 0.997):
            axes.fill_between(
                x,
                *np.divide(stats.binom.interval(share, count, x), count),
                color="k",
                alpha=0.08,
                lw=0,
            )
        for name, column in zip(NAMES, ranks.T, strict=True):
            axes.plot(x, np.mean(column <= x[:, None], axis=1), lw=1, label=name)
        axes.set(
            xlabel="Credible level", ylabel=f"Share of {count} injections", xlim=(0, 1), ylim=(0, 1)
        )
        axes.legend(fontsize=8)
    save_figure(figure, path)


def divergence(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Jensen-Shannon divergence in nats, between kernel densities of one width."""
    width, both = first.std() * 5000 ** (-1 / 5), np.concatenate([first, second])
    grid = np.linspace(both.min(), both.max(), 300) - both.mean()
    densities = (
        stats.gaussian_kde(x - both.mean(), width / x.std())(grid) for x in (first, second)
    )
    return float(jensenshannon(*densities) ** 2)


def comparison(folder: Path) -> None:
    """Print the divergence from pycbc_inference on each of `CASES`, and both times.

    Its runs are pooled, and their divergence from one another shows its own scatter.
    """
    print("| case | " + " | ".join(VARIABLE_PARAMETERS) + " | our seconds | PyCBC's | efficiency |")
    for index, (curve, spin, snr, _, runs) in enumerate(CASES):
        case = Case.make(index)
        peers = [peer_samples(index, folder, seed + 1) for seed in range(runs)]
        theirs, seconds = zip(*peers, strict=True)
        prior, times = next(name for name, most in SPINS.items() if most == spin), []
        band = {"low_frequency_cutoff": case.low_frequency_cutoff}
        for _ in range(3):
            began = time.perf_counter()
            ours = estimate(
                StrainSource.holding(case.strain), round(case.trigger), curve, prior=prior, **band
            )
            times.append(time.perf_counter() - began)
        pooled = {n: np.concatenate([run[n] for run in theirs]) for n in VARIABLE_PARAMETERS}
        print(
            f"| {curve}, {prior}, SNR {snr} |",
            *_cells([(pooled, ours.samples)]),
            f"{max(times[1:]):.2f} | {np.mean(seconds):.0f} | {ours.efficiency:.0%} |",
        )
        if runs > 1:
            print("| worst single run |", *_cells([(run, ours.samples) for run in theirs]))
            print("| worst pair of its runs |", *_cells(list(combinations(theirs, 2))))


def _cells(pairs: list[tuple[dict, dict]]) -> Iterator[str]:
    for name in VARIABLE_PARAMETERS:
        yield f"{max(divergence(first[name], second[name]) for first, second in pairs):.4f} |"


def main() -> None:
    """Run one of the two checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["calibration", "comparison"])
    parser.add_argument("--prior", choices=SPINS, default="high-spin")
    parser.add_argument("--injections", type=int, default=300)
    parser.add_argument("--seconds", type=int, default=128, help="of strain")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--plot-file", type=Path)
    parser.add_argument("--peer-dir", type=Path, help="keeps PyCBC's runs, which take minutes each")
    options = parser.parse_args()
    if options.check == "calibration":
        calibration(
            options.prior, options.injections, options.seconds, options.seed, options.plot_file
        )
    else:
        with tempfile.TemporaryDirectory() as scratch:
            comparison(options.peer_dir or Path(scratch))


if __name__ == "__main__":
    main()
