from pathlib import Path

import pytest

import jaxcount as jc
from jaxcount.config.loading import load_config
from jaxcount.problem.problem import Problem
from jaxcount.workflows.sources import survey_for

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.fixture
def load(tmp_path):
    def run(text, *settings):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml", settings)

    return run


def test_yaml_traps(load, tmp_path):
    config = load(
        "survey:\n  file: a.csv\n  groups: {no: {share: 1e-3}, 2019: 010, big: '1,000,000', 4.10: 5}\n",
        "sampler.seed=7",
    )
    assert {name: group.share or group.size for name, group in config.survey.groups.items()} == {
        "no": 1e-3,
        "2019": 10,
        "big": 1e6,
        "4.10": 5,
    }
    assert config.survey.file == str(tmp_path / "a.csv")
    assert config.sampler.seed == 7


BOMB = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 8)}]\n" for i in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sampler: {seed: 1, seed: 2}", "line 1.*duplicate key"),
        ("sampler: {chains: true}", "sampler.chains: should be a number"),
        ("sampler: {chians: 2}", 'unknown key "sampler.chians". Did you mean "chains"'),
        ("survey: {groups: {a: {colum: b}}}", 'Did you mean "column"'),
        ("seed: 2", "Did you mean s.*seed"),
        ("survey: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("estimates: {bias: {a: {transmission_rate: 1.5}}}", "at most 1"),
        ("", "not a config"),
        (BOMB, "aliases"),
    ],
)
def test_bad_configs(load, text, message):
    with pytest.raises(jc.InputError, match=f"config.yaml.*{message}"):
        load(text)


@pytest.mark.parametrize(
    "path",
    sorted(set(CONFIGS.glob("*.yaml")) - {CONFIGS / f"{name}.yaml" for name in ("rwanda", "singapore", "gss")}),
    ids=lambda path: path.stem,
)
def test_shipped_configs_are_ready_to_fit(path):
    config = load_config(path)
    rows = {"areas": 2000, "members": 1000, "pilot": 400, "waves": 1600}.get(path.stem, 300)
    assert len(Problem.of(survey_for(config), config).survey.ids) == rows


def test_nested_merges_are_refused_before_they_are_filled_in(load):
    merges = "".join(f"a{i}: &a{i} {{<<: [{', '.join([f'*a{i - 1}'] * 9)}]}}\n" for i in range(1, 12))
    with pytest.raises(jc.InputError, match="aliases"):
        load("a0: &a0 {x: 1}\n" + merges)


def test_a_messages_line_works_wherever_it_is_pasted(load):
    config = load(
        "survey:\n  missing_codes: [98]\n  covariates: [age]\n  survey.missing_codes: [99]\n"
        "grid: {survey.top_code: [10, 20]}\nsurvey.missing_codes: [98, -1]\nsurvey.covariates.age.type: number\n"
    )
    assert sorted(config.survey.missing_codes) == ["-1", "98", "99"]
    assert (config.survey.covariates["age"].type, config.grid) == ("number", {"survey.top_code": [10, 20]})
