"""What each preset trains on, and what its model card then says."""

from dataclasses import asdict
from typing import Any

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.networks.domain import Domain, noise_profile
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.tasks import aligned as envelopes
from pycbc_dlwave.training.tasks import classifier as candidates
from pycbc_dlwave.training.tasks import posterior as posteriors
from pycbc_dlwave.training.tasks.autoencoder import autoencoder_tasks
from pycbc_dlwave.training.tasks.bank_free import window_task

CHIRP_MASS_MARGIN = 0.01
SNR_MARGIN = 0.8
"""Noise moves a measured SNR below the true one."""


def plan(
    model: Model,
    dataset: Dataset | None,
    bands: list[int],
    snr_range: tuple[float, float] | None,
    examples: int,
) -> tuple[dict[str, Task], dict[str, Any]]:
    """Return a task for each network that is to be trained, in order, and the card's entries."""
    preset = model.preset
    described = _described(dataset) if dataset else {}
    if preset.name == "classifier":
        task = candidates.classifier_task(dataset, examples)
        return {preset.name: task}, {"training_range": candidates.TRAINING_RANGE | described}
    if preset.name == "autoencoder":
        return autoencoder_tasks(dataset), {"training_range": described}
    if preset.name == "aligned":
        task = envelopes.envelope_task(dataset)
        return {preset.name: task}, {"training_range": envelopes.TRAINING_RANGE | described}
    if dataset is None:
        raise InputError(
            f"the {preset.name} preset trains on a dataset; make one with "
            "pycbc_dlwave_make_dataset, and name it with --dataset-file"
        )
    if preset.name == "posterior":
        ranges = described | posteriors.TRAINING_RANGE
        return posteriors.posterior_tasks(model, dataset), {"training_range": ranges}
    snr = snr_range or (20.0, 40.0) if preset.front_end == "samples" else snr_range or (14.0, 80.0)
    chosen = [BANDS[number - 1] for number in bands]
    tasks = {band.name: window_task(dataset, band, snr, preset.front_end) for band in chosen}

    masses = chirp_mass_of(dataset.splits["training"].derived)
    domain = Domain(
        (masses.min() * (1 - CHIRP_MASS_MARGIN), masses.max() * (1 + CHIRP_MASS_MARGIN)),
        (snr[0] * SNR_MARGIN, snr[1]),
        dataset.psd.origin,
        noise_profile(dataset.psd, dataset.band),
    )
    # A band that sat this run out still holds only where it did before.
    partly = len(tasks) < len(BANDS) and model.card
    return tasks, {
        "training_range": described | {"snr": snr},
        "domain": model.card["domain"] if partly else asdict(domain),
        "trained_bands": sorted({*tasks, *model.card.get("trained_bands", ())}),
    }


def _described(dataset: Dataset) -> dict[str, Any]:
    real = " (real noise)" if dataset.splits["training"].noise else ""
    return {**dataset.card, "noise": dataset.psd.origin + real}
