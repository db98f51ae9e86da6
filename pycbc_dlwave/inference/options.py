"""The choices that `pycbc_dlwave.estimate` offers, and their limits."""

from numbers import Integral
from typing import Literal, get_args

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.options import check_seed

Method = Literal["flow", "bayesian", "point"]
METHODS: tuple[Method, ...] = get_args(Method)
DEFAULT_METHOD: Method = "flow"
WIDEST_PRIOR = "high-spin"
DEFAULT_APPROXIMANT = "IMRPhenomXAS_NRTidalv3"
DEFAULT_SAMPLES = 2000
MAX_SAMPLES = 100_000
"""The flow takes about half a minute for so many, and may make 100 draws for each."""


def check_estimate_options(method: str, samples: int, seed: int) -> None:
    """Refuse a method, a number of samples or a seed that `pycbc_dlwave.estimate` does not take."""
    if method not in METHODS:
        raise InputError(f"the method is {method!r}; choose from {', '.join(METHODS)}")
    if not isinstance(samples, Integral) or not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"samples is {samples!r}; give a whole number from 1 to {MAX_SAMPLES}")
    check_seed(seed)
