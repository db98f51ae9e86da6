import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import h5py
import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import settings
from scipy.signal.windows import tukey
from threadpoolctl import threadpool_limits

import pycbc_dlwave
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.events import Event as SkyEvent
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.mock_data import MockData
from pycbc_dlwave.simulation.network import NetworkSimulator
from pycbc_dlwave.simulation.pieces import strain_of
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

mpl.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
# The tests run on two workers, and each one's idle BLAS threads would spin on the other's core.
threadpool_limits(1, "blas")

SOURCE = Source(1.5, 1.25, 0.03, -0.01, 250, 600)


@dataclass(frozen=True)
class Event:
    """An injection, and what is needed to score its extraction."""

    simulator: Simulator
    source: Source
    merger: float
    signal: np.ndarray
    noise: np.ndarray

    @property
    def samples(self):
        return self.signal + self.noise

    @property
    def time(self):
        return self.simulator.start_time + self.merger

    def series(self, samples=None):
        return SeriesStyle().series(
            self.simulator.strain(self.samples if samples is None else samples)
        )

    def extract(self, samples=None, **options):
        return pycbc_dlwave.extract(self.series(samples), self.time + 0.4, **options)

    def score(self, result):
        return self.simulator.scores([result.series["waveform"]], self.signal, self.merger)[0]


@pytest.fixture(scope="session")
def make_event():
    def make(snr=40, seed=0, source=SOURCE, merger=116.3, psd=EINSTEIN_TELESCOPE, **simulation):
        simulator = Simulator(model_curve(psd), **simulation)
        noise = simulator.noise(np.random.default_rng([77, seed]))
        return Event(simulator, source, merger, simulator.signal(source, merger, snr, 0.7), noise)

    return make


@pytest.fixture(scope="session")
def event(make_event):
    return make_event()


@pytest.fixture(scope="session")
def result(event):
    return event.extract(channel="E1:STRAIN")


@pytest.fixture(scope="session")
def nothing(event):
    return event.extract(event.noise)


@pytest.fixture(scope="session")
def result_file(result, tmp_path_factory):
    result.write(path := tmp_path_factory.mktemp("result") / "event.hdf")
    return path


@pytest.fixture(scope="session")
def frame_file(event, tmp_path_factory):
    path = tmp_path_factory.mktemp("frame") / "E-E1_TEST-1400000000-128.gwf"
    write_frame(path, {"E1:STRAIN": event.simulator.strain(event.samples)})
    return path


@pytest.fixture(scope="session")
def dataset_file(tmp_path_factory):
    from pycbc_dlwave.cli import make_dataset

    path = tmp_path_factory.mktemp("dataset") / "dataset.hdf"
    assert make_dataset.main(["--sources", "300", "--output-file", str(path)]) == 0
    return path


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("DLWAVE_TEST_DATA")):
        pytest.skip("DLWAVE_TEST_DATA does not name the folder of real strain and noise curves")
    return Path(folder)


@pytest.fixture
def program(capsys):
    """Run an executable in this process, and return its status, output and errors."""

    def run(name, *arguments):
        capsys.readouterr()
        status = import_module(f"pycbc_dlwave.cli.{name}").main([str(word) for word in arguments])
        return status, *capsys.readouterr()

    return run


def assert_same_content(found, wanted):
    if isinstance(wanted, Mapping):
        assert found.keys() == wanted.keys()
        for key in wanted:
            assert_same_content(found[key], wanted[key])
    elif isinstance(wanted, list | tuple):
        assert len(found) == len(wanted)
        for pair in zip(found, wanted, strict=True):
            assert_same_content(*pair)
    elif isinstance(wanted, np.ndarray) and wanted.dtype.names:
        for name in wanted.dtype.names:
            np.testing.assert_array_equal(found[name], wanted[name])
    else:
        np.testing.assert_equal(found, wanted)


@pytest.fixture
def survives_damage(tmp_path):
    """Check that a file with a sector zeroed reads back the same or is refused, at 50 places."""

    def check(path, read, sector=512):
        whole = Path(path).read_bytes()
        wanted = read(path)
        damaged = tmp_path / f"damaged-{Path(path).name}"
        sectors = np.arange(0, len(whole), sector)
        # Headers crowd at the two ends of a file, so half of the places are there.
        ends = np.concatenate([sectors[:15], sectors[-10:]])
        middle = np.random.default_rng(9).choice(sectors, 25)
        refusals = 0
        for start in np.concatenate([ends, middle]):
            zeros = bytes(len(whole[start : start + sector]))
            damaged.write_bytes(whole[:start] + zeros + whole[start + sector :])
            try:
                found = read(damaged)
            except pycbc_dlwave.InputError:
                refusals += 1
            else:
                assert_same_content(found, wanted)
        assert refusals

    return check


@pytest.fixture(scope="session")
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


@dataclass(frozen=True)
class Triangle:
    """A few minutes of the Einstein Telescope, with whole signals that began long before."""

    mock: MockData
    noise: np.ndarray
    sweeps: list
    events: list

    def signals(self):
        return strain_of(self.sweeps, [0, 1, 2], self.mock.span.start, self.noise.shape[1], 2048)

    def series(self, samples):
        strains = (Strain(each, 2048, self.mock.span.start) for each in samples)
        return dict(zip(self.mock.psds, map(SeriesStyle().series, strains), strict=True))

    def snr(self, samples):
        """Of the samples away from the data's two ends."""
        simulator = NetworkSimulator(self.mock.psds, 2048, round(self.mock.span.duration))
        taper = tukey(samples.shape[1], 0.04)
        return simulator.snr(dict(zip(self.mock.psds, samples * taper, strict=True)))


@pytest.fixture(scope="session")
def make_triangle():
    def make(seconds, *signals, seed=1):
        """Each signal is a source, its merger in seconds from the start, and its whole SNR."""
        psds = dict.fromkeys(["E1", "E2", "E3"], model_curve(EINSTEIN_TELESCOPE))
        mock = MockData(psds, Span(0, seconds).shifted(1_400_000_000), 2048, seed)
        events = [SkyEvent(each[0], 1.0 + index, 0.4, 0.3) for index, each in enumerate(signals)]
        sweeps = []
        for event, (_, merger, snr) in zip(events, signals, strict=True):
            sweep = mock.sweep(event, mock.span.start + merger)
            scale = snr / np.linalg.norm(mock.snrs(sweep))
            sweeps.append(replace(sweep, envelopes=sweep.envelopes * scale))
        return Triangle(mock, mock.noise(mock.span), sweeps, events)

    return make
