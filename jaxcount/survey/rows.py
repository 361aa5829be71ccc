"""Which rows of a sheet are respondents, and who they are."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxcount.config.schema import SurveyConfig
from jaxcount.errors import InputError, listing, nearest
from jaxcount.survey import limits
from jaxcount.survey.answers import parse_answer
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, folded, name_key, value_key, yaml_text

_WAVE = re.compile(r"wave|round|year|time|visit|^ola$|vague|welle")


def stripped(sheet: Sheet, position: int, rows: np.ndarray | slice = slice(None)) -> pd.Series:
    """A column, or some rows of it, as text; fast even when every value differs."""
    cells = sheet.cells[position].iloc[rows]
    if sheet.typed:
        return pd.Series(replace(sheet, cells=cells.to_frame()).text_per_row(position), dtype="str")
    return cells.astype("str").fillna("").str.strip().reset_index(drop=True)


def _rows_saying(sheet: Sheet, texts: dict[int, str]) -> np.ndarray:
    """The rows that hold these texts at these positions."""
    rows = np.arange(len(sheet))
    for position, text in texts.items():
        if len(rows) > 1000:  # by distinct value, while there are many rows
            column = sheet.column(position)
            rows = rows[np.array([as_text(value) == text for value in column.values])[column.codes[rows]]]
        elif len(rows):
            rows = rows[stripped(sheet, position, rows) == text]
    return rows


def without_filler(sheet: Sheet, answer_columns: Sequence[int], blanks_answer: bool = False) -> Sheet:
    """Drop blank rows, lines of notes under or between the rows, and repeats of the header."""
    repeats = _rows_saying(sheet, {position: sheet.names[position] for position in answer_columns or [0]})
    rows = _rows_saying(sheet, dict.fromkeys(reversed(range(1, len(sheet.names))), ""))
    first = stripped(sheet, 0, rows)
    remark = first.str.contains(r"^#|^\W{3,}$|[^\W\d]{3}.*[ :].*[^\W\d]{3}|^[^\W\d]+:") & (len(sheet.names) > 2)
    keep = np.ones(len(sheet), bool)
    keep[repeats] = keep[rows[(first == "") | remark]] = False
    if blanks_answer and keep.any():
        blank = rows[first == ""]
        keep[blank if sheet.from_table else blank[blank < np.flatnonzero(keep)[-1]]] = True
    return sheet.keep(keep)


def require_any(sheet: Sheet) -> None:
    if not len(sheet):
        raise InputError(f"{sheet.source}: there is a header but no row of answers. Check the file.")


def without_question_rows(sheet: Sheet, answer_columns: Sequence[int]) -> Sheet:
    """Web survey tools put the questions' texts, and their own codes, in rows under the header."""

    def is_heading(position: int, row: int) -> bool:
        cell = sheet.cells[position].iloc[row]
        worded = isinstance(cell, str) and re.search(r"[^\W\d]{3}", cell) and parse_answer(cell) is None
        return bool(worded and (sheet.cells[position] == cell).sum() == 1)

    def filled(row: int) -> list[int]:
        return [position for position in answer_columns[:50] if as_text(sheet.cells[position].iloc[row])]

    count = 0
    while count < min(3, len(sheet) - 5) and len(own := filled(count)) > 1:
        if sum(is_heading(position, count) for position in own) <= 0.8 * len(own):
            break
        count += 1
    if not count:
        return sheet
    titles = {
        position: " ".join(text.split()) for position, cell in sheet.cells.iloc[0].items() if (text := as_text(cell))
    }
    return replace(sheet.keep(np.arange(len(sheet)) >= count), titles=titles | sheet.titles)


def wave_column(sheet: Sheet, ids: np.ndarray) -> int | None:
    """The column, named like a wave, whose few values tell apart the rows of each repeated id, if there is one."""
    who = pd.factorize(ids)[0]
    some = np.flatnonzero(np.isin(who, who[pd.Series(who).duplicated()][:100]))
    for position in (position for position, name in enumerate(sheet.names) if _WAVE.search(folded(name))):
        values = stripped(sheet, position, some)
        apart = not pd.MultiIndex.from_arrays([who[some], values]).has_duplicates
        if apart and (values != "").all() and values.nunique() <= 12:
            return position
    return None


def filtered(sheet: Sheet, config: SurveyConfig) -> Sheet:
    for name, wanted in config.where.items():
        column = sheet.column(sheet.find(name, "survey.where"))
        keep = np.zeros(len(column.values), bool)
        for value in wanted:
            by_label, by_code = (
                np.array([value_key(x) == value_key(value) for x in own]) for own in (column.shown(), column.values)
            )
            if not (by_label | by_code).any():
                advice = nearest(value, filter(None, column.shown()))
                raise InputError(f'{sheet.source}: no row has {name} "{value}" (survey.where). {advice}')
            keep |= by_label if by_label.any() else by_code
        sheet = sheet.keep(keep[column.codes])
    return sheet


