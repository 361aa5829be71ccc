"""The interval of a ratio of two estimates of one group, between waves or between areas.

A steady reporting error cancels in it. What is left is sampling error and drift: the part of the reporting error that
differs between the two, whose spread the known groups measure.
"""

import numpy as np
from scipy.special import ndtr

from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS

SPREADS = np.geomspace(0.004, 3, 48)  # the candidates for a standard deviation on the log scale
_USUAL_DRIFT = 0.3  # the scale of its half-Cauchy prior
_REACHES = np.geomspace(0.004, 10, 200)
_HELD = ndtr(_REACHES[:, None] / SPREADS)


def sampling_limits(top: np.ndarray, bottom: np.ndarray, correlation: np.ndarray | float = 0) -> np.ndarray:
    """The last axis of each holds an estimate and its 95% limits, and so does the result's.

    It recovers each variance from the limit on the side that matters (Donner and Zou), so the skew of a rare group's
    count carries over. An estimate of 0 leaves the ratio's limit on one side.
    """

    def lower(over: np.ndarray, under: np.ndarray) -> np.ndarray:
        down, up = np.maximum(over[..., 0] - over[..., 1], 0), np.maximum(under[..., 2] - under[..., 0], 0)
        middle = over[..., 0] * under[..., 0] - correlation * down * up
        constant, square = over[..., 0] ** 2 - down**2, under[..., 0] ** 2 - up**2
        root = middle + np.sqrt(np.maximum(middle**2 - constant * square, 0))
        return np.where((over[..., 0] == 0) & (under[..., 2] > 0), 0, constant / root)

    ratio = top[..., 0] / bottom[..., 0]
    return np.stack([ratio, lower(top, bottom), 1 / lower(bottom, top)], -1)


def posterior(log_likelihood: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """On the `SPREADS`, which are evenly spaced in their logarithm."""
    weights = log_likelihood + log_prior + np.log(SPREADS)
    weights = np.exp(weights - weights.max())
    return weights / weights.sum()


def drift_posterior(log_likelihood: np.ndarray) -> np.ndarray:
    """From known groups × `SPREADS`. NaN if they are too few."""
    if len(log_likelihood) < FEWEST_GROUPS:
        return np.full(len(SPREADS), np.nan)
    return posterior(log_likelihood.sum(0), -np.log1p((SPREADS / _USUAL_DRIFT) ** 2))


def error_likelihood(errors: np.ndarray, variances: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Of held-out log errors with these sampling variances, each with `exposure` times the variance of the drift."""
    variance = variances[:, None] + exposure[:, None] * SPREADS**2
    return -(np.log(variance) + errors[:, None] ** 2 / variance) / 2


def drift_reach(drift: np.ndarray) -> float:
    """How far a new group's log ratio drifts, 19 times in 20."""
    return float(np.interp(0.975, _HELD @ drift, _REACHES)) if drift.sum() > 0 else np.nan


def with_drift(limits: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    """An estimate and its limits, on the last axis, with the drift's reach added in squares on the log scale."""
    estimate, ends, sides = limits[..., :1], limits[..., 1:], np.array([-1, 1])
    reach = np.asarray(reach)[..., None]
    wider = estimate * np.exp(sides * np.hypot(np.log(ends / estimate), reach))
    lopsided = (estimate == 0) | np.isinf(estimate)
    return np.concatenate([estimate, np.where(lopsided, ends * np.exp(sides * reach), wider)], -1)


def ratio_columns(full: np.ndarray, sampling: np.ndarray, prefix: str) -> dict[str, np.ndarray]:
    """With none reported on one side there is no ratio, and a limit that would be infinite is empty."""
    ratio = np.where(full[..., 0] > 0, full[..., 0], np.nan)
    columns = [ratio, full[..., 1], full[..., 2], sampling[..., 1], sampling[..., 2]]
    names = ["ratio", "ratio_low", "ratio_high", f"{prefix}_low", f"{prefix}_high"]
    return {name: np.where(np.isinf(own), np.nan, own).ravel() for name, own in zip(names, columns, strict=True)}
