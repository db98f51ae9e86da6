"""Trigger and alert files in each released format."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.early_warning.file import read_alerts
from pycbc_dlwave.family.file import DEFAULT_FAMILY, load_family
from pycbc_dlwave.finder.ranking import templates_of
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


def test_a_networks_triggers_alerts_and_catalogue_open_whole():
    triggers = pycbc_dlwave.read(HERE / "triggers-3.hdf")
    (event,) = triggers.events
    assert (event["time"], event["chirp_mass"]) == pytest.approx((MERGER, CHIRP_MASS), abs=0.02)
    assert event["mass1"] * event["mass2"] == pytest.approx(1.4 * 1.3, rel=0.1)
    (alert,) = pycbc_dlwave.read(HERE / "alerts-3.hdf")
    assert alert.merger_time - MERGER == pytest.approx(0, abs=0.5)
    assert [each.detector for each in alert.observations] == ["E1", "E2"]
    catalogue = pycbc_dlwave.read(HERE / "catalogue-1.hdf")
    waveform = catalogue.waveform(0, "E2", span=(MERGER - 2, MERGER + 2))
    assert waveform.sample_times[abs(waveform).numpy().argmax()] == pytest.approx(MERGER, abs=0.03)


def test_older_triggers_have_no_physical_templates():
    assert np.isnan(pycbc_dlwave.read(HERE / "triggers-2.hdf").events["mass1"]).all()


def test_a_damaged_catalogue_is_the_same_or_refused(survives_damage):
    def content(path):
        catalogue = pycbc_dlwave.read(path)
        return vars(catalogue) | {"fits": [vars(fit) for fit in catalogue.fits]}

    survives_damage(HERE / "catalogue-1.hdf", content)


def test_damaged_triggers_are_the_same_or_refused(survives_damage):
    def content(path):
        triggers = read_triggers(path, FAMILY)
        series = {key: vars(each) for key, each in triggers.series.items()}
        return vars(triggers) | {"series": series}

    survives_damage(HERE / "triggers-2.hdf", content)


def test_damaged_alerts_are_the_same_or_refused(survives_damage):
    def content(path):
        alerts = read_alerts(path, FAMILY)
        return [vars(each) | {"make_strain": vars(each.strain)} for each in alerts]

    survives_damage(HERE / "alerts-2.hdf", content)


def test_reading_triggers_loads_no_keras():
    script = "import sys, pycbc_dlwave; pycbc_dlwave.read(sys.argv[1]).hints('E1');"
    script += "assert 'keras' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, HERE / "triggers-2.hdf"], check=True)
