"""From whitened data to stitched waveforms in batches, with every long array on the device.

These are the steps that `extract` takes for one event, less its search for glitches and for
overlapping signals, and less any strain before the last segment.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Unpack

import numpy as np
from keras import ops

from pycbc_dlwave.bands.windows import FRAME_SECONDS, join, split
from pycbc_dlwave.common.backend import Tensor, on_device
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.detections import Detection, judge
from pycbc_dlwave.detection.event import Event, choose_band
from pycbc_dlwave.detection.options import (
    AnalysisOptions,
    PsdLike,
    StrainLike,
    TimeLike,
    make_settings,
    read_once,
)
from pycbc_dlwave.detection.outside_family import is_heavier_than_family
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import check_sample_rate, read_around, searched_spans
from pycbc_dlwave.extraction.reconstruction.aligned import stitching_graph
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.amplitudes import Geometry
from pycbc_dlwave.finder.finder import find_matches
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.network import Network
from pycbc_dlwave.finder.network_search import finish
from pycbc_dlwave.finder.onset import find_onset
from pycbc_dlwave.finder.significance import PRIOR_SNR, Significance, log_bayes_factor
from pycbc_dlwave.finder.synthesis import synthesise
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, Track, stack_series
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.networks.model import Model, load_model, load_with_family


@dataclass(frozen=True, eq=False)
class Batch:
    """Whitened segments of one length, rate and band, on the device. `Batch.of` makes one.

    Attributes
    ----------
    segments : sequence of Segment
        Each trigger's data on the host, with the merger times to search them for.
    stack, coarse_series
        The same data on the device, on the multiband grid and in the coarse bank's band.
    amplitude_shape
        A chirp's amplitude on the segments' Fourier bins, relative to that in the first bin.

    Examples
    --------
    >>> from pycbc_dlwave.batched import Batch
    >>> batch = Batch.of([strain], [1400000116])
    """

    segments: Sequence[Segment]
    stack: Stack
    coarse_series: Tensor
    amplitude_shape: Tensor

    @classmethod
    def of(
        cls,
        strains: Sequence[StrainLike],
        trigger_times: Sequence[TimeLike] | np.ndarray,
        psd: PsdLike | None = None,
        *,
        channel: str | None = None,
        **options: Unpack[AnalysisOptions],
    ) -> "Batch":
        """Whiten the strain round each trigger, on the host, and send it to the device.

        Parameters
        ----------
        strains : list
            A list with a series or a file for each trigger.
        trigger_times : list of float or str
            GPS or UTC times of the mergers, each good to a second.
        psd, channel, **options
            As for `pycbc_dlwave.extract`. The ``gates`` that you give are the only ones applied.
            The family defaults to that of the `aligned` model, and the band starts at the highest
            frequency that `extract` would choose for any of the segments.

        Returns
        -------
        Batch
            For `aligned_waveforms`.

        Raises
        ------
        InputError
            If `extract` would refuse a strain, or the segments differ in length, rate or band.

        Examples
        --------
        >>> batch = Batch.of([strain, strain], [1400000116, 1400000090])
        """
        is_list = isinstance(strains, list | tuple) and len(strains) > 0
        if not is_list or np.array(trigger_times, object).shape != (len(strains),):
            raise InputError("give a list of series, and a list with a trigger time for each")
        if options.get("family") is None:
            _, options["family"] = load_with_family("aligned", None)
        options = read_once(options)
        settings_of = cache(lambda detector: make_settings(detector, psd, **options))
        inputs = []
        for strain, time in zip(strains, map(seconds_from, trigger_times), strict=True):
            source, _ = as_source(strain, channel)
            settings = settings_of(source.detector)
            (mergers,) = searched_spans(source, time, settings.family)
            held = read_around(source, time, settings.family)
            inputs.append(
                (held, mergers, choose_band(settings, held, mergers.end - held.start_time))
            )
        low = max(settings.default_low for _, _, settings in inputs)
        segments = [
            condition(held, mergers, replace(settings, default_low=low))
            for held, mergers, settings in inputs
        ]
        return cls._send(segments)

    @classmethod
    def _send(cls, segments: Sequence[Segment]) -> "Batch":
        data = [segment.data for segment in segments]
        whiteners = [each.whitener for each in data]
        layouts = {f"{each.duration} s at {each.sample_rate} Hz, {each.band}" for each in whiteners}
        if len(layouts) > 1:
            raise InputError(
                "a batch needs segments that share one length, rate and band, and these are padded "
                f"to {'; '.join(sorted(layouts))}; make a batch of each kind"
            )
        amplitude = data[0].weighting.amplitude
        shape = amplitude / amplitude[0] * whiteners[0].waveform_roll_off
        return cls(
            segments=segments,
            stack=Stack.of(data),
            coarse_series=stack_series(data, segments[0].family.grid.coarse_band),
            amplitude_shape=ops.convert_to_tensor(shape.astype(np.float32)),
        )

    @property
    def family(self) -> Family:
        """The waveform family that the batch is searched with."""
        return self.segments[0].family

    @property
    def stretches(self) -> list[Conditioned]:
        """Each segment's data. Its ``whitened.strain.start_time`` is its waveform's GPS start."""
        return [segment.data for segment in self.segments]


@dataclass(frozen=True, eq=False)
class Waveforms:
    """What a batch gave.

    Attributes
    ----------
    matches : Matches
        Each segment's best template.
    significance : list of Significance
        Each one's ``snr``, ``false_alarm_probability`` and whether it is ``detected``.
    samples
        A float32 tensor on the device, (segments, samples), from the start of each segment. A
        segment with no signal has zeros.
    units : numpy.ndarray
        Times these, the samples are in the units of the strain, which float32 could not square.

    Examples
    --------
    >>> from pycbc_dlwave.batched import Batch, aligned_waveforms
    >>> found = aligned_waveforms(Batch.of([strain], [1400000116]))
    >>> found.significance[0].detected
    True
    """

    matches: Matches
    significance: list[Significance]
    samples: Tensor
    units: np.ndarray


def aligned_waveforms(batch: Batch, model: PathLike | Model = "aligned") -> Waveforms:
    """Find and extract the signal in each segment of a batch.

    Parameters
    ----------
    batch : Batch
        From `Batch.of`.
    model : str or Path, optional
        A model of the `aligned` preset, or its name or file.

    Returns
    -------
    Waveforms
        The stitched waveforms, still on the device, and the significance of each.

    Raises
    ------
    InputError
        If the model is of another preset, or of another family than the batch.

    Examples
    --------
    >>> from pycbc_dlwave.batched import Batch, aligned_waveforms
    >>> found = aligned_waveforms(Batch.of([strain], [1400000116]))
    >>> strains = numpy.asarray(found.samples) * found.units[:, None]
    """
    networks = load_model(model, ["aligned"], batch.family)
    mergers = [each.mergers.shifted(-each.strain.start_time) for each in batch.segments]
    matches = find_matches(batch.family, batch.stack, batch.coarse_series, mergers)
    signals = [_finish(segment, matches[index]) for index, segment in enumerate(batch.segments)]
    significance = [signal.significance for signal in signals]
    if any(signal.match.onset for signal in signals):
        matches = _gather([signal.match for signal in signals])

    envelopes = matches.envelopes
    corrections = networks.graph(envelopes.inputs)[..., -1, :]  # Those of both networks.
    _, stitched = stitching_graph(batch.family.duration)(envelopes, corrections)
    onsets = np.array([[signal.match.onset] for signal in signals])
    if onsets.any():
        stitched *= (batch.family.grid.frequencies >= onsets).astype(np.float32)[..., None]

    whitener = batch.segments[0].data.whitener
    bins = range(whitener.bins.start, whitener.bins.stop)
    spectra = synthesise(
        matches.templates,
        envelopes.times,
        stitched,
        np.angle(matches.scales),
        -np.minimum(matches.templates.merger_times, batch.family.duration),
        bins,
        whitener.duration,
    )
    detected = np.array([each.detected for each in significance], np.float32)
    samples = _inverse_transform(bins, whitener.size)(spectra, batch.amplitude_shape, detected)
    first_amplitudes = [data.weighting.amplitude[0] for data in batch.stretches]
    return Waveforms(matches, significance, samples, abs(matches.scales) * first_amplitudes)


def _finish(segment: Segment, match: Match) -> Detection:
    """Find where a match's signal starts, and judge it, as `extract` does for one detector."""
    if segment.family.holds_whole_signals and find_onset(match):
        network = Network(segment.family, [segment.data], Geometry.of_one_detector())
        found = finish(network, network.start_at(match), [match])
        (match,) = found.matches
        log_bayes = found.log_bayes_factor
    else:  # A network of one has this closed form, which spares the host a millisecond.
        log_bayes = log_bayes_factor(match.snr, match.log_odds, max(match.snr, PRIOR_SNR))
    verdict = judge(segment, match.snr, match.chi_squared, match.merger_time, log_bayes)
    signal = Detection("", segment.data, match, verdict)
    if signal.detected and is_heavier_than_family(Event(segment, signal, (), None)):
        return replace(signal, significance=replace(verdict, beyond_family=True))
    return signal


