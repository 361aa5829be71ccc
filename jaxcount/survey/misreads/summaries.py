"""Rows that sum up the respondents, wherever they stand."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxcount.model.answers import Answers
from jaxcount.survey.answers import ReadColumn
from jaxcount.survey.sheet import Sheet

_TOTAL = r"(grand |column |sub[ -]?)?(totals?|totaal|totale|sum|suma|soma|somme|summe|gesamt)"
_SURE = rf"({_TOTAL}|mean|average|avg|promedio|moyenne|mittelwert):?|{_TOTAL}\b.{{1,30}}|.{{1,30}} {_TOTAL}"
# These are also names and categories, so they count only beside a sure one or among numbers.
_LIKELY = r"(n|count|valid n|median|media|mode|min|max|m..imum|sd|std|st\w*\.? ?dev\w*|variance):?"
_EITHER = f"{_SURE}|{_LIKELY}"
_LABEL_COLUMNS, _MOST_CANDIDATES, _LEAST_SUM = 3, 2000, 10


def labelled_summaries(sheet: Sheet, answer_columns: Sequence[int], id_column: Sequence[int]) -> np.ndarray:
    """The rows in which a leading cell says "Total" or the like, as few others in its column do."""
    sure, likely = np.zeros((2, len(sheet)), bool)
    others = [position for position in range(len(sheet.names)) if position not in answer_columns]
    for position in dict.fromkeys([*others[:_LABEL_COLUMNS], *id_column]):
        cells = sheet.cells[position]
        if cells.dtype.kind in "fiub":
            continue
        if cells.dtype == "category" and not any(
            re.fullmatch(_EITHER, str(own).strip().lower()) for own in cells.cat.categories
        ):
            continue
        rows = (
            np.arange(len(sheet)) if cells.dtype == "category" else np.flatnonzero(~cells.astype("str").str.isdecimal())
        )
        if not len(rows):
            continue
        codes, texts = pd.factorize(cells.iloc[rows], use_na_sentinel=False)
        keys = pd.Series(texts).astype("str").fillna("").str.strip().str.lower()
        if not keys.str.fullmatch(_EITHER).any():
            continue
        own, maybe, worded = (keys.str.fullmatch(form).to_numpy()[codes] for form in (_SURE, _LIKELY, r"\D*[a-z]\D*"))
        if own.sum() <= max(3, len(sheet) / 10):
            sure[rows[own]] = True
        blank = (keys == "").to_numpy()[codes].sum()
        if (own | maybe)[worded].all() and worded.sum() + blank < len(sheet) / 4:  # the rest are numbers, or ids
            sure[rows[maybe]] = True
        elif len(set(codes[maybe])) == maybe.sum():
            likely[rows[maybe]] = True
    for _ in range(likely.sum()):
        sure |= likely & (np.roll(sure, 1) | np.roll(sure, -1))
    return sure


def summed_rows(answers: Answers) -> np.ndarray:
    """The rows that hold the sums of all the others or of a block beside them, or the numbers who answered."""
    low, found = answers.low, np.zeros(len(answers.low), bool)
    totals = low.sum(1).astype(float)
    candidates = np.flatnonzero(totals >= max(_LEAST_SUM, 3 * np.median(totals[:: len(totals) // 1000 + 1])))
    candidates = np.sort(candidates[np.argsort(-totals[candidates])[:_MOST_CANDIDATES]])
    candidates = candidates[(answers.rows(candidates).exact | ~answers.rows(candidates).answered).all(1)]
    if len(low) <= 5 or not len(candidates):
        return found

    def matches(row: int, sums: np.ndarray) -> bool:
        positive = low[row] > 0
        return positive.sum() > 1 and (low[row] == sums)[positive | (sums > 0)].mean() > 0.8

    # A block's sum is a difference of running totals, which picks out the few rows worth comparing in full.
    running = np.concatenate([[0], np.cumsum(totals)])
    starts = np.searchsorted(running, running[candidates] - totals[candidates]).clip(max=len(low))
    stops = np.searchsorted(running, running[candidates + 1] + totals[candidates]).clip(max=len(low))
    for row, start, stop in zip(candidates, starts, stops, strict=True):
        for first, last in ((start, row), (row + 1, stop)):
            if last - first >= 4 and running[last] - running[first] == totals[row] and (low[row] > 1).sum() > 2:
                found[row] |= bool((low[first:last].sum(0, dtype=float) == low[row]).all())
    largest = candidates[np.argsort(-totals[candidates])[:5]]
    asked = answers.answered.sum(0) if low[largest].max() > len(low) / 2 else 0
    for row in largest:
        # The count of answers leaves out this row, and perhaps a few other summaries.
        short = asked - low[row]
        found[row] |= len(low) >= 20 and len(short) > 2 and np.ptp(short) == 0 and 0 < short[0] <= 6 + found.sum()
    for row in largest[~found[largest]]:
        if totals[row] > totals[~found].sum() / 10:
            found[row] = matches(row, low[~found].sum(0, dtype=float) - low[row])
    return found


def with_rows_real(read: ReadColumn, rows: np.ndarray) -> ReadColumn:
    """Rows that the config says are respondents raise no further question by their size."""
    counts = [*(read.coding.real_counts or ()), *read.low[read.column.codes[rows]].astype(int).tolist()]
    return read._replace(coding=read.coding.model_copy(update={"real_counts": counts}))
