"""Finished results, and all that can be done with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from jaxcount.analysis.effects.predictions import predict
from jaxcount.analysis.posterior.tree import pooled, raw_draws, whole_draws
from jaxcount.analysis.results import FitResults
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.schema import Config
from jaxcount.problem.mixing_inputs import trait_columns, traits_of
from jaxcount.storage import folders, run_folder
from jaxcount.storage.records import RECORD, write_record
from jaxcount.storage.tables import write_table
from jaxcount.survey.profiles import read_profiles
from jaxcount.survey.survey import Survey
from jaxcount.workflows import rescaling
from jaxcount.workflows.chains import Origin

if TYPE_CHECKING:
    import jax

    from jaxcount.workflows.checking import Checks

Statistic = Callable[["jax.Array"], object]  # from a table to any tree of arrays, whose form its results then take


class ReplicateOptions(TypedDict, total=False):
    draws: int
    new_respondents: bool
    prior: bool
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitResults):
    """One fitted model."""

    def origin(self) -> Origin:
        late = whole_draws(self.posterior, self.problem.renormaliser, 4 * self.chains)
        return Origin.of(self.problem, late, self.facts["sweeps"], self.converged)

    def save(self, folder: str | Path, report: bool = False) -> None:
        """If this raises `SaveError` the fit is still whole, and can be saved elsewhere."""
        run_folder.save_run(self, Path(folder))
        if report:
            self.add_report(Path(folder), Stopwatch(self.seconds))

    def add_report(self, folder: Path, watch: Stopwatch | None = None) -> None:
        """To the folder in which this fit is saved."""
        with run_folder.adding_report(folder, watch) as draft:
            from jaxcount.report.page import write_fit_report

            run_folder.require_saved_in(self, folder)
            write_fit_report(self, draft, folder)

    def report(self, file: str | Path) -> None:
        """Write the report, as one HTML file."""
        from jaxcount.report.page import fit_page

        path = Path(file)
        if path.is_symlink():  # it is the link's target that would be written
            path = path.resolve()
        if path.name == "report.html" and path.with_name(RECORD).exists():  # a run's own, which its record must know of
            self.add_report(path.parent)
        else:
            folders.write_file(path, fit_page(self, self.folder)[0])

    def check(self) -> "Checks":
        """Predictive checks."""
        return self._checks

    @cached_property
    def _checks(self) -> "Checks":
        from jaxcount.workflows.checking import Checks

        results = self.check_results
        return Checks(**{field.name: getattr(results, field.name) for field in fields(results)})

    def replicate(
        self,
        statistic: Statistic | None = None,
        *,
        draws: int = 200,
        new_respondents: bool = False,
        prior: bool = False,
        seed: int = 0,
    ) -> Any:
        """A statistic, written in JAX, of each of this many predictive tables; or the tables themselves.

        The tables have the survey's own gaps, as NaN, and its own ranges, as their lower ends.
        """
        from jaxcount.analysis.checks.replication import replicated

        return replicated(self.problem, self.draws(draws), draws, statistic, new_respondents, prior, seed)

    def p_value(self, statistic: Statistic, **options: Unpack[ReplicateOptions]) -> Any:
        """The posterior predictive mid-p of a statistic. Options are those of `replicate`."""
        from jaxcount.analysis.checks.replication import observed_p_value

        return observed_p_value(self.problem, self.draws(4), statistic, self.replicate(statistic, **options))

    def predict(
        self, respondents: Mapping[str, object] | pd.DataFrame | None = None, **profile: object
    ) -> pd.DataFrame:
        """Expected degree and answers for a profile of covariates, or for each row of a DataFrame."""
        design, draws = self.problem.design, pooled(raw_draws(self.posterior["parameters"]))
        mixing = self.config.model.mixing
        sources = design.sources | (trait_columns(self.survey, mixing) if mixing else {})
        people = read_profiles(self.survey, replace(design, sources=sources), respondents, profile)
        x = np.hstack([design.encode(people), *([traits_of(self.survey, mixing, people)] if mixing else [])])
        return predict(self.survey.groups.index, self.problem.renormaliser, draws, x)

    def to_arviz(
        self, *, predictive: bool = True, log_likelihood: bool = True, draws: int | None = None, seed: int = 0
    ) -> xr.DataTree:
        """About this many draws, with the observed answers and what is asked for. It is about respondents."""
        from jaxcount.analysis.inference_data import inference_data

        return inference_data(self.problem, self.posterior, predictive, log_likelihood, draws, seed)

    def rescale(self, **settings: object) -> "Fit":
        """This fit under other `scaling` or `estimates` settings, without sampling again."""
        return rescaling.rescale(self, settings)

    def sensitivity(self, variants: Mapping[str, Mapping[str, object]] | None = None) -> pd.DataFrame:
        """Hidden groups' sizes under named variants of the settings; by default other rules and scaling groups."""
        return rescaling.sensitivity(self, variants)

    def __repr__(self) -> str:
        from jaxcount.report.terminal import fit_summary

        return fit_summary(self)

    def _repr_html_(self) -> str:
        from jaxcount.report.page import notebook_summary

        return notebook_summary(self)


@dataclass(frozen=True, eq=False, repr=False)
class ScaleUp:
    groups: pd.DataFrame
    respondents: pd.DataFrame
    notes: list[str]
    config: Config
    survey: Survey
    discord: str | None = None  # the first of the notes, if one known size disagrees with the others

    def save(self, folder: str | Path) -> None:
        private = ["respondents.csv"]
        with folders.replacing(Path(folder), "scaleup") as draft:
            write_table(draft / "groups.csv", self.groups)
            write_table(draft / "respondents.csv", self.respondents)
            # Such a group's estimates are a few people's answers.
            if self.groups.n_answered.between(1, FEWEST_RESPONDENTS - 1).any():
                private.append("groups.csv")
                folders.close_to_others(draft / "groups.csv")
            record = {
                "notes": self.notes,
                "missing_answers": self.survey.answers.missing,
                "respondent_level_files": private,
            }
            write_record(draft, "scaleup", record | run_folder.describe_run(self.config))

    def __repr__(self) -> str:
        from jaxcount.report.terminal import scale_up_summary

        return scale_up_summary(self.groups, self.notes, self.discord, self.survey)
