"""The command line: a thin layer over the API. Heavy imports wait until a command needs them."""

import atexit
import gc
import os
import shlex
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxcount.common.progress import say
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.errors import InputError, SaveError

if TYPE_CHECKING:
    from jaxcount.config.schema import Config

BAD_INPUT, NOT_CONVERGED, NOT_WRITTEN, INTERRUPTED = 2, 3, 4, 130

app = typer.Typer(
    help='Network sizes, hidden group sizes and overdispersion from "How many X\'s do you know?" surveys.',
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
Source = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config, or a run folder to start from.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `fit` wrote.")]
Out = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="The folder to write. [default: runs/NAME]")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change a setting. Repeatable.")
]


def _free(kind: str, source: Path, out: Path | None) -> Path:
    """An output folder that is known to be free before any work is done."""
    from jaxcount.storage.folders import require_replaceable, restore

    name = f"{source.resolve().name}-refitted" if source.is_dir() else source.stem
    out = out or Path("runs", name if kind == "fit" else f"{name}-{kind}")
    restore(out)
    if kind != "experiment":
        require_replaceable(out, kind)
    return out


def _begin(kind: str, file: Path, out: Path | None, settings: list[str] | None) -> tuple["Config", Path]:
    from jaxcount.config.loading import load_config

    return load_config(file, settings or ()), _free(kind, file, out)


def _begin_from(
    kind: str, source: Path, out: Path | None, settings: list[str] | None
) -> tuple["Config | Path", dict[str, object], Path]:
    """A config or a run, the settings that are still to be applied to it, and the output folder."""
    from jaxcount.config.loading import parse_settings

    if not source.is_dir():
        config, out = _begin(kind, source, out, settings)
        return config, {}, out
    if out is not None and out.resolve() == source.resolve():
        raise InputError(f"{out} is the run to start from. Give --out another folder.")
    return source, parse_settings(settings or ()), _free(kind, source, out)


def _finish(result: object, out: Path, converged: bool = True, add_report: Callable[[], None] | None = None) -> None:
    """The results are printed before the report is added, so that they are seen even if it fails."""
    say(result, sys.stdout)
    try:
        if add_report is not None:
            add_report()
    except KeyboardInterrupt:
        say(f"Interrupted. The results are saved in {out}; `jaxcount report` adds the report.")
        raise typer.Exit(INTERRUPTED) from None
    say(f"\nWritten to {out}")
    if not converged:
        say("The chains did not converge.")
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def fit(
    source: Source,
    out: Out = None,
    settings: Settings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from where an interrupted run stopped.")] = False,
) -> None:
    """Fit one model, and write a run folder."""
    watch = Stopwatch()
    with watch.stage("import"):
        start, changes, out = _begin_from("fit", source, out, settings)
        from jaxcount.workflows.saving import fitted_into
    try:
        with fitted_into(out, start, changes, resume, watch) as result:
            if result is not None:
                report = partial(result.add_report, out, watch) if result.config.output.report else None
                _finish(result, out, result.converged, report)
    except KeyboardInterrupt:
        say("Interrupted. Run the same command with --resume to go on.")
        raise typer.Exit(INTERRUPTED) from None


@app.command()
def select(source: Source, out: Out = None, settings: Settings = None) -> None:
    """Choose covariates: fit and rank the study's six models."""
    start, changes, out = _begin_from("select", source, out, settings)
    from jaxcount import api
    from jaxcount.storage.locks import claimed
    from jaxcount.workflows.saving import save_somewhere

    with claimed(out):
        study = replace(api.select(start, progress=True, **changes), folder=out)
        save_somewhere(study.save, out)
        report = partial(study.add_reports, out) if study.fits["full"].config.output.report else None
        _finish(study, out, study.converged, report)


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
    from jaxcount.report.terminal import comparison_summary
    from jaxcount.storage.folders import require_replaceable
    from jaxcount.workflows.comparing import save_comparison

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
    from jaxcount.report.terminal import checks_summary
    from jaxcount.storage.run_folder import as_addition
    from jaxcount.workflows.checking import save_checks

    result = api.load(run)
    with as_addition(run, "check"):
        save_checks(checks := result.check(), run)
    _finish(checks_summary(checks, saved=True), run)


@app.command()
def report(run: Run) -> None:
    """Write a run's report.html and figures."""
    from jaxcount import api
    from jaxcount.storage.folders import restore
    from jaxcount.storage.records import read_record
    from jaxcount.workflows.study import load_study

    restore(run)
    (load_study if read_record(run)["kind"] == "select" else api.load)(run).add_report(run)
    print(run / "report.html")


