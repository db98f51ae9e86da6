"""The scan beside a matched filter with a 0.97 bank: sensitive distance, and time."""

import argparse
import json
import tempfile
from pathlib import Path

import h5py
import numpy as np
from bank_peer import MINIMAL_MATCH, Bank
from measuring import run_command

from pycbc_dlwave.evaluation.search import INJECTION, sensitive_distance
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.rates import SCAN_NOISE
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Source

LIGO = "aLIGOZeroDetHighPower"
PEER_SECONDS = 2048
PAD_SECONDS = 8
START_PAD_SECONDS = 176
END_PAD_SECONDS = 16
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
    factors = np.array([factor for factor, _ in rows])
    found = np.array([np.mean(snrs > threshold) for _, snrs in rows])
    print(
        f"bank: {len(bank.derived)} templates; fitting factor mean {factors.mean():.4f}, "
        f"{np.mean(factors >= MINIMAL_MATCH):.1%} at {MINIMAL_MATCH} or more"
    )
    print(
        f"its threshold: SNR {threshold:.2f}, from {count} triggers; "
        f"{sensitive_distance(injections, found):.0f} Mpc"
    )
    ranking = np.array(record["statistics"]["ranking"])
    curve = record["curves"]["ranking"]
    fit = SCAN_NOISE
    ours = {
        "calibrated": np.sqrt(fit.log_rate / fit.slope),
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
    """Write LIGO noise as PyCBC HDF5. The simulator's noise is periodic, so its copies join."""
    noise = Simulator(model_curve(LIGO), rate, 1024).noise(rng)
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
        files = "--frame-files", path, "--output-file", folder / "triggers.hdf"
        taken, peak = run_command("pycbc_dlwave_scan", *files, "--processes", processes)
        print(
            f"| {seconds} s at {rate} Hz | {processes} | {taken:.1f} | {seconds / taken:.0f} | "
            f"{peak:.0f} |",
            flush=True,
        )


def inspiral_speed(bank: Bank, folder: Path, rng: np.random.Generator) -> None:
    """Time ``pycbc_inspiral`` on samples of the bank, and scale that to all of it."""
    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, PEER_SECONDS + 2 * PAD_SECONDS)
    frame = folder / "E-E1_T.gwf"
    write_frame(frame, {"E1:STRAIN": simulator.strain(simulator.noise(rng))})
    start = int(simulator.start_time) + PAD_SECONDS
    words = f"""
        --frame-files {frame} --channel-name E1:STRAIN --sample-rate 2048 --strain-high-pass 15
        --gps-start-time {start} --gps-end-time {start + PEER_SECONDS} --pad-data {PAD_SECONDS}
        --segment-length 512 --segment-start-pad {START_PAD_SECONDS}
        --segment-end-pad {END_PAD_SECONDS} --psd-estimation median --psd-segment-length 16
        --psd-segment-stride 8 --psd-inverse-length 16 --low-frequency-cutoff 25 --snr-threshold 6
        --cluster-window 1 --cluster-function symmetric --chisq-bins 16 --approximant {APPROXIMANT}
        --bank-file {folder / "bank.hdf"} --output {folder / "out.hdf"}
    """.split()
    times = []
    for count in PEER_TEMPLATES:
        columns = rng.choice(bank.parameters, count, replace=False).T
        with h5py.File(folder / "bank.hdf", "w") as file:
            file.update(dict(zip(PARAMETERS, columns, strict=True)))
            file.attrs["parameters"] = PARAMETERS
        times.append(run_command("pycbc_inspiral", *words)[0])
    each = np.diff(times).item() / np.diff(PEER_TEMPLATES).item()
    searched = PEER_SECONDS - START_PAD_SECONDS - END_PAD_SECONDS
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
    options = parser.parse_args()
    rng = np.random.default_rng(2027)
    with tempfile.TemporaryDirectory() as name:
        speed(Path(name), options.sizes, rng)
        if options.proposals:
            bank = Bank.place(options.proposals, np.random.default_rng(2028))
            inspiral_speed(bank, Path(name), rng)
            if options.evaluation_file:
                distance(bank, json.loads(options.evaluation_file.read_text())["search"], rng)


if __name__ == "__main__":
    main()
