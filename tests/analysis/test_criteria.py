from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jaxcount as jc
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
