"""Turn results into PyCBC template banks."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.hdf import check_family
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.conditioning.whitening import EDGE_SECONDS
from pycbc_dlwave.extraction.file import open_results
from pycbc_dlwave.extraction.network_result import Extractions, input_files_of, members_of
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family
from pycbc_dlwave.family.file import FamilyLike, load_family
from pycbc_dlwave.family.post_newtonian import effective_distance, seconds_before_merger
from pycbc_dlwave.templates.banks import (
    MAX_TEMPLATES,
    STORED_APPROXIMANT,
    Entry,
    bank_start,
    check_bank_name,
    check_start,
    equal_masses,
    inspiral_options,
    thin_spectrum,
    write_banks,
)
from pycbc_dlwave.templates.template import TimeDomainTemplate

if TYPE_CHECKING:  # That module loads Keras.
    from pycbc_dlwave.extraction.many import Failure

logger = logging.getLogger(__name__)

ResultLike: TypeAlias = "Extraction | Extractions | Failure | PathLike"
ResultsLike: TypeAlias = "ResultLike | Iterable[ResultLike] | Mapping[str, ResultLike]"
"""A result or its file, or a list or a dictionary of them."""

BANK_KINDS = ("stitched", "fitted", "parameters")
DURATION_MARGIN = 1.05
"""Spins and the post-Newtonian terms lengthen a chirp by less than this."""
START_MARGIN_HZ = 1
"""A stored waveform's band starts this far below it, so that its soft start is filtered whole."""
NOTABLE_SNR_SHARE = 0.99
"""A template that keeps less of its signal's SNR than this is noted."""


@dataclass(frozen=True)
class Export:
    """What `export` wrote.

    Attributes
    ----------
    files : dict of Path to int
        The number of templates in each bank.
    skipped : list of str
        Each result that was left out, and why.
    inspiral_options : list of str
        The words to give ``pycbc_inspiral``, beside ``--bank-file``.
    notes : list of str
        Each template that starts later than its signal, and the share of the SNR that it keeps.

    Examples
    --------
    >>> written = pycbc_dlwave.export(result, "bank.hdf")
    >>> list(written.files.values())
    [1]
    """

    files: dict[Path, int]
    skipped: list[str]
    inspiral_options: list[str]
    notes: list[str] = field(default_factory=list)


def list_results(results: ResultsLike) -> list[Any]:
    """Return what was given as a list. Its items have yet to be checked."""
    if isinstance(results, Extractions):
        return [results]
    if isinstance(results, Mapping):
        return list(results.values())
    if isinstance(results, str) or not isinstance(results, Iterable):
        return [results]
    return list(results)


@dataclass
class Selection:
    """Picks out the results whose own data hold a signal, and keeps count of the rest."""

    family: Family | None
    """If one is given, a result of any other is refused."""
    skipped: list[str] = field(default_factory=list)
    """Each result that was left out, and why."""
    files: list[PathLike] = field(default_factory=list)
    """The files of all the results, which an output must not replace."""

    def skip(self, label: str, reason: str) -> None:
        """Leave a result out, and say so."""
        self.skipped.append(f"{label}: {reason}")
        logger.warning("skipped %s: %s", label, reason)

    def events(self, items: Iterable[ResultLike]) -> Iterator[tuple[str, Extraction | Extractions]]:
        """Yield each fit that may serve as a template, with its name, or refuse if none may."""
        count = 0
        for index, item in enumerate(items):
            name = os.fspath(item) if isinstance(item, str | os.PathLike) else f"result {index}"
            for label, event in _separate_fits(name, self._open(item, name)):
                reason = _why_unfit(event)
                if reason:
                    self.skip(label, reason)
                    continue
                if any(member.hardware_injections for member in members_of(event)):
                    logger.warning("%s lies at a flagged hardware injection", label)
                count += 1
                yield label, event
        if not count:
            example = f" ({self.skipped[0]})" if self.skipped else ""
            raise InputError(
                f"no result holds a detection in its own data, so there is no waveform to write"
                f"{example}"
            )

    def _open(self, item: ResultLike, label: str) -> "Extraction | Extractions | Failure":
        result = open_results(item, self.family) if isinstance(item, str | os.PathLike) else item
        if isinstance(result, Extraction | Extractions):
            for member in members_of(result):
                check_family(member.family.stamp, (self.family or member.family).stamp, label)
                if member.path:
                    self.files.append(member.path)
        elif not hasattr(result, "detected"):
            raise InputError(
                f"{label} is a {type(result).__name__}; give results of extract, or their files"
            )
        return result


def _separate_fits(label: str, result: Any) -> list[tuple[str, Any]]:
    """Return a coherent fit as it is, and else each of its detectors."""
    if not isinstance(result, Extractions):
        return [(label, result)]
    if result and all(member.shares_template_with(result.loudest) for member in result.values()):
        return [(label, result)]
    return [(f"{label}, {key}", member) for key, member in result.items()]


