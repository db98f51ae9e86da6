import pickle
import shlex
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycbc import DYN_RANGE_FAC
from pycbc.waveform import FilterBank

import pycbc_dlwave
from pycbc_dlwave import InputError, compress, decompress
from pycbc_dlwave.compression.codecs import CODECS
from pycbc_dlwave.networks.model import read_model
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.simulation.population import Source


def template_of(waveforms, index, psd):
    return waveforms.template(index, psd.delta_f, len(psd))


def stored_template(path, index, psd, low):
    bank = FilterBank(str(path), len(psd), psd.delta_f, np.complex128, low_frequency_cutoff=low)
    return bank[index] / DYN_RANGE_FAC


@pytest.mark.keras
@pytest.mark.parametrize("codec", CODECS)
def test_each_codec_gives_back_a_banks_waveforms_and_its_table(
    codec, make_bank, psd, pycbc_mismatch, tmp_path
):
    columns = make_bank(300)
    compress(columns, tmp_path / "set.hdf", 1e-3, codec, progress=False)
    found = pycbc_dlwave.read(tmp_path / "set.hdf")
    assert (len(found), found.codec_name) == (300, codec)
    assert (tmp_path / "set.hdf").stat().st_size < 300 * 700
    np.testing.assert_array_equal(found.parameters["lambda2"], columns["lambda2"])
    for index in (0, found.mismatches.argmax()):
        waveform = template_of(found, index, psd)
        measured = pycbc_mismatch(waveform, columns, index, found.layout["f_lower"][index])
        assert found.mismatches[index] / 4 < measured < min(found.mismatches[index] + 2e-5, 1e-3)


@settings(max_examples=6)
@given(count=st.integers(1, 30), seed=st.integers(0, 99), most=st.sampled_from([1e-2, 1e-3, 1e-5]))
def test_any_set_keeps_the_mismatch_that_was_asked_for(
    make_bank, psd, pycbc_mismatch, count, seed, most
):
    columns = make_bank(count, seed)
    found = compress(columns, max_mismatch=most, low_frequency_cutoff=30, progress=False)
    worst = found.mismatches.argmax()
    assert pycbc_mismatch(template_of(found, worst, psd), columns, worst, 30) <= most


def test_results_come_back_on_their_own_samples(result_file, result, nothing, make_event, tmp_path):
    eccentric = make_event(
        80, source=Source(1.4, 1.3, eccentricity=0.05, approximant="TaylorF2Ecc")
    )
    short = make_event(30, merger=20.2, sample_rate=2048, duration=32)
    events = [make_event(), eccentric, short]
    results = [result, eccentric.extract(), short.extract()]
    compress([result_file, nothing, *results[1:]], tmp_path / "set.hdf", 1e-4, progress=False)
    assert (tmp_path / "set.hdf").stat().st_size < 60_000
    decoded = decompress(tmp_path / "set.hdf")
    for event, original, series in zip(events, results, decoded, strict=True):
        assert series.start_time == original.waveform.start_time
        assert len(series) == len(original.waveform)
        first, second = (
            event.simulator.whiten(np.pad(x.numpy(), (0, len(event.noise) - len(x))))
            for x in (original.waveform, series)
        )
        assert np.sum((first - second) ** 2) / np.sum(first**2) / 2 < 1.1e-4


def test_a_result_with_a_borrowed_significance_is_not_compressed(result, caplog):
    borrowed = replace(result, significance_source="the scan's H1L1 trigger", snr=1.2)
    assert list(compress([borrowed, result], progress=False).parameters["snr"]) == [result.snr]
    assert "significance is that of the scan's H1L1 trigger" in caplog.text
    with pytest.raises(InputError, match="no result holds a detection"):
        compress(borrowed, progress=False)


def test_strain_of_unknown_scale_keeps_its_units_and_claims_no_distance(
    event, result, psd, tmp_path
):
    scaled = event.extract(event.samples * 1e21)
    waveforms = compress([scaled, result], max_mismatch=1e-4, progress=False)
    assert np.isnan(waveforms.parameters["effective_distance"]).tolist() == [True, False]
    error = waveforms[0].numpy() - scaled.waveform.numpy()
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(scaled.waveform.numpy())

    waveforms.write_bank(tmp_path / "bank.hdf")
    first, second = (stored_template(tmp_path / "bank.hdf", i, psd, 30).numpy() for i in (0, 1))
    assert np.linalg.norm(first / 1e-20) == pytest.approx(np.linalg.norm(second / 1e-20), rel=0.01)


