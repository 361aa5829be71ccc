"""The columns that the tables of groups, of domains and of the classical estimators share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.sizes.intervals import LIMITS, Intervals
from jaxcount.analysis.sizes.shares import Shares
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.config.schema import EstimatesConfig
from jaxcount.problem.estimate_settings import bias_by_group
from jaxcount.problem.scale import Scale

FEW_POSITIVE = 5
_NUDGE = 1.001  # for the slope of the recall curve
_ENDS = (*LIMITS[:2], "sampling_low", "sampling_high", *LIMITS[2:])
SIZES = ["size", *(end if end.startswith("sampling") else f"size_{end}" for end in _ENDS)]
PREVALENCES = ["prevalence", *(f"prevalence_{end}" for end in _ENDS)]
_LIMIT, _UPPER = np.arange(len(SIZES)) > 0, np.array(["high" in name for name in SIZES])


class Uncertainty(NamedTuple):
    """What stands between each group's reported prevalence and its true one."""

    intervals: Sequence[Intervals]
    national: np.ndarray  # the prevalences as reported
    scale: Scale

    @classmethod
    def of(
        cls,
        national: Sampled,
        shares: Shares,
        overdispersion: np.ndarray,
        config: EstimatesConfig,
        offsets: np.ndarray | float = 0,
    ) -> "Uncertainty":
        """A row of `overdispersion` holds every group's, with that row's known size held out.

        `offsets` are added to the scaling groups' log errors.
        """
        biases, count = bias_by_group(shares.scale.groups, config), len(shares.typical)
        intervals, errors = [], dict[bytes, np.ndarray]()
        for group, own in enumerate(np.broadcast_to(overdispersion, (count, count))):
            scale = shares.scale.withholding(group)
            members = scale.members & (not scale.relative)
            if members.tobytes() not in errors:
                found = shares.errors(scale) if members.sum() > 1 else np.zeros(members.sum())
                errors[members.tobytes()] = found + np.broadcast_to(offsets, count)[members]
            known = scale.known[members], errors[members.tobytes()], own[members]
            intervals.append(Intervals(*known, own[group], config.reporting_error == "learned", biases.get(group)))
        return cls(intervals, national.estimate, shares.scale)

    @property
    def bias(self) -> np.ndarray:
        return np.array([own.usual_bias for own in self.intervals])

    def _recall(self, reported: np.ndarray) -> np.ndarray:
        """The factor that makes up for what people forget."""
        return np.where(reported > 0, self.scale.true(reported) / reported, 1)

    def middle(self, reported: np.ndarray) -> np.ndarray:
        """The estimates of `rows` alone."""
        return reported / self.bias * self._recall(self.national)

    def rows(self, prevalence: Sampled, positive: np.ndarray, wider: Sampled | None = None) -> np.ndarray:
        """Groups × `PREVALENCES`. A group that nobody reports has upper limits alone.

        The limits to quote start from `wider`, if there is more than sampling error that is not the nation's.
        """
        estimates, quantiles = prevalence.estimate, (wider or prevalence).quantiles
        limits = np.array(list(map(Intervals.limits, self.intervals, estimates, quantiles, self.national)))
        middle, sampling = estimates / self.bias, prevalence.interval / self.bias[:, None]
        rows = np.column_stack([middle, limits[:, :2], sampling, limits[:, 2:]])
        # With too few known sizes for reporting error, an upper limit is still better than none.
        rows[:, 1:3] = np.where((positive == 0)[:, None] & np.isnan(limits[:, :2]), sampling, limits[:, :2])
        if self.scale.config.recall:
            # Each estimate moves as the nation's does, so that domains still add up. Its limits follow the curve.
            reported = rows * self.bias[:, None]
            moved = np.nan_to_num(self._recall(self.national) / self._recall(estimates), nan=1)
            rows *= self._recall(reported) * moved[:, None]
        rows[positive == 0] *= np.where(_LIMIT, _UPPER, np.nan)
        return rows

    def table(
        self, rows: np.ndarray, prevalence: Sampled, population: float | None, denominators: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Sizes beside the prevalences. A group with a denominator of its own has its prevalence against that."""
        population = population or np.nan
        denominators = np.where(np.isnan(denominators), population, denominators)
        part = np.nan_to_num(denominators / population, nan=1)[:, None]
        # A group that somebody reports has at least one member, and none has more than its denominator.
        least = np.nan_to_num(np.minimum(1 / population, rows[:, :1]))
        rows = np.clip(rows, least, part)
        columns = dict(zip([*SIZES, *PREVALENCES], np.hstack([rows * population, rows / part]).T, strict=True))
        steeper = np.log(self._recall(_NUDGE * prevalence.estimate) / self._recall(prevalence.estimate))
        slope = self._recall(self.national) * (1 + steeper / np.log(_NUDGE))
        error = np.where(np.isnan(rows[:, 0]), np.nan, slope * prevalence.standard_error / self.bias * population)
        outside = map(Intervals.outside_known, self.intervals, prevalence.estimate, self.national)
        return columns | {
            "denominator": denominators,
            "standard_error": error,
            "degrees_of_freedom": prevalence.freedom,
            "outside_known": np.array(list(outside)),
        }


def within_nation(rows: np.ndarray, national: np.ndarray, share: float) -> np.ndarray:
    """A part holds no more people than the whole, so none of its limits lies above the nation's.

    If its very estimate does, the two disagree. The notes say so, and its limits are left alone.
    """
    most = national / share
    agrees = ~(rows[:, :1] > most[:, :1] * (1 + 1e-6))
    return np.where(_LIMIT & agrees & (rows > most), most, rows)


def describe_groups(scale: Scale, answered: np.ndarray, positive: np.ndarray) -> dict[str, np.ndarray]:
    given = {name: scale.groups[name].to_numpy() for name in ("label", "kind", "known_size", "known_share")}
    counts = {"n_answered": answered, "n_positive": positive, "few_answers": positive < FEW_POSITIVE}
    return {
        "group": scale.groups.index.to_numpy(),
        **given,
        "sets_scale": scale.members & (not scale.relative),
        **counts,
    }


def share_columns(shares: Sampled) -> dict[str, np.ndarray]:
    low, high = np.minimum(shares.interval, 1).T
    return {"tie_share": shares.estimate, "tie_share_low": low, "tie_share_high": high}


def withheld_where_few(table: pd.DataFrame) -> pd.DataFrame:
    """A group about which few were asked keeps only its description, since any estimate would be their answers."""
    few = table.n_answered < FEWEST_RESPONDENTS
    given = ("known_size", "known_share", "denominator")
    hidden = {name: table[name].mask(few) for name in table.select_dtypes("floating") if name not in given}
    return table.assign(**hidden, n_positive=table.n_positive.mask(few, 0), outside_known=table.outside_known & ~few)
