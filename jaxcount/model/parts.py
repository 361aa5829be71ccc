"""What a part of a model declares: its parameters, each with its axes, transform and prior.

Packing, labels, prior draws, starting values, NUTS and the config's priors all follow from these declarations.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.model.arrays import Array, ByGroup, ByRespondent, Floats, Key, Mask, Scalar
from jaxcount.model.table import Table
from jaxcount.model.values import Draws, Parameters, Priors, Values


class Axis(NamedTuple):
    name: str  # in posterior.nc
    real: Callable[[Table], Mask]  # an entry for each place along it, false on padding
    labels: tuple[str, ...] = ()  # if it is the same in every survey

    @classmethod
    def of(cls, name: str, labels: Iterable[str]) -> "Axis":
        labels = tuple(labels)
        return cls(name, lambda table: np.ones(len(labels), bool), labels)


RESPONDENT = Axis("respondent", lambda table: table.real_respondent)
GROUP = Axis("group", lambda table: table.real_group)
OTHER_GROUP = Axis("other_group", lambda table: table.real_group)
COVARIATE = Axis("covariate", lambda table: np.ones(table.covariates.shape[1], bool))
GROUP_COVARIATE = Axis("covariate", lambda table: np.ones(table.patterns.covariates.shape[1], bool))
Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class ModelData:
    """A model's arrays. Effects are switched on by masks, so that variants of a model share one compiled program."""

    table: Table
    priors: Priors
    masks: dict[str, Mask]  # which entries of a parameter are estimated
    held: dict[str, Floats]  # what the others are held at, if they are known and not merely absent

    @property
    def dtype(self) -> np.dtype:
        return self.table.covariates.dtype

    def shape(self, axes: Axes) -> tuple[int, ...]:
        return tuple(len(axis.real(self.table)) for axis in axes)

    def real(self, axes: Axes) -> Mask:
        """False on padding."""
        along = [axis.real(self.table) for axis in axes] or [np.array(True)]
        return reduce(lambda outer, inner: outer[..., None] & inner, along)


class Transform:
    """From a coordinate on the whole real line to a parameter's value. This one changes nothing."""

    prefix = ""  # of the coordinate's name

    def value(self, data: ModelData, coordinate: Floats) -> Floats:
        return coordinate

    def coordinate(self, data: ModelData, value: Floats) -> Floats:
        return value

    def derivative(self, data: ModelData, coordinate: Floats) -> Floats:
        return jax.jvp(lambda at: self.value(data, at), (coordinate,), (jnp.ones_like(coordinate),))[1]


class Log(Transform):
    prefix = "log_"

    def value(self, data: ModelData, coordinate: Floats) -> Floats:
        return jnp.exp(coordinate)

    def coordinate(self, data: ModelData, value: Floats) -> Floats:
        return jnp.log(value)


class Logit(Transform):
    prefix = "logit_"

    def value(self, data: ModelData, coordinate: Floats) -> Floats:
        return jax.nn.sigmoid(coordinate)

    def coordinate(self, data: ModelData, value: Floats) -> Floats:
        return jnp.log(value) - jnp.log1p(-value)


class Setting(NamedTuple):
    """A key under `model.priors`."""

    name: str
    default: float
    positive: bool = True


class Prior:
    """The law of a parameter's coordinate. It comes with the transform whose Jacobian it includes."""

    transform: Transform = Transform()
    settings: tuple[Setting, ...] = ()

    def log_density(self, coordinate: Floats, data: ModelData, values: Values) -> Floats:
        """Entry by entry, up to a constant."""
        raise NotImplementedError

    def draw(self, key: Key, shape: tuple[int, ...], data: ModelData, values: Values) -> Floats:
        """`values` holds draws of the parameters that were declared earlier."""
        raise NotImplementedError


