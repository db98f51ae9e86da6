#!/usr/bin/env bash
# From mock frames of the Einstein Telescope to a catalogue, cleaned frames and a posterior.
# Usage: telescope_day.sh [SECONDS]
set -euo pipefail

pycbc_dlwave_mock_data --output-dir mock --duration "${1:-2048}" --seed 2
pycbc_dlwave_scan --frame-files mock/*.gwf --output-file triggers.hdf --plot-file triggers.png
pycbc_dlwave_subtract --frame-files mock/*.gwf --trigger-file triggers.hdf --output-dir cleaned

loudest=$(python -c "
import pycbc_dlwave
events = pycbc_dlwave.read('cleaned/catalogue.hdf').events
print(events['time'][events['snr'].argmax()])
")
pycbc_dlwave_estimate --frame-files mock/*.gwf --trigger-time "$loudest" --prior et \
    --output-file posterior.hdf --sky-map-file sky.fits --plot-file corner.png
