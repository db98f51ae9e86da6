"""Whole signals and noise in a network of detectors, and the network's SNR and overlap."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.simulation.chirp import Chirp, make_chirp
from pycbc_dlwave.simulation.events import Event, Reach
from pycbc_dlwave.simulation.injection import Score
from pycbc_dlwave.simulation.pieces import RISE_SHARE
from pycbc_dlwave.simulation.response import sidereal_time, site
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR, FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

NOISE_LOW_HZ = 2.0
"""Noise has its whole PSD from here up, and fades away in the octave below."""
MAX_WALL = 1e8
"""At low frequencies a PSD is held to this many times its least, about as real strain's is."""
CUT_RISE_SHARE = 0.02
"""One that began before the data rises more slowly, so that it has settled when they start."""
_RING_CYCLES = 4
"""A rise that is w Hz wide rings before its start. In this many times 1/w s, it dies away."""
_RINGDOWN_SECONDS = 1.0
"""Every signal is over this long after its merger."""
_SLOPE_STEP = 1.1
"""A curve is carried on downward with its slope up to this many times its first frequency."""
_HORIZON_POINTS = 2000

Samples = dict[str, np.ndarray]
"""Strain by detector."""
Spectra = dict[str, np.ndarray]
"""By detector, the ``rfft`` of strain times `DYNAMIC_RANGE_FACTOR`, in single precision."""


def true_psd(curve: Psd, frequencies: np.ndarray) -> np.ndarray:
    """Return the PSD that is simulated for a curve: carried on below its start, and capped."""
    usable = curve.usable_in(FrequencyBand(NOISE_LOW_HZ, frequencies[-1]))
    frequencies = np.maximum(frequencies, NOISE_LOW_HZ)
    values = usable.at(frequencies)

    first = usable.frequencies[0]
    at_first, further_up = usable.at(np.array([first, first * _SLOPE_STEP]))
    slope = min(np.log(further_up / at_first) / np.log(_SLOPE_STEP), 0)
    below = slice(0, np.searchsorted(frequencies, first))
    values[below] *= (frequencies[below] / first) ** slope

    best = values.argmin()
    values[:best] = np.minimum(values[:best], MAX_WALL * values[best])
    return values


def inspiral_power(curve: Psd, band: FrequencyBand) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies, and the squared SNR at each for a Fourier amplitude of f^(-7/6)."""
    frequencies = np.geomspace(*band, _HORIZON_POINTS)
    widths = np.gradient(frequencies)
    return frequencies, 4 * frequencies ** (-7 / 3) * widths / true_psd(curve, frequencies)


def seconds_needed(chirp: Chirp, start_frequency: float, rise: float = RISE_SHARE) -> float:
    """Return how long before its merger a signal that starts at that frequency is silent."""
    return chirp.seconds_from(start_frequency) + _RING_CYCLES / (rise * start_frequency)


def responses_along(chirp: Chirp, event: Event, tc: float, detectors: Iterable[str]) -> Spectra:
    """Return each detector's spectrum at a chirp's frequencies, less that chirp's own phase."""
    hour_angle = sidereal_time(tc, chirp.times) - event.ra
    responses = {}
    for detector in detectors:
        plus, cross, delay = site(detector).response(hour_angle, event.dec, event.polarization)
        seen = plus * chirp.plus + cross * chirp.cross
        responses[detector] = seen * np.exp(-2j * np.pi * chirp.frequencies * delay)
    return responses


