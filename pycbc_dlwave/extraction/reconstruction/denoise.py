"""Run a model's networks on a detection."""

import numpy as np

from pycbc_dlwave.detection.detect import Detection
from pycbc_dlwave.extraction.reconstruction.aligned import FromEnvelopes
from pycbc_dlwave.extraction.reconstruction.bank_free import FromWindows
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.networks.model import Model


def reconstruct(detection: Detection, model: Model) -> Reconstruction:
    """Run the networks on a detection. Noise never reaches them."""
    kind: type[FromEnvelopes | FromWindows]
    kind = FromEnvelopes if model.preset.front_end == "envelope" else FromWindows
    if not detection.significance.detected:
        return kind(detection, model, np.empty(0))
    # Bank-free networks fail on a signal much louder than any that they were trained on.
    loudest = model.card["domain"]["snr"][1] if "domain" in model.card else np.inf
    gain = min(loudest / detection.significance.snr, 1.0)
    return kind(detection, model, model.predict(kind.inputs(detection)[None] * gain)[0] / gain)
