"""From a file or DataFrame and its settings to a `Survey`."""

import fnmatch
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxcount.config.loading import validate, with_absolute_paths
from jaxcount.config.schema import Coding, CovariateConfig, GroupConfig, SurveyConfig
from jaxcount.errors import InputError, counted, listing
from jaxcount.model.answers import Answers
from jaxcount.survey import limits, rows
from jaxcount.survey.answers import ReadColumn, coarsened, read_answers, spread_out
from jaxcount.survey.covariates import coarse_trait, read_covariate
from jaxcount.survey.formats import read_sheet
from jaxcount.survey.groups import groups_frame, read_groups, steady_population
from jaxcount.survey.misreads import cells, shapes, summaries, values, zeros
from jaxcount.survey.misreads.questions import Questions, Reading
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.survey import GivenGroups, Survey
from jaxcount.survey.text import as_text
from jaxcount.survey.waves import Waves, read_wave

_MOST_TRAITS, _MOST_TRIED = 40, 150


def survey_from(frame: pd.DataFrame | None, groups: GivenGroups, settings: dict[str, object]) -> Survey:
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
    survey = read_survey(config, frame, table)
    return replace(survey, config=with_absolute_paths(config, Path()))


def read_survey(
    config: SurveyConfig,
    frame: pd.DataFrame | None = None,
    table: pd.DataFrame | None = None,
    covariates: Sequence[str] = (),
) -> Survey:
    """`covariates` names columns that will be wanted later, so that questions about them come with the others."""
    if frame is None and config.file is None:
        raise InputError("survey.file is missing: give the path of the table of answers.")
    groups = read_groups(config, table)
    columns = [group.column or name for name, group in groups.items()]
    return survey_in(_open(config, frame, columns), config, groups, covariates)


def survey_in(
    sheet: Sheet, config: SurveyConfig, groups: dict[str, GroupConfig], covariates: Sequence[str] = ()
) -> Survey:
    described = pd.DataFrame() if config.wave else groups_frame(groups, steady_population(config))
    questions = Questions(groups)
    notes: list[str] = []
    positions = _answer_positions(sheet, groups)
    sheet, ids, read, answers = _respondents(sheet, positions, config, questions, notes)
    _coarsen(answers, read)

    named = [config.id, *_replicate_names(sheet, config)]
    traits = _traits(sheet, {*positions, *(position for name in named if name for position in sheet.matches(name))})
    categories = {name: trait.array for name, trait in traits.items() if trait.dtype == "category"}
    notes += _ask_about_answers(sheet, read, categories, questions)
    wave = None
    if config.wave:
        wave, said = read_wave(sheet, config)
        notes += said
        unasked = zeros.unasked_in_waves(sheet, wave, answers, _left_blank(read, wave), config.zeros, questions)
        if unasked.any():
            notes.append(f"{counted(int(unasked.sum()), 'answer')} that a wave never asked for count as missing.")
            answers = answers.without(unasked)
    del read
    if config.zeros is None:
        zeros.ask_about_blocks(sheet, answers, categories, list(groups), questions)
    elif config.zeros == "not_asked" and (unasked := zeros.unasked_cells(answers, categories)).any():
        notes.append(f"{counted(int(unasked.sum()), 'zero')} in blocks that were never asked count as missing.")
        answers = answers.without(unasked)

    answered = answers.answered
    keep = np.asarray(answered.any(1))
    if not keep.all() and (keep.any() or not questions.asked):
        silent = int((~keep).sum())
        notes.append(
            f"{counted(silent, 'respondent')} gave no answer at all and {'was' if silent == 1 else 'were'} left out."
        )
        sheet, ids, answers = sheet.keep(keep), ids[keep], answers.rows(keep)
        wave = None if wave is None else wave[keep]
        traits = {name: trait[keep].reset_index(drop=True) for name, trait in traits.items()}
    if not questions.asked:
        _require_answers(sheet, answers, np.asarray(answered.any(0)), list(groups))
    if missing := answers.low.size - np.count_nonzero(answered):
        notes.append(f"{missing:,} of the {answers.low.size:,} answers {'is' if missing == 1 else 'are'} missing.")

    heaped = tuple(name for name, group in groups.items() if _coding(config, group).heaping)
    survey = Survey(ids, described, answers, config, traits=traits, heaped=heaped, notes=tuple(notes), sheet=sheet)
    if wave is not None:
        waves = Waves.of(wave, asked := answers.answered, groups, config)
        survey = replace(survey, waves=waves, groups=waves.describe(groups, asked))
    with questions.gathering():
        rows.require_distinct(sheet, ids, config.id, wave)
    survey = _with_other_columns(survey, sheet, covariates, questions)
    questions.stop_if_any()
    return survey


