import gzip
import re
import shutil
import tracemalloc

import gwpy.io.cache
import gwpy.timeseries
import h5py
import numpy as np
import pycbc.frame
import pycbc.types
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.io.detectors import as_network
from pycbc_dlwave.io.strain_files import as_source, open_strain
from pycbc_dlwave.io.strain_options import resampled
from pycbc_dlwave.types.span import Span

START, RATE = 1_300_000_000, 2048
SAMPLES = 1e-21 * np.random.default_rng(0).standard_normal(12 * RATE)
TIMES = START + np.arange(len(SAMPLES)) / RATE
HEADER = (
    "# Gravitational wave strain for a test for H1\n"
    f"# This file has {RATE} samples per second\n# starting GPS {START} duration 12\n"
)
TEXT = HEADER + "".join(f"{value!r}\n" for value in SAMPLES.tolist())


def series(first=0, stop=12, rate=RATE, dtype=float):
    samples = SAMPLES[first * RATE : stop * RATE].astype(dtype)
    return pycbc.types.TimeSeries(samples, 1 / rate, epoch=START + first)


def frame(folder, first=0, stop=12, channels=("H1:STRAIN",), **options):
    path = folder / f"H-{channels[0][:2]}_T-{START + first}-{stop - first}.gwf"
    pycbc.frame.write_frame(
        str(path), list(channels), [series(first, stop, **options)] * len(channels)
    )
    return path


def everything(paths, channel=None):
    source = open_strain(paths, channel)
    return source.read(source.span)


def write_gwosc(path, detector="H1", start=START):
    with h5py.File(path, "w") as file:
        file["meta/Detector"] = detector
        file["strain/Strain"] = SAMPLES
        file["strain/Strain"].attrs.update(Xstart=start, Xspacing=1 / RATE)
        file["quality/simple/DQmask"] = np.full(12, 127)
        file["quality/simple/DQmask"].attrs.update(Xstart=start, Xspacing=1.0)
    return path


def write_gwpy(path):
    named = gwpy.timeseries.TimeSeries(SAMPLES, t0=START, sample_rate=RATE, name="H1:X")
    named.write(path)


