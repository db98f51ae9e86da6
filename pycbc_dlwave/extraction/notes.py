"""What a reader of a result should know, in words."""

import math
from collections.abc import Iterator

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SECONDS
from pycbc_dlwave.detection.event import Event
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.outside_family import OutsideFamily
from pycbc_dlwave.types.span import Span, describe_spans
from pycbc_dlwave.types.strain import HardwareInjection, StrainSource

MERGER_SECONDS = 0.1
"""The last this long of a signal fixes its merger."""


def write_notes(
    event: Event,
    source: StrainSource,
    injections: tuple[HardwareInjection, ...],
    outside: OutsideFamily | None,
) -> tuple[str, ...]:
    """Return the notes on an event's data, on its other signals and on its verdict."""
    notes = [
        f"the strain's masks flag a {kind} hardware injection at GPS {span}"
        for span, kind in injections
    ]
    notes += event.notes
    notes += _on_data(event, source)
    notes += [
        f"another signal, of SNR {other.match.snr:.0f} and chirp mass "
        f"{other.match.chirp_mass:.3f}, merges at GPS {other.merger_time:.2f}; it was subtracted "
        "for the analysis, and is still in the residual"
        for other in event.others
    ]
    notes += _on_signal(event) if event.signal.detected else _on_no_signal(event, outside)
    return tuple(notes)


def _on_data(event: Event, source: StrainSource) -> Iterator[str]:
    data = event.signal.data
    settings = event.segment.settings
    wanted = settings.wanted_band(data.strain.sample_rate)
    if data.whitener.band != wanted:
        cause = "the noise curve ends" if settings.psd else "the strain has been filtered"
        yield f"the band is narrowed to {data.whitener.band}, from {wanted}, because {cause}"
    if math.isnan(data.strain_scale):
        yield (
            "the data are not in units of strain, so there is no distance; for one, give the "
            "factor that they were multiplied by, as strain_scale or --strain-scale"
        )
    if data.all_gaps:
        yield f"data are missing at GPS {describe_spans(data.all_gaps)}"
    if data.all_gates:
        yield f"gated at GPS {describe_spans(data.all_gates)}"
    idle_gates = settings.idle_gates_note(source.span)
    if idle_gates:
        yield idle_gates
    if data.psd_variation or (data.early and data.early.psd_variation):
        yield "the noise level drifts or departs from the curve; the filter is weighted to suit"


def _on_no_signal(event: Event, outside: OutsideFamily | None) -> Iterator[str]:
    significance = event.signal.significance
    if outside:
        lightest, heaviest = event.segment.family.mass_range
        yield (
            f"a binary of chirp mass about {outside.chirp_mass:.3f} merges at GPS "
            f"{outside.merger_time:.2f}, with SNR {outside.snr:.0f}; its masses lie outside the "
            f"family's {lightest:g} to {heaviest:g} solar masses, so it is not extracted"
        )
    elif significance.loud:
        yield (
            "the best candidate is loud, but its power is not spread as a neutron-star chirp's "
            "is; it may be a signal that merges outside the times searched, so check the trigger "
            "time, or else a glitch or a heavy black-hole merger"
        )
    if isinstance(event.trigger, Hint):
        yield (
            f"{event.trigger.source} is not taken over: either these data do not give again what "
            "the scan measured in its strain, or the trigger does not pass the threshold"
        )


def _on_signal(event: Event) -> Iterator[str]:
    signal = event.signal
    match = signal.match
    begun = np.interp(match.onset, match.family.grid.frequencies, match.track.times)
    if match.onset and (match.early_seconds or begun > -WAVEFORM_SECONDS):
        yield f"the signal starts at {match.onset:.1f} Hz, as a simulated one may"
    if signal.significance_source and not event.network:
        yield (
            "these data alone hold no detectable signal; the template and the false-alarm "
            f"probability are those of {signal.significance_source}, and only the amplitude and "
            "phase are fitted here"
        )
    merger = signal.merger_time
    searched = event.segment.searched_span
    if not searched.start <= merger <= searched.end:
        yield f"the merger lies just outside the times searched, GPS {searched}"
    held = signal.data.strain.span
    if merger - held.start < WAVEFORM_SECONDS:
        yield f"the data, and so the waveform, start {merger - held.start:.1f} s before the merger"
    holes = signal.data.whitened.gaps + signal.data.whitened.gates
    last = Span(merger - MERGER_SECONDS, merger)
    if held.end < merger or any(hole.overlaps(last) for hole in holes):
        yield "the merger itself is not in the data: its time and waveform are extrapolated"
