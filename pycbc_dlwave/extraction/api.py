"""The main job: strain in, a stitched waveform out."""

from collections.abc import Mapping
from typing import Unpack, overload

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.event import Trigger
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.joint import JointEvent, find_joint_events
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
from pycbc_dlwave.extraction.network_result import Extractions
from pycbc_dlwave.extraction.reconstruction.steps import (
    REFERENCE,
    STAGES,
    check_domain,
    denoise,
    reconstruct_stages,
    split_bands,
    stitch,
)
from pycbc_dlwave.extraction.report import report_each
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.file import FamilyLike
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io.detectors import Channels, OpenedStrain, is_network, open_network
from pycbc_dlwave.io.open_data import fetch_event_time, is_event_name
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.networks.model import Model, load_with_family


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
    channel: Channels = None,
    low_frequency_cutoff: float | None = None,
    high_frequency_cutoff: float | None = None,
    false_alarm_probability: float = DEFAULT_FALSE_ALARM_PROBABILITY,
    gates: GatesLike = (),
    noise_free: bool = False,
    strain_scale: float | None = None,
    family: FamilyLike | None = None,
    fit: bool | str = False,
) -> Extraction | Extractions:
    """Extract the binary-neutron-star waveform buried in ``strain``.

    Parameters
    ----------
    strain : TimeSeries, str, Path, list or dict
        A PyCBC or gwpy ``TimeSeries``, a path or a list of paths: at least 8 s, at 2048 to
        16384 Hz, and not whitened. An event's name, such as ``"GW170817"``, fetches its open data.
        A dictionary by detector, a ``TimeSeriesDict`` or files of several detectors are fitted
        together. As much strain is read as the signal needs, which can be hours.
    trigger_time : float or str, optional
        GPS or UTC time of the merger, good to a second; the signal nearest it is returned. Without
        it all the data are searched, and the loudest signal is returned.
    psd : str, Path, FrequencySeries or dict, optional
        The noise's power spectral density: a PyCBC model's name, a path or a ``FrequencySeries``,
        or a dictionary of them by detector. By default it is estimated from the data.
    model : str or Path, optional
        A preset's name, or a file from ``pycbc_dlwave_train``.
    asd : str, Path, FrequencySeries or dict, optional
        The amplitude spectral density, in place of ``psd``.
    psd_column : int, optional
        The curve to take from a table of several. Column 1 is the frequency.
    psd_detector : str, optional
        The curve to take from a file of several detectors. By default it is the channel's.
    channel : str or list of str, optional
        The channels or the detectors to take, where there are several.
    low_frequency_cutoff : float, optional
        Where the band starts, at 3 Hz or more. By default it starts where the noise and the data
        make it worth while, which is from 5 to 20 Hz.
    high_frequency_cutoff : float, optional
        Where the band ends. The default is 1800 Hz, or 0.83 of the Nyquist frequency.
    false_alarm_probability : float, optional
        The detection threshold, for the times searched. The default is 5e-4.
    gates : list of pairs, str, Path or dict, optional
        GPS start and end of spans to take out, beyond the glitches that are found unaided; or a
        PyCBC gating file; or a dictionary of them by detector.
    noise_free : bool, optional
        The strain is a simulation with no noise, so a given curve is not checked against it.
    strain_scale : float, optional
        The factor by which the strain was multiplied, such as ``pycbc.DYN_RANGE_FAC``. Scaled
        strain gives a distance only with it.
    family : str or Path, optional
        The waveform family: a shipped one's name, or a file. By default it is the model's own.
    fit : bool or str, optional
        Also store the best-fit physical waveform in the result: true, or an approximant's name.

    Returns
    -------
    Extraction or Extractions
        If there is no signal, ``detected`` is false and the waveform is zeros. Several detectors
        give a dictionary of results, which share one verdict and one template.

    Raises
    ------
    InputError
        If the input cannot give a trustworthy result.

    Examples
    --------
    >>> result = pycbc_dlwave.extract("data.gwf", trigger_time=1400000116)
    >>> result.detected
    True
    >>> results = pycbc_dlwave.extract({"H1": hanford, "L1": livingston}, trigger_time)
    >>> waveform = results["L1"].waveform
    """
    networks, family = load_with_family(model, family)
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
    opened = open_network(strain, channel)
    results = Extractions()
    for joint in _find(opened, read_trigger(trigger_time, strain), psd, networks, options):
        signal = joint.signal
        waveform = None
        if signal.detected:  # Noise never reaches the networks.
            check_domain(networks, signal)
            bands = denoise(networks, split_bands(networks, signal), signal.match.snr)
            waveform = stitch(networks, signal, bands)
        results |= report_each(joint, waveform, opened, networks)
    results = results.with_fit(fit)
    return results if is_network(strain, channel, opened) else results.loudest


def extract_stages(
    strain: StrainLike | Mapping[str, StrainLike],
    trigger_time: TimeLike | None = None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    **options: Unpack[AnalysisOptions],
) -> dict[str, Extractions]:
    """Return what `extract` makes of one search after each stage, to show what each adds.

    The stages are the finder's template (``reference``), the ``denoiser``, and ``both`` networks.
    """
    networks, options["family"] = load_with_family(model, options.get("family"))
    opened = open_network(strain)
    stages = {stage: Extractions() for stage in (REFERENCE, *STAGES)}
    for joint in _find(opened, read_trigger(trigger_time), psd, networks, read_once(options)):
        waveforms = reconstruct_stages(networks, joint.signal) if joint.signal.detected else {}
        for stage, results in stages.items():
            results |= report_each(joint, waveforms.get(stage), opened, networks)
    return stages


def _find(
    opened: OpenedStrain,
    trigger: Trigger,
    psd: PsdLike | None,
    model: Model,
    options: AnalysisOptions,
) -> list[JointEvent]:
    """Condition the strain, and find the signal that answers the trigger."""
    sources = {key: source for key, (source, _) in opened.items()}
    settings = {key: make_settings(each.detector, psd, **options) for key, each in sources.items()}
    reason = "a bank-free model takes one at a time" if model.preset.is_bank_free else ""
    return find_joint_events(sources, trigger, settings, apart_because=reason)


def read_trigger(trigger_time: TimeLike | None, strain: object = None) -> Trigger:
    """Return a time as GPS seconds, and a scan's trigger as it is. A named event has its own."""
    if isinstance(trigger_time, Hint):
        return trigger_time
    if trigger_time is not None:
        return seconds_from(trigger_time)
    return fetch_event_time(str(strain)) if is_event_name(strain) else None
