"""Warn of a merger while its inspiral is still arriving."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from pycbc_dlwave.bands.layout import segment_seconds
from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike, make_settings
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import check_sample_rate
from pycbc_dlwave.detection.settings import NARROWEST_BAND
from pycbc_dlwave.detection.signals import find_signals
from pycbc_dlwave.finder.ranking import Tolerance, alike, cluster, no_candidates
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.search.early_warning.alerts import Alert
from pycbc_dlwave.search.early_warning.finder import Inspiral, InspiralSearch
from pycbc_dlwave.search.options import (
    DEFAULT_ALERT_RATE,
    LEAD_SECONDS,
    check_rate,
    read_search_options,
)
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

LEAST_SECONDS = 16
"""Of data, before the search starts."""
SAME_INSPIRAL = Tolerance(3.0, 0.03)
"""Two predictions of one merger agree this well."""
FOLLOWED_SECONDS = 60
"""A signal is still subtracted this long after its merger."""


class EarlyWarning:
    """Watches one detector's strain as it arrives. It knows only what it has been fed.

    Parameters
    ----------
    psd
        A PyCBC model's name, a file or a ``FrequencySeries``. By default the PSD is estimated from
        the last 128 s.
    false_alarm_rate
        Alert on what Gaussian noise would give less often than this, per day.
    detector
        The detector to watch, such as ``"H1"``, which picks its PSD from a file of several. By
        default it is that of the first strain that names one.
    **options
        ``asd``, ``psd_column``, ``psd_detector``, ``low_frequency_cutoff``, ``gates``,
        ``noise_free``, ``strain_scale`` and ``family``, as `pycbc_dlwave.extract` describes them.

    Attributes
    ----------
    latest : list of Alert
        The newest estimate of each signal that has been alerted and has not yet merged.

    Raises
    ------
    InputError
        If an option is out of range, or its file cannot be read.
    TypeError
        If a keyword is unknown.

    Examples
    --------
    >>> watch = pycbc_dlwave.EarlyWarning()  # doctest: +SKIP
    >>> for second in stream:  # doctest: +SKIP
    ...     for alert in watch.feed(second):
    ...         print(alert)
    """

    def __init__(
        self,
        psd: PsdLike | None = None,
        *,
        false_alarm_rate: float = DEFAULT_ALERT_RATE,
        detector: str = "",
        **options: Unpack[AnalysisOptions],
    ) -> None:
        check_rate(false_alarm_rate)
        settings = make_settings(detector, psd, **read_search_options(options))
        if not len(settings.family.early_templates):
            raise InputError(
                f"the family {settings.family.name} has no bank for early warning; leave it out"
            )
        self._settings = replace(settings, high_frequency_cutoff=NARROWEST_BAND.high)
        self._most_per_day = false_alarm_rate
        self._detector = detector
        self._kept_seconds = segment_seconds(settings.family.duration)
        self._buffer: Strain | None = None
        self._known = no_candidates(settings.family)
        self.latest: list[Alert] = []

    def feed(self, strain: StrainLike) -> list[Alert]:
        """Take the next strain, as a rule a second of it, and search once, at its end.

        Parameters
        ----------
        strain
            A PyCBC or gwpy ``TimeSeries``, or files. Time that is skipped counts as a gap.

        Returns
        -------
        list of Alert
            One for each signal that has not been alerted before.

        Raises
        ------
        InputError
            If the strain is of another detector or rate, or starts before the last one ended.
        """
        source, style = as_source(strain, self._detector or None)
        check_sample_rate(source.sample_rate)
        if self._detector and source.detector not in ("", self._detector):
            raise InputError(
                f"this watches {self._detector}, and was fed {source.channel}; make one for each"
            )
        self._detector = self._detector or source.detector
        self._buffer = self._extend_buffer(source)
        self.latest = []
        if self._buffer.duration < LEAST_SECONDS:
            return []
        try:
            segment, inspirals = self._search(self._buffer)
        except MissingDataError:
            return []
        self._remember_gates(segment)
        alerts = []
        for inspiral in inspirals:
            self.latest.append(_make_alert(inspiral, segment, source, style))
            is_same = alike(inspiral.candidate, self._known, SAME_INSPIRAL)
            self._known = np.concatenate([self._known[~is_same], inspiral.candidate])
            if not is_same.any():
                alerts.append(self.latest[-1])
        return alerts

    def _extend_buffer(self, source: StrainSource) -> Strain:
        """Return the last segment of all that has been fed, with NaN where time was skipped."""
        new = source.read(Span(source.span.end - self._kept_seconds, source.span.end))
        old = self._buffer
        if old is None:
            return new
        rate = old.sample_rate
        if new.sample_rate != rate or round((source.start_time - old.span.end) * rate) < 0:
            raise InputError(
                f"the strain starts at GPS {source.start_time:.3f}, at {new.sample_rate} Hz; it "
                f"must follow what was fed, which ends at {old.span.end:.3f}, at {rate} Hz"
            )
        kept = self._kept_seconds * rate
        skipped = round((new.start_time - old.span.end) * rate)
        if skipped + len(new.samples) >= kept:
            return new
        samples = np.concatenate([old.samples, np.full(skipped, np.nan), new.samples])[-kept:]
        return new.starting_at(len(new.samples) - len(samples), samples)

    def _search(self, strain: Strain) -> tuple[Segment, list[Inspiral]]:
        """Return the gated data, and each signal that has yet to merge, in order of time."""
        now = strain.span.end
        self._known = self._known[self._known["end_time"] > now - FOLLOWED_SECONDS]
        segments = {self._detector: condition(strain, Span(now, now), self._settings)}
        signals = find_signals(segments, InspiralSearch(self._known, self._most_per_day))
        coming = [member for member in signals.members if member.merger_time > now]
        rows = [member.candidate for member in coming]
        table = np.concatenate([no_candidates(self._settings.family), *rows])
        distinct = [coming[index] for index in cluster(table, SAME_INSPIRAL)]
        return signals.segments[self._detector], distinct

    def _remember_gates(self, segment: Segment) -> None:
        """Keep the gates, or each glitch would be found again every second.

        The newest are not kept, since they may yet turn out to be a signal.
        """
        span = segment.strain.span
        found = segment.data.whitened.gates
        settled = {gate for gate in found if gate.end < span.end - LEAD_SECONDS.start}
        earlier = {gate for gate in self._settings.gates if gate.end > span.start}
        self._settings = replace(self._settings, gates=tuple(sorted(settled | earlier)))


def _make_alert(
    inspiral: Inspiral, segment: Segment, source: StrainSource, style: SeriesStyle
) -> Alert:
    strain = segment.strain
    now = strain.span.end
    merger_time = inspiral.merger_time
    kept = strain.indices(Span(merger_time - segment.family.duration, now))
    samples = inspiral.fitted_to(segment.data).samples[kept]
    return Alert(
        time=now,
        merger_time=merger_time,
        chirp_mass=inspiral.match.chirp_mass,
        snr=inspiral.candidate["snr"].item(),
        false_alarm_rate=inspiral.false_alarm_rate,
        strain=soft_start(strain.starting_at(kept.start, samples)),
        style=style,
        hardware_injections=source.injections_near(Span(now, merger_time)),
    )
