import numpy as np
import pytest
from pycbc.filter import overlap, sigma
from pycbc.psd import EinsteinTelescopeP1600143
from pycbc.waveform import get_fd_waveform

from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, POPULATIONS


@pytest.fixture(scope="session")
def make_bank():
    def make(count, seed=0, population="wide"):
        rng = np.random.default_rng(seed)
        sources = [POPULATIONS[population].draw(rng) for _ in range(count)]
        return {name: np.array([getattr(each, name) for each in sources]) for name in PARAMETERS}

    return make


@pytest.fixture(scope="session")
def psd():
    return EinsteinTelescopeP1600143(256 * 2048 + 1, 1 / 256, 10)


@pytest.fixture(scope="session")
def pycbc_mismatch(psd):
    """Compare a template with PyCBC's own of that row of a bank, on PyCBC's grid."""

    def compare(waveform, columns, index, low, approximant=APPROXIMANT):
        row = {name: column[index] for name, column in columns.items()}
        true, _ = get_fd_waveform(
            approximant=approximant, delta_f=psd.delta_f, f_lower=low, f_ref=20, **row
        )
        true.resize(len(psd))
        expected_sigma = sigma(true, psd, low, 2040)
        assert sigma(waveform, psd, low, 2040) == pytest.approx(expected_sigma, rel=0.15)
        return 1 - overlap(true, waveform, psd, low + 0.01, 2040)

    return compare
