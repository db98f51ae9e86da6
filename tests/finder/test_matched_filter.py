"""The finder's core against a plain matched filter: one transform of the strain, in float64."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.coarse_bank import coarse_bank
from pycbc_dlwave.finder.finder import coarse_snr, find_match
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.finder.synthesis import synthesise
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import stack_series
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

pytestmark = pytest.mark.keras
FAMILY = load_family()
BAND = FrequencyBand(18, 1700)
MERGERS = Span(115.5, 117.5)


@dataclass(frozen=True)
class Waveform:
    """A template as the family's file defines it."""

    times: np.ndarray
    """From the start of the strain."""
    newtonian: np.ndarray
    uncut: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, template, frequencies):
        rows = np.append(1, template.coefficients[0])
        spline = CubicSpline(np.log(FAMILY.knots), rows @ FAMILY.phases)
        anchor = template.anchors.item()
        phase = spline(np.log(frequencies)) + 2 * np.pi * frequencies * anchor
        times = spline(np.log(frequencies), 1) / (2 * np.pi * frequencies) + anchor
        _, _, log_cut_off, *terms = template.derived[0]
        log_size = np.array(terms) @ (frequencies / 1000) ** (np.array([[2], [3], [4], [6]]) / 3)
        width = FAMILY.cut_off_width[template.priors].item()
        newtonian = frequencies ** (-7 / 6) * np.exp(-1j * phase)
        uncut = newtonian * np.exp(log_size.clip(-1, 0.05))
        cut_off = 1 / (1 + np.exp((np.log(frequencies) - log_cut_off) / width))
        return cls(times, newtonian, uncut, uncut * cut_off)


class PlainFilter:
    """(a|b) = 4 sum a conj(b) df / PSD, on a continuous Fourier transform of the strain."""

    def __init__(self, event):
        frequencies = np.fft.rfftfreq(len(event.samples), 1 / 4096)
        inside = (frequencies > BAND.low) & (frequencies < BAND.high)
        self.frequencies = frequencies[inside]
        self.data = np.fft.rfft(event.samples)[inside] / 4096
        # The band opens over its first hertz, in the amplitude of the data and of the template.
        opening = np.sin(np.pi / 2 * np.minimum(self.frequencies - BAND.low, 1)) ** 4
        self.weight = 4 * frequencies[1] * opening / event.simulator.psd.at(self.frequencies)

    def template(self, template):
        """Return the last 96.5 s of a template, and when it crosses each frequency."""
        waveform = Waveform.of(template, self.frequencies)
        begun = waveform.times > template.merger_times.item() - 96.5
        return waveform.whole * begun, waveform.times

    def d_h(self, waveform):
        return self.data * waveform.conj() * self.weight

    def h_h(self, waveform):
        return abs(waveform) ** 2 * self.weight

    def snr(self, waveform):
        return self.d_h(waveform).sum() / np.sqrt(self.h_h(waveform).sum())


def condition(event, gates=()):
    whitened = whiten(event.simulator.strain(event.samples), BAND, event.simulator.psd, gates)
    return Conditioned.from_whitened(whitened, FAMILY.grid)


@pytest.fixture(scope="module")
def plain(event):
    return PlainFilter(event)


@pytest.fixture(scope="module")
def data(event):
    return condition(event)


@pytest.fixture(scope="module")
def match(data):
    return find_match(FAMILY, data, MERGERS)


def test_the_snr_and_phase_of_the_best_match(plain, match):
    expected = plain.snr(plain.template(match.template)[0])
    assert abs(expected) == pytest.approx(40, abs=3)
    assert match.snr == pytest.approx(abs(expected), rel=1e-3)
    assert np.angle(match.scale / expected) == pytest.approx(0, abs=2e-3)


def test_the_complex_snr_of_templates_anywhere_in_the_family(plain, data):
    rng = np.random.default_rng(0)
    coefficients = FAMILY.members[:8].astype(float)
    templates = Templates.at(FAMILY, rng.uniform(100, 125, 8), coefficients, 0)
    for index in range(len(templates)):
        match = Match.measure(data, templates[index : index + 1])
        expected = plain.snr(plain.template(match.template)[0])
        assert match.snr * np.exp(1j * np.angle(match.scale)) == pytest.approx(expected, abs=0.1)


def test_a_track_holds_the_terms_and_times_of_each_frequency(plain, match):
    waveform, times = plain.template(match.template)
    sigma = np.sqrt(plain.h_h(waveform).sum())
    track = match.track
    frequencies = FAMILY.grid.frequencies
    track_sigma = np.sqrt(np.sum(track.power * track.taper**2))
    edges = [20, 30, 40, 60, 80, 150, 288, 600, 1700]

    def by_range(frequencies, values):
        return np.histogram(frequencies, edges, weights=values)[0]

    d_h = by_range(frequencies, (track.real + 1j * track.imag) * track.taper) / track_sigma
    assert d_h == pytest.approx(by_range(plain.frequencies, plain.d_h(waveform)) / sigma, abs=0.1)
    h_h = by_range(frequencies, track.power * track.taper**2) / track_sigma**2
    expected = by_range(plain.frequencies, plain.h_h(waveform)) / sigma**2
    assert h_h == pytest.approx(expected, abs=1e-3)
    heard = (frequencies > 20) & (frequencies < 1000)
    expected = np.interp(frequencies[heard], plain.frequencies, times)
    assert track.times[heard] + match.merger_time == pytest.approx(expected, abs=1e-3)


