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
        # Bank-free networks fail on a signal much louder than any that they were trained on.
        loudest = model.card["domain"]["snr"][1] if "domain" in model.card else np.inf
        gains = [min(loudest / detections[i].significance.snr, 1.0) for i in signals]
        inputs = np.array(
            [kind.inputs(detections[i]) * g for i, g in zip(signals, gains, strict=True)]
        )
        # A batch of another size would be traced and compiled again.
        predicted = model.predict(np.resize(inputs, (batch_size, *inputs.shape[1:])))
        outputs = {i: output / g for i, output, g in zip(signals, predicted, gains, strict=False)}
    return [kind(found, model, outputs.get(i, np.empty(0))) for i, found in enumerate(detections)]
