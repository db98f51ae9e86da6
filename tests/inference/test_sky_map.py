import numpy as np
import pytest
from astropy.table import Table
from astropy_healpix import uniq_to_level_ipix
from scipy import stats

from pycbc_dlwave import InputError
from pycbc_dlwave.inference.sky_map import pixel_area


def test_the_map_is_the_density_of_the_samples(posterior):
    sky = posterior.sky_map
    pixels = sky.pixels_at(posterior.samples["ra"], posterior.samples["dec"])
    assert stats.kstest(sky.credible_levels[pixels], "uniform").statistic < 0.07
    scatter = (posterior.samples["distance"] - sky.distance_mean[pixels]) / sky.distance_std[pixels]
    assert (scatter.mean(), scatter.std()) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("name", ["map.multiorder.fits", "map.fits.gz"])
def test_the_file_covers_the_sky_and_its_ansatz_gives_back_the_distances(posterior, tmp_path, name):
    posterior.write_sky_map(tmp_path / name)
    table = Table.read(tmp_path / name)
    assert (table.meta["ORDERING"], table.meta["INSTRUME"]) == ("NUNIQ", "H1,L1,V1")
    areas = pixel_area(uniq_to_level_ipix(table["UNIQ"].astype(int))[0])
    probabilities = areas * table["PROBDENSITY"]
    assert (areas.sum(), probabilities.sum()) == pytest.approx((4 * np.pi, 1))

    distances = posterior.samples["distance"]
    r = np.linspace(0, 3 * distances.max(), 1000)[:, None]
    held = table[probabilities > 1e-7]
    ansatz = held["DISTNORM"] * r**2 * stats.norm.pdf(r, held["DISTMU"], held["DISTSIGMA"])
    density = np.asarray(ansatz) @ probabilities[probabilities > 1e-7] * r[1, 0]
    assert density.sum() == pytest.approx(1, abs=0.005)
    assert density @ r[:, 0] == pytest.approx(distances.mean(), rel=0.03)
    assert table.meta["DISTSTD"] == pytest.approx(distances.std(), rel=0.1)


def test_a_name_that_is_not_fits_is_refused(posterior, tmp_path):
    with pytest.raises(InputError, match=r"\.fits"):
        posterior.write_sky_map(tmp_path / "map.png")
