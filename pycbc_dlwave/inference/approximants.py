"""LAL's aligned-spin models on a few frequencies, with the phase that eccentricity adds."""

from dataclasses import dataclass
from functools import cache

import lal
import lalsimulation
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.family.post_newtonian import SOLAR_MASS_SECONDS, leading_phase, spin_orbit_terms
from pycbc_dlwave.inference.parameters import Binaries
from pycbc_dlwave.simulation.population import PAST_MERGER_HZ, REFERENCE_HZ

MEGAPARSEC = 1e6 * lal.PC_SI
TRIAL_HZ = np.geomspace(REFERENCE_HZ, 200, 8)
TRIAL_TIDES = 400.0
MODE_TOLERANCE = 1e-4
"""With only the dominant mode, inclination and phase change a waveform by one known factor."""


@dataclass(frozen=True)
class Approximant:
    """One of LAL's models, and what it takes account of."""

    name: str
    has_tides: bool
    has_quadrupoles: bool
    """Whether a star's tides also set how much its spin flattens it."""

    def circular_spectra(self, binaries: Binaries, frequencies: np.ndarray) -> np.ndarray:
        """Return face-on waveforms at 1 Mpc, (n, frequencies); zeros where the model gives none.

        LAL is called directly, because PyCBC's checks take ten times as long as the waveform.
        """
        call = _Call(self.name, frequencies)
        spins_and_tides = binaries.spin1z, binaries.spin2z, binaries.lambda1, binaries.lambda2
        rows = np.column_stack([binaries.mass1, binaries.mass2, *spins_and_tides]).tolist()
        spectra = np.zeros((len(rows), len(frequencies)), complex)
        with quiet_lal():
            for index, row in enumerate(rows):
                try:
                    spectra[index] = call.plus(*row)
                except RuntimeError:
                    continue
        spectra[~np.isfinite(spectra.sum(axis=1))] = 0
        return spectra

    def spectra(self, binaries: Binaries, frequencies: np.ndarray) -> np.ndarray:
        """Return `circular_spectra`, with the phase of any eccentricity."""
        spectra = self.circular_spectra(binaries, frequencies)
        if binaries.eccentricity.any():
            spectra *= phasor(-eccentric_phase(binaries, frequencies))
        return spectra


class _Call:
    """LAL's arguments that stay the same from one waveform to the next."""

    def __init__(self, name: str, frequencies: np.ndarray) -> None:
        self.model = lalsimulation.GetApproximantFromString(name)
        self.options = lal.CreateDict()
        self.points = lal.CreateREAL8Vector(len(frequencies) + 1)
        self.points.data = np.append(frequencies, PAST_MERGER_HZ)

    def plus(
        self,
        mass1: float,
        mass2: float,
        spin1z: float,
        spin2z: float,
        lambda1: float,
        lambda2: float,
        inclination: float = 0.0,
        phase: float = 0.0,
    ) -> np.ndarray:
        options = self.options
        lalsimulation.SimInspiralWaveformParamsInsertTidalLambda1(options, lambda1)
        lalsimulation.SimInspiralWaveformParamsInsertTidalLambda2(options, lambda2)
        # LAL fills in the quadrupoles only where they are zero, and would keep the last call's.
        lalsimulation.SimInspiralWaveformParamsInsertdQuadMon1(options, 0.0)
        lalsimulation.SimInspiralWaveformParamsInsertdQuadMon2(options, 0.0)
        stars = mass1 * lal.MSUN_SI, mass2 * lal.MSUN_SI, 0.0, 0.0, spin1z, 0.0, 0.0, spin2z
        rest = REFERENCE_HZ, MEGAPARSEC, inclination, options, self.model, self.points
        plus, _ = lalsimulation.SimInspiralChooseFDWaveformSequence(phase, *stars, *rest)
        return plus.data.data[:-1]


@cache
def load_approximant(name: str) -> Approximant:
    """Try a model on an ordinary binary, and refuse one that cannot serve."""
    for tides in (TRIAL_TIDES, 0.0):
        stars = 2.0, 1.2, 0.2, 0.1, tides, tides
        try:
            with quiet_lal():
                call = _Call(name, TRIAL_HZ)
                face_on = call.plus(*stars).copy()
                edge_on = call.plus(*stars, inclination=np.pi / 2, phase=np.pi / 4).copy()
                quadrupole = lalsimulation.SimInspiralWaveformParamsLookupdQuadMon1(call.options)
                has_tides = not np.array_equal(face_on, call.plus(*stars[:4], 0.0, 0.0))
        except (RuntimeError, TypeError):
            continue
        if not np.allclose(edge_on, 0.5j * face_on, rtol=MODE_TOLERANCE, atol=0):
            raise InputError(
                f"{name} has higher modes or precession, and the likelihood takes the dominant "
                "mode alone; choose a model such as IMRPhenomXAS_NRTidalv3 or IMRPhenomXAS"
            )
        return Approximant(name, has_tides, has_quadrupoles=has_tides and quadrupole > 0)
    raise InputError(
        f"the approximant {name!r} cannot be used: it must be an aligned-spin model that LAL makes "
        "on a sequence of frequencies, such as IMRPhenomXAS_NRTidalv3, IMRPhenomD_NRTidal or "
        "TaylorF2"
    )


def _speeds(binaries: Binaries) -> tuple[np.ndarray, np.ndarray]:
    """Return the symmetric mass ratio, and the orbital speed over light's at 1 Hz."""
    eta = binaries.q / (1 + binaries.q) ** 2
    return eta, np.cbrt(np.pi * SOLAR_MASS_SECONDS * (binaries.mass1 + binaries.mass2))


def _series(binaries: Binaries, terms: dict[int, np.ndarray], hertz: np.ndarray) -> np.ndarray:
    """Return the leading phase times the sum of each term times that power of the speed."""
    _, speed = _speeds(binaries)
    scale = leading_phase(binaries.mchirp, 1.0)
    coefficients = np.column_stack([scale * term * speed**power for power, term in terms.items()])
    return coefficients @ np.array([hertz ** ((power - 5) / 3) for power in terms])


def inspiral_phase(binaries: Binaries, frequencies: np.ndarray) -> np.ndarray:
    """Return the phase to 1.5PN order, which is near enough to count any model's turns."""
    eta, _ = _speeds(binaries)
    first, second = spin_orbit_terms(binaries.q)
    terms = {
        0: np.ones(len(eta)),
        2: 3715 / 756 + 55 / 9 * eta,
        3: first * binaries.spin1z + second * binaries.spin2z - 16 * np.pi,
    }
    return _series(binaries, terms, frequencies)


def eccentric_phase(binaries: Binaries, frequencies: np.ndarray) -> np.ndarray:
    """Return the phase of leading order in the eccentricity, to 1.5PN order in the speed.

    This is Eq. 6.26 of Moore, Favata, Arun and Mishra, Phys. Rev. D 93, 124061.
    """
    eta, speed = _speeds(binaries)
    start = speed * np.cbrt(REFERENCE_HZ)
    terms = {
        0: 1 + (2833 / 1008 - 197 / 36 * eta) * start**2 + 377 / 72 * np.pi * start**3,
        2: 299076223 / 81976608 + 18766963 / 2927736 * eta,
        3: np.full(len(eta), -2819123 / 282600 * np.pi),
    }
    decay = (frequencies / REFERENCE_HZ) ** (-19 / 9)
    size = -2355 / 1462 * binaries.eccentricity[:, None] ** 2
    return size * decay * _series(binaries, terms, frequencies)
