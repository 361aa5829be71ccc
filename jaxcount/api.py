"""The Python API. Each function takes a `Survey`, a config file or an earlier fit, and settings as keywords."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxcount.common.progress import progress_bar
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.loading import changed
from jaxcount.config.schema import Config, SimulateConfig
from jaxcount.errors import InputError
from jaxcount.problem.estimate_settings import with_tables_read
from jaxcount.problem.mixing_inputs import with_demography
from jaxcount.survey.survey import Survey
from jaxcount.workflows.fitting import checkpoint_for, fit_problem
from jaxcount.workflows.result import Fit, ScaleUp
from jaxcount.workflows.sources import Source, config_of, load, opened, problem_for, problem_to_fit, survey_of

if TYPE_CHECKING:
    from jaxcount.problem.problem import Problem
    from jaxcount.workflows.simulated import Simulation
    from jaxcount.workflows.study import Study


def fit(source: Source, *, progress: bool = True, checkpoint: str | Path | None = None, **settings: object) -> Fit:
    """Fit one model.

    Settings are a config's keys, bare (`seed=2`, `family="poisson"`) or by section (`scaling={"rule": "zheng"}`).
    With a `checkpoint` file, an interrupted call picks up where it stopped.
    """
    watch = Stopwatch()
    with watch.stage("read"):
        problem = problem_to_fit(source, settings)
    saved = None if checkpoint is None else checkpoint_for(problem, Path(checkpoint), resume=True, writes=True)
    with progress_bar(progress) as show:
        result = fit_problem(problem, show, watch, saved)
    if saved is not None:
        saved.remove()
    return result


def fit_many(
    sources: Source | Iterable[Source],
    *,
    seeds: Iterable[int] | None = None,
    processes: int | None = None,
    **settings: object,
) -> Iterator[Fit]:
    """A fit of each survey, for each seed, in order. Several run at once, and like shapes share a program.

    Many small fits are shared among worker processes: as many as `processes`, of which 1 means this one alone.
    """
    from jaxcount.workflows.many import fit_problems

    if processes is not None and (not isinstance(processes, Integral) or processes < 1):
        raise InputError(f"processes: should be a whole number, 1 or more, and not {processes!r}.")
    if seeds is not None and not isinstance(seeds, Iterable):
        raise InputError(f"seeds: should be several numbers, such as range(10), and not {seeds!r}.")
    if isinstance(sources, Source):
        sources = [sources]
    settings.pop("progress", None)  # it shows none, as the caller's own loop runs between the fits
    chosen = [] if seeds is None else list(seeds)

    def problems() -> Iterator["Problem"]:
        for source in sources:
            problem = problem_to_fit(source, settings)
            for seed in chosen or [problem.config.sampler.seed]:
                yield replace(problem, config=changed(problem.config, {"sampler.seed": seed}))

    return fit_problems(problems(), processes and int(processes))


def select(source: Source, *, progress: bool = True, **settings: object) -> "Study":
    """The selection study, with the model's covariates as the candidates."""
    from jaxcount.workflows.study import run_study

    problem = problem_for(source, settings)
    with progress_bar(progress) as show:
        return run_study(problem, show)


Run = Fit | str | Path


def compare(
    *runs: Run | Sequence[Run] | Mapping[str, Run], folds: int | None = None, progress: bool = True
) -> pd.DataFrame:
    """Rank fits or run folders: given one by one, as a list, or as a mapping from names.

    With `folds`, the score comes from refitting and not from leave-one-out.
    """
    from jaxcount.workflows.comparing import compare_fits

    given: Any = runs[0] if len(runs) == 1 and isinstance(runs[0], Mapping | list | tuple) else runs
    if not isinstance(given, Mapping):
        names = [run.problem.name if isinstance(run, Fit) else Path(run).resolve().name for run in given]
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
    grid: Mapping[str, Sequence[object]] | None = None,
    **settings: object,
) -> pd.DataFrame:
    """A run in `out` for each combination in `grid`. Finished runs are skipped. `part=(i, n)` does every n-th from
    i."""
    from jaxcount.workflows.experiments import run_experiment

    source = opened(source)
    config = config_of(source, settings)
    config = config if grid is None else config.model_copy(update={"grid": dict(grid)})
    if isinstance(source, Survey) and any(key.startswith(("survey", "simulate")) for key in config.grid):
        raise InputError("grid: a Survey is already read. To vary how it is read or simulated, give a config.")
    folder = folder or (Path(source).parent if isinstance(source, str | Path) else Path())
    with progress_bar(progress) as show:
        return run_experiment(config, folder, Path(out), partial(survey_of, source, settings=settings), show, part)


def simulate(source: Config | str | Path | None = None, **settings: object) -> "Simulation":
    """A survey with its true values. Settings are those of a config's `simulate`."""
    from jaxcount.workflows import simulation

    config = Config(simulate=SimulateConfig()) if source is None else config_of(source, {})
    return simulation.simulate(changed(config, {"simulate": settings}))


def plan(run: Run | None = None, **settings: object) -> pd.DataFrame:
    """The respondents needed for a relative `margin` of error, or to detect a `change`: by a run, or by guesses."""
    from jaxcount.workflows.planning import plan_for

    return plan_for(run, settings).table


def scaleup(source: Source, **settings: object) -> ScaleUp:
    """Killworth's closed-form estimators, with standard errors that follow the survey's design."""
    from jaxcount.analysis.sizes.scaleup import scale_up

    settings.pop("progress", None)  # it is too quick to show any
    source = opened(source)
    config = config_of(source, settings)
    survey = with_demography(survey_of(source, config, settings), config.model.mixing)
    survey, config = with_tables_read(survey, config)
    groups, respondents, notes, discord = scale_up(survey, config)
    notes = list(filter(None, [discord, *survey.notes, *notes]))
    return ScaleUp(groups, respondents, notes, config.model_copy(update={"survey": survey.config}), survey, discord)
