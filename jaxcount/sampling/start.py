"""Where the chains begin: moment estimates, improved by a short optimisation, then spread out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model.answers import Answers
from jaxcount.model.arrays import Array
from jaxcount.model.density import Model, log_density, values_of
from jaxcount.model.layout import padded, with_dtype
from jaxcount.model.parts import GROUP, RESPONDENT, Moments
from jaxcount.model.terms.degrees import above_floor, with_floor
from jaxcount.model.values import Draws, Parameters
from jaxcount.runtime.programs import call
from jaxcount.sampling.columns import INTERCEPT, Columns

_STEPS = 16


class Start(NamedTuple):
    """A good point, and a first guess at the curvature there."""

    parameters: Parameters
    respondent_information: Float[Array, "respondents respondent_width"]
    group_precision: Float[Array, "groups width width"]


def moments(model: Model, answers: Answers) -> Moments:
    """Rough estimates from totals and residuals, on the host."""
    # In one memory order, since rounding here decides the draws.
    counts, answered = (np.ascontiguousarray(part, np.float32) for part in (answers.rough_counts(), answers.answered))
    ties = counts.sum(0, dtype=float) + 0.5
    degree, weight = np.ones(len(counts), np.float32), np.ones(len(ties), np.float32)
    variance = 0.5
    for _ in range(3):
        exposure = degree @ answered + 0.5
        mean = (ties / exposure).astype(np.float32)
        expected, seen = answered @ (mean * weight), counts @ weight
        variance = float(np.clip((((seen - expected) ** 2 - seen).sum()) / (expected**2).sum(), 0.02, 3))
        if model.spec.degrees.vary:
            degree = (seen + 1 / variance) / (expected + 1 / variance)
        squares = (1 / degree) @ counts**2 / mean - 2 * ties + exposure * mean
        overdispersion = np.clip(squares / (answered.sum(0) + 1), 1.1, 20)
        if model.family.is_overdispersed:
            weight = (1 / overdispersion).astype(np.float32)
    centre = np.log(degree).mean()
    mu_degree = model.spec.levels.guess_mu_degree(model, np.log(mean) + centre)
    log_degree = np.log(degree) - centre + mu_degree
    if (floor := model.spec.degrees.floor(answers, model.family.true_range)) is not None:
        # A degree just above one wild answer is a poor local mode, so start well clear of it.
        log_degree = np.maximum(log_degree, np.log(2.5 * floor + 1))
    rows, columns = model.shape((RESPONDENT, GROUP))

    def per_group(values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, columns - len(values)), "edge")

    guess = Moments(
        log_degree=padded(log_degree, rows),
        mu_degree=np.array(mu_degree),
        sigma_degree=np.sqrt(np.log1p(variance)),
        information=padded(degree * (answered @ (mean * weight)), rows),
        mean=per_group(mean * np.exp(centre)),
        overdispersion=per_group(overdispersion),
        ties=per_group(ties * weight),
    )
    return with_dtype(guess, model.dtype)


def _first_guess(model: Model, guess: Moments) -> Start:
    parameters = model.zeros()
    for parameter in model.spec.parameters:
        if parameter.start is not None:
            value = jnp.full_like(parameters[parameter.coordinate], parameter.start)
            parameters |= {parameter.coordinate: parameter.prior.transform.coordinate(model, value)}
    for part in model.spec.parts:
        parameters |= part.start(model, guess, values_of(model, parameters))

    values, columns = values_of(model, parameters), Columns(model, GROUP)
    precision = jnp.tile(jnp.eye(columns.width, dtype=model.dtype), (columns.length, 1, 1))
    for part in model.spec.parts:
        for name, curvature in part.curvature(model, guess, values).items():
            own_columns = columns.slices[name]
            precision = precision.at[:, own_columns, own_columns].set(
                jnp.expand_dims(curvature, range(curvature.ndim, 3))
            )
    return Start(parameters, Columns(model, RESPONDENT).join({"log_degree": guess.information}), precision)


def find_start(model: Model, guess: Moments) -> Start:
    """Climb the density from the moment estimates. The scales stay fixed, since the joint mode has σ = 0."""
    import optax

    start = _first_guess(model, guess)
    if model.spec.has_cell_effects:  # with latent effects at zero, the mode is no better a start
        return start
    # A family's shared parameters are quickly found by the sampler, and slow to compile derivatives in.
    model = replace(model, spec=replace(model.spec, family=model.family.holding_shared))
    first, columns = start.parameters, Columns(model, GROUP)
    diagonal = jnp.diagonal(start.group_precision, axis1=1, axis2=2)
    scales = columns.split(jnp.where(columns.free, jnp.minimum(3 * jax.lax.rsqrt(diagonal), 0.5), 0))
    # At the joint mode the α's soak up overdispersion, which in a large survey is many standard errors off. So the
    # dispersions wait for the sampler.
    scales.pop("raw_dispersion", None)
    precision = guess.information + guess.sigma_degree**-2
    scales["log_degree"] = jnp.where(model.free("log_degree"), jax.lax.rsqrt(precision), 0)
    scales |= {parameter.coordinate: jnp.full_like(first[parameter.coordinate], 0.5) for parameter in model.spec.shared}
    origin = first.replace(log_degree=above_floor(model.table, first.log_degree))

    def at(offsets: dict[str, Array]) -> Parameters:
        moved = origin | {name: origin[name] + scales[name] * offset for name, offset in offsets.items()}
        return moved.replace(log_degree=with_floor(model.table, moved.log_degree))

    optimiser = optax.adam(optax.linear_schedule(0.5, 0.05, _STEPS), b1=0.5)

    def step(_: Array, carry: tuple) -> tuple:
        offsets, state = carry
        gradient = jax.grad(lambda offsets: -log_density(model, at(offsets)))(offsets)
        update, state = optimiser.update(jax.tree.map(jnp.nan_to_num, gradient), state)
        return optax.apply_updates(offsets, update), state

    zeros = jax.tree.map(jnp.zeros_like, scales)
    offsets, _ = jax.lax.fori_loop(0, _STEPS, step, (zeros, optimiser.init(zeros)))
    return start._replace(parameters=at(offsets))


def stand_in(model: Model, guess: Moments) -> Start:
    """A start of the right shapes and the same options, so that the kernel can compile while the real one does."""
    ones = Parameters(
        {parameter.coordinate: np.ones(model.shape(parameter.axes), model.dtype) for parameter in model.spec.parameters}
    )
    groups, width = Columns(model, GROUP).shape
    information = Columns(model, RESPONDENT).join({"log_degree": guess.information})
    precision = np.tile(np.eye(width, dtype=model.dtype), (groups, 1, 1))
    return Start(ones.replace(log_sigma_degree=np.log(guess.sigma_degree)), information, precision)


def spread_out(generators: Sequence[np.random.Generator], model: Model, start: Start) -> Parameters:
    """Each chain's first state, more scattered than the posterior so that R-hat can see chains that fail to meet."""

    def normal(shape: tuple[int, ...]) -> np.ndarray:
        return np.stack([generator.standard_normal(shape) for generator in generators])

    centre, respondents, groups = start.parameters, Columns(model, RESPONDENT), Columns(model, GROUP)
    prior_precision = np.where(np.arange(respondents.width) == INTERCEPT, np.exp(-2 * centre.log_sigma_degree), 1)
    by_respondent = (start.respondent_information + prior_precision) ** -0.5
    by_group = np.minimum(2 * np.diagonal(start.group_precision, axis1=1, axis2=2) ** -0.5, 0.5)
    state = for_each_chain(centre, len(generators))
    for columns, scale in ((respondents, by_respondent), (groups, by_group)):
        state |= columns.split(columns.join(centre) + columns.free * scale * normal(scale.shape))
    if model.table.floor is not None:
        state = state.replace(log_degree=np.maximum(state.log_degree, np.log(2 * model.table.floor + 0.1)))
    for parameter in model.spec.parameters:
        if parameter.axes == (RESPONDENT, GROUP):
            scale = (1 + 4 * np.asarray(model.table.rough_counts)) ** -0.5
            state |= {parameter.coordinate: parameter.free(model) * scale * normal(scale.shape)}
    return with_dtype(state, model.dtype)


