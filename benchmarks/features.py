"""Time every feature from frames to its file, in Python and as an executable (Linux)."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import run_command, seconds_of
from whole_signal import write_frames

import pycbc_dlwave
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import NetworkInjector, design_curves
from pycbc_dlwave.simulation.population import Source

SNR = 25
SAMPLE_RATE = 4096
TRACING_MATTERS_SECONDS = 20
"""A first call that is shorter than this is made again, so that tracing is not counted."""
NEARBY = Source(1.55, 1.32, 0.01, 0.02, 200, 500, inclination=0.9)
REDSHIFTED = Source(3.3, 2.6, 0.01, 0.02, 200, 500, inclination=0.9)
INPUTS = {
    "H1, 128 s": (["H1"], 128, NEARBY),
    "H1, 4096 s": (["H1"], 4096, NEARBY),
    "H1, L1 and V1, 128 s": (["H1", "L1", "V1"], 128, NEARBY),
    "the triangle, 2048 s": (["E1", "E2", "E3"], 2048, REDSHIFTED),
}


class Feature(NamedTuple):
    """One job, as a call and as the options of its executable."""

    call: Callable[[], object]
    options: list[object]


def features(frames: list[Path], time: float, folder: Path) -> dict[str, Feature]:
    """Return each executable's job. Later ones read what earlier ones write."""
    result = folder / "event.hdf"
    triggers = folder / "triggers.hdf"
    cleaned = folder / "cleaned"
    output = folder / "output.hdf"
    at_trigger = ["--frame-files", *frames, "--trigger-time", time, "--output-file"]
    return {
        "extract": Feature(
            lambda: pycbc_dlwave.extract(frames, time).write(result), [*at_trigger, result]
        ),
        "estimate": Feature(
            lambda: pycbc_dlwave.estimate(frames, time).write(output), [*at_trigger, output]
        ),
        "scan": Feature(
            lambda: pycbc_dlwave.scan(frames, output=triggers),
            ["--frame-files", *frames, "--output-file", triggers],
        ),
        "subtract": Feature(
            lambda: pycbc_dlwave.subtract(frames, triggers, output_dir=cleaned),
            ["--frame-files", *frames, "--trigger-file", triggers, "--output-dir", cleaned],
        ),
        "export": Feature(
            lambda: pycbc_dlwave.export(result, output),
            ["--input-files", result, "--output-file", output],
        ),
        "compress": Feature(
            lambda: pycbc_dlwave.compress(result, output),
            ["--input-files", result, "--output-file", output],
        ),
    }


def time_both(name: str, feature: Feature, cleaned: Path) -> str:
    """Return the warm seconds in Python, and the executable's seconds and memory."""
    in_python = seconds_of(feature.call)
    shutil.rmtree(cleaned, ignore_errors=True)
    if in_python < TRACING_MATTERS_SECONDS:
        in_python = seconds_of(feature.call)
        shutil.rmtree(cleaned, ignore_errors=True)
    seconds, peak = run_command(f"pycbc_dlwave_{name}", *feature.options)
    shutil.rmtree(cleaned, ignore_errors=True)
    return f"{in_python:.2f} | {seconds:.1f} | {peak:.0f}"


def main() -> None:
    """Print a row for each input and feature."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    rng = np.random.default_rng(parser.parse_args().seed)
    import_module("pycbc_dlwave.extraction.api")  # Loading Keras is no part of a warm call.
    print("| input | feature | Python, s | executable, s | its peak MB |\n" + "|---" * 5 + "|")
    for label, (detectors, seconds, source) in INPUTS.items():
        injector = NetworkInjector(design_curves(detectors), SAMPLE_RATE, duration=seconds)
        injection = injector.inject(Event(source, *rng.uniform(0, 1.5, 3)), SNR, rng)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            frames = write_frames(injection, folder)
            for job, feature in features(frames, injection.merger_time, folder).items():
                print(f"| {label} | {job} | {time_both(job, feature, folder / 'cleaned')} |")


if __name__ == "__main__":
    main()