def identify(sheet: Sheet, config: SurveyConfig) -> tuple[Sheet, np.ndarray]:
    """The rows that are not excluded, and their ids."""
    if config.id is None:
        ids = pd.Series(np.arange(1, len(sheet) + 1)).astype("str")
    else:
        ids = stripped(sheet, sheet.find(config.id, "survey.id"))
    keep = np.ones(len(ids), bool)
    for excluded in config.exclude:
        # YAML reads 007 as 7.
        found = ids == excluded if (ids == excluded).any() else ids.str.lstrip("0") == excluded
        if not found.any():
            raise InputError(f'{sheet.source}: nobody has the id "{excluded}" (survey.exclude). Take it off the list.')
        keep &= ~found.to_numpy()
    return sheet.keep(keep), ids.to_numpy(object)[keep]


def require_distinct(
    sheet: Sheet, ids: np.ndarray, name: str | None, wave: pd.Categorical | None = None, of_survey: bool = True
) -> None:
    if name is None:
        return
    optional = ", or remove survey.id" * of_survey
    if (blank := ids == "").any():
        raise InputError(f"{sheet.place(int(blank.argmax()), name)}: the id is blank. Fill it in{optional}.")
    keys = ids if wave is None else pd.factorize(ids)[0] * len(wave.categories) + wave.codes
    if len(set(keys)) < len(keys):
        row = int(pd.Series(keys).duplicated().argmax())
        first = sheet.cells.index[int((keys == keys[row]).argmax())]
        advice = "Give each respondent one row, or set survey.long if each row is one answer."
        if not of_survey:
            advice = "Keep one row."
        elif wave is not None:
            advice = f'Both are of wave "{wave[row]}". Give each respondent one row in each wave.'
        elif (column := wave_column(sheet, ids)) is not None:
            choice = {sheet.names[column]: next(filter(None, sheet.column(column).shown()))}
            advice = (
                f"To keep one of each respondent's rows, add, say, `survey.where: {yaml_text(choice)}`. To measure "
                f"change, add `survey.wave: {yaml_text(sheet.names[column])}`."
            )
        raise InputError(f'{sheet.place(row, name)}: the id "{ids[row]}" is repeated from row {first}. {advice}')


def widened(sheet: Sheet, config: SurveyConfig, wanted: Sequence[str]) -> Sheet:
    """From a row per answer to a row per respondent. Other columns are kept if each respondent has one value."""
    assert config.long is not None
    if config.id is None:
        raise InputError("survey.long needs survey.id, to tell whose answer each row is.")
    group = sheet.find(config.long.group, "survey.long.group")
    answer = sheet.find(config.long.answer, "survey.long.answer")
    who, people = pd.factorize(stripped(sheet, sheet.find(config.id, "survey.id")))
    if config.wave:  # a respondent gets a row for each wave
        wave = pd.factorize(stripped(sheet, sheet.find(config.wave, "survey.wave")).map(value_key))[0]
        who, pairs = pd.factorize(wave * len(people) + who)
        people = people[pairs % len(people)]
    asked = sheet.column(group)
    keys = {name_key(name): index for index, name in enumerate(wanted)}
    which = np.array(
        [
            keys.get(name_key(text), keys.get(name_key(value), -1))
            for value, text in zip(asked.values, asked.shown(), strict=True)
        ]
    )[asked.codes]
    if absent := [name for index, name in enumerate(wanted) if index not in set(np.unique(which))]:
        advice = nearest(absent[0], filter(None, asked.shown()))
        raise InputError(f'{sheet.source}, column "{asked.name}": no row is about {listing(absent)}. {advice}')
    limits.require_table_within(len(people), len(wanted), sheet.source)
    used = np.flatnonzero(which >= 0)
    if (repeated := pd.Series(who[used] * len(wanted) + which[used]).duplicated().to_numpy()).any():
        row = used[repeated.argmax()]
        raise InputError(
            f'{sheet.place(row)}: "{people[who[row]]}" answers about {wanted[which[row]]} twice. Keep one.'
        )

    first = np.unique(who, return_index=True)[1]
    columns = []
    names: list[str] = []
    labels = {}

    def add(name: str, position: int, codes: np.ndarray) -> None:
        values = pd.Series(sheet.column(position).values, dtype=object)
        if position in sheet.labels:
            labels[len(names)] = sheet.labels[position]
        names.append(name)
        columns.append(values.to_numpy()[codes])

    for position, name in enumerate(sheet.names):
        if position not in (group, answer):
            column = sheet.column(position)
            filled = np.flatnonzero(np.array([as_text(value) != "" for value in column.values])[column.codes])
            codes = np.full(len(people), -1)
            codes[who[filled]] = column.codes[filled]
            if (codes[who[filled]] == column.codes[filled]).all():
                add(name, position, codes)
    table = np.full((len(wanted), len(people)), -1)
    table[which[used], who[used]] = sheet.column(answer).codes[used]
    for name, codes in zip(wanted, table, strict=True):
        add(name, answer, codes)
    cells = pd.DataFrame(dict(enumerate(columns)), sheet.cells.index[first], dtype=object)
    return Sheet(f"{sheet.source} (by each respondent's first row)", names, cells, labels, sheet.decimal_comma)
