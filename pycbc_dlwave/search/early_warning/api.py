"""Warn of a merger while its inspiral is still arriving."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.detection.options import DEFAULT_ALERT_RATE, check_rate, make_settings
from pycbc_dlwave.detection.segments import STRETCH_SECONDS, check_sample_rate, cleaned
from pycbc_dlwave.detection.settings import NARROWEST_BAND, Settings
from pycbc_dlwave.finder.candidates import places_of
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.ranking import CANDIDATE, alike, distinct
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.search.early_warning import finder as early
from pycbc_dlwave.search.early_warning.alerts import Alert
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

LEAST_SECONDS = 16
"""Of data, before the search starts."""
SAME_SIGNAL = (3.0, 0.03)
"""Seconds, and share of the chirp mass."""
FOLLOWED_SECONDS = 60
"""A signal is still subtracted this long after its merger."""


class EarlyWarning:
    """Watches one detector's strain as it arrives. It knows only what it has been fed.

    Parameters
    ----------
    psd, options
        As for `extract`. By default the noise curve is that of the last 128 s.
    false_alarm_rate
        Alert on what Gaussian noise would give less often than this, per day.

    """

    def __init__(
        self, psd: Any = None, *, false_alarm_rate: float = DEFAULT_ALERT_RATE, **options: Any
    ) -> None:
        check_rate(false_alarm_rate)
        self._rate = false_alarm_rate
        self._settings = make_settings("", psd=psd, **options)
        self._detector = ""
        self._buffer: Strain | None = None
        self._signals = np.empty(0, CANDIDATE)
        self.latest: list[Alert] = []
        """The newest estimate of each signal that has been alerted and has not yet merged."""

    @classmethod
    def with_settings(cls, settings: Settings, false_alarm_rate: float) -> "EarlyWarning":
        """Start from settings that have been read and checked."""
        watch = cls(false_alarm_rate=false_alarm_rate)
        watch._settings = settings
        return watch

    def feed(self, strain: Any) -> list[Alert]:
        """Take the next strain, as a rule a second of it, and return the alerts that are new.

        The search runs once, at the strain's end. Time that is skipped counts as a gap.
        """
        source, style = as_source(strain)
        check_sample_rate(source.sample_rate)
        if "" not in (self._detector, source.detector) and source.detector != self._detector:
            raise InputError(
                f"this watches {self._detector}, and was fed {source.channel}; make one for each"
            )
        self._detector = self._detector or source.detector
        last = Span(source.span.end - STRETCH_SECONDS, source.span.end)
        self._buffer = buffer = self._extended(source.read(last), source.start_time)
        self.latest = []
        if buffer.duration >= LEAST_SECONDS:
            with suppress(MissingDataError):
                return self._search(buffer, style)
        return []

    def _extended(self, new: Strain, start_time: float) -> Strain:
        if (old := self._buffer) is None:
            return new
        rate = old.sample_rate
        skipped = round((new.start_time - old.span.end) * rate)
        if new.sample_rate != rate or (start_time - old.span.end) * rate < -0.5:
            raise InputError(
                f"the strain starts at GPS {start_time:.3f}, at {new.sample_rate} Hz; it must "
                f"follow what was fed, which ends at {old.span.end:.3f}, at {rate} Hz"
            )
        gap = np.full(min(skipped, STRETCH_SECONDS * rate), np.nan)
        samples = np.concatenate([old.samples, gap, new.samples])[-STRETCH_SECONDS * rate :]
        return new.starting_at(len(new.samples) - len(samples), samples)

    def _search(self, strain: Strain, style: SeriesStyle) -> list[Alert]:
        now = strain.span.end
        known = self._signals[self._signals["end_time"] > now - FOLLOWED_SECONDS]
        settings = replace(self._settings, high_frequency_cutoff=NARROWEST_BAND.high)
        data, (table, _) = cleaned(
            strain,
            Span(now, now),
            settings,
            lambda data: early.watch(data, known, self._rate),
            lambda found, _: found[1],
        )
        # Gates are remembered, or each glitch would be found again every second. The newest are
        # not: they may yet turn out to be a signal.
        settled = [
            gate for gate in data.whitened.gates if gate.end < now - early.LEAD_SECONDS.start
        ]
        gates = {*settled, *(gate for gate in self._settings.gates if gate.end > strain.start_time)}
        self._settings = replace(self._settings, gates=tuple(sorted(gates)))

        self._signals, alerts = known, []
        coming = table[(early.false_alarm_rate(table) <= self._rate) & (table["end_time"] > now)]
        for row in coming[distinct(coming, *SAME_SIGNAL)]:
            same = alike(row, self._signals, *SAME_SIGNAL)
            self._signals = np.concatenate([self._signals[~same], row[None]])
            self.latest.append(_alert(data, row[None], style))
            if not same.any():
                alerts.append(self.latest[-1])
        return alerts


def _alert(data: Conditioned, table: np.ndarray, style: SeriesStyle) -> Alert:
    strain, (row,) = data.whitened.strain, table
    chirp = Matches.measure(early.stack_of(data), places_of(table, strain.start_time))[0]
    kept = strain.indices(Span(row["end_time"] + WAVEFORM_SPAN.start, strain.span.end))
    waveform = soft_start(strain.starting_at(kept.start, early.so_far(data, chirp)[kept]))
    numbers = row["end_time"], row["chirp_mass"], row["snr"], early.false_alarm_rate(row)
    time, chirp_mass, snr, rate = map(float, numbers)
    return Alert(strain.span.end, time, chirp_mass, snr, rate, waveform, style)
