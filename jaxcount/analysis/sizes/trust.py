"""Which groups a reader came for, and what their sizes lean on."""

import numpy as np
import pandas as pd

from jaxcount.survey.text import name_key

_LEANING = 0.75  # of a size, left without the three respondents who report most


def hidden_rows(groups: pd.DataFrame) -> pd.Series:
    """Those whose kind is `hidden`. If none is, those of unknown size that are not names or occupations."""
    unknown, kinds = groups.known_share.isna(), groups.kind.map(name_key).astype(str)
    marked = unknown & (kinds == "hidden")
    return marked if marked.any() else unknown & ~kinds.str.fullmatch(".*names?|occupations?")


def wanted_rows(groups: pd.DataFrame) -> pd.Series:
    """The hidden ones; or all, if none is."""
    hidden = hidden_rows(groups)
    return hidden if hidden.any() else ~hidden


def top_respondents_pull(groups: pd.DataFrame) -> pd.Series:
    """The factor on each size without those three. Older folders give it only through sizes."""
    return groups.get("top_respondents_pull", groups.size_without_top_respondents / groups["size"])


def leans_on_few(groups: pd.DataFrame) -> pd.Series:
    if "size_without_top_respondents" not in groups:
        return pd.Series(False, groups.index)
    return (top_respondents_pull(groups) < _LEANING) & groups.prevalence.notna() & ~groups.few_answers


def strongest_pulls(groups: pd.DataFrame, count: int) -> pd.DataFrame:
    """The scaling groups without which every size would change most."""
    return groups.loc[np.log(groups.scale_pull).abs().dropna().nlargest(count).index]
