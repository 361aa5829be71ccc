"""Yau and Song's study of which covariates to keep, with a shrinkage prior as a sixth model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from jaxcount.analysis import selection
from jaxcount.analysis.criteria import Scores, comparison_table
from jaxcount.analysis.posterior import pooled, raw_draws
from jaxcount.analysis.selection import DEGREE, Decision
from jaxcount.comparing import folds_for, score_fit
from jaxcount.config.loading import changed
from jaxcount.errors import InputError
from jaxcount.fitting import fit_problem
from jaxcount.problem import Problem
from jaxcount.progress import Show
from jaxcount.refits import cross_validate
from jaxcount.report import folders
from jaxcount.report.run_folder import describe_run, load_run
from jaxcount.result import Fit

_PICKED = ("preselected", "post_from_full", "post_from_preselected")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    fits: dict[str, Fit]
    comparison: pd.DataFrame
    terms: pd.DataFrame  # for each model and candidate, whether it was kept and why

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits.values())

    @property
    def best(self) -> str:
        return str(self.comparison.model[self.comparison["rank"].idxmin()])

    def save(self, folder: str | Path, report: bool = False) -> None:
        with folders.replacing(Path(folder), "select") as draft:
            for name, fit in self.fits.items():
                fit.save(draft / name, report)
            folders.write_table(draft / "comparison.csv", self.comparison)
            folders.write_table(draft / "terms.csv", self.terms)
            if report:
                from jaxcount.report.page import write_study_report

                write_study_report(self, draft)
            record = {"converged": self.converged, "best": self.best, **describe_run(self.fits["full"].config)}
            folders.write_record(draft, "select", record)

    def __repr__(self) -> str:
        from jaxcount.report.terminal import comparison_summary

        return comparison_summary(self.comparison)


def load_study(folder: Path) -> Study:
    comparison = folders.read_table(folder / "comparison.csv")
    fits = {name: Fit(**load_run(folder / name)) for name in comparison.model}
    return Study(fits, comparison, folders.read_table(folder / "terms.csv"))


def _variant(full: Problem, **model: object) -> Problem:
    return Problem.of(full.survey, changed(full.config, {"model": model}))


def _with_terms(full: Problem, decisions: list[Decision]) -> Problem:
    """The other candidates stay as idle columns, so that every variant shares the full model's program."""
    groups = full.survey.groups.index
    kept: dict[int, list[str]] = {}
    for decision in decisions:
        if decision.kept:
            kept.setdefault(decision.group, []).append(decision.term)
    return _variant(
        full,
        degree_covariates=kept.pop(DEGREE, []),
        group_covariates={groups[group]: terms for group, terms in kept.items()},
        candidates=list(dict.fromkeys(decision.term for decision in selection.all_terms(full.design, len(groups)))),
    )


def _backward(
    full: Problem, start: Fit, earlier: list[Decision], fit: Callable[[Problem], Fit]
) -> tuple[Fit, list[Decision]]:
    gone, refits = [decision for decision in earlier if not decision.kept], 0
    while True:
        decisions = selection.backward_step(start.problem.design, pooled(raw_draws(start.posterior["parameters"])))
        if all(decision.kept for decision in decisions):
            return start, gone + decisions
        refits += 1
        gone += [own._replace(reason=f"{own.reason}, in round {refits}") for own in decisions if not own.kept]
        start = fit(_with_terms(full, decisions))


def _six_models(full: Problem, show: Show) -> dict[str, tuple[Fit, list[Decision]]]:
    def fitter(name: str) -> Callable[[Problem], Fit]:
        return lambda problem: fit_problem(problem, lambda _, done, total: show(f"Fitting {name}", done, total))

    every = selection.all_terms(full.design, len(full.survey.groups))
    original = fitter("original")(
        _variant(full, degree_covariates=[], group_covariates=[], cell_covariates={}, candidates=[])
    )
    picked = selection.preselect(
        original.problem, original.draws(400), full.design, full.config.selection.total == "log"
    )
    models = {
        "original": (original, [own._replace(kept=False, reason="this model has no covariates") for own in every]),
        "full": (fitter("full")(full), every),
        "preselected": (fitter("preselected")(_with_terms(full, picked)), picked),
    }
    for name in ("full", "preselected"):
        models[f"post_from_{name}"] = _backward(full, *models[name], fitter(f"post_from_{name}"))
    shrunk = fitter("shrinkage")(_variant(full, shrinkage=True))
    models["shrinkage"] = (
        shrunk,
        selection.backward_step(shrunk.problem.design, pooled(raw_draws(shrunk.posterior["parameters"]))),
    )
    return models


def _picked_anew(training: Problem, show: Show) -> list[Problem]:
    return [fit.problem for fit, _ in _six_models(training, show).values()]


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


def run_study(problem: Problem, show: Show) -> Study:
    full = full_model(problem)
    models, groups = _six_models(full, show), full.survey.groups.index
    fits = {
        name: replace(fit, facts=fit.facts | {"terms_picked_on_answers": name in _PICKED})
        for name, (fit, _) in models.items()
    }
    by_folds = [None] * len(fits)
    if folds := folds_for([full.family.independent_cells], full.config.selection.folds):
        by_folds = list(cross_validate(full, folds, show, _picked_anew))
    scores: dict[str, Scores] = {}
    for (name, fit), pointwise in zip(fits.items(), by_folds, strict=True):
        show("Scoring", len(scores), len(fits))
        scores[name] = score_fit(fit, None, show, pointwise)
    rows = [
        [name, "degree" if own.group == DEGREE else "group", "" if own.group == DEGREE else groups[own.group], *own[1:]]
        for name, (_, decisions) in models.items()
        for own in sorted(decisions, key=lambda own: own.group)
    ]
    terms = pd.DataFrame(rows, columns=["model", "kind", "group", "term", "kept", "reason"])
    table = comparison_table(scores, full.survey.answers.answered)
    table["terms"] = terms.groupby("model").kept.sum()[table.model].to_numpy()
    return Study(fits, table.assign(converged=[fit.converged for fit in fits.values()]), terms)
