"""Check posteriors on injections: P-P tests, black holes, eccentric orbits and other models."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import pyplot as plt
from pycbc import conversions
from scipy import stats

from pycbc_dlwave import Extractions, InputError, Posterior, estimate, extract
from pycbc_dlwave.common.errors import RunError
from pycbc_dlwave.common.plotting import house_style, save_figure
from pycbc_dlwave.inference.distances import redshift_at
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.inference.prior import NAMED_PRIORS
from pycbc_dlwave.simulation.events import EVENT_POPULATIONS, Angles, Event, Reach
from pycbc_dlwave.simulation.injector import NetworkInjection, NetworkInjector, design_curves
from pycbc_dlwave.simulation.population import HEAVIEST_STAR, POPULATIONS, Source, log_uniform
from pycbc_dlwave.types.strain import StrainSource

Generator = np.random.Generator
HLV = ("H1", "L1", "V1")
TRIANGLE = ("E1", "E2", "E3")
SNR_RANGE = (12, 100)
SNR_POWER = 3
"""The number of sources in an octave of SNR falls about as this power of it."""
NOISE_REACH = 2.5
"""Noise seldom moves an SNR further."""
CHIRP_MASS_RANGE = (0.9, 9.0)
CANDIDATES = 20_000
VARIED = (
    *("mchirp", "q", "spin1z", "spin2z", "lambda1", "lambda2", "tc", "ra", "dec"),
    *("distance", "inclination", "polarization", "coa_phase"),
)
TESTED = (*VARIED, "sky")
NAMES = (*TESTED, "chi_eff", "lambda_tilde")


class Trial(NamedTuple):
    """An injection, and what was extracted from it."""

    injection: NetworkInjection
    result: Extractions

    @classmethod
    def run(cls, injector: NetworkInjector, event: Event, snr: float, rng: Generator) -> "Trial":
        """Inject an event, and extract it with estimated PSDs and a time good to a second."""
        injection = injector.inject(event, snr, rng)
        return cls(
            injection, extract(strain_of(injection), injection.merger_time + rng.uniform(-0.8, 0.8))
        )

    @property
    def truth(self) -> dict[str, float]:
        """The injection's parameters."""
        event = self.injection.event
        source = event.source
        masses = source.mass1, source.mass2
        tides = np.array([*masses, source.lambda1, source.lambda2])[:, None]
        return (
            source.parameters()
            | vars(event)
            | {
                "mchirp": source.chirp_mass,
                "q": source.mass1 / source.mass2,
                "tc": self.injection.merger_time,
                "chi_eff": conversions.chi_eff(*masses, source.spin1z, source.spin2z),
                "lambda_tilde": conversions.lambda_tilde(*tides).item(),
            }
        )


def strain_of(injection: NetworkInjection) -> dict[str, StrainSource]:
    """Return an injection's strain as `extract` takes it."""
    return {x: StrainSource.holding(each, f"{x}:STRAIN") for x, each in injection.strains.items()}


def draw_from_prior(rng: Generator, reach: Reach, snr: float) -> Event:
    """Draw one of the default prior's sources that have about this SNR.

    Nearly all of them are heavy, so the chirp mass is first drawn evenly in its log. The data fix
    it so well that choosing by it is choosing by the data, which leaves a posterior valid.
    """
    prior = NAMED_PRIORS["high-spin"]
    chirp_mass = log_uniform(rng, *CHIRP_MASS_RANGE)
    q = rng.uniform(*prior.q, CANDIDATES)
    mass2 = conversions.mass2_from_mchirp_q(chirp_mass, q)
    angles = Angles.isotropic(rng, CANDIDATES)
    distance = angles.snr_at_1_mpc(chirp_mass, reach) / snr
    weights = np.exp(prior.distances.log_density(distance)) * mass2**2
    weights *= prior.holds({"mass1": mass2 * q, "mass2": mass2})
    index = rng.choice(CANDIDATES, p=weights / weights.sum())

    masses = mass2[index] * np.array([q[index], 1])
    is_star = masses / (1 + redshift_at(distance[index])) <= HEAVIEST_STAR
    tides = rng.uniform(*prior.lambda1, 2) * is_star
    source = Source(
        *masses, *rng.uniform(*prior.spin1z, 2), *tides, approximant=DEFAULT_APPROXIMANT
    )
    return replace(angles.event(index, source, rng), distance=distance[index])


def draw_from_et(rng: Generator, reach: Reach, snr: float) -> Event:
    """Draw one of the ET population, made with the model that the likelihood uses."""
    event = EVENT_POPULATIONS["et"].draw(rng, reach, snr)
    return replace(event, source=replace(event.source, approximant=DEFAULT_APPROXIMANT))


