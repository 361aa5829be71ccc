"""Against CmdStan's posteriors and published values. Skipped when the real surveys are not beside the project."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.config.loading import load_config
from jaxcount.problem.problem import Problem
from jaxcount.workflows.sources import survey_for

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.slow
@pytest.mark.parametrize("case", ["rwanda", "singapore", "gss", "singapore-covariates"])
def test_the_posterior_is_stans(shared, command, tmp_path, case):
    assert (
        command("fit", shared / "cases" / f"{case}.yaml", "--out", tmp_path / "run", "--set", "output.report=false")[0]
        == 0
    )
    agree = [
        sys.executable,
        shared / "tools" / "agree.py",
        tmp_path / "run",
        shared / "cases" / f"{case}.reference.csv",
    ]
    verdict = subprocess.run(agree, capture_output=True, text=True).stdout
    assert verdict.endswith("agrees\n"), verdict
    fit = jc.load(tmp_path / "run")
    if case in ("rwanda", "singapore"):
        learned, plain = fit.facts["hold_out"], fit.rescale(reporting_error="t").facts["hold_out"]
        assert learned["intervals"]["held"] >= 0.85 * learned["groups"]
        assert learned["intervals"]["score"] < plain["intervals"]["score"] == pytest.approx(6.3, abs=0.25)
    if case == "rwanda":
        assert "heaping" in " ".join(fit.check().findings)
        assert "poisson family is rejected" in " ".join(
            jc.fit(fit.survey, family="poisson", progress=False).check().findings
        )


def test_every_case_reads_as_it_is(shared):
    for case in ("rwanda", "rwanda-design", "rwanda-study", "singapore", "singapore-covariates", "gss"):
        config = load_config(shared / "cases" / f"{case}.yaml")
        assert len(Problem.of(survey_for(config), config).survey.ids) in (198, 923, 2406)


@pytest.mark.parametrize(
    ("name", "folder", "file", "groups"),
    [
        ("rwanda", "rwanda2011", "example.survey.rda", "example.knownpop.dat.rda"),
        ("singapore", "singapore2017", "nsum_sg.csv", "knownpop.csv"),
        ("gss", "gss2006", "gss_panel06_long.rda", None),
    ],
)
@pytest.mark.slow
def test_published_files_give_the_tidy_answers(shared, name, folder, file, groups):
    original = shared / "data" / folder / "original"
    if not original.exists():
        pytest.skip("the published files are not here")
    settings = [f"survey.file={original / file}", *([f"survey.groups={original / groups}"] if groups else [])]

    def contents(survey):
        """Without names, ids or order."""
        table = survey.to_frame().astype(str)
        keys = {
            group: (np.nan_to_num(share).round(12), *sorted(table[group]))
            for group, share in survey.groups.known_share.items()
        }
        return sorted(keys.values()), sorted(map(tuple, table[sorted(keys, key=keys.get)].to_numpy()))

    published, tidy = load_config(CONFIGS / f"{name}.yaml", settings), load_config(shared / "cases" / f"{name}.yaml")
    assert contents(survey_for(published)) == contents(survey_for(tidy))


def test_scale_up_reproduces_networkreporting(shared):
    frame, groups = (pd.read_csv(shared / "data" / "rwanda2011" / f"{name}.csv") for name in ("survey", "groups"))
    known = groups.group[groups.known_size.notna()]
    frame[known] = frame[known].clip(upper=30)

    def mle(frame, **design):
        table = jc.scaleup(jc.Survey.from_frame(frame, groups, population=1e7, **design)).groups
        return table[table.estimator == "mle"].set_index("group")

    # The published totals leave out the one row with a gap.
    complete = frame.dropna(subset=known)
    plain, held_out = mle(complete), mle(frame)
    expected = [1164, 243_514.1415, 47_800.0987, 1397.69]
    np.testing.assert_allclose(
        plain.loc["clients", ["total_ties", "total_degree", "size", "killworth_se"]].astype(float), expected, rtol=3e-6
    )
    np.testing.assert_allclose(
        held_out["size"][["widower", "priest", "nsengimana"]], [58_707.754, 14_830.559, 35_697.293], rtol=1e-7
    )
    weighted = mle(complete, weight="weight", stratum="region", cluster="cluster").loc["clients"]
    assert weighted["size"] == pytest.approx(35_102.162, rel=1e-7)
    # The published ends come from 100 replicates, which fix each to about 1,100.
    np.testing.assert_allclose([weighted.sampling_low, weighted.sampling_high], [28_597, 43_942], atol=2500)


@pytest.mark.slow
def test_the_weighted_fit_agrees_with_the_weighted_scale_up(shared):
    config, columns = shared / "cases" / "rwanda-design.yaml", ["size", "sampling_low", "sampling_high"]
    ours, classical = jc.fit(config, progress=False).groups, jc.scaleup(config).groups
    np.testing.assert_allclose(
        ours[ours.group == "clients"][columns],
        classical.query("group == 'clients' and estimator == 'mle'")[columns],
        rtol=0.03,
    )
