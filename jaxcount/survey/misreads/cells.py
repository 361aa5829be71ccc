"""Cells that are not answers at all, and labels that cannot be read as they stand."""

import datetime
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxcount.errors import listing
from jaxcount.survey import limits
from jaxcount.survey.answers import ReadColumn, is_dash, is_too_large, parse_answer, written
from jaxcount.survey.bands import as_answer_codes, draft_bands, explains_labels
from jaxcount.survey.misreads.questions import Questions
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, folded, quoted, read_numbers, value_key

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(rf"\d+[-/.]\d+[-/.]\d+.*|\d+[-/. ]+({_MONTH}).*|({_MONTH})\w*[-/. ]+\d+.*")
_MOST_EACH = 20  # a column with more unreadable values is not one of answers
Found = Sequence[tuple[ReadColumn, Iterable[int]]]  # columns, each with some of its distinct values


def where(sheet: Sheet, found: Found) -> str:
    """The first few places that hold these values."""
    places = [
        f'{sheet.places(read.column.rows_of(indices))}, column "{read.column.name}"' for read, indices in found[:3]
    ]
    more = f"; and {listing(read.column.name for read, _ in found[3:])}" * (len(found) > 3)
    return f"{sheet.source}, {'; '.join(places)}{more}"


def ask_about_cells(sheet: Sheet, columns: Sequence[ReadColumn], questions: Questions) -> list[ReadColumn]:
    """Returns the columns whose numbers are then fit to judge."""
    by_draft: dict[tuple, list[ReadColumn]] = {}
    by_value: dict[tuple[str, str | None], list[tuple[ReadColumn, list[int]]]] = {}
    plain = []
    for read in columns:
        column = read.column
        worded = [index for index in read.unread if np.isnan(read_numbers([column.shown()[index]], False)[0][0])]
        if worded and not read.coding.answer_codes and (bands := draft_bands(column)) and explains_labels(bands, read):
            by_draft.setdefault(tuple(as_answer_codes(bands).items()), []).append(read)
        elif len(read.unread) > _MOST_EACH:
            advice = "An answer is a whole number (3) or a range (2-5, 11+). Check that this is the right column."
            questions.ask(str(sheet.complain(column, read.unread, advice)))
        elif not _partly_labelled(sheet, read, questions):
            plain.append(read)
            for index in read.unread:
                value = column.values[index]
                by_value.setdefault((value_key(value), column.labels.get(value)), []).append((read, [index]))
    for draft, own in by_draft.items():
        labels = listing(quoted(own[0].column.shown()[index]) for index in own[0].unread)
        case = "If the numbers in them give their meaning"
        questions.ask(
            f"{sheet.source}, {_named(own)}: the labels {labels} are not counts or ranges as we write them.",
            questions.about(case, "answer_codes", dict(draft), own, len(own) == len(columns)),
        )
    for (key, label), found in by_value.items():
        own = [read for read, _ in found]
        value = own[0].column.values[found[0][1][0]]
        everywhere = len(own) == sum(key in map(value_key, read.column.values) for read in columns)
        problem, meaning = _problem(value, label)
        readings = [questions.about("If it means no answer", "missing_codes", [as_text(value)], own, everywhere)]
        if meaning is not None:
            other = questions.about(
                f"If it stands for, say, {meaning}", "answer_codes", {as_text(value): meaning}, own, everywhere
            )
            readings.insert(0 if is_dash(value) else 1, other)
        questions.ask(f"{where(sheet, found)}: found {quoted(value)}. {problem}", *readings)
    return plain


def _named(columns: Sequence[ReadColumn]) -> str:
    return f"column{'s' * (len(columns) > 1)} {listing(quoted(read.column.name) for read in columns)}"


def _partly_labelled(sheet: Sheet, read: ReadColumn, questions: Questions) -> bool:
    """Bare numbers are not counts if the labelled ones beside them are codes."""
    column = read.column
    if read.coding.answer_codes or not column.labels or not read.bare.any():
        return False
    for value, low, high, answered in zip(column.values, read.low, read.high, read.answered, strict=True):
        if (
            answered
            and value in column.labels
            and not isinstance(value, str)
            and value < 10
            and not low <= value <= high
        ):
            advice = (
                f'It has no label, yet {as_text(value)} is a code for "{column.labels[value]}". Say what each code '
                "means with survey.answer_codes."
            )
            questions.ask(str(sheet.complain(column, np.flatnonzero(read.bare), advice)))
            return True
    return False


def _problem(value: Any, label: str | None) -> tuple[str, str | None]:
    """Why a value is no answer, and what it might stand for."""
    number = read_numbers([value], False)[0][0]
    if is_dash(value):
        return "A dash may mean nobody, as a blank does here, or no answer.", "0"
    if isinstance(value, datetime.date) or _DATE.fullmatch(folded(value)):
        return "That is a date: Excel turns a typed 2-5 into one.", "2-5"
    if label is not None:
        return f"Its label, {quoted(label)}, is not a count or a range.", written(
            *[max(np.nan_to_num(number), 0) // 1] * 2
        )
    if number < 0:
        return "A count cannot be negative.", None
    if number % 1 > 0:
        return "A count is a whole number.", written(number // 1, number // 1 + 1)
    if is_too_large(parse_answer(value) or (number, number)):
        return f"A count may be at most {limits.ANSWER:,}, and a range may end at {limits.RANGE_END:,}.", None
    if number >= 0 and "%" not in as_text(value):
        return "survey.answer_codes does not list it.", written(number, number)
    return "An answer is a count (3) or a range (2-5, 11+).", "0"
