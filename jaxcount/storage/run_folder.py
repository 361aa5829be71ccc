"""A fit as a folder, and back. docs/run-folder.md describes the format."""

import platform
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from jaxcount.analysis.effects.table import EFFECT_TYPES
from jaxcount.analysis.facts import Versions
from jaxcount.analysis.summaries import Summaries
from jaxcount.common.privacy import PRIVATE_FILES, WITHHELD_ID
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.loading import as_tree, changed, validate, with_values
from jaxcount.config.schema import Config
from jaxcount.errors import InputError, SaveError, cause_of
from jaxcount.storage import folders
from jaxcount.storage.ordering import in_written_order
from jaxcount.storage.records import RECORD, as_json, read_facts, read_fit_record, read_record, write_record
from jaxcount.storage.survey_file import saved_survey, survey_dataset
from jaxcount.storage.tables import as_csv, from_csv, read_table
from jaxcount.survey.formula import as_once_read
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import name_key

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_TABLES = (
    "groups",
    "respondents",
    "effects",
    "diagnostics",
    "domains",
    "degrees",
    "mixing",
    "heaping",
    "segregation",
    "makeup",
    "correlation",
    "waves",
    "changes",
    "bias",
)


class SavedRun(Summaries):
    """The fields of a `Fit`."""

    respondents: pd.DataFrame
    diagnostics: pd.DataFrame
    seconds: dict[str, float]
    folder: Path


def installed_versions() -> Versions:
    return _versions().copy()


@cache
def _versions() -> Versions:
    return Versions(
        jaxcount=version("jaxcount"),
        jax=version("jax"),
        numpyro=version("numpyro"),
        numpy=version("numpy"),
        pandas=version("pandas"),
        python=platform.python_version(),
    )


def describe_run(config: Config) -> dict[str, object]:
    """What every kind of output folder records. It is meant for sharing, so it lists no excluded respondent."""
    withheld = {"survey.exclude": [WITHHELD_ID] * len(config.survey.exclude)}
    return {"config": with_values(as_tree(config, defaults=True), withheld), "versions": installed_versions()}


def _write_netcdf(path: Path, data: xr.DataTree | xr.Dataset) -> None:
    """Through memory, since HDF5 crashes the process when its own write fails."""
    path.write_bytes(data.to_netcdf(engine="h5netcdf"))


def save_run(fit: "FitResults", folder: Path, watch: Stopwatch | None = None) -> None:
    """The run alone. All else is added afterwards, so that no failure in it can cost the draws."""
    watch = watch or Stopwatch(fit.seconds)
    with folders.replacing(folder, "fit") as draft:
        with watch.stage("write"):
            _write_netcdf(draft / "posterior.nc", fit.posterior)
            data = survey_dataset(fit.survey)
            for name in _TABLES:
                if (table := getattr(fit, name)) is not None:
                    (draft / f"{name}.csv").write_bytes(content := as_csv(table))
                    # The run reads its own copy, which leaves the file to the user.
                    data[f"table_{name}"] = f"{name}_byte", np.frombuffer(content, np.uint8)
            _write_netcdf(draft / "data.nc", data)
        record = {**fit.facts, "notes": fit.notes, "seconds": watch.read(), "respondent_level_files": PRIVATE_FILES}
        write_record(draft, "fit", record | {"config": describe_run(fit.config)["config"]})


def require_saved_in(fit: "FitResults", folder: Path) -> None:
    """The facts tell one sampling from another, and two sections of the config tell its rescalings apart."""
    record = read_record(folder)
    if record["kind"] == "fit" and as_json(fit.facts) == as_json({key: record.get(key) for key in fit.facts}):
        saved = validate(Config, record.get("config"), str(folder / RECORD))
        rescalable = {"scaling", "estimates"}
        if as_json(saved.model_dump(include=rescalable)) == as_json(fit.config.model_dump(include=rescalable)):
            return
    raise InputError(
        f"{folder} holds other results, and this report would pass for theirs. Write it elsewhere, or save this fit "
        "with `report=True`."
    )


