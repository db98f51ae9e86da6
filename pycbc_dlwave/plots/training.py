"""The loss plot."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt

from pycbc_dlwave.plots.style import house_style


def plot_training(runs: dict[str, dict[str, Any]]) -> Any:
    """Draw each network's losses and validation mismatch against the step."""
    with house_style():
        figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
        for index, (name, run) in enumerate(runs.items()):
            steps, training, validation, overlap = np.array(run["history"]).T
            left.plot(steps, training, f"C{index}.-", label=f"{name}, training")
            left.plot(steps, validation, f"C{index}.--", label=f"{name}, validation")
            right.plot(steps, 1 - overlap, f"C{index}.-", label=name)
        left.set(xlabel="Step", ylabel="Loss", yscale="log")
        right.set(xlabel="Step", ylabel="1 - median validation overlap", yscale="log")
        left.legend()
        right.legend()
    return figure
