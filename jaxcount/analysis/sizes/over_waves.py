"""The waves' own results, brought to one scale and gathered into one set of tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from jaxcount.analysis.design.sample_design import SampleDesign
from jaxcount.analysis.design.wave_designs import Designs
from jaxcount.analysis.sizes.changes import DEGREE, Change
from jaxcount.analysis.sizes.degrees import EVERYONE
from jaxcount.analysis.sizes.measuring import Measured
from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS
from jaxcount.analysis.sizes.wave_tables import WaveTables
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.errors import in_words, listing
from jaxcount.problem.problem import Problem
from jaxcount.problem.waves import Wave


@dataclass(frozen=True, eq=False)
class Series:
    waves: Sequence[Wave]
    designs: Designs
    measure: Callable[[Wave, SampleDesign], Measured]

    @cached_property
    def _measured(self) -> list[Measured]:
        return list(map(self.measure, self.waves, self.designs.each))

    def _change(self, earlier: int, later: int) -> Change:
        """Over the domains that both waves have, or one that was added would pass for a change.

        Pooled areas are a sample of all areas, and may be drawn afresh.
        """
        first, second = self.waves[earlier], self.waves[later]
        if first.domains is None or first.config.estimates.pool or (first.surveyed == second.surveyed).all():
            return Change(self._measured[earlier], self._measured[later], self.designs.joint)
        common, within = first.surveyed & second.surveyed, []
        for wave, design in ((first, self.designs.each[earlier]), (second, self.designs.each[later])):
            assert wave.domains is not None
            within.append(self.measure(wave, design.poststratified(common * 1.0, wave.domains.codes)))
        return Change(within[0], within[1], self.designs.joint)

    @cached_property
    def _steps(self) -> list[Change]:
        return [self._change(wave, wave + 1) for wave in range(len(self.waves) - 1)]

    def on_one_scale(self) -> list[Measured]:
        """The last wave keeps its own scale, and each earlier one follows from the change in the degree.

        Scaled apart, waves with other scaling groups would differ by those groups' reporting errors.
        """
        linked = [self._measured[-1]]
        for earlier, change in zip(self._measured[-2::-1], reversed(self._steps), strict=True):
            degrees = np.append(linked[0].degrees, linked[0].networks[0].mean) / change.degree_ratios
            linked.insert(0, earlier.with_degrees(degrees[:-1], degrees[-1]))
        return linked

    def change_table(self) -> pd.DataFrame:
        """A group that a wave left out is compared with the last wave that asked about it, if nothing prevents that."""
        asked = np.array([own.nation.ties.tally.enough for own in self._measured])
        tables = [change.table() for change in self._steps]
        for later, table in enumerate(tables, 1):
            pending = asked[later] & ~asked[later - 1]
            for earlier in range(later - 2, -1, -1):
                rows = np.flatnonzero(pending & asked[earlier])
                if len(rows) and self.waves[earlier].obstacle_to(self.waves[later]) is None:
                    table.loc[rows] = self._change(earlier, later).table().loc[rows]
                    pending &= ~asked[earlier]
        return pd.concat(tables, ignore_index=True)

    def coverage_notes(self) -> Iterator[str]:
        for first, second in pairwise(self.waves):
            if first.domains is None or second.domains is None:
                return
            names, step = np.array([own.name for own in first.domains.each]), f"{first.name} to {second.name}"
            if not first.config.estimates.pool and len(lone := names[first.surveyed != second.surveyed]):
                yield (
                    f"The changes from {step} leave out {listing(lone)}, which only one of those waves covers. So "
                    "they are not the ratios of the national sizes."
                )
            reached = [np.bincount(own.codes, minlength=len(names)) > 0 for own in (first.domains, second.domains)]
            if first.config.estimates.pool and len(lone := names[reached[0] != reached[1]]):
                yield (
                    f"The changes from {step} assume that each wave is a fair sample of the nation, though only one "
                    f"of them has respondents in {listing(lone)}."
                )


def merged(names: Sequence[str], each: Sequence[WaveTables]) -> tuple[WaveTables, pd.DataFrame]:
    """Tables in which each group is as in the last wave that asked about it; and every wave's groups."""

    def stacked(tables: Sequence[pd.DataFrame | None]) -> pd.DataFrame:
        return pd.concat(tables, keys=names, names=["wave"]).reset_index(0)

    waves = stacked([own.groups for own in each])
    asked = np.array([own.groups.n_answered >= FEWEST_RESPONDENTS for own in each])
    latest = len(each) - 1 - asked[::-1].argmax(0)
    groups = waves.iloc[latest * len(latest) + np.arange(len(latest))]
    current = groups.wave == names[-1]
    groups = groups.assign(sets_scale=groups.sets_scale & current, scale_pull=groups.scale_pull.where(current))
    groups.insert(len(groups.columns) - 1, "wave", groups.pop("wave"))
    waves = waves.reset_index(drop=True)
    if each[-1].domains is None:
        domains = waves.assign(domain=EVERYONE)[["wave", "domain", *waves.columns[1:]]]
    else:
        domains = stacked([own.domains for own in each]).reset_index(drop=True)
    discords = [f"In wave {name}: {own.discord}" for name, own in zip(names, each, strict=True) if own.discord]
    said: dict[str, list[str]] = {}
    for name, own in zip(names, each, strict=True):
        for note in own.notes:
            said.setdefault(note, []).append(name)
    notes = [
        note if len(where) == len(names) else f"In wave{'s' * (len(where) > 1)} {in_words(where)}: {note}"
        for note, where in said.items()
    ]
    return WaveTables(groups, domains, discords[-1] if discords else None, discords[:-1] + notes), waves


def change_notes(problem: Problem, table: pd.DataFrame) -> list[str]:
    survey, last = problem.survey, problem.waves[-1].name
    notes = [
        f"Sizes and network size are those of wave {last}. Overdispersion, effects and checks are of all waves "
        "together."
    ]
    if len(set(survey.ids)) < len(survey.ids):
        notes.append(
            "Ids that recur are taken to be the same people. The intervals of changes allow for that, but those of "
            "overdispersion and effects count each row as another person. If each wave only numbers its own people "
            "afresh, remove survey.id."
        )
    degree = table[table.group == DEGREE]
    if len(unmeasured := degree[degree.drift.isna()]):
        notes.append(
            f"From {listing(unmeasured['from'] + ' to ' + unmeasured['to'])}, fewer than {FEWEST_GROUPS} scaling "
            "groups were reported in both waves. So a drift in reporting cannot be measured, and changes have "
            "sampling intervals alone."
        )
    if problem.scale.relative:
        notes.append(f"Each change is in a group's ties against the network size{problem.scale.measured_on}.")
    sizes = np.array([wave.survey.groups.known_size for wave in problem.waves])
    if np.ptp([wave.survey.population or 0 for wave in problem.waves]) and not (np.ptp(sizes, axis=0) > 0).any():
        notes.append(
            "The population differs by wave but no known size does, so the known groups are taken not to have grown "
            "with it. If they did, give sizes by wave, or shares."
        )
    return notes
