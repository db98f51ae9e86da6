import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from pycbc import DYN_RANGE_FAC
from pycbc.waveform import FilterBank

import pycbc_dlwave

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2])
def test_pycbc_reads_a_released_bank_as_the_waveform_that_it_was_made_from(
    version, program, tmp_path
):
    released = HERE / f"bank-{version}.hdf"
    path = released
    if version == 1:  # From 2.12 on, PyCBC reads no compressed bank that was made before it.
        path = tmp_path / "upgraded.hdf"
        assert (
            program("export", "--upgrade", "--input-files", released, "--output-file", path)[0] == 0
        )
    result = pycbc_dlwave.read(HERE / "result-1.hdf")
    length = 16 * 1024 + 1
    bank = FilterBank(str(path), length, 1 / 16, np.complex128, low_frequency_cutoff=20)
    expected = result.template(1 / 16, length).numpy() * result.effective_distance * DYN_RANGE_FAC
    assert np.linalg.norm(bank[0].numpy() - expected) < 1e-2 * np.linalg.norm(expected)
    with h5py.File(path) as file, h5py.File(released) as original:
        assert original.attrs["format_version"] == version
        assert file["template_hash"][()] == original["template_hash"][()]
        (origin,) = json.loads(file["provenance"][()])["templates"]
    assert origin["merger_time"] == result.merger_time
    with pytest.raises(pycbc_dlwave.InputError, match="is a bank of stored waveforms"):
        pycbc_dlwave.compress(released)
