"""Write an Einstein Telescope frame with a merger in it, extract the waveform, and score it."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli.program import MAX_SNR, new_parser, random_seed, run, within

CHANNEL = "E1:STRAIN"
MERGER_SECONDS = 116.3


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("demo", __doc__)
    add = parser.add_argument
    add("--output-dir", type=Path, default=Path("dlwave-demo"), help="default: %(default)s")
    add(
        "--snr",
        type=within(0.0, MAX_SNR),
        default=40.0,
        help="of the injection; default: %(default)g",
    )
    add("--seed", type=random_seed, default=0, help="of the noise; default: %(default)s")
    return parser


def _demo(options: argparse.Namespace) -> None:
    import numpy as np

    from pycbc_dlwave import extract
    from pycbc_dlwave.io.frames import write_frame
    from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
    from pycbc_dlwave.simulation.injection import Simulator
    from pycbc_dlwave.simulation.population import Source

    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE))
    source = Source(mass1=1.45, mass2=1.3, spin1z=0.02, lambda1=300, lambda2=500)
    signal = simulator.signal(source, MERGER_SECONDS, options.snr)
    strain = simulator.strain(signal + simulator.noise(np.random.default_rng(options.seed)))

    options.output_dir.mkdir(parents=True, exist_ok=True)
    frame = options.output_dir / f"E-E1_DEMO-{strain.start_time:.0f}-{strain.duration:.0f}.gwf"
    output = options.output_dir / "event.hdf"
    plot = options.output_dir / "event.png"
    write_frame(frame, {CHANNEL: strain})
    print(
        f"injected: merger at GPS {strain.start_time + MERGER_SECONDS:.4f}, "
        f"chirp mass {source.chirp_mass:.4f}, SNR {options.snr:.1f}"
    )

    result = extract(frame)
    result.write(output)
    result.plot(plot)
    print(result)
    overlap = simulator.scores([result.series["waveform"]], signal, MERGER_SECONDS)[0].overlap
    print(f"overlap with the injection: {overlap:.4f}")
    print(f"frame: {frame}\nresult: {output}\nplot: {plot}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_demo``."""
    return run(_parser(), _demo, arguments)