def _loudest(event: Extraction | Extractions) -> Extraction:
    return event.loudest if isinstance(event, Extractions) else event


def _why_unfit(event: "Extraction | Extractions | Failure") -> str:
    """Say why a fit gives no template, if it gives none."""
    if not isinstance(event, Extraction | Extractions):
        return str(event)
    result = _loudest(event)
    if not result.detected:
        return "no signal was detected"
    # A quiet member of a coherent fit has the network's template, and not that of its own noise.
    if result.significance_source and not result.provenance.network:
        return (
            f"its own data, at SNR {result.snr:.1f}, hold no detectable signal; its significance "
            f"is that of {result.significance_source}"
        )
    return ""


def normalised_template(
    result: Extraction, kind: str = "stitched", approximant: str | None = None
) -> TimeDomainTemplate:
    """Return a result's template, with the factor that puts it at 1 Mpc whatever its scale.

    The amplitude at 1 Mpc follows from the chirp mass. So where the distance is not known, the
    factor is that amplitude over the fiducial waveform's, which is then in the data's own units.
    """
    template = result.as_template(kind, approximant)
    fiducial = result.heterodyne
    if fiducial is None or not math.isnan(template.to_one_megaparsec):
        return template
    first_hz = fiducial.frequencies[:1]
    derived = result.family.derived(fiducial.coefficients, WIDEST_PRIOR)
    shape = first_hz ** (-7 / 6) * amplitude(derived, first_hz)
    factor = effective_distance(result.chirp_mass, fiducial.amplitude[0] / shape.item())
    return replace(template, to_one_megaparsec=factor)


def export(
    results: ResultsLike,
    output: PathLike | Sequence[PathLike],
    template: str = "stitched",
    *,
    approximant: str | None = None,
    templates_per_bank: int | None = None,
    low_frequency_cutoff: float | None = None,
    family: FamilyLike | None = None,
) -> Export:
    """Write results, or result files, as a bank that an unmodified PyCBC reads.

    Each waveform is stored as if at an effective distance of 1 Mpc, which its chirp mass alone
    decides. So strain of unknown scale gives the same bank as plain strain does.

    Parameters
    ----------
    results : Extraction, Extractions, str or Path, or a list or dictionary of them
        A network gives one template, from its loudest detector. Repeats are skipped. So is every
        result with no detection, or with only that of a scan's trigger.
    output : str or Path, or a list of them
        The bank's name, ending in ``.hdf``. Several names share the templates among them, in order
        of chirp mass.
    template : {"stitched", "fitted", "parameters"}
        The networks' waveform or the best-fit physical one, compressed; or an ordinary bank of the
        fitted masses, spins and tides.
    approximant : str, optional
        The model to fit; see `Extraction.fit`.
    templates_per_bank : int, optional
        From 1 to 100,000. Split into as many banks as that takes, numbered ``bank-0.hdf``,
        ``bank-1.hdf`` and so on.
    low_frequency_cutoff : float, optional
        From 3 to 300 Hz. Templates start here, or where their waveforms do if that is higher. By
        default each is cut to its last 230 s or less, to fit segments of 512 s.
    family : Family, str or Path, optional
        The waveform family that the results were made with. By default each names its own.

    Returns
    -------
    Export
        The banks, what was skipped or cut short, and the options for ``pycbc_inspiral``.

    Raises
    ------
    InputError
        If no result holds a detection, one is damaged or of another family, or a bank cannot be
        written under its name. No file is then changed.

    Examples
    --------
    >>> written = pycbc_dlwave.export(["event.hdf", "network.hdf"], "bank.hdf")
    >>> command = ["pycbc_inspiral", "--bank-file", "bank.hdf", *written.inspiral_options]
    """
    names = [Path(name) for name in ([output] if isinstance(output, str | os.PathLike) else output)]
    _check_options(names, template, templates_per_bank)
    check_start(low_frequency_cutoff)
    selection = Selection(None if family is None else load_family(family))
    entries: dict[int, Entry] = {}
    strain_files: list[PathLike] = []
    families = []
    for label, event in selection.events(list_results(results)):
        fitted = event if template == "stitched" else event.with_fit(approximant or True)
        result = _loudest(fitted)
        entry = _make_entry(result, label, template, low_frequency_cutoff)
        first = entries.setdefault(entry.hash, entry)
        if first is not entry:
            selection.skip(label, f"the same template as {first.origin['result']}")
        strain_files += input_files_of(event)
        families.append(result.family)

    ordered = sorted(entries.values(), key=lambda entry: entry.origin["chirp_mass"])
    if templates_per_bank:
        names = _numbered_names(names[0], math.ceil(len(ordered) / templates_per_bank))
    banks = _share_out(ordered, names)
    inputs = selection.files + strain_files
    write_banks(banks, families[0], provenance(template=template), inputs)
    counts = {name: len(bank) for name, bank in banks.items()}
    notes = [_cut_note(each) for each in ordered if each.origin["snr_share"] < NOTABLE_SNR_SHARE]
    return Export(counts, selection.skipped, inspiral_options(ordered), notes)


