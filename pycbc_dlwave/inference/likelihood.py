"""The likelihood of sources in a network of detectors, by relative binning."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pycbc import conversions
from scipy.interpolate import CubicSpline

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.extraction.file import open_results
from pycbc_dlwave.extraction.network_result import Extractions
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.inference.approximants import (
    Approximant,
    eccentric_phase,
    inspiral_phase,
    load_approximant,
)
from pycbc_dlwave.inference.binned import BinnedNetwork
from pycbc_dlwave.inference.observations import Observation, observations_of
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.inference.parameters import Binaries, Orientations, Sources, check_direction
from pycbc_dlwave.inference.polarisations import amplitudes_of

COUNTED_FROM_HZ = 35.0
"""Here every model's phase is within half a turn a node of the inspiral's, and has not ended."""
NOMINAL_DISTANCE = 1.0
"""Strain of an unknown scale is taken to be from this many Mpc, where there is no redshift."""


class Waveforms(NamedTuple):
    """Binaries at the reference distance, against the fiducial waveform: (n, nodes)."""

    size: np.ndarray
    lag: np.ndarray
    """In radians, and unwrapped."""

    def ratio(self, nodes: np.ndarray, delay: np.ndarray) -> np.ndarray:
        """Return them over the fiducial waveform, when they merge so many seconds after it."""
        return self.size * phasor(-self.lag - 2 * np.pi * nodes * delay[:, None])


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of a detected signal, over all of its length and all of its detectors.

    Make one with `Likelihood.of`, and call it with a source's parameters. It holds for sources
    that fit the signal roughly, and gives a low value for the rest.

    Examples
    --------
    >>> likelihood = pycbc_dlwave.Likelihood.of(results)
    >>> sorted(likelihood.detectors)
    ['H1', 'L1', 'V1']
    """

    observations: tuple[Observation, ...]
    approximant: Approximant
    chirp_mass: float
    """The finder's."""

    @classmethod
    def of(
        cls, result: Extraction | Extractions | PathLike, approximant: str = DEFAULT_APPROXIMANT
    ) -> "Likelihood":
        """Return the likelihood of an extraction's signal.

        Parameters
        ----------
        result : Extraction, Extractions, str or Path
            Of one detector or of a network, or the path of its file.
        approximant : str, optional
            Any aligned-spin model of the dominant mode that LAL makes on a sequence of frequencies.

        Returns
        -------
        Likelihood
            To call with a source's parameters.

        Raises
        ------
        InputError
            If the result holds no signal, or the model cannot serve.

        Examples
        --------
        >>> likelihood = pycbc_dlwave.Likelihood.of("network.hdf", "IMRPhenomD_NRTidal")
        """
        if isinstance(result, str | os.PathLike):
            result = open_results(result)
        if not isinstance(result, Extraction | Extractions):
            raise InputError(
                f"a likelihood needs what extract gave, and not a {type(result).__name__}"
            )
        return cls(observations_of(result), load_approximant(approximant), result.chirp_mass)

    @property
    def detectors(self) -> Sequence[str]:
        """Their names, the loudest first; none if the strain's place or scale is unknown."""
        return [each.detector for each in self.observations if each.detector]

    @cached_property
    def data(self) -> BinnedNetwork:
        """The summary data."""
        return BinnedNetwork.of(self.observations)

    @cached_property
    def reference_distance(self) -> float:
        """The distance in Mpc at which `waveforms` are those of a face-on source."""
        if math.isnan(self.observations[0].strain_scale):
            return NOMINAL_DISTANCE
        return self.data.reference_distance(self.chirp_mass)

    def recentred(self, lag: np.ndarray) -> "Likelihood":
        """Return the same on a fiducial waveform whose inspiral lags by this much at the nodes.

        The data's bins are several times finer than the nodes. So this serves a source whose phase
        parts from the finder's template too fast for the nodes to follow.
        """
        data = self.data
        curve = CubicSpline(np.log(data.nodes), lag * data.inspiral_share)
        observations = []
        for each in self.observations:
            summary = each.summary
            turn = curve(np.log(summary.frequencies.clip(data.nodes[0], data.nodes[-1])))
            d_h = summary.d_h * np.exp(1j * turn)
            summary = replace(summary, d_h=d_h, phase=summary.phase + turn)
            observations.append(replace(each, summary=summary))
        return replace(self, observations=tuple(observations))

    def __call__(
        self,
        *,
        mass1: ArrayLike,
        mass2: ArrayLike,
        ra: ArrayLike,
        dec: ArrayLike,
        distance: ArrayLike,
        tc: ArrayLike,
        spin1z: ArrayLike = 0.0,
        spin2z: ArrayLike = 0.0,
        lambda1: ArrayLike = 0.0,
        lambda2: ArrayLike = 0.0,
        eccentricity: ArrayLike = 0.0,
        inclination: ArrayLike = 0.0,
        polarization: ArrayLike = 0.0,
        coa_phase: ArrayLike = 0.0,
    ) -> np.ndarray:
        """Return the log of the likelihood ratio against Gaussian noise.

        The parameters are PyCBC's, as numbers or as arrays that broadcast together.

        Parameters
        ----------
        mass1, mass2 : array_like
            In solar masses, in the detector's frame.
        ra, dec, inclination, polarization, coa_phase : array_like
            In radians. The phase is that at 20 Hz.
        distance : array_like
            The luminosity distance, in Mpc.
        tc : array_like
            The GPS time of the merger at the geocentre.
        spin1z, spin2z, lambda1, lambda2, eccentricity : array_like, optional
            The aligned spins, the tidal deformabilities, and the eccentricity at 20 Hz.

        Returns
        -------
        numpy.ndarray
            Minus infinity for a source that the model cannot make, or at no positive distance.

        Raises
        ------
        InputError
            If the strain names no detector, or its scale is unknown, or a direction is in degrees.

        Examples
        --------
        >>> place = {"ra": 4.0, "dec": 0.7, "tc": trigger_time}
        >>> loglr = likelihood(mass1=3.1, mass2=2.7, distance=[100, 200, 400], **place)
        """
        if not self.detectors:
            raise InputError(
                "a source's place means nothing to strain of an unknown detector or scale; extract "
                "again from strain that names its detector, with any strain_scale"
            )
        given = mass1, mass2, spin1z, spin2z, lambda1, lambda2, eccentricity
        given += distance, inclination, polarization, coa_phase, ra, dec, tc  # type: ignore[assignment]
        arrays = np.broadcast_arrays(*(np.asarray(values, float) for values in given))
        heavy, light, *rest, ras, decs, times = (values.ravel() for values in arrays)
        check_direction(ras, decs)
        chirp_mass = conversions.mchirp_from_mass1_mass2(heavy, light)
        binaries = Binaries(chirp_mass, heavy / light, *rest[:5])
        delay = times - self.data.merger_times[0] + self.data.geocentre_to_loudest(ras, decs)
        sources = Sources(binaries, Orientations(*rest[5:]), ras, decs, delay)
        d_h, h_h = self.terms(sources)
        loglr = np.sum(d_h.real - h_h / 2, axis=1, dtype=float)
        loglr[~(h_h.any(axis=1) & (sources.orientations.distance > 0))] = -np.inf
        return loglr.reshape(arrays[0].shape)[()]

    def terms(self, sources: Sources) -> tuple[np.ndarray, np.ndarray]:
        """Return each source's (d|h) and (h|h) at each node."""
        amplitudes = amplitudes_of(sources.orientations) * self.reference_distance
        d_h, h_h = self.data.project(sources.ra, sources.dec).combine(amplitudes)
        waveforms = self.waveforms(sources.binaries)
        ratio = waveforms.ratio(self.data.nodes, sources.delay)
        return d_h * ratio.conj(), h_h * waveforms.size**2

    @cached_property
    def _fiducial_size(self) -> np.ndarray:
        data = self.data
        return data.unit * data.nodes ** (-7 / 6) * data.reference_distance(self.chirp_mass)

    def waveforms(self, binaries: Binaries) -> Waveforms:
        """Return the waveforms of binaries that merge when the fiducial waveform does.

        Less the inspiral's phase, a model's may still step by whole turns between nodes, at either
        end of the band. But its steps change slowly.
        """
        nodes = self.data.nodes
        spectra = self.approximant.circular_spectra(binaries, nodes)
        inspiral = inspiral_phase(binaries, nodes)
        rest = -np.angle(spectra) - inspiral
        steps = np.diff(rest, axis=1) / (2 * np.pi)
        is_sounding = spectra[:, 1:] != 0
        steps -= np.cumsum(np.rint(np.diff(steps, prepend=0)), axis=1)
        counted = min(np.searchsorted(nodes, COUNTED_FROM_HZ), steps.shape[1] - 1)
        steps -= np.rint(steps[:, counted, None])
        lag = inspiral - self.data.node_phase + (rest[:, :1] % (2 * np.pi))
        lag[:, 1:] += 2 * np.pi * np.cumsum(steps * is_sounding, axis=1)
        if binaries.eccentricity.any():
            lag += eccentric_phase(binaries, nodes)
        return Waveforms((abs(spectra) / self._fiducial_size).astype(np.float32), lag)
