"""Geweke's joint-distribution test.

Many chains start from the prior, and each alternates a fresh table of answers with one sweep. If the sweep leaves the
posterior alone, they still follow the prior at the end. They are independent, so plain z-tests apply.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcount import core
from jaxcount.model.density import values_of
from jaxcount.model.families import Heaped, ZeroInflated
from jaxcount.model.families.base import DispersionPrior
from jaxcount.model.parts import GROUP, RESPONDENT
from jaxcount.model.predictive import cells_at
from jaxcount.model.terms.degrees import regression
from jaxcount.model.terms.factors import Factors
from jaxcount.model.terms.mixing import Mixing
from jaxcount.model.variates import make_key
from jaxcount.sampling import start, warmup
from jaxcount.sampling.columns import Columns
from tests.model.tastes import Tastes

CHAINS, SWEEPS, N, K = 3000, 16, 6, 4
PRIORS = core.Priors(
    mu_level_mean=0.2,
    mu_level_sd=0.4,
    sigma_degree_scale=0.6,
    sigma_level_scale=0.5,
    sigma_df=30,
    inverse_overdispersion_a=3,
    inverse_overdispersion_b=2,
    mu_effect_sd=0.3,
    sigma_effect_df=10,
    group_effect_sd=0.5,
    shrinkage_scale=0.3,
    cell_sd_scale=0.5,
    zero_inflation_a=2,
    zero_inflation_b=4,
    factor_scale_median=0.5,
    factor_scale_log_sd=0.4,
    barrier_a=2,
    barrier_b=100,
    mu_degree_mean=5,
    mu_degree_sd=0.3,
)
X = np.array([[1, 0, 1, 0, 1, 0], [0.9, -0.3, 0.1, 0.6, -0.8, 0.2]]).T
COVARIATES = {
    "covariates": X - X.mean(0),
    "degree_terms": np.array([True, False]),
    "group_terms": np.array([[1, 1], [1, 0], [1, 1], [0, 1]], bool),
}


def recorded(counts, ranges):
    """One answer is missing; with `ranges`, the last group is asked as 0, 1-2, 3+."""
    low, high = counts, counts
    if ranges:
        last = counts[:, -1]
        low = low.at[:, -1].set(jnp.select([last < 1, last < 3], [0.0, 1.0], 3.0))
        high = high.at[:, -1].set(jnp.select([last < 1, last < 3], [0.0, 2.0], jnp.inf))
    return low.at[0, 0].set(0), high.at[0, 0].set(jnp.inf)


def with_answers(model, low, high):
    """The dense layout of new answers, inside a jitted function."""
    first = model.cell_family.sparse_threshold
    exact = (low == high) & (low >= (first or 0))
    heap = (low % 5 == 0) & (low > 0) | (not isinstance(model.family, Heaped))
    used = {
        "unrounded": exact & ~heap,
        "exact": exact & heap,
        "closed": (low < high) & (high < jnp.inf),
        "open": (low > 0) & (high == jnp.inf),
    }
    cells = tuple(
        replace(
            own,
            low=jnp.where(used[own.kind], low, 0),
            high=jnp.where(used[own.kind] & (high < jnp.inf), high, 0),
            used=used[own.kind],
        )
        for own in model.table.cells
    )
    ties, table = jnp.where((low == high) & (first is not None), low, 0), model.table
    table = table._replace(
        cells=cells,
        respondent_ties=ties.sum(1),
        group_ties=ties.sum(0),
        pattern_ties=None if table.pattern_ties is None else ties,
        floor=None if table.floor is None else model.family.true_range(low, high)[0].max(1),
    )
    return replace(model, table=table)


def largest_z(family, options=core.Options(), ranges=False, priors=PRIORS, **choices):  # noqa: B008
    answers = core.Answers(*map(np.asarray, recorded(jnp.arange(N * K, dtype=np.float32).reshape(K, N).T % 6, ranges)))
    model = core.build_model(answers, family, priors=priors, dense=True, **choices)
    draw_prior = jax.jit(jax.vmap(lambda key: core.draw_prior(key, model)))
    first = draw_prior(jax.random.split(make_key(1), CHAINS))
    width = Columns(model, GROUP).width
    begin = start.Start(
        jax.tree.map(lambda leaf: np.asarray(leaf[0]), first),
        np.full(Columns(model, RESPONDENT).shape, 3.0),
        np.broadcast_to(6 * np.eye(width), (K, width, width)),
    )
    adaptation = warmup.first_adaptation(begin, model, options.random_walk)._replace(noncentred=options.noncentred)
    learned = adaptation.blocks
    if "hamiltonian" in learned:
        learned["hamiltonian"] = learned["hamiltonian"]._replace(step=np.array(0.3))
    elif "factor_rounds" in learned:
        rounds, shear = learned["factor_rounds"], np.linspace(-0.3, 0.8, K) * model.free("log_rate")
        learned["factor_rounds"] = rounds._replace(groups=rounds.groups._replace(shear=shear))
    elif not options.random_walk:
        learned["groups"] = learned["groups"]._replace(shear=np.linspace(-0.3, 0.8, K) * model.free("log_rate"))
    tuning = warmup.tuning_for(adaptation._replace(curvature=adaptation.curvature._replace(sigma_degree=0.5)), model)

    def alternate(p, key):
        drawing, sweeping = jax.random.split(key)
        # A known share is data, like the answers: each chain keeps the one that it drew.
        own = replace(model, held={name: p[name] for name in model.held})
        cell = cells_at(model.cell_family, model.spec.sampled_predictor, values_of(own, p), model.table.patterns.rows)
        cell = cell.replace(rate=jnp.broadcast_to(cell.rate, (N, K)))
        given = with_answers(own, *recorded(model.cell_family.draw(drawing, cell), ranges))
        return core.sweep(sweeping, core.state_at(given, p), given, tuning, options)[0].parameters, None

    def features(p):
        """Every coordinate that is estimated, for two of the respondents, and what links them."""
        values = values_of(model, p)
        parts = [p.log_degree[:2], values.get("correlation")]
        if "loading" in p:
            parts += [p.loading @ p.loading.T, p.score[:2] @ p.loading.T, p.score.T @ p.score, p.score.sum(0)]
        parts.append(
            ((p.log_degree - regression(model, p)) / jnp.exp(p.log_sigma_degree) * model.free("log_degree"))[:2]
        )
        for own in model.spec.parameters:
            if own.name not in ("log_degree", "bartlett"):
                coordinates = p[own.coordinate] * own.free(model)
                parts.append(coordinates[:2] if RESPONDENT in own.axes else coordinates)
        return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(parts)])

    chain = jax.jit(jax.vmap(lambda p, key: jax.lax.scan(alternate, p, jax.random.split(key, SWEEPS))[0]))
    last, fresh = chain(first, jax.random.split(make_key(2), CHAINS)), draw_prior(jax.random.split(make_key(3), CHAINS))
    measure = jax.jit(jax.vmap(features))
    before, after, prior = (np.asarray(measure(p), float) for p in (first, last, fresh))
    varies = prior.std(0) > 1e-4
    moved = (np.abs(before - after) > 1e-3)[:, varies].mean(0)
    assert moved.min() > 0.5, "a kernel that stands still would pass"
    z = []
    for low, high in ((0, 0.5), (0.25, 0.75), (0, 0.1), (0.9, 1)):
        ends = np.quantile(prior, (low, high), axis=0)
        inside = ((after >= ends[0]) & (after <= ends[1])).mean(0)
        z.append((inside - (high - low))[varies] / np.sqrt(2 * (high - low) * (1 - high + low) / CHAINS))
    return np.abs(z).max()


BARRIER = {
    "priors": PRIORS.replace(mu_level_mean=-4.8),
    "known_shares": np.array([0.01, np.nan, 0.01, np.nan]),
    **COVARIATES,
}
LARGE = {"priors": PRIORS.replace(mu_level_mean=2.8)}  # counts that can be rounded in every way
PROFILES = np.arange(1.0, 25).reshape(K, 2, 3) ** 5 % 7 * np.array([1, 1, np.nan, 1])[:, None, None]
MIXING = {
    "terms": [Mixing.of(np.array([10.0, 40, 70]), np.full((2, 3), 9.0), PROFILES)],
    "traits": np.array([[15, 30, 45, 60, 75, 20], [0, 1, 0, 1, 0.5, 1]]).T,
}
CASES = {
    "base": ("negative_binomial", {}),
    "covariates, ranges and the non-centred move": (
        "negative_binomial",
        {"options": core.Options(noncentred=True), "ranges": True, **COVARIATES},
    ),
    "shrinkage": ("poisson", {"shrinkage": True, **COVARIATES}),
    "random walk": ("negative_binomial", {"options": core.Options(random_walk=True), **COVARIATES}),
    "erdos_renyi": ("erdos_renyi", {"options": core.Options(noncentred=True), **COVARIATES}),
    "lognormal": ("lognormal", {}),
    "correlated": ("correlated", COVARIATES),
    "barrier": ("barrier", BARRIER),
    "zero inflation": (ZeroInflated(core.FAMILIES["negative_binomial"]), {"ranges": True, **COVARIATES}),
    "zero inflation with latent effects": (ZeroInflated(core.FAMILIES["correlated"]), {}),
    "heaping": (Heaped(core.FAMILIES["negative_binomial"], (True, False, True, True)), {"ranges": True, **LARGE}),
    "mixing": ("negative_binomial", {**MIXING, **COVARIATES}),
    "factors": ("negative_binomial", {"terms": [Factors(2)], **COVARIATES}),
    "factors with mixing": ("poisson", MIXING | {"terms": [*MIXING["terms"], Factors(1)]}),
    "factors with equal degrees": ("erdos_renyi", {"terms": [Factors(1)], "options": core.Options(noncentred=True)}),
    "a vector for each respondent": ("negative_binomial", {"terms": [Tastes(2)], "ranges": True}),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[] if case == "base" else pytest.mark.slow) for case in CASES]
)
def test_a_sweep_keeps_the_joint_distribution(case):
    family, settings = CASES[case]
    assert largest_z(family, **settings) < 4.2


@pytest.mark.slow
def test_a_dropped_jacobian_is_caught(monkeypatch):
    def without_jacobian(prior, coordinate, data, values):
        return prior.family.log_prior(values.dispersion, data.priors)

    monkeypatch.setattr(DispersionPrior, "log_density", without_jacobian)
    assert largest_z("negative_binomial") > 10