def test_chi_squared_is_allens(plain, data, match):
    # A template that is 1 ms late, so that the statistic is large and is not the noise's.
    late = Templates.at(FAMILY, match.template.anchors + 1e-3, match.template.coefficients, 0)
    waveform, _ = plain.template(late)
    power = plain.h_h(waveform)
    bins = np.minimum(16 * np.cumsum(power) / power.sum(), 15).astype(int)
    parts = np.array([plain.d_h(waveform)[bins == index].sum() for index in range(16)])
    expected = 16 * np.sum(abs(parts - parts.mean()) ** 2) / power.sum()
    assert expected > 200
    assert Match.measure(data, late).chi_squared == pytest.approx(expected, rel=0.05)


def test_a_gate_takes_the_power_of_the_frequencies_that_cross_it(event, plain, match):
    gate = Span(110, 114)
    gated = Match.measure(
        condition(event, (gate.shifted(event.simulator.start_time),)), match.template
    )
    waveform, times = plain.template(match.template)
    # So long a gate is tapered over half a second on each side.
    kept = (times < gate.start - 0.25) | (times > gate.end + 0.25)
    share = plain.h_h(waveform * kept).sum() / plain.h_h(waveform).sum()
    assert share < 0.9
    assert gated.track.power.sum() / match.track.power.sum() == pytest.approx(share, abs=0.005)
    assert gated.snr == pytest.approx(abs(plain.snr(waveform * kept)), abs=0.3)


def test_summary_data_give_the_likelihood_of_a_nearby_waveform(plain, data, match):
    waveform, _ = plain.template(match.template)
    fitted = waveform * plain.d_h(waveform).sum() / plain.h_h(waveform).sum()

    def ratio(frequencies):
        return 0.9 * np.exp(-2j * np.pi * frequencies * 3e-4) * (frequencies < 600)

    nearby = fitted * ratio(plain.frequencies)
    expected = plain.d_h(nearby).sum().real - plain.h_h(nearby).sum() / 2
    summary = SummaryData.of(match, data, FAMILY)
    r = ratio(summary.frequencies)
    found = np.sum((summary.d_h * r.conj()).real - summary.h_h * abs(r) ** 2 / 2)
    assert found == pytest.approx(expected, rel=3e-3)
    size = np.interp(100, plain.frequencies, abs(fitted))
    assert np.interp(100, summary.frequencies, summary.amplitude) == pytest.approx(size, 2e-3, 0)


def test_the_synthesised_waveform_is_the_fitted_template_in_strain(plain, data, match):
    template, _ = plain.template(match.template)
    scale = plain.d_h(template).sum() / plain.h_h(template).sum()
    frequencies = data.whitener.frequencies
    expected = scale * Waveform.of(match.template, frequencies).whole
    found = match.whole_spectrum(data.weighting) / 4096
    heard = (frequencies > 24) & (frequencies < 1000)
    assert abs(found[heard] / expected[heard] - 1).max() < 5e-3


MAX_DURATION = 65536


@pytest.mark.parametrize("merger", [-3.3, 700.1, MAX_DURATION - 0.03])
def test_synthesis_keeps_its_phase_in_the_longest_transform(merger):
    template = Templates.at(FAMILY, np.array([merger]), FAMILY.members[:1].astype(float), 0)
    bins = range(64 * MAX_DURATION, 66 * MAX_DURATION + 7)
    times = np.full((1, len(FAMILY.grid.frequencies)), 10, np.float32)
    envelope = np.stack([np.ones_like(times), np.zeros_like(times)], axis=-1)
    arguments = template, times, envelope, np.zeros(1), np.array([-1e3]), bins
    real, imag = np.array(synthesise(*arguments, MAX_DURATION))[:, 0]
    frequencies = np.array(bins) / MAX_DURATION
    expected = Waveform.of(template, frequencies).uncut * frequencies ** (7 / 6)
    assert abs(real + 1j * imag - expected).max() < 1e-3


def test_the_coarse_snr_is_that_of_its_template_in_its_band(plain, data, match):
    bank = coarse_bank(FAMILY)
    (peaks,) = bank.peaks(stack_series([data], bank.band), [MERGERS])
    in_band = (plain.frequencies >= bank.band.low) & (plain.frequencies < bank.band.high)
    loudest = peaks.best(peaks.power, 5)
    waveforms = [Waveform.of(loudest[i : i + 1], plain.frequencies).newtonian for i in range(5)]
    expected = [abs(plain.snr(waveform * in_band)) for waveform in waveforms]
    found = np.sqrt(np.sort(peaks.power, axis=None)[::-1][:5] / data.power_in(bank.band))
    assert found == pytest.approx(expected, rel=0.01)
    assert coarse_snr(FAMILY, data, MERGERS) == pytest.approx(expected[0], rel=0.01)
    assert expected[0] > 0.8 * abs(plain.snr(plain.template(match.template)[0] * in_band))
