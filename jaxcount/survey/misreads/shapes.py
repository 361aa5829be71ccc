"""Columns whose small numbers do not fall off as counts do: category codes, yes or no, and caps.

Counts are Poisson at a rate that varies between people. For any such law, y n(y) / n(y - 1) never falls as y grows.
So the 1s and 2s show at least how many 0s are due, and any two neighbours at least how many answers lie above them.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincc

from jaxcount.errors import listing
from jaxcount.survey.answers import ReadColumn, summed
from jaxcount.survey.misreads.questions import Questions
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import quoted

_MOST_CODES = 12
_FIRST_PILE = 7  # from here on, too many of one value is a question about that value
_TABLE_CHANCE, _COLUMN_CHANCE = 1e-3, 1e-6
_USUAL_BANDS = ("0", "1", "2-5", "6-10", "11+")
_CAPPED_SHARE = 0.05  # of a column's answers: with more at a cap, how it is read moves the size


def _too_few(seen: float, due: float, chance: float, share: float = 0.5) -> bool:
    return bool(seen < share * due and gammaincc(seen + 1, due) < chance)


def zeros_due(ones: np.ndarray | float, twos: np.ndarray | float) -> float:
    """The fewest that are likely, over one or more columns."""
    due = np.sum(np.square(ones) / (2 * (np.asarray(twos) + 1)))
    return float(due * np.exp(-np.sqrt(4 / (np.sum(ones) + 1) + 1 / (np.sum(twos) + 1))))


def lacks_zeros(zeros: float, due: float, chance: float) -> bool:
    return _too_few(zeros, due, chance, 0.3)


def _ends_too_soon(counts: np.ndarray, chance: float, heaped: bool) -> bool:
    for value in range(1, min(len(counts), _FIRST_PILE)):
        here, before = counts[value], counts[value - 1] + 1
        # People round to 5, so a heap there shows nothing, unless a whole table ends with it.
        if here < 5 or (value == 5 and (heaped or counts[6:].any())):
            continue
        rate = value * here / before * np.exp(-2 * np.sqrt(1 / here + 1 / before))
        due = here * np.cumprod(rate / np.arange(value + 1, value + 4)).sum()
        if _too_few(counts[value + 1 :].sum(), due, chance):
            return True
    return False


def _small_counts(read: ReadColumn, bare: Counter[int]) -> np.ndarray | None:
    """How often 0, 1, 2, ... occur, if the column is one of plain small numbers. Those past a gap are left aside."""
    explained = read.column.times[~read.bare & (read.low > 0)].sum()
    if read.coding.answers_are_counts or read.coding.answer_codes or not bare or explained > 0.05 * bare.total():
        return None
    counts = np.array([read.column.times[read.high == 0].sum(), *(bare[value] for value in range(1, _MOST_CODES + 1))])
    larger = [value for value in bare if value > _MOST_CODES]
    return None if any(value < 66 for value in larger) or len(larger) > 3 else counts


def _last_code(counts: np.ndarray) -> int:
    """An 8 or 9 that stands apart from the codes is one for no answer."""
    seen = np.flatnonzero(counts)
    apart = [
        last
        for last, after in zip(seen, seen[1:], strict=False)
        if after in (8, 9) and after - last > 2 and seen[-1] <= 9
    ]
    return int(apart[0] if apart else seen.max(initial=0))


def ask_about_codes(sheet: Sheet, columns: Sequence[ReadColumn], questions: Questions) -> list[ReadColumn]:
    """Returns the columns that were not asked about."""
    bare = [read.tally(read.bare) for read in columns]
    small = {
        index: counts for index, own in enumerate(bare) if (counts := _small_counts(columns[index], own)) is not None
    }

    def pooled(indices: Sequence[int]) -> np.ndarray:
        counts = sum((small[index] for index in indices), np.zeros(_MOST_CODES + 1))
        return counts[: _last_code(counts) + 1]

    # Where there are blanks enough to be the zeros, that is another question.
    blanks = [int(read.column.times[read.typed & ~read.answered].sum()) for read in columns]
    from_one = [
        index for index, own in small.items() if own[0] <= own[1] / 20 and blanks[index] < zeros_due(*own[1:3]) / 2 + 1
    ]
    totals = np.array([small[index] for index in from_one]).reshape(-1, _MOST_CODES + 1)
    if not lacks_zeros(totals[:, 0].sum(), zeros_due(totals[:, 1], totals[:, 2]), _TABLE_CHANCE):
        from_one = []
    elif all(own[0] <= own[1] / 20 for own in small.values()):
        from_one = list(small)

    rest = [
        index
        for index, own in small.items()
        if index not in from_one and own[0] > own[1] / 20 and not columns[index].coding.top_code
    ]
    from_zero = [index for index in rest if _ends_too_soon(pooled([index]), _COLUMN_CHANCE, heaped=True)]
    yes_or_no = [index for index in from_zero if len(pooled([index])) == 2]
    if len(small) == sum(bool(own) for own in bare) and not from_one:
        rest = rest if len(pooled(rest)) == 2 else [index for index in rest if index not in yes_or_no]
        if _ends_too_soon(pooled(rest), _TABLE_CHANCE, heaped=False):
            yes_or_no, from_zero = (rest, rest) if len(pooled(rest)) == 2 else (yes_or_no, rest)
    from_zero = [index for index in from_zero if index not in yes_or_no]

    for indices, first in ((from_one, 1), (from_zero, 0), (yes_or_no, 0)):
        if indices:
            own = [columns[index] for index in indices]
            strays = sorted(
                {value for index in indices for value in bare[index]} - set(range(first, len(pooled(indices))))
            )
            _ask(sheet, own, len(own) == len(questions.groups), range(first, len(pooled(indices))), strays, questions)
    return [read for index, read in enumerate(columns) if index not in {*from_one, *from_zero, *yes_or_no}]


def _ask(
    sheet: Sheet, own: list[ReadColumn], everywhere: bool, codes: range, strays: list[int], questions: Questions
) -> None:
    place, last = (
        f"{sheet.source}, column{'s' * (len(own) > 1)} {listing(quoted(read.column.name) for read in own)}",
        codes[-1],
    )
    meanings = (
        _USUAL_BANDS if len(codes) == len(_USUAL_BANDS) else (*map(str, range(len(codes) - 1)), f"{len(codes) - 1}+")
    )
    example = dict(zip(codes, meanings, strict=True)) | dict.fromkeys(strays)
    coded = questions.about(
        "If they are codes, say what each means: for example", "answer_codes", example, own, everywhere
    )
    capped = questions.about(f"If {last} means {last} or more", "top_code", last, own, everywhere)
    counts = questions.about("If they are counts", "answers_are_counts", True, own, everywhere)
    if codes[0]:
        finding = f"answers run from 1 to {last} and hardly anyone says 0, so they look like category codes."
        questions.ask(f"{place}: {finding}", coded, counts)
    elif last == 1:
        questions.ask(f"{place}: many answers are 1 and none is higher, so they look like yes and no.", capped, counts)
    else:
        finding = f"answers run from 0 to {last} and do not fall off as counts do, so they look like category codes."
        unknown = questions.about(f'If {last} means "don\'t know"', "missing_codes", [last], own, everywhere)
        questions.ask(f"{place}: {finding}", coded, capped, *[unknown] * (last in (8, 9)), counts)


def ask_about_cap(
    sheet: Sheet, columns: Sequence[ReadColumn], bare: Sequence[Counter[int]], questions: Questions
) -> list[str]:
    """Returns a note instead, if few answers are at the cap."""
    table = summed(bare)
    top = max(table, default=0)
    below = sum(times for value, times in table.items() if 0.8 * top <= value < top or value == top - 1)
    if top <= 2 or table[top] < 5 or table[top] <= below or any(read.coding.top_code for read in columns):
        return []
    finding = f"{table[top]:,} answers are {top} and none is higher, which looks like a cap."
    crowded = [
        read
        for read, own in zip(columns, bare, strict=True)
        if own[top] >= max(10, _CAPPED_SHARE * own.total())
        and top not in (read.coding.real_counts or ())
        and not read.coding.answers_are_counts
    ]
    if crowded:
        questions.ask(
            f"{sheet.source}, column {listing(quoted(read.column.name) for read in crowded)}: {finding}",
            questions.about(f"If it means {top} or more", "top_code", top, crowded, True),
            questions.about("If it is a real count", "real_counts", [top], crowded, True),
            questions.about("If it means no answer", "missing_codes", [top], crowded, True),
        )
    return [f"{finding} They count as exactly {top}; `survey.top_code: {top}` would count them as {top} or more."]
