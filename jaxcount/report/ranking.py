"""A comparison of models, and the selection study, in words."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxcount.analysis.checks.advice import Advice, convergence_advice
from jaxcount.analysis.comparison.criteria import within_error
from jaxcount.errors import counted, in_words

if TYPE_CHECKING:
    from jaxcount.analysis.results import StudyResults

MODELS = {
    "original": "no covariates",
    "full": "every candidate, for network size and for each group",
    "shrinkage": "every candidate, with weak effects on groups drawn towards zero",
    "preselected": "the terms picked by quick regressions before fitting",
    "post_from_full": "full, less the terms whose intervals include no effect",
    "post_from_preselected": "preselected, less the terms whose intervals include no effect",
}
ABOUT_DIC = (
    "The deviance information criterion (DIC), as Yau and Song tabulate it: misfit plus a penalty pD for complexity, "
    "less the lowest, with its Monte Carlo error. Lower is better. It is noisy, and it scores a model on the answers "
    "that fitted it and picked its terms, so it flatters picking. No ranking here uses it."
)


def _with_error(value: pd.Series, error: pd.Series) -> list[str]:
    return [f"{x:,.0f} ± {e:,.0f}" if math.isfinite(x) else "" for x, e in zip(value, error, strict=True)]


def ranking_table(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values("rank", kind="stable")
    behind = (0 - table.elpd_diff).mask(table.optimistic & ~table.optimistic.all())
    columns = {
        "Model": table.model + np.where(table.optimistic, " †", ""),
        "Rank": table["rank"].map(lambda rank: f"{rank:.0f}" if rank > 0 else "none"),
        "Score behind the first": _with_error(behind, table.elpd_diff_se),
    }
    if "terms" in table:
        columns["Terms"] = table.terms
    if not table.converged.all():
        columns["Converged"] = np.where(table.converged, "yes", "no")
    return pd.DataFrame(columns)


def dic_table(table: pd.DataFrame) -> pd.DataFrame:
    """With no rows if any model lacks one, since the best of the rest would pass for the best."""
    table = table.sort_values("dic")[: len(table) * table.dic.notna().all()]
    columns = {
        "Model": table.model,
        "Relative DIC": _with_error(table.dic_relative, table.dic_mcse),
        "With 2 pD": _with_error(table.dic_2pd_relative, table.dic_2pd_mcse),
    }
    return pd.DataFrame(columns)


def ranking_notes(table: pd.DataFrame) -> list[str]:
    ranked = table.sort_values("rank", kind="stable")
    notes = []
    if not table.optimistic.all():
        first, *close = ranked.model[within_error(ranked)]
        by_folds = table.elpd_method.iloc[0] == "k_fold"
        how = "answers that were kept out of the fit" if by_folds else "each answer, with that answer left out"
        notes.append(f"{first} has the highest score, which is the log probability of {how}. ± is a standard error.")
        if close:
            notes.append(f"Within two standard errors of it, and so no worse as far as can be told: {in_words(close)}.")
    if table.optimistic.any():
        notes.append(
            "† Not ranked: its terms were picked on the answers that would score it. `jaxcount select` ranks such "
            "models by repeating the picking in each fold, unless selection.folds is 0."
        )
    failed = table.get("unconverged_folds", pd.Series(0, table.index))
    if (uneven := ~table.reliable & table.converged).any():
        notes.append(f"Leave-one-out is unreliable for {in_words(table.model[uneven])}. Score by folds instead.")
    for row in table[~table.converged].itertuples():
        where = f" in {failed[row.Index]} of its {row.folds} folds" if failed[row.Index] else ""
        notes.append(f"{row.model} did not converge{where}, so do not rely on its score.")
    return notes


def choice_sentences(study: "StudyResults") -> list[str]:
    table = study.comparison
    why = (
        "it is the simplest of those within error of the first"
        if within_error(table).sum() > 1
        else "no other ranked model is within error of it"
    )
    sentences = [f"The best model is {study.best} ({MODELS[study.best]}): {why}."]
    if not study.converged:
        sentences.append("But not every fit and fold converged, so that choice may change.")
    if study.best == "original":
        return [*sentences, "The covariates do not clearly improve prediction, so no effect is claimed."]
    if study.best != study.effects_from:
        reason = (
            "A picked model's intervals are too narrow, so effects"
            if study.fits[study.best].problem.picked
            else "Effects"
        )
        sentences.append(f"{reason} are quoted from {study.effects_from}.")
    return sentences


def study_advice(study: "StudyResults") -> Advice:
    """For a study that did not converge. Its command starts from the full model's run."""
    full = study.fits["full"]
    finding = "Some of the study's fits or folds have not converged, so its choice and any number may change."
    return convergence_advice(full.problem, full.facts)._replace(finding=finding, command="select", leads=True)


def plain_finding(study: "StudyResults") -> str:
    """For the first page."""
    traits = in_words(study.fits["full"].problem.design.sources)
    if study.best == "original":
        return f"Knowing people's {traits} does not clearly help to predict their answers, so no difference is claimed."
    design = study.fits[study.effects_from].problem.design
    clear = study.effects[study.effects.clear]
    columns = (parts for name, parts in zip(design.names, design.parts, strict=True) if name in set(clear.covariate))
    if not (by := in_words(dict.fromkeys(part.factor.column for parts in columns for part in parts))):
        return "Respondents of different kinds give different answers, but no single difference can be shown clearly."
    return f"People's answers differ by {by}. The section on networks lists {counted(len(clear), 'clear difference')}."
