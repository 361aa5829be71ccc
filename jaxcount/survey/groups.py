"""The groups that were asked about, from the config or from a table of their own."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from jaxcount.config.schema import GroupConfig, KnownSize, SurveyConfig
from jaxcount.errors import InputError, nearest
from jaxcount.survey import limits
from jaxcount.survey.formats import read_sheet
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import is_no_value, name_key, value_key

_FIELDS = {
    "group": ("group", "name", "group_name"),
    "wave": ("wave",),
    "known_size": ("known_size", "size"),
    "known_share": ("known_share", "share"),
    "size_sd": ("size_sd",),
    "column": ("column",),
    "label": ("label",),
    "kind": ("kind",),
}
Value = TypeVar("Value")


def read_groups(config: SurveyConfig, frame: pd.DataFrame | None = None) -> dict[str, GroupConfig]:
    """Each group's settings, in order."""
    if frame is not None:
        groups = _from_sheet(Sheet.from_frame(frame, "the groups table"), config)
    elif isinstance(config.groups, str):
        table = config.groups_table
        expected = [name for field, names in _FIELDS.items() for name in (getattr(table, field), *names) if name]
        groups = _from_sheet(read_sheet(Path(config.groups), table, expected), config)
    else:
        groups = dict(config.groups or {})
    for name, extra in config.add_groups.items():
        spelling = next((spelling for spelling in groups if name_key(spelling) == name_key(name)), name)
        groups[spelling] = groups.get(spelling, GroupConfig()).model_copy(update=_changes(extra))
    if len(groups) < 2:
        raise InputError(
            "survey.groups: name at least two groups, in a table or like `{twin: 5300000, homeless: null}`."
        )
    limits.require_within(len(groups), limits.GROUPS, "groups", "survey.groups")
    for name, group in groups.items():
        if group.waves and config.wave is None:
            raise InputError(f"survey.groups.{name}: sizes by wave need survey.wave, the column of each row's wave.")
        if problem := size_problem(group, steady_population(config)):
            raise InputError(f"survey.groups.{name}: {problem}")
    return groups


def _changes(extra: GroupConfig) -> dict[str, object]:
    """A size that is given, or taken away, is so in every wave."""
    changes = {key: getattr(extra, key) for key in extra.model_fields_set}
    return {"waves": None, **changes} if {"size", "share"} & set(changes) else changes


def steady_population(config: SurveyConfig) -> float | None:
    """The population, unless it differs by wave."""
    if isinstance(config.population, dict) and config.wave is None:
        raise InputError("survey.population: numbers by wave need survey.wave, the column of each row's wave.")
    return None if isinstance(config.population, dict) else config.population


def for_wave(wave: str, values: Mapping[str, Value] | None) -> Value | None:
    return next((value for name, value in (values or {}).items() if value_key(name) == value_key(wave)), None)


def size_problem(group: KnownSize, population: float | None) -> str:
    if group.size is not None and group.size < 1:
        return f"the known size is {group.size:g}. Leave an unknown size empty, and give a fraction as a share."
    if group.share is not None and not 0 < group.share < 1:
        return f"the known share is {group.share:g}. Write a fraction between 0 and 1, such as 0.05 for 5%."
    if group.size and population and group.size >= population:
        return (
            f"the known size, {group.size:,.0f}, is not under the population, {population:,.0f}. Correct one of them."
        )
    if group.size and group.share and population and abs(group.size / population / group.share - 1) > 0.1:
        return "the known size and the known share disagree. Give only one."
    if group.size_sd is not None and (group.size_sd < 0 or not group.size):
        return "size_sd needs a known size, and cannot be negative."
    return ""


