"""The made-up departures of the `aligned` examples, beside the physics that they stand for."""

import numpy as np
import pytest
from pycbc.detector import Detector
from pycbc.waveform import get_fd_waveform

from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.simulation.family import decompose
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.simulation.response import SIDEREAL_DAY_SECONDS
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase
from pycbc_dlwave.training.tasks.aligned_cells import Cells
from pycbc_dlwave.training.tasks.aligned_distribution import Departures, Omissions
from pycbc_dlwave.training.tasks.aligned_rotation import (
    EARTH_RADIUS_SECONDS,
    HARMONICS,
    turning_response,
)
from pycbc_dlwave.training.tasks.aligned_signals import draw_departure

pytestmark = pytest.mark.keras
MERGER = 1_400_000_000
RA, DEC, POLARIZATION, COS_INCLINATION = 1.0, 0.4, 0.7, 0.5


def pycbc_response(name, times):
    """Return an inclined source's complex antenna pattern, and its delay from the geocentre."""
    detector = Detector(name, reference_time=MERGER)
    plus, cross = np.transpose(
        [detector.antenna_pattern(RA, DEC, POLARIZATION, MERGER + t) for t in times]
    )
    delays = [detector.time_delay_from_earth_center(RA, DEC, MERGER + t) for t in times]
    return plus * (1 + COS_INCLINATION**2) / 2 - 1j * cross * COS_INCLINATION, np.array(delays)


def test_the_turning_response_is_pycbcs_for_the_triangle():
    day = np.arange(5) * SIDEREAL_DAY_SECONDS / 5
    analysis = np.exp(-2j * np.pi * np.outer(HARMONICS, np.arange(5)) / 5) / 5
    detectors = "E1", "E2", "E3"
    patterns = np.array([[analysis @ pycbc_response(name, day)[0] for name in detectors]])
    swing = 2 * (analysis @ pycbc_response("E1", day)[1])[HARMONICS == 1]
    assert 0.5 < abs(swing) / EARTH_RADIUS_SECONDS < 1

    times = np.array([-7000.0, -2000.0, -300.0, 0.0])
    frequencies = np.array([5.0, 8.0, 16.0, 1000.0])
    each = np.array([pycbc_response(name, times)[0] for name in detectors])
    delay = pycbc_response("E1", times)[1]
    summed = each[:, -1].conj() @ each * np.exp(-2j * np.pi * frequencies * (delay - delay[-1]))
    expected = summed / summed[-1]
    assert abs(expected[0] - 1) > 0.3
    found = turning_response(frequencies, times, patterns, swing[None])
    np.testing.assert_allclose(found[0], expected, atol=1e-3)


def cells_of(frequencies, derived):
    """Return cells of equal power, in the paper's bands."""
    size = len(frequencies)
    return Cells(
        coefficients=np.zeros(1),
        derived=derived,
        pieces=np.zeros((3, size), int),
        frequencies=frequencies,
        times=np.zeros(size),
        widths=np.gradient(frequencies),
        power=np.full(size, 1 / size),
        weight=np.ones(size),
    )


def derived_of(source):
    return np.concatenate([[0, 0], decompose(source, load_family("bns-v2").knots)[1]])


def least_misfit(drawn, wanted):
    """Return the least distance of any drawn row from the wanted one, over the wanted's size."""
    return np.linalg.norm(drawn - wanted, axis=1).min() / np.linalg.norm(wanted)


@pytest.mark.parametrize("eccentricity_at_10_hz", [0.003, 0.008])
def test_some_drawn_phase_is_that_of_a_small_eccentricity(eccentricity_at_10_hz):
    binary = {"mass1": 1.8, "mass2": 1.6, "approximant": "TaylorF2Ecc", "f_ref": 10}
    sampling = {"delta_f": 1 / 128, "f_lower": 5, "f_final": 101}
    circular, eccentric = (
        get_fd_waveform(**binary, **sampling, eccentricity=each)[0].numpy()[5 * 128 : 100 * 128]
        for each in (0, eccentricity_at_10_hz)
    )
    frequencies = np.geomspace(5, 100, 400)
    lag = np.unwrap(np.angle(circular / eccentric))
    wanted = np.interp(frequencies, np.arange(5, 100, 1 / 128), lag)
    wanted -= wanted.mean()
    assert wanted.std() > 0.5

    cells = cells_of(frequencies, derived_of(Source(1.8, 1.6)))
    drawn = draw_departure(cells, Departures(), Omissions(), np.random.default_rng(0), 3000)
    assert least_misfit(drawn.phase, wanted) < 0.1


def test_some_drawn_merger_is_nearer_to_two_black_holes_than_their_template_is():
    source = Source(12, 10, 0.3, 0.3, approximant="IMRPhenomXAS")
    derived = derived_of(source)
    frequencies = np.linspace(30, 1500, 400)
    size, _ = amplitude_and_phase(source, frequencies)
    ratio = size * frequencies ** (7 / 6) / amplitude(derived, frequencies)
    cut_off = taper(derived, frequencies)
    ratio *= (cut_off @ cut_off) / (ratio @ cut_off)

    cells = cells_of(frequencies, derived)
    in_family = Departures(in_family_share=1)
    drawn = draw_departure(cells, in_family, Omissions(), np.random.default_rng(0), 3000)
    assert not drawn.phase.any()
    assert least_misfit(drawn.factor - cut_off, ratio - cut_off) < 0.6
