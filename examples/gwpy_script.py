"""Extract a waveform from a gwpy series, and plot it with gwpy."""

import numpy as np
from gwpy.plot import Plot
from gwpy.timeseries import TimeSeries

import pycbc_dlwave
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Source

# Stand-in data. For your own, use TimeSeries.read or TimeSeries.fetch_open_data.
simulator = Simulator(model_curve(EINSTEIN_TELESCOPE))
samples = simulator.signal(Source(1.4, 1.35, lambda1=400, lambda2=450), merger=116.0, snr=60)
samples += simulator.noise(np.random.default_rng(0))
strain = TimeSeries(samples, t0=1400000000, sample_rate=4096, channel="E1:STRAIN", unit="strain")

result = pycbc_dlwave.extract(strain, trigger_time=1400000116.4)
print(result)
assert result.detected

last_second = result.merger_time - 1, result.merger_time + 0.05
plot = Plot(result.waveform, result.waveform.crop(*last_second), separate=True, figsize=(10, 5))
for axes in plot.axes:
    axes.set_xscale("seconds", epoch=round(result.merger_time))
    axes.set_ylabel("Strain")
plot.tight_layout()
plot.savefig("gwpy_script.png", dpi=80)
