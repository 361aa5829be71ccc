"""What a chain carries from block to block."""

from typing import NamedTuple

from jaxcount.model.density import Model, inputs_of, values_of
from jaxcount.model.likelihood import Evaluated, Inputs, evaluate_cells
from jaxcount.model.values import Parameters


class State(NamedTuple):
    """Parameters, with each listed cell's log-likelihood and derivatives, so that a move evaluates the table once.

    It lacks the derivatives in a family's shared parameters.
    """

    parameters: Parameters
    cells: Evaluated


def inputs_at(model: Model, parameters: Parameters) -> Inputs:
    return inputs_of(model, values_of(model, parameters))


def state_at(model: Model, parameters: Parameters) -> State:
    family = model.cell_family.holding_shared
    return State(parameters, evaluate_cells(family, model.table, inputs_at(model, parameters)))
