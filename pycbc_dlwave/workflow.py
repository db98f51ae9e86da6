"""Our executables as jobs of a ``pycbc.workflow``. examples/workflow.ini configures them."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import igwn_segments
import numpy as np
from pycbc.workflow import Executable, File, Node

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.family.file import SHIPPED_FAMILIES, FamilyLike, load_family
from pycbc_dlwave.family.post_newtonian import equal_mass, seconds_before_merger
from pycbc_dlwave.types.strain import detector_of

Segment: TypeAlias = igwn_segments.segment
TAG_DECIMALS = 3
"""A trigger time in a file's name has at least this many."""
EINSTEIN_TELESCOPE_START_HZ = 5.0
"""The lowest frequency at which a band starts by default."""
DURATION_MARGIN = 1.05
"""Spins and the post-Newtonian terms lengthen a chirp by less than this."""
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


def data_segment(
    segment: Segment,
    family: FamilyLike | None = None,
    low_frequency_cutoff: float = EINSTEIN_TELESCOPE_START_HZ,
) -> Segment:
    """Return the GPS times whose frames a job should be given.

    A job's segment bounds only merger times. The job reads the inspiral before the segment, and
    the noise after it, from whichever of its frames hold them.

    Parameters
    ----------
    segment : igwn_segments.segment
        The job's merger times.
    family : Family, str or Path, optional
        The job's waveform family. By default, any shipped one is allowed for.
    low_frequency_cutoff : float
        The start of the job's band, in Hz. The default is the Einstein Telescope's, from which
        the lightest stars take hours; from 18 Hz they take ten minutes.

    Returns
    -------
    igwn_segments.segment
        The segment, with the family's longest signal added before it, and the length of one
        analysis segment at each end.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import data_segment
    >>> start, end = data_segment(tile, low_frequency_cutoff=18)
    """
    if not 0 < low_frequency_cutoff < math.inf:
        raise InputError(f"the low frequency cutoff is {low_frequency_cutoff}; give one in Hz")
    families = list(SHIPPED_FAMILIES) if family is None else [family]
    lightest_star = min(load_family(each).mass_range[0] for each in families)
    chirp_mass = lightest_star / equal_mass(1)
    longest = math.ceil(DURATION_MARGIN * seconds_before_merger(chirp_mass, low_frequency_cutoff))
    return Segment(segment[0] - longest - SEGMENT_SECONDS, segment[1] + SEGMENT_SECONDS)


class _DLWaveExecutable(Executable):
    """An executable whose model and noise files, named in the INI file, are staged to its jobs."""

    current_retention_level = Executable.FINAL_RESULT
    file_input_options = list(dict.fromkeys([*Executable.file_input_options, *_STAGED_OPTIONS]))  # noqa: RUF012

    @cached_property
    def _output_names(self) -> set[str]:
        return set()

    def _new_node(self, segment: Segment, extension: str, tags: Sequence[str]) -> Node:
        node = super().create_node()
        output = node.new_output_file_opt(segment, extension, "--output-file", tags=list(tags))
        # PyCBC names a file only by its executable, its tags and its segment's whole seconds.
        if output.name in self._output_names:
            raise InputError(f"two jobs would both write {output.name}; give each its own tags")
        self._output_names.add(output.name)
        return node

    def _new_strain_node(
        self, frame_files: Sequence[File], segment: Segment, tags: Sequence[str]
    ) -> Node:
        node = self._new_node(segment, ".hdf", tags)
        node.add_input_list_opt("--frame-files", list(frame_files))
        node.add_opt("--gps-start-time", str(segment[0]))
        node.add_opt("--gps-end-time", str(segment[1]))
        return node


class ScanExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_scan``.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import ScanExecutable
    >>> scanner = ScanExecutable(config, "dlwave_scan", ifos=["E1"], out_dir="jobs")
    """

    def create_node(
        self, frame_files: Sequence[File], segment: Segment, *, tags: Sequence[str] = ()
    ) -> Node:
        """Return a job that finds the signals that merge in a segment.

        Parameters
        ----------
        frame_files : list of pycbc.workflow.File
            All the frames that there are in `data_segment` of the segment.
        segment : igwn_segments.segment
            GPS merger times. Jobs whose segments lie end to end lose nothing at the seams.
        tags : list of str
            Words for the output's name.

        Returns
        -------
        pycbc.workflow.Node
            The job, to add to a workflow.

        Raises
        ------
        InputError
            If an earlier job of this executable has an output of the same name.

        Examples
        --------
        >>> job = scanner.create_node([frame], tile)
        """
        return self._new_strain_node(frame_files, segment, tags)


class ExtractExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_extract``. With several ``ifos``, a job is one coherent fit to them all.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import ExtractExecutable
    >>> extractor = ExtractExecutable(config, "dlwave_extract", ifos=["E1"], out_dir="jobs")
    """

    def create_node(
        self,
        frame_files: Sequence[File],
        segment: Segment,
        trigger_time: float | None = None,
        *,
        plot: bool = False,
        tags: Sequence[str] = (),
    ) -> Node:
        """Return a job that analyses the signal at a trigger time, or the best in a segment.

        Parameters
        ----------
        frame_files : list of pycbc.workflow.File
            All the frames that there are in `data_segment` of the segment, of every detector.
        segment : igwn_segments.segment
            GPS merger times.
        trigger_time : float, optional
            A GPS merger time in the segment, good to 1 s. It goes into the output's name.
        plot : bool
            Also draw the result.
        tags : list of str
            Words for the output's name.

        Returns
        -------
        pycbc.workflow.Node
            The job, to add to a workflow.

        Raises
        ------
        InputError
            If an earlier job of this executable has an output of the same name.

        Examples
        --------
        >>> job = extractor.create_node([frame], tile, trigger_time=1400000116)
        """
        if trigger_time is None:
            node = self._new_strain_node(frame_files, segment, tags)
        else:
            # With every digit that it needs, so that no two triggers share an output.
            time = np.format_float_positional(float(trigger_time), min_digits=TAG_DECIMALS)
            tags = [*tags, time.replace(".", "_")]
            node = self._new_strain_node(frame_files, segment, tags)
            node.add_opt("--trigger-time", time)
        self._ask_for_every_detector(node)
        if plot:
            node.new_output_file_opt(segment, ".png", "--plot-file", tags=list(tags))
        return node

    def _ask_for_every_detector(self, node: Node) -> None:
        """Add the detectors whose channels the INI file leaves open, so that none is left out."""
        if len(self.ifo_list or ()) < 2:
            return
        values = dict(pairwise(map(str, self.common_options)))
        named = {detector_of(channel) for channel in values.get("--channel-name", "").split()}
        missing = [detector for detector in self.ifo_list if detector not in named]
        if missing:
            node.add_opt("--channel-name", " ".join(missing), check_existing_options=False)


