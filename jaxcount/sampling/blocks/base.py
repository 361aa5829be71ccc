"""What a block defines. `step` is traced, for one chain; the rest runs on the host, between windows of warm-up."""

from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from jaxcount.model.density import Model
from jaxcount.model.parts import Axis
from jaxcount.sampling.columns import INTERCEPT, Columns
from jaxcount.sampling.metropolis import Noise, NoiseShape
from jaxcount.sampling.start import Start
from jaxcount.sampling.state import State

Learned = TypeVar("Learned")
Tuned = TypeVar("Tuned")
Info = TypeVar("Info")


class Curvature(NamedTuple):
    """What warm-up knows of the posterior's shape. One block learns each piece, and any may read it."""

    respondents: Float[np.ndarray, "respondents respondent_width"]  # of the log-likelihood, coordinate by coordinate
    groups: Float[np.ndarray, "groups width width"]  # of the log-density, less any `changing_precision`
    sigma_degree: float

    def share_seen(self, model: Model) -> float:
        """The share of the information about σ_α that the answers hold, of what known α's would."""
        information = np.maximum(self.respondents[np.asarray(model.table.real_respondent), INTERCEPT], 0)
        return float(np.mean((1 - 1 / (1 + information * self.sigma_degree**2)) ** 2))


@dataclass(frozen=True)
class Block(Generic[Learned, Tuned, Info]):
    """An update of some parameters that leaves the posterior alone.

    `Learned` is what warm-up keeps for it, `Tuned` what its step is given, and `Info` what its step reports. Each is
    a tree of arrays, or None for a block that needs none.
    """

    name: ClassVar[str]

    @property
    def extra_warmup(self) -> int:
        """In sweeps."""
        return 0

    def moves(self, model: Model) -> set[str]:
        """The parameters for which it is responsible. A block that only speeds up mixing names none."""
        return set()

    def noise_shape(self, model: Model) -> NoiseShape:
        raise NotImplementedError

    def step(self, noise: Noise, state: State, model: Model, tuning: Tuned) -> tuple[State, Info]:
        raise NotImplementedError

    def no_info(self, model: Model) -> Info | None:
        """Zeros, to which the steps' infos are added."""
        return None

    def init(self, model: Model, start: Start) -> Learned | None:
        return None

    def adapt(self, learned: Learned, info: Info, model: Model, curvature: Curvature) -> tuple[Learned, Curvature]:
        """Take in a window's infos, as means per sweep and chain."""
        return learned, curvature

    def tuning(self, learned: Learned, model: Model, curvature: Curvature) -> Tuned | None:
        return None


@dataclass(frozen=True)
class UnitBlock(Block[Learned, Tuned, Info]):
    """It proposes a vector for every respondent, or for every group, and accepts each by itself."""

    axis: ClassVar[Axis]

    def moves(self, model: Model) -> set[str]:
        return Columns(model, self.axis).names

    def noise_shape(self, model: Model) -> NoiseShape:
        columns = Columns(model, self.axis)
        return NoiseShape(columns.shape, (columns.length,))
