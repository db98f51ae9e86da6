"""Candidates as the rows of a scan's tables."""

import math

import numpy as np

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.amplitude import LOG_CUT_OFF, TIME_OFFSET
from pycbc_dlwave.family.basis import combine
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.matches import snr_series_of
from pycbc_dlwave.search.coherent.evidence import Candidate
from pycbc_dlwave.search.rates import RANKING_OFFSET, SCAN_NOISE, ranking_of
from pycbc_dlwave.search.result import EVENT_DTYPE, PSD_HZ, STARS, trigger_dtype
from pycbc_dlwave.types.strain import Strain

SERIES_RATE = 4096
SERIES_SECONDS = 0.1
"""An SNR series is kept for this long either side of its peak."""
ALONE_LOG_BAYES = 3.0
"""A detector that gives more evidence than this has found a signal by itself, at about one false
alarm a day."""


def detector_rows(candidate: Candidate, scales: np.ndarray) -> np.ndarray:
    """Return a row of `trigger_dtype` for each detector, whose data are ``scales`` times strain."""
    data = candidate.data
    template = candidate.trial.templates
    horizons = effective_distance(candidate.chirp_mass, data.units / scales)
    rows = np.zeros(len(data.detectors), trigger_dtype(data.family))
    rows["end_time"] = data.origin + (template.merger_times + candidate.trial.joint.delays[0])
    rows["snr"] = candidate.snrs
    rows["chi_squared"] = candidate.chi_squareds
    rows["coa_phase"] = np.angle(candidate.d_h.sum(axis=1))
    rows["sigmasq"] = horizons**2 * candidate.h_h.sum(axis=1)
    rows["chirp_mass"] = candidate.chirp_mass
    rows["log_prior_odds"] = candidate.log_odds + RANKING_OFFSET
    rows["signal_probability"] = 1
    rows["coordinates"] = template.coefficients
    rows["coordinates"][:, -1] = template.derived[:, TIME_OFFSET]
    rows["prior_kind"] = template.prior_indices
    rows["ranking"] = ranking_of(candidate.log_bayes_factors)
    rows["followed_up"] = candidate.log_bayes_factors < ALONE_LOG_BAYES
    return rows


def event_row(candidate: Candidate, log_odds: float) -> np.ndarray:
    """Return a row of `EVENT_DTYPE`, with ``log_odds`` added to the candidate's evidence."""
    data = candidate.data
    template = candidate.trial.templates
    low = max(candidate.trial.onsets.item(), data.layout.transforms[0].band.low)
    (first_time,) = combine(template.coefficients[0], data.family.delays(np.array([low])))
    row = np.zeros(1, EVENT_DTYPE)
    row["time"] = data.origin + candidate.merger_time
    row["snr"] = candidate.snr
    row["chirp_mass"] = candidate.chirp_mass
    row["ranking"] = ranking_of(candidate.log_bayes_factor + log_odds)
    row["false_alarm_rate"] = SCAN_NOISE.rate(row["ranking"])
    row["detectors"] = np.sum(candidate.log_bayes_factors >= ALONE_LOG_BAYES)
    row["null_snr"] = math.sqrt(candidate.null_squared_snr) if data.has_null_stream else math.nan
    row["unphysical"] = candidate.is_unphysical
    row["f_lower"] = low
    row["template_duration"] = template.merger_times[0] - first_time
    row[list(STARS)] = stars_of(candidate, low)
    return row


def stars_of(candidate: Candidate, low: float) -> tuple[float, ...]:
    """Return the `STARS` of a physical waveform whose phase follows a candidate's."""
    from pycbc_dlwave.templates.fitting import source_in_phase

    template = candidate.trial.templates
    frequencies = candidate.data.layout.bin_frequencies
    power = np.sum(abs(candidate.factors[:, None]) ** 2 * candidate.h_h, axis=0)
    high = min(frequencies[-1], math.exp(template.derived[0, LOG_CUT_OFF]))
    source = source_in_phase(template, frequencies, power, (low, max(high, 2 * low)))
    return tuple(getattr(source, name) for name in STARS)


def snr_series(candidate: Candidate, rows: np.ndarray) -> list[Strain]:
    """Return each detector's complex SNR round its trigger. The signal must be in the data."""
    data = candidate.data
    layout = data.layout
    trial = candidate.trial
    every_band = slice(0, len(layout.bands))
    terms = data.terms(trial.templates.coefficients, trial.joint.delays, every_band)[:, 0]
    (sizes,) = data.sizes(trial.templates, layout.bin_frequencies)
    sizes = np.repeat(sizes * (candidate.h_h > 0), np.diff(layout.bin_starts), axis=1)
    reach = round(SERIES_SECONDS * SERIES_RATE)
    series = (
        snr_series_of(layout.points, own, h_h, SERIES_RATE, reach).astype(np.complex64)
        for own, h_h in zip(terms * sizes, candidate.h_h.sum(axis=1), strict=True)
    )
    starts = rows["end_time"] - reach / SERIES_RATE
    return [
        Strain(each, SERIES_RATE, start)
        for each, start in zip(series, starts.tolist(), strict=True)
    ]


def stored_psd(data: Conditioned) -> np.ndarray:
    """Return the strain's PSD at `PSD_HZ`: 0 outside the band, and NaN if the scale is unknown."""
    values = np.zeros(len(PSD_HZ))
    for whitener in (data.early or data).whitener, data.whitener:
        inside = (whitener.band.low <= PSD_HZ) & (whitener.band.high >= PSD_HZ)
        values[inside] = whitener.psd.at(PSD_HZ[inside]) / data.strain_scale**2
    return values
