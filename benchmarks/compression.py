"""Bytes against mismatch for each codec, beside pycbc_compress_bank, on a random bank."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from pycbc.filter import overlap
from pycbc.psd import EinsteinTelescopeP1600143
from pycbc.waveform import get_fd_waveform

from pycbc_dlwave import compress, decompress
from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.compression.codecs import CODECS
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, POPULATIONS

RATE = 4096
TEMPLATE_SECONDS = 100
CHECKED = 20
"""PyCBC checks this many waveforms of each set."""
PEER_MISMATCH = 1e-3
HEADINGS = (
    "codec",
    "allowed",
    "worst",
    "worst by PyCBC",
    "file bytes each",
    "waveform bytes each",
    "ms each",
)


def print_row(*cells: str) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)


def write_bank(path: Path, count: int, seed: int) -> dict[str, np.ndarray]:
    """Write sources of the paper's population, each starting 100 s before its merger."""
    rng = np.random.default_rng([seed, 5])
    sources = [POPULATIONS["paper"].draw(rng) for _ in range(count)]
    columns = {name: np.array([getattr(source, name) for source in sources]) for name in PARAMETERS}
    columns["f_lower"] = np.array(
        [round(frequency_before_merger(s.chirp_mass, TEMPLATE_SECONDS), 1) for s in sources]
    )
    with h5py.File(path, "w") as file:
        file.update(columns)
        file.attrs["parameters"] = list(columns)
    return columns


def independent_mismatch(path: Path, columns: dict[str, np.ndarray]) -> float:
    """Return the worst mismatch of the first few waveforms, by PyCBC on its own grid."""
    waveforms = decompress(path)
    length = SEGMENT_SECONDS * RATE // 2 + 1
    worst = 0.0
    psd = EinsteinTelescopeP1600143(length, 1 / SEGMENT_SECONDS, 10)
    for index in range(min(CHECKED, len(waveforms))):
        row = {name: column[index] for name, column in columns.items()}
        true = get_fd_waveform(approximant=APPROXIMANT, delta_f=psd.delta_f, f_ref=20, **row)[0]
        true.resize(length)
        ours = waveforms.template(index, psd.delta_f, length)
        worst = max(worst, 1 - overlap(true, ours, psd, row["f_lower"], RATE / 2 - 1))
    return worst


def measure_peer(folder: Path, count: int, seed: int, tolerance: float, algorithm: str) -> None:
    """Print PyCBC's size and time for each template of a smaller bank."""
    bank = folder / "few.hdf"
    write_bank(bank, count, seed)
    output = folder / f"{algorithm}.hdf"
    options = {
        "--bank-file": bank,
        "--output": output,
        "--approximant": APPROXIMANT,
        "--psd-model": EINSTEIN_TELESCOPE,
        "--sample-rate": RATE,
        "--segment-length": 2 * SEGMENT_SECONDS,
        "--compression-algorithm": algorithm,
        "--tolerance": tolerance,
        "--precision": "single",
    }
    began = time.perf_counter()
    subprocess.run(
        ["pycbc_compress_bank", *(str(w) for pair in options.items() for w in pair)], check=True
    )
    seconds = time.perf_counter() - began
    with h5py.File(output) as file:
        groups = list(file["compressed_waveforms"].values())
        payload = sum(item.id.get_storage_size() for group in groups for item in group.values())
        worst = max(group.attrs["mismatch"] for group in groups)
    each = (f"{x / count:.1f}" for x in (output.stat().st_size, payload, 1e3 * seconds))
    print_row(f"pycbc_compress_bank, {algorithm}", f"{tolerance:g}", f"{worst:.2g}", "", *each)


def measure_codec(bank: Path, columns: dict[str, np.ndarray], tolerance: float, codec: str) -> None:
    """Print a codec's size and time for each template of a bank."""
    output = bank.with_name("set.hdf")
    began = time.perf_counter()
    waveforms = compress(bank, output, tolerance, codec, progress=False)
    seconds = time.perf_counter() - began
    size = output.stat().st_size
    with h5py.File(output) as file:
        table = sum(item.id.get_storage_size() for item in file["parameters"].values())
    worst = waveforms.mismatches.max()
    checked = independent_mismatch(output, columns)
    each = (f"{x / len(waveforms):.1f}" for x in (size, size - table, 1e3 * seconds))
    print_row(codec, f"{tolerance:g}", f"{worst:.2g}", f"{checked:.2g}", *each)


def main() -> None:
    """Print one row for each codec and tolerance."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waveforms", type=int, default=10_000)
    parser.add_argument("--peer-waveforms", type=int, default=50)
    parser.add_argument("--mismatches", type=float, nargs="*", default=[1e-2, 1e-3, 1e-4])
    parser.add_argument("--codecs", nargs="+", default=CODECS)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    print_row(*HEADINGS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        columns = write_bank(folder / "bank.hdf", options.waveforms, options.seed)
        for tolerance in options.mismatches:
            for codec in options.codecs:
                measure_codec(folder / "bank.hdf", columns, tolerance, codec)
        if options.peer_waveforms:
            for algorithm in ("spa", "mchirp"):
                measure_peer(folder, options.peer_waveforms, options.seed, PEER_MISMATCH, algorithm)


if __name__ == "__main__":
    main()
