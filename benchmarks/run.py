"""Remake the manual's tables. With no name, list them.

Each prints its figures, and keeps them with its plots in its own folder. Those that use public data
need DLWAVE_TEST_DATA, as docs/development.md describes. Time nothing while other work runs.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
EVALUATE = "pycbc_dlwave_evaluate"
TRIANGLE = f"{EVALUATE} --detectors E1 E2 E3"
HLV = f"{EVALUATE} --detectors H1 L1 V1"
REAL_NOISE = '"$DLWAVE_TEST_DATA/strain/real_noise.hdf"'
MOCK_DAY = "test -d day || pycbc_dlwave_mock_data --output-dir day --duration 45056 --seed 2027"


class Benchmark(NamedTuple):
    """The shell commands behind a table. One that names a script here runs that."""

    page: str
    length: str
    """Roughly, on 2 cores."""
    commands: list[str]


BENCHMARKS = {
    "speed": Benchmark("performance", "minutes", ["speed.py --sections python sizes executables"]),
    "features": Benchmark("performance", "minutes", ["features.py"]),
    "optimiser": Benchmark("performance", "minutes", ["speed.py --sections optimiser presets"]),
    "whole-signal": Benchmark(
        "performance", "minutes", ["whole_signal.py speed", "whole_signal.py memory"]
    ),
    "scan-speed": Benchmark("performance", "minutes", ["scan.py --proposals 0"]),
    "device": Benchmark(
        "performance",
        "minutes",
        [
            (
                "pycbc_dlwave_make_dataset --sources 3000 --family bns-v2"
                " --low-frequency-cutoff 18 --output-file dataset.hdf"
            ),
            "device.py --dataset-file dataset.hdf --output-file device.json",
        ],
    ),
    "network-accuracy": Benchmark(
        "accuracy",
        "hours",
        [
            f"{TRIANGLE} --population et --snr 10 --sources 300 --seed 141",
            f"{TRIANGLE} --population et --snr 12 --sources 300 --seed 142",
            f"{TRIANGLE} --population et --snr 20 --sources 300 --seed 143",
            f"{TRIANGLE} --population et --snr 100 --sources 300 --seed 144 --sample-rate 4096",
            f"{TRIANGLE} --population et-eccentric --snr 80 --sources 300 --seed 148 --by-stage",
            f"{TRIANGLE} --population et-precessing --snr 200 --sources 100 --seed 149 --by-stage",
            (
                f"{TRIANGLE} --population et --snr 30 --sources 100 --seed 150"
                " --signal-start-frequency 20 --duration 3600"
            ),
            f"{HLV} --snr 12 --sources 300 --seed 145",
            f"{HLV} --snr 20 --sources 300 --seed 146",
            (
                f"{EVALUATE} --detectors H1 --population family --snr 20 --sources 300 --seed 147"
                " --by-stage"
            ),
        ],
    ),
    "accuracy": Benchmark(
        "accuracy",
        "an hour",
        [
            f"{EVALUATE} --snr 12 20 20:80 40 --sources 500 --seed 1",
            f"{EVALUATE} --psd-model aLIGOZeroDetHighPower --snr 20 --sources 300 --seed 3",
            f"{EVALUATE} --psd-model CosmicExplorerP1600143 --snr 20 --sources 300 --seed 4",
            f"{EVALUATE} --frame-files {REAL_NOISE} --snr 20 --sources 300 --seed 5",
            f"{EVALUATE} --population wide --snr 20 --sources 200 --seed 7",
            f"{EVALUATE} --population eccentric --snr 80 --sources 300 --seed 2",
            f"{EVALUATE} --population precessing --snr 200 --sources 200 --seed 8",
        ],
    ),
    "false-alarms": Benchmark(
        "accuracy",
        "an hour",
        [
            f"{EVALUATE} --snr 0 --sources 500 --seed 6",
            f"{EVALUATE} --snr 0 --sources 200 --seed 9 --no-trigger-time",
            "calibrate.py extraction --segments 150",
            f"{HLV} --snr 0 --sources 1000 --seed 151",
            f"{TRIANGLE} --snr 0 --sources 400 --seed 152",
            (
                f"{EVALUATE} --detectors H1 L1 --psd-model CosmicExplorerP1600143 --snr 0"
                " --sources 400 --seed 153"
            ),
        ],
    ),
    "bad-data": Benchmark(
        "accuracy", "minutes", [f"robustness.py --trials 50 --real-noise {REAL_NOISE}"]
    ),
    "day": Benchmark(
        "sensitivity",
        "an hour",
        [
            MOCK_DAY,
            "rm -rf hour whole",
            "telescope_day.py day hour --frames 2 --steps scan subtract",
            "telescope_day.py day whole",
        ],
    ),
    "scan-false-alarms": Benchmark(
        "sensitivity", "minutes", ["calibrate.py scan --hours 3 --detectors H1 L1 V1 --seed 2027"]
    ),
    "scan-distance": Benchmark(
        "sensitivity",
        "an hour",
        [
            (
                f"{EVALUATE} --search --sources 900 --background-seconds 300 --seed 21"
                " --output-file scan.json"
            ),
            "scan.py --sizes --evaluation-file scan.json",
            f"{EVALUATE} --search --sources 300 --frame-files {REAL_NOISE} --seed 23 --plot-dir .",
        ],
    ),
    "early-warning": Benchmark(
        "sensitivity",
        "an hour",
        [
            "early_warning.py --seconds 1800 --sources 40 --light-sources 20 --sky-maps 40",
            (
                "early_warning.py --seconds 2400 --sources 0 --light-sources 0 --seed 903"
                " --false-alarm-rate 1000"
            ),
        ],
    ),
    "pp": Benchmark(
        "posterior-accuracy",
        "an hour",
        [
            "rm -f *.jsonl",
            "posteriors.py hlv --injections 300 --seed 2031 --record hlv.jsonl --plot-file pp.png",
            "posteriors.py et --injections 200 --seed 2031 --record et.jsonl --plot-file pp_et.png",
            "posteriors.py hlv --method bayesian --injections 150 --seed 2030 --record quick.jsonl",
        ],
    ),
    "unusual-sources": Benchmark(
        "posterior-accuracy",
        "an hour",
        [
            "posteriors.py black-holes --snr 20",
            "posteriors.py other-model --snr 150 --injections 30",
            "posteriors.py eccentric --snr 80",
            "posteriors.py eccentric --snr 80 --prior low-spin",
            "posteriors.py eccentric --snr 20",
            "posteriors.py eccentric-stars --snr 80",
        ],
    ),
    "bayestar": Benchmark(
        "posterior-accuracy", "minutes", ["sky_peer.py hlv", "sky_peer.py et --injections 10"]
    ),
    "pycbc-inference": Benchmark("posterior-accuracy", "an hour", ["inference_peer.py ."]),
    "gw170817": Benchmark(
        "gw170817",
        "a minute",
        [
            (
                'gw170817.py "$DLWAVE_TEST_DATA"/published/GW170817_GWTC-1.hdf5'
                ' "$DLWAVE_TEST_DATA"/strain/*_R1-1187008867-32.hdf5'
            )
        ],
    ),
    "presets": Benchmark(
        "presets",
        "an hour",
        [
            f"{EVALUATE} --model blind --snr 20 20:80 --sources 1000 --by-band --seed 14",
            (
                f"{EVALUATE} --model aligned blind --family bns-v1 --fit --snr 20:80 --sources 100"
                " --seed 15 --plot-dir ."
            ),
        ],
    ),
    "templates": Benchmark(
        "templates",
        "minutes",
        ["templates.py", "templates.py --population eccentric --snr 20 80 --sources 30"],
    ),
    "compression": Benchmark("compression", "minutes", ["compression.py"]),
}


def run(benchmark: Benchmark, folder: Path) -> None:
    """Run a benchmark's commands in a folder, and keep what they print in ``figures.txt``."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "figures.txt").write_text("")
    paths = {"PYTHON": sys.executable, "BENCHMARKS": str(HERE), "PYTHONUNBUFFERED": "1"}
    for command in benchmark.commands:
        print(f"$ {command}", flush=True)
        runner = '"$PYTHON" "$BENCHMARKS"/' if command.split()[0].endswith(".py") else ""
        script = f"({runner}{command}) | tee -a figures.txt"
        words = ["bash", "-uo", "pipefail", "-c", script]
        if subprocess.run(words, cwd=folder, env=os.environ | paths).returncode:
            sys.exit(f"failed: {command}")


def main() -> None:
    """Run the benchmarks that are named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="of a benchmark, or all")
    parser.add_argument("--output-dir", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args()
    names = list(BENCHMARKS) if options.names == ["all"] else options.names
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}; give no name to list them")
    if not names:
        for name, benchmark in BENCHMARKS.items():
            print(f"{name:18} takes {benchmark.length:9} for docs/{benchmark.page}.md")
    for name in names:
        run(BENCHMARKS[name], options.output_dir / name)


if __name__ == "__main__":
    main()
