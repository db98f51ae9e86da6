"""From whitened data to stitched waveforms in batches, with every long array on the device.

These are the steps that `extract` takes for one event, less its search for glitches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.bands.windows import join, split
from pycbc_dlwave.common.backend import Tensor, on_device
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.detection.segments import condition, read_around, searched_span
from pycbc_dlwave.extraction.reconstruction.aligned import corrected
from pycbc_dlwave.finder.finder import find_chirps
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.significance import Significance, false_alarm_probability
from pycbc_dlwave.finder.synthesis import synthesise
from pycbc_dlwave.finder.tracks import Stack
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.types.span import Span


@dataclass(frozen=True)
class Batch:
    """Whitened stretches of one length, rate and band, on the device."""

    stretches: Sequence[Conditioned]
    mergers: Sequence[Span]
    """The times to search, in seconds from each one's start."""
    threshold: float
    stack: Stack
    shape: Tensor
    """A chirp's amplitude on the stretches' Fourier grid, from 1 at its start."""

    @classmethod
    def of(cls, strains: Sequence[Any], trigger_times: Sequence[Any], **options: Any) -> "Batch":
        """Whiten the strain round each trigger, on the host, and send it to the device.

        The arguments are those of `extract`, with one strain for each trigger time.
        """
        if not isinstance(strains, list | tuple) or np.shape(trigger_times) != (len(strains),):
            raise InputError("give a list of series, and a list with a trigger time for each")
        settings, stretches, mergers = make_settings("", **options), [], []
        for strain, time in zip(strains, map(seconds_from, trigger_times), strict=True):
            searched = searched_span(source := as_source(strain)[0], time)
            stretch = read_around(source, time)
            stretches.append(condition(stretch, searched, settings))
            mergers.append(searched.shifted(-stretch.start_time))
        whiteners = [data.whitened.whitener for data in stretches]
        if len({(each.band, each.sample_rate, each.duration) for each in whiteners}) != 1:
            raise InputError("a batch needs stretches that share one length, rate and band")
        amplitude = stretches[0].weighting.amplitude
        shape = ops.convert_to_tensor(
            (amplitude / amplitude[0] * whiteners[0].roll_off).astype("f4")
        )
        return cls(stretches, mergers, settings.false_alarm_probability, Stack.of(stretches), shape)


@dataclass(frozen=True)
class Waveforms:
    """What a batch gave."""

    chirps: Matches
    significance: list[Significance]
    samples: Tensor
    """From the start of each stretch, on the device: (stretches, samples). Zeros for no signal."""
    units: np.ndarray
    """Times these, the samples are in strain, which float32 could not square."""


@cache
def _to_time(first: int, size: int) -> Any:
    def transform(parts: Sequence[Tensor], shape: Tensor, detected: Tensor) -> Tensor:
        padding = [(0, 0), (first, size // 2 + 1 - first - shape.shape[0])]
        return ops.irfft(tuple(ops.pad(x * shape * detected[:, None], padding) for x in parts))

    return on_device(transform)


def aligned_waveforms(batch: Batch, model: Model) -> Waveforms:
    """Find and extract the signal in each stretch, with a model of the `aligned` preset."""
    if model.preset.name != "aligned":
        raise InputError(f"the model is of the preset {model.preset.name}; give an aligned one")
    chirps = find_chirps(batch.stack, batch.mergers)
    significance = [
        Significance(snr, scatter, false_alarm_probability(snr, span.duration), batch.threshold)
        for snr, scatter, span in zip(chirps.snrs, chirps.chi_squared, batch.mergers, strict=True)
    ]
    envelopes = chirps.envelopes
    _, joined = corrected(envelopes, model.graph(envelopes.inputs)[..., -1, :])
    whitener, angles = batch.stretches[0].whitened.whitener, np.angle(chirps.scales)
    parts = synthesise(
        chirps.places, envelopes.times, joined, angles, WAVEFORM_SPAN.start, whitener
    )
    detected = np.array([each.detected for each in significance], np.float32)
    samples = _to_time(whitener.bins.start, whitener.size)(parts, batch.shape, detected)
    units = abs(chirps.scales) * [data.weighting.amplitude[0] for data in batch.stretches]
    return Waveforms(chirps, significance, samples, units)


def bank_free_graph(model: Model) -> Any:
    """Return the map from whitened frames, as `bands.windows` lays them, to stitched waveforms."""
    if model.preset.name == "aligned":
        raise InputError("an aligned model needs the finder; use aligned_waveforms")
    return on_device(partial(_bank_free, model))


def _bank_free(model: Model, frames: Tensor) -> Tensor:
    return join(model(split(frames))[..., -1])
