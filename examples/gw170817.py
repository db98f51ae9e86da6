"""Extract GW170817 from a GWOSC file: python gw170817.py H1_FILE [L1_FILE]."""

import sys

import numpy as np

import pycbc_dlwave

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)

result = pycbc_dlwave.extract(sys.argv[1], trigger_time=1187008882.4)
print(result, *result.notes, result.fit(), sep="\n")
result.plot("gw170817.png")

for other in sys.argv[2:]:
    snr = abs(result.matched_filter(other))
    delay = float(snr.sample_times[int(np.argmax(snr.numpy()))]) - result.merger_time
    print(f"in the other detector: SNR {snr.max():.1f}, {1000 * delay:+.1f} ms")
