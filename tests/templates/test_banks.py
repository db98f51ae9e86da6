import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from pycbc.waveform import FilterBank

from pycbc_dlwave import Extractions, InputError, export, read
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


@pytest.mark.parametrize(
    ("template", "segment_length"),
    [("stitched", 256), ("stitched", 512), ("fitted", 256), ("parameters", 512)],
)
def test_stock_pycbc_inspiral_finds_the_signal_with_the_printed_options(
    program, result, result_file, other_detector, tmp_path, template, segment_length
):
    frame, time, best_snr = other_detector
    arguments = "--input-files", result_file, "--output-file", tmp_path / "bank.hdf"
    status, output, _ = program("export", *arguments, "--template", template)
    assert status == 0
    options = [*shlex.split(output.splitlines()[-1]), "--segment-length", str(segment_length)]
    trigger = loudest_trigger(frame, options, tmp_path)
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
    results = [*others, nothing, result, result]
    written = export(results, tmp_path / "bank.hdf", templates_per_bank=2)
    assert written.files == {tmp_path / "bank-0.hdf": 2, tmp_path / "bank-1.hdf": 1}
    assert [reason.split(": ")[0] for reason in written.skipped] == ["result 2", "result 4"]
    with h5py.File(tmp_path / "bank-1.hdf") as file:
        assert file["mass1"][0] / 2**0.2 == pytest.approx(others[0].chirp_mass)
        assert list(file["compressed_waveforms"]) == [str(file["template_hash"][0])]


def test_a_bank_that_cannot_be_made_writes_nothing(result_file, nothing, tmp_path):
    for arguments, message in (
        ((nothing, tmp_path / "bank.hdf"), "no result holds a detection"),
        ((result_file, tmp_path / "bank.xml"), "end the name in .hdf"),
        ((result_file, result_file), "is an input"),
        ((result_file, [tmp_path / "a.hdf", tmp_path / "b.hdf"]), "2 banks were named for 1"),
    ):
        with pytest.raises(InputError, match=message):
            export(*arguments)
    assert not list(tmp_path.iterdir())


def test_export_guards_a_result_that_was_read_and_an_earlier_split(result_file, tmp_path):
    results = Extractions({"E1:STRAIN": read(result_file)})
    with pytest.raises(InputError, match="is an input"):
        export(results, result_file)
    (tmp_path / "bank-1.hdf").touch()
    with pytest.raises(InputError, match="left over from an earlier split"):
        export(results, tmp_path / "bank.hdf", templates_per_bank=1)
