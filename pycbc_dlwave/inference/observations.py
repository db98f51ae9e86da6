"""What the likelihood keeps of an extraction."""

import math
from dataclasses import dataclass

from pycbc_dlwave.bands.layout import WAVEFORM_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.extraction.network_result import Extractions, members_of
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.simulation.response import site
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import detector_of


@dataclass(frozen=True, eq=False)
class Observation:
    """One detector's data along the finder's template.

    Attributes
    ----------
    detector : str
        A name that PyCBC knows. It is empty where the strain's place or scale is unknown.
    channel : str
        Of the strain.
    summary : SummaryData
        The binned data.
    merger_time : float
        GPS time at which that template merges in this detector.
    span : Span
        GPS times of the posterior's waveform band.
    sample_rate : int
        Of the strain, in Hz.
    strain_scale : float
        The factor by which the strain was multiplied; NaN if that is unknown.
    """

    detector: str
    channel: str
    summary: SummaryData
    merger_time: float
    span: Span
    sample_rate: int
    strain_scale: float


def observations_of(result: Extraction | Extractions) -> tuple[Observation, ...]:
    """Return the detectors of one coherent detection, the loudest first."""
    members = sorted(members_of(result), key=lambda member: -member.snr)
    if not any(member.detected for member in members):
        causes = "; ".join([str(result), *result.notes])
        raise InputError(f"there are no parameters to estimate: {causes}")
    loudest = members[0]
    if not all(member.shares_template_with(loudest) for member in members[1:]):
        causes = "; ".join(note for note in loudest.notes if "fitted apart" in note)
        raise InputError(
            f"these results are not one coherent fit{': ' if causes else ''}{causes}; estimate "
            "from one detector, or from strain that names each"
        )
    if len(members) > 1:
        for member in members:
            member.require_scale("a network's posterior")
    is_whole_network = len(members) == len(loudest.provenance.network)
    if not is_whole_network and all(member.significance_source for member in members):
        raise InputError(
            "there are no parameters to estimate: these data alone hold no detectable signal (SNR "
            f"{result.snr:.1f}), and the result has the significance of "
            f"{loudest.significance_source}; give all the detectors together"
        )
    return tuple(map(_observation, members))


def _observation(result: Extraction) -> Observation:
    if result.heterodyne is None:
        raise InputError(f"there are no parameters to estimate: {result}")
    start = max(result.span.start, result.merger_time - WAVEFORM_SECONDS)
    skipped = math.ceil((start - result.span.start) * result.sample_rate) / result.sample_rate
    return Observation(
        detector="" if math.isnan(result.strain_scale) else known_detector(result.channel),
        channel=result.channel,
        summary=result.heterodyne,
        merger_time=result.merger_time,
        span=Span(result.span.start + skipped, result.span.end),
        sample_rate=result.sample_rate,
        strain_scale=result.strain_scale,
    )


def known_detector(channel: str) -> str:
    """Return a channel's detector if PyCBC knows it, and otherwise ``""``."""
    name = detector_of(channel)
    try:
        site(name)
    except InputError:
        return ""
    return name
