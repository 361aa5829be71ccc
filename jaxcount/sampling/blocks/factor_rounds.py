"""Under latent factors, scores and loadings pin each other, so their two steps take turns many times in a sweep.

Each respondent and each group keeps its momentum from turn to turn, and reverses it when rejected (Horowitz 1991).
So respondents follow the groups along a ridge, where steps with fresh noise would only wander.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax

from jaxcount.model.arrays import Floats
from jaxcount.model.density import Model
from jaxcount.model.parts import GROUP, RESPONDENT
from jaxcount.sampling.blocks.base import Block, Curvature
from jaxcount.sampling.blocks.factor_basis import FactorBasis
from jaxcount.sampling.blocks.groups import GroupInfo, Groups, GroupSteps, GroupTuning, move_groups
from jaxcount.sampling.blocks.scores import ScoreInfo, Scores, ScoreSteps, ScoreTuning
from jaxcount.sampling.columns import Columns
from jaxcount.sampling.metropolis import Langevin, Noise, NoiseShape
from jaxcount.sampling.start import Start
from jaxcount.sampling.state import State

ROUNDS = 10
_RULE = Langevin(first_step=0.4, acceptance=0.85)  # a rejection undoes progress, so steps are shorter than usual
_SCORES, _GROUPS, _BASIS = Scores(_RULE), Groups(_RULE, widening=0), FactorBasis()


class RoundSteps(NamedTuple):
    scores: ScoreSteps
    groups: GroupSteps


class RoundTuning(NamedTuple):
    scores: ScoreTuning
    groups: GroupTuning


class RoundInfo(NamedTuple):
    """Means over the rounds."""

    scores: ScoreInfo
    groups: GroupInfo


Carry = tuple[State, Floats, Floats, RoundInfo]  # with the respondents' momenta, and the groups'


@dataclass(frozen=True)
class FactorRounds(Block[RoundSteps, RoundTuning, RoundInfo]):
    name = "factor_rounds"

    def moves(self, model: Model) -> set[str]:
        return _SCORES.moves(model) | _GROUPS.moves(model)

    def noise_shape(self, model: Model) -> NoiseShape:
        return NoiseShape.joined(_noise_shapes(model))

    def step(self, noise: Noise, state: State, model: Model, tuning: RoundTuning) -> tuple[State, RoundInfo]:
        root = _GROUPS.root(state, model, tuning.groups)  # it rests on scales that no round moves
        scores, groups, basis = noise.split(_noise_shapes(model))

        def one_round(carry: Carry, own: tuple[Floats, Floats, Noise]) -> tuple[Carry, None]:
            state, of_scores, of_groups, mean = carry
            state, score_info, of_scores = _SCORES.move(Noise(of_scores, own[0]), state, model, tuning.scores)
            state, group_info, of_groups = move_groups(Noise(of_groups, own[1]), state, model, tuning.groups, root)
            state, _ = _BASIS.step(own[2], state, model, None)
            mean = jax.tree.map(lambda total, more: total + more / ROUNDS, mean, RoundInfo(score_info, group_info))
            return (state, of_scores, of_groups, mean), None

        first = state, scores.normal, groups.normal, self.no_info(model)
        (state, _, _, info), _ = jax.lax.scan(one_round, first, (scores.log_uniform, groups.log_uniform, basis))
        return state, info

    def no_info(self, model: Model) -> RoundInfo:
        return RoundInfo(_SCORES.no_info(model), _GROUPS.no_info(model))

    def init(self, model: Model, start: Start) -> RoundSteps:
        return RoundSteps(_SCORES.init(model, start), _GROUPS.init(model, start))

    def adapt(
        self, learned: RoundSteps, info: RoundInfo, model: Model, curvature: Curvature
    ) -> tuple[RoundSteps, Curvature]:
        scores, curvature = _SCORES.adapt(learned.scores, info.scores, model, curvature)
        groups, curvature = _GROUPS.adapt(learned.groups, info.groups, model, curvature)
        return RoundSteps(scores, groups), curvature

    def tuning(self, learned: RoundSteps, model: Model, curvature: Curvature) -> RoundTuning:
        return RoundTuning(
            _SCORES.tuning(learned.scores, model, curvature), _GROUPS.tuning(learned.groups, model, curvature)
        )


def _noise_shapes(model: Model) -> list[NoiseShape]:
    """The momenta are drawn once, and all else for every round."""
    respondents, groups, basis = Columns(model, RESPONDENT), Columns(model, GROUP), _BASIS.noise_shape(model)
    return [
        NoiseShape((respondents.width, respondents.length), (ROUNDS, respondents.length)),
        NoiseShape(groups.shape, (ROUNDS, groups.length)),
        NoiseShape((ROUNDS, *basis.normal), (ROUNDS, *basis.uniform)),
    ]
