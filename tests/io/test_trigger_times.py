import gzip

import h5py
import pytest
from igwn_ligolw import ligolw, lsctables, utils

from pycbc_dlwave import InputError
from pycbc_dlwave.io.trigger_times import read_trigger_times

T = 1_187_008_882


def write_hdf(path, columns):
    with h5py.File(path, "w") as file:
        file.update(columns)
    return path


def write_xml(path, *, coincident=True):
    document = ligolw.Document()
    root = document.appendChild(ligolw.LIGO_LW())
    times = ["end_time", "end_time_ns", "snr"]
    singles = root.appendChild(lsctables.SnglInspiralTable.new(["ifo", *times]))
    for ifo, seconds, nanoseconds, snr in [
        ("H1", T, 445_000_000, 18.0),
        ("L1", T, 442_000_000, 24.0),
        ("V1", None, None, None),
    ]:
        singles.appendRow(ifo=ifo, end_time=seconds, end_time_ns=nanoseconds, snr=snr)
    if coincident:
        events = root.appendChild(lsctables.CoincInspiralTable.new(times))
        events.appendRow(end_time=T, end_time_ns=442_000_000, snr=30.0)
    with path.open("wb") as file:
        utils.write_fileobj(document, file, compress="gz" if path.suffix == ".gz" else False)
    return path


def test_single_detector_triggers_are_clustered_and_thresholded(tmp_path):
    columns = {
        "H1/end_time": [T + 50, T + 0.5, T, T + 9],
        "H1/snr": [6, 7, 9, 8],
        "L1/search/start_time": [T],
    }
    path = write_hdf(tmp_path / "triggers.hdf", columns)
    assert read_trigger_times(path, "H1") == [T, T + 9, T + 50]
    assert read_trigger_times(path, "H1", 7.5) == [T, T + 9]
    assert read_trigger_times(path, "L1", 7.5) == []
    with pytest.raises(InputError, match=r"no detector V1; .* H1, L1"):
        read_trigger_times(path, "V1")


def test_a_statmap_gives_its_foreground_in_the_detectors_own_time(tmp_path):
    columns = {
        "foreground/H1/time": [T, -1, T + 0.5],
        "foreground/L1/time": [T + 0.01, T + 70, T + 0.51],
        "foreground/stat": [30, 9, 8],
        "background/H1/time": [T + 500],
    }
    path = write_hdf(tmp_path / "statmap.hdf", columns)
    assert read_trigger_times(path, "H1") == [T, T + 70]
    for detector in ("L1", "V1", ""):
        assert read_trigger_times(path, detector) == [T + 0.01, T + 70]
    with pytest.raises(InputError, match="holds no SNRs"):
        read_trigger_times(path, "H1", 8)


@pytest.mark.parametrize("name", ["coinc.xml", "coinc.xml.gz"])
def test_coinc_xml_gives_the_detectors_time_or_else_the_events(tmp_path, name):
    path = write_xml(tmp_path / name)
    assert read_trigger_times(path, "H1", 25) == [T + 0.445]
    assert read_trigger_times(path, "V1") == [T + 0.442]
    assert read_trigger_times(path, "H1", 31) == []


def test_xml_of_single_triggers_goes_by_their_own_snr(tmp_path):
    path = write_xml(tmp_path / "singles.xml", coincident=False)
    assert read_trigger_times(path, "L1", 20) == [T + 0.442]
    assert read_trigger_times(path, "H1", 20) == []


@pytest.mark.parametrize(
    "text",
    [
        f"{T}.5\n{T}\n{T}\n",
        f"# GPS times\n{T}.5 a remark\n{T}\n",
        f"snr,end_time\n9,{T}\n12,{T}.5\n",
        f"# time snr\n{T} 9\n{T}.5 12\n",
    ],
)
def test_text_gives_every_time_once(tmp_path, text):
    (tmp_path / "times").write_text(text)
    assert read_trigger_times(tmp_path / "times", "H1") == [T, T + 0.5]
    if "snr" in text:
        assert read_trigger_times(tmp_path / "times", "H1", 10) == [T + 0.5]


def test_a_tiny_file_that_claims_too_many_triggers_is_refused(tmp_path):
    with h5py.File(tmp_path / "triggers.hdf", "w") as file:
        file.create_dataset("H1/end_time", (10**11,), float, chunks=(1024,))
    with pytest.raises(InputError, match="claims 100000000000 rows"):
        read_trigger_times(tmp_path / "triggers.hdf", "H1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7", "appears to be a PDF"),
        (b"1e-21\n-2e-21\n", "appears to be strain"),
        (b"1187008882,4\n", "numbers in 2 columns"),
        (b"<?xml version='1.0'?>\n<LIGO_LW></LIGO_LW>", "not inspiral triggers"),
        (b"<?xml version='1.0'?>\n<LIGO_LW><Tab", "truncated or damaged"),
        (gzip.compress(b"<LIGO_LW>" + b" " * 2**20) * 2000, "128 MiB, the limit"),
    ],
    ids=range(6),
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_trigger_times(tmp_path / "file", "H1")
