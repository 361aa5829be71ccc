from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from tests.helpers import with_counts, with_known

LIMITS = ["size_low", "size_high", "size_high_80", "size_high_50", "sampling_high"]
THIRDS = {"0": 1e7 / 3, "1": 1e7 / 3, "2": 1e7 / 3}


def cut(fit, codes, design=None, answers=None, **settings):
    """The fit's sizes by these domains. With a design the posterior plays no part, so the answers may change too."""
    survey = fit.survey.keeping({"part": pd.Series(pd.Categorical(np.asarray(codes).astype(str)), name="part")})
    survey = replace(survey, design=pd.DataFrame(design or {}), answers=answers or survey.answers)
    return replace(fit, survey=survey).rescale(by="part", **settings)


def of_group(fit, group):
    return fit.domains[fit.domains.group == group].set_index("domain")


@pytest.fixture(scope="module")
def two_regions(simulated):
    """A hidden group is five times as common in the small, oversampled town."""
    generator, town = np.random.default_rng(1), np.arange(300) % 2 == 0
    shares = np.tile(simulated.groups.prevalence, (300, 1))
    shares[:, -1] = np.where(town, 0.01, 0.002)
    counts = generator.poisson(np.exp(generator.normal(np.log(np.where(town, 500, 300)), 0.5))[:, None] * shares)
    region = pd.Series(pd.Categorical(np.where(town, "town", "country")), name="region")
    return with_counts(simulated.survey, counts).keeping({"region": region}), town


def test_weights_make_sizes_describe_the_population(two_regions):
    survey, town = two_regions
    truth = 1e7 * (0.1 * 500 * 0.01 + 0.9 * 300 * 0.002) / (0.1 * 500 + 0.9 * 300)
    weighted = replace(survey, design=pd.DataFrame({"weight": np.where(town, 1.0, 9.0), "stratum": town * 1}))
    naive, fit = (jc.fit(own, progress=False) for own in (survey, weighted))
    assert (
        fit.groups.sampling_low.iloc[-1]
        < truth
        < fit.groups.sampling_high.iloc[-1]
        < naive.groups.sampling_low.iloc[-1]
    )
    assert (
        fit.facts["mean_degree"]["low"]
        < 320 * np.exp(0.125)
        < fit.facts["mean_degree"]["high"]
        < naive.facts["mean_degree"]["low"]
    )


def test_regional_sizes_cover_and_add_up(two_regions):
    fit = jc.fit(two_regions[0], by="region", domains={"town": 1e6, "country": 9e6}, progress=False)
    own = fit.domains[fit.domains.group == "hidden_2"].set_index("domain")
    truth = pd.Series({"country": 18_000, "town": 10_000})
    assert ((own.sampling_low < truth) & (truth < own.sampling_high)).all()
    assert own["size"].sum() == pytest.approx(fit.groups["size"].iloc[-1], rel=0.01)


def test_a_filter_does_not_pass_for_a_regional_size(simulated):
    frame = simulated.to_frame().assign(region=["north"] * 290 + ["south"] * 10)
    survey = jc.Survey.from_frame(frame, simulated.survey.groups.known_size, population=1e7, where={"region": "north"})
    assert "not sizes for that part" in " ".join(jc.scaleup(survey).notes)


@pytest.fixture(scope="module")
def rare(simulated):
    counts = simulated.survey.answers.low.copy()
    counts[:, -1] = 2 * (np.arange(300) % 50 == 0)
    return jc.fit(with_counts(simulated.survey, counts), progress=False)


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("weighted", [False, True])
def test_cutting_the_nation_leaves_its_sizes_alone(rare, count, weighted):
    codes, weights = np.arange(300) % count, 1.0 + weighted * (np.arange(300) % 7)
    design = {"weight": weights} if weighted else {}
    populations = dict(enumerate(1e7 * np.bincount(codes, weights) / weights.sum()))
    whole = replace(rare, survey=replace(rare.survey, design=pd.DataFrame(design))).rescale().groups.set_index("group")
    fit = cut(rare, codes, design, domains=populations)
    nation, parts = fit.groups.set_index("group"), fit.domains.groupby("group", sort=False)
    np.testing.assert_allclose(nation["size"], whole["size"], rtol=1e-5)
    np.testing.assert_allclose(parts["size"].sum(), nation["size"])
    assert (parts[LIMITS].max() <= nation[LIMITS] * (1 + 1e-9)).all(axis=None)
    unreported = fit.domains[fit.domains.n_positive == 0]
    assert count == 3 or (len(unreported) and unreported["size"].isna().all() and (unreported.size_high > 0).all())


