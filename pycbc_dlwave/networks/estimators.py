"""The `posterior` preset: a flow, a point estimator and a Bayesian network on one summary."""

import keras

from pycbc_dlwave.networks.dense import bayesian_perceptron, perceptron
from pycbc_dlwave.networks.flow import Flow
from pycbc_dlwave.networks.presets import SmallPreset

N_FEATURES = 106
N_AXES = 5
"""Mass ratio; the spins' sum and the rest of them; the same for the tides."""
N_TARGETS = N_AXES + 3
"""Those, and the chirp mass, merger time and amplitude."""
DEPTH = 3
COUPLINGS = (
    ("affine", (1,)),
    ("affine", (3,)),
    ("affine", (0, 2)),
    ("spline", (1, 3, 4)),
    ("spline", (0,)),
    ("spline", (2, 3)),
    ("spline", (0, 1, 4)),
)
"""From the parameters to the noise. The first two flatten the sheets that the data pin down."""


def build_estimators(preset: SmallPreset) -> dict[str, keras.Model]:
    """Build the three networks, under the names of their methods."""
    return {
        "flow": Flow(N_FEATURES, N_AXES, preset.width, COUPLINGS),
        "point": perceptron(N_FEATURES, preset.width, DEPTH, N_TARGETS, "point"),
        "bayesian": bayesian_perceptron(N_FEATURES, preset.width, DEPTH, N_TARGETS),
    }
