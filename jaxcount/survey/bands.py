"""A draft of what value labels stand for, from the numbers in them, whatever their language."""

import math
import re
from typing import Any

from jaxcount.survey.answers import MISSING, Range, ReadColumn, parse_answer, written
from jaxcount.survey.sheet import Column
from jaxcount.survey.text import as_text, folded, is_no_value

# Where values are bare words, their order may say nothing. These serve only a draft that the user confirms.
_ZERO = r"ningun[oa]?|nadie|nenhuma?|ninguém|aucune?|personne|keinen?|niemand(en)?|nessun[oa]|geen"
_ONE = r"(un[oae]?|uma?|eine?[ns]?|[eé][eé]n)( \w+)?"
_LARGEST_END, _FIRST_REFUSAL = 1000, 7


def numbers_in(label: str, code: Any = None) -> list[int]:
    """Not counting the code itself, as in "3. Many" or "Don't know (99)"."""
    text = folded(label)
    if code is not None:
        own = re.escape(as_text(code))
        text = re.sub(rf"^{own}[.:)=] +(?=\S)|(?<=\D)[(\[]{own}[)\]]$", "", text).strip()
    if text.startswith("-") or (isinstance(code, int | float) and code < 0):
        return []
    if (known := parse_answer(text)) is not None and known[0] == known[1]:
        return [int(known[0])]
    words = [count for count, word in enumerate((_ZERO, _ONE)) if re.fullmatch(word, text)]
    return [int(number) for number in re.findall(r"\d+", text)] or words


def draft_bands(column: Column) -> dict[Any, Range] | None:
    """Each code's range, or `MISSING` for a refusal; None if the labels leave any of that in doubt."""
    values = [value for value in column.values if not is_no_value(value)]
    if not column.labels:
        return _of_texts([as_text(value) for value in values])

    labels = {code: label for code, label in column.labels.items() if not isinstance(code, str)}
    numbers = {code: numbers_in(label, code) for code, label in sorted(labels.items())}
    if any(value not in labels for value in values):
        return _of_labelled_counts(labels, numbers, values)
    scale = [code for code in numbers if numbers[code]]
    # Words just before the first number can only be the counts below it.
    before = [code for code in numbers if scale and 0 <= code < scale[0]]
    if 0 < len(before) <= 3 and len(before) == numbers[scale[0]][0]:
        numbers |= {code: [count] for count, code in enumerate(before)}
        scale = before + scale
    if not (bands := _tiled(scale, labels, numbers)):
        return _of_labelled_counts(labels, numbers, values)
    if bands[scale[-1]][1] < math.inf and scale[-1] + 1 in numbers:
        return None
    return {code: bands.get(code, MISSING) for code in numbers}


def _of_texts(texts: list[str]) -> dict[Any, Range] | None:
    numbers = {text: numbers_in(text) for text in texts}
    scale = sorted(filter(numbers.get, numbers), key=lambda text: (sum(numbers[text]) / len(numbers[text]), len(text)))
    bands = _tiled(scale, {text: text for text in texts}, numbers)
    # With no order to go by, a word might be a band above the last, unless that one is open.
    sure = bands and (len(bands) == len(numbers) or bands[scale[-1]][1] == math.inf or len(bands) > 3)
    return {text: bands.get(text, MISSING) for text in [*scale, *texts]} if sure else None


def _tiled(scale: list[Any], labels: dict[Any, str], numbers: dict[Any, list[int]]) -> dict[Any, Range]:
    """The bands, if they run up from 0 or 1 with no gap."""
    bands, reached = dict[Any, Range](), -1.0
    for index, code in enumerate(scale):
        own, known = numbers[code], parse_answer(labels[code])
        band: Range = own[0], own[-1]
        worded = len(own) == 1 and re.search(r"\d", labels[code]) and not folded(labels[code]).isdigit()
        if known is not None and known != MISSING:
            band = known
        elif worded and 0 < index == len(scale) - 1:  # "16 or more", or "more than 15"
            band = max(own[0], reached + 1), math.inf
        elif worded and index == 0 < len(scale) - 1 and own[0] > 1:  # "under 5", or "up to 4"
            band = 0, numbers[scale[1]][0] - 1
        follows = band[0] == reached + 1 or (index == 0 and band[0] == 1)
        if len(own) > 2 or own[-1] > _LARGEST_END or band[0] > band[1] or not follows:
            return {}
        bands[code], reached = band, band[1]
    return bands


def _of_labelled_counts(
    labels: dict[Any, str], numbers: dict[Any, list[int]], values: list[Any]
) -> dict[Any, Range] | None:
    """For plain counts with a few labels: on 0, on a cap, and on refusals."""
    counts = [value for value in values if value not in labels]
    if any(isinstance(value, str) for value in counts):
        return None
    bands: dict[Any, Range] = {}
    for code, own in numbers.items():
        if own == [code]:
            capped = code > max([1, *counts]) and not folded(labels[code]).isdigit()
            bands[code] = code, math.inf if capped else code
        elif not own and (code < 0 or (code >= _FIRST_REFUSAL and code not in (10, 11, 12))):
            bands[code] = MISSING
        else:
            return None
    return bands


def explains_labels(bands: dict[Any, Range], read: ReadColumn) -> bool:
    """Whether the draft gives a meaning to something unread. A stray word among counts is no reason for one."""
    meant = {as_text(code) for code, band in bands.items() if band != MISSING}
    return any(as_text(read.column.values[index]) in meant for index in read.unread)


def as_answer_codes(bands: dict[Any, Range]) -> dict[str, str | None]:
    return {as_text(code): written(*band) or None for code, band in bands.items()}