def test_years_are_not_added_up_or_capped(fitted):
    fit = cut(fitted, np.arange(300) % 2, domains={0: 1e7, 1: 1e7})
    own, nation = of_group(fit, "hidden_1"), fit.groups.set_index("group").loc["hidden_1"]
    assert own["size"].mean() == pytest.approx(nation["size"], rel=0.03) and own.size_high.max() > nation.size_high
    assert nation["size"] == pytest.approx(fitted.groups["size"][14])


@pytest.mark.parametrize("given", [("town",), ("town", "country")])
def test_local_known_sizes_tell_common_groups_from_large_networks(simulated, given):
    """Every known group is three times as common in the town, and the hidden one as common as elsewhere."""
    generator, town = np.random.default_rng(0), np.arange(300) < 75
    shares = {"town": 0.015, "country": 0.005}
    rates = np.column_stack([np.tile(np.where(town, 0.015, 0.005)[:, None], 14), np.full((300, 2), 0.02)])
    survey = with_known(with_counts(simulated.survey, generator.poisson(500 * rates)), [75_000] * 14 + [np.nan] * 2)
    domains = {"town": {"population": 2.5e6}, "country": {"population": 7.5e6}}
    for name in given:
        domains[name]["known_sizes"] = {f"known_{k}": shares[name] * domains[name]["population"] for k in range(1, 7)}
    fit = cut(jc.fit(survey, progress=False, draws=100), np.where(town, "town", "country"), domains=domains)
    own = of_group(fit, "hidden_1")
    assert (abs(own["size"] - [150_000, 50_000]) < 3 * own.standard_error).all()
    assert own["size"].sum() == pytest.approx(fit.groups["size"][14])
    np.testing.assert_allclose(fit.degrees["mean"], 500, rtol=0.08)
    assert fit.degrees["mean"][0] == pytest.approx(fit.degrees["mean"][1:] @ [0.75, 0.25])
    assert fit.degrees["q25"][1:].min() <= fit.degrees["median"][0] <= fit.degrees["q75"][1:].max()


def test_slips_in_the_domains_figures_are_caught(fitted):
    codes, national = np.arange(300) % 3, fitted.survey.groups.known_size.dropna()
    for own, cause in [
        ({"population": 1e8 / 3}, "3.33 times survey.population"),
        ({"population": 1e7 / 3, "known_sizes": national.to_dict()}, "100% or more of the nation's"),
    ]:
        with pytest.raises(jc.InputError, match=cause):
            cut(fitted, codes, domains=THIRDS | {"0": own})
    slipped = national / 3 / np.where(national == national.max(), 10, 1)
    fit = cut(fitted, codes, domains=THIRDS | {"0": {"population": 1e7 / 3, "known_sizes": slipped.to_dict()}})
    assert fit.notes[0].startswith(f"The known size of {national.idxmax()} in 0")


