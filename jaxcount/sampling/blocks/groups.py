"""Given the respondents the groups are independent: propose for all at once, and accept one by one.

The step is in log rate + shear × dispersion. Large answers pin that sum, and leave a narrow ridge that would be curved
in the dispersion's own coordinate. A shear keeps volumes, so it needs no Jacobian.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model import likelihood
from jaxcount.model.arrays import Array, ByGroup
from jaxcount.model.density import Model, inputs_of, log_prior_along, values_of
from jaxcount.model.likelihood import Inputs
from jaxcount.model.parts import GROUP
from jaxcount.model.special import materialised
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
    covariance_root,
    learned_precision,
    unwhiten,
    whiten,
)
from jaxcount.sampling.start import Start
from jaxcount.sampling.state import State, state_at

Squares = Float[Array, "groups width width"]
_DISPERSION = "raw_dispersion"
_WIDENING = 0.35  # shared among a group's coordinates; it keeps single groups from sticking in a long tail


class GroupSteps(NamedTuple):
    step: ByGroup
    shear: ByGroup  # how far the log rate falls for a unit of dispersion


class GroupTuning(NamedTuple):
    precision: Squares
    root: Squares  # of its inverse
    shear: ByGroup
    proposal: Proposal


class GroupInfo(NamedTuple):
    """Over accepted steps s, with changes y in the gradient: −y sᵀ ≈ curvature × s sᵀ."""

    gradient_by_step: Squares
    step_by_step: Squares
    dispersion_by_step: ByGroup  # its change, times the step in its coordinate
    accepted: ByGroup


@dataclass(frozen=True)
class Groups(UnitBlock[GroupSteps, GroupTuning, GroupInfo]):
    """Each has a vector: its log rate, its family's parameters, and whatever the terms declare by group."""

    rule: StepRule = Langevin()
    widening: float = _WIDENING
    name = "groups"
    axis = GROUP

    def step(self, noise: Noise, state: State, model: Model, tuning: GroupTuning) -> tuple[State, GroupInfo]:
        return move_groups(noise, state, model, tuning, self.root(state, model, tuning))[:2]

    def root(self, state: State, model: Model, tuning: GroupTuning) -> Squares:
        if (changing := changing_precision(model, state.parameters)) is None:
            return tuning.root
        precision = tuning.precision + changing[:, :, None] * jnp.eye(changing.shape[1])
        return covariance_root(precision, Columns(model, GROUP).free)

    def no_info(self, model: Model) -> GroupInfo:
        k, width = Columns(model, GROUP).shape
        squares, each = jnp.zeros((k, width, width), model.dtype), jnp.zeros(k, model.dtype)
        return GroupInfo(squares, squares, each, each)

    def init(self, model: Model, start: Start) -> GroupSteps:
        count = len(start.group_precision)
        return GroupSteps(np.full(count, self.rule.first_step), np.zeros(count))

    def adapt(
        self, learned: GroupSteps, info: GroupInfo, model: Model, curvature: Curvature
    ) -> tuple[GroupSteps, Curvature]:
        columns = Columns(model, GROUP)
        precision = learned_precision(
            curvature.groups, info.gradient_by_step, info.step_by_step, np.asarray(columns.free), learned.step
        )
        precision, shear = self.learn_shear(precision, learned.shear, info, columns)
        for parameter in model.spec.parameters:
            if parameter.rotates:
                precision = _alike_in_every_direction(precision, columns.slices[parameter.coordinate])
        return GroupSteps(self.rule.adapted(learned.step, info.accepted), shear), curvature._replace(groups=precision)

    def learn_shear(
        self, precision: np.ndarray, shear: ByGroup, info: GroupInfo, columns: Columns
    ) -> tuple[np.ndarray, ByGroup]:
        """Hand the link between rate and dispersion over from the precision, which is linear, to the shear."""
        if _DISPERSION not in columns.slices:
            return precision, shear
        column, moved = columns.slices[_DISPERSION].start, info.dispersion_by_step > 0
        derivative = np.where(moved, info.dispersion_by_step, 1) / np.where(
            moved, info.step_by_step[:, column, column], 1
        )
        link = moved * precision[:, INTERCEPT, column] / precision[:, INTERCEPT, INTERCEPT]
        back = np.tile(np.eye(columns.width), (columns.length, 1, 1))
        back[:, INTERCEPT, column] = -link
        return back.mT @ precision @ back, shear + link / derivative

    def tuning(self, learned: GroupSteps, model: Model, curvature: Curvature) -> GroupTuning:
        free = np.asarray(Columns(model, GROUP).free)
        widening = 1 + self.widening / np.maximum(free.sum(1, keepdims=True), 2)
        proposal = self.rule.proposal(learned.step[:, None], widening)
        return GroupTuning(curvature.groups, covariance_root(curvature.groups, free), learned.shear, proposal)


