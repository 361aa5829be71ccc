"""The command line: a thin layer over the API. Heavy imports wait until a command needs them."""

import atexit
import gc
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxcount.errors import InputError
from jaxcount.stopwatch import Stopwatch

if TYPE_CHECKING:
    from jaxcount.config.schema import Config

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130

app = typer.Typer(
    help='Network sizes, hidden group sizes and overdispersion from "How many X\'s do you know?" surveys.',
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `fit` wrote.")]
Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="The folder to write. [default: runs/NAME]")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change a setting. Repeatable.")
]


def _free(kind: str, source: Path, out: Path | None) -> Path:
    """An output folder that is known to be free before any work is done."""
    from jaxcount.report.folders import require_replaceable

    name = f"{source.resolve().name}-refitted" if source.is_dir() else source.stem
    out = out or Path("runs", name if kind == "fit" else f"{name}-{kind}")
    if kind != "experiment":
        require_replaceable(out, kind)
    return out


def _begin(kind: str, file: Path, out: Path | None, settings: list[str] | None) -> tuple["Config", Path]:
    from jaxcount.config.loading import load_config

    return load_config(file, settings or ()), _free(kind, file, out)


def _finish(result: object, out: Path, converged: bool = True) -> None:
    print(result)
    print(f"\nWritten to {out}", file=sys.stderr)
    if not converged:
        print("The chains did not converge.", file=sys.stderr)
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def fit(
    source: Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config, or a run folder to fit again.")],
    out: Out = None,
    settings: Settings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from where an interrupted run stopped.")] = False,
) -> None:
    """Fit one model, and write a run folder."""
    watch = Stopwatch()
    with watch.stage("import"):
        from jaxcount.config.loading import load_config, parse_settings

        changes = parse_settings(settings or ()) if source.is_dir() else {}
        start = source if source.is_dir() else load_config(source, settings or ())
        out = _free("fit", source, out)
        if out.resolve() == source.resolve():
            raise InputError(f"{out} is the run to fit again. Give --out another folder.")
        from jaxcount.api import problem_for
        from jaxcount.fitting import checkpoint_for, fit_problem
        from jaxcount.problem import require_priors_used
        from jaxcount.progress import progress_bar
        from jaxcount.report.folders import beside
        from jaxcount.report.run_folder import save_run
        from jaxcount.sampling.devices import leads_cluster
    if not isinstance(start, Path):
        leads_cluster(start.sampler)  # before a simulated survey starts JAX
    with watch.stage("read"):
        problem = problem_for(start, changes)
        require_priors_used([problem.config])
    config, leader = problem.config, leads_cluster(problem.config.sampler)
    checkpoint = checkpoint_for(problem, beside(out, "checkpoint.npz"), resume, leader)
    try:
        with progress_bar(leader) as show:
            result = replace(fit_problem(problem, show, watch, checkpoint), folder=out)
            if not leader:
                return
            show("Writing", 0, 0)
            save_run(result, out, result.write_report_files if config.output.report else None, watch)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command with --resume to go on.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    checkpoint.remove()
    _finish(result, out, result.converged)


@app.command()
def select(config_file: ConfigFile, out: Out = None, settings: Settings = None) -> None:
    """Choose covariates: fit and rank the study's six models."""
    config, out = _begin("select", config_file, out, settings)
    from jaxcount import api

    study = api.select(config)
    study.save(out, config.output.report)
    _finish(study, out, study.converged)


@app.command()
def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Folders that `fit` wrote, on the same answers.")
    ],
    out: Out = None,
    folds: Annotated[int | None, typer.Option(help="Score by refitting on this many folds.")] = None,
) -> None:
    """Rank runs by how well they predict."""
    from jaxcount import api
    from jaxcount.comparing import save_comparison
    from jaxcount.report.folders import require_replaceable
    from jaxcount.report.terminal import comparison_summary

    out = out or Path("runs", "comparison")
    require_replaceable(out, "compare")
    table = api.compare(runs, folds=folds)
    save_comparison(table, out)
    _finish(comparison_summary(table), out, table.converged.all())


