"""Compiled programs: shared between surveys of like shape, and kept on disk."""

import os
import stat
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxcount as jc
from jaxcount.analysis import cells
from jaxcount.model.families import FAMILIES
from jaxcount.runtime import capacity, program_cache, programs
from tests.helpers import device_of, with_counts


@pytest.mark.slow
def test_like_shaped_surveys_and_other_masks_compile_nothing(
    simulated, fitted, simulated_with_covariates, fitted_with_covariates
):
    smaller = jc.simulate(respondents=290, groups=15, seed=1).survey
    before, counts = set(programs._programs), simulated.survey.answers.low
    generator = np.random.default_rng(0)
    for other in (generator.binomial(counts.astype(int), 0.7), counts + (generator.random(counts.shape) < 0.1)):
        jc.fit(with_counts(simulated.survey, other), seed=5, progress=False)
    jc.fit(smaller, progress=False)
    choices = {"degree_covariates": ["sex", "age"], "group_covariates": {"hidden_1": ["age"]}}
    jc.fit(simulated_with_covariates.survey, progress=False, **choices)
    assert set(programs._programs) == before


@pytest.mark.slow
def test_draws_do_not_depend_on_the_room_that_earlier_fits_left(simulated, fitted, monkeypatch):
    monkeypatch.setattr(capacity, "_shared_lengths", lambda shape, needs: [2 * need + 5 for need in needs])
    assert jc.fit(simulated.survey, progress=False).posterior.equals(fitted.posterior)


def test_the_cache_is_private_or_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXCOUNT_CACHE", str(tmp_path / "cache"))
    assert stat.S_IMODE(program_cache.cache_folder().stat().st_mode) == 0o700
    os.chmod(tmp_path / "cache", 0o777)
    assert program_cache.cache_folder() is None
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXCOUNT_CACHE", str(tmp_path / "file" / "cache"))
    assert program_cache.cache_folder() is None


@pytest.fixture
def zero_probability(tmp_path, monkeypatch):
    """Works out log P(0) = -2 as a new session would, with a cache of its own."""
    monkeypatch.setenv("JAXCOUNT_CACHE", str(tmp_path / "cache"))

    def run(family=FAMILIES["poisson"]):
        monkeypatch.setattr(programs, "_programs", {})
        return cells.cell_log_prob(family, 0, 0, cells.Cell(4.0, 0.5, {"dispersion": 0.0}))

    return run


def test_a_saved_program_is_loaded_untraced_and_a_damaged_one_is_mended(zero_probability, tmp_path, monkeypatch):
    assert zero_probability() == -2
    (saved,) = (tmp_path / "cache").iterdir()
    content = bytearray(saved.read_bytes())
    content[len(content) // 2] ^= 1
    saved.write_bytes(content)
    assert zero_probability() == -2
    monkeypatch.setattr(jax, "jit", None)
    assert zero_probability() == -2


def test_other_source_code_does_not_get_the_saved_program(zero_probability, tmp_path, monkeypatch):
    zero_probability()
    monkeypatch.setattr(program_cache, "TRACED_DIGEST", "edited")
    zero_probability()
    assert len(list((tmp_path / "cache").iterdir())) == 2


class UsersOwn(type(FAMILIES["poisson"])):
    pass


def test_the_users_own_code_stays_out_of_the_cache(zero_probability, tmp_path):
    assert zero_probability(UsersOwn()) == -2
    assert not list((tmp_path / "cache").iterdir())


def test_the_users_own_programs_stay_out_of_the_cache(fitted, monkeypatch):
    def holds_answers(table):
        return (table == fitted.survey.answers.low).mean()

    assert any("over_chains" in name for name in os.listdir(program_cache.cache_folder()))
    saved = []
    monkeypatch.setattr(program_cache, "save", lambda path, _: saved.append(path))
    assert fitted.p_value(holds_answers, draws=2) == 0 and not saved


@pytest.mark.slow
def test_a_new_process_repeats_a_fit_from_the_cache(simulated_with_covariates, fitted_with_covariates, tmp_path):
    """Covariates bring in LAPACK, which a loaded program needs linked."""
    simulated_with_covariates.save(tmp_path / "survey")
    fit = f"jaxcount.fit(sys.argv[1], device='{device_of(fitted_with_covariates)}')"
    script = f"import sys, jax, jaxcount; {fit}.save(sys.argv[2]); jax.jit(abs)(1.0)"
    for _ in range(2):
        command = [sys.executable, "-c", script, tmp_path / "survey" / "config.yaml", tmp_path / "run"]
        done = subprocess.run(command, env=os.environ | {"JAX_LOG_COMPILES": "1"}, capture_output=True, check=True)
    [compiled] = [line for line in done.stderr.splitlines() if b"Finished XLA compilation" in line]
    assert b"abs" in compiled
    np.testing.assert_array_equal(
        jc.load(tmp_path / "run").posterior["posterior"]["degree"],
        fitted_with_covariates.posterior["posterior"]["degree"],
    )
