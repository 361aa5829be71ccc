"""A table of answers laid out for the likelihood.

Most of a sparse table needs no work per cell: its part of the likelihood follows from row and column totals. The
cells that remain are listed, which suits a CPU, or left in place, which suits a GPU and splits over devices.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.tree_util import register_dataclass

from jaxcount.model.answers import Kind
from jaxcount.model.special import settled


def _take(values: Array, index: Array) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _add_up(values: Array, index: Array, size: int) -> Array:
    total = jnp.zeros((size, *values.shape[index.ndim :]), values.dtype)
    return total.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


class Tiles(NamedTuple):
    """Respondents in columns of equal height, each within one segment, so that sums by segment vectorise."""

    respondent: Array  # pages × height × tiles
    used: Array  # the same, false on padding
    segment: Array  # pages × 1 × tiles

    def take_respondents(self, values: Array) -> Array:
        return _take(values, self.respondent)

    def sum_segments(self, values: Array, size: int) -> Array:
        return _add_up(values.sum(1).ravel(), self.segment.ravel(), size)


@register_dataclass
@dataclass(frozen=True)
class ListedCells:
    """Cells of one kind, in tiles whose segments are the groups."""

    low: Array
    high: Array
    tiles: Tiles
    slot: Array | None  # each cell's place in a flattened patterns × groups table, if groups have covariates
    kind: Kind = field(metadata={"static": True})

    @property
    def used(self) -> Array:
        return self.tiles.used

    def take_respondents(self, values: Array) -> Array:
        return self.tiles.take_respondents(values)

    def take_groups(self, values: Array) -> Array:
        return _take(values, self.tiles.segment)

    def take_patterns(self, values: Array) -> Array:
        return self.take_groups(values[0]) if self.slot is None else _take(values.ravel(), self.slot)

    def sum_respondents(self, values: Array, size: int) -> Array:
        return _add_up(values.ravel(), self.tiles.respondent.ravel(), size)

    def sum_groups(self, values: Array, size: int) -> Array:
        return self.tiles.sum_segments(values, size)

    def sum_patterns(self, values: Array, shape: tuple[int, ...]) -> Array:
        assert self.slot is not None
        return _add_up(values.ravel(), self.slot.ravel(), shape[0] * shape[1]).reshape(shape)


@register_dataclass
@dataclass(frozen=True)
class DenseCells:
    """Cells of one kind, in place in the whole table. Each respondent is a pattern of their own."""

    low: Array
    high: Array
    used: Array
    kind: Kind = field(metadata={"static": True})

    def take_respondents(self, values: Array) -> Array:
        return values[:, None]

    def take_groups(self, values: Array) -> Array:
        return values[None, :]

    def take_patterns(self, values: Array) -> Array:
        return values

    def sum_respondents(self, values: Array, size: int) -> Array:
        return values.sum(1)

    def sum_groups(self, values: Array, size: int) -> Array:
        return values.sum(0)

    def sum_patterns(self, values: Array, shape: tuple[int, ...]) -> Array:
        return values


class Patterns(NamedTuple):
    """Classes of respondents who answered the same questions and have the same group covariates."""

    asked: Array  # patterns × groups
    covariates: Array  # patterns × group covariates
    of_respondent: Array | None  # None: each respondent is a pattern
    members: Tiles | None

    def spread(self, values: Array) -> Array:
        """From a value per pattern to one per respondent."""
        return values if self.of_respondent is None else settled(_take(values, self.of_respondent))

    def collect(self, values: Array) -> Array:
        """From a value per respondent to a sum per pattern."""
        if self.members is None:
            return values
        listed = jnp.where(self.members.used, self.members.take_respondents(values), 0)
        return self.members.sum_segments(listed, len(self.asked))


class Table(NamedTuple):
    """Answers and covariates. Shapes may be rounded up, so that similar surveys share a compiled program."""

    real_respondent: Array  # false on padding
    real_group: Array
    covariates: Array  # respondents × covariates, centred
    patterns: Patterns
    cells: tuple[ListedCells | DenseCells, ...]
    answered: Array  # per group, the number of answers
    positive: Array  # and of those above zero
    respondent_ties: Array  # totals of the exact answers
    group_ties: Array
    covariate_ties: Array  # groups × group covariates
    constant: Array  # −Σ log y! over the exact answers
    ties: Array | None = None  # each exact answer, if cells have latent effects
    floor: Array | None = None  # each respondent's largest answer, if that bounds the degree
