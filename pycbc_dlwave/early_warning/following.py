"""The signals that have been alerted, which each search refits and subtracts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pycbc_dlwave.early_warning.alerts import Alert, inspiral_of
from pycbc_dlwave.early_warning.buffers import Buffer
from pycbc_dlwave.finder.ranking import Tolerance, alike
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.observations import Observation, known_detector
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.search.coherent.conditioning import Conditioning
from pycbc_dlwave.search.coherent.envelopes import fit_waveform, take_out
from pycbc_dlwave.search.coherent.evidence import WHOLE_BAND, Candidate
from pycbc_dlwave.search.coherent.fitting import Fitter, Trials
from pycbc_dlwave.search.coherent.waveform import Waveform
from pycbc_dlwave.search.rates import EARLY_WARNING_NOISE, ranking_of
from pycbc_dlwave.types.span import Span

SAME_INSPIRAL = Tolerance(3.0, 0.03)
LEAD_SHARE = 0.03
"""Two predictions of one merger agree that well, and to this share of the time still to go."""
REFITTED_SNR = 5.0
"""With less of a known signal in the data that are searched, it is left as it is."""
WAVEFORM_SECONDS = 96


@dataclass(frozen=True)
class Followed:
    """A signal's latest alert, and the fit behind it."""

    alert: Alert
    trial: Trials
    origin: float
    """The GPS time from which the fit's time counts."""
    delays: Mapping[str, float]
    log_bayes_factor: float

    def is_like(self, candidate: Candidate) -> bool:
        """Say whether a candidate is this signal again."""
        alert = self.alert
        seconds = SAME_INSPIRAL.seconds + LEAD_SHARE * abs(alert.merger_time - alert.time)
        ours = {"end_time": alert.merger_time, "chirp_mass": alert.chirp_mass}
        time = candidate.data.origin + candidate.merger_time
        theirs = {"end_time": time, "chirp_mass": candidate.chirp_mass}
        return bool(alike(ours, theirs, SAME_INSPIRAL._replace(seconds=seconds)))


@dataclass(frozen=True, eq=False)
class Follower:
    """Refits and subtracts signals in the data of one search, which end at a GPS time."""

    found: Conditioning
    fitter: Fitter
    now: float
    buffers: Mapping[str, Buffer]
    styles: Mapping[str, SeriesStyle]

    def take(self, candidate: Candidate) -> Followed:
        """Subtract a candidate, and describe it."""
        data = self.fitter.data
        waveform = fit_waveform(data, candidate.prior, candidate.trial)
        take_out(data, waveform)
        delays = dict(zip(data.detectors, candidate.trial.joint.delays[0], strict=True))
        alert = self._alert(candidate, waveform)
        return Followed(alert, candidate.trial, data.origin, delays, candidate.log_bayes_factor)

    def follow(self, known: Followed) -> Followed:
        """Subtract a known signal, and return the better of its old fit and its new."""
        data = self.fitter.data
        templates = known.trial.templates
        coefficients = templates.coefficients.copy()
        coefficients[:, -1] += known.origin - data.origin
        fits = replace(
            known.trial.joint.fits, templates=replace(templates, coefficients=coefficients)
        )
        delays = np.array([[known.delays.get(name, 0.0) for name in data.detectors]])
        trial = replace(known.trial, joint=replace(known.trial.joint, fits=fits, delays=delays))
        if Candidate.measure(self.fitter, trial)[0].snr < REFITTED_SNR:
            return known
        trial = self.fitter.settle(trial, WHOLE_BAND, WHOLE_BAND)
        again = self.take(Candidate.measure(self.fitter, trial)[0])
        return max(again, known, key=lambda each: each.log_bayes_factor)

    def _alert(self, candidate: Candidate, waveform: Waveform) -> Alert:
        data = candidate.data
        name = data.detectors[candidate.loudest]
        fast = self.buffers[name].fast
        merger_time = data.origin + candidate.merger_time
        span = Span(max(fast.start_time, self.now - WAVEFORM_SECONDS), self.now)
        ahead = Span(self.now, merger_time)
        flagged = {x for each in self.buffers.values() for x in each.source.injections_near(ahead)}
        return Alert(
            time=self.now,
            merger_time=merger_time,
            chirp_mass=candidate.chirp_mass,
            snr=candidate.snr,
            false_alarm_rate=float(
                EARLY_WARNING_NOISE.rate(ranking_of(candidate.log_bayes_factor))
            ),
            detector=name,
            make_strain=partial(inspiral_of, waveform, candidate.loudest, span, fast.sample_rate),
            style=self.styles[name],
            hardware_injections=tuple(sorted(flagged)),
            observations=tuple(
                self._observation(candidate, index, span)
                for index in np.argsort(-candidate.snrs)
                if candidate.snrs[index] > 0
            ),
            curvature=candidate.curvature,
        )

    def _observation(self, candidate: Candidate, index: int, span: Span) -> Observation:
        """Return one detector's bins, with the template scaled to them as the fiducial waveform."""
        data = candidate.data
        name = data.detectors[index]
        channel = self.buffers[name].source.channel
        strain_scale = self.found.data[name].strain_scale
        template = candidate.trial.templates
        is_heard = candidate.h_h.sum(axis=0) > 0
        frequencies = data.layout.bin_frequencies[is_heard]
        d_h = candidate.d_h[index, is_heard]
        h_h = candidate.h_h[index, is_heard]
        scale = d_h.sum() / h_h.sum()
        unit = abs(scale) * data.units[index] / np.nan_to_num(strain_scale, nan=1)
        phase = data.family.phase(template.coefficients[0], frequencies) - np.angle(scale)
        summary = SummaryData(
            data.family,
            frequencies,
            d_h * scale.conjugate(),
            h_h * abs(scale) ** 2,
            unit * frequencies ** (-7 / 6) * data.sizes(template, frequencies)[0],
            phase - 2 * np.pi * frequencies * template.merger_times,
        )
        arrival = template.merger_times[0] + candidate.trial.joint.delays[0, index]
        return Observation(
            "" if np.isnan(strain_scale) else known_detector(channel),
            channel,
            summary,
            float(data.origin + arrival),
            span,
            self.buffers[name].fast.sample_rate,
            strain_scale,
        )
