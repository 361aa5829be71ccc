"""Rank-normalised R-hat and effective sample sizes (Vehtari and others, 2021), for thousands of quantities at once."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from jaxcount.model.arrays import Array
from jaxcount.model.layout import rounded_up
from jaxcount.runtime.devices import in_threads
from jaxcount.runtime.programs import call

MOST_RHAT, LEAST_ESS = 1.01, 400
_FEW_LAGS = 24
_CPU_BATCH, _GPU_BATCH = 125_000, 40_000_000  # draws at a time: within a core's cache, and within a card's memory


class Summary(NamedTuple):
    """A value per quantity. The diagnostics are NaN for one that the model holds fixed."""

    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray

    def draws_needed(self) -> np.ndarray:
        """Roughly how many times more draws each quantity needs; at most 1 if it has converged."""
        needs = (self.rhat - 1) / (MOST_RHAT - 1), LEAST_ESS / self.ess_bulk, LEAST_ESS / self.ess_tail
        return np.nan_to_num(np.maximum.reduce(needs), posinf=1e9)


def summarise(draws: np.ndarray, on_gpu: bool = False) -> Summary:
    """For draws of shape chains × draws × quantities."""
    chains, length, count = draws.shape
    half = length // 2
    if length % 2:
        draws = np.delete(draws, half, axis=1)
    total = 2 * chains * half
    flat = draws.reshape(total, count)
    scores = scipy.special.ndtri((np.arange(1, total + 1) - 3 / 8) / (total + 1 / 4)).astype(np.float32)
    if on_gpu and flat.size > _GPU_BATCH / 4:
        width = min(max(_GPU_BATCH // total, 1), count)
        starts = [min(start, count - width) for start in range(0, count, width)]
        parts = [call(_summarise, (half,), flat[:, start : start + width], scores) for start in starts]
    else:
        width = max(_CPU_BATCH // total, 16)
        starts = list(range(0, count, width))
        parts = in_threads(lambda start: _summarise(half, flat[:, start : start + width], scores), starts)
    result = np.empty((len(Summary._fields), count))
    for start, part in zip(starts, parts, strict=True):
        result[:, start : start + width] = part
    return Summary(*result)


def monte_carlo_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far two runs' means and spreads of each quantity differ, in Monte Carlo errors. Fixed ones are left out."""
    pair = [draws.reshape(*draws.shape[:2], -1).astype(float) for draws in (first, second)]
    if min(draws.min() for draws in pair) > 0:
        pair = [np.log(draws) for draws in pair]
    pair = [draws[..., pair[0].std((0, 1)) > 1e-4] for draws in pair]
    gaps = []
    for series in (pair, [np.abs(draws - pair[0].mean((0, 1))) for draws in pair]):
        error = np.sqrt(sum(draws.var((0, 1)) / summarise(draws).ess_bulk for draws in series))
        gaps.append((series[0].mean((0, 1)) - series[1].mean((0, 1))) / error)
    return np.concatenate(gaps)


def _summarise(half: int, draws: Array, scores: Array) -> Array:
    xp = draws.__array_namespace__()
    draws = draws.T.copy()
    total = draws.shape[1]
    order = xp.argsort(draws, axis=1)
    ends = (0, 0.025, 0.05, 0.5, 0.95, 0.975, 1)
    places = np.array(ends) * (total - 1)
    rising = xp.sort(draws, axis=1)
    below, above = (rising[:, at(places).astype(int)] for at in (np.floor, np.ceil))
    with np.errstate(all="ignore"):
        least, low, lower, median, upper, high, most = (below + (above - below) * (places % 1).astype(draws.dtype)).T
        bulk = _scored(order, scores).reshape(len(draws), -1, half)
        # Distances from the median are two sorted runs, which a stable sort only has to merge.
        folded_scores = _scored(xp.argsort(abs(rising - median[:, None]), axis=1, stable=True), scores)
        folded = _scored(order, folded_scores).reshape(bulk.shape)
        tails = (_ess((draws <= edge[:, None]).astype(np.float32).reshape(bulk.shape)) for edge in (lower, upper))
        found = xp.stack([xp.maximum(_rhat(bulk), _rhat(folded)), _ess(bulk), xp.minimum(*tails)])
        # Chains start apart, so only the model can make them all agree. A chain that is stuck must fail.
        fixed = (most - least <= 1e-5 * abs(median)) & ((bulk.shape[1] > 2) | (median == xp.round(median)))
        broken = xp.isnan(found).any(0) | ~xp.isfinite(most - least)
    found = xp.where(fixed, xp.nan, xp.where(broken, xp.asarray([[xp.inf], [1], [1]]), found))
    return xp.concatenate([found, xp.stack([low, median, high])])


def _scored(order: Array, scores: Array) -> Array:
    """Each draw's score, given the scores in order of rank."""
    scores = order.__array_namespace__().broadcast_to(scores, order.shape)
    if isinstance(order, jax.Array):
        return jnp.take_along_axis(scores, jnp.argsort(order, axis=1), axis=1)
    result = np.empty(order.shape, scores.dtype)
    for row, places, own in zip(result, order, scores, strict=True):
        row[places] = own
    return result


def _rhat(halves: Array) -> Array:
    length, means = halves.shape[2], halves.mean(2)
    within = ((halves * halves).mean(2) - means**2).mean(1) * length / (length - 1)
    return ((length - 1) / length + means.var(1, ddof=1) / within) ** 0.5


def _ess(halves: Array) -> Array:
    means, length = halves.mean(2), halves.shape[2]
    centred = halves - means[..., None]
    if isinstance(halves, jax.Array) or length < 2 * _FEW_LAGS:
        return _geyer(_every_lag(centred), means, length)[0]
    # Most quantities need only a few lags, which cost a tenth of a Fourier transform.
    few = [np.vecdot(centred[..., lag:], centred[..., : length - lag]).mean(1) for lag in range(_FEW_LAGS)]
    ess, cut_short = _geyer(np.stack(few, 1), means, length)
    if cut_short.any():
        ess[cut_short] = _geyer(_every_lag(centred[cut_short]), means[cut_short], length)[0]
    return ess


def _every_lag(centred: Array) -> Array:
    """Sums of products at each lag, as means over the chains."""
    fft, length = jnp.fft if isinstance(centred, jax.Array) else np.fft, centred.shape[2]
    size = rounded_up(2 * length, 4, 1)  # few prime factors
    spectrum = fft.rfft(centred, size)
    return fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1), size)[:, : 2 * max((length - 3) // 2, 0) + 2]


def _geyer(products: Array, means: Array, length: int) -> tuple[Array, Array]:
    """The ESS by Geyer's initial monotone sequence, and whether the lags ran out before it ended."""
    xp, last_pair, draws = products.__array_namespace__(), products.shape[1] // 2 - 1, means.shape[1] * length
    covariance = products / length
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + means.var(1, ddof=1)[:, None])
    even = xp.where(xp.arange(last_pair + 1) == 0, 1, correlation[:, ::2])
    pairs = xp.where(xp.arange(last_pair + 1) < last_pair, even + correlation[:, 1::2], 0)
    falling = jax.lax.cummin(pairs, 1) if isinstance(pairs, jax.Array) else np.minimum.accumulate(pairs, 1)
    used = (falling > 0).sum(1, keepdims=True)
    time = 2 * xp.maximum(falling, 0).sum(1) - 1 + xp.maximum(xp.take_along_axis(even, used, axis=1)[:, 0], 0)
    return draws / xp.maximum(time, 1 / math.log10(draws)), used[:, 0] == last_pair
