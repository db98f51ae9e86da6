import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycbc.frame import read_frame
from pycbc.inject import InjectionSet
from scipy import signal

from pycbc_dlwave.simulation.events import ET_POPULATION
from pycbc_dlwave.simulation.network import NetworkSimulator, true_psd
from pycbc_dlwave.simulation.pieces import strain_of
from pycbc_dlwave.simulation.population import Source

START = 1_400_000_000


@pytest.fixture(scope="module")
def triangle(make_triangle):
    return make_triangle(1024, (Source(4.5, 4.0, inclination=1.0), 1000.3, 100))


def test_a_signal_made_in_blocks_is_the_one_made_whole(triangle):
    mock = triangle.mock
    (event,) = triangle.events
    whole = NetworkSimulator(mock.psds, 2048, 1024).signal(event, 1000.3)
    whole = np.array(list(whole.values()))
    sweep = mock.sweep(event, START + 1000.3)
    in_blocks = strain_of([sweep], [0, 1, 2], START, 1024 * 2048, 2048)
    assert triangle.snr(in_blocks - whole) < 3e-3 * triangle.snr(whole)
    assert np.linalg.norm(mock.snrs(sweep)) == pytest.approx(triangle.snr(whole), rel=2e-3)


@settings(derandomize=True, deadline=None, max_examples=3)
@given(st.integers(0, 900), st.integers(1, 100))
def test_noise_is_the_same_however_it_is_cut(triangle, start, seconds):
    span = triangle.mock.span._replace(start=START + start, end=START + start + seconds)
    whole = triangle.noise[:, start * 2048 : (start + seconds) * 2048]
    np.testing.assert_array_equal(triangle.mock.noise(span), whole)


def test_noise_keeps_its_psd_where_two_blocks_blend(triangle):
    frequencies, psd = signal.welch(triangle.noise[0, 448 * 2048 : 512 * 2048], 2048, nperseg=8192)
    band = slice(40, 3000)
    ratio = psd[band] / true_psd(triangle.mock.psds["E1"], frequencies)[band]
    assert ratio.mean() == pytest.approx(1, abs=0.02)


def test_about_a_quarter_of_the_population_is_above_an_snr_of_8(triangle):
    rng = np.random.default_rng(0)
    events = [ET_POPULATION.draw_any(rng) for _ in range(60)]
    snrs = [np.linalg.norm(triangle.mock.snrs(triangle.mock.sweep(x, START))) for x in events]
    assert 6 < np.sum(np.array(snrs) > 8) < 25
    assert 1.2 < np.median([event.redshift for event in events]) < 2.3


def test_the_executable_writes_frames_and_a_list_that_pycbc_reads(program, tmp_path):
    words = "--output-dir", tmp_path, "--duration", 64, "--sample-rate", 2048, "--detectors", "E1"
    status, printed, _ = program("mock_data", *words, "--mean-interval", 60)
    assert (status, printed[:16]) == (0, "64 s of E1 hold ")
    frame = read_frame(str(tmp_path / f"E-E1_STRAIN-{START}-64.gwf"), "E1:STRAIN")
    assert (float(frame.start_time), frame.duration, frame.sample_rate) == (START, 64, 2048)
    table = InjectionSet(str(tmp_path / "injections.hdf")).table
    # Those that merge later are listed too, since they already sound.
    assert START < table["tc"].min() < table["tc"].max() - 500
    with h5py.File(tmp_path / "injections.hdf") as file:
        assert (file.attrs["format_version"], len(file["optimal_snr_E1"])) == (1, len(table))
    assert "already holds frames" in program("mock_data", *words)[2]
