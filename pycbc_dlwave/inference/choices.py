"""Turn what the user asked for into a prior and a model, or say why they cannot be had."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.inference.approximants import Approximant
from pycbc_dlwave.inference.cube import TrainedRanges
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.parameters import Range, check_direction
from pycbc_dlwave.inference.prior import NAMED_PRIORS, PLACE, Prior
from pycbc_dlwave.networks.presets import PRIORS

if TYPE_CHECKING:  # The flow needs no Keras.
    from pycbc_dlwave.networks.model import Model


def choose_prior(
    name: PathLike, ranges: Mapping[str, Range], sky_position: tuple[float, float] | None
) -> Prior:
    """Return a named prior or a model's, within any narrower ranges and at any fixed position."""
    if name in NAMED_PRIORS:
        prior = NAMED_PRIORS[str(name)]
    elif Path(name).is_file():
        from pycbc_dlwave.networks.model import load_model

        trained = TrainedRanges.from_card(load_model(name, PRIORS).card["training_range"])
        prior = Prior.for_both(trained.mass, trained.spin, trained.tidal_deformability)
    else:
        raise InputError(f"{name} is neither a model file nor one of: {', '.join(NAMED_PRIORS)}")
    prior = prior.narrowed(ranges) if ranges else prior
    if sky_position is None:
        return prior
    if "ra" in ranges or "dec" in ranges:
        raise InputError("give either a sky position or ranges of ra and dec, and not both")
    try:
        ra, dec = map(float, sky_position)
    except (TypeError, ValueError):
        raise InputError(
            f"the sky position is {sky_position!r}; give ra and dec in radians"
        ) from None
    check_direction(ra, dec)
    return prior.at(ra % (2 * math.pi), dec)


def require_detector(
    likelihood: Likelihood, ranges: Mapping[str, Range], sky_position: tuple[float, float] | None
) -> None:
    """Refuse a place on the sky for strain that could not tell one."""
    placed = [name for name in ranges if name in PLACE and name != "tc"]
    if not likelihood.detectors and (placed or sky_position is not None):
        raise InputError(
            f"{f'a range of {placed[0]}' if placed else 'a sky position'} needs strain that names "
            "its detector and is of a known scale; name it, as in H1:FILE, or leave that out"
        )


def require_tides(approximant: Approximant, prior: Prior) -> None:
    """Refuse a prior that demands tides of a model that has none."""
    if not approximant.has_tides and max(prior.lambda1[0], prior.lambda2[0]) > 0:
        raise InputError(
            f"{approximant.name} has no tides, so no range of them can start above 0; drop that "
            "range, or choose a model with tides"
        )


def require_quick_model(
    name: PathLike, ranges: Mapping[str, Range], method: str
) -> tuple["Model", Family]:
    """Return the networks that were trained on a prior's binaries, and their waveform family."""
    from pycbc_dlwave.networks.model import load_with_family

    narrowed = [parameter for parameter in ranges if parameter not in PLACE]
    if narrowed or (name in NAMED_PRIORS and name not in PRIORS):
        asked = f"a range of {narrowed[0]}" if narrowed else f"the prior {name}"
        raise InputError(
            f"the {method} method's network was not trained on {asked}; use the flow method"
        )
    return load_with_family(name, None, PRIORS)
