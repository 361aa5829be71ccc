from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.report.figures.checks import rootogram_bars
from tests.helpers import with_counts


@pytest.mark.slow
def test_the_textbook_case():
    check = jc.check_counts([1, 2, 0, 4, 8], shape=1, rate=0.1)
    assert check.posterior == (16, 5.1)
    assert (check.interval, check.simulated_interval, check.outside) == ((0, 7), (0, 7), [8])
    assert check.log_evidence == pytest.approx(-14.947, abs=1e-3)
    for name in ("p_values", "prior_predictive", "posterior_predictive"):
        np.testing.assert_allclose(
            getattr(check, f"simulated_{name}"), getattr(check, name), atol=4 * 0.5 / np.sqrt(200_000)
        )
    assert len(check.figure().axes[0].containers[0]) == 8


def test_a_true_model_passes(fitted):
    checks = fitted.check()
    assert not checks.verdicts.flagged.any()
    assert len(checks.outliers) == len(checks.odd_respondents) == checks.prior.flagged.sum() == 0
    answers = checks.answers()
    counts = answers.answer.astype(int)
    assert 0.95 <= ((answers.low <= counts) & (counts <= answers.high)).mean() < 0.99  # counts are discrete
    assert answers.p_value.mean() == pytest.approx(0.5, abs=4 * 0.29 / np.sqrt(len(answers)))


@pytest.mark.slow
def test_a_statistic_of_the_users_own(fitted):
    def zeros(table):
        return (table == 0).mean(0)

    again = fitted.replicate(zeros)
    assert again.shape == (200, 16)
    assert (np.abs(fitted.p_value(zeros) - 0.5) < 0.49).all()
    totals = fitted.survey.answers.low.sum(1)
    same, new = (
        fitted.replicate(lambda table: jnp.nansum(table, 1), new_respondents=fresh).mean(0) for fresh in (False, True)
    )
    assert np.corrcoef(same, totals)[0, 1] > 0.9 > 0.3 > abs(np.corrcoef(new, totals)[0, 1])


@pytest.mark.slow
def test_a_statistic_that_is_not_a_number_has_no_p_value(fitted):
    fit = replace(fitted, survey=fitted.survey.without(np.arange(4800).reshape(300, 16) == 0))
    with pytest.raises(jc.InputError, match="nanmean"):
        fit.p_value(lambda table: (table.mean(), table.max()), draws=20)
    with pytest.warns(UserWarning, match="1 of the statistic's 16 values"):
        assert np.isnan(fit.p_value(lambda table: table.mean(0), draws=20)).tolist() == [True] + [False] * 15
    assert jc.core.p_value(np.array([np.nan, 1, 3]), 2) == 0.5


@pytest.mark.slow
def test_poisson_is_rejected_for_overdispersed_answers(simulated):
    assert "poisson family is rejected" in " ".join(
        jc.fit(simulated.survey, family="poisson", progress=False).check().findings
    )


@pytest.fixture(scope="module")
def planted():
    """One survey with a different fault in each of several groups."""
    generator, n = np.random.default_rng(0), 1000
    survey = jc.simulate(respondents=n, groups=16).survey
    urban, shared = generator.random(n) < 0.4, generator.gamma(2, 0.5, n)
    mean = np.exp(generator.normal(0, 0.6, (n, 1))) * np.array([6, 5, 2, 2, 2, 0.5] + [1.5] * 10)
    mean[:, 2:4] *= shared[:, None]
    mean[:, 4] *= np.where(urban, 2, 1)
    counts = generator.poisson(generator.gamma(mean / 0.5, 0.5))
    counts[generator.random(n) < 0.25, 0] = 0
    counts[:, 1] = np.where(
        (counts[:, 1] > 3) & (generator.random(n) < 0.6), 5 * np.round(counts[:, 1] / 5), counts[:, 1]
    )
    counts[17, 5], counts[40] = 60, np.tile([0, 14], 8)
    survey = with_counts(survey, counts).keeping({"urban": pd.Series(urban * 1.0, name="urban")})
    return jc.fit(survey, progress=False).check()


@pytest.mark.parametrize(
    ("group", "words"),
    [(0, "extra zeros"), (1, "heaping"), (2, "correlated with known_4"), (4, "omitted covariate: urban")],
)
def test_planted_faults_are_named(planted, group, words):
    assert words in planted.verdicts.verdict[group]


def test_a_wild_answer_and_a_wild_row_are_listed(planted):
    worst = planted.outliers.iloc[0]
    assert (worst.id, worst.group, worst.answer) == ("18", "known_6", "60")
    assert worst.high < 10
    assert planted.odd_respondents.id.tolist() == ["41"]


@pytest.mark.slow
def test_ranged_answers_cover_and_pass():
    simulation = jc.simulate(
        respondents=600, groups=16, ranges=[2, 6, 11], missing=0.2, prevalence=(0.001, 0.03), seed=6
    )
    fit = jc.fit(simulation.survey, progress=False)
    groups, truth = fit.groups, simulation.groups
    assert ((groups.sampling_low < truth["size"]) & (truth["size"] < groups.sampling_high)).sum() >= 13
    assert not fit.check().verdicts.flagged.any()


@pytest.mark.slow
def test_what_was_not_measured_is_not_tested_or_drawn():
    survey = jc.simulate(respondents=300, groups=16, median_degree=900, ranges=[2, 5, 10], seed=1).survey
    first_half = np.arange(300)[:, None] < 150
    fit = jc.fit(
        survey.without((np.arange(16) == 0) & first_half | (np.arange(16) == 1) & ~first_half),
        progress=False,
        draws=100,
    )
    tested = set(fit.check().statistics.statistic)
    assert "heaping" not in tested
    assert "share_over_1" in tested and not tested & {"share_2", "share_3_to_5", "share_6_to_10"}  # those cut a range
    assert set(rootogram_bars(fit.check().tables, 2)[0]) <= {0, 1, 2, 5, 10}
    drawn = jc.figures.residual_correlation(fit).axes[0].images[0].get_array()
    assert drawn.mask[0, 1] and not drawn.mask[0, 2]  # the first two were never asked together
