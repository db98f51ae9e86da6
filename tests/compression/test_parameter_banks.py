import gzip

import h5py
import numpy as np
import pytest
from igwn_ligolw import ligolw, lsctables, utils
from pycbc.io.ligolw import return_empty_sngl

from pycbc_dlwave import InputError, compress, decompress


def write_xml_bank(path, columns):
    table = lsctables.SnglInspiralTable.new()
    for values in zip(*columns.values(), strict=True):
        row = return_empty_sngl()
        for name, value in zip(columns, values, strict=True):
            setattr(row, name, value)
        table.append(row)
    document = ligolw.Document()
    document.appendChild(ligolw.LIGO_LW()).appendChild(table)
    utils.write_filename(document, str(path))


@pytest.mark.parametrize("name", ["bank.xml", "bank.xml.gz"])
def test_an_xml_bank_gives_its_templates_from_their_own_lowest_frequencies(
    name, psd, pycbc_mismatch, tmp_path
):
    # XML holds float32, in which these are exact.
    stars = {"mass1": [1.5, 2.0], "mass2": [1.25, 1.125], "spin1z": [0.25, -0.5]}
    write_xml_bank(tmp_path / name, stars | {"alpha6": [30, 40]})
    waveforms = compress(tmp_path / name, progress=False)
    assert waveforms.layout["f_lower"].tolist() == [30, 40]
    assert pycbc_mismatch(waveforms.template(1, psd.delta_f, len(psd)), stars, 1, 40) < 1e-3
    assert "--use-compressed-waveforms" in waveforms.write_bank(tmp_path / "stored.hdf")


@pytest.mark.parametrize(
    ("stars", "low", "family"),
    [
        ({"mass1": [9.0], "mass2": [1.6], "spin1z": [0.7]}, 20, "bns-v1"),
        ({"mass1": [14.0, 25.0], "mass2": [3.0, 20.0], "spin1z": [0.7, -0.4]}, 20, "bns-v2"),
        ({"mass1": [7.0, 9.0], "mass2": [5.0, 2.5], "spin1z": [0.1, -0.8]}, 10, "bns-v2"),
    ],
)
def test_a_bank_is_stored_on_the_first_family_that_holds_it(
    stars, low, family, psd, pycbc_mismatch, tmp_path
):
    options = {"approximant": "IMRPhenomXAS", "low_frequency_cutoff": low, "progress": False}
    compress(stars, tmp_path / "set.hdf", 1e-4, **options)
    waveforms = decompress(tmp_path / "set.hdf")
    assert waveforms.family.name == family
    for index in range(len(waveforms)):
        template = waveforms.template(index, psd.delta_f, len(psd))
        assert pycbc_mismatch(template, stars, index, low, "IMRPhenomXAS") < 1e-4


def test_a_file_that_is_no_bank_is_told_what_it_is(tmp_path):
    (tmp_path / "empty.xml").write_text("<LIGO_LW></LIGO_LW>")
    with pytest.raises(InputError, match="PyCBC cannot read the bank"):
        compress(tmp_path / "empty.xml")
    (tmp_path / "bank.hdf").write_text("<html><body>Not found</body></html>")
    with pytest.raises(InputError, match="appears to be an HTML page"):
        compress(tmp_path / "bank.hdf")


def test_a_small_file_that_claims_a_huge_bank_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "bank.hdf", "w") as file:
        for name in ("mass1", "mass2"):
            file.create_dataset(name, (10**11,), float, chunks=(1024,))
    with pytest.raises(InputError, match="100000000000 rows"):
        compress(tmp_path / "bank.hdf")
    (tmp_path / "bank.xml.gz").write_bytes(gzip.compress(b"<LIGO_LW>" + b"\n" * 10**6))
    with pytest.raises(InputError, match="lines, the limit"):
        compress(tmp_path / "bank.xml.gz")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"spin1x": [0.3, 0]}, {}, "only aligned-spin"),
        ({"mass1": [1.4, np.nan]}, {}, "template 1 has mass1 = nan"),
        ({"lambda2": [1e300, 0]}, {}, "template 0 has lambda2"),
        ({"mass1": [1.4]}, {}, "1 of mass1, and 2 of mass2"),
        ({"mass2": ["light", "heavy"]}, {}, "mass2 holds text"),
        ({"a/b": [1, 2]}, {}, "HDF5 cannot name"),
        ({"f_lower": [30, 2]}, {}, "starts at 2 Hz"),
        ({"f_lower": 5}, {"family": "bns-v1"}, "from 12 to 300 Hz"),
        ({"f_lower": 40, "f_final": 30}, {}, "has no power"),
        ({}, {"low_frequency_cutoff": np.inf}, "starts at inf Hz"),
        ({}, {"approximant": "Nothing"}, "cannot be used"),
        ({}, {"max_mismatch": 0}, "must lie from"),
    ],
)
def test_a_bank_that_cannot_be_compressed_says_why(change, options, message, make_bank, tmp_path):
    with pytest.raises(InputError, match=message):
        compress(make_bank(2) | change, tmp_path / "set.hdf", progress=False, **options)
    assert not list(tmp_path.iterdir())
