"""`jaxcount init`: a draft of a survey file's config."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxcount.config.loading import validate
from jaxcount.config.schema import Coding, FileConfig, SurveyConfig
from jaxcount.errors import InputError, listing
from jaxcount.survey import rows
from jaxcount.survey.answers import read_answers
from jaxcount.survey.bands import as_answer_codes, draft_bands, explains_labels
from jaxcount.survey.drafting.battery import Battery, find_battery
from jaxcount.survey.formats import read_sheet
from jaxcount.survey.misreads.questions import Question, Unsettled
from jaxcount.survey.misreads.summaries import labelled_among_ids
from jaxcount.survey.reading import survey_in
from jaxcount.survey.roles import ROLES
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import folded, is_no_value, yaml_text

# The whole name, since `sex_workers` is a group.
_TRAIT = (
    r"(([a-z]{1,2}\d*|num|resp)[ _.])?(sex[oe]?|gender|age|edad|idade|alter|educ\w*|income|race|ethnic\w*|region|urban|"
    r"wave|year|ballot|household|hh|hhsize|n?child(s|ren)|n?kids|sib(ling)?s)([ _.](cat|code|group|size|years|\d+))?"
)
_MOST_COVARIATES = 12
_WIDTH = 116
Settings = dict[str, object]  # a section of the config, as it will be written


def _role_fault(sheet: Sheet, role: str, position: int) -> str:
    """Why a column whose name suits a role cannot have it."""
    column = sheet.column(position)
    if column.times[[is_no_value(value) for value in column.values]].any():
        return "it has blanks"
    if role == "id":
        return "its values repeat" if len(column.values) - 1 < 0.9 * len(sheet) else ""
    if len(column.values) <= 2:
        return "it is the same for everyone"
    if role == "weight":
        if "height" in map(folded, sheet.names) and 30 < np.median(sheet.numbers(column)[column.codes]) < 250:
            return "it looks like body weight"
        return "" if (sheet.numbers(column)[:-1] >= 0).all() else "not all its values are weights"
    return ""


def _roles(sheet: Sheet) -> tuple[dict[str, int], list[str]]:
    """The id and the design, with comments on those that were passed over."""
    roles: dict[str, int] = {}
    comments = []
    for role, pattern in ROLES.items():
        named = [
            at
            for at, name in enumerate(sheet.names)
            if re.fullmatch(pattern, folded(name)) and at not in roles.values()
        ]
        faults = {position: _role_fault(sheet, role, position) for position in named}
        if sound := [position for position in named if not faults[position]]:
            roles[role] = sound[0]
        if role != "id" and (others := [position for position in named if position != roles.get(role)]):
            reasons = (f"{sheet.names[at]} ({faults[at] or 'another came first'})" for at in others)
            comments.append(f"Not taken as the {role}: {listing(reasons)}.")
    return roles, comments


def _battery(sheet: Sheet, roles: dict[str, int]) -> Battery:
    named = [position for position, name in enumerate(sheet.names) if name and position not in roles.values()]
    battery = find_battery(sheet, [at for at in named if not re.fullmatch(_TRAIT, folded(sheet.names[at]))])
    if len(battery.columns) < 2:
        raise InputError(
            f"{sheet.source}: fewer than two columns look like answers. If each row is one answer, see "
            "survey.long in docs/files.md."
        )
    return battery


def _one_wave(sheet: Sheet) -> dict[str, str]:
    """For a panel with a row per respondent and wave, the wave with the most positive answers."""
    for position in (at for at, name in enumerate(sheet.names) if re.fullmatch(ROLES["id"], folded(name))):
        ids = rows.stripped(sheet, position)
        if ids.is_unique:
            break
        if ids.nunique() > len(ids) / 12 and (wave := rows.wave_column(sheet, ids.to_numpy())) is not None:
            column = sheet.column(wave)
            reads = (read_answers(sheet, at, Coding()) for at in _battery(sheet, {"id": position}).columns)
            positive = sum((read.low > 0)[read.column.codes].astype(int) for read in reads)
            return {column.name: column.shown()[int(np.bincount(column.codes, positive).argmax())]}
    return {}


def _groups(sheet: Sheet, columns: list[int]) -> tuple[dict[str, Settings], object]:
    """Each group's settings, and the codes that all of them share, if they do."""
    groups: dict[str, Settings] = {}
    for position in columns:
        group = groups[sheet.names[position]] = {}
        if position in sheet.titles:
            group["label"] = sheet.titles[position]
        read = read_answers(sheet, position, Coding())
        if (bands := draft_bands(read.column)) and explains_labels(bands, read):
            group["answer_codes"] = as_answer_codes(bands)
    first, *rest = (group.get("answer_codes") for group in groups.values())
    if first is None or any(codes != first for codes in rest):
        return groups, None
    return {name: {key: group[key] for key in group if key != "answer_codes"} for name, group in groups.items()}, first


