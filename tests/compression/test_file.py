import shutil
from dataclasses import asdict, replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave import InputError, compress, decompress
from pycbc_dlwave.family.file import load_family, write_family

RELEASED = Path(__file__).parent.parent / "released"


@pytest.fixture(scope="module")
def set_file(make_bank, tmp_path_factory):
    """Large enough that its columns are stored in compressed chunks."""
    path = tmp_path_factory.mktemp("set") / "set.hdf"
    compress(make_bank(260, population="low-spin"), path, progress=False)
    return path


@pytest.fixture(scope="module")
def flipped():
    """The shipped family with one basis vector's sign flipped, as a rebuilt SVD may have it."""
    family = load_family()
    phases = family.phases.copy()
    phases[2] *= -1
    return replace(family, phases=phases)


def content(path):
    waveforms = decompress(path)
    return {
        "parameters": waveforms.parameters,
        "layout": waveforms.layout,
        "mismatches": waveforms.mismatches,
        "max_mismatch": waveforms.max_mismatch,
        "codec": asdict(waveforms.codec),
        "carriers": asdict(waveforms.packed_carriers),
        "envelopes": asdict(waveforms.packed_envelopes),
        "provenance": waveforms.provenance,
    }


def test_a_damaged_set_gives_the_same_content_or_an_error(set_file, survives_damage):
    survives_damage(set_file, content)


def test_a_damaged_set_of_results_gives_the_same_content_or_an_error(survives_damage, tmp_path):
    compress(RELEASED / "result-1.hdf", tmp_path / "set.hdf", progress=False)
    survives_damage(tmp_path / "set.hdf", content)


@pytest.mark.parametrize("version", [1, 2])
def test_a_set_is_refused_by_a_family_with_one_vector_flipped(version, flipped, program, tmp_path):
    path = RELEASED / f"waveform-set-{version}.hdf"
    waveforms = decompress(path)
    right, wrong = (
        replace(waveforms, family=family).template(1, 1 / 8, 4097).numpy() / 1e-20
        for family in (waveforms.family, flipped)
    )
    assert abs(np.vdot(right, wrong)) < 0.5 * np.vdot(right, right).real

    for read in (decompress, pycbc_dlwave.read):
        with pytest.raises(InputError, match="was made with the waveform family bns-v1:"):
            read(path, family=flipped)
    write_family(tmp_path / "family.hdf", flipped)
    arguments = "--input-files", path, "--family", tmp_path / "family.hdf", "--decompress"
    status, _, errors = program("compress", *arguments, "--output-file", tmp_path / "bank.hdf")
    assert (status, "was made with the waveform family" in errors) == (1, True)
    assert not (tmp_path / "bank.hdf").exists()


def test_a_set_on_another_family_decodes_with_that_family_alone(
    flipped, make_bank, psd, pycbc_mismatch, tmp_path
):
    columns = make_bank(3)
    compress(columns, tmp_path / "set.hdf", low_frequency_cutoff=30, family=flipped, progress=False)
    waveform = decompress(tmp_path / "set.hdf", flipped).template(2, psd.delta_f, len(psd))
    assert pycbc_mismatch(waveform, columns, 2, 30) < 1e-3
    with pytest.raises(InputError, match="was made with the waveform family"):
        decompress(tmp_path / "set.hdf")
    with pytest.raises(InputError, match="was made with the waveform family"):
        compress(pycbc_dlwave.read(RELEASED / "result-1.hdf"), family=flipped)


def test_writing_again_keeps_the_content_and_the_permissions(set_file, tmp_path):
    copy = tmp_path / "copy.hdf"
    copy.touch(0o640)
    decompress(set_file).write(copy)
    assert copy.stat().st_mode & 0o777 == 0o640
    np.testing.assert_equal(content(copy), content(set_file))


def test_a_bank_never_replaces_a_set(set_file):
    with pytest.raises(InputError, match="holds a waveform set"):
        decompress(set_file).write_bank(set_file)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [("codes/mismatches", 10**11, "100000000000 rows"), ("layout/f_lower", 7, "do not fit")],
)
def test_a_set_that_claims_the_wrong_size_is_refused(set_file, tmp_path, name, rows, message):
    path = shutil.copy(set_file, tmp_path)
    with h5py.File(path, "r+") as file:
        del file[name]
        file.create_dataset(name, (rows,), "u1", chunks=(7,))
    with pytest.raises(InputError, match=message):
        decompress(path)
