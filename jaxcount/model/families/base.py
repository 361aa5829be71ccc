"""What a family of answer distributions declares, and the defaults that it inherits."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcount.model.answers import Kind
from jaxcount.model.priors import Priors


class Terms(NamedTuple):
    """Log-likelihood terms of cells, with their derivatives in the logarithm of each input."""

    value: Array
    by_degree: Array
    by_dispersion: Array | None = None  # None: minus by_degree
    by_rate: Array | None = None  # None: the same as by_degree


class Family:
    """The distribution of one answer, given a respondent's degree and a group's rate and dispersion.

    The mean is degree × rate × exp(level_shift(dispersion)). A family picks that shift so that the data tell the
    rate and the dispersion apart. An answer is a range [low, high]: exact, closed, or open above.
    """

    name: ClassVar[str]
    description: ClassVar[str]  # for a methods paragraph
    #: What the dispersion is called in results; None if there is no such parameter to show.
    parameter_name: ClassVar[str | None] = None
    #: The settings of the priors on its own parameters.
    prior_keys: ClassVar[tuple[str, ...]] = ()
    has_dispersion: ClassVar[bool] = True
    degrees_vary: ClassVar[bool] = True
    #: The likelihood sees degree and rate only as a product, so the scale comes from renormalisation.
    needs_rescaling: ClassVar[bool] = True
    #: A degree is at least its respondent's largest answer.
    bounded: ClassVar[bool] = False
    #: If cells have latent effects, the family of an answer given its effect.
    given_latent: ClassVar["Family | None"] = None
    #: Roughly how many times the negative binomial's work one probability takes; the criteria then use fewer draws.
    work: ClassVar[int] = 1
    #: If set, log P(y) = y (log m + per_tie) − m − log y! + remainder, with m = degree × rate, and exact answers
    #: under this count have no remainder. Those need no work per cell.
    first_listed_count: ClassVar[float | None] = None
    #: Exact answers up to this count have cheaper `terms`, of the kind "small".
    last_small_count: ClassVar[int] = 0

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    @property
    def independent_cells(self) -> bool:
        """Given α, one answer says nothing about another. Without this there is no DIC, and no leave-one-out."""
        return self.given_latent is None

    def remainder(self, kind: Kind, low: Array, high: Array, degree: Array, rate: Array, dispersion: Array) -> Array:
        """The log-probability of each answer, less the Poisson-like part that `first_listed_count` describes."""
        raise NotImplementedError

    def draw(self, key: Array, degree: Array, rate: Array, dispersion: Array) -> Array:
        """One count for each cell."""
        raise NotImplementedError

    def draw_table(self, key: Array, degree: Array, rate: Array, dispersion: Array, correlation: Array | None) -> Array:
        """Respondents × groups. The cells are independent unless a family says otherwise."""
        return self.draw(key, degree, rate, dispersion)

    def draw_dispersion(self, key: Array, groups: int, priors: Priors) -> Array:
        """From the prior."""
        raise NotImplementedError

    def overdispersion(self, degree: np.ndarray, rate: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        """The ratio of variance to mean, for draws on the host."""
        raise NotImplementedError

    def guess_dispersion(self, degree: Array, mean: Array, overdispersion: Array) -> Array:
        """Roughly the dispersion that gives this ratio of variance to mean."""
        raise NotImplementedError

    def log_prior(self, dispersion: Array, priors: Priors) -> Array:
        """The prior density of the dispersion."""
        raise NotImplementedError

    def given_others(
        self, latent: Any, degree: np.ndarray, rate: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Each cell's inputs, given the latent effects of the others in its row. On the host."""
        return degree, rate, dispersion

    def level_shift(self, dispersion: Array) -> Array:
        return jnp.zeros_like(dispersion)

    def per_tie(self, dispersion: Array) -> Array:
        return jnp.zeros_like(dispersion)

    def boundary_width(self, answered: Array, positive: Array) -> Array:
        """About the smallest dispersion that a group's answers can tell from none."""
        return jnp.maximum(jnp.sqrt(2 / (answered + 2)), 1 / (positive + 1))

    def parameter(self, dispersion: np.ndarray) -> np.ndarray:
        """The dispersion as `parameter_name` reports it."""
        return dispersion

    def terms(self, kind: Kind, low: Array, high: Array, degree: Array, rate: Array, dispersion: Array) -> Terms:
        """The remainder with its derivatives. Ranges need forward mode, since the data set the length of their
        loops."""

        def evaluate(degree: Array, dispersion: Array, rate: Array = rate) -> Array:
            return self.remainder(kind, low, high, degree, rate, dispersion)

        inputs = (degree, dispersion) if self.needs_rescaling else (degree, dispersion, rate)
        return Terms(*_with_log_derivatives(evaluate, inputs, loops=kind in ("closed", "open")))


def _with_log_derivatives(function: Callable[..., Array], inputs: tuple[Array, ...], loops: bool) -> tuple[Array, ...]:
    if not loops:  # one pass back gives every derivative of a cell
        shape = jax.eval_shape(function, *inputs).shape
        inputs = tuple(jnp.broadcast_to(value, shape) for value in inputs)
        value, pull_back = jax.vjp(function, *inputs)
        return value, *(slope * own for slope, own in zip(pull_back(jnp.ones_like(value)), inputs, strict=True))

    def along(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(function, inputs, tuple(value * direction[i] for i, value in enumerate(inputs)))

    value, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(inputs), dtype=inputs[0].dtype))
    return value, *slopes
