"""Recognise a merger whose masses lie outside the family.

General relativity has no scale: played k times as fast, the signal of any binary is that of one
with a k-th of its masses. So the same family searches other masses in strain that is relabelled
with another sample rate.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.detections import detect
from pycbc_dlwave.detection.event import Event
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.settings import HIGHEST_HZ
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.significance import NOISE_CHI_SQUARED
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

SPEEDS = (2.0, 0.5, 4.0)
"""Together these reach from half the family's least mass to four times its greatest."""
BLIP_MASS = 10
"""The last speed is not tried on a family heavier than this, since it would fit blip glitches."""
SUSPECT_SHARE = 0.7
"""Of the family's greatest chirp mass. A heavier binary's best template lies above this."""
HEAVIEST_SHARE = 1.05
"""Noise moves the chirp mass of the heaviest binaries by up to this factor."""
HEAVY_MISMATCH = 0.06
"""Chi-squared allowed there per unit of squared SNR. So short a template fits much in part."""
LEAST_GAIN = 1.05
"""The rescaled search must beat the plain one's SNR by this factor."""


class OutsideFamily(NamedTuple):
    """A signal that is too heavy or too light to extract."""

    merger_time: float
    chirp_mass: float
    snr: float
    fits_well: bool
    """If not, it may as well be a glitch, which a short template matches in part."""


def find_outside_family(event: Event) -> OutsideFamily | None:
    """Look for a signal of other masses, where the data hold more than steady noise."""
    signal = event.signal
    segment = event.segment
    if signal.detected or not (signal.significance.loud or segment.excess):
        return None
    speeds = SPEEDS if segment.family.mass_range[1] < BLIP_MASS else SPEEDS[:2]
    # A template that is carried on past the family's end may fit as well as any.
    least_gain = 1 / LEAST_GAIN if signal.significance.beyond_family else LEAST_GAIN
    found = _search_rescaled(event, speeds, least_gain)
    return found if found and found.fits_well else None


def _fits_well(match: Match) -> bool:
    return match.chi_squared <= NOISE_CHI_SQUARED + HEAVY_MISMATCH * match.snr**2


def is_heavier_than_family(event: Event) -> bool:
    """Say whether a detected signal is of a heavier binary, which a template fits only in part."""
    _, heaviest = event.segment.family.chirp_mass_range
    match = event.signal.match
    chirp_mass = match.chirp_mass
    if chirp_mass < SUSPECT_SHARE * heaviest or not event.segment.family.holds_whole_signals:
        return False
    if chirp_mass > HEAVIEST_SHARE * heaviest or not _fits_well(match):
        return True
    other = _search_rescaled(event, [speed for speed in SPEEDS if speed > 1], LEAST_GAIN)
    return other is not None and other.chirp_mass > heaviest


def _search_rescaled(
    event: Event, speeds: Sequence[float], least_gain: float
) -> OutsideFamily | None:
    signal = event.signal
    segment = event.segment
    found = []
    for speed in speeds:
        # Faster strain is shorter, and slower strain has a narrower band, than may be analysed.
        with suppress(InputError):
            other = detect(signal.detector, _played_at(speed, event))
            if other.detected and other.match.snr > least_gain * signal.match.snr:
                time = segment.strain.start_time + speed * other.merger_time
                match = other.match
                found.append(
                    OutsideFamily(time, speed * match.chirp_mass, match.snr, _fits_well(match))
                )
    return max(found, key=lambda each: each.snr, default=None)


def _played_at(speed: float, event: Event) -> Segment:
    """Return the event's strain at another speed, with its start at time zero."""
    segment = event.segment
    data = event.signal.data

    def rescale(span: Span) -> Span:
        start, end = span.shifted(-segment.strain.start_time)
        return Span(start / speed, end / speed)

    psd = data.whitener.psd
    band = data.whitener.band
    settings = replace(
        segment.settings,
        psd=Psd(psd.frequencies * speed, psd.values / speed, psd.origin),
        low_frequency_cutoff=max(band.low * speed, segment.family.lowest_frequency),
        high_frequency_cutoff=min(band.high * speed, HIGHEST_HZ),
        gates=tuple(map(rescale, segment.settings.gates)),
        strain_scale=None,
    )
    strain = Strain(data.strain.samples, round(data.strain.sample_rate * speed), 0.0)
    searched = tuple(map(rescale, segment.searched))
    return condition(strain, rescale(segment.mergers), settings, searched)
