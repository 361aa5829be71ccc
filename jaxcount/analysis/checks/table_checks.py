"""Statistics of the whole table, against the same statistics of replicates."""

import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.analysis.checks.replication import Coarsening, coarsening_of, observed_table
from jaxcount.analysis.points import batch_of, points_of
from jaxcount.model import predictive
from jaxcount.model.arrays import HIGHEST, Array, Key
from jaxcount.model.families import Family
from jaxcount.model.layout import evenly_spaced, padded, rounded_up
from jaxcount.model.predictor import Point
from jaxcount.model.values import Draws
from jaxcount.model.variates import make_key
from jaxcount.problem.problem import Problem
from jaxcount.runtime.devices import in_threads, on_device
from jaxcount.runtime.programs import program
from jaxcount.survey.roles import ROLES
from jaxcount.survey.text import folded, name_key

HISTOGRAM = 21  # counts 0 to 20
MOST_RESPONDENTS = 25_000  # of a larger survey, an even sample; it already shows any misfit that matters
_BATCH, _MOST_TRAIT_COLUMNS = 10, 64


class Statistics(NamedTuple):
    """Of one table; or with a first axis over replicates."""

    histogram: Float[Array, "*replicates counts groups"]
    spread: Float[Array, "*replicates groups"]
    largest: Float[
        Array, "*replicates groups"
    ]  # the mean of the five largest answers, since one would be a single respondent's
    heaped: Float[Array, "*replicates groups"]  # exact answers that are multiples of five
    sizeable: Float[Array, "*replicates groups"]  # exact answers of four or more
    correlation: Float[Array, "*replicates groups groups"]  # of the residuals √y − √λ
    by_trait: Float[Array, "*replicates traits groups"]  # the covariance of the residuals with each trait


class Traits(NamedTuple):
    """Respondents' traits as standardised columns."""

    columns: np.ndarray
    names: list[str]  # of the trait behind each column


class TableChecks(NamedTuple):
    observed: Statistics  # the residuals' statistics are means over the draws
    replicates: Statistics
    answered: np.ndarray
    positive: np.ndarray
    traits: Traits
    rows: np.ndarray
    together: np.ndarray  # groups × groups: the respondents who were asked about both
    starts: np.ndarray  # counts up to HISTOGRAM × groups: false for a count that is recorded as a lower one
    capped: Array  # the groups whose largest answers are all an open range
    fewest_rows: int  # that an output may describe

    @property
    def checked(self) -> np.ndarray:
        """The groups with enough positive answers. The statistics of any other would be those answers."""
        return self.positive >= self.fewest_rows

    @property
    def comparable(self) -> np.ndarray:
        """The pairs of groups that enough respondents know people in. With fewer, one would decide the matter."""
        share = self.checked * self.positive / np.maximum(self.answered, 1)
        return self.together * share * share[:, None] >= 2


def _traits(problem: Problem, rows: np.ndarray) -> Traits:
    columns, names = [], list[str]()
    survey = problem.survey
    design = {name_key(name) for name in (survey.config.weight, survey.config.cluster) if name}
    spare = {
        name: survey.traits[name]
        for name in survey.trait_terms
        if name_key(name) not in design and not re.fullmatch(f"{ROLES['weight']}|{ROLES['cluster']}", folded(name))
    }
    for name, trait in (spare | survey.covariates).items():
        own = trait.iloc[rows]
        if own.dtype == "category":
            codes, levels = own.cat.codes.to_numpy(), len(own.cat.categories)
            wanted = [codes == code for code in range(levels == 2, levels)] if levels <= 12 else []
            found = [np.where(codes < 0, np.nan, level) for level in wanted if 10 <= level.sum() <= len(own) - 10]
        else:
            found = [own.rank().to_numpy()] if own.nunique() > 1 else []
        columns += [
            np.nan_to_num((column - np.nanmean(column)) / np.nanstd(column)) for column in found if np.nanstd(column)
        ]
        names += [name] * (len(columns) - len(names))
    matrix = np.array(columns[:_MOST_TRAIT_COLUMNS], np.float32).reshape(-1, len(rows)).T
    return Traits(matrix, names[:_MOST_TRAIT_COLUMNS])


