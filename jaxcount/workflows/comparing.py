"""Ranking fits of the same answers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jaxcount.analysis.comparison.criteria import FoldScores, Scores, comparison_table, score
from jaxcount.common.progress import Show
from jaxcount.errors import InputError
from jaxcount.storage import folders
from jaxcount.storage.records import write_record
from jaxcount.storage.tables import write_table
from jaxcount.workflows.refits import cross_validate
from jaxcount.workflows.result import Fit

USUAL_FOLDS = 5

_WIDENED = " One is from before 0.5.0, when `heaping` turned round answers into ranges."


def save_comparison(table: pd.DataFrame, folder: Path) -> None:
    with folders.replacing(folder, "compare") as draft:
        write_table(draft / "comparison.csv", table)
        write_record(draft, "compare", {})


def folds_for(families_independent: list[bool], asked: int | None) -> int | None:
    """If one model can only be scored by refitting then all are, so that the scores compare."""
    return asked or (None if all(families_independent) else USUAL_FOLDS)


def score_fit(fit: Fit, folds: int | None, show: Show, by_folds: FoldScores | None = None) -> Scores:
    """`by_folds` holds K-fold scores that picked the model's terms anew in each fold."""
    optimistic = by_folds is None and fit.problem.picked
    if folds and by_folds is None:
        origin = fit.origin()
        [by_folds] = cross_validate(fit.problem, folds, show, lambda training, refit: [[refit(training, origin)]])
    return score(fit.problem, fit.draws, by_folds)._replace(optimistic=optimistic)


def _order_like(fit: Fit, first: Fit, names: tuple[str, str]) -> tuple[np.ndarray, ...]:
    """The rows and columns that put a fit's answers in the order of the first's."""
    own, other = fit.survey, first.survey
    if own.fingerprint() == other.fingerprint():
        return np.ix_(*map(np.arange, own.answers.low.shape))
    rows = pd.Index(own.row_names).get_indexer(pd.Index(other.row_names))
    columns = own.groups.index.get_indexer(other.groups.index)
    order = np.ix_(rows, columns)
    alike = own.answers.low.shape == other.answers.low.shape and min(rows.min(), columns.min()) >= 0
    if not (alike and all(np.array_equal(a[order], b) for a, b in zip(own.answers, other.answers, strict=True))):
        raise InputError(
            f"{names[0]} and {names[1]} were fitted to different answers, so their scores do not compare. Fit both "
            "with the same file, groups, filters and codes." + _WIDENED * (own.widened != other.widened)
        )
    return order


def compare_fits(fits: Mapping[str, Fit], folds: int | None, show: Show) -> pd.DataFrame:
    if not fits:
        raise InputError("Give at least one run to compare.")
    if folds is not None and not 2 <= folds <= 100:
        raise InputError(f"folds: {folds} is not between 2 and 100.")
    first_name, first = next(iter(fits.items()))
    orders = [_order_like(fit, first, (first_name, name)) for name, fit in fits.items()]
    folds = folds_for([fit.problem.spec.independent_cells for fit in fits.values()], folds)
    scores = {}
    for done, ((name, fit), order) in enumerate(zip(fits.items(), orders, strict=True)):
        show("Scoring", done, len(fits))
        own = score_fit(fit, folds, show)
        scores[name] = own._replace(pointwise=own.pointwise[order])
    table = comparison_table(scores, first.survey.answers.answered, [fit.converged for fit in fits.values()])
    return table.sort_values("rank", kind="stable", ignore_index=True)
