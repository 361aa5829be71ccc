"""From a model's terms to centred columns."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.config.schema import ModelConfig
from jaxcount.errors import InputError, counted, listing
from jaxcount.survey import limits
from jaxcount.survey.formula import TRANSFORMS, Factor, Term, parse_terms, term_name
from jaxcount.survey.groups import group_position
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import as_text, name_key


class Part(NamedTuple):
    """One factor's share in a column, which is the product of its parts."""

    factor: Factor
    name: str
    level: str | float | None = None  # of a category
    whole: bool = False  # every level has a column, so this one is not measured against a reference


Columns = dict[tuple[Part, ...], np.ndarray]


def column_name(parts: tuple[Part, ...]) -> str:
    return ":".join(part.name for part in parts)


@dataclass(frozen=True)
class DesignMatrix:
    """The covariate columns of a model, and which of them each part of it uses."""

    names: list[str]
    terms: list[str]  # of each column
    parts: list[tuple[Part, ...]]
    x: np.ndarray  # centred and scaled
    centre: np.ndarray
    scale: np.ndarray
    degree_terms: np.ndarray
    group_terms: np.ndarray | None  # groups × columns
    cell_columns: np.ndarray  # true for a respondent-by-group covariate, which has no meaning for other groups
    sources: dict[str, pd.Series]
    parsed: list[Term]
    coding: str
    notes: list[str]
    redundant: dict[tuple[Part, ...], str]  # columns that the others determine, with their terms
    fewest_rows: int  # that an output may describe

    @cached_property
    def masks(self) -> np.ndarray:
        """The columns of the degree's part of the model, and then of each group's if any group has one."""
        return np.vstack([self.degree_terms, *(() if self.group_terms is None else self.group_terms)])

    @cached_property
    def used(self) -> np.ndarray:
        """The columns that are not idle."""
        return np.any(self.masks, axis=0)

    def sources_for(self, *owners: int | None) -> list[str]:
        """The covariates of these groups' parts of the model. None stands for the degree."""
        rows = [0 if owner is None else owner + 1 for owner in owners if owner is None or self.group_terms is not None]
        columns = np.flatnonzero(self.masks[rows].any(0))
        return list(dict.fromkeys(part.factor.column for column in columns for part in self.parts[column]))

    @cached_property
    def _two_valued(self) -> set[str]:
        return {name for name, values in self.sources.items() if values.nunique() == 2}

    def has_levels(self, part: Part) -> bool:
        """A number with two values is a category in all but name."""
        return part.level is not None or part.factor.column in self._two_valued

    def encode(self, profiles: pd.DataFrame) -> np.ndarray:
        """Rows like those of `x` for new respondents, with values as in `sources`. One left out takes its average."""
        profiles = profiles.reindex(columns=list(self.sources))
        new = {name: profiles[name].astype(seen.dtype) for name, seen in self.sources.items()}
        columns: Columns = {}
        for term in self.parsed:
            columns |= _term_columns(term, self.parsed, self.sources, new, self.coding, self._averages)
        raw = np.array([columns[parts] for parts in self.parts]).reshape(len(self.names), len(profiles)).T
        return (raw - self.centre) / self.scale

    @cached_property
    def _averages(self) -> dict[Part, float]:
        averages: dict[Part, float] = {}
        for term in self.parsed:
            for factor in term:
                seen = self.sources[factor.column]
                whole = _takes_all_levels(factor, term, self.parsed)
                columns = _factor_columns(factor, seen, seen, self.coding, whole)
                averages |= {part: np.nanmean(values) for part, values in columns.items()}
        return averages


def _texts_by_group(groups: pd.Index, config: ModelConfig) -> tuple[list[list[str]], list[list[str]]]:
    """Each group's terms, and its respondent-by-group columns."""
    by_group: list[list[str]] = [[] for _ in groups]
    if isinstance(config.group_covariates, dict):
        for name, texts in config.group_covariates.items():
            by_group[group_position(groups, name, "model.group_covariates")] = texts
    else:
        by_group = [config.group_covariates for _ in groups]
    own_columns: list[list[str]] = [[] for _ in groups]
    for label, columns_by_group in config.cell_covariates.items():
        for name, column in columns_by_group.items():
            own_columns[group_position(groups, name, f"model.cell_covariates.{label}")].append(column)
    return by_group, own_columns


