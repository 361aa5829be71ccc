"""The papers' own algorithm: a random walk on each coordinate in turn."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxcount.model.arrays import Array, ByGroup, Scalar
from jaxcount.model.density import Model
from jaxcount.model.parts import GROUP
from jaxcount.sampling.blocks.base import Info
from jaxcount.sampling.blocks.groups import GroupInfo, Groups, GroupTuning, changing_precision, move_groups
from jaxcount.sampling.blocks.joint import JointTuning
from jaxcount.sampling.blocks.noncentred import EFFECTS, Noncentred, move_noncentred
from jaxcount.sampling.columns import Columns
from jaxcount.sampling.metropolis import Noise, NoiseShape, RandomWalk, StepRule
from jaxcount.sampling.state import State

Column = Int[Array, ""]


@dataclass(frozen=True)
class WalkingGroups(Groups):
    rule: StepRule = RandomWalk()

    def noise_shape(self, model: Model) -> NoiseShape:
        shape = Columns(model, GROUP).shape
        return NoiseShape(shape, shape)

    def step(self, noise: Noise, state: State, model: Model, tuning: GroupTuning) -> tuple[State, GroupInfo]:
        columns, changing = Columns(model, GROUP), changing_precision(model, state.parameters)
        precision = jnp.diagonal(tuning.precision, axis1=1, axis2=2) + (0 if changing is None else changing)
        root = jnp.where(columns.free, jax.lax.rsqrt(precision), 0)[:, :, None] * jnp.eye(columns.width)

        def walk(state: State, column: Column) -> tuple[State, GroupInfo]:
            own = Noise(noise.normal, noise.log_uniform[:, column])
            state, info, _ = move_groups(own, state, model, tuning, root * (jnp.arange(columns.width) == column))
            share = jnp.take(columns.free, column, axis=1) / jnp.maximum(columns.free.sum(1), 1)
            return state, info._replace(accepted=info.accepted * share)

        return _in_turn(walk, state, jnp.arange(columns.width))

    def learn_shear(
        self, precision: np.ndarray, shear: ByGroup, info: GroupInfo, columns: Columns
    ) -> tuple[np.ndarray, ByGroup]:
        return precision, shear


@dataclass(frozen=True)
class WalkingDegreeEffects(Noncentred):
    name = "degree_effects"
    rule = RandomWalk()

    def noise_shape(self, model: Model) -> NoiseShape:
        shape = super().noise_shape(model).normal
        return NoiseShape(shape, shape)

    def step(self, noise: Noise, state: State, model: Model, tuning: JointTuning) -> tuple[State, Scalar]:
        count = len(noise.normal)

        def walk(state: State, column: Column) -> tuple[State, Scalar]:
            own = Noise(noise.normal, noise.log_uniform[column])
            state, accepted = move_noncentred(own, state, model, tuning, jnp.arange(count) == column)
            return state, accepted / (count - EFFECTS)

        return _in_turn(walk, state, jnp.arange(EFFECTS, count))


def _in_turn(
    move: Callable[[State, Column], tuple[State, Info]], state: State, columns: Int[Array, "columns"]
) -> tuple[State, Info]:
    state, infos = jax.lax.scan(move, state, columns)
    return state, jax.tree.map(lambda each: each.sum(0), infos)
