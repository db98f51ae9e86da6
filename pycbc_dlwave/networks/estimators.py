"""The `posterior` preset: a flow, a point estimator and a Bayesian network on one summary."""

import keras

from pycbc_dlwave.networks.building import BuildOptions
from pycbc_dlwave.networks.dense import build_bayesian_perceptron, build_perceptron
from pycbc_dlwave.networks.flow import Flow
from pycbc_dlwave.networks.presets import SmallPreset

SEEN_COEFFICIENTS = 8
SUMMARY_PIECES = 32
N_FEATURES = SEEN_COEFFICIENTS + 2 + 3 * SUMMARY_PIECES
"""What `inference.features` makes: the leading coefficients; the chirp mass and the SNR; and the
real residual, the imaginary residual and the power in each piece of the frequency range."""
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


def build_estimators(preset: SmallPreset, options: BuildOptions) -> dict[str, keras.Model]:
    """Build the three networks, under the names of their methods."""
    return {
        "flow": Flow(N_FEATURES, N_AXES, preset.width, COUPLINGS, seeded=options.seeded),
        "point": build_perceptron(N_FEATURES, preset.width, DEPTH, N_TARGETS, "point", options),
        "bayesian": build_bayesian_perceptron(N_FEATURES, preset.width, DEPTH, N_TARGETS, options),
    }
