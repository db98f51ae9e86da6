import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycbc import DYN_RANGE_FAC
from pycbc.filter import overlap, sigma
from pycbc.psd import EinsteinTelescopeP1600143
from pycbc.waveform import FilterBank, get_fd_waveform

import pycbc_dlwave
from pycbc_dlwave import InputError, compress, decompress
from pycbc_dlwave.compression.codecs import CODECS
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, POPULATIONS, Source

PSD = EinsteinTelescopeP1600143(256 * 2048 + 1, 1 / 256, 10)


def bank(count, seed=0, population="wide"):
    rng = np.random.default_rng(seed)
    sources = [POPULATIONS[population].draw(rng) for _ in range(count)]
    return {name: np.array([getattr(source, name) for source in sources]) for name in PARAMETERS}


def mismatch(waveform, columns, index, low, approximant=APPROXIMANT):
    row = {name: column[index] for name, column in columns.items()}
    true = get_fd_waveform(approximant=approximant, delta_f=1 / 256, f_lower=low, f_ref=20, **row)[
        0
    ]
    true.resize(len(PSD))
    assert sigma(waveform, PSD, low, 2040) == pytest.approx(sigma(true, PSD, low, 2040), rel=0.15)
    return 1 - overlap(true, waveform, PSD, low + 0.01, 2040)


@pytest.mark.keras
@pytest.mark.parametrize("codec", CODECS)
def test_each_codec_gives_back_a_banks_waveforms_and_its_table(codec, tmp_path):
    columns = bank(300)
    compress(columns, tmp_path / "set.hdf", 1e-3, codec, progress=False)
    found = pycbc_dlwave.read(tmp_path / "set.hdf")
    assert (len(found), found.codec_name) == (300, codec)
    assert (tmp_path / "set.hdf").stat().st_size < 300 * 700
    np.testing.assert_array_equal(found.parameters["lambda2"], columns["lambda2"])
    for index in (0, found.mismatches.argmax()):
        waveform = found.template(index, 1 / 256, len(PSD))
        measured = mismatch(waveform, columns, index, found.layout["f_lower"][index])
        assert found.mismatches[index] / 4 < measured < min(found.mismatches[index] + 2e-5, 1e-3)


@settings(max_examples=6)
@given(st.integers(1, 30), st.integers(0, 99), st.sampled_from([1e-2, 1e-3, 1e-5]))
def test_any_set_keeps_the_mismatch_that_was_asked_for(count, seed, most):
    columns = bank(count, seed)
    found = compress(columns, max_mismatch=most, low_frequency_cutoff=30, progress=False)
    worst = found.mismatches.argmax()
    assert mismatch(found.template(worst, 1 / 256, len(PSD)), columns, worst, 30) <= most


def test_results_come_back_on_their_own_samples(result_file, result, nothing, make_event, tmp_path):
    eccentric = make_event(
        80, source=Source(1.4, 1.3, eccentricity=0.05, approximant="TaylorF2Ecc")
    )
    short = make_event(30, merger=20.2, sample_rate=2048, duration=32)
    events = [make_event(), eccentric, short]
    results = [result, eccentric.extract(), short.extract()]
    compress([result_file, nothing, *results[1:]], tmp_path / "set.hdf", 1e-4, progress=False)
    assert (tmp_path / "set.hdf").stat().st_size < 60_000
    for event, original, series in zip(
        events, results, decompress(tmp_path / "set.hdf"), strict=True
    ):
        assert (series.start_time, len(series)) == (
            original.waveform.start_time,
            len(original.waveform),
        )
        first, second = (
            event.simulator.whiten(np.pad(x.numpy(), (0, len(event.noise) - len(x))))
            for x in (original.waveform, series)
        )
        assert np.sum((first - second) ** 2) / np.sum(first**2) / 2 < 1.1e-4


def test_the_executable_goes_from_a_bank_to_a_set_and_to_a_bank_that_pycbc_filters_with(
    program, tmp_path
):
    columns, paths = bank(5, population="low-spin"), [tmp_path / f"{name}.hdf" for name in "abc"]
    with h5py.File(paths[0], "w") as file:
        file.update(columns | {"f_lower": np.full(5, 32.0), "approximant": np.full(5, b"TaylorF2")})
    assert program("compress", "--input-files", paths[0], "--output-file", paths[1])[0] == 0
    assert (
        "compressed already"
        in program("compress", "--input-files", paths[1], "--output-file", paths[2])[2]
    )
    assert (
        program("compress", "--decompress", "--input-files", paths[1], "--output-file", paths[2])[0]
        == 0
    )
    filters = FilterBank(
        str(paths[2]),
        len(PSD),
        1 / 256,
        np.complex128,
        low_frequency_cutoff=32,
        enable_compressed_waveforms=True,
    )
    assert filters.table["mass1"] == pytest.approx(columns["mass1"])
    assert mismatch(filters[3] / DYN_RANGE_FAC, columns, 3, 32, "TaylorF2") < 1e-3


def test_the_variational_codec_samples_new_chirps_like_its_set():
    found = compress(bank(200, population="low-spin"), codec="variational", progress=False)
    new = found.sample(50, seed=1)
    masses = new.parameters["chirp_mass"]
    assert (len(np.unique(masses)), masses.min() > 0.8, masses.max() < 1.85) == (50, True, True)
    strain = new[0]
    strain.prepend_zeros(128 * 4096 - len(strain) - 8 * 4096)
    strain.append_zeros(8 * 4096)
    result = pycbc_dlwave.extract(strain / 500, 0, "EinsteinTelescopeP1600143", noise_free=True)
    assert result.chirp_mass == pytest.approx(masses[0], rel=2e-3)
    assert result.effective_distance == pytest.approx(500, rel=0.05)
    assert result.fit().snr > 0.99 * result.snr
    with pytest.raises(InputError, match="only codec"):
        compress(bank(2), progress=False).sample(1)


def test_autoencoders_of_ones_own_train_and_travel_in_the_file(program, tmp_path):
    model, columns = tmp_path / "model.hdf", bank(20)
    assert (
        program("train", "--preset", "autoencoder", "--steps", 40, "--output-file", model)[0] == 0
    )
    made = compress(columns, tmp_path / "set.hdf", codec="denoising", model=model, progress=False)
    model.unlink()
    waveform = decompress(tmp_path / "set.hdf").template(0, 1 / 256, len(PSD))
    assert mismatch(waveform, columns, 0, made.layout["f_lower"][0]) < 1e-3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"spin1x": [0.3, 0]}, {}, "only aligned-spin"),
        ({"mass1": [1.4, np.nan]}, {}, "template 1 has mass1 = nan"),
        ({"mass1": [1.4]}, {}, "1 of mass1, and 2 of mass2"),
        ({"f_lower": [30, 5]}, {}, "starts at 5 Hz"),
        ({}, {"approximant": "Nothing"}, "cannot be used"),
        ({}, {"max_mismatch": 0}, "must lie from"),
    ],
)
def test_a_bank_that_cannot_be_compressed_says_why(change, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        compress(bank(2) | change, tmp_path / "set.hdf", progress=False, **options)
    assert not list(tmp_path.iterdir())
