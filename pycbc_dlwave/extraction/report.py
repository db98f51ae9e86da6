"""Gather a detection and its waveform into a result, with notes and provenance."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN, WINDOW_SAMPLES
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.provenance import command_line, versions
from pycbc_dlwave.conditioning.multiband import POINTS
from pycbc_dlwave.detection.detect import Detection
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.extraction.file import Provenance
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.finder.significance import CHI_SQUARED_DEGREES
from pycbc_dlwave.networks.domain import Domain, noise_profile
from pycbc_dlwave.types.span import Span, describe_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

_TRACK_STRIDE = 32


def check_domain(reconstruction: Reconstruction) -> None:
    """Refuse a signal that the model is not known to hold for."""
    found, model = reconstruction.detection, reconstruction.model
    if model.preset.front_end == "envelope" or not found.significance.detected:
        return
    if untrained := set(model.networks) - set(model.card.get("trained_bands", ())):
        raise InputError(
            f"{model.path} has not been trained on {', '.join(sorted(untrained))}; train on from "
            "it with pycbc_dlwave_train --initial-model"
        )
    whitener, track = found.data.whitened.whitener, found.chirp.track
    present = found.data.presence(track.times + found.chirp.merger_time)
    Domain(**model.card["domain"]).check(
        model.preset.name,
        found.chirp.chirp_mass,
        found.significance.snr,
        noise_profile(whitener.psd, whitener.band),
        float(np.average(present, weights=track.full_power)),
    )


def report(reconstruction: Reconstruction, source: StrainSource, settings: Settings) -> Extraction:
    """Return the result. Its series are computed when they are asked for."""
    check_domain(reconstruction)
    detection, model = reconstruction.detection, reconstruction.model
    significance, whitened, chirp = detection.significance, detection.data.whitened, detection.chirp
    detected, psd = significance.detected, whitened.whitener.psd
    provenance = Provenance(
        versions=versions(),
        command=command_line(),
        fingerprint=settings.fingerprint(detection.strain, detection.searched, model.sha256),
        model=model.preset.name,
        model_sha256=model.sha256,
        input_files=(*settings.input_files(source), *filter(None, [model.path])),
        input_span=source.span,
        analysed_span=detection.strain.span,
        searched_span=detection.searched,
        frequency_band=whitened.whitener.band,
        threshold=settings.false_alarm_probability,
        noise_free=settings.noise_free,
        gates=whitened.gates,
        gaps=whitened.gaps,
        psd=psd,
    )
    weighting, scale = detection.data.weighting, detection.data.strain_scale
    strength = abs(chirp.scale) * weighting.strain_at_1_hz / scale
    audible = (chirp.track.full_power > 0) & (chirp.track.taper > 0.5)
    audible &= chirp.track.times > -chirp.merger_time
    track = np.column_stack([chirp.track.times, POINTS])[audible & detected][::_TRACK_STRIDE]
    return Extraction(
        detected=detected,
        snr=significance.snr,
        false_alarm_probability=significance.false_alarm_probability,
        reduced_chi_squared=significance.chi_squared / CHI_SQUARED_DEGREES,
        merger_time=detection.merger_time if detected else np.nan,
        chirp_mass=chirp.chirp_mass if detected else np.nan,
        effective_distance=effective_distance(chirp.chirp_mass, strength) if detected else np.nan,
        strain_scale=scale,
        channel=source.channel,
        notes=tuple(_notes(detection, settings)),
        heterodyne=SummaryData.of(chirp, weighting, scale) if detected else None,
        fitted=None,
        track=track,
        provenance=provenance,
        parts=series_parts(reconstruction),
    )


def series_parts(reconstruction: Reconstruction) -> dict[str, Callable[[], Strain]]:
    """Return a function for each series of a result."""
    detection = reconstruction.detection
    strain, data = detection.strain, detection.data.whitened
    size = len(strain.samples)
    # No function here may refer to `parts`: a cycle would keep the arrays alive between events.
    parts: dict[str, Callable[[], Strain]] = {}
    stitched = cache(reconstruction.waveform)
    if detection.significance.detected:
        parts["waveform"], parts["whitened"] = stitched, reconstruction.whitened
        for index, band in enumerate(BANDS):
            parts[f"bands/{band.name}"] = partial(reconstruction.band, index)
    else:
        parts["waveform"] = parts["whitened"] = lambda: strain.starting_at(0, np.zeros(size))
        for band in BANDS:
            start = detection.searched.end + band.span.start
            parts[f"bands/{band.name}"] = partial(
                Strain, np.zeros(WINDOW_SAMPLES), band.sample_rate, start
            )

    def residual() -> Strain:
        samples = strain.samples.copy()
        if not detection.significance.detected:
            return strain.starting_at(0, samples)
        waveform = stitched()
        # Fill stays as it came, so that it is still seen to be a gap.
        kept = strain.indices(waveform.span)
        samples[kept] -= waveform.samples * ~np.isnan(data.strain.samples[kept])
        return strain.starting_at(0, samples)

    def whitened_strain() -> Strain:
        return strain.starting_at(0, data.whitener.to_samples(data.spectrum)[:size])

    return parts | {"residual": residual, "whitened_strain": whitened_strain}


def _notes(detection: Detection, settings: Settings) -> Iterator[str]:
    significance, data = detection.significance, detection.data.whitened
    wanted, band = settings.wanted_band(detection.strain.sample_rate), data.whitener.band
    if band != wanted:
        cause = "the noise curve ends" if settings.psd else "the strain has been filtered"
        cause += "" if settings.psd else "; the amplitude and distance carry that filter's gain"
        yield f"the band is narrowed from {wanted} to {band}, because {cause}"
    if data.gaps:
        yield f"data are missing at GPS {describe_spans(data.gaps)}"
    if data.gates:
        yield f"gated at GPS {describe_spans(data.gates)}"
    for other in detection.neighbours:
        yield (
            f"another signal, of SNR {other.snr:.0f}, merges at GPS {other.merger_time:.2f}; it "
            "was subtracted for the analysis, and is still in the residual"
        )
    if detection.data.levels:
        yield "the noise level drifts or departs from the curve; the filter is weighted to suit"
    if significance.loud and not significance.consistent:
        yield (
            "the best candidate is loud, but its power is not spread as a neutron-star chirp's "
            "is; it may be a glitch, or a signal that merges outside the times searched"
        )
    if not significance.detected:
        return
    if detection.guided:
        yield (
            "the chirp is the scan's, with only its amplitude and phase fitted here; the "
            "false-alarm probability is that of the scan's trigger"
        )
    merger, held = detection.merger_time, detection.strain.span
    if not detection.searched.start <= merger <= detection.searched.end:
        yield f"the merger lies just outside the times searched, GPS {detection.searched}"
    if held.start > merger + WAVEFORM_SPAN.start:
        yield f"the data, and so the waveform, start {merger - held.start:.1f} s before the merger"
    last = Span(merger - 0.1, merger)
    if held.end < merger or any(hole.overlaps(last) for hole in data.gaps + data.gates):
        yield "the merger itself is not in the data: its time and waveform are extrapolated"
