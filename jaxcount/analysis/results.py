"""What a fit and a study found. Storage and the report read these; `workflows` adds the methods that users call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from jaxcount.analysis.comparison import selection
from jaxcount.analysis.effects.table import effects_table
from jaxcount.analysis.facts import Facts
from jaxcount.analysis.posterior.tree import pooled, raw_draws, whole_draws
from jaxcount.config.schema import Config
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.survey.survey import Survey

if TYPE_CHECKING:
    from jaxcount.analysis.checks.checks import CheckResults


@dataclass(frozen=True, eq=False, repr=False)
class FitResults:
    """The tables are those of a run folder, and `facts` is its run.json."""

    survey: Survey
    config: Config
    posterior: xr.DataTree
    groups: pd.DataFrame
    respondents: pd.DataFrame
    effects: pd.DataFrame
    diagnostics: pd.DataFrame
    domains: pd.DataFrame | None
    degrees: pd.DataFrame | None  # a folder of format 1 has none
    mixing: pd.DataFrame | None
    heaping: pd.DataFrame | None
    segregation: pd.DataFrame | None  # a folder from before 0.5.0 has none
    makeup: pd.DataFrame | None
    correlation: pd.DataFrame | None
    waves: pd.DataFrame | None
    changes: pd.DataFrame | None
    bias: pd.DataFrame | None
    facts: Facts
    notes: list[str]
    seconds: dict[str, float]
    folder: Path | None = None  # where it is saved, if that is known

    @property
    def converged(self) -> bool:
        return self.facts["converged"]

    @property
    def chains(self) -> int:
        return self.posterior["posterior"].sizes["chain"]

    @property
    def is_format_1(self) -> bool:
        """Whether its estimates are those of a folder of format 1, which were made by older methods."""
        return self.degrees is None

    @cached_property
    def problem(self) -> Problem:
        rank = self.posterior["parameters"].sizes.get("factor", 0)
        return Problem.of(self.survey, self.config, self.facts.get("terms_picked_on_answers", False), rank)

    def draws(self, most: int = 1000) -> Draws:
        """About this many draws of the raw parameters, with the chains pooled."""
        return pooled(whole_draws(self.posterior, self.problem.renormaliser, most))

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """`effects`, worked out afresh for a folder that was saved without contrasts."""
        if "contrast" in self.effects:
            return self.effects
        raw = raw_draws(self.posterior["parameters"])
        return effects_table(self.problem, pooled(raw), pooled(self.problem.renormaliser.group_quantities(raw)))

    @cached_property
    def check_results(self) -> "CheckResults":
        from jaxcount.analysis.checks.checks import run_checks

        return run_checks(self.problem, self.draws, self.groups, self.facts, self.folder)


@dataclass(frozen=True, eq=False, repr=False)
class StudyResults:
    fits: Mapping[str, FitResults]
    comparison: pd.DataFrame
    terms: pd.DataFrame  # for each model and candidate, whether it was kept and why
    folder: Path | None = None  # where it is saved, if that is known

    @property
    def converged(self) -> bool:
        """Of every fit and every refit."""
        return bool(self.comparison.converged.all())

    @property
    def best(self) -> str:
        """The simplest of the models that predict within error of the highest honest score."""
        return selection.simplest_of_the_best(self.comparison)

    @property
    def effects_from(self) -> str:
        """The model whose effects may be quoted. It picks nothing, so its intervals hold."""
        return selection.quoted_model(self.comparison)

    @property
    def effects(self) -> pd.DataFrame:
        return self.fits[self.effects_from].contrasts
