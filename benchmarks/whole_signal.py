"""Time and memory of a whole signal in the Einstein Telescope's triangle, beside PyCBC (Linux)."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import run_command, seconds_of
from peers import whole_template_job

import pycbc_dlwave
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import NetworkInjection, NetworkInjector, design_curves
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

TRIANGLE = design_curves(["E1", "E2", "E3"])
LOW_HZ = 5
FRAME_SECONDS = 2048
USUAL = Source(2.95, 2.65, 0.02, -0.01, 300, 400, inclination=0.7)
"""It takes 2,000 s from 5 Hz."""
TWO_HOURS = Source(1.35, 1.27, 0.02, -0.01, 300, 400, inclination=0.7)


def inject(source: Source, snr: float, rate: int, seconds: int, seed: int) -> NetworkInjection:
    """Put a source in the triangle's noise, at a random place on the sky."""
    rng = np.random.default_rng([14, seed])
    ra, polarization, phase = rng.uniform(0, 2 * np.pi, 3)
    event = Event(source, ra, np.arcsin(rng.uniform(-1, 1)), polarization, phase, distance=1000)
    return NetworkInjector(TRIANGLE, rate, duration=seconds).inject(event, snr, rng)


def time_both(injection: NetworkInjection) -> tuple[float, float]:
    """Return the seconds of an extraction with its waveforms, and of one PyCBC template."""
    strain = {name: SeriesStyle().series(each) for name, each in injection.strains.items()}
    ours = seconds_of(lambda: pycbc_dlwave.extract(strain, injection.merger_time).waveform)
    return ours, seconds_of(whole_template_job(injection.strains.values(), USUAL, LOW_HZ))


def speed(rates: list[int], events: int) -> None:
    """Print median warm times. The first event of each row is not counted."""
    print("| rate, Hz | network SNR | `extract`, s | PyCBC, s | templates |\n" + "|---" * 5 + "|")
    for rate in rates:
        for snr in (10, 30):
            injections = (inject(USUAL, snr, rate, FRAME_SECONDS, x) for x in range(events + 1))
            ours, theirs = np.median([time_both(each) for each in injections][1:], axis=0)
            print(f"| {rate} | {snr} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")


def write_frames(injection: NetworkInjection, folder: Path) -> list[Path]:
    """Write each detector's strain in frames of `FRAME_SECONDS`."""
    paths = []
    for name, strain in injection.strains.items():
        source = StrainSource.holding(strain)
        for start in np.arange(*strain.span, FRAME_SECONDS):
            part = source.read(Span(start, min(start + FRAME_SECONDS, strain.span.end)))
            paths.append(folder / f"{name[0]}-{name}_STRAIN-{start:.0f}-{part.duration:.0f}.gwf")
            write_frame(paths[-1], {f"{name}:STRAIN": part})
    return paths


def memory(folder: Path) -> None:
    """Run the executable on a two-hour signal in frames at 8192 Hz."""
    injection = inject(TWO_HOURS, 30, 8192, 4 * FRAME_SECONDS, seed=0)
    output = folder / "event.hdf"
    words = "--frame-files", *write_frames(injection, folder), "--output-file", output
    trigger = "--trigger-time", injection.merger_time
    seconds, peak = run_command("pycbc_dlwave_extract", *words, *trigger)
    results = pycbc_dlwave.read(output)
    print(
        f"{results.loudest.span.duration:.0f} s of waveform at SNR {results.snr:.1f}: "
        f"{seconds:.0f} s, {peak:.0f} MB at the peak, and a file of "
        f"{output.stat().st_size / 1e6 / len(results):.1f} MB a detector"
    )


def main() -> None:
    """Run one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "memory"])
    parser.add_argument("--rates", type=int, nargs="+", default=[4096, 8192])
    parser.add_argument("--events", type=int, default=3)
    options = parser.parse_args()
    if options.part == "speed":
        speed(options.rates, options.events)
    else:
        with tempfile.TemporaryDirectory() as name:
            memory(Path(name))


if __name__ == "__main__":
    main()
