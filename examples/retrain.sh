#!/usr/bin/env bash
# Train the aligned networks on for another noise curve, and score them beside the shipped ones.
# Then give --model kagra.hdf to pycbc_dlwave_extract.
# Usage: retrain.sh [MINUTES [SOURCES]]
set -euo pipefail

pycbc_dlwave_make_dataset --psd-model KAGRADesignSensitivityT1600593 --spin-range -0.4 0.4 \
    --family bns-v2 --sources 5000 --output-file kagra-dataset.hdf

pycbc_dlwave_train --initial-model aligned --dataset-file kagra-dataset.hdf \
    --minutes "${1:-5}" --output-file kagra.hdf --plot-file kagra-loss.png

pycbc_dlwave_evaluate --model aligned kagra.hdf --dataset-file kagra-dataset.hdf \
    --snr 20 --sources "${2:-50}"
