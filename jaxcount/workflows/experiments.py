"""A run for each combination in a config's grid, and one table of them."""

import hashlib
import itertools
import json
import math
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd

from jaxcount.analysis.comparison.criteria import Scores, comparison_table
from jaxcount.common.progress import Show, silent
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.loading import anchored, changed
from jaxcount.config.schema import Config
from jaxcount.errors import InputError
from jaxcount.problem.model_choice import require_priors_used, spec_for
from jaxcount.problem.problem import Problem
from jaxcount.storage import folders
from jaxcount.storage.locks import claimed
from jaxcount.storage.records import RECORD, read_fit_record, read_record, write_record
from jaxcount.storage.run_folder import load_run
from jaxcount.storage.tables import write_table
from jaxcount.survey import limits
from jaxcount.survey.survey import Survey
from jaxcount.workflows.comparing import folds_for, score_fit
from jaxcount.workflows.fitting import checkpoint_for
from jaxcount.workflows.jobs import Job, run_jobs
from jaxcount.workflows.result import Fit
from jaxcount.workflows.saving import checkpoint_path, fit_into

_MOST_RUNS, _TABLE = 100_000, "experiment.csv"
_FACTS: Final = ("converged", "min_ess_bulk", "max_rhat", "sweeps")


def combinations(config: Config, folder: Path) -> dict[str, tuple[dict[str, object], Config]]:
    """Each run's name, its values and its config. Paths in the grid are taken from `folder`."""
    if not config.grid or not all(config.grid.values()):
        raise InputError("grid: give each setting a list of values, such as `grid: {sampler.seed: [1, 2, 3]}`.")
    limits.require_within(math.prod(map(len, config.grid.values())), _MOST_RUNS, "runs", "grid")
    if config.simulate is not None:  # or the survey would change with the sampler's seed and the model's family
        seed = config.sampler.seed if config.simulate.seed is None else config.simulate.seed
        config = changed(config, {"simulate": {"seed": seed, **config.simulated_family(), **config.simulated_parts()}})
    runs = {}
    for values in itertools.product(*config.grid.values()):
        chosen = dict(zip(config.grid, values, strict=True))
        own = anchored(changed(config, chosen, "grid"), folder)
        if "survey.exclude" in chosen:  # names and tables are for sharing
            chosen["survey.exclude"] = f"list{config.grid['survey.exclude'].index(chosen['survey.exclude']) + 1}"
        words = ",".join(f"{key.rpartition('.')[2]}={_shown(value)}" for key, value in chosen.items())
        name = folders.file_name(words)
        if name != words or name != name.lower():  # it may no longer tell two runs apart
            name += "-" + hashlib.sha256(words.encode()).hexdigest()[:8]
        runs[name] = chosen, own.model_copy(update={"grid": {}})
    return runs


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _signature(problem: Problem) -> str:
    """Of everything read from files."""
    survey = problem.survey
    digest = hashlib.sha256(f"{survey.fingerprint()}{survey.groups.to_csv()}{problem.mixing}".encode())
    if survey.members or problem.config.estimates.domains:
        digest.update(f"{survey.members}{problem.config.estimates.domains}".encode())
    if survey.waves is not None:
        digest.update(survey.waves.codes.tobytes() + survey.waves.known.tobytes())
    for table in (survey.design, pd.DataFrame(survey.covariates), pd.DataFrame(survey.replicate_weights)):
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes() if table.size else b"")
    return digest.hexdigest()


def _settings_signature(config: Config) -> str:
    return hashlib.sha256(config.model_dump_json().encode()).hexdigest()


def _finished(folder: Path, signature: str, folds: int | None) -> bool:
    """The start of a signature, that of the settings, is enough to tell an outdated run of another job.

    A change in the rest of the grid can change how this run must be scored, which outdates it too.
    """
    if not (folder / "scores.npz").exists() or not read_record(folder).get("signature", "").startswith(signature):
        return False
    with np.load(folder / "scores.npz") as saved:
        return saved.get("folds") == folds if folds else saved["method"] == "leave_one_out"


