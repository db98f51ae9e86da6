"""What a scan returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingChoiceError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.ranking import candidate_dtype
from pycbc_dlwave.io.choices import CHANNEL_OPTION, list_names
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import (
    INJECTION_MASK_SECONDS,
    UNKNOWN_DETECTOR,
    HardwareInjection,
    Strain,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LISTED = 20
PSD_HZ = np.arange(1025)
"""The frequencies at which the PSD of an SNR series is stored."""
STARS = ("mass1", "mass2", "spin1z", "spin2z", "lambda1", "lambda2")
"""The parameters of a physical template that fits an event."""
EVENT_DTYPE = np.dtype(
    [
        ("time", "f8"),
        ("snr", "f8"),
        ("chirp_mass", "f8"),
        ("ranking", "f8"),
        ("false_alarm_rate", "f8"),
        ("detectors", "i8"),
        ("extrapolated", "?"),
        ("hardware_injection", "?"),
        ("null_snr", "f8"),
        ("unphysical", "?"),
        ("f_lower", "f8"),
        ("template_duration", "f8"),
        *((name, "f8") for name in STARS),
    ]
)


def trigger_dtype(family: Family) -> np.dtype:
    """Return the columns of one detector's triggers: a candidate's, and those of its event."""
    return np.dtype(
        [
            *candidate_dtype(family).descr,
            ("ranking", "f8"),
            ("false_alarm_rate", "f8"),
            ("event", "i8"),
            ("followed_up", "?"),
            ("hardware_injection", "?"),
        ]
    )


@dataclass(frozen=True, eq=False, repr=False)
class Triggers:
    """The signals that `pycbc_dlwave.scan` found. Times are GPS seconds, and rates are per day.

    Attributes
    ----------
    events : numpy.ndarray
        A record array with a row for each signal, however many detectors saw it, in order
        of time. :doc:`/scanning` describes the columns.
    detectors : dict of numpy.ndarray
        Each detector's triggers, as a record array in the events' order.
    searched : dict
        The merger times that were searched in each detector.
    series, psds : dict
        By event and detector: the complex SNR round the peak, and the PSD that it was made with,
        at steps of 1 Hz from 0. `snr_series` gives PyCBC series.
    background, background_seconds : numpy.ndarray, float
        The ranking statistics of what the null stream or the time slides gave, and their length.
    hardware_injections : dict
        By detector, those that the observatory flags at any of the events.
    provenance : dict
        The versions, command, input files and threshold of the scan.
    family : Family
        The waveform family whose coefficients the triggers hold.

    Examples
    --------
    >>> triggers = pycbc_dlwave.read("triggers.hdf")
    >>> print(triggers.events["time"], triggers.detectors["E1"]["snr"])
    """

    events: np.ndarray
    detectors: Mapping[str, np.ndarray]
    searched: Mapping[str, tuple[Span, ...]]
    series: Mapping[tuple[int, str], Strain]
    psds: Mapping[tuple[int, str], np.ndarray]
    background: np.ndarray
    background_seconds: float
    hardware_injections: Mapping[str, tuple[HardwareInjection, ...]]
    provenance: dict[str, Any]
    family: Family

    @classmethod
    def none(cls, family: Family, provenance: dict[str, Any]) -> "Triggers":
        """Return the outcome of searching nothing."""
        made_by = {"input_files": [], **provenance}
        return cls(np.empty(0, EVENT_DTYPE), {}, {}, {}, {}, np.empty(0), 0.0, {}, made_by, family)

    def __len__(self) -> int:
        return len(self.events)

    def select(self, rows: np.ndarray | Sequence[int] | int) -> "Triggers":
        """Return some of the events, with their triggers and series.

        Parameters
        ----------
        rows : int, list of int or numpy.ndarray
            One or more rows of `events`, or a mask such as ``triggers.events["snr"] > 12``.

        Returns
        -------
        Triggers
            With those events, in order of time.

        Raises
        ------
        IndexError
            If there is no such row.

        Examples
        --------
        >>> loud = triggers.select(triggers.events["snr"] > 12)
        """
        chosen = np.unique(np.arange(len(self))[rows if np.size(rows) else []])
        chosen = chosen[np.argsort(self.events["time"][chosen], kind="stable")]
        places = np.full(len(self), -1)
        places[chosen] = np.arange(len(chosen))
        tables = {}
        for name, table in self.detectors.items():
            kept = table[places[table["event"]] >= 0]
            kept["event"] = places[kept["event"]]
            tables[name] = kept[np.argsort(kept["event"])]
        keys = {
            (int(places[row]), name): (row, name) for row, name in self.series if places[row] >= 0
        }
        return replace(
            self,
            events=self.events[chosen],
            detectors=tables,
            series={new: self.series[old] for new, old in keys.items()},
            psds={new: self.psds[old] for new, old in keys.items()},
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the events over time, and their count against the background.

        Parameters
        ----------
        path : str or Path, optional
            Where to save it, as .png, .pdf or .svg.

        Returns
        -------
        matplotlib.figure.Figure
            The plot.

        Examples
        --------
        >>> figure = triggers.plot("triggers.png")
        """
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.search.plot import plot_triggers

        figure = plot_triggers(self)
        if path is not None:
            save_figure(figure, path, self.provenance["input_files"])
        return figure

    def snr_series(self, event: int) -> dict[str, Series]:
        """Return each detector's complex SNR round an event's peak.

        One template filters them all, so their times and phases can be compared.

        Parameters
        ----------
        event : int
            A row of `events`.

        Returns
        -------
        dict
            A PyCBC ``TimeSeries`` for each detector that has data there.

        Raises
        ------
        InputError
            If there is no such event.

        Examples
        --------
        >>> peak = abs(triggers.snr_series(0)["E1"]).max()
        """
        if not -len(self) <= event < len(self):
            raise InputError(
                f"there is no event {event}: the scan has {counted(len(self), 'event')}"
            )
        return {
            name: SeriesStyle().series(series)
            for (index, name), series in self.series.items()
            if index == event % len(self)
        }

    def hints(self, detector: str, least_snr: float = 0.0) -> list[Hint]:
        """Return what an extraction takes from one detector's triggers.

        Parameters
        ----------
        detector
            Such as ``"H1"``. For a scan of one detector it may be empty.
        least_snr
            Leave out the events whose network SNR is lower.

        Raises
        ------
        InputError
            If the scan was not of that detector.
        """
        name = self._scanned_name(detector)
        table = self.detectors[name]
        loud = self.events["snr"][table["event"]] >= least_snr
        return [self._hint(name, table[[index]]) for index in np.flatnonzero(loud)]

    def _scanned_name(self, detector: str) -> str:
        names = list(self.detectors)
        if detector in names:
            return detector
        # Strain with no name is scanned under a stand-in, and may be named when it is extracted.
        if len(names) == 1 and (not detector or names == [UNKNOWN_DETECTOR]):
            return names[0]
        raise MissingChoiceError(
            f"the scan's triggers are of {list_names(names)}, and the strain's detector is "
            f"{detector or 'not named'}; choose it with {CHANNEL_OPTION}"
        )

    def _hint(self, detector: str, trigger: np.ndarray) -> Hint:
        event = trigger["event"].item()
        rows = self.rows_of(event)
        finders = {name: row for name, row in rows.items() if not row["followed_up"]} or rows
        names = "".join(name for name in finders if name != UNKNOWN_DETECTOR)
        series = self.series.get((event, detector))
        loudest = max(finders.values(), key=lambda row: row["snr"].item())
        return Hint(
            self.family,
            self._as_candidate(trigger),
            trigger["false_alarm_rate"].item(),
            source=f"the scan's {names} trigger" if names else "the scan's trigger",
            snr_series=series,
            series_candidate=None if series is None else self._as_candidate(loudest),
        )

    def _as_candidate(self, trigger: np.ndarray) -> np.ndarray:
        dtype = candidate_dtype(self.family)
        return trigger[list(dtype.names or ())].astype(dtype)

    def rows_of(self, event: int) -> dict[str, np.ndarray]:
        """Return an event's trigger in each detector that has one, as a table of one row."""
        rows = {name: table[table["event"] == event] for name, table in self.detectors.items()}
        return {name: row for name, row in rows.items() if len(row)}

    def write(self, path: PathLike) -> None:
        """Write a trigger file in PyCBC's layout, which ``pycbc_dlwave_extract`` takes.

        Parameters
        ----------
        path : str or Path
            The HDF5 file to write. `pycbc_dlwave.read` gives this object back from it.

        Raises
        ------
        InputError
            If the file cannot be written, or is one of the scan's inputs.

        Examples
        --------
        >>> triggers.write("copy.hdf")
        """
        from pycbc_dlwave.search.file import write_triggers

        write_triggers(path, self)

    def __str__(self) -> str:
        searched = ", ".join(
            f"{sum(span.duration for span in spans):.0f} s of {name}"
            for name, spans in self.searched.items()
        )
        lines = [f"{counted(len(self), 'trigger')} in {searched}"]
        best = self.events["ranking"].argsort()[::-1][:MAX_LISTED]
        lines += [f"  {self._describe(index)}" for index in sorted(best)]
        if len(self) > MAX_LISTED:
            lines.append(f"  and {len(self) - MAX_LISTED} more of lower rank")
        return "\n".join(lines)

    def _describe(self, index: int) -> str:
        event = self.events[index]
        text = f"GPS {event['time']:.4f}, chirp mass {event['chirp_mass']:.4f}"
        text += f", SNR {event['snr']:.1f}"
        if len(self.detectors) > 1:
            rows = self.rows_of(index)
            each = ", ".join(f"{name} {row['snr'].item():.1f}" for name, row in rows.items())
            text += f" ({each})"
        text += f", {event['false_alarm_rate']:.2g} false alarms a day"
        if event["unphysical"]:
            text += "; it is in the null stream too, where no real signal can be"
        near = Span(event["time"], event["time"]).widened(INJECTION_MASK_SECONDS)
        for name, injections in self.hardware_injections.items():
            for kind in dict.fromkeys(each.kind for each in injections if each.span.overlaps(near)):
                text += f"; {name} flags a {kind} hardware injection here"
        return text

    def __repr__(self) -> str:
        return f"<Triggers: {self}>"
