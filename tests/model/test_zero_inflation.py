from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import stats

import jaxcount as jc
from jaxcount import core
from jaxcount.model.families import ZeroInflated
from jaxcount.model.families.cells import Cell
from jaxcount.model.variates import make_key
from tests.helpers import assert_same_posterior, page_text, point_at

INFLATED = {name: ZeroInflated(family) for name, family in core.FAMILIES.items()}


def test_wrappers_of_different_families_differ():
    assert len(set(INFLATED.values())) == len(INFLATED)
    assert ZeroInflated(core.FAMILIES["poisson"]) == INFLATED["poisson"] != core.FAMILIES["poisson"]


def test_a_table_with_every_kind_of_answer_matches_scipy():
    ends = [(0, 0), (1, 1), (7, 7), (0, 3), (2, 5), (4, np.inf), (0, np.inf)]
    low, high = np.float32(ends).T[:, :, None].repeat(2, axis=2)
    model = core.build_model(core.Answers(low, high), INFLATED["negative_binomial"])
    log_degree, mean, omega, share = np.linspace(-1, 1, 7), np.array([0.5, 3]), np.array([1.5, 4]), np.array([0.1, 0.6])
    log_rate = np.log(mean * np.log(omega) / (omega - 1))
    point = point_at(model.family, log_degree, log_rate, np.log(omega), np.zeros((2, 0)), zero_inflation=share)
    law = stats.nbinom(np.exp(log_degree)[:, None] * mean / (1 - share) / (omega - 1), 1 / omega)
    expected = np.log(share * (low == 0) + (1 - share) * (law.sf(low - 1) - law.sf(np.minimum(high, 1e9)))).sum()
    found = jax.jit(core.log_likelihood, static_argnums=0)(model.family, model.table, point)
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["negative_binomial", "poisson", "lognormal", "barrier"])
def test_the_mean_includes_the_zeros_and_the_overdispersion_is_the_variance_over_it(name):
    family, counts = INFLATED[name], np.arange(400, dtype=np.float32)
    own = {"dispersion": np.float32(0 if name == "poisson" else 0.3), "zero_inflation": np.float32(0.4)}
    cell = Cell(np.float32(400), np.float32(0.01), own)
    mass = np.exp(jax.jit(lambda: core.log_prob(family, counts, counts, *cell[:2], kinds=("exact",), **own))())
    mean = mass @ counts
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    assert mean == pytest.approx(4 * np.exp(family.level_shift(cell.dispersion)), rel=1e-3)
    assert mass @ (counts - mean) ** 2 / mean == pytest.approx(family.overdispersion(cell), rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lognormal", "barrier"])
def test_gradients_pass_through_the_wrapper(name):
    low, high = np.float32([[(0, 0), (3, 3)], [(0, 2), (0, 0)], [(2, np.inf), (1, 1)]]).transpose(2, 0, 1)
    priors = core.Priors(mu_level_mean=-5.0 if name == "barrier" else 0, sigma_level_scale=0.3, sigma_degree_scale=0.3)
    with jax.enable_x64(True):
        model = core.build_model(core.Answers(low, high), INFLATED[name], priors=priors, dtype=np.float64)
        flat, unravel = ravel_pytree(jax.jit(core.draw_prior)(make_key(1), model))
        density = jax.jit(jax.value_and_grad(lambda flat: core.log_density(model, unravel(flat))))
        changes = [(density(flat + step)[0] - density(flat - step)[0]) / 2e-5 for step in 1e-5 * jnp.eye(len(flat))]
        np.testing.assert_allclose(density(flat)[1], changes, rtol=1e-3, atol=1e-4, equal_nan=False)


@pytest.mark.exhaustive
def test_it_needs_nothing_more_to_be_simulated_fitted_checked_compared_and_reported(tmp_path):
    shape = {"respondents": 300, "groups": 8, "prevalence": (0.01, 0.03), "overdispersion": (1.5, 3)}
    simulation = jc.simulate(**shape, zero_inflation=True, ranges=[20], missing=0.03, seed=1)
    assert simulation.model["zero_inflation"]
    fit, truth = jc.fit(simulation.survey, zero_inflation=True, progress=False), simulation.groups
    assert fit.converged
    for name in ("zero_inflation", "prevalence"):
        draws = fit.posterior["posterior"][name].to_numpy()
        assert np.abs((draws.mean((0, 1)) - truth[name]) / draws.std((0, 1))).max() < 3.5
    assert (fit.groups.zero_inflation_high - fit.groups.zero_inflation_low).max() < 0.2
    assert not fit.check().verdicts.flagged.any()

    plain = jc.fit(simulation.survey, progress=False)
    assert "'zero_inflation': True" in plain.check().advice.set_index("kind").command["family"]
    table = jc.compare(fit, plain, progress=False)
    assert table.model.tolist() == ["zero-inflated negative_binomial", "negative_binomial"]
    assert table.elpd_diff[1] < -4 * table.elpd_diff_se[1]
    fit.save(tmp_path / "run", report=True)
    page = page_text(tmp_path / "run" / "report.html")
    assert "a probability of extra zeros in each group" in page
    assert all(
        "Zero inflation" in text and f" {fit.groups.zero_inflation.max():.2f}" in text for text in (page, repr(fit))
    )
    assert jc.load(tmp_path / "run").posterior.equals(fit.posterior)
    low, high = (bound * (np.arange(8) < 7) for bound in np.minimum(fit.survey.answers, 99))
    unreported = replace(
        fit, survey=replace(fit.survey, answers=core.Answers(low.astype(np.float32), high.astype(np.float32)))
    )
    assert unreported.rescale().groups.zero_inflation.isna().tolist() == [False] * 7 + [True]
    nuts = jc.fit(simulation.survey, zero_inflation=True, method="nuts", warmup=200, draws=250, progress=False)
    assert_same_posterior(fit, nuts)
