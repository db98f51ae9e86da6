"""The method's steps from a detected signal to its waveform: split, denoise and stitch."""

from typing import Literal, get_args

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.signals import MatchedSignal
from pycbc_dlwave.extraction.reconstruction.aligned import FromEnvelopes
from pycbc_dlwave.extraction.reconstruction.bank_free import FromWindows
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.networks.domain import noise_profile
from pycbc_dlwave.networks.model import Model

Stage = Literal["denoiser", "both"]
"""How far to go: the denoiser alone, or the amplitude model too."""
STAGES: tuple[Stage, ...] = get_args(Stage)
REFERENCE = "reference"
"""Names the finder's template alone, beside the stages."""


def _front_end(model: Model) -> type[Reconstruction]:
    return FromWindows if model.preset.is_bank_free else FromEnvelopes


def check_domain(model: Model, signal: MatchedSignal) -> None:
    """Refuse a signal that a bank-free model is not known to hold for."""
    if model.untrained_bands:
        raise InputError(
            f"{model.path} has not been trained on {', '.join(model.untrained_bands)}; train on "
            "from it with pycbc_dlwave_train --initial-model"
        )
    if model.domain is None:
        return
    match = signal.match
    whitener = signal.data.whitener
    mask = signal.data.mask_at(match.track.times + match.merger_time)
    model.domain.check(
        model.preset.name,
        match.chirp_mass,
        match.snr,
        noise_profile(whitener.psd, whitener.band),
        float(np.average(mask, weights=match.track.full_power)),
    )


def split_bands(model: Model, signal: MatchedSignal) -> np.ndarray:
    """Return the data round a signal in each band, as the model takes them."""
    return _front_end(model).split(signal)


def denoise(model: Model, bands: np.ndarray, snr: float) -> np.ndarray:
    """Run each band's denoiser and amplitude model. The first axis of the answer is the stage."""
    # Bank-free networks fail on a signal much louder than any that they were trained on.
    gain = min(model.domain.snr[1] / snr, 1.0) if model.domain else 1.0
    # Each earlier band is an inspiral, and takes the place of the paper's first beside the others.
    triples = np.array([bands[[index, -2, -1]] for index in range(len(bands) - 2)])
    each = model.predict(triples * gain) / gain
    outputs = np.concatenate([each[:, 0], each[-1, 1:]])
    # Envelopes end in an axis of real and imaginary parts.
    return np.moveaxis(outputs, -1 if model.preset.is_bank_free else -2, 0)


def stitch(
    model: Model, signal: MatchedSignal, denoised: np.ndarray, stage: Stage = "both"
) -> Reconstruction:
    """Join the bands of one stage of what `denoise` gave."""
    return _front_end(model).stitch(signal, denoised[STAGES.index(stage)])


def template_alone(signal: MatchedSignal) -> Reconstruction:
    """Return the finder's template as a waveform, with nothing of the networks'."""
    bands, pieces, _ = FromEnvelopes.split(signal).shape
    return FromEnvelopes.stitch(signal, np.zeros((bands, pieces, 2), np.float32))


def reconstruct_stages(model: Model, signal: MatchedSignal) -> dict[str, Reconstruction]:
    """Return the template alone, and the waveform after each stage of the networks."""
    denoised = denoise(model, split_bands(model, signal), signal.match.snr)
    stages: dict[str, Reconstruction] = {x: stitch(model, signal, denoised, x) for x in STAGES}
    return {REFERENCE: template_alone(signal), **stages}
