"""From covariate terms such as `sex:age` or `log(income)` to centred columns. Terms are parsed, never evaluated."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.config.schema import ModelConfig
from jaxcount.errors import InputError, counted, listing, nearest
from jaxcount.survey import limits
from jaxcount.survey.groups import group_position
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import as_text, name_key, value_key

_TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "square": np.square,
}
_SPLINES = ("spline", "bs", "ns", "cr")
_CALL = re.compile(r"(\w+)\(\s*(.+?)\s*(?:,\s*(?:(?:df|degree)\s*=\s*)?(\d+)\s*)?\)")
Columns = dict[str, np.ndarray]


class Factor(NamedTuple):
    """One column of the survey, and how it enters a term."""

    column: str
    function: str = ""
    size: int = 0

    def __str__(self) -> str:
        if not self.function or self.function == "C":
            return self.column
        return f"{self.function}({self.column}{f', {self.size}' if self.size else ''})"


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Design:
    """The covariate columns of a model, and which of them each part of it uses."""

    names: list[str]
    terms: list[str]  # of each column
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

    def encode(self, values: Mapping[str, object] | pd.DataFrame) -> np.ndarray:
        """Rows like those of `x` for new respondents. A trait that is left out takes its average."""
        frame = values if isinstance(values, pd.DataFrame) else pd.DataFrame([values])
        if not isinstance(values, pd.DataFrame) and (unknown := [name for name in values if name not in self.sources]):
            raise InputError(f'"{unknown[0]}" is not a covariate of this model. {nearest(unknown[0], self.sources)}')
        new = {name: _like(seen, frame.get(name), len(frame)) for name, seen in self.sources.items()}
        columns: Columns = {}
        for term in self.parsed:
            columns |= _term_columns(term, self.parsed, self.sources, new, self.coding, fill=True)
        raw = np.array([columns[name] for name in self.names]).reshape(len(self.names), len(frame)).T
        return (raw - self.centre) / self.scale


def build_design(survey: Survey, config: ModelConfig) -> Design:
    groups = survey.groups.index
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

    shared = [*config.candidates, *config.degree_covariates, *itertools.chain(*by_group)]
    parsed = {text: _parse(text, survey) for text in dict.fromkeys([*shared, *itertools.chain(*own_columns)])}
    terms = list(dict.fromkeys(itertools.chain(*parsed.values())))
    sources = {name: _source(survey, name) for name in dict.fromkeys(f.column for term in terms for f in term)}
    columns: Columns = {}
    term_of: dict[str, Term] = {}
    for term in terms:
        made = _term_columns(term, terms, sources, sources, config.coding)
        columns, term_of = columns | made, term_of | dict.fromkeys(made, term)
        limits.require_within(len(columns), limits.COVARIATE_COLUMNS, "covariate columns", "model")

    notes = [
        f"{counted(gaps, 'respondent')} had no {name}; the average stands in for it."
        for name, values in sources.items()
        if (gaps := int(values.isna().sum()))
    ]
    if constant := [name for name, values in columns.items() if len(np.unique(values[~np.isnan(values)])) < 2]:
        notes.append(f"Left out, being the same for everyone: {listing(constant)}.")
    if single := [name for name, values in sources.items() if values.dtype == "category" and values.nunique() < 2]:
        notes.append(f"Left out, being the same for everyone: {listing(single)}.")
    names = [name for name in columns if name not in constant]
    raw = np.array([columns[name] for name in names]).reshape(len(names), len(survey.ids)).T
    centre = np.nanmean(raw, 0)
    x = np.nan_to_num(raw - centre)
    indicator = (np.isnan(raw) | (raw == 0) | (raw == 1) | ((raw == -1) & (config.coding == "sum"))).all(0)
    scale = np.where(indicator, 1, 2 * np.nanstd(raw, 0, ddof=1))
    x /= scale

    def mask(texts: list[str]) -> np.ndarray:
        chosen = {term for text in texts for term in parsed[text]}
        return np.array([term_of[name] in chosen for name in names], bool)

    wanted = np.array(
        [mask(config.degree_covariates), *(mask(a + b) for a, b in zip(by_group, own_columns, strict=True))]
    )
    masks = _without_collinear(x.T @ x, wanted)
    if redundant := [name for name, lost in zip(names, (wanted & ~masks).any(0), strict=True) if lost]:
        notes.append(f"Left out where other covariates already determine them: {listing(redundant)}.")
    kept = masks.any(0) | mask(config.candidates)
    return Design(
        names=[name for name, keep in zip(names, kept, strict=True) if keep],
        terms=[term_name(term_of[name]) for name, keep in zip(names, kept, strict=True) if keep],
        x=x[:, kept],
        centre=centre[kept],
        scale=scale[kept],
        degree_terms=masks[0, kept],
        group_terms=masks[1:, kept] if masks[1:].any() or (config.candidates and kept.any()) else None,
        cell_columns=~mask(shared)[kept],
        sources=sources,
        parsed=terms,
        coding=config.coding,
        notes=notes,
    )


def term_name(term: Term) -> str:
    """Text that parses back to the term."""
    return ":".join(f"C({factor.column})" if factor.function == "C" else str(factor) for factor in term)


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


def _parse(text: str, survey: Survey) -> list[Term]:
    """`a*b` is a, b and a:b."""
    if survey.has_column(text):
        return [(Factor(text),)]
    parts = [tuple(_factor(word.strip(), survey) for word in part.split(":")) for part in text.split("*")]
    limits.require_within(sum(map(len, parts)), 4, "columns in one term", f'the covariate "{text}"')
    choices = (choice for size in range(len(parts)) for choice in itertools.combinations(parts, size + 1))
    return [tuple(itertools.chain(*choice)) for choice in choices]


def _factor(text: str, survey: Survey) -> Factor:
    if survey.has_column(text) or not re.search(r"[()+^]|^$", text):
        return Factor(text)
    call = _CALL.fullmatch(text)
    if call is None or call[1] not in (*_TRANSFORMS, *_SPLINES, "poly", "C") or not 1 <= int(call[3] or 1) <= 12:
        raise InputError(
            f'The covariate "{text[:60]}" is neither a column nor a term. Terms are a:b, a*b, C(a), poly(a, 2), '
            f"spline(a, 4) with up to 12 columns, and {listing(_TRANSFORMS)} of a column."
        )
    if call[1] in _SPLINES:
        return Factor(call[2], "spline", int(call[3] or 3))
    return Factor(call[2], call[1], int(call[3] or 2) if call[1] == "poly" else 0)


def _source(survey: Survey, name: str) -> pd.Series:
    values = survey.covariate(name, "a covariate in model")
    if values.isna().all():
        raise InputError(f'The covariate "{name}" is empty for every respondent. Take it out of the model.')
    distinct = values.nunique()
    counter = values.dtype != "category" and distinct == len(values) > 30 and np.ptp(values) == distinct - 1
    if counter or name_key(name) == name_key(survey.config.id or "id"):
        raise InputError(f'The covariate "{name}" is an id: it only numbers the respondents. Take it out of the model.')
    return values


def _like(seen: pd.Series, given: pd.Series | None, count: int) -> pd.Series:
    """New values of a covariate, typed like the survey's own."""
    given = pd.Series([None] * count) if given is None else given
    if seen.dtype != "category":
        values = pd.to_numeric(given, errors="coerce").astype(float)
    else:
        levels = {value_key(level): level for level in seen.cat.categories}
        values = given.astype(object).map(lambda value: levels.get(value_key(value))).astype(seen.dtype)
    if (lost := values.isna() & given.notna()).any():
        advice = nearest(given[lost].iloc[0], seen.cat.categories) if seen.dtype == "category" else "Give a number."
        raise InputError(f'No respondent has {seen.name} "{given[lost].iloc[0]}". {advice}')
    return values


