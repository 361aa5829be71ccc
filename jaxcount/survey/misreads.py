"""Answers that are valid counts but probably mean something else. Each stops the run until the config settles it."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxcount.errors import InputError, counted, listing
from jaxcount.model.answers import Answers
from jaxcount.survey.answers import ReadColumn
from jaxcount.survey.sheet import Sheet

_USUAL_CODES = {98, 99, 998, 999, 9998, 9999, 99998, 99999, 999998, 999999}
_CODES = _USUAL_CODES | {66, 77, 88, 96, 97, 555, 666, 777, 888, *range(990, 998), 7777, 8888, 9996, 9997, 88888}
_DATE_SERIALS = range(36_000, 50_000)  # how spreadsheets store the days of this century
# A block of zeros is suspect if at least this many positive answers were due in it, in each of several groups.
_DUE, _SHORTEST_BLOCK = 20, 20


def check_values(sheet: Sheet, columns: Sequence[ReadColumn]) -> list[str]:
    """Stop at missing codes, category codes and dates that pose as counts. Returns notes on lesser oddities."""
    tallies = [read.tally() for read in columns]
    overall: Counter[int] = sum(map(Counter, tallies), Counter())
    for read, tally in zip(columns, tallies, strict=True):
        for value in sorted(set(tally) - set(read.coding.real_counts or ())):
            odd_pile = value >= 30 and value % 5 and tally[value] >= 5 and _near(tally, value) == tally[value]
            if (value in _CODES or odd_pile) and value != read.coding.top_code:
                alone = not _near(tally, value)
                if odd_pile or _piled(tally, value) or (alone and overall[value] > 2 and _piled(overall, value)):
                    raise _pile_error(sheet, read, value, sorted(_CODES & set(overall) | {value}))
            if value in _DATE_SERIALS and not any(1000 <= other < _DATE_SERIALS[0] for other in tally):
                advice = (
                    "That is how Excel stores a date, and it turns a typed 2-5 into one. Say which it is: "
                    f"`survey.answer_codes: {{{value}: 2-5}}` or `survey.real_counts: [{value}]`."
                )
                raise sheet.complain(read.column, np.flatnonzero(read.low == value), advice)
        _require_counts(sheet, read, tally)
    _require_more_than_yes_or_no(sheet, columns, tallies)
    return list(_oddities(columns, tallies, overall))


def likely_codes(tally: dict[int, int]) -> list[int]:
    return [value for value in sorted(tally) if value in _CODES and _piled(tally, value)]


def _near(tally: dict[int, int], value: int) -> int:
    return sum(times for other, times in tally.items() if 0.6 * value <= other <= 1.6 * value and other not in _CODES)


def _piled(tally: dict[int, int], value: int) -> bool:
    """Real counts heap on round numbers, so a real 99 is rarer than its neighbours together."""
    times, near = tally[value], _near(tally, value)
    if value in _USUAL_CODES and not near:
        times = sum(tally.get(code, 0) for code in _USUAL_CODES if abs(code - value) < 2)
        return times >= 2
    return times >= 3 and times > (near if times < 8 else near / 4)


def _pile_error(sheet: Sheet, read: ReadColumn, value: int, present: list[int]) -> InputError:
    codes = [code for code in present if code == value or code in _USUAL_CODES]
    advice = (
        'A pile of these, far from the other answers, usually stands for a refusal or "don\'t know". Say which it '
        f"is: `survey.missing_codes: {codes}` or `survey.real_counts: {codes}`."
    )
    return sheet.complain(read.column, np.flatnonzero(read.low == value), advice)


def _require_counts(sheet: Sheet, read: ReadColumn, tally: dict[int, int]) -> None:
    total = sum(tally.values())
    # Among counts with this many 1s, zeros would be at least half as common.
    nobody_says_zero = read.column.times[read.high == 0].sum() <= tally.get(1, 0) / 20
    if read.coding.answers_are_counts or total < 20 or not nobody_says_zero:
        return
    if (
        (max(tally) <= 9 or total < 0.8 * len(sheet))
        and tally.get(1, 0) >= total / 4
        and total > 0.9 * read.column.times[read.low > 0].sum()
    ):
        blank = "If a blank means nobody, add `survey.blank: zero`. " if total < len(sheet) else ""
        raise InputError(
            f'{sheet.source}, column "{read.column.name}": answers run from 1 to {max(tally)} and hardly '
            "anyone says 0, so "
            f"they look like category codes. {blank}Say what they mean, such as `survey.answer_codes: "
            "{1: 0, 2: 1, 3: 2-5, 4: 6-10, 5: 11+}`, or add `survey.answers_are_counts: true`."
        )


def _require_more_than_yes_or_no(sheet: Sheet, columns: Sequence[ReadColumn], tallies: list[dict[int, int]]) -> None:
    for read, tally in zip(columns, tallies, strict=True):
        ones = tally.get(1, 0)
        # Among counts, at least half as many 2s as this would be due.
        due = ones * ones / max(tally.get(0, 0) + ones, 1)
        if due > 2 * _DUE and read.low.max() == 1 and not read.coding.answers_are_counts and read.coding.top_code != 1:
            raise InputError(
                f'{sheet.source}, column "{read.column.name}": {ones:,} answers are 1 and none is higher, so they look '
                "like yes and no. Add `top_code: 1` if so, or `answers_are_counts: true`, under survey or this group."
            )


def _oddities(columns: Sequence[ReadColumn], tallies: list[dict[int, int]], overall: Counter[int]) -> Iterator[str]:
    top = max(overall, default=0)
    below = sum(times for value, times in overall.items() if 0.8 * top <= value < top or value == top - 1)
    capped = any(read.coding.top_code for read in columns)
    if top > 2 and overall[top] >= 5 and overall[top] > below and not capped:
        yield (
            f"{overall[top]:,} answers are {top} and none is higher, which looks like a cap. They count as exactly "
            f"{top}; `survey.top_code: {top}` would count them as {top} or more."
        )
    wild = []
    for read, tally in zip(columns, tallies, strict=True):
        *_, second, first = [0, 0, *sorted(tally)]
        if first >= 50 and first > 4 * second and tally[first] == 1:
            wild.append(read.column.name)
    if wild:
        yield f"One answer is over four times any other in: {listing(wild)}. None is dropped."


def totals_row(columns: Sequence[ReadColumn]) -> int | None:
    """The first or last row, if it holds the sums of the others."""
    sums, rows = np.array([read.low @ read.column.times for read in columns]), len(columns[0].column.codes)
    for row in (rows - 1, 0):
        own = np.array([read.low[read.column.codes[row]] for read in columns])
        if rows > 5 and own.sum() >= 10 and (own > 0).sum() > 1 and (2 * own == sums)[own > 0].mean() > 0.8:
            return row
    return None


def never_asked(answers: Answers, others: dict[str, pd.Categorical]) -> Iterator[tuple[np.ndarray, str, str]]:
    """Blocks of zeros in several groups at once, where many positive answers were due.

    Yields the cells, where they are, and the other column that marks them off, if one does.
    """
    positive, zero = answers.low > 0, answers.high == 0
    n, k = zero.shape
    positives, zeros = positive.sum(0), zero.sum(0)
    several = min(max(3, k // 5), int((positives > 0).sum()))

    def suspect(rows: np.ndarray | slice) -> np.ndarray | None:
        empty, inside = ~positive[rows].any(0), zero[rows].sum(0)
        due = inside * positives / np.maximum(positives + zeros - inside, 1) * empty
        whole = empty.all() and due.sum() >= 3 * _DUE and inside.max() >= _SHORTEST_BLOCK
        if not whole and (due >= _DUE).sum() < max(several, 2):
            return None
        cells = np.zeros_like(zero)
        cells[rows] = zero[rows] & (whole | (due >= _DUE / 4))
        return cells

    for name, values in others.items():
        for code, level in enumerate(values.categories):
            rows = np.flatnonzero(values.codes == code)
            # The first rows nearly always clear a level, at a fraction of the cost.
            if (~positive[rows[:500]].any(0) & (positives >= _DUE)).any() and (cells := suspect(rows)) is not None:
                yield cells, f'where {name} is "{level}"', name
    # A run of rows: try the longest gap between positive answers, in the whole table and in each group.
    tried = set()
    for marks in (positive.any(1), *np.ascontiguousarray(positive.T)):
        edges = np.concatenate([[-1], np.flatnonzero(marks), [n]])
        widest = int(np.diff(edges).argmax())
        start, stop = int(edges[widest]) + 1, int(edges[widest + 1])
        if (stop - start) * marks.sum() >= _DUE * (n - (stop - start)) > 0 and (start, stop) not in tried:
            tried.add((start, stop))
            trim = (stop - start) // 8  # real zeros at the ends stretch one group's gap past the block
            if (cells := suspect(slice(start + trim, stop - trim))) is not None:
                groups = cells.any(0)
                quiet = ~positive[:, groups].any(1)
                loud = np.concatenate([[-1], np.flatnonzero(~quiet), [n]])
                after = np.searchsorted(loud, start + trim)
                rows = np.arange(loud[after - 1] + 1, loud[after])
                cells[rows] = zero[rows] & groups
                yield cells, f"in a run of {counted(len(rows), 'row')}", ""
