"""No posterior of noise, and none that an edge of the prior has made sharp."""

import re

import numpy as np
import pytest
from pycbc import conversions
from scipy.special import logsumexp

from pycbc_dlwave import InputError, estimate, extract, extract_many, read, scan
from pycbc_dlwave.common.errors import RunError
from pycbc_dlwave.inference import black_holes
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.parameters import Shape
from pycbc_dlwave.inference.prior import ExtrinsicPrior
from pycbc_dlwave.inference.proposal import Proposal
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.simulation.population import Source

BLACK_HOLE = Source(4.5, 1.35, lambda2=500)


@pytest.fixture(scope="module")
def network(make_event):
    """A signal that is loud in E1 and too quiet for E2 to find alone, and its scan."""
    simulation = {"duration": 32, "merger": 28.3, "sample_rate": 2048}
    events = {"E1": make_event(25, 1, **simulation), "E2": make_event(4, 2, **simulation)}
    return events, scan({name: event.series() for name, event in events.items()}, progress=False)


@pytest.fixture(scope="module")
def noise_at_a_trigger(network):
    events, triggers = network
    noise = events["E1"].series(events["E1"].simulator.noise(np.random.default_rng(5)))
    (found,) = extract_many(noise, triggers, channel="E1:STRAIN", progress=False)
    return found


@pytest.fixture(scope="module")
def quiet_detector(network, tmp_path_factory):
    events, triggers = network
    (found,) = extract_many(events["E2"].series(), triggers, channel="E2:STRAIN", progress=False)
    found.write(path := tmp_path_factory.mktemp("quiet") / "quiet.hdf")
    return read(path)


@pytest.fixture(scope="module")
def black_hole(make_event):
    return make_event(20, source=BLACK_HOLE).extract(family="bns-v1")


@pytest.fixture
def run_on(program, tmp_path):
    """Run the executable on a frame of an event, and return its status, output and errors."""

    def run(event, *words, samples=None):
        frame = tmp_path / "data.gwf"
        strain = event.simulator.strain(event.samples if samples is None else samples)
        write_frame(frame, {"E1:STRAIN": strain})
        files = "--frame-files", frame, "--output-file", tmp_path / "posterior.hdf"
        return program("estimate", *files, "--trigger-time", event.time, *words)

    return run


@pytest.mark.parametrize("trust_prior", [False, True])
def test_other_noise_at_a_scans_trigger_is_refused_as_noise(
    noise_at_a_trigger, method, trust_prior
):
    with pytest.raises(InputError, match=r"no signal detected.* is not taken over"):
        estimate(noise_at_a_trigger, method=method, trust_prior=trust_prior)


@pytest.mark.parametrize("trust_prior", [False, True])
def test_a_result_with_anothers_significance_is_refused_as_that(
    quiet_detector, method, trust_prior
):
    assert quiet_detector.detected
    with pytest.raises(InputError, match=r"alone hold no detectable .* significance of the scan's"):
        estimate(quiet_detector, method=method, trust_prior=trust_prior)


def test_the_executable_refuses_noise_and_a_quiet_detector(network, method, run_on, tmp_path):
    loud, quiet = network[0].values()
    for event, samples in ((loud, loud.noise), (quiet, quiet.samples)):
        status, printed, errors = run_on(event, "--method", method, samples=samples)
        assert (status, printed) == (1, "")
        assert "no parameters to estimate: no signal detected" in errors
    assert not (tmp_path / "posterior.hdf").exists()


def test_a_black_hole_that_the_wider_family_extracts_is_refused_too(make_event):
    with pytest.raises(InputError, match=r"black hole.* than the mass range 1 to 3"):
        estimate(make_event(20, source=BLACK_HOLE).extract(), samples=500)


def test_a_black_hole_is_named_in_place_of_its_twin_of_neutron_stars(black_hole, method):
    with pytest.raises(InputError, match=r"black hole.* than the mass range 1 to 3") as refusal:
        estimate(black_hole, method=method, samples=500)
    masses = re.search(r"about (\S+) and (\S+) solar", str(refusal.value)).groups()
    assert list(map(float, masses)) == pytest.approx([1.35, 4.5], rel=0.25)


def test_the_evidence_for_black_holes_is_that_of_plain_draws_from_their_prior(black_hole):
    likelihood = Likelihood.of(black_hole.heterodyne, black_hole.chirp_mass)
    proposal = Proposal(likelihood, ExtrinsicPrior(5 * black_hole.effective_distance, 2))
    rng = np.random.default_rng(0)
    count = 8000
    # At one chirp mass, a plane of masses 3-10 by 1-3 has the density |d mass2 / d log chirp mass|.
    mass1 = rng.uniform(3, 10, count)
    mass2, heavier = (
        conversions.mass2_from_mchirp_mass1(black_hole.chirp_mass * factor, mass1)
        for factor in (1, np.exp(1e-4))
    )
    density = (heavier - mass2) / 1e-4 / (3 - 1)
    kept = (mass2 > 1) & (mass2 < 3)
    zeros = np.zeros(count)
    spins = rng.triangular(-0.99, 0, 0.99, count)
    columns = mass1 / mass2, spins, zeros, zeros, rng.uniform(0, 1000, count)
    draws = proposal.complete(Shape(*(column[kept] for column in columns)), rng)
    expected = logsumexp(draws.log_weight, b=density[kept] / count)
    found = black_holes.weigh_black_holes(proposal, 3, expected, rng)
    assert found.log_odds == pytest.approx(0, abs=0.6)