def _from_sheet(sheet: Sheet, config: SurveyConfig) -> dict[str, GroupConfig]:
    table, positions = config.groups_table, {}
    for field, usual in (_FIELDS | {"wave": (config.wave, "wave") if config.wave else ()}).items():
        name = getattr(table, field) or next((name for name in usual if sheet.matches(name)), None)
        if name:
            positions[field] = sheet.find(name, f"survey.groups_table.{field}")
    others = [name for index, name in enumerate(sheet.names) if name and index not in positions.values()]
    if "group" not in positions:
        advice = f"Name it with `survey.groups_table: {{group: {next(iter(others), 'NAME')}}}`."
        raise InputError(f'{sheet.source}: there is no column "group". {advice}')
    if not {"known_size", "known_share"} & set(positions) and others:
        raise InputError(
            f'{sheet.source}: there is no column "known_size" or "known_share". Name it, such as '
            f"`survey.groups_table: {{known_size: {others[0]}}}`, or add an empty one if no size is known."
        )
    texts = {field: sheet.text_per_row(position) for field, position in positions.items()}
    filled = np.logical_or.reduce([column != "" for column in texts.values()])
    header = texts["group"] == sheet.names[positions["group"]]
    sheet = sheet.keep(filled & ~header)
    most = limits.GROUPS * (limits.WAVES if "wave" in positions else 1)
    limits.require_within(len(sheet), most, "groups", sheet.source)

    columns: dict[str, list[str | float | None]] = {}
    for field, position in positions.items():
        if field in ("known_size", "known_share", "size_sd"):
            numbers = sheet.number_per_row(position, whole=field != "known_share")
            columns[field.removeprefix("known_")] = [None if np.isnan(x) else float(x) for x in numbers]
        elif field != "group":
            columns[field] = [None if is_no_value(text) else text for text in sheet.text_per_row(position)]
    waves = columns.pop("wave", [None] * len(sheet))
    groups: dict[str, GroupConfig] = {}
    seen, population, spelling = set(), steady_population(config), dict[str, str]()
    for row, (name, wave) in enumerate(zip(sheet.text_per_row(positions["group"]), waves, strict=True)):
        name = spelling.setdefault(name_key(name), name) if "wave" in positions else name
        group = GroupConfig.model_construct(None, **{field: values[row] for field, values in columns.items()})
        problem = size_problem(group, population) if name else "the group has no name. Name it, or remove the row."
        if (name, value_key(wave)) in seen:
            problem = f"this group is listed twice{f' for {wave}' if wave else ''}. Keep one row."
            problem += " If the rows are for different waves, add survey.wave." * (config.wave is None)
        elif name in groups and group.column and groups[name].column not in (None, group.column):
            problem = "its column differs by wave. Put all waves' answers about it in one column."
        if problem:
            raise InputError(f'{sheet.place(row)}, group "{name}": {problem}')
        seen.add((name, value_key(wave)))
        groups[name] = _with_row(groups.get(name, GroupConfig()), group, wave)
    return groups


def _with_row(group: GroupConfig, row: GroupConfig, wave: object) -> GroupConfig:
    """A row with no wave is for every wave that has no row of its own."""
    given = {key: value for key, value in row if value is not None}
    if wave:
        known = KnownSize.model_construct(None, **{key: given.pop(key, None) for key in KnownSize.model_fields})
        given["waves"] = (group.waves or {}) | {str(wave): known}
    return group.model_copy(update=given)


def groups_frame(groups: dict[str, GroupConfig], population: float | None) -> pd.DataFrame:
    """A row per group. Sizes and shares are both filled in where the population is known."""
    size, share, sd = (
        np.array([getattr(group, x) for group in groups.values()], float) for x in ("size", "share", "size_sd")
    )
    if population is None and not np.isnan(size).all():
        raise InputError("survey.population: known sizes need the size of the whole population. Add it.")
    if population is not None:
        share = np.where(np.isnan(size), share, size / population)
        size = np.where(np.isnan(size), share * population, size)
    columns = {
        "label": [group.label or name for name, group in groups.items()],
        "kind": [group.kind or "" for group in groups.values()],
        "known_size": size,
        "known_share": share,
        "size_sd": sd,
    }
    return pd.DataFrame(columns, pd.Index(list(groups), name="group"))


def by_group(names: pd.Index, values: dict[str, float], wanted_for: str) -> np.ndarray:
    """A config's numbers for some groups, with NaN for the others."""
    result = np.full(len(names), np.nan)
    for name, value in values.items():
        result[group_position(names, name, wanted_for)] = value
    return result


def group_position(names: pd.Index, name: str, wanted_for: str) -> int:
    """Where a group that a config names stands."""
    exact = [place for place, group in enumerate(names) if group == name]
    places = exact or [place for place, group in enumerate(names) if name_key(group) == name_key(name)]
    if len(places) != 1:
        raise InputError(f'{wanted_for}: there is no group "{name}". {nearest(name, names)}')
    return places[0]