class Setting(NamedTuple):
    """A network, a prior, and a population that follows that prior."""

    injector: NetworkInjector
    prior: str
    draw: Callable[[Generator, Reach, float], Event]

    @staticmethod
    def _draw_snr(rng: Generator) -> float:
        """Draw a true SNR, from a density that the chance of being kept turns into the prior's."""
        snrs = np.geomspace(SNR_RANGE[0] - NOISE_REACH, SNR_RANGE[1] + NOISE_REACH, CANDIDATES)
        weights = (1 + NOISE_REACH / snrs) ** SNR_POWER
        return rng.choice(snrs, p=weights / weights.sum())

    def trials(self, seed: int) -> Iterator[Trial]:
        """Yield injections whose measured SNRs are about even in the log over `SNR_RANGE`.

        Choosing by the true SNR alone would bias the test, since the prior holds many more quiet
        sources than loud ones. So each is kept with a chance that grows as the cube of its
        measured SNR over its true one, which leaves a choice by the data alone.
        """
        for index in range(10**6):
            rng = np.random.default_rng([seed, index])
            snr = self._draw_snr(rng)
            event = self.draw(rng, self.injector.reach, snr)
            event = replace(event, polarization=event.polarization + np.pi * rng.integers(2))
            trial = Trial.run(self.injector, event, snr, rng)
            measured = trial.result.snr
            chance = (measured / (snr + NOISE_REACH)) ** SNR_POWER
            if SNR_RANGE[0] <= measured <= SNR_RANGE[1] and rng.random() < chance:
                yield trial


SETTINGS = {
    "hlv": Setting(
        NetworkInjector(design_curves(HLV), 4096, duration=128), "high-spin", draw_from_prior
    ),
    "et": Setting(NetworkInjector(design_curves(TRIANGLE)), "et", draw_from_et),
}


def ranks_of(posterior: Posterior, truth: dict[str, float], rng: Generator) -> dict[str, float]:
    """Return the posterior's share below each true value, and the sky's searched probability."""
    ranks = {}
    for name in NAMES:
        if name == "sky":
            ranks[name] = posterior.sky_map.searched_probability(truth["ra"], truth["dec"])
        else:
            column = posterior.samples[name]
            # A black hole's tides tie at zero, and take a random place among those that do.
            ranks[name] = np.mean(column < truth[name]) + rng.random() * np.mean(
                column == truth[name]
            )
    return ranks


def record_calibration(setting: Setting, options: argparse.Namespace) -> None:
    """Append a line for each injection to the record, which `report` then reads."""
    rng = np.random.default_rng(options.seed)
    for index, trial in enumerate(islice(setting.trials(options.seed), options.injections)):
        line = {"snr": trial.result.snr, "mchirp": trial.truth["mchirp"], "index": index}
        began = time.process_time()
        try:
            posterior = estimate(
                trial.result, prior=setting.prior, method=options.method, seed=index
            )
        except (InputError, RunError) as error:
            line["refused"] = str(error)
        else:
            line |= {
                "seconds": time.process_time() - began,
                "efficiency": posterior.efficiency,
                "is_eccentric": "eccentricity" in posterior.samples,
                "ranks": ranks_of(posterior, trial.truth, rng),
            }
        with options.record.open("a") as file:
            print(json.dumps(line), file=file)


def report(record: Path, plot: Path | None) -> None:
    """Print how many were refused, the efficiency, each interval's coverage and the P-P test."""
    lines = [json.loads(line) for line in record.read_text().splitlines()]
    answered = [line for line in lines if "ranks" in line]
    eccentric = sum(line["is_eccentric"] for line in answered)
    refused = len(lines) - len(answered)
    print(f"{len(lines)} injections: {refused} refused, {eccentric} called eccentric")
    for name in ("efficiency", "seconds"):
        quantiles = np.quantile([line[name] for line in answered], [0, 0.1, 0.5, 0.9, 1])
        print(f"{name} at 0, 10, 50, 90 and 100%: {quantiles.round(2)}")
    ranks = {name: np.array([line["ranks"][name] for line in answered]) for name in NAMES}
    p_values = {name: stats.kstest(column, "uniform").pvalue for name, column in ranks.items()}
    for name, column in ranks.items():
        covered = np.mean(column < 0.9 if name == "sky" else abs(column - 0.5) < 0.9 / 2)
        print(f"  {name:13} 90% coverage {covered:.0%}, p = {p_values[name]:.2g}")
    print(f"combined p = {stats.combine_pvalues([p_values[name] for name in TESTED]).pvalue:.2g}")
    if plot:
        draw_ranks(ranks, plot)


