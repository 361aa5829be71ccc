"""Which effects would describe too few respondents to be shared. The model keeps them; only the outputs lack them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.errors import listing
from jaxcount.survey.design_matrix import DesignMatrix
from jaxcount.survey.survey import Survey

WITHHELD = "(withheld)"


def level_counts(design: DesignMatrix, names: list[str]) -> pd.Series:
    """Respondents in each combination of levels that has any, in the levels' order."""
    counts = pd.DataFrame({name: design.sources[name] for name in names}).value_counts(sort=False).sort_index()
    return counts[counts > 0]


def describes_enough(design: DesignMatrix, cell: Mapping[str, Any], numbers: Sequence[str]) -> bool:
    """Whether enough respondents have these levels, and enough of them differ from the rest in each number."""
    members = np.ones(len(design.x), bool)
    for name, level in cell.items():
        members &= (design.sources[name] == level).to_numpy()
    tallies = (design.sources[name][members].value_counts().to_numpy() for name in numbers)
    return min([members.sum(), *(tally[1:].sum() for tally in tallies)]) >= design.fewest_rows


def withheld_columns(design: DesignMatrix) -> np.ndarray:
    """Those whose coefficient describes too few people, or is measured against too few."""
    names = [{part.factor.column for part in parts} for parts in design.parts]
    withheld, terms = np.zeros(len(names), bool), np.array(design.terms)
    for term in dict.fromkeys(terms[design.used]):
        columns = np.flatnonzero(terms == term)
        parts = design.parts[columns[0]]
        with_levels = list(dict.fromkeys(part.factor.column for part in parts if design.has_levels(part)))
        numbers = sorted(names[columns[0]] - set(with_levels))
        counts = level_counts(design, with_levels) if with_levels else pd.Series([len(design.x)], [()])
        small = counts.index[counts < design.fewest_rows].tolist()
        if numbers:
            cells = {cell: dict(zip(with_levels, cell, strict=True)) for cell in counts.index}
            small = [cell for cell, levels in cells.items() if not describes_enough(design, levels, numbers)]
        own = np.array([tuple(part.level for part in design.parts[j]) in small for j in columns])
        if len(parts) == 1 and design.coding == "treatment" and own.sum() == len(small):
            withheld[columns] |= own
        elif small:  # it is a reference, or the other coefficients give it away
            withheld |= [bool(others & names[columns[0]]) for others in names]
    return withheld & design.used


def shareable_names(design: DesignMatrix) -> list[str]:
    return np.where(withheld_columns(design), WITHHELD, design.names).tolist()


def withholding_notes(survey: Survey, design: DesignMatrix) -> list[str]:
    terms = dict.fromkeys(np.array(design.terms)[withheld_columns(design)])
    exact = design.fewest_rows == FEWEST_RESPONDENTS
    note = (
        f"Some effects of {listing(terms)} are withheld, since they {'would' if exact else 'might'} describe fewer "
        f"than {FEWEST_RESPONDENTS} respondents. To report them, merge rare values with a `recode` under "
        "`survey.covariates`."
    )
    notes = [note] if terms else []
    if design.group_terms is not None and len(
        rare := survey.groups.index[design.group_terms.any(1) & ~survey.known_by_enough]
    ):
        few = f"{FEWEST_RESPONDENTS} respondents know" if exact else f"{design.fewest_rows} interviews report"
        notes.append(f"No effects are given for {listing(rare)}: fewer than {few} anyone there.")
    return notes
