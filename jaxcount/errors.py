"""The errors that users can mend themselves, and words for them."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data or settings. The message names the file, the place and the fix."""


class NotKept(InputError):
    """A saved run lacks a column that its survey file may have."""


class SaveError(OSError):
    """Work was done, but not all of it could be written. The message says what was kept, and how to go on."""


def cause_of(error: BaseException) -> str:
    """In one line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    text = next(iter(str(error).splitlines()), "").rstrip(".")
    return text if isinstance(error, InputError | SaveError) else f"{type(error).__name__}: {text[:200]}"


def nearest(word: object, choices: Iterable[object]) -> str:
    """A sentence that suggests what was meant, or lists the choices."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    if close := difflib.get_close_matches(str(word).casefold(), names, 1):
        return f'Did you mean "{names[close[0]]}"?'
    return f"Choose from: {listing(names.values(), 20)}." if names else ""


def listing(items: Iterable[object], most: int = 6) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_words(items: Iterable[object]) -> str:
    """All of them, as in a sentence."""
    *first, last = [str(item) for item in items] or [""]
    return f"{', '.join(first)} and {last}" if first else last
