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
from pycbc_dlwave.simulation.waveforms import time_domain
from pycbc_dlwave.types.strain import Strain

MERGER = 116.3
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
    spin: float
    """The prior's largest."""
    snr: int
    sampler: dict
    runs: int


CASES = (
    Plan(EINSTEIN_TELESCOPE, 0.05, 30, DYNESTY, 3),
    Plan("aLIGOZeroDetHighPower", 0.05, 20, DYNESTY, 3),
    # A louder signal has a thinner posterior, which takes more steps to cross.
    Plan("aLIGOZeroDetHighPower", 0.05, 50, DYNESTY | {"walks": 100}, 3),
    # This posterior is so thin and curved that dynesty's runs disagree among themselves.
    Plan("aLIGOZeroDetHighPower", 0.998, 20, NESSAI, 1),
)


@dataclass(frozen=True)
class Case:
    """An injection from the prior."""

    curve: str
    spin: float
    source: Source
    distance: float
    strain: Strain
    padded: Strain
    """With a copy of the periodic noise either side, for PyCBC's filters."""

    @classmethod
    def make(cls, index: int) -> "Case":
        """Make one of `CASES`."""
        curve, spin, snr, *_ = CASES[index]
        rng, simulator = np.random.default_rng([808, index]), Simulator(model_curve(curve))
        source = Population((1, 3), (-spin, spin), (0, 5000)).draw(rng)
        signal, noise = simulator.signal(source, MERGER, snr, 1.0), simulator.noise(rng)
        face_on = Source(**source.parameters() | {"inclination": 0})
        distance = np.linalg.norm(time_domain(face_on, 4096, 128, MERGER)) / np.linalg.norm(signal)
        strain = simulator.strain(signal + noise)
        padded = strain.starting_at(-len(noise), np.concatenate([noise, signal + noise, noise]))
        return cls(curve, spin, source, distance, strain, padded)

    @property
    def trigger(self) -> float:
        """GPS time of the merger."""
        return self.strain.start_time + MERGER

    @property
    def low_frequency_cutoff(self) -> int:
        """The band starts inside our 96.5 s, so that both see the same data."""
        return max(math.ceil(frequency_before_merger(self.source.chirp_mass, 88)), 20)


def _configuration(case: Case, frame: Path, sampler: dict) -> tuple[str, float]:
    """Return the configuration, and the delay from the Earth's centre to the detector."""
    source, detector = case.source, Detector("H1")
    with iers.conf.set_temp("auto_download", False):
        ra, dec = detector.optimal_orientation(case.trigger)
        delay = detector.time_delay_from_earth_center(ra, dec, case.trigger)
    centre = case.trigger - delay
    # The peer is told the chirp mass to 1% and the time to 0.1 s; we search for both.
    masses = source.chirp_mass * np.array([0.99, 1.01])
    widest = min(
        conversions.mass2_from_mchirp_mass1(source.chirp_mass, 1.0),
        3 / conversions.mass2_from_mchirp_mass1(source.chirp_mass, 3.0),
    )
    priors = {
        "mchirp": ("mchirp_from_uniform_mass1_mass2", *masses),
        "q": ("q_from_uniform_mass1_mass2", 1, widest),
        **dict.fromkeys(("spin1z", "spin2z"), ("uniform", -case.spin, case.spin)),
        **dict.fromkeys(("lambda1", "lambda2"), ("uniform", 0, 5000)),
        "tc": ("uniform", centre - 0.1, centre + 0.1),
        "distance": ("uniform_radius", case.distance / 2, 2 * case.distance),
    }
    sections = {
        "data": {
            "instruments": "H1",
            "trigger-time": int(case.strain.start_time),
            "analysis-start-time": 8,
            "analysis-end-time": 120,
            "psd-model": case.curve,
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
        "sampler": sampler,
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


def peer_samples(index: int, folder: Path, seed: int) -> tuple[dict, float]:
    """Run ``pycbc_inference``, unless the folder holds that run; return samples and CPU seconds."""
    case, stem = Case.make(index), folder / f"pycbc_{index}_{seed}"
    frame, settings, output, timing = (stem.with_suffix(s) for s in (".gwf", ".ini", ".hdf", ".s"))
    text, delay = _configuration(case, frame, CASES[index].sampler)
    if not timing.exists():
        write_frame(frame, {"H1:STRAIN": case.padded})
        settings.write_text(text)
        began = sum(os.times()[2:4])
        words = "--config-file", settings, "--output-file", output, "--seed", str(seed), "--force"
        subprocess.run(["pycbc_inference", *words], check=True)
        timing.write_text(json.dumps(sum(os.times()[2:4]) - began))
    with loadfile(str(output), "r") as file:
        names = list(file.variable_params)
        samples = file.read_samples(names)
        columns = {name: np.array(samples[name]) for name in names}
    columns["tc"] += delay
    return columns, json.loads(timing.read_text())