def _expanded(
    terms: list[Term], sources: dict[str, pd.Series], coding: str
) -> tuple[dict[str, np.ndarray], dict[str, Term], dict[str, tuple[Part, ...]]]:
    """Each column's values, term and parts, by its name."""
    columns, term_of, parts_of = {}, {}, {}
    for term in terms:
        for parts, values in _term_columns(term, terms, sources, sources, coding).items():
            name = column_name(parts)
            columns[name] = values
            term_of[name] = term
            parts_of[name] = parts
        limits.require_within(len(columns), limits.COVARIATE_COLUMNS, "covariate columns", "model")
    return columns, term_of, parts_of


def _source_notes(sources: dict[str, pd.Series], constant: list[str], term_of: dict[str, Term]) -> list[str]:
    notes = [
        f"{counted(gaps, 'respondent')} had no {name}; the average stands in for it."
        for name, values in sources.items()
        if (gaps := int(values.isna().sum()))
    ]
    if constant:
        notes.append(f"Left out, being the same for everyone: {_in_terms(constant, term_of)}.")
    if single := [name for name, values in sources.items() if values.dtype == "category" and values.nunique() < 2]:
        notes.append(f"Left out, being the same for everyone: {listing(single)}.")
    return notes


def _standardised(raw: np.ndarray, coding: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, with their centres and scales. An indicator keeps its own scale."""
    centre = np.nanmean(raw, 0)
    x = np.nan_to_num(raw - centre)
    indicator = (np.isnan(raw) | (raw == 0) | (raw == 1) | ((raw == -1) & (coding == "sum"))).all(0)
    scale = np.where(indicator, 1, 2 * np.nanstd(raw, 0, ddof=1))
    x /= scale
    return x, centre, scale


def build_design(survey: Survey, config: ModelConfig) -> DesignMatrix:
    by_group, own_columns = _texts_by_group(survey.groups.index, config)
    shared = [*config.candidates, *config.degree_covariates, *itertools.chain(*by_group)]
    parsed = {text: parse_terms(text, survey) for text in dict.fromkeys([*shared, *itertools.chain(*own_columns)])}
    terms = list(dict.fromkeys(itertools.chain(*parsed.values())))
    sources = {name: _source(survey, name) for name in dict.fromkeys(f.column for term in terms for f in term)}
    columns, term_of, parts_of = _expanded(terms, sources, config.coding)

    constant = [name for name, values in columns.items() if len(np.unique(values[~np.isnan(values)])) < 2]
    notes = _source_notes(sources, constant, term_of)
    names = [name for name in columns if name not in constant]
    raw = np.array([columns[name] for name in names]).reshape(len(names), len(survey.ids)).T
    x, centre, scale = _standardised(raw, config.coding)

    def mask(texts: list[str]) -> np.ndarray:
        chosen = {term for text in texts for term in parsed[text]}
        return np.array([term_of[name] in chosen for name in names], bool)

    wanted = np.array(
        [mask(config.degree_covariates), *(mask(a + b) for a, b in zip(by_group, own_columns, strict=True))]
    )
    masks = _without_collinear(x.T @ x, wanted)
    if redundant := [name for name, lost in zip(names, (wanted & ~masks).any(0), strict=True) if lost]:
        notes.append(f"Left out where other covariates already determine them: {_in_terms(redundant, term_of)}.")
    kept = masks.any(0) | mask(config.candidates)
    kept_names = list(itertools.compress(names, kept))
    return DesignMatrix(
        names=kept_names,
        terms=[term_name(term_of[name]) for name in kept_names],
        parts=[parts_of[name] for name in kept_names],
        x=x[:, kept],
        centre=centre[kept],
        scale=scale[kept],
        degree_terms=masks[0, kept],
        group_terms=masks[1:, kept] if masks[1:].any() or (config.candidates and kept.any()) else None,
        cell_columns=~mask(shared)[kept],
        sources=sources,
        parsed=terms,
        coding=config.coding,
        fewest_rows=survey.fewest_rows,
        notes=notes,
        redundant={parts_of[name]: term_name(term_of[name]) for name in np.array(names, object)[wanted.any(0) & ~kept]},
    )


def _in_terms(names: Iterable[str], term_of: dict[str, Term]) -> str:
    """Columns by their terms, since a level's name could point to one respondent."""
    terms = {name: term_name(term_of[name]) for name in names}
    return listing(dict.fromkeys(term if term == name else f"part of {term}" for name, term in terms.items()))


def _without_collinear(gram: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Each mask less the columns that the earlier ones in it determine."""
    distinct, back = np.unique(masks, axis=0, return_inverse=True)
    for mask in distinct:
        left = gram.copy()
        for column in np.flatnonzero(mask):
            if left[column, column] < 1e-7 * gram[column, column]:
                mask[column] = False
            else:
                left -= np.outer(left[column], left[column]) / left[column, column]
    return distinct[back.ravel()]


def _source(survey: Survey, name: str) -> pd.Series:
    values = survey.covariate(name, "a covariate in model")
    if values.isna().all():
        raise InputError(f'The covariate "{name}" is empty for every respondent. Take it out of the model.')
    distinct = values.nunique()
    counter = values.dtype != "category" and distinct == len(values) > 30 and np.ptp(values) == distinct - 1
    if counter or name_key(name) == name_key(survey.config.id or "id"):
        raise InputError(f'The covariate "{name}" is an id: it only numbers the respondents. Take it out of the model.')
    return values


def _takes_all_levels(factor: Factor, term: Term, every: list[Term]) -> bool:
    """As in R: without `age` itself in the model, `sex:age` has a slope for each sex."""
    rest = set(term) - {factor}
    return bool(rest) and rest not in map(set, every)


def _term_columns(
    term: Term,
    every: list[Term],
    seen: dict[str, pd.Series],
    new: dict[str, pd.Series],
    coding: str,
    averages: dict[Part, float] | None = None,
) -> Columns:
    columns: Columns = {(): np.array(1.0)}
    for factor in term:
        whole = _takes_all_levels(factor, term, every)
        by_part = _factor_columns(factor, seen[factor.column], new[factor.column], coding, whole)
        if averages is not None:
            by_part = {part: np.where(np.isnan(values), averages[part], values) for part, values in by_part.items()}
        limits.require_within(
            len(columns) * len(by_part), limits.COVARIATE_COLUMNS, "covariate columns", term_name(term)
        )
        columns = {(*parts, part): x * y for parts, x in columns.items() for part, y in by_part.items()}
    return columns


def _factor_columns(
    factor: Factor, seen: pd.Series, new: pd.Series, coding: str, whole: bool
) -> dict[Part, np.ndarray]:
    if factor.function == "C" and seen.dtype != "category":
        numbers = pd.CategoricalDtype(np.unique(seen.dropna()))
        seen, new = seen.astype(numbers), new.astype(numbers)
    if seen.dtype == "category":
        if factor.function not in ("", "C"):
            advice = f"If it is a number, set `survey.covariates.{factor.column}.type: number`."
            raise InputError(f'The covariate "{factor}" needs numbers, and {factor.column} holds categories. {advice}')
        return _category_columns(factor, seen, new, coding, whole)
    values = new.to_numpy(float)
    if factor.function == "spline":
        curves = _natural_spline(seen, values, factor.size)
        return {Part(factor, f"{factor}[{number}]"): column for number, column in enumerate(curves, 1)}
    if factor.function == "poly":
        standard = (values - seen.mean()) / (seen.std() or 1)
        return {Part(factor, f"{factor}[{power}]"): standard**power for power in range(1, factor.size + 1)}
    with np.errstate(all="ignore"):
        result = TRANSFORMS[factor.function](values) if factor.function else values
    if (bad := ~np.isfinite(result) & ~np.isnan(values)).any():
        advice = f"Use log1p, or list the value under `survey.covariates.{factor.column}.missing_codes`."
        raise InputError(
            f'The covariate "{factor}" is not defined where {factor.column} is {values[bad][0]:g}. {advice}'
        )
    return {Part(factor, str(factor)): result}


def _category_columns(
    factor: Factor, seen: pd.Series, new: pd.Series, coding: str, whole: bool
) -> dict[Part, np.ndarray]:
    name = factor.column
    levels = list(seen.cat.categories)
    codes = new.cat.codes.to_numpy()
    if len(levels) > limits.CATEGORY_LEVELS or len(levels) > max(len(seen) / 2, 12):
        raise InputError(
            f'The covariate "{name}" has {len(levels):,} different values among {len(seen):,} respondents, like an id. '
            f"Take it out of the model, or merge values with `survey.covariates.{name}.recode`."
        )
    minus = (codes == 0) * float(coding == "sum" and not whole)
    return {
        Part(factor, f"{name}[{as_text(level)}]", level, whole): np.where(codes < 0, np.nan, (codes == code) - minus)
        for code, level in enumerate(levels)
        if code or whole
    }


def _natural_spline(seen: pd.Series, values: np.ndarray, size: int) -> np.ndarray:
    """Cubic between knots at quantiles, straight beyond them. Each column is the curve's height at one knot."""
    from scipy.interpolate import CubicSpline

    knots = np.unique(np.nanquantile(seen, np.linspace(0.02, 0.98, size + 1)))
    if len(knots) < 2:
        return values[None, :]
    curve = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    inside = np.clip(values, knots[0], knots[-1])
    return (curve(inside) + curve(inside, 1) * (values - inside)[:, None]).T
