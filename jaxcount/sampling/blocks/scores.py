"""The respondents' step under latent factors, with a full matrix of curvature for each respondent.

Warm-up learns each cell's curvature in its own log mean, which no rotation of the factors changes. Every step builds
the matrices from those and from the loadings, which it does not move.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model.arrays import Array, ByRespondent, matmul
from jaxcount.model.density import Model
from jaxcount.model.parts import GROUP, RESPONDENT
from jaxcount.model.special import materialised
from jaxcount.sampling.blocks.base import Curvature, UnitBlock
from jaxcount.sampling.blocks.respondents import Whitened, move_respondents
from jaxcount.sampling.columns import INTERCEPT, Columns, Matrix
from jaxcount.sampling.metropolis import Langevin, Noise, Proposal
from jaxcount.sampling.start import Start
from jaxcount.sampling.state import State

ByCell = Float[Array, "respondents groups"]
Squares = Float[Array, "width width respondents"]
_ANCHOR = 0.02  # the old curvature counts as a step with this square


class ScoreSteps(NamedTuple):
    curvature: ByCell
    step: ByRespondent


class ScoreTuning(NamedTuple):
    curvature: ByCell
    proposal: Proposal


class ScoreInfo(NamedTuple):
    """Over accepted steps s in a cell's log mean, with changes y in its gradient: −y s ≈ curvature × s s."""

    gradient_by_step: ByCell
    step_by_step: ByCell
    accepted: ByRespondent


@dataclass(frozen=True)
class Scores(UnitBlock[ScoreSteps, ScoreTuning, ScoreInfo]):
    rule: Langevin
    name = "scores"
    axis = RESPONDENT

    def move(self, noise: Noise, state: State, model: Model, tuning: ScoreTuning) -> tuple[State, ScoreInfo, Whitened]:
        """Also gives the momentum with which a further step could go on."""
        old, columns = state.parameters, Columns(model, RESPONDENT)
        slopes = jnp.column_stack([jnp.full_like(old.log_rate, model.spec.degrees.vary), old.loading])
        products = (slopes[:, :, None] * slopes[:, None, :]).reshape(len(slopes), -1)
        prior_precision = jnp.where(np.arange(columns.width) == INTERCEPT, jnp.exp(-2 * old.log_sigma_degree), 1)
        precision = matmul(materialised(products.T), materialised(tuning.curvature.T)).reshape(
            columns.width, columns.width, -1
        )
        root = _inverse_cholesky(precision + jnp.diag(prior_precision)[:, :, None], columns.free.T)

        def whiten(gradient: Matrix) -> Whitened:
            return _times(root, materialised(gradient.T))

        def unwhiten(step: Whitened) -> Matrix:
            return _times(root.swapaxes(0, 1), step).T

        state, move = move_respondents(noise, state, model, tuning.proposal, whiten, unwhiten)
        moved = matmul(move.step, slopes.T)
        assert move.fall_by_cell is not None
        info = ScoreInfo(jnp.where(moved == 0, 0, move.fall_by_cell * moved), moved**2, move.accepted)
        return state, info, move.onward

    def no_info(self, model: Model) -> ScoreInfo:
        zeros = jnp.zeros(model.shape((RESPONDENT, GROUP)), model.dtype)
        return ScoreInfo(zeros, zeros, zeros[:, 0])

    def init(self, model: Model, start: Start) -> ScoreSteps:
        counts = np.asarray(model.table.rough_counts, float)
        return ScoreSteps(
            (0.5 * counts + 0.2) * model.real((RESPONDENT, GROUP)), np.full(len(counts), self.rule.first_step)
        )

    def adapt(
        self, learned: ScoreSteps, info: ScoreInfo, model: Model, curvature: Curvature
    ) -> tuple[ScoreSteps, Curvature]:
        by_cell = np.maximum((info.gradient_by_step + _ANCHOR * learned.curvature) / (info.step_by_step + _ANCHOR), 0)
        by_respondent = curvature.respondents.copy()
        by_respondent[:, INTERCEPT] = by_cell.sum(1)
        steps = ScoreSteps(by_cell, self.rule.adapted(learned.step, info.accepted))
        return steps, curvature._replace(respondents=by_respondent)

    def tuning(self, learned: ScoreSteps, model: Model, curvature: Curvature) -> ScoreTuning:
        return ScoreTuning(learned.curvature, self.rule.proposal(learned.step))


def _inverse_cholesky(precision: Squares, free: Array) -> Squares:
    """L⁻¹, by elimination, with zeros for what is not free. The library would call LAPACK for each respondent."""
    width = len(precision)
    left = jnp.concatenate([precision, jnp.eye(width, dtype=precision.dtype)[:, :, None] * free], axis=1)
    rows = []
    for done in range(width):
        row = materialised(left[0] * jax.lax.rsqrt(left[0, 0]))
        left = left[1:, 1:] - row[1 : width - done, None] * row[None, 1:]
        rows.append(row[-width:])
    return materialised(jnp.stack(rows))


def _times(matrices: Squares, vectors: Whitened) -> Whitened:
    return materialised(reduce(jnp.add, [matrices[:, place] * entries for place, entries in enumerate(vectors)]))
