"""Whether a fitted template is a signal: louder than noise, and spread as a chirp's power is."""

import math
from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.family.basis import Family

DEFAULT_FALSE_ALARM_PROBABILITY = 5e-4
PRIOR_SNR = 10.0
"""The root-mean-square network SNR under the prior on amplitudes: that of a quiet detection."""

CHI_SQUARED_BINS = 16
CHI_SQUARED_DEGREES = 2 * CHI_SQUARED_BINS - 2
NOISE_CHI_SQUARED = 67.6
"""Gaussian noise exceeds this, for `CHI_SQUARED_DEGREES`, once in 10,000."""
COMMON_CHI_SQUARED = 51.0
"""Gaussian noise exceeds this once in 100."""
MISMATCH_ALLOWANCE = 0.45
"""Chi-squared allowed per unit of squared SNR. A signal matched over 70% of its power gives it."""
_CERTAIN_LOG_COUNT = 10.0
"""Noise that is expected to give so many false alarms gives one for certain."""
_LEAST_BIN_SHARE = 1e-6
"""Of the power. A bin that a gate has emptied counts as holding this much."""


def log_bayes_factor(snr: float, log_odds: float, prior_snr: float = PRIOR_SNR) -> float:
    """Return the log evidence for a signal over noise, given one detector's best match.

    The SNR has a Gaussian prior on each of its two parts, which integrates in closed form.
    """
    variance = prior_snr**2 / 2
    return log_odds + snr**2 / 2 * variance / (1 + variance) - math.log1p(variance)


def false_alarm_probability(family: Family, log_bayes: float, searched_seconds: float) -> float:
    """Return the chance that Gaussian noise gives so much evidence in so long a search.

    In noise a Bayes factor has a mean of 1, whatever the band, the PSD and the detectors. Through
    its priors it has already paid for the templates that they tell apart, so one tail serves all.
    """
    fit = family.calibration.extraction
    log_count = math.log(searched_seconds) + fit.log_rate - 2 * fit.slope * log_bayes
    return -math.expm1(-math.exp(min(log_count, _CERTAIN_LOG_COUNT)))


def chi_squared(d_h: np.ndarray, h_h: np.ndarray) -> float:
    """Return Allen's chi-squared: the scatter of (d|h) among bins that share (h|h) equally."""
    running = np.cumsum(h_h)
    total = running[-1]
    if total <= 0:
        return 0.0
    shares = np.arange(1, CHI_SQUARED_BINS) / CHI_SQUARED_BINS
    starts = np.unique([0, *np.searchsorted(running, total * shares)])
    observed = np.add.reduceat(d_h.astype(complex), starts)
    power = np.add.reduceat(h_h, starts)
    expected = power * observed.sum() / total
    variance = np.maximum(power, _LEAST_BIN_SHARE * total)
    return float(np.sum(abs(observed - expected) ** 2 / variance))


def penalised_snr(snr: np.ndarray | float, chi_squared: np.ndarray | float) -> np.ndarray:
    """Return the SNR, less what an uncommon chi-squared says is not a chirp's."""
    excess = np.maximum(chi_squared - COMMON_CHI_SQUARED, 0)
    return np.sqrt(np.maximum(snr**2 - excess / MISMATCH_ALLOWANCE, 0))


@dataclass(frozen=True)
class Significance:
    """The two tests that a match must pass."""

    snr: float
    chi_squared: float
    false_alarm_probability: float
    threshold: float
    cut_short: bool = False
    """The fit is poor and lies at the end of the times searched, so the peak is beyond them."""
    beyond_family: bool = False
    """A binary that is heavier than any of the family fits it better."""

    @property
    def loud(self) -> bool:
        """Whether noise is unlikely to have made it."""
        return self.false_alarm_probability <= self.threshold

    @property
    def consistent(self) -> bool:
        """Whether its power is spread along the template, allowing for a signal out of family."""
        allowed = NOISE_CHI_SQUARED + MISMATCH_ALLOWANCE * self.snr**2
        return self.chi_squared <= allowed and not self.cut_short and not self.beyond_family

    @property
    def detected(self) -> bool:
        """Whether it passes both."""
        return self.loud and self.consistent
