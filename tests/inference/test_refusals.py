"""No posterior of noise, and none that the prior has made sharp."""

from dataclasses import replace

import numpy as np
import pytest

from pycbc_dlwave import InputError, estimate, extract, extract_many, scan
from pycbc_dlwave.common.errors import RunError
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.simulation.population import Source


@pytest.fixture(scope="module")
def network(make_event):
    """A signal that is loud in E1 and too quiet for E2 to find alone, and its scan."""
    simulation = {"duration": 32, "merger": 28.3, "sample_rate": 2048}
    events = {"E1": make_event(25, 1, **simulation), "E2": make_event(4, 2, **simulation)}
    return events, scan({name: event.series() for name, event in events.items()}, progress=False)


@pytest.mark.parametrize("trust_prior", [False, True])
def test_other_noise_at_a_scans_trigger_is_refused_as_noise(network, method, trust_prior):
    events, triggers = network
    noise = events["E1"].series(events["E1"].simulator.noise(np.random.default_rng(5)))
    (found,) = extract_many(noise, triggers, channel="E1:STRAIN", progress=False)
    with pytest.raises(InputError, match=r"no signal detected.* is not taken over"):
        estimate(found, method=method, trust_prior=trust_prior)


def test_a_result_with_anothers_significance_is_refused_as_that(network):
    events, triggers = network
    (quiet,) = extract_many(events["E2"].series(), triggers, channel="E2:STRAIN", progress=False)
    assert quiet.detected
    with pytest.raises(InputError, match=r"alone hold no detectable .* significance of the scan's"):
        estimate(quiet, trust_prior=True)


def test_the_executable_refuses_noise_and_writes_nothing(program, tmp_path):
    fake = "--fake-strain", "aLIGOZeroDetHighPower", "--channel-name", "H1:STRAIN"
    times = "--gps-start-time", 1400000000, "--gps-end-time", 1400000032, "--sample-rate", 2048
    status, printed, errors = program(
        "estimate", *fake, *times, "--output-file", tmp_path / "p.hdf"
    )
    assert (status, printed, list(tmp_path.iterdir())) == (1, "", [])
    assert "no parameters to estimate: no signal detected" in errors


def test_a_fast_spin_is_refused_by_the_low_spin_prior(make_merger):
    merger = make_merger(Source(1.5, 1.4, -0.4, -0.4, 300, 400, approximant=DEFAULT_APPROXIMANT))
    with pytest.raises(InputError, match=r"do not fit this signal.* try the prior high-spin"):
        estimate(merger.extract(), prior="low-spin")


def test_a_twin_within_a_narrow_prior_is_refused_unless_that_is_trusted(results):
    options = {"ranges": {"spin1z": (0.4, 0.6), "spin2z": (-0.1, 0.1)}, "samples": 100}
    with pytest.raises(InputError, match=r"high-spin explains it better.* --trust-prior"):
        estimate(results, **options)
    assert "the prior was trusted" in estimate(results, trust_prior=True, **options).notes[-1]


def test_a_source_past_the_familys_edge_is_refused(make_merger):
    source = Source(0.95, 0.78, 0, 0, 500, 900, approximant=DEFAULT_APPROXIMANT)
    result = make_merger(replace(source, mass1=0.81, mass2=0.795), snr=40).extract()
    with pytest.raises(InputError, match=r"piles up at the lower end of the mass range 0.8 to 15"):
        estimate(result, samples=200)


def test_the_wrong_counterpart_is_refused(results):
    with pytest.raises(InputError, match="no source at that sky position"):
        estimate(results, sky_position=(1.0, 0.5), trust_prior=True)


def test_detectors_that_were_fitted_apart_are_refused(event):
    results = extract({"H1": event.series(), "L1": event.series()}, event.time)
    assert results.snr == results["H1"].snr
    with pytest.raises(InputError, match=r"not one coherent fit.* the same strain"):
        estimate(results)


def test_a_posterior_that_cannot_be_sampled_is_not_given(results, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.inference.sampler.MAX_DRAWS_PER_SAMPLE", 1)
    with pytest.raises(RunError, match="could not sample"):
        estimate(results, prior="low-spin", samples=1000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "mcmc"}, "choose from flow"),
        ({"samples": 0}, "from 1 to"),
        ({"seed": -1}, "seed"),
        ({"prior": "medium-spin"}, "neither a model file nor one of: high-spin, low-spin, et"),
        ({"ranges": {"mass": (1, 2)}}, "no range 'mass'"),
        ({"ranges": {"q": (0.5, 1)}}, "can only be narrowed"),
        ({"ranges": {"q": (2, 1)}}, "first end must be the lower"),
        ({"ranges": {"q": 2}}, "two numbers"),
        ({"ranges": {"mass1": (1, 2), "mass2": (3, 4)}}, "no binary of the prior"),
        ({"ranges": {"q": (1, 2)}, "method": "point"}, "not trained on a range of q"),
        ({"sky_position": (197.45, -23.38)}, "in radians"),
        ({"trigger_time": 0}, "give it alone"),
    ],
)
def test_a_bad_choice_is_named(results, options, cause):
    with pytest.raises(InputError, match=cause):
        estimate(results, **options)


def test_the_shared_black_hole_gets_a_posterior_that_holds_it(real_data):
    found = estimate(real_data / "reports/nsbh.hdf", samples=1000)
    for name, value in {"mchirp": 2.5991, "q": 6.3 / 1.55}.items():
        low, high = found.interval(name, 0.99)
        assert low < value < high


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
    found = estimate(event, prior=prior, approximant=source.approximant, samples=500)
    assert found.median["mchirp"] == pytest.approx(source.chirp_mass, abs=2e-4)
    assert found.notes == ()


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


def test_tides_are_not_demanded_of_a_model_that_has_none(results):
    with pytest.raises(InputError, match="IMRPhenomXAS has no tides"):
        estimate(results, approximant="IMRPhenomXAS", ranges={"lambda1": (100, 500)})
