"""A term from outside the package, with a vector for each respondent and for each group."""

from dataclasses import dataclass

import numpy as np

from jaxcount.model.arrays import matmul
from jaxcount.model.parts import GROUP, RESPONDENT, Axis, Parameter
from jaxcount.model.predictor import Term
from jaxcount.model.priors import STANDARD_NORMAL, Normal


@dataclass(frozen=True)
class Tastes(Term):
    rank: int
    by_respondent = True

    @property
    def parameters(self):
        factor = Axis("factor", lambda table: np.ones(self.rank, bool))
        return (
            Parameter("score", (RESPONDENT, factor), STANDARD_NORMAL, kept=False),
            Parameter("loading", (GROUP, factor), Normal(lambda data, values: (0.0, -1.0))),
        )

    def by_row(self, values, covariates):
        return matmul(values.score, values.loading.swapaxes(-1, -2))
