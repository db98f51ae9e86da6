"""When one template's signal arrives in each of several detectors.

Shapes: ``n`` templates, ``D`` detectors, ``b`` bins. Delaying a template by t turns each bin of its
(d|h) by 2 pi f t, so those bins give the SNR at every nearby arrival time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.newton import LEAST_POWER

TIME_STEP = 5e-4
"""Seconds between trial arrivals: an eighth of the width of the SNR's peak."""
FINE_STEP = TIME_STEP / 4
"""The same where phases are compared between sites, since a step turns them."""
COARSE_TIMING_SECONDS = 0.008
"""A coarse template's time is good to one sample of its filter."""
FEW_TEMPLATES = 4
CLOCK_SECONDS = 1e-4
"""Allowed beyond the light travel time, for the detectors' timing and calibration."""


@dataclass(frozen=True)
class Arrivals:
    """The trial arrival times in a network, as shifts from where each template now lies."""

    frequencies: np.ndarray
    """Of the bins."""
    travel_times: np.ndarray
    """Light's seconds between each two detectors: (D, D)."""
    step: float = TIME_STEP

    @cached_property
    def shifts(self) -> np.ndarray:
        """In seconds. They reach across the whole range of delays from either of its ends."""
        if not self.travel_times.any():
            return np.arange(-1, 2) * self.step
        steps = int((2 * self.travel_times.max() + COARSE_TIMING_SECONDS) / self.step) + 1
        return np.arange(-steps, steps + 1) * self.step

    @cached_property
    def _turns(self) -> np.ndarray:
        return phasor(2 * np.pi * np.outer(self.shifts, self.frequencies))

    def series(self, d_h: np.ndarray) -> np.ndarray:
        """Return (d|h) at each of `shifts`, from bins of shape (..., b)."""
        if d_h.ndim > 2 and len(d_h) > FEW_TEMPLATES:
            return d_h.astype(np.complex64) @ self._turns.T
        # einsum, because BLAS threads would spin on the cores that the Keras backend needs next.
        return np.einsum("...b,tb->...t", d_h.astype(np.complex64), self._turns)

    def delayed(self, d_h: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the bins of (d|h) for templates that arrive that much later."""
        return d_h * np.exp(2j * np.pi * shifts[..., None] * self.frequencies)

    def allowed(self, delays: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and greatest shifts, (n, D), that keep within reach of the anchors."""
        rows = np.arange(len(delays))
        centres = delays[rows, anchors][:, None] - delays
        travel_times = self.travel_times[anchors]
        reach = np.where(travel_times > 0, travel_times + CLOCK_SECONDS, 0)
        return centres - reach, centres + reach

    def best_shifts(self, power: np.ndarray, delays: np.ndarray, *, is_rough: bool) -> np.ndarray:
        """Return the shifts, (n, D), that bring each detector's site to the peak of its ``power``.

        The loudest site is the anchor, and the others keep within the light travel time of it. It
        stays where it is, since the fit moves all detectors together, unless the templates' times
        are still rough.
        """
        rows = np.arange(len(delays))
        moved = np.zeros_like(delays)
        if is_rough:
            near = abs(self.shifts) <= self.travel_times.max() + COARSE_TIMING_SECONDS
            anchors = (power * near).max(axis=2).argmax(axis=1)
            shifts = self.shifts[(power[rows, anchors] * near).argmax(axis=1)]
            moved = shifts[:, None] * (self.travel_times[anchors] == 0)
        else:
            anchors = power[..., len(self.shifts) // 2].argmax(axis=1)
        least, most = self.allowed(delays + moved, anchors)
        return self._peak_between(power, least + moved, most + moved)

    def _peak_between(self, power: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
        outside = np.maximum(least[..., None] - self.shifts, self.shifts - most[..., None])
        index = np.where(outside <= self.step / 2, power, -1).argmax(axis=2)
        index = index.clip(1, len(self.shifts) - 2)
        neighbours = np.take_along_axis(power, index[..., None] + np.arange(-1, 2), axis=2)
        before, peak, after = np.moveaxis(neighbours, 2, 0)
        # The vertex of the parabola through those three points.
        bend = np.maximum(2 * peak - before - after, LEAST_POWER)
        fraction = np.clip((after - before) / (2 * bend), -1, 1)
        return np.clip(self.shifts[index] + fraction * self.step, least, most)
