"""What a chain carries, what warm-up tunes, and what each sweep reports back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.model.density import Model, Parameters, cell_point
from jaxcount.model.likelihood import CellTerms, evaluate_cells
from jaxcount.sampling.hamiltonian import Leapfrog, LeapfrogFeedback, position_of
from jaxcount.sampling.metropolis import Proposal


class State(NamedTuple):
    """Parameters, with each listed cell's value and slopes there, so that a move evaluates the table once."""

    parameters: Parameters
    terms: CellTerms


def state_at(model: Model, parameters: Parameters) -> State:
    return State(parameters, evaluate_cells(model.cell_family, model.table, cell_point(model, parameters)))


class Options(NamedTuple):
    """Choices that change the compiled program."""

    random_walk: bool = False
    stretch: bool = False  # σ and φ also move with the respondents' residuals held


class Tuning(NamedTuple):
    respondent_information: Array  # the curvature of each respondent's log-likelihood
    respondents: Proposal
    group_precision: Array  # the curvature of each group's block, without any shrinkage prior
    group_root: Array
    shear: Array  # per group: how far its log rate falls for a unit of dispersion
    groups: Proposal  # groups × 1
    ridge: Proposal
    stretch: Proposal
    sigma_persistence: Array  # negative: σ's draws overshoot, to cancel the drag of the α's
    leapfrog: Leapfrog | None = None


class Secant(NamedTuple):
    """Sums over accepted steps, from which warm-up reads a block's curvature: bend ≈ curvature × travel."""

    bend: Array  # −(change in slope) stepᵀ
    travel: Array  # step stepᵀ
    accepted: Array
    growth: Array | None = None  # for groups: change in dispersion × step in its coordinate


class Feedback(NamedTuple):
    respondents: Secant
    groups: Secant
    ridge_accepted: Array
    stretch_accepted: Array
    leapfrog: LeapfrogFeedback | None = None


def no_feedback(model: Model, parameters: Parameters) -> Feedback:
    each, (k, d) = jnp.zeros_like(parameters.log_degree), model.free.shape
    square, zero = jnp.zeros((k, d, d), each.dtype), jnp.zeros((), each.dtype)
    leapfrog = None
    if parameters.latent is not None:
        leapfrog = LeapfrogFeedback(jax.tree.map(jnp.zeros_like, position_of(parameters)), zero)
    groups = Secant(square, square, square[:, 0, 0], square[:, 0, 0])
    return Feedback(Secant(each, each, each), groups, zero, zero, leapfrog)
