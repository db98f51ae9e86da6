"""Made-up glitches, to test the conditioning with."""

import numpy as np

from pycbc_dlwave.simulation.injection import Simulator

GLITCH_KINDS = ("blip", "sine-gaussian", "scattering", "burst")


def glitch(
    simulator: Simulator, kind: str, centre: float, snr: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the strain of a glitch ``centre`` seconds into the simulator's stretch."""
    t = np.arange(simulator.duration * simulator.sample_rate) / simulator.sample_rate - centre

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    if kind == "scattering":  # An arch of a few seconds at low frequency.
        width, top = log_uniform(0.3, 1.5), rng.uniform(25, 50)
        phase = 2 * np.pi * top * 2 * width * np.sin(np.clip(t / (2 * width), -1.5, 1.5))
        shape = np.sin(phase)
    elif kind == "burst":  # Broadband noise, up to a second long.
        width, shape = log_uniform(0.02, 0.4), rng.standard_normal(len(t))
    else:  # A blip is a sine-Gaussian of about one cycle.
        frequency = log_uniform(40, 400)
        cycles = rng.uniform(0.2, 0.6) if kind == "blip" else log_uniform(1, 15)
        width, shape = cycles / frequency, np.cos(2 * np.pi * frequency * t + rng.uniform(0, 7))
    samples = shape * np.exp(-0.5 * np.minimum((t / width) ** 2, 200))
    return samples * snr / np.linalg.norm(simulator.whiten(samples))