class EstimateExecutable(ExtractExecutable):
    """``pycbc_dlwave_estimate``, whose jobs are made as those of an extraction are.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import EstimateExecutable
    >>> estimator = EstimateExecutable(config, "dlwave_estimate", ifos=["E1"], out_dir="jobs")
    >>> job = estimator.create_node([frame], tile, trigger_time=1400000116)
    """


class ExportExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_export``.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import ExportExecutable
    >>> exporter = ExportExecutable(config, "dlwave_export", ifos=["E1"], out_dir="jobs")
    """

    def create_node(
        self, results: Sequence[File], segment: Segment, *, tags: Sequence[str] = ()
    ) -> Node:
        """Return a job that gathers result files into a bank.

        Parameters
        ----------
        results : list of pycbc.workflow.File
            The outputs of extraction jobs.
        segment : igwn_segments.segment
            GPS times, which only name the output.
        tags : list of str, optional
            Words for the output's name.

        Returns
        -------
        pycbc.workflow.Node
            The job, to add to a workflow.

        Examples
        --------
        >>> job = exporter.create_node([result_file], tile)
        """
        node = self._new_node(segment, ".hdf", tags)
        node.add_input_list_opt("--input-files", list(results))
        return node


class CompressExecutable(ExportExecutable):
    """``pycbc_dlwave_compress``, which gathers result files, or one bank, into a set.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import CompressExecutable
    >>> compressor = CompressExecutable(config, "dlwave_compress", ifos=["E1"], out_dir="jobs")
    >>> job = compressor.create_node([result_file], tile)
    """


class MakeDatasetExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_make_dataset``.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import MakeDatasetExecutable
    >>> maker = MakeDatasetExecutable(config, "dlwave_make_dataset", ifos=["E1"], out_dir="jobs")
    """

    def create_node(self, segment: Segment, *, tags: Sequence[str] = ()) -> Node:
        """Return a job that makes a training set.

        Parameters
        ----------
        segment : igwn_segments.segment
            GPS times, which only name the output.
        tags : list of str, optional
            Words for the output's name.

        Returns
        -------
        pycbc.workflow.Node
            The job, to add to a workflow.

        Examples
        --------
        >>> job = maker.create_node(tile)
        """
        return self._new_node(segment, ".hdf", tags)


class TrainExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_train``.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import TrainExecutable
    >>> trainer = TrainExecutable(config, "dlwave_train", ifos=["E1"], out_dir="jobs")
    """

    def create_node(
        self, segment: Segment, dataset: File | None = None, *, tags: Sequence[str] = ()
    ) -> Node:
        """Return a job that trains a model.

        Parameters
        ----------
        segment : igwn_segments.segment
            GPS times, which only name the output.
        dataset : pycbc.workflow.File, optional
            The output of another job. By default it is the INI file's.
        tags : list of str, optional
            Words for the output's name.

        Returns
        -------
        pycbc.workflow.Node
            The job, to add to a workflow.

        Examples
        --------
        >>> job = trainer.create_node(tile)
        """
        node = self._new_node(segment, ".hdf", tags)
        if dataset is not None:
            node.add_input_opt("--dataset-file", dataset)
        return node


class EvaluateExecutable(_DLWaveExecutable):
    """``pycbc_dlwave_evaluate``.

    Examples
    --------
    >>> from pycbc_dlwave.workflow import EvaluateExecutable
    >>> evaluator = EvaluateExecutable(config, "dlwave_evaluate", ifos=["E1"], out_dir="jobs")
    """

    def create_node(
        self, segment: Segment, model: File | None = None, *, tags: Sequence[str] = ()
    ) -> Node:
        """Return a job that scores a model.

        Parameters
        ----------
        segment : igwn_segments.segment
            GPS times, which only name the output.
        model : pycbc.workflow.File, optional
            The output of another job. By default it is the INI file's.
        tags : list of str, optional
            Words for the output's name.

        Returns
        -------
        pycbc.workflow.Node
            The job, to add to a workflow.

        Examples
        --------
        >>> job = evaluator.create_node(tile)
        """
        node = self._new_node(segment, ".json", tags)
        if model is not None:
            node.add_input_opt("--model-file", model)
        return node
