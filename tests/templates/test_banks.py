import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from pycbc.waveform import FilterBank, get_fd_waveform, get_td_waveform

from pycbc_dlwave import Extractions, Failure, InputError, export, read
from pycbc_dlwave.common.hdf import open_hdf, read_json
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.simulation.population import Source


@pytest.fixture(scope="module")
def other_detector(make_event, result, tmp_path_factory):
    """A frame of other noise, and the SNR that the true waveform over our span finds in it."""
    other = make_event(seed=9, duration=544, merger=330.2809)
    path = tmp_path_factory.mktemp("other") / "E-E2_TEST-1400000000-544.gwf"
    write_frame(path, {"E2:STRAIN": other.simulator.strain(other.samples)})
    since = np.arange(len(other.signal)) / 4096 - other.merger
    cut = other.signal * (since > result.span.start - result.merger_time)
    psd = pycbc.psd.EinsteinTelescopeP1600143(544 * 2048 + 1, 1 / 544, 10)
    snr = pycbc.filter.matched_filter(other.series(cut), other.series(), psd, 18, 1700)
    return path, other.time, abs(snr).max()


@pytest.fixture(scope="module")
def scaled_result(event):
    return event.extract(event.samples * 1e21)


def loudest_trigger(frame, options, folder):
    command = f"""--frame-files {frame} --channel-name E2:STRAIN --pad-data 8
        --gps-start-time 1400000016 --gps-end-time 1400000528 --psd-model EinsteinTelescopeP1600143
        --snr-threshold 8 --cluster-window 1 --cluster-function symmetric --chisq-bins 16
        --output {folder / "triggers.hdf"}"""
    program = Path(sys.executable).with_name("pycbc_inspiral")
    done = subprocess.run(
        [program, *shlex.split(command), *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    with h5py.File(folder / "triggers.hdf") as file:
        best = {
            name: file["E2"][name][np.argmax(file["E2/snr"])]
            for name in ("snr", "end_time", "chisq", "chisq_dof", "sigmasq")
        }
    return best | {"reduced": best["chisq"] / (2 * best["chisq_dof"] - 2)}


@pytest.mark.parametrize("template", ["stitched", "fitted", "parameters"])
def test_stock_pycbc_inspiral_finds_the_signal_with_the_printed_options(
    program, result, result_file, other_detector, tmp_path, template
):
    frame, time, best_snr = other_detector
    arguments = "--input-files", result_file, "--output-file", tmp_path / "my bank.hdf"
    status, output, _ = program("export", *arguments, "--template", template)
    assert status == 0
    trigger = loudest_trigger(frame, shlex.split(output.splitlines()[-1]), tmp_path)
    assert 0.97 * best_snr <= trigger["snr"] <= 1.03 * best_snr
    assert trigger["end_time"] == pytest.approx(time, abs=2e-3)
    assert trigger["reduced"] < 2
    distance = np.sqrt(trigger["sigmasq"]) / trigger["snr"]
    assert distance == pytest.approx(result.effective_distance, rel=0.1)


def test_a_stored_waveform_is_small_and_decompresses_to_the_template(result, tmp_path):
    export(result, tmp_path / "bank.hdf")
    assert (tmp_path / "bank.hdf").stat().st_size < 400_000
    for seconds in (128, 192):
        bank = FilterBank(
            str(tmp_path / "bank.hdf"),
            seconds * 2048 + 1,
            1 / seconds,
            np.complex128,
            low_frequency_cutoff=20,
        )
        expected = result.template(1 / seconds, seconds * 2048 + 1).numpy()
        expected *= result.effective_distance * pycbc.DYN_RANGE_FAC
        assert np.linalg.norm(bank[0].numpy() - expected) < 5e-3 * np.linalg.norm(expected)


def test_banks_are_split_and_noise_and_repeats_are_skipped(make_event, result, nothing, tmp_path):
    others = [make_event(source=Source(mass, 1.4)).extract() for mass in (1.9, 1.4)]
    results = [*others, nothing, Failure(0.0, InputError("no data")), result, result]
    written = export(results, tmp_path / "bank.hdf", templates_per_bank=2)
    assert written.files == {tmp_path / "bank-0.hdf": 2, tmp_path / "bank-1.hdf": 1}
    skipped = [reason.split(": ")[0] for reason in written.skipped]
    assert skipped == ["result 2", "result 3", "result 5"]
    with h5py.File(tmp_path / "bank-1.hdf") as file:
        assert file["mass1"][0] / 2**0.2 == pytest.approx(others[0].chirp_mass)
        assert list(file["compressed_waveforms"]) == [str(file["template_hash"][0])]


def test_a_bank_that_cannot_be_made_writes_nothing(result_file, nothing, tmp_path):
    for arguments, message in (
        ((nothing, tmp_path / "bank.hdf"), "no result holds a detection"),
        ((result_file, tmp_path / "bank.xml"), "end the name in .hdf"),
        ((result_file, result_file), "is an input"),
        ((result_file, [tmp_path / "a.hdf", tmp_path / "." / "a.hdf"]), "a name of its own"),
        (([1.4], tmp_path / "bank.hdf"), "result 0 is a float"),
        ((result_file, [tmp_path / "a.hdf", tmp_path / "b.hdf"]), "2 banks were named for 1"),
    ):
        with pytest.raises(InputError, match=message):
            export(*arguments)
    with pytest.raises(InputError, match="from 1 to 100000"):
        export(result_file, tmp_path / "bank.hdf", templates_per_bank=10**400)
    assert not list(tmp_path.iterdir())


def test_export_guards_a_result_that_was_read_and_an_earlier_split(result_file, tmp_path):
    results = Extractions({"E1:STRAIN": read(result_file)})
    with pytest.raises(InputError, match="is an input"):
        export(results, result_file)
    (tmp_path / "bank-1.hdf").touch()
    with pytest.raises(InputError, match="left over from an earlier split"):
        export(results, tmp_path / "bank.hdf", templates_per_bank=1)


def bank_content(path):
    """Return all that PyCBC filters with, but for its two `str` attributes."""
    with open_hdf(path, "bank", 2, load_family("bns-v2").stamp) as file:
        content = {name: file[name][()] for name in file.attrs["parameters"]}
        for key in file["template_hash"]:
            group = file[f"compressed_waveforms/{key}"]
            content[str(key)] = [
                group[name][()] for name in ("sample_points", "amplitude", "phase")
            ]
            content[str(key)].append(group.attrs["mismatch"])
        return content | {"provenance": read_json(file, "provenance")}


def test_a_damaged_bank_gives_the_same_content_or_an_error(result, survives_damage, tmp_path):
    export(result, tmp_path / "bank.hdf")
    survives_damage(tmp_path / "bank.hdf", bank_content)


def test_a_bank_that_is_written_again_keeps_its_permissions(result, tmp_path):
    path = tmp_path / "bank.hdf"
    path.touch(0o640)
    export(result, path)
    assert (path.stat().st_mode & 0o777, h5py.is_hdf5(path)) == (0o640, True)


def test_a_result_with_a_borrowed_significance_is_not_banked(program, result, tmp_path):
    borrowed = replace(result, significance_source="the scan's H1L1 trigger", snr=1.2)
    written = export([borrowed, result], tmp_path / "bank.hdf")
    (reason,) = written.skipped
    assert reason == (
        "result 0: its own data, at SNR 1.2, hold no detectable signal; its significance is that "
        "of the scan's H1L1 trigger"
    )
    borrowed.write(tmp_path / "quiet.hdf")
    arguments = "--input-files", tmp_path / "quiet.hdf", "--output-file", tmp_path / "noise.hdf"
    status, _, errors = program("export", *arguments)
    assert (status, "that of the scan's H1L1 trigger" in errors) == (1, True)
    assert not (tmp_path / "noise.hdf").exists()


@pytest.mark.parametrize("template", ["stitched", "fitted"])
def test_strain_of_unknown_scale_gives_the_same_bank_and_no_distance(
    template, scaled_result, result, tmp_path
):
    templates = []
    for name, each in (("scaled.hdf", scaled_result), ("plain.hdf", result)):
        export(each, tmp_path / name, template)
        bank = FilterBank(
            str(tmp_path / name), 2**17 + 1, 1 / 128, np.complex128, low_frequency_cutoff=30
        )
        templates.append(bank[0].numpy())
    assert np.linalg.norm(templates[0]) == pytest.approx(np.linalg.norm(templates[1]), rel=0.01)
    (origin,) = bank_content(tmp_path / "scaled.hdf")["provenance"]["templates"]
    assert origin["effective_distance"] is None


def test_the_approximant_gives_strain_of_unknown_scale_at_the_distance_asked_for(
    scaled_result, result, tmp_path
):
    scaled_result.write(tmp_path / "scaled.hdf")
    plus, _ = get_td_waveform(
        approximant="DLWAVE",
        dlwave_file=tmp_path / "scaled.hdf",
        delta_t=1 / 4096,
        distance=result.effective_distance,
    )
    ratio = np.linalg.norm(plus.numpy()) / np.linalg.norm(result.waveform.numpy())
    assert ratio == pytest.approx(1, rel=0.005)


@pytest.mark.parametrize(
    "wrong", [{"distance": 0}, {"delta_f": 1e-300}, {"delta_f": 1e-7}, {"f_final": 1e300}]
)
def test_the_approximant_limits_its_numbers(result_file, wrong):
    keywords = {"approximant": "DLWAVE", "dlwave_file": result_file, "delta_f": 1 / 128}
    with pytest.raises(InputError, match=r"must lie from|frequencies"):
        get_fd_waveform(**keywords | wrong)
