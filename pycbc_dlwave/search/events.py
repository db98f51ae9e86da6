"""Join the chunks' candidates, and keep the events that are rare enough."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pycbc_dlwave.finder.ranking import cluster
from pycbc_dlwave.search.chunks import merges_in
from pycbc_dlwave.search.rates import SCAN_NOISE, Background
from pycbc_dlwave.search.result import Triggers, trigger_dtype
from pycbc_dlwave.types.span import Span, common_spans, merge_spans
from pycbc_dlwave.types.strain import HardwareInjection, StrainSource

ROUNDING_SECONDS = 1e-3
"""Spans this close are one, since their ends were rounded to samples."""


def join_chunks(chunks: Sequence[Triggers], sources: Mapping[str, StrainSource]) -> Triggers:
    """Put chunks end to end, and keep the better copy of an event that two share."""
    family = chunks[0].family
    firsts = np.cumsum([0, *map(len, chunks)]).tolist()
    numbered = list(zip(firsts, chunks, strict=False))
    tables = {}
    searched = {}
    for name, source in sources.items():
        parts = [np.empty(0, trigger_dtype(family))]
        for first, chunk in numbered:
            parts.append(chunk.detectors.get(name, parts[0]).copy())
            parts[-1]["event"] += first
        tables[name] = np.concatenate(parts)
        spans = (span for chunk in chunks for span in chunk.searched.get(name, ()))
        wanted = [source.core or source.span]
        searched[name] = tuple(common_spans(merge_spans(spans, ROUNDING_SECONDS), wanted))
    joined = replace(
        chunks[0],
        events=np.concatenate([chunk.events for chunk in chunks]),
        detectors=tables,
        searched=searched,
        series={
            (n + first, name): x
            for first, chunk in numbered
            for (n, name), x in chunk.series.items()
        },
        psds={
            (n + first, name): x for first, chunk in numbered for (n, name), x in chunk.psds.items()
        },
        background=np.sort(np.concatenate([chunk.background for chunk in chunks])),
        background_seconds=sum(chunk.background_seconds for chunk in chunks),
    )
    events = joined.events
    return joined.select(cluster(events["time"], events["chirp_mass"], events["ranking"]))


def keep_rare(
    found: Triggers, sources: Mapping[str, StrainSource], most_per_day: float
) -> Triggers:
    """Give each event its rate, and keep the rare ones that merge at the times asked for."""
    events = found.events.copy()
    background = Background(found.background, found.background_seconds)
    rates = background.rate(events["ranking"])
    for table in found.detectors.values():
        # Loud glitches in one detector can swamp the slides. Another's signal is no less rare.
        alone = len(found.detectors) * SCAN_NOISE.rate(table["ranking"])
        is_slid = np.isnan(events["null_snr"][table["event"]]) & (len(found.detectors) > 1)
        np.minimum.at(rates, table["event"][is_slid], alone[is_slid])
    events["false_alarm_rate"] = rates
    events["extrapolated"] = (background.seconds > 0) & (
        background.louder_than(events["ranking"]) == 0
    )

    is_wanted = np.zeros(len(events), bool)
    tables = {name: table.copy() for name, table in found.detectors.items()}
    for name, table in tables.items():
        source = sources[name]
        times = events["time"][table["event"]]
        table["false_alarm_rate"] = rates[table["event"]]
        table["hardware_injection"] = [bool(_injections_at(source, time)) for time in times]
        events["hardware_injection"][table["event"]] |= table["hardware_injection"]
        is_wanted[table["event"]] |= merges_in(times, source.core) if source.core else True
    kept = replace(found, events=events, detectors=tables)
    kept = kept.select(np.flatnonzero(is_wanted & (rates <= most_per_day)))
    flagged = {
        name: tuple(
            sorted({x for time in kept.events["time"] for x in _injections_at(source, time)})
        )
        for name, source in sources.items()
    }
    return replace(kept, hardware_injections=flagged)


def _injections_at(source: StrainSource, time: float) -> tuple[HardwareInjection, ...]:
    return source.injections_near(Span(time, time))
