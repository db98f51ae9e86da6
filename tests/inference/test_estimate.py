import numpy as np
import pytest
from astropy.cosmology import Planck18
from pycbc import conversions

from pycbc_dlwave import InputError, estimate, extract
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.simulation.response import sidereal_time, site

COUNTERPART = 3.44616, -0.40808
"""Of GW170817."""
EVERYTHING = ("mchirp", "mass1", "lambda2", "tc", "ra", "dec", "distance", "inclination")


def test_the_flow_covers_the_source_efficiently(merger, posterior):
    assert posterior.efficiency > 0.3
    assert posterior.effective_samples >= len(posterior.samples["mchirp"]) == 2000
    assert not merger.missed_by(posterior, *EVERYTHING)
    assert np.ptp(posterior.interval("mchirp")) < 5e-4
    assert posterior.sky_area(0.5) < posterior.sky_area(0.9) < 50
    assert posterior.class_probabilities["BNS"] == pytest.approx(1)
    assert "eccentricity" not in posterior.samples


def test_the_columns_follow_from_one_another(posterior):
    samples = posterior.samples
    masses = samples["mass1"], samples["mass2"]
    assert conversions.mchirp_from_mass1_mass2(*masses) == pytest.approx(samples["mchirp"])
    tides = conversions.lambda_tilde(*masses, samples["lambda1"], samples["lambda2"])
    assert samples["lambda_tilde"] == pytest.approx(tides)
    distance = Planck18.luminosity_distance(samples["redshift"][:20]).value
    assert distance == pytest.approx(samples["distance"][:20], rel=1e-3)
    assert samples["srcmass1"] * (1 + samples["redshift"]) == pytest.approx(masses[0])
    hour_angle = sidereal_time(samples["tc"][0]) - samples["ra"]
    plus, cross, _ = site("V1").response(hour_angle, samples["dec"], samples["polarization"])
    cosine = np.cos(samples["inclination"])
    effective = samples["distance"] / np.hypot(plus * (1 + cosine**2) / 2, cross * cosine)
    assert samples["V1_effective_distance"] == pytest.approx(effective, rel=1e-3)


def test_a_narrower_prior_gains_the_evidence_that_its_share_of_the_samples_says(results, posterior):
    near, middle = np.quantile(posterior.samples["distance"], [0.1, 0.7])
    ranges = {"distance": (near, middle), "spin1z": (0, 0.05), "inclination": (0, np.pi / 2)}
    narrow = estimate(results, prior="low-spin", ranges=ranges, samples=1000)
    held = np.all(
        [
            (low < posterior.samples[x]) & (posterior.samples[x] < high)
            for x, (low, high) in ranges.items()
        ],
        axis=0,
    )
    for name, (low, high) in ranges.items():
        assert low <= narrow.samples[name].min() < narrow.samples[name].max() <= high
    # By Bayes's theorem, the evidences differ as the prior densities do, times that share.
    same = (
        np.log(held.mean())
        + np.median(narrow.samples["logprior"])
        - np.median(posterior.samples["logprior"][held])
    )
    assert narrow.log_evidence - posterior.log_evidence == pytest.approx(same, abs=0.25)


def test_a_fixed_sky_position_sharpens_the_time_and_leaves_no_map(merger, results, posterior):
    place = merger.truth["ra"], merger.truth["dec"]
    fixed = estimate(results, prior="low-spin", sky_position=place, samples=500)
    assert set(fixed.samples["ra"]) == {place[0]}
    assert not merger.missed_by(fixed, "distance", "inclination", "tc")
    density = posterior.sky_map.density[posterior.sky_map.pixels_at(*place)]
    assert fixed.log_evidence - posterior.log_evidence == pytest.approx(
        np.log(4 * np.pi * density), abs=0.5
    )
    with pytest.raises(InputError, match="position was fixed"):
        fixed.sky_area()


def test_the_earths_rotation_places_a_long_signal_in_one_triangle(make_merger):
    merger = make_merger(snr=150, detectors=("E1", "E2", "E3"), duration=2048)
    found = estimate(merger.extract(), prior="et", samples=500)
    assert not merger.missed_by(found, *EVERYTHING)
    assert found.sky_map.searched_probability(merger.truth["ra"], merger.truth["dec"]) < 0.998
    assert found.sky_area() < 5000


