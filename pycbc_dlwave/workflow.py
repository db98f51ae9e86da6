"""Our executables as jobs of a ``pycbc.workflow``. examples/workflow.ini configures them."""

from collections.abc import Sequence
from typing import Any

from pycbc.workflow import Executable

_STAGED_OPTIONS = (
    "--model-file",
    "--initial-model-file",
    "--dataset-file",
    "--psd-file",
    "--asd-file",
    "--gating-file",
    "--injection-file",
    "--segment-files",
    "--fake-strain-from-file",
)


class _DLWaveExecutable(Executable):
    """An executable whose model and noise files, named in the INI file, are staged to its jobs."""

    current_retention_level = Executable.FINAL_RESULT
    file_input_options = list(dict.fromkeys([*Executable.file_input_options, *_STAGED_OPTIONS]))  # noqa: RUF012

    def _node(self, segment: Any, extension: str, tags: Sequence[str]) -> Any:
        node = super().create_node()
        node.new_output_file_opt(segment, extension, "--output-file", tags=list(tags))
        return node

    def _strain_node(self, frame_files: Sequence[Any], segment: Any, tags: Sequence[str]) -> Any:
        node = self._node(segment, ".hdf", tags)
        node.add_input_list_opt("--frame-files", list(frame_files))
        node.add_opt("--gps-start-time", str(segment[0]))
        node.add_opt("--gps-end-time", str(segment[1]))
        return node


class ScanExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_scan``."""

    def create_node(
        self, frame_files: Sequence[Any], segment: Any, *, tags: Sequence[str] = ()
    ) -> Any:
        """Return a job that finds the signals that merge in ``segment``."""
        return self._strain_node(frame_files, segment, tags)


class ExtractExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_extract``."""

    def create_node(
        self,
        frame_files: Sequence[Any],
        segment: Any,
        trigger_time: float | None = None,
        *,
        plot: bool = False,
        tags: Sequence[str] = (),
    ) -> Any:
        """Return a job that extracts the signal at ``trigger_time``, or the best in ``segment``."""
        if trigger_time is not None:
            # Two triggers in one segment must not share an output.
            tags = [*tags, f"{trigger_time:.3f}".replace(".", "_")]
        node = self._strain_node(frame_files, segment, tags)
        if trigger_time is not None:
            node.add_opt("--trigger-time", f"{trigger_time:.4f}")
        if plot:
            node.new_output_file_opt(segment, ".png", "--plot-file", tags=list(tags))
        return node


class EstimateExecutable(ExtractExecutable):
    """``pycbc_dlwave_estimate``, whose jobs are made as those of an extraction are."""


class ExportExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_export``."""

    def create_node(self, results: Sequence[Any], segment: Any, *, tags: Sequence[str] = ()) -> Any:
        """Return a job that gathers result files into a bank."""
        node = self._node(segment, ".hdf", tags)
        node.add_input_list_opt("--input-files", list(results))
        return node


class CompressExecutable(ExportExecutable):
    """``pycbc_dlwave_compress``, which gathers result files, or one bank, into a set."""


class MakeDatasetExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_make_dataset``."""

    def create_node(self, segment: Any, *, tags: Sequence[str] = ()) -> Any:
        """Return a job that makes a training set. ``segment`` only names its output."""
        return self._node(segment, ".hdf", tags)


class TrainExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_train``."""

    def create_node(self, segment: Any, dataset: Any = None, *, tags: Sequence[str] = ()) -> Any:
        """Return a job that trains on ``dataset``, the output of another job, or the INI file's."""
        node = self._node(segment, ".hdf", tags)
        if dataset is not None:
            node.add_input_opt("--dataset-file", dataset)
        return node


class EvaluateExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_evaluate``."""

    def create_node(self, segment: Any, model: Any = None, *, tags: Sequence[str] = ()) -> Any:
        """Return a job that scores ``model``, the output of another job, or the INI file's."""
        node = self._node(segment, ".json", tags)
        if model is not None:
            node.add_input_opt("--model-file", model)
        return node
