from dataclasses import dataclass

import h5py
import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave.io.noise_curves import model_curve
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
"""With `short_chunks`, 768 s make three of 256 s."""
GAP = (600, 640)
SHORT_CHUNKS = "pycbc_dlwave.search.chunks.CHUNK_SECONDS", 420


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
    simulator = Simulator(model_curve("aLIGOZeroDetHighPower"), 2048, 768)
    rng = np.random.default_rng(3)
    samples = simulator.noise(rng) + sum(simulator.signal(*row) for row in SIGNALS.values())
    samples += glitch(simulator, "blip", 330, 200, rng) + glitch(simulator, "burst", 700, 40, rng)
    samples[GAP[0] * 2048 : GAP[1] * 2048] = np.nan
    return Recording(simulator, samples, SIGNALS)


@pytest.fixture(scope="package")
def recording_file(recording, tmp_path_factory):
    return recording.write(tmp_path_factory.mktemp("recording") / "strain.hdf")


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(*SHORT_CHUNKS)


@pytest.fixture(scope="package")
def triggers(recording_file):
    """Down into the noise, so that runs can be compared on many."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*SHORT_CHUNKS)
        return pycbc_dlwave.scan(recording_file, false_alarm_rate=1e4, progress=False)
