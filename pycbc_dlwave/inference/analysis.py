"""One event under one prior: the steps to its posterior, and the refusals between them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.inference import checks
from pycbc_dlwave.inference.importance import Weighted
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.options import WIDEST_PRIOR
from pycbc_dlwave.inference.parameters import Range
from pycbc_dlwave.inference.polarisations import OrientationSum
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.sampler import Draws, Sampler
from pycbc_dlwave.inference.sky import SkyLikelihood, SkyMesh
from pycbc_dlwave.inference.survey import Survey
from pycbc_dlwave.types.span import Span

TRIED_ROUNDS = 3
"""If so many rounds of draws find no source that fits, the prior is taken to hold none."""
MORE_CARE = 3
MAX_RECENTRINGS = 4
WORTH_RECENTRING = 10.0
"""A fiducial waveform is replaced by one that has this much more squared SNR."""
EARTH_SECONDS = 0.022
"""The longest that light takes from a detector to the geocentre."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """A likelihood, and the prior that the user asked for."""

    likelihood: Likelihood
    asked: Prior
    prior_name: str
    searched: Span
    """The merger times that the finder searched."""

    def __str__(self) -> str:
        snr = np.sqrt(self.likelihood.data.squared_snr)
        return f"this signal (chirp mass {self.likelihood.chirp_mass:.4f}, SNR {snr:.0f})"

    @cached_property
    def prior(self) -> Prior:
        """The same, with merger times over those that were searched, unless it has its own."""
        if np.isfinite(self.asked.tc[1]):
            return self.asked
        # The finder follows a peak a little way past the end of its search.
        found = self.likelihood.data.merger_times[0]
        margin = 10 * EARTH_SECONDS
        times = min(self.searched.start, found - margin), max(self.searched.end, found + margin)
        return replace(self.asked, tc=(float(times[0]), float(times[1])))

    @property
    def ranges(self) -> dict[str, Range]:
        """The prior's ranges that are bounded, with the distance's."""
        near, far = self.prior.distance_range.tolist()
        ranges = self.prior.ranges | {"distance": (near, far)}
        return {name: ends for name, ends in ranges.items() if np.isfinite(ends[1])}

    def survey(self) -> Survey:
        """Find where the posterior lies. Its verdicts must not turn on the user's seed."""
        survey = Survey(self.likelihood, self.prior, np.random.default_rng(0)).run()
        for _ in range(MAX_RECENTRINGS):
            if not (survey.is_eccentric and survey.posterior):
                break
            # The finder's template is of a circular orbit, and so loses the early inspiral.
            trials = survey.posterior.draws
            likelihood = survey.likelihood.recentred(trials.waveforms.lag[trials.snr.argmax()])
            if likelihood.data.squared_snr < survey.likelihood.data.squared_snr + WORTH_RECENTRING:
                break
            survey = Survey(likelihood, self.prior, survey.rng).run()
        if survey.posterior and survey.is_narrow and not survey.is_eccentric:
            # A loud signal of fast stars with large tides has several peaks.
            survey = Survey(survey.likelihood, self.prior, survey.rng, MORE_CARE).run()
        found = survey.posterior
        best = found.draws.snr[found.weights > 0].max() if found else 0.0
        if not checks.fits(survey.likelihood, best**2):
            is_widest = self.prior == self.prior.with_any_binary()
            advice = "" if is_widest else f"; widen any ranges, or try the prior {WIDEST_PRIOR}"
            raise InputError(f"sources of the prior {self.prior_name} do not fit {self}{advice}")
        return survey

    def map_sky(self, survey: Survey) -> SkyMesh | None:
        """Return the mesh that directions are drawn from; None if the sky position is fixed."""
        if self.prior.sky_position:
            return None
        fits, distances = survey.fits()
        integral = OrientationSum(
            distances, self.prior.inclination, survey.likelihood.reference_distance
        )
        mesh = SkyMesh.refined(SkyLikelihood.of(survey.likelihood.data, fits, integral, self.prior))
        if not np.isfinite(mesh.moments[0].max()):
            raise self._no_place()
        return mesh

    def sample(
        self, survey: Survey, mesh: SkyMesh | None, wanted: int, rng: np.random.Generator
    ) -> Weighted[Draws]:
        """Return draws that are worth ``wanted`` samples."""
        rounds = Sampler(survey.likelihood, self.prior, mesh, rng).rounds(survey, wanted)
        for count, found in enumerate(rounds, start=1):
            if found and checks.fits(survey.likelihood, checks.best_squared_snr(found)):
                if found.suffices(wanted):
                    return found
            elif count >= TRIED_ROUNDS:
                raise self._no_place()
        raise RunError(
            f"the flow could not sample the posterior of {self} well; try wider ranges, another "
            "seed or fewer samples"
        )

    def _no_place(self) -> InputError:
        where = "at that sky position" if self.prior.sky_position else "within the prior's ranges"
        return InputError(
            f"no source {where} gives the amplitudes, phases and arrival times of {self}; check "
            "any position or ranges that you gave, and each detector's name, scale and timing"
        )

    def doubts(self, survey: Survey, found: Weighted[Draws], *, trust_prior: bool) -> list[str]:
        """Return notes on what speaks against the prior, or refuse it if it is not trusted."""
        log_odds, rival = checks.wider_log_odds(survey)
        reasons = [
            checks.find_misfit(survey.likelihood, found),
            checks.find_pile(self.prior, found),
            rival if log_odds > checks.REFUSED_LOG_ODDS else "",
        ]
        reasons = [reason for reason in reasons if reason]
        if reasons and not trust_prior:
            raise InputError(
                f"{self} may lie beyond the prior {self.prior_name}, where its posterior would be "
                f"sharp and wrong: {reasons[0]}; if you know that it lies within the prior, give "
                "trust_prior=True or --trust-prior"
            )
        notes = [f"the prior was trusted, although {reason}" for reason in reasons]
        if checks.NOTED_LOG_ODDS < log_odds <= checks.REFUSED_LOG_ODDS:
            notes.append(rival)
        if survey.is_eccentric and not np.isnan(survey.eccentric_log_odds):
            notes.append(
                f"the orbit is eccentric (log Bayes factor {survey.eccentric_log_odds:+.1f}), so "
                "the eccentricity at 20 Hz is sampled too"
            )
        return notes
