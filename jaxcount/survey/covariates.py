"""Reading respondents' traits: each becomes numbers or categories."""

import numpy as np
import pandas as pd

from jaxcount.config.schema import CovariateConfig
from jaxcount.errors import InputError, nearest
from jaxcount.survey.sheet import Column, Sheet
from jaxcount.survey.text import as_text, folded, is_no_value, read_numbers, value_key

_CODES = (-999, -888, -99, -88, -9, -8, 98, 99, 888, 997, 998, 999, 9998, 9999, 99999, 999999)


def read_covariate(sheet: Sheet, position: int, config: CovariateConfig) -> pd.Series:
    """Floats, or categories with the reference level first."""
    column = sheet.column(position)
    missing = {value_key(code) for code in config.missing_codes}
    recode = {value_key(old): new for old, new in config.recode.items()}
    raw, shown = list(column.values), column.shown()
    for index, value in enumerate(raw):
        keys = (value_key(value), value_key(shown[index])) if missing or recode else ()
        if replacements := [recode[key] for key in keys if key in recode]:
            raw[index], shown[index] = replacements[0], as_text(replacements[0])
        if missing.intersection(keys) or (not isinstance(raw[index], float) and is_no_value(shown[index])):
            raw[index], shown[index] = None, ""
    given = np.array([text != "" for text in shown])
    labelled = np.array([value in column.labels for value in raw]) & given

    if config.type != "category" and config.reference is None:
        numbers = sheet.numbers(column, raw)
        words = given & (np.isnan(numbers) | (labelled & (config.type is None)))
        if not words.any():
            if config.type is None:
                _require_no_codes(sheet, column, numbers)
            return pd.Series(numbers[column.codes], name=column.name)
        if config.type == "number" or (given & ~words).sum() > max(6, words.sum()):
            word = shown[int(words.argmax())]
            advice = (
                f'This column is mostly numbers, and "{word}" is not one. Under `survey.covariates.{column.name}`, add '
                f'`recode: {{"{word}": NUMBER}}`, `missing_codes: ["{word}"]` or `type: category`.'
            )
            raise sheet.complain(column, [int(words.argmax())], advice)

    # Spellings that differ only in case or spacing are one level, under the commonest.
    spelling: dict[str, str] = {}
    for index in np.argsort(-column.times, kind="stable"):
        spelling.setdefault(value_key(shown[index]), shown[index])
    names = [spelling[value_key(text)] for text in shown]
    levels = [name for name in dict.fromkeys(names) if name]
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


def _require_no_codes(sheet: Sheet, column: Column, numbers: np.ndarray) -> None:
    """A 999 or a −9 that stands far from every other value is a refusal, and not an age."""
    suspect = np.isin(numbers, _CODES)
    rest = numbers[~suspect & ~np.isnan(numbers)]
    if (
        len(rest)
        and (
            far := suspect & ((numbers > 1.7 * rest.max()) | ((numbers < 0) & (rest.min() >= 0) & (len(rest) > 2)))
        ).any()
    ):
        codes = [int(code) for code in np.unique(numbers[far])]
        advice = (
            f"That looks like a code for no answer. Under `survey.covariates.{column.name}`, add "
            f"`missing_codes: {codes}`, "
            "or `type: number` if it is a real value."
        )
        raise sheet.complain(column, np.flatnonzero(far), advice)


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
        numbers = pd.Series(pd.to_numeric(values, errors="coerce").to_numpy(float)[column.codes], name=column.name)
        return None if numbers.is_monotonic_increasing else np.ceil(10 * numbers.rank(pct=True))
    trait = read_covariate(sheet, position, CovariateConfig(type="category"))
    return trait if 1 < len(trait.cat.categories) <= len(sheet) / 5 else None