def _left_blank(columns: list[ReadColumn], wave: pd.Categorical) -> np.ndarray:
    """Waves × groups: where every cell is empty."""
    typed = [np.array([as_text(value) != "" for value in read.column.values])[read.column.codes] for read in columns]
    return np.column_stack([np.bincount(wave.codes, cells) == 0 for cells in typed])


def _answer_positions(sheet: Sheet, groups: dict[str, GroupConfig]) -> list[int]:
    positions = [sheet.find(group.column or name, f"for the group {name}") for name, group in groups.items()]
    if len(set(positions)) < len(positions):
        twice = [name for name, position in zip(groups, positions, strict=True) if positions.count(position) > 1]
        raise InputError(f"{sheet.source}: the groups {listing(twice)} read the same column. Give each its own.")
    return positions


def _coarsen(answers: Answers, columns: list[ReadColumn]) -> None:
    """In place, since the table may be large and most columns do not change."""
    for index, read in enumerate(columns):
        for bound, before, after in zip(answers, (read.low, read.high), coarsened(read), strict=True):
            if (before != after).any():
                bound[:, index] = after[read.column.codes]


def _with_other_columns(survey: Survey, sheet: Sheet, covariates: Sequence[str], questions: Questions) -> Survey:
    """The design and the covariates are read. Each complaint joins the questions."""
    config = survey.config
    with questions.gathering():
        design, replicate_weights = _design(sheet, config)
        survey = replace(survey, design=design, replicate_weights=replicate_weights)
    for name in config.covariates:
        with questions.gathering():
            survey = survey.keeping({name: survey.covariate(name, "survey.covariates")})
    for name in filter(survey.has_column, covariates if questions.asked or len(covariates) > 1 else ()):
        with questions.gathering():
            survey.covariate(name, "model")
    return survey


def _respondents(
    sheet: Sheet, positions: list[int], config: SurveyConfig, questions: Questions, notes: list[str]
) -> tuple[Sheet, np.ndarray, list[ReadColumn], Answers]:
    """The rows that are respondents, with their ids, and their answers by column and as a table."""
    codings = {name: _coding(config, group) for name, group in questions.groups.items()}
    # With no column but answers, a respondent who knows nobody may have a wholly blank row.
    blank_is_zero = any(coding.blank == "zero" for coding in codings.values())
    sheet = rows.without_filler(sheet, positions, blank_is_zero and len(positions) == sum(map(bool, sheet.names)))
    rows.require_any(sheet)
    limits.require_table_within(len(sheet), len(positions), sheet.source)
    whole = sheet
    sheet = rows.without_question_rows(sheet, positions)
    if len(sheet) < len(whole):
        notes.append(f"Left out as part of the header: {whole.places(np.arange(len(whole) - len(sheet)))}.")

    def read_from(sheet: Sheet) -> list[ReadColumn]:
        return [
            read_answers(sheet, position, coding, name)
            for position, (name, coding) in zip(positions, codings.items(), strict=True)
        ]

    # Totals are of the whole file, so they are looked for before any filter.
    read = read_from(sheet)
    answers = _table(read)
    id_column = sheet.matches(config.id) if config.id else []
    others = list(dict.fromkeys([*id_column, *(at for at in range(len(sheet.names)) if at not in positions)]))
    summary = summaries.summary_rows(sheet, read, answers, others)
    places = sheet.places(np.flatnonzero(summary))
    if summary.any() and config.totals_row is None:
        questions.ask(
            f"{sheet.source}, {places}: this looks like a row of totals or of other summaries.",
            Reading("If so", "totals_row", "drop"),
            Reading("If it is a respondent", "totals_row", "keep"),
        )
    elif summary.any() and config.totals_row == "drop":
        notes.append(f"Left out as totals or other summaries: {places}.")

    whole = sheet
    sheet, ids = rows.identify(rows.filtered(sheet.keep(~summary | (config.totals_row == "keep")), config), config)
    if not len(sheet):
        raise InputError(f"{sheet.source}: survey.exclude leaves nobody. Shorten it.")
    if len(sheet) < len(whole):
        read = read_from(sheet)
        answers = _table(read)
    if config.totals_row == "keep":
        read = [summaries.with_rows_real(column, sheet.cells.index.isin(whole.cells.index[summary])) for column in read]
    return sheet, ids, read, answers


