"""The mean, as a sum of terms. Samplers, simulation, scores, checks and predictions all take it from here.

    log λ_ik = α_i + (the sum of the terms)_ik + the family's level shift

It works on JAX or NumPy arrays, with any leading axes for chains and draws.
"""

from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import ClassVar

import numpy as np
from jax.tree_util import register_dataclass
from jaxtyping import Float, Int

from jaxcount.model.arrays import Array, ByRowAndGroup, Covariates, Key, matmul
from jaxcount.model.parts import GROUP, Part
from jaxcount.model.values import Draws, Values


@dataclass(frozen=True)
class Term(Part):
    """A part of the mean. It adds to each group's log rate, for everyone alike or row by row."""

    #: It tells apart respondents with the same covariates, so its rows are always the respondents. Over all
    #: who could be asked, its exponential must average 1.
    by_respondent: ClassVar[bool] = False
    #: How many of the respondents' traits it reads. They are a row's last columns, after any covariates.
    traits: ClassVar[int] = 0

    def by_group(self, values: Values | Draws) -> Float[Array, "*draws groups"] | None:
        return None

    def by_row(self, values: Values | Draws, covariates: Covariates) -> ByRowAndGroup | None:
        return None

    def with_new_respondents(self, key: Key, values: Values) -> Values:
        """If it is `by_respondent`: with a fresh draw of its parameters for each α."""
        raise NotImplementedError


def expected_log_degree(values: Values | Draws, covariates: Covariates) -> Float[Array, "*draws rows"]:
    """The mean of α, given covariates."""
    effects = values.degree_effect
    return values.mu_degree[..., None] + matmul(effects, covariates[:, : effects.shape[-1]].T)


@dataclass(frozen=True)
class Predictor:
    terms: tuple[Term, ...]

    @property
    def names(self) -> list[str]:
        return [parameter.name for term in self.terms for parameter in term.parameters]

    def by_group(self, values: Values | Draws) -> Float[Array, "*draws groups"]:
        """The terms that are the same for everyone. Kept apart, their gradient needs no pass over the table."""
        summands = [term.by_group(values) for term in self.terms]
        return reduce(add, [summand for summand in summands if summand is not None])

    def by_row(self, values: Values | Draws, covariates: Covariates) -> ByRowAndGroup | None:
        """The other terms, if there are any."""
        summands = [term.by_row(values, covariates) for term in self.terms]
        present = [summand for summand in summands if summand is not None]
        return reduce(add, present) if present else None

    def log_rate(self, values: Values | Draws, covariates: Covariates) -> ByRowAndGroup:
        """The sum of the terms: a single row, if it is the same for all."""
        shared = self.by_group(values)[..., None, :]
        offset = self.by_row(values, covariates)
        return shared if offset is None else shared + offset

    def log_mean(self, values: Values | Draws, covariates: Covariates) -> ByRowAndGroup:
        """log λ − α."""
        return self.log_rate(Values(values, log_rate=values.level), covariates)

    def among(self, values: Values | Draws, groups: Int[np.ndarray, "chosen"]) -> Values:
        """The values that give the mean for these groups alone."""
        depths = {
            parameter.name: len(parameter.axes)
            for term in self.terms
            for parameter in term.parameters
            if parameter.axes[:1] == (GROUP,)
        }
        depths["level"] = 1
        chosen = {name: values[name].take(groups, axis=-depth) for name, depth in depths.items() if name in values}
        return Values({**values, **chosen})


@register_dataclass
@dataclass(frozen=True)
class Point:
    """Values, with the terms that make a mean of them."""

    values: Values
    predictor: Predictor = field(metadata={"static": True})
