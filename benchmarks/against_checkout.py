"""Compare this checkout with another: verdicts, waveforms, time and memory (Linux).

Each side runs in processes of its own, by turns, on the same input and through the public calls.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from measuring import peak_megabytes, run_command
from pycbc.types import TimeSeries

import pycbc_dlwave
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import POPULATIONS

HERE = Path(__file__).parents[1]
CURVES = (EINSTEIN_TELESCOPE, "aLIGOZeroDetHighPower")
POPULATION_NAMES = ("paper", "wide", "low-spin", "eccentric", "precessing")
SNRS = (0, 7, 9, 12, 20, 40, 100)
"""From noise, through the threshold, to loud. With the lists above, 70 events hold all cases."""
MERGER_SECONDS = 116
GLITCH_EVERY = 9
SCAN_SECONDS = 1024


def make_event(index: int, population: str, snr: float) -> tuple[TimeSeries, float]:
    """Return the strain of one fixed event, and a trigger time that is off by up to a second."""
    rng = np.random.default_rng([12, index])
    simulator = Simulator(model_curve(CURVES[index % len(CURVES)]))
    merger = MERGER_SECONDS + rng.uniform(-1, 1)
    signal = simulator.signal(POPULATIONS[population].draw(rng), merger, snr, rng.uniform(0, 6))
    strain = simulator.strain(simulator.noise(rng) + signal)
    return SeriesStyle().series(strain), simulator.start_time + MERGER_SECONDS


def fixed_events(count: int) -> Iterator[tuple[TimeSeries, float]]:
    """Yield events of every kind. Some have a spike of a glitch in their inspiral."""
    for index in range(count):
        population = POPULATION_NAMES[index % len(POPULATION_NAMES)]
        strain, trigger = make_event(index, population, SNRS[index % len(SNRS)])
        if index % GLITCH_EVERY == 0:
            strain.data[(MERGER_SECONDS - 5) * 4096] += 1e-19
        yield strain, trigger


def save_results(count: int, folder: Path) -> None:
    """Extract the fixed events, and keep each verdict and whitened waveform."""
    for index, (strain, trigger) in enumerate(fixed_events(count)):
        result = pycbc_dlwave.extract(strain, trigger)
        samples = np.zeros(len(strain), np.float32)
        first = round(float(result.whitened.start_time - strain.start_time) * strain.sample_rate)
        samples[first : first + len(result.whitened)] = result.whitened.numpy()
        np.savez(folder / f"{index}.npz", detected=result.detected, snr=result.snr, wave=samples)


def warm_seconds(job: Callable[[object], object], inputs: list) -> float:
    """Return the median time of a job, after one call that is not counted."""
    job(inputs[0])
    times = []
    for given in inputs[1:]:
        began = time.perf_counter()
        job(given)
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def time_call(name: str) -> None:
    """Print the warm time of one public call, and the process's peak memory."""
    if name == "scan":
        simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), duration=SCAN_SECONDS)
        rng = np.random.default_rng(12)
        signal = simulator.signal(POPULATIONS["paper"].draw(rng), SCAN_SECONDS / 3, 20)
        strain = SeriesStyle().series(simulator.strain(simulator.noise(rng) + signal))
        seconds = warm_seconds(lambda x: pycbc_dlwave.scan(x, progress=False), [strain] * 3)
    elif name == "estimate":
        events = [make_event(index, "low-spin", 20) for index in range(8)]
        seconds = warm_seconds(lambda event: pycbc_dlwave.estimate(*event), events)
    else:
        events = [make_event(index, "paper", 20) for index in range(21)]
        seconds = warm_seconds(lambda event: pycbc_dlwave.extract(*event).waveform, events)
    print(json.dumps([seconds, peak_megabytes()]))


def run_in(checkout: Path, *words: object) -> str:
    """Run this script with a checkout's package, and return what it prints."""
    command = [sys.executable, __file__, *map(str, words)]
    environment = os.environ | {"PYTHONPATH": str(checkout), "TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def compare_results(other: Path, count: int, folder: Path) -> None:
    """Print how the two checkouts' verdicts and waveforms agree."""
    folders = [folder / "here", folder / "other"]
    for checkout, own in zip((HERE, other), folders, strict=True):
        own.mkdir()
        run_in(checkout, "--save", own, "--events", count)
    same = 0
    overlaps = {}
    for index in range(count):
        ours, theirs = (np.load(own / f"{index}.npz") for own in folders)
        same += ours["detected"] == theirs["detected"]
        if ours["detected"] and theirs["detected"]:
            first, second = (side["wave"].astype(float) for side in (ours, theirs))
            overlaps[index] = first @ second / np.sqrt((first @ first) * (second @ second))
    worst = {
        index: round(float(overlaps[index]), 7) for index in sorted(overlaps, key=overlaps.get)[:5]
    }
    print(
        f"{same} of {count} verdicts agree; {len(overlaps)} are detections; least overlaps {worst}"
    )


def compare_speed(other: Path, repeats: int, folder: Path) -> None:
    """Print each call's and each executable's time and memory in the two checkouts."""
    strain, _ = make_event(0, "low-spin", 20)
    frame = folder / "E-E1_T-1400000000-128.gwf"
    write_frame(frame, {"E1:STRAIN": Simulator(model_curve(CURVES[0])).strain(strain.numpy())})

    def call(name: str, checkout: Path) -> list[float]:
        return json.loads(run_in(checkout, "--time", name))

    def executable(name: str, checkout: Path) -> tuple[float, float]:
        program = checkout / "bin" / f"pycbc_dlwave_{name}"
        files = "--frame-files", frame, "--output-file", folder / "out.hdf"
        return run_command("env", f"PYTHONPATH={checkout}", sys.executable, program, *files)

    print("| work | seconds here | there | ratio | peak MB here | there |\n" + "|---" * 6 + "|")
    for measure in (call, executable):
        for name in ("extract", "scan", "estimate"):
            runs = [[measure(name, side) for side in (HERE, other)] for _ in range(repeats)]
            (ours, our_memory), (theirs, their_memory) = np.median(runs, axis=0)
            print(
                f"| {name}, {measure.__name__} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} | "
                f"{our_memory:.0f} | {their_memory:.0f} |",
                flush=True,
            )


def main() -> None:
    """Run the comparison, or one side's part of it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, nargs="?", help="the folder of another checkout")
    parser.add_argument("--events", type=int, default=200, help="0 skips the waveforms")
    parser.add_argument("--repeats", type=int, default=3, help="0 skips the timings")
    parser.add_argument("--save", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--time", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.save:
        save_results(options.events, options.save)
    elif options.time:
        time_call(options.time)
    elif not options.other:
        parser.error("name the other checkout")
    else:
        with tempfile.TemporaryDirectory() as name:
            if options.events:
                compare_results(options.other, options.events, Path(name))
            if options.repeats:
                compare_speed(options.other, options.repeats, Path(name))


if __name__ == "__main__":
    main()
