import gzip
import re

import gwpy.timeseries
import h5py
import numpy as np
import pycbc.frame
import pycbc.types
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.types.span import Span

START, RATE = 1_300_000_000, 2048
SAMPLES = 1e-21 * np.random.default_rng(0).standard_normal(12 * RATE)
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


def write_gwosc(path):
    with h5py.File(path, "w") as file:
        file["meta/Detector"], file["strain/Strain"] = "H1", SAMPLES
        file["strain/Strain"].attrs.update(Xstart=START, Xspacing=1 / RATE)
        file["quality/simple/DQmask"] = np.ones(12, int)
        file["quality/simple/DQmask"].attrs.update(Xstart=START, Xspacing=1.0)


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


@pytest.mark.parametrize("name", ["pycbc.gwf", "gwosc.hdf5", "gwosc.txt", "gwosc.txt.gz"])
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
        (bytes(range(256)) * 9, "no numbers|not a frame"),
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