def _table(read: list[ReadColumn]) -> Answers:
    return Answers(
        spread_out(read, [column.low for column in read]), spread_out(read, [column.high for column in read])
    )


def _ask_about_answers(sheet: Sheet, read: list[ReadColumn], traits: zeros.Traits, questions: Questions) -> list[str]:
    """Each step leaves to the next the columns that it had no question about. Returns notes on lesser oddities."""
    plain = shapes.ask_about_codes(sheet, cells.ask_about_cells(sheet, read, questions), questions)
    if not plain:
        return []
    zeros.ask_about_blanks(sheet, plain, traits, questions)
    bare = values.ask_about_values(sheet, plain, questions)
    return [*shapes.ask_about_cap(sheet, plain, bare, questions), *values.lone_answer_notes(plain, bare)]


def _open(config: SurveyConfig, frame: pd.DataFrame | None, columns: list[str]) -> Sheet:
    if frame is not None:
        sheet = Sheet.from_frame(frame, "the DataFrame")
        sheet = sheet.keep(~sheet.cells.index.isin(config.skip_rows))
    else:
        expected = [config.long.group, config.long.answer] if config.long else columns
        sheet = read_sheet(Path(str(config.file)), config, [*expected, *filter(None, [config.id])])
    if config.long is None:
        return sheet
    sheet = rows.without_filler(sheet, [sheet.find(config.long.answer, "survey.long.answer")])
    return rows.widened(rows.filtered(sheet, config), config, columns)


def _coding(config: SurveyConfig, group: GroupConfig) -> Coding:
    given = {name: getattr(group, name) for name in Coding.model_fields}
    return Coding.model_construct(**{name: getattr(config, name) if x is None else x for name, x in given.items()})


def _traits(sheet: Sheet, used: set[int]) -> dict[str, pd.Series]:
    traits: dict[str, pd.Series] = {}
    others = [position for position, name in enumerate(sheet.names) if name and position not in used]
    for position in others[:_MOST_TRIED]:
        with suppress(InputError):  # no column that the config leaves alone may stop a run
            if len(traits) < _MOST_TRAITS and (trait := coarse_trait(sheet, position)) is not None:
                traits[sheet.names[position]] = trait
    return traits


def _require_answers(sheet: Sheet, answers: Answers, asked: np.ndarray, groups: list[str]) -> None:
    if len(answers.low) < 2:
        raise InputError(f"{sheet.source}: fewer than two rows hold an answer. Check the file, and any filter.")
    if unasked := [groups[index] for index in np.flatnonzero(~asked)]:
        advice = "Take it out of survey.groups, or add `survey.blank: zero` if a blank means nobody."
        raise InputError(f"{sheet.source}: nobody answered about {listing(unasked)}. {advice}")
    if not answers.low.max():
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

    design: dict[str, np.ndarray] = {}
    if config.weight:
        design["weight"] = weights(config.weight, "survey.weight")
    for role in ("stratum", "cluster"):
        if name := getattr(config, role):
            position = sheet.find(name, f"survey.{role}")
            categories = read_covariate(sheet, position, CovariateConfig(type="category"))
            design[role] = categories.cat.codes.to_numpy(np.int32)
            if (design[role] < 0).any():
                raise InputError(f"{sheet.place(int(design[role].argmin()), name)}: the {role} is blank. Fill it in.")
    # Calibration can make a replicate weight negative.
    replicates = [weights(name, "survey.replicate_weights", -np.inf) for name in _replicate_names(sheet, config)]
    if len(replicates) == 1:
        raise InputError("survey.replicate_weights: name at least two columns, or a pattern such as `repwt*`.")
    return pd.DataFrame(design), np.column_stack(replicates) if replicates else None
