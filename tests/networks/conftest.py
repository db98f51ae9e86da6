import numpy as np
import pytest

from pycbc_dlwave.common.backend import compiled, untraced
from pycbc_dlwave.networks.estimators import N_AXES, N_FEATURES


@pytest.fixture(scope="session")
def run_network():
    """Return a network's output for seeded random inputs."""

    def run(network):
        if network.name == "flow":
            shapes = [(N_FEATURES,), (N_AXES,)]
        else:
            shapes = [each.shape[1:] for each in network.inputs]
        rng = np.random.default_rng(1)
        inputs = [abs(rng.standard_normal((2, *shape))).astype("float32") for shape in shapes]
        with untraced():
            return compiled(lambda x: network(x, training=False))(
                inputs if len(inputs) > 1 else inputs[0]
            )

    return run
