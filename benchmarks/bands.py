"""Score bank-free models band by band, on the windows of a dataset's test sources.

It needs no PyCBC, so it runs on a bare GPU machine. Every model sees the same windows.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.cli.program import snr_range
from pycbc_dlwave.common.backend import compiled, to_host
from pycbc_dlwave.family.file import family_of
from pycbc_dlwave.networks.model import Model, load_model
from pycbc_dlwave.training.dataset import read_dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.tasks.bank_free import window_task

SEED = 2027
BATCH_SIZE = 20
STAGES = ("denoiser", "both")
GOOD_OVERLAP = 0.9
"""The paper gives the share of its overlaps that are above this."""


def score(model: Model, band: str, task: Task, count: int) -> np.ndarray:
    """Return each window's overlap, without and with the amplitude model: (2, windows)."""
    network = model.networks[band]
    denoise = compiled(lambda windows: network(windows, training=False))
    rng = np.random.default_rng(SEED)
    overlaps = []
    for _ in range(0, count, BATCH_SIZE):
        windows, signals = task.validation_batch(rng, BATCH_SIZE)
        stages = np.moveaxis(denoise(windows), -1, 0)
        overlaps.append([overlap(to_host(signals), outputs) for outputs in stages])
    return np.hstack(overlaps)


def main() -> None:
    """Print each model's median overlap in each band, and the share above 0.9."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", help="names or files, of the presets blind and paper")
    add("--dataset-file", type=Path, required=True)
    add("--bands", type=int, nargs="+", choices=[1, 2, 3], default=[1, 2, 3])
    add("--snr", type=snr_range, default=(20.0, 80.0), metavar="LOW:HIGH")
    add("--windows", type=int, default=1000)
    options = parser.parse_args()

    dataset = read_dataset(options.dataset_file, family_of(options.dataset_file))
    unseen = replace(dataset, splits=dataset.splits | {"validation": dataset.splits["test"]})
    for number in options.bands:
        band = BANDS[number - 1]
        task = window_task(unseen, band, options.snr, "spectrum")
        for name in options.models:
            overlaps = score(load_model(name, ["blind", "paper"]), band.name, task, options.windows)
            for stage, values in zip(STAGES, overlaps, strict=True):
                share = np.mean(values > GOOD_OVERLAP)
                print(f"{name}, {band.name}, {stage}: {np.median(values):.4f} ({share:.1%})")


if __name__ == "__main__":
    main()
