import json
from dataclasses import replace

import numpy as np
import pytest

from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.training.plans import plan
from pycbc_dlwave.training.pool import Pool
from pycbc_dlwave.training.tasks import aligned, classifier
from pycbc_dlwave.training.tasks.aligned_distribution import DISTRIBUTION, Departures, Faults

pytestmark = pytest.mark.keras
FAMILY = load_family()
PLAIN = replace(
    DISTRIBUTION,
    snr=(50, 50),
    common_snr=(50, 50),
    departures=Departures(in_family_share=1),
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


def test_the_shipped_networks_lower_the_loss_of_their_own_examples():
    model = load_model("aligned")
    tasks, card = plan(model, FAMILY, None, [], None, 64)
    task = tasks["aligned"]
    noisy, clean = task.validation_batch(np.random.default_rng(1), 64)
    corrections = model.predict(noisy)
    assert np.mean(task.loss(clean, corrections)) < np.mean(task.loss(clean, 0 * corrections)) - 0.1
    assert np.median(task.score(clean, corrections)) > 0.99
    stored = json.loads(json.dumps(card))
    assert stored["training_range"] == model.card["training_range"]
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
