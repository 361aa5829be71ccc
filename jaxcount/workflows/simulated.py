"""A simulated survey with its true values, and how they are saved."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from jaxcount.config.loading import to_yaml
from jaxcount.storage import folders
from jaxcount.storage.records import write_record
from jaxcount.storage.tables import write_table
from jaxcount.survey.survey import Survey

_TRUTHS = ("groups", "respondents", "effects", "correlation", "heaping", "makeup", "domains", "changes")


@dataclass(frozen=True, eq=False)
class Simulation:
    """A survey, and tables of the truth in the terms that a fit reports."""

    survey: Survey
    groups: pd.DataFrame
    respondents: pd.DataFrame
    effects: pd.DataFrame
    correlation: pd.DataFrame | None
    heaping: pd.DataFrame | None
    makeup: pd.DataFrame | None
    domains: pd.DataFrame | None
    changes: pd.DataFrame | None
    members: dict[str, pd.DataFrame]  # by hidden group
    model: dict[str, object]  # the settings of a fit that match the truth

    def to_frame(self) -> pd.DataFrame:
        return pd.concat(
            [
                pd.DataFrame({"id": self.survey.ids, **self.survey.covariates}),
                self.survey.to_frame().reset_index(drop=True),
            ],
            axis=1,
        )

    def save(self, folder: str | Path) -> None:
        tables = {
            "survey": self.to_frame(),
            "groups": self.survey.groups[["known_size", "kind"]].reset_index(),
            **{f"true_{name}": getattr(self, name) for name in _TRUTHS},
        }
        survey = {
            "file": "survey.csv",
            "id": "id",
            "groups": "groups.csv",
            "population": round(self.survey.population or 0),
        }
        # Nothing in a simulated table is a code or a skipped block, however much it may look like one.
        survey |= {"zeros": "real", "answers_are_counts": True}
        survey |= {"heaping": True} if self.survey.heaped else {}
        survey |= {"wave": self.survey.config.wave} if self.survey.waves else {}
        model, estimates = dict(self.model), dict[str, object]()
        if isinstance(populations := model.pop("domains", None), dict):
            estimates = {"by": model.pop("by"), "pool": model.pop("pool"), "domains": "areas.csv"}
            tables["areas"] = pd.DataFrame({"area": list(populations), "population": list(populations.values())})
        if model.pop("bias", None):
            settings = {group: json.loads(own.settings) for group, own in self.survey.members.items()}
            tables |= {Path(settings[group]["file"]).stem: table for group, table in self.members.items()}
            estimates["bias"] = {group: {"members": own} for group, own in settings.items()}
        config = {"survey": survey, "model": model} | ({"scaling": {"recall": True}} if model.pop("recall", 0) else {})
        config |= {"estimates": estimates} if estimates else {}
        if self.survey.demography is not None:
            tables["profiles"] = self.survey.demography.to_frame(self.survey.groups.index)
            model["mixing"] = {"profiles": "profiles.csv"}
        with folders.replacing(Path(folder), "simulate") as draft:
            for name, table in tables.items():
                if table is not None and len(table):
                    write_table(draft / f"{name}.csv", table)
            (draft / "config.yaml").write_text(to_yaml(config), "utf-8")
            write_record(draft, "simulate", {})
