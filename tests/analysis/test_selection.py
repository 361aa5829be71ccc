"""Scores that cannot flatter a model, and refits that are checked."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.analysis.comparison import selection
from jaxcount.analysis.comparison.criteria import Scores, comparison_table
from jaxcount.config.loading import changed
from jaxcount.report import ranking
from jaxcount.storage.tables import write_table
from jaxcount.workflows import refits, study
from tests.helpers import page_text

MODELS = ["original", "full", "preselected", "post_from_full", "post_from_preselected", "shrinkage"]


def table_of(gains, terms, optimistic=()):
    """Scores of 400 respondents, whose differences from `original` have standard errors of 10."""
    noise = np.linalg.qr(np.random.default_rng(0).normal(size=(400, 6)))[0].T * 10
    pointwise = (np.array(gains)[:, None] / 400 + noise - noise.mean(1, keepdims=True))[..., None]
    pointwise[0] = 0
    scores = {
        name: Scores(0, 0, 0, 0, own, "leave_one_out", 0, name in optimistic)
        for name, own in zip(MODELS, pointwise, strict=True)
    }
    return comparison_table(scores, np.ones((400, 1), bool), [True] * 6).assign(terms=terms)


@pytest.mark.parametrize(
    ("gains", "best", "quoted"),
    [
        ([0, -40, 15, 5, 5, 10], "original", "shrinkage"),
        ([0, 90, 100, 95, 40, 100], "post_from_full", "shrinkage"),
        ([0, 100, 40, 40, 40, 95], "shrinkage", "shrinkage"),
        ([0, 100, 40, 40, 40, 40], "full", "full"),
    ],
)
def test_the_simplest_within_error_is_best(gains, best, quoted):
    table = table_of(gains, [0, 30, 9, 6, 5, 30])
    assert (selection.simplest_of_the_best(table), selection.quoted_model(table)) == (best, quoted)


def test_an_optimistic_score_is_never_ranked():
    table = table_of([0, -40, 500, 400, 400, -5], [0, 30, 9, 6, 5, 30], selection.PICKED)
    assert selection.simplest_of_the_best(table) == "original"
    assert ranking.ranking_table(table).Rank.tolist() == ["1", "2", "3", "none", "none", "none"]
    assert ranking.ranking_notes(table)[0].startswith("original has the highest score")


@pytest.mark.slow
def test_noise_names_no_covariate(simulated, simulated_with_covariates, monkeypatch):
    seen, preselect = [], selection.preselect
    monkeypatch.setattr(
        selection, "preselect", lambda own, *rest: seen.append(own.survey.answers.missing) or preselect(own, *rest)
    )
    survey = simulated.survey.keeping(simulated_with_covariates.survey.covariates)
    found = jc.select(survey, folds=2, draws=100, progress=False, **simulated_with_covariates.model)
    assert seen == [0, 2400, 2400]  # each fold picks on its own half of the answers
    assert found.best == "original" and not found.comparison.optimistic.any()
    assert not found.converged and "jc.select(study.fits[\"full\"], sampler={'draws': None})" in repr(found)
    assert "no effect is claimed" in repr(found) and "times as many" not in repr(found)


@pytest.mark.slow
def test_the_study(simulated_with_covariates, command, tmp_path):
    simulated_with_covariates.save(tmp_path / "survey")
    settings = "--set", "output.report=false", "--set", "selection.folds=0"
    assert command("select", tmp_path / "survey" / "config.yaml", "--out", tmp_path / "study", *settings)[0] == 0
    table = pd.read_csv(tmp_path / "study" / "comparison.csv").set_index("model")
    assert list(table.index) == MODELS
    assert table["rank"].dropna().to_dict() == {"shrinkage": 1, "full": 2, "original": 3}
    assert table.optimistic.tolist() == [False, False, True, True, True, False]
    assert json.loads((tmp_path / "study" / "run.json").read_text())["best"] == "shrinkage"

    every = pd.read_csv(tmp_path / "study" / "terms.csv")
    terms = every.query("model == 'post_from_full' and kind == 'group'")
    truth = simulated_with_covariates.effects.query("kind == 'group'")
    real = (truth.effect - truth.groupby("covariate").effect.transform("median")).abs() > 1e-6
    wanted = set(zip(truth.group[real], truth.covariate[real].str.removesuffix("[male]"), strict=True))
    kept = set(zip(terms.group[terms.kept], terms.term[terms.kept], strict=True))
    assert len(kept & wanted) >= 0.6 * len(wanted) and len(kept - wanted) <= 3
    fits = {name: jc.load(tmp_path / "study" / name) for name in MODELS}
    assert every.groupby("model").kept.sum().to_dict() == {
        name: fit.effects.in_model.sum() for name, fit in fits.items()
    }
    picked = fits["post_from_full"]
    assert not picked.effects.in_words.str.contains("95%").any() and "times as many" not in repr(picked)

    assert command("report", tmp_path / "study")[0] == 0
    page, quoted = page_text(tmp_path / "study" / "report.html"), fits["shrinkage"].effects
    assert quoted.clear.sum() > 3 and all(sentence in page for sentence in quoted.in_words[quoted.clear])
    assert all(text in page for text in ranking.MODELS.values()) and "five models of Yau and Song" in page

    # As an earlier release saved it, with an optimistic score first.
    old = table.drop(columns="best").reset_index().assign(rank=[6, 5, 1, 2, 3, 4], elpd_diff=[-99, -50, 0, -1, -1, -40])
    write_table(tmp_path / "study" / "comparison.csv", old)
    assert study.load_study(tmp_path / "study").best == "shrinkage"


def test_a_refit_starts_from_the_main_fit(fitted):
    short = replace(fitted.problem, config=changed(fitted.config, {"warmup": 0}))
    origin = fitted.origin()._replace(sweeps=4, converged=False)
    origin.state["log_rate"][:, 0] += 3
    first = refits._refit(short, origin, lambda *_: None, 4000, assess=None).samples.draws
    assert (first["log_rate"][:, 0, 0] > fitted.draws()["log_rate"][:, 0].max() + 0.5).all()
    assert np.corrcoef(first["log_degree"][0, 0], origin.state["log_degree"][0])[0, 1] > 0.5


@pytest.mark.slow
def test_a_fold_that_has_not_converged_is_seen(fitted, command, tmp_path):
    replace(fitted, config=changed(fitted.config, {"max_sweeps": 30})).save(tmp_path / "run")
    status, output, _ = command("compare", tmp_path / "run", "--folds", 2, "--out", tmp_path / "out")
    row = pd.read_csv(tmp_path / "out" / "comparison.csv").iloc[0]
    assert fitted.converged and (status, row.converged, row.reliable, row.unconverged_folds) == (3, False, False, 2)
    assert "did not converge in 2 of its 2 folds" in output


@pytest.mark.slow
def test_an_experiment_in_parts_never_mixes_kinds_of_score(simulated, tmp_path, monkeypatch):
    settings = {"grid": {"sampler.seed": [1, 2]}, "draws": 50, "progress": False}
    assert len(jc.experiment(simulated.survey, tmp_path / "out", **settings)) == 2
    monkeypatch.setattr("jaxcount.workflows.experiments.folds_for", lambda *_: 2)  # as when `correlated` joins the grid
    table = jc.experiment(simulated.survey, tmp_path / "out", part=(0, 2), **settings)
    assert (table.model.tolist(), table.elpd_method.tolist()) == (["seed=1"], ["k_fold"])
    with pytest.raises(jc.InputError, match="selection.folds cannot vary"):
        jc.experiment(simulated.survey, tmp_path / "out", grid={"selection.folds": [0, 2]})
