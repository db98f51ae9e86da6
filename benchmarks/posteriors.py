"""Check posteriors: P-P tests, refusals of sources beyond the prior, and beside pycbc_inference."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from inference_peer import CASES, Case, peer_samples
from matplotlib import pyplot as plt
from pycbc import conversions
from scipy import stats
from scipy.spatial.distance import jensenshannon

from pycbc_dlwave import Extraction, InputError, Posterior, estimate, extract
from pycbc_dlwave.common.errors import RunError
from pycbc_dlwave.common.plotting import house_style, save_figure
from pycbc_dlwave.inference.options import METHODS
from pycbc_dlwave.inference.result import INTRINSIC
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Population, Source, log_uniform
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

PRIORS = {
    "high-spin": Population(mass=(1, 3), spin=(-0.998, 0.998), tidal_deformability=(0, 5000)),
    "low-spin": Population(mass=(1, 3), spin=(-0.05, 0.05), tidal_deformability=(0, 5000)),
}
CURVES = (EINSTEIN_TELESCOPE, "aLIGOZeroDetHighPower")
TRIGGER = 116
"""Seconds into the segment. The merger is within a second of it."""
SECONDS_AFTER_TRIGGER = 4
"""Where short data end."""
SNR_RANGE = (12, 80)
DRAWN_SNRS = (9, 84)
"""True SNRs that noise can bring into that range."""
MOST_VOLUME_RATIO = 1.8
"""Of the true distance's volume to the measured one's."""
VARIED = (*INTRINSIC, "tc", "distance")
NAMES = (*VARIED, "chi_eff", "lambda_tilde")
RELATIVE_ERRORS = ("mchirp", "distance")

BLACK_HOLE_SNRS = (20, 20)
CANONICAL_MASS = 1.4
CANONICAL_LAMBDA = (200, 800)
"""The tidal deformability of a star of that mass, about as GW170817 allows."""
LAMBDA_POWER = -6
"""At a fixed radius, the tidal deformability falls about as this power of the mass."""

KERNEL_WIDTH = 5000 ** (-1 / 5)
"""In standard deviations: Scott's rule, for about as many samples as one of PyCBC's runs has."""
DENSITY_POINTS = 300
WARM_RUNS = 2


class Injection(NamedTuple):
    """An extraction, and the true values of `NAMES`."""

    event: Extraction
    truth: dict[str, float]


def simulators() -> Iterator[Simulator]:
    """Yield a simulator for each of `CURVES`, by turns, for ever."""
    return cycle([Simulator(model_curve(curve)) for curve in CURVES])


def inject(
    simulator: Simulator, source: Source, snr: float, seconds: int, rng: np.random.Generator
) -> Injection:
    """Extract a source from that many seconds of fresh noise, with the PSD estimated."""
    merger = TRIGGER + rng.uniform(-1, 1)
    signal, horizon = simulator.signal_and_horizon(source, merger, rng.uniform(0, 2 * np.pi))
    strain = StrainSource.holding(simulator.strain(snr * signal + simulator.noise(rng)))
    trigger = simulator.start_time + TRIGGER
    if seconds < simulator.duration:
        end = trigger + SECONDS_AFTER_TRIGGER
        strain = StrainSource.holding(strain.read(Span(end - seconds, end)))

    masses = source.mass1, source.mass2
    tides = source.lambda1, source.lambda2
    truth = source.parameters() | {
        "mchirp": source.chirp_mass,
        "q": source.mass1 / source.mass2,
        "tc": simulator.start_time + merger,
        "distance": horizon / snr,
        "chi_eff": conversions.chi_eff(*masses, source.spin1z, source.spin2z),
        "lambda_tilde": conversions.lambda_tilde(*np.array([*masses, *tides])[:, None]).item(),
    }
    return Injection(extract(strain, trigger), {name: truth[name] for name in NAMES})


def draw_from_prior(prior: str, seconds: int, rng: np.random.Generator) -> Iterator[Injection]:
    """Yield injections as the prior draws them.

    The prior is uniform in volume, which would put nearly every event near SNR 12. Choosing by what
    the data show leaves a posterior valid. So distances are drawn uniform in their log, and kept
    by the cube of the true over the measured one, which evens out the measured SNRs.
    """
    for simulator in simulators():
        source = PRIORS[prior].draw(rng)
        event, truth = inject(simulator, source, log_uniform(rng, *DRAWN_SNRS), seconds, rng)
        chance = (truth["distance"] / event.effective_distance) ** 3 / MOST_VOLUME_RATIO
        if SNR_RANGE[0] <= event.snr <= SNR_RANGE[1] and rng.random() < chance:
            yield Injection(event, truth)


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def calibration(prior: str, count: int, seconds: int, seed: int, plot: Path | None) -> None:
    """Print each method's errors and coverage. The sources are of the prior, so it is trusted."""
    ranks = {method: [] for method in METHODS}
    errors = {method: [] for method in METHODS}
    efficiencies = []
    injections = draw_from_prior(prior, seconds, np.random.default_rng([seed, 4]))
    for index, (event, truth) in enumerate(islice(injections, count)):
        try:
            posteriors = [
                estimate(event, prior=prior, method=method, seed=index, trust_prior=True)
                for method in METHODS
            ]
        except (InputError, RunError) as error:
            print(f"refused {truth}: {error}", flush=True)
            continue
        true = np.array(list(truth.values()))
        unit = np.where(np.isin(NAMES, RELATIVE_ERRORS), true, 1)
        for posterior in posteriors:
            samples = np.column_stack([posterior.samples[name] for name in NAMES])
            ranks[posterior.method].append(np.mean(samples < true, axis=0))
            errors[posterior.method].append(abs(np.median(samples, axis=0) - true) / unit)
            if posterior.method == "flow":
                efficiencies.append(posterior.efficiency)

    quantiles = np.quantile(efficiencies, [0, 0.1, 0.5, 0.9]).round(3)
    print(f"{prior}: {len(efficiencies)} of {count}; efficiency at 0, 10, 50 and 90%: {quantiles}")
    print_row("", *NAMES)
    for method in METHODS:
        medians = np.median(errors[method], axis=0)
        print_row(f"{method}, median error", *(f"{error:.2g}" for error in medians))
        if method != "point":
            print_coverage(method, np.array(ranks[method]))
    if plot:
        draw_ranks(np.array(ranks["flow"]), plot)


