"""Numbers that are too many for their place among the answers, or too far beyond them.

One rule serves refusal codes, piles and wild answers. From the other answers, work out how many real ones are due at a
value, or beyond it. Ask if so many as were seen would hardly ever come by chance. Each value is judged against its own
column, and against the whole table. Real answers are heavy-tailed and heaped, so what is due errs high.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import gammainc

from jaxcount.errors import listing
from jaxcount.survey.answers import ReadColumn, summed
from jaxcount.survey.misreads.cells import where
from jaxcount.survey.misreads.questions import Questions
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text

_NINES = [10**digits - 1 for digits in range(2, 7)]
_USUAL_CODES = {88, *_NINES, *(nine - 1 for nine in _NINES), *(nine // 9 * 8 for nine in _NINES)}
CODES = _USUAL_CODES | {66, 77, 96, 555, 666, 777, 7777, 77777, *range(991, 998), 9996, *(nine - 2 for nine in _NINES)}
_DATE_SERIALS = range(36_000, 50_000)  # how spreadsheets store the days of this century
# The chance, over a whole table of real answers, of a question about one such value. The likelier a code, the higher.
_USUAL_CHANCE, _OTHER_CODE_CHANCE, _DIGIT_CHANCE, _PILE_CHANCE, _WILD_CHANCE = 2e-3, 3e-4, 1e-4, 1e-8, 3e-3
_LEAST_WILD, _ANY_NETWORK, _WILD_GAP, _WILD_SHARE = 100, 5000, 3, 0.1
_HONEST_HUB = 300  # one column alone cannot show that a smaller answer is beyond belief


class _Answers:
    """The positive answers of a column or a table, as a yardstick for one value."""

    def __init__(self, tally: Counter[int], unrounded: float) -> None:
        self.tally, self.unrounded = tally, unrounded
        self.values = np.array(sorted(value for value in tally if value and value not in CODES), float)
        self.times = np.array([tally[int(value)] for value in self.values], float)

    def _tail(self, value: float) -> tuple[float, float]:
        """The answers due at this value or beyond, and at it, by a Pareto tail of unknown index through those below."""
        count = np.searchsorted(self.values, value)
        values, times = self.values[:count][::-1][:16], self.times[:count][::-1][:16]
        top = np.repeat(values, np.minimum(times, 16).astype(int))[:16]
        base = top[-1] - 0.5 if len(top) else 0.5
        # As if two more answers had come from a tail of index 2.
        shape, spread, distance = len(top) + 2, np.log(top / base).sum() + 1, np.log(value / base)
        beyond = max(len(top), 1) * (1 + distance / spread) ** -shape
        return beyond, beyond * shape / (spread + distance) / value

    def due_beyond(self, value: float) -> float:
        return self._tail(value)[0]

    def due_at(self, value: int) -> float:
        others = self.times * (self.values != value)
        reaches = (2, max(value / 10, 2), value / 3)
        nearby = max(others @ (np.abs(self.values - value) <= reach) / (2 * int(reach)) for reach in reaches)
        due = max(nearby, self._tail(value)[1], others[self.values > value].sum() / value / 2)
        return due * (self.unrounded if value > 20 else 3 if value == 12 else 1)  # a dozen is a round number

    def too_many(self, value: int, chance: float) -> bool:
        seen = self.tally[value]
        if not seen or (seen < 3 and value not in CODES):
            return False
        due = self.due_at(value)
        return bool(due < chance if seen == 1 else gammainc(seen, 2 * due) < chance)


def _chance(value: int) -> float:
    if value in CODES:
        return _USUAL_CHANCE if value in _USUAL_CODES else _OTHER_CODE_CHANCE
    return _DIGIT_CHANCE if value in (8, 9) else _PILE_CHANCE


def _piles(tallies: Sequence[Counter[int]], open_to_doubt: Sequence[set[int]]) -> Iterator[tuple[int, list[int]]]:
    """Each value that is too common, with the columns in which it is."""
    table = summed(tallies)
    large = Counter({value: times for value, times in table.items() if value > 20 and value not in CODES})
    # Where large answers are nearly all round, a real 99 is that much rarer.
    unrounded = min((sum(times for value, times in large.items() if value % 5) + 4) / (large.total() + 5) / 0.8, 1)
    columns, whole = [_Answers(tally, unrounded) for tally in tallies], _Answers(table, unrounded)
    for value in sorted(set().union(*open_to_doubt)):
        if value < 7 or (value % 5 == 0 and value not in CODES):
            continue
        holding = [index for index, own in enumerate(open_to_doubt) if value in own]
        # A pile is at least twice its neighbours, which clears most values at a glance.
        likely = [index for index in holding if value in CODES or _stands_out(tallies[index], value)]
        alone = [index for index in likely if columns[index].too_many(value, 2 * _chance(value) / len(columns))]
        whole.tally = Counter({value: sum(tallies[index][value] for index in holding if index not in alone)})
        throughout = (value in CODES or _stands_out(table, value)) and whole.too_many(value, _chance(value))
        if throughout or (alone and value in CODES):  # a long code is a code in every column
            yield value, holding
        elif alone:
            yield value, alone


def _stands_out(tally: Counter[int], value: int) -> bool:
    return tally[value] >= 3 and tally[value] > sum(tally[value + step] for step in (-2, -1, 1, 2)) / 2


def _wild(tallies: Sequence[Counter[int]]) -> Iterator[tuple[int, int]]:
    """Each column whose few largest answers are beyond belief and would move its size, with the least of them."""
    table = summed(tallies)
    for index, tally in enumerate(tallies):
        values, total = sorted(tally), sum(value * times for value, times in tally.items())
        for below, value in zip([0, *values], values, strict=False):
            if value < max(_LEAST_WILD, _WILD_GAP * below):
                continue
            top = Counter({own: times for own, times in tally.items() if own >= value})
            if top.total() > max(5, tally.total() / 50) or sum(top.elements()) < _WILD_SHARE * total:
                continue
            in_column = value >= _HONEST_HUB and _Answers(tally, 1).due_beyond(value) < _WILD_CHANCE / len(tallies)
            rest = table - top
            in_table = (
                _Answers(rest, 1).due_beyond(value) < _WILD_CHANCE
                and sum(rest[own] for own in rest if own >= value) < 5
            )
            if value > _ANY_NETWORK or in_column or in_table:
                yield index, value
                break


def ask_about_values(sheet: Sheet, columns: Sequence[ReadColumn], questions: Questions) -> list[Counter[int]]:
    """Returns each column's bare numbers, less those that were asked about."""
    tallies = [read.tally(read.answered) for read in columns]
    bare = [read.tally(read.bare) for read in columns]
    settled = [{*(read.coding.real_counts or ()), read.coding.top_code} for read in columns]
    highest = max((max(tally, default=0) for tally in tallies), default=0)

    def ask(value: int, holding: list[int], finding: str, may_be_date: bool = False) -> None:
        own, everywhere = (
            [columns[index] for index in holding],
            len(holding) == sum(value in tally for tally in tallies),
        )
        found = [(read, np.flatnonzero(read.typed & (read.low == value))) for read in own]
        texts = list(
            dict.fromkeys(
                str(value) if read.bare[at] else as_text(read.column.values[at])
                for read, own_values in found
                for at in own_values
            )
        )
        readings = [
            questions.about("If it means no answer", "missing_codes", texts, own, everywhere),
            questions.about("If it is a real count", "real_counts", [value], own, everywhere),
        ]
        if may_be_date:
            readings.insert(
                0, questions.about("If it stands for, say, 2-5", "answer_codes", {value: "2-5"}, own, everywhere)
            )
        elif value == highest < 100:
            readings.append(questions.about(f"If it means {value} or more", "top_code", value, own, True))
        questions.ask(f"{where(sheet, found)}: found {listing(texts)}. {finding}", *readings)
        for index in holding:
            tallies[index].pop(value)
            bare[index].pop(value, 0)

    for value in sorted({value for tally in bare for value in tally if value in _DATE_SERIALS and value % 1000}):
        dated = [
            k
            for k, own in enumerate(bare)
            if value in own and value not in settled[k] and not any(1000 <= other < _DATE_SERIALS[0] for other in own)
        ]
        if dated:
            ask(value, dated, "That is how Excel stores a date, and it turns a typed 2-5 into one.", may_be_date=True)
    for value, holding in list(_piles(tallies, [set(own) - done for own, done in zip(bare, settled, strict=True)])):
        ask(
            value,
            holding,
            'The answers around it do not account for it, so it may be a code for a refusal or "don\'t know".',
        )
    wild: dict[int, list[int]] = {}
    for index, least in _wild(tallies):
        read = columns[index]
        for value in set(read.tally(read.typed)) - settled[index]:
            if value >= least and value in tallies[index] and read.coding.top_code is None:
                wild.setdefault(value, []).append(index)
    for value, holding in sorted(wild.items()):
        ask(value, holding, "That is far beyond the other answers, and would move the group's size.")
    return bare


def lone_answer_notes(columns: Sequence[ReadColumn], bare: Sequence[Counter[int]]) -> list[str]:
    lone = []
    for read, tally in zip(columns, bare, strict=True):
        *_, second, first = [0, 0, *sorted(tally)]
        if first >= 50 and first > 4 * second and tally[first] == 1:
            lone.append(read.column.name)
    return [f"One answer is over four times any other in: {listing(lone)}. None is dropped."] if lone else []
