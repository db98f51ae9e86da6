"""The likelihood as a model of ``pycbc.inference``, under the name ``dlwave``."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

from pycbc.inference.models.base import BaseModel

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.options import DEFAULT_APPROXIMANT
from pycbc_dlwave.simulation.population import REFERENCE_HZ

_PARAMETERS = dict(list(signature(Likelihood.__call__).parameters.items())[1:])
_SETTINGS = ("approximant", "f_ref")
_UNMODELLED = ("spin1x", "spin1y", "spin2x", "spin2y")


class DlwaveModel(BaseModel):
    """`Likelihood`, for PyCBC's samplers. The noise's own log likelihood is taken to be zero.

    Parameters
    ----------
    variable_params : sequence of str
        The parameters that are sampled.
    result_file : str or Path
        What ``pycbc_dlwave_extract`` wrote. In a configuration file it is ``result-file``.
    **options
        Those of every PyCBC model. ``static_params`` may name the ``approximant``.
    """

    name = "dlwave"

    def __init__(
        self, variable_params: Sequence[str], result_file: PathLike | None = None, **options: Any
    ) -> None:
        super().__init__(variable_params, **options)
        if result_file is None:
            raise InputError("the dlwave model needs result-file, from pycbc_dlwave_extract")
        static = self.static_params
        if float(static.get("f_ref", REFERENCE_HZ)) != REFERENCE_HZ:
            raise InputError(f"f_ref is {static['f_ref']}, and this model's is {REFERENCE_HZ} Hz")
        self._check_names()
        self.likelihood = Likelihood.of(result_file, static.get("approximant", DEFAULT_APPROXIMANT))

    def _check_names(self) -> None:
        """Refuse a parameter that would have no effect, or the lack of one that is needed."""
        given = {*self.variable_params, *self.static_params}
        transforms = self.waveform_transforms or ()
        used = {*_PARAMETERS, *_UNMODELLED, *_SETTINGS}.union(*(x.inputs for x in transforms))
        if unused := sorted(given - used):
            raise InputError(
                f"the dlwave model has no use for {', '.join(unused)}; it takes "
                f"{', '.join([*_PARAMETERS, *_SETTINGS])}, and its band is the extraction's"
            )
        needed = {name for name, each in _PARAMETERS.items() if each.default is each.empty}
        if missing := sorted(needed - given.union(*(x.outputs for x in transforms))):
            raise InputError(f"the dlwave model needs {', '.join(missing)}, as variable or static")

    @staticmethod
    def extra_args_from_config(cp: Any, section: str, **options: Any) -> dict[str, Any]:
        """Read the ``[model]`` section, whose options have hyphens where keywords have not."""
        given = BaseModel.extra_args_from_config(cp, section, **options)
        return {name.replace("-", "_"): value for name, value in given.items()}

    @property
    def loglr(self) -> float:
        """The log likelihood ratio, which is the log likelihood."""
        return self.loglikelihood

    def _loglikelihood(self) -> float:
        given = self.current_params
        if any(given.get(name) for name in _UNMODELLED):
            raise InputError(
                "the dlwave model takes aligned spins alone; drop the other components"
            )
        return float(self.likelihood(**{x: given[x] for x in _PARAMETERS if x in given}))

    def write_metadata(self, fp: Any, group: str | None = None) -> None:
        """Write what every model does, and the noise's log likelihood, which PyCBC's plots read."""
        super().write_metadata(fp, group=group)
        fp.require_group(fp.samples_group).attrs["lognl"] = 0.0
