"""Which groups are known by the same people."""

import numpy as np
import pandas as pd

from jaxcount.model.values import Draws
from jaxcount.survey.survey import Survey

_FAINT = 0.03  # about a typical correlation, once what all groups share is taken out


def correlation_table(survey: Survey, reported: Draws) -> pd.DataFrame | None:
    """Each pair in both orders, from pooled draws. A group that hardly anyone reports would show only the prior."""
    shown = survey.known_by_enough
    if "correlation" not in reported or shown.sum() < 2:
        return None
    first, second = np.nonzero(shown & shown[:, None] & ~np.eye(len(shown), dtype=bool))
    table = pd.DataFrame({"group": survey.groups.index[first], "other": survey.groups.index[second]})
    quantiles = np.quantile(reported.correlation[:, first, second], (0.5, 0.025, 0.975), axis=0)
    table[["correlation", "low", "high"]] = quantiles.T.astype(float)
    return table


def map_of_groups(correlation: np.ndarray) -> tuple[np.ndarray, float]:
    """Places in a plane, by classical scaling; and the share of the pattern that it shows, or NaN if there is none.

    A group's strongest correlation takes the place of its 1, or unrelated groups would be spread out to no purpose.
    """
    identity = np.eye(len(correlation))
    shared = np.where(identity, np.abs(correlation - identity).max(1), correlation)
    centring = identity - 1 / len(correlation)
    sizes, directions = np.linalg.eigh(centring @ shared @ centring)
    sizes, directions = np.maximum(sizes[::-1], 0), directions[:, ::-1][:, :2]
    signs = np.sign(directions[np.abs(directions).argmax(0), [0, 1]])  # so that like runs give like maps
    share = sizes[:2].sum() / sizes.sum() if sizes.mean() > _FAINT else np.nan
    return directions * signs * np.sqrt(sizes[:2]), float(share)
