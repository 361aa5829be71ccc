import base64
import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxcount as jc
from jaxcount.storage.tables import read_table
from tests.helpers import page_text

HOSTILE = ["<b>x</b>", "$a$", "=1+1", "'=2", "医生/护士", "Médecins", "-", "NA"]
RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def hostile(simulated_with_covariates):
    survey = simulated_with_covariates.survey
    names = HOSTILE + survey.groups.index[len(HOSTILE) :].tolist()
    groups = survey.groups.set_axis(pd.Index(names, name="group")).assign(label=names)
    ids = np.array([f"@secret{number:03}" for number in range(300)], object)
    config = survey.config.model_copy(update={"exclude": ["@secret999"]})
    return jc.fit(
        replace(survey, groups=groups, ids=ids, config=config), progress=False, **simulated_with_covariates.model
    )


@pytest.fixture(scope="module")
def saved(hostile, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "run"
    hostile.save(folder, report=True)
    return folder


def test_a_run_loads_as_it_was_saved(hostile, saved):
    loaded = jc.load(saved)
    assert loaded.posterior.equals(hostile.posterior)
    for name in ("groups", "respondents", "effects", "diagnostics", "mixing"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(hostile, name), check_dtype=False)
    assert loaded.survey.fingerprint() == hostile.survey.fingerprint()
    np.testing.assert_array_equal(loaded.problem.design.x, hostile.problem.design.x)
    posterior = xr.load_datatree(saved / "posterior.nc")["posterior"]
    assert posterior["group_effect"].dims == ("chain", "draw", "group", "covariate")
    assert posterior["covariate"].values.tolist() == ["sex[male]", "age"]


def test_formulas_stay_text_in_tables(saved):
    for path in saved.glob("*.csv"):
        cells = pd.read_csv(path, dtype=str, header=None).stack().dropna()
        assert not cells.str.match(r"[=+@]|-(?!\d)").any(), path.name


def test_the_report_is_offline_and_names_stay_text(saved, hostile):
    page = (saved / "report.html").read_text("utf-8")
    assert "<b>x</b>" not in page + hostile._repr_html_() and "&lt;b&gt;x&lt;/b&gt;" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]
    assert len(images) == len(list((saved / "figures").iterdir())) == 9
    assert set(HOSTILE) <= {text.strip() for text in images[0].itertext()}


def test_only_the_marked_files_name_respondents(saved):
    private = json.loads((saved / "run.json").read_text())["respondent_level_files"]
    naming = {path.name for path in saved.rglob("*") if path.is_file() and b"secret" in path.read_bytes()}
    assert naming == {"posterior.nc", "data.nc", "respondents.csv"} <= set(private)


def test_a_write_clears_what_a_killed_run_left_and_nothing_else(stored, tmp_path):
    others = [".run[1].new-notes", ".run1.new-0123abcd"]
    for name in (".run[1].new-0123abcd", ".run[1].old-4567abcd", *others):
        (tmp_path / name).mkdir()
    stored.save(tmp_path / "run[1]")
    assert {path.name for path in tmp_path.iterdir()} == {"run[1]", *others}


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*")), ids=lambda path: path.name)
def test_runs_of_every_released_format_open_whole(folder, tmp_path):
    fit = jc.load(folder)
    pd.testing.assert_frame_equal(fit.groups, read_table(folder / "groups.csv"))
    assert fit.facts["mean_degree"] == json.loads((folder / "run.json").read_text())["mean_degree"]
    fit.report(tmp_path / "report.html")
    assert f"{fit.facts['mean_degree']['median']:.0f} people on average" in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    again = fit.rescale()
    # A size that the prior had drawn in now comes from the answers.
    by_answers = jc.scaleup(fit).groups.query("estimator == 'mle'")["size"]
    expected = fit.groups["size"].where(again.groups.degrees_of_freedom.isna(), by_answers)
    np.testing.assert_allclose(again.groups["size"], expected, rtol=0.05)
    np.testing.assert_allclose(again.effects.effect, fit.effects.effect, atol=1e-4)
    assert len(fit.check().verdicts) == len(fit.groups)


def test_a_stored_posterior_gives_its_stored_tables_and_a_report_of_them(stored, tmp_path):
    again = stored.rescale()
    for name in ("groups", "effects", "degrees", "mixing"):
        found, expected = (getattr(fit, name).select_dtypes("float") for fit in (again, stored))
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=2e-3, atol=1e-5)
    stored.report(tmp_path / "report.html")
    assert all(sentence in page_text(tmp_path / "report.html") for sentence in stored.effects.in_words[:2])


def test_a_run_with_no_covariates_prints_as_it_did_before_it_was_saved(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    loaded = jc.load(tmp_path / "run")
    assert repr(loaded) == repr(fitted) and loaded._repr_html_() == fitted._repr_html_()
    pd.testing.assert_frame_equal(loaded.effects, fitted.effects)
