"""Where the time goes: every family, kind of answer and command, on real and simulated surveys.

    python scripts/wide_benchmark.py [PART...] [--real CONFIG...]

`floor` is the time of the likelihood's own arithmetic, two evaluations of the listed cells, over that of a sweep.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import pandas as pd
from benchmark import benchmark, peer_options, run_command, run_fit, shown

import jaxcount as jc
from jaxcount.config.loading import load_config, to_yaml
from jaxcount.model.families.cells import Cell
from jaxcount.problem.problem import Problem
from jaxcount.runtime.devices import cores
from jaxcount.workflows.sources import survey_for

SPARSE, DENSE = {"prevalence": [0.0001, 0.004]}, {"prevalence": [0.01, 0.2]}
SIZES = [(100, 10), (1000, 30), (10_000, 50), (100_000, 50), (1_000_000, 50)]
ANSWERS = {"exact": {}, "missing": {"missing": 0.3}, "ranged": {"ranges": [2, 6, 11]}, "top-coded": {"ranges": [10]}}
FEATURES: dict[str, dict[str, Any]] = {
    "plain": {},
    "covariates": {"covariates": 2},
    "zero inflation": {"zero_inflation": True},
    "heaping": {"heaping": True},
    "mixing": {"mixing": True},
    "factors": {"factors": 2},
    "waves": {"waves": 2},
    "areas": {"areas": 20},
    "members": {"members": 300, "hidden": 1},
}
STAGES = ["import", "read", "compile", "warmup", "sampling", "diagnostics", "summaries", "write"]


def simulated(folder: Path, name: str, **settings: Any) -> Path:
    (folder / "recipe.yaml").write_text(to_yaml({"simulate": settings}))
    run_command(["simulate", folder / "recipe.yaml", "--out", folder / name], folder / "cache")
    return folder / name / "config.yaml"


def arithmetic_seconds(config: Path) -> float:
    """Of evaluating every listed cell twice, on one core, with nothing gathered, summed or drawn."""
    loaded = load_config(config)
    model, total = Problem.of(survey_for(loaded), loaded).model(), 0.0
    for cells in model.table.cells:
        low, high = (bound.ravel()[:4096] for bound in (cells.low, cells.high))

        def evaluate(_: int, rate: jax.Array, kind: Any = cells.kind, low: Any = low, high: Any = high) -> jax.Array:
            return 0.01 + 1e-9 * sum(
                jax.tree.leaves(
                    model.cell_family.evaluate(
                        kind, low, high, Cell(0 * rate + 300, rate, {"dispersion": 0 * rate + 0.1})
                    )
                )
            )

        repeat = jax.jit(lambda rate, evaluate=evaluate: jax.lax.fori_loop(0, 200, evaluate, rate))
        repeat(0 * low + 0.01).block_until_ready()
        began = time.process_time()
        repeat(0 * low + 0.01).block_until_ready()
        total += 2 * (time.process_time() - began) / 200 * cells.used.sum() / len(low)
    return total


def stages(config: Path, folder: Path, *settings: str, floor: bool = False) -> dict[str, Any]:
    run = run_fit(config, ["output.report=false", *settings], folder / "run", folder / "cache")
    record, lanes = run["record"], min(cores(), 4)
    sweep = record["seconds"]["sampling"] / record["sweeps"] * lanes / 4
    row = {name: record["seconds"].get(name) for name in STAGES} | {
        name: run[name] for name in ("whole", "peak_mb", "ess_per_second")
    }
    row |= {"sweeps": record["sweeps"], "converged": record["converged"], "ms_per_sweep": 1000 * sweep}
    return row | ({"floor": arithmetic_seconds(config) / sweep} if floor else {})


def sizes(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    for n, k in SIZES:
        for name, density in (("sparse", SPARSE), ("dense", DENSE)):
            if options.smallest <= n <= (options.largest if name == "sparse" else options.largest_dense):
                config = simulated(folder, "survey", respondents=n, groups=k, **density)
                yield f"{n:,} × {k}, {name}", stages(config, folder, floor=True)


def real(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    for config in options.real:
        yield f"{config.stem}, cold", stages(config, folder)
        yield f"{config.stem}, again", stages(config, folder, floor=True)


def families(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    for family in jc.core.FAMILIES:
        for kind, settings in ANSWERS.items():
            yield (
                f"{family}, {kind}",
                stages(simulated(folder, "survey", respondents=500, groups=16, family=family, **settings), folder),
            )


def features(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, settings in FEATURES.items():
        config = simulated(folder, "survey", respondents=500, groups=16, **settings)
        first = stages(config, folder)["whole"]
        yield name, {"first": first} | stages(config, folder)


def commands(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    config, run = simulated(folder, "survey", respondents=1000, groups=24, covariates=2), folder / "run"
    for arguments in (
        ["--help"],
        ["init", config.with_name("survey.csv")],
        ["scaleup", config, "--out", folder / "scaleup"],
        ["fit", config, "--out", run],
        ["check", run],
        ["report", run],
        ["rescale", run, "--out", folder / "rescaled"],
        ["compare", run, "--out", folder / "compared"],
        ["plan", run, "--margin", "0.2", "--out", folder / "plan"],
        ["select", config, "--out", folder / "study"],
        ["experiment", config, "--set=grid={sampler.seed: [1, 2, 3]}", "--out", folder / "grid"],
    ):
        first, again = (run_command(arguments, folder / "cache") for _ in range(2))
        yield (
            f"jaxcount {arguments[0]}",
            {"first": first["whole"], "again": again["whole"], "peak_mb": first["peak_mb"]},
        )
    fit = jc.load(run)
    calls = {
        "fit": lambda: jc.fit(config, progress=False),
        "scaleup": lambda: jc.scaleup(config),
        "load and check": lambda: jc.load(run).check(),
        "rescale": fit.rescale,
        "compare": lambda: jc.compare(fit, progress=False),
    }
    for name, function in calls.items():
        row = {}
        for turn in ("first", "again"):
            began = time.perf_counter()
            function()
            row[turn] = time.perf_counter() - began
        yield f"API {name}", row


def many(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    """Seconds per fit, once everything is compiled."""
    for n, k in ((100, 10), (300, 20), (2000, 30)):
        surveys = [jc.simulate(respondents=n, groups=k, seed=seed).survey for seed in range(16)]
        ways = {"in_turn": lambda each: (jc.fit(survey, progress=False) for survey in each), "fit_many": jc.fit_many}
        row = {}
        for name, fits in ways.items():
            for _ in range(2):
                began = time.perf_counter()
                row[f"{name}_converged"] = sum(fit.converged for fit in fits(surveys))
                row[name] = (time.perf_counter() - began) / len(surveys)
        yield f"{len(surveys)} surveys of {n:,} × {k}", row


def peers(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    for config in (*options.real, simulated(folder, "dense", respondents=300, groups=20, **DENSE)):
        for name, row in benchmark(config, options).iterrows():
            yield f"{config.stem if config in options.real else '300 × 20, dense'}: {name}", row.to_dict()


PARTS = {part.__name__: part for part in (sizes, real, families, features, commands, many, peers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--real", nargs="*", type=Path, default=[], metavar="CONFIG")
    parser.add_argument("--smallest", type=int, default=100)
    parser.add_argument("--largest", type=int, default=1_000_000)
    parser.add_argument("--largest-dense", type=int, default=100_000)
    parser.set_defaults(set=[], seeds=2, report=False, study=None)
    peer_options(parser)
    chosen = parser.parse_args()
    for part in chosen.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            rows = {}
            for name, row in PARTS[part](Path(scratch), chosen):
                rows[name] = row
                print(f"done: {name}", file=sys.stderr, flush=True)
        print(f"\n{part}\n{shown(pd.DataFrame.from_dict(rows, orient='index'))}", flush=True)
