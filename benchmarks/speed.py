"""Time pycbc_dlwave beside its peers on fresh events, with peak memory and overlap (Linux)."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from measuring import run_command
from peers import optimised_waveform, template_job
from scipy import fft

from pycbc_dlwave import compress, estimate, export, extract, extract_many
from pycbc_dlwave.detection.joint import find_joint_events
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.extraction.reconstruction.steps import denoise, split_bands, stitch
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.networks.presets import PRESETS
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import POPULATIONS, Source
from pycbc_dlwave.types.strain import Strain, StrainSource

SNR = 30


@dataclass(frozen=True)
class Event:
    """An injection of the low-spin population, which PyCBC's optimiser can reach."""

    simulator: Simulator
    source: Source
    merger: float
    signal: np.ndarray
    strain: Strain

    @classmethod
    def draw(cls, rng: np.random.Generator, rate: int = 4096, seconds: int = 128) -> "Event":
        """Draw a source and noise."""
        simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), rate, seconds)
        source, merger = POPULATIONS["low-spin"].draw(rng), seconds - 12 + rng.uniform(-1, 1)
        signal = simulator.signal(source, merger, SNR, rng.uniform(0, 2 * np.pi))
        return cls(
            simulator, source, merger, signal, simulator.strain(signal + simulator.noise(rng))
        )

    @property
    def trigger(self) -> int:
        """The merger's GPS time, to the second."""
        return round(self.strain.start_time + self.merger)

    def overlap(self, waveform: Strain) -> float:
        """Score a waveform."""
        return self.simulator.scores([waveform], self.signal, self.merger)[0].overlap

    def write(self, path: Path, seconds: int, rng: np.random.Generator) -> Path:
        """Write the event at the end of a PyCBC HDF5 file that long."""
        size, rate = len(self.signal), self.strain.sample_rate
        with h5py.File(path, "w") as file:
            data = file.create_dataset("data", (seconds * rate,), float)
            data.attrs.update(start_time=self.strain.span.end - seconds, delta_t=1 / rate)
            # The simulator's noise is periodic, so copies of it join without a step.
            noise = self.simulator.noise(rng)
            for first in range(0, seconds * rate, size):
                data[first : first + size] = noise
            data[-size:] = noise + self.signal
        return path


class Table:
    """Prints rows of time, time in PyCBC templates, peak memory and overlap."""

    def __init__(self) -> None:
        self.template_seconds = np.nan
        print("| work | seconds | templates | peak MB | overlap |\n|---|---|---|---|---|")

    def row(
        self, name: str, seconds: float, megabytes: float | None, overlap: float | None = None
    ) -> None:
        """Print one row."""
        score = "" if overlap is None else f"{overlap:.4f}"
        memory = "" if megabytes is None else f"{megabytes:.0f}"
        ratio = seconds / self.template_seconds
        print(f"| {name} | {seconds:.3f} | {ratio:.1f} | {memory} | {score} |", flush=True)

    def time(
        self,
        name: str,
        job: Callable[[Any], Any],
        events: list[Any],
        score: Callable[[Any, Any], float] | None = None,
        *,
        warm: bool = True,
        each: int = 1,
    ) -> None:
        """Time a job on each event, and print the medians."""
        if warm:
            job(events[0])
        times, overlaps = [], []
        for event in events:
            began = time.perf_counter()
            output = job(event)
            times.append((time.perf_counter() - began) / each)
            overlaps.append(score(event, output) if score else np.nan)
        if np.isnan(self.template_seconds):
            self.template_seconds = float(np.median(times))
        self.row(name, float(np.median(times)), None, float(np.median(overlaps)) if score else None)

    def commands(self, commands: dict[str, tuple[object, ...]], repeats: int = 1) -> None:
        """Time new processes. They take turns, so that a machine's drift affects them alike."""
        rounds = [[run_command(*words) for words in commands.values()] for _ in range(repeats)]
        for name, (seconds, peak) in zip(commands, np.median(rounds, axis=0), strict=True):
            self.row(name, seconds, peak)


def waveform(event: Event, strain: Any = None, *, trigger: bool = True, **options: Any) -> Strain:
    """Extract a waveform as a user does, and read it."""
    strain = SeriesStyle().series(event.strain) if strain is None else strain
    series = extract(strain, event.trigger if trigger else None, **options).waveform
    return Strain(series.numpy(), round(series.sample_rate), float(series.start_time))


