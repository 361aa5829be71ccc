"""Yau and Song's study of which covariates to keep, with a shrinkage prior as a sixth model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import pandas as pd

from jaxcount.analysis.comparison import selection
from jaxcount.analysis.comparison.criteria import FoldScores, Scores, comparison_table
from jaxcount.analysis.comparison.selection import DEGREE, Decision
from jaxcount.analysis.results import StudyResults
from jaxcount.analysis.sizes.plausibility import require_sound
from jaxcount.common.progress import Show, silent
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.loading import changed
from jaxcount.errors import InputError
from jaxcount.problem.model_choice import require_priors_used
from jaxcount.problem.problem import Problem
from jaxcount.storage import folders
from jaxcount.storage.records import write_record
from jaxcount.storage.run_folder import adding_report, describe_run, load_run
from jaxcount.storage.tables import read_table, write_table
from jaxcount.workflows.chains import Run, run_chains
from jaxcount.workflows.comparing import USUAL_FOLDS, folds_for, score_fit
from jaxcount.workflows.fitting import fit_of
from jaxcount.workflows.refits import FoldRun, Refit, cross_validate
from jaxcount.workflows.result import Fit

AnyRun = TypeVar("AnyRun", bound=Run)


@dataclass(frozen=True, eq=False, repr=False)
class Study(StudyResults):
    """The six models of the selection study."""

    fits: Mapping[str, Fit]

    def save(self, folder: str | Path, report: bool = False) -> None:
        with folders.replacing(Path(folder), "select") as draft:
            for name, fit in self.fits.items():
                fit.save(draft / name)
            for name in ("comparison", "terms", "effects"):
                write_table(draft / f"{name}.csv", getattr(self, name))
            record = {"converged": self.converged, "best": self.best, "effects_from": self.effects_from}
            write_record(draft, "select", record | describe_run(self.fits["full"].config))
        if report:
            self.add_reports(Path(folder))

    def add_report(self, folder: Path) -> None:
        """To the folder in which this study is saved."""
        with adding_report(folder) as draft:
            from jaxcount.report.page import write_study_report

            write_study_report(self, draft, folder)

    def add_reports(self, folder: Path) -> None:
        """Its own, and each model's."""
        self.add_report(folder)
        for name, fit in self.fits.items():
            fit.add_report(folder / name, Stopwatch(fit.seconds))

    def __repr__(self) -> str:
        from jaxcount.report.terminal import study_summary

        return study_summary(self)


def load_study(folder: Path) -> Study:
    fits = {name: Fit(**load_run(folder / name)) for name in selection.MODELS}
    comparison = read_table(folder / "comparison.csv")
    if sorted(comparison.get("model", ())) != sorted(fits):
        raise InputError(f"{folder}: comparison.csv no longer has a row for each model. Restore it, or select again.")
    comparison = comparison.set_index("model").loc[list(fits)].reset_index()
    terms = read_table(folder / "terms.csv")
    if "best" not in comparison:  # it was saved with optimistic scores ranked, and with terms that shrinkage "dropped"
        terms["kept"] |= terms.model == "shrinkage"
        if comparison.optimistic.any():
            scores = {name: score_fit(fit, None, silent) for name, fit in fits.items()}
            comparison = comparison_table(scores, fits["full"].survey.answers.answered, comparison.converged.tolist())
        elif "folds" not in comparison:
            comparison["folds"] = fits["full"].config.selection.folds or USUAL_FOLDS
        comparison = _with_choice(comparison, terms)
    return Study(fits, comparison, terms, folder.resolve())


