"""The main job: strain in, a stitched waveform out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.detect import detect
from pycbc_dlwave.detection.options import check_fit_option, make_settings
from pycbc_dlwave.detection.settings import DEFAULT_BAND, Settings
from pycbc_dlwave.extraction.reconstruction.denoise import reconstruct
from pycbc_dlwave.extraction.report import report
from pycbc_dlwave.extraction.result import Extraction, Extractions
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.types.strain import StrainSource

_PER_SERIES = ("strain", "channel")


def extract(
    strain: Any,
    trigger_time: Any = None,
    psd: Any = None,
    model: PathLike = "aligned",
    *,
    asd: Any = None,
    psd_column: int | None = None,
    psd_detector: str | None = None,
    channel: str | None = None,
    low_frequency_cutoff: float = DEFAULT_BAND.low,
    high_frequency_cutoff: float | None = None,
    false_alarm_probability: float = DEFAULT_FALSE_ALARM_PROBABILITY,
    gates: Iterable[tuple[float, float]] = (),
    noise_free: bool = False,
    fit: bool | str = False,
) -> Any:
    """Extract the binary-neutron-star waveform buried in ``strain``.

    Parameters
    ----------
    strain
        A PyCBC or gwpy ``TimeSeries``, a path or a list of paths: at least 8 s, at 2048 to
        16384 Hz, and not whitened. Each series of a ``TimeSeriesDict`` is extracted by itself.
    trigger_time
        GPS time of the merger, good to a second. Without it all the data are searched.
    psd, asd
        The noise curve, as a power or as an amplitude: a PyCBC model's name, a path or a
        ``FrequencySeries``, or a dictionary of them by detector. By default it is
        estimated from the data.
    model
        A preset's name, or a file from ``pycbc_dlwave_train``.
    psd_column, psd_detector
        The curve to take from a file of several. Columns count from 1, which is the frequency;
        the detector defaults to the channel's.
    channel
        The channel to take from files of several.
    low_frequency_cutoff, high_frequency_cutoff
        The analysis band in Hz. It ends by default at 1800 Hz or 0.83 of the Nyquist frequency.
    false_alarm_probability
        The detection threshold, for the span searched.
    gates
        GPS start and end of spans to take out, beyond the glitches that are found unaided.
    noise_free
        The strain is a simulation with no noise, so a given curve is not checked against it.
    fit
        Also store the best-fit physical waveform in the result: true, or an approximant's name.

    Returns
    -------
    Extraction
        If there is no signal, ``detected`` is false and the waveform is zeros. A
        ``TimeSeriesDict`` gives a dictionary of results, `Extractions`.

    Raises
    ------
    InputError
        If the input cannot give a trustworthy result.

    """
    if isinstance(strain, Mapping):
        gates = list(gates)  # An iterator would serve only the first detector.
        arguments = {name: value for name, value in locals().items() if name not in _PER_SERIES}
        return _extract_each(strain, channel, arguments)
    source, style = as_source(strain, channel)
    settings = make_settings(
        source.detector,
        psd=psd,
        asd=asd,
        psd_column=psd_column,
        psd_detector=psd_detector,
        low_frequency_cutoff=low_frequency_cutoff,
        high_frequency_cutoff=high_frequency_cutoff,
        false_alarm_probability=false_alarm_probability,
        gates=gates,
        noise_free=noise_free,
    )
    check_fit_option(fit)
    trigger = None if trigger_time is None else seconds_from(trigger_time)
    return replace(extract_from(source, trigger, settings, model), style=style).with_fit(fit)


def extract_from(
    source: StrainSource, trigger_time: float | None, settings: Settings, model: PathLike
) -> Extraction:
    """Do `extract`'s work on input that has been opened and checked."""
    networks = load_model(model)
    detection = detect(source, trigger_time, settings)
    return report(reconstruct(detection, networks), source, settings)


def _extract_each(series: Mapping[Any, Any], channel: str | None, arguments: dict[str, Any]) -> Any:
    named = {str(key): value for key, value in series.items()}
    if channel is None:
        return Extractions(
            {key: extract(series[key], channel=str(key), **arguments) for key in series}
        )
    if channel not in named:
        raise InputError(f"there is no channel {channel}; choose from {', '.join(named)}")
    return extract(named[channel], channel=channel, **arguments)
