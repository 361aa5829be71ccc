from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import nbinom

import jaxcount as jc
from jaxcount.analysis.cells import CellInputs, draw_within
from jaxcount.analysis.replicates import Replicates
from jaxcount.model.answers import Answers
from jaxcount.model.families import FAMILIES
from tests.helpers import with_counts


def spread(survey, values, count=20_000):
    return Replicates(survey, count, np.random.default_rng(0)).totals(values[:, None]).std()


def test_the_bootstrap_and_jackknife_weights_give_the_textbook_variance(simulated):
    generator = np.random.default_rng(0)
    design = pd.DataFrame(
        {"weight": generator.uniform(1, 3, 300), "stratum": np.arange(300) // 100, "cluster": np.arange(300) // 20 % 5}
    )
    values = generator.poisson(3, 300) + 2.0 * design.cluster.to_numpy()
    totals = (design.weight * values).groupby([design.stratum, design.cluster]).sum()
    expected = np.sqrt((5 * totals.groupby("stratum").var()).sum())
    assert spread(replace(simulated.survey, design=design), values) == pytest.approx(expected, rel=0.02)
    stratum, cluster = design.stratum.to_numpy(), design.cluster.to_numpy()
    factors = np.array([np.where(stratum == s, (cluster != c) * 5 / 4, 1) for s in range(3) for c in range(5)]).T
    jackknife = replace(
        simulated.survey, design=design[["weight"]], replicate_weights=factors * design[["weight"]].to_numpy()
    )
    assert spread(jackknife, values) == pytest.approx(expected, rel=0.03)


def test_strata_of_one_cluster_still_vary(simulated):
    design = pd.DataFrame({"stratum": np.arange(300) // 30, "cluster": 0})
    survey, values = replace(simulated.survey, design=design), np.arange(300) // 30 * 1.0
    assert spread(survey, values) == pytest.approx(30 * np.sqrt(10 * np.var(range(10), ddof=1)), rel=0.03)
    assert "10 strata of a single cluster" in Replicates(survey, 2, np.random.default_rng(0)).notes[0]


def test_ranged_answers_are_filled_in_from_their_own_range():
    count = 20_000
    low, high = np.repeat(np.float32([[2, 11, 0], [5, np.inf, np.inf]]), count, axis=1)
    inputs = CellInputs(np.ones(3 * count), np.full(3 * count, 3 * np.log(6) / 5), np.full(3 * count, np.log(6)))
    drawn = draw_within(FAMILIES["negative_binomial"], Answers(low, high), inputs, np.random.default_rng(0)).reshape(
        3, -1
    )

    for own, ends in zip(drawn, ((2, 5), (11, 2000), (0, 2000)), strict=True):
        mean = nbinom(0.6, 1 / 6).expect(lb=ends[0], ub=ends[1], conditional=True)
        assert own.min() == ends[0] and own.mean() == pytest.approx(mean, abs=4 * own.std() / np.sqrt(count))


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
