"""A fit as a folder, and back. docs/run-folder.md describes the format."""

import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from jaxcount.config.loading import as_tree, validate
from jaxcount.config.schema import Config
from jaxcount.errors import InputError
from jaxcount.report import folders
from jaxcount.report.survey_file import read_saved_survey, write_survey
from jaxcount.stopwatch import Stopwatch

if TYPE_CHECKING:
    from jaxcount.analysis.checks import Checks
    from jaxcount.result import Fit

_TABLES = ("groups", "respondents", "effects", "diagnostics", "domains", "degrees", "mixing")
_PRIVATE = ("posterior.nc", "data.nc", "respondents.csv", "outliers.csv", "odd_respondents.csv", "scores.npz")
_WITHHELD = "withheld"


def describe_run(config: Config) -> dict[str, Any]:
    """What every kind of output folder records. It is meant for sharing, so it lists no excluded respondent."""
    tree = as_tree(config, defaults=True)
    tree["survey"]["exclude"] = [_WITHHELD] * len(config.survey.exclude)
    versions = {name: version(name) for name in ("jaxcount", "jax", "numpyro", "numpy", "pandas")}
    return {"config": tree, "versions": versions | {"python": platform.python_version()}}


def save_run(
    fit: "Fit", folder: Path, more: Callable[[Path], None] | None = None, watch: Stopwatch | None = None
) -> None:
    """`more` writes further files, such as the report, before the folder takes its place."""
    watch = watch or Stopwatch(fit.seconds)
    with folders.replacing(folder, "fit") as draft:
        with watch.stage("write"):
            fit.posterior.to_netcdf(draft / "posterior.nc", engine="h5netcdf")
            write_survey(draft / "data.nc", fit.survey)
            for name in _TABLES:
                if (table := getattr(fit, name)) is not None:
                    folders.write_table(draft / f"{name}.csv", table)
        if more is not None:
            with watch.stage("report"):
                more(draft)
        record = {**fit.facts, "notes": fit.notes, "seconds": watch.read(), "respondent_level_files": _PRIVATE}
        folders.write_record(draft, "fit", record | describe_run(fit.config))


def save_checks(checks: "Checks", folder: Path) -> None:
    with ThreadPoolExecutor(1) as background:  # the prior check and the outliers' intervals compile side by side
        prior = background.submit(lambda: checks.prior)
        tables = {name: getattr(checks, name) for name in ("verdicts", "outliers", "odd_respondents")}
    tables["checks"] = pd.concat([checks.statistics, prior.result()])
    with folders.adding_to(folder) as draft:
        for name, table in tables.items():
            folders.write_table(draft / f"{name}.csv", table)


def load_run(folder: Path) -> dict[str, Any]:
    """The fields of a `Fit`."""
    record = folders.read_record(folder)
    if record["kind"] != "fit":
        raise InputError(
            f"{folder}: this holds the output of `{record['kind']}`, not one fit. Give a fit's own folder."
        )
    needed = ["posterior.nc", "data.nc", *(name for table in _TABLES if (name := f"{table}.csv") in record["files"])]
    if missing := [name for name in needed if not (folder / name).exists()]:
        raise InputError(f"{folder}: {missing[0]} is missing, as in a copy made for sharing. Use the whole run folder.")
    config = validate(Config, record["config"], str(folder / folders.RECORD))
    try:
        fields = {
            "survey": read_saved_survey(folder / "data.nc", config.survey),
            "posterior": xr.load_datatree(folder / "posterior.nc", engine="h5netcdf"),
            **{
                name: folders.read_table(folder / f"{name}.csv") if f"{name}.csv" in needed else None
                for name in _TABLES
            },
        }
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder}: a file in this run is damaged ({error}). Restore it, or fit again.") from None
    about_the_folder = (
        "format_version",
        "kind",
        "files",
        "config",
        "versions",
        "notes",
        "seconds",
        "respondent_level_files",
    )
    facts = {key: value for key, value in record.items() if key not in about_the_folder}
    return {**fields, "config": config, "facts": facts, "notes": record["notes"], "seconds": record["seconds"]}
