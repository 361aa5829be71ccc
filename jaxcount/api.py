"""The Python API. Each function takes a `Survey` or a config file, and settings as keywords."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxcount.config.loading import changed, load_config
from jaxcount.config.schema import Config, SimulateConfig
from jaxcount.errors import InputError
from jaxcount.fitting import checkpoint_for, fit_problem
from jaxcount.many import Job, run_jobs
from jaxcount.problem import Problem
from jaxcount.progress import progress_bar
from jaxcount.report import run_folder
from jaxcount.result import Fit, ScaleUp
from jaxcount.stopwatch import Stopwatch
from jaxcount.survey.reading import read_survey
from jaxcount.survey.survey import Survey

if TYPE_CHECKING:
    from jaxcount.simulation import Simulation
    from jaxcount.study import Study

Source = Survey | Config | str | Path


def survey_for(config: Config) -> Survey:
    """The survey that a config reads; or, if it names no file, the one that it simulates."""
    if config.survey.file is None and config.simulate is not None:
        return simulate(config).survey
    return read_survey(config.survey, covariates=config.covariate_names())


def _config(source: Source, settings: Mapping[str, Any]) -> Config:
    if isinstance(source, Survey):
        config = changed(Config(), settings)
        if config.survey.model_fields_set:
            raise InputError(
                "Settings under `survey` say how to read one. Give them to Survey.from_frame or from_file."
            )
        return config
    if not isinstance(source, Config | str | Path):
        raise InputError("Give a Survey or a config file. `Survey.from_frame(frame, groups=...)` makes a Survey.")
    return changed(source if isinstance(source, Config) else load_config(source), settings)


def _problem(source: Source, settings: Mapping[str, Any]) -> Problem:
    config = _config(source, settings)
    return Problem.of(source if isinstance(source, Survey) else survey_for(config), config)


def fit(source: Source, *, progress: bool = True, checkpoint: str | Path | None = None, **settings: Any) -> Fit:
    """Fit one model.

    Settings are a config's keys, bare (`seed=2`, `family="poisson"`) or by section (`scaling={"rule": "zheng"}`).
    With a `checkpoint` file, an interrupted call picks up where it stopped.
    """
    watch = Stopwatch()
    with watch.stage("read"):
        problem = _problem(source, settings)
    saved = None if checkpoint is None else checkpoint_for(problem, Path(checkpoint), resume=True, writes=True)
    with progress_bar(progress) as show:
        result = fit_problem(problem, show, watch, saved)
    if saved is not None:
        saved.remove()
    return result


def fit_many(sources: Iterable[Source], *, seeds: Sequence[int] | None = None, **settings: Any) -> Iterator[Fit]:
    """A fit of each survey, for each seed, in order. Several run at once, and like shapes share a program."""
    settings.pop("progress", None)  # it shows none, as the caller's own loop runs between the fits

    def jobs() -> Iterator[Job]:
        for source in sources:
            problem = _problem(source, settings)
            for seed in seeds or [problem.config.sampler.seed]:
                seeded = replace(problem, config=changed(problem.config, {"sampler.seed": seed}))
                yield Job(seeded, partial(fit_problem, seeded))

    return run_jobs(jobs())


def load(folder: str | Path) -> Fit:
    """Open a run folder."""
    return Fit(**run_folder.load_run(Path(folder)))


def select(source: Source, *, progress: bool = True, **settings: Any) -> "Study":
    """The selection study, with the model's covariates as the candidates."""
    from jaxcount.study import run_study

    problem = _problem(source, settings)
    with progress_bar(progress) as show:
        return run_study(problem, show)


def compare(*runs: Any, folds: int | None = None, progress: bool = True) -> pd.DataFrame:
    """Rank fits or run folders: given one by one, as a list, or as a mapping from names.

    With `folds`, the score comes from refitting and not from leave-one-out.
    """
    from jaxcount.comparing import compare_fits

    given: Any = runs[0] if len(runs) == 1 and isinstance(runs[0], Mapping | list | tuple) else runs
    if not isinstance(given, Mapping):
        names = [run.config.model.family if isinstance(run, Fit) else Path(run).resolve().name for run in given]
        if len(set(names)) < len(names):
            names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
        given = dict(zip(names, given, strict=True))
    with progress_bar(progress) as show:
        return compare_fits(
            {name: run if isinstance(run, Fit) else load(run) for name, run in given.items()}, folds, show
        )


def experiment(
    source: Source,
    out: str | Path,
    *,
    part: tuple[int, int] = (0, 1),
    progress: bool = True,
    folder: Path | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A run in `out` for each combination in `grid`. Finished runs are skipped. `part=(i, n)` does every n-th from
    i."""
    from jaxcount.experiments import run_experiment

    grid = settings.pop("grid", None)
    config = _config(source, settings)
    config = config if grid is None else config.model_copy(update={"grid": dict(grid)})
    if isinstance(source, Survey) and any(key.startswith(("survey", "simulate")) for key in config.grid):
        raise InputError("grid: a Survey is already read. To vary how it is read or simulated, give a config.")
    folder = folder or (Path(source).parent if isinstance(source, str | Path) else Path())
    with progress_bar(progress) as show:
        return run_experiment(
            config, folder, Path(out), (lambda _: source) if isinstance(source, Survey) else survey_for, show, part
        )


def simulate(source: Config | str | Path | None = None, **settings: Any) -> "Simulation":
    """A survey with its true values. Settings are those of a config's `simulate`."""
    from jaxcount import simulation

    config = Config(simulate=SimulateConfig()) if source is None else _config(source, {})
    return simulation.simulate(changed(config, {"simulate": settings}))


def scaleup(source: Source, **settings: Any) -> ScaleUp:
    """Killworth's closed-form estimators, with standard errors that follow the survey's design."""
    from jaxcount.analysis.sizes.scaleup import scale_up

    settings.pop("progress", None)  # it is too quick to show any
    config = _config(source, settings)
    survey = source if isinstance(source, Survey) else survey_for(config)
    groups, respondents, notes, discord = scale_up(survey, config)
    notes = list(filter(None, [discord, *survey.notes, *notes]))
    return ScaleUp(groups, respondents, notes, config.model_copy(update={"survey": survey.config}), survey, discord)
