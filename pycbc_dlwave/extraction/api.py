"""The main job: strain in, a stitched waveform out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack, overload

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.event import Trigger, condition_around, find_events
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.options import (
    AnalysisOptions,
    GatesLike,
    PsdLike,
    StrainLike,
    TimeLike,
    check_fit_option,
    make_settings,
    read_once,
)
from pycbc_dlwave.detection.settings import DEFAULT_BAND
from pycbc_dlwave.extraction.reconstruction.steps import check_domain, denoise, split_bands, stitch
from pycbc_dlwave.extraction.report import report
from pycbc_dlwave.extraction.result import Extraction, Extractions
from pycbc_dlwave.family.file import DEFAULT_FAMILY, FamilyLike, load_family
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io.open_data import fetch_event_time, is_event_name
from pycbc_dlwave.io.series import SeriesStyle, seconds_from
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.networks.model import Model, load_model
from pycbc_dlwave.types.strain import StrainSource


@overload
def extract(  # type: ignore[overload-overlap]
    strain: Mapping[str, StrainLike],
    trigger_time: TimeLike | None = None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    *,
    channel: None = None,
    fit: bool | str = False,
    **options: Unpack[AnalysisOptions],
) -> Extractions: ...


@overload
def extract(
    strain: StrainLike,
    trigger_time: TimeLike | None = None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    *,
    channel: str | None = None,
    fit: bool | str = False,
    **options: Unpack[AnalysisOptions],
) -> Extraction: ...


def extract(
    strain: StrainLike | Mapping[str, StrainLike],
    trigger_time: TimeLike | None = None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    *,
    asd: PsdLike | None = None,
    psd_column: int | None = None,
    psd_detector: str | None = None,
    channel: str | None = None,
    low_frequency_cutoff: float = DEFAULT_BAND.low,
    high_frequency_cutoff: float | None = None,
    false_alarm_probability: float = DEFAULT_FALSE_ALARM_PROBABILITY,
    gates: GatesLike = (),
    noise_free: bool = False,
    strain_scale: float | None = None,
    family: FamilyLike = DEFAULT_FAMILY,
    fit: bool | str = False,
) -> Extraction | Extractions:
    """Extract the binary-neutron-star waveform buried in ``strain``.

    Parameters
    ----------
    strain
        A PyCBC or gwpy ``TimeSeries``, a path or a list of paths: at least 8 s, at 2048 to
        16384 Hz, and not whitened. An event's name, such as ``"GW170817"``, fetches its open data.
        Each entry of a dictionary or a ``TimeSeriesDict`` is fitted by itself.
    trigger_time
        GPS or UTC time of the merger, good to a second; the signal nearest it is returned. Without
        it all the data are searched, and the loudest signal is returned.
    psd, asd
        The noise curve, as a power or as an amplitude: a PyCBC model's name, a path or a
        ``FrequencySeries``, or a dictionary of them by detector. By default it is estimated from
        the data.
    model
        A preset's name, or a file from ``pycbc_dlwave_train``.
    psd_column, psd_detector
        The curve to take from a file of several. Columns count from 1, which is the frequency;
        the detector defaults to the channel's.
    channel
        The channel or the detector to take, where there are several.
    low_frequency_cutoff, high_frequency_cutoff
        The analysis band in Hz. It ends by default at 1800 Hz or 0.83 of the Nyquist frequency.
    false_alarm_probability
        The detection threshold, for the times searched.
    gates
        GPS start and end of spans to take out, beyond the glitches that are found unaided; or a
        PyCBC gating file.
    noise_free
        The strain is a simulation with no noise, so a given curve is not checked against it.
    strain_scale
        The factor by which the strain was multiplied, such as ``pycbc.DYN_RANGE_FAC``. Scaled
        strain gives a distance only with it.
    family
        The waveform family: a shipped one's name, or a file.
    fit
        Also store the best-fit physical waveform in the result: true, or an approximant's name.

    Returns
    -------
    Extraction or Extractions
        If there is no signal, ``detected`` is false and the waveform is zeros. A dictionary of
        strain gives a dictionary of results.

    Raises
    ------
    InputError
        If the input cannot give a trustworthy result.

    Examples
    --------
    >>> result = extract("data.gwf", trigger_time=1400000116)
    >>> result.write("event.hdf")
    """
    options = read_once(
        AnalysisOptions(
            asd=asd,
            psd_column=psd_column,
            psd_detector=psd_detector,
            low_frequency_cutoff=low_frequency_cutoff,
            high_frequency_cutoff=high_frequency_cutoff,
            false_alarm_probability=false_alarm_probability,
            gates=gates,
            noise_free=noise_free,
            strain_scale=strain_scale,
            family=family,
        )
    )
    check_fit_option(fit)
    trigger = read_trigger(trigger_time, strain)
    opened = _open_each(strain, channel)
    networks = load_model(model, family=load_family(options["family"]))

    segments = {
        name: condition_around(source, trigger, make_settings(source.detector, psd, **options))
        for name, (source, _) in opened.items()
    }
    results = Extractions()
    for name, event in find_events(segments, trigger).items():
        signal = event.signal
        waveform = None
        if signal.detected:  # Noise never reaches the networks.
            check_domain(networks, signal)
            bands = denoise(networks, split_bands(networks, signal), signal.match.snr)
            waveform = stitch(networks, signal, bands)
        source, style = opened[name]
        result = report(event, waveform, source, networks)
        results[name] = replace(result, style=style).with_fit(fit)

    is_several = isinstance(strain, Mapping) and channel is None
    return results if is_several else next(iter(results.values()))


def read_trigger(trigger_time: TimeLike | None, strain: object = None) -> Trigger:
    """Return a time as GPS seconds, and a scan's trigger as it is. A named event has its own."""
    if isinstance(trigger_time, Hint):
        return trigger_time
    if trigger_time is not None:
        return seconds_from(trigger_time)
    return fetch_event_time(str(strain)) if is_event_name(strain) else None


def _open_each(
    strain: StrainLike | Mapping[str, StrainLike], channel: str | None
) -> dict[str, tuple[StrainSource, SeriesStyle]]:
    """Return each detector's source, and the type of series that it came as."""
    if not isinstance(strain, Mapping):
        return {"": as_source(strain, channel)}
    if channel is None:
        return {key: as_source(series, str(key)) for key, series in strain.items()}
    named = {str(key): series for key, series in strain.items()}
    if channel not in named:
        raise InputError(f"there is no channel {channel}; choose from {', '.join(named)}")
    return {channel: as_source(named[channel], channel)}
