"""Compare posteriors with pycbc_inference's, on three injections in H1, L1 and V1.

The protocol: both see the same strain, the true PSDs, the band from 30 Hz and the same prior. PyCBC
is told the chirp mass and the time closely, and both are told the region of the sky and a quarter
turn of polarisation. PyCBC uses relative binning and dynesty, and integrates out and then
reconstructs the distance and the phase. Every one-dimensional posterior is compared by its
Jensen-Shannon divergence, against PyCBC's pooled runs.
"""

import argparse
import json
import os
import subprocess
import time
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycbc.inference.io import loadfile
from scipy import stats
from scipy.spatial.distance import jensenshannon

from pycbc_dlwave import estimate
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.inference.prior import NAMED_PRIORS
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import (
    DESIGN_CURVES,
    NetworkInjection,
    NetworkInjector,
    design_curves,
)
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.strain import StrainSource

DETECTORS = ("H1", "L1", "V1")
SAMPLE_RATE = 8192
"""PyCBC's band must pass the merger, or the model's time zero moves with the tides."""
LOW_HZ = 30
NOISE_CURVE_STEP_HZ = 0.625
"""PyCBC's sharp cutoff passes what our 1 Hz roll-off does when it is this much higher."""
RATIOS = (1, 2)
"""These leave one kind of binary at each injection's chirp mass."""
TIME_REACH = 0.05
DISTANCE_REACH = (1 / 8, 2.5)
DYNESTY = {"name": "dynesty", "nlive": 400, "sample": "rwalk", "walks": 35, "dlogz": 0.2}
SKY_REACH = 0.25
"""Radians either side of the true position."""
KERNEL_WIDTH = 2000 ** (-1 / 5)
"""In standard deviations: Scott's rule, for about as many samples as one of PyCBC's runs has."""
DENSITY_POINTS = 300


class Case(NamedTuple):
    """An injection, and its prior."""

    event: Event
    snr: float
    prior: str
    chirp_mass_reach: float

    @property
    def angles(self) -> dict[str, tuple[float, float]]:
        """The ranges that both are given. They leave the posterior one peak."""
        event = self.event
        is_facing = event.source.inclination < np.pi / 2
        return {
            "ra": (event.ra - SKY_REACH, event.ra + SKY_REACH),
            "dec": (event.dec - SKY_REACH, event.dec + SKY_REACH),
            "inclination": (0, np.pi / 2) if is_facing else (np.pi / 2, np.pi),
            "polarization": (0, np.pi / 2),
        }

    def inject(self) -> NetworkInjection:
        """Make its strain."""
        injector = NetworkInjector(design_curves(DETECTORS), SAMPLE_RATE, 26, duration=128)
        return injector.inject(self.event, self.snr, np.random.default_rng([15, int(self.snr)]))


def _event(*stars: float, inclination: float, ra: float, dec: float) -> Event:
    has_tides = len(stars) > 4
    approximant = DEFAULT_APPROXIMANT if has_tides else "IMRPhenomXAS"
    source = Source(*stars, inclination=inclination, approximant=approximant)
    return Event(source, ra, dec, polarization=0.7, coa_phase=1.0)


CASES = (
    Case(_event(9, 6, 0.3, -0.2, inclination=0.9, ra=2.0, dec=0.6), 18, "high-spin", 0.03),
    Case(
        _event(1.9, 1.6, 0.02, 0, 600, 1500, inclination=0.5, ra=4.0, dec=-0.5),
        20,
        "low-spin",
        0.002,
    ),
    Case(
        _event(2.0, 1.5, 0, -0.03, 300, 900, inclination=2.2, ra=1.2, dec=0.9),
        30,
        "low-spin",
        0.002,
    ),
)


