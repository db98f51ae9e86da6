import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.batched import Batch, aligned_waveforms
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.simulation.population import Source

pytestmark = pytest.mark.keras


def test_a_batch_gives_what_extracting_each_event_does(make_event):
    events = [make_event(20, 1), make_event(0, 2), make_event(60, 3, Source(2.1, 1.6, 0.5), 110.7)]
    times = [event.time + 0.4 for event in events]
    found = aligned_waveforms(Batch.of([e.series() for e in events], times), load_model("aligned"))
    strains = np.asarray(found.samples) * found.units[:, None]
    assert [each.detected for each in found.significance] == [True, False, True]
    assert not strains[1].any()
    for event, strain in zip(events[::2], strains[::2], strict=True):
        alone = event.extract().parts["waveform"]()
        ours = strain[event.simulator.strain(strain).indices(alone.span)]
        settled = slice(event.simulator.sample_rate, None)
        assert np.linalg.norm((ours - alone.samples)[settled]) < 0.01 * np.linalg.norm(
            alone.samples
        )


def test_a_batch_of_unlike_stretches_is_refused(make_event):
    events = [make_event(), make_event(sample_rate=2048)]
    with pytest.raises(InputError, match="one length, rate and band"):
        Batch.of([event.series() for event in events], [event.time for event in events])


def test_a_batch_needs_a_time_for_each_series_and_a_model_of_its_kind(event):
    with pytest.raises(InputError, match="a trigger time for each"):
        Batch.of([event.series()] * 2, event.time)
    with pytest.raises(InputError, match="of the preset blind"):
        aligned_waveforms(Batch.of([event.series()], [event.time]), load_model("blind"))
