from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxcount as jc
from jaxcount.analysis.design.sampling_error import SCORES
from jaxcount.analysis.sizes.bias import draw_bias
from jaxcount.analysis.sizes.intervals import Intervals
from jaxcount.analysis.sizes.reporting_error import error_quantiles
from jaxcount.analysis.sizes.shares import Shares
from jaxcount.analysis.sizes.wave_tables import _without_influential
from jaxcount.config.schema import Bias, ScalingConfig
from jaxcount.problem.scale import Scale
from tests.helpers import with_counts, with_known

INTERVAL = ["size", "size_low", "size_high", "sampling_low", "sampling_high"]


def test_the_plain_interval_is_a_t_distribution():
    errors = np.array([0.3, -0.5, 1.2, 0.1, -0.2, 0.4])
    found = np.quantile(error_quantiles(errors, np.ones(6), 1, learned=False), (0.025, 0.975))
    np.testing.assert_allclose(found, stats.t.interval(0.95, 6, scale=np.sqrt((errors**2).mean())), rtol=3e-3)


@pytest.mark.parametrize("growth", [0, 1])
def test_learned_intervals_cover_whether_or_not_errors_grow_with_overdispersion(growth):
    generator, held, trials = np.random.default_rng(growth), 0, 400
    for _ in range(trials):
        omega = np.exp(generator.uniform(0, 2, 16))
        errors = generator.normal(0, 0.4 * (0.2 + np.log(omega)) ** (growth / 2))
        low, high = np.quantile(error_quantiles(errors[1:], omega[1:], omega[0], learned=True), (0.025, 0.975))
        held += low < errors[0] < high
    assert held / trials == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / trials))


@pytest.mark.parametrize("rule", ["pooled", "mean_ratio", "median"])
def test_a_known_size_touches_neither_its_own_estimate_nor_its_interval(fitted, rule):
    sizes = fitted.survey.groups.known_size * np.where(np.arange(16) == 3, 3, 1)
    before = fitted.rescale(rule=rule).groups
    after = jc.fit(with_known(fitted.survey, sizes), rule=rule, progress=False).groups
    np.testing.assert_allclose(after.loc[3, INTERVAL].astype(float), before.loc[3, INTERVAL].astype(float), rtol=1e-4)
    assert (abs(after["size"][0] / before["size"][0] - 1) > 0.02) == (rule != "median")  # which one size hardly moves


@pytest.mark.slow
def test_a_tiny_hidden_group_is_covered_and_sizes_follow_the_reports(simulated):
    generator = np.random.default_rng(5)
    degree, sizes = (
        np.exp(generator.normal(np.log(600), 0.6, (320, 1))),
        np.append(generator.uniform(6e4, 1e5, 14), [2e3, 2e4]),
    )
    counts = generator.poisson(degree * sizes / 1e7 * np.exp(np.append(generator.normal(0, 0.3, 14), [0, 0])))
    survey = with_known(with_counts(simulated.survey, counts[:300]), np.append(sizes[:14], [np.nan] * 2))
    groups = jc.fit(survey, progress=False).groups
    assert groups.size_low[14] < 2e3 < groups.size_high[14] < sizes[:14].min() / 5
    assert groups["size"][15] / groups["size"][14] == pytest.approx(
        counts[:300, 15].sum() / counts[:300, 14].sum(), rel=0.15
    )


def test_too_few_known_groups_give_no_interval(fitted):
    few = fitted.rescale(groups=["known_1", "known_2", "known_3", "known_4"])
    assert few.groups.size_low.isna().all() and few.groups.sampling_low.notna().all()
    assert "cannot be measured on 4 known groups" in " ".join(few.notes)


def test_rescaling_equals_refitting(fitted_with_covariates):
    fit, scaling = fitted_with_covariates, {"rule": "mean_ratio", "groups": [f"known_{k}" for k in range(1, 8)]}
    again, rescaled = (
        jc.fit(fit.survey, model=fit.config.model.model_dump(), scaling=scaling, progress=False),
        fit.rescale(scaling=scaling),
    )
    for name in ("groups", "respondents", "effects"):
        pd.testing.assert_frame_equal(
            getattr(rescaled, name).select_dtypes("number"),
            getattr(again, name).select_dtypes("number"),
            rtol=2e-3,
            atol=1e-4,
        )


