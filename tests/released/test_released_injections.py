"""Lists of mock data's injections in each released format."""

from pathlib import Path

from pycbc.inject import InjectionSet


def test_pycbc_reads_the_list():
    table = InjectionSet(str(Path(__file__).parent / "injections-1.hdf")).table
    assert (table["mass1"] >= table["mass2"]).all()
    assert (table["optimal_snr"] > table["optimal_snr_E1"]).all()
    assert table["tc"].min() > 1_400_000_000
