"""The look of every figure, and how one is saved."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from matplotlib import pyplot as plt
from matplotlib import style
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, replacing

SIGNAL_COLOUR = "#0b5cad"
DATA_COLOUR = "#b8b8b8"
DOTS_PER_INCH = 110


def house_style() -> AbstractContextManager[None]:
    """Undo what importing gwpy or PyCBC does to Matplotlib's settings."""
    return style.context(["default", {"font.size": 9, "axes.titlesize": 10, "axes.grid": False}])


def check_figure_name(path: PathLike) -> None:
    """Refuse a name whose ending is not an image format's."""
    if Path(path).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot draw {path}: name a .png, .pdf or .svg file")


def save_figure(figure: Figure, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a figure whole or not at all, and release it from pyplot."""
    check_figure_name(path)
    with house_style(), replacing(path, inputs) as scratch:
        figure.savefig(scratch, dpi=DOTS_PER_INCH)
    plt.close(figure)
