"""Covariate terms such as `sex:age` or `log(income)`. They are parsed, never evaluated."""

import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxcount.errors import InputError, listing
from jaxcount.survey import limits
from jaxcount.survey.survey import Survey

TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "square": np.square,
}
_SPLINES, _OTHER_SPLINES = ("spline", "ns"), ("bs", "cr")
_CALL = re.compile(r"(?P<function>\w+)\(\s*(?P<column>.+?)\s*(?:,\s*(?:(?P<key>df|degree)\s*=\s*)?(?P<size>\d+)\s*)?\)")


class Factor(NamedTuple):
    """One column of the survey, and how it enters a term."""

    column: str
    function: str = ""
    size: int = 0

    def __str__(self) -> str:
        if not self.function or self.function == "C":
            return self.column
        return f"{self.function}({self.column}{f', {self.size}' if self.size else ''})"


Term = tuple[Factor, ...]


def term_name(term: Term) -> str:
    """Text that parses back to the term."""
    return ":".join(f"C({factor.column})" if factor.function == "C" else str(factor) for factor in term)


def parse_terms(text: str, survey: Survey) -> list[Term]:
    """`a*b` is a, b and a:b."""
    if survey.has_column(text):
        return [(Factor(text),)]
    parts = [tuple(_factor(word.strip(), survey) for word in part.split(":")) for part in text.split("*")]
    limits.require_within(sum(map(len, parts)), 4, "columns in one term", f'the covariate "{text}"')
    choices = (choice for size in range(len(parts)) for choice in itertools.combinations(parts, size + 1))
    return [tuple(itertools.chain(*choice)) for choice in choices]


def _factor(text: str, survey: Survey) -> Factor:
    if survey.has_column(text) or not re.search(r"[()+^]|^$", text):
        return Factor(text)
    call = _CALL.fullmatch(text)
    functions = (*TRANSFORMS, *_SPLINES, *_OTHER_SPLINES, "poly", "C")
    if call is None or call["function"] not in functions or not 1 <= int(call["size"] or 1) <= 12:
        raise InputError(
            f'The covariate "{text[:60]}" is neither a column nor a term. Terms are a:b, a*b, C(a), poly(a, 2), '
            f"spline(a, 4) with up to 12 columns, and {listing(TRANSFORMS)} of a column."
        )
    factor = _called(call)
    if cause := _false_friend(call):
        raise InputError(f'The covariate "{text}" is not offered: {cause}. Write {term_name((factor,))} if that suits.')
    return factor


def _called(call: re.Match[str]) -> Factor:
    if call["function"] in (*_SPLINES, *_OTHER_SPLINES):
        return Factor(call["column"], "spline", int(call["size"] or 3))
    return Factor(call["column"], call["function"], int(call["size"] or 2) if call["function"] == "poly" else 0)


def _false_friend(call: re.Match[str]) -> str:
    """Why a call would not do here what it does in R."""
    if call["function"] in _OTHER_SPLINES or (call["function"] in _SPLINES and call["key"] == "degree"):
        return "the only spline is the natural cubic one"
    return f"{call['function']} takes no number" if call["size"] and not _called(call).size else ""


def as_once_read(text: str, survey: Survey) -> str:
    """A saved run's term, with any call that is now refused written as what it meant when the run was fitted."""

    def meant(word: re.Match[str]) -> str:
        call = None if survey.has_column(word[0].strip()) else _CALL.fullmatch(word[0].strip())
        return term_name((_called(call),)) if call and _false_friend(call) else word[0]

    return text if survey.has_column(text) else re.sub(r"[^:*]+", meant, text)
