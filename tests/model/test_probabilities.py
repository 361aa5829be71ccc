"""Each family's probabilities, against closed forms and high-precision references."""

import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import special, stats

from jaxcount import core
from jaxcount.model import variates
from tests.helpers import point_at

INF = np.inf


def log_prob(family, low, high, mean, dispersion, degree=1.0, kinds=("exact", "closed", "open")):
    family, dispersion = core.FAMILIES[family], jnp.asarray(dispersion)
    rate = mean / degree * jnp.exp(-family.level_shift(dispersion))
    return core.log_prob(family, 1.0 * low, 1.0 * high, jnp.asarray(degree), rate, dispersion, kinds)


def test_published_check_values():
    exact = log_prob("negative_binomial", np.array([0, 1, 5]), np.array([0, 1, 5]), 2.0, np.log(3))
    np.testing.assert_allclose(exact, [-1.098612, -1.504077, -3.125938], atol=3e-6)
    low, high = np.array([0, 1, 2, 6, 11, 0]), np.array([0, 1, 5, 10, INF, INF])
    ranged = np.exp(log_prob("negative_binomial", low, high, 3.0, np.log(2.5)))
    np.testing.assert_allclose(ranged, [0.16, 0.192, 0.4893696, 0.13903936, 0.01959104, 1], rtol=1e-5)
    counts = np.array([0, 2, 2])
    barrier = log_prob(
        "barrier", counts, counts, 2.0, np.log1p(200 * np.array([0.02 / 0.98, 0.02 / 0.98, 0])), 200.0, ("exact",)
    )
    np.testing.assert_allclose(barrier, [-0.802593, -2.237545, -1.301832], atol=1e-5)


def precise(low, high, log_mean, log_t):
    mean, omega = mpmath.exp(log_mean), mpmath.exp(mpmath.exp(log_t))
    shape, carry_on = mean / (omega - 1), 1 - 1 / omega
    term, below, inside = omega**-shape, 0, 0
    for count in range(int(low if high == INF else high + 1)):
        below, inside = (below + term, inside) if count < low else (below, inside + term)
        term *= (shape + count) * carry_on / (count + 1)
    return mpmath.log(1 - below if high == INF else inside)


RANGES = [
    (0, 0),
    (1, 1),
    (2, 2),
    (30, 30),
    (400, 400),
    (2, 5),
    (6, 10),
    (0, 3),
    (11, 200),
    (1, INF),
    (11, INF),
    (95, INF),
]
GRID = list(itertools.product([1e-4, 0.03, 1, 7, 60, 500], [1 + 1e-6, 1.02, 2.5, 40, 1e3, 1e6]))


@pytest.fixture(scope="module")
def references():
    rows = []
    for (low, high), (mean, omega) in itertools.product(RANGES, GRID):
        with mpmath.workdps(620 if (low, high) == (95, INF) else 110):
            a, b, h = mpmath.log(mean), mpmath.log(mpmath.log(omega)), mpmath.mpf(10) ** -15
            value = precise(low, high, a, b)
            slopes = (precise(low, high, a + h, b) - value) / h, (precise(low, high, a, b + h) - value) / h
            rows.append([low, high, a, b, value, *slopes])
    return np.array(rows, float).T


@pytest.mark.parametrize(("double", "tolerance"), [(False, 1e-4), (True, 1e-8)])
def test_ranges_and_gradients_far_into_both_tails(references, double, tolerance):
    low, high, log_mean, log_t, value, by_mean, by_t = references

    def total(log_mean, log_t):
        each = log_prob("negative_binomial", low, high, jnp.exp(log_mean), jnp.exp(log_t))
        return each.sum(), each

    with jax.enable_x64(double):
        slopes, found = jax.device_get(jax.jit(jax.grad(total, (0, 1), has_aux=True))(log_mean, log_t))
    # A log-probability is a difference of terms as large as the count or the mean.
    scale = 1 + (low + np.exp(log_mean)) / 20 + np.abs(value) / 20
    assert (np.abs(found - value) / scale).max() < tolerance
    for ours, theirs in zip(slopes, (by_mean, by_t), strict=True):
        assert (np.abs(ours - theirs) / (scale + np.abs(theirs))).max() < 10 * tolerance


def test_poisson_is_the_limit():
    mean = np.array([0.01, 1, 5, 40])[:, None]
    low, high = np.array([0, 3, 2, 11]), np.array([0, 3, 5, INF])
    law = stats.poisson(mean)
    expected = [
        special.logsumexp(law.logpmf(np.arange(a, min(b, 400) + 1)), axis=1) for a, b in zip(low, high, strict=True)
    ]
    np.testing.assert_allclose(log_prob("poisson", low, high, mean, 0.0).T, expected, atol=1e-4)


