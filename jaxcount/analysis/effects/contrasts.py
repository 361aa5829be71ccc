"""For each column of a model, the profiles of respondents whose comparison shows what it does."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.effects.withholding import describes_enough, level_counts, withheld_columns
from jaxcount.common.privacy import inner_range
from jaxcount.survey.design_matrix import DesignMatrix, Part, column_name

Profile = dict[str, Any]  # values of some covariates; the others are at their averages
_MOST_REFERENCES = 10  # that are tried for one contrast


class Change(NamedTuple):
    """From one profile to another."""

    before: Profile
    after: Profile
    step: float = 0  # if it is a step in a number whose effect is the same for any such step


class Contrast(NamedTuple):
    """One change is a main effect. With more, it is how the effect of the first depends on the others."""

    changes: list[Change]
    within: Profile
    averaged: list[str]  # other covariates on which it depends

    def profiles(self) -> list[Profile]:
        """Every combination, with the last change varying fastest."""
        combinations = itertools.product(*((change.before, change.after) for change in self.changes))
        return [self.within | {name: value for own in ends for name, value in own.items()} for ends in combinations]

    def pair(self, values: np.ndarray) -> np.ndarray:
        """From draws × profiles × quantities: the two values, before and after the last change, that it compares."""
        for _ in self.changes[1:]:
            before, after = np.split(values, 2, axis=1)
            values = after - before
        return values


def is_linear(design: DesignMatrix, name: str, among: np.ndarray) -> bool:
    """Whether a number enters these columns only as itself."""
    columns = ([part for part in design.parts[j] if part.factor.column == name] for j in np.flatnonzero(among))
    return all(len(own) < 2 and not any(part.factor.function for part in own) for own in columns)


def curved_numbers(design: DesignMatrix) -> dict[str, list[int]]:
    """Each number that does not act linearly, with the rows of `design.masks` in which it does not."""
    parts = (part for j in np.flatnonzero(design.used) for part in design.parts[j] if not design.has_levels(part))
    numbers = [
        name for name in dict.fromkeys(part.factor.column for part in parts) if not is_linear(design, name, design.used)
    ]
    return {
        name: [row for row, mask in enumerate(design.masks) if not is_linear(design, name, mask)]
        for name in numbers
        if describes_enough(design, {}, [name])
    }


def _points(values: pd.Series, count: int, fewest: int) -> np.ndarray:
    """Round values that span most respondents, and none at the very ends."""
    reach = 0.25 if count == 2 else 0.45
    low, high = inner_range(values.to_numpy(), fewest)
    exact = np.clip(values.quantile(np.linspace(0.5 - reach, 0.5 + reach, count)), low, high).to_numpy()
    if not (np.diff(exact) > 0).all():
        exact = np.linspace(low, high, count) if low < high else np.linspace(values.min(), values.max(), count)
    gaps = np.diff(exact)
    room = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    places = -np.floor(np.log10(np.minimum(room, np.abs(exact) + room * (exact == 0)) / 2)).astype(int)
    return np.array([round(value, own) for value, own in zip(exact, places, strict=True)])


def _in_number(design: DesignMatrix, column: int, name: str, focal: bool) -> Change:
    values, beside = design.sources[name], design.masks[design.masks[:, column]].any(0)
    if focal and is_linear(design, name, beside):
        step = 10.0 ** np.floor(np.log10(2 * values.std()))
        return Change({name: values.mean() - step / 2}, {name: values.mean() + step / 2}, step)

    def rest(parts: tuple[Part, ...]) -> set[str] | None:
        others = {part.name for part in parts if part.factor.column != name}
        return others if len(others) < len(parts) else None

    # A curve of m columns is told as m stretches, from its low end to its high one.
    siblings = [j for j in np.flatnonzero(beside).tolist() if rest(design.parts[j]) == rest(design.parts[column])]
    points, place = _points(values, len(siblings) + 1, design.fewest_rows), siblings.index(column)
    return Change({name: points[place]}, {name: points[place + 1]})


def _in_level(design: DesignMatrix, part: Part) -> list[Change]:
    """From each earlier level that is large enough to be the reference."""
    name = part.factor.column
    counts = level_counts(design, [name])
    levels = [level for (level,) in counts.index]
    own = levels[-1] if part.level is None else part.level
    earlier = itertools.takewhile(lambda pair: pair[0] != own, zip(levels, counts, strict=True))
    return [Change({name: level}, {name: own}) for level, count in earlier if count >= design.fewest_rows]


def _between_cells(design: DesignMatrix, column: int, cell: Profile) -> Change:
    """With no main effects each combination of levels has a column, but for one, which is the reference."""
    same_term = (parts for parts, term in zip(design.parts, design.terms, strict=True) if term == design.terms[column])
    taken = {tuple(part.level for part in parts) for parts in same_term}
    counts = level_counts(design, list(cell))
    large = list(counts.index[counts >= design.fewest_rows]) or [tuple(cell.values())]
    return Change(dict(zip(cell, next((own for own in large if own not in taken), large[0]), strict=True)), cell)


def _contrast(design: DesignMatrix, parts: tuple[Part, ...], column: int) -> Contrast | None:
    """With the first references for which every profile describes enough respondents."""
    within = {part.factor.column: part.level for part in parts if part.whole}
    moving = {part.factor.column: part for part in parts if not part.whole}
    choices = [_in_level(design, part) for part in moving.values() if design.has_levels(part)]
    numbers = [name for name, part in moving.items() if not design.has_levels(part)]
    for name in numbers:
        choices.append([_in_number(design, column, name, focal=not choices)])
    own = {part.factor.column for part in parts}
    sharing = ({part.factor.column for part in design.parts[j]} for j in np.flatnonzero(design.used))
    partners = set().union(*(names for names in sharing if names >= set(moving or own))) - own
    if not choices:
        choices, within = [[_between_cells(design, column, within)]], {}
    for changes in itertools.islice(itertools.product(*choices), _MOST_REFERENCES):
        contrast = Contrast(list(changes), within, [name for name in design.sources if name in partners])
        cells = ({name: at for name, at in profile.items() if name not in numbers} for profile in contrast.profiles())
        distinct = all(change.before != change.after for change in changes)
        if distinct and all(describes_enough(design, cell, numbers) for cell in cells):
            return contrast
    return None


class Effect(NamedTuple):
    name: str
    column: int  # its own, or if it has none, another of its term
    has_coefficient: bool  # that may be shared
    contrast: Contrast | None


def effects_of(design: DesignMatrix) -> Iterator[Effect]:
    """One that would describe too few respondents is left out."""
    withheld = withheld_columns(design)
    for column in np.flatnonzero(design.used).tolist():
        contrast = _contrast(design, design.parts[column], column)
        if contrast is not None or not withheld[column]:
            yield Effect(design.names[column], column, not withheld[column], contrast)
    # An empty cell costs an interaction its last column, though the model still fits that column's own cell.
    for parts, term in design.redundant.items():
        if term in design.terms and len(parts) > 1 and all(design.has_levels(own) and not own.whole for own in parts):
            column = design.terms.index(term)
            if (contrast := _contrast(design, parts, column)) is not None:
                yield Effect(column_name(parts), column, False, contrast)
