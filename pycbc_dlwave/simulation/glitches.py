"""Made-up glitches, to test the conditioning with.

The classifier trains on a model of its own, so that a test never shows it what it has learnt.
"""

import numpy as np

from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import log_uniform

GLITCH_KINDS = ("blip", "sine-gaussian", "scattering", "burst")

# Each glitch lies under a Gaussian. A width is that Gaussian's standard deviation.
TONE_HZ = (40, 400)
BLIP_CYCLES = (0.2, 0.6)
"""In one width. A blip is a sine-Gaussian of about one cycle in all."""
SINE_GAUSSIAN_CYCLES = (1, 15)
ARCH_SECONDS = (0.3, 1.5)
"""The width of an arch of scattered light."""
ARCH_TOP_HZ = (25, 50)
BURST_SECONDS = (0.02, 0.4)
"""The width of a burst of broadband noise."""
_ARCH_END = 1.5
"""An arch's frequency is a cosine, which is followed to this angle, just short of zero."""
_MAX_WIDTHS_SQUARED = 200
"""The Gaussian is held level from here on, since arithmetic on denormal numbers is slow."""


def glitch(
    simulator: Simulator, kind: str, centre: float, snr: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the strain of a glitch ``centre`` seconds into the simulator's segment."""
    times = np.arange(simulator.duration * simulator.sample_rate) / simulator.sample_rate - centre
    if kind == "scattering":
        width = log_uniform(rng, *ARCH_SECONDS)
        top = rng.uniform(*ARCH_TOP_HZ)
        # The frequency is top * cos(time / (2 * width)), and the phase its integral.
        angle = np.clip(times / (2 * width), -_ARCH_END, _ARCH_END)
        shape = np.sin(2 * np.pi * top * 2 * width * np.sin(angle))
    elif kind == "burst":
        width = log_uniform(rng, *BURST_SECONDS)
        shape = rng.standard_normal(len(times))
    else:
        frequency = log_uniform(rng, *TONE_HZ)
        is_blip = kind == "blip"
        cycles = rng.uniform(*BLIP_CYCLES) if is_blip else log_uniform(rng, *SINE_GAUSSIAN_CYCLES)
        width = cycles / frequency
        shape = np.cos(2 * np.pi * frequency * times + rng.uniform(0, 2 * np.pi))
    samples = shape * np.exp(-np.minimum((times / width) ** 2, _MAX_WIDTHS_SQUARED) / 2)
    return samples * snr / np.linalg.norm(simulator.whiten(samples))