def for_each_chain(parameters: Parameters, chains: int) -> Parameters:
    return parameters.map(lambda values: np.repeat(np.asarray(values)[None], chains, axis=0))


def _coordinates(model: Model, values: dict[str, Array]) -> dict[str, Array]:
    return {name: model.spec.parameter(name).prior.transform.coordinate(model, own) for name, own in values.items()}


def at_draws(model: Model, states: Parameters, draws: Draws) -> Parameters:
    """Each chain's state moved to a draw of an earlier fit, as far as draws keep it."""
    kept = [parameter for parameter in model.spec.parameters if parameter.name in draws]
    values = {parameter.name: padded(draws[parameter.name], *states[parameter.coordinate].shape) for parameter in kept}
    coordinates = call(_coordinates, (), model, with_dtype(values, model.dtype), quick_compile=True)
    for parameter in kept:
        usable = (
            np.isfinite(coordinates[parameter.name])
            & (parameter.free(model) | parameter.fixed)
            & model.real(parameter.axes)
        )
        states |= {parameter.coordinate: np.where(usable, coordinates[parameter.name], states[parameter.coordinate])}
    if model.table.floor is not None:  # a saved degree may have been rounded to its bound
        states = states.replace(log_degree=np.maximum(states.log_degree, np.log(1.001 * model.table.floor + 1e-3)))
    return with_dtype(states, model.dtype)
