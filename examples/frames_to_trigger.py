"""From one detector's frame to a trigger of stock pycbc_inspiral in another's."""

import shlex
import subprocess

import h5py
import numpy as np
from matplotlib import pyplot as plt

from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Source

MERGER = 200.25


def run(command: str) -> str:
    """Show a command, run it, and return what it prints."""
    words = shlex.split(command)
    print("$", shlex.join(words))
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


# Stand-in frames, with the same signal in independent noise.
simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), duration=288)
signal = simulator.signal(Source(1.4, 1.3, lambda1=400, lambda2=500), MERGER, snr=40)
for seed, detector in enumerate(("E1", "E2")):
    strain = simulator.strain(signal + simulator.noise(np.random.default_rng(seed)))
    write_frame(f"E-{detector}_DEMO-1400000000-288.gwf", {f"{detector}:STRAIN": strain})

run("pycbc_dlwave_extract --frame-files E-E1_DEMO-1400000000-288.gwf --output-file event.hdf")
options = run("pycbc_dlwave_export --input-files event.hdf --output-file bank.hdf").splitlines()[-1]
run(f"""pycbc_inspiral {options}
    --frame-files E-E2_DEMO-1400000000-288.gwf --channel-name E2:STRAIN
    --gps-start-time 1400000016 --gps-end-time 1400000272 --pad-data 8
    --psd-estimation median --psd-segment-length 16 --psd-segment-stride 8
    --snr-threshold 4 --cluster-window 1 --cluster-function symmetric --chisq-bins 16
    --output triggers.hdf""")

with h5py.File("triggers.hdf") as file:
    times, snrs = file["E2/end_time"][()] - simulator.start_time, file["E2/snr"][()]
print(
    f"loudest trigger: SNR {snrs.max():.1f} at {times[snrs.argmax()]:.4f} s; injected at {MERGER}"
)
assert abs(times[snrs.argmax()] - MERGER) < 0.002

figure, axes = plt.subplots(figsize=(8, 3.5), layout="constrained")
axes.axvline(MERGER, color="0.7", label="injection")
axes.plot(times, snrs, "o", label="pycbc_inspiral's triggers in E2")
axes.set(xlabel="Time from GPS 1400000000 (s)", ylabel="SNR")
axes.legend()
figure.savefig("frames_to_trigger.png", dpi=90)
