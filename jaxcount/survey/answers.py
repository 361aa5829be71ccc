"""Reading one column of answers: counts, ranges, codes and labels."""

import datetime
import math
import re
from typing import Any, NamedTuple

import numpy as np

from jaxcount.config.schema import Coding
from jaxcount.errors import InputError
from jaxcount.survey import limits
from jaxcount.survey.sheet import Column, Sheet
from jaxcount.survey.text import as_text, folded, is_no_value, value_key

Range = tuple[float, float]
MISSING: Range = (0, math.inf)

_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven")
_WORDS: dict[str, Range] = {
    **dict.fromkeys(("none", "no one", "no-one", "nobody", "nil", "no", "false"), (0, 0)),
    **dict.fromkeys(("yes", "true"), (1, math.inf)),
}
_NON_ANSWER = re.compile(
    r"(do not|don'?t|does not|doesn'?t) (know|remember)(?! any).*|dk|dk/.*|refus.*|ref|no (answer|"
    r"response).*|not (asked|"
    r"applicable|sure|answered|stated).*|inapplicable|iap|skipped.*|prefer not.*|declined.*|unknown|can'?t (say|choose)"
)
_FORMS: list[tuple[str, Any]] = [
    (r"(\d+)", lambda a: (a, a)),
    (r"(?:from |between )?(\d+) ?(?:-+|to|or|and|\.\.) ?(\d+)", lambda a, b: (a, b)),
    (r"(\d+) ?(?:\+|plus|(?:or|and) (?:more|over|above|up|higher))", lambda a: (a, math.inf)),
    (r"(?:>=|≥|at least) ?(\d+)", lambda a: (a, math.inf)),
    (r"(?:>|more than|over|above|greater than) ?(\d+)", lambda a: (a + 1, math.inf)),
    (r"(?:<=|≤|at most|up to) ?(\d+)", lambda a: (0, a)),
    (r"(\d+) or (?:fewer|less)", lambda a: (0, a)),
    (r"(?:<|fewer than|less than|under) ?(\d+)", lambda a: (0, a - 1)),
]
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(rf"\d+[-/.]\d+[-/.]\d+.*|\d+[-/. ]+({_MONTH}).*|({_MONTH})\w*[-/. ]+\d+.*")


class ReadColumn(NamedTuple):
    """A column of answers: the range for each distinct value, and what the checks for misreads need."""

    column: Column
    low: np.ndarray
    high: np.ndarray
    bare: np.ndarray  # a number that nothing in the file or config explains
    coding: Coding

    def tally(self) -> dict[int, int]:
        """How often each bare number occurs."""
        totals: dict[int, int] = {}
        for index in np.flatnonzero(self.bare):
            totals[int(self.low[index])] = totals.get(int(self.low[index]), 0) + int(self.column.times[index])
        return totals


def parse_answer(value: Any) -> Range | None:
    """The counts that a written answer allows, or None if it is not an answer."""
    text = folded(value).removeprefix("'")
    if is_no_value(text) or _NON_ANSWER.fullmatch(text):
        return MISSING
    if re.fullmatch(r"(i )?(do not|don'?t) know any.*", text):
        return 0, 0
    if text in _WORDS:
        return _WORDS[text]
    text = re.sub(
        r"[a-z]+", lambda word: str(_NUMBER_WORDS.index(word[0])) if word[0] in _NUMBER_WORDS else word[0], text
    )
    text = re.sub(r" (people|persons?)\b", "", text)
    for pattern, make in _FORMS:
        if len(text) < 60 and (match := re.fullmatch(pattern, text)):
            low, high = make(*map(int, match.groups()))
            return (low, high) if low <= high else None
    return None


