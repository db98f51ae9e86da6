"""The likelihood and its waveforms, against PyCBC's and LAL's own."""

from dataclasses import replace

import numpy as np
import pytest
from pycbc import psd as noise_curves
from pycbc.detector import Detector
from pycbc.filter import overlap_cplx, sigmasq
from pycbc.inference import models
from pycbc.types import Array
from pycbc.waveform import get_fd_waveform, get_fd_waveform_sequence
from pycbc.workflow import WorkflowConfigParser

from pycbc_dlwave import InputError, Likelihood
from pycbc_dlwave.inference.approximants import eccentric_phase, load_approximant
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.inference.parameters import Binaries
from pycbc_dlwave.simulation.chirp import make_chirp
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import DESIGN_CURVES
from pycbc_dlwave.simulation.population import PARAMETERS, Source
from pycbc_dlwave.simulation.response import sidereal_time

PLACE = ("ra", "dec", "distance", "inclination", "polarization", "coa_phase", "tc")


def binaries_of(*sources):
    rows = [
        (x.chirp_mass, x.mass1 / x.mass2, x.spin1z, x.spin2z, x.lambda1, x.lambda2, x.eccentricity)
        for x in sources
    ]
    return Binaries(*np.array(rows).T)


def pycbc_loglr(merger, row):
    plus, cross = get_fd_waveform(
        approximant=DEFAULT_APPROXIMANT, delta_f=1 / 128, f_lower=20, f_ref=20, f_final=4096, **row
    )
    total = 0
    for name, series in merger.series.items():
        data = series.to_frequencyseries()
        detector = Detector(name, reference_time=None)
        # PyCBC's own sidereal time would download tables of the Earth's rotation.
        detector.gmst_estimate = lambda time: float(sidereal_time(time))
        patterns = detector.antenna_pattern(row["ra"], row["dec"], row["polarization"], row["tc"])
        delay = detector.time_delay_from_earth_center(row["ra"], row["dec"], row["tc"])
        wave = (patterns[0] * plus + patterns[1] * cross)[: len(data)]
        seconds = row["tc"] - float(data.start_time) + delay
        wave *= np.exp(-2j * np.pi * wave.sample_frequencies.numpy() * seconds)
        curve = noise_curves.from_string(DESIGN_CURVES[name], len(data), data.delta_f, 10)
        band = 25.625, 840
        total += overlap_cplx(wave, data, curve, *band, normalized=False).real
        total -= sigmasq(wave, curve, *band) / 2
    return total


def test_every_name_means_what_it_does_in_pycbc(merger, results, posterior):
    columns = {name: posterior.samples[name][:8] for name in (*PARAMETERS, *PLACE)}
    exact = [pycbc_loglr(merger, {x: columns[x][row] for x in columns}) for row in range(8)]
    assert np.ptp(exact) > 2
    # The two cut the ends of the band differently, which shifts every sample alike.
    assert np.std(posterior.samples["loglr"][:8] - exact) < 0.25
    assert np.mean(posterior.samples["loglr"][:8] - exact) == pytest.approx(0, abs=4)
    assert Likelihood.of(results)(**columns) == pytest.approx(
        posterior.samples["loglr"][:8], abs=0.05
    )


def test_pycbc_builds_it_as_a_model(results, posterior, tmp_path):
    results.write(tmp_path / "event.hdf")
    row = {name: posterior.samples[name][0] for name in (*PARAMETERS, *PLACE)}
    fixed = "\n".join(f"{name} = {float(row[name])!r}" for name in row if name != "distance")
    (tmp_path / "model.ini").write_text(
        f"[model]\nname = dlwave\nresult-file = {tmp_path / 'event.hdf'}\n"
        f"[variable_params]\ndistance =\n[static_params]\n{fixed}\n"
        "[prior-distance]\nname = uniform\nmin-distance = 1\nmax-distance = 1000\n"
    )
    model = models.read_from_config(WorkflowConfigParser([str(tmp_path / "model.ini")]))
    model.update(distance=row["distance"])
    assert model.loglikelihood == pytest.approx(posterior.samples["loglr"][0], abs=0.1)

    for static, cause in (({"lamda1": 400}, "no use for lamda1"), ({}, "needs dec, mass1")):
        with pytest.raises(InputError, match=cause):
            type(model)(["distance"], tmp_path / "event.hdf", static_params=static)


def test_an_impossible_source_has_no_likelihood_and_degrees_are_refused(results, posterior):
    likelihood = Likelihood.of(results)
    row = {name: posterior.samples[name][0] for name in (*PARAMETERS, *PLACE)}
    for change in ({"spin1z": 1.5}, {"lambda1": -5}, {"distance": -40}):
        assert likelihood(**row | change) == -np.inf
    with pytest.raises(InputError, match="radians"):
        likelihood(**row | {"dec": -23.38})
    with pytest.raises(InputError, match="radians"):
        posterior.sky_map.searched_probability(197.45, -23.38)


@pytest.mark.parametrize("name", [DEFAULT_APPROXIMANT, "IMRPhenomD_NRTidal", "TaylorF2"])
def test_each_waveform_of_a_batch_is_pycbcs_whatever_came_before_it(name):
    sources = [Source(1.5, 1.3, 0.5, 0.3, x, 2 * x, approximant=name) for x in (2000, 100)]
    frequencies = np.geomspace(10, 8192, 50)
    _, found = load_approximant(name).spectra(binaries_of(*sources), frequencies[:35])
    points = Array(frequencies)
    wanted = get_fd_waveform_sequence(sample_points=points, f_ref=20, **sources[1].parameters())[0]
    assert found / wanted.numpy()[:35] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", ["TaylorF2Ecc", DEFAULT_APPROXIMANT])
def test_the_eccentric_phase_is_lals_to_a_per_cent(name):
    source = Source(1.6, 1.2, eccentricity=0.04, approximant=name)
    eccentric, circular = (
        make_chirp(Event(replace(source, eccentricity=x)), 20, 1000) for x in (0.04, 0)
    )
    (found,) = eccentric_phase(binaries_of(source), eccentric.frequencies)
    wanted = eccentric.phase - circular.phase
    assert np.ptp(wanted) > 10
    assert np.ptp(found - wanted) < 0.01 * np.ptp(wanted)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("IMRPhenomXHM", "higher modes"), ("SpinTaylorT4", "sequence"), ("?", "sequence")],
)
def test_a_model_that_cannot_serve_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        load_approximant(name)
