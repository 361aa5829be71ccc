"""From draws of the groups' tie shares to prevalences, with intervals that carry reporting error."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxcount.analysis.bias import draw_bias
from jaxcount.analysis.reporting_error import ERROR_DRAWS, FEWEST_GROUPS, error_quantiles
from jaxcount.analysis.scaling import Scale
from jaxcount.config.schema import Bias, EstimatesConfig
from jaxcount.errors import InputError
from jaxcount.model.renormalise import scale_constant
from jaxcount.survey.groups import group_position

_ENDS = (0.025, 0.975)


@dataclass(frozen=True)
class Shares:
    """Draws × groups of the ties into each group, on any scale, and the means to turn them into prevalences."""

    draws: np.ndarray
    scale: Scale
    correlation: np.ndarray | None = None  # draws × groups × groups, for the rules that use it
    anchored: bool = False  # the draws are prevalences already, each known group's from a fit without its size

    def _known_draws(self, scale: Scale) -> np.ndarray:
        """Known shares, varied by their own uncertainty if they have one."""
        spread = (scale.groups.size_sd / scale.groups.known_size).fillna(0).to_numpy(float)
        if not spread.any():
            return scale.known[None, :]
        return scale.known * np.exp(
            np.sqrt(np.log1p(spread**2)) * np.random.default_rng(0).standard_normal(self.draws.shape)
        )

    def scale_for(self, group: int) -> Scale:
        return self.scale if np.isnan(self.scale.known[group]) else self.scale.withholding(group)

    def prevalence(self, group: int) -> np.ndarray:
        """Draws of one group's prevalence, with its own known size held out."""
        scale = self.scale_for(group)
        if self.anchored:
            return self.draws[:, group]
        if scale.relative or not scale.members.any():
            return np.full(len(self.draws), np.nan)
        known = self._known_draws(scale)
        if self.correlation is not None:
            mixture = _by_correlation(scale, self.correlation[:, group], scale.members, known)
            return self.draws[:, group] / (mixture * self.draws).sum(1)
        rule = scale.scaling(known=known)
        return self.draws[:, group] * np.exp(-np.log((rule.mixtures * self.draws[:, None]).sum(2)) @ rule.powers)

    def errors(self, scale: Scale, typical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scaling groups, and each one's log error when the others set the scale."""
        members = np.flatnonzero(scale.members)
        if self.anchored:
            return members, np.log(typical / scale.known)[members]
        others = scale.members & (np.arange(len(typical)) != members[:, None])
        if self.correlation is not None:
            constant = np.log(
                _by_correlation(scale, self.correlation[:, members].mean(0), others, scale.known) @ typical
            )
        else:
            constant = scale_constant(scale.scaling(others), typical)
        return members, np.log(typical / scale.known)[members] - constant

    def typical(self) -> np.ndarray:
        return np.median(self.draws if self.anchored else self.draws / self.draws.sum(1, keepdims=True), axis=0)

    def pull(self) -> np.ndarray:
        """The factor by which every size would change if a scaling group were left out."""
        pull, typical = np.full(self.draws.shape[1], np.nan), self.typical()
        if self.scale.members.sum() > 1 and not (self.scale.relative or self.anchored):
            members, errors = self.errors(self.scale, typical)
            whole = np.log(typical / self.scale.known)[members] - scale_constant(self.scale.scaling(), typical)
            pull[members] = np.exp(errors - whole) if self.correlation is None else np.nan
        return pull


def _by_correlation(scale: Scale, correlation: np.ndarray, members: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Weights on the shares that lean on the groups most like the target; equal ones if none is like it."""
    likeness = np.maximum(correlation, 0) ** (2 if scale.rule == "correlation_squared" else 1) * members
    likeness = np.where(likeness.any(-1, keepdims=True), likeness, members)
    return likeness / likeness.sum(-1, keepdims=True) / np.where(members, known, 1)


def bias_by_group(groups: pd.DataFrame, config: EstimatesConfig) -> dict[int, Bias]:
    found = {group_position(groups.index, name, "estimates.bias"): bias for name, bias in config.bias.items()}
    if known := [groups.index[group] for group in found if not np.isnan(groups.known_share.iloc[group])]:
        raise InputError(f'estimates.bias: "{known[0]}" has a known size. Bias factors are for hidden groups.')
    return found


def prevalence_table(
    shares: Shares, overdispersion: np.ndarray, config: EstimatesConfig, instead: dict[int, np.ndarray] | None = None
) -> list[list[float]]:
    """Each group's `intervals`. `instead` holds prevalence draws that were made another way."""
    typical, biases = shares.typical(), bias_by_group(shares.scale.groups, config)
    rows = []
    for group in range(len(typical)):
        draws = (instead or {}).get(group)
        draws = shares.prevalence(group) if draws is None else draws
        noise = None
        if (scale := shares.scale_for(group)).members.sum() >= FEWEST_GROUPS and not scale.relative:
            members, errors = shares.errors(scale, typical)
            learned = config.reporting_error == "learned"
            noise = error_quantiles(errors, overdispersion[members], overdispersion[group], learned)
        rows.append(intervals(float(np.median(draws)), draws, noise, biases.get(group)))
    return rows


def intervals(estimate: float, draws: np.ndarray, noise: np.ndarray | None, bias: Bias | None) -> list[float]:
    """A prevalence; its interval, with reporting error and bias factors; and its sampling interval."""
    generator = np.random.default_rng(0)  # the same for every group, so that none affects another
    factor = np.ones(1) if bias is None else draw_bias(bias, ERROR_DRAWS, generator)
    ends = np.full(2, np.nan)
    if noise is not None:
        ends = np.quantile(np.resize(draws, ERROR_DRAWS) * np.exp(-generator.permutation(noise)) / factor, _ENDS)
    middle = np.median(factor)
    return [estimate / middle, *ends, *np.quantile(draws, _ENDS) / middle]


def with_sizes(
    rows: list[list[float]] | np.ndarray, population: float | None, denominators: np.ndarray
) -> pd.DataFrame:
    """Sizes beside the prevalences. A group with a denominator of its own has its prevalence against that."""
    names = ["prevalence", "prevalence_low", "prevalence_high", "prevalence_sampling_low", "prevalence_sampling_high"]
    prevalence = pd.DataFrame(np.minimum(rows, 1), columns=names)
    sizes = prevalence * (population or np.nan)
    sizes.columns = pd.Index(["size", "size_low", "size_high", "sampling_low", "sampling_high"])
    own = ~np.isnan(denominators)
    prevalence = prevalence.mul(np.where(own, (population or np.nan) / denominators, 1), axis=0)
    return pd.concat([sizes, prevalence], axis=1).assign(denominator=np.where(own, denominators, population or np.nan))


def by_group(groups: pd.Index, values: dict[str, float], wanted_for: str) -> np.ndarray:
    result = np.full(len(groups), np.nan)
    for name, value in values.items():
        result[group_position(groups, name, wanted_for)] = value
    return result
