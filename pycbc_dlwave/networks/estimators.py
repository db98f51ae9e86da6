"""The `posterior` preset: a point estimator and a Bayesian network on one summary."""

import keras

from pycbc_dlwave.networks.building import BuildOptions
from pycbc_dlwave.networks.dense import build_bayesian_perceptron, build_perceptron
from pycbc_dlwave.networks.presets import SmallPreset

SEEN_COEFFICIENTS = 8
SUMMARY_PIECES = 32
N_FEATURES = SEEN_COEFFICIENTS + 2 + 3 * SUMMARY_PIECES
"""What `inference.features` makes: the leading coefficients; the chirp mass and the SNR; and the
real residual, the imaginary residual and the power in each piece of the frequency range."""
N_AXES = 5
"""Mass ratio; the spins' sum and the rest of them; the same for the tides."""
FIRST_VARIANT_OUTPUTS = N_AXES + 3
"""Models of the unnamed first variant also give a chirp mass, a merger time and an amplitude."""
DEPTH = 3


def build_estimators(preset: SmallPreset, options: BuildOptions) -> dict[str, keras.Model]:
    """Build the two networks, under the names of their methods."""
    outputs = N_AXES if preset.variant else FIRST_VARIANT_OUTPUTS
    return {
        "point": build_perceptron(N_FEATURES, preset.width, DEPTH, outputs, "point", options),
        "bayesian": build_bayesian_perceptron(N_FEATURES, preset.width, DEPTH, outputs, options),
    }
