"""From what a user gives, a `Survey`, a config or an earlier fit with any settings, to a problem."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from jaxcount.config.loading import anchored, changed, load_config
from jaxcount.config.schema import Config
from jaxcount.errors import InputError, NotKept
from jaxcount.problem.model_choice import require_priors_used
from jaxcount.problem.problem import Problem
from jaxcount.problem.rereading import to_read_afresh
from jaxcount.runtime.devices import leads_cluster
from jaxcount.storage import run_folder
from jaxcount.survey.reading import read_survey
from jaxcount.survey.survey import Survey
from jaxcount.workflows.result import Fit

Source = Survey | Config | Fit | str | Path


def survey_for(config: Config) -> Survey:
    """The survey that a config reads; or, if it names no file, the one that it simulates."""
    if config.survey.file is None and config.simulate is not None:
        from jaxcount.workflows.simulation import simulate

        return simulate(config).survey
    return read_survey(config.survey, covariates=config.covariate_names())


def config_of(source: Source, settings: Mapping[str, object]) -> Config:
    if isinstance(source, Survey):
        config = changed(Config(), settings)
        if config.survey.model_fields_set:
            raise InputError(
                "Settings under `survey` say how to read one. Give them to Survey.from_frame or from_file."
            )
        return config
    if isinstance(source, Fit):
        return changed(source.config, settings)
    if not isinstance(source, Config | str | Path):
        raise InputError("Give a Survey or a config file. `Survey.from_frame(frame, groups=...)` makes a Survey.")
    return changed(source if isinstance(source, Config) else load_config(source), settings)


def load(folder: str | Path) -> Fit:
    """Open a run folder."""
    return Fit(**run_folder.load_run(Path(folder)))


def opened(source: Source) -> Source:
    return load(source) if isinstance(source, str | Path) and Path(source).is_dir() else source


def survey_of(source: Source, config: Config, settings: Mapping[str, object] | None = None) -> Survey:
    """An earlier fit lends its own survey, unless the config needs more of the file than that holds.

    It lends its profiles and its members too, unless the `settings` that led to the config name some.
    """
    if not isinstance(source, Fit):
        return to_read_afresh(source) if isinstance(source, Survey) else survey_for(config)
    lent = to_read_afresh(source.survey, settings or {})
    reason = "A setting under `survey` was changed."
    outdated = source.survey.widened and source.survey.can_be_read_again
    if config.survey.model_dump() == source.config.survey.model_dump() and not outdated:
        try:
            return Problem.of(lent, config).survey
        except NotKept as error:
            reason = str(error)
    if not replace(source.survey, config=config.survey).can_be_read_again:
        raise InputError(
            f"{reason} This run's survey cannot be read again from a file, so start from your own config or data."
        )
    return survey_for(anchored(config, Path()))


def problem_for(source: Source, settings: Mapping[str, object]) -> Problem:
    source = opened(source)
    config = config_of(source, settings)
    leads_cluster(config.sampler)  # before a simulated survey starts JAX
    picked = isinstance(source, Fit) and source.problem.picked
    return Problem.of(survey_of(source, config, settings), config, picked)


def problem_to_fit(source: Source, settings: Mapping[str, object]) -> Problem:
    """For a single model, which must then have every prior that is changed."""
    problem = problem_for(source, settings)
    require_priors_used([problem.config])
    return problem
