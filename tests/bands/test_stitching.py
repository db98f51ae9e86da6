from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycbc_dlwave.bands.envelopes import PIECES, cut_into_pieces, piece_sums, spread
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.bands.stitching import stitch_bands
from pycbc_dlwave.common.backend import compiled

pytestmark = pytest.mark.keras
TIMES = np.linspace(-96.5, 1.5, 9801, dtype="f4")


def stitched(levels, power):
    bands = np.array(levels, "f4")[:, None, None] * np.ones((1, len(TIMES), 1), "f4")
    values, gains = compiled(stitch_bands)(bands, TIMES, np.full(len(TIMES), power, "f4"))
    return values[:, 0], gains


def test_the_bands_are_those_of_table_one():
    assert [(b.sample_rate, b.span.duration) for b in BANDS] == [(512, 80), (2048, 20), (8192, 5)]
    allowed_ends = [(band.end - band.slide, band.end + band.slide) for band in BANDS]
    assert allowed_ends == [(-18, -15), (-2, -1), (1, 2)]


def test_loud_bands_are_scaled_to_the_merger_band():
    values, gains = stitched([0.5, 0.8, 1], power=1e8)
    assert gains == pytest.approx([2, 1.25, 1], rel=1e-3)
    assert values == pytest.approx(1, rel=1e-3)


@given(st.lists(st.floats(0.5, 2), min_size=3, max_size=3))
def test_quiet_bands_keep_their_scale_and_join_without_a_step(levels):
    values, gains = stitched(levels, power=0.01)
    assert gains == pytest.approx(1, abs=0.01)
    assert values[[0, 8500, -1]] == pytest.approx(levels, rel=0.01)
    assert abs(np.diff(values)).max() < 0.02


def test_overlap_is_maximised_over_nothing():
    t = np.arange(1000) / 100 * 2 * np.pi
    assert overlap(3 * np.cos(t), np.cos(t + 1)) == pytest.approx(np.cos(1))
    assert overlap(np.zeros(1000), np.cos(t)) == 0


def pieces_of_a_chirp(start, size):
    frequencies = np.geomspace(20, 1500, size, dtype="f4")
    times = -160 * (frequencies[None] / 20) ** (-8 / 3)
    power = frequencies[None] ** (-4 / 3)
    cut = compiled(partial(cut_into_pieces, frequencies))
    return cut(times, power, np.array([start], "f4")), times


@pytest.mark.parametrize("start", [-200, -10])
def test_pieces_tile_the_part_of_each_window_that_has_data(start):
    pieces, times = pieces_of_a_chirp(start, 20_000)
    durations = compiled(piece_sums)(pieces, np.gradient(times, axis=1)[..., None]).sum(axis=2)
    expected = [80, 20, 3.5] if start < -100 else [0, 8.5, 3.5]
    assert durations.ravel() == pytest.approx(expected, abs=0.1)


def test_spreading_joins_the_centres_of_the_pieces_that_hold_points():
    pieces, _ = pieces_of_a_chirp(-10, 700)
    values = np.random.default_rng(0).standard_normal((1, 3, PIECES, 1)).astype("f4")
    found = compiled(spread)(pieces, values)[0, ..., 0]
    assert not found[0].any()
    for band in (1, 2):
        filled = np.intersect1d(pieces[0, band], np.arange(PIECES))
        centres = [np.flatnonzero(pieces[0, band] == piece).mean() for piece in filled]
        expected = np.interp(np.arange(700), centres, values[0, band, filled, 0])
        assert found[band] == pytest.approx(expected, abs=1e-4)
