"""Killworth's closed-form scale-up estimators."""

import numpy as np
import pandas as pd

from jaxcount.analysis.estimates import describe_groups, size_notes
from jaxcount.analysis.replicates import Replicates
from jaxcount.analysis.reporting_error import FEWEST_GROUPS, error_quantiles
from jaxcount.analysis.scaling import Scale
from jaxcount.analysis.sizes import bias_by_group, by_group, intervals, with_sizes
from jaxcount.config.schema import Bias, Config
from jaxcount.errors import InputError
from jaxcount.survey.survey import Survey


def scale_up(survey: Survey, config: Config) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """A row per group and estimator, with each known group held out; each respondent's degree; and notes."""
    scale = Scale.checked(survey.groups, config.scaling.model_copy(update={"rule": "pooled"}))
    if scale.relative:
        raise InputError("survey.groups: the scale-up estimators need at least one known size. Add one.")
    answers = survey.answers
    answered = answers.answered
    counts = np.where(answers.high < np.inf, (answers.low + answers.high) / 2, answers.low)
    known = np.where(scale.members, scale.known, 0)
    ties, covered = counts[:, scale.members].sum(1, dtype=float), np.einsum("ik,k->i", answered, known)
    replicates = Replicates(survey, config.estimates.replicates, np.random.default_rng([config.sampler.seed, 2]))
    weights, biases = replicates.weights, bias_by_group(survey.groups, config.estimates)

    points, draws, sums = [], [], []
    with np.errstate(invalid="ignore", divide="ignore"):
        for group, (own, asked) in enumerate(zip(counts.T, answered.T, strict=True)):
            rest = covered - known[group] * asked
            usable = asked & (rest > 1e-12)
            degree = np.where(usable, (ties - own * scale.members[group]) / rest, 0)
            # The numerators of mle and pimle, then their denominators.
            terms = np.column_stack([own * usable, np.where(degree > 0, own / degree, 0), degree, degree > 0])
            total, again = weights @ terms, replicates.totals(terms)
            points.append(total[:2] / total[2:])
            draws.append(again[:, :2] / again[:, 2:])
            sums.append(terms[:, [0, 2]].sum(0))
        degrees = pd.DataFrame({"id": survey.ids, "degree": np.where(covered > 0, ties / covered, np.nan)})

    tables = []
    denominators = by_group(survey.groups.index, config.estimates.denominators, "estimates.denominators")
    total_ties, total_degree = np.array(sums).T
    for index, name in enumerate(("mle", "pimle")):
        point = np.array(points)[:, index]
        rows = [
            _intervals(group, point, again[:, index], scale, biases.get(group)) for group, again in enumerate(draws)
        ]
        sizes = with_sizes(rows, survey.population, denominators)
        table = pd.concat([describe_groups(survey, scale, slice(None)), sizes], axis=1)
        table.insert(1, "estimator", name)
        with np.errstate(invalid="ignore", divide="ignore"):
            error = (survey.population or np.nan) * np.sqrt(point * (1 - point) / total_degree)
        extra = {
            "total_ties": total_ties,
            "total_degree": total_degree,
            "killworth_se": error if name == "mle" else np.nan,
        }
        tables.append(table.assign(**extra))
    notes = list(replicates.notes)
    if (answered & ~answers.exact).any():
        notes.append(
            "These estimators need counts: a range counts as its midpoint, and 11+ as 11. `jaxcount fit` needs neither."
        )
    if config.scaling.rule != "pooled":
        notes.append("These estimators always pool the scaling groups, whatever scaling.rule says.")
    if config.estimates.by:
        notes.append("estimates.by applies to `jaxcount fit`. These estimates are for the whole population.")
    return pd.concat(tables, ignore_index=True), degrees, notes + size_notes(survey, scale, tables[0])


def _intervals(group: int, points: np.ndarray, draws: np.ndarray, scale: Scale, bias: Bias | None) -> list[float]:
    """With the plain t interval, on the other known groups' errors."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return [np.nan] * 5
    others, noise = scale.members & (np.arange(len(points)) != group) & (points > 0), None
    if others.sum() >= FEWEST_GROUPS and points[group] > 0:
        noise = error_quantiles(np.log(points[others] / scale.known[others]), np.ones(others.sum()), 1, learned=False)
    return intervals(points[group], draws, noise, bias)
