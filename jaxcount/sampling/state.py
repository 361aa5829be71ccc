"""What a chain carries, what warm-up tunes, and what each sweep reports back."""

from typing import NamedTuple

from jax import Array

from jaxcount.model.density import Model, Parameters, point_of
from jaxcount.model.likelihood import CellTerms, evaluate_cells
from jaxcount.sampling.metropolis import Proposal


class State(NamedTuple):
    """Parameters, with each listed cell's value and slopes there, so that a move evaluates the table once."""

    parameters: Parameters
    terms: CellTerms


def state_at(model: Model, parameters: Parameters) -> State:
    return State(parameters, evaluate_cells(model.family, model.table, point_of(model, parameters)))


class Options(NamedTuple):
    """Choices that change the compiled program."""

    random_walk: bool = False
    stretch: bool = False  # σ and φ also move with the respondents' residuals held


class Tuning(NamedTuple):
    respondent_information: Array  # the curvature of each respondent's log-likelihood
    respondents: Proposal
    group_precision: Array  # the curvature of each group's block, without any shrinkage prior
    group_root: Array
    groups: Proposal  # groups × 1
    ridge: Proposal
    stretch: Proposal
    sigma_persistence: Array  # negative: σ's draws overshoot, to cancel the drag of the α's


class Secant(NamedTuple):
    """Sums over accepted steps, from which warm-up reads a block's curvature: bend ≈ curvature × travel."""

    bend: Array  # −(change in slope) stepᵀ
    travel: Array  # step stepᵀ
    accepted: Array


class Feedback(NamedTuple):
    respondents: Secant
    groups: Secant
    ridge_accepted: Array
    stretch_accepted: Array
