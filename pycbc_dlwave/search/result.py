"""What a scan returns."""

from dataclasses import dataclass
from typing import Any

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.search.file import Record, write_triggers

MAX_LISTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Triggers(Record):
    """The signals in long strain. `events` and each of `detectors` is a NumPy record table."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __len__(self) -> int:
        return len(self.events)

    def snr_series(self, event: int) -> dict[str, Any]:
        """Return each detector's complex SNR round an event's peak, as PyCBC series.

        One template filters them all, so their times and phases can be compared.
        """
        if not -len(self) <= event < len(self) or len(self.detectors) < 2:
            raise InputError(
                f"there is no SNR series of event {event}: the scan has "
                f"{counted(len(self), 'event')}; only a scan of several detectors stores series"
            )
        found = self.series.items()
        return {name: SeriesStyle().series(x) for (i, name), x in found if i == event % len(self)}

    def write(self, path: PathLike) -> None:
        """Write a trigger file in PyCBC's layout, which ``pycbc_dlwave_extract`` takes."""
        write_triggers(path, self)

    def __str__(self) -> str:
        searched = ", ".join(
            f"{sum(span.duration for span in spans):.0f} s of {name}"
            for name, spans in self.searched.items()
        )
        lines = [f"{counted(len(self), 'trigger')} in {searched}"]
        for index in sorted(self.events["ranking"].argsort()[::-1][:MAX_LISTED]):
            event = self.events[index]
            rows = {name: table[table["event"] == index] for name, table in self.detectors.items()}
            each = ", ".join(
                f"{name} {row['snr'][0]:.1f}" for name, row in rows.items() if len(row)
            )
            network = f" ({each}{'; coincident' * int(event['detectors'] > 1)})" * (len(rows) > 1)
            lines.append(
                f"  GPS {event['time']:.4f}, chirp mass {event['chirp_mass']:.4f}, SNR "
                f"{event['snr']:.1f}{network}, {event['false_alarm_rate']:.2g} false alarms a day"
            )
        more = len(self) - MAX_LISTED
        return "\n".join(lines + [f"  and {more} of lower rank"] * (more > 0))

    def __repr__(self) -> str:
        return f"<Triggers: {self}>"
