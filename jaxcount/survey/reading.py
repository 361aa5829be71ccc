"""From a file or DataFrame and its settings to a `Survey`."""

import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.config.loading import validate
from jaxcount.config.schema import Coding, CovariateConfig, GroupConfig, SurveyConfig
from jaxcount.errors import InputError, counted, listing
from jaxcount.model.answers import Answers
from jaxcount.survey import limits, misreads, rows
from jaxcount.survey.answers import coarsened, read_answers
from jaxcount.survey.covariates import coarse_trait, read_covariate
from jaxcount.survey.files import read_sheet
from jaxcount.survey.groups import groups_frame, read_groups
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.survey import Survey

_MOST_TRAITS, _MOST_TRIED = 40, 150


def survey_from(frame: pd.DataFrame | None, groups: Any, settings: dict[str, Any]) -> Survey:
    """The Python API's way in."""
    if isinstance(groups, pd.Series | dict):
        groups = {name: None if pd.isna(size) is True else size for name, size in groups.items()}
    table = groups if isinstance(groups, pd.DataFrame) else None
    config = validate(SurveyConfig, {**settings, "groups": groups if table is None else None}, "Survey")
    if table is not None and table.index.name:
        table = table.reset_index()
    if frame is not None and frame.index.name and frame.index.name not in frame.columns:
        config = config.model_copy(update={"id": config.id or str(frame.index.name)})
        frame = frame.reset_index()
    return read_survey(config, frame, table)


def read_survey(config: SurveyConfig, frame: pd.DataFrame | None = None, table: pd.DataFrame | None = None) -> Survey:
    if frame is None and config.file is None:
        raise InputError("survey.file is missing: give the path of the table of answers.")
    groups = read_groups(config, table)
    described = groups_frame(groups, config.population)
    columns = [group.column or name for name, group in groups.items()]
    sheet = _open(config, frame, columns)
    positions = [sheet.find(column, f"for the group {name}") for name, column in zip(groups, columns, strict=True)]
    if len(set(positions)) < len(positions):
        twice = [name for name, position in zip(groups, positions, strict=True) if positions.count(position) > 1]
        raise InputError(f"{sheet.source}: the groups {listing(twice)} read the same column. Give each its own.")

    # With no column but answers, a respondent who knows nobody may have a wholly blank row.
    blank_is_zero = any(_coding(config, own).blank == "zero" for own in groups.values())
    sheet = rows.without_filler(sheet, positions, blank_is_zero and len(positions) == sum(map(bool, sheet.names)))
    if not len(sheet):
        raise InputError(f"{sheet.source}: there is a header but no row of answers. Check the file.")
    limits.require_table_within(len(sheet), len(groups), sheet.source)
    sheet = _settle_total(sheet, rows.labelled_total(sheet), config)
    sheet, ids = rows.identify(rows.filtered(sheet, config), config)
    if not len(sheet):
        raise InputError(f"{sheet.source}: survey.exclude leaves nobody. Shorten it.")
    read = [
        read_answers(sheet, position, _coding(config, own))
        for position, own in zip(positions, groups.values(), strict=True)
    ]
    notes = misreads.check_values(sheet, read)
    bounds = np.empty((2, len(read), len(sheet)), np.float32)
    for index, column in enumerate(read):
        bounds[:, index] = np.array(coarsened(column), np.float32).take(column.column.codes, axis=1)
    answers = Answers(*bounds.mT)
    total = misreads.totals_row(read)
    del read, bounds

    keep = sheet.cells.index.isin(_settle_total(sheet, total, config).cells.index)
    used = {
        *positions,
        *(
            position
            for name in [config.id, *_replicate_names(sheet, config)]
            if name
            for position in sheet.matches(name)
        ),
    }
    traits = _traits(sheet, used)
    answers = _settle_zeros(sheet, answers, traits, config, list(groups), notes)
    answered = answers.answered
    if silent := int((keep & ~answered.any(1)).sum()):
        notes.append(
            f"{counted(silent, 'respondent')} gave no answer at all and {'was' if silent == 1 else 'were'} left out."
        )
    keep &= answered.any(1)
    if not keep.all():
        sheet, ids, answers = sheet.keep(keep), ids[keep], answers.rows(keep)
        traits = {name: trait[keep].reset_index(drop=True) for name, trait in traits.items()}
    _require_answers(sheet, answers, list(groups))
    rows.require_distinct(sheet, ids, config.id)

    survey = Survey(ids, described, answers, config, {}, traits, *_design(sheet, config), tuple(notes), sheet)
    return survey.keeping({name: survey.covariate(name, "survey.covariates") for name in config.covariates})


def _open(config: SurveyConfig, frame: pd.DataFrame | None, columns: list[str]) -> Sheet:
    if frame is not None:
        sheet = Sheet.from_frame(frame, "the DataFrame")
        sheet = sheet.keep(~sheet.cells.index.isin(config.skip_rows))
    else:
        expected = [config.long.group, config.long.answer] if config.long else columns
        sheet = read_sheet(Path(str(config.file)), config, [*expected, *filter(None, [config.id])])
    if repeated := [name for name, times in pd.Series(sheet.names).value_counts().items() if name and times > 1]:
        sheet.find(str(repeated[0]), "")
    if config.long is None:
        return sheet
    sheet = rows.without_filler(sheet, [sheet.find(config.long.answer, "survey.long.answer")])
    return rows.widened(rows.filtered(sheet, config), config, columns)


