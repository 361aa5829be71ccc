"""How far off a group's size may be because people over- or under-report the whole group.

It is learned from the known groups: each one's log error when it is estimated from the others.
"""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

FEWEST_GROUPS, ERROR_DRAWS = 5, 4000
_STEPS = 400  # quantiles of each half of a t distribution
# The rival descriptions of the errors. The plain t interval is the one with growth 0 and lean 1.
_GROWTHS = (0.0, 0.5, 1.0)  # how fast errors grow with overdispersion
_LEANS = (1.0, 1.5)  # the size of over-reports is lean² times that of under-reports


def _exposure(overdispersion: np.ndarray) -> np.ndarray:
    """Ties to a name fall nearly at random (ω near 1), and are well recalled. Beyond ω = e, one group is like
    another."""
    return 0.25 + np.clip(np.log(overdispersion), 0, 1)


@lru_cache(8)
def _half_t(freedom: int) -> np.ndarray:
    return stdtrit(freedom, 0.5 + (np.arange(_STEPS) + 0.5) / (2 * _STEPS))


def error_quantiles(
    errors: np.ndarray, overdispersion: np.ndarray, target_overdispersion: float, learned: bool
) -> np.ndarray:
    """Evenly spaced quantiles of a new group's log error.

    Each description is a two-piece normal whose scale is integrated out, which leaves a two-piece t. They are mixed by
    how well each explains the errors. None looks at a group's size, so nothing is shrunk towards the known sizes.
    """
    rivals = [(growth, lean) for growth in _GROWTHS for lean in _LEANS] if learned else [(0.0, 1.0)]
    growth, lean = (np.array(column)[:, None] for column in zip(*rivals, strict=True))
    m, exposure = len(errors), _exposure(overdispersion) ** growth
    scale = np.sqrt(np.mean((errors / exposure * lean ** -np.sign(errors)) ** 2, 1, keepdims=True) + 1e-12)
    log_evidence = -m * np.log(scale * (lean + 1 / lean)) - np.log(exposure).sum(1, keepdims=True)
    weight = np.exp(log_evidence - log_evidence.max())

    half = _half_t(m) * scale * _exposure(np.array(target_overdispersion)) ** growth
    values = np.concatenate([-half / lean, half * lean], axis=1).ravel()
    mass = np.repeat(np.concatenate([weight, weight * lean**2], axis=1) / (1 + lean**2), _STEPS, axis=1).ravel()
    order = np.argsort(values, kind="stable")
    below = (np.cumsum(mass[order]) - mass[order] / 2) / mass.sum()
    return np.interp((np.arange(ERROR_DRAWS) + 0.5) / ERROR_DRAWS, below, values[order])


def interval_score(low: np.ndarray, high: np.ndarray, truth: np.ndarray, level: float = 0.95) -> float:
    """On the log scale: the width, plus a multiple of any miss (40 at 95%). Lower is better."""
    miss = np.maximum(np.log(low / truth), 0) + np.maximum(np.log(truth / high), 0)
    return float(np.mean(np.log(high / low) + 2 / (1 - level) * miss))
