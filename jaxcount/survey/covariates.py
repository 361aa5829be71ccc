"""Reading respondents' traits: each becomes numbers or categories."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import gammainc

from jaxcount.config.schema import CovariateConfig
from jaxcount.errors import InputError, nearest
from jaxcount.survey.misreads.values import CODES
from jaxcount.survey.sheet import Column, Sheet
from jaxcount.survey.text import as_text, folded, is_no_value, quoted, read_numbers, value_key, yaml_text

_CODES = sorted({8, 9, -1, -2, -7, -8, -9, *CODES, *(-code for code in CODES)})
_EXACT_FLOATS = 2**53


def recoded(column: Column, config: CovariateConfig) -> tuple[list[object], list[str]]:
    """Each distinct value after recodes and missing codes, and as it is shown. A missing one is shown as empty."""
    missing = {value_key(code) for code in config.missing_codes}
    recode = {value_key(old): new for old, new in config.recode.items()}
    raw, shown = list(column.values), column.shown()
    for index, value in enumerate(raw):
        keys = (value_key(value), value_key(shown[index])) if missing or recode else ()
        if replacements := [recode[key] for key in keys if key in recode]:
            raw[index], shown[index] = replacements[0], as_text(replacements[0])
        if missing.intersection(keys) or (not isinstance(raw[index], float) and is_no_value(shown[index])):
            raw[index], shown[index] = None, ""
    return raw, shown


def read_covariate(sheet: Sheet, position: int, config: CovariateConfig, name: str = "") -> pd.Series:
    """Floats, or categories with the reference level first. `name` is the column as the config spells it."""
    column = sheet.column(position)
    name = name or column.name
    raw, shown = recoded(column, config)
    given = np.array([text != "" for text in shown])
    labelled = np.array([value in column.labels for value in raw]) & given

    if config.type != "category" and config.reference is None:
        numbers = sheet.numbers(column, raw)
        words = given & (np.isnan(numbers) | (labelled & (config.type is None)))
        long_codes = config.type is None and (np.abs(numbers) >= _EXACT_FLOATS).any()
        if not words.any() and not long_codes:
            if config.type is None:
                _require_no_codes(sheet, column, numbers, config, name)
            return pd.Series(numbers[column.codes], name=column.name)
        if words.any() and (config.type == "number" or (given & ~words).sum() > max(6, words.sum())):
            word = shown[int(words.argmax())]
            number = next(iter(re.findall(r"\d+", word)), 0)
            advice = (
                f"This column is mostly numbers, and {quoted(word)} is not one. If it means no answer, add "
                f"{_line(name, 'missing_codes', [*config.missing_codes, word])}. If it stands for, say, {number}, add "
                f"{_line(name, 'recode', config.recode | {word: number})}. If the numbers are categories, add "
                f"{_line(name, 'type', 'category')}."
            )
            raise sheet.complain(column, [int(words.argmax())], advice)

    shown = _with_codes_apart(column, raw, shown) if column.labels else shown
    # Spellings that differ only in case or spacing are one level, under the commonest.
    spelling: dict[str, str] = {}
    for index in np.argsort(-column.times, kind="stable"):
        spelling.setdefault(value_key(shown[index]), shown[index])
    names = [spelling[value_key(text)] for text in shown]
    levels = list(filter(None, dict.fromkeys(names)))
    if not column.ordered:
        numeric = all(level.lstrip("-").isdigit() for level in levels)
        levels.sort(key=int if numeric else folded)
    if config.reference is not None:
        if (first := spelling.get(value_key(config.reference))) not in levels:
            advice = nearest(config.reference, levels)
            raise InputError(f'survey.covariates.{column.name}.reference: nobody is "{config.reference}". {advice}')
        levels.sort(key=lambda level: level != first)
    codes = pd.Index(levels).get_indexer(pd.Index(names))[column.codes]
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object)), name=column.name)


def _with_codes_apart(column: Column, raw: list[object], shown: list[str]) -> list[str]:
    """Codes that share a label are still different things: two districts may both be called Central."""
    labelled = [kept is value and value in column.labels for kept, value in zip(raw, column.values, strict=True)]
    times = Counter(value_key(text) for text, has_label in zip(shown, labelled, strict=True) if has_label)
    return [
        f"{text} ({as_text(value)})" if has_label and times[value_key(text)] > 1 else text
        for text, value, has_label in zip(shown, raw, labelled, strict=True)
    ]


def _is_code(value: float, times: int, rest: np.ndarray, rest_times: np.ndarray) -> bool:
    """A 999 or a −9 far from every other value is a refusal, and so is a pile of 99s beyond the other ages."""
    if value < 0:
        return rest.min() >= 0 and len(rest) > 2
    if value > 10 and 1800 < rest.min() <= rest.max() < 2200:  # among years
        return True
    if value <= rest.max() or (value < 10 and (rest % 1).any()):
        return False
    reach = max(value / 10, 2)
    due = (rest_times[rest >= value - reach].sum() + 0.5) / reach
    return (value > 10 and value > 1.7 * rest.max()) or bool(gammainc(times, 2 * due) < (1e-2 if value > 10 else 1e-4))


def likely_codes(column: Column, numbers: np.ndarray) -> list[int]:
    """Which of a column's distinct numbers look like codes for no answer."""
    given = ~np.isnan(numbers)
    suspect = np.isin(numbers, _CODES)
    for value in (8, 9, 66, 77, 88):  # also ordinary values, so they count among the rest for the larger codes
        suspect &= ~((numbers == value) & (numbers[given & ~suspect].max(initial=0) > value))
    rest = given & ~suspect
    return [
        int(at)
        for at in np.flatnonzero(suspect)
        if rest.any() and _is_code(numbers[at], column.times[at], numbers[rest], column.times[rest])
    ]


def _require_no_codes(sheet: Sheet, column: Column, numbers: np.ndarray, config: CovariateConfig, name: str) -> None:
    if likely := likely_codes(column, numbers):
        codes = [*config.missing_codes, *map(as_text, np.unique(numbers[likely]))]
        advice = (
            f"That looks like a code for no answer. If it is, add {_line(name, 'missing_codes', codes)}. "
            f"If it is a real value, add {_line(name, 'type', 'number')}."
        )
        raise sheet.complain(column, likely, advice)


def _line(name: str, key: str, value: object) -> str:
    if re.fullmatch(r"\w+", name):
        return f"`survey.covariates.{name}.{key}: {yaml_text(value)}`"
    return f"`survey.covariates: {yaml_text({name: {key: value}})}`"


def coarse_trait(sheet: Sheet, position: int) -> pd.Series | None:
    """A column that the config does not mention, in a form fit to check residuals against, if it has one.

    Numbers are cut down to ten ranks, and text with many values is dropped, so that phone numbers, coordinates and
    names never reach a run folder.
    """
    column = sheet.column(position)
    if len(column.values) > 13:
        first = sheet.cells[position].iloc[:200].dropna().unique().tolist()
        if np.isnan(read_numbers(first, False)[0]).mean() > 0.2:
            return None
        values = pd.Series(column.values).astype(str).str.replace(",", ".")
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
        if pd.Series(numbers[column.codes]).is_monotonic_increasing:
            return None
        times = pd.Series(column.times).groupby(numbers).sum()
        deciles = np.ceil(10 * (times.cumsum() - (times - 1) / 2) / times.sum())
        return pd.Series(deciles.reindex(numbers).to_numpy()[column.codes], name=column.name)
    trait = read_covariate(sheet, position, CovariateConfig(type="category"))
    return trait if 1 < len(trait.cat.categories) <= len(sheet) / 5 else None
