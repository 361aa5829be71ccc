"""The domains' populations and known sizes, from a table with a row for each."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxcount.config.schema import Domain, FileConfig
from jaxcount.errors import InputError
from jaxcount.survey import limits, rows
from jaxcount.survey.formats import read_sheet
from jaxcount.survey.misreads.summaries import says_total
from jaxcount.survey.text import value_key

_PLACE = "estimates.domains"


def _is_nation(populations: np.ndarray, nation: float | None) -> np.ndarray:
    """A total under any name, such as the country's. Being the others' sum is not enough, since 2 + 3 is 5."""
    adds_up = np.isclose(2 * populations, np.nansum(populations), rtol=0.01) & (np.sum(populations > 0) > 2)
    return adds_up & np.isclose(populations, nation or np.nan, rtol=0.2)


def read_domains(file: str, by: str, groups: pd.Index, nation: float | None) -> dict[str, Domain]:
    """Its columns are `by` or `domain`, then `population`, and any that is named after a group."""
    sheet = read_sheet(Path(file), FileConfig(), [by, "domain", "population"])
    name = sheet.find(by if sheet.matches(by) or not sheet.matches("domain") else "domain", _PLACE)
    population = sheet.find("population", _PLACE)
    sheet = rows.without_filler(sheet, [population])
    sheet = sheet.keep(~np.array([says_total(text) for text in sheet.text_per_row(name)], bool))
    rows.require_any(sheet)
    limits.require_within(len(sheet), limits.DOMAINS, "domains", sheet.source)
    sized = [group for group in groups if sheet.matches(group)]
    positions = [population, *(sheet.find(group, _PLACE) for group in sized)]
    numbers = np.column_stack([sheet.number_per_row(position, whole=True) for position in positions])
    domains, seen, is_nation = {}, set(), _is_nation(numbers[:, 0], nation)
    for row, (text, (people, *sizes)) in enumerate(zip(sheet.text_per_row(name), numbers.tolist(), strict=True)):
        if is_nation[row] or np.isnan(numbers[row]).all():  # a row with no number may be a footnote
            continue
        if not text or value_key(text) in seen:
            problem = (
                f'"{text}" is listed twice. Keep one row: with waves, the last one\'s.'
                if text
                else "the name is blank. Fill it in."
            )
            raise InputError(f"{sheet.place(row, sheet.names[name])}: {problem}")
        for column in np.flatnonzero(numbers[row] <= 0):
            advice = "Correct it, or leave the cell empty."
            raise InputError(f"{sheet.place(row, sheet.names[positions[column]])}: it should be above 0. {advice}")
        seen.add(value_key(text))
        known = {group: size for group, size in zip(sized, sizes, strict=True) if size > 0}
        domains[text] = Domain(population=people if people > 0 else None, known_sizes=known)
    return domains