class Parameter(NamedTuple):
    name: str
    axes: Axes
    prior: Prior
    start: float | None = None  # a value to start from, unless its part has a better guess; by default coordinate 0
    simulated: tuple[float, float] | None = None  # the range of its true values in a simulated survey
    mask: str | None = None  # its entry in `ModelData.masks`
    fixed: bool = False  # the model has no use for it, though other models with this part do
    blocked: bool = True  # by respondent or by group, it moves with that respondent's or group's other parameters
    shared: bool = False  # the likelihood depends on it, but it is no respondent's or group's
    kept: bool = True  # in the draws; one for each respondent, other than α, only in snapshots
    rotates: bool = False  # its last axis turns as the chains run, so warm-up can learn nothing about a direction

    @property
    def coordinate(self) -> str:
        """Its name in `Parameters`."""
        return self.prior.transform.prefix + self.name

    def in_block(self, axis: Axis) -> bool:
        return self.blocked and self.axes[:1] == (axis,)

    def free(self, data: ModelData) -> Mask:
        """Which entries are estimated."""
        real = data.real(self.axes) if self.mask is None else data.masks[self.mask]
        return real & False if self.fixed else real

    def value(self, data: ModelData, parameters: Parameters) -> Floats:
        value = self.prior.transform.value(data, parameters[self.coordinate])
        return value if self.mask is None else jnp.where(data.masks[self.mask], value, data.held.get(self.mask, 0))

    def log_prior(self, data: ModelData, values: Values) -> Floats:
        """Entry by entry. One that is known still informs its hyperparameters; one that is absent does not."""
        present = data.real(self.axes) if self.mask in (None, *data.held) else self.free(data)
        return jnp.where(present, self.prior.log_density(values[self.coordinate], data, values), 0)


class Moments(NamedTuple):
    """Rough estimates from the answers, from which parts guess where to start."""

    log_degree: ByRespondent
    mu_degree: Scalar
    sigma_degree: Scalar
    information: ByRespondent  # about each α
    mean: ByGroup  # at the typical degree
    overdispersion: ByGroup
    ties: ByGroup  # as many as would be as informative with no overdispersion


@dataclass(frozen=True)
class Part:
    """A family or a term. It is a frozen value, since compiled programs are looked up by it."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Hyperparameters come before the parameters that they govern."""
        return ()

    def masks(self) -> dict[str, np.ndarray]:
        """Those of its parameters' masks that it knows itself. Each has a row for every group."""
        return {}

    @property
    def derived(self) -> dict[str, Axes]:
        """What the draws keep of `derive`'s results."""
        return {}

    def derive(self, data: ModelData, values: Values) -> dict[str, Array]:
        """Values that follow from the parameters."""
        return {}

    @property
    def reported(self) -> dict[str, Axes]:
        """What users see of this part, and what is checked for convergence."""
        return {}

    def report(self, draws: Draws) -> dict[str, np.ndarray]:
        return {name: draws[name] for name in self.reported}

    def start(self, data: ModelData, guess: Moments, values: Values) -> dict[str, Array]:
        """Coordinates to start from. `values` holds the start of the parts before this one."""
        return {}

    def curvature(self, data: ModelData, guess: Moments, values: Values) -> dict[str, Array]:
        """By coordinate, a guess at the posterior's curvature in each group: a number, or a matrix. By default 1."""
        return {}

    def information(self, data: ModelData) -> dict[str, Array]:
        """And in each entry of a shared parameter. On the host."""
        return {}

    def changing_precision(self, parameters: Parameters) -> dict[str, Array]:
        """By coordinate, any part of a group's curvature that changes too fast for warm-up to learn."""
        return {}

    def from_standard(self, data: ModelData, position: Parameters) -> tuple[Parameters, Array | float]:
        """From coordinates that suit a sampler with no blocks, such as NUTS; with the log Jacobian."""
        return position, 0.0

    def to_standard(self, data: ModelData, parameters: Parameters) -> Parameters:
        return parameters
