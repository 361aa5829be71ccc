"""Expected degrees and answers for rows of covariates."""

import numpy as np
import pandas as pd

from jaxcount.common.batches import batches
from jaxcount.model.predictor import expected_log_degree
from jaxcount.model.renormalise import log_ties_per_degree
from jaxcount.model.values import Draws
from jaxcount.problem.renormaliser import Renormaliser

QUANTILES = (0.5, 0.025, 0.975)


def log_means(renormaliser: Renormaliser, draws: Draws, x: np.ndarray, mixed: bool = False) -> np.ndarray:
    """Draws × rows × the log mean ties into the scaling groups, and then into each group.

    With `mixed` the rows have any traits too, and the groups' means follow them.
    """
    x = x.astype(draws.level.dtype)
    predictor = renormaliser.spec.unmixed
    log_degree = expected_log_degree(draws, x) + draws.sigma_degree[:, None] ** 2 / 2  # of the mean
    network = log_degree + log_ties_per_degree(renormaliser.scaling, predictor, draws, x)
    counts = log_degree[..., None] + (renormaliser.spec.averaged if mixed else predictor).log_mean(draws, x)
    return np.concatenate([network[..., None], counts], axis=-1)


def log_rates(renormaliser: Renormaliser, draws: Draws, x: np.ndarray) -> np.ndarray:
    """Like `log_means`, with each group's ties for the same network size. Only differences have meaning."""
    values = log_means(renormaliser, draws, x)
    values[..., 1:] -= values[..., :1]
    return values


def predict(groups: pd.Index, renormaliser: Renormaliser, draws: Draws, x: np.ndarray) -> pd.DataFrame:
    """For each row of covariates, the mean degree and mean answers of such respondents, with 95% intervals."""
    constant = renormaliser.constant(draws.at(None))[0]
    tables = [np.zeros((0, 3))]
    for part in batches(len(x), draws.level.size):
        values = log_means(renormaliser, draws, x[part], mixed=True)
        values[..., 0] += constant[:, None]
        tables.append(np.quantile(np.exp(values), QUANTILES, axis=0).reshape(3, -1).T)
    table = pd.DataFrame(np.concatenate(tables), columns=["expected", "expected_low", "expected_high"])
    table.insert(0, "row", np.repeat(np.arange(len(x)), len(groups) + 1))
    table.insert(1, "quantity", np.tile(["degree"] + ["count"] * len(groups), len(x)))
    table.insert(2, "group", np.tile(["", *groups], len(x)))
    return table
