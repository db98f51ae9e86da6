"""Write an Einstein Telescope frame with a merger in it, extract the waveform, and score it."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pycbc_dlwave.cli.program import MAX_SNR, load_keras, new_parser, random_seed, run, within

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.network_result import Extractions
    from pycbc_dlwave.extraction.result import Extraction
    from pycbc_dlwave.types.strain import Strain

CHANNEL = "E1:STRAIN"
MERGER_SECONDS = 116.3
NETWORK_MASSES = (3.1, 2.7)
"""Stars of about 1.5 solar masses at a redshift of 0.9, which last half an hour from 5 Hz."""


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("demo", __doc__)
    add = parser.add_argument
    add(
        "--output-dir",
        type=Path,
        default=Path("dlwave-demo"),
        help="gets the frames, the result and its plot; default: %(default)s",
    )
    add(
        "--snr",
        type=within(0.0, MAX_SNR),
        default=40.0,
        help="of the injection; default: %(default)g",
    )
    add("--seed", type=random_seed, default=0, help="of the noise; default: %(default)s")
    add(
        "--detectors",
        nargs="+",
        metavar="IFO",
        help="such as E1 E2 E3: show a whole signal in this network; the SNR is the network's",
    )
    return parser


def _demo(options: argparse.Namespace) -> None:
    load_keras()
    if options.detectors:
        _demo_network(options)
    else:
        _demo_one_detector(options)


def _demo_one_detector(options: argparse.Namespace) -> None:
    import numpy as np

    from pycbc_dlwave import extract
    from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
    from pycbc_dlwave.simulation.injection import Simulator
    from pycbc_dlwave.simulation.population import Source

    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE))
    source = Source(mass1=1.45, mass2=1.3, spin1z=0.02, lambda1=300, lambda2=500)
    signal = simulator.signal(source, MERGER_SECONDS, options.snr)
    strain = simulator.strain(signal + simulator.noise(np.random.default_rng(options.seed)))

    frame = _write_frame(options.output_dir, CHANNEL, strain)
    _print_injection(strain.start_time + MERGER_SECONDS, source.chirp_mass, options.snr)
    result = extract(frame)
    overlap = simulator.scores([result.series["waveform"]], signal, MERGER_SECONDS)[0].overlap
    _report(options.output_dir, result, overlap, [frame])


def _demo_network(options: argparse.Namespace) -> None:
    import numpy as np

    from pycbc_dlwave import extract
    from pycbc_dlwave.evaluation.network import waveforms_of
    from pycbc_dlwave.simulation.events import Event
    from pycbc_dlwave.simulation.injector import NetworkInjector, design_curves
    from pycbc_dlwave.simulation.population import Source

    source = Source(*NETWORK_MASSES, spin1z=0.02, lambda1=300, lambda2=500, inclination=0.6)
    event = Event(source, ra=4.0, dec=0.7, polarization=0.3)
    injector = NetworkInjector(design_curves(options.detectors))
    injection = injector.inject(event, options.snr, np.random.default_rng(options.seed))

    frames = {
        detector: _write_frame(options.output_dir, f"{detector}:STRAIN", strain)
        for detector, strain in injection.strains.items()
    }
    arrival = injection.arrival_time(options.detectors[0])
    _print_injection(arrival, source.chirp_mass, options.snr)
    results = extract(frames, trigger_time=round(injection.merger_time))
    overlap = injection.simulator.overlap(waveforms_of(results), injection.signals).overlap
    _report(options.output_dir, results, overlap, list(frames.values()))


def _write_frame(folder: Path, channel: str, strain: "Strain") -> Path:
    from pycbc_dlwave.io.frames import write_frame
    from pycbc_dlwave.types.strain import detector_of

    folder.mkdir(parents=True, exist_ok=True)
    detector = detector_of(channel)
    frame = (
        folder / f"{detector[0]}-{detector}_DEMO-{strain.start_time:.0f}-{strain.duration:.0f}.gwf"
    )
    write_frame(frame, {channel: strain})
    return frame


def _print_injection(merger_time: float, chirp_mass: float, snr: float) -> None:
    print(f"injected: merger at GPS {merger_time:.4f}, chirp mass {chirp_mass:.4f}, SNR {snr:.1f}")


def _report(
    folder: Path, result: "Extraction | Extractions", overlap: float, frames: Sequence[Path]
) -> None:
    output = folder / "event.hdf"
    plot = folder / "event.png"
    result.write(output)
    result.plot(plot)
    print(result)
    print(f"overlap with the injection: {overlap:.4f}")
    for frame in frames:
        print(f"frame: {frame}")
    print(f"result: {output}\nplot: {plot}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_demo``."""
    return run(make_parser(), _demo, arguments)
