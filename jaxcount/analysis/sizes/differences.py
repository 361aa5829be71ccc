"""Whether a group's prevalence differs between domains by more than sampling error."""

import numpy as np
from scipy.special import chdtrc

_CANDIDATES = 400


def p_value_of_equality(estimate: np.ndarray, low: np.ndarray, high: np.ndarray, asked: np.ndarray) -> float:
    """Cochran's Q, from estimates with their 95% sampling limits. A domain with no report has an estimate of 0.

    Counts are skewed, so it works on cube roots, and takes each error from the limit on the common value's side.
    Reporting error is left out, since the domains share it.
    """
    # A domain that is low by chance also shows too little spread, so its error is at least that of the pooled answers.
    per_respondent = ((asked * (high - low) / (2 * 1.96)) ** 2).sum() / asked.sum()
    pooled = np.sqrt(per_respondent / asked) / (3 * np.cbrt(max(np.average(estimate, weights=asked), 1e-30)) ** 2)
    estimate, low, high = np.cbrt([estimate, low, high])
    common = np.linspace(estimate.min(), estimate.max(), _CANDIDATES)[:, None]
    error = np.where(common > estimate, np.maximum((high - estimate) / 1.96, pooled), (estimate - low) / 1.96)
    q = (((common - estimate) / np.maximum(error, 1e-12)) ** 2).sum(1).min()
    return float(chdtrc(len(estimate) - 1, q))