def _term_columns(
    term: Term,
    every: list[Term],
    seen: dict[str, pd.Series],
    new: dict[str, pd.Series],
    coding: str,
    fill: bool = False,
) -> Columns:
    columns: Columns = {"": np.array(1.0)}
    for factor in term:
        # As in R: without `age` itself in the model, `sex:age` has a slope for each sex.
        rest = set(term) - {factor}
        all_levels = bool(rest) and rest not in map(set, every)
        own = _factor_columns(factor, seen[factor.column], new[factor.column], coding, all_levels)
        if fill:
            usual = _factor_columns(factor, seen[factor.column], seen[factor.column], coding, all_levels)
            own = {name: np.where(np.isnan(values), np.nanmean(usual[name]), values) for name, values in own.items()}
        limits.require_within(len(columns) * len(own), limits.COVARIATE_COLUMNS, "covariate columns", term_name(term))
        columns = {f"{a}:{b}" if a else b: x * y for a, x in columns.items() for b, y in own.items()}
    return columns


def _factor_columns(factor: Factor, seen: pd.Series, new: pd.Series, coding: str, all_levels: bool) -> Columns:
    if factor.function == "C" and seen.dtype != "category":
        numbers = pd.CategoricalDtype(np.unique(seen.dropna()))
        seen, new = (x.astype(numbers).cat.rename_categories(as_text) for x in (seen, new))
    if seen.dtype == "category":
        if factor.function not in ("", "C"):
            advice = f"If it is a number, set `survey.covariates.{factor.column}.type: number`."
            raise InputError(f'The covariate "{factor}" needs numbers, and {factor.column} holds categories. {advice}')
        return _category_columns(factor.column, seen, new, coding, all_levels)
    values = new.to_numpy(float)
    if factor.function == "spline":
        return {f"{factor}[{i + 1}]": column for i, column in enumerate(_natural_spline(seen, values, factor.size))}
    if factor.function == "poly":
        standard = (values - seen.mean()) / (seen.std() or 1)
        return {f"{factor}[{power}]": standard**power for power in range(1, factor.size + 1)}
    with np.errstate(all="ignore"):
        result = _TRANSFORMS[factor.function](values) if factor.function else values
    if (bad := ~np.isfinite(result) & ~np.isnan(values)).any():
        advice = f"Use log1p, or list the value under `survey.covariates.{factor.column}.missing_codes`."
        raise InputError(
            f'The covariate "{factor}" is not defined where {factor.column} is {values[bad][0]:g}. {advice}'
        )
    return {str(factor): result}


def _category_columns(name: str, seen: pd.Series, new: pd.Series, coding: str, all_levels: bool) -> Columns:
    levels, codes = list(seen.cat.categories), new.cat.codes.to_numpy()
    if len(levels) > limits.CATEGORY_LEVELS or len(levels) > max(len(seen) / 2, 12):
        raise InputError(
            f'The covariate "{name}" has {len(levels):,} different values among {len(seen):,} respondents, like an id. '
            f"Take it out of the model, or merge values with `survey.covariates.{name}.recode`."
        )
    minus = (codes == 0) * float(coding == "sum" and not all_levels)
    return {
        f"{name}[{level}]": np.where(codes < 0, np.nan, (codes == code) - minus)
        for code, level in enumerate(levels)
        if code or all_levels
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
