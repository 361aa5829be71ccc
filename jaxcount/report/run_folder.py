"""A fit as a folder, and back. docs/run-folder.md describes the format."""

import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from jaxcount.config.loading import as_tree, changed, validate
from jaxcount.config.schema import Config
from jaxcount.errors import InputError
from jaxcount.privacy import PRIVATE_FILES, WITHHELD_ID
from jaxcount.report import folders
from jaxcount.report.survey_file import read_saved_survey, write_survey
from jaxcount.stopwatch import Stopwatch
from jaxcount.survey.formula import as_once_read
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import name_key

if TYPE_CHECKING:
    from jaxcount.analysis.checks.checks import Checks
    from jaxcount.result import Fit

_TABLES = ("groups", "respondents", "effects", "diagnostics", "domains", "degrees", "mixing")


def installed_versions() -> dict[str, str]:
    versions = {name: version(name) for name in ("jaxcount", "jax", "numpyro", "numpy", "pandas")}
    return versions | {"python": platform.python_version()}


def describe_run(config: Config) -> dict[str, Any]:
    """What every kind of output folder records. It is meant for sharing, so it lists no excluded respondent."""
    tree = as_tree(config, defaults=True)
    tree["survey"]["exclude"] = [WITHHELD_ID] * len(config.survey.exclude)
    return {"config": tree, "versions": installed_versions()}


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
        record = {**fit.facts, "notes": fit.notes, "seconds": watch.read(), "respondent_level_files": PRIVATE_FILES}
        folders.write_record(draft, "fit", record | {"config": describe_run(fit.config)["config"]})


def save_checks(checks: "Checks", folder: Path) -> None:
    with ThreadPoolExecutor(1) as background:  # the prior check and the outliers' intervals compile side by side
        prior = background.submit(lambda: checks.prior)
        tables = {name: getattr(checks, name) for name in ("verdicts", "advice", "outliers", "odd_respondents")}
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
        fields: dict[str, Any] = {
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
        "notes",
        "seconds",
        "respondent_level_files",
    )
    facts = {key: value for key, value in record.items() if key not in about_the_folder}
    config = _as_fitted(config, fields["survey"])
    return fields | {
        "survey": replace(fields["survey"], config=config.survey),
        "config": config,
        "facts": facts,
        "notes": record["notes"],
        "seconds": record["seconds"],
        "folder": folder.resolve(),
    }


def _as_fitted(config: Config, survey: Survey) -> Config:
    """A config that fits the same model again, with the ids that `run.json` withholds."""

    def meant(terms: Any) -> Any:
        if isinstance(terms, dict):
            return {group: meant(own) for group, own in terms.items()}
        return [as_once_read(term, survey) for term in terms]

    model = {key: meant(getattr(config.model, key)) for key in ("degree_covariates", "group_covariates", "candidates")}
    # The record spells out every key, but a null in `add_groups` would wipe the groups table's own value.
    unknown, added = set(survey.groups.index[survey.groups.known_share.isna()].map(name_key)), {}
    for name, own in config.survey.add_groups.items():
        added[name] = own.model_dump(exclude_none=True) | dict.fromkeys(["size", "share"] * (name_key(name) in unknown))
    return changed(config, {"model": model, "survey": {"exclude": survey.config.exclude, "add_groups": added}})
