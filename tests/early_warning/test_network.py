import numpy as np
import pytest
from astropy.table import Table

from pycbc_dlwave import EarlyWarning, InputError, read
from pycbc_dlwave.early_warning.file import write_alerts
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.simulation.population import Source

LIGHT = Source(1.3, 1.2, 0.01, 0, 400, 500, inclination=0.5)
SECONDS = 700
LEAD = 330


@pytest.fixture(scope="module")
def triangle(make_triangle):
    return make_triangle(SECONDS + 2, (LIGHT, SECONDS + LEAD, 45))


@pytest.fixture(scope="module")
def watched(triangle):
    series = triangle.series(triangle.noise + triangle.signals())
    watch = EarlyWarning()
    alerts = []
    for start, end in ((0, SECONDS), (SECONDS, SECONDS + 2)):
        alerts += watch.feed({name: x[start * 2048 : end * 2048] for name, x in series.items()})
    return watch, alerts


def test_a_light_binary_is_alerted_once_over_five_minutes_ahead(triangle, watched):
    watch, (alert,) = watched
    assert alert.merger_time - alert.time == pytest.approx(LEAD, abs=2)
    assert alert.chirp_mass == pytest.approx(LIGHT.chirp_mass, rel=2e-3)
    assert watch.latest == [alert]
    truth = triangle.signals()[int(alert.detector[1]) - 1, (SECONDS - 90) * 2048 : SECONDS * 2048]
    assert np.corrcoef(alert.waveform.numpy()[-len(truth) :], truth)[0, 1] > 0.9


def test_its_sky_map_holds_the_source_and_comes_back_from_a_file(triangle, watched, tmp_path):
    _, (alert,) = watched
    (event,) = triangle.events
    assert alert.sky_map.searched_probability(event.ra, event.dec) < 0.95
    assert alert.sky_area(0.9) < 25_000
    path = tmp_path / "alerts.hdf"
    write_alerts(path, ["E1", "E2", "E3"], [alert], load_family("bns-v2"), {"input_files": []})
    (stored,) = read(path)
    stored.write_sky_map(tmp_path / "sky.fits")
    table = Table.read(tmp_path / "sky.fits")
    assert table.meta["INSTRUME"] == "E1,E2,E3"
    np.testing.assert_allclose(table["PROBDENSITY"], alert.sky_map.density)


def test_a_network_must_name_what_it_is_fed(triangle, watched):
    with pytest.raises(InputError, match="name each detector's strain"):
        watched[0].feed(triangle.series(triangle.noise)["E1"])
