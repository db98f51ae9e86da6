"""The finder's first step for a whole signal: filter its hours below 22 Hz with a coarse bank.

Templates of like chirp mass form a group. With the group's mean phase taken out, the data can be
summed into bins. The templates then differ from their group's mean alike in every group, so one
matrix product filters all of them at every time.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, argmax, compiled, precise_matmul
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.basis import Family, chirp_mass_of, longest_seconds
from pycbc_dlwave.family.inspiral import (
    INSPIRAL_EDGES,
    INSPIRAL_SECONDS,
    LIGHTEST_INSPIRAL,
    LOW_SPIN_PRIOR,
)
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.amplitudes import AmplitudePrior
from pycbc_dlwave.finder.coarse_bank import TEMPLATES_PER_CLUSTER
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.types.grid import POINTS_PER_BIN, TICKS_PER_SECOND, to_bins

REACH_TICKS = 44
"""Either side of the trigger: its window, and the quarter second by which a template misses."""
LEAST_STREAM_SHARE = 0.02
"""Of a signal's expected squared SNR. A stream with less, such as a null stream, is left out."""


class _Filters(NamedTuple):
    """Real and then imaginary parts, along each axis that is summed over."""

    groups: Tensor
    """Each group's mean phase: (bins, groups, 2 * points of a bin)."""
    rests: Tensor
    """Each template's remainder, at each time: (2 * bins, 2 * templates * times)."""


def _as_real(matrix: np.ndarray) -> np.ndarray:
    """Return the real matrices that multiply (real, imaginary) rows as these multiply complex."""
    return np.block([[matrix.real, matrix.imag], [-matrix.imag, matrix.real]]).astype(np.float32)


@compiled
def _filter(streams: Tensor, filters: _Filters) -> tuple[Tensor, Tensor]:
    """Return each cluster's peak power, summed over the streams, and where in the cluster it is."""
    bins, groups, _ = filters.groups.shape
    binned = ops.reshape(precise_matmul(filters.groups, streams), (bins, groups, 2, -1))
    rows = ops.reshape(ops.transpose(binned, (3, 1, 2, 0)), (-1, 2 * bins))
    outputs = precise_matmul(rows, filters.rests)
    outputs = ops.reshape(outputs, (binned.shape[-1], groups, 2, -1))
    power = ops.sum(outputs * outputs, axis=(0, 2))
    power = ops.reshape(power, (groups, -1, TEMPLATES_PER_CLUSTER * (2 * REACH_TICKS + 1)))
    return ops.max(power, axis=2), argmax(power)


class InspiralBank:
    """A family's inspiral templates, and the long bands that they filter."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._bands = [
            family.grid.long_band(
                low, high, min(longest_seconds(LIGHTEST_INSPIRAL, low), INSPIRAL_SECONDS)
            )
            for low, high in pairwise(INSPIRAL_EDGES)
        ]
        self._frequencies = np.concatenate([band.frequencies for band in self._bands])
        self._widths = np.concatenate(
            [np.full(len(band.frequencies), band.delta_f) for band in self._bands]
        )
        self._times = np.arange(-REACH_TICKS, REACH_TICKS + 1) / TICKS_PER_SECOND
        means = family.inspiral_templates.mean(axis=1)
        self._chirp_masses = chirp_mass_of(family.derived(means, LOW_SPIN_PRIOR))
        # Every mass bin is as likely as any other, however many templates it takes.
        mass_bins = family.mass_bin(family.inspiral_templates[:, ::TEMPLATES_PER_CLUSTER])
        self._log_priors = -np.log(np.bincount(mass_bins.ravel())[mass_bins])
        self._filters = self._make_filters(means)

    def _make_filters(self, means: np.ndarray) -> _Filters:
        basis = self._family.basis(self._frequencies)
        groups = phasor(basis[0] + means @ basis[1:]).reshape(len(means), -1, POINTS_PER_BIN)
        groups = np.concatenate([groups.real, groups.imag], axis=2).swapaxes(0, 1)
        bin_frequencies = to_bins(self._frequencies) / POINTS_PER_BIN
        offsets = np.mean(self._family.inspiral_templates - means[:, None], axis=0)
        phases = (offsets @ self._family.basis(bin_frequencies)[1:]).T
        delays = 2 * np.pi * np.outer(bin_frequencies, self._times)
        rests = phasor(phases[:, :, None] + delays[:, None]).reshape(len(phases), -1)
        return _Filters(*map(ops.convert_to_tensor, (groups.copy(), _as_real(rests))))

    def _share_in_data(self, data: Conditioned, time: float) -> np.ndarray:
        """Return each group's (h|h) in the part of the bands that the data hold."""
        long_data = data.early or data
        running = np.cumsum(long_data.weighting.power_at(self._frequencies, self._widths))
        seconds = np.clip(time - long_data.strain.start_time, 1, INSPIRAL_SECONDS)
        first = frequency_before_merger(self._chirp_masses, seconds)
        return running[-1] - np.interp(first, self._frequencies, running)

    def _spectrum(self, data: Conditioned, time: float) -> np.ndarray:
        """Return the filtered data in the bands, with time zero at a GPS time."""
        spectrum = np.concatenate([data.long_spectrum(band) for band in self._bands])
        return spectrum * phasor(2 * np.pi * self._frequencies * (time - data.strain.start_time))

    def loudest(
        self, data: Sequence[Conditioned], prior: AmplitudePrior, time: float, count: int
    ) -> Templates:
        """Return the likeliest templates that merge near a GPS time, on the first detector's clock.

        Light crosses the Earth in about a tick, so the detectors' powers are added with no delay.
        """
        h_h = np.array([self._share_in_data(each, time) for each in data])
        whole = h_h.max(axis=1) + LEAST_POWER
        spectra = np.array([self._spectrum(each, time) for each in data]) / np.sqrt(whole)[:, None]
        variances, axes = np.linalg.eigh(prior.shape * np.sqrt(np.outer(whole, whole)))
        streams = axes[:, variances > LEAST_STREAM_SHARE * variances.sum()].T @ spectra
        by_bin = streams.T.reshape(-1, POINTS_PER_BIN, len(streams))
        power, places = _filter(_as_real(by_bin), self._filters)

        present = h_h.sum(axis=0) / whole.sum() + LEAST_POWER
        scores = power / present[:, None] / 2 + self._log_priors
        order = np.argsort(-scores, axis=None, kind="stable")[:count]
        groups, clusters = np.unravel_index(order, scores.shape)
        members, ticks = np.divmod(places[groups, clusters], len(self._times))
        chosen = self._family.inspiral_templates[groups, clusters * TEMPLATES_PER_CLUSTER + members]
        times = time - data[0].strain.start_time + self._times[ticks]
        return Templates.at(self._family, times, chosen, LOW_SPIN_PRIOR)


inspiral_bank = cache(InspiralBank)
