import json
from dataclasses import replace

import numpy as np
import pytest

from pycbc_dlwave.family.amplitude import CHIRP_TERM
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.training.plans import plan
from pycbc_dlwave.training.pool import Pool
from pycbc_dlwave.training.tasks import aligned, classifier
from pycbc_dlwave.training.tasks.aligned_cells import with_example_grid
from pycbc_dlwave.training.tasks.aligned_distribution import (
    DISTRIBUTION,
    Departures,
    Effect,
    Faults,
    Omissions,
)

pytestmark = pytest.mark.keras
FAMILY = load_family("bns-v1")
WHOLE = load_family("bns-v2")
PLAIN = replace(
    DISTRIBUTION,
    snr=(50, 50),
    common_snr=(50, 50),
    departures=Departures(in_family_share=1),
    omissions=Omissions(merger=Effect(0, (1, 1)), ringdown_share=0, rotation_share=0),
    faults=Faults(whole_share=1, mean_gates=0, loud_noise_share=0, interference_share=0),
)


def draw(distribution, size=64):
    return aligned.draw_batch(Pool.of(FAMILY), np.random.default_rng(0), size, distribution)


def squared_residuals(envelopes):
    return np.sum(envelopes[..., :2] ** 2, axis=(1, 2, 3))


def test_a_source_of_the_family_has_its_snr_unit_noise_and_only_a_fits_error():
    noisy, clean = draw(PLAIN)
    # Each band holds some pieces twice over with its neighbour, so they sum to a little more.
    snrs = np.sqrt(np.sum((clean[..., 3] * clean[..., 4]) ** 2, axis=(1, 2)))
    assert 50 < np.median(snrs) < 50 * 1.12
    filled = noisy[..., 2] > 0.01
    assert np.std((noisy - clean)[filled][:, :2]) == pytest.approx(1, abs=0.02)
    # The noise moves each of the five or so coefficients that the data decide by one sigma.
    assert 2 < np.median(squared_residuals(clean)) < 12


def test_departures_leave_a_residual_that_the_fit_cannot_take_up():
    _, clean = draw(replace(PLAIN, departures=Departures(in_family_share=0)))
    assert np.mean(squared_residuals(clean) > 30) > 0.25


def test_hours_of_signal_have_unit_noise_and_only_a_fits_error_unless_the_earth_turns():
    loud = replace(PLAIN, snr=(300, 300), common_snr=(300, 300))
    long = replace(loud, faults=replace(PLAIN.faults, long_share=1, long_data=(8000, 8000)))
    turning = replace(long, omissions=replace(PLAIN.omissions, rotation_share=1))
    family = with_example_grid(WHOLE)
    light = np.argsort(family.member_derived[:, CHIRP_TERM])[-2000:]
    power = (family.grid.frequencies > 5) * family.grid.frequencies ** (-7 / 3) * family.grid.widths
    pool = Pool(family, family.members[light], family.member_derived[light], power)

    noisy, still = aligned.draw_batch(pool, np.random.default_rng(0), 32, long)
    filled = noisy[..., 2] > 0.01
    assert np.std((noisy - still)[filled][:, :2]) == pytest.approx(1, abs=0.02)
    # In white noise, the paper's bands hold under a fifth of the squared SNR above 5 Hz.
    first_band_shares = np.sum(still[:, 0, :, 3] ** 2, axis=1) / 300**2
    assert first_band_shares.min() < 0.2
    assert first_band_shares.max() > 0.3
    assert np.median(squared_residuals(still)) < 12

    _, turned = aligned.draw_batch(pool, np.random.default_rng(0), 32, turning)
    assert np.median(squared_residuals(turned)) > 30


@pytest.mark.parametrize("family", [FAMILY, WHOLE], ids=repr)
def test_the_shipped_networks_lower_the_loss_of_their_own_examples(family):
    model = load_model("aligned", family=family)
    tasks, card = plan(model, family, None, [], None, 64)
    task = tasks["aligned"]
    noisy, clean = task.validation_batch(np.random.default_rng(1), 64)
    corrections = model.predict(noisy)
    assert np.mean(task.loss(clean, corrections)) < np.mean(task.loss(clean, 0 * corrections)) - 0.1
    assert np.median(task.score(clean, corrections)) > 0.99
    stored = json.loads(json.dumps(card))
    assert stored["training_range"].items() >= model.card["training_range"].items()
    if family is WHOLE:
        assert stored["distribution"] == model.card["distribution"]
    assert stored["distribution"]["departures"]["modulation"]["size"] == [0.01, 0.7]


def test_the_shipped_classifier_agrees_with_the_labels_of_its_examples(monkeypatch):
    monkeypatch.setattr(classifier, "MERGERS", classifier.MERGERS._replace(end=150))
    monkeypatch.setattr(classifier, "SECONDS", 156)
    monkeypatch.setattr(classifier, "SIGNALS", 1)
    monkeypatch.setattr(classifier, "SIGNAL_SNR", (12, 14))
    monkeypatch.setattr(classifier, "GLITCHES", 10)
    task = classifier.classifier_task(FAMILY, None, 8000)
    envelopes, labels = task.draw_batch(np.random.default_rng(0), 64)
    assert 0 < labels.mean() < 1
    logits = load_model("classifier", ["classifier"]).predict(envelopes)
    assert np.median(task.score(labels, logits)) > 0.9
