"""The waves' own results, brought to one scale and gathered into one set of tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.changes import DEGREE, Change
from jaxcount.analysis.sizes.degrees import EVERYONE
from jaxcount.analysis.sizes.measuring import Measured
from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS
from jaxcount.analysis.sizes.wave_tables import WaveTables
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.errors import in_words, listing
from jaxcount.problem.problem import Problem


def on_one_scale(measured: Sequence[Measured], changes: Sequence[Change]) -> list[Measured]:
    """The last wave keeps its own scale, and each earlier one follows from the change in the degree.

    Scaled apart, waves with other scaling groups would differ by those groups' reporting errors.
    """
    linked = [measured[-1]]
    degrees = np.append(linked[0].degrees, linked[0].networks[0].mean)
    for change in reversed(changes):
        degrees = degrees / change.degree_ratios
        linked.insert(0, change.earlier.with_degrees(degrees[:-1], degrees[-1]))
        degrees = np.append(linked[0].degrees, linked[0].networks[0].mean)
    return linked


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


def change_notes(problem: Problem, changes: Sequence[Change], table: pd.DataFrame) -> list[str]:
    survey, last = problem.survey, changes[-1].later.wave.name
    notes = [
        f"Sizes and network size are those of wave {last}. Overdispersion, effects and checks are of all waves "
        "together."
    ]
    if len(set(survey.ids)) < len(survey.ids):
        notes.append(
            "Ids that recur are taken to be the same people. The intervals of changes allow for that, but those of "
            "overdispersion and effects count each row as another person."
        )
    degree = table[table.known_ratio.isna() & table.prevalence_ratio.isna() & (table.group == DEGREE)]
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
