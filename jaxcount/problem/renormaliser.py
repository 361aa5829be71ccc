"""The quantities that users see, from raw draws, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxcount.common.batches import batches
from jaxcount.model.arrays import Array
from jaxcount.model.parts import GROUP, RESPONDENT, Axes
from jaxcount.model.renormalise import (
    Scaling,
    log_sum_exp,
    log_ties_per_degree,
    relative_shares,
    scale_constant,
    split_effects,
)
from jaxcount.model.spec import ModelSpec
from jaxcount.model.values import Draws
from jaxcount.runtime.devices import in_threads
from jaxcount.survey.design_matrix import DesignMatrix


@dataclass(frozen=True)
class Renormaliser:
    spec: ModelSpec
    design: DesignMatrix
    scaling: Scaling

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct rows of covariates, each respondent's row, and the share of respondents in each."""
        if not self.design.names:
            return self.design.x[:1], np.zeros(len(self.design.x), int), np.ones(1)
        rows, back, times = np.unique(self.design.x, axis=0, return_inverse=True, return_counts=True)
        return rows.astype(np.float32), back.ravel(), times / times.sum()

    def _by_draw(self, draws: Draws, each: int, work: Callable[[slice], Array]) -> np.ndarray:
        chains, length = draws.level.shape[:2]
        return np.concatenate(in_threads(work, batches(length, each * chains)), axis=1)

    def _log_ties(self, draws: Draws, x: np.ndarray, reduce: Callable[[Array], Array]) -> np.ndarray:
        def work(part: slice) -> Array:
            return reduce(log_ties_per_degree(self.scaling, predictor, draws.at(np.s_[:, part]), x))

        predictor = self.spec.unmixed
        each = predictor.log_mean(draws.at((0, 0)), x).size
        return self._by_draw(draws, each, work)

    def constant(self, draws: Draws) -> np.ndarray:
        """C."""
        if not self.scaling.relative:
            return np.asarray(
                scale_constant(self.scaling, relative_shares(self.scaling, draws.log_total.astype(float)))
            )
        rows, _, shares = self.patterns
        own = draws.log_degree_mean + draws.get("beyond_alpha_mean", 0)
        return -own - self._log_ties(draws, rows, lambda ties: (ties * shares).sum(-1))

    def log_degree_offset(self, draws: Draws, x: np.ndarray) -> np.ndarray:
        """log degree − α, for rows of covariates; a single column if it is the same for all."""
        offset = self._log_ties(draws, x, lambda ties: ties)
        return offset + self.constant(draws)[..., None].astype(offset.dtype)

    def respondent_offset(self, draws: Draws, respondents: np.ndarray) -> np.ndarray:
        """log degree − `log_degree`. Draws without scores already have those scores' part in it."""
        rows, back, _ = self.patterns
        used, back = np.unique(back[respondents], return_inverse=True)
        offset = self.log_degree_offset(draws, rows[used])
        offset = offset if offset.shape[-1] == 1 else offset[..., back]
        if "score" not in draws or not self.spec.factors_in_degree:
            return offset
        cells = len(respondents) * draws.level.shape[-1]
        return offset + self._by_draw(draws, cells, lambda part: self.spec.beyond_alpha(draws.at(np.s_[:, part])))

    def degree(self, draws: Draws, respondents: np.ndarray) -> np.ndarray:
        log_degree = draws.log_degree + self.respondent_offset(draws, respondents)
        return np.exp(log_degree, out=log_degree)

    def effects(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Degree and group effects, on the scale of the design's columns."""
        degree, group = draws.degree_effect, draws.group_effect
        if not group.size:
            return degree, np.zeros((*draws.level.shape, degree.shape[-1]), degree.dtype)
        moved = split_effects(self.scaling, degree, group)
        own = self.design.cell_columns
        return np.where(own, degree, moved[0]), np.where(own, group, moved[1])

    def group_quantities(self, draws: Draws) -> Draws:
        """Everything reported but the degrees."""
        dtype = draws.level.dtype
        prevalence = relative_shares(self.scaling, draws.log_total) * np.exp(-self.constant(draws))[..., None]
        reported = {"prevalence": prevalence, **self.spec.report(draws)}
        if self.design.names:
            degree, group = self.effects(draws)
            reported |= {"degree_effect": degree / self.design.scale, "group_effect": group / self.design.scale}
        return Draws({name: np.asarray(values, dtype) for name, values in reported.items()})

    @property
    def axes(self) -> dict[str, Axes]:
        """Of every quantity, raw or reported, after chain and draw."""
        own: dict[str, Axes] = {
            "degree": (RESPONDENT,),
            "prevalence": (GROUP,),
            "C": (),
            "C_alpha": (),
            "C_psi": (GROUP,),
        }
        return self.spec.kept | self.spec.reported | own

    def source_constants(self, draws: Draws) -> Draws:
        """Yau and Song's C_α and C_ψ, which make the mean of exp(C + effects · x) over respondents equal 1."""
        rows, _, shares = self.patterns
        degree, group = self.effects(draws)
        effects = np.concatenate([degree[:, :, None], group], axis=2).astype(rows.dtype)
        if self.design.group_terms is None:
            effects = effects[:, :, :1]
        log_shares = np.log(shares, dtype=rows.dtype)
        constants = self._by_draw(
            draws, effects.shape[2] * len(rows), lambda part: -log_sum_exp(effects[:, part] @ rows.T + log_shares)
        )
        by_group = constants[..., 1:] if constants.shape[2] > 1 else np.zeros_like(draws.level)
        return Draws(C_alpha=constants[..., 0], C_psi=by_group)
