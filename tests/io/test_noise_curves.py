import gzip

import gwpy.frequencyseries
import h5py
import lal.series
import numpy as np
import pycbc.psd
import pycbc.types
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from igwn_ligolw import utils

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.io.noise_curves import read_psd

ET = "EinsteinTelescopeP1600143"
FREQUENCIES = np.geomspace(10, 4000, 40).round(2)
PSD = 1e-46 * (1 + (40 / FREQUENCIES) ** 4)


def table(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


@settings(max_examples=120)
@given(
    delimiter=st.sampled_from([" ", "   ", "\t", ",", ", ", ";"]),
    header=st.sampled_from(
        ["", "# f psd\n", "Noise, run 3\n\nf (Hz){0}PSD (1/Hz)\n", "Run 3 of the year\n% é\n"]
    ),
    decimal_comma=st.booleans(),
    quoted=st.booleans(),
    falling=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    zipped=st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, delimiter, header, decimal_comma, quoted, falling, newline, encoding, zipped
):
    def cell(value):
        text = str(value).replace(".", "," if decimal_comma else ".")
        return f'"{text}"' if quoted or (decimal_comma and "," in delimiter) else text

    rows = list(zip(FREQUENCIES, PSD, strict=True))[:: -1 if falling else 1]
    text = header.format(delimiter) + "".join(delimiter.join(map(cell, row)) + "\n" for row in rows)
    content = text.replace("\n", newline).encode(encoding)
    path = tmp_path_factory.getbasetemp() / "curve.csv"
    path.write_bytes(gzip.compress(content) if zipped else content)
    curve = read_psd(path)
    np.testing.assert_array_equal([curve.frequencies, curve.values], [FREQUENCIES, PSD])


def test_models_series_and_their_files_agree(tmp_path):
    series = pycbc.psd.from_string(ET, 8193, 0.25, 10)
    as_gwpy = gwpy.frequencyseries.FrequencySeries(series.numpy()[40:], f0=10, df=0.25, name="E1")
    series.save(str(tmp_path / "pycbc.hdf"))
    as_gwpy.write(tmp_path / "gwpy.h5")
    by_detector = {"E1": series.lal(), "H1": (series * 9).lal()}
    for curve in by_detector.values():
        curve.name = "psd"
    document = lal.series.make_psd_xmldoc(by_detector)
    utils.write_filename(document, str(tmp_path / "psd.xml.gz"))
    curves = [read_psd(x, detector="E1") for x in (ET, series, as_gwpy, *tmp_path.iterdir())]
    for curve in [*curves, read_psd(as_gwpy**0.5, asd=True)]:
        assert curve.at(100.0) == pytest.approx(series[400], rel=1e-6, abs=0)
    with pytest.raises(InputError, match=r"more than one noise curve.*E1, H1"):
        read_psd(tmp_path / "psd.xml.gz")


def test_a_column_of_remarks_is_passed_over(tmp_path):
    rows = "".join(f"{f},{psd},as measured\n" for f, psd in zip(FREQUENCIES, PSD, strict=True))
    (tmp_path / "psd.csv").write_text("f,psd,note\n" + rows)
    np.testing.assert_array_equal(read_psd(tmp_path / "psd.csv").values, PSD)


def test_a_wide_table_needs_its_column(tmp_path):
    path = tmp_path / "wide.txt"
    path.write_text("f part total\n" + table(zip(FREQUENCIES, PSD / 2, PSD, strict=True)))
    np.testing.assert_array_equal(read_psd(path, column=3).values, PSD)
    for column in (None, 0, 1, 4):
        with pytest.raises(InputError, match=r"2 part .*, 3 total"):
            read_psd(path, column=column)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (zip(FREQUENCIES, np.sqrt(PSD), strict=True), "given as a PSD but is an ASD"),
        (zip(FREQUENCIES, PSD * (np.arange(40) != 20), strict=True), "at 1 points inside the band"),
        (zip(FREQUENCIES, 0 * PSD, strict=True), "zero everywhere"),
        (zip(FREQUENCIES / 1e4, PSD, strict=True), "misses the band"),
        (zip(PSD, FREQUENCIES, strict=True), "must be its first column"),
        ([("n/a", 1e-46), (20, 1e-46), (30, 1e-46)], "line 1"),
        (zip(np.roll(FREQUENCIES, 5), PSD, strict=True), "rise or fall throughout"),
        (zip(PSD, strict=True), "one column"),
        ([(10, 1e-46), (20, 1e-46), (30, "n/a"), (40, 1e-46)], "line 3"),
    ],
)
def test_a_bad_curve_is_named(tmp_path, rows, message):
    (tmp_path / "psd.txt").write_text(table(rows))
    with pytest.raises(InputError, match=message):
        make_settings("E1", tmp_path / "psd.txt").psd_and_band(4096)


