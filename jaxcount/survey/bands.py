"""A draft of what value labels stand for, from the numbers in them, whatever their language."""

import math
import re
from typing import Any

from jaxcount.survey.answers import MISSING, Range, ReadColumn, parse_answer, written
from jaxcount.survey.sheet import Column
from jaxcount.survey.text import as_text, folded, is_no_value

# Where values are bare words, their order may say nothing. These serve only a draft that the user confirms.
_ZERO = re.compile(r"ningun[oa]?|nadie|nenhuma?|ninguém|aucune?|personne|keinen?|niemand(en)?|nessun[oa]|geen")
_ONE = re.compile(r"(un[oae]?|uma?|eine?[ns]?|[eé][eé]n)( \w+)?")
_LARGEST_END = 1000


def _numbers(label: str, code: Any) -> list[int]:
    text = re.sub(rf"^{re.escape(as_text(code))}[.:)=] +(?=\S)", "", folded(label))
    return [] if text.startswith("-") else [int(number) for number in re.findall(r"\d+", text)]


def _entries(column: Column) -> list[tuple[Any, str]]:
    """Each code with its label, in the order of the scale."""
    if column.labels:
        given = [(code, label) for code, label in column.labels.items() if not is_no_value(code)]
        bare = [
            (value, as_text(value)) for value in column.values if value not in column.labels and not is_no_value(value)
        ]
        return sorted(given + bare, key=lambda entry: (isinstance(entry[0], str), entry[0]))

    def place(text: str) -> float:
        numbers = _numbers(text, "")
        return sum(numbers) / len(numbers) + 0.1 * len(text) / 100 if numbers else -1

    texts = [as_text(value) for value in column.values if not is_no_value(value)]
    return [(text, text) for text in sorted(texts, key=place)]


def draft_bands(column: Column) -> dict[Any, Range] | None:
    """Each code's range, if the labels read as bands that run up from 0 or 1 without a gap."""
    entries = _entries(column)
    numbers = {code: _numbers(label, code if column.labels else "") for code, label in entries}
    for code, label in entries:
        known = parse_answer(label)
        if not numbers[code] and known not in (None, MISSING) and known[0] == known[1]:  # type: ignore[index]
            numbers[code] = [int(known[0])]  # type: ignore[index]
        elif not numbers[code] and (
            zero_or_one := [bool(word.fullmatch(folded(label))) for word in (_ZERO, _ONE)]
        ).count(True):
            numbers[code] = [zero_or_one.index(True)]
        elif column.labels and not isinstance(code, str) and code < 0:
            numbers[code] = []
    scale = [code for code, _ in entries if numbers[code]]
    if not scale or any(len(own) > 2 or max(own, default=0) > _LARGEST_END for own in numbers.values()):
        return None
    if column.labels:
        # Words just before the first number can only be the counts below it.
        before = [code for code, _ in entries if not isinstance(code, str) and 0 <= code < scale[0]]
        if 0 < len(before) == numbers[scale[0]][0] <= 3:
            numbers |= {code: [count] for count, code in enumerate(before)}
            scale = before + scale
    else:
        scale.sort(key=lambda code: sum(numbers[code]) / len(numbers[code]))
    labels, bands, reached = dict(entries), dict[Any, Range](), -1.0
    for index, code in enumerate(scale):
        low, high = numbers[code][0], float(numbers[code][-1])
        worded = len(numbers[code]) == 1 and re.search(r"\d", labels[code]) and not folded(labels[code]).isdigit()
        if (known := parse_answer(labels[code])) not in (None, MISSING):
            low, high = known  # type: ignore[assignment, misc]
        elif worded and index == len(scale) - 1 and index:  # "16 or more", or "more than 15"
            low, high = max(low, int(reached) + 1), math.inf
        elif worded and not index and low > 1 and len(scale) > 1:  # "under 5", or "up to 4"
            low, high = 0, numbers[scale[1]][0] - 1
        if low > high or low <= reached or (low > reached + 1 and (index or low > 1)):
            return None
        bands[code], reached = (low, high), high
    if all(low == high for low, high in bands.values()) and all(
        code == bands[code][0] for code in bands if code in column.labels
    ):
        return None
    return {code: bands.get(code, MISSING) for code, _ in entries}


def explains_labels(bands: dict[Any, Range], read: ReadColumn) -> bool:
    """Whether the draft gives a meaning to something unread. A stray word among counts is no reason for one."""
    meant = {as_text(code) for code, band in bands.items() if band != MISSING}
    return any(as_text(read.column.values[index]) in meant for index in read.unread)


def as_answer_codes(bands: dict[Any, Range]) -> dict[str, str | None]:
    return {as_text(code): written(*band) or None for code, band in bands.items()}