def run_experiment(
    config: Config, folder: Path, out: Path, survey_for: Callable[[Config], Survey], show: Show, part: tuple[int, int]
) -> pd.DataFrame:
    """`part` is (index, count): this job does every count-th run, so that a job array can share the grid."""
    runs = combinations(config, folder)
    folds = folds_for([spec_for(own.model).independent_cells for _, own in runs.values()], config.selection.folds)
    if any(own.selection.folds != config.selection.folds for _, own in runs.values()):
        raise InputError("grid: selection.folds cannot vary, since scores found in different ways do not compare.")
    latest: dict[str, Survey] = {}

    def problem_for(own: Config) -> Problem:
        key = own.model_dump_json(include={"survey", "simulate"})
        if key not in latest:
            latest.clear()
            latest[key] = survey_for(own)
        return Problem.of(latest[key], own)

    mine = list(runs)[part[0] :: part[1]]
    # Bad input stops it here, before anything is written.
    require_priors_used([own for _, own in runs.values()])
    signatures = {name: _settings_signature(runs[name][1]) + _signature(problem_for(runs[name][1])) for name in mine}
    with claimed(out, folders.PATIENCE):
        if not (out / RECORD).exists() or read_record(out)["kind"] != "experiment":
            with folders.replacing(out, "experiment") as draft:
                write_record(draft, "experiment", {"grid": list(config.grid)})
        folders.require_addable(out, [_TABLE], "experiment")
    left = [name for name in mine if not _finished(out / name, signatures[name], folds)]
    for name in left:
        folders.require_replaceable(out / name, "fit")
    problems = ((name, problem_for(runs[name][1])) for name in left)
    jobs = (Job(own, partial(_run, own, folds, out / name, signatures[name])) for name, own in problems)
    # Runs that differ in more than their seeds take turns, so that their speeds compare.
    only_seeds = all(key.rpartition(".")[2] == "seed" for key in config.grid)
    with closing(run_jobs(jobs) if only_seeds else (job.work(silent) for job in jobs)) as results:
        for done, name in enumerate(left, len(mine) - len(left)):
            show(f"Run {done + 1} of {len(mine)}: {name}", done, len(mine))
            next(results)
    with folders.adding_to(out, "experiment", {"grid": list(config.grid)}) as draft:
        write_table(draft / _TABLE, table := _table(runs, out, folds))
    return table


def _run(problem: Problem, folds: int | None, folder: Path, signature: str, show: Show) -> None:
    """The fit is saved before it is scored, and one that is already there is only scored."""
    if (folder / "posterior.nc").exists() and read_record(folder).get("signature") == signature:
        fit = Fit(**load_run(folder))
    else:
        checkpoint = checkpoint_for(problem, checkpoint_path(folder), resume=True, writes=True)
        checkpoint.insists = False
        fit = fit_into(problem, folder, checkpoint, show, Stopwatch(), {"signature": signature}, "the same command")
    scores = score_fit(fit, folds, show)
    with folders.adding_to(folder, "experiment") as draft:
        np.savez_compressed(draft / "scores.npz", **scores._asdict())


def _table(runs: dict[str, tuple[dict[str, object], Config]], out: Path, folds: int | None) -> pd.DataFrame:
    """A row for each finished run. Runs on the same answers are ranked against each other."""
    rows, alike = [], dict[str, list[str]]()
    for name, (values, config) in runs.items():
        if _finished(out / name, _settings_signature(config), folds):
            record = read_fit_record(out / name)
            seconds = record["seconds"]
            row = {
                "model": name,
                **{
                    "model settings" if key == "model" else key: _shown(value)
                    if isinstance(value, list | dict)
                    else value
                    for key, value in values.items()
                },
            }
            row |= {key: record[key] for key in _FACTS} | {"seconds": seconds["total"]}
            rows.append(
                row | {"ess_per_second": (record["min_ess_bulk"] or np.nan) / (seconds["warmup"] + seconds["sampling"])}
            )
            alike.setdefault(record["answers_sha256"], []).append(name)
    if not rows:
        return pd.DataFrame(columns=["model", *_FACTS])
    table, ranked = pd.DataFrame(rows).set_index("model"), []
    for number, names in enumerate(alike.values(), 1):
        scores = {}
        for name in names:
            with np.load(out / name / "scores.npz") as saved:
                scores[name] = Scores(**{key: value[()] for key, value in saved.items()})
        own = comparison_table(scores, scores[names[0]].pointwise != 0, table.converged[names].tolist())
        ranked.append(own.set_index("model").assign(answers=number))
    return table.assign(**pd.concat(ranked)).reset_index()
