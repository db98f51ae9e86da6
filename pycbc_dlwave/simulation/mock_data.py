"""Hours of a network's noise, with a population's signals in it at their own rate."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.post_newtonian import seconds_before_merger
from pycbc_dlwave.simulation.chirp import make_chirp
from pycbc_dlwave.simulation.events import ET_MASSES, ET_POPULATION, Event
from pycbc_dlwave.simulation.network import NetworkSimulator, responses_along, true_psd
from pycbc_dlwave.simulation.pieces import RINGING_SECONDS, RISE_SHARE, Sweep, strain_of
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR, Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

MEAN_INTERVAL_SECONDS = 45.0
"""Between mergers, as in the Einstein Telescope's first mock data challenge."""
START_HZ = 5.0
LONGEST_SECONDS = 1.05 * seconds_before_merger(ET_MASSES[0] * 2 ** (-1 / 5), START_HZ)
"""No signal of the population lasts longer."""
NOISE_SECONDS = 512
BLEND_SECONDS = 64
"""Noise is drawn in blocks, each of which blends into the next over this long at a steady power."""


class Injection(NamedTuple):
    """An event, the GPS time at which it merges at the geocentre, and its SNR by detector."""

    event: Event
    tc: float
    snrs: np.ndarray

    @property
    def snr(self) -> float:
        """That of the whole signal in the whole network."""
        return float(np.linalg.norm(self.snrs))


@dataclass(frozen=True, eq=False)
class MockData:
    """Strain over a span of whole GPS seconds. The same seed gives the same, however it is read."""

    psds: Mapping[str, Psd]
    span: Span
    sample_rate: int
    seed: int
    mean_interval: float = MEAN_INTERVAL_SECONDS
    """With an infinite one there is only noise."""

    def sweep(self, event: Event, tc: float) -> Sweep:
        """Return an event's signal in each detector, with the Earth's rotation."""
        start = START_HZ / (1 + RISE_SHARE / 2)
        chirp = make_chirp(event, start, self.sample_rate / 2)
        rise = ramp((chirp.frequencies / start - 1) / RISE_SHARE)
        envelopes = np.array(list(responses_along(chirp, event, tc, self.psds).values())) * rise
        return Sweep(tc, chirp.frequencies, chirp.phase, chirp.times, envelopes)

    def snrs(self, sweep: Sweep) -> np.ndarray:
        """Return each detector's SNR of the whole of a signal."""
        noise = np.array([true_psd(psd, sweep.frequencies) for psd in self.psds.values()])
        return np.sqrt(4 * np.trapezoid(abs(sweep.envelopes) ** 2 / noise, sweep.frequencies))

    @cached_property
    def events(self) -> list[tuple[Event, float]]:
        """Those that sound within the span, each with its merger time, in order."""
        rng = np.random.default_rng([self.seed, 0])
        events = []
        time = self.span.start + rng.exponential(self.mean_interval)
        while time < self.span.end + LONGEST_SECONDS:
            event = ET_POPULATION.draw_any(rng)
            if _first_time(event, time) < self.span.end:
                events.append((event, time))
            time += rng.exponential(self.mean_interval)
        return events

    def _noise_block(self, index: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 1, index + 1])
        spectra = np.array(list(self._simulator.noise_spectra(rng).values()))
        samples = fft.irfft(spectra, overwrite_x=True)
        blend = BLEND_SECONDS * self.sample_rate
        rise = np.sin(np.pi / 2 * (np.arange(blend) + 0.5) / blend)
        samples[:, :blend] *= rise
        samples[:, -blend:] *= rise[::-1]
        return samples

    @cached_property
    def _simulator(self) -> NetworkSimulator:
        return NetworkSimulator(self.psds, self.sample_rate, NOISE_SECONDS)

    def noise(self, span: Span) -> np.ndarray:
        """Return each detector's noise over whole GPS seconds."""
        step = NOISE_SECONDS - BLEND_SECONDS
        start, end = (round(time - self.span.start) for time in span)
        rate = self.sample_rate
        samples = np.zeros((len(self.psds), (end - start) * rate))
        for index in range((start - NOISE_SECONDS) // step + 1, math.ceil(end / step)):
            first = max(start, index * step)
            stop = min(end, index * step + NOISE_SECONDS)
            block = self._noise_block(index)[:, (first - index * step) * rate :]
            samples[:, (first - start) * rate : (stop - start) * rate] += block[
                :, : (stop - first) * rate
            ]
        samples /= DYNAMIC_RANGE_FACTOR
        return samples

    def frames(self, seconds: int) -> Iterator[tuple[dict[str, Strain], list[Injection]]]:
        """Yield each frame's strain, and the injections that first sound in it."""
        waiting = sorted(self.events, key=lambda each: -_first_time(*each))
        sweeps: list[Sweep] = []
        detectors = list(range(len(self.psds)))
        for start in np.arange(*self.span, seconds).tolist():
            span = Span(start, min(start + seconds, self.span.end))
            injections = []
            while waiting and _first_time(*waiting[-1]) < span.end:
                event, tc = waiting.pop()
                sweeps.append(self.sweep(event, tc))
                injections.append(Injection(event, tc, self.snrs(sweeps[-1])))
            samples = self.noise(span)
            samples += strain_of(sweeps, detectors, start, samples.shape[1], self.sample_rate)
            sweeps = [sweep for sweep in sweeps if sweep.span.end > span.end - RINGING_SECONDS]
            strains = (Strain(each, self.sample_rate, start) for each in samples)
            yield dict(zip(self.psds, strains, strict=True)), injections


def _first_time(event: Event, tc: float) -> float:
    """Return a GPS time before which a signal is silent."""
    return tc - 1.05 * seconds_before_merger(event.source.chirp_mass, START_HZ) - RINGING_SECONDS
