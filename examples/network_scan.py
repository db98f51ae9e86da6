"""Scan three detectors, extract what they found in each, and estimate its parameters."""

import numpy as np

import pycbc_dlwave
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Source

# Two signals that overlap, each too quiet for one of the detectors alone.
SIGNALS = {
    (Source(1.4, 1.3, lambda1=400, lambda2=500), 200.3): {"E1": 25, "E2": 14, "E3": 5},
    (Source(1.9, 1.5, lambda1=50, lambda2=300), 203.8): {"E1": 6, "E2": 12, "E3": 16},
}

simulator, rng = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, 256), np.random.default_rng(0)
strain = {}
for detector in ("E1", "E2", "E3"):
    signals = sum(simulator.signal(*signal, snrs[detector]) for signal, snrs in SIGNALS.items())
    strain[detector] = SeriesStyle().series(simulator.strain(simulator.noise(rng) + signals))

triggers = pycbc_dlwave.scan(strain, output="network.hdf")
print(triggers)
results = {
    detector: pycbc_dlwave.extract_many(series, triggers, channel=f"{detector}:STRAIN")
    for detector, series in strain.items()
}
for detector, events in results.items():
    print(*(f"{detector}: {event}" for event in events), sep="\n")
print(pycbc_dlwave.estimate(results["E1"][0], prior="low-spin"))
print(pycbc_dlwave.compress(results["E1"] + results["E2"] + results["E3"], "waveforms.hdf"))
