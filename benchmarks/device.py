"""Events a second, in batches, from whitened arrays to stitched waveforms on the device.

It needs no PyCBC, so it runs on a bare GPU machine. Run it on a CPU with --output-file, and then
on the GPU with --compare, to check that the overlaps agree.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.bands.windows import FRAME_MERGER, FRAME_SECONDS, STITCHED_RATE
from pycbc_dlwave.batched import Batch, aligned_waveforms, bank_free_graph
from pycbc_dlwave.common.backend import gpu_is_visible, to_host
from pycbc_dlwave.conditioning.multiband import Weighting
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.training.dataset import read_dataset
from pycbc_dlwave.training.tasks.classifier import whitened_source
from pycbc_dlwave.types.strain import Strain, StrainSource

RATE, SNR = 4096, 30
SCORED = slice((FRAME_MERGER - 94) * RATE, (FRAME_MERGER + 1) * RATE)


def rate(job: Callable[[], Any], events: int, seconds: float) -> float:
    """Return the events a second of a warm job, waiting each time for the device to finish."""
    to_host(job()[0, 0])
    began, done = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        to_host(job()[0, 0])
        done += events
    return done / (time.perf_counter() - began)


def main() -> None:
    """Time both presets on a dataset's test sources."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dataset-file", type=Path, required=True, help="of the default population"
    )
    parser.add_argument("--batch-size", type=int, default=128 if gpu_is_visible() else 8)
    parser.add_argument("--seconds", type=float, default=5, help="to time each preset for")
    parser.add_argument("--output-file", type=Path, help="the overlaps, as JSON")
    parser.add_argument("--compare", type=Path, help="another device's --output-file")
    options = parser.parse_args()
    dataset, count = read_dataset(options.dataset_file), options.batch_size
    whitener, sources = (
        Whitener(dataset.psd, dataset.band, RATE, FRAME_SECONDS),
        dataset.splits["test"],
    )
    weighting, rng = Weighting(whitener), np.random.default_rng(2027)
    spectra = [
        SNR
        * whitened_source(
            weighting, sources.coefficients[i].astype(float), sources.derived[i], FRAME_MERGER
        )
        for i in range(count)
    ]
    signals = np.array([whitener.to_samples(spectrum)[SCORED] for spectrum in spectra])
    # The same seed gives a longer batch the same first events.
    noisy = [
        x + whitener.to_spectrum(rng.standard_normal(whitener.size)) * whitener.roll_off
        for x in spectra
    ]

    colour = np.sqrt(dataset.psd.at(whitener.frequencies) * RATE / 2)
    strains = [
        StrainSource.holding(Strain(whitener.to_samples(x * colour), RATE, 0.0)) for x in noisy
    ]
    batch, model = (
        Batch.of(strains, [FRAME_MERGER] * count, psd=dataset.psd),
        load_model("aligned"),
    )
    rates = {
        "aligned": rate(lambda: aligned_waveforms(batch, model).samples, count, options.seconds)
    }
    found = to_host(aligned_waveforms(batch, model).samples)[:, : whitener.size]
    whitened = [whitener.to_samples(whitener.to_spectrum(x) * whitener.gain)[SCORED] for x in found]
    overlaps = {"aligned": overlap(np.array(whitened), signals).tolist()}

    frames = ops.convert_to_tensor(np.array([whitener.to_samples(x) for x in noisy], np.float32))
    graph = bank_free_graph(load_model("blind"))
    rates["blind"] = rate(lambda: graph(frames), count, options.seconds)
    first, step = (
        round((SCORED.start / RATE - FRAME_MERGER - WAVEFORM_SPAN.start) * STITCHED_RATE),
        STITCHED_RATE // RATE,
    )
    overlaps["blind"] = overlap(
        to_host(graph(frames))[:, first::step][:, : signals.shape[1]], signals
    ).tolist()

    print(
        f"{keras.backend.backend()} on {keras.distribution.list_devices()[0]}, batches of {count}"
    )
    others = json.loads(options.compare.read_text()) if options.compare else {}
    for name, values in overlaps.items():
        print(f"{name}: {rates[name]:.1f} events a second; median overlap {np.median(values):.4f}")
        if others:
            gaps = (abs(a - b) for a, b in zip(values, others[name], strict=False))
            print(f"  the largest difference from the other device is {max(gaps):.1e}")
    if options.output_file:
        options.output_file.write_text(json.dumps(overlaps))


if __name__ == "__main__":
    main()