def test_a_domain_that_was_not_asked_has_no_estimate(fitted):
    codes, design = np.arange(300) % 3, {"weight": np.ones(300)}
    answers = fitted.survey.answers.without(np.outer(codes == 2, np.arange(16) == 14))
    fit = cut(fitted, codes, design, answers, domains=THIRDS)
    own, notes = of_group(fit, "hidden_1"), " ".join(fit.notes)
    assert own.loc["2", ["size", *LIMITS]].isna().all()
    assert own["size"].sum() == pytest.approx(2 / 3 * fit.groups["size"][14])
    assert "No estimate of hidden_1 for 2" in notes and "67% of the population" in notes


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_domain_without_weight_has_no_estimate(fitted):
    codes = np.arange(300) % 3
    fit = cut(fitted, codes, {"weight": 1.0 * (codes > 0)}, domains=THIRDS)
    assert fit.domains["size"].isna().tolist() == [True] * 16 + [False] * 32 and fit.groups["size"].notna().all()
    assert "No estimate for 0, where fewer than 5 respondents have a weight" in " ".join(fit.notes)


def test_few_clusters_never_make_a_domain_surer(fitted):
    cluster = np.arange(300) // 15
    codes = np.searchsorted([1, 3], cluster, "right")
    clustered, plain = cut(fitted, codes, {"cluster": cluster}), cut(fitted, codes, {"weight": np.ones(300)})
    width, plain_width = (
        fit.domains.eval("prevalence_sampling_high - prevalence_sampling_low") for fit in (clustered, plain)
    )
    assert width[:16].isna().all() and (width[16:] >= plain_width[16:] * (1 - 1e-9)).all()
    assert "No interval for 0, where the answers are from one cluster" in " ".join(clustered.notes)


def test_the_mean_degrees_interval_includes_sampling_respondents(fitted, simulated):
    found, true = fitted.degrees.iloc[0], simulated.respondents.degree
    ties = fitted.survey.answers.low[:, :14].sum(1) / fitted.groups.known_share.sum()
    assert found.mean_high - found.mean_low == pytest.approx(2 * 1.968 * ties.std(ddof=1) / np.sqrt(300), rel=0.01)
    assert (found.by, found.level, found.respondents) == ("all", "all", 300)
    for name, level in (("q25", 0.25), ("median", 0.5), ("q75", 0.75)):
        assert found[f"{name}_low"] < true.quantile(level) < found[f"{name}_high"] < 1.4 * found[f"{name}_low"]


def test_degrees_by_domain_are_weighted(two_regions):
    survey, town = two_regions
    fit = jc.fit(replace(survey, design=pd.DataFrame({"weight": 9.0 - 8 * town})), by="region", progress=False)
    assert fit.degrees.level.tolist() == ["all", "country", "town"]
    true = [315, 301, 467]  # the weighted medians of the degrees that were drawn; unweighted, the first is 362
    assert ((fit.degrees.median_low < true) & (fit.degrees.median_high > true)).all()
    assert fit.degrees["median"].tolist() == pytest.approx(true, rel=0.06)


@pytest.mark.slow
def test_a_survey_with_no_known_size_is_measured_on_the_groups_named(simulated_with_covariates):
    """Men know three times as many in the last eight groups, and no more in the first eight."""
    survey, generator = simulated_with_covariates.survey, np.random.default_rng(0)
    male = (survey.covariate("sex", "") == "male").to_numpy()
    counts = generator.poisson(generator.lognormal(1, 0.3, (300, 1)) * (1 + 2 * np.outer(male, np.arange(16) >= 8)))
    weights = np.where(male, 1.0, 9.0)
    survey = replace(with_known(with_counts(survey, counts), [np.nan] * 16), design=pd.DataFrame({"weight": weights}))
    named = survey.groups.index[:8].tolist()
    fit = jc.fit(survey, **simulated_with_covariates.model, scaling={"groups": named}, by="sex", progress=False)
    effect = fit.effects.iloc[0]
    assert abs(effect.effect) < effect.effect_high - effect.effect_low < 0.25
    assert all(f"as measured on {', '.join(named)}" in text for text in fit.effects.in_words)
    np.testing.assert_allclose(fit.groups.tie_share, weights @ counts / (weights @ counts).sum(), rtol=1e-5)
    np.testing.assert_allclose(fit.domains.tie_share[16:], counts[male].sum(0) / counts[male].sum(), rtol=1e-5)