def _questions(sheet: Sheet, settings: Settings, groups: dict[str, Settings]) -> list[Question]:
    config = validate(SurveyConfig, settings | {"groups": groups}, "The draft")
    assert isinstance(config.groups, dict)
    try:
        survey_in(sheet, config, config.groups)
    except Unsettled as error:
        return list(error.questions)
    except InputError as error:
        return [Question(str(error))]
    return []


def _comment(text: str, indent: str = "  ") -> list[str]:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _propose_missing_codes(questions: list[Question], settings: Settings, groups: dict[str, Settings]) -> list[str]:
    """Takes the likeliest reading of odd values, and returns comments on them. Those questions leave the list."""
    comments = []
    for question in [asked for asked in questions if asked.readings and asked.readings[0].key == "missing_codes"]:
        questions.remove(question)
        reading = question.readings[0]
        for name, codes in (reading.groups or {"": reading.value}).items():
            target = settings if reading.groups is None else groups[name]
            listed = target.get("missing_codes", [])
            assert isinstance(listed, list) and isinstance(codes, list)
            target["missing_codes"] = list(dict.fromkeys([*listed, *codes]))
        otherwise = "".join(f" {other.case}, take it out and add `{other.line()}`." for other in question.readings[1:2])
        comments.append(f"{question.finding} It is listed under missing_codes.{otherwise}")
    return comments


def _left_out(sheet: Sheet, battery: Battery) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for position, reason in battery.left_out.items():
        by_reason.setdefault(reason, []).append(sheet.names[position])
    for reason, names in by_reason.items():
        yield f"Left out ({reason}): {listing(names, 20)}."


def _covariates(sheet: Sheet, taken: set[int]) -> list[str]:
    others = [at for at, name in enumerate(sheet.names) if name and at not in taken and sheet.names.count(name) == 1]
    named = [position for position in others if re.fullmatch(_TRAIT, folded(sheet.names[position]))]
    few_valued = [position for position in others[:200] if 2 < len(sheet.column(position).values) <= 13]
    return [sheet.names[position] for position in sorted(list(dict.fromkeys(named + few_valued))[:_MOST_COVARIATES])]


def starter_config(path: Path, sheet_name: str | None = None, encoding: str | None = None) -> str:
    whole = rows.without_filler(read_sheet(path, FileConfig(sheet=sheet_name, encoding=encoding)), [])
    whole = rows.without_question_rows(whole, range(len(whole.names)))
    rows.require_any(whole)
    where = _one_wave(whole)
    sheet = rows.filtered(whole, SurveyConfig.model_validate({"where": where}))
    sheet = sheet.keep(~labelled_among_ids(sheet))
    roles, comments = _roles(sheet)
    battery = _battery(sheet, roles)
    groups, answer_codes = _groups(sheet, battery.columns)
    given = {"sheet": sheet_name, "encoding": encoding, "where": where, "answer_codes": answer_codes}
    settings: Settings = {role: sheet.names[position] for role, position in roles.items()}
    settings |= {key: value for key, value in given.items() if value}
    questions = _questions(whole, settings, groups)
    comments += _propose_missing_codes(questions, settings, groups)
    if where:
        comments.append("Ids repeat, as in a panel, so `where` keeps the rows with the most answers.")
    for name in (name for name in whole.names if re.fullmatch("wave|round|(survey ?_?)?year", folded(name))):
        if 2 < len(whole.column(whole.names.index(name)).values) <= 13:
            comments.append(f"To measure change, {'replace `where` by' if where else 'add'} `wave: {yaml_text(name)}`.")
    if answer_codes or any("answer_codes" in group for group in groups.values()):
        comments.append("The answer_codes were drafted from the numbers in the value labels. Confirm each of them.")
    if any("\ufffd" in title for title in sheet.titles.values()):
        comments.append("Some labels are in another encoding. Run init again with, say, --encoding latin1.")

    lines = ["# A draft: check each line. Paths are relative to this config.", "survey:"]
    lines += [f"  {key}: {yaml_text(value)}" for key, value in {"file": str(path.resolve()), **settings}.items()]
    lines += ["  # population: 10000000  # everyone that the known sizes are part of"]
    lines += [
        line
        for text in [*comments, *_left_out(sheet, battery)]
        for line in _comment(text.replace(f"{sheet.source}, ", "In "))
    ]
    lines += [
        "  groups:  # put each known size in place of null, and delete what is not a group or is another kind of tie"
    ]
    lines += [
        f"    {yaml_text(name)}: {yaml_text({'size': None, **group} if group else None)}"
        for name, group in groups.items()
    ]
    if covariates := _covariates(sheet, {*battery.columns, *roles.values()}):
        names = yaml_text(covariates)
        lines += ["# model:", f"#   degree_covariates: {names}", f"#   group_covariates: {names}"]
    for question in questions:
        lines += ["", *_comment(f"QUESTION. {question.finding}", "")]
        lines += [line for reading in question.readings for line in (f"# {reading.case}:", f"# {reading.line()}")]
    return "\n".join(lines) + "\n"