def _coding(config: SurveyConfig, group: GroupConfig) -> Coding:
    own = {name: getattr(group, name) for name in Coding.model_fields}
    return Coding.model_construct(**{name: getattr(config, name) if x is None else x for name, x in own.items()})


def _settle_total(sheet: Sheet, row: int | None, config: SurveyConfig) -> Sheet:
    if row is None or config.totals_row == "keep":
        return sheet
    if config.totals_row is None:
        advice = "Add `survey.totals_row: drop`, or `survey.totals_row: keep` if it is a respondent."
        raise InputError(f"{sheet.place(row)}: this looks like a row of totals. {advice}")
    return sheet.keep(np.arange(len(sheet)) != row)


def _traits(sheet: Sheet, used: set[int]) -> dict[str, pd.Series]:
    traits: dict[str, pd.Series] = {}
    others = [position for position, name in enumerate(sheet.names) if name and position not in used]
    for position in others[:_MOST_TRIED]:
        if len(traits) < _MOST_TRAITS and (trait := coarse_trait(sheet, position)) is not None:
            traits[sheet.names[position]] = trait
    return traits


def _settle_zeros(
    sheet: Sheet,
    answers: Answers,
    traits: dict[str, pd.Series],
    config: SurveyConfig,
    groups: list[str],
    notes: list[str],
) -> Answers:
    if config.zeros == "real":
        return answers
    categories = {name: trait.array for name, trait in traits.items() if trait.dtype == "category"}
    blanked = np.zeros(answers.low.shape, bool)
    for cells, place, column in misreads.never_asked(answers, categories):
        if config.zeros is None:
            names = np.array(groups)[cells.any(0)]
            keep = f"keep only some rows with `survey.where: {{{column}: ...}}`, " if column else ""
            raise InputError(
                f"{sheet.place(int(cells.any(1).argmax()))} and on: {place}, every answer is 0 for {listing(names)}, "
                f"as if the questions were never asked. If so, {keep}add `survey.zeros: not_asked`; if the zeros "
                "are answers, add `survey.zeros: real`."
            )
        if column or not (cells & blanked).any():
            blanked |= cells
    if not blanked.any():
        return answers
    notes.append(f"{counted(int(blanked.sum()), 'zero')} in blocks that were never asked count as missing.")
    return answers.without(blanked)


def _require_answers(sheet: Sheet, answers: Answers, groups: list[str]) -> None:
    if len(answers.low) < 2:
        raise InputError(f"{sheet.source}: fewer than two rows hold an answer. Check the file, and any filter.")
    if unasked := [groups[index] for index in np.flatnonzero(~answers.answered.any(0))]:
        advice = "Take it out of survey.groups, or add `survey.blank: zero` if a blank means nobody."
        raise InputError(f"{sheet.source}: nobody answered about {listing(unasked)}. {advice}")
    if not answers.low.any():
        raise InputError(f"{sheet.source}: no answer is above 0, so there is nothing to estimate. Check the columns.")


def _replicate_names(sheet: Sheet, config: SurveyConfig) -> list[str]:
    return [name for pattern in config.replicate_weights for name in fnmatch.filter(sheet.names, pattern) or [pattern]]


def _design(sheet: Sheet, config: SurveyConfig) -> tuple[pd.DataFrame, np.ndarray | None]:
    def weights(name: str, wanted_for: str, least: float = 0) -> np.ndarray:
        values = sheet.number_per_row(sheet.find(name, wanted_for))
        if not (good := values >= least).all() or not values.any():
            advice = "Correct it, or leave the respondent out with survey.exclude."
            wanted = "a number" if least else "a positive number"
            raise InputError(f"{sheet.place(int(good.argmin()), name)}: a weight must be {wanted}. {advice}")
        return values

    design: dict[str, Any] = {}
    if config.weight:
        design["weight"] = weights(config.weight, "survey.weight")
    for role in ("stratum", "cluster"):
        if name := getattr(config, role):
            position = sheet.find(name, f"survey.{role}")
            design[role] = read_covariate(sheet, position, CovariateConfig(type="category")).cat.codes.to_numpy(
                np.int32
            )
            if (design[role] < 0).any():
                raise InputError(f"{sheet.place(int(design[role].argmin()), name)}: the {role} is blank. Fill it in.")
    # Calibration can make a replicate weight negative.
    replicates = [weights(name, "survey.replicate_weights", -np.inf) for name in _replicate_names(sheet, config)]
    if len(replicates) == 1:
        raise InputError("survey.replicate_weights: name at least two columns, or a pattern such as `repwt*`.")
    return pd.DataFrame(design), np.column_stack(replicates) if replicates else None
