"""Everything that needs a GPU, in one command: python scripts/gpu_check.py [PART...] --real RWANDA.yaml

tests: the test suite, which compares with the references if the real surveys are there (see JAXCOUNT_SHARED).
chains: ESS per second against the number of chains.  numpyro: a stock NumPyro model on the same card.
auto: whole commands on each device, against the one that `auto` picks.  million: 1,000,000 × 50, likewise.
many: converged fits a minute, of 1,000 surveys of 300 × 20.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import pandas as pd

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the card

from benchmark import peer_options, run_fit, run_peer, shown  # noqa: E402
from wide_benchmark import SPARSE, simulated, stages  # noqa: E402

import jaxcount as jc  # noqa: E402
from jaxcount.config.loading import load_config  # noqa: E402
from jaxcount.problem.problem import Problem  # noqa: E402
from jaxcount.workflows.sources import survey_for  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("parts", nargs="*", metavar="PART")
parser.add_argument("--real", type=Path, default=Path(__file__).parents[1] / "configs" / "rwanda.yaml")
parser.add_argument("--numpyro-chains", type=int, nargs="+", default=[16, 128])
peer_options(parser)
options = parser.parse_args()
parts, rows = options.parts or ["tests", "chains", "numpyro", "auto", "many", "million"], {}

if "tests" in parts:
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n", "8", "--on-gpu"], cwd=Path(__file__).parents[1], check=True
    )
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for chains in (4, 16, 128, 512) if "chains" in parts else ():
        settings = ["sampler.device=gpu", f"sampler.chains={chains}", "output.report=false"]
        run = run_fit(options.real, settings, folder / "run", folder / "cache")
        rows[f"{chains} chains on {run.pop('record')['device']}"] = run
    for chains in options.numpyro_chains if "numpyro" in parts else ():
        options.chains = chains
        config = load_config(options.real)
        rows[f"NumPyro, {options.chains} chains"] = run_peer(
            "numpyro", Problem.of(survey_for(config), config), options, folder
        )
    print(shown(pd.DataFrame.from_dict(rows, orient="index")), flush=True)
    if "auto" in parts:
        jobs = {family: (options.real, f"model.family={family}") for family in ("negative_binomial", "lognormal")}
        covariates = "[sex, age_group, region]"
        jobs["300 ψ's"] = options.real, f"model.degree_covariates={covariates}", f"model.group_covariates={covariates}"
        jobs["100,000 × 50"] = (simulated(folder, "survey", respondents=100_000, groups=50, **SPARSE),)
        for (job, (config, *settings)), device in product(jobs.items(), ("cpu", "gpu", "auto")):
            settings += ["output.report=false", f"sampler.device={device}"]
            first, again = (run_fit(config, settings, folder / "run", folder / f"cache-{device}") for _ in range(2))
            print(f"{job}, {device}: {first['whole']:.1f} s, then {again['whole']:.1f}, on {again['record']['device']}")
        # The CPU would take tens of minutes.
        run = run_fit(
            options.real, ["model.family=correlated", "output.report=false"], folder / "run", folder / "cache"
        )
        print(f"correlated, auto: {run['whole']:.1f} s, on {run['record']['device']}")
    if "many" in parts:
        surveys = [jc.simulate(respondents=300, groups=20, seed=seed).survey for seed in range(1000)]
        for device in ("auto", "gpu"):
            began = time.perf_counter()
            converged = sum(fit.converged for fit in jc.fit_many(surveys, device=device))
            print(f"fit_many, {device}: {60 * converged / (time.perf_counter() - began):,.0f} a minute", flush=True)
    if "million" in parts:
        config = simulated(folder, "survey", respondents=1_000_000, groups=50, **SPARSE)
        print(pd.Series(stages(config, folder, "sampler.device=gpu")).to_string())
