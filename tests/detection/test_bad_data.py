"""No fault in the data may come back as a confident, wrong waveform."""

import re

import numpy as np
import pytest
from pycbc.waveform import get_td_waveform

from pycbc_dlwave import InputError, extract
from pycbc_dlwave.simulation.glitches import GLITCH_KINDS, glitch
from pycbc_dlwave.simulation.population import Source

TIMES = np.arange(128 * 4096) / 4096


@pytest.mark.parametrize("kind", GLITCH_KINDS)
@pytest.mark.parametrize(("offset", "snr"), [(-8, 500), (-1, 100), (-0.02, 60)])
def test_a_glitch_neither_spoils_a_signal_nor_passes_for_one(make_event, kind, offset, snr):
    event = make_event(25)
    fault = glitch(event.simulator, kind, event.merger + offset, snr, np.random.default_rng(1))
    assert event.score(event.extract(event.samples + fault)).overlap > 0.9
    alone = event.extract(event.noise + fault)
    assert (alone.detected, alone.outside_family) == (False, False)


@pytest.mark.parametrize("snr", [100, 500, 2000])
def test_a_loud_merger_is_not_taken_for_a_glitch(make_event, snr):
    event = make_event(snr)
    result = event.extract()
    assert result.provenance.gates == ()
    assert result.snr == pytest.approx(snr, rel=0.06)
    assert event.score(result).overlap > 0.999


def test_a_glitch_is_gated_beside_a_loud_merger(make_event):
    event = make_event(2000)
    fault = glitch(event.simulator, "blip", event.merger - 3, 5000, np.random.default_rng(0))
    result = event.extract(event.samples + fault)
    (gate,) = result.provenance.gates
    assert event.time - 4 < gate.start < event.time - 3 < gate.end < event.time - 2
    assert event.score(result).overlap > 0.995


@pytest.mark.parametrize(
    "level",
    [np.where(TIMES > 95, 2.5, 1), 2 ** np.sin(TIMES / 15), np.linspace(0.5, 2, len(TIMES))],
)
def test_a_drifting_level_is_followed(event, level):
    result = event.extract(event.noise * level + event.signal)
    assert event.score(result).overlap > 0.98
    assert "drifts" in result.notes[0]
    assert not event.extract(event.noise * level).detected


def test_strong_lines_do_no_harm(event):
    lines = sum(1e-22 * np.sin(2 * np.pi * f * TIMES) for f in (35.9, 60, 120.02, 500.3))
    assert event.score(event.extract(event.samples + lines)).overlap > 0.99
    assert not event.extract(event.noise + lines).detected


@pytest.mark.parametrize(("offset", "snr"), [(4, 200), (-5, 150), (0.7, 15), (8, 30)])
def test_of_two_overlapping_signals_the_triggered_one_comes_out(make_event, offset, snr):
    event = make_event(25)
    other = event.simulator.signal(Source(1.3, 1.2), event.merger + offset, snr)
    result = extract(event.series(event.samples + other), event.time + 0.2)
    assert event.score(result).overlap > 0.97
    is_named = any("another signal" in note for note in result.notes)
    assert is_named == (snr > 100 or abs(offset) < 1)


@pytest.mark.parametrize(
    ("other_source", "offset", "snr"),
    [(Source(1.3, 1.2), 0.7, 60), (Source(1.9, 1.6), -0.7, 400), (None, 0.7, 40)],
)
def test_the_signal_nearest_the_trigger_is_returned_and_a_louder_one_named(
    make_event, other_source, offset, snr
):
    event = make_event(20)
    other = event.simulator.signal(other_source or event.source, event.merger + offset, snr)
    series = event.series(event.samples + other)
    for wanted, unwanted in ((0, offset), (offset, 0)):
        result = extract(series, event.time + wanted)
        assert result.merger_time == pytest.approx(event.time + wanted, abs=0.01)
        (note,) = (note for note in result.notes if "another signal" in note)
        named = float(re.search(r"GPS ([\d.]+)", note)[1])
        assert named == pytest.approx(event.time + unwanted, abs=0.015)
    assert event.score(extract(series, event.time)).overlap > 0.97