def python(table: Table, events: list[Event], folder: Path) -> None:
    """Time each Python feature on 128 s at 4096 Hz."""
    table.time("`extract`, trigger time", waveform, events, Event.overlap)
    table.time(
        "`extract`, no trigger time", lambda e: waveform(e, trigger=False), events, Event.overlap
    )
    table.time(
        "floor: one transform each way", lambda e: fft.irfft(fft.rfft(e.strain.samples)), events
    )

    def many(count: int) -> None:
        chosen = [events[index % len(events)] for index in range(count)]
        sources, times = (
            [StrainSource.holding(e.strain) for e in chosen],
            [e.trigger for e in chosen],
        )
        for result in extract_many(sources, times, EINSTEIN_TELESCOPE, progress=False):
            result.series["waveform"]

    many(8)
    for count in (20, 200):
        table.time(f"`extract_many`, {count} events, each", many, [count], warm=False, each=count)
    results = [extract(StrainSource.holding(e.strain), e.trigger) for e in events[:5]]
    other = SeriesStyle().series(events[-1].strain)
    table.time("`fit`", lambda result: result.fit(), results, warm=False)
    table.time("`write`", lambda result: result.write(folder / "event.hdf"), results, warm=False)
    table.time("`matched_filter`", lambda result: result.matched_filter(other), results)
    table.time(
        "`export`, one template", lambda result: export(result, folder / "bank.hdf"), results
    )
    for method in ("flow", "bayesian", "point"):
        table.time(
            f"`estimate`, {method}, from a result",
            lambda r, m=method: estimate(r, method=m),
            results,
        )
    table.time(
        "`compress`, each result",
        lambda every: compress(every, progress=False),
        [results],
        warm=False,
        each=len(results),
    )
    table.time("`plot`", lambda result: result.plot(folder / "event.png"), results[:2])


def sizes(table: Table, rng: np.random.Generator, folder: Path) -> None:
    """Time files of other lengths and rates."""
    for seconds, rate in ((32, 2048), (128, 16384), (4096, 4096)):
        event = Event.draw(rng, rate, min(seconds, 128))
        path = event.write(folder / "strain.hdf", seconds, rng)
        name = f"{seconds} s at {rate} Hz"
        table.time(f"{name}, trigger time", partial(waveform, strain=path), [event] * 3)
        search = partial(waveform, strain=path, trigger=False)
        table.time(f"{name}, no trigger time", search, [event], warm=seconds <= 128)


def executables(table: Table, event: Event, folder: Path) -> None:
    """Time cold processes. Each further trigger costs the slope from few of them to many."""
    frame = folder / "E-E1_T-1400000000-128.gwf"
    write_frame(frame, {"E1:STRAIN": event.strain})
    executable = "pycbc_dlwave_extract", "--frame-files", frame
    one = *executable, "--output-file", folder / "event.hdf"
    starts = {
        "importing Keras alone": (sys.executable, "-c", "import keras"),
        "`pycbc_dlwave_extract`": (*one, "--trigger-time", event.trigger),
        "the same, with no trigger time": one,
        "`--help`": ("pycbc_dlwave_extract", "--help"),
    }
    table.commands(starts, repeats=7)
    for count in (20, 200):
        times = (event.trigger + np.linspace(-0.1, 0.1, count)).tolist()
        many = "--output-dir", folder / str(count), "--trigger-times", *times
        table.commands({f"the executable, {count} triggers": (*executable, *many)})
        call = f"import pycbc_dlwave\nfor result in pycbc_dlwave.extract_many(r'{frame}', {times}):"
        script = sys.executable, "-c", f"{call} result.series['waveform']"
        table.commands({f"a script that makes each waveform, {count} triggers": script})


def presets(table: Table, events: list[Event]) -> None:
    """Time the bank-free presets. `paper` has random weights, which cost what trained ones do."""
    table.time("`extract`, `blind`", lambda e: waveform(e, model="blind"), events, Event.overlap)
    settings = make_settings("")
    model = Model.untrained(PRESETS["paper"], settings.family)

    def paper(event: Event) -> Strain:
        source = StrainSource.holding(event.strain)
        signal = find_joint_events({"": source}, event.trigger, {"": settings})[0].signal
        bands = denoise(model, split_bands(model, signal), signal.match.snr)
        return stitch(model, signal, bands).waveform()

    table.time("the same steps, `paper`", paper, events[:1])


def main() -> None:
    """Run the sections that are asked for."""
    sections = ["python", "sizes", "executables", "optimiser", "presets"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=sections, default=sections)
    parser.add_argument("--optimised-events", type=int, default=3, help="each takes minutes")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    events = [Event.draw(rng) for _ in range(10)]
    print(f"{keras.backend.backend()} backend, {len(os.sched_getaffinity(0))} cores, SNR {SNR}\n")
    table = Table()
    jobs = [template_job(event.strain, event.source) for event in events]
    table.time("one PyCBC template, generated and filtered", lambda job: job(), jobs)
    del jobs
    with tempfile.TemporaryDirectory() as name:
        if "python" in options.sections:
            python(table, events, Path(name))
        if "sizes" in options.sections:
            sizes(table, rng, Path(name))
        if "executables" in options.sections:
            executables(table, events[0], Path(name))
    if "optimiser" in options.sections:
        few = events[: options.optimised_events]
        table.time(f"`extract`, on the next row's {len(few)} events", waveform, few, Event.overlap)
        table.time(
            "PyCBC's optimiser",
            lambda e: optimised_waveform(e.strain, e.source, e.merger),
            few,
            Event.overlap,
            warm=False,
        )
    if "presets" in options.sections:
        presets(table, events)


if __name__ == "__main__":
    main()
