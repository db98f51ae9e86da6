"""PyCBC's way to a posterior, for benchmarks/posteriors.py: relative binning, nested sampling."""

import json
import math
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.utils import iers
from pycbc import conversions
from pycbc.detector import Detector
from pycbc.inference.io import loadfile

from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import APPROXIMANT, Population, Source
from pycbc_dlwave.types.strain import Strain

MERGER = 116.3
"""Seconds into the segment."""
PHASE = 1.0
MOST_SPIN = {"high-spin": 0.998, "low-spin": 0.05}
MASS_RANGE = (1, 3)
LAMBDA_RANGE = (0, 5000)
"""These three are the shipped priors."""
CHIRP_MASS_REACH = 0.01
TIME_REACH = 0.1
"""The peer is told the chirp mass to this share, and the time to so many seconds. We search."""
BAND_SECONDS = 88
"""The band starts this long before the merger, so that both methods see the same data."""
LEAST_CUTOFF_HZ = 20
NOISE_CURVE_STEP_HZ = 0.625
"""PyCBC's sharp cutoff passes what our 1 Hz roll-off does when it is this much higher."""
DYNESTY = {"name": "dynesty", "nlive": 600, "sample": "rwalk", "walks": 40, "dlogz": 0.1}
NESSAI = {
    "name": "nessai",
    "nlive": 2000,
    "plot": False,
    "reset_flow": 16,
    "volume_fraction": 0.98,
    "flow_config": {"n_blocks": 6, "n_neurons": 32},
}


class Plan(NamedTuple):
    """An injection, and how PyCBC samples it."""

    curve: str
    prior: str
    snr: int
    sampler: dict
    runs: int


CASES = (
    Plan(EINSTEIN_TELESCOPE, "low-spin", 30, DYNESTY, 3),
    Plan("aLIGOZeroDetHighPower", "low-spin", 20, DYNESTY, 3),
    # A louder signal has a thinner posterior, which takes more steps to cross.
    Plan("aLIGOZeroDetHighPower", "low-spin", 50, DYNESTY | {"walks": 100}, 3),
    # This posterior is so thin and curved that dynesty's runs disagree among themselves.
    Plan("aLIGOZeroDetHighPower", "high-spin", 20, NESSAI, 1),
)


@dataclass(frozen=True)
class Case:
    """An injection from the prior."""

    plan: Plan
    source: Source
    distance: float
    strain: Strain
    padded: Strain
    """With a copy of the periodic noise either side, for PyCBC's filters."""

    @classmethod
    def make(cls, index: int) -> "Case":
        """Make one of `CASES`."""
        plan = CASES[index]
        rng = np.random.default_rng([808, index])
        simulator = Simulator(model_curve(plan.curve))
        spin = MOST_SPIN[plan.prior]
        source = Population(MASS_RANGE, (-spin, spin), LAMBDA_RANGE).draw(rng)
        signal, horizon = simulator.signal_and_horizon(source, MERGER, PHASE)
        noise = simulator.noise(rng)
        strain = simulator.strain(plan.snr * signal + noise)
        padded = strain.starting_at(-len(noise), np.concatenate([noise, strain.samples, noise]))
        return cls(plan, source, horizon / plan.snr, strain, padded)

    @property
    def trigger(self) -> float:
        """GPS time of the merger."""
        return self.strain.start_time + MERGER

    @property
    def low_frequency_cutoff(self) -> int:
        """Where the band starts, in Hz."""
        start = frequency_before_merger(self.source.chirp_mass, BAND_SECONDS)
        return max(math.ceil(start), LEAST_CUTOFF_HZ)


