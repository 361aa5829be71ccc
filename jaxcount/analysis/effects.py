"""Covariate effects that a reader can use: rate ratios in words, profiles, and mixing."""

import numpy as np
import pandas as pd

from jaxcount.analysis.reported import Renormaliser, batches
from jaxcount.sampling.recording import Draws
from jaxcount.survey.survey import Survey
from jaxcount.survey.terms import Design

_COLUMNS = ["kind", "group", "covariate", "effect", "effect_low", "effect_high"]
_QUANTILES = (0.5, 0.025, 0.975)


def effects_table(survey: Survey, design: Design, reported: Draws, measured_on: str = "") -> pd.DataFrame:
    """A row per effect: on the degree, and on each group's share of it."""
    rows = []
    if design.names:
        degree, group = (np.quantile(reported[name], _QUANTILES, axis=0) for name in ("degree_effect", "group_effect"))
        rows += [["degree", "", name, *degree[:, j]] for j, name in enumerate(design.names) if degree[:, j].any()]
        for k, own in enumerate(survey.groups.index):
            rows += [
                ["group", own, name, *group[:, k, j]] for j, name in enumerate(design.names) if group[:, k, j].any()
            ]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[3:], float))
    table[["rate_ratio", "rate_ratio_low", "rate_ratio_high"]] = np.exp(table[_COLUMNS[3:]].to_numpy())
    in_model = {("", name) for name, used in zip(design.names, design.degree_terms, strict=True) if used}
    if design.group_terms is not None:
        in_model |= {(survey.groups.index[k], design.names[j]) for k, j in np.argwhere(design.group_terms)}
    # An effect that is not in the model can still be reported: it is measured against the scaling groups.
    table["in_model"] = np.array([pair in in_model for pair in zip(table.group, table.covariate, strict=True)], bool)
    table["excludes_zero"] = (table.effect_low > 0) | (table.effect_high < 0)
    labels = survey.groups.label.to_dict()
    sentences = [_sentence(design, row, labels.get(row.group), measured_on) for row in table.itertuples()]
    table["in_words"] = pd.array(sentences, "str")
    return table


def _sentence(design: Design, row: pd.Series, group: str | None, measured_on: str) -> str:
    column = design.names.index(row.covariate)
    term, step, against = design.terms[column], 1.0, ""
    source = design.sources.get(term.removeprefix("C(").removesuffix(")") if term.startswith("C(") else term)
    if source is not None and row.covariate != source.name:
        level = row.covariate[len(str(source.name)) + 1 : -1]
        first = source.cat.categories[0] if source.dtype == "category" else f"{source.min():g}"
        who = f'Respondents whose {source.name} is "{level}" know'
        against = " as the average over its levels" if design.coding == "sum" else f' as those with "{first}"'
    elif source is not None and set(source.dropna()) == {0, 1}:
        who, against = f"Respondents whose {source.name} is 1 know", " as those with 0"
    else:
        step = 10 ** np.floor(np.log10(design.scale[column]))
        who = f"For each {step:,.10g} more of {row.covariate}, respondents know"
    ratio, low, high = (f"{np.exp(step * value):.3g}" for value in (row.effect, row.effect_low, row.effect_high))
    what = f"people{against}" if group is None else f'in "{group}"{against}, for the same network size'
    return f"{who} {ratio} times as many {what}{measured_on} (95%: {low} to {high})."


def predict(survey: Survey, renormaliser: Renormaliser, draws: Draws, x: np.ndarray) -> pd.DataFrame:
    """For each row of covariates, the mean degree and mean answers of such respondents, with 95% intervals."""
    tables, draws = [], {name: values[None] for name, values in draws.items()}
    for part in batches(len(x), draws["level"].size):
        log_mean = (draws["mu_degree"] + draws["sigma_degree"] ** 2 / 2)[..., None] + draws["degree_effect"] @ x[part].T
        level = draws["level"][:, :, None]
        if draws["group_effect"].size:
            level = level + x[part] @ draws["group_effect"].swapaxes(-1, -2)
        degree = log_mean + renormaliser.log_degree_offset(draws, x[part])
        values = np.exp(np.concatenate([degree[..., None], log_mean[..., None] + level], axis=-1))
        tables.append(np.quantile(values[0], _QUANTILES, axis=0).reshape(3, -1).T)
    table = pd.DataFrame(np.concatenate(tables), columns=["expected", "expected_low", "expected_high"])
    table.insert(0, "row", np.repeat(np.arange(len(x)), len(survey.groups) + 1))
    table.insert(1, "quantity", np.tile(["degree"] + ["count"] * len(survey.groups), len(x)))
    table.insert(2, "group", np.tile(["", *survey.groups.index], len(x)))
    return table


def mixing_table(survey: Survey, renormaliser: Renormaliser, draws: Draws) -> pd.DataFrame:
    """For each category of respondents, its share of the ties to each group, against its share of all ties."""
    design = renormaliser.design
    rows, back, _ = renormaliser.patterns
    categories = {
        name: values for name, values in design.sources.items() if values.dtype == "category" or values.nunique() == 2
    }
    tables = []
    for name, values in categories.items():
        codes, levels = pd.factorize(values, sort=True)
        slot = np.where(codes < 0, len(levels), codes) * len(rows) + back
        found = []
        for log_degree, level, effect in zip(draws["log_degree"], draws["level"], draws["group_effect"], strict=True):
            degree = np.bincount(slot, np.exp(log_degree), (len(levels) + 1) * len(rows)).reshape(-1, len(rows))
            ties = degree @ np.exp(level + rows[:, : effect.shape[1]] @ effect.T)
            network = ties[:, renormaliser.scaling.members].sum(1)
            found.append(
                [ties[:-1] / ties.sum(0), np.broadcast_to(network[:-1, None] / network.sum(), ties[:-1].shape)]
            )
        share, random = np.array(found).swapaxes(0, 1).reshape(2, len(found), -1)
        table = pd.MultiIndex.from_product(
            [[name], [str(level) for level in levels], survey.groups.index], names=["covariate", "level", "group"]
        ).to_frame(index=False)
        table["share"], table["random_share"] = np.median(share, 0), np.median(random, 0)
        table[["ratio", "ratio_low", "ratio_high"]] = np.quantile(share / random, _QUANTILES, axis=0).T
        tables.append(table)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