def test_lognormal_against_brute_force_integration():
    ranges = [(0, 0), (1, 1), (40, 40), (2, 5), (0, 3), (1, INF), (11, INF)]
    cases = np.array([(*ends, *rest) for ends in ranges for rest in itertools.product([0.01, 1, 30], [1e-4, 0.5, 6])])
    low, high, mean, variance = cases.T[:, :, None]
    z = np.linspace(-13, 13, 5001)

    def brute(mean, variance):
        law, top = stats.poisson(mean * np.exp(np.sqrt(variance) * z - variance / 2)), np.minimum(high, 1e12)
        inside = np.where(law.mean() < low, law.sf(low - 1) - law.sf(top), law.cdf(top) - law.cdf(low - 1))
        return np.log(inside @ stats.norm.pdf(z) * (z[1] - z[0]))

    def total(mean, variance):
        each = log_prob("lognormal", *cases.T[:2], mean, variance)
        return each.sum(), each

    slopes, found = jax.jit(jax.grad(total, (0, 1), has_aux=True))(*cases.T[2:])
    value, h = brute(mean, variance), 1e-6
    np.testing.assert_allclose(found, value, atol=2e-4)
    np.testing.assert_allclose(
        slopes[0] * mean[:, 0], (brute(mean * (1 + h), variance) - value) / h, atol=2e-3, rtol=1e-3
    )
    np.testing.assert_allclose(
        slopes[1] * variance[:, 0], (brute(mean, variance * (1 + h)) - value) / h, atol=5e-3, rtol=2e-3
    )


def test_barrier_against_scipy():
    cases = np.array(list(itertools.product([50, 3000], [1e-4, 0.01, 0.4], [1e-6, 0.02, 3.0])))
    ranges = np.array([(0, 0), (1, 1), (40, 40), (2, 5), (1, INF), (11, INF)])
    found = jax.jit(
        lambda d, m, odds: log_prob("barrier", ranges[:, :1], ranges[:, 1:], d * m, jnp.log1p(200 * odds), d)
    )(*cases.T)
    expected = [
        [
            special.logsumexp(stats.betabinom.logpmf(np.arange(a, min(b, d) + 1), d, m / odds, (1 - m) / odds))
            for d, m, odds in cases
        ]
        for a, b in ranges
    ]
    np.testing.assert_allclose(found, expected, atol=3e-4, rtol=1e-5)


@pytest.mark.parametrize("name", ["negative_binomial", "poisson", "lognormal", "barrier"])
@pytest.mark.slow
def test_draws_follow_the_probabilities(name):
    family, count = core.FAMILIES[name], 40_000
    mean, omega = np.array([0.05, 2, 15, 3, 150.0]), np.array([1.01, 3, 1.5, 120, 2.0])
    dispersion = family.guess_dispersion(1000.0, mean, omega)
    point = point_at(
        family,
        jnp.full(count, np.log(1000)),
        np.log(mean / 1000) - family.level_shift(dispersion),
        dispersion,
        jnp.zeros((5, 0)),
    )
    table = np.asarray(
        jax.jit(core.draw_table, static_argnums=1)(variates.make_key(0), family, point, jnp.zeros((count, 0)))
    )
    values = np.arange(260.0)[:, None]
    mass = np.exp(jax.jit(lambda: log_prob(name, values, values, mean, dispersion, 1000.0, ("exact",)))())
    seen = (table[None] <= values[:, None]).mean(1)
    assert np.abs(seen - mass.cumsum(0)).max() < 1.95 / np.sqrt(count)  # Kolmogorov's bound at 0.1%


def test_poisson_variates_keep_their_variance_at_large_rates():
    draws = np.asarray(variates.poisson(variates.make_key(1), jnp.full(100_000, 1e6)), float)
    assert abs(draws.mean() - 1e6) < 4 * np.sqrt(1e6 / len(draws))
    assert abs(draws.var() / 1e6 - 1) < 4 * np.sqrt(2 / len(draws))


@pytest.mark.parametrize("shape", [1e-4, 0.02, 1.0, 300.0])
def test_gamma_variates_keep_their_law_at_small_shapes(shape):
    """Most draws at the smallest are under 1e-300, where log P(X < x) = shape log x − log Γ(shape + 1)."""
    logs = np.asarray(jax.jit(variates.log_gamma)(variates.make_key(2), jnp.full(50_000, shape)), float)
    tiny = np.exp(shape * np.minimum(logs, 0) - special.gammaln(shape + 1))
    quantiles = np.where(logs < -30, tiny, special.gammainc(shape, np.exp(logs)))
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-3
