"""jaxcount beside its peers, on the same answers, model and cores.

    python scripts/benchmark.py CONFIG... --peers cmdstan nutpie numpyro networkscaleup

The measure is the smallest bulk ESS over all reported quantities, per second of warm-up plus sampling. jaxcount
runs through its command line with default settings: once cold, and then with several seeds. docs/speed.md says
how to install the peers.
"""

import argparse
import compileall
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxcount
from jaxcount.analysis.posterior.diagnostics import summarise
from jaxcount.config.loading import load_config
from jaxcount.model.renormalise import log_sum_exp
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.report.wording import number
from jaxcount.workflows.sources import survey_for

PEERS = ("cmdstan", "nutpie", "numpyro", "networkscaleup")

compileall.compile_dir(Path(jaxcount.__file__).parent, quiet=2)  # as pip does, unless the install is editable

# A process starts with its parent's peak memory, so a small one stands between this script and the command.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


def run_command(arguments: list[Any], cache: Path) -> dict[str, float]:
    """Wall seconds and peak memory of one jaxcount command."""
    command = [sys.executable, "-c", METER, sys.executable, "-m", "jaxcount", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"JAXCOUNT_CACHE": str(cache)})
    if done.returncode not in (0, 3):
        raise SystemExit(done.stderr)
    return dict(zip(("whole", "peak_mb"), map(float, done.stdout.split()), strict=True))


def run_fit(config: Path, settings: list[str], out: Path, cache: Path) -> dict[str, Any]:
    used = run_command(["fit", config, "--out", out, *(f"--set={setting}" for setting in settings)], cache)
    record = json.loads((out / "run.json").read_text())
    seconds = record["seconds"]["warmup"] + record["seconds"]["sampling"]
    facts = {"ess": record["min_ess_bulk"], "rhat": record["max_rhat"], "seconds": seconds, **used}
    return facts | {"ess_per_second": record["min_ess_bulk"] / seconds, "record": record}


def can_fit(peer: str, problem: Problem) -> bool:
    answers, family = problem.survey.answers, problem.family.name
    plain = not problem.design.names and not (answers.answered & ~answers.exact).any()
    if (
        problem.config.model.shrinkage
        or problem.mixing
        or family not in ("negative_binomial", "lognormal", "correlated", "barrier")
    ):
        return False
    return (plain or family == "negative_binomial") if peer == "cmdstan" else plain and family == "negative_binomial"


def run_peer(peer: str, problem: Problem, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    design, answers = problem.design, problem.survey.answers
    in_group = np.zeros((answers.low.shape[1], 0)) if design.group_terms is None else design.group_terms
    inputs: Any = {
        **answers._asdict(),
        **{"x": design.x, "in_degree": design.degree_terms, "in_group": in_group, "family": problem.family.name},
        "known": problem.scale.member_shares,
        **{"chains": options.chains, "warmup": options.warmup, "draws": options.draws, "double": options.double},
    }
    np.savez(folder / "input.npz", **inputs)
    command = [
        options.peer_python,
        Path(__file__).parent / "peers" / "run.py",
        peer,
        folder / "input.npz",
        folder / "output.npz",
    ]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        errors = process.communicate(timeout=options.limit)[1]
    except subprocess.TimeoutExpired:
        return {"remark": f"unfinished after {options.limit:g} s"}
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        return {"remark": "failed: " + (errors.strip().splitlines() or ["no message"])[-1][:150]}
    draws = dict(np.load(folder / "output.npz"))
    seconds, whole = float(draws.pop("seconds")), float(draws.pop("whole"))
    ess, rhat = smallest_ess(problem, draws)
    return {"ess": ess, "rhat": rhat, "seconds": seconds, "whole": whole, "ess_per_second": ess / seconds}


def smallest_ess(problem: Problem, draws: dict[str, np.ndarray]) -> tuple[float, float]:
    """Of the same quantities that jaxcount reports."""
    level, alpha, x = draws["level"], draws["log_degree"], problem.design.x
    draws = Draws(degree_effect=level[..., :0], group_effect=level[..., None][..., :0]) | draws
    log_total = np.empty_like(level)
    for index in np.ndindex(level.shape[:2]):
        log_total[index] = log_sum_exp(alpha[index] + problem.spec.predictor.log_mean(draws.at(index), x).T)
    log_rate = level - np.asarray(problem.family.level_shift(draws.dispersion))
    draws = draws.replace(log_total=log_total, log_degree_mean=alpha.mean(-1), log_rate=log_rate)
    quantities = [
        problem.renormaliser.degree(draws, np.arange(len(x))),
        *problem.renormaliser.group_quantities(draws).values(),
    ]
    summary = summarise(np.concatenate([values.reshape(*level.shape[:2], -1) for values in quantities], axis=2))
    return float(np.nanmin(summary.ess_bulk)), float(np.nanmax(summary.rhat))


def benchmark(config: Path, options: argparse.Namespace) -> pd.DataFrame:
    loaded = load_config(config, options.set)
    problem = Problem.of(survey_for(loaded), loaded)
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def ours(*more: str) -> dict[str, Any]:
            return run_fit(config, [*options.set, *more], folder / "run", folder / "cache")

        rows["jaxcount, cold, no report"] = ours("output.report=false")
        repeats = [ours("output.report=false", f"sampler.seed={seed + 2}") for seed in range(options.seeds)]
        middle = sorted([rows["jaxcount, cold, no report"], *repeats], key=lambda row: row["ess_per_second"])[
            len(repeats) // 2
        ]
        rows[f"jaxcount, median of {len(repeats) + 1} seeds"] = middle | {"whole": np.nan, "peak_mb": np.nan}
        if options.report:
            shutil.rmtree(folder / "cache")
            rows["jaxcount, cold, with report"] = ours()
            rows["jaxcount, repeat, with report"] = sorted((ours() for _ in range(3)), key=itemgetter("whole"))[1]
        if options.study:
            select = ["select", options.study, "--out", folder / "study"]
            rows["jaxcount select, cold"] = run_command(select, folder / "study-cache")
        for peer in options.peers:
            if can_fit(peer, problem):
                rows[peer] = run_peer(peer, problem, options, folder)
    table = pd.DataFrame.from_dict(rows, orient="index").drop(columns="record")
    if fastest := max((row.get("ess_per_second", 0) for name, row in rows.items() if name in PEERS), default=0):
        table["times_fastest_peer"] = table.ess_per_second / fastest
    if "whole" in rows.get("cmdstan", {}):
        table["cmdstan_time_over"] = rows["cmdstan"]["whole"] / table.whole
    return table


def shown(table: pd.DataFrame) -> str:
    return table.to_string(na_rep="", float_format=lambda value: number(value, 4))


def peer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peer-python", default=sys.executable, help="the Python that has the peers installed")
    parser.add_argument("--chains", type=int, default=4, help="for the peers, as are the next three")
    parser.add_argument("--warmup", type=int, default=500)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--double", action="store_true", help="run NumPyro in float64")
    parser.add_argument("--limit", type=float, default=1800, help="seconds before a peer is given up")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY.PATH=VALUE")
    parser.add_argument("--seeds", type=int, default=2, help="further runs of jaxcount")
    parser.add_argument("--report", action="store_true", help="also time a first and a repeat run with the report")
    parser.add_argument("--study", type=Path, metavar="CONFIG", help="also time `select` on this")
    peer_options(parser)
    arguments = parser.parse_args()
    for path in arguments.configs:
        print(f"\n{path.name} {' '.join(arguments.set)}\n{shown(benchmark(path, arguments))}", flush=True)
