"""The band that holds a posterior's waveforms in one detector."""

import math

import numpy as np
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.inference.approximants import Approximant
from pycbc_dlwave.inference.columns import Columns, seen_by
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.inference.parameters import Binaries, take
from pycbc_dlwave.simulation.response import site
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

DRAWS = 200
BLOCKS = 16
"""Quantiles copy their input, so they are taken over a part of the times at once."""
LEAD_SECONDS = 2.0
LEAD_SHARE = 0.15
"""A waveform rises in so long before the band, and this share of the band's length more."""


def band_strains(
    samples: Columns,
    observation: Observation,
    approximant: Approximant,
    start: float,
    quantiles: np.ndarray,
) -> list[Strain]:
    """Return quantiles of the strain at each time, from a GPS time to the end of the span."""
    rate = observation.sample_rate
    span = observation.span
    whole = Strain(np.zeros(round(span.duration * rate)), rate, span.start)
    kept = whole.indices(Span(start, span.end))
    first_time = span.start + kept.start / rate
    columns = {name: column[:DRAWS] for name, column in samples.items()}
    zeros = np.zeros(len(columns["tc"]))
    binaries = Binaries(*(columns.get(name, zeros) for name in Binaries._fields))
    factors, arrivals = _in_detector(columns, binaries, observation, approximant)

    before = observation.merger_time - first_time
    lead = LEAD_SECONDS + LEAD_SHARE * before
    seconds = fft.next_fast_len(math.ceil(span.end - first_time + 3 * lead), real=True)
    begun, risen = frequency_before_merger(binaries.mchirp[0], before + lead * np.array([2, 1]))
    bins = slice(math.ceil(begun * seconds), seconds * rate // 2)
    frequencies = np.arange(bins.start, bins.stop) / seconds
    rise = rate * ramp((frequencies - begun) / (risen - begun))

    waveforms = np.empty((len(zeros), kept.stop - kept.start), np.float32)
    spectrum = np.zeros(bins.stop + 1, complex)
    for index, (factor, arrival) in enumerate(zip(factors, arrivals, strict=True)):
        (wave,) = approximant.spectra(take(binaries, np.array([index])), frequencies)
        spectrum[bins] = (
            wave * factor * rise * phasor(-2 * np.pi * frequencies * (arrival - first_time))
        )
        waveforms[index] = fft.irfft(spectrum)[: waveforms.shape[1]]
    blocks = np.array_split(waveforms, BLOCKS, axis=1)
    rows = np.hstack([np.quantile(block, quantiles, axis=0) for block in blocks])
    scale = 1.0 if math.isnan(observation.strain_scale) else observation.strain_scale
    return [whole.starting_at(kept.start, row * scale) for row in rows]


def _in_detector(
    columns: Columns, binaries: Binaries, observation: Observation, approximant: Approximant
) -> tuple[np.ndarray, np.ndarray]:
    """Return each waveform's complex factor and its arrival time.

    Samples with no place on the sky have no phase either, so one is drawn for each. Its likelihood
    is ``exp(|(d|h)| cos(phase - arg (d|h)))``, which is a von Mises distribution.
    """
    if "ra" in columns:
        return seen_by(site(observation.detector), columns)
    distances = columns.get("effective_distance", columns.get("distance_over_scale"))
    summary = observation.summary
    delays = columns["tc"][:, None] - observation.merger_time
    ratio = approximant.spectra(binaries, summary.frequencies) / summary.amplitude
    ratio *= phasor(summary.phase - 2 * np.pi * summary.frequencies * delays)
    d_h = ratio.conj() @ summary.d_h / distances
    phases = np.random.default_rng(0).vonmises(np.angle(d_h), abs(d_h))
    return np.exp(1j * phases) / distances, columns["tc"]