def test_the_executable_goes_from_a_bank_to_a_set_and_to_a_bank_that_pycbc_filters_with(
    program, make_bank, psd, pycbc_mismatch, tmp_path
):
    columns = make_bank(5, population="low-spin")
    table, packed, stored = (tmp_path / name for name in ("a.hdf", "b.hdf", "my bank.hdf"))
    with h5py.File(table, "w") as file:
        file.update(columns | {"f_lower": np.full(5, 32.0), "approximant": ["TaylorF2"] * 5})
    assert program("compress", "--input-files", table, "--output-file", packed)[0] == 0
    arguments = "--input-files", packed, "--output-file", stored
    assert "compressed already" in program("compress", *arguments)[2]

    status, output, _ = program("compress", "--decompress", *arguments)
    assert status == 0
    assert shlex.split(output.splitlines()[-1])[:2] == ["--bank-file", str(stored)]
    with h5py.File(stored) as file:
        assert file["mass1"][()] == pytest.approx(columns["mass1"])
    assert pycbc_mismatch(stored_template(stored, 3, psd, 32), columns, 3, 32, "TaylorF2") < 1e-3


def test_the_variational_codec_samples_new_chirps_like_its_set(make_bank):
    found = compress(make_bank(200, population="low-spin"), codec="variational", progress=False)
    new = found.sample(50, seed=1)
    masses = new.parameters["chirp_mass"]
    assert len(np.unique(masses)) == 50
    assert 0.8 < masses.min() < masses.max() < 1.85
    strain = new[0]
    strain.prepend_zeros(128 * 4096 - len(strain) - 8 * 4096)
    strain.append_zeros(8 * 4096)
    result = pycbc_dlwave.extract(strain / 500, 0, "EinsteinTelescopeP1600143", noise_free=True)
    assert result.chirp_mass == pytest.approx(masses[0], rel=2e-3)
    assert result.effective_distance == pytest.approx(500, rel=0.05)
    assert result.fit().snr > 0.99 * result.snr
    with pytest.raises(InputError, match="from 1 to 100000"):
        found.sample(10**11)
    with pytest.raises(InputError, match="only codec"):
        compress(make_bank(2), progress=False).sample(1)


def test_a_set_is_plain_data_that_outlives_its_model_and_its_bank(make_bank):
    columns = make_bank(5)
    model = read_model(model_path("autoencoder", ["autoencoder"]))
    waveforms = compress(columns, codec="denoising", model=model, progress=False)
    before = waveforms.template(1, 1, 500).numpy()
    columns["mass1"][:] = 0
    for variable in model.variables().values():
        variable.assign(np.zeros(variable.shape, "f4"))

    pickled = pickle.dumps(waveforms)
    assert b"keras.src" not in pickled
    copy = pickle.loads(pickled)
    assert copy.parameters["mass1"].min() >= 1
    np.testing.assert_array_equal(copy.template(1, 1, 500).numpy(), before)


def test_autoencoders_of_ones_own_train_and_travel_in_the_file(
    program, make_bank, psd, pycbc_mismatch, tmp_path
):
    model = tmp_path / "model.hdf"
    columns = make_bank(20)
    status, _, _ = program(
        "train", "--preset", "autoencoder", "--steps", 40, "--output-file", model
    )
    assert status == 0
    made = compress(columns, tmp_path / "set.hdf", codec="denoising", model=model, progress=False)
    model.unlink()
    waveform = template_of(decompress(tmp_path / "set.hdf"), 0, psd)
    assert pycbc_mismatch(waveform, columns, 0, made.layout["f_lower"][0]) < 1e-3


@pytest.mark.parametrize(
    ("delta_f", "length"), [(0, 100), (np.nan, 100), (np.inf, 100), (1, 10**11), (1, 2.5)]
)
def test_a_template_on_an_impossible_grid_is_refused(make_bank, delta_f, length):
    with pytest.raises(InputError, match=r"delta_f is|frequencies"):
        compress(make_bank(1), progress=False).template(0, delta_f, length)


@pytest.mark.parametrize(
    "option", [("--sample", 10**11), ("--seed", 10**30), ("--max-mismatch", "nan")]
)
def test_the_executable_limits_its_numbers(program, capsys, option):
    with pytest.raises(SystemExit):
        program("compress", "--input-files", "a.hdf", "--output-file", "b.hdf", *option)
    assert "is not a number from" in capsys.readouterr().err
