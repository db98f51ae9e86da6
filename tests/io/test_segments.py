import gzip

import h5py
import igwn_segments
import pytest
from gwpy.segments import DataQualityDict, DataQualityFlag

from pycbc_dlwave import InputError
from pycbc_dlwave.io.segments import read_segments

H1 = ((1187008867, 1187008886.5), (1187008887, 1187008899))
L1 = ((1187008870, 1187008880),)


def flag(name, active, **options):
    return DataQualityFlag(name, active=active, known=[(1187008000, 1187009000)], **options)


def flags(*members):
    return DataQualityDict({member.name: member for member in members})


@pytest.mark.parametrize(
    "text",
    [
        "10 20\n30 45 15\n",
        "10 20 10\n30 45\n",
        "; segwizard\n0\t10\t20\t10\n1\t30\t45\t15\n",
        "# start end\n10 20 10\n30 45 15\n",
        "# start and end\n10 20 10\n30 45 15\n",
        "start time end time\n10 20\n30 45\n",
        "stop,start\n20,10\n45,30\n",
        "GPS start;Duration (s)\n10;10,0\n30;15,0\n",
        ",start,end\n0,10,20\n1,30,45\n",
        "ifo,start,end\nH1,10,20\nL1,20,30\nH1,30,45\n",
        "30 45 O3\n10 15 O2\n15 20 O2\n",
    ],
)
def test_each_layout_of_text_gives_the_same_segments(tmp_path, text):
    (tmp_path / "list").write_text(text)
    assert read_segments(tmp_path / "list", "H1") == ((10, 20), (30, 45))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10 20\n30 45 3\n", "line 2.*does not last the 3 s"),
        ("0 10\n1 30 45 15\n", "line 1: the end"),
        ("10,n/a\n30,45\n", "line 1: the end"),
        ("20 10\n", "line 1.*a later end"),
        ("2017-08-17T12:41:00 2017-08-17T12:42:00\n10 20\n", "line 1"),
        ("start,end\n0,10,20\n", "line 1: the header"),
        ("time,width,pad\n10,20,10\n", "not a segment list's"),
        ("# comment\n" * 1000 + "10 20\n", "no numbers"),
        ("<LIGO_LW><Table", "not a whole LIGO_LW file"),
        ('{"active": []}', "not a whole gwpy JSON file"),
        ("%PDF-1.4", "appears to be a PDF"),
        ("Cannot connect to the server from this host\n", "no numbers"),
    ],
    ids=range(12),
)
def test_a_doubtful_list_is_refused(tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=message):
        read_segments(tmp_path / "list")


def write(flags, path):
    flags.write(str(path), format="ligolw" if ".xml" in str(path) else "hdf5")


WRITERS = {
    "flag.xml": lambda path, active: write(flag("H1:DATA:1", active), path),
    "flag.xml.gz": lambda path, active: write(flag("H1:DATA:1", active), path),
    "flag.h5": lambda path, active: flag("H1:DATA:1", active).write(path),
    "flag.json": lambda path, active: flag("H1:DATA:1", active).write(path),
    "list.txt": lambda path, active: flag("H1:DATA:1", active).active.write(path),
    "list.h5": lambda path, active: flag("H1:DATA:1", active).active.write(path, path="ok"),
}


@pytest.mark.parametrize("active", [H1, ()], ids=["on", "off"])
@pytest.mark.parametrize("name", WRITERS)
def test_whatever_gwpy_writes_is_read(tmp_path, name, active):
    WRITERS[name](str(tmp_path / name), active)
    assert read_segments(tmp_path / name) == active
    assert read_segments(tmp_path / name, "H1") == active


def write_gwpy(path):
    write(flags(flag("H1:DATA:1", H1), flag("L1:DATA:1", L1)), path)


def write_pycbc_xml(path):
    from pycbc.workflow import SegFile

    lists = {
        name: igwn_segments.segmentlist(map(igwn_segments.segment, active))
        for name, active in {"H1:SCIENCE": H1, "L1:SCIENCE": L1}.items()
    }
    file = SegFile.from_segment_list_dict(
        "SCIENCE",
        igwn_segments.segmentlistdict(lists),
        valid_segment=igwn_segments.segment(1187008000, 1187009000),
        extension="xml",
        directory=str(path.parent),
    )
    path.symlink_to(file.storage_path)


