import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.survey.member_bootstrap import SEED, bootstrap_totals

PROBE = 250_000


@pytest.fixture
def members():
    generator = np.random.default_rng(1)
    contacts = generator.poisson(generator.gamma(3, 2, 200))
    table = pd.DataFrame({"id": np.arange(200) + 70_001, "contacts": contacts, "w": generator.uniform(1, 3, 200)})
    recruiter = np.where(np.arange(200) < 10, np.nan, (np.arange(200) - 10) // 2 + 70_001)
    return table.assign(aware=generator.binomial(contacts, 0.4), ties=1 + contacts, recruiter=recruiter)


@pytest.fixture
def corrected(fitted, tmp_path):
    def rescaled(table, **settings):
        file = tmp_path / "members.csv"
        file.write_text(table) if isinstance(table, str) else table.to_csv(file, index=False)
        return fitted.rescale(bias={"hidden_1": {"members": {"file": file, "probe_size": PROBE, **settings}}})

    return rescaled


@pytest.mark.parametrize("settings", [{"weight": "w"}, {"network_size": "ties", "recruiter": "recruiter"}])
def test_the_size_is_feehan_and_salganiks(fitted, members, corrected, settings):
    fit, weights = corrected(members, **settings), members.w if "weight" in settings else 1 / members.ties
    contacts, aware = (np.average(members[name], weights=weights) for name in ("contacts", "aware"))
    row = fit.bias.iloc[0]
    assert row.transmission_rate == pytest.approx(aware / contacts)
    assert row.degree_ratio == pytest.approx(1e7 / PROBE * contacts / fit.facts["mean_degree"]["median"], rel=0.05)
    reports = fitted.survey.answers.low[:, 14].mean()
    assert fit.groups["size"][14] == pytest.approx(reports * PROBE / aware, rel=2e-3)
    assert fit.groups["size"].drop(14).equals(fitted.groups["size"].drop(14))
    spans = [own.groups.size_high[14] / own.groups.size_low[14] for own in (fit, fitted)]
    assert spans[0] > spans[1]
    classical = jc.scaleup(fit).groups.query("estimator == 'mle' and group == 'hidden_1'")
    assert classical["size"].item() == pytest.approx(reports * PROBE / aware, rel=2e-3)


def test_a_corrected_size_does_not_move_with_the_scale(members, corrected):
    fit = corrected(members)
    other = fit.rescale(scaling={"groups": ["known_1", "known_2"]})
    assert other.groups["size"][14] == pytest.approx(fit.groups["size"][14])
    assert other.groups["size"][15] != pytest.approx(fit.groups["size"][15], rel=1e-3)
    assert "leaves out hidden_1" in fit.problem.pull_caveat


def test_the_factors_are_uncertain_together(members, corrected):
    """Their product is the mean aware contacts, whose error is less than the two factors' own would make it."""
    opposed = members.assign(aware=np.minimum(members.contacts, 2))
    row = corrected(opposed).bias.iloc[0]
    error = opposed.aware.sem() / opposed.aware.mean()
    assert np.log(row.members_margin) == pytest.approx(1.972 * error, rel=3 / np.sqrt(2 * 2000))
    assert row.correlation < -0.5


def test_the_degree_ratio_has_the_error_of_the_mean_degree_too(members, corrected):
    fit = corrected(members.assign(contacts=6, aware=3))
    row, degree = fit.bias.iloc[0], fit.facts["mean_degree"]
    assert row.degree_ratio_high / row.degree_ratio_low == pytest.approx(degree["high"] / degree["low"])


def test_the_tree_bootstrap_has_the_variance_of_its_two_stages():
    recruiters, values = np.array([SEED, SEED, 0, 0, 1]), np.array([1.0, 2, 3, 7, 4])
    totals = bootstrap_totals(values[:, None], recruiters)[:, 0]
    # Two draws of a seed, whose trees average 11 and 6. The first's two recruits add a variance of 2 × 4.
    assert totals.mean() == pytest.approx(17, abs=3 * np.sqrt(20.5 / len(totals)))
    assert totals.var() == pytest.approx(2 * 2.5**2 + 8, rel=3 * np.sqrt(2 / len(totals)))


def test_a_typed_file_reads_as_a_clean_one(members, corrected):
    clean = corrected(members, network_size="ties", recruiter="recruiter").bias
    typed = members.assign(
        aware=members.aware.where(members.contacts > 0), recruiter=members.recruiter.astype(object).fillna("Seed")
    )
    lines = typed.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False).splitlines()
    text = "\n".join(["Members' survey", "", *lines[:9], ";;;;;", *lines[9:], "Total;1200;;480;;"])
    pd.testing.assert_frame_equal(corrected(text, network_size="ties", recruiter="recruiter").bias, clean)


