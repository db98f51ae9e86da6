"""What an extraction from several detectors returns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.words import chance
from pycbc_dlwave.extraction.output import plot_any, write_any
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.finder.ranking import SAME_SIGNAL
from pycbc_dlwave.io.series import Series
from pycbc_dlwave.templates.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Extractions(dict[str, Extraction]):
    """The result of one coherent fit to several detectors: an `Extraction` for each.

    Its keys are those of the dictionary of strain, or else the detectors. The members share the
    verdict and the chirp mass, and each has its own SNR, arrival time and waveform. Members that
    could not be fitted together are separate fits, and a note says so.

    Examples
    --------
    >>> results = pycbc_dlwave.extract({"H1": hanford, "L1": livingston}, trigger_time)
    >>> sorted(results)
    ['H1', 'L1']
    >>> print(results.snr, results["H1"].snr)
    """

    @property
    def detected(self) -> bool:
        """Whether a signal was found."""
        return any(result.detected for result in self.values())

    @property
    def loudest_key(self) -> str:
        """The key of `loudest`."""
        return max(self, key=lambda key: (self[key].detected, self[key].snr))

    @property
    def loudest(self) -> Extraction:
        """The member of the highest SNR, among those that hold a signal if any do."""
        return self[self.loudest_key]

    @property
    def snr(self) -> float:
        """The network SNR: the root of the summed squares of the SNRs that hold the signal."""
        holding = [each for each in self.values() if each.detected == self.detected]
        apart = [abs(each.merger_time - self.merger_time) > SAME_SIGNAL.seconds for each in holding]
        # A set, since strain that is given twice counts once.
        snrs = {each.snr for each, is_apart in zip(holding, apart, strict=True) if not is_apart}
        return math.hypot(*sorted(snrs))

    @property
    def false_alarm_probability(self) -> float:
        """Chance of such a signal in Gaussian noise, over the merger times searched."""
        return self.loudest.false_alarm_probability

    @property
    def chirp_mass(self) -> float:
        """In solar masses, in the detectors' frame. NaN with no detection."""
        return self.loudest.chirp_mass

    @property
    def merger_time(self) -> float:
        """GPS arrival time at the loudest detector. NaN with no detection."""
        return self.loudest.merger_time

    @property
    def notes(self) -> tuple[str, ...]:
        """The members' notes, each once, after the keys of those that have it unless all do."""
        keys_of: dict[str, list[str]] = {}
        for key, result in self.items():
            for note in result.notes:
                keys_of.setdefault(note, []).append(str(key))
        return tuple(
            note if len(keys) == len(self) else f"{', '.join(keys)}: {note}"
            for note, keys in keys_of.items()
        )

    @property
    def fitted(self) -> Fit | None:
        """The fit that is stored in the loudest member."""
        return self.loudest.fitted

    @property
    def path(self) -> Path | None:
        """The file that it was read from or is kept in."""
        return self.loudest.path

    def _gather(self, name: str) -> Mapping[str, Series]:
        series = {key: getattr(result, name) for key, result in self.items()}
        if all(result.style.library == "gwpy" for result in self.values()):
            from gwpy.timeseries import TimeSeriesDict

            series = TimeSeriesDict(series)
        return series

    @property
    def waveform(self) -> Mapping[str, Series]:
        """Every detector's whole waveform, as a ``TimeSeriesDict`` if gwpy series came in."""
        return self._gather("waveform")

    @property
    def whitened(self) -> Mapping[str, Series]:
        """Every detector's whitened waveform, in the same form."""
        return self._gather("whitened")

    @property
    def residual(self) -> Mapping[str, Series]:
        """Every detector's residual over its last segment, in the same form."""
        return self._gather("residual")

    def fit(self, approximant: str | None = None) -> Fit:
        """Return the physical waveform that best fits all the detectors.

        Parameters
        ----------
        approximant : str, optional
            As for `Extraction.fit`.

        Returns
        -------
        Fit
            With the arrival time, the SNR and the effective distance of the loudest detector.

        Examples
        --------
        >>> print(results.fit().parameters)
        """
        return self.with_fit(approximant or True).loudest.fit(approximant)

    def with_fit(self, approximant: bool | str = True) -> "Extractions":
        """Return the results with a fit stored in each member that holds a signal.

        Detectors that were fitted together share its masses, spins and tides.

        Parameters
        ----------
        approximant : bool or str, optional
            True, or a model as for `Extraction.fit`. False stores no fit.

        Returns
        -------
        Extractions
            A copy whose members have `Extraction.fitted` set.

        Examples
        --------
        >>> results.with_fit().write("fitted.hdf")
        """
        if not approximant or not self.detected:
            return Extractions(self)
        loudest = self.loudest
        is_stored = loudest.fitted and approximant in (True, loudest.fitted.approximant)
        shared = (
            {} if is_stored else self._fit_together(None if approximant is True else approximant)
        )
        return Extractions(
            {
                key: replace(each, fitted=shared[key])
                if key in shared
                else each.with_fit(approximant)
                for key, each in self.items()
            }
        )

    def _fit_together(self, approximant: str | None) -> dict[str, Fit]:
        from pycbc_dlwave.templates.fitting import fit_network

        loudest = self.loudest
        summaries = {
            key: each.heterodyne
            for key, each in sorted(self.items(), key=lambda item: -item[1].snr)
            if each.heterodyne and each.shares_template_with(loudest)
        }
        if len(summaries) < 2:
            return {}
        times = [self[key].merger_time for key in summaries]
        fits = fit_network(list(summaries.values()), times, loudest.chirp_mass, approximant)
        return {
            key: self[key].with_known_distance(fit)
            for key, fit in zip(summaries, fits, strict=True)
        }

    def write(self, path: PathLike) -> None:
        """Write one file for all the detectors, replacing any earlier one only once it is whole.

        Parameters
        ----------
        path : str or Path
            A name that ends in ``.gwf`` gets one frame of the waveforms and the residuals over the
            last segment. Any other gets HDF5, with a group for each detector.

        Examples
        --------
        >>> results.write("copy.hdf")
        """
        write_any(path, self)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each detector's data, the waveforms and the growth of the SNR on one page.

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
        >>> figure = results.plot("network.png")
        """
        return plot_any(path, self)

    def __str__(self) -> str:
        if not self:
            return "no detectors"
        snrs = ", ".join(f"{key} {result.snr:.1f}" for key, result in self.items())
        test = (
            f"network SNR {self.snr:.1f} ({snrs}), false-alarm probability "
            f"{chance(self.false_alarm_probability)}"
        )
        outside = [result for result in self.values() if result.outside_family]
        if self.detected:
            signal = f"merger at GPS {self.merger_time:.4f}, chirp mass {self.chirp_mass:.4f}"
            line = f"detected: {signal}, {test}"
        elif outside:
            return str(outside[0])
        else:
            line = f"no signal detected, so the waveforms are zeros (best candidate: {test})"
        is_flagged = any(result.hardware_injections for result in self.values())
        return f"{line}; at a flagged hardware injection" if is_flagged else line

    def __repr__(self) -> str:
        return f"<Extractions: {self}>"


def members_of(result: Extraction | Extractions) -> list[Extraction]:
    """Return each detector's result. One detector is a network of one."""
    return list(result.values()) if isinstance(result, Extractions) else [result]


def map_members(
    result: Extraction | Extractions, change: Callable[[Extraction], Extraction]
) -> Extraction | Extractions:
    """Return a result of the same kind, with each detector's changed."""
    if isinstance(result, Extractions):
        return Extractions({key: change(member) for key, member in result.items()})
    return change(result)


def input_files_of(result: Extraction | Extractions) -> list[str]:
    """Return the files that a result was made from, which no output may replace."""
    return [name for member in members_of(result) for name in member.provenance.input_files]
