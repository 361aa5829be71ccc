"""The whole population's prevalences: from the model's draws, or from the weighted answers where those must serve."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.design.ties import Ties
from jaxcount.analysis.sizes.shares import Shares
from jaxcount.problem.scale import Scale

# Positive answers. With few the posterior is largely prior. With some it serves for the scale, and for a size if the
# prior has not moved that far from what the answers say.
_SOME_POSITIVE, _MANY_POSITIVE, _MOST_PULL = 10, 50, 0.1
_MOST_BORROWED = 0.25  # the prior's part in a group's posterior mean


class Modelled(NamedTuple):
    """What the posterior says, with chains pooled."""

    ties: np.ndarray  # draws × groups: the respondents' mean ties
    prevalence: np.ndarray  # draws × groups; if `anchored`, each known group's from a fit without its size
    overdispersion: np.ndarray  # of each group; if `anchored`, a row from each of those fits
    correlation: np.ndarray | None
    anchored: bool  # the family takes the known shares as given


@dataclass(frozen=True, eq=False)
class Nation:
    scale: Scale
    model: Modelled
    ties: Ties  # with all that the domains add: their populations, and who was asked in each
    uncut: Ties
    from_answers: bool  # the posterior cannot serve, since it knows neither designs nor waves
    replicates: int

    @cached_property
    def _by_model(self) -> np.ndarray:
        """The groups whose ties are taken from the posterior."""
        enough = (self.ties.tally.positive >= _SOME_POSITIVE) & ~self._drawn_in()
        return enough & (not self.from_answers) & enough[self.scale.members].any()

    def _drawn_in(self) -> np.ndarray:
        """Where the groups are much alike in size, their common prior draws even a well-known one towards the rest."""
        if self.model.anchored or self.from_answers:
            return np.zeros(len(self.ties.mean), bool)
        levels, ties = np.log(np.median(self.model.ties, 0)), self.uncut
        variance = self.model.overdispersion / (ties.mean * ties.tally.answered)
        borrowed = variance / (variance + levels.var(ddof=1))
        pull = borrowed * np.abs(np.log(ties.mean) - levels.mean())
        return (borrowed > _MOST_BORROWED) | (pull > np.sqrt(variance))

    def _shares(self, ties: Ties, draws: np.ndarray, typical: np.ndarray) -> Shares:
        # Half a report, so that a known group that nobody reports has a finite error.
        least = 0.5 / np.maximum(ties.tally.answered, 1) * (ties.mean == 0)
        return Shares(typical + least, draws + least, self.scale, self.model.correlation)

    def _from_answers(self, ties: Ties) -> tuple[Shares, Sampled]:
        draws = ties.draws(self.replicates)
        shares = self._shares(ties, draws, ties.mean)
        degree, degree_draws = shares.degrees
        # A group's own error enters as it is, since the logarithm of a rare group's draws would overstate it.
        scale_error = ties.mean * np.log(degree_draws / degree)
        variance = np.diag(ties.covariance) + scale_error.var(0)
        variance -= 2 * ((draws - draws.mean(0)) * scale_error).mean(0)
        return shares, ties.tally.sampled(ties.mean, variance).times(1 / degree)

    @cached_property
    def _direct(self) -> tuple[Shares, Sampled]:
        return self._from_answers(self.ties)

    @cached_property
    def shares(self) -> Shares:
        direct = self._direct[0]
        if self.model.anchored or not self._by_model.any():
            return direct
        modelled = self.model.ties * self.ties.mean / np.where(self._by_model, self.uncut.mean, 1)
        draws = np.where(self._by_model, modelled, np.resize(direct.draws, modelled.shape))
        typical = np.where(self._by_model, np.median(modelled, 0), direct.typical)
        return Shares(typical, draws, self.scale, self.model.correlation)

    @cached_property
    def prevalence(self) -> Sampled:
        """Each known group's with its own size held out."""
        (direct_shares, direct), shares = self._direct, self.shares
        if not self._by_model.any():
            return direct
        modelled = Sampled.from_draws(
            self.model.prevalence if self.model.anchored else shares.draws / shares.degrees[1]
        )
        if self.ties is not self.uncut:
            uncut = self._from_answers(self.uncut)[1]
            change = direct.estimate / uncut.estimate
            modelled = modelled.stretched(direct.standard_error / uncut.standard_error / change)
            modelled = modelled.times(change) if self.model.anchored else modelled
        direct = direct.times(direct_shares.degrees[0] / shares.degrees[0])
        unmoved = np.abs(np.log(modelled.estimate / direct.estimate)) < _MOST_PULL
        return modelled.where(self._by_model & (unmoved | (self.ties.tally.positive >= _MANY_POSITIVE)), direct)

    @cached_property
    def ties_per_prevalence(self) -> np.ndarray:
        """What turns each group's weighted mean answer into its national prevalence."""
        return np.where(self.ties.mean > 0, self.ties.mean / self.prevalence.estimate, self.shares.degrees[0])

    def tie_shares(self) -> Sampled:
        direct, typical = self.ties.shares(), self.ties.mean
        if self._by_model.any():
            typical = np.where(self.ties.tally.positive >= _MANY_POSITIVE, self.shares.typical, typical)
        return direct.times(np.where(typical > 0, typical / typical.sum() / direct.estimate, 1))

    def mean_degree(self) -> tuple[float, float]:
        """With the variance of its logarithm, which includes the error of sampling respondents."""
        members = self.scale.members
        if not self.scale.relative:
            return self.shares.degree()[0], float(np.log(self._direct[0].degree()[1]).var())
        per_tie = float(np.median(1 / self.model.prevalence[:, members].sum(1)))
        variance = members @ self.ties.covariance @ members / (members @ self.ties.mean) ** 2
        return per_tie * self.shares.typical[members].sum(), variance
