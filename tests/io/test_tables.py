import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.io.tables import open_table


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table").write_text(text)
        with open_table(tmp_path / "table", one_column=False) as table:
            return table.labels, np.concatenate(list(table.chunks)).tolist()

    return read


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0,125;1,250\n", [[0.125, 1.25]]),
        ("1,5 2,5\n", [[1.5, 2.5]]),
        ("1, 2.5, 3\n", [[1, 2.5, 3]]),
        ("1.250 2.048\n", [[1.25, 2.048]]),
        ('"1,187,008","2,100"\n', [[1187008, 2100]]),
        ("1.024,5;2.048\n", [[1024.5, 2048]]),
        ("1\u00a0024,125;10,125\n", [[1024.125, 10.125]]),
        ("\ufeff1.5D-3 \u22122\n", [[0.0015, -2]]),
        (",1,2,,\n,,,,\n,3,4,a remark\n", [[1, 2], [3, 4]]),
        ("1 2 # 5\n% 6 7\n3 4 from run 3\n", [[1, 2], [3, 4]]),
    ],
)
def test_numbers_are_read_in_each_spelling(read, text, rows):
    assert read(text)[1] == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;2\n3;1,250\n", "line 2.*'1,250' is ambiguous"),
        ("0.5;1,250\n", "line 1.*'1,250' is ambiguous"),
        ("0,5;2.048\n", "line 1.*'2.048' is ambiguous"),
        ("1 2\n3 4 5\n6 7 8\n", "line 1"),
        ("1 2 3\n4 5\n6 7\n", "line 1"),
        ("2024\n4 5\n6 7\n", "line 1"),
        ("f,psd\n1,n/a\n4,5\n6,7\n", "line 2"),
        ("#REF!,2\n4,5\n", "line 1"),
        (",1,2\n3,4,5\n6,7,8\n", "line 1"),
        ("1,2\n3,4\nTotal,6\n", "line 3"),
        ("1 2\n" + " " * 20_000 + "3 4\n", "line 2 is longer than the limit"),
    ],
    ids=range(11),
)
def test_an_ambiguous_or_damaged_line_is_refused_by_its_number(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_lines_are_counted_across_blocks(read, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.io.tables._BLOCK_CHARACTERS", 50)
    text = "".join(f"{i} {i / 2}\n" for i in range(100))
    assert read(text)[1] == [[i, i / 2] for i in range(100)]
    with pytest.raises(InputError, match="line 101"):
        read(text + "oops\n")


def test_labels_are_those_of_the_columns_of_numbers(read):
    text = "A title\nsite,f,psd,note\n,-,-\nH1,1,2,fine\n"
    assert read(text) == (["f", "psd"], [[1, 2]])
