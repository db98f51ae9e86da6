"""What the inspiral bank covers: the hours in which a redshifted binary is below 22 Hz."""

from pycbc_dlwave.types.psd import FrequencyBand

INSPIRAL_EDGES = (5, 9, 12, 22)
"""Of its long bands, in Hz. They hold over half of the Einstein Telescope's squared SNR."""
INSPIRAL_BAND = FrequencyBand(INSPIRAL_EDGES[0], INSPIRAL_EDGES[-1])
INSPIRAL_SECONDS = 2048
"""It filters this much data, which holds a chirp mass of 2.4 from 5 Hz, and one of 1.4 from 7."""
LIGHTEST_INSPIRAL = 1.4
"""Chirp mass. A lighter source has little redshift, so it is near, and its last minute is loud."""
LOW_SPIN_PRIOR = 2
"""The index of the prior whose sources it covers."""