@pytest.mark.parametrize(
    "source",
    [
        Source(1.4, 1.3, eccentricity=0.06, approximant="TaylorF2Ecc"),
        Source(1.9, 1.1, 0.2, spin1x=0.7, inclination=1.3, approximant="IMRPhenomPv2_NRTidal"),
    ],
)
def test_what_the_family_leaves_of_a_loud_signal_is_not_a_second_one(make_event, source):
    event = make_event(300, source=source)
    result = extract(event.series(), event.time - 0.8)
    assert event.score(result).overlap > 0.995
    assert not any("another signal" in note for note in result.notes)


@pytest.mark.parametrize("mass", [0.6, 0.72, 19.0, 28.0])
def test_a_signal_outside_the_familys_masses_is_called_what_it_is(make_event, mass):
    event = make_event(60, source=Source(mass, mass, approximant="IMRPhenomD"))
    result = event.extract()
    assert (result.detected, result.outside_family) == (False, True)
    assert "a merger is there" in str(result)
    (note,) = (note for note in result.notes if "outside the family" in note)
    named = float(note.partition("about ")[2].split()[0])
    assert named == pytest.approx(event.source.chirp_mass, rel=0.01 if mass < 1 else 0.1)


@pytest.mark.parametrize("offset", [-3, 2.5, 10])
def test_a_loud_signal_away_from_the_trigger_is_not_reported_at_it(make_event, offset):
    event = make_event(100)
    assert not extract(event.series(), event.time + offset).detected


@pytest.mark.parametrize(("mass", "snr"), [(45, 80), (30, 25), (20, 15), (8, 20), (5, 60)])
def test_light_black_holes_give_their_waveform_and_heavy_ones_none(event, mass, snr):
    wave = get_td_waveform(
        approximant="IMRPhenomD", mass1=mass, mass2=mass, delta_t=TIMES[1], f_lower=15
    )[0]
    samples = np.interp(TIMES - event.merger, wave.sample_times.numpy(), wave.numpy(), 0, 0)
    samples *= snr / np.linalg.norm(event.simulator.whiten(samples))
    result = event.extract(event.noise + samples)
    assert result.detected == (mass < 15)
    (score,) = event.simulator.scores([result.whole("waveform")], samples, event.merger)
    assert score.overlap > 0.97 or not result.detected


@pytest.mark.parametrize("fill", [np.nan, 0, np.inf])
@pytest.mark.parametrize(("start", "end"), [(60, 75), (110, 110.5), (120, 128)])
def test_gaps_are_worked_round_and_recorded(event, fill, start, end):
    result = event.extract(np.where((start <= TIMES) & (end > TIMES), fill, event.samples))
    assert result.provenance.gaps == ((1_400_000_000 + start, 1_400_000_000 + end),)
    assert event.score(result).overlap > 0.99


def test_one_nan_costs_almost_nothing(event, result):
    assert event.extract(np.where(TIMES == 100, np.nan, event.samples)).snr > 0.98 * result.snr


def test_a_missing_merger_is_said_to_be_extrapolated(event):
    result = event.extract(np.where(abs(TIMES - event.merger) < 0.1, np.nan, event.samples))
    assert result.merger_time == pytest.approx(event.time, abs=0.1)
    assert "extrapolated" in result.notes[-1]


@pytest.mark.parametrize(("start", "end"), [(30, 120), (0, 128)])
def test_a_gap_that_hides_the_signal_is_named_by_its_gps_times(event, start, end):
    with pytest.raises(InputError, match=f"{1_400_000_000 + start}.00 to {1_400_000_000 + end}.00"):
        event.extract(np.where((start <= TIMES) & (end > TIMES), np.nan, event.samples))


@pytest.mark.parametrize("offset", [-1.3, -1.2, 1.17, 1.2, 1.65, 1.75, 1.8])
def test_a_trigger_a_little_too_far_off_gives_the_right_waveform_or_none(event, result, offset):
    found = extract(event.series(), event.time + offset)
    assert found.detected or abs(offset) > 1.5
    if found.detected:
        assert found.snr == pytest.approx(result.snr, rel=0.01)
        assert any("outside the times searched" in note for note in found.notes)