def write_pycbc_hdf(path):
    with h5py.File(path, "w") as file:
        for detector, active in {"H1": H1, "L1": L1}.items():
            file[f"segments/{detector}/start"] = [start for start, _ in active]
            file[f"segments/{detector}/end"] = [end for _, end in active]


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("gwpy.xml", write_gwpy),
        ("gwpy.h5", write_gwpy),
        ("pycbc.xml", write_pycbc_xml),
        ("pycbc.hdf", write_pycbc_hdf),
    ],
)
def test_a_file_of_several_detectors_gives_each_its_own(tmp_path, name, writer):
    path = tmp_path / name
    writer(path)
    assert read_segments(path, "H1") == H1
    assert read_segments(path, "L1") == L1
    with pytest.raises(InputError, match="several lists of segments"):
        read_segments(path)
    with pytest.raises(InputError, match="has no segments for V1"):
        read_segments(path, "V1")


def test_two_flags_of_one_detector_are_refused(tmp_path):
    write(flags(flag("H1:DATA:1", H1), flag("H1:CAT1:1", L1)), tmp_path / "both.xml")
    with pytest.raises(InputError, match="for H1: H1:CAT1:1, H1:DATA:1"):
        read_segments(tmp_path / "both.xml", "H1")


def test_files_are_joined_and_those_of_other_detectors_passed_over(tmp_path):
    flag("H1:DATA:1", H1[:1]).write(str(tmp_path / "h.json"))
    flag("L1:DATA:1", [(1, 2)]).write(str(tmp_path / "l.json"))
    (tmp_path / "more.txt").write_text("1187008887 1187008899\n")
    paths = list(tmp_path.iterdir())
    assert read_segments(paths, "H1") == H1
    with pytest.raises(InputError, match="different detectors"):
        read_segments(paths)


@pytest.mark.parametrize("name", ["veto.json", "veto.h5"])
def test_a_veto_is_not_searched(tmp_path, name):
    veto = flag("H1:GLITCHY:1", H1, isgood=False)
    veto.write(str(tmp_path / name))
    for segments in (veto, tmp_path / name):
        with pytest.raises(InputError, match="is a veto"):
            read_segments(segments)
    assert read_segments((~veto).active)[1] == (H1[0][1], H1[1][0])


def test_python_objects_are_read():
    for segments in (H1, flag("H1:DATA:1", H1), flag("H1:DATA:1", H1).active):
        assert read_segments(segments) == H1
    assert read_segments(flags(flag("H1:DATA:1", H1), flag("L1:DATA:1", L1)), "L1") == L1
    assert read_segments([]) == ()
    with pytest.raises(InputError, match=r"list of \(start, end\)"):
        read_segments(H1[0])


def test_an_empty_file_has_no_segments(tmp_path):
    (tmp_path / "list").touch()
    assert read_segments(tmp_path / "list", "H1") == ()


@pytest.mark.parametrize(
    ("start", "filling"), [(b"", b"1 2\n"), (b"", b"    "), (b"<LIGO_LW>", b"<a/>")]
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(tmp_path, start, filling):
    (tmp_path / "list").write_bytes(gzip.compress(start) + gzip.compress(filling * 2**20) * 512)
    with pytest.raises(InputError, match="the limit for a segment list"):
        read_segments(tmp_path / "list")


def test_a_small_file_that_claims_a_huge_list_is_refused(tmp_path):
    with h5py.File(tmp_path / "list.hdf", "w") as file:
        for name in ("H1/start_time", "H1/end_time"):
            file.create_dataset(name, (10**11,), float, chunks=(1000,))
    with pytest.raises(InputError, match="the limit for a segment list"):
        read_segments(tmp_path / "list.hdf")


def test_the_reported_lists_give_all_their_segments(real_data):
    assert read_segments(real_data / "reports" / "ragged-segments.txt") == (
        (1187008867, 1187008886),
        (1187008887, 1187008899),
        (1187009000, 1187009100),
    )
    xml = read_segments(real_data / "reports" / "segments.xml", "H1")
    assert xml == ((1187008867, 1187008899),)
