"""The scan beside a matched filter with a 0.97 bank: sensitive distance, and time."""

import argparse
import json
import tempfile
from pathlib import Path

import h5py
import numpy as np
from bank_peer import Bank
from measuring import run_command

from pycbc_dlwave.evaluation.search import INJECTION, sensitive_distance
from pycbc_dlwave.finder.ranking import LOG_RATE, TAIL_SLOPE
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Source

PEER_SECONDS = 2048
PEER_TEMPLATES = (10, 110)
"""The difference between the two runs gives the time of a template, free of the start-up."""


def distance(bank: Bank, record: dict, rng: np.random.Generator) -> None:
    """Print both sensitive distances at one false alarm a day, over an evaluation's injections."""
    injections = np.rec.fromarrays(
        [record["injections"][name] for name in INJECTION.names], INJECTION
    )
    threshold, count = bank.threshold(rng)
    rows = [
        bank.best_snrs(Source(*(row[name] for name in PARAMETERS)), row["snr"], rng)
        for row in injections
    ]
    factors, found = (
        np.array([factor for factor, _ in rows]),
        np.array([np.mean(snrs > threshold) for _, snrs in rows]),
    )
    print(
        f"bank: {len(bank.derived)} templates; fitting factor mean {factors.mean():.4f}, "
        f"{np.mean(factors >= 0.97):.1%} at 0.97 or more"
    )
    print(
        f"its threshold: SNR {threshold:.2f}, from {count} triggers; "
        f"{sensitive_distance(injections, found):.0f} Mpc"
    )
    ranking, curve = np.array(record["statistics"]["ranking"]), record["curves"]["ranking"]
    ours = {
        "calibrated": np.sqrt(LOG_RATE / TAIL_SLOPE),
        f"at {curve['false_alarms_per_day'][0]:.2g} a day, as counted": curve["threshold"][0],
    }
    resamples = rng.integers(len(found), size=(200, len(found)))
    for name, level in ours.items():
        ratios = [
            sensitive_distance(injections[i], ranking[i] > level)
            / sensitive_distance(injections[i], found[i])
            for i in (slice(None), *resamples)
        ]
        reach = sensitive_distance(injections, ranking > level)
        print(
            f"scan, {name}: ranking {level:.2f}, {reach:.0f} Mpc, {ratios[0]:.1%} +- "
            f"{np.std(ratios[1:]):.1%} of the bank's"
        )


def write_noise(path: Path, seconds: int, rate: int, rng: np.random.Generator) -> Path:
    """Write PyCBC HDF5 strain. The simulator's noise is periodic, so its copies join."""
    noise = Simulator(model_curve(EINSTEIN_TELESCOPE), rate, 1024).noise(rng)
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", (seconds * rate,), float)
        data.attrs.update(start_time=1_400_000_000, delta_t=1 / rate)
        for first in range(0, len(data), len(noise)):
            data[first : first + len(noise)] = noise[: len(data) - first]
    return path


def speed(folder: Path, sizes: list[str], rng: np.random.Generator) -> None:
    """Time the executable, cold, on each of ``SECONDS:RATE[:PROCESSES]``."""
    print("| strain | processes | seconds | times real time | peak MB |")
    for seconds, rate, processes in ([*map(int, size.split(":")), 1][:3] for size in sizes):
        path = write_noise(folder / "strain.hdf", seconds, rate, rng)
        words = (
            "--frame-files",
            path,
            "--output-file",
            folder / "triggers.hdf",
            "--processes",
            processes,
        )
        taken, peak = run_command("pycbc_dlwave_scan", *words)
        print(
            f"| {seconds} s at {rate} Hz | {processes} | {taken:.1f} | {seconds / taken:.0f} | "
            f"{peak:.0f} |",
            flush=True,
        )


def inspiral_speed(bank: Bank, folder: Path, rng: np.random.Generator) -> None:
    """Time ``pycbc_inspiral`` on samples of the bank, and scale that to all of it."""
    simulator, times = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, PEER_SECONDS + 16), []
    write_frame(
        frame := folder / "E-E1_T.gwf", {"E1:STRAIN": simulator.strain(simulator.noise(rng))}
    )
    start = int(simulator.start_time) + 8
    for count in PEER_TEMPLATES:
        with h5py.File(folder / "bank.hdf", "w") as file:
            file.update(
                dict(
                    zip(
                        PARAMETERS, rng.choice(bank.parameters, count, replace=False).T, strict=True
                    )
                )
            )
            file.attrs["parameters"] = PARAMETERS
        words = (
            f"--frame-files {frame} --channel-name E1:STRAIN --gps-start-time {start} "
            "--gps-end-time "
            f"{start + PEER_SECONDS} --sample-rate 2048 --strain-high-pass 15 --pad-data 8 "
            "--segment-length 512 --segment-start-pad 176 --segment-end-pad 16 --psd-estimation "
            "median "
            "--psd-segment-length 16 --psd-segment-stride 8 --psd-inverse-length 16 "
            "--low-frequency-cutoff 25 --snr-threshold 6 --cluster-window 1 --cluster-function "
            "symmetric "
            f"--chisq-bins 16 --approximant {APPROXIMANT} --bank-file {folder / 'bank.hdf'} "
            f"--output {folder / 'out.hdf'}"
        )
        times.append(run_command("pycbc_inspiral", *words.split())[0])
    each, searched = np.diff(times).item() / np.diff(PEER_TEMPLATES).item(), PEER_SECONDS - 192
    print(
        f"pycbc_inspiral, one core: {each:.3f} s a template for {searched} s; the whole bank on 2 "
        f"cores: {2 * searched / each / len(bank.derived):.2f} times real time"
    )


def main() -> None:
    """Run what is asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluation-file", type=Path, help="from pycbc_dlwave_evaluate --search")
    parser.add_argument("--proposals", type=int, default=400_000, help="for the bank; 0 for none")
    parser.add_argument(
        "--sizes", nargs="*", default=["4096:4096", "40960:4096", "4096:16384", "4096:4096:2"]
    )
    options, rng = parser.parse_args(), np.random.default_rng(2027)
    with tempfile.TemporaryDirectory() as name:
        speed(Path(name), options.sizes, rng)
        if options.proposals:
            bank = Bank.place(options.proposals, np.random.default_rng(2028))
            inspiral_speed(bank, Path(name), rng)
            if options.evaluation_file:
                distance(bank, json.loads(options.evaluation_file.read_text())["search"], rng)


if __name__ == "__main__":
    main()
