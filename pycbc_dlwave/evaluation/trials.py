"""What came of each injection, and the figures of many."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pycbc_dlwave.simulation.events import Event

GOOD_OVERLAP = 0.9
"""The paper counts the share of overlaps above this."""
STITCHED = "stitched"
"""The part of a waveform that is all of it. The other parts are the bands."""
TRIGGER_ERROR_SECONDS = 1.0
"""A merger lies up to this far from its trigger time, which is all that `extract` asks for."""


@dataclass(frozen=True)
class Trial:
    """One injection and what came of it. A miss has no overlaps, and counts as 0."""

    snr: float
    detected: bool
    found_snr: float
    overlaps: dict[str, dict[str, float]] = field(default_factory=dict)
    """By the method, and then by the part."""
    amplitudes: dict[str, float] = field(default_factory=dict)
    """Each method's projection on the signal, over the signal's own."""
    refused: list[str] = field(default_factory=list)
    """The models that `extract` would not use on this event. They are scored all the same."""
    time_error: float | None = None
    chirp_mass_error: float | None = None

    def overlap(self, method: str, part: str) -> float:
        """Return one overlap, or 0 for a miss."""
        return self.overlaps[method][part] if method in self.overlaps else 0.0


@dataclass(frozen=True, kw_only=True)
class NetworkTrial(Trial):
    """One injection into a network. Its SNRs and overlaps are the network's."""

    event: Event | None
    """There is none in noise alone."""
    duration: int
    """Of the data, in seconds."""
    false_alarm_probability: float
    cpu_seconds: float
    """Spent in `extract`, which leaves its waveforms to be made when they are asked for."""
    errors: dict[str, str] = field(default_factory=dict)
    """By the model, what `extract` said if it refused the data. That counts as a miss."""


@dataclass(frozen=True)
class Summary:
    """One method's results over many trials."""

    overlaps: dict[str, list[float]]
    """Every trial's, by the part."""
    amplitude: float
    """The mean over the trials that were detected."""

    def median(self, part: str) -> float:
        """Return a part's median overlap."""
        return float(np.median(self.overlaps[part]))

    def good_share(self, part: str) -> float:
        """Return the share of a part's overlaps that lie above `GOOD_OVERLAP`."""
        return float(np.mean(np.greater(self.overlaps[part], GOOD_OVERLAP)))

    def describe(self) -> dict[str, float]:
        """Return the figures under their names in an evaluation's file."""
        row = {}
        for part in self.overlaps:
            row[f"{part} median"] = self.median(part)
            row[f"{part} above {GOOD_OVERLAP}"] = self.good_share(part)
        return row | {"amplitude": self.amplitude}


def summarise(trials: Sequence[Trial]) -> dict[str, Summary]:
    """Return each method's summary. If no signal was detected, there are none."""
    methods = {method: parts for trial in trials for method, parts in trial.overlaps.items()}
    summaries = {}
    for method, parts in methods.items():
        scored = [trial for trial in trials if method in trial.overlaps]
        overlaps = {part: [trial.overlap(method, part) for trial in trials] for part in parts}
        amplitude = float(np.mean([trial.amplitudes[method] for trial in scored]))
        summaries[method] = Summary(overlaps, amplitude)
    return summaries