def _with_choice(table: pd.DataFrame, terms: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(terms=terms.groupby("model").kept.sum()[table.model].to_numpy())
    return table.assign(best=table.model == selection.simplest_of_the_best(table))


class Outcome(NamedTuple, Generic[AnyRun]):
    """One of the six models."""

    runs: list[AnyRun]  # those on which its terms were picked, and last its own
    decisions: list[Decision]


def _variant(full: Problem, picked: bool = False, **model: object) -> Problem:
    return Problem.of(full.survey, changed(full.config, {"model": model}), picked, full.rank)


def _with_terms(full: Problem, decisions: list[Decision]) -> Problem:
    """The other candidates stay as idle columns, so that every variant shares the full model's program."""
    groups = full.survey.groups.index
    kept: dict[int, list[str]] = {}
    for decision in decisions:
        if decision.kept:
            kept.setdefault(decision.group, []).append(decision.term)
    return _variant(
        full,
        picked=True,
        degree_covariates=kept.pop(DEGREE, []),
        group_covariates={groups[group]: terms for group, terms in kept.items()},
        candidates=list(dict.fromkeys(decision.term for decision in selection.all_terms(full.design, len(groups)))),
    )


def _backward(start: Outcome[AnyRun], fit: Callable[[list[Decision]], AnyRun]) -> Outcome[AnyRun]:
    runs = list(start.runs)
    gone = [decision for decision in start.decisions if not decision.kept]
    while True:
        decisions = selection.backward_step(runs[-1].problem.design, runs[-1].parameters())
        if all(decision.kept for decision in decisions):
            return Outcome(runs, gone + decisions)
        turn = len(runs) - len(start.runs) + 1
        gone += [
            decision._replace(reason=f"{decision.reason}, in round {turn}")
            for decision in decisions
            if not decision.kept
        ]
        runs.append(fit(decisions))


def _six_models(full: Problem, fit: Callable[[str, Problem], AnyRun]) -> dict[str, Outcome[AnyRun]]:
    """`fit` is given the name of the model that it works towards."""
    fitted: dict[frozenset[tuple[int, str]], AnyRun] = {}

    def fit_picked(name: str, decisions: list[Decision]) -> AnyRun:
        terms = frozenset((decision.group, decision.term) for decision in decisions if decision.kept)
        if terms not in fitted:  # the two ways of picking often meet
            fitted[terms] = fit(name, _with_terms(full, decisions))
        return fitted[terms]

    every = selection.all_terms(full.design, len(full.survey.groups))
    original = fit(
        "original", _variant(full, degree_covariates=[], group_covariates=[], cell_covariates={}, candidates=[])
    )
    log_total = full.config.selection.total == "log"
    picked = selection.preselect(original.problem, original.draws(400), full.design, log_total)
    models = {
        "original": Outcome(
            [original], [decision._replace(kept=False, reason="this model has no covariates") for decision in every]
        ),
        "full": Outcome([fit("full", full)], every),
        "preselected": Outcome([original, fit_picked("preselected", picked)], picked),
    }
    for start in ("full", "preselected"):
        name = f"post_from_{start}"
        models[name] = _backward(models[start], partial(fit_picked, name))
    shrunk = [decision._replace(reason="a candidate, drawn towards zero and never dropped") for decision in every]
    return models | {"shrinkage": Outcome([fit("shrinkage", _variant(full, shrinkage=True))], shrunk)}


def full_model(problem: Problem) -> Problem:
    """Every covariate that the config names is a candidate for the degree and for every group."""
    model = problem.config.model
    by_group = model.group_covariates
    named = by_group if isinstance(by_group, list) else [term for terms in by_group.values() for term in terms]
    every = list(dict.fromkeys([*model.degree_covariates, *named, *model.candidates]))
    full = _variant(problem, degree_covariates=every, group_covariates=every, shrinkage=False)
    if full.design.group_terms is None:
        raise InputError(
            "model.degree_covariates: `select` needs candidates. List covariates here or in group_covariates."
        )
    return full


def _fold_scores(full: Problem, models: dict[str, Outcome[Run]], show: Show) -> list[FoldScores] | list[None]:
    """Each fold picks its terms anew, so that no model is scored on answers that chose it."""
    asked = full.config.selection.folds
    folds = folds_for([full.spec.independent_cells], USUAL_FOLDS if asked is None else asked)
    if folds is None:
        return [None] * len(models)
    origins = {name: outcome.runs[-1].origin() for name, outcome in models.items()}

    def in_fold(training: Problem, refit: Refit) -> list[list[FoldRun]]:
        outcomes = _six_models(training, lambda name, problem: refit(problem, origins[name]))
        return [outcome.runs for outcome in outcomes.values()]

    return cross_validate(full, folds, show, in_fold, one_order=full.spec.independent_cells)


def _terms_table(models: dict[str, Outcome[Run]], groups: pd.Index) -> pd.DataFrame:
    rows = []
    for name, outcome in models.items():
        for decision in sorted(outcome.decisions, key=lambda decision: decision.group):
            owner = ("degree", "") if decision.group == DEGREE else ("group", groups[decision.group])
            rows.append([name, *owner, decision.term, decision.kept, decision.reason])
    return pd.DataFrame(rows, columns=["model", "kind", "group", "term", "kept", "reason"])


def run_study(problem: Problem, show: Show) -> Study:
    full = full_model(problem)
    require_sound(full)
    require_priors_used([changed(full.config, {"model.shrinkage": True})])

    def fit(name: str, problem: Problem) -> Run:
        return run_chains(problem, lambda _, done, total: show(f"Fitting {name}", done, total))

    models = _six_models(full, fit)
    fits: dict[str, Fit] = {}
    scores: dict[str, Scores] = {}
    for (name, outcome), by_folds in zip(models.items(), _fold_scores(full, models, show), strict=True):
        show("Scoring", len(scores), len(models))
        run = outcome.runs[-1]
        # Picking that drops nothing ends at the full model's own chains.
        run = replace(run, problem=replace(run.problem, picked=name in selection.PICKED))
        fits[name] = fit_of(run, lambda *_: show("Scoring", len(scores), len(models)), Stopwatch(run.seconds))
        scores[name] = score_fit(fits[name], None, show, by_folds)
    terms = _terms_table(models, full.survey.groups.index)
    converged = [
        fits[name].converged and all(run.converged for run in outcome.runs) for name, outcome in models.items()
    ]
    table = comparison_table(scores, full.survey.answers.answered, converged)
    return Study(fits, _with_choice(table, terms), terms)
