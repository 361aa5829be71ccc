import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.analysis.contacts.coverage import coverage, coverage_note, mixing_notes
from jaxcount.analysis.contacts.makeup import commonness
from jaxcount.model.terms.mixing import Mixing
from jaxcount.model.values import Values
from jaxcount.problem.recall import before_recall, recalled
from jaxcount.survey.demography import read_demography
from tests.helpers import page_text

NAMES = pd.Index(["kevin", "shawn", "keith", "jose", "mark", "karen", "brenda", "rachel", "maria", "linda"])


def log_ratios(mixing, traits, groups, spread=15, same_sex=0.6):
    values = Values(age_spread=np.array(spread, float), same_sex=np.array(same_sex), log_rate=np.zeros(groups))
    return mixing.by_row(values, np.array(traits, float))


def test_the_term_is_a_groups_share_of_contacts_over_its_share_of_everyone():
    ages, everyone = np.array([20.0, 50]), np.array([[30.0, 10], [40, 20]])
    members = np.array([[[0.0, 5], [0, 0]], everyone / 10])
    far = np.exp(-2)  # thirty years, at a spread of fifteen
    expected = [0.6 * 5 / (30 * far + 10), 0.4 * 5 * far / (30 + 10 * far), 0.5 * 5 / (30 * far + 10)]
    found = np.exp(log_ratios(Mixing.of(ages, everyone, members), [[50, 0], [20, 1], [50, 0.5]], 3))
    np.testing.assert_allclose(found[:, 0], np.array(expected) / 0.05, rtol=1e-5)
    np.testing.assert_allclose(found[:, 1:], 1, rtol=1e-5)  # a group like everyone, and padding


def test_the_names_of_the_gss_match_their_check_values(shared):
    names = read_demography(str(shared / "data" / "gss2006" / "name_profiles.csv"), NAMES)
    shares = names.members.sum((1, 2)) / names.everyone.sum()
    found = shares * np.exp(log_ratios(Mixing.of(names.ages, names.everyone, names.members), [[50, 0], [25, 1]], 10))
    np.testing.assert_allclose([found[0, -1], found[1, 0]], [0.01123785, 0.00620961], rtol=1e-5)
    starts, ratios = coverage(names, names.profiled)
    assert (ratios[1, -1].round(2), ratios[0, list(starts).index(50)].round(2)) == (0.09, 2.32)
    assert "over twice as common among females aged 50 to 59." in coverage_note(names, names.profiled)


def test_the_recall_curve_and_its_inverse():
    shares = np.array([0.0005, 0.005, 0.02, np.nan])
    np.testing.assert_allclose(recalled(shares), [0.0005, 0.003213653, 0.006882258, np.nan], rtol=1e-6)
    np.testing.assert_allclose(before_recall(recalled(shares)), shares, rtol=1e-9)


def test_recall_scales_on_the_recalled_shares_and_undoes_the_curve_in_sizes(stored):
    plain, fit = stored.rescale(by="sex"), stored.rescale(recall=True, by="sex")
    known = plain.groups.known_share[plain.groups.sets_scale].to_numpy()
    factor, hidden = known.sum() / recalled(known).sum(), plain.groups.known_share.isna()
    assert factor > 1.3
    np.testing.assert_allclose(fit.respondents.degree, factor * plain.respondents.degree, rtol=1e-4)
    for name in ("prevalence", "prevalence_sampling_high"):
        np.testing.assert_allclose(recalled(fit.groups[name][hidden]), plain.groups[name][hidden] / factor, rtol=1e-4)
    by_sex = [own.domains.pivot(index="group", columns="domain", values="prevalence") for own in (plain, fit)]
    np.testing.assert_allclose(*((own.male / own.female)[plain.groups.group[hidden]] for own in by_sex), rtol=1e-6)


