"""Bias factors. The answers say nothing about them, so their prior is their posterior."""

import numpy as np
from scipy.special import expit, logit

from jaxcount.config.schema import Bias, Factor


def draw_bias(bias: Bias, count: int, generator: np.random.Generator) -> np.ndarray:
    """Draws of transmission rate × degree ratio, by which a size is divided."""
    return _draw(bias.transmission_rate, True, count, generator) * _draw(bias.degree_ratio, False, count, generator)


def _draw(factor: Factor | None, is_share: bool, count: int, generator: np.random.Generator) -> np.ndarray:
    if factor is None:
        return np.ones(count)
    if factor.beta is not None:
        return generator.beta(*factor.beta, count)
    if factor.low is not None and factor.high is not None:
        ends = logit(np.minimum([factor.low, factor.high], 0.999)) if is_share else np.log([factor.low, factor.high])
        normal = generator.normal(ends.mean(), np.ptp(ends) / 3.92, count)
        return expit(normal) if is_share else np.exp(normal)
    assert factor.mean is not None
    if factor.sd is None:
        return np.full(count, factor.mean)
    if is_share:
        total = factor.mean * (1 - factor.mean) / factor.sd**2 - 1
        return generator.beta(factor.mean * total, (1 - factor.mean) * total, count)
    variance = np.log1p((factor.sd / factor.mean) ** 2)
    return generator.lognormal(np.log(factor.mean) - variance / 2, np.sqrt(variance), count)
