from dataclasses import dataclass

import numpy as np
import pytest

from pycbc_dlwave import estimate, extract
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import (
    DESIGN_CURVES,
    NetworkInjection,
    NetworkInjector,
    design_curves,
)
from pycbc_dlwave.simulation.population import Source

STARS = Source(1.6, 1.4, 0.03, -0.01, 250, 600, inclination=0.7, approximant=DEFAULT_APPROXIMANT)


@dataclass(frozen=True)
class Merger:
    """An injection in a network."""

    injection: NetworkInjection

    @property
    def series(self):
        return {name: SeriesStyle().series(x) for name, x in self.injection.strains.items()}

    @property
    def truth(self):
        event = self.injection.event
        source = event.source
        extra = {"mchirp": source.chirp_mass, "tc": self.injection.merger_time}
        return vars(source) | vars(event) | extra

    def extract(self, **options):
        curves = {name: DESIGN_CURVES[name] for name in self.injection.strains}
        return extract(self.series, self.injection.merger_time + 0.3, curves, **options)

    def missed_by(self, posterior, *names):
        intervals = {name: posterior.interval(name, 0.998) for name in names}
        return [x for x, (low, high) in intervals.items() if not low <= self.truth[x] <= high]


@pytest.fixture(scope="session")
def make_merger():
    def make(source=STARS, snr=30, detectors=("H1", "L1", "V1"), duration=128, **injector):
        injector = NetworkInjector(design_curves(detectors), duration=duration, **injector)
        event = Event(source, ra=4.0, dec=-0.5, polarization=0.7, coa_phase=1.0)
        return Merger(injector.inject(event, snr, np.random.default_rng(15)))

    return make


@pytest.fixture(scope="session")
def merger(make_merger):
    return make_merger()


@pytest.fixture(scope="session")
def results(merger):
    return merger.extract(low_frequency_cutoff=25)


@pytest.fixture(scope="session")
def posterior(results):
    return estimate(results, prior="low-spin")


@pytest.fixture(params=["flow", "bayesian", "point"])
def method(request):
    return request.param
