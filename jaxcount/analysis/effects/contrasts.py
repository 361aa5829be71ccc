"""For each column of a model, the profiles of respondents whose comparison shows what it does."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.effects.withholding import describes_enough, level_counts
from jaxcount.privacy import FEWEST_RESPONDENTS, inner_range
from jaxcount.survey.terms import Design, Part

Profile = dict[str, Any]  # values of some covariates; the others are at their averages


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


def is_linear(design: Design, name: str) -> bool:
    """Whether a number enters the model only as itself."""
    columns = ([part for part in design.parts[j] if part.factor.column == name] for j in np.flatnonzero(design.used))
    return all(len(own) < 2 and not any(part.factor.function for part in own) for own in columns)


def curved_numbers(design: Design) -> list[str]:
    parts = (part for j in np.flatnonzero(design.used) for part in design.parts[j] if not design.has_levels(part))
    numbers = dict.fromkeys(part.factor.column for part in parts)
    return [name for name in numbers if not is_linear(design, name) and describes_enough(design, {}, [name])]


def _points(values: pd.Series, count: int) -> np.ndarray:
    """Round values that span most respondents, and none at the very ends."""
    reach = 0.25 if count == 2 else 0.4
    low, high = inner_range(values.to_numpy())
    exact = np.clip(values.quantile(np.linspace(0.5 - reach, 0.5 + reach, count)), low, high).to_numpy()
    if not (np.diff(exact) > 0).all():
        exact = np.linspace(low, high, count) if low < high else np.linspace(values.min(), values.max(), count)
    gaps = np.diff(exact)
    room = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    places = -np.floor(np.log10(np.minimum(room, np.abs(exact) + room * (exact == 0)) / 2)).astype(int)
    return np.array([round(value, own) for value, own in zip(exact, places, strict=True)])


def _in_number(design: Design, column: int, name: str, focal: bool) -> Change:
    values = design.sources[name]
    if focal and is_linear(design, name):
        step = 10.0 ** np.floor(np.log10(2 * values.std()))
        return Change({name: values.mean() - step / 2}, {name: values.mean() + step / 2}, step)

    def rest(parts: tuple[Part, ...]) -> set[str] | None:
        others = {part.name for part in parts if part.factor.column != name}
        return others if len(others) < len(parts) else None

    # A curve of m columns is told as m stretches, from its low end to its high one.
    siblings = [j for j in np.flatnonzero(design.used).tolist() if rest(design.parts[j]) == rest(design.parts[column])]
    points, place = _points(values, len(siblings) + 1), siblings.index(column)
    return Change({name: points[place]}, {name: points[place + 1]})


def _in_level(design: Design, part: Part) -> Change:
    name = part.factor.column
    counts = level_counts(design, [name])
    reference = counts.index[int((counts >= FEWEST_RESPONDENTS).argmax())][0]
    return Change({name: reference}, {name: counts.index[-1][0] if part.level is None else part.level})


def _between_cells(design: Design, column: int, cell: Profile) -> Change:
    """With no main effects each combination of levels has a column, but for one, which is the reference."""
    same_term = (parts for parts, term in zip(design.parts, design.terms, strict=True) if term == design.terms[column])
    taken = {tuple(part.level for part in parts) for parts in same_term}
    counts = level_counts(design, list(cell))
    large = list(counts.index[counts >= FEWEST_RESPONDENTS]) or [tuple(cell.values())]
    return Change(dict(zip(cell, next((own for own in large if own not in taken), large[0]), strict=True)), cell)


def _contrast(design: Design, column: int) -> Contrast | None:
    parts = design.parts[column]
    within = {part.factor.column: part.level for part in parts if part.whole}
    moving = {part.factor.column: part for part in parts if not part.whole}
    changes = [_in_level(design, part) for part in moving.values() if design.has_levels(part)]
    numbers = [name for name, part in moving.items() if not design.has_levels(part)]
    for name in numbers:
        changes.append(_in_number(design, column, name, focal=not changes))
    own = {part.factor.column for part in parts}
    sharing = ({part.factor.column for part in design.parts[j]} for j in np.flatnonzero(design.used))
    partners = set().union(*(names for names in sharing if names >= set(moving or own))) - own
    if not changes:
        changes, within = [_between_cells(design, column, within)], {}
    contrast = Contrast(changes, within, [name for name in design.sources if name in partners])
    cells = ({name: value for name, value in profile.items() if name not in numbers} for profile in contrast.profiles())
    distinct = all(change.before != change.after for change in changes)
    return contrast if distinct and all(describes_enough(design, cell, numbers) for cell in cells) else None


def contrasts_of(design: Design) -> Mapping[int, Contrast]:
    """By column. One that would describe too few respondents is left out."""
    found = {int(column): _contrast(design, int(column)) for column in np.flatnonzero(design.used)}
    return {column: contrast for column, contrast in found.items() if contrast is not None}
