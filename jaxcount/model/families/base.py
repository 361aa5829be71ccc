"""What a family of answer distributions defines, and the defaults that it inherits."""

from dataclasses import dataclass
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.model.answers import Kind
from jaxcount.model.arrays import Array, ByCell, ByGroup, Floats, Key
from jaxcount.model.families.cells import Cell, CellLikelihood, differentiated
from jaxcount.model.families.dispersion import DispersionTransform
from jaxcount.model.parts import GROUP, Axes, ModelData, Moments, Parameter, Part, Prior, Setting
from jaxcount.model.predictor import Term
from jaxcount.model.special import log_factorial
from jaxcount.model.terms.degrees import Degrees
from jaxcount.model.terms.levels import Levels
from jaxcount.model.values import Draws, Parameters, Priors, Values


@dataclass(frozen=True)
class Family(Part):
    """The distribution of one answer, given a respondent's degree and a group's rate and dispersion.

    The mean is degree × rate × exp(level_shift(dispersion)). A family picks that shift so that the data tell the
    rate and the dispersion apart. An answer is a range [low, high]: exact, closed, or open above.
    """

    # What every family defines.

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def description(self) -> str:
        """For a methods paragraph."""
        raise NotImplementedError

    def remainder(self, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> ByCell:
        """The log-probability of each answer, less the Poisson-like part if there is a `sparse_threshold`."""
        raise NotImplementedError

    def draw(self, key: Key, cell: Cell) -> ByCell:
        """One count for each cell."""
        raise NotImplementedError

    def overdispersion(self, cell: Cell) -> ByCell:
        """The ratio of variance to mean. On the host."""
        raise NotImplementedError

    def guess_dispersion(self, degree: ByCell, mean: ByCell, overdispersion: ByCell) -> ByCell:
        """Roughly the dispersion that gives this ratio of variance to mean."""
        raise NotImplementedError

    def log_prior(self, dispersion: ByCell, priors: Priors) -> ByCell:
        """The prior density of the dispersion."""
        raise NotImplementedError

    def draw_dispersion(self, key: Key, groups: int, priors: Priors) -> ByGroup:
        """From that prior."""
        raise NotImplementedError

    # What a family may change.

    @property
    def settings(self) -> tuple[Setting, ...]:
        """Of the dispersion's prior."""
        return ()

    @property
    def degrees(self) -> Degrees:
        return Degrees()

    @property
    def levels(self) -> Levels:
        return Levels()

    @property
    def latent_terms(self) -> tuple[Term, ...]:
        """Terms that the sampler needs, but that the family's own probabilities and draws integrate out."""
        return ()

    @property
    def given_latent(self) -> "Family":
        """The family of an answer given those terms."""
        return self

    def given_others(self, cell: Cell, state: Parameters) -> Cell:
        """A table's cells, each given the latent effects of the others in its row. On the host."""
        return cell

    @property
    def work(self) -> int:
        """Roughly how many times the negative binomial's work one probability takes. Scores then use fewer draws."""
        return 1

    @property
    def sparse_threshold(self) -> float | None:
        """If set, log P(y) = y (log m + log_per_count) − m − log y! + remainder, with m = degree × rate.

        Exact answers under the threshold have no remainder, and so need no work per cell.
        """
        return None

    @property
    def last_small_count(self) -> int:
        """`evaluate` has a cheaper way with exact answers up to this count, which are of the kind "small"."""
        return 0

    def level_shift(self, dispersion: ByCell) -> ByCell:
        return jnp.zeros_like(dispersion)

    def log_per_count(self, dispersion: ByCell) -> ByCell:
        return jnp.zeros_like(dispersion)

    def boundary_width(self, answered: ByGroup, positive: ByGroup) -> ByGroup:
        """About the smallest dispersion that a group's answers can tell from none."""
        return jnp.maximum(jnp.sqrt(2 / (answered + 2)), 1 / (positive + 1))

    def described(self, cell: Cell) -> dict[str, ByCell]:
        """The groups' own parameters as users see them, under the names in `reported`. On the host."""
        return {"overdispersion": self.overdispersion(cell)}

    def draw_table(self, key: Key, cell: Cell, values: Values) -> ByCell:
        """Respondents × groups. The cells are independent unless a family says otherwise."""
        return self.draw(key, cell)

    def evaluate(self, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> CellLikelihood:
        """The remainder with its derivatives."""
        function = partial(self.remainder, kind, low, high)
        return differentiated(function, cell, self.inputs, loops=kind in ("closed", "open"))

    @property
    def own_names(self) -> tuple[str, ...]:
        """Of the entries in `Cell.own` that are estimated."""
        return *(parameter.name for parameter in self.parameters if not parameter.shared), *self.shared_names

    @property
    def shared_names(self) -> tuple[str, ...]:
        """Of those that `own_values` takes from a shared parameter."""
        return ()

    @property
    def holding_shared(self) -> "Family":
        """The same law with no `shared_names`, for the many evaluations that need no derivatives in them."""
        return self

    def true_range(self, low: ByCell, high: ByCell) -> tuple[ByCell, ByCell]:
        """The least and the most people that a respondent with this answer can know."""
        return low, high

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("dispersion", (GROUP,), DispersionPrior(self)),)

    @property
    def reported(self) -> dict[str, Axes]:
        return {"overdispersion": (GROUP,)}

    # What follows from those.

    @property
    def is_overdispersed(self) -> bool:
        return any(not parameter.shared for parameter in self.parameters)

    @property
    def reported_by_group(self) -> list[str]:
        """Its columns in groups.csv."""
        return [name for name, axes in self.reported.items() if axes == (GROUP,)]

    def own_values(self, values: Values | Draws) -> dict[str, Array]:
        return {name: values[name] for name in _own_names(self)}

    @property
    def inputs(self) -> tuple[str, ...]:
        """Of a cell, those with a derivative. Unless the scale is anchored, degree and rate count only as a product."""
        return "degree", *["rate"] * self.levels.anchored, *self.own_names

    def exact_sets(self, low: np.ndarray) -> list[tuple[Kind, np.ndarray]]:
        """These exact answers in sets, each of which costs as much for every answer as for its hardest."""
        return [("exact", np.ones_like(low, bool))]

    def safe_remainder(self, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> ByCell:
        """`remainder`, for JAX to differentiate in any way."""
        return _remainder(self, kind, low, high, cell)

    def poisson_part(self, kind: Kind, low: ByCell, cell: Cell) -> ByCell:
        """What the remainder leaves out."""
        mean = cell.degree * cell.rate
        if self.sparse_threshold is None:
            return jnp.zeros_like(mean)
        if kind in ("zero", "closed", "open"):
            return -mean
        return low * (jnp.log(mean) + self.log_per_count(cell.dispersion)) - log_factorial(low) - mean

    def log_prob(self, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> ByCell:
        """log P(low ≤ Y ≤ high), for answers of one kind."""
        if self.sparse_threshold is None:
            return self.safe_remainder(kind, low, high, cell)
        part = self.poisson_part(kind, low, cell)
        return part if kind == "zero" else self.safe_remainder(kind, low, high, cell) + part

    @property
    def derived(self) -> dict[str, Axes]:
        return {"dispersion": (GROUP,), "level": (GROUP,)}

    def derive(self, data: ModelData, values: Values) -> dict[str, Array]:
        dispersion = values.get("dispersion", jnp.zeros_like(values.log_rate))
        shift = self.level_shift(dispersion)
        return {"dispersion": dispersion, "level_shift": shift, "level": values.log_rate + shift}

    def report(self, draws: Draws) -> dict[str, np.ndarray]:
        """At the typical degree."""
        cell = Cell(np.exp(draws.log_degree_mean)[..., None], np.exp(draws.log_rate), self.own_values(draws))
        return {name: np.asarray(values) for name, values in self.described(cell).items()}

    def start(self, data: ModelData, guess: Moments, values: Values) -> dict[str, Array]:
        dispersion = self.guess_dispersion(jnp.exp(guess.mu_degree), guess.mean, guess.overdispersion)
        return {"raw_dispersion": DispersionTransform(self.boundary_width).coordinate(data, dispersion)}

    def curvature(self, data: ModelData, guess: Moments, values: Values) -> dict[str, Array]:
        transform, answered = DispersionTransform(self.boundary_width), data.table.answered
        dispersion, log_derivative = transform.value_and_log_derivative(data, values.raw_dispersion)
        pairs = jnp.minimum(guess.ties, answered) * jnp.minimum(dispersion, 1) ** 2
        return {"raw_dispersion": 1 + log_derivative**2 * pairs}


@cache
def _own_names(family: Family) -> tuple[str, ...]:
    """Scores ask for these once a draw."""
    return "dispersion", *family.own_names


class DispersionPrior(Prior):
    """A family's `log_prior` and `draw_dispersion`, in the coordinate that the samplers move."""

    transform: DispersionTransform

    def __init__(self, family: Family) -> None:
        self.family = family
        self.settings = family.settings
        self.transform = DispersionTransform(family.boundary_width)

    def log_density(self, coordinate: Floats, data: ModelData, values: Values) -> Floats:
        dispersion, log_derivative = self.transform.value_and_log_derivative(data, coordinate)
        return self.family.log_prior(dispersion, data.priors) + jnp.log(dispersion * log_derivative)

    def draw(self, key: Key, shape: tuple[int, ...], data: ModelData, values: Values) -> Floats:
        return self.transform.coordinate(data, self.family.draw_dispersion(key, shape[0], data.priors))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _remainder(family: Family, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> ByCell:
    """With the family's own derivatives, since reverse mode cannot pass through the loops of a range."""
    return family.remainder(kind, low, high, cell)


@_remainder.defjvp
def _remainder_jvp(
    family: Family, kind: Kind, primals: tuple[Array, Array, Cell], tangents: tuple[Array, Array, Cell]
) -> tuple[ByCell, ByCell]:
    evaluated = family.evaluate(kind, *primals)
    inputs, changes = primals[2].named(), tangents[2].named()
    names = "degree", "rate", *evaluated.by_own
    return evaluated.value, jnp.asarray(sum(evaluated.by(name) / inputs[name] * changes[name] for name in names))