def test_a_curve_that_ends_early_narrows_the_band_and_says_so(event):
    result = event.extract(psd=pycbc.psd.from_string(ET, 2049, 0.25, 25))
    assert result.provenance.frequency_band == pytest.approx((25, 512), abs=0.3)
    assert "because the noise curve ends" in result.notes[0]
    assert event.score(result).overlap > 0.97


def test_a_curve_that_is_a_little_off_still_gives_the_right_snr(event, result):
    off = event.extract(psd=pycbc.psd.from_string(ET, 8193, 0.25, 10) / 2)
    assert off.snr == pytest.approx(result.snr, rel=0.04)
    assert not event.extract(
        event.noise, psd=pycbc.psd.from_string(ET, 8193, 0.25, 10) / 2
    ).detected


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(InputError, match=f"not a file or a PSD model.*{ET}"):
        read_psd("EinsteinTelescope")


def analytic_psd(frequencies):
    return 1e-46 * (1 + (40 / np.maximum(frequencies, 1)) ** 4)


@pytest.mark.parametrize("name", ["p.txt", "p.npy", "p.hdf", "p.xml", "p.xml.gz"])
def test_whatever_pycbc_saves_is_read(tmp_path, name):
    values = analytic_psd(np.arange(2049) / 2)
    pycbc.types.FrequencySeries(values, 0.5).save(str(tmp_path / name))
    curve = read_psd(tmp_path / name, detector="H1")
    np.testing.assert_allclose([curve.frequencies, curve.values], [np.arange(2049) / 2, values])


@pytest.mark.parametrize("name", ["p.txt", "p.csv", "p.h5"])
def test_whatever_gwpy_writes_is_read(tmp_path, name):
    frequencies = 10 + np.arange(500.0)
    values = analytic_psd(frequencies)
    gwpy.frequencyseries.FrequencySeries(values, f0=10, df=1, name="H1:X").write(tmp_path / name)
    curve = read_psd(tmp_path / name)
    np.testing.assert_allclose([curve.frequencies, curve.values], [frequencies, values])


def test_an_xml_curve_serves_only_the_detectors_that_it_names(tmp_path):
    series = pycbc.types.FrequencySeries(np.full(100, 1e-46), 4)
    series.save(str(tmp_path / "mean.xml"), ifo="H1L1")
    assert read_psd(tmp_path / "mean.xml", detector="L1").values[50] == 1e-46
    with pytest.raises(InputError, match="has no noise curve V1"):
        read_psd(tmp_path / "mean.xml", detector="V1")


def test_the_psds_of_pycbc_calculate_psd_give_their_harmonic_mean(tmp_path):
    with h5py.File(tmp_path / "psds.hdf", "w") as file:
        file.attrs["dynamic_range_factor"] = pycbc.DYN_RANGE_FAC
        for name, level in {"H1/psds/0": 1e-46, "H1/psds/1": 3e-46, "L1/psds/0": 9e-46}.items():
            file[name] = np.float32([0] + [level * pycbc.DYN_RANGE_FAC**2] * 99)
            file[name].attrs["delta_f"] = 4.0
    for detector, level in {"H1": 1.5e-46, "H1/psds/1": 3e-46, "L1": 9e-46}.items():
        curve = read_psd(tmp_path / "psds.hdf", detector=detector)
        assert curve.at(100.0) == pytest.approx(level, rel=1e-6, abs=0)


