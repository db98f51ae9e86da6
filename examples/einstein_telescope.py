"""Use the waveform from one Einstein Telescope detector as the template for the other two."""

import numpy as np
from matplotlib import pyplot as plt
from pycbc.detector import Detector
from pycbc.noise import noise_from_psd
from pycbc.psd import EinsteinTelescopeP1600143
from pycbc.waveform import get_td_waveform

import pycbc_dlwave

START, MERGER, RATE = 1200000000, 1200000116, 4096
SKY = {"ra": 1.0, "dec": 0.4, "polarization": 0.3}

binary = {"mass1": 1.6, "mass2": 1.4, "lambda1": 200, "lambda2": 400, "distance": 500}
plus, cross = get_td_waveform(approximant="TaylorF2", delta_t=1 / RATE, f_lower=22, **binary)
plus.start_time += MERGER
cross.start_time += MERGER
psd = EinsteinTelescopeP1600143(8 * RATE + 1, 1 / 16, 10)

strain = {}
for seed, name in enumerate(("E1", "E2", "E3"), 1):
    noise = noise_from_psd(128 * RATE, 1 / RATE, psd, seed=seed)
    noise.start_time = START
    strain[name] = noise.inject(Detector(name).project_wave(plus, cross, *SKY.values()))

result = pycbc_dlwave.extract(strain["E1"], MERGER)
print("E1:", result)

figure, axes = plt.subplots(figsize=(8, 3.5), layout="constrained")
for name in ("E2", "E3"):
    snr = abs(result.matched_filter(strain[name]))
    snr = snr.time_slice(result.merger_time - 0.05, result.merger_time + 0.05)
    delay = 1000 * (snr.sample_times.numpy() - result.merger_time)
    print(f"{name}: SNR {snr.max():.1f}, {delay[np.argmax(snr.numpy())]:+.1f} ms from E1")
    assert snr.max() > 8
    axes.plot(delay, snr.numpy(), label=name)
axes.set(xlabel="Time from the merger in E1 (ms)", ylabel="SNR with E1's template")
axes.legend()
figure.savefig("einstein_telescope.png", dpi=90)
