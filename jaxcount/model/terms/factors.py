"""Latent factors: each respondent has scores u, each group has loadings v, and the term is u·v − ‖v‖²/2.

So groups with like loadings are known by the same people. The second part makes the term's exponential average 1,
and a group's level keeps its meaning. The answers cannot see a rotation of both, so nothing reported depends on one.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model.arrays import Array, ByRowAndGroup, Covariates, Key, matmul
from jaxcount.model.parts import GROUP, OTHER_GROUP, RESPONDENT, Axes, Axis, ModelData, Moments, Parameter, Setting
from jaxcount.model.predictor import Term
from jaxcount.model.priors import STANDARD_NORMAL, LogNormal, Normal, Number
from jaxcount.model.special import materialised
from jaxcount.model.values import Draws, Parameters, Values

# Most of its mass is on scales too small to matter, so a factor that is not needed does little harm.
_SCALE_PRIOR = LogNormal(Setting("factor_scale_median", 0.1), Setting("factor_scale_log_sd", 1.0))
# Answers say little about what all groups share. Were that held near 0, unrelated sets of groups would seem opposed.
_MEAN_PRIOR = Normal(lambda data, values: (0.0, values.log_factor_scale))
_LOADING_PRIOR = Normal(lambda data, values: (values.mean_loading, values.log_factor_scale))
_INFORMATION_PER_REPORT = 0.1  # about a loading, when the scores are not known


def _shares(values: Values | Draws) -> Float[Array, "*draws groups"]:
    """How much each group says about a degree."""
    xp = values.log_rate.__array_namespace__()
    rates = xp.exp(values.log_rate) * values.get("real_group", 1)
    return rates / rates.sum(-1, keepdims=True)


@dataclass(frozen=True)
class Factors(Term):
    rank: int

    by_respondent = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        factor = Axis.of("factor", map(str, range(1, self.rank + 1)))
        return (
            Parameter("factor_scale", (factor,), _SCALE_PRIOR, start=0.3),
            Parameter("mean_loading", (factor,), _MEAN_PRIOR),
            Parameter("loading", (GROUP, factor), _LOADING_PRIOR, rotates=True),
            Parameter("score", (RESPONDENT, factor), STANDARD_NORMAL),
        )

    def by_row(self, values: Values | Draws, covariates: Covariates | None) -> ByRowAndGroup:
        """As one product, whose gradient is quicker than a sum's."""
        score, loading, xp = values.score, values.loading, values.loading.__array_namespace__()
        by_respondent = xp.concatenate([score, xp.ones_like(score[..., :1])], axis=-1)
        by_group = xp.concatenate([loading, -0.5 * (loading**2).sum(-1, keepdims=True)], axis=-1)
        by_factor = by_group.swapaxes(-1, -2)
        # Kept in this shape, so is its gradient, which a CPU then works out four times as fast.
        return matmul(by_respondent, by_factor if xp is np else materialised(by_factor))

    def derive(self, data: ModelData, values: Values) -> dict[str, Array]:
        return {"real_group": data.table.real_group}  # padding has a rate too

    def in_degree(self, values: Values | Draws) -> Float[Array, "*draws respondents"]:
        """The log of how far each respondent's scores raise their ties to all the groups together."""
        effects = self.by_row(values, None)
        xp = effects.__array_namespace__()
        return xp.log(matmul(xp.exp(effects), _shares(values)[..., None])[..., 0])

    def with_new_respondents(self, key: Key, values: Values) -> Values:
        return values.replace(score=jax.random.normal(key, (len(values.log_degree), self.rank), values.loading.dtype))

    @property
    def reported(self) -> dict[str, Axes]:
        return {"correlation": (GROUP, OTHER_GROUP)}

    def report(self, draws: Draws) -> dict[str, np.ndarray]:
        """`draws` also holds the family's own overdispersion, which dilutes a group's correlations."""
        mean = np.exp(draws.log_degree_mean[..., None] + draws.level)
        own_variance = np.log1p(np.maximum(draws.overdispersion - 1, 0) / mean)
        scaled = draws.loading / np.sqrt((draws.loading**2).sum(-1) + own_variance + 1e-12)[..., None]
        return {"correlation": np.where(np.eye(mean.shape[-1], dtype=bool), 1, scaled @ scaled.swapaxes(-1, -2))}

    def common_loading(self, draws: Draws) -> Float[np.ndarray, "*draws factors"]:
        """To first order, `in_degree` is the scores times this."""
        return np.asarray((_shares(draws)[..., None] * draws.loading).sum(-2))

    def curvature(self, data: ModelData, guess: Moments, values: Values) -> dict[str, Array]:
        return {"loading": (2 * guess.ties[:, None, None] + 1) * jnp.eye(self.rank)}

    def changing_precision(self, parameters: Parameters) -> dict[str, Array]:
        return {"loading": jnp.broadcast_to(jnp.exp(-2 * parameters.log_factor_scale), parameters.loading.shape)}

    def _unit(self, data: ModelData, state: Parameters) -> Float[Array, "groups factors"]:
        """About each loading's posterior spread, so that a small scale makes no funnel."""
        seen = _INFORMATION_PER_REPORT * data.table.positive[:, None]
        return jax.lax.rsqrt(seen + jnp.exp(-2 * state.log_factor_scale))

    def from_standard(self, data: ModelData, position: Parameters) -> tuple[Parameters, Number]:
        unit, mean = self._unit(data, position), position.mean_loading * jnp.exp(position.log_factor_scale)
        log_jacobian = jnp.where(data.table.real_group[:, None], jnp.log(unit), 0).sum()
        new = position.replace(mean_loading=mean, loading=mean + position.loading * unit)
        return new, log_jacobian + position.log_factor_scale.sum()

    def to_standard(self, data: ModelData, parameters: Parameters) -> Parameters:
        return parameters.replace(
            mean_loading=parameters.mean_loading * jnp.exp(-parameters.log_factor_scale),
            loading=(parameters.loading - parameters.mean_loading) / self._unit(data, parameters),
        )
