"""The bias factors that a sample of the hidden group measures: Feehan and Salganik's generalised scale-up."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from jaxcount.common.numerals import number
from jaxcount.config.schema import Bias, EstimatesConfig, Factor
from jaxcount.errors import InputError, counted
from jaxcount.problem.estimate_settings import bias_by_group
from jaxcount.problem.scale import Scale
from jaxcount.survey.members import MemberSample
from jaxcount.survey.survey import Survey

_FEW_SEEDS, _FEW_MEMBERS = 5, 30
_LEAST_REACH = 1e-6  # a range needs two ends
_SIDES = np.array([0, -1, 1])
_QUANTITIES = ("transmission_rate", "degree_ratio", "factor")
_LOGS = np.array([[-1, 1], [1, 0], [0, 1]])  # their logarithms, in those of the mean contacts and aware contacts
_BY_DEGREE = np.array([0, 1, 1])
_DEGREE_RATIOS = 0.02, 20  # beyond these, something is misread


def _factors(sample: MemberSample, due: float, degree_reach: float) -> dict[str, float]:
    """`due` is the number of contacts that anyone has in the probe groups, and `degree_reach` its log margin."""
    by_members = stdtrit(sample.effective_members - 1, 0.975) ** 2 * _LOGS @ np.array(sample.covariance) @ _LOGS.T
    squares = by_members + np.outer(_BY_DEGREE, _BY_DEGREE) * degree_reach**2
    reach = np.sqrt(np.maximum(np.diag(squares), 0))
    rate = sample.aware / sample.contacts
    values = np.array([rate, sample.contacts / due, sample.aware / due])[:, None] * np.exp(reach[:, None] * _SIDES)
    values[0] = expit(logit(rate) + reach[0] / (1 - rate) * _SIDES) if rate < 1 else 1
    names = [f"{name}{end}" for name in _QUANTITIES for end in ("", "_low", "_high")]
    return dict(zip(names, values.ravel(), strict=True)) | {
        "correlation": squares[0, 1] / (reach[0] * reach[1]) if min(reach[:2]) > _LEAST_REACH else np.nan,
        "members_margin": np.exp(np.sqrt(max(by_members[2, 2], 0)) + _LEAST_REACH),
    }


def bias_table(
    survey: Survey, config: EstimatesConfig, scale: Scale, degrees: np.ndarray, degree_reach: float = 0
) -> pd.DataFrame | None:
    """A row for each group with members. `degrees` holds the mean degree by which each group's ties are divided."""
    rows = []
    # Members forget as much of the probe groups as respondents do of the scaling groups.
    recalled = scale.known[scale.members].sum() / scale.true(scale.known[scale.members]).sum()
    for index, bias in bias_by_group(survey.groups, config).items():
        if bias.members is not None and survey.population:
            sample = survey.members[group := survey.groups.index[index]]
            due = degrees[index] * recalled * sample.probe_size / survey.population
            rows.append({"group": group, "members": sample.members, **_factors(sample, due, degree_reach)})
            if not _DEGREE_RATIOS[0] < (ratio := sample.contacts / due) < _DEGREE_RATIOS[1] and due > 0:
                raise InputError(
                    f"estimates.bias.{group}.members: by this probe_size, members would know {number(ratio, 2)} times "
                    "as many people as others do, which is beyond belief. Give the number of people in the groups "
                    "that `contacts` counts, and not in thousands."
                )
    return pd.DataFrame(rows) if rows else None


def as_assumed(groups: pd.DataFrame, config: EstimatesConfig, measured: pd.DataFrame | None) -> EstimatesConfig:
    """The settings, with the range of each measured product in place of its members.

    The mean degree cancels from a corrected size, so the range is that of the members' answers alone.
    """
    if measured is None:
        return config
    biases = {groups.index[index]: bias for index, bias in bias_by_group(groups, config).items()}
    for row in measured.itertuples():
        biases[row.group] = Bias(
            degree_ratio=Factor(low=row.factor / row.members_margin, high=row.factor * row.members_margin)
        )
    return config.model_copy(update={"bias": biases})


def member_notes(survey: Survey, measured: pd.DataFrame | None) -> list[str]:
    notes = []
    for group in () if measured is None else measured.group:
        sample = survey.members[group]
        if sample.left_out:
            notes.append(f"Left out for a missing answer: {counted(sample.left_out, 'member')} of {group}.")
        if 0 < sample.seeds < _FEW_SEEDS:
            notes.append(
                f"The members of {group} descend from {counted(sample.seeds, 'seed')}, which is too few to show how "
                "much depends on where recruitment began. The intervals of its bias factors may be too narrow."
            )
        if sample.effective_members < _FEW_MEMBERS:
            worth = f", whose weights make them worth {sample.effective_members:.0f}" * sample.is_weighted
            notes.append(f"The bias factors of {group} are rough: they rest on {sample.members:,} members{worth}.")
    return notes
