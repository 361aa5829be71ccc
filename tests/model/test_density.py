import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import stats

from jaxcount import core
from jaxcount.model import layout
from jaxcount.model.variates import make_key
from tests.helpers import point_at

TAME = core.Priors(
    mu_level_sd=0.3, sigma_degree_scale=0.5, sigma_level_scale=0.5, mu_effect_sd=0.3, group_effect_sd=0.4
)


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    counts = generator.poisson(2 * generator.gamma(1, 1, (90, 5))).astype(np.float32)
    low, high = counts.copy(), counts.copy()
    low[:, 0], high[:, 0] = np.minimum(counts[:, 0], 4), np.where(counts[:, 0] >= 4, np.inf, counts[:, 0])
    low[:30, 1], high[:30, 1] = counts[:30, 1] // 3 * 3, counts[:30, 1] // 3 * 3 + 2
    low[:20, 2], high[:20, 2] = 0, np.inf
    x = generator.integers(2, size=(90, 2)) - 0.5
    return core.Answers(low, high), {"covariates": x, "group_terms": generator.random((5, 2)) < 0.6, "priors": TAME}


@pytest.mark.parametrize("form", [{}, {"dense": True}, {"round_shapes": True}])
def test_table_likelihood_matches_scipy_in_every_layout(table, form):
    answers, choices = table
    model = core.build_model(answers, **choices, **form)
    generator, (n, k) = np.random.default_rng(1), (len(model.table.real_respondent), len(model.table.real_group))
    values = generator.normal(0, 0.5, n), generator.normal(0, 1, k), generator.gamma(2, 0.4, k)
    point = point_at(model.family, *values, generator.normal(0, 0.3, (k, 2)))
    omega = np.exp(point.values.dispersion[:5].astype(float))
    mean = np.exp(
        point.values.log_degree[:90, None]
        + np.asarray(core.levels(model.family, point))[:5]
        + choices["covariates"] @ point.values.group_effect[:5].T
    )
    law = stats.nbinom(mean / (omega - 1), 1 / omega)
    expected = np.log(law.sf(answers.low - 1) - law.sf(np.minimum(answers.high, 1e9))).sum()
    assert jax.jit(core.log_likelihood, static_argnums=0)(model.family, model.table, point) == pytest.approx(
        expected, rel=1e-5
    )


def test_a_long_list_gives_the_same_density_and_slopes(table, monkeypatch):
    """It sets small answers apart, and lists neighbouring respondents together."""
    counts = table[0].low
    short = core.build_model(core.Answers.from_counts(counts), **table[1])
    monkeypatch.setattr(layout, "LONG_LIST", 10)
    monkeypatch.setattr(layout, "_NEIGHBOURS", 32)
    long = core.build_model(core.Answers.from_counts(counts), **table[1])
    assert [cells.kind for cells in long.table.cells] == ["small", "exact"]
    generator = np.random.default_rng(2)
    spread_out = generator.normal(0, 2, 90), generator.normal(0, 1, 5), np.logspace(-4, 1, 5), np.zeros((5, 2))
    point = point_at(short.family, *spread_out)
    both = jax.jit(jax.value_and_grad(core.log_likelihood, argnums=2), static_argnums=0)
    found, expected = (both(model.family, model.table, point) for model in (long, short))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=0.02), found, expected)


@pytest.mark.parametrize("family", ["negative_binomial", pytest.param("correlated", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_gradient_matches_finite_differences(table, family):
    answers, choices = table
    with jax.enable_x64(True):
        model = core.build_model(answers, family, **choices, dtype=np.float64)
        flat, unravel = ravel_pytree(jax.jit(core.draw_prior)(make_key(2), model))
        density = jax.jit(jax.value_and_grad(lambda flat: core.log_density(model, unravel(flat))))
        for direction in jax.random.normal(make_key(0), (3, len(flat))):
            change = (density(flat + 1e-6 * direction)[0] - density(flat - 1e-6 * direction)[0]) / 2e-6
            assert float(density(flat)[1] @ direction) == pytest.approx(float(change), rel=1e-5)


@pytest.mark.parametrize(
    ("rule", "constant", "size"),
    [("pooled", 3.113515, 177.778), ("zheng", 3.545038, 115.470), ("mean_ratio", 2.995732, 200)],
)
def test_renormalisation_check_values(rule, constant, size):
    shares, known = np.array([0.02, 0.01, 0.06, 0.004]), np.array([0.001, 0.001, 0.002, np.nan])
    scaling = core.scaling_rule(rule, known, ~np.isnan(known), np.eye(4, dtype=bool)[[0, 2, 1]])
    assert core.scale_constant(scaling, shares) == pytest.approx(constant, abs=1e-6)
    log_degree = jnp.array([0.3, -0.1])
    degree, prevalence = jax.jit(lambda a, b: core.renormalise(scaling, a, b))(log_degree + 2, jnp.log(shares) - 2)
    assert 1e6 * prevalence[3] == pytest.approx(size, rel=1e-3)
    np.testing.assert_allclose(degree[:, None] * prevalence, np.exp(log_degree)[:, None] * shares, rtol=1e-3)


def test_sum_to_zero_centres_the_log_degrees():
    scaling = core.scaling_rule("sum_to_zero", np.full(3, np.nan), np.ones(3, bool))
    degree, _ = core.renormalise(scaling, np.array([1.0, 2.0, 6.0]), np.zeros(3))
    np.testing.assert_allclose(np.log(degree), [-2, -1, 3])


def test_highest_density_interval_is_not_equal_tailed():
    assert core.highest_density_interval(np.array([0.3, 0.4, 0.2, 0.06, 0.04])) == (0, 3)
    assert core.highest_density_interval(np.array([0.04, 0.5, 0.46])) == (1, 2)