@dataclass(frozen=True, eq=False)
class NetworkSimulator:
    """Makes signals and noise for strain of one length, in several detectors.

    Signals and noise come as samples, or as `Spectra`, which spare Fourier transforms: add those,
    and call `samples` once. `snr` and `overlap` take either.

    Parameters
    ----------
    psds
        The noise of each detector, under a name that PyCBC knows.
    sample_rate
        In Hz.
    duration
        In seconds.
    start_time
        The GPS time of the first sample.
    low_frequency_cutoff
        Signals start here, in Hz. Noise runs on down to `NOISE_LOW_HZ`.

    Examples
    --------
    >>> simulator = NetworkSimulator(dict.fromkeys(["E1", "E2", "E3"], model_curve(name)))
    >>> event = EVENT_POPULATIONS["et"].draw(rng, simulator.reach, snr=12)
    >>> signals = simulator.signal(event, merger_seconds=2036.0)
    >>> scale = 12 / simulator.snr(signals)
    >>> noise = simulator.noise(rng)
    >>> strains = simulator.strains({name: noise[name] + scale * signals[name] for name in noise})

    """

    psds: Mapping[str, Psd]
    sample_rate: int = 2048
    duration: int = 2048
    start_time: float = 1_400_000_000.0
    low_frequency_cutoff: float = 5.0

    def __post_init__(self) -> None:
        if not self.psds:
            raise InputError("the network has no detectors; give a noise curve for at least one")
        for detector in self.psds:
            site(detector)

    @cached_property
    def _colours(self) -> dict[str, np.ndarray]:
        """The deviation of the real part of each bin of the noise's `Spectra`."""
        frequencies = self._frequencies()
        scale = DYNAMIC_RANGE_FACTOR * self.sample_rate * math.sqrt(self.duration) / 2
        # Detectors often share a curve, and then they share its table.
        curves = {id(curve): curve for curve in self.psds.values()}
        tables = {
            key: (scale * np.sqrt(true_psd(curve, frequencies))).astype(np.float32)
            for key, curve in curves.items()
        }
        return {detector: tables[id(curve)] for detector, curve in self.psds.items()}

    @cached_property
    def reach(self) -> Reach:
        """How far the network sees at the end of the data, for drawing from a population."""
        band = FrequencyBand(self.low_frequency_cutoff, self.sample_rate / 2)
        amplitude_at_1_mpc = effective_distance(chirp_mass=1.0, strain_at_1_hz=1.0)
        horizons = {
            detector: amplitude_at_1_mpc * math.sqrt(inspiral_power(curve, band)[1].sum())
            for detector, curve in self.psds.items()
        }
        return Reach(horizons, self.start_time + self.duration)

    def noise(self, rng: np.random.Generator) -> Samples:
        """Draw independent Gaussian noise for each detector."""
        return self.samples(self.noise_spectra(rng))

    def noise_spectra(self, rng: np.random.Generator) -> Spectra:
        """Return the `Spectra` of `noise`."""
        fading = np.arange(round(NOISE_LOW_HZ * self.duration)) / self.duration
        fade = ramp(2 * fading / NOISE_LOW_HZ - 1)
        spectra = {}
        for detector, colour in self._colours.items():
            spectrum = rng.standard_normal(2 * len(colour), np.float32).view(np.complex64)
            spectrum *= colour
            spectrum[: len(fade)] *= fade
            spectra[detector] = spectrum
        return spectra

    def signal(
        self, event: Event, merger_seconds: float, start_frequency: float | None = None
    ) -> Samples:
        """Return an event's strain in each detector.

        The antenna patterns and the delays follow the Earth's rotation along the chirp. What
        would lie outside the data is left out.

        Parameters
        ----------
        event
            The source, its place on the sky and its distance.
        merger_seconds
            From the first sample to the merger's arrival at the geocentre.
        start_frequency
            The signal rises from nothing within 0.2% of this, in Hz. It defaults to
            ``low_frequency_cutoff``.

        Returns
        -------
        dict
            The samples of each detector.

        """
        return self.samples(self.signal_spectra(event, merger_seconds, start_frequency))

    def signal_spectra(
        self, event: Event, merger_seconds: float, start_frequency: float | None = None
    ) -> Spectra:
        """Return the `Spectra` of `signal`."""
        start = self.low_frequency_cutoff if start_frequency is None else start_frequency
        nyquist = self.sample_rate / 2
        if not NOISE_LOW_HZ <= start < nyquist:
            raise InputError(
                f"the signal is to start at {start:g} Hz; give {NOISE_LOW_HZ:g} to {nyquist:g} Hz"
            )
        start /= 1 + RISE_SHARE / 2  # The rise is centred on it, as a sudden start would be.
        chirp = make_chirp(event, start, nyquist)
        # Of a signal that began before the data, a rise's width more is made than they hold.
        before_data = chirp.frequency_before(max(merger_seconds, _RINGDOWN_SECONDS))
        rise = RISE_SHARE
        if before_data / (1 + CUT_RISE_SHARE) ** 2 > start:
            start = before_data / (1 + CUT_RISE_SHARE) ** 2
            rise = CUT_RISE_SHARE

        early = max(math.ceil(seconds_needed(chirp, start, rise) - merger_seconds), 0)
        late = max(math.ceil(merger_seconds + _RINGDOWN_SECONDS - self.duration), 0)
        if not early and not late:
            return self._project(event, chirp, start, rise, merger_seconds)

        # It is made on a longer segment and then cut, so that it never wraps round.
        seconds = fft.next_fast_len(early + self.duration + late, real=True)
        longer = NetworkSimulator(self.psds, self.sample_rate, seconds, self.start_time - early)
        kept = slice(early * self.sample_rate, (early + self.duration) * self.sample_rate)
        spectra = longer._project(event, chirp, start, rise, merger_seconds + early)
        return {name: fft.rfft(fft.irfft(each)[kept]) for name, each in spectra.items()}

    def _project(
        self, event: Event, chirp: Chirp, start: float, rise: float, merger: float
    ) -> Spectra:
        """Apply each detector's response at the chirp's few frequencies, and fill in the rest."""
        knots = chirp.frequencies
        responses = responses_along(chirp, event, self.start_time + merger, self.psds)
        scale = DYNAMIC_RANGE_FACTOR * self.sample_rate * ramp((knots / start - 1) / rise)

        all_frequencies = self._frequencies()
        band = slice(math.ceil(start * self.duration), int(knots[-1] * self.duration) + 1)
        frequencies = all_frequencies[band]
        carrier = phasor(np.interp(frequencies, knots, -chirp.phase - 2 * np.pi * knots * merger))
        spectra = {}
        for detector, response in responses.items():
            spectrum = np.zeros(len(all_frequencies), np.complex64)
            spectrum[band] = np.interp(frequencies, knots, scale * response)
            spectrum[band] *= carrier
            spectra[detector] = spectrum
        return spectra

    def samples(self, spectra: Spectra) -> Samples:
        """Turn `Spectra` into strain."""
        return {
            detector: np.divide(fft.irfft(spectrum), DYNAMIC_RANGE_FACTOR, dtype=float)
            for detector, spectrum in spectra.items()
        }

    def strains(self, samples: Samples) -> dict[str, Strain]:
        """Give each detector's samples this simulator's rate and start time."""
        return {
            detector: Strain(each, self.sample_rate, self.start_time)
            for detector, each in samples.items()
        }

    def snr(self, signals: Samples | Spectra) -> float:
        """Return the optimal network SNR of all that the data hold of a signal."""
        whitened = (self._whiten(detector, each) for detector, each in signals.items())
        return math.sqrt(sum(_inner(each, each) for each in whitened))

    def overlap(self, waveforms: Mapping[str, Strain], signals: Samples | Spectra) -> Score:
        """Compare waveforms with the signal that was injected.

        Parameters
        ----------
        waveforms
            By detector, on this simulator's samples. They are zero outside their spans, and in
            any detector that is left out.
        signals
            The truth, as `signal` or `signal_spectra` gives it.

        Returns
        -------
        Score
            The overlap is the inner product, weighted by the true PSDs from `NOISE_LOW_HZ` up,
            summed over the detectors and normalised. It is maximised over nothing.

        """
        shared = 0.0
        found_power = 0.0
        true_power = 0.0
        for detector, signal in signals.items():
            truth = self._whiten(detector, signal)
            true_power += _inner(truth, truth)
            if detector in waveforms:
                found = self._whiten(detector, self._pad(waveforms[detector]))
                found_power += _inner(found, found)
                shared += _inner(found, truth)
        if found_power == 0 or true_power == 0:
            return Score(0.0, 0.0)
        return Score(shared / math.sqrt(found_power * true_power), shared / true_power)

    def _pad(self, waveform: Strain) -> np.ndarray:
        """Return a waveform's samples over the whole of the data."""
        if waveform.sample_rate != self.sample_rate:
            raise InputError(
                f"the waveform is at {waveform.sample_rate} Hz, and the simulation at "
                f"{self.sample_rate} Hz; resample it"
            )
        whole = Strain(
            np.zeros(self.duration * self.sample_rate), self.sample_rate, self.start_time
        )
        whole.samples[whole.indices(waveform.span)] = waveform.samples[waveform.indices(whole.span)]
        return whole.samples

    def _whiten(self, detector: str, strain: np.ndarray) -> np.ndarray:
        """Return the real and imaginary parts of each bin, in units of the noise's deviation."""
        if not np.iscomplexobj(strain):
            strain = fft.rfft((strain * DYNAMIC_RANGE_FACTOR).astype(np.float32))
        scored = slice(round(NOISE_LOW_HZ * self.duration), None)
        whitened = strain[scored] * (1 / self._colours[detector][scored])
        return whitened.view(whitened.real.dtype)

    def _frequencies(self) -> np.ndarray:
        return np.arange(self.duration * self.sample_rate // 2 + 1) / self.duration


def _inner(first: np.ndarray, second: np.ndarray) -> float:
    """Sum in double precision, since overlaps are wanted to six places."""
    return float((first * second).sum(dtype=float))
