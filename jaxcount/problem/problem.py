"""A survey and a config, checked against each other and ready to sample."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from jaxcount.config.schema import Config
from jaxcount.errors import InputError, counted, in_words
from jaxcount.model.density import Model, build_model
from jaxcount.model.families import Family, Heaped
from jaxcount.model.families.cells import Cell
from jaxcount.model.predictive import cells_at
from jaxcount.model.spec import ModelSpec
from jaxcount.model.terms.mixing import Mixing
from jaxcount.model.values import Draws
from jaxcount.problem.domains import Domains
from jaxcount.problem.estimate_settings import check_settings, pull_caveat, with_tables_read
from jaxcount.problem.factor_count import count_factors
from jaxcount.problem.mixing_inputs import trait_columns, trait_notes, traits_of, with_demography
from jaxcount.problem.model_choice import require_room_for_factors, spec_for, unused_priors
from jaxcount.problem.renormaliser import Renormaliser
from jaxcount.problem.scale import Scale
from jaxcount.problem.waves import Wave
from jaxcount.runtime.devices import Placement
from jaxcount.runtime.workload import Workload
from jaxcount.survey.design_matrix import DesignMatrix, build_design
from jaxcount.survey.survey import Survey

# Rough figures for a `Workload`. The costs are of a cell, against an exact negative binomial answer.
_SWEEPS, _WARMUP, _PASSES_PER_SWEEP, _GRADIENTS_PER_TRAJECTORY = 1000, 100, 2, 100
_FACTOR_COST = 20  # ten rounds to a sweep, and twice the sweeps
_RANGE_COST, _HEAP_COST, _OWN_RATE_COST = 4, 10, 0.2


@dataclass(frozen=True)
class Problem:
    survey: Survey
    config: Config
    design: DesignMatrix
    traits: np.ndarray  # respondents × the columns that terms read beside the covariates
    picked: bool = False  # its terms were picked on these answers, which its intervals do not allow for
    rank: int = 0  # the number of latent factors

    @classmethod
    def of(cls, survey: Survey, config: Config, picked: bool = False, rank: int = 0) -> "Problem":
        """`rank` is what `factors: auto` came to before, for a problem that has to match earlier draws."""
        config = config.model_copy(update={"survey": survey.config, "grid": {}})
        survey = with_demography(survey, mixing := config.model.mixing)
        survey, config = with_tables_read(survey, config)
        design, traits = build_design(survey, config.model), np.zeros((len(survey.ids), 0))
        kept = {name: survey.covariate(name, "estimates.by") for name in filter(None, [config.estimates.by])}
        survey = survey.keeping(design.sources | kept)
        if mixing is not None:
            survey = survey.keeping(trait_columns(survey, mixing))
            design = replace(design, notes=[*design.notes, *trait_notes(survey, mixing)])
            traits = traits_of(survey, mixing)
        asked = config.model.factors or 0
        rank = (rank or count_factors(survey.answers)) if asked == "auto" else asked
        problem = cls(survey, config, design, traits, picked, rank)
        problem._refuse_nonsense()
        _ = problem.waves  # finding them checks the estimates' settings
        return problem

    def _refuse_nonsense(self) -> None:
        config, family = self.config, self.family
        if config.model.shrinkage and self.design.group_terms is None:
            raise InputError("model.shrinkage acts on group effects. Add model.group_covariates, or leave it out.")
        if config.sampler.method == "nuts" and config.sampler.proposal == "random_walk":
            raise InputError("sampler.proposal is a choice within the Gibbs kernel. Leave it out with method: nuts.")
        if config.sampler.proposal == "random_walk" and not self.spec.independent_cells:
            latent = "latent factors" if self.spec.factors else f"the cell effects of {family.name}"
            raise InputError(f"sampler.proposal random_walk cannot move {latent}. Leave it out.")
        require_room_for_factors(self.spec, *self.survey.answers.low.shape)
        if self.spec.levels.anchored:
            if self.scale.rule != "pooled":
                advice = "It needs known sizes, and takes no scaling.rule."
                raise InputError(
                    f"model.family {family.name} takes its scale from the known shares themselves. {advice}"
                )
            if config.model.cell_covariates:
                raise InputError(
                    f"model.cell_covariates are for the log-linear families, and {family.name} is not one."
                )

    def model_notes(self) -> list[str]:
        unused = unused_priors(self.config)
        notes = [f"model.priors.{key} changes nothing in this model, since {reason}." for key, reason in unused.items()]
        if self.config.model.factors == "auto":
            notes.append(f"model.factors: auto took {counted(self.rank, 'factor')}.")
        return notes

    @cached_property
    def mixing(self) -> Mixing | None:
        if self.config.model.mixing is None or (demography := self.survey.demography) is None:
            return None
        return Mixing.of(demography.ages, demography.everyone, demography.members)

    @cached_property
    def rows(self) -> np.ndarray:
        """The respondents, as the terms of the mean take them."""
        return np.hstack([self.design.x, self.traits]) if self.traits.size else self.design.x

    @cached_property
    def spec(self) -> ModelSpec:
        spec = spec_for(self.config.model, self.mixing, self.rank)
        rounded = self.survey.groups.index.isin(self.survey.heaped)
        if not rounded.any():
            return spec
        return replace(spec, family=Heaped(spec.family, None if rounded.all() else tuple(rounded.tolist())))

    @property
    def family(self) -> Family:
        return self.spec.family

    @property
    def name(self) -> str:
        terms = ["mixing"] * (self.mixing is not None)
        terms += [counted(self.spec.factors.rank, "factor")] if self.spec.factors else []
        return f"{self.family.name} with {in_words(terms)}" if terms else self.family.name

    @cached_property
    def scale(self) -> Scale:
        return Scale.checked(self.survey.groups, self.config.scaling)

    @property
    def pull_caveat(self) -> str:
        return pull_caveat(self.scale, self.config.estimates)

    @cached_property
    def waves(self) -> list[Wave]:
        return check_settings(self.survey, self.config, self.scale)

    @property
    def domains(self) -> Domains | None:
        """Those of the last wave."""
        return self.waves[-1].domains

    @cached_property
    def renormaliser(self) -> Renormaliser:
        return Renormaliser(self.spec, self.design, self.scale.scaling())

    @cached_property
    def workload(self) -> Workload:
        answers, sampler, family = self.survey.answers, self.config.sampler, self.family.given_latent
        ranges = answers.low.size - answers.missing - np.count_nonzero(exact := answers.exact)
        evaluated = np.count_nonzero(exact & (answers.low >= (family.sparse_threshold or 0))) + _RANGE_COST * ranges
        if self.survey.heaped:
            evaluated += _HEAP_COST * np.count_nonzero(answers.low >= 5)
        own_rates = self.design.group_terms is not None or self.mixing is not None or not self.spec.independent_cells
        cells = float(family.work * evaluated + own_rates * _OWN_RATE_COST * answers.low.size)
        by_gradients = sampler.method == "nuts" or self.spec.has_cell_effects
        sweeps = (sampler.draws or _SWEEPS) + (_WARMUP if sampler.warmup is None else sampler.warmup)
        rounds = _FACTOR_COST if self.spec.factors else 1
        passes = sweeps * (_GRADIENTS_PER_TRAJECTORY if by_gradients else _PASSES_PER_SWEEP * rounds)
        return Workload(len(answers.low), cells, passes)

    def placement(self, fits: int = 1) -> Placement:
        """Where it runs, as one of this many like fits."""
        return Placement(self.config.sampler, self.workload._replace(fits=fits))

    def with_sampler(self, **settings: object) -> "Problem":
        sampler = self.config.sampler.model_copy(update=settings)
        return replace(self, config=self.config.model_copy(update={"sampler": sampler}))

    def model(
        self,
        *,
        dense: bool = False,
        round_shapes: bool = False,
        dtype: DTypeLike = np.float32,
        scale: Scale | None = None,
    ) -> Model:
        """The pure core's model; with `scale`, for other known shares."""
        return build_model(
            self.survey.answers,
            self.family,
            covariates=self.design.x,
            degree_terms=self.design.degree_terms,
            group_terms=self.design.group_terms,
            known_shares=(scale or self.scale).member_shares,
            priors=self.config.model.priors,
            shrinkage=self.config.model.shrinkage,
            terms=self.spec.further_terms,
            traits=self.traits,
            dense=dense,
            round_shapes=round_shapes,
            dtype=dtype,
        )

    def cells(self, draw: Draws) -> Cell:
        """Respondents × groups, before broadcasting, for one draw."""
        return cells_at(self.family, self.spec.predictor, draw, self.rows)
