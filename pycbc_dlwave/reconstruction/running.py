"""Run a model's networks over detections."""

from collections.abc import Sequence

import numpy as np

from pycbc_dlwave.detection import Detection
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.reconstruction.base import Reconstruction
from pycbc_dlwave.reconstruction.envelopes import FromEnvelopes
from pycbc_dlwave.reconstruction.windows import FromWindows


def reconstruct(
    detections: Sequence[Detection], model: Model, batch_size: int = 1
) -> list[Reconstruction]:
    """Run the networks once over up to ``batch_size`` detections. Noise never reaches them."""
    kind: type[FromEnvelopes | FromWindows]
    kind = FromEnvelopes if model.preset.front_end == "envelope" else FromWindows
    signals = [index for index, found in enumerate(detections) if found.significance.detected]
    outputs = {}
    if signals:
        inputs = np.array([kind.inputs(detections[index]) for index in signals])
        # A batch of another size would be traced and compiled again.
        padded = np.resize(inputs, (batch_size, *inputs.shape[1:]))
        outputs = dict(zip(signals, model.predict(padded), strict=False))
    return [kind(found, model, outputs.get(i, np.empty(0))) for i, found in enumerate(detections)]
