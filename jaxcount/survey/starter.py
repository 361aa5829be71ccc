"""`jaxcount init`: a first guess at a survey file's config."""

import json
import re
from pathlib import Path

import numpy as np

from jaxcount.config.schema import Coding, FileConfig
from jaxcount.errors import InputError, listing
from jaxcount.survey import misreads, rows
from jaxcount.survey.answers import read_answers
from jaxcount.survey.files import read_sheet
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, folded

_ROLES = {
    "id": r"(respondent|resp|case|person|participant|record)?[ _.]?id|respondent|uuid|serial",
    "weight": r"(.*[ _.]|ind|hh|p|samp\w*|final)?(weights?|wgt|wt)([ _.\d].*)?|wtss.*",
    "stratum": r".*strat(um|a)?",
    "cluster": r".*(cluster|psu).*",
}
_TRAIT = (
    r"(.*[ _.])?(sex|gender|age|educ\w*|income|race|ethnic\w*|region|urban|wave|year|ballot|married|"
    r"household)([ _.].*)?"
)


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[^\W\d][\w./]*", text) and text.lower() not in ("null", "true", "false")
    return text if plain else json.dumps(text, ensure_ascii=False)


def _as_answers(sheet: Sheet, position: int) -> tuple[list[int], bool] | None:
    """If a column looks like answers: its likely missing codes, and whether it looks like category codes."""
    numbers = sheet.numbers(column := sheet.column(position), whole=True)
    negative = sorted(int(number) for number in numbers if number < 0 and number % 1 == 0)
    if len(negative) > 3:
        return None
    read = read_answers(sheet, position, Coding(missing_codes=[str(code) for code in negative]))
    codes = misreads.likely_codes(tally := read.tally())
    given = ((read.low > 0) | (read.high < np.inf)) & ~np.isin(read.low, codes)
    values = read.low[column.codes][given[column.codes]]
    if not len(values) or values.min() > 1 or (not tally and not column.labels and read.low.max() <= 1):
        return None
    coded = bool(tally) and bool(values.min() == 1)
    if coded and (values.max() > 9 or (values == 1).mean() < 0.25):
        return None
    return negative + codes, coded


def starter_config(path: Path, sheet_name: str | None = None) -> str:
    sheet = rows.without_filler(read_sheet(path, FileConfig(sheet=sheet_name)), [])
    roles, groups, covariates, codes, coded = dict[str, str](), [], [], set[int](), []
    for position, name in enumerate(sheet.names):
        column = sheet.column(position)
        distinct = sum(as_text(value) != "" for value in column.values)
        role = next(
            (role for role, pattern in _ROLES.items() if role not in roles and re.fullmatch(pattern, folded(name))),
            None,
        )
        if not name or not distinct:
            continue
        if role == "weight" and not (sheet.numbers(column)[:-1] > 0).all():
            role = None
        if role and (role != "id" or distinct > 0.9 * len(sheet)):
            roles[role] = name
            continue
        try:
            found = None if re.fullmatch(_TRAIT, folded(name)) else _as_answers(sheet, position)
        except InputError:
            found = None
        if found is not None:
            groups.append(name)
            codes.update(found[0])
            coded += [name] * found[1]
        elif 1 < distinct <= 12 or re.fullmatch(_TRAIT, folded(name)):
            covariates.append(name)
    if len(groups) < 2:
        raise InputError(
            f"{sheet.source}: fewer than two columns look like answers. If each row is one answer, see "
            "survey.long in docs/files.md."
        )

    lines = [
        "# A first guess: check each line. Paths are relative to this config.",
        "survey:",
        f"  file: {_quoted(str(path.resolve()))}",
    ]
    lines += [f"  sheet: {_quoted(sheet_name)}"] if sheet_name else []
    lines += [f"  {role}: {_quoted(name)}" for role, name in roles.items()]
    lines += ["  # population: 10000000  # everyone that the known sizes are part of"]
    if codes:
        lines += [f"  missing_codes: {sorted(codes)}  # these look like refusals; if they are counts, use real_counts"]
    if coded:
        lines += [
            f"  # Nobody answers 0 in {' '.join(listing(coded).split())}. If those are category codes, "
            "say what they mean:",
            "  # answer_codes: {1: 0, 2: 1, 3: 2-5, 4: 6-10, 5: 11+}",
        ]
    lines += [
        "  # blank: zero  # if an empty cell means nobody",
        "  groups:  # put each known size in place of null, and delete what is not a group",
    ]
    lines += [f"    {_quoted(name)}: null" for name in groups]
    if covariates:
        names = ", ".join(map(_quoted, covariates))
        lines += ["# model:", f"#   degree_covariates: [{names}]", f"#   group_covariates: [{names}]"]
    return "\n".join(lines) + "\n"
