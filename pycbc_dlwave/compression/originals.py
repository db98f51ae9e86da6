"""Waveforms to compress: a bank's templates from their model, and results' stitched series."""

from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np
from pycbc.waveform import get_waveform_end_frequency

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.compression.representation import (
    CHECKED_HZ,
    KNOTS,
    ModelWaveform,
    SampledWaveform,
    fit_carrier,
    noise_weight,
)
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.simulation.population import APPROXIMANT, Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase, has_tides
from pycbc_dlwave.types.psd import Psd

DEFAULT_SECONDS = 100
"""With no lowest frequency, a template starts this long before its merger."""
MASS_RANGE = (0.5, 10.0)
HIGHEST_START_HZ = 300.0
UNSUPPORTED = ("spin1x", "spin1y", "spin2x", "spin2y", "eccentricity")
_PER_LOG_FREQUENCY = CHECKED_HZ / CHECKED_HZ[0]


def bank_sources(columns: Mapping[str, np.ndarray], approximant: str | None) -> list[Source]:
    """Return a bank's sources, face-on unless it gives inclinations, having checked them."""
    if any(columns[name].any() for name in UNSUPPORTED if name in columns):
        raise InputError(
            "the bank has in-plane spins or eccentricity; only aligned-spin banks are taken"
        )
    count = len(columns["mass1"])
    names = [approximant or APPROXIMANT] * count
    if "approximant" in columns and not approximant:
        names = np.char.decode(columns["approximant"]).tolist()
    tidal = {name: has_tides(name) for name in set(names)}
    numbers = {
        f.name: columns[f.name].astype(float)
        for f in fields(Source)
        if f.type is float and f.name in columns
    }
    limits = {
        "mass": MASS_RANGE,
        "spin": (-1, 1),
        "lamb": (0, np.inf),
        "incl": (-np.inf, np.inf),
        "ecce": (0, 0),
    }
    for name, values in numbers.items():
        low, high = limits[name[:4]]
        if len(bad := np.flatnonzero(~((values >= low) & (values <= high)))):
            raise InputError(
                f"template {bad[0]} has {name} = {values[bad[0]]:g}; it must lie from {low:g} to "
                f"{high:g}"
            )
    sources = [
        Source(**{k: v[i].item() for k, v in numbers.items()}, approximant=names[i])
        for i in range(count)
    ]
    return [s if tidal[s.approximant] else replace(s, lambda1=0.0, lambda2=0.0) for s in sources]


def lowest_frequencies(
    sources: list[Source], columns: Mapping[str, np.ndarray], given: float | None
) -> np.ndarray:
    """Return where each template starts: as given, as the bank says, or 100 s before its merger."""
    default = frequency_before_merger(
        np.array([source.chirp_mass for source in sources]), DEFAULT_SECONDS
    )
    stated = columns.get("f_lower", 0 * default) if given is None else np.full(len(sources), given)
    lows = np.where(
        (stated == 0) & (given is None), np.maximum(np.round(default, 1), KNOTS[0]), stated
    )
    if len(bad := lows[~((lows >= KNOTS[0]) & (lows <= HIGHEST_START_HZ))]):
        raise InputError(
            f"a template starts at {bad[0]:g} Hz; give a low frequency cutoff from "
            f"{KNOTS[0]:g} to {HIGHEST_START_HZ:g} Hz"
        )
    return lows


def from_model(source: Source, low: float, high: float, psd: Psd) -> ModelWaveform:
    """Return a template's plus polarisation at 1 Mpc, up to ``high`` or its model's end."""
    try:
        with quiet_lal():
            size, phase = amplitude_and_phase(source, CHECKED_HZ)
    except RuntimeError as error:
        raise InputError(f"PyCBC cannot make {source}: {error}") from None
    if source.approximant == "TaylorF2":  # On a sequence of frequencies it runs on for ever.
        high = min(high, get_waveform_end_frequency(**source.parameters()))
    size *= high >= CHECKED_HZ
    weight = (noise_weight(psd, CHECKED_HZ, low) * _PER_LOG_FREQUENCY).astype(np.float32)
    unit = size[0] * CHECKED_HZ[0] ** (7 / 6)
    carrier = fit_carrier(CHECKED_HZ, phase, weight * (size / unit) ** 2, unit)
    return ModelWaveform(carrier, low, (size * np.exp(-1j * phase)).astype(np.complex64), weight)


def from_result(result: Extraction, psd: Psd | None) -> SampledWaveform:
    """Return a result's stitched waveform, to be checked in its own noise unless given another."""
    data, template = result.heterodyne, result.as_template()
    assert data is not None
    unit = data.amplitude[0] * data.frequencies[0] ** (7 / 6) * result.strain_scale
    carrier = fit_carrier(data.frequencies, data.phase, data.power + 1e-4 * data.power.mean(), unit)
    band = result.provenance.frequency_band
    low = max(np.floor(10 * template.track[0, 1]) / 10, KNOTS[0])
    return SampledWaveform(
        carrier, low, template.strain, (psd or result.provenance.psd).usable_in(band)
    )
