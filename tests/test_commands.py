import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount import cli
from jaxcount.config.loading import load_config
from jaxcount.workflows.sources import survey_for

QUICK = ("--set", "output.report=false")


@pytest.fixture
def config(simulated, tmp_path):
    simulated.save(tmp_path / "survey")
    return tmp_path / "survey" / "config.yaml"


def test_reading_a_survey_needs_no_jax():
    code = "import sys, jaxcount.survey.drafting.starter, jaxcount.survey.reading; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_help_needs_no_heavy_import():
    code = "import sys, jaxcount.cli; sys.exit(bool({'jax', 'pandas', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_process_ends_with_its_output_and_status(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    shown, refused = (
        subprocess.run([sys.executable, "-m", "jaxcount", *arguments], capture_output=True, text=True)
        for arguments in (["--version"], ["fit", tmp_path / "absent.yaml"])
    )
    assert (shown.returncode, shown.stdout) == (0, f"{jc.__version__}\n")
    assert refused.returncode == 2 and "absent.yaml" in refused.stderr


def test_fit_check_report_and_rescale_after_the_survey_has_moved(command, config, tmp_path, fitted):
    run = tmp_path / "run"
    status, output, progress = command("fit", config, "--out", run, *QUICK)
    assert (status, "hidden_1" in output, "Sampling" in progress) == (0, True, True)
    pd.testing.assert_series_equal(pd.read_csv(run / "groups.csv")["size"], fitted.groups["size"])
    seconds = json.loads((run / "run.json").read_text())["seconds"]
    assert seconds.pop("total") == pytest.approx(sum(seconds.values()))
    (config.parent / "survey.csv").unlink()

    assert [command(name, run)[0] for name in ("check", "report")] == [0, 0]
    assert {"group", "statistic", "observed", "low", "high", "p_value"} <= set(pd.read_csv(run / "checks.csv"))
    assert list(pd.read_csv(run / "outliers.csv")) == ["id", "group", "answer", "low", "high", "p_value"]
    assert (
        command("rescale", run, "--out", tmp_path / "half", "--set", "estimates.bias.hidden_1.transmission_rate=0.5")[0]
        == 0
    )
    ratio = pd.read_csv(tmp_path / "half" / "groups.csv")["size"] / fitted.groups["size"]
    assert ratio.round(4).tolist() == [1] * 14 + [2, 1]
    assert "no bias factors" in set(pd.read_csv(tmp_path / "half" / "sensitivity.csv").variant)
    fitted.save(run)  # a checked run is still only an earlier run
    assert not (run / "checks.csv").exists()


def test_exit_statuses(command, config, tmp_path):
    status, output, message = command("fit", config, "--out", tmp_path / "run", "--set", "survey.id=nobody")
    assert (status, output, message.count("\n")) == (2, "", 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["survey"]
    status, output, _ = command("fit", config, "--out", tmp_path / "run", "--set", "sampler.draws=20", *QUICK)
    assert status == 3 and "not converged" in output
    assert not jc.load(tmp_path / "run").converged


def test_only_an_earlier_run_is_overwritten(command, config, fitted, tmp_path):
    fitted.save(tmp_path / "run")
    (tmp_path / "run" / "notes.txt").write_text("mine")
    for out in (tmp_path / "run", config.parent, config):
        assert command("fit", config, "--out", out)[0] == 2
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"
    assert config.exists()


def test_scaleup_and_simulate(command, tmp_path):
    (tmp_path / "recipe.yaml").write_text("simulate: {respondents: 300, groups: 16, seed: 1}")
    assert command("simulate", tmp_path / "recipe.yaml", "--out", tmp_path / "made")[0] == 0
    assert command("scaleup", tmp_path / "made" / "config.yaml", "--out", tmp_path / "out")[0] == 0
    found = pd.read_csv(tmp_path / "out" / "groups.csv").merge(
        pd.read_csv(tmp_path / "made" / "true_groups.csv"), on="group"
    )
    assert set(found.estimator) == {"mle", "pimle"}
    found = found[found.estimator == "mle"]  # pimle is biased when degrees are estimated from few ties
    assert ((found.sampling_low < found.size_y) & (found.size_y < found.sampling_high)).mean() > 0.75


def test_init_prints_a_config_that_reads_the_file(command, simulated_with_covariates, tmp_path):
    frame = (
        simulated_with_covariates.to_frame()
        .astype(object)
        .assign(wt=[0.5, 1.5] * 150)
        .rename(columns={"known_1": "no: #1"})
    )
    frame.loc[:5, "hidden_1"] = 99
    frame.to_csv(tmp_path / "survey.csv", index=False, sep=";")
    status, text, _ = command("init", tmp_path / "survey.csv")
    (tmp_path / "starter.yaml").write_text(text)
    survey = survey_for(load_config(tmp_path / "starter.yaml"))
    assert (status, len(survey.groups), survey.config.weight, survey.config.missing_codes) == (0, 16, "wt", ["99"])
    assert "degree_covariates: [sex, age]" in text


@pytest.mark.slow
def test_experiment_parts_and_reruns(command, config, tmp_path):
    grid = ("--set", "grid={model.family: [poisson, negative_binomial]}", "--out", tmp_path / "grid")
    assert command("experiment", config, *grid, "--part", "1/2")[0] == 0
    first = tmp_path / "grid" / "family=poisson" / "run.json"
    written = first.stat().st_mtime_ns
    assert command("experiment", config, *grid)[0] == 0
    assert first.stat().st_mtime_ns == written
    table = pd.read_csv(tmp_path / "grid" / "experiment.csv").set_index("model.family")
    assert table["rank"].to_dict() == {"poisson": 2, "negative_binomial": 1}

    assert (
        command("compare", first.parent, tmp_path / "grid" / "family=negative_binomial", "--out", tmp_path / "both")[0]
        == 0
    )
    compared = pd.read_csv(tmp_path / "both" / "comparison.csv")
    assert compared.elpd.tolist() == pytest.approx(table.elpd[::-1].tolist())
    assert compared.dic_rank.tolist() == [1, 2]


@pytest.mark.parametrize("estimator", ["mle", "pimle"])
def test_scale_up_intervals_hold_the_truth(estimator):
    """With hundreds of ties a respondent, since pimle is biased when degrees are estimated from few."""
    held = []
    for seed in range(12):
        simulation = jc.simulate(respondents=300, groups=16, prevalence=(0.01, 0.04), median_degree=2000, seed=seed)
        found, truth = jc.scaleup(simulation.survey).groups.query("estimator == @estimator"), simulation.groups["size"]
        held += list((found.sampling_low.to_numpy() < truth) & (truth < found.sampling_high.to_numpy()))
    assert np.mean(held) == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / len(held)))


def test_a_slurm_array_gives_each_task_its_part(monkeypatch):
    for name, value in {"MIN": 10, "ID": 16, "STEP": 3, "COUNT": 4}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
    assert cli._part(None) == (2, 4) and cli._part("1/2") == (0, 2)
