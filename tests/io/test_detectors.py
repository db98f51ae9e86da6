import numpy as np
import pycbc.types
import pytest
from gwpy.timeseries import TimeSeries

from pycbc_dlwave import InputError
from pycbc_dlwave.io import frames
from pycbc_dlwave.io.detectors import as_network, is_network, open_network
from pycbc_dlwave.io.gates import read_gates
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

START = 1_000_000_000
SERIES = pycbc.types.TimeSeries(np.ones(64), 1 / 8, epoch=START)


@pytest.fixture
def triangle(tmp_path):
    paths = [tmp_path / f"E-E{index}_TEST-{START}-8.gwf" for index in range(4)]
    for index, path in enumerate(paths):
        frames.write_frame(path, {f"E{index}:STRAIN": Strain(np.full(64, index), 8, START)})
    return paths


def test_files_are_keyed_by_detector_without_the_null_stream(triangle):
    opened = open_network(triangle)
    assert {key: source.fetch(0, 1)[0] for key, (source, _) in opened.items()} == {
        "E1": 1,
        "E2": 2,
        "E3": 3,
    }
    assert is_network(triangle, None, opened)
    assert list(open_network(triangle, ["E3", "E1:STRAIN"])) == ["E1", "E3"]
    assert not is_network(triangle[:2], None, open_network(triangle[:2]))


def test_the_null_stream_is_refused_alone_or_by_name(triangle):
    for strain, channel in [(triangle[0], None), (triangle, "E0"), ({"E0": SERIES}, None)]:
        with pytest.raises(InputError, match="null stream"):
            open_network(strain, channel)


def test_a_dictionary_keeps_its_keys():
    strain = {"H1:STRAIN": SERIES, "mine": SERIES, "E0": SERIES}
    assert list(open_network(strain)) == ["H1:STRAIN", "mine"]
    assert is_network({"H1": SERIES}, None, open_network({"H1": SERIES}))
    chosen = open_network(strain, "H1")
    assert (list(chosen), is_network(strain, "H1", chosen)) == (["H1:STRAIN"], False)
    with pytest.raises(InputError, match="there is no channel V1"):
        open_network(strain, ["H1", "V1"])


def test_gates_by_detector_apply_to_their_own():
    gates = read_gates({"H1:STRAIN": iter([(START, START + 1)])})
    assert (read_gates(gates, "H1"), read_gates(gates, "L1")) == (((START, START + 1),), ())
    with pytest.raises(InputError, match="key them by detector"):
        read_gates({"hanford": []})


def test_overlapping_blocks_unpack_each_frame_once(tmp_path, monkeypatch):
    samples = np.arange(3 * 2048 * 8.0)
    for index, part in enumerate(samples.reshape(3, -1)):
        strain = Strain(part, 8, START + 2048 * index)
        frames.write_frame(tmp_path / f"{index}.gwf", {"E1:STRAIN": strain})
    unpacked = []
    read = frames._read_strain
    monkeypatch.setattr(frames, "_read_strain", lambda *of: unpacked.append(of) or read(*of))
    source = open_strain([tmp_path / "*.gwf"])
    for start in range(0, 3 * 2048, 256):
        block = source.read(Span(start - 16, start + 272).shifted(START))
        np.testing.assert_array_equal(
            block.samples, samples[max(start - 16, 0) * 8 :][: len(block.samples)]
        )
    assert len(unpacked) == 3


@pytest.mark.parametrize("wrap", [as_network, open_network])
def test_a_channel_of_another_detector_than_the_series_is_refused(wrap):
    series = TimeSeries(np.ones(4096), t0=0, sample_rate=4096, name="E1:STRAIN")
    assert list(wrap(series, "E1")) == ["E1"]
    with pytest.raises(InputError, match="H1:STRAIN, and the strain is that of E1:STRAIN"):
        wrap(series, "H1:STRAIN")
