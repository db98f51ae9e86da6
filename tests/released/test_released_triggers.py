"""Trigger and alert files in each released format."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.family.file import DEFAULT_FAMILY, load_family
from pycbc_dlwave.finder.ranking import templates_of
from pycbc_dlwave.search.early_warning.alerts import read_alerts
from pycbc_dlwave.search.file import read_triggers

HERE = Path(__file__).parent
MERGER = 1400000028
CHIRP_MASS = 1.1747
FAMILY = load_family(DEFAULT_FAMILY)


@pytest.mark.parametrize("version", [1, 2])
def test_triggers_open_whole_and_their_coefficients_keep_their_meaning(version):
    triggers = pycbc_dlwave.read(HERE / f"triggers-{version}.hdf")
    assert triggers.events["time"] == pytest.approx([MERGER], abs=0.01)
    assert list(triggers.snr_series(0)) == ["E1", "E2"]
    assert triggers.events["hardware_injection"] == [version == 2]
    templates = templates_of(FAMILY, triggers.detectors["E2"], MERGER - 28)
    assert templates.chirp_masses == pytest.approx([CHIRP_MASS], abs=1e-3)


@pytest.mark.parametrize("version", [1, 2])
def test_alerts_open_whole(version):
    (alert,) = pycbc_dlwave.read(HERE / f"alerts-{version}.hdf")
    assert alert.merger_time == pytest.approx(MERGER, abs=0.5)
    assert float(alert.waveform.end_time) == alert.time == MERGER - 12
    assert len(alert.hardware_injections) == (version == 2)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("kind", "read"), [("triggers", read_triggers), ("alerts", read_alerts)])
def test_another_family_is_refused(kind, read, version):
    with pytest.raises(InputError, match="was made with the waveform family"):
        read(HERE / f"{kind}-{version}.hdf", replace(FAMILY, phases=-FAMILY.phases))


def test_damaged_triggers_are_the_same_or_refused(survives_damage):
    def content(path):
        triggers = read_triggers(path, FAMILY)
        series = {key: vars(each) for key, each in triggers.series.items()}
        return vars(triggers) | {"series": series}

    survives_damage(HERE / "triggers-2.hdf", content)


def test_damaged_alerts_are_the_same_or_refused(survives_damage):
    def content(path):
        return [vars(each) | {"strain": vars(each.strain)} for each in read_alerts(path, FAMILY)]

    survives_damage(HERE / "alerts-2.hdf", content)


def test_reading_triggers_loads_no_keras():
    script = "import sys, pycbc_dlwave; pycbc_dlwave.read(sys.argv[1]).hints('E1');"
    script += "assert 'keras' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, HERE / "triggers-2.hdf"], check=True)
