from dataclasses import dataclass

import h5py
import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.glitches import glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Source

SIGNALS = {
    "loud": (Source(1.9, 1.6, 0.2, 0.1, 100, 200), 130.2, 400),
    "on the first edge": (Source(1.4, 1.3, 0, 0, 300, 400), 256.0, 15),
    "overlapping": (Source(1.2, 1.1, 0.02, 0, 500, 600), 400.1, 70),
    "overlapped": (Source(1.7, 1.4, 0.4, 0.3, 200, 300), 400.6, 13),
    "on the second edge": (Source(1.5, 1.2, 0, 0, 0, 0), 512.01, 30),
}
"""768 s make three chunks of 256 s."""
GAP = (600, 640)


@dataclass(frozen=True)
class Recording:
    simulator: Simulator
    samples: np.ndarray
    signals: dict

    @property
    def series(self):
        return SeriesStyle().series(self.simulator.strain(self.samples))

    @property
    def start(self):
        return self.simulator.start_time

    def write(self, path):
        with h5py.File(path, "w") as file:
            file["E1:STRAIN"] = self.samples
            file["E1:STRAIN"].attrs.update(start_time=self.start, delta_t=1 / 2048)
        return path


@pytest.fixture(scope="package")
def recording():
    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, 768)
    rng = np.random.default_rng(3)
    samples = simulator.noise(rng) + sum(simulator.signal(*row) for row in SIGNALS.values())
    samples += glitch(simulator, "blip", 330, 200, rng) + glitch(simulator, "burst", 700, 40, rng)
    samples[GAP[0] * 2048 : GAP[1] * 2048] = np.nan
    return Recording(simulator, samples, SIGNALS)


@pytest.fixture(scope="package")
def recording_file(recording, tmp_path_factory):
    return recording.write(tmp_path_factory.mktemp("recording") / "strain.hdf")


@pytest.fixture(scope="package")
def short_event(make_event):
    return make_event(100, merger=30.3, sample_rate=2048, duration=32)


@pytest.fixture
def write_gwosc(tmp_path):
    """Write strain as GWOSC does, with a compact-binary injection flagged in some seconds."""

    def write(event, start, injected=()):
        path = tmp_path / f"H-H1_TEST-{start}.hdf5"
        flags = np.full(event.simulator.duration, 0b11111)
        flags[list(injected)] = 0b11110
        with h5py.File(path, "w") as file:
            file["meta/Detector"] = "H1"
            file["strain/Strain"] = event.samples
            file["strain/Strain"].attrs.update(Xstart=start, Xspacing=1 / 2048)
            file["quality/injections/Injmask"] = flags
            file["quality/injections/Injmask"].attrs.update(Xstart=start, Xspacing=1.0)
        return path

    return write


@pytest.fixture(scope="package")
def triggers(recording_file):
    """Down into the noise, so that runs can be compared on many."""
    return pycbc_dlwave.scan(recording_file, false_alarm_rate=1e4, progress=False)
