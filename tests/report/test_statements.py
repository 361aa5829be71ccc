"""What the report and the advice say is true, and every command that they print runs."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount import api, cli
from jaxcount.analysis.sizes.differences import p_value_of_equality
from jaxcount.report import areas, wording
from jaxcount.report.first_page import first_page
from jaxcount.report.methods import methods_paragraph
from tests.helpers import page_text, with_known

RELEASED = Path(__file__).parent / "released"
JARGON = r"posterior|prior\b|chain|R-hat|overdispers|converge|covariate|binomial|`|[a-z]\.[a-z]"
KINDS = {"converged", "scale", "weighted", "family", "capped", "outliers", "heaping", "covariates", "correlation"}


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """A survey file with something for every kind of advice."""
    generator, n, folder = np.random.default_rng(0), 1000, tmp_path_factory.mktemp("it's messy")
    age, region, shared = generator.integers(18, 80, n), generator.choice(list("ABC"), n), generator.gamma(2, 0.5, n)
    mean = generator.lognormal(0, 0.6, (n, 1)) * np.array([6, 5, 2, 2, 2] + [1.5] * 8 + [0.5, 0.5, 0.02])
    mean[:, 2:4] *= shared[:, None]
    mean[:, 4] *= np.exp((age - 50) / 25)
    mean[:, 13] *= np.where(region == "B", 3, 1)
    counts = generator.poisson(generator.gamma(mean / 0.5, 0.5))
    counts[generator.random(n) < 0.25, 0] = 0
    counts[:, 1] = np.where(
        (counts[:, 1] > 3) & (generator.random(n) < 0.6), 5 * np.round(counts[:, 1] / 5), counts[:, 1]
    )
    counts[:3, 15], counts[40] = (8, 9, 12), np.tile([14, 0], 8)
    names = [f"known {k}" for k in range(13)] + ["uneven", "even", "rare: $x"]
    frame = pd.DataFrame(counts, columns=names).assign(id=[f"secret{row}" for row in range(n)], region=region)
    frame = frame.assign(age=np.where(np.arange(n) == 5, 999, age), weight=np.exp((age - 50) / 60).round(3))
    frame.to_csv(folder / "survey.csv", index=False)
    sizes = np.append(5e3 * mean.mean(0)[:13] * [2, *[1] * 12], [np.nan] * 3).round()
    pd.DataFrame({"group": names, "known_size": sizes}).to_csv(folder / "groups.csv", index=False)
    reading = {"id": "id", "population": 2e6, "exclude": ["secret9"], "add_groups": {"known 3": {"top_code": 40}}}
    survey = jc.Survey.from_file(folder / "survey.csv", folder / "groups.csv", answers_are_counts=True, **reading)
    return jc.fit(survey, draws=60, report=False, priors={"inverse_overdispersion_a": 1.1}, progress=False)


@pytest.mark.slow
def test_every_kind_of_advice_runs_as_printed(messy, command, tmp_path, monkeypatch):
    messy.save(tmp_path / "my run", report=True)
    status, output, _ = command("check", tmp_path / "my run")
    advice = pd.read_csv(tmp_path / "my run" / "advice.csv").set_index("kind")
    assert set(advice.index) == KINDS
    assert advice.index[advice.leads].tolist() == ["converged", "scale", "weighted", "capped"]
    assert advice.change[3:].dropna().is_monotonic_decreasing
    assert "weight" not in advice.finding["covariates"] and "secret" not in output
    page = page_text(tmp_path / "my run" / "report.html")
    assert all(line in page for line in advice.command) and "`" not in page
    assert all(line in output for line in advice.command.drop("outliers"))

    monkeypatch.chdir(tmp_path.parent)
    for kind, line in advice.command.items():
        program, *arguments = shlex.split(line)
        # Only the first lengthens this very short run.
        expected = 0 if kind in ("converged", "outliers") else cli.NOT_CONVERGED
        assert (program, command(*arguments)[0]) == ("jaxcount", expected)
    fits = {kind: jc.load(tmp_path / f"my run-{kind}") for kind in KINDS - {"outliers"}}
    assert {len(fit.survey.ids) for fit in fits.values()} == {999}
    assert all(fit.groups.known_share.round(8).equals(messy.groups.known_share.round(8)) for fit in fits.values())
    assert (fits["family"].config.model.family, fits["correlation"].config.model.factors) == ("lognormal", "auto")
    assert "age_decile" in set(fits["covariates"].effects.covariate) and fits["weighted"].survey.is_weighted
    assert fits["capped"].survey.answers.low[:, -1].max() < 8
    assert fits["heaping"].heaping is not None and fits["heaping"].survey.answers.exact[:, 1].all()
    moved = fits["scale"].groups["size"].iloc[-2] / messy.groups["size"].iloc[-2]
    assert abs(moved - 1) == pytest.approx(advice.change["scale"], abs=0.01)


def test_advice_to_a_fit_with_no_folder_is_python(messy, monkeypatch):
    monkeypatch.setattr(jc, "fit", lambda fit, **settings: api.problem_for(fit, settings), raising=False)
    results = {row.kind: eval(row.command, {"jc": jc, "fit": messy}) for row in messy.check().advice.itertuples()}
    assert results["family"].family.name == "lognormal" and results["heaping"].config.survey.heaping
    assert results["scale"].groups.sets_scale.sum() == 12


@pytest.fixture(scope="module")
def decided(messy):
    domains = {"A": 660_000, "B": 670_000, "C": 670_000}
    estimates = {
        "by": "region",
        "domains": domains,
        "denominators": {"even": 5e5},
        "denominator_names": {"even": "women"},
    }
    fit = messy.rescale(estimates=estimates | {"bias": {"uneven": {"transmission_rate": 0.5}}})
    return replace(fit, facts=fit.facts | {"converged": True})


def test_the_first_page_is_plain_and_equals_the_tables(decided, tmp_path):
    decided.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    first = page_text(tmp_path / "report.html").partition("The rest of this report")[0]
    assert not re.search(JARGON, first.partition("The sizes of hidden groups")[2])
    assert set(re.findall(r'href="#(\w+)"', html)) <= set(re.findall(r'id="(\w+)"', html))
    assert re.search(r"<title>.*messy.* · negative binomial model · 20\d\d-", html)

    page, groups = first_page(decided), decided.groups.set_index("group")
    for card in page["cards"]:
        row = groups.loc[card.label]
        texts = [card.headline, card.share.partition("%")[0], *(own[0] for own in card.intervals.values())]
        numbers = [float(text.replace(",", "")) for text in re.findall(r"\d[\d,.]*", " ".join(texts))]
        exact = [row["size"], 100 * row.prevalence, row.size_low_80, row.size_high_80, row.size_low, row.size_high]
        assert numbers == [
            float(f"{value:.2g}") if value >= 10 or value is exact[1] else round(value) for value in exact
        ]
    uneven, even, rare = page["cards"]
    assert uneven.share.endswith("the whole population of 2,000,000") and even.share.endswith("the 500,000 women")
    assert "leans on a few people" in rare.reason and "leans" not in even.reason
    sentences = [group["sentence"] for group in page["areas"]["groups"]]
    assert "more than chance: the estimated share is highest in B" in sentences[0] and "no more than" in sentences[1]
    assert "50% of a member's contacts" in first and "No bias factor is assumed for even and rare: $x" in first
    assert "each region counts by its population" in first


@pytest.mark.parametrize("withheld", [False, True])
def test_nobody_is_said_only_of_domains_that_are_shown(withheld):
    fit = jc.load(RELEASED / "format-2")
    hidden, men = fit.groups.index[-1:], np.flatnonzero(fit.survey.covariates["sex"] == "male")
    low, high = (bound.copy() for bound in fit.survey.answers)
    low[:, -1] = high[:, -1] = 0
    if withheld:
        high[men, -1] = np.inf
        low[men[:2], -1] = high[men[:2], -1] = 3
    fit = replace(fit, survey=replace(fit.survey, answers=fit.survey.answers._replace(low=low, high=high))).rescale()
    sentence = areas.comparisons(fit, hidden)["groups"][0]["sentence"]
    assert sentence.startswith("Nobody in female reported" if withheld else "Nobody in any of them reported")


@pytest.mark.parametrize("rule", ["pooled", "zheng"])
def test_a_common_name_that_sets_the_scale_is_explained(rule):
    fit = jc.load(RELEASED / "format-2")
    groups = fit.survey.groups.copy()
    groups.iloc[:3, groups.columns.get_loc("kind")] = ["male name", "", "female name"]
    groups.iloc[:2, groups.columns.get_loc("known_share")] = [0.07, 0.06]
    groups["known_size"] = groups.known_share * fit.survey.population
    fit = replace(fit, survey=replace(fit.survey, groups=groups)).rescale(rule=rule)
    assert fit.groups.sets_scale[:2].tolist() == [rule == "zheng", False]
    sentence = wording.scale_sentence(fit)
    assert "each 5% of the population or more" in sentence
    assert (f"needs common names, so it keeps {fit.groups.label[0]}" in sentence) == (rule == "zheng")


def test_domains_are_said_to_differ_at_the_nominal_rate():
    generator, asked = np.random.default_rng(0), np.array([100, 200, 400, 100])
    estimates = generator.normal(1, 1 / np.sqrt(asked), (2000, 4))
    margin = 1.96 / np.sqrt(asked)
    rate = np.mean([p_value_of_equality(own, own - margin, own + margin, asked) < 0.05 for own in estimates])
    assert rate == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / 2000))


@pytest.mark.parametrize("known", [0, 4])
def test_nothing_absent_is_named(simulated, known, tmp_path):
    survey = with_known(simulated.survey, np.where(np.arange(16) < known, simulated.groups["size"], np.nan))
    fit = jc.fit(replace(survey, groups=survey.groups.assign(kind="male name")), progress=False)
    fit.save(tmp_path / "run", report=True)
    page = page_text(tmp_path / "run" / "report.html")
    assert page.index("Network size") < page.index("Segregation") < page.index("What these numbers assume")
    assert not re.search("80% interval|The sizes of hidden groups|bias factor", page)
    assert not any("95% interval" in path.read_text("utf-8") for path in (tmp_path / "run" / "figures").iterdir())
    assert ("sampling error alone" in methods_paragraph(fit)) == bool(known)


def test_the_methods_are_of_the_run(fitted, messy, tmp_path):
    fitted.save(tmp_path / "run")
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    record["versions"]["jaxcount"] = "0.1.0"
    (tmp_path / "run" / "run.json").write_text(json.dumps(record))
    jc.load(tmp_path / "run").rescale(rule="median").save(tmp_path / "again")
    text = methods_paragraph(jc.load(tmp_path / "again"))
    assert f"jaxcount 0.1.0 (estimates were recomputed from its draws with version {jc.__version__})" in text
    assert "posterior medians" in text and "median ratio" in text

    design = pd.DataFrame(
        {"weight": 1.0 + np.arange(300) % 3, "stratum": np.arange(300) % 2, "cluster": np.arange(300) % 20}
    )
    text = methods_paragraph(replace(fitted, survey=replace(fitted.survey, design=design)).rescale())
    assert "posterior medians" not in text and "20 clusters drawn with replacement within 2 strata" in text


@pytest.mark.slow
def test_leaving_a_group_out_keeps_the_rule(simulated):
    # With the usual number of draws, the tolerance would be about one Monte Carlo error beyond the methods' own gap.
    fit = jc.fit(simulated.survey, draws=20_000, progress=False).rescale(rule="mean_ratio")
    table = fit.sensitivity().query("variant.str.startswith('without') and group == 'hidden_1'")
    pull = fit.groups.set_index("group").scale_pull
    np.testing.assert_allclose(table.ratio, pull[table.variant.str.removeprefix("without ")], rtol=0.003)
