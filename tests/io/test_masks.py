import shutil

import h5py
import lal
import lalframe
import numpy as np
import pytest

from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.io.strain_options import resampled
from pycbc_dlwave.types.span import Span

START = 1_300_000_000
RATE = 64
SAMPLES = np.random.default_rng(0).standard_normal(8 * RATE)
# Second 1 has no data, 3 fails CBC CAT1, and 4 fails only the later categories and burst CAT1.
QUALITY = [127, 0, 127, 0b1110001, 0b0000011, 127, 127, 127]
# Continuous waves are always on. Second 2 has a burst, and 6 and 7 a compact binary.
INJECTIONS = [23, 0, 0b10101, 23, 23, 23, 0b10110, 0b10110]


def write_hdf(path, start=START, quality=QUALITY, injections=INJECTIONS, names=None):
    with h5py.File(path, "w") as file:
        file["meta/Detector"] = "H1"
        for name, values, spacing in [
            ("strain/Strain", SAMPLES, 1 / RATE),
            ("quality/simple/DQmask", quality, 1.0),
            ("quality/injections/Injmask", injections, 1.0),
        ]:
            file[name] = values
            file[name].attrs.update(Xstart=start, Xspacing=spacing)
        for name, flags in (names or {}).items():
            file[f"quality/{name}Shortnames"] = np.array(flags, "S")
    return path


def write_frame(path, prefix):
    frame = lalframe.FrameNew(START, 8, "test", 0, 0, 0)
    strain = lal.CreateREAL8TimeSeries(
        f"{prefix}STRAIN", START, 0, 1 / RATE, lal.StrainUnit, len(SAMPLES)
    )
    strain.data.data = SAMPLES
    lalframe.FrameAddREAL8TimeSeriesProcData(frame, strain)
    for name, values in (("DQMASK", QUALITY), ("INJMASK", INJECTIONS)):
        mask = lal.CreateINT4TimeSeries(prefix + name, START, 0, 1, lal.DimensionlessUnit, 8)
        mask.data.data = np.array(values, np.int32)
        lalframe.FrameAddINT4TimeSeriesProcData(frame, mask)
    lalframe.FrameWrite(frame, str(path))
    return path


def relative(spans, start=START):
    return [span.shifted(-start) for span in spans]


def injections_of(source, start=START):
    return [(*span.shifted(-start), kind) for span, kind in source.hardware_injections]


@pytest.mark.parametrize("prefix", [None, "H1:LOSC-", "H1:GWOSC-16KHZ_R1_"])
def test_invalid_and_cat1_time_is_nan_and_transient_injections_are_listed(tmp_path, prefix):
    path = write_frame(tmp_path / "a.gwf", prefix) if prefix else write_hdf(tmp_path / "a.hdf5")
    source = open_strain([path])
    expected = SAMPLES.reshape(8, RATE).copy()
    expected[[1, 3]] = np.nan
    np.testing.assert_array_equal(source.read(source.span).samples, expected.ravel())
    part = source.read(Span(START + 1.5, START + 3.5)).samples
    np.testing.assert_array_equal(part, expected.ravel()[96:224])
    for edited in (source, resampled(source, RATE // 2)):
        assert relative(edited.available) == [(0, 1), (2, 3), (4, 8)]
        assert injections_of(edited) == [(2, 3, "burst"), (6, 8, "compact-binary")]


def test_masks_of_every_file_survive_joining(tmp_path):
    later = write_hdf(tmp_path / "b.hdf5", START + 8, [127] * 8, [22] + [31] * 7)
    unfit = write_hdf(tmp_path / "c.hdf5", START + 16, [1] * 8, [31] * 8)
    source = open_strain([unfit, later, write_hdf(tmp_path / "a.hdf5")])
    assert relative(source.available) == [(0, 1), (2, 3), (4, 16)]
    assert injections_of(source) == [(2, 3, "burst"), (6, 9, "compact-binary")]
    assert open_strain([unfit]).available == ()


def test_bits_are_found_by_the_names_in_the_file(tmp_path):
    names = {
        "simple/DQ": ["DATA", "CBCHIGH_CAT1", "CBCLOW_CAT1"],
        "injections/Inj": ["HW", "HW_CBC", "HW_BURST"],
    }
    quality = [7, 5, 3, 7, 7, 7, 7, 7]
    injections = [0, 0, 0, 0, 3, 0, 0, 0]
    source = open_strain([write_hdf(tmp_path / "s6.hdf5", START, quality, injections, names)])
    assert relative(source.available) == [(0, 2), (3, 8)]
    assert injections_of(source) == [(4, 5, "compact-binary")]


def test_real_events_keep_all_their_time_and_have_no_injection(real_data):
    paths = sorted(real_data.glob("strain/*OSC*"))
    assert paths
    for path in paths:
        source = open_strain([path])
        assert source.available == (source.span,)
        assert source.hardware_injections == ()


def test_a_real_file_with_bits_cleared_by_name_has_the_gap_and_the_injection(real_data, tmp_path):
    original = real_data / "strain/H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5"
    path = shutil.copyfile(original, tmp_path / "edited.hdf5")
    with h5py.File(path, "r+") as file:
        for mask, flag, second in [
            ("simple/DQ", b"CBC_CAT1", 3),
            ("injections/Inj", b"NO_CBC_HW_INJ", 15),
        ]:
            bit = list(file[f"quality/{mask}Shortnames"]).index(flag)
            file[f"quality/{mask}mask"][second] -= 1 << bit
    source = open_strain([path])
    assert relative(source.available, source.start_time) == [(0, 3), (4, 32)]
    assert injections_of(source, source.start_time) == [(15, 16, "compact-binary")]