def test_forgetful_respondents_give_the_true_sizes_with_the_curve():
    made = jc.simulate(respondents=3000, groups=8, prevalence=(0.0005, 0.03), recall=True, seed=1)
    plain, undone = (
        jc.scaleup(made.survey, recall=recall).groups.query("estimator == 'mle'") for recall in (False, True)
    )
    assert np.abs(np.log(plain["size"] / made.groups["size"])).max() > 0.7
    assert (np.abs(undone["size"] - made.groups["size"]) < 3.5 * undone.standard_error).all()


def test_the_make_up_sampler_agrees_with_importance_sampling():
    generator, first = np.random.default_rng(0), np.array([True, True, False, False])
    contacts, ties = 6 * generator.random((3, 4)) ** 3, np.array([14.0, 3, 6])
    draws = commonness(ties, np.broadcast_to(contacts, (1, 400, 3, 4)), first, generator)
    shares = (draws / draws.sum(-1, keepdims=True)).mean(0)[0]  # by chain

    count = 400_000
    noise = generator.standard_normal((count, 2, 2))
    within = (noise - noise.mean(2, keepdims=True)).reshape(count, 4) * np.abs(generator.standard_normal((count, 1)))
    prior = np.exp(within + first * generator.normal(0, 2.5, (count, 1)))
    due = prior @ contacts.T
    weights = np.exp(np.log(due / due.sum(1, keepdims=True)) @ ties)  # the flat level is integrated out
    expected = weights @ (prior / prior.sum(1, keepdims=True)) / weights.sum()
    assert (np.abs(shares.mean(0) - expected) < 4 * shares.std(0) / 20).all()


@pytest.mark.exhaustive
def test_planted_mixing_is_found_and_corrects_degrees_but_not_sizes(tmp_path):
    shape = {"respondents": 800, "groups": 12, "hidden": 3, "prevalence": (0.004, 0.02), "overdispersion": (1.1, 2)}
    made = jc.simulate(**shape, mixing=True, missing=0.02, seed=2)
    made.save(tmp_path / "made")
    fit = jc.fit(tmp_path / "made" / "config.yaml", by="sex", progress=False)
    plain = jc.fit(fit, mixing=None, progress=False)
    assert fit.converged and not fit.check().verdicts.flagged.any() and plain.check().verdicts.flagged.any()
    np.testing.assert_allclose(fit.groups["size"], plain.groups["size"], rtol=0.03)
    errors = [np.log(own.respondents.degree / made.respondents.degree) for own in (fit, plain)]
    assert (errors[0] ** 2).mean() < 0.8 * (errors[1] ** 2).mean()
    by_sex = made.respondents.degree.groupby(made.survey.covariates["sex"], observed=True).mean()
    np.testing.assert_allclose(fit.degrees["mean"][1:], by_sex, rtol=0.05)
    truth = made.makeup.share
    assert ((fit.makeup.low < truth) & (truth < fit.makeup.high)).mean() > 0.75
    assert np.corrcoef(fit.makeup.share, truth)[0, 1] > 0.8

    table = jc.compare(fit, plain, progress=False)
    assert table.model[0] == "negative_binomial with mixing" and table.elpd_diff[1] < -4 * table.elpd_diff_se[1]
    people = made.to_frame()[["sex", "age"]]
    expected = fit.predict(people).query("quantity == 'count'").expected.to_numpy().reshape(len(people), -1)
    replicated = fit.replicate(new_respondents=True, draws=400).mean(0)
    assert np.nanmedian(np.abs(np.log(replicated / expected))) < 0.08 and len(fit.check().prior) == 4

    fit.save(tmp_path / "run", report=True)
    (tmp_path / "made" / "profiles.csv").unlink()
    again = jc.load(tmp_path / "run").rescale(rule="pooled")
    np.testing.assert_allclose(again.makeup.share, fit.makeup.share, rtol=1e-6)
    assert "The likely ages and sexes" in page_text(tmp_path / "run" / "report.html")


def test_signs_of_miscoding_are_pointed_out():
    usual, swapped = (Values(same_sex=np.linspace(low, low + 0.1, 50)) for low in (0.45, 0.3))
    assert not mixing_notes(usual, 0.8)
    assert ["coded alike" in note for note in mixing_notes(swapped, 3)] == [True, False]