def _cut_note(entry: Entry) -> str:
    return (
        f"{entry.origin['result']}: the template starts at {entry.parameters['f_lower']:g} Hz, and "
        f"keeps {entry.origin['snr_share']:.0%} of the signal's SNR; a lower "
        "--low-frequency-cutoff (low_frequency_cutoff in Python) keeps more, in longer segments"
    )


def _check_options(names: list[Path], template: str, templates_per_bank: int | None) -> None:
    if template not in BANK_KINDS:
        raise InputError(f"the template is {template!r}; choose from {', '.join(BANK_KINDS)}")
    _check_names(names)
    if templates_per_bank is None:
        return
    if not isinstance(templates_per_bank, Integral) or not 1 <= templates_per_bank <= MAX_TEMPLATES:
        raise InputError(
            f"templates_per_bank is {templates_per_bank!r}; give a whole number from 1 to "
            f"{MAX_TEMPLATES}"
        )
    if len(names) > 1:
        raise InputError("to split by templates per bank, give one name")


def _check_names(names: list[Path]) -> None:
    if not names or len({name.resolve() for name in names}) < len(names):
        raise InputError("give each bank a name of its own")
    for name in names:
        check_bank_name(name)
        check_output(name)


def _numbered_names(name: Path, count: int) -> list[Path]:
    *names, stale = (name.with_stem(f"{name.stem}-{index}") for index in range(count + 1))
    if stale.exists():
        raise InputError(
            f"{stale} would be left over from an earlier split and repeat its templates; "
            "remove the earlier banks, or choose another name"
        )
    _check_names(names)
    return names


def _share_out(entries: list[Entry], names: list[Path]) -> dict[Path, list[Entry]]:
    if len(names) > len(entries):
        raise InputError(
            f"{len(names)} banks were named for {counted(len(entries), 'template')}; name fewer"
        )
    shares = np.array_split(np.arange(len(entries)), len(names))
    return {name: [entries[i] for i in share] for name, share in zip(names, shares, strict=True)}


def _make_entry(result: Extraction, label: str, kind: str, cutoff: float | None) -> Entry:
    template = normalised_template(result, "fitted" if kind == "fitted" else "stitched")
    band = result.provenance.frequency_band
    if kind == "parameters":
        own = max(round(template.start_frequency, 1), band.low)
        parameters = result.fit().parameters

        def seconds_from(low: float) -> float:
            return DURATION_MARGIN * seconds_before_merger(result.chirp_mass, low)
    else:
        own = float(math.floor(max(template.start_frequency - START_MARGIN_HZ, band.low)))
        stars = equal_masses(result.chirp_mass) if kind == "stitched" else result.fit().parameters
        parameters = stars | {"approximant": STORED_APPROXIMANT}

        def seconds_from(low: float) -> float:
            is_whole = low <= template.start_frequency
            return -template.span.start if is_whole else EDGE_SECONDS - float(template.time_at(low))

    low = bank_start(own, seconds_from, cutoff)
    if low >= template.track[-1, 1]:
        raise InputError(f"{label} has merged by {low:g} Hz; give a lower low frequency cutoff")
    duration = seconds_from(low)
    waveform = None
    if kind != "parameters":
        waveform = thin_spectrum(template.since(-duration), result.provenance.psd)
    parameters["f_lower"] = low
    parameters["template_duration"] = duration
    origin = _origin(result, label) | {"snr_share": _snr_share(result, low)}
    return Entry(parameters, waveform, origin, template.strain.sample_rate)


def _snr_share(result: Extraction, low: float) -> float:
    """Return the share of a result's SNR that a template keeps from that frequency up."""
    summary = result.heterodyne
    assert summary is not None
    power = summary.h_h * (summary.frequencies <= result.track[-1, 1])
    return math.sqrt(power[summary.frequencies >= low].sum() / power.sum())


def _origin(result: Extraction, label: str) -> dict[str, Any]:
    distance = result.effective_distance
    return {
        "result": label,
        "channel": result.channel,
        "family": result.family.stamp,
        "merger_time": result.merger_time,
        "chirp_mass": result.chirp_mass,
        "snr": result.snr,
        "effective_distance": None if math.isnan(distance) else distance,
        "notes": result.notes,
        **result.provenance.plain(),
    }