@pytest.mark.parametrize(
    ("stars", "kind"), [((6, 1.4, 0.2, 0, 0, 500), "NSBH"), ((10, 8, -0.4, 0.3), "BBH")]
)
def test_a_black_hole_has_no_tides_and_is_named(make_merger, stars, kind):
    source = Source(*stars, inclination=2.5, approximant=DEFAULT_APPROXIMANT)
    merger = make_merger(source, snr=50)
    found = estimate(merger.extract(), samples=500)
    assert not merger.missed_by(found, "mchirp", "mass1", "distance")
    assert found.class_probabilities[kind] > 0.9
    for body in "12":
        is_hole = found.samples[f"srcmass{body}"] > 3
        assert np.array_equal(found.samples[f"lambda{body}"] == 0, is_hole)


def test_an_eccentric_orbit_is_found_and_sampled(make_merger):
    source = Source(1.5, 1.3, 0, 0, 300, 600, eccentricity=0.055, approximant=DEFAULT_APPROXIMANT)
    merger = make_merger(source, snr=80, detectors=("H1",))
    results = merger.extract()
    found = estimate(results, samples=500)
    assert not merger.missed_by(found, "mchirp", "eccentricity")
    assert "the orbit is eccentric" in found.notes[-1]
    with pytest.raises(InputError, match=r"eccentric orbit.* use the flow"):
        estimate(results, method="point")


def test_strain_that_names_no_detector_gives_an_effective_distance_alone(event):
    found = estimate(event.extract(), approximant="IMRPhenomD_NRTidal", samples=500)
    assert not {"ra", "distance", "redshift", "inclination"} & found.samples.keys()
    distance = event.simulator.signal_and_horizon(event.source, event.merger, 0)[1] / 40
    for name, value in {"effective_distance": distance, "tc": event.time}.items():
        low, high = found.interval(name, 0.998)
        assert low < value < high
    with pytest.raises(InputError, match="names its detector"):
        found.sky_area()


@pytest.mark.keras
def test_the_quick_methods_land_near_the_source(merger, results):
    point = estimate(results, method="point")
    bayesian = estimate(results, method="bayesian", samples=500)
    assert not merger.missed_by(bayesian, "mchirp", "tc", "ra", "distance")
    for name, tolerance in {"mchirp": 1e-3, "tc": 0.01, "ra": 0.1}.items():
        assert point.median[name] == pytest.approx(merger.truth[name], abs=tolerance)
        assert np.ptp(bayesian.interval(name)) < 3 * tolerance
    with pytest.raises(InputError, match="no errors"):
        point.interval("mchirp")


@pytest.mark.parametrize("detector", ["H1", "L1"])
def test_the_band_holds_each_detectors_waveform(merger, posterior, detector, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.inference.band.DRAWS", 60)
    band = posterior.waveform_band(0.98, 2, detector)
    lower, median, upper = (series.numpy()[:4000] for series in band)
    simulator = merger.injection.simulator
    first = round((float(band.lower.start_time) - simulator.start_time) * simulator.sample_rate)
    signal = simulator.samples(merger.injection.signals)[detector][first : first + 4000]
    assert np.mean((lower <= signal) & (signal <= upper)) > 0.7
    assert np.linalg.norm(median - signal) < 0.3 * np.linalg.norm(signal)


def test_a_prior_of_ones_own_trains_and_serves_each_method(
    program, dataset_file, make_event, tmp_path
):
    model = tmp_path / "paper.hdf"
    event = make_event(20, source=Source(1.5, 1.3, 0.3, 0.4, 300, 400))
    network = "--preset", "posterior", "--width", 0.25
    schedule = "--steps", 60, "--batch-size", 64, "--learning-rate", 0.01
    files = "--dataset-file", dataset_file, "--output-file", model
    assert program("train", *network, *schedule, *files)[0] == 0
    result = event.extract()
    for method in ("flow", "bayesian"):
        options = {"method": method, "approximant": "IMRPhenomD_NRTidal", "samples": 300}
        found = estimate(result, prior=model, **options)
        assert found.prior["spin2z"] == [0, 0.998]
        assert found.samples["spin2z"].min() >= 0
        assert found.median["chi_eff"] == pytest.approx(0.35, abs=0.06)
    with pytest.raises(InputError, match="is of the preset posterior"):
        event.extract(model=model)


def test_gw170817_is_placed_at_its_counterpart(real_data):
    results = extract(sorted(real_data.glob("strain/*-1187008867-32.hdf5")))
    found = estimate(results, prior="low-spin")
    assert found.sky_area(0.9) < 28
    assert found.sky_map.searched_probability(*COUNTERPART) < 0.9
    near, far = found.interval("distance")
    assert near < 40 < far
    low, high = found.interval("mchirp")
    assert low < 1.1975 < high < low + 0.002
