"""Given the groups the respondents are independent: propose for all at once, and accept one by one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model import likelihood
from jaxcount.model.arrays import Array, ByRespondent
from jaxcount.model.density import Model, inputs_of, log_prior_along, values_of
from jaxcount.model.likelihood import ByPattern, Inputs
from jaxcount.model.parts import RESPONDENT
from jaxcount.model.special import materialised
from jaxcount.model.terms.degrees import above_floor, with_floor
from jaxcount.model.values import Parameters
from jaxcount.sampling.blocks.base import Curvature, UnitBlock
from jaxcount.sampling.columns import INTERCEPT, Columns, Matrix
from jaxcount.sampling.metropolis import (
    Langevin,
    Noise,
    Proposal,
    StepRule,
    accepts,
    choose,
)
from jaxcount.sampling.state import State, state_at

Whitened = Float[Array, "width respondents"]  # the long axis is last, so that the arithmetic vectorises
_DRIFT, _WIDENING = 1.3, 1.35  # wide noise keeps single respondents from sticking in a long tail


class RespondentTuning(NamedTuple):
    information: Matrix
    proposal: Proposal


class RespondentInfo(NamedTuple):
    """Over accepted steps s, with changes y in the likelihood's gradient: −y s ≈ curvature × s s."""

    gradient_by_step: Matrix
    step_by_step: Matrix
    accepted: ByRespondent


@dataclass(frozen=True)
class Respondents(UnitBlock[None, RespondentTuning, RespondentInfo]):
    """Each has a vector: α, and whatever the terms declare by respondent, on a scale where its prior is about 1."""

    rule: StepRule = Langevin(_DRIFT)
    name = "respondents"
    axis = RESPONDENT

    def step(self, noise: Noise, state: State, model: Model, tuning: RespondentTuning) -> tuple[State, RespondentInfo]:
        columns, old = Columns(model, RESPONDENT), state.parameters
        prior_precision = jnp.where(np.arange(columns.width) == INTERCEPT, jnp.exp(-2 * old.log_sigma_degree), 1)
        precision = jnp.maximum(tuning.information + prior_precision, 0.3 * prior_precision)
        scale = jnp.where(columns.free, jax.lax.rsqrt(precision), 0)

        state, move = move_respondents(
            noise, state, model, tuning.proposal, lambda gradient: (scale * gradient).T, lambda step: scale * step.T
        )
        fall = jnp.where(move.accepted[:, None], move.fall - prior_precision * move.step, 0)
        return state, RespondentInfo(fall * move.step, move.step**2, move.accepted)

    def no_info(self, model: Model) -> RespondentInfo:
        zeros = jnp.zeros(Columns(model, RESPONDENT).shape, model.dtype)
        return RespondentInfo(zeros, zeros, zeros[:, 0])

    def adapt(self, learned: None, info: RespondentInfo, model: Model, curvature: Curvature) -> tuple[None, Curvature]:
        old = curvature.respondents
        is_degree = np.arange(old.shape[1]) == INTERCEPT
        prior_precision = np.where(is_degree, curvature.sigma_degree**-2, 1)
        # The old value counts as a short step, so that a respondent who hardly moved keeps it.
        anchor = 0.2 / (old + prior_precision)
        information = (info.gradient_by_step + anchor * old) / (info.step_by_step + anchor)
        # Near its bound, a degree is freer than its prior.
        least = np.where(is_degree & (model.table.floor is not None), -0.7 * prior_precision, 0)
        stuck = info.accepted[:, None] < 0.15
        information = np.where(stuck, 4 * old + 3 * prior_precision, np.maximum(information, least))
        return None, curvature._replace(respondents=information)

    def tuning(self, learned: None, model: Model, curvature: Curvature) -> RespondentTuning:
        return RespondentTuning(curvature.respondents, self.rule.proposal(np.array(self.rule.first_step), _WIDENING))


class Move(NamedTuple):
    step: Matrix  # 0 where it was rejected
    fall: Matrix  # of the gradient, from where each was to where it was proposed
    fall_by_cell: ByPattern | None  # and of the likelihood's in each log mean, if more than α moves
    accepted: ByRespondent
    onward: Whitened  # the momentum with which a further step could go on


def move_respondents(
    noise: Noise,
    state: State,
    model: Model,
    proposal: Proposal,
    whiten: Callable[[Matrix], Whitened],
    unwhiten: Callable[[Whitened], Matrix],
) -> tuple[State, Move]:
    """`whiten` takes gradients to where the curvature is about 1, and `unwhiten` brings steps back."""
    table, columns, old = model.table, Columns(model, RESPONDENT), state.parameters
    position = columns.join(old.replace(log_degree=above_floor(table, old.log_degree)))
    inputs, prior, gradient, by_cell = _evaluate(model, columns, position, state)
    normal = noise.normal.reshape(columns.width, -1)
    step = materialised(proposal.step(whiten(gradient), normal))
    offset = unwhiten(step)
    new_position = materialised(position + offset)
    tried = state_at(model, _parameters_at(model, columns, new_position, old))
    new_inputs, new_prior, new_gradient, new_by_cell = _evaluate(model, columns, new_position, tried)

    log_ratio = likelihood.change_by_respondent(table, inputs, new_inputs, state.cells, tried.cells, columns.width > 1)
    log_ratio += new_prior - prior
    pull = whiten(new_gradient)
    log_ratio += reduce(jnp.add, proposal.log_ratio(step, normal, pull))
    accepted = accepts(log_ratio, noise)

    kept = materialised(jnp.where(accepted[:, None], columns.join(tried.parameters), columns.join(old)))
    cells = tuple(
        choose(listed.take_respondents(accepted), after, before)
        for listed, after, before in zip(table.cells, tried.cells, state.cells, strict=True)
    )
    moved = jnp.where(accepted[:, None], offset, 0)
    fall_by_cell = None if by_cell is None or new_by_cell is None else by_cell - new_by_cell
    onward = jnp.where(accepted, proposal.onward(step, pull), -normal)
    move = Move(moved, gradient - new_gradient, fall_by_cell, accepted.astype(moved.dtype), onward)
    return State(old | columns.split(kept), cells), move


def _parameters_at(model: Model, columns: Columns, position: Matrix, rest: Parameters) -> Parameters:
    moved = rest | columns.split(position)
    return moved.replace(log_degree=with_floor(model.table, moved.log_degree))


def _evaluate(
    model: Model, columns: Columns, position: Matrix, state: State
) -> tuple[Inputs, ByRespondent, Matrix, ByPattern | None]:
    """The likelihood's inputs, each respondent's log prior, the log-density's gradient, and the cells' own."""

    def forward(position: Matrix) -> tuple[tuple[ByRespondent, ByPattern | None, ByRespondent], Inputs]:
        values = values_of(model, _parameters_at(model, columns, position, state.parameters))
        inputs, prior = inputs_of(model, values), log_prior_along(model, values, RESPONDENT)
        if model.table.floor is not None:  # the Jacobian
            prior += position[:, INTERCEPT] - values.log_degree
        return (inputs.log_degree, inputs.offset if columns.width > 1 else None, prior), inputs

    outputs, pull_back, inputs = jax.vjp(forward, position, has_aux=True)
    _, offset, prior = outputs
    by_degree = likelihood.degree_gradient(model.table, inputs, state.cells)
    by_offset = None if offset is None else likelihood.offset_gradient(model.table, inputs, state.cells)
    return inputs, prior, pull_back((by_degree, by_offset, jnp.ones_like(prior)))[0], by_offset
