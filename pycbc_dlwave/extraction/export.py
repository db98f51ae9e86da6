"""Turn results into PyCBC template banks."""

import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.provenance import command_line, versions
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.extraction.result import Extraction, read_lazily
from pycbc_dlwave.family.post_newtonian import seconds_before_merger
from pycbc_dlwave.templates.banks import (
    STORED_APPROXIMANT,
    Entry,
    check_bank_name,
    compress,
    equal_masses,
    inspiral_options,
    write_banks,
)

logger = logging.getLogger(__name__)

BANK_KINDS = ("stitched", "fitted", "parameters")
_DURATION_MARGIN = 1.05
"""Spins and the post-Newtonian terms lengthen a chirp by less than this."""


@dataclass(frozen=True)
class Export:
    """What `export` wrote."""

    files: dict[Path, int]
    """The number of templates in each bank."""
    skipped: list[str]
    """Each result that was left out, and why."""
    inspiral_options: list[str]
    """The words to give ``pycbc_inspiral``, beside ``--bank-file``."""


def export(
    results: Extraction | PathLike | Iterable[Extraction | PathLike],
    output: PathLike | Sequence[PathLike],
    template: str = "stitched",
    *,
    approximant: str | None = None,
    templates_per_bank: int | None = None,
) -> Export:
    """Write results, or result files, as a bank that an unmodified PyCBC reads.

    Parameters
    ----------
    results
        Those with no detection, and repeats, are skipped.
    output
        The bank's name, ending in ``.hdf``. Several names share the templates among them.
    template
        ``stitched`` or ``fitted`` for compressed waveforms; ``parameters`` for an ordinary bank
        of the fitted masses, spins and tides.
    approximant
        The model to fit; see `Extraction.fit`.
    templates_per_bank
        Split into as many banks as that takes, numbered ``bank-0.hdf``, ``bank-1.hdf`` and so on.

    """
    names = [Path(name) for name in ([output] if isinstance(output, str | os.PathLike) else output)]
    _check(names, template, templates_per_bank)
    entries: dict[int, Entry] = {}
    skipped: list[str] = []
    inputs: list[PathLike] = []
    items = [results] if isinstance(results, Extraction | str | os.PathLike) else results
    for index, item in enumerate(items.values() if isinstance(items, Mapping) else items):
        if isinstance(item, str | os.PathLike):
            result, label = read_lazily(item), os.fspath(item)
        else:
            result, label = item, f"result {index}"
        inputs += [result.path] if result.path else []
        if not result.detected:
            skipped.append(f"{label}: no signal was detected")
        elif (entry := _entry(result, label, template, approximant)).hash in entries:
            skipped.append(f"{label}: the same template as {entries[entry.hash].origin['result']}")
        else:
            entries[entry.hash] = entry
            inputs += result.provenance.input_files
    for reason in skipped:
        logger.warning("skipped %s", reason)
    if not entries:
        raise InputError("no result holds a detection, so there is no template to write")

    ordered = sorted(entries.values(), key=lambda entry: entry.origin["chirp_mass"])
    if templates_per_bank:
        count = math.ceil(len(ordered) / templates_per_bank)
        *names, stale = (names[0].with_stem(f"{names[0].stem}-{i}") for i in range(count + 1))
        if stale.exists():
            raise InputError(
                f"{stale} would be left over from an earlier split and repeat its templates; "
                "remove the earlier banks, or choose another name"
            )
    if len(names) > len(ordered):
        raise InputError(
            f"{len(names)} banks were named for {counted(len(ordered), 'template')}; name fewer"
        )
    shares = np.array_split(np.arange(len(ordered)), len(names))
    banks = {name: [ordered[i] for i in share] for name, share in zip(names, shares, strict=True)}
    provenance = {"versions": versions(), "command": command_line(), "template": template}
    write_banks(banks.items(), provenance, inputs)
    return Export(
        {name: len(bank) for name, bank in banks.items()}, skipped, inspiral_options(ordered)
    )


def _check(names: list[Path], template: str, templates_per_bank: int | None) -> None:
    if template not in BANK_KINDS:
        raise InputError(f"the template is {template!r}; choose from {', '.join(BANK_KINDS)}")
    if not names or len({name.resolve() for name in names}) < len(names):
        raise InputError("give each bank a name of its own")
    for name in names:
        check_bank_name(name)
    if templates_per_bank is not None and (templates_per_bank < 1 or len(names) > 1):
        raise InputError("to split by templates per bank, give one name and a count of 1 or more")


def _entry(result: Extraction, label: str, kind: str, approximant: str | None) -> Entry:
    provenance = result.provenance
    template = result.as_template("stitched" if kind == "parameters" else kind, approximant)
    # The band starts just below the template, so that its soft start is filtered whole.
    low = float(
        max(math.floor(template.track[0, 1]) - 1, math.floor(provenance.frequency_band.low))
    )
    parameters: dict[str, float | str]
    if kind == "stitched":
        parameters = equal_masses(result.chirp_mass)
    else:
        parameters = result.fit(approximant).parameters
    if kind == "parameters":
        waveform, duration = None, _DURATION_MARGIN * seconds_before_merger(result.chirp_mass, low)
    else:
        waveform, duration = compress(template, provenance.psd), -template.strain.start_time
        parameters["approximant"] = STORED_APPROXIMANT
    origin = {
        "result": label,
        "channel": result.channel,
        "merger_time": result.merger_time,
        "chirp_mass": result.chirp_mass,
        "snr": result.snr,
        "effective_distance": result.effective_distance,
        **provenance.plain(),
    }
    parameters |= {"f_lower": low, "template_duration": duration}
    return Entry(parameters, waveform, origin, template.strain.sample_rate)
