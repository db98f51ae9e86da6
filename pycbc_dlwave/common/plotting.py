"""The look of every figure, and how one is saved."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from matplotlib import pyplot as plt
from matplotlib import style
from matplotlib.backend_bases import FigureCanvasBase

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, replacing

SIGNAL_COLOUR, DATA_COLOUR = "#0b5cad", "#b8b8b8"


def house_style() -> AbstractContextManager[None]:
    """Undo what importing gwpy or PyCBC does to Matplotlib's settings."""
    return style.context(["default", {"font.size": 9, "axes.titlesize": 10, "axes.grid": False}])


def check_figure_name(path: PathLike) -> None:
    """Refuse a name whose ending is not an image format's."""
    if Path(path).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot draw {path}: name a .png, .pdf or .svg file")


def save_figure(figure: Any, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a figure whole or not at all, and release it from pyplot."""
    check_figure_name(path)
    with house_style(), replacing(path, inputs) as scratch:
        figure.savefig(scratch, dpi=110)
    plt.close(figure)