def print_coverage(method: str, ranks: np.ndarray) -> None:
    """Print how often the 90% intervals hold the truth, and whether its ranks are uniform."""
    covered = np.mean(abs(ranks - 0.5) < 0.9 / 2, axis=0)
    print_row(f"{method}, 90% coverage", *(f"{share:.0%}" for share in covered))
    p_values = [stats.kstest(column, "uniform").pvalue for column in ranks.T]
    combined = stats.combine_pvalues(p_values[: len(VARIED)]).pvalue
    print_row(f"{method}, P-P p-value", *(f"{p:.2g}" for p in p_values), f"combined {combined:.2g}")


def draw_ranks(ranks: np.ndarray, path: Path) -> None:
    """Draw the P-P plot, over the 1, 2 and 3 sigma bands of chance."""
    levels = np.linspace(0, 1, 201)
    count = len(ranks)
    with house_style():
        figure, axes = plt.subplots(figsize=(5.5, 5), layout="constrained")
        for share in (0.683, 0.954, 0.997):
            low, high = stats.binom.interval(share, count, levels)
            axes.fill_between(levels, low / count, high / count, color="k", alpha=0.08, lw=0)
        for name, column in zip(NAMES, ranks.T, strict=True):
            axes.plot(levels, np.mean(column <= levels[:, None], axis=1), lw=1, label=name)
        axes.set(
            xlabel="Credible level", ylabel=f"Share of {count} injections", xlim=(0, 1), ylim=(0, 1)
        )
        axes.legend(fontsize=8)
    save_figure(figure, path)


def draw_black_hole(most_spin: float, rng: np.random.Generator) -> Source:
    """Draw a neutron star with a black hole, which lies beyond both priors."""
    return Source(
        mass1=rng.uniform(3.5, 6),
        mass2=rng.uniform(1.2, 1.5),
        spin1z=rng.uniform(-most_spin, most_spin),
        lambda2=rng.uniform(0, 1000),
    )


def draw_real_stars(masses: tuple[float, float], rng: np.random.Generator) -> Source:
    """Draw two slow stars of one radius, whose tides are small. They lie within both priors."""
    mass2, mass1 = np.sort(rng.uniform(*masses, 2))
    spin1z, spin2z = rng.uniform(*PRIORS["low-spin"].spin, 2)
    relative_masses = np.array([mass1, mass2]) / CANONICAL_MASS
    lambda1, lambda2 = rng.uniform(*CANONICAL_LAMBDA) * relative_masses**LAMBDA_POWER
    return Source(mass1, mass2, spin1z, spin2z, lambda1, lambda2)


class Trial(NamedTuple):
    """A number of sources, and the priors under which each is estimated."""

    name: str
    count: int
    draw: Callable[[np.random.Generator], Source]
    snrs: tuple[float, float] = SNR_RANGE
    priors: tuple[str, ...] = tuple(PRIORS)


TRIALS = (
    Trial("black hole, no spin", 40, partial(draw_black_hole, 0.0), BLACK_HOLE_SNRS),
    Trial("black hole, spin to 0.5", 40, partial(draw_black_hole, 0.5), BLACK_HOLE_SNRS),
    Trial("the high-spin prior", 200, PRIORS["high-spin"].draw, priors=("high-spin",)),
    Trial("the low-spin prior", 200, PRIORS["low-spin"].draw, priors=("low-spin",)),
    Trial("ordinary stars", 100, partial(draw_real_stars, (1.1, 2.0))),
    Trial("heavy stars", 30, partial(draw_real_stars, (1.8, 2.8))),
)
OUTCOMES = ("not detected", "refused", "not sampled", "answered", "noted", "missed", "unnoted miss")


