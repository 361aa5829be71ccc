from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import jaxcount as jc
from jaxcount.analysis import leave_one_out
from jaxcount.analysis.comparison import criteria
from jaxcount.workflows.refits import assign_folds
from tests.helpers import with_counts


def answer_law(fit):
    """Draws × respondents × groups, from the public posterior and SciPy alone."""
    posterior = (
        fit.posterior["posterior"].dataset.stack(sample=["chain", "draw"]).transpose("sample", ...).astype(float)
    )
    mean = posterior.degree.to_numpy()[:, :, None] * posterior.prevalence.to_numpy()[:, None]
    omega = posterior.overdispersion.to_numpy()[:, None]
    return stats.nbinom(mean / (omega - 1), 1 / omega)


def test_deviance_and_dic(simulated):
    fit = jc.fit(simulated.survey, draws=100, progress=False)
    deviance = -2 * answer_law(fit).logpmf(fit.survey.answers.low).sum((1, 2))
    np.testing.assert_allclose(criteria.deviances(fit.problem, fit.draws(400)), deviance, atol=0.1)
    row = jc.compare(fit, progress=False).iloc[0]
    assert (row.dic, row.dic_2pd) == pytest.approx(deviance.mean() + np.array([0.5, 1]) * deviance.var(ddof=1), abs=0.2)
    assert 0.04 * row.p_d < row.dic_mcse < 0.2 * row.p_d  # var(D) from 400 draws is good to about √(2/400)


@pytest.mark.parametrize("listing", [0, 1], ids=["listed", "in place"])
def test_the_integral_over_a_degree_is_scipys(fitted, monkeypatch, listing):
    monkeypatch.setattr(leave_one_out, "_MOSTLY_POISSON", listing)
    counts, draws = fitted.survey.answers.low, fitted.draws(200)
    gaps = np.random.default_rng(0).random(counts.shape) < 0.1
    integrator = leave_one_out.Integrator(replace(fitted.problem, survey=fitted.survey.without(gaps)), draws)
    parts = integrator.map(lambda rows, integrate: integrate(draws.at(np.s_[3:5])), moments=True, quick=True)
    log_prob, _, mean, sd = (np.hstack([part[1] for part in field]).T for field in zip(*parts, strict=True))

    draw, alpha = draws.at(4), np.linspace(-5, 5, 401)[:, None, None]
    omega = np.exp(draw.dispersion.astype(float))
    each = stats.nbinom(np.exp(alpha + draw.level) / (omega - 1), 1 / omega).logpmf(counts) * ~gaps
    whole = stats.norm(draw.mu_degree, draw.sigma_degree).logpdf(alpha) + each.sum(2, keepdims=True)
    weight = special.softmax(whole - each, axis=0)
    centre = (weight * alpha).sum(0)
    np.testing.assert_allclose(log_prob, np.log((weight * np.exp(each)).sum(0)), atol=0.01)
    np.testing.assert_allclose(mean, centre, atol=0.01)
    np.testing.assert_allclose(sd, np.sqrt((weight * (alpha - centre) ** 2).sum(0)), atol=0.01)


def test_folds_dealt_in_one_order_are_even_and_leave_few_patterns():
    answered = np.ones((1000, 12), bool)
    answered[:500, :4] = False
    folds = assign_folds(answered, 4, 0, one_order=True)
    assert {tuple(np.bincount(row[row >= 0])) for row in folds} == {(2,) * 4, (3,) * 4}
    assert len(np.unique(folds, axis=0)) == 2 * 4
    assert (folds == 0).sum(0) / answered.sum(0) == pytest.approx(1 / 4, abs=4 * np.sqrt(3 / 16 / 500))


@pytest.mark.slow
def test_leave_one_out_agrees_with_refitting(fitted):
    counts = fitted.survey.answers.low
    pointwise, unreliable = criteria.leave_one_out(fitted.problem, fitted.draws(1000))
    assert unreliable.mean() < 0.01
    for flat in (counts.argmax(), pointwise.argmin(), 0, 777, 2024):
        cell, gap = np.unravel_index(flat, counts.shape), np.arange(counts.size).reshape(counts.shape) == flat
        law = answer_law(jc.fit(fitted.survey.without(gap), progress=False))
        chance = stats.nbinom(law.args[0][:, *cell], law.args[1][:, 0, cell[1]]).pmf(counts[cell])
        error = chance.std() / chance.mean() * np.sqrt(1 / 1500 + 1 / 1000)  # effective draws of the two
        assert pointwise[cell] == pytest.approx(np.log(chance.mean()), abs=4 * error + 1e-3)


@pytest.mark.slow
def test_k_fold_is_close_to_leave_one_out(fitted):
    folds = assign_folds(fitted.survey.answers.answered, 8, 0)
    assert {tuple(np.bincount(row)) for row in folds} == {(2,) * 8}
    refitted, integrated = (jc.compare(fitted, folds=count, progress=False).iloc[0] for count in (8, None))
    assert refitted.elpd_method == "k_fold"
    assert 0 < integrated.elpd - refitted.elpd < 0.01 * abs(integrated.elpd)  # it learns from fewer answers


def test_runs_on_different_answers_are_refused(fitted):
    counts = fitted.survey.answers.low.copy()
    counts[0, 0] += 1
    with pytest.raises(jc.InputError, match="different answers"):
        jc.compare(fitted, replace(fitted, survey=with_counts(fitted.survey, counts)), progress=False)