def _configuration(case: Case, injection: NetworkInjection, frame: Path) -> str:
    event = injection.event
    source = event.source
    prior = NAMED_PRIORS[case.prior]
    tc = injection.merger_time
    tides = ("lambda1", "lambda2") if source.lambda2 else ()
    masses = source.chirp_mass * (1 + case.chirp_mass_reach * np.array([-1, 1]))
    priors = {
        "mchirp": ("mchirp_from_uniform_mass1_mass2", *masses),
        "q": ("q_from_uniform_mass1_mass2", *RATIOS),
        **{name: ("uniform", *prior.ranges[name]) for name in ("spin1z", "spin2z", *tides)},
        "tc": ("uniform", tc - TIME_REACH, tc + TIME_REACH),
        "distance": ("uniform_radius", *(event.distance * end for end in DISTANCE_REACH)),
    }
    kinds = {"ra": "uniform", "dec": "cos_angle", "inclination": "sin_angle"}
    priors |= {name: (kinds.get(name, "uniform"), *ends) for name, ends in case.angles.items()}
    stars = "mass1", "mass2", "spin1z", "spin2z", *tides

    def each(values: Any) -> str:
        return " ".join(f"{detector}:{values(detector)}" for detector in DETECTORS)

    sections = {
        "data": {
            "instruments": " ".join(DETECTORS),
            "trigger-time": int(injection.simulator.start_time),
            "analysis-start-time": 52,
            "analysis-end-time": 114,
            "psd-model": each(DESIGN_CURVES.get),
            "psd-inverse-length": 8,
            "frame-files": each(lambda _: frame),
            "channel-name": each(lambda detector: f"{detector}:STRAIN"),
            "sample-rate": SAMPLE_RATE,
            "strain-high-pass": 15,
            "pad-data": 4,
        },
        "model": {
            "name": "relative",
            "low-frequency-cutoff": LOW_HZ + NOISE_CURVE_STEP_HZ,
            "high-frequency-cutoff": 4000 if tides else 1700,
            "epsilon": 0.2,
            "marginalize_phase": True,
            "marginalize_distance": True,
            "marginalize_distance_param": "distance",
            "marginalize_distance_interpolator": True,
            "marginalize_distance_snr_range": "5, 60",
            "marginalize_distance_density": "200, 200",
            "marginalize_distance_samples": 1000,
            "tc_ref": tc,
            "polarization_ref": event.polarization,
            "ra_ref": event.ra,
            "dec_ref": event.dec,
            **{f"{name}_ref": getattr(source, name) for name in stars if name not in tides},
            # PyCBC gives no likelihood to a waveform that ends after its fiducial one.
            **{f"{name}_ref": 0 for name in tides},
        },
        "sampler": DYNESTY,
        "variable_params": dict.fromkeys(priors, ""),
        "static_params": {"approximant": source.approximant, "f_lower": 20, "f_ref": 20},
        **{
            f"prior-{name}": {"name": kind, f"min-{name}": low, f"max-{name}": high}
            for name, (kind, low, high) in priors.items()
        },
        "waveform_transforms-mass1+mass2": {"name": "mchirp_q_to_mass1_mass2"},
    }
    lines = []
    for name, section in sections.items():
        lines += [f"[{name}]", *(f"{key} = {value}" for key, value in section.items())]
    return "\n".join(lines)


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def peer_samples(index: int, folder: Path, seed: int) -> tuple[dict, float]:
    """Run ``pycbc_inference``, unless the folder holds that run; return samples and CPU seconds."""
    case = CASES[index]
    stem = folder / f"pycbc_{index}_{seed}"
    endings = ".gwf", ".ini", ".run.hdf", ".few.hdf", ".hdf", ".s"
    frame, settings, run, few, output, timing = map(stem.with_suffix, endings)
    if not timing.exists():
        injection = case.inject()
        write_frame(frame, {f"{name}:STRAIN": each for name, each in injection.strains.items()})
        settings.write_text(_configuration(case, injection, frame))
        began = _children_seconds()
        for words in (
            ["pycbc_inference", "--config-file", settings, "--output-file", run, "--seed", seed],
            ["pycbc_inference_extract_samples", "--input-file", run, "--output-file", few],
            [
                *("pycbc_inference_model_stats", "--input-file", few, "--output-file", output),
                *("--reconstruct-parameters", "--nprocesses", 1),
            ],
        ):
            subprocess.run([*map(str, words), "--force"], check=True)
        timing.write_text(json.dumps(_children_seconds() - began))
    with loadfile(str(output), "r") as file:
        stored = file["samples"]
        columns = {name: stored[name][()] for name in stored if not name.startswith("log")}

    # PyCBC has no prior with our cosmology, so its Euclidean samples are thinned to match.
    distance = columns["distance"]
    chances = np.exp(NAMED_PRIORS[case.prior].distances.log_density(distance)) / distance**3
    kept = np.random.default_rng(0).random(len(distance)) < chances / chances.max()
    return {name: column[kept] for name, column in columns.items()}, json.loads(timing.read_text())


def divergence(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Jensen-Shannon divergence in nats, between kernel densities of one width."""
    width = first.std() * KERNEL_WIDTH
    both = np.concatenate([first, second])
    centre = both.mean()
    grid = np.linspace(both.min(), both.max(), DENSITY_POINTS) - centre
    densities = (stats.gaussian_kde(x - centre, width / x.std())(grid) for x in (first, second))
    return float(jensenshannon(*densities) ** 2)


def compare(index: int, folder: Path, runs: int) -> None:
    """Print one injection's divergences, and both times."""
    case = CASES[index]
    theirs, seconds = zip(
        *(peer_samples(index, folder, seed + 1) for seed in range(runs)), strict=True
    )
    injection = case.inject()
    strain = {name: StrainSource.holding(each, name) for name, each in injection.strains.items()}
    for _ in range(2):
        began = time.process_time()
        ours = estimate(
            strain,
            injection.merger_time,
            {name: DESIGN_CURVES[name] for name in DETECTORS},
            prior=case.prior,
            approximant=case.event.source.approximant,
            ranges={"q": RATIOS, "eccentricity": (0, 0), **case.angles},
            low_frequency_cutoff=LOW_HZ,
        )
    own_seconds = time.process_time() - began
    print(f"case {index}: {own_seconds:.1f} s of CPU, and PyCBC {np.mean(seconds):.0f}")
    for name in theirs[0]:
        pooled = np.concatenate([run[name] for run in theirs])
        line = f"  {name:13} {divergence(pooled, ours.samples[name]):.4f}"
        if runs > 1:
            scatter = max(divergence(a[name], b[name]) for a, b in combinations(theirs, 2))
            line += f"  between its runs {scatter:.4f}"
        print(line, flush=True)


def main() -> None:
    """Run the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps PyCBC's runs, which take minutes each")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for index in options.cases:
        compare(index, options.folder, options.runs)


if __name__ == "__main__":
    main()
