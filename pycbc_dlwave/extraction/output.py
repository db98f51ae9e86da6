"""Write or draw a result of one detector or of several, loading only what that needs."""

from pathlib import Path
from typing import TYPE_CHECKING

from pycbc_dlwave.common.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pycbc_dlwave.extraction.network_result import Extractions
    from pycbc_dlwave.extraction.result import Extraction


def write_any(path: PathLike, result: "Extraction | Extractions") -> None:
    """Write a frame or a result file, as the name ends."""
    if Path(path).suffix == ".gwf":
        from pycbc_dlwave.extraction.frame import write_result_frame

        write_result_frame(path, result)
    else:
        from pycbc_dlwave.extraction.file import write_result

        write_result(path, result)


def plot_any(path: PathLike | None, result: "Extraction | Extractions") -> "Figure":
    """Draw a result's page, and save it if a path is given."""
    from pycbc_dlwave.common.plotting import save_figure
    from pycbc_dlwave.extraction.network_result import Extractions, input_files_of
    from pycbc_dlwave.extraction.plot import plot_extraction, plot_network

    figure = plot_network(result) if isinstance(result, Extractions) else plot_extraction(result)
    if path is not None:
        save_figure(figure, path, input_files_of(result))
    return figure
