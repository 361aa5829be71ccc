"""Latent factors against closed forms and brute force, and through a whole fit."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxcount as jc
from jaxcount import core
from jaxcount.analysis.contacts.correlation import map_of_groups
from jaxcount.model.spec import ModelSpec
from jaxcount.model.terms.factors import Factors
from jaxcount.model.values import Draws
from jaxcount.problem.factor_count import count_factors
from jaxcount.sampling.blocks.factor_basis import FactorBasis, FactorTurn
from jaxcount.sampling.metropolis import Noise
from jaxcount.workflows.sources import problem_for

COUNTS = np.random.default_rng(0).poisson(3, (30, 5))
LOADING = np.array([[0.6, 0.0], [0.3, 0.4], [-0.5, 0.2]])


@pytest.fixture(scope="module")
def model():
    return core.build_model(core.Answers.from_counts(COUNTS), terms=[Factors(2)], round_shapes=True)


@pytest.fixture(scope="module")
def parameters(model):
    generator = np.random.default_rng(1)
    return core.Parameters(
        {
            own.coordinate: np.float32(0.5 * generator.normal(size=model.shape(own.axes)) * own.free(model))
            for own in model.spec.parameters
        }
    )


def test_the_likelihood_is_the_negative_binomial_at_the_factors_mean(model, parameters):
    point = core.point_of(model, parameters)
    values = jax.device_get(point.values)
    score, loading, omega = values.score[:30], values.loading[:5], np.exp(values.dispersion[:5])
    mean = np.exp(values.log_degree[:30, None] + values.level[:5] + score @ loading.T - (loading**2).sum(1) / 2)
    expected = stats.nbinom.logpmf(COUNTS, mean / (omega - 1), 1 / omega).sum()
    assert jax.jit(core.log_likelihood, static_argnums=0)(model.family, model.table, point) == pytest.approx(expected)


@pytest.mark.parametrize("block", [FactorBasis(), FactorTurn()], ids=lambda block: block.name)
def test_the_moves_that_skip_the_table_change_no_mean(model, parameters, block):
    shape = block.noise_shape(model)
    noise = Noise(np.float32(np.random.default_rng(2).normal(size=shape.normal)), np.full(shape.uniform, -1e9, "f"))
    moved = jax.jit(block.step)(noise, core.State(parameters, ()), model, None)[0].parameters

    def log_means(own):
        point = core.point_of(model, own)
        return (own.log_degree[:, None] + point.predictor.log_mean(point.values, model.table.covariates))[:30, :5]

    assert np.abs(moved.loading - parameters.loading).max() > 0.02
    np.testing.assert_allclose(log_means(moved), log_means(parameters), atol=1e-5)
    assert not moved.score[30:].any() and not moved.loading[5:].any()


def reported(family, loading, dispersion):
    family, dispersion = core.FAMILIES[family], np.full(3, dispersion)
    level = np.log([0.5, 2.0, 1.0])
    draws = Draws(loading=loading, level=level, dispersion=dispersion, log_degree_mean=np.array(0.0))
    draws |= {"log_rate": level - np.asarray(family.level_shift(dispersion)), "sigma_degree": np.array(0.8)}
    return draws, ModelSpec(family, further_terms=(Factors(2),)).report(draws)


def test_correlations_are_those_of_the_log_means_under_the_lognormal_family():
    covariance = LOADING @ LOADING.T + 0.3 * np.eye(3)
    expected = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    np.testing.assert_allclose(reported("lognormal", LOADING, 0.3)[1]["correlation"], expected, rtol=1e-5)


def test_nothing_reported_depends_on_a_rotation():
    turn = stats.special_ortho_group.rvs(2, random_state=0)
    first, second = (reported("negative_binomial", own, 0.7)[1] for own in (LOADING, LOADING @ turn))
    assert first.keys() == {"overdispersion", "sigma_degree", "correlation"}
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=1e-6)


def test_overdispersion_and_the_spread_of_degrees_count_the_factors():
    """Against simulated people. Both are first-order in the loadings, which leaves a few percent."""
    (draws, found), generator = (
        reported("negative_binomial", 0.6 * LOADING + 0.3, np.log(1.5)),
        np.random.default_rng(3),
    )
    people = draws.replace(score=generator.normal(size=(400_000, 2)))
    gain = Factors(2).in_degree(people)
    mean = np.exp(draws.level + Factors(2).by_row(people, None) - gain[:, None])  # at one degree
    counts = generator.negative_binomial(mean / 0.5, 1 / 1.5)
    assert np.exp(gain).mean() == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose(found["overdispersion"], counts.var(0) / counts.mean(0), rtol=0.04)
    assert found["sigma_degree"] == pytest.approx(np.hypot(0.8, gain.std()), rel=0.01)


def test_a_map_of_groups_in_a_plane_keeps_their_distances():
    angles = np.array([0.0, 0.3, 2.0, 4.0] * 2)  # in twins, so that each has a correlation of 1
    correlation = np.cos(angles[:, None] - angles)
    places, share = map_of_groups(correlation)
    np.testing.assert_allclose(((places[:, None] - places) ** 2).sum(-1), 2 - 2 * correlation, atol=1e-9)
    assert share == pytest.approx(1)


@pytest.mark.parametrize("common", [0.0, 0.5, 1.0])
def test_groups_that_are_all_alike_share_one_place_on_the_map(common):
    places, share = map_of_groups(np.where(np.eye(5), 1, common))
    assert np.abs(places).max() < 1e-6 and np.isnan(share)


def survey_of(groups, respondents=40):
    frame = pd.DataFrame(np.random.default_rng(0).poisson(2, (respondents, groups))).add_prefix("g")
    return jc.Survey.from_frame(frame, dict.fromkeys(frame, 1000), population=1e6)


@pytest.mark.parametrize(
    ("asked", "groups", "rank"),
    [("auto", 30, 1), ("Auto", 10, 1), (True, 2, 1), ("3", 8, 3), (7.0, 8, 7), (0, 8, None), (False, 8, None)],
)
def test_the_number_of_factors(asked, groups, rank):
    assert problem_for(survey_of(groups), {"factors": asked}).spec.factors == (rank and Factors(rank))


@pytest.mark.parametrize(("planted", "groups", "taken"), [(0, 24, 1), (1, 24, 2), (3, 24, 4), (7, 24, 5), (3, 7, 2)])
def test_auto_takes_one_more_than_is_planted_whatever_the_gaps_and_outliers(planted, groups, taken):
    generator = np.random.default_rng(planted)
    effects = generator.normal(size=(1000, planted)) @ generator.normal(0, 0.5, (planted, groups))
    mean = np.exp(generator.normal(0, 0.7, (1000, 1)) + generator.uniform(-1.5, 1, groups) + effects)
    counts = np.where(generator.random(mean.shape) < 0.1, np.nan, generator.negative_binomial(mean, 0.5))
    counts[:2, :2] = 300
    assert [count_factors(core.Answers.from_counts(own)) for own in (counts, counts[::-1, ::-1])] == [taken] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"factors": 2.5}, "auto, or a whole number"),
        ({"factors": -1}, "auto, or a whole number"),
        ({"factors": [2]}, "auto, or a whole number"),
        ({"factors": 8}, "8 groups cannot show 8 factors"),
        ({"factors": 2, "family": "correlated"}, "already has every correlation"),
        ({"factors": 2, "proposal": "random_walk"}, "cannot move latent factors"),
        ({"rule": "correlation"}, "model.factors: auto"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(jc.InputError, match=message):
        problem_for(survey_of(8), settings)


@pytest.fixture(scope="module")
def planted():
    made = jc.simulate(respondents=300, groups=9, prevalence=(0.003, 0.02), factors=2, factor_scale=0.7, seed=4)
    return made, jc.fit(made.survey, factors="auto", progress=False)


@pytest.mark.slow
class TestAFit:
    def test_it_recovers_what_was_planted(self, planted):
        made, fit = planted
        truth = made.correlation.set_index("group").stack()
        found = fit.correlation.set_index(["group", "other"])
        truth = truth[found.index]
        assert fit.converged and len(found) == 2 * (fit.diagnostics.quantity == "correlation").sum() == 9 * 8
        assert truth.between(found.low, found.high).mean() > 0.8 and truth.corr(found.correlation) > 0.95
        degrees = fit.respondents.degree_low, fit.respondents.degree_high
        assert made.respondents.degree.between(*degrees).mean() == pytest.approx(0.95, abs=0.05)

    def test_its_advice_is_taken_and_clears_the_flags(self, planted):
        made, fit = planted
        plain = jc.fit(made.survey, progress=False)
        [advice] = (own for own in plain.check().ranked if own.kind == "correlation")
        assert advice.settings == {"model.factors": "auto"}
        assert plain.check().by_group.flagged.sum() >= 6 and fit.check().by_group.flagged.sum() <= 1

    def test_it_is_saved_whole_and_rescaled(self, planted, tmp_path):
        _, fit = planted
        fit.save(tmp_path / "run", report=True)
        again = jc.load(tmp_path / "run")
        pd.testing.assert_frame_equal(again.correlation, fit.correlation, rtol=1e-4)
        assert "3 latent factors" in (tmp_path / "run" / "report.html").read_text()
        back = again.rescale(rule="correlation").rescale(rule="median").rescale(rule="pooled")
        np.testing.assert_allclose(back.respondents.degree, fit.respondents.degree, rtol=1e-3)
        np.testing.assert_allclose(back.draws(8).log_degree, fit.draws(8).log_degree, atol=1e-4)

    def test_its_snapshots_are_among_its_draws(self, planted):
        """The degrees of the first are worked out on the host, and those of the second in the kernel."""
        posterior = planted[1].posterior
        whole, snapshot = (
            posterior["posterior"]["degree"][0].to_numpy(),
            posterior["thinned"]["degree"][0, 3].to_numpy(),
        )
        assert np.abs(np.log(whole / snapshot)).max(1).min() < 1e-4

    def test_relative_degrees_have_a_geometric_mean_of_one(self, planted):
        degree = planted[1].rescale(rule="sum_to_zero").posterior["posterior"]["degree"].to_numpy()
        np.testing.assert_allclose(np.log(degree).mean(-1), 0, atol=1e-3)

    def test_new_respondents_have_new_scores(self, planted):
        made, fit = planted
        shares = np.log1p(made.survey.answers.low) - np.log1p(made.survey.answers.low).mean(1, keepdims=True)
        shares -= shares.mean(0)

        def likeness(new):
            tables = np.log1p(fit.replicate(draws=20, new_respondents=new)).mean(0)
            return np.corrcoef((tables - tables.mean(0)).ravel(), shares.ravel())[0, 1]

        assert likeness(new=False) > 0.4 and abs(likeness(new=True)) < 0.1


@pytest.mark.slow
def test_unrelated_sets_of_groups_do_not_seem_opposed():
    """With loadings held to a mean of zero, the correlations between the sets average about −0.2."""
    sets, between = np.arange(12) // 4, []
    loading = 0.6 * np.column_stack([sets == 0, sets == 1])
    for generator in np.random.default_rng(0).spawn(4):
        mean = np.exp(generator.normal(0.8, 0.65, (300, 1)) + generator.normal(size=(300, 2)) @ loading.T)
        frame = pd.DataFrame(generator.negative_binomial(2 * mean, 2 / 3)).add_prefix("g")
        survey = jc.Survey.from_frame(frame, dict.fromkeys(frame, 5000), population=1e6)
        fit = jc.fit(survey, factors=3, draws=300, progress=False)
        between.append(fit.posterior["posterior"]["correlation"][..., :4, 4:8].mean())
    assert abs(np.mean(between)) < 0.1
