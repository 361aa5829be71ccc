"""The intervals to quote: sampling error, reporting error and bias factors together.

People over-report small groups and under-report large ones, and the known groups measure that only over their own
range of sizes. So each interval reaches both to what the answers say and to what that trend would make of them.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from jaxcount.analysis.design.sampling_error import SCORES
from jaxcount.analysis.sizes.bias import draw_bias, median_bias
from jaxcount.analysis.sizes.reporting_error import ERROR_DRAWS, FEWEST_GROUPS, error_quantiles
from jaxcount.config.schema import Bias

LIMITS = ("low", "high", "low_80", "high_80", "low_50", "high_50")
_LEVELS = np.array([0.025, 0.975, 0.1, 0.9, 0.25, 0.75])
_UPPER, _AT_95 = _LEVELS > 0.5, np.arange(len(_LEVELS)) < 2
_USUAL_FALL = 0.5  # of the log error, for each unit of log size, on real surveys
_LONGEST_SHIFT = 3  # on the log scale; no real survey shows that the trend goes on further
_ONSET = 0.25  # the log distance beyond the known sizes over which the trend sets in, so that no limit jumps
_FAR_OVERDISPERSION = 2  # times the scaling groups' largest

# A lattice pairs the evenly spaced quantiles of each error with the others', with less noise than a shuffle.
_SAMPLING_SCORES = ndtri((np.arange(ERROR_DRAWS) + 0.5) / ERROR_DRAWS)
_REPORTING_ORDER = np.argsort(np.arange(ERROR_DRAWS) * (np.sqrt(5) - 1) / 2 % 1)
_ASTRIDE = np.round(_LEVELS * ERROR_DRAWS).astype(int) - np.array([[1], [0]])  # the two draws that each level parts
_TREND_STRENGTH = 0.5 + np.arange(ERROR_DRAWS) * np.sqrt(2) % 1  # falls of 0.33 to 0.6, when the usual one is 0.5


def _reach(fall: float) -> float:
    """How much further out than its estimate a group lies, as a multiple of the estimate's own distance."""
    fall = float(np.clip(fall, 0, _USUAL_FALL))
    return fall / (1 - fall)


def _quantiles(draws: np.ndarray) -> np.ndarray:
    return np.sort(draws)[_ASTRIDE].sum(0) / 2


def _wider(limits: np.ndarray, others: np.ndarray | float) -> np.ndarray:
    return np.where(_UPPER, np.maximum(limits, others), np.minimum(limits, others))


class Intervals:
    """For one group, from the scaling groups' shares, held-out errors and overdispersions. It is not among them."""

    def __init__(
        self,
        shares: np.ndarray,
        errors: np.ndarray,
        overdispersion: np.ndarray,
        own_overdispersion: float,
        learned: bool,
        bias: Bias | None = None,
    ) -> None:
        self.shares, self.errors, self.learned = shares, errors, learned
        self.overdispersion, self.own_overdispersion = overdispersion, own_overdispersion
        self.bias = np.ones(1) if bias is None else draw_bias(bias, ERROR_DRAWS)
        self.usual_bias = median_bias(bias)

    def outside_sizes(self, prevalence: float) -> bool:
        return bool(len(self.shares) and (prevalence < self.shares.min() or prevalence > self.shares.max()))

    def outside_known(self, estimate: float, national: float) -> bool:
        bunched = self.own_overdispersion > _FAR_OVERDISPERSION * self.overdispersion.max(initial=1)
        return self.outside_sizes(estimate) or self.outside_sizes(national) or bool(len(self.shares) and bunched)

    @cached_property
    def _centre(self) -> float:
        """The log size at which the scale is right: the large groups weigh more in it."""
        return np.average(np.log(self.shares), weights=np.sqrt(self.shares))

    @cached_property
    def _fall(self) -> tuple[float, float]:
        """How fast the known groups' errors fall with their size, and the fastest that they leave open."""
        sizes, errors = np.log(self.shares) - np.log(self.shares).mean(), self.errors - self.errors.mean()
        spread = sizes @ sizes + 1e-9
        fall, freedom = -(sizes @ errors) / spread, len(sizes) - 2
        margin = stdtrit(freedom, 0.975) * np.sqrt(((errors + fall * sizes) ** 2).sum() / freedom / spread)
        return float(np.clip(fall, 0, 1)), fall + margin

    def _factors(self, errors: np.ndarray) -> np.ndarray:
        noise = error_quantiles(errors, self.overdispersion, self.own_overdispersion, self.learned)
        return np.exp(-noise[_REPORTING_ORDER]) / self.bias

    @cached_property
    def _plain(self) -> np.ndarray:
        return self._factors(self.errors)

    @cached_property
    def _about_trend(self) -> np.ndarray:
        return self._factors(self.errors + self._fall[0] * (np.log(self.shares) - self._centre))

    def limits(self, estimate: float, quantiles: np.ndarray, national: float) -> np.ndarray:
        """The `LIMITS` of a prevalence as reported, given the quantiles of its sampling error and the nation's."""
        if len(self.shares) < FEWEST_GROUPS or np.isnan(quantiles).any() or not np.isfinite(self.errors).all():
            return np.full(len(LIMITS), np.nan)
        draws = np.interp(_SAMPLING_SCORES, SCORES, quantiles)
        limits = self._with_errors(draws, national)
        if estimate != national and estimate > 0 and self.outside_sizes(estimate):
            limits = _wider(limits, self._with_errors(draws, estimate))
        return _wider(limits, _wider(_quantiles(draws), estimate) / self.usual_bias)

    def _with_errors(self, draws: np.ndarray, prevalence: float) -> np.ndarray:
        """The limits for a group that is reported to be this common."""
        limits = _quantiles(draws * self._plain)
        if not prevalence > 0:
            return limits
        size, within = np.log(prevalence), np.log(np.clip(prevalence, self.shares.min(), self.shares.max()))
        small = size < self._centre
        # How far each limit gives way to the trend. Small groups' over-reporting is the usual way to miss.
        part = np.where(_AT_95 & small & self.learned, 1, min(abs(size - within) / _ONSET, 1))
        if not part.any():
            return limits
        # Among the known sizes their own trend counts, and beyond them the usual one.
        shift = (within - self._centre) * _reach(self._fall[1]) + (size - within) * _reach(_USUAL_FALL)
        shift = np.clip(shift, -_LONGEST_SHIFT, _LONGEST_SHIFT)
        far = _quantiles(draws * self._about_trend * np.exp(shift * _TREND_STRENGTH))
        if self.learned and not small:
            # The small groups' over-reporting is no warning for a group larger than them all.
            least = (size - self._centre) * _reach(self._fall[0]) * _TREND_STRENGTH.min()
            far = np.where(_UPPER, far, np.minimum(_quantiles(draws * self._about_trend) * np.exp(least), far))
        else:
            far = np.where(small != _UPPER, _wider(limits, far), limits)
        return limits ** (1 - part) * far**part
