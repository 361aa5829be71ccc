"""`plan`: the size of a survey that is yet to be made."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxcount.analysis.planning import Plan, Prospects, plan_table
from jaxcount.analysis.sizes.trust import wanted_rows
from jaxcount.config.loading import validate
from jaxcount.config.schema import PlanConfig
from jaxcount.errors import InputError, in_words
from jaxcount.storage import folders
from jaxcount.storage.records import write_record
from jaxcount.storage.run_folder import installed_versions
from jaxcount.storage.tables import write_table
from jaxcount.workflows.result import Fit
from jaxcount.workflows.sources import load

_AIMS = {"margin", "change", "power", "drift"}


def _checked(given: Mapping[str, object], from_run: bool) -> PlanConfig:
    given = {name: value for name, value in given.items() if value is not None}
    settings = validate(PlanConfig, given, "plan")
    if (settings.margin is None) == (settings.change is None):
        raise InputError(
            "plan: give either a margin, such as 0.2 for ±20%, or a change, such as 1.5 for half as many again."
        )
    if settings.change == 1:
        raise InputError("plan: a change is a ratio, and 1 is none. Give 1.5 for a rise by half, or 0.5 for a halving.")
    if settings.change is None and (idle := sorted({"power", "drift"} & set(given))):
        raise InputError(f"plan: a margin takes no {' or '.join(idle)}, as a change does. Leave that out.")
    if from_run and (guesses := sorted(set(given) - _AIMS)):
        raise InputError(f"plan: the run supplies what {in_words(guesses)} would guess. Give the run or the guesses.")
    if not from_run and not (settings.prevalence and settings.degree):
        raise InputError("plan: give an earlier run, or guess the group's prevalence and the mean degree.")
    return settings


def plan_for(run: Fit | str | Path | None, given: Mapping[str, object]) -> Plan:
    settings = _checked(given, run is not None)
    if run is None:
        prospects, wanted = Prospects.guessed(settings), np.ones(1, bool)
    else:
        if not isinstance(run, Fit | str | Path):
            raise InputError("plan: give a Fit or a run folder. `jc.fit` makes one from a survey.")
        fit = run if isinstance(run, Fit) else load(run)
        if fit.facts["relative_degrees"]:
            raise InputError("plan: this run gives no sizes. Give it known sizes, or plan from guesses.")
        fit = fit.rescale() if fit.is_format_1 else fit
        prospects, wanted = Prospects.of_run(fit, settings.drift), wanted_rows(fit.groups).to_numpy()
    return Plan(plan_table(prospects, settings), settings, prospects, wanted)


def save_plan(plan: Plan, notes: list[str], folder: Path) -> None:
    with folders.replacing(folder, "plan") as draft:
        write_table(draft / "plan.csv", plan.table)
        settings = plan.settings.model_dump(exclude_unset=True)
        write_record(draft, "plan", {"settings": settings, "notes": notes, "versions": installed_versions()})