def test_an_edited_file_is_read_again_when_it_is_named(members, corrected, tmp_path):
    fit = corrected(members)
    members.assign(aware=members.contacts).to_csv(tmp_path / "members.csv", index=False)
    assert fit.rescale().bias.equals(fit.bias)
    settings = {"hidden_1": {"members": {"file": tmp_path / "members.csv", "probe_size": PROBE}}}
    assert fit.rescale(bias=settings).bias.transmission_rate.item() == 1


def test_a_run_keeps_nothing_about_one_member(members, corrected, tmp_path):
    fit = corrected(members, network_size="ties", recruiter="recruiter")
    fit.save(tmp_path / "run")
    (tmp_path / "members.csv").unlink()
    loaded = jc.load(tmp_path / "run")
    assert loaded.rescale().groups["size"][14] == pytest.approx(fit.groups["size"][14])
    assert np.size(loaded.survey.members["hidden_1"].covariance) == 4
    for file in (tmp_path / "run").iterdir():
        assert sum(str(own).encode() in file.read_bytes() for own in members.id) < 20, file


@pytest.mark.parametrize(
    ("edit", "settings", "message"),
    [
        ({"aware": 50}, {}, 'row 4, column "aware": more contacts are aware than there are contacts'),
        ({"contacts": 999}, {}, "looks like a code for no answer"),
        ({"contacts": "many"}, {}, "This column takes counts"),
        ({"ties": 0}, {"network_size": "ties"}, "a network size of 0"),
        ({"w": -1}, {"weight": "w"}, "cannot be negative"),
        ({"recruiter": 5}, {"recruiter": "recruiter"}, 'the recruiter is not in "id"'),
        ({"recruiter": 70_015}, {"recruiter": "recruiter"}, "go round in a circle"),
        ({"id": 70_001}, {"recruiter": "recruiter"}, "is repeated"),
        ({}, {"weight": "w", "network_size": "ties"}, "not both"),
        ({}, {"probe_size": 2e7}, "above survey.population"),
        ({}, {"probe_size": 250}, "beyond belief"),
        ({"w": 1000}, {"weight": "w"}, "worth fewer than 5 members"),
        ({}, {"probe_size": None}, "needs probe_size"),
    ],
)
def test_bad_members_are_refused(members, corrected, edit, settings, message):
    members = members.astype(object)
    members.loc[2, list(edit)] = list(edit.values())
    with pytest.raises(jc.InputError, match=message):
        corrected(members, **settings)


def test_too_few_members_are_refused(members, corrected):
    with pytest.raises(jc.InputError, match="fewer than 5 members have a contact"):
        corrected(members[:4])


def test_a_missing_answer_leaves_the_member_out(members, corrected):
    fit = corrected(members.assign(contacts=members.contacts.where(members.index > 2, 999)), missing_codes=[999])
    assert fit.bias.transmission_rate.item() == pytest.approx(members.aware[3:].sum() / members.contacts[3:].sum())
    assert "3 members of hidden_1" in " ".join(fit.notes)


def test_the_degree_ratio_restores_a_country_of_lastfm(shared, tmp_path):
    folder = shared / "data" / "lastfm-asia"
    ends, country = pd.read_csv(folder / "edges.csv").to_numpy(), pd.read_csv(folder / "nodes.csv").country.to_numpy()
    ties = pd.crosstab(ends.ravel(), country[ends[:, ::-1].ravel()])
    degree = ties.sum(axis=1)
    pd.DataFrame({"contacts": degree, "aware": degree})[country == 15].to_csv(tmp_path / "members.csv", index=False)
    frame = pd.DataFrame({"half": degree // 2, "rest": degree - degree // 2, "hidden": ties[15]})
    groups, settings = {"half": 3812, "rest": 3812, "hidden": None}, {"answers_are_counts": True, "zeros": "real"}
    survey = jc.Survey.from_frame(frame.reset_index(drop=True), groups, population=7624, **settings)
    members = {"file": tmp_path / "members.csv", "probe_size": 7624, "missing_codes": []}
    sizes = [
        jc.scaleup(survey, overlapping=True, bias=own).groups["size"][2]
        for own in ({}, {"hidden": {"members": members}})
    ]
    assert sizes == pytest.approx([433.5, 257], rel=2e-3)
