from dataclasses import replace

import numpy as np
import pytest

from pycbc_dlwave.simulation.family import build_family
from pycbc_dlwave.simulation.family_designs import BNS_V1
from pycbc_dlwave.simulation.population import Population
from pycbc_dlwave.types.grid import SubBand


@pytest.fixture(scope="session")
def toy_design():
    """A few heavy stars, with fewer vectors, priors and seconds than ours, on another grid."""
    *lower, highest = BNS_V1.grid.sub_bands
    lower[0] = SubBand(low=16, high=40, shift=10, rate=32, trail=8)
    return replace(
        BNS_V1,
        name="toy",
        duration=60.0,
        grid=replace(BNS_V1.grid, sub_bands=(*lower, highest)),
        populations=(
            Population(mass=(1.8, 2.0), spin=(-0.2, 0.2), tidal_deformability=(0, 500)),
            Population(mass=(1.8, 2.0), spin=(-0.05, 0.05), tidal_deformability=(0, 500)),
        ),
        max_mass_ratios=(2, 2),
        n_vectors=5,
        n_mass_bins=4,
        sources_per_population=300,
        n_members=50,
    )


@pytest.fixture(scope="session")
def toy(toy_design):
    return build_family(toy_design, np.random.default_rng(0))
