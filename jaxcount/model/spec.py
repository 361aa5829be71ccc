"""Which parts a model has, and all that follows from their declarations before there are any answers."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from jaxcount.model.arrays import Array
from jaxcount.model.families import FAMILIES, WRAPPERS, Family
from jaxcount.model.families.cells import Cell
from jaxcount.model.parts import GROUP, RESPONDENT, Axes, Parameter, Part, Setting
from jaxcount.model.predictor import Predictor, Term
from jaxcount.model.terms.degrees import Degrees
from jaxcount.model.terms.factors import Factors
from jaxcount.model.terms.group_effects import GroupEffects
from jaxcount.model.terms.levels import Levels
from jaxcount.model.terms.mixing import Mixing
from jaxcount.model.terms.shrunk_effects import ShrunkEffects
from jaxcount.model.values import Draws, Values


@dataclass(frozen=True)
class ModelSpec:
    family: Family
    group_effects: GroupEffects = GroupEffects()
    further_terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, family: Family, shrinkage: bool = False, further_terms: tuple[Term, ...] = ()) -> "ModelSpec":
        return cls(family, ShrunkEffects() if shrinkage else GroupEffects(), further_terms)

    @property
    def degrees(self) -> Degrees:
        return self.family.degrees

    @property
    def levels(self) -> Levels:
        return self.family.levels

    @property
    def predictor(self) -> Predictor:
        """The mean of an answer under `family`."""
        return Predictor((self.levels, self.degrees, self.group_effects, *self.further_terms))

    @property
    def averaged(self) -> Predictor:
        """That mean over all people with the same α, covariates and traits. Sizes come from this."""
        return Predictor(tuple(term for term in self.predictor.terms if not term.by_respondent))

    @property
    def unmixed(self) -> Predictor:
        """And had their contacts the population's ages and sexes. Degrees and effects come from this."""
        return Predictor(tuple(term for term in self.averaged.terms if not term.traits))

    @property
    def factors(self) -> Factors | None:
        return next((term for term in self.further_terms if isinstance(term, Factors)), None)

    @property
    def factors_in_degree(self) -> bool:
        """Whether a degree counts the ties that scores add. In some families α is by definition the whole of it."""
        return self.factors is not None and self.degrees.vary and not self.levels.anchored

    def beyond_alpha(self, values: Values | Draws) -> Array:
        """What each respondent's scores add to their log degree."""
        return self.factors.in_degree(values) if self.factors and self.factors_in_degree else np.zeros((), np.float32)

    @property
    def sampled_predictor(self) -> Predictor:
        """And under `family.given_latent`, which is what the samplers see."""
        return Predictor((*self.predictor.terms, *self.family.latent_terms))

    @property
    def is_overdispersed(self) -> bool:
        return self.family.is_overdispersed or self.factors is not None

    @property
    def has_cell_effects(self) -> bool:
        return bool(self.family.latent_terms)

    @property
    def independent_cells(self) -> bool:
        """Given α, one answer says nothing about another. Without this there is no DIC, and no leave-one-out."""
        return not any(term.by_respondent for term in self.sampled_predictor.terms)

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.family, *self.sampled_predictor.terms

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return _parameters(self.parts)

    def parameter(self, name: str) -> Parameter:
        return next(parameter for parameter in self.parameters if parameter.name == name)

    @property
    def hyperparameters(self) -> tuple[Parameter, ...]:
        """All that belong neither to a respondent nor to a group's block."""
        return tuple(
            parameter
            for parameter in self.parameters
            if RESPONDENT not in parameter.axes and not parameter.in_block(GROUP)
        )

    @property
    def shared(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.shared)

    @property
    def kept(self) -> dict[str, Axes]:
        """What the draws hold."""
        declared = {parameter.name: parameter.axes for parameter in self.parameters if parameter.kept}
        derived = {name: axes for part in self.parts for name, axes in part.derived.items()}
        totals: dict[str, Axes] = {"log_total": (GROUP,)}
        return declared | derived | totals | ({"beyond_alpha_mean": ()} if self.factors_in_degree else {})

    @property
    def of_respondents(self) -> list[str]:
        """Those of them that have a row for each respondent: α first."""
        return sorted((name for name, axes in self.kept.items() if RESPONDENT in axes), key="log_degree".__ne__)

    def among(self, draws: Draws, respondents: np.ndarray | slice) -> Draws:
        """The draws of these respondents alone."""
        return draws | {
            name: draws[name][(..., respondents, *[slice(None)] * (len(axes) - 1))]
            for name, axes in self.kept.items()
            if RESPONDENT in axes and name in draws
        }

    @property
    def reported(self) -> dict[str, Axes]:
        return {name: axes for part in self.parts for name, axes in part.reported.items()}

    def report(self, draws: Draws) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for part in self.parts:
            found |= part.report(draws | found)
        return found if self.factors is None else found | self._spreads_with(self.factors, draws)

    def _spreads_with(self, factors: Factors, draws: Draws) -> dict[str, np.ndarray]:
        """Of degrees, and of answers at the typical degree, with the factors' part in each."""
        common = factors.common_loading(draws) * self.factors_in_degree
        ratio = np.exp(((draws.loading - common[..., None, :]) ** 2).sum(-1))  # a mean's second moment over its square
        typical = np.exp(draws.log_degree_mean)[..., None]
        given = self.family.overdispersion(Cell(typical, np.exp(draws.log_rate) * ratio, self.family.own_values(draws)))
        return {
            "overdispersion": np.asarray(given + typical * np.exp(draws.level) * (ratio - 1)),
            "sigma_degree": np.sqrt(draws.sigma_degree**2 + (common**2).sum(-1)),
        }

    @property
    def settings(self) -> dict[str, Setting]:
        """Those of `model.priors` that it reads."""
        return {setting.name: setting for parameter in self.parameters for setting in parameter.prior.settings}


@cache
def _parameters(parts: tuple[Part, ...]) -> tuple[Parameter, ...]:
    """Cached here, since a spec's own fields are all that may describe it to the cache of programs."""
    return tuple(parameter for part in parts for parameter in part.parameters)


def every_setting() -> dict[str, Setting]:
    """Of every model that a config can choose."""
    families = [*FAMILIES.values(), *(wrap(FAMILIES["poisson"]) for wrap in WRAPPERS.values())]
    specs = (ModelSpec.of(family, shrinkage=True, further_terms=(Mixing(), Factors(1))) for family in families)
    return {name: own for spec in specs for name, own in spec.settings.items()}