def _alike_in_every_direction(precision: np.ndarray, among: slice) -> np.ndarray:
    own = np.zeros(precision.shape[-1], bool)
    own[among] = True
    average = np.diagonal(precision, axis1=1, axis2=2)[:, own].mean(1)
    return np.where(own | own[:, None], average[:, None, None] * np.eye(len(own)), precision)


def changing_precision(model: Model, parameters: Parameters) -> Matrix | None:
    changing = {name: own for part in model.spec.parts for name, own in part.changing_precision(parameters).items()}
    return Columns(model, GROUP).join(changing) if changing else None


def move_groups(
    noise: Noise, state: State, model: Model, tuning: GroupTuning, root: Squares
) -> tuple[State, GroupInfo, Matrix]:
    """Also gives the momentum with which a further step could go on."""
    table, columns, old = model.table, Columns(model, GROUP), state.parameters
    position, normal = columns.join(old), jnp.where(columns.free, noise.normal, 0)
    inputs, prior, gradient = _evaluate(model, columns, state, tuning.shear)
    step = tuning.proposal.step(whiten(root, gradient), normal)
    offset = materialised(unwhiten(root, step))
    growth = values_of(model, old | columns.split(position + offset)).dispersion - inputs.own["dispersion"]
    new_position = materialised(
        position + offset - jnp.outer(tuning.shear * growth, np.arange(columns.width) == INTERCEPT)
    )
    tried = state_at(model, old | columns.split(new_position))
    new_inputs, new_prior, new_gradient = _evaluate(model, columns, tried, tuning.shear)

    log_ratio = likelihood.change_by_group(model.cell_family, table, inputs, new_inputs, state.cells, tried.cells)
    log_ratio += new_prior - prior
    log_ratio += tuning.proposal.log_ratio(step, normal, whiten(root, new_gradient)).sum(1)
    accepted = accepts(log_ratio, noise)

    kept = materialised(jnp.where(accepted[:, None], new_position, position))
    cells = tuple(
        choose(listed.take_groups(accepted), after, before)
        for listed, after, before in zip(table.cells, tried.cells, state.cells, strict=True)
    )
    moved, changing = jnp.where(accepted[:, None], offset, 0), changing_precision(model, old)
    fall = jnp.where(accepted[:, None], gradient - new_gradient - (0 if changing is None else changing * moved), 0)
    info = GroupInfo(
        fall[:, :, None] * moved[:, None, :],
        moved[:, :, None] * moved[:, None, :],
        jnp.where(accepted, growth * columns.split(offset).get(_DISPERSION, 0), 0),
        accepted.astype(moved.dtype),
    )
    onward = jnp.where(accepted[:, None], tuning.proposal.onward(step, whiten(root, new_gradient)), -normal)
    return State(old | columns.split(kept), cells), info, onward


def _evaluate(model: Model, columns: Columns, state: State, shear: ByGroup) -> tuple[Inputs, ByGroup, Matrix]:
    """The likelihood's inputs, each group's log prior, and the gradient of the log-density in the sheared block."""

    def forward(block: dict[str, Array]) -> tuple[Inputs, ByGroup]:
        values = values_of(model, state.parameters | block)
        return inputs_of(model, values), log_prior_along(model, values, GROUP)

    (inputs, prior), pull_back = jax.vjp(forward, {name: state.parameters[name] for name in columns.slices})
    by_input = likelihood.group_gradient(model.cell_family, model.table, inputs, state.cells)
    [gradient] = pull_back((by_input, jnp.ones_like(prior)))
    if _DISPERSION in gradient:
        transform = model.spec.parameter("dispersion").prior.transform
        gradient[_DISPERSION] -= (
            shear * gradient["log_rate"] * transform.derivative(model, state.parameters[_DISPERSION])
        )
    return inputs, prior, jnp.where(columns.free, columns.join(gradient), 0)