def _gather(matches: Sequence[Match]) -> Matches:
    """Put matches side by side again."""
    rows = zip(*(match.track for match in matches), strict=True)
    d_h, h_h = map(np.array, zip(*(match.binned for match in matches), strict=True))
    return Matches(
        templates=Templates.concatenate([match.template for match in matches]),
        tracks=Track(*(ops.convert_to_tensor(np.array(row, np.float32)) for row in rows)),
        d_h=d_h,
        h_h=h_h,
        log_odds=np.array([match.log_odds for match in matches]),
    )


@cache
def _inverse_transform(bins: range, size: int) -> Callable[..., Tensor]:
    """Return the graph from spectra's two parts, on those bins, to that many samples."""
    padding = [(0, 0), (bins.start, size // 2 + 1 - bins.stop)]

    def transform(parts: Sequence[Tensor], shape: Tensor, detected: Tensor) -> Tensor:
        return ops.irfft(tuple(ops.pad(x * shape * detected[:, None], padding) for x in parts))

    return on_device(transform)


def bank_free_graph(model: PathLike | Model = "blind") -> Callable[[Tensor], Tensor]:
    """Return the graph that splits whitened frames into bands, denoises them and stitches them.

    It runs no finder, so it cannot tell whether an event lies in the model's ``domain``, or is
    noise. For events whose SNR and chirp mass you do not know, use `pycbc_dlwave.extract`.

    Parameters
    ----------
    model : str or Path, optional
        A model of the `blind` or the `paper` preset, or its name or file.

    Returns
    -------
    callable
        It takes (events, samples): frames of `FRAME_SECONDS`, whitened to unit variance, with each
        merger `FRAME_MERGER` seconds in. It returns whitened waveforms on the device, over
        `WAVEFORM_SPAN` at `STITCHED_RATE`.

    Raises
    ------
    InputError
        If the model is of another preset, or has a band that was never trained.

    Examples
    --------
    >>> from pycbc_dlwave.batched import bank_free_graph
    >>> frames = numpy.random.default_rng(0).standard_normal((2, 128 * 4096), "float32")
    >>> waveforms = bank_free_graph("blind")(frames)
    """
    networks = load_model(model, ["blind", "paper"])
    networks.check_trained()

    @on_device
    def extract_frames(frames: Tensor) -> Tensor:
        bands = split(ops.cast(frames, "float32"))
        return join(networks(bands)[..., -1])

    def check_and_extract(frames: Tensor) -> Tensor:
        if len(frames.shape) != 2 or frames.shape[1] % FRAME_SECONDS:
            raise InputError(
                f"the frames have the shape {tuple(frames.shape)}; give one row of "
                f"{FRAME_SECONDS} s for each event"
            )
        check_sample_rate(frames.shape[1] // FRAME_SECONDS)
        return extract_frames(frames)

    return check_and_extract
