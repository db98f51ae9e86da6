"""Gather an event and its waveform into a result."""

import hashlib
import math
from dataclasses import replace

import numpy as np

from pycbc_dlwave.common.provenance import command_line, versions
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.detections import Detection
from pycbc_dlwave.detection.early_data import held_before
from pycbc_dlwave.detection.event import Event, Trigger
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.joint import JointEvent
from pycbc_dlwave.detection.outside_family import find_outside_family
from pycbc_dlwave.detection.selection import around
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.whole_signal import LONG_SECONDS
from pycbc_dlwave.extraction.notes import write_notes
from pycbc_dlwave.extraction.provenance import Provenance
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.series import EarlyStrain, SynthesisedSeries
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.finder.significance import CHI_SQUARED_DEGREES
from pycbc_dlwave.io.detectors import OpenedStrain
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

TRACK_STRIDE = 32
"""One in this many of the grid's points draws a smooth track."""


def fingerprint(
    source: StrainSource,
    strain: Strain,
    searched: Span,
    trigger: Trigger,
    settings: Settings,
    model: Model,
) -> str:
    """Return a hash of all that decides a detector's result, but for any early samples."""
    hint = trigger.describe() if isinstance(trigger, Hint) else None
    earlier_seconds = held_before(source, strain.start_time, LONG_SECONDS.end)
    return settings.fingerprint(strain, searched, hint, model.sha256, earlier_seconds)


def digest_of(early: Strain) -> str:
    """Return a hash of slow strain, but for its last digits, which depend on how it was read."""
    return hashlib.sha256(np.frexp(early.samples)[0].astype(np.float16).data).hexdigest()


def report_each(
    joint: JointEvent, waveform: Reconstruction | None, opened: OpenedStrain, model: Model
) -> dict[str, Extraction]:
    """Return the result of each detector of a fit, with its own share of the waveform."""
    results = {}
    for key, event in joint.events.items():
        source, style = opened[key]
        share = joint.shares[key]
        own = waveform.seen_in(event.signal, share) if waveform and share is not None else waveform
        results[key] = replace(report(event, own, source, model), style=style)
    return results


def report(
    event: Event, waveform: Reconstruction | None, source: StrainSource, model: Model
) -> Extraction:
    """Return the result of an event, and of its waveform if it is a signal."""
    signal = event.signal
    match = signal.match
    data = signal.data
    detected = signal.detected
    outside = find_outside_family(event)
    flagged = around(signal.merger_time, 0) if detected else event.segment.mergers
    injections = source.injections_near(flagged)
    strain_at_1_hz = abs(match.scale) * data.weighting.strain_at_1_hz / data.strain_scale
    distance = effective_distance(match.chirp_mass, strain_at_1_hz) if detected else math.nan
    series = SynthesisedSeries(
        strain=event.segment.strain,
        gaps=data.whitened.gaps,
        whitener=data.whitener,
        whitened_spectrum=data.whitened.spectrum.astype(np.complex64),
        reconstruction=waveform,
        last_merger_time=event.segment.searched_span.end,
        early=_early_strain(data) if waveform and waveform.has_early_part else None,
    )
    return Extraction(
        detected=detected,
        snr=match.snr,
        false_alarm_probability=signal.significance.false_alarm_probability,
        reduced_chi_squared=match.chi_squared / CHI_SQUARED_DEGREES,
        merger_time=signal.merger_time if detected else math.nan,
        chirp_mass=match.chirp_mass if detected else math.nan,
        effective_distance=distance,
        strain_scale=data.strain_scale,
        channel=source.channel,
        notes=write_notes(event, source, injections, outside),
        significance_source=signal.significance_source,
        hardware_injections=injections,
        outside_family=outside is not None,
        span=waveform.whole_span if waveform else data.strain.span,
        sample_rate=data.strain.sample_rate,
        track=_track(signal) if detected else np.empty((0, 2)),
        heterodyne=SummaryData.of(match, data, event.segment.family) if detected else None,
        fitted=None,
        family=event.segment.family,
        provenance=_provenance(event, source, model),
        series=series,
    )


def _early_strain(data: Conditioned) -> EarlyStrain | None:
    if data.early is None:
        return None
    spectrum = data.early.whitened.spectrum.astype(np.complex64)
    return EarlyStrain(data.early.whitener, spectrum, data.early.strain.span)


def _track(signal: Detection) -> np.ndarray:
    """Return the time from the merger and the frequency, where the signal is in the data."""
    match = signal.match
    track = match.track
    # The template is cut off at the merger, where its taper has fallen to a half.
    in_data = track.times > -match.merger_time - match.early_seconds
    audible = (track.full_power > 0) & (track.taper > 0.5) & in_data
    points = np.column_stack([track.times, match.family.grid.frequencies])
    return points[audible][::TRACK_STRIDE].copy()


def _provenance(event: Event, source: StrainSource, model: Model) -> Provenance:
    segment = event.segment
    settings = segment.settings
    data = event.signal.data
    files = settings.input_files(source)
    if model.path:
        files.append(model.path)
    return Provenance(
        versions=versions(),
        command=command_line(),
        fingerprint=fingerprint(
            source, segment.strain, segment.searched_span, event.trigger, settings, model
        ),
        model=model.preset.name,
        model_sha256=model.sha256,
        input_files=tuple(files),
        input_span=source.span,
        analysed_span=segment.strain.span,
        searched_span=segment.searched_span,
        frequency_band=data.whitener.band,
        threshold=settings.false_alarm_probability,
        noise_free=settings.noise_free,
        gates=data.all_gates,
        gaps=data.all_gaps,
        psd=data.whitener.psd,
        network=event.network,
        early_span=data.early.strain.span if data.early else None,
        early_digest=digest_of(data.early.strain) if data.early else "",
    )
