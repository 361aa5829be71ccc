"""The tree bootstrap of Baraff, McCormick and Raftery. Where nobody recruited anyone, it is the plain one."""

import numpy as np
import pandas as pd

from jaxcount.common.batches import batches

SEED = -1  # in place of a recruiter's row
_REPLICATES = 2000


def _recruits(recruiters: np.ndarray) -> dict[int, np.ndarray]:
    return pd.Series(recruiters).groupby(recruiters).indices


def recruitment_order(recruiters: np.ndarray) -> list[int]:
    """The members who descend from a seed, each after their recruiter."""
    recruits, order = _recruits(recruiters), [SEED]
    for member in order:
        order.extend(recruits.get(member, ()))
    return order[1:]


def bootstrap_totals(values: np.ndarray, recruiters: np.ndarray) -> np.ndarray:
    """Replicates × columns. The seeds are drawn with replacement, and then the recruits of each who is drawn."""
    generator, recruits = np.random.default_rng(0), _recruits(recruiters)
    totals = np.zeros((_REPLICATES, values.shape[1]))
    pending = [(SEED, np.ones(_REPLICATES, np.int64))]
    while pending:
        recruiter, times = pending.pop()
        own = recruits[recruiter]
        further = [place for place, member in enumerate(own) if member in recruits]
        kept = np.empty((_REPLICATES, len(further)), np.int64)
        for part in batches(_REPLICATES, len(own)):
            drawn = generator.multinomial(times[part] * len(own), np.full(len(own), 1 / len(own)))
            totals[part] += drawn @ values[own]
            kept[part] = drawn[:, further]
        pending += zip(own[further], kept.T, strict=True)
    return totals