@app.command()
def rescale(run: Run, out: Out = None, settings: Settings = None) -> None:
    """Apply another rule, scaling groups or bias factors to a run, with a sensitivity table."""
    from jaxcount import api
    from jaxcount.config.loading import parse_settings
    from jaxcount.report.terminal import sensitivity_summary
    from jaxcount.storage import folders
    from jaxcount.storage.tables import write_table

    out = out or Path("runs", f"{run.resolve().name}-rescaled")
    if out.resolve() == run.resolve():
        raise InputError(f"{out} is the run to rescale. Give --out another folder.")
    folders.require_replaceable(out, "fit")
    result = replace(api.load(run).rescale(**parse_settings(settings or ())), folder=out)
    table = None if result.facts["relative_degrees"] else result.sensitivity()
    result.save(out)
    if table is not None:
        with folders.adding_to(out, "rescale") as draft:
            write_table(draft / "sensitivity.csv", table)
    summary = result if table is None else f"{result}\n\n{sensitivity_summary(table)}"
    _finish(summary, out, result.converged, partial(result.add_report, out) if result.config.output.report else None)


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


def _number(help: str) -> Any:
    return typer.Option(metavar="X", help=help)


@app.command()
def plan(
    run: Annotated[Path | None, typer.Argument(metavar="[RUN]", help="An earlier run of a like survey.")] = None,
    out: Out = None,
    margin: Annotated[float | None, _number("The relative sampling error, such as 0.2 for ±20%.")] = None,
    change: Annotated[float | None, _number("The ratio to detect between two waves, such as 1.5.")] = None,
    power: Annotated[float | None, _number("The chance of detecting it. [default: 0.8]")] = None,
    drift: Annotated[float | None, _number("The sd of reporting's log drift. [default: the run's, or 0.05]")] = None,
    prevalence: Annotated[float | None, _number("With no run: the group's share, such as 0.003.")] = None,
    degree: Annotated[float | None, _number("With no run: the mean network size.")] = None,
    overdispersion: Annotated[float | None, _number("With no run: the group's. [default: 6]")] = None,
    design_effect: Annotated[float | None, _number("With no run. [default: 1]")] = None,
    scaling_share: Annotated[float | None, _number("With no run: the known groups' total. [default: 0.1]")] = None,
    scaling_overdispersion: Annotated[float | None, _number("With no run: theirs. [default: 2]")] = None,
    scaling_groups: Annotated[int | None, _number("With no run: their number. [default: 20]")] = None,
) -> None:
    """How many respondents a margin of error or a change needs."""
    settings = {name: value for name, value in locals().items() if name not in ("run", "out")}
    from jaxcount.report.plans import plan_notes, plan_summary
    from jaxcount.storage.folders import require_replaceable
    from jaxcount.workflows.planning import plan_for, save_plan

    out = out or Path("runs", f"{run.resolve().name}-plan" if run else "plan")
    require_replaceable(out, "plan")
    result = plan_for(run, settings)
    save_plan(result, plan_notes(result), out)
    _finish(plan_summary(result), out)


@app.command()
def init(
    file: Annotated[Path, typer.Argument(help="A table of answers, in any supported format.")],
    sheet: Annotated[str | None, typer.Option(help="The sheet or R object, if the file has several.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The encoding of its text, such as latin1.")] = None,
) -> None:
    """Print a starter config for a survey file."""
    from jaxcount.survey.drafting.starter import starter_config

    print(starter_config(file, sheet, encoding), end="")


@app.command()
def example(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to copy it to.")] = Path("example"),
) -> None:
    """Copy out the tutorial's simulated survey. No file is overwritten."""
    from jaxcount.storage.example import copy_example

    copy_example(folder)
    _finish(f"A simulated survey. Fit it with: jaxcount fit {shlex.quote(str(folder / 'finished.yaml'))}", folder)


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


def _printable(message: object) -> str:
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in str(message))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {_printable(message)}")
            app(prog_name="jaxcount")
    except (InputError, OSError) as error:
        say(_printable(error))
        sys.exit(NOT_WRITTEN if isinstance(error, SaveError) else BAD_INPUT)


def as_process() -> None:
    """`main`, in a process that does nothing else, and so can skip some of Python's housekeeping."""
    # Imports make a million objects that all stay in use, and tracing many more. To search them for garbage is slow.
    gc.set_threshold(1_500_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(200_000, 50, 100))
    statuses: list[int] = []

    @atexit.register  # before the libraries register theirs, so that it runs after them
    def leave_without_unloading_modules() -> None:
        with suppress(OSError, AttributeError):
            sys.stdout.flush()
            if statuses:
                os._exit(statuses[0])

    try:
        main()
    except SystemExit as stop:
        if isinstance(stop.code, int):
            statuses.append(stop.code)
        raise
