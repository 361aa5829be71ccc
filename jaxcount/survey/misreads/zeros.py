"""Zeros that were left blank, and zeros that stand for questions never asked."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxcount.errors import counted, listing
from jaxcount.model.answers import Answers
from jaxcount.survey.answers import ReadColumn
from jaxcount.survey.groups import for_wave
from jaxcount.survey.misreads.cells import named
from jaxcount.survey.misreads.questions import Questions, Reading
from jaxcount.survey.misreads.shapes import lacks_zeros, zeros_due
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, quoted

# A block of zeros is suspect if at least this many positive answers were due in it, in each of several groups.
_DUE = 20
_SHORTEST_BLOCK = 20
_BLANK_CHANCE = 1e-5
_MOST_ROWS = 5000
_RUNS = (2, 4, 8)
Traits = dict[str, pd.Categorical]


def ask_about_blanks(sheet: Sheet, columns: Sequence[ReadColumn], traits: Traits, questions: Questions) -> None:
    """Where there are blanks and too few zeros for the 1s and 2s, in all of the file or in part of it."""
    doubtful = [read.doubtful_gaps() for read in columns]
    if not any(read.column.times[gaps].any() for read, gaps in zip(columns, doubtful, strict=True)):
        return
    sample = np.linspace(0, len(sheet) - 1, min(len(sheet), _MOST_ROWS)).astype(int)
    kinds = [
        np.select([gaps, read.high == 0, read.low == 1, read.low == 2], range(4), 4)
        for read, gaps in zip(columns, doubtful, strict=True)
    ]
    table = np.column_stack([kind[read.column.codes[sample]] for read, kind in zip(columns, kinds, strict=True)])
    gaps = (table == 0).sum(1)

    kind_is = np.stack([table == kind for kind in range(4)]).astype(np.float32)

    def suspect(blanks: np.ndarray, zeros: np.ndarray, ones: np.ndarray, twos: np.ndarray) -> bool:
        some = blanks > 0
        due = zeros_due(ones[some], twos[some])
        return blanks.sum() >= due / 2 and lacks_zeros(zeros[some].sum(), due, _BLANK_CHANCE)

    parts = [("", np.ones(len(sample), bool))]
    for name, values in traits.items():
        parts += [
            (f" where {name} is {quoted(level)}", values.codes[sample] == code)
            for code, level in enumerate(values.categories)
        ]
    for runs in _RUNS:
        parts += [(" in a run of rows", np.arange(len(sample)) * runs // len(sample) == run) for run in range(runs)]
    by_place = len(parts)
    parts += [(" in some rows", gaps >= least) for least in (1, 2, 3, 5)]
    # Parts × kinds × columns.
    counts = (np.array([rows for _, rows in parts], np.float32) @ kind_is).swapaxes(0, 1)
    part, rows = next((part for part, tally in zip(parts, counts, strict=True) if suspect(*tally)), ("", None))
    indices = list(range(len(columns)))
    if rows is None:
        likely = np.argwhere((counts[:by_place, 0] >= 5) & (counts[:by_place, 1] < counts[:by_place, 2] / 3))
        indices = sorted({int(index) for at, index in likely if suspect(*counts[at, :, index, None])})
    if not indices:
        return
    chosen = [columns[index] for index in indices]
    texts: Counter[str] = Counter()
    for index, read in zip(indices, chosen, strict=True):
        for value in np.flatnonzero(doubtful[index]):
            texts[as_text(read.column.values[value])] += read.column.times[value]
    text = texts.most_common(1)[0][0]
    everywhere = len(indices) == len(questions.groups)
    settings = (
        (("answer_codes", {text: 0}), ("missing_codes", [text])) if text else (("blank", "zero"), ("blank", "missing"))
    )
    cases = "If it means nobody", "If it means no answer"
    shown = sample[(table[:, indices] == 0).any(1) & (True if rows is None else rows)]
    names = "" if everywhere else f", {named(chosen)}"
    questions.ask(
        f"{sheet.source}, {sheet.places(shown)}{names}: found {quoted(text)}. Hardly anyone says 0{part}, though many "
        "say 1, so it may stand for zero.",
        *(
            questions.about(case, key, value, chosen, everywhere)
            for case, (key, value) in zip(cases, settings, strict=True)
        ),
    )


def ask_about_blocks(sheet: Sheet, answers: Answers, traits: Traits, groups: list[str], questions: Questions) -> None:
    blocks = list(never_asked(answers, traits))
    if not blocks:
        return
    cells, place, column = blocks[0]
    readings = [Reading("If they were not", "zeros", "not_asked"), Reading("If the zeros are answers", "zeros", "real")]
    if column:
        marked = np.logical_or.reduce([block.any(1) for block, _, name in blocks if name == column])
        if kept := [level for level in traits[column].categories if level not in set(traits[column][marked])]:
            readings.insert(1, Reading("To keep only the other rows", "where", {column: kept}))
    questions.ask(
        f"{sheet.source}, {sheet.places(np.flatnonzero(cells.any(1)))}: {place}, every answer is 0 for "
        f"{listing(np.array(groups)[cells.any(0)])}, as if the questions were never asked.",
        *readings,
    )


def unasked_in_waves(
    sheet: Sheet, wave: pd.Categorical, answers: Answers, blank: np.ndarray, zeros: str | None, questions: Questions
) -> np.ndarray:
    """The zeros of a question that a whole wave left out. `blank` marks, by wave and group, where nothing is typed."""
    positive, cells = answers.low > 0, np.zeros(answers.low.shape, bool)
    for code, name in enumerate(wave.categories):
        rows = wave.codes == code
        zero = answers.high[rows] == 0
        empty = ~positive[rows].any(0) & zero.any(0)
        unlisted = [bool(own.waves) and not (own.size or own.share) for own in questions.groups.values()]
        unlisted &= np.array([for_wave(name, own.waves) is None for own in questions.groups.values()])
        due = zero.sum(0) * positive.sum(0) / np.maximum(answers.answered[~rows].sum(0), 1)
        unasked = empty & (blank[code] | unlisted)
        doubtful = empty & ~unasked & (due >= _DUE)
        if doubtful.any() and zeros is None:
            questions.ask(
                f'{sheet.source}: in wave "{name}" every answer is 0 for '
                f"{listing(np.array(list(questions.groups))[doubtful])}, as if the questions were never asked.",
                Reading("If they were not", "zeros", "not_asked"),
                Reading("If the zeros are answers", "zeros", "real"),
            )
        cells[rows] = zero & (unasked | (doubtful & (zeros != "real")))
    return cells


def unasked_cells(answers: Answers, traits: Traits) -> np.ndarray:
    blanked = np.zeros(answers.low.shape, bool)
    for cells, _, column in never_asked(answers, traits):
        if column or not (cells & blanked).any():
            blanked |= cells
    return blanked


def never_asked(answers: Answers, others: Traits) -> Iterator[tuple[np.ndarray, str, str]]:
    """Blocks of zeros in several groups at once, where many positive answers were due.

    Yields the cells, where they are, and the other column that marks them off, if one does.
    """
    positive, zero = answers.low > 0, answers.high == 0
    n, k = zero.shape
    positives, zeros = (np.array([np.count_nonzero(column) for column in table.T]) for table in (positive, zero))
    several = min(max(3, k // 5), int((positives > 0).sum()))

    def suspect(rows: np.ndarray | slice) -> np.ndarray | None:
        empty = ~positive[rows].any(0)
        inside = zero[rows].sum(0)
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
        if (stop - start) * (len(edges) - 2) >= _DUE * (n - (stop - start)) > 0 and (start, stop) not in tried:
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
