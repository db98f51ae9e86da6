"""What each preset trains on, and what its model card then says."""

from dataclasses import asdict
from typing import Any, NamedTuple

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.family.basis import Family, chirp_mass_of
from pycbc_dlwave.family.file import DEFAULT_FAMILY
from pycbc_dlwave.networks.domain import Domain, noise_profile
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.tasks import aligned, autoencoder, bank_free, classifier, posterior
from pycbc_dlwave.training.tasks.aligned_distribution import DISTRIBUTION

DEFAULT_SNR_RANGES = {"samples": (20.0, 40.0), "spectrum": (14.0, 80.0)}
"""Of the bank-free presets, by their front end. The first is the paper's."""
CHIRP_MASS_MARGIN = 0.01
"""A model's domain is wider than its dataset by this share, for the error of a measurement."""
SNR_MARGIN = 0.8
"""Noise moves a measured SNR below the true one."""


class Plan(NamedTuple):
    """What a run trains."""

    tasks: dict[str, Task]
    """For each network that is to be trained, in order."""
    card: dict[str, Any]
    """Entries for the model's card."""


def plan(
    model: Model,
    family: Family,
    dataset: Dataset | None,
    bands: list[int],
    snr_range: tuple[float, float] | None,
    examples: int,
) -> Plan:
    """Plan a run that draws that many examples. ``bands`` count from 1, as in the paper."""
    name = model.preset.name
    described = _describe(dataset) if dataset else {}
    if name == "classifier":
        task = classifier.classifier_task(family, dataset, examples)
        return Plan({name: task}, {"training_range": classifier.TRAINING_RANGE | described})
    if name == "autoencoder":
        return Plan(autoencoder.autoencoder_tasks(family, dataset), {"training_range": described})
    if name == "aligned":
        card = {
            "training_range": aligned.training_range(family) | described,
            "distribution": asdict(DISTRIBUTION),
        }
        return Plan({name: aligned.envelope_task(family, dataset)}, card)
    if dataset is None:
        raise InputError(
            f"the {name} preset trains on a dataset; make one with "
            "pycbc_dlwave_make_dataset, and name it with --dataset-file"
        )
    if name == "posterior":
        card = {"training_range": described | posterior.TRAINING_RANGE}
        return Plan(posterior.posterior_tasks(model, dataset), card)
    if family.holds_whole_signals:
        raise InputError(
            f"the {name} preset sees only a signal's last minutes, and the dataset is of whole "
            f"signals ({family.name}); make one with --family {DEFAULT_FAMILY}"
        )
    return _plan_bank_free(model, dataset, bands, snr_range)


def _plan_bank_free(
    model: Model, dataset: Dataset, bands: list[int], snr_range: tuple[float, float] | None
) -> Plan:
    front_end = model.preset.front_end
    snr_range = snr_range or DEFAULT_SNR_RANGES[front_end]
    tasks = {}
    for number in bands:
        band = BANDS[number - 1]
        tasks[band.name] = bank_free.window_task(dataset, band, snr_range, front_end)

    # A band that sits this run out still holds only where it did before.
    keeps_its_domain = len(tasks) < len(BANDS) and "domain" in model.card
    card = {
        "training_range": _describe(dataset) | {"snr": snr_range},
        "domain": model.card["domain"] if keeps_its_domain else asdict(_domain(dataset, snr_range)),
        "trained_bands": sorted({*tasks, *model.card.get("trained_bands", ())}),
    }
    return Plan(tasks, card)


def _domain(dataset: Dataset, snr_range: tuple[float, float]) -> Domain:
    masses = chirp_mass_of(dataset.splits["training"].derived)
    least_snr, most_snr = snr_range
    return Domain(
        chirp_mass=(masses.min() * (1 - CHIRP_MASS_MARGIN), masses.max() * (1 + CHIRP_MASS_MARGIN)),
        snr=(least_snr * SNR_MARGIN, most_snr),
        noise=dataset.psd.origin,
        noise_profile=noise_profile(dataset.psd, dataset.band),
    )


def _describe(dataset: Dataset) -> dict[str, Any]:
    real = " (real noise)" if dataset.splits["training"].noise else ""
    return {**dataset.card, "noise": dataset.psd.origin + real}
