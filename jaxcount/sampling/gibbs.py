"""The blocked Metropolis-within-Gibbs kernel: which blocks a model needs, and one sweep of them for one chain."""

from typing import NamedTuple

from jaxcount.model.arrays import Key
from jaxcount.model.density import Model
from jaxcount.model.terms.shrunk_effects import LOCAL_SCALE
from jaxcount.sampling.blocks.base import Block
from jaxcount.sampling.blocks.cell_shift import CellShift
from jaxcount.sampling.blocks.degree_effects import DegreeEffects
from jaxcount.sampling.blocks.factor_basis import FactorScales, FactorTurn
from jaxcount.sampling.blocks.factor_rounds import FactorRounds
from jaxcount.sampling.blocks.groups import Groups
from jaxcount.sampling.blocks.hamiltonian import Hamiltonian
from jaxcount.sampling.blocks.means import Means
from jaxcount.sampling.blocks.noncentred import Noncentred
from jaxcount.sampling.blocks.random_walk import WalkingDegreeEffects, WalkingGroups
from jaxcount.sampling.blocks.respondents import Respondents
from jaxcount.sampling.blocks.scales import Scales
from jaxcount.sampling.blocks.shared import Shared
from jaxcount.sampling.blocks.shrinkage import Shrinkage
from jaxcount.sampling.blocks.translation import Translation
from jaxcount.sampling.metropolis import RandomWalk, draw_noise
from jaxcount.sampling.state import State

Tuning = dict[str, object]  # by block, as are its infos
Infos = dict[str, object]


class Options(NamedTuple):
    """Choices that change the compiled program."""

    random_walk: bool = False
    noncentred: bool = False


def blocks_for(model: Model, options: Options) -> list[Block]:
    """In the order of a sweep. This is the one place where a model's shape decides how it is sampled."""
    spec, walk = model.spec, options.random_walk
    has_covariates = model.free("degree_effect").size > 0
    blocks: list[Block] = []

    if spec.has_cell_effects:
        blocks += [Hamiltonian(), CellShift()]
    elif spec.factors is not None:
        blocks += [FactorRounds(), FactorTurn(), FactorScales()]
    else:
        if spec.degrees.vary:
            blocks.append(Respondents(RandomWalk()) if walk else Respondents())
        blocks.append(WalkingGroups() if walk else Groups())
    if spec.shared:
        blocks.append(Shared(steps=1 if spec.factors is None else 4))  # to keep up with the rounds
    if walk and has_covariates:
        blocks.append(WalkingDegreeEffects())
    if options.noncentred:
        blocks.append(Noncentred())
    if model.free("group_effect").size:
        blocks.append(Translation())

    # The rest need no pass over the table.
    if has_covariates and spec.degrees.vary and not walk:
        blocks.append(DegreeEffects())
    blocks += [Means(), Scales(over_relaxed=not walk)]
    if LOCAL_SCALE in spec.parameters:
        blocks.append(Shrinkage())

    moved = set().union(*(block.moves(model) for block in blocks))
    if idle := [
        parameter.name
        for parameter in spec.parameters
        if parameter.name not in moved and not parameter.fixed and parameter.free(model).size
    ]:
        raise ValueError(f"No block moves {', '.join(idle)}. Add one to blocks_for.")
    return blocks


def sweep(key: Key, state: State, model: Model, tuning: Tuning, options: Options) -> tuple[State, Infos]:
    """Update every parameter once. `options` is static."""
    blocks = blocks_for(model, options)
    noise = draw_noise(key, {block.name: block.noise_shape(model) for block in blocks}, state.parameters.log_rate.dtype)
    infos = {}
    for block in blocks:
        state, infos[block.name] = block.step(noise[block.name], state, model, tuning[block.name])
    return state, infos


def no_infos(model: Model, options: Options) -> Infos:
    return {block.name: block.no_info(model) for block in blocks_for(model, options)}
