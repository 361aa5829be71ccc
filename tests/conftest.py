import os
import sys
from pathlib import Path

import jax
import pytest
from jaxtyping import install_import_hook

import jaxcount as jc
import tests.shapes  # noqa: F401  (the hook finds it by name)
from jaxcount import cli

# Neither import above loads these, so every function in them has its shapes checked.
install_import_hook(["jaxcount.model", "jaxcount.sampling"], "tests.shapes.checked")

# The tests' own small programs take longer to optimise than to run. The package sets its own options for each program.
OLDER_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1" + OLDER_EMITTERS)

SHARED = Path(os.environ.get("JAXCOUNT_SHARED", Path(__file__).parents[2] / "shared"))


def pytest_addoption(parser):
    parser.addoption("--on-gpu", action="store_true", help="send even the tests' small fits to the GPU")


def pytest_configure(config):
    if config.getoption("--on-gpu"):
        from jaxcount.runtime import devices

        devices._stays_on_cpu = lambda sampler, workload: sampler.device == "cpu"


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for all workers and subprocesses, apart from the user's own."""
    base = tmp_path_factory.getbasetemp()
    os.environ.setdefault(
        "JAXCOUNT_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
    )


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").exists():
        pytest.skip("the real surveys are not here")
    return SHARED


@pytest.fixture(scope="session")
def simulated():
    return jc.simulate(respondents=300, groups=16, seed=1)


@pytest.fixture(scope="session")
def fitted(simulated):
    return jc.fit(simulated.survey, progress=False)


@pytest.fixture(scope="session")
def simulated_with_covariates():
    return jc.simulate(respondents=300, groups=16, covariates=2, effect_size=1.0, seed=2)


@pytest.fixture(scope="session")
def fitted_with_covariates(simulated_with_covariates):
    return jc.fit(simulated_with_covariates.survey, progress=False, **simulated_with_covariates.model)


@pytest.fixture(scope="session")
def stored():
    """A short fit of `simulated_with_covariates`, for tests of what comes after sampling."""
    return jc.load(Path(__file__).parent / "reference" / "run")


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process. Returns the exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxcount", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run
