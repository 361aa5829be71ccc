"""How far off a group's size may be because people over- or under-report the whole group.

It is learned from the known groups: each one's log error when it is estimated from the others.
"""

import numpy as np
from scipy.special import stdtrit

FEWEST_GROUPS, ERROR_DRAWS = 5, 20_000
# The rival descriptions of the errors. The plain t interval is the one with growth 0 and lean 1.
_GROWTHS = (0.0, 0.5, 1.0)  # how fast errors grow with overdispersion
_LEANS = (1 / 1.5, 1.0, 1.5)  # the size of over-reports is lean² times that of under-reports


def _exposure(overdispersion: np.ndarray) -> np.ndarray:
    """Ties to a name fall nearly at random (ω near 1), and are well recalled. Beyond ω = e, one group is like
    another."""
    return 0.25 + np.clip(np.log(overdispersion), 0, 1)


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

    steps = 400
    half = (
        stdtrit(m, 0.5 + (np.arange(steps) + 0.5) / (2 * steps))
        * scale
        * _exposure(np.array(target_overdispersion)) ** growth
    )
    values = np.concatenate([-half / lean, half * lean], axis=1).ravel()
    mass = np.repeat(np.concatenate([weight, weight * lean**2], axis=1) / (1 + lean**2), steps, axis=1).ravel()
    order = np.argsort(values)
    below = (np.cumsum(mass[order]) - mass[order] / 2) / mass.sum()
    return np.interp((np.arange(ERROR_DRAWS) + 0.5) / ERROR_DRAWS, below, values[order])


def interval_score(low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> float:
    """For 95% intervals on the log scale: the width, plus 40 times any miss. Lower is better."""
    miss = np.maximum(np.log(low / truth), 0) + np.maximum(np.log(truth / high), 0)
    return float(np.mean(np.log(high / low) + 40 * miss))
