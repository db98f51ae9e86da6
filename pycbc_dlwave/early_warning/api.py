"""Warn of a merger while its inspiral is still arriving."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

from threadpoolctl import threadpool_limits

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike, make_settings
from pycbc_dlwave.detection.selection import check_sample_rate
from pycbc_dlwave.detection.settings import NARROWEST_BAND, Settings
from pycbc_dlwave.early_warning.alerts import Alert
from pycbc_dlwave.early_warning.buffers import Buffer, extended, padded, whole_seconds
from pycbc_dlwave.early_warning.following import Followed, Follower
from pycbc_dlwave.early_warning.watch import FAR_SECONDS, Look
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND
from pycbc_dlwave.io.detectors import open_network
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.search.chunks import SLOW_SECONDS, Recording
from pycbc_dlwave.search.coherent.conditioning import Conditioning, condition_network
from pycbc_dlwave.search.coherent.evidence import Candidate
from pycbc_dlwave.search.coherent.fitting import Fitter
from pycbc_dlwave.search.coherent.survey import hears_inspirals
from pycbc_dlwave.search.detectors import settings_of
from pycbc_dlwave.search.options import DEFAULT_ALERT_RATE, check_rate, read_search_options
from pycbc_dlwave.search.rates import EARLY_WARNING_NOISE, log_bayes_at
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, StrainSource

LEAST_SECONDS = 16
"""Of data, before the search starts."""
NEAR_SECONDS = 1
DEEP_NEAR_SECONDS = 7
"""The near bank filters once in the first of these times. Where the far bank has found most signals
minutes before, it does so once in the second."""
MAX_NEAR_ROUNDS = 3
"""A signal can hide another, so a search that finds one is repeated."""
FOLLOWED_SECONDS = 300
"""A signal is still subtracted this long after its merger."""
SETTLED_SECONDS = 8
"""A gate is kept once it is this old. A newer one may yet turn out to be a signal."""


class EarlyWarning:
    """Watches the strain of one detector or of a network as it arrives.

    It knows only what it has been fed.

    Parameters
    ----------
    psd : str, Path, FrequencySeries or dict, optional
        A PyCBC model's name, a file or a ``FrequencySeries``. Or a dictionary of them by
        detector. By default the PSD is estimated from the strain that has come.
    false_alarm_rate : float, optional
        Alert on what Gaussian noise would give less often than this, per day.
    detector : str, optional
        The one detector to watch, such as ``"H1"``. By default it watches all that it is fed.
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
    >>> watch = pycbc_dlwave.EarlyWarning()
    >>> alerts = watch.feed(strain.crop(1400000000, 1400000090))
    >>> print(watch.latest)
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
        self._options = read_search_options(options)
        self._psd = psd
        family = load_family(self._options["family"])
        curve = options.get("asd") if psd is None else psd
        # A noise curve may be one of several, and then waits for the strain to name its detector.
        if detector or not isinstance(curve, Mapping | str | os.PathLike):
            make_settings(detector, psd, **self._options)
        if not len(family.early_templates):
            raise InputError(
                f"the family {family.name} has no bank for early warning; leave it out"
            )
        self._least_log_bayes = log_bayes_at(EARLY_WARNING_NOISE, false_alarm_rate)
        self._detector = detector
        self._settings: dict[str, Settings] = {}
        self._styles: dict[str, SeriesStyle] = {}
        self._buffers: dict[str, Buffer] = {}
        self._origin: float | None = None
        self._last_near = -math.inf
        self._last_far = -math.inf
        self._is_deep = False
        self._known: list[Followed] = []
        self.latest: list[Alert] = []

    def feed(self, strain: StrainLike | Mapping[str, StrainLike]) -> list[Alert]:
        """Take the next strain, as a rule a second of it, and search up to its end.

        Parameters
        ----------
        strain : TimeSeries, str, Path, list or dict
            A PyCBC or gwpy ``TimeSeries``, files, or a dictionary of either by detector. Time that
            is skipped counts as a gap, and so does that of a detector which is left out.

        Returns
        -------
        list of Alert
            One for each signal that has not been alerted before.

        Raises
        ------
        InputError
            If the strain is of another rate, or starts before the last one ended.

        Examples
        --------
        >>> for second in range(1400000090, 1400000093):
        ...     alerts = watch.feed(strain.crop(second, second + 1))
        """
        now = self._store(self._open(strain))
        self._known = [x for x in self._known if x.alert.merger_time > now - FOLLOWED_SECONDS]
        # BLAS's own threads would only spin on the cores that the Keras backend needs next.
        with threadpool_limits(1, "blas"):
            alerts = self._search(now)
        coming = (each.alert for each in self._known if each.alert.merger_time > now)
        self.latest = sorted(coming, key=lambda alert: alert.merger_time)
        return sorted(alerts, key=lambda alert: alert.merger_time)

    def _open(self, strain: StrainLike | Mapping[str, StrainLike]) -> dict[str, StrainSource]:
        """Return each detector's source, having checked that all of them may be fed."""
        if self._detector and not isinstance(strain, Mapping):
            opened = [as_source(strain, self._detector)]
        else:
            opened = list(open_network(strain, self._detector or None).values())
        only = self._detector or (next(iter(self._buffers)) if len(self._buffers) == 1 else "")
        names = [source.detector or only or UNKNOWN_DETECTOR for source, _ in opened]
        every = {*names, *self._buffers}
        if self._detector and every != {self._detector}:
            raise InputError(f"this watches {self._detector}, and was fed {opened[0][0].channel}")
        if len(set(names)) < len(names) or (UNKNOWN_DETECTOR in every and len(every) > 1):
            raise InputError("name each detector's strain, as in {'E1': series, 'E2': series}")
        for name, (source, style) in zip(names, opened, strict=True):
            check_sample_rate(source.sample_rate)
            if name in self._buffers:
                self._buffers[name].check_follows(source)
            else:
                settings = settings_of(source.detector, names, self._psd, self._options)
                self._settings[name] = replace(settings, high_frequency_cutoff=NARROWEST_BAND.high)
            self._styles[name] = style
        return {name: source for name, (source, _) in zip(names, opened, strict=True)}

    def _store(self, sources: Mapping[str, StrainSource]) -> float:
        """Add strain to the buffers, and return the last whole second of any."""
        if self._origin is None:
            self._origin = min(source.start_time for source in sources.values())
        for name, source in sources.items():
            noise_free = self._settings[name].noise_free
            old = self._buffers.get(name)
            self._buffers[name] = extended(old, source, self._origin, noise_free=noise_free)
        return whole_seconds(
            max(each.fast.span.end for each in self._buffers.values()), self._origin
        )

    def _search(self, now: float) -> list[Alert]:
        """Do whichever search is due."""
        live = [
            each for each in self._buffers.values() if each.fast.span.end > now - SEGMENT_SECONDS
        ]
        first = min(each.slow.start_time for each in live)
        since_far = now - self._last_far
        is_far_due = since_far >= FAR_SECONDS and now - first > SEGMENT_SECONDS + FAR_SECONDS
        wait = DEEP_NEAR_SECONDS if self._is_deep and not is_far_due else NEAR_SECONDS
        if now - first < LEAST_SECONDS or now - self._last_near < wait:
            return []
        found = self._condition(Span(first, now), with_slow=is_far_due)
        if not found.data:
            return []
        self._last_near = now
        self._remember_gates(found, now)
        fitter = Fitter(found.network(INSPIRAL_BAND.high))
        follower = Follower(found, fitter, now, self._buffers, self._styles)
        loudest_first = sorted(self._known, key=lambda each: -each.alert.snr)
        self._known = [follower.follow(each) for each in loudest_first]

        look = Look(fitter, now - fitter.data.origin)
        alerts = []
        if is_far_due:
            self._last_far = now
            self._is_deep = len(fitter.data.layout.transforms) > 1 and hears_inspirals(fitter.data)
            if self._is_deep:
                alerts += self._alert_on(look.far(since_far), follower)
        for _ in range(MAX_NEAR_ROUNDS):
            new = self._alert_on(look.near(), follower)
            alerts += new
            if not new:
                break
        return alerts

    def _condition(self, held: Span, *, with_slow: bool) -> Conditioning:
        recent = Span(max(held.start, held.end - SEGMENT_SECONDS), held.end)
        hours = Span(max(held.start, held.end - SLOW_SECONDS), held.end)
        recordings = {}
        for name, buffer in sorted(self._buffers.items()):
            if buffer.fast.span.overlaps(recent):
                settings = self._settings[name]
                is_long = with_slow and settings.family.holds_whole_signals
                slow = padded(buffer.slow, hours) if is_long else None
                recordings[name] = Recording(buffer.recent(recent), slow, settings)
        return condition_network(recordings, Span(held.end, held.end))

    def _alert_on(self, candidates: list[Candidate], follower: Follower) -> list[Alert]:
        """Follow the candidates that are rare enough, from the loudest down."""
        alerts = []
        for candidate in sorted(candidates, key=lambda each: -each.rough_log_bayes_factor):
            if candidate.rough_log_bayes_factor < self._least_log_bayes:
                break
            # What has been subtracted since may have been all that it matched.
            (left,) = Candidate.measure(follower.fitter, candidate.trial)
            is_coming = left.data.origin + left.merger_time > follower.now
            is_known = any(each.is_like(left) for each in self._known)
            if is_coming and not is_known and left.log_bayes_factor >= self._least_log_bayes:
                self._known.append(follower.take(left))
                alerts.append(self._known[-1].alert)
        return alerts

    def _remember_gates(self, found: Conditioning, now: float) -> None:
        """Keep the gates, or each glitch would be found again at every search."""
        for name, data in found.data.items():
            settings = self._settings[name]
            settled = {gate for gate in data.whitened.gates if gate.end < now - SETTLED_SECONDS}
            earlier = {gate for gate in settings.gates if gate.end > now - SLOW_SECONDS}
            self._settings[name] = replace(settings, gates=tuple(sorted(settled | earlier)))