def outcomes(injection: Injection, prior: str) -> list[str]:
    """Return the `OUTCOMES` of an estimate with default settings.

    An answer is noted if it names a black hole, and missed if the true chirp mass is outside its
    99% interval.
    """
    if not injection.event.detected:
        return ["not detected"]
    try:
        posterior = estimate(injection.event, prior=prior)
    except InputError:
        return ["refused"]
    except RunError:
        return ["not sampled"]
    low, high = posterior.interval("mchirp", 0.99)
    is_missed = not low < injection.truth["mchirp"] < high
    is_noted = any("black hole" in note for note in posterior.notes)
    marks = {"noted": is_noted, "missed": is_missed, "unnoted miss": is_missed and not is_noted}
    return ["answered", *(name for name, holds in marks.items() if holds)]


def refusals(most: int, seconds: int, seed: int) -> None:
    """Print what becomes of the sources of each of `TRIALS`, or of its first ``most``."""
    print_row("sources", "prior", "count", *OUTCOMES)
    for index, trial in enumerate(TRIALS):
        rng = np.random.default_rng([seed, 13, index])
        count = min(trial.count, most)
        counts = {prior: Counter() for prior in trial.priors}
        for simulator in islice(simulators(), count):
            snr = log_uniform(rng, *trial.snrs)
            injection = inject(simulator, trial.draw(rng), snr, seconds, rng)
            for prior, counted in counts.items():
                counted.update(outcomes(injection, prior))
        for prior, counted in counts.items():
            print_row(trial.name, prior, count, *(counted[name] for name in OUTCOMES))


def divergence(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Jensen-Shannon divergence in nats, between kernel densities of one width."""
    width = first.std() * KERNEL_WIDTH
    both = np.concatenate([first, second])
    centre = both.mean()
    grid = np.linspace(both.min(), both.max(), DENSITY_POINTS) - centre
    densities = (stats.gaussian_kde(x - centre, width / x.std())(grid) for x in (first, second))
    return float(jensenshannon(*densities) ** 2)


def worst_divergences(pairs: list[tuple[dict, dict]]) -> Iterator[str]:
    """Yield each parameter's largest divergence, over pairs of sets of samples."""
    for name in VARIED:
        yield f"{max(divergence(first[name], second[name]) for first, second in pairs):.4f}"


def timed_estimate(case: Case) -> tuple[Posterior, float]:
    """Return our posterior of a case, and the most seconds that a warm call took."""
    seconds = []
    for _ in range(1 + WARM_RUNS):
        began = time.perf_counter()
        posterior = estimate(
            StrainSource.holding(case.strain),
            round(case.trigger),
            case.plan.curve,
            prior=case.plan.prior,
            low_frequency_cutoff=case.low_frequency_cutoff,
        )
        seconds.append(time.perf_counter() - began)
    return posterior, max(seconds[1:])


def comparison(folder: Path) -> None:
    """Print the divergence from pycbc_inference on each of `CASES`, and both times.

    Its runs are pooled, and their divergence from one another shows its own scatter.
    """
    print_row("case", *VARIED, "our seconds", "PyCBC's", "efficiency")
    for index, plan in enumerate(CASES):
        runs = [peer_samples(index, folder, seed + 1) for seed in range(plan.runs)]
        theirs, their_seconds = zip(*runs, strict=True)
        pooled = {name: np.concatenate([run[name] for run in theirs]) for name in VARIED}
        ours, seconds = timed_estimate(Case.make(index))
        print_row(
            f"{plan.curve}, {plan.prior}, SNR {plan.snr}",
            *worst_divergences([(pooled, ours.samples)]),
            f"{seconds:.2f}",
            f"{np.mean(their_seconds):.0f}",
            f"{ours.efficiency:.0%}",
        )
        if plan.runs > 1:
            with_ours = [(run, ours.samples) for run in theirs]
            print_row("worst single run", *worst_divergences(with_ours))
            print_row("worst pair of its runs", *worst_divergences(list(combinations(theirs, 2))))


def main() -> None:
    """Run one of the checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["calibration", "refusals", "comparison"])
    parser.add_argument("--prior", choices=PRIORS, default="high-spin", help="for calibration")
    parser.add_argument("--injections", type=int, default=300, help="the most of one population")
    parser.add_argument("--seconds", type=int, default=128, help="of strain")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--plot-file", type=Path)
    parser.add_argument("--peer-dir", type=Path, help="keeps PyCBC's runs, which take minutes each")
    options = parser.parse_args()
    if options.check == "calibration":
        calibration(
            options.prior, options.injections, options.seconds, options.seed, options.plot_file
        )
    elif options.check == "refusals":
        refusals(options.injections, options.seconds, options.seed)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            comparison(options.peer_dir or Path(scratch))


if __name__ == "__main__":
    main()
