"""On any strain, conditioning and the finder give finite numbers or an InputError."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from pycbc_dlwave import InputError
from pycbc_dlwave.common.backend import to_host
from pycbc_dlwave.conditioning.glitches import find_excess
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.early_warning.watch import Look
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.amplitudes import Geometry
from pycbc_dlwave.finder.finder import coarse_snr, find_match
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.search.classifying import envelopes_of
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.fitting import Fitter
from pycbc_dlwave.search.coherent.survey import Survey
from pycbc_dlwave.search.tables import detector_rows
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

pytestmark = [pytest.mark.keras, pytest.mark.filterwarnings("error::RuntimeWarning")]
FAMILY = load_family()
NO_SHRINKING = settings(phases=[Phase.explicit, Phase.generate])
"""Shrinking a failure would take minutes."""
GW170104 = "H-H1_LOSC_4_V1-1167559920-32.hdf5"
REAL_FILES = (GW170104, *(f"{site}-{site}1_GWOSC_4KHZ_R1-1187008867-32.hdf5" for site in "HLV"))


@dataclass(frozen=True)
class Case:
    """What is done to a strain. Times are shares of its length, and lengths are seconds."""

    seconds: float = 24
    band: tuple[int, int] = (18, 1700)
    gates: tuple[tuple[float, float], ...] = ()
    gaps: tuple[tuple[float, float], ...] = ()
    fill: float = np.nan
    spike: float = 0
    """One sample is raised by this many times the strain's greatest."""
    merger: float = 1

    def spoil(self, strain):
        samples = strain.samples[: round(self.seconds * strain.sample_rate)].copy()
        samples[len(samples) // 3] += self.spike * abs(samples).max()
        spoilt = strain.starting_at(0, samples)
        for gap in self.spans(spoilt, self.gaps):
            samples[spoilt.indices(gap)] = self.fill
        return spoilt

    def spans(self, strain, rows):
        starts = [strain.start_time + share * strain.duration for share, _ in rows]
        return tuple(Span(t, t + seconds) for t, (_, seconds) in zip(starts, rows, strict=True))


def cases(seconds):
    lengths = st.sampled_from([1e-4, 0.03, 0.5, 1, 2, 2.1, 6, 40])
    holes = st.tuples(st.floats(-0.05, 1), lengths)
    return st.builds(
        Case,
        seconds=seconds,
        band=st.tuples(st.sampled_from([12, 18, 40, 54, 80]), st.sampled_from([250, 800, 2048])),
        gates=st.lists(holes, max_size=3).map(tuple),
        gaps=st.lists(holes, max_size=1).map(tuple),
        fill=st.sampled_from([np.nan, 0, np.inf]),
        spike=st.sampled_from([0, 0, 1e3, 1e9, 1e13, 1e40]),
        merger=st.floats(0, 1.1),
    )


def assert_finite(*arrays):
    assert all(np.isfinite(array).all() for array in arrays)


def condition(strain, case, psd):
    noise_free = psd is not None
    strain = mark_missing(case.spoil(strain), noise_free=noise_free)
    gates = case.spans(strain, case.gates)
    whitened = whiten(strain, FrequencyBand(*case.band), psd, gates, noise_free=noise_free)
    assert_finite(whitened.spectrum)
    data = Conditioned.from_whitened(whitened, FAMILY.grid)
    return replace(data, psd_variation=find_excess(data).psd_variation)


def check(strain, case, psd=None):
    try:
        data = condition(strain, case, psd)
    except InputError:
        return
    mergers = Span(-1, 1).shifted(case.merger * data.strain.duration)
    match = find_match(FAMILY, data, mergers)
    assert_finite(match.snr, match.chi_squared, match.chirp_mass, match.merger_time, *match.track)
    assert_finite(match.whitened(data), to_host(match.envelopes.inputs))
    assert_finite(coarse_snr(FAMILY, data, mergers))
    if match.snr > 0:
        summary = SummaryData.of(match, data, match.family)
        assert_finite(summary.d_h, summary.h_h, summary.amplitude, summary.phase)

    # Early warning's mergers are still to come, and nothing at all lies after the data.
    network = NetworkData.of(FAMILY, {"": data}, Geometry.of_one_detector())
    candidates = Look(Fitter(network), data.strain.duration).near()
    survey = Survey(network, least_log_bayes=-np.inf)
    candidates += survey.run(mergers) + survey.signals
    for rows in (detector_rows(candidate, np.ones(1)) for candidate in candidates[:3]):
        assert_finite(*(rows[name] for name in rows.dtype.names), envelopes_of(FAMILY, rows, data))
    assert_finite(network.series)


@pytest.fixture(scope="module")
def real_strains(real_data):
    sources = [open_strain([real_data / "strain" / name]) for name in REAL_FILES]
    return [source.read(source.span) for source in sources]


@settings(NO_SHRINKING, max_examples=10)
@given(st.integers(0, len(REAL_FILES) - 1), cases(st.floats(8, 32)))
@example(0, Case(24, (18, 250), gates=((0.5, 1),)))
@example(0, Case(20, (18, 250)))
@example(0, Case(32, (80, 250), spike=1e40))
@example(1, Case(22.056327492882936, (80, 250), gates=((0.6133, 6), (0, 0.5)), spike=1e9, merger=0))
def test_real_strain(real_strains, index, case):
    check(real_strains[index], case)


@settings(NO_SHRINKING, max_examples=8)
@given(cases(st.floats(0.01, 20)), st.booleans())
@example(Case(0.25), True)
@example(Case(2), True)
def test_short_strain(event, case, noise_free):
    strain = event.simulator.strain(event.samples[100 * 4096 :])
    check(strain, case, event.simulator.psd if noise_free else None)


@settings(NO_SHRINKING, max_examples=4)
@given(cases(st.floats(2, 32)), st.sampled_from([0, 1e-300, 1e-21]))
@example(Case(), 0)
def test_silent_strain(event, case, level):
    silence = Strain(np.full(32 * 4096, float(level)), 4096, 0.0)
    check(silence, case, event.simulator.psd)
    with pytest.raises(InputError):
        condition(silence, case, None)
