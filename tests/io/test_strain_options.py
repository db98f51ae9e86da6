import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycbc_dlwave import InputError
from pycbc_dlwave.io.strain_options import injected, resampled
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource


def tone(frequency, rate):
    return np.sin(2 * np.pi * frequency * np.arange(4 * rate) / rate + 1)


@given(st.sampled_from([2, 3, 8]), st.floats(20, 850), st.floats(0.1, 3))
def test_any_part_of_resampled_strain_keeps_the_band_and_loses_its_alias(factor, frequency, start):
    rate = 2048 * factor
    fast = Strain(tone(frequency, rate) + tone(2048 - frequency, rate), rate, 0)
    part = resampled(StrainSource.holding(fast), 2048).read(Span(start, start + 0.5))
    expected = tone(frequency, 2048)[round(part.start_time * 2048) :][: len(part.samples)]
    assert part.samples == pytest.approx(expected, abs=1e-4)


def test_resampled_fill_keeps_sharp_edges():
    samples = tone(100, 16384)
    samples[16384 : 2 * 16384] = 0
    source = resampled(StrainSource.holding(Strain(samples, 16384, 0)), 2048)
    slow = source.read(source.span).samples
    assert not slow[2048:4096].any()
    kept = (slow != 0) & (abs(np.arange(len(slow)) - 4096) < 4000)
    assert kept.sum() > 5800
    assert slow[kept] == pytest.approx(tone(100, 2048)[kept], abs=1e-4)


def test_a_tiny_injection_file_that_claims_too_many_rows_is_refused(tmp_path):
    with h5py.File(tmp_path / "injections.hdf", "w") as file:
        file.create_dataset("tc", (10**11,), float, chunks=(1024,))
    source = StrainSource.holding(Strain(tone(100, 2048), 2048, 0), "H1:STRAIN")
    with pytest.raises(InputError, match="claims 100000000000 rows"):
        injected(source, tmp_path / "injections.hdf", 1, noise_free=False)
