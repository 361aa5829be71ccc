"""A table of answers laid out for the likelihood.

Most of a sparse table needs no work per cell: its part of the likelihood follows from row and column totals. The
cells that remain are listed, which suits a CPU, or left in place, which suits a GPU and splits over devices.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
from jax.tree_util import register_dataclass
from jaxtyping import Bool, Float, Int, Shaped

from jaxcount.model.answers import Kind
from jaxcount.model.arrays import Array, ByGroup, ByRespondent, Scalar
from jaxcount.model.special import materialised


def _take(values: Array, index: Array) -> Array:
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _add_up(values: Array, index: Array, size: int) -> Array:
    total = jnp.zeros(size, values.dtype)
    return total.at[index.ravel()].add(values.ravel(), mode="promise_in_bounds", wrap_negative_indices=False)


class Tiles(NamedTuple):
    """Respondents in columns of equal height, each within one segment, so that sums by segment vectorise."""

    respondent: Int[Array, "pages height tiles"]
    used: Bool[Array, "pages height tiles"]  # false on padding
    segment: Int[Array, "pages 1 tiles"]

    def take_respondents(self, values: Shaped[Array, "respondents"]) -> Array:
        if values.dtype == bool:  # a choice by gathered bytes does not vectorise
            return materialised(self.take_respondents(values.astype(jnp.float32))) > 0
        return _take(materialised(values), self.respondent)

    def sum_segments(self, values: Array, size: int) -> Array:
        return _add_up(values.sum(1), self.segment, size)


@register_dataclass
@dataclass(frozen=True)
class ListedCells:
    """Cells of one kind, in tiles whose segments are the groups."""

    low: Float[Array, "pages height tiles"]
    high: Float[Array, "pages height tiles"]
    tiles: Tiles
    slot: Int[Array, "pages height tiles"] | None  # its place in a flat patterns × groups table, if rates differ by row
    kind: Kind = field(metadata={"static": True})

    @property
    def used(self) -> Array:
        return self.tiles.used

    def take_respondents(self, values: Shaped[Array, "respondents"]) -> Array:
        return self.tiles.take_respondents(values)

    def take_groups(self, values: Shaped[Array, "groups"]) -> Array:
        return _take(values, self.tiles.segment)

    def take_patterns(self, values: Float[Array, "patterns groups"]) -> Array:
        return self.take_groups(values[0]) if self.slot is None else _take(values.ravel(), self.slot)

    def sum_respondents(self, values: Array, size: int) -> ByRespondent:
        return _add_up(values, self.tiles.respondent, size)

    def sum_groups(self, values: Array, size: int) -> ByGroup:
        return self.tiles.sum_segments(values, size)

    def sum_patterns(self, values: Array, shape: tuple[int, ...]) -> Array:
        assert self.slot is not None
        return _add_up(values, self.slot, shape[0] * shape[1]).reshape(shape)


@register_dataclass
@dataclass(frozen=True)
class DenseCells:
    """Cells of one kind, in place in the whole table. Each respondent is a pattern of their own."""

    low: Float[Array, "respondents groups"]
    high: Float[Array, "respondents groups"]
    used: Bool[Array, "respondents groups"]
    kind: Kind = field(metadata={"static": True})

    def take_respondents(self, values: Shaped[Array, "respondents"]) -> Array:
        return values[:, None]

    def take_groups(self, values: Shaped[Array, "groups"]) -> Array:
        return values[None, :]

    def take_patterns(self, values: Float[Array, "patterns groups"]) -> Array:
        return values

    def sum_respondents(self, values: Array, size: int) -> ByRespondent:
        return values.sum(1)

    def sum_groups(self, values: Array, size: int) -> ByGroup:
        return values.sum(0)

    def sum_patterns(self, values: Array, shape: tuple[int, ...]) -> Array:
        return values


class Patterns(NamedTuple):
    """Classes of respondents who answered the same questions and have the same group covariates and traits."""

    asked: Float[Array, "patterns groups"]
    covariates: Float[Array, "patterns group_covariates"]
    of_respondent: Int[Array, "respondents"] | None  # None: each respondent is a pattern
    members: Tiles | None
    traits: Float[Array, "patterns traits"] | None = None

    @property
    def rows(self) -> Array:
        """As the terms of the mean take them."""
        return self.covariates if self.traits is None else jnp.hstack([self.covariates, self.traits])

    def spread(self, values: Float[Array, "patterns"]) -> ByRespondent:
        return values if self.of_respondent is None else materialised(_take(values, self.of_respondent))

    def collect(self, values: ByRespondent) -> Float[Array, "patterns"]:
        """The sum over each pattern's respondents."""
        if self.members is None:
            return values
        listed = jnp.where(self.members.used, self.members.take_respondents(values), 0)
        return self.members.sum_segments(listed, len(self.asked))


class Table(NamedTuple):
    """Answers and covariates. Shapes may be rounded up, so that similar surveys share a compiled program."""

    real_respondent: Bool[Array, "respondents"]  # false on padding
    real_group: Bool[Array, "groups"]
    covariates: Float[Array, "respondents covariates"]  # centred
    patterns: Patterns
    cells: tuple[ListedCells | DenseCells, ...]
    answered: ByGroup  # the number of answers
    positive: ByGroup  # and of those above zero
    respondent_ties: ByRespondent  # totals of the exact answers, if the family has a Poisson-like part
    group_ties: ByGroup
    pattern_ties: Float[Array, "patterns groups"] | None  # if rates differ by row
    constant: Scalar  # −Σ log y! over those answers
    rough_counts: Float[Array, "respondents groups"] | None  # if a term tells respondents apart: to guess its curvature
    floor: ByRespondent | None  # what each degree must exceed

    def pattern_sizes(self) -> Float[Array, "patterns"]:
        """The number of respondents in each."""
        return self.patterns.collect(jnp.asarray(self.real_respondent, self.covariates.dtype))