def _mean_of_largest(counts: Array, how_many: int) -> Array:
    """By column. A few passes cost less than a sort."""

    def take(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        ceiling, wanted, total = carry
        top = jnp.where(counts < ceiling, counts, 0).max(0)
        taken = jnp.minimum((counts == top).sum(0).astype(wanted.dtype), wanted)
        return top, wanted - taken, total + taken * top

    first = counts[0]
    carry = jnp.full_like(first, jnp.inf), jnp.full_like(first, how_many), jnp.zeros_like(first)
    return jax.lax.fori_loop(0, how_many, take, carry)[2] / how_many


def _statistics(table: Array, root_mean: Array, traits: Array, coarsening: Coarsening, largest: int) -> Statistics:
    answered = ~jnp.isnan(table)
    counts, total = jnp.where(answered, table, -1), jnp.maximum(answered.sum(0), 1)

    def centred(values: Array) -> Array:
        values = jnp.where(answered, values, 0)
        return jnp.where(answered, values - values.sum(0) / total, 0)

    def tally(hits: Array) -> Array:
        return jnp.where(hits, 1.0, 0.0).sum(0)

    # A range such as 5-9 is recorded as its start, which is no sign of rounding.
    exact = counts
    for start in coarsening.starts:
        exact = jnp.where(counts == start, -1, exact)
    residual = centred(jnp.sqrt(jnp.maximum(counts, 0)) - root_mean)
    products = jnp.dot(residual.T, jnp.hstack([residual, traits]), precision=HIGHEST)
    scale = jax.lax.rsqrt(jnp.diag(products) + 1e-9)
    return Statistics(
        jax.lax.map(lambda count: tally(counts == count), jnp.arange(HISTOGRAM, dtype=counts.dtype)),
        jnp.sqrt((centred(counts) ** 2).sum(0) / total),
        _mean_of_largest(counts, largest),
        tally((exact >= 5) & (exact == 5 * jnp.round(exact / 5))),
        tally(exact >= 4),
        products[:, : len(scale)] * scale * scale[:, None],
        (products[:, len(scale) :] * (scale * jax.lax.rsqrt(1.0 * total))[:, None]).T,
    )


def _compare(
    family: Family,
    largest: int,
    seed: Array,
    points: Point,
    x: Array,
    coarsening: Coarsening,
    observed: Array,
    traits: Array,
) -> tuple[Statistics, Statistics]:
    """The statistics of replicates, and of the answers: residuals differ from draw to draw."""
    ceiling = jnp.min(jnp.where(coarsening.stops == jnp.inf, coarsening.starts, jnp.inf), axis=0, initial=jnp.inf)

    def both(key: Key, point: Point) -> Statistics:
        mean = jnp.exp(point.values.log_degree)[:, None] * jnp.exp(point.predictor.log_mean(point.values, x))
        root_mean = jnp.sqrt(jnp.minimum(mean, ceiling))
        tables = jnp.stack([coarsening.record(predictive.draw_table(key, family, point, x)), observed])
        return jax.lax.map(lambda table: _statistics(table, root_mean, traits, coarsening, largest), tables)

    pairs = predictive.replicate(make_key(seed), both, points)
    return jax.tree.map(lambda leaf: leaf[:, 0], pairs), jax.tree.map(lambda leaf: leaf[:, 1], pairs)


def check_table(problem: Problem, draws: Draws) -> TableChecks:
    answers = problem.survey.answers
    n, k = answers.low.shape
    rows = evenly_spaced(n, MOST_RESPONDENTS)
    coarsening, traits = coarsening_of(answers), _traits(problem, rows)
    observed = observed_table(problem, coarsening, draws)[rows]
    height, width = rounded_up(len(rows), 4, 64), rounded_up(k, 8, 8)
    coarsening = Coarsening(
        padded(coarsening.answered[rows], height, width), *(padded(ends, len(ends), width) for ends in coarsening[1:])
    )
    table = np.where(coarsening.answered, padded(observed, height, width), np.nan).astype(np.float32)
    x = padded(problem.rows[rows].astype(np.float32), height)
    shared = on_device((x, coarsening, table, padded(traits.columns, height, rounded_up(len(traits.names), 1, 16))))
    count = max(len(draws.level) // _BATCH, 1) * _BATCH

    def batch(start: int) -> tuple[np.ndarray, Point]:
        own = problem.spec.among(batch_of(draws, start, _BATCH), rows)
        return np.array(start, np.int32), points_of(problem.spec, own, (height, width))

    compiled = program(_compare, (problem.family, problem.survey.fewest_rows), *batch(0), *shared)
    parts = in_threads(lambda start: jax.device_get(compiled(*batch(start), *shared)), range(0, count, _BATCH))
    again, seen = (
        found._replace(correlation=found.correlation[:, :k], by_trait=found.by_trait[:, : len(traits.names)])
        for found in jax.tree.map(lambda *leaves: np.concatenate(leaves)[..., :k], *parts)
    )
    own = jax.tree.map(lambda leaf: leaf.mean(0, dtype=float), seen)
    asked, counts = (~np.isnan(observed)).astype(np.float32), np.arange(HISTOGRAM + 1)[:, None, None]
    starts = ~np.any((coarsening.starts < counts) & (counts <= coarsening.stops), axis=1)[:, :k]
    capped = ((coarsening.stops[:, :k] == np.inf) & (coarsening.starts[:, :k] <= own.largest + 1e-3)).any(0)
    answered, positive = asked.sum(0, dtype=int), (observed > 0).sum(0)
    return TableChecks(
        own, again, answered, positive, traits, rows, asked.T @ asked, starts, capped, problem.survey.fewest_rows
    )
