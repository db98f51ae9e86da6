"""The loss plot."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from pycbc_dlwave.common.plotting import house_style


def plot_training(runs: dict[str, dict[str, Any]]) -> Figure:
    """Draw each network's losses and validation figure against the step."""
    with house_style():
        figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
        for index, (name, run) in enumerate(runs.items()):
            steps, training, validation, score = np.array(run["history"]).T
            left.plot(steps, training, f"C{index}.-", label=f"{name}, training")
            left.plot(steps, validation, f"C{index}.--", label=f"{name}, validation")
            label = run["figure"]
            if label == "overlap":
                score = 1 - score
                label = "1 - overlap"
                right.set_yscale("log")
            right.plot(steps, score, f"C{index}.-", label=f"{name}: {label}")
        left.set(xlabel="Step", ylabel="Loss")
        left.set_yscale("asinh", linear_width=0.01)  # Logarithmic, but a loss may be negative.
        right.set(xlabel="Step", ylabel="Median on the validation examples")
        left.legend()
        right.legend()
    return figure