def draw_ranks(ranks: dict[str, np.ndarray], path: Path) -> None:
    """Draw the P-P plot, over the 1, 2 and 3 sigma bands of chance."""
    levels = np.linspace(0, 1, 201)
    count = len(ranks["sky"])
    with house_style():
        figure, axes = plt.subplots(figsize=(5.5, 5), layout="constrained")
        for share in (0.683, 0.954, 0.997):
            low, high = stats.binom.interval(share, count, levels)
            axes.fill_between(levels, low / count, high / count, color="k", alpha=0.08, lw=0)
        for name, colour in zip(TESTED, plt.get_cmap("tab20").colors, strict=False):
            shares = np.mean(ranks[name] <= levels[:, None], axis=1)
            axes.plot(levels, shares, lw=1, color=colour, label=name)
        axes.set(xlabel="Credible level", ylabel=f"Share of {count} injections")
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.legend(fontsize=8, ncols=2)
    save_figure(figure, path)


def draw_black_hole(rng: Generator) -> Source:
    """Draw a neutron star with a black hole."""
    return Source(
        mass1=rng.uniform(3.5, 6),
        mass2=rng.uniform(1.2, 1.5),
        spin1z=rng.uniform(-0.5, 0.5),
        lambda2=rng.uniform(0, 1000),
        inclination=np.arccos(rng.uniform(-1, 1)),
        approximant=DEFAULT_APPROXIMANT,
    )


def draw_loud_stars(rng: Generator) -> Source:
    """Draw ordinary neutron stars, of a model that is not the likelihood's."""
    return replace(POPULATIONS["low-spin"].draw(rng), approximant="IMRPhenomD_NRTidalv2")


def draw_eccentric_stars(rng: Generator) -> Source:
    """Draw ordinary stars of the likelihood's model, with LAL's phase for those eccentricities."""
    eccentricity = POPULATIONS["eccentric"].eccentricity
    stars = replace(POPULATIONS["low-spin"], eccentricity=eccentricity)
    return replace(stars, approximant=DEFAULT_APPROXIMANT).draw(rng)


SOURCES = {
    "black-holes": draw_black_hole,
    "eccentric": POPULATIONS["eccentric"].draw,
    "eccentric-stars": draw_eccentric_stars,
    "other-model": draw_loud_stars,
}


def count_held(options: argparse.Namespace) -> None:
    """Print how often the 99% intervals hold the truth, in 128 s of E1 and of H1 by turns."""
    injectors = [NetworkInjector(design_curves([x]), 4096, duration=128) for x in ("E1", "H1")]
    counts = dict.fromkeys(["refused", "called eccentric", "mchirp held", "lambda_tilde held"], 0)
    for index, injector in enumerate(islice(cycle(injectors), options.injections)):
        rng = np.random.default_rng([options.seed, index])
        event = Angles.isotropic(rng, 1).event(0, SOURCES[options.check](rng), rng)
        trial = Trial.run(injector, event, options.snr, rng)
        try:
            posterior = estimate(trial.result, prior=options.prior, seed=index)
        except (InputError, RunError) as error:
            counts["refused"] += 1
            print(f"{index} refused: {error}", flush=True)
            continue
        counts["called eccentric"] += "eccentricity" in posterior.samples
        for name in ("mchirp", "lambda_tilde"):
            low, high = posterior.interval(name, 0.99)
            counts[f"{name} held"] += bool(low <= trial.truth[name] <= high)
    print(f"{options.check} at SNR {options.snr:g}, of {options.injections}: {counts}")


def main() -> None:
    """Run one of the checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=[*SETTINGS, "report", *SOURCES])
    parser.add_argument("--record", type=Path, help="a P-P test's lines, which add up over runs")
    parser.add_argument("--method", choices=["flow", "bayesian"], default="flow")
    parser.add_argument("--injections", type=int, default=100)
    parser.add_argument("--prior", default="high-spin", help="except for a P-P test")
    parser.add_argument("--snr", type=float, default=20)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--plot-file", type=Path)
    options = parser.parse_args()
    if options.check in SOURCES:
        count_held(options)
        return
    if options.record is None:
        parser.error("a P-P test needs --record")
    if options.check in SETTINGS:
        record_calibration(SETTINGS[options.check], options)
    report(options.record, options.plot_file)


if __name__ == "__main__":
    main()
