"""The few numbers on which every answer depends, such as the chances of rounding: Langevin steps for them all."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model import likelihood
from jaxcount.model.arrays import Array, Mask, Scalar, matmul
from jaxcount.model.density import Model, inputs_of, log_prior_change, values_of
from jaxcount.model.likelihood import Evaluated, Inputs
from jaxcount.model.values import Parameters
from jaxcount.sampling.blocks.base import Block, Curvature
from jaxcount.sampling.metropolis import (
    Langevin,
    Noise,
    NoiseShape,
    accepts,
    choose,
    covariance_root,
    learned_precision,
    unwhiten,
    whiten,
)
from jaxcount.sampling.start import Start
from jaxcount.sampling.state import State, inputs_at

Vector = Float[Array, "shared"]
Square = Float[Array, "shared shared"]
_RULE = Langevin(acceptance=0.7)
_SHORT = 0.3  # this share of steps are this much shorter, since long ones are all rejected in a long tail


class SharedSteps(NamedTuple):
    precision: Square
    step: Scalar


class SharedTuning(NamedTuple):
    root: Square  # of the inverse of the precision
    step: Scalar


class SharedInfo(NamedTuple):
    """Over accepted steps s, with changes y in the gradient: −y sᵀ ≈ curvature × s sᵀ."""

    gradient_by_step: Square
    step_by_step: Square
    accepted: Scalar


class _Visit(NamedTuple):
    offset: Vector
    state: State
    inputs: Inputs
    prior_change: Scalar
    gradient: Vector  # of the whole log-density


@dataclass(frozen=True)
class Shared(Block[SharedSteps, SharedTuning, SharedInfo]):
    steps: int = 1
    name = "shared"

    @property
    def extra_warmup(self) -> int:
        return 100 // self.steps

    def moves(self, model: Model) -> set[str]:
        return {parameter.name for parameter in model.spec.shared}

    def noise_shape(self, model: Model) -> NoiseShape:
        """A row for each turn. The first uniform value decides, and the second picks the length of the step."""
        turns = self.steps + bool(model.cell_family.shared_names)
        return NoiseShape((turns, sum(_sizes(model))), (turns, 2))

    def step(self, noise: Noise, state: State, model: Model, tuning: SharedTuning) -> tuple[State, SharedInfo]:
        origin, root = state.parameters, tuning.root

        def turn(before: _Visit, inputs: tuple[Noise, Mask]) -> tuple[_Visit, SharedInfo]:
            (normal, (deciding, choosing)), in_place = inputs
            proposal = _RULE.proposal(tuning.step * jnp.where(choosing < math.log(_SHORT), _SHORT, 1))
            step = jnp.where(in_place, 0, proposal.step(whiten(root, before.gradient), normal))
            after = _evaluate(model, origin, before.offset + unwhiten(root, step), None)
            log_ratio = likelihood.total_change(
                model.cell_family, model.table, before.inputs, after.inputs, before.state.cells, after.state.cells
            )
            log_ratio += after.prior_change - before.prior_change
            log_ratio += proposal.log_ratio(step, normal, whiten(root, after.gradient)).sum()
            accepted = accepts(log_ratio, Noise(normal, deciding)) & ~in_place
            moved = jnp.where(accepted, after.offset - before.offset, 0)
            fall = jnp.where(accepted, before.gradient - after.gradient, 0)
            info = SharedInfo(jnp.outer(fall, moved), jnp.outer(moved, moved), accepted.astype(moved.dtype))
            return choose(accepted | in_place, after, before), info

        # The state lacks a family's own derivatives, so a first turn finds them in place. A loop compiles that once.
        in_place = np.arange(len(noise.normal)) < len(noise.normal) - self.steps
        first = _evaluate(model, origin, jnp.zeros_like(noise.normal[0]), state.cells)
        last, infos = jax.lax.scan(turn, first, (noise, in_place))
        return last.state, jax.tree.map(lambda each: each.sum(0) / self.steps, infos)

    def no_info(self, model: Model) -> SharedInfo:
        square = jnp.zeros((sum(_sizes(model)),) * 2, model.dtype)
        return SharedInfo(square, square, square[0, 0])

    def init(self, model: Model, start: Start) -> SharedSteps:
        guessed = {name: own for part in model.spec.parts for name, own in part.information(model).items()}
        diagonal = [np.ravel(guessed[parameter.coordinate]) for parameter in model.spec.shared]
        return SharedSteps(np.diag(np.concatenate(diagonal)), np.array(_RULE.first_step))

    def adapt(
        self, learned: SharedSteps, info: SharedInfo, model: Model, curvature: Curvature
    ) -> tuple[SharedSteps, Curvature]:
        free = np.ones(len(learned.precision), bool)
        precision = learned_precision(learned.precision, info.gradient_by_step, info.step_by_step, free, learned.step)
        return SharedSteps(precision, _RULE.adapted(learned.step, info.accepted)), curvature

    def tuning(self, learned: SharedSteps, model: Model, curvature: Curvature) -> SharedTuning:
        free = np.ones(len(learned.precision), bool)
        return SharedTuning(covariance_root(learned.precision, free), learned.step)


def _sizes(model: Model) -> list[int]:
    return [math.prod(model.shape(parameter.axes)) for parameter in model.spec.shared]


def _moved(model: Model, old: Parameters, offset: Vector) -> Parameters:
    new = old
    for parameter, own in zip(model.spec.shared, jax.lax.split(offset, _sizes(model)), strict=True):
        new |= {parameter.coordinate: old[parameter.coordinate] + own.reshape(old[parameter.coordinate].shape)}
    if not any(parameter.shared for term in model.spec.predictor.terms for parameter in term.parameters):
        return new
    before, after = inputs_at(model, old).offset, inputs_at(model, new).offset
    if before is None or after is None:
        return new
    # Each group's rate gives way, so that its mean answer stays. Such a shear needs no Jacobian.
    members = model.table.pattern_sizes()
    change = jnp.log(matmul(members, jnp.exp(after)) / matmul(members, jnp.exp(before)))
    return new.replace(log_rate=old.log_rate - jnp.where(model.free("log_rate"), change, 0))


def _evaluate(model: Model, origin: Parameters, offset: Vector, cells: Evaluated | None) -> _Visit:
    """`cells` are those at this offset, if they are at hand."""
    moved = *model.spec.shared, model.spec.parameter("log_rate")

    def forward(offset: Vector) -> tuple[Inputs, Scalar]:
        values = values_of(model, _moved(model, origin, offset))
        return inputs_of(model, values), log_prior_change(model, moved, values_of(model, origin), values)

    (inputs, prior), pull_back = jax.vjp(forward, offset)
    cells = likelihood.evaluate_cells(model.cell_family, model.table, inputs) if cells is None else cells
    by_input = likelihood.group_gradient(model.cell_family, model.table, inputs, cells)
    [gradient] = pull_back((by_input, jnp.ones_like(prior)))
    cells = tuple(own._replace(by_shared=None) for own in cells)
    return _Visit(offset, State(_moved(model, origin, offset), cells), inputs, prior, gradient)