def read_answers(sheet: Sheet, position: int, coding: Coding) -> ReadColumn:
    column = sheet.column(position)
    missing = {value_key(code) for code in coding.missing_codes or ()}
    codes = {value_key(code): _coded(code, meaning) for code, meaning in (coding.answer_codes or {}).items()}
    # Where small numbers are codes, a number that the list leaves out is a forgotten code and not a count.
    all_coded = sum(key in ("0", "1", "2", "3", "4", "5") for key in codes) > 1
    numbers = sheet.numbers(column, whole=True)
    ranges, bare = np.zeros((len(column.values), 2)), np.zeros(len(column.values), bool)
    for index, (value, number) in enumerate(zip(column.values, numbers, strict=True)):
        label = column.labels.get(value)
        keys = [value_key(value), *([value_key(label)] if label and not label.strip().isdigit() else [])]
        found: Range | None
        if missing.intersection(keys):
            found = MISSING
        elif coded := [codes[key] for key in keys if key in codes]:
            found = coded[0]
        elif keys[0] == "":
            found = (0, 0) if coding.blank == "zero" else MISSING
        elif label is not None:
            found = parse_answer(re.sub(rf"^{re.escape(keys[0])}[.:)=] +", "", label.strip()))
        elif isinstance(value, bool) or np.isnan(number):
            found = parse_answer(value)
        else:
            usable = number >= 0 and number % 1 == 0 and "%" not in keys[0] and not all_coded
            found, bare[index] = (number, number) if usable else None, True
        if found is None:
            raise sheet.complain(column, [index], _advice(value, label, number))
        largest = found[1] if found[1] < math.inf else found[0]
        if largest > (limits.ANSWER if found[0] == found[1] else limits.RANGE_END):
            advice = f"A count may be at most {limits.ANSWER:,}, and a range may end at {limits.RANGE_END:,}."
            raise sheet.complain(column, [index], f"{advice} If it is a code, add it to `survey.missing_codes`.")
        ranges[index] = found
    relabelled = [
        value
        for value, (low, high) in zip(column.values, ranges, strict=True)
        if value in column.labels
        and not codes
        and len(as_text(value)) == 1
        and not isinstance(value, str)
        and (low, high) != MISSING
        and not low <= value <= high
    ]
    if relabelled and bare.any():
        advice = (
            f'It has no label, yet {as_text(relabelled[0])} is a code for "{column.labels[relabelled[0]]}". '
            "Say what each means with `answer_codes`."
        )
        raise sheet.complain(column, np.flatnonzero(bare), advice)
    return ReadColumn(column, ranges[:, 0], ranges[:, 1], bare, coding)


def _coded(code: str, meaning: str | None) -> Range:
    if (found := parse_answer(meaning)) is None:
        raise InputError(f'answer_codes: "{meaning}" (for {code}) is not an answer. Write it like 0, 2-5 or 11+.')
    return found


def _advice(value: Any, label: str | None, number: float) -> str:
    text = as_text(value)[:40]
    either = f"If it means no answer, add `survey.missing_codes: [{text}]`"
    if isinstance(value, datetime.date) or _DATE.fullmatch(folded(value)):
        return (
            "That is a date: Excel turns a typed 2-5 into one. Format the column as text and enter the ranges again, "
            f'or say what it stands for: `survey.answer_codes: {{"{text}": 2-5}}`.'
        )
    if label is not None:
        return (
            f'Its label, "{label}", is not a count or a range. {either}; if not, `survey.answer_codes: {{{text}: 3}}`.'
        )
    if number < 0:
        return f"A count cannot be negative. {either}."
    if number % 1 > 0:
        return "A count is a whole number. Correct it, or write a range such as 2-3."
    if number >= 0 and "%" not in text:
        return f"`answer_codes` does not list it. Add it there. {either}."
    return f"An answer is a count (3) or a range (2-5, 11+). {either}; if not, correct it or use `survey.answer_codes`."


def coarsened(read: ReadColumn) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct value's range, once heaping and a top code are allowed for."""
    low, high = read.low, read.high
    if read.coding.heaping:
        steps = [(low >= 100) & (low % 50 == 0), (low >= 30) & (low % 10 == 0), (low >= 10) & (low % 5 == 0)]
        reach = np.select(steps, [25, 5, 2], 0) * ((low == high) & (low < limits.RANGE_END))
        low, high = low - reach, high + reach
    if (top := read.coding.top_code) is not None:
        limits.require_within(top, limits.RANGE_END, "as a top code", "survey.top_code")
        low, high = np.minimum(low, top), np.where(read.high >= top, np.inf, high)
    return low, high