@contextmanager
def adding_report(folder: Path, watch: Stopwatch | None = None) -> Iterator[Path]:
    """A draft for the report of a saved run or study. With a `watch`, its time joins the run's."""
    folders.require_addable(folder, ["report.html"], "report")
    changes: dict[str, object] = {}
    with as_addition(folder, "report"), folders.adding_to(folder, "report", changes) as draft:
        with watch.stage("report") if watch else nullcontext():
            yield draft
        if watch:
            changes["seconds"] = watch.read()


@contextmanager
def as_addition(folder: Path, command: str) -> Iterator[None]:
    """Whatever goes wrong, the run itself is safe."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = cause_of(error.__cause__ or error if isinstance(error, SaveError) else error)
        retry = shlex.join(["jaxcount", command, str(folder)])
        raise SaveError(
            f"The run is saved in {folder}, but its {command} failed ({cause}). To try again: {retry}"
        ) from error


def load_run(folder: Path) -> SavedRun:
    folders.restore(folder)
    record = read_fit_record(folder)
    if missing := [name for name in ("posterior.nc", "data.nc") if not (folder / name).exists()]:
        raise InputError(f"{folder}: {missing[0]} is missing, as in a copy made for sharing. Use the whole run folder.")
    config = validate(Config, record["config"], str(folder / RECORD))
    with _reading(folder, "data.nc") as path:
        data = xr.load_dataset(path, engine="h5netcdf")
        survey = saved_survey(data, config.survey)
    with _reading(folder, "posterior.nc") as path:
        posterior = xr.load_datatree(path, engine="h5netcdf")
    tables = {}
    for name in _TABLES:
        if f"table_{name}" in data:
            tables[name] = from_csv(data[f"table_{name}"].to_numpy().tobytes())
        elif f"{name}.csv" in record["files"]:
            with _reading(folder, f"{name}.csv") as path:
                tables[name] = in_written_order(name, read_table(path), survey, posterior, config.estimates.by)
    if tables["effects"].empty:  # a file with no rows does not show its columns' types
        tables["effects"] = tables["effects"].astype(
            {name: EFFECT_TYPES[name] for name in tables["effects"] if name in EFFECT_TYPES}
        )
    config = _as_fitted(config, survey)
    return {
        "groups": tables.get("groups"),
        "respondents": tables.get("respondents"),
        "effects": tables.get("effects"),
        "diagnostics": tables.get("diagnostics"),
        "domains": tables.get("domains"),
        "degrees": tables.get("degrees"),
        "mixing": tables.get("mixing"),
        "heaping": tables.get("heaping"),
        "segregation": tables.get("segregation"),
        "makeup": tables.get("makeup"),
        "correlation": tables.get("correlation"),
        "waves": tables.get("waves"),
        "changes": tables.get("changes"),
        "bias": tables.get("bias"),
        "survey": replace(survey, config=config.survey),
        "posterior": posterior,
        "config": config,
        "facts": read_facts(folder),
        "notes": record["notes"],
        "seconds": record["seconds"],
        "folder": folder.resolve(),
    }


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[Path]:
    try:
        yield folder / name
    except PermissionError:
        raise InputError(f"{folder / name} is about respondents, and only its owner may read it.") from None
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{folder}: {name} is missing or damaged ({cause_of(error)}). Restore it, or fit again."
        ) from None


def _as_fitted(config: Config, survey: Survey) -> Config:
    """A config that fits the same model again, with the ids that `run.json` withholds."""

    def meant(terms: list[str]) -> list[str]:
        return [as_once_read(term, survey) for term in terms]

    by_group = config.model.group_covariates
    model = {
        "degree_covariates": meant(config.model.degree_covariates),
        "group_covariates": (
            {group: meant(terms) for group, terms in by_group.items()}
            if isinstance(by_group, dict)
            else meant(by_group)
        ),
        "candidates": meant(config.model.candidates),
    }
    # The record spells out every key, but a null in `add_groups` would wipe the groups table's own value.
    unknown = set(survey.groups.index[survey.groups.known_share.isna()].map(name_key))
    added = {}
    for name, group in config.survey.add_groups.items():
        added[name] = group.model_dump(exclude_none=True)
        if name_key(name) in unknown and not group.waves:
            added[name] |= {"size": None, "share": None}
    return changed(config, {"model": model, "survey": {"exclude": survey.config.exclude, "add_groups": added}})
