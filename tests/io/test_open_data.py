import io
import sys

import h5py
import pytest
from gwosc.api import v2

from pycbc_dlwave import InputError
from pycbc_dlwave.io.open_data import cache_folder, fetch_event, is_event_name

pytest_plugins = ["tests.io.gwosc_stand_in"]

GPS = 1187008882.4


@pytest.fixture
def strain_file(tmp_path):
    def write(detector, before, duration):
        start = int(GPS) - before
        path = tmp_path / f"{detector[0]}-{detector}_GWOSC_4KHZ_R1-{start}-{duration}.hdf5"
        with h5py.File(path, "w") as file:
            file["meta/Detector"] = detector
        return path

    return write


def names(event):
    return {detector: [path.name for path in paths] for detector, paths in event.files.items()}


def test_event_names_are_told_from_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "GW150914").touch()
    assert all(map(is_event_name, ["GW170817", "gw170817", "GW190425_081805", "GW170817-v3"]))
    assert not any(map(is_event_name, ["GW150914", "GW170817.hdf", "GW17", tmp_path, ["GW170817"]]))


def test_the_shortest_file_that_holds_the_inspiral_is_fetched_once(gwosc, strain_file):
    files = [
        strain_file("H1", 15, 32),
        strain_file("H1", 2047, 4096),
        strain_file("H1", 1023, 2048),
    ]
    only_short = strain_file("L1", 15, 32)
    gwosc.add_event("GW170817", GPS, [*files, only_short])
    event = fetch_event("gw170817")
    assert (event.name, event.gps) == ("GW170817", GPS)
    assert names(event) == {"H1": [files[2].name], "L1": [only_short.name]}
    assert event.files["H1"][0].read_bytes() == files[2].read_bytes()

    gwosc.requests.clear()
    v2.JSON_CACHE.clear()
    assert fetch_event("GW170817") == event
    assert names(fetch_event("GW170817", ["L1"])) == {"L1": [only_short.name]}
    assert gwosc.requests == []

    event.files["L1"][0].write_bytes(only_short.read_bytes()[:900])
    assert fetch_event("GW170817").files["L1"][0].read_bytes() == only_short.read_bytes()


def test_an_event_with_no_files_of_its_own_takes_the_runs_across_a_boundary(gwosc, strain_file):
    run = [strain_file("L1", 30 + 4096 * earlier, 4096) for earlier in (2, 1, 0, -1)]
    gwosc.add_event("GW230529_181500", GPS, [], run)
    assert names(fetch_event("GW230529_181500")) == {"L1": [run[1].name, run[2].name]}


@pytest.mark.parametrize("progress", [True, False])
def test_a_terminal_shows_progress_unless_told_not_to(gwosc, strain_file, monkeypatch, progress):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", Terminal())
    gwosc.add_event("GW170817", GPS, [strain_file("H1", 15, 32)])
    fetch_event("GW170817", progress=progress)
    assert ("100.00%" in sys.stdout.getvalue()) == progress


def test_what_cannot_be_fetched_is_named_and_leaves_nothing(gwosc, strain_file):
    path = strain_file("H1", 15, 32)
    gwosc.add_event("GW170817", GPS, [path])
    with pytest.raises(InputError, match="has no event GW170818"):
        fetch_event("GW170818")
    with pytest.raises(InputError, match=r"no strain of K1 .* \[H1\]"):
        fetch_event("GW170817", ["H1", "K1"])
    path.write_text("<html>Busy</html>")
    with pytest.raises(InputError, match="did not give a whole HDF5 file"):
        fetch_event("GW170817")

    gwosc.stop()
    with pytest.raises(InputError, match=r"cannot download .* check the network"):
        fetch_event("GW170817")
    with pytest.raises(InputError, match=r"cannot look GW150914 up .* check the network"):
        fetch_event("GW150914")
    assert not [path for path in cache_folder().rglob("*") if path.is_file()]
