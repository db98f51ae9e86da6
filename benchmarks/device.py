"""Events a second, in batches, from whitened arrays to stitched waveforms on the device.

It needs no PyCBC, so it runs on a bare GPU machine. Run it on a CPU with --output-file, and then
on the GPU with --compare, to check that the overlaps agree.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.bands.windows import FRAME_MERGER, FRAME_SECONDS, STITCHED_RATE
from pycbc_dlwave.batched import Batch, aligned_waveforms, bank_free_graph
from pycbc_dlwave.common.backend import Tensor, gpu_is_visible, to_host
from pycbc_dlwave.conditioning.multiband import Weighting
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import family_of
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.simulation.population import OVERLAP_SECONDS
from pycbc_dlwave.training.dataset import Dataset, read_dataset
from pycbc_dlwave.training.tasks.classifier import whitened_sources
from pycbc_dlwave.types.strain import Strain, StrainSource

RATE = 4096
SNR = 30
SEED = 2027
SCORED = slice((FRAME_MERGER - OVERLAP_SECONDS) * RATE, (FRAME_MERGER + 1) * RATE)
"""The samples of a frame over which overlaps are taken."""


@dataclass(frozen=True)
class Events:
    """Signals in noise, each in a frame."""

    family: Family
    whitener: Whitener
    signals: np.ndarray
    """Whitened, on the samples that are `SCORED`."""
    spectra: list[np.ndarray]
    """Whitened, with noise."""


@dataclass(frozen=True)
class Measurement:
    """One preset's speed and accuracy."""

    events_per_second: float
    overlaps: list[float]


def make_events(dataset: Dataset, count: int) -> Events:
    """Put a dataset's first test sources in noise. A longer batch has the same first events."""
    whitener = Whitener(dataset.psd, dataset.band, RATE, FRAME_SECONDS)
    weighting = Weighting(whitener)
    sources = dataset.splits["test"]
    rng = np.random.default_rng(SEED)
    signals = []
    spectra = []
    for row in np.arange(count)[:, None]:
        (signal,) = SNR * whitened_sources(
            dataset.family,
            weighting,
            sources.coefficients[row],
            sources.derived[row],
            np.array([FRAME_MERGER]),
            seconds=FRAME_MERGER,
        )
        noise = whitener.to_spectrum(rng.standard_normal(whitener.size)) * whitener.roll_off
        signals.append(whitener.to_samples(signal)[SCORED])
        spectra.append(signal + noise)
    return Events(dataset.family, whitener, np.array(signals), spectra)


def count_runs_per_second(job: Callable[[], Tensor], seconds: float) -> float:
    """Repeat a job that has run before, waiting each time for the device to finish."""
    began = time.perf_counter()
    runs = 0
    while time.perf_counter() - began < seconds:
        to_host(job()[0, 0])
        runs += 1
    return runs / (time.perf_counter() - began)


def measure_aligned(events: Events, seconds: float) -> Measurement:
    """Time the finder and the `aligned` networks together."""
    whitener = events.whitener
    colour = np.sqrt(whitener.psd.at(whitener.frequencies) * RATE / 2)
    strains = [Strain(whitener.to_samples(each * colour), RATE, 0.0) for each in events.spectra]
    sources = [StrainSource.holding(strain) for strain in strains]
    batch = Batch.of(sources, [FRAME_MERGER] * len(sources), psd=whitener.psd, family=events.family)
    model = load_model("aligned", family=events.family)

    found = to_host(aligned_waveforms(batch, model).samples)[:, : whitener.size]
    whitened = [whitener.to_samples(whitener.to_spectrum(row) * whitener.gain) for row in found]
    overlaps = overlap(np.array(whitened)[:, SCORED], events.signals)
    pace = count_runs_per_second(lambda: aligned_waveforms(batch, model).samples, seconds)
    return Measurement(pace * len(sources), overlaps.tolist())


def measure_blind(events: Events, seconds: float) -> Measurement:
    """Time the `blind` networks, with the splitting and the stitching."""
    samples = [events.whitener.to_samples(each) for each in events.spectra]
    frames = ops.convert_to_tensor(np.array(samples, np.float32))
    graph = bank_free_graph(load_model("blind"))

    first = round((-OVERLAP_SECONDS - WAVEFORM_SPAN.start) * STITCHED_RATE)
    found = to_host(graph(frames))[:, first :: STITCHED_RATE // RATE]
    overlaps = overlap(found[:, : events.signals.shape[1]], events.signals)
    pace = count_runs_per_second(lambda: graph(frames), seconds)
    return Measurement(pace * len(samples), overlaps.tolist())


def main() -> None:
    """Time both presets on a dataset's test sources."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--dataset-file", type=Path, required=True, help="of the default population")
    add("--batch-size", type=int, default=128 if gpu_is_visible() else 8)
    add("--seconds", type=float, default=5, help="to time each preset for")
    add("--output-file", type=Path, help="the overlaps, as JSON")
    add("--compare", type=Path, help="another device's --output-file")
    options = parser.parse_args()

    dataset = read_dataset(options.dataset_file, family_of(options.dataset_file))
    events = make_events(dataset, options.batch_size)
    measured = {
        "aligned": measure_aligned(events, options.seconds),
        "blind": measure_blind(events, options.seconds),
    }
    device = keras.distribution.list_devices()[0]
    print(f"{keras.backend.backend()} on {device}, batches of {options.batch_size}")
    others = json.loads(options.compare.read_text()) if options.compare else {}
    for name, each in measured.items():
        median = np.median(each.overlaps)
        print(f"{name}: {each.events_per_second:.1f} events a second; median overlap {median:.4f}")
        if others:
            gaps = [abs(a - b) for a, b in zip(each.overlaps, others[name], strict=False)]
            print(f"  the largest difference from the other device is {max(gaps):.1e}")
    if options.output_file:
        overlaps = {name: each.overlaps for name, each in measured.items()}
        options.output_file.write_text(json.dumps(overlaps))


if __name__ == "__main__":
    main()