def _configuration(case: Case, frame: Path) -> tuple[str, float]:
    """Return the configuration, and the delay from the Earth's centre to the detector."""
    source = case.source
    detector = Detector("H1")
    with iers.conf.set_temp("auto_download", False):
        ra, dec = detector.optimal_orientation(case.trigger)
        delay = detector.time_delay_from_earth_center(ra, dec, case.trigger)
    centre = case.trigger - delay
    masses = source.chirp_mass * np.array([1 - CHIRP_MASS_REACH, 1 + CHIRP_MASS_REACH])
    lightest, heaviest = MASS_RANGE
    widest = min(
        conversions.mass2_from_mchirp_mass1(source.chirp_mass, lightest) / lightest,
        heaviest / conversions.mass2_from_mchirp_mass1(source.chirp_mass, heaviest),
    )
    spin = MOST_SPIN[case.plan.prior]
    priors = {
        "mchirp": ("mchirp_from_uniform_mass1_mass2", *masses),
        "q": ("q_from_uniform_mass1_mass2", 1, widest),
        **dict.fromkeys(("spin1z", "spin2z"), ("uniform", -spin, spin)),
        **dict.fromkeys(("lambda1", "lambda2"), ("uniform", *LAMBDA_RANGE)),
        "tc": ("uniform", centre - TIME_REACH, centre + TIME_REACH),
        "distance": ("uniform_radius", case.distance / 2, 2 * case.distance),
    }
    sections = {
        "data": {
            "instruments": "H1",
            "trigger-time": int(case.strain.start_time),
            "analysis-start-time": 8,
            "analysis-end-time": 120,
            "psd-model": case.plan.curve,
            "psd-inverse-length": 16,
            "frame-files": f"H1:{frame}",
            "channel-name": "H1:STRAIN",
            "sample-rate": 4096,
            "strain-high-pass": 12,
            "pad-data": 8,
        },
        "model": {
            "name": "relative",
            "low-frequency-cutoff": case.low_frequency_cutoff + NOISE_CURVE_STEP_HZ,
            "high-frequency-cutoff": 1680,
            "epsilon": 0.1,
            "marginalize_phase": True,
            "tc_ref": centre,
            "ra_ref": ra,
            "dec_ref": dec,
            "polarization_ref": 0,
            **{f"{name}_ref": getattr(source, name) for name in ("mass1", "mass2")},
            **{f"{name}_ref": getattr(source, name) for name in ("spin1z", "spin2z")},
            **{f"{name}_ref": getattr(source, name) / 3 for name in ("lambda1", "lambda2")},
        },
        "sampler": case.plan.sampler,
        "variable_params": dict.fromkeys(priors, ""),
        "static_params": {
            "approximant": APPROXIMANT,
            "f_lower": 15,
            "f_ref": 20,
            "ra": ra,
            "dec": dec,
            "polarization": 0,
            "inclination": 0,
        },
        **{
            f"prior-{name}": {"name": kind, f"min-{name}": low, f"max-{name}": high}
            for name, (kind, low, high) in priors.items()
        },
        "waveform_transforms-mass1+mass2": {"name": "mchirp_q_to_mass1_mass2"},
    }
    lines = (
        line
        for name, section in sections.items()
        for line in (f"[{name}]", *(f"{key} = {value}" for key, value in section.items()))
    )
    return "\n".join(lines), float(delay)


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def peer_samples(index: int, folder: Path, seed: int) -> tuple[dict, float]:
    """Run ``pycbc_inference``, unless the folder holds that run; return samples and CPU seconds."""
    case = Case.make(index)
    stem = folder / f"pycbc_{index}_{seed}"
    frame, settings, output, timing = map(stem.with_suffix, (".gwf", ".ini", ".hdf", ".s"))
    text, delay = _configuration(case, frame)
    if not timing.exists():
        write_frame(frame, {"H1:STRAIN": case.padded})
        settings.write_text(text)
        began = _children_seconds()
        words = "--config-file", settings, "--output-file", output, "--seed", str(seed), "--force"
        subprocess.run(["pycbc_inference", *words], check=True)
        timing.write_text(json.dumps(_children_seconds() - began))
    with loadfile(str(output), "r") as file:
        names = list(file.variable_params)
        samples = file.read_samples(names)
        columns = {name: np.array(samples[name]) for name in names}
    columns["tc"] += delay
    return columns, json.loads(timing.read_text())
