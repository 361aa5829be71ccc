"""Rows that sum up the respondents, wherever they stand."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxcount.model.answers import Answers
from jaxcount.survey.answers import ReadColumn, spread_out
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import folded

_TOTAL = r"(grand |column |sub[ -]?)?(totals?|totaal|totale|sum|suma|soma|somme|summe|gesamt)"
_LABEL = (
    rf"({_TOTAL}|mean|average|avg|promedio|moyenne|mittelwert|n|count|valid n|median|media|mode|min|max|m..im(um|o)|sd|"
    rf"std|st\w*\.? ?dev\w*|variance):?|{_TOTAL}\b.{{1,30}}|.{{1,30}} {_TOTAL}"
)
_ONLY_A_TOTAL = re.compile(r"\b((sub)?totals?|totaal|totale|(ins)?gesamt)\b|^sum:?$")  # Somme and Soma are places
_LABEL_COLUMNS = 3
_MOST_CANDIDATES = 2000
_LEAST_SUM = 10


def says_total(name: object) -> bool:
    """For a table of places or people, where a row's name is all there is to go by."""
    return bool(_ONLY_A_TOTAL.search(folded(name)))


def _labels(sheet: Sheet, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that say "Total" or the like; those that say it among ids; and those that alone say what they say."""
    labelled, among_ids, alone = np.zeros((3, len(sheet)), bool)
    for position in positions:
        cells = sheet.cells[position]
        rows = np.arange(len(sheet))
        if cells.dtype.kind in "fiub":
            continue
        if cells.dtype != "category":
            rows = np.flatnonzero(~cells.astype("str").str.isdecimal())
        elif not any(re.fullmatch(_LABEL, str(text).strip().lower()) for text in cells.cat.categories):
            continue
        if not len(rows):
            continue
        codes, texts = pd.factorize(cells.iloc[rows].astype("str"), use_na_sentinel=False)
        keys = pd.Series(texts).fillna("").str.strip().str.lower()
        if (says := keys.str.fullmatch(_LABEL).to_numpy()[codes]).any():
            labelled[rows[says]] = True
            alone[rows[says & (np.bincount(codes)[codes] == 1)]] = True
            others_lack_digits = ~keys.str.contains(r"\d").to_numpy()[codes] & ~says
            among_ids[rows[says]] |= others_lack_digits.sum() <= 5 and says.sum() < len(sheet) / 4
    return labelled, among_ids, alone


def summary_rows(sheet: Sheet, columns: Sequence[ReadColumn], answers: Answers, others: Sequence[int]) -> np.ndarray:
    """`others` are the positions of the columns that are not answers, with the id's first."""
    labelled, summary, alone = _labels(sheet, others[: _LABEL_COLUMNS + 1])
    summary = _sums(answers.low, answers, summary)
    numbers = answers.low
    if any(((read.numbers != read.low) & ~np.isnan(read.numbers)).any() for read in columns):
        # A spreadsheet adds up the codes too, and its means are no counts.
        numbers = spread_out(columns, [np.nan_to_num(read.numbers).clip(-1e15, 1e15) for read in columns])
        means = (numbers % 1 > 0).sum(1) > max(len(columns) / 2, 2)
        summary = _sums(numbers, answers, summary | (means & (means.mean() < 0.25)))
    if labelled.any():
        # Somme is also a district, and Max a name, so a label counts only if the row or its place bears it out.
        totals = numbers.sum(1)
        summary |= labelled & (totals > max(totals[~labelled].max(initial=0), _LEAST_SUM))
        while (beside := alone & ~summary & (np.roll(summary, 1) | np.roll(summary, -1))).any():
            summary |= beside
    return summary


def _sums(values: np.ndarray, answers: Answers, known: np.ndarray) -> np.ndarray:
    """The rows that hold the sums of a block beside them or of all the others, or their number."""
    summary = known.copy()
    totals = values.sum(1).astype(float)
    candidates = np.flatnonzero(totals >= max(_LEAST_SUM, 3 * np.median(totals[:: len(totals) // 1000 + 1])))
    candidates = candidates[np.argsort(-totals[candidates])[:_MOST_CANDIDATES]]
    given = answers.rows(candidates)
    candidates = candidates[(given.exact | ~given.answered).all(1)]
    if len(values) <= 5 or not len(candidates):
        return summary

    # A block's sum is a difference of running totals, which picks out the few rows worth comparing in full.
    running = np.concatenate([[0], np.cumsum(np.abs(totals))])
    starts = np.searchsorted(running, running[candidates] - totals[candidates]).clip(max=len(values))
    stops = np.searchsorted(running, running[candidates + 1] + totals[candidates]).clip(max=len(values))
    for row, start, stop in zip(candidates, starts, stops, strict=True):
        for first, last in ((start, row), (row + 1, stop)):
            if last - first >= 4 and running[last] - running[first] == totals[row] and (values[row] > 1).sum() > 2:
                summary[row] |= bool((values[first:last].sum(0, dtype=float) == values[row]).all())

    for row in candidates[:5]:
        counts = values[row]
        if len(values) >= 20 and len(counts) > 2 and counts.max() > len(values) / 2:
            short = answers.answered.sum(0) - counts  # the count leaves out the summaries themselves
            summary[row] |= np.ptp(short) == 0 and 0 < short[0] <= 6 + summary.sum()
    for row in candidates[:5]:
        rest = ~summary & (np.arange(len(values)) != row)
        if not summary[row] and totals[row] > totals[rest].sum() / 10:
            sums = values[rest].sum(0, dtype=float)
            nonzero = (values[row] > 0) | (sums > 0)
            summary[row] = (values[row] > 0).sum() > 1 and (values[row] == sums)[nonzero].mean() > 0.8
    return summary


def with_rows_real(read: ReadColumn, rows: np.ndarray) -> ReadColumn:
    """Rows that the config says are respondents raise no further question by their size."""
    counts = [*(read.coding.real_counts or ()), *read.low[read.column.codes[rows]].astype(int).tolist()]
    return read._replace(coding=read.coding.model_copy(update={"real_counts": counts}))


def labelled_among_ids(sheet: Sheet) -> np.ndarray:
    """The summaries that show before it is known which columns are the answers."""
    return _labels(sheet, range(min(_LABEL_COLUMNS, len(sheet.names))))[1]
