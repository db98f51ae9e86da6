import gzip

import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.io.gates import read_gates

GATE = (1187008875.25, 1187008875.75)


@pytest.mark.parametrize(
    "text",
    [
        "1187008875.5000 0.125 0.25\n",
        "1.187008875500000000e+09 1.25e-01 2.5e-01\n",
        "1187008875,500;0,125;0,250\n",
        "# H1 gate times\n1187008875.5 0.125 0.25 a glitch\n",
        "GPS time half width taper\n1187008875.5 0.125 0.25\n",
        "# time pad width\n1187008875.5 0.25 0.125\n",
        "# GPS time, taper (s), half width (s)\n1187008875.5 0.25 0.125\n",
        "Gates,,\nsnr,Taper,Half Width,GPS\n,s,s,s\n80,0.25,0.125,1187008875.5\n",
    ],
)
def test_a_gate_spans_its_half_width_and_half_its_taper(tmp_path, text):
    (tmp_path / "gates").write_text(text)
    assert read_gates(tmp_path / "gates") == (GATE,)


@pytest.mark.parametrize(
    "content", [b"", b"# none\n\n", gzip.compress(b"", mtime=0), b"time,width,pad\n"]
)
def test_a_file_with_no_rows_has_no_gates(tmp_path, content):
    (tmp_path / "gates").write_bytes(content)
    assert read_gates(tmp_path / "gates") == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1187008875 0.5\n1187008880 0.5 0.25\n1187008885 0.5 0.25\n", "line 1: the taper"),
        ("1187008875 a loud glitch\n1187008880 0.5 0.25\n", "line 1: the half-width"),
        ("1187008875 0.5 0.25\n1187008880 0.5 0.25 9\n", "line 2.*4 columns"),
        ("1187008875.5;1,125;1,250\n", "line 1.*ambiguous"),
        ("1187008875 nan 0.25\n", "line 1: the half-width is nan"),
        ("1187008875 -0.5 0.25\n", "line 1: the half-width is -0.5"),
        ("1187008867 1187008886 19\n", "line 1: the half-width"),
        ("1187008875500 0.5 0.25\n", "line 1.*too large"),
        ("1.18701E+09,0.5,0.25\n", "line 1.*rounded"),
        ("time,duration,taper\n1187008875,1,0.25\n", "names no half-width"),
        ("time,width (ms),taper (ms)\n1187008875,500,250\n", "is in ms"),
        ("GPS time taper half width\n1187008875 0.25 0.5\n", "line 1.*other columns"),
        ("Not found\n", "no numbers"),
        ("<html>404</html>", "appears to be an HTML page"),
    ],
)
def test_a_doubtful_gating_file_is_refused(tmp_path, text, message):
    (tmp_path / "gates").write_text(text)
    with pytest.raises(InputError, match=message):
        read_gates(tmp_path / "gates")


def test_a_small_file_that_unpacks_to_gigabytes_is_refused(tmp_path):
    (tmp_path / "gates").write_bytes(gzip.compress(b"1 2 3\n" * 2**20) * 400)
    with pytest.raises(InputError, match="the limit for a gating file"):
        read_gates(tmp_path / "gates")


def test_pairs_are_starts_and_ends():
    assert read_gates([GATE]) == (GATE,)
    with pytest.raises(InputError, match=r"list of \(start, end\)"):
        read_gates(GATE)
    with pytest.raises(InputError, match="not a start and a later end"):
        read_gates([(1187008875.5, 0.25)])


def test_the_reported_file_with_decimal_commas_gives_its_gate(real_data):
    assert read_gates(real_data / "reports" / "comma-gates.txt") == (GATE,)
