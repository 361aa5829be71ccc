"""A run for each combination in a config's grid, and one table of them."""

import hashlib
import itertools
import json
import math
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.analysis.criteria import Scores, comparison_table
from jaxcount.comparing import folds_for, score_fit
from jaxcount.config.loading import anchored, as_tree, changed
from jaxcount.config.schema import Config
from jaxcount.errors import InputError
from jaxcount.fitting import fit_problem
from jaxcount.problem import Problem, family_named
from jaxcount.progress import Show, silent
from jaxcount.report import folders
from jaxcount.report.run_folder import save_run
from jaxcount.survey import limits
from jaxcount.survey.survey import Survey

_MOST_RUNS = 100_000
_FACTS = ("converged", "min_ess_bulk", "max_rhat", "sweeps")


def combinations(config: Config, folder: Path) -> dict[str, tuple[dict[str, Any], Config]]:
    """Each run's name, its values and its config. Paths in the grid are taken from `folder`."""
    if not config.grid or not all(config.grid.values()):
        raise InputError("grid: give each setting a list of values, such as `grid: {sampler.seed: [1, 2, 3]}`.")
    limits.require_within(math.prod(map(len, config.grid.values())), _MOST_RUNS, "runs", "grid")
    runs = {}
    for values in itertools.product(*config.grid.values()):
        chosen = dict(zip(config.grid, values, strict=True))
        own = anchored(changed(config, chosen, "grid"), folder)
        words = ",".join(f"{key.rpartition('.')[2]}={_shown(value)}" for key, value in chosen.items())
        name = folders.file_name(words)
        if name != words or name != name.lower():  # it may no longer tell two runs apart
            name += "-" + hashlib.sha256(words.encode()).hexdigest()[:8]
        runs[name] = chosen, own.model_copy(update={"grid": {}})
    return runs


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _signature(problem: Problem, folds: int | None) -> str:
    """Changes with anything that would change the run, the file's contents included."""
    survey = problem.survey
    settings = json.dumps(as_tree(problem.config), default=str, sort_keys=True)
    digest = hashlib.sha256(f"{settings}{folds}{survey.fingerprint()}{survey.groups.to_csv()}".encode())
    digest.update(problem.design.x.tobytes() + survey.design.to_numpy(float).tobytes())
    return digest.hexdigest()


def _finished(folder: Path, signature: str) -> bool:
    return (folder / "scores.npz").exists() and folders.read_record(folder).get("signature") == signature


def run_experiment(
    config: Config, folder: Path, out: Path, survey_for: Callable[[Config], Survey], show: Show, part: tuple[int, int]
) -> pd.DataFrame:
    """`part` is (index, count): this job does every count-th run, so that a job array can share the grid."""
    runs = combinations(config, folder)
    folds = folds_for(
        [family_named(own.model.family).independent_cells for _, own in runs.values()], config.selection.folds
    )
    latest: dict[str, Survey] = {}

    def problem_for(own: Config) -> Problem:
        key = own.model_dump_json(include={"survey", "simulate"})
        if key not in latest:
            latest.clear()
            latest[key] = survey_for(own)
        return Problem.of(latest[key], own)

    mine = list(runs)[part[0] :: part[1]]
    signatures = {name: _signature(problem_for(runs[name][1]), folds) for name in mine}  # bad input stops it here
    if not (out / folders.RECORD).exists() or folders.read_record(out)["kind"] != "experiment":
        folders.require_replaceable(out, "experiment")
    out.mkdir(parents=True, exist_ok=True)
    folders.write_json(
        out / folders.RECORD, {"format_version": folders.FORMAT_VERSION, "kind": "experiment", "grid": config.grid}
    )
    for done, name in enumerate(mine):
        if not _finished(out / name, signatures[name]):
            folders.require_replaceable(out / name, "fit")
            show(f"Run {done + 1} of {len(mine)}: {name}", done, len(mine))
            _run(problem_for(runs[name][1]), out / name, signatures[name], folds)
    table = _table(runs, out)
    draft = out / f".experiment.{secrets.token_hex(4)}.part"
    folders.write_table(draft, table)
    draft.replace(out / "experiment.csv")
    return table


def _run(problem: Problem, folder: Path, signature: str, folds: int | None) -> None:
    fit = fit_problem(problem)
    scores = score_fit(fit, folds, silent)
    fit.facts["signature"] = signature

    def more(draft: Path) -> None:
        np.savez_compressed(draft / "scores.npz", **scores._asdict())

    save_run(fit, folder, more)


def _table(runs: dict[str, tuple[dict[str, Any], Config]], out: Path) -> pd.DataFrame:
    """A row for each finished run. Runs on the same answers are ranked against each other."""
    rows, alike = [], dict[str, list[str]]()
    for name, (values, _) in runs.items():
        if (out / name / "scores.npz").exists():
            record = folders.read_record(out / name)
            seconds = record["seconds"]
            row = {
                "model": name,
                **{key: _shown(value) if isinstance(value, list | dict) else value for key, value in values.items()},
            }
            row |= {key: record[key] for key in _FACTS} | {"seconds": seconds["total"]}
            rows.append(
                row | {"ess_per_second": (record["min_ess_bulk"] or np.nan) / (seconds["warmup"] + seconds["sampling"])}
            )
            alike.setdefault(record["answers_sha256"], []).append(name)
    if not rows:
        return pd.DataFrame(columns=["model", *_FACTS])
    ranked = []
    for number, names in enumerate(alike.values(), 1):
        scores = {}
        for name in names:
            with np.load(out / name / "scores.npz") as saved:
                scores[name] = Scores(**{key: value[()] for key, value in saved.items()})
        ranked.append(comparison_table(scores, scores[names[0]].pointwise != 0).assign(answers=number))
    return pd.DataFrame(rows).merge(pd.concat(ranked), on="model")
