"""What is kept of each sweep, and the compiled loop that keeps it."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxcount.model.arrays import Array, Key, matmul
from jaxcount.model.density import Model, values_of
from jaxcount.model.parts import RESPONDENT, Axes
from jaxcount.model.values import Draws, Parameters
from jaxcount.model.variates import make_key
from jaxcount.runtime.sweep_range import SweepRange

ChainState = TypeVar("ChainState")
Info = TypeVar("Info")


class ChunkSettings(NamedTuple):
    """The static side of a chunk of sweeps."""

    length: int
    streaming: bool  # only some respondents' draws are kept, and everyone's moments
    sharded: bool


class Chunk(NamedTuple):
    log_degree: Float[Array, "*chains sweeps tracked"]  # α, with what the spec has `beyond_alpha`
    packed: Float[Array, "*chains sweeps values"]  # all else in one row, since each output costs the loop a copy
    moments: tuple[Array, Array] | None  # sums of the change in α since the chunk began, and of its square


def _packed_axes(model: Model) -> dict[str, Axes]:
    return {name: axes for name, axes in model.spec.kept.items() if RESPONDENT not in axes}


def packed_width(model: Model) -> int:
    return sum(math.prod(model.shape(axes)) for axes in _packed_axes(model).values())


def _pack(model: Model, parameters: Parameters) -> Float[Array, "values"]:
    table, values = model.table, values_of(model, parameters)
    degree = jnp.where(table.real_respondent, jnp.exp(values.log_degree), 0)
    log_mean = model.spec.averaged.log_mean(values, table.patterns.rows)
    if len(log_mean) == 1:
        log_total = log_mean[0] + jnp.log(degree.sum())
    else:
        log_total = jnp.log(matmul(table.patterns.collect(degree), jnp.exp(log_mean)))
    values = values.replace(log_total=log_total)
    if model.spec.factors_in_degree:
        values |= {"beyond_alpha_mean": jnp.mean(model.spec.beyond_alpha(values), where=table.real_respondent)}
    return jnp.concatenate([values[name].ravel() for name in _packed_axes(model)])


def unpack(model: Model, packed: Float[Array, "chains sweeps values"]) -> Draws:
    """Named draws, with the padding gone."""
    draws, start = {}, 0
    for name, axes in _packed_axes(model).items():
        shape = model.shape(axes)
        draws[name] = np.asarray(packed)[..., start : start + math.prod(shape)].reshape(*packed.shape[:-1], *shape)
        start += math.prod(shape)
    return trimmed(model, Draws(draws))


def snapshot(model: Model, states: Parameters) -> Float[Array, "chains respondents *width"]:
    """Each respondent's α; or, in a model that keeps more of them, all that as columns."""
    own = [states[name] for name in model.spec.of_respondents]
    return own[0] if len(own) == 1 else np.dstack(own)


def named_snapshots(model: Model, snapshots: Array, packed: Array) -> Draws:
    """From chains × rows of `snapshot` and of the packed rest."""
    names, draws = model.spec.of_respondents, unpack(model, packed)
    shapes = [model.shape(model.spec.kept[name][1:]) for name in names]
    columns = np.asarray(snapshots).reshape(*snapshots.shape[:3], -1)[:, :, : int(model.table.real_respondent.sum())]
    pieces = np.split(columns, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=3)
    return draws | {
        name: piece.reshape(*piece.shape[:3], *shape) for name, piece, shape in zip(names, pieces, shapes, strict=True)
    }


def trimmed(model: Model, draws: Draws) -> Draws:
    """Without the model's padding."""
    real = {name: [slice(int(axis.real(model.table).sum())) for axis in model.spec.kept[name]] for name in draws}
    return Draws({name: values[:, :, *real[name]] for name, values in draws.items()})


def run_chunk(
    settings: ChunkSettings,
    step: Callable[[Key, ChainState], tuple[ChainState, Info]],
    parameters_of: Callable[[ChainState], Parameters],
    state: ChainState,
    no_info: Info,
    chain: Int[Array, ""],
    sweeps: SweepRange,
    model: Model,
    tracked: Int[Array, "tracked"],
) -> tuple[ChainState, Info, Chunk]:
    """Up to `settings.length` steps of one chain. Returns the last state, the steps' summed infos, and the draws."""
    chain_key = jax.random.fold_in(make_key(sweeps.seed, settings.sharded), chain)
    keys = jax.vmap(lambda index: jax.random.fold_in(chain_key, sweeps.first + index))(jnp.arange(settings.length))
    origin = parameters_of(state).log_degree

    def advance(index: Array, carry: tuple[ChainState, Info, Chunk]) -> tuple[ChainState, Info, Chunk]:
        state, total, chunk = carry
        state, info = step(keys[index], state)
        parameters = parameters_of(state)
        kept, moments = parameters.log_degree, None
        if model.spec.factors_in_degree:
            kept += model.spec.beyond_alpha(values_of(model, parameters))
        if chunk.moments is not None:
            moved, kept = kept - origin, kept[tracked]
            moments = chunk.moments[0] + moved, chunk.moments[1] + moved**2
        packed = _pack(model, parameters)
        chunk = Chunk(
            jax.lax.dynamic_update_index_in_dim(chunk.log_degree, kept, index, 0, allow_negative_indices=False),
            jax.lax.dynamic_update_index_in_dim(chunk.packed, packed, index, 0, allow_negative_indices=False),
            moments,
        )
        return state, jax.tree.map(jnp.add, total, info), chunk

    blank = Chunk(
        jnp.zeros((settings.length, len(tracked) if settings.streaming else len(origin)), origin.dtype),
        jnp.zeros((settings.length, packed_width(model)), origin.dtype),
        (jnp.zeros_like(origin), jnp.zeros_like(origin)) if settings.streaming else None,
    )
    return jax.lax.fori_loop(0, sweeps.length, advance, (state, no_info, blank))
