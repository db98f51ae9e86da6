"""The choices that the shipped waveform families were built from."""

from dataclasses import dataclass, replace

from pycbc_dlwave.bands.layout import SECONDS_AFTER_MERGER, SEGMENT_SECONDS, WAVEFORM_SECONDS
from pycbc_dlwave.family.calibration import Calibration, FalseAlarmFit, Stages
from pycbc_dlwave.family.file import DEFAULT_FAMILY, WHOLE_SIGNAL_FAMILY
from pycbc_dlwave.simulation.population import POPULATIONS, Population
from pycbc_dlwave.types.grid import MultibandGrid, SubBand
from pycbc_dlwave.types.psd import FrequencyBand


@dataclass(frozen=True)
class FamilyDesign:
    """The choices that a family is built from. See `Family` for the fields that it copies."""

    name: str
    duration: float
    grid: MultibandGrid
    stages: Stages
    calibration: Calibration
    populations: tuple[Population, ...]
    """One for each prior, the widest first. Their masses are drawn anew, within its range."""
    max_mass_ratios: tuple[float, ...]
    """Of each population."""
    n_vectors: int
    n_mass_bins: int
    sources_per_population: int
    n_members: int
    coarse_spacing: float
    """Root-mean-square phase difference between neighbouring coarse templates, in radians."""
    early_spacing: float | None
    inspiral_spacing: float | None = None
    """With None, the family has no such bank."""


_HIGHEST_HZ = 2048
_WHOLE_BAND = FrequencyBand(0, _HIGHEST_HZ)
_BOTH_MODELS = POPULATIONS["family"]
BNS_V1 = FamilyDesign(
    name=DEFAULT_FAMILY,
    duration=WAVEFORM_SECONDS,
    grid=MultibandGrid(
        sub_bands=(
            SubBand(low=12, high=40, shift=10, rate=32, trail=8),
            SubBand(low=40, high=80, shift=28, rate=64, trail=2),
            SubBand(low=80, high=288, shift=56, rate=256, trail=2),
            SubBand(low=288, high=2048, shift=224, rate=2048, trail=0.75),
        ),
        # About half of the squared SNR, in the last 28 s of the lightest binary.
        coarse_band=SubBand(low=48, high=176, shift=48, rate=128, trail=2),
        # Most of the squared SNR that comes over 15 s before the merger.
        early_band=SubBand(low=22, high=54, shift=22, rate=32, trail=8),
    ),
    stages=Stages(
        narrow=(FrequencyBand(44, 200), FrequencyBand(36, 280)),
        wide=(FrequencyBand(32, 340), FrequencyBand(26, 520), _WHOLE_BAND, _WHOLE_BAND),
        early_warning=(FrequencyBand(12, 80), FrequencyBand(12, 80)),
    ),
    # In Einstein Telescope noise, which gives the most false alarms of the three curves tried.
    calibration=Calibration(extraction=FalseAlarmFit(log_rate=-3.0, slope=0.5)),
    populations=(
        POPULATIONS["wide"],
        replace(POPULATIONS["wide"], tidal_deformability=(0, 1000)),
        replace(POPULATIONS["wide"], tidal_deformability=(0, 1000), spin=(-0.05, 0.05)),
    ),
    max_mass_ratios=(3, 3, 3),
    n_vectors=12,
    n_mass_bins=64,
    sources_per_population=30_000,
    n_members=6000,
    coarse_spacing=1.0,
    early_spacing=0.7,
)

BNS_V2 = FamilyDesign(
    name=WHOLE_SIGNAL_FAMILY,
    duration=float(SEGMENT_SECONDS - SECONDS_AFTER_MERGER),
    grid=replace(
        BNS_V1.grid,
        sub_bands=(SubBand(low=3, high=12, shift=0, rate=32, trail=8), *BNS_V1.grid.sub_bands),
    ),
    stages=replace(
        BNS_V1.stages,
        downward=tuple(FrequencyBand(low, _HIGHEST_HZ) for low in (22, 16, 12, 9, 7, 5)),
        upward=tuple(FrequencyBand(0, high) for high in (22, 28, 40, 60, 90, 140, 230, 420)),
    ),
    calibration=BNS_V1.calibration,
    populations=(
        _BOTH_MODELS,
        replace(_BOTH_MODELS, tidal_deformability=(0, 1000)),
        replace(_BOTH_MODELS, tidal_deformability=(0, 1000), spin=(-0.05, 0.05)),
        # Black holes ring on above where a model with tides is cut off.
        Population(_BOTH_MODELS.mass, _BOTH_MODELS.spin, (0, 0), approximant="IMRPhenomXAS"),
    ),
    max_mass_ratios=(6, 2.5, 2.5, 6),
    n_vectors=14,
    n_mass_bins=128,
    sources_per_population=24_000,
    n_members=6000,
    coarse_spacing=1.0,
    early_spacing=1.0,
    inspiral_spacing=0.8,
)
DESIGNS = {design.name: design for design in (BNS_V1, BNS_V2)}