@app.command()
def experiment(
    config_file: ConfigFile,
    out: Out = None,
    settings: Settings = None,
    part: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do the I-th of N parts. [default: from a SLURM array]")
    ] = None,
) -> None:
    """Fit every combination in the config's grid, skipping finished runs."""
    config, out = _begin("experiment", config_file, out, settings)
    from jaxcount import api
    from jaxcount.report.terminal import experiment_summary

    table = api.experiment(config, out, part=_part(part), folder=config_file.parent)
    _finish(experiment_summary(table), out, table.converged.all())


def _part(text: str | None) -> tuple[int, int]:
    if text is None:
        first, own, step, count = (
            int(os.environ.get(f"SLURM_ARRAY_TASK_{name}", 1)) for name in ("MIN", "ID", "STEP", "COUNT")
        )
        text = f"{(own - first) // step + 1}/{count}"
    index, _, total = text.partition("/")
    if not (index.isdecimal() and total.isdecimal() and 1 <= int(index) <= int(total)):
        raise InputError(f"--part {text}: write it like 2/8, for the second of eight parts.")
    return int(index) - 1, int(total)


@app.command()
def check(run: Run) -> None:
    """Check a run's predictions against its answers."""
    from jaxcount import api
    from jaxcount.report.run_folder import save_checks
    from jaxcount.report.terminal import checks_summary

    checks = api.load(run).check()
    save_checks(checks, run)
    _finish(checks_summary(checks, saved=True), run)


@app.command()
def report(run: Run) -> None:
    """Write a run's report.html and figures."""
    from jaxcount import api
    from jaxcount.report.folders import adding_to, read_record

    if read_record(run)["kind"] == "select":
        from jaxcount.report.page import write_study_report
        from jaxcount.study import load_study

        study = load_study(run)
        with adding_to(run) as draft:
            write_study_report(study, draft, run)
    else:
        result = api.load(run)
        with adding_to(run) as draft:
            result.write_report_files(draft)
    print(run / "report.html")


@app.command()
def rescale(run: Run, out: Out = None, settings: Settings = None) -> None:
    """Apply another rule, scaling groups or bias factors to a run, with a sensitivity table."""
    from jaxcount import api
    from jaxcount.config.loading import parse_settings
    from jaxcount.report import folders
    from jaxcount.report.run_folder import save_run
    from jaxcount.report.terminal import sensitivity_summary

    out = out or Path("runs", f"{run.resolve().name}-rescaled")
    if out.resolve() == run.resolve():
        raise InputError(f"{out} is the run to rescale. Give --out another folder.")
    folders.require_replaceable(out, "fit")
    result = replace(api.load(run).rescale(**parse_settings(settings or ())), folder=out)
    table = None if result.facts["relative_degrees"] else result.sensitivity()

    def more(draft: Path) -> None:
        if table is not None:
            folders.write_table(draft / "sensitivity.csv", table)
        if result.config.output.report:
            result.write_report_files(draft)

    save_run(result, out, more)
    _finish(result if table is None else f"{result}\n\n{sensitivity_summary(table)}", out, result.converged)


@app.command()
def scaleup(config_file: ConfigFile, out: Out = None, settings: Settings = None) -> None:
    """The closed-form scale-up estimators, with no sampling."""
    config, out = _begin("scaleup", config_file, out, settings)
    from jaxcount import api

    result = api.scaleup(config)
    result.save(out)
    _finish(result, out)


@app.command()
def simulate(config_file: ConfigFile, out: Out = None, settings: Settings = None) -> None:
    """Write a simulated survey, its true values, and a config that fits it."""
    config, out = _begin("simulate", config_file, out, settings)
    from jaxcount import api

    api.simulate(config).save(out)
    _finish(f"Fit it with: jaxcount fit {out / 'config.yaml'}", out)


@app.command()
def init(
    file: Annotated[Path, typer.Argument(help="A table of answers, in any supported format.")],
    sheet: Annotated[str | None, typer.Option(help="The sheet or R object, if the file has several.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The encoding of its text, such as latin1.")] = None,
) -> None:
    """Print a starter config for a survey file."""
    from jaxcount.survey.starter import starter_config

    print(starter_config(file, sheet, encoding), end="")


def _show_version(wanted: bool) -> None:
    if wanted:
        import jaxcount

        print(jaxcount.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Importing and tracing make millions of objects that all stay in use; searching them for garbage costs seconds.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    try:
        app(prog_name="jaxcount")
    except (InputError, OSError) as error:
        print(
            "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in str(error)), file=sys.stderr
        )
        sys.exit(BAD_INPUT)
