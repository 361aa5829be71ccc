"""Every command on every family, with ranges, gaps, covariates and a design. None may hang."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.config.loading import to_yaml
from jaxcount.core import FAMILIES
from jaxcount.runtime import programs

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(1500, method="thread")]
RELEASED = Path(__file__).parent / "report" / "released"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("tiny"), np.random.default_rng(0)
    shape = {"respondents": 40, "groups": 6, "covariates": 1, "prevalence": (0.004, 0.01)}
    simulation = jc.simulate(**shape, ranges=[3, 8], missing=0.05, seed=1)
    frame = simulation.to_frame().assign(w=generator.uniform(1, 2, 40), psu=np.arange(40) % 10, area=np.arange(40) % 2)
    frame.to_csv(folder / "survey.csv", index=False)
    sizes = {name: None if pd.isna(size) else int(size) for name, size in simulation.survey.groups.known_size.items()}
    survey = {"file": "survey.csv", "id": "id", "groups": sizes, "population": 10**7, "weight": "w", "cluster": "psu"}
    tree = {
        "survey": survey | {"stratum": "area", "answers_are_counts": True, "zeros": "real"},
        "model": {"degree_covariates": ["sex"], "group_covariates": ["sex"]},
        "estimates": {"by": "area"},
        "sampler": {"chains": 2, "warmup": 20, "draws": 20},
        "selection": {"folds": 2},
    }
    (folder / "config.yaml").write_text(to_yaml(tree))
    return folder / "config.yaml"


@pytest.mark.parametrize(("family", "inflated"), [*((family, False) for family in FAMILIES), ("poisson", True)])
def test_every_command(family, inflated, config, command, tmp_path, monkeypatch):
    monkeypatch.setattr(
        programs, "_CPU_OPTIONS", programs._CPU_OPTIONS | programs._QUICK_COMPILE
    )  # so few sweeps need no speed
    monkeypatch.setattr(programs, "_programs", {})
    monkeypatch.setenv("JAXCOUNT_CACHE", "off")
    run, chosen = tmp_path / "run", ("--set", f"model.family={family}", "--set", f"model.zero_inflation={inflated}")
    quiet = *chosen, "--set", "output.report=false"
    steps = [
        (3, "fit", config, *chosen, "--out", run),
        (0, "check", run),
        (0, "report", run),
        (3, "rescale", run, "--set", "estimates.bias.hidden_1.degree_ratio=0.5", "--out", tmp_path / "rescaled"),
        (3, "compare", run, "--out", tmp_path / "compared"),
        (3, "experiment", config, *quiet, "--set", "grid={sampler.seed: [2]}", "--out", tmp_path / "grid"),
        (3, "select", config, *quiet, "--out", tmp_path / "study"),
        (0, "scaleup", config, *chosen, "--out", tmp_path / "classical"),
        (0, "simulate", config, *chosen, "--set", "simulate.respondents=40", "--out", tmp_path / "simulated"),
        (0, "init", config.with_name("survey.csv")),
    ]
    for expected, *arguments in steps:  # 3: twenty draws do not converge
        status, _, message = command(*arguments)
        assert status == expected, (arguments, message)
    for folder in ("compared", "study"):
        assert np.isfinite(pd.read_csv(tmp_path / folder / "comparison.csv").elpd).all()
    assert jc.load(tmp_path / "rescaled").groups["size"].iloc[-1] == pytest.approx(
        2 * jc.load(run).groups["size"].iloc[-1]
    )

    old = shutil.copytree(RELEASED / "families-1" / family, tmp_path / "old")
    assert [command(name, old)[0] for name in ("check", "report")] == [0, 0]
    assert command("rescale", old, "--out", tmp_path / "new")[0] == 3
    assert (
        jc.load(tmp_path / "new").posterior["parameters"]["level"].equals(jc.load(old).posterior["parameters"]["level"])
    )