def test_the_frequencies_are_found_by_their_label(tmp_path):
    path = tmp_path / "psd.txt"
    path.write_text("PSD (1/Hz) Frequency (Hz)\n" + table(zip(PSD, FREQUENCIES, strict=True)))
    curve = read_psd(path)
    np.testing.assert_array_equal([curve.frequencies, curve.values], [FREQUENCIES, PSD])


def test_a_small_file_that_claims_a_huge_curve_is_refused(tmp_path):
    with h5py.File(tmp_path / "p.hdf", "w") as file:
        file.create_dataset("data", (10**11,), float, chunks=(1000,)).attrs["delta_f"] = 1.0
    pycbc.types.FrequencySeries(np.full(77, 1e-46), 4).save(str(tmp_path / "p.xml"))
    xml = (tmp_path / "p.xml").read_text()
    (tmp_path / "p.xml").write_text(xml.replace(">77<", f">{10**11}<"))
    with (tmp_path / "p.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**11, 2)}
        np.lib.format.write_array_header_1_0(file, header)
    (tmp_path / "p.gz").write_bytes(gzip.compress(b"1 2\n" * 2**20) * 512)
    for name in ("p.hdf", "p.xml", "p.gz"):
        with pytest.raises(InputError, match="the limit for a noise curve"):
            read_psd(tmp_path / name)
    with pytest.raises(InputError, match="not a whole array"):
        read_psd(tmp_path / "p.npy")


def rough_series(delta_f, averages):
    frequencies = np.arange(0, 2048, delta_f)
    scatter = np.random.default_rng(0).gamma(averages, 1 / averages, len(frequencies))
    line = 1 + 999 * (abs(frequencies - 500) <= 0.5)
    return pycbc.types.FrequencySeries(analytic_psd(frequencies) * line * scatter, delta_f)


@pytest.mark.parametrize(("delta_f", "averages"), [(1 / 256, 1), (1 / 32, 1), (1 / 4, 1), (1, 4)])
def test_a_rough_curve_is_smoothed_and_keeps_its_lines(delta_f, averages):
    curve = read_psd(rough_series(delta_f, averages))
    frequencies = np.arange(30, 450, 0.1)
    ratio = analytic_psd(frequencies) / curve.at(frequencies)
    kept_squared_snr = ratio.mean() ** 2 / (ratio**2).mean()
    assert kept_squared_snr > 0.97
    assert ratio.mean() == pytest.approx(1, abs=0.1)
    assert curve.at(np.arange(499.5, 500.6, 0.25)).max() > 200e-46
    assert "smoothed" in curve.origin


def test_a_curve_of_many_averages_is_left_as_it_is():
    series = rough_series(1 / 4, 30)
    np.testing.assert_array_equal(read_psd(series).values, series.numpy())


def test_a_rough_curve_with_too_few_points_to_smooth_is_named():
    with pytest.raises(InputError, match=r"noise curve \(a PyCBC series\) is too rough"):
        read_psd(rough_series(16, 1))


def test_a_single_periodogram_gives_the_snr_of_gw170817(real_data):
    strain = real_data / "strain" / "H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5"
    result = pycbc_dlwave.extract(strain, asd=real_data / "reports" / "rough-asd.txt.gz")
    assert result.snr == pytest.approx(17.9, abs=0.3)


def test_a_model_reaches_2_hz_unless_its_table_starts_later():
    def start(name):
        psd = read_psd(name)
        return psd.frequencies[psd.values > 0][0]

    assert start("EinsteinTelescopeP1600143") == 2
    assert start("aLIGOaLIGOO3LowT1800545") == pytest.approx(9, abs=0.2)


def test_a_curve_that_falls_to_nothing_outside_the_bucket_is_still_told_by_its_kind():
    frequencies = np.arange(2048.0)
    asd = np.where(frequencies < 10, 1e-36, 1e-23)
    series = gwpy.frequencyseries.FrequencySeries(asd, frequencies=frequencies)
    with pytest.raises(InputError, match="given as a PSD but is an ASD"):
        read_psd(series)
    assert read_psd(series, asd=True).at(100.0) == pytest.approx(1e-46, rel=1e-6, abs=0)
