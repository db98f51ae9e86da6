"""Fit all the signals in one chunk of strain together. This is the job that a worker runs.

Each in turn is fitted to the data less all the others, and then each again. Signals overlap so
little that two rounds reach the joint fit.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.ranking import templates_of
from pycbc_dlwave.search.chunks import CHUNK_SECONDS, SLOW_SECONDS, Recording
from pycbc_dlwave.search.coherent.conditioning import Conditioning, condition_network
from pycbc_dlwave.search.coherent.envelopes import fit_waveform, take_out
from pycbc_dlwave.search.coherent.evidence import WHOLE_BAND, Candidate
from pycbc_dlwave.search.coherent.fitting import Fitter, Stage, Trials
from pycbc_dlwave.search.coherent.survey import polish
from pycbc_dlwave.search.coherent.waveform import NODES, Waveform
from pycbc_dlwave.search.one_chunk import rows_of
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.subtraction.result import Catalogue
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

ROUNDS = 2
DOWNWARD_STEP = 0.88
"""A fit is carried on below what the scan saw by this factor at a time, or 1.4 times as long."""
PRESENT_SHARE = 0.7
PRESENT_SLACK = 1.5
"""A trigger's signal is in these data if they give this share of its SNR, less that much."""
LEAST_SNR = 5.0
"""With less of a signal in these data, a fit would be mostly of their noise."""


def _start(fitter: Fitter, triggers: Triggers, event: int) -> Trials:
    """Return a trigger's template, with its arrival in each detector that it has one for."""
    data = fitter.data
    rows = triggers.rows_of(event)
    loudest = max(rows.values(), key=lambda row: row["snr"].item())
    placed = templates_of(data.family, loudest, data.origin)
    coefficients = placed.coefficients.copy()
    coefficients[:, -1] += placed.anchors
    template = replace(placed, anchors=np.zeros(1), coefficients=coefficients)
    trial = fitter.start(template, WHOLE_BAND, np.zeros(1, int))
    times = np.array([rows.get(name, loudest)["end_time"].item() for name in data.detectors])
    joint = replace(trial.joint, delays=times[None] - loudest["end_time"])
    return replace(trial, joint=joint, onsets=np.nan_to_num(triggers.events["f_lower"][[event]]))


def _is_present(found: Conditioning, candidate: Candidate, rows: Mapping[str, np.ndarray]) -> bool:
    """Say whether the data give the scan's SNR, for as much of the signal as they hold."""
    (now,) = rows_of(found, [candidate])
    measured = []
    expected = []
    for name, row in zip(found.data, now, strict=True):
        if name in rows and rows[name]["sigmasq"] != 0:
            share = np.fmin(row["sigmasq"] / rows[name]["sigmasq"].item(), 1)
            expected.append(rows[name]["snr"].item() * np.sqrt(share))
            measured.append(row["snr"])
    least = max(PRESENT_SHARE * np.linalg.norm(expected) - PRESENT_SLACK, LEAST_SNR)
    return bool(np.linalg.norm(measured) >= least)


def _carry_back(fitter: Fitter, candidate: Candidate) -> Candidate:
    """Refit a light binary over the hours that a scan does not look back on."""
    lowest = fitter.data.layout.transforms[0].band.low
    seen = frequency_before_merger(candidate.chirp_mass, SLOW_SECONDS - CHUNK_SECONDS)
    lows = seen * DOWNWARD_STEP ** np.arange(1, np.log(lowest / seen) / np.log(DOWNWARD_STEP) + 1)
    stages = [Stage(1, FrequencyBand(low, np.inf)) for low in lows] or [Stage(1, WHOLE_BAND)]
    trial = fitter.grow(candidate.trial, FrequencyBand(seen, np.inf), stages, is_rough=True)
    return Candidate.measure(fitter, trial)[0]


def _in_all(waveform: Waveform, own: tuple[str, ...], detectors: tuple[str, ...]) -> Waveform:
    """Return a waveform for more detectors, which is silent in those that it was not fitted to."""
    places = [detectors.index(name) for name in own]
    delays = np.zeros(len(detectors))
    delays[places] = waveform.delays
    envelopes = np.zeros((len(detectors), len(NODES)), complex)
    envelopes[places] = waveform.envelopes
    return replace(waveform, delays=delays, envelopes=envelopes)


def fit_chunk(
    recordings: Mapping[str, Recording],
    mergers: Span,
    triggers: Triggers,
    is_own: np.ndarray,
    detectors: tuple[str, ...],
) -> Catalogue:
    """Fit the ``triggers`` that sound in a chunk, and return those of its own that are there."""
    found = condition_network(recordings, mergers)
    fits: dict[int, Waveform] = {}
    if found.data:
        fits = _fit_all(found, triggers, is_own)
    own = sorted(event for event in fits if is_own[event])
    waveforms = [_in_all(fits[event], tuple(found.data), detectors) for event in own]
    return Catalogue(
        triggers.events[own], detectors, waveforms, {"input_files": []}, triggers.family
    )


def _fit_all(found: Conditioning, triggers: Triggers, is_own: np.ndarray) -> dict[int, Waveform]:
    data = found.network()
    fitter = Fitter(data)
    fits = {}
    trials = {}
    for event in np.argsort(-triggers.events["snr"], kind="stable").tolist():
        (candidate,) = Candidate.measure(fitter, _start(fitter, triggers, event))
        if not candidate.is_in_data or not _is_present(found, candidate, triggers.rows_of(event)):
            continue
        if is_own[event]:
            candidate, fits[event] = polish(fitter, _carry_back(fitter, candidate))
            trials[event] = candidate.trial
        else:
            fits[event] = fit_waveform(data, candidate.prior, candidate.trial, steps=1)
        take_out(data, fits[event])
    for _ in range(ROUNDS - 1 if len(fits) > 1 else 0):
        for event, trial in trials.items():
            take_out(data, fits[event], -1)
            (candidate,) = Candidate.measure(fitter, fitter.refit(trial, WHOLE_BAND, WHOLE_BAND))
            fits[event] = fit_waveform(data, candidate.prior, candidate.trial)
            take_out(data, fits[event])
    return fits