def test_bias_factors_denominators_and_uncertain_sizes(fitted):
    before = fitted.groups.set_index("group").loc["hidden_1"]
    bias = {"hidden_1": {"transmission_rate": {"mean": 0.5, "sd": 0.15}, "degree_ratio": 0.8}}
    after = fitted.rescale(bias=bias, denominators={"hidden_1": 2e6}).groups.set_index("group").loc["hidden_1"]
    assert after["size"] == pytest.approx(before["size"] / 0.4, rel=0.02)
    assert after.size_high / after.size_low > 1.3 * before.size_high / before.size_low
    assert after.prevalence == pytest.approx(after["size"] / 2e6)
    vague = replace(fitted.survey, groups=fitted.survey.groups.assign(size_sd=fitted.survey.groups.known_size))
    wider = replace(fitted, survey=vague).rescale().groups.set_index("group").loc["hidden_1"]
    assert wider.sampling_high / wider.sampling_low > 1.3 * before.sampling_high / before.sampling_low
    assert wider["size"] == pytest.approx(before["size"], rel=0.02)
    errors = [jc.scaleup(own).groups.standard_error[14] for own in (fitted.survey, vague)]
    assert errors[1] > 1.3 * errors[0]


def test_no_limit_jumps_at_the_edge_of_the_known_sizes():
    shares, errors = np.geomspace(1e-3, 1e-2, 10), np.random.default_rng(0).normal(0, 0.4, 10)
    for learned, edge in product((True, False), shares[[0, -1]]):
        intervals = Intervals(shares, errors, np.ones(10), 1, learned)
        below, above = (intervals.limits(own, own * np.exp(0.1 * SCORES), own) for own in (0.995 * edge, 1.005 * edge))
        np.testing.assert_allclose(below, above, rtol=0.1)


@pytest.mark.parametrize(
    ("rule", "likeness", "size"),
    [("correlation", 1, 228.571), ("correlation_squared", 1, 210.526), ("correlation", 0, 200), ("median", 0, 200)],
)
def test_correlation_and_median_rules(rule, likeness, size):
    groups = pd.DataFrame(
        {"known_share": [0.001, 0.001, 0.002, np.nan], "known_size": 1.0, "size_sd": np.nan, "kind": ""}
    )
    correlation = np.tile(likeness * np.array([0.6, 0.2, -0.3, 1]), (1, 4, 1))
    ties = np.array([0.02, 0.01, 0.6 if rule == "median" else 0.06, 0.004])
    scale = Scale.checked(groups, ScalingConfig(rule=rule))
    degree, draws = Shares(ties, ties[None], scale, None if rule == "median" else correlation).degree(3)
    assert 1e6 * ties[3] / np.array([degree, *draws]) == pytest.approx(size, abs=1e-3)


def test_a_known_size_stays_out_of_its_own_classical_interval(simulated):
    counts = simulated.survey.answers.low.copy()
    counts[np.random.default_rng(0).random(counts.shape) < 0.2] = np.nan
    survey = with_counts(simulated.survey, counts)
    sizes = survey.groups.known_size * np.where(np.arange(16) == 3, 4, 1)
    before, after = (jc.scaleup(own).groups.set_index("group") for own in (survey, with_known(survey, sizes)))
    np.testing.assert_allclose(after.loc["known_4", INTERVAL], before.loc["known_4", INTERVAL], rtol=1e-9)
    assert (after.loc["known_1", "size"].to_numpy() > 1.02 * before.loc["known_1", "size"].to_numpy()).all()


@pytest.mark.parametrize("positive", [0, 1, 3])
@pytest.mark.slow
def test_no_size_comes_from_the_prior(simulated_with_covariates, positive):
    survey = simulated_with_covariates.survey
    counts = survey.answers.low.copy()
    counts[:, -1] = np.arange(300) < positive
    fit = jc.fit(with_counts(survey, counts), progress=False, **simulated_with_covariates.model)
    own, per_report = fit.groups.iloc[-1], 1e7 / (300 * fit.facts["mean_degree"]["median"])
    poisson_limit = stats.gamma.ppf(0.975, positive + 1) * per_report
    assert poisson_limit < own.size_high < 4 * poisson_limit
    if positive:
        assert own["size"] == pytest.approx(positive * per_report, rel=0.02)
    else:
        assert np.isnan(own[["size", "prevalence"]].astype(float)).all() and own.size_low == 0
        assert "none reported" in repr(fit) and "None reported in hidden_2" in " ".join(fit.notes)
        assert "upper limit" in [line.get_label() for line in jc.figures.sizes(fit).axes[0].lines]


