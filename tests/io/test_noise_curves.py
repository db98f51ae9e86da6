import gzip

import gwpy.frequencyseries
import lal.series
import numpy as np
import pycbc.psd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from igwn_ligolw import utils

from pycbc_dlwave import InputError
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
        ["", "# f psd\n", "Noise, run 3\n\nf (Hz){0}PSD (1/Hz)\n", "2024\n% é\n"]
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
    np.testing.assert_array_equal(read_psd(tmp_path / "psd.csv").psd, PSD)


def test_a_wide_table_needs_its_column(tmp_path):
    path = tmp_path / "wide.txt"
    path.write_text("f part total\n" + table(zip(FREQUENCIES, PSD / 2, PSD, strict=True)))
    np.testing.assert_array_equal(read_psd(path, column=3).psd, PSD)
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
def test_a_bad_curve_is_named(event, tmp_path, rows, message):
    (tmp_path / "psd.txt").write_text(table(rows))
    with pytest.raises(InputError, match=message):
        event.extract(psd=tmp_path / "psd.txt")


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
