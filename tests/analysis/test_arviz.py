from dataclasses import replace

import arviz_stats as az
import numpy as np
import pytest
from scipy import stats

import jaxcount as jc


@pytest.mark.filterwarnings("ignore:.*Pareto")
@pytest.mark.slow
def test_arviz_gets_answers_predictions_and_likelihoods(fitted):
    tree = fitted.to_arviz(draws=1000)
    counts, posterior = fitted.survey.answers.low.ravel(), tree["posterior"].dataset.astype(float)
    np.testing.assert_array_equal(tree["observed_data"]["count"], counts)
    mean = (posterior.degree * posterior.prevalence).to_numpy()
    omega = posterior.overdispersion.to_numpy()[:, :, None]
    exact = stats.nbinom(mean / (omega - 1), 1 / omega).logpmf(fitted.survey.answers.low).reshape(4, 250, -1)
    np.testing.assert_allclose(tree["log_likelihood"]["count"], exact, atol=2e-3)

    again = tree["posterior_predictive"]["count"].to_numpy().reshape(mean.shape)
    z = (again - mean) / np.sqrt(omega * mean)
    assert z.mean() == pytest.approx(0, abs=4 / np.sqrt(z.size)) and z.var() == pytest.approx(1, abs=0.02)
    assert az.loo(tree).elpd == pytest.approx(jc.compare(fitted, progress=False).elpd[0], rel=0.003)
    assert az.summary(tree, var_names=["prevalence"]).r_hat.astype(float).max() < 1.03
    assert set(fitted.posterior.children) == {"posterior", "parameters"}


def test_a_gap_is_in_no_group(fitted):
    gap = np.arange(4800).reshape(300, 16) == 1
    tree = replace(fitted, survey=fitted.survey.without(gap)).to_arviz(draws=8, predictive=False)
    assert tree["log_likelihood"]["count"].shape == (4, 2, 4799) and "posterior_predictive" not in tree.children
    assert tree["observed_data"]["answer_group"][:2].to_numpy().tolist() == ["known_1", "known_3"]