def test_a_trusted_prior_gives_a_posterior_that_says_what_spoke_against_it(
    make_event, run_on, tmp_path
):
    event = make_event(20, source=BLACK_HOLE)
    status, _, errors = run_on(event, "--method", "point")
    assert (status, "--trust-prior" in errors) == (1, True)
    status, printed, _ = run_on(event, "--method", "point", "--trust-prior")
    stored = read(tmp_path / "posterior.hdf")
    assert (status, stored.provenance["trust_prior"]) == (0, True)
    assert "the prior was trusted, although a neutron star with a black hole" in stored.notes[-1]
    assert stored.notes[-1] in printed


def test_a_black_hole_that_is_nearly_as_likely_is_named_in_the_notes(make_event):
    twin = make_event(14, source=Source(2.4, 2.2, -0.2, -0.2, 900, 900)).extract()
    (note,) = estimate(twin, samples=500).notes
    assert re.search(r"black hole.* nearly as well .*log Bayes factor -[0-2]\.", note)


@pytest.mark.parametrize("seed", [0, 1])
def test_ordinary_stars_with_small_tides_are_not_taken_for_a_black_hole(make_event, seed):
    event = make_event(30, seed, Source(2.0, 1.95, 0.01, -0.02, 50, 60)).extract()
    assert estimate(event, method="point").notes == ()


def test_the_reported_black_hole_is_refused_by_the_mass_range(real_data):
    event = extract(real_data / "reports/nsbh.hdf")
    for method in ("flow", "bayesian", "point"):
        with pytest.raises(InputError, match="the mass range 1 to 3"):
            estimate(event, method=method, samples=500)


@pytest.mark.parametrize(
    ("source", "prior", "cause"),
    [
        (Source(1.4, 1.4, 0.07, 0.07, 400, 400), "low-spin", "upper end of the spin range -0.05"),
        (Source(1.5, 1.4, 0.8, 0.7), "low-spin", "do not fit this signal .* try the prior high"),
        (Source(1.0, 1.0, 0, 0, 900, 900), "high-spin", "1.00 solar masses, .* range 1 to 3"),
        (Source(3.05, 3.05), "low-spin", "3.05 solar masses, outside the mass range 1 to 3$"),
    ],
)
def test_a_source_at_or_past_an_edge_of_ours_is_refused_by_its_name(
    make_event, source, prior, cause
):
    event = make_event(30, source=source).extract()
    for method in ("flow", "point"):
        with pytest.raises(InputError, match=cause):
            estimate(event, prior=prior, method=method, samples=200)


@pytest.mark.parametrize(
    ("source", "prior"),
    [
        (Source(1.4, 1.4), "low-spin"),
        (Source(1.4, 1.4), "high-spin"),
        (Source(1.4, 1.4, 0.99, 0.99, 400, 400), "high-spin"),
    ],
)
def test_equal_masses_no_tides_and_extremal_spins_are_natures_edges(make_event, source, prior):
    event = make_event(60, source=source).extract()
    found = estimate(event, prior=prior, samples=500)
    low, high = found.interval("mchirp", 0.999)
    assert low < source.chirp_mass < high
    assert found.notes == estimate(event, prior=prior, method="point").notes == ()


@pytest.mark.parametrize(
    ("mass", "cause"),
    [
        (3.13, r"two stars of 3\.13 solar masses, outside the mass range 1 to 3"),
        (3.5, r"a merger is there.* chirp mass about 3\.0.* outside the family's 1 to 3"),
    ],
)
def test_a_signal_that_is_too_heavy_is_refused_as_that_whether_or_not_it_is_extracted(
    make_event, mass, cause
):
    event = make_event(60, source=Source(mass, mass))
    with pytest.raises(InputError, match=cause):
        estimate(event.series(), event.time)


def test_a_signal_that_the_model_does_not_describe_is_refused_by_its_chi_squared(make_event):
    source = Source(1.4, 1.3, eccentricity=0.05, approximant="TaylorF2Ecc")
    with pytest.raises(InputError, match=r"chi-squared is \d+.* not a circular binary"):
        estimate(make_event(60, source=source).extract())


def test_a_flow_that_runs_out_of_draws_gives_no_posterior(result, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.inference.importance.MAX_DRAWS_PER_SAMPLE", 1)
    with pytest.raises(RunError, match=r"2,048 draws gave \d+ effective samples"):
        estimate(result)


@pytest.mark.parametrize(
    ("name", "value"),
    [("samples", 0), ("samples", 10**12), ("samples", 2.5), ("seed", -1), ("seed", 10**30)],
)
def test_samples_and_seeds_are_limited_before_any_strain_is_read(name, value, program, capsys):
    limits = "from 1 to 100000" if name == "samples" else "from 0 to 4294967295"
    with pytest.raises(InputError, match=limits):
        estimate("absent.gwf", **{name: value})
    with pytest.raises(SystemExit):
        program("estimate", "--frame-files", "a.gwf", "--output-file", "b.hdf", f"--{name}", value)
    assert f"argument --{name}" in capsys.readouterr().err


def test_the_largest_seed_serves(result):
    assert estimate(result, method="bayesian", samples=1, seed=2**32 - 1).samples["q"].size == 1
