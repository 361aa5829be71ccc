"""Living in someone else's Python: their JAX settings, their cache, their processes."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcount as jc
from jaxcount import core
from jaxcount.model.families.cells import Cell
from jaxcount.runtime import program_cache, programs
from tests.helpers import device_of

SETTINGS = {
    "JAX_ENABLE_X64": "1",
    "JAX_NUMPY_RANK_PROMOTION": "raise",
    "JAX_NUMPY_DTYPE_PROMOTION": "strict",
    "JAX_DEBUG_NANS": "1",
    "JAX_DISABLE_JIT": "1",
    "JAX_TRANSFER_GUARD": "disallow_explicit",
    "JAX_DEFAULT_PRNG_IMPL": "rbg",
    "JAX_LEGACY_PRNG_KEY": "error",
    "JAX_DEFAULT_MATMUL_PRECISION": "bfloat16",
}
USER = """
import sys, jax, jaxcount as jc
before = dict(jax.config.values)
fit = jc.fit(jc.simulate(respondents=300, groups=16, seed=1).survey, progress=False, device=sys.argv[2])
fit.save(sys.argv[1], report=True)
fit.check().prior, fit.check().outliers, jc.compare(fit, progress=False), jc.check_counts([1, 2], draws=10)
print(fit.p_value(lambda table: (table == 0).mean(), draws=20))
assert before == dict(jax.config.values)
"""


@pytest.mark.slow
def test_results_are_the_same_under_any_global_setting(fitted, tmp_path):
    """With an empty cache, since it is tracing that most settings break."""
    environment = os.environ | SETTINGS | {"JAXCOUNT_CACHE": "off"}
    done = subprocess.run(
        [sys.executable, "-c", USER, tmp_path / "run", device_of(fitted)],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert jc.load(tmp_path / "run").posterior.equals(fitted.posterior)
    assert float(done.stdout) == fitted.p_value(lambda table: (table == 0).mean(), draws=20)


@pytest.mark.parametrize("family", ["negative_binomial", "lognormal", "correlated", "barrier"])
def test_the_core_can_be_traced_under_strict_settings_and_double_precision(family):
    generator = np.random.default_rng(0)
    answers = core.Answers.from_counts(generator.poisson(2, (6, 3)))
    choices = {"covariates": generator.normal(size=(6, 1)), "group_terms": np.ones((3, 1), bool)}
    model = core.build_model(answers, family, known_shares=np.array([0.01, 0.01, np.nan]), **choices)

    def use(key, model):
        parameters = core.draw_prior(key, model)
        table = core.draw_table(key, model.family, core.point_of(model, parameters), model.table.covariates)
        return table, jax.grad(core.log_density, argnums=1)(model, parameters).log_degree

    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        table, gradient = jax.eval_shape(use, jax.random.key(0), model)
    assert (table.shape, gradient.shape) == ((6, 3), (6,))


def _doubled(values):
    return 2 * values


@pytest.fixture
def doubled(tmp_path, monkeypatch):
    """Runs a program as a new session would."""
    monkeypatch.setenv("JAXCOUNT_CACHE", str(tmp_path / "ours"))
    monkeypatch.setattr(program_cache, "_OWN_AND_PINNED", (*program_cache._OWN_AND_PINNED, __name__.partition(".")[0]))

    def run():
        monkeypatch.setattr(programs, "_programs", {})
        return programs.call(_doubled, (), np.float32(2))

    return run


def test_an_entry_that_fails_to_run_is_compiled_again(doubled, monkeypatch, tmp_path):
    def broken(*_):
        raise jax.errors.JaxRuntimeError("NOT_FOUND")

    assert doubled() == 4
    (entry,) = (tmp_path / "ours").iterdir()
    entry.write_text("broken")
    with monkeypatch.context() as patch:
        patch.setattr(program_cache, "load", lambda *_: broken)
        assert doubled() == 4
    monkeypatch.setattr(jax, "jit", None)
    assert doubled() == 4


@pytest.mark.parametrize("module", ["jax.experimental.serialize_executable", "jaxlib.xla_client"])
def test_a_jax_without_its_private_names_only_compiles_more(doubled, monkeypatch, tmp_path, module):
    package, _, name = module.rpartition(".")
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delattr(sys.modules[package], name, raising=False)
    program_cache._platform.cache_clear()
    assert doubled() == doubled() == 4
    assert not list((tmp_path / "ours").iterdir())


@pytest.mark.slow
def test_jaxs_own_cache_cannot_spoil_ours(tmp_path):
    script = (
        "import jax; from jaxcount.analysis import cells; from jaxcount.core import FAMILIES; import sys\n"
        "if sys.argv[1] == 'again': jax.jit = None\n"
        "assert cells.cell_log_prob(FAMILIES['poisson'], 0, 0, cells.Cell(4.0, 0.5, {'dispersion': 0.0})) == -2"
    )
    theirs = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "theirs"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    for step in ("first", "after deleting", "again"):
        if step == "after deleting":
            shutil.rmtree(tmp_path / "ours")
        environment = os.environ | theirs | {"JAXCOUNT_CACHE": str(tmp_path / "ours")}
        subprocess.run([sys.executable, "-c", script, step], env=environment, check=True)


def test_a_mended_word_voids_no_program_and_no_checkpoint(tmp_path):
    package = shutil.copytree(Path(jc.__file__).parent, tmp_path / "jaxcount", ignore=shutil.ignore_patterns("*.pyc"))
    before, changes = program_cache.source_digests(package), []
    for name in ("report/wording.py", "analysis/checks/findings.py", "analysis/cells.py", "model/priors.py"):
        (package / name).write_text((package / name).read_text("utf-8") + "# mended\n", "utf-8")
        changes.append([a != b for a, b in zip(before, program_cache.source_digests(package), strict=True)])
    assert changes == [[False, False], [False, False], [False, True], [True, True]]


def _fit_in_child(survey, messages):
    try:
        jc.fit(survey, progress=False)
    except RuntimeError as error:
        messages.put(str(error))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_use_spawn(fitted):
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_fit_in_child, args=(fitted.survey, messages := context.Queue()), daemon=True)
    child.start()
    assert 'get_context("spawn")' in messages.get(timeout=30)


@pytest.mark.timeout(120, method="thread")
@pytest.mark.parametrize("name", ["negative_binomial", "lognormal", "barrier"])
def test_no_draw_hangs_whatever_a_prior_gives(name):
    extremes = np.array([0, 1e-30, 1e-3, 1, 3e7, 1e20, 3e38, np.inf, np.nan], np.float32)
    degree, rate, dispersion = (jnp.asarray(part.ravel()) for part in np.meshgrid(extremes, extremes, extremes))
    counts = np.asarray(
        jax.jit(core.FAMILIES[name].draw)(jax.random.key(0), Cell(degree, rate, {"dispersion": dispersion}))
    )
    assert not (counts < 0).any() and np.isfinite(counts[(degree == 1) & (rate == 1e-3) & (dispersion == 1)]).all()