def test_groups_beyond_the_known_ones_are_marked_and_reached(simulated):
    """People report the square root of a share, as on real surveys."""
    generator, true = np.random.default_rng(2), np.array([*np.geomspace(2e4, 8e4, 13), 4e4, 1e3, 2e6])
    counts = generator.poisson(generator.lognormal(6, 0.5, (300, 1)) * np.sqrt(true * 4e4) / 1e7)
    survey = with_known(with_counts(simulated.survey, counts), [*true[:13], *[np.nan] * 3])
    for groups in (jc.fit(survey, progress=False).groups[13:], jc.scaleup(survey).groups[13:16]):
        assert groups.outside_known.tolist() == [False, True, True]
        assert ((groups.size_low < true[13:]) & (true[13:] < groups.size_high)).all()
        assert groups.size_high[13] < 4 * groups.size_low[13]
        nested = ["size_low", "size_low_80", "size_low_50", "size", "size_high_50", "size_high_80", "size_high"]
        assert (np.diff(groups[nested]) >= 0).all()


def test_the_narrower_intervals_hold_their_share(simulated):
    generator, sizes, held = np.random.default_rng(3), np.geomspace(2e4, 1e5, 16), []
    for _ in range(25):
        counts = generator.poisson(800 * sizes / 1e7 * generator.lognormal(0, 0.4, 16), (300, 16))
        groups = jc.scaleup(with_known(with_counts(simulated.survey, counts), sizes)).groups[:16]
        held += [(groups[f"size_low{end}"] < sizes) & (sizes < groups[f"size_high{end}"]) for end in ("_50", "_80")]
    for level, found in zip((0.5, 0.8), np.reshape(held, (25, 2, 16)).mean((0, 2)), strict=True):
        assert found == pytest.approx(level, abs=3 * np.sqrt(level * (1 - level) / 400))


@pytest.mark.parametrize(("low", "high"), [(0.3, 1), (0.05, 0.4), (0.9, 1)])
def test_a_rate_given_as_a_range_has_its_median_in_the_middle(low, high):
    draws = draw_bias(Bias(transmission_rate={"low": low, "high": high}), 100_000)
    np.testing.assert_allclose(np.quantile(draws, (0.025, 0.5, 0.975)), [low, (low + high) / 2, high], rtol=0.02)
    assert draws.max() <= 1


def test_the_median_splits_the_names_for_zhengs_rule():
    kinds = ["female name"] * 4 + ["male name"] * 3 + ["job"]
    groups = pd.DataFrame({"kind": kinds, "known_share": np.array([1, 4, 2, 3, 5, 7, 6, 1]) / 1000})
    names = Scale.checked(groups, ScalingConfig(rule="zheng")).names
    assert [np.flatnonzero(chosen).tolist() for chosen in names] == [[0, 2], [5, 6], [1, 3]]


def test_tied_top_respondents_go_by_their_networks_in_any_order():
    frame = pd.DataFrame({"known": [9, 1, 2, 3, 5, 4], "hidden": [2, 2, 2, 2, 1, 0]})
    for rows in (frame, frame[::-1]):
        survey = jc.Survey.from_frame(rows, {"known": 1e4, "hidden": None}, population=1e6, answers_are_counts=True)
        factors = _without_influential(survey, Scale.checked(survey.groups, ScalingConfig()))
        assert factors[1] == pytest.approx((3 / 9) / (18 / 24))


@pytest.mark.slow
def test_known_groups_of_one_size_do_not_draw_a_hidden_one_towards_it(simulated):
    generator, shares = np.random.default_rng(0), np.array([*[0.005] * 15, 0.003])
    mean, overdispersion = generator.lognormal(5, 0.7, (300, 1)) * shares, np.array([*[2] * 15, 4])
    counts = generator.negative_binomial(mean / (overdispersion - 1), 1 / overdispersion)
    fit = jc.fit(with_known(with_counts(simulated.survey, counts), [*1e7 * shares[:-1], np.nan]), progress=False)
    by_answers = 1e7 * counts[:, -1].sum() / counts[:, :-1].sum() * shares[:-1].sum()
    assert fit.groups.n_positive[15] >= 50
    assert 1e7 * fit.posterior["posterior"]["prevalence"][..., -1].median() > 1.2 * by_answers
    assert fit.groups["size"][15] == pytest.approx(by_answers, rel=0.01)