WRITERS = {
    "pycbc.gwf": lambda path: pycbc.frame.write_frame(str(path), "H1:X", series()),
    "gwpy.gwf": write_gwpy,
    "gwpy.h5": write_gwpy,
    "pycbc.hdf": lambda path: series().save(str(path)),
    "segments.hdf": lambda path: [
        series(t, t + 6).save(str(path), group=f"H1/{START + t}") for t in (0, 6)
    ],
    "pycbc.txt": lambda path: series().save(str(path)),
    "pycbc.npy": lambda path: series().save(str(path)),
    "rows.npy": lambda path: np.save(path, [TIMES, SAMPLES]),
    "gwpy.txt": write_gwpy,
    "gwpy.csv": write_gwpy,
    "swapped.csv.gz": lambda path: np.savetxt(
        path, np.c_[SAMPLES, TIMES], "%.17g,%.6f", header="strain,time", comments=""
    ),
    "counted.csv": lambda path: np.savetxt(
        path, np.c_[range(len(TIMES)), TIMES, SAMPLES], "%d,%.6f,%.17g", header="n,time,strain"
    ),
    "gwosc.hdf5": write_gwosc,
    "gwosc.txt": lambda path: path.write_text(TEXT),
    "gwosc.txt.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "windows.txt": lambda path: path.write_text(TEXT, "utf-16", newline="\r\n"),
    "sheet [1].csv": lambda path: path.write_text(
        re.sub(r"(\d)\.(\d)", r"\1,\2", TEXT).replace("\n", ";;\n").upper(), "utf-8-sig"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_samples_whole_and_in_part(tmp_path, name):
    WRITERS[name](tmp_path / name)
    source = open_strain([tmp_path / name])
    assert (source.span, source.sample_rate) == ((START, START + 12), RATE)
    np.testing.assert_array_equal(source.read(source.span).samples, SAMPLES)
    part = source.read(Span(START + 5.5, START + 7))
    np.testing.assert_array_equal(part.samples, SAMPLES[int(5.5 * RATE) : 7 * RATE])


@pytest.mark.parametrize(
    "name", ["pycbc.gwf", "gwosc.hdf5", "gwosc.txt", "gwosc.txt.gz", "pycbc.npy"]
)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.999])
def test_a_truncated_file_is_named(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|is not numbers"):
        everything([path])


def test_frames_join_in_any_order_by_list_pattern_or_cache(tmp_path):
    paths = [frame(tmp_path, first, first + 4) for first in (8, 0, 4)]
    cache = tmp_path / "frames.lcf"
    cache.write_text("".join(f"H T 0 4 file://localhost{path}\r\n" for path in paths))
    for given in (paths, [*paths, paths[0]], [tmp_path / "*.gwf"], [cache]):
        np.testing.assert_array_equal(everything(given).samples, SAMPLES)

    paths[2].unlink()
    missing = np.isnan(everything([cache]).samples)
    assert list(np.flatnonzero(missing)[[0, -1]]) == [4 * RATE, 8 * RATE - 1]


def test_a_float32_frame_is_read_into_float64(tmp_path):
    samples = everything([frame(tmp_path, dtype=np.float32)]).samples
    np.testing.assert_array_equal(samples, SAMPLES.astype(np.float32).astype(float), strict=True)


def test_the_sole_strain_channel_is_picked_and_others_are_listed(tmp_path):
    assert (
        open_strain([frame(tmp_path, channels=("H1:MASK", "H1:A_STRAIN"))]).channel == "H1:A_STRAIN"
    )
    path = frame(tmp_path, channels=("L1:STRAIN", "V1:STRAIN"))
    assert open_strain([path], "V1:STRAIN").detector == "V1"
    for wanted in (None, "K1:STRAIN"):
        with pytest.raises(InputError, match=r"--channel-name .* L1:STRAIN, V1:STRAIN"):
            open_strain([path], wanted)
    write_gwosc(tmp_path / "gwosc.hdf5")
    with pytest.raises(InputError, match="only the strain of H1"):
        open_strain([tmp_path / "gwosc.hdf5"], "L1:STRAIN")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"first": 4}, f"overlap at GPS {START + 4}.00 to {START + 6}.00"),
        ({"first": 6, "channels": ("L1:STRAIN",)}, "give one detector"),
        ({"first": 6, "rate": 4096}, "4096 Hz"),
    ],
)
def test_frames_that_do_not_belong_together_are_named(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        everything([frame(tmp_path, 0, 6), frame(tmp_path, **second)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (bytes(range(256)) * 9, "binary data"),
        (b"1e-21\n2e-21\n", "whose header has the lines"),
        (TEXT.replace("duration 12", "duration 11").encode(), "has more samples"),
        (TEXT.replace("duration 12", "duration 9999999").encode(), "the limit for text"),
        ((TEXT + "oops\n").encode(), f"line {12 * RATE + 4}: 'oops'"),
    ],
    ids=range(6),
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_strain([tmp_path / "file"])


def test_a_result_is_not_strain(result_file):
    with pytest.raises(InputError, match="result file, not strain"):
        open_strain([result_file])


@pytest.mark.parametrize("library", ["pycbc", "gwpy"])
def test_wav_is_read_from_time_zero_and_says_what_it_lost(tmp_path, caplog, library):
    path = tmp_path / "strain.wav"
    if library == "pycbc":
        series().save_to_wav(str(path))
    else:
        write_gwpy(path)
    strain = everything([path])
    assert (strain.start_time, strain.sample_rate) == (0, RATE)
    peak = abs(strain.samples).max()
    assert strain.samples / peak == pytest.approx(SAMPLES / abs(SAMPLES).max(), abs=1e-4)
    assert "neither the GPS start nor the scale" in caplog.text


@pytest.mark.parametrize(
    "times",
    [np.delete(TIMES, 5000), TIMES.round(2), TIMES[::-1], START + (TIMES - START) * 1.0002],
    ids=["a lost row", "rounded", "reversed", "not a whole rate"],
)
def test_times_that_are_not_on_a_grid_are_refused(tmp_path, times):
    np.save(tmp_path / "strain.npy", np.c_[times, SAMPLES[: len(times)]])
    with pytest.raises(InputError, match="out of step"):
        open_strain([tmp_path / "strain.npy"])


@pytest.mark.parametrize(
    ("name", "style"), [("a.lcf", "lal"), ("a.ffl", "ffl"), ("a.txt", None), ("b.txt", "lal")]
)
def test_gwpys_frame_lists_are_read_plain_and_gzipped(tmp_path, name, style):
    folder = tmp_path / "my frames"
    folder.mkdir()
    paths = [str(frame(folder, first, first + 6)) for first in (6, 0)]
    plain = tmp_path / name
    gwpy.io.cache.write_cache(paths, str(plain), format=style)
    packed = tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    for path in (plain, packed):
        np.testing.assert_array_equal(everything([path]).samples, SAMPLES)


def test_an_ffl_may_list_others_and_itself(tmp_path):
    gwpy.io.cache.write_cache([str(frame(tmp_path))], str(tmp_path / "in.ffl"), format="ffl")
    (tmp_path / "all.ffl").write_text(f"in.ffl {START} 12\nall.ffl {START} 12\n")
    np.testing.assert_array_equal(everything([tmp_path / "all.ffl"]).samples, SAMPLES)


def test_a_frame_that_a_cache_lists_in_several_places_counts_once(tmp_path, caplog):
    path = frame(tmp_path)
    (tmp_path / "mirror").mkdir()
    copy = shutil.copy(path, tmp_path / "mirror")
    remote = f"osdf:///archive/{path.name}"
    cache = tmp_path / "frames.lcf"
    urls = [remote, f"file:///gone/{path.name}", path.as_uri(), path.as_uri(), copy]
    cache.write_text("".join(f"H - - - {url}\n" for url in urls))
    np.testing.assert_array_equal(everything([cache]).samples, SAMPLES)
    assert not caplog.text

    cache.write_text(f"H T {START} 12 {remote}\n")
    with pytest.raises(InputError, match="not a local file"):
        open_strain([cache])


@pytest.mark.parametrize("channel", [None, "H1", "H1:STRAIN"])
@pytest.mark.parametrize("others", [("H1:STATE",), ("H1:STATE", "H1:POWER")])
def test_a_frame_that_lacks_the_strain_is_a_gap(tmp_path, caplog, channel, others):
    paths = [frame(tmp_path, 4, 8, others), frame(tmp_path, 0, 4), frame(tmp_path, 8, 12)]
    source = open_strain(paths, channel)
    assert source.available == ((START, START + 4), (START + 8, START + 12))
    expected = np.where((TIMES >= START + 4) & (TIMES < START + 8), np.nan, SAMPLES)
    np.testing.assert_array_equal(source.read(source.span).samples, expected)
    assert paths[0].name in caplog.text


def test_a_detector_is_named_or_picked_wherever_strain_is(tmp_path, caplog):
    unnamed = tmp_path / "unnamed.hdf5"
    gwpy.timeseries.TimeSeries(-SAMPLES, t0=START, sample_rate=RATE, name="Strain").write(unnamed)
    hanford = write_gwosc(tmp_path / "h.hdf5")
    livingston = write_gwosc(tmp_path / "l.hdf5", "L1", START + 100)
    both = frame(tmp_path, channels=("L1:A_STRAIN", "V1:h_16384Hz"))

    assert as_source(f"V1:{unnamed}")[0].channel == "V1:STRAIN"
    assert open_strain([unnamed], "V1:MINE").channel == "V1:MINE"
    assert open_strain([f"V1:{both}"]).channel == "V1:h_16384Hz"
    assert open_strain([both], "L1").channel == "L1:A_STRAIN"
    assert open_strain([hanford, livingston], "L1").span == (START + 100, START + 112)
    picked = everything([f"H1:{hanford}", f"V1:{unnamed}"], "V1")
    np.testing.assert_array_equal(picked.samples, -SAMPLES)
    assert list(as_network([hanford, both], ["H1", "V1"])) == ["H1", "V1"]
    assert list(as_network([f"L1:{both}", f"V1:{both}"])) == ["L1", "V1"]
    assert not caplog.text

    with pytest.raises(InputError, match="of H1, V1; give one detector"):
        open_strain([f"H1:{hanford}", f"V1:{unnamed}"])
    with pytest.raises(InputError, match="only the strain of H1"):
        open_strain([f"L1:{hanford}"])


def test_real_frames_with_a_gap_and_unnamed_files_give_gwoscs_samples(real_data):
    with h5py.File(real_data / "strain/H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5") as file:
        expected = file["strain/Strain"][()]
    named = [f"{name}1:{real_data}/reports/named-strain/{name.lower()}.hdf5" for name in "HL"]
    np.testing.assert_array_equal(everything(named, "H1").samples, expected)

    expected[24 * 4096 : 28 * 4096] = np.nan
    frames = [real_data / "reports/frame-without-strain/*.gwf"]
    for channel in (None, "H1:GDS-CALIB_STRAIN"):
        np.testing.assert_array_equal(everything(frames, channel).samples, expected)


def test_files_years_apart_list_their_times_and_are_read_in_little_memory(tmp_path):
    later = START + 10**8
    paths = [write_gwosc(tmp_path / "b.hdf5", start=later), write_gwosc(tmp_path / "a.hdf5")]
    tracemalloc.start()
    source = open_strain(paths)
    samples = source.read(Span(later - 1, later + 12)).samples
    with pytest.raises(InputError, match="between its files"):
        source.read(source.span)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23
    np.testing.assert_array_equal(samples, np.r_[np.full(RATE, np.nan), SAMPLES])
    assert source.available == ((START, START + 12), (later, later + 12))
    assert resampled(source, RATE // 2).available == source.available


@pytest.mark.parametrize(
    ("layout", "attributes", "message"),
    [
        ({"shape": (10**11,), "chunks": (1024,)}, {}, "claims 100000000000 rows"),
        ({"shape": (10**8,), "chunks": (10**8,)}, {}, "limit for a chunk"),
        ({"shape": (99,)}, {"delta_t": 1e-320}, "the sample rate is"),
        ({"shape": (99,)}, {"start_time": np.nan}, "give GPS seconds"),
        ({"shape": (99,)}, {"start_time": "noon"}, "number of seconds"),
    ],
)
def test_hdf5_that_claims_the_impossible_is_refused(tmp_path, layout, attributes, message):
    with h5py.File(tmp_path / "strain.hdf", "w") as file:
        dataset = file.create_dataset("data", dtype=float, **layout)
        dataset.attrs.update({"start_time": START, "delta_t": 1 / RATE, **attributes})
    with pytest.raises(InputError, match=message):
        open_strain([tmp_path / "strain.hdf"])


def test_a_frame_list_that_unpacks_past_the_limit_is_refused(tmp_path):
    (tmp_path / "frames.lcf.gz").write_bytes(gzip.compress(b"a.gwf\n" * 2**20) * 400)
    with pytest.raises(InputError, match="the limit for a list of frames"):
        open_strain([tmp_path / "frames.lcf.gz"])


def test_text_that_unpacks_to_gigabytes_of_blank_lines_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.io.tables._BLOCK_CHARACTERS", 2**16)
    blank = gzip.compress(b"\n" * 2**20) * 2000
    (tmp_path / "strain.txt.gz").write_bytes(gzip.compress(TEXT.encode()) + blank)
    with pytest.raises(InputError, match="nearly all blank lines"):
        open_strain([tmp_path / "strain.txt.gz"])


def test_a_channel_name_with_a_nul_is_refused(tmp_path):
    for strain in (frame(tmp_path), series()):
        with pytest.raises(InputError, match="printable"):
            as_source(strain, "H1:STRAIN\0X")


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(20), "an image"),
        (b"%PDF-1.7\n1 0 obj", "a PDF document"),
        (b"PK\x03\x04" + bytes(20), "a zip archive"),
        (b"\n<!DOCTYPE html>\n<title>404</title>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "a Git LFS pointer"),
        (b"<?xml version='1.0'?>\n<LIGO_LW></LIGO_LW>", "a LIGO_LW XML document"),
        (gzip.compress(b"IGWD\0" + bytes(99), mtime=0), "a GWF frame file inside gzip"),
        (b"10 1e-44\n10.25 1e-46\n10.5 1e-47\n", "a PSD or an ASD"),
        (b"10 1e-22\n20 1e-23\n400 1e-23\n", "a PSD or an ASD"),
        (b"1187008867 1187008899\n1187009000 1187009100\n", "a segment list"),
        (b"0 1187008867 1187008899 32\n", "a segment list"),
        (b"1187008881.4 0.125 0.25\n", "a gating file"),
        (b"1e-21\n-2e-21\n", "one column of numbers with no times"),
    ],
    ids=range(13),
)
def test_a_file_that_is_not_strain_is_told_what_it_is(tmp_path, content, description):
    (tmp_path / "strain.gwf").write_bytes(content)
    with pytest.raises(InputError, match=f"appears to be {description}"):
        open_strain([tmp_path / "strain.gwf"])


def test_a_psd_in_hdf5_is_told_what_it_is(tmp_path):
    pycbc.types.FrequencySeries(np.ones(9), 0.25).save(str(tmp_path / "psd.hdf"))
    with pytest.raises(InputError, match="appears to be a PSD"):
        open_strain([tmp_path / "psd.hdf"])
