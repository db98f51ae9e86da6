"""What the Earth's rotation does to a long signal, for the `aligned` preset's examples.

Shapes: ``n`` examples, ``d`` detectors and ``c`` points along the chirp.
"""

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.simulation.population import log_uniform
from pycbc_dlwave.simulation.response import SIDEREAL_DAY_SECONDS
from pycbc_dlwave.training.tasks.aligned_distribution import Omissions

HARMONICS = np.arange(-2, 3)
"""An antenna pattern is a sum of these harmonics of sidereal time."""
EARTH_RADIUS_SECONDS = 0.0213


def turning_response(
    frequencies: np.ndarray, times: np.ndarray, patterns: np.ndarray, delays: np.ndarray
) -> np.ndarray:
    """Return the virtual detector's response along a chirp, over that at the merger: (n, c).

    ``patterns``, (n, d, `HARMONICS`), gives each detector's complex response. The signal reaches
    the site later than the geocentre by the real part of ``delays``, (n, 1), times the first
    harmonic, and by a constant. ``times`` are seconds from the merger.
    """
    turned = 2 * np.pi * times / SIDEREAL_DAY_SECONDS
    at_merger = patterns.sum(axis=2)
    weights = at_merger.conj() / np.sum(abs(at_merger) ** 2, axis=1, keepdims=True)
    harmonics = phasor(HARMONICS[:, None] * turned)
    pattern = np.einsum("nm,mc->nc", np.einsum("nd,ndm->nm", weights, patterns), harmonics)
    delay = np.real(delays * (phasor(turned) - 1))
    return pattern * phasor(-2 * np.pi * frequencies * delay)


def draw_rotation(
    frequencies: np.ndarray,
    times: np.ndarray,
    omissions: Omissions,
    rng: np.random.Generator,
    n: int,
) -> np.ndarray:
    """Return `turning_response` of made-up sites and places on the sky, or ones: (n, c)."""
    patterns = rng.standard_normal((n, 2, 2 * len(HARMONICS))).view(complex)
    patterns[:, 1] *= log_uniform(rng, *omissions.second_polarization, n, 1)
    # The cosines of the latitude and the declination shorten the delay's swing.
    delays = EARTH_RADIUS_SECONDS * rng.random((n, 1)) * phasor(rng.uniform(0, 2 * np.pi, (n, 1)))
    turns = rng.random((n, 1)) < omissions.rotation_share
    return np.where(turns, turning_response(frequencies, times, patterns, delays), 1)
