"""How many latent factors `auto` takes: those that the groups plainly share, and one to spare.

Further ones gain little. They are spent on single groups' largest answers, and waver between groups, which mixes very
slowly. So count the eigenvalues of the residuals' correlations that noise would not reach, with outliers clipped.
"""

import numpy as np

from jaxcount.model.answers import Answers
from jaxcount.model.layout import evenly_spaced

_MOST_TAKEN, _GROUPS_PER_FACTOR = 5, 3  # a large survey shows ever more, each worth less than the last
_MOST_RESPONDENTS, _CLIP = 20_000, 3.0


def _residuals(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's, from degree × mean; and for each cell, the part of one that fitting its degree has taken out."""
    counts, answered = answers.rough_counts().astype(float), answers.answered
    counts = np.minimum(counts, np.maximum(np.quantile(counts, 0.99, axis=0, method="lower"), 1))
    degree, overdispersion = np.ones((len(counts), 1)), np.ones(counts.shape[1])
    for _ in range(5):
        mean = answered * (counts.sum(0) + 0.5) / ((answered * degree).sum(0) + 0.5)
        information = (mean / overdispersion).sum(1, keepdims=True) + 1  # under an exponential prior
        degree = ((counts / overdispersion).sum(1, keepdims=True) + 1) / information
        squares = np.where(answered, (counts - degree * mean) ** 2 / np.maximum(degree * mean, 1e-9), 0)
        overdispersion = np.maximum(squares.sum(0) / np.maximum(answered.sum(0), 1), 1)
    residual = np.sign(counts - degree * mean) * np.sqrt(squares / overdispersion)
    return residual, np.sqrt(mean / overdispersion / information)


def eigenvalues_over_noise(answers: Answers) -> np.ndarray:
    """From the largest, each over the edge of the Marchenko-Pastur law."""
    answers = answers.rows(evenly_spaced(len(answers.low), _MOST_RESPONDENTS))
    residual, taken = _residuals(answers)
    clipped = residual.clip(-_CLIP, _CLIP)
    clipped = answers.answered * (clipped - clipped.sum(0) / np.maximum(answers.answered.sum(0), 1))
    taken *= (clipped * residual).sum(0) / ((residual**2).sum(0) + 1e-9)
    products = clipped.T @ clipped + taken.T @ taken
    scale = (np.diag(products) + 1e-9) ** -0.5
    squares = (clipped * scale) ** 2 + (taken * scale) ** 2
    # The variance of a group's correlations with all the others, in sum. It is groups / respondents for normal answers.
    noise = (squares * (squares.sum(1, keepdims=True) - squares)).sum(0).mean()
    return np.linalg.eigvalsh(products * scale * scale[:, None])[::-1] / (1 + np.sqrt(noise)) ** 2


def most_factors(groups: int) -> int:
    return min(max(groups // _GROUPS_PER_FACTOR, 1), _MOST_TAKEN)


def count_factors(answers: Answers) -> int:
    """The spare one keeps the intervals honest when a factor is faint, or is hard to tell from the degree."""
    most = most_factors(answers.low.shape[1])
    return most if most == 1 else min(int((eigenvalues_over_noise(answers) > 1).sum()) + 1, most)
