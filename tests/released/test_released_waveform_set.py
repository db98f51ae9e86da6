from pathlib import Path

import numpy as np
import pytest
from pycbc.waveform import get_fd_waveform

import pycbc_dlwave

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_waveform_set_still_decodes_to_its_templates(version):
    waveforms = pycbc_dlwave.read(HERE / f"waveform-set-{version}.hdf")
    assert (len(waveforms), waveforms.codec_name, waveforms.max_mismatch) == (3, "svd", 1e-3)
    assert waveforms.provenance["psd"] == "EinsteinTelescopeP1600143"
    stars = {name: column[1] for name, column in waveforms.parameters.items()}
    assert stars == {"mass1": 1.9, "mass2": 1.1, "spin1z": 0.4}

    decoded = waveforms.template(1, 1 / 8, 4097).numpy()
    true, _ = get_fd_waveform(
        approximant="IMRPhenomD_NRTidal", delta_f=1 / 8, f_lower=20, f_ref=20, **stars
    )
    band = slice(30 * 8, 300 * 8)
    error = decoded[band] - true.numpy()[band]
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(true.numpy()[band])
