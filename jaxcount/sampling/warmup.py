"""Tuning the kernel between windows of warm-up, on the host, from the feedback of all chains together."""

from typing import Any, NamedTuple

import numpy as np

from jaxcount.model.density import DISPERSION, RATE, Model
from jaxcount.model.layout import with_dtype
from jaxcount.sampling.hamiltonian import Leapfrog, first_leapfrog, learn_leapfrog
from jaxcount.sampling.metropolis import Proposal
from jaxcount.sampling.start import Start
from jaxcount.sampling.state import Tuning

# A pull above 1 overshoots, so that successive draws are slightly opposed. The extra width keeps single blocks from
# sticking in a long tail.
_RESPONDENT_PULL, _RESPONDENT_WIDTH = 1.2, 1.27
_LONGEST_PULL, _EXTRA_WIDTH, _ACCEPTANCE = 1.2, 0.35, 0.65
_WALK_STEP, _WALK_ACCEPTANCE = 2.4, 0.44
# Under this share of the information about σ, it needs the stretch move: as guessed at the start, and as learned.
# The second is lower, since a change of mind costs a compilation.
_WEAK_AT_START, _WEAK_ANSWERS = 0.3, 0.2


def windows(sweeps: int) -> list[int]:
    """Lengths of the windows: short at first, when each teaches the most."""
    lengths: list[int] = []
    while (left := sweeps - sum(lengths)) > 0:
        length = min(5 * (len(lengths) + 1), 50)
        lengths.append(left if left < 1.5 * length else length)
    return lengths


class Adaptation(NamedTuple):
    """What warm-up has learned. Steps are pulls (1 − ρ) for Langevin proposals, and widths for random walks."""

    information: np.ndarray
    precision: np.ndarray
    shear: np.ndarray
    group_step: np.ndarray
    ridge_step: float
    stretch_step: float
    sigma_degree: float
    stretching: bool
    leapfrog: Leapfrog | None


def first_adaptation(start: Start, model: Model, random_walk: bool) -> Adaptation:
    precision = np.asarray(start.group_precision, float)
    step = _WALK_STEP if random_walk else 0.5
    sigma = float(np.exp(start.parameters.log_sigma_degree))
    information = np.asarray(start.respondent_information, float)
    stretching = (
        not random_walk
        and model.family.independent_cells
        and (not model.family.degrees_vary or _seen(information, sigma, model) < _WEAK_AT_START)
    )
    leapfrog = (
        None if model.family.independent_cells else first_leapfrog(model, start.parameters, information, precision)
    )
    shear, steps = np.zeros(len(precision)), np.full(len(precision), step)
    return Adaptation(information, precision, shear, steps, 0.5, step, sigma, stretching, leapfrog)


def learn(known: Adaptation, model: Model, random_walk: bool, feedback: Any, sigma_degree: float) -> Adaptation:
    """Take in one window's feedback, as means per sweep and chain."""
    ridge_step = _adjusted(known.ridge_step, feedback.ridge_accepted, False)
    if known.leapfrog is not None:
        return known._replace(leapfrog=learn_leapfrog(known.leapfrog, feedback.leapfrog), ridge_step=ridge_step)
    respondents, groups = feedback.respondents, feedback.groups
    information, stretch_step = known.information, known.stretch_step
    if model.family.degrees_vary:
        # The old value counts as a short step, so that a respondent who hardly moved keeps it.
        least = -0.7 * sigma_degree**-2 * model.family.bounded  # near its bound, a degree is freer than its prior
        anchor = 0.2 / (information + sigma_degree**-2)
        information = np.maximum((respondents.bend + anchor * information) / (respondents.travel + anchor), least)
        information = np.where(respondents.accepted < 0.15, 4 * known.information + 3 * sigma_degree**-2, information)
    if known.stretching or (random_walk and model.degree_terms.size):
        stretch_step = _adjusted(stretch_step, feedback.stretch_accepted, random_walk)
    precision = _learn_precision(known.precision, groups, np.asarray(model.free), known.group_step)
    return Adaptation(
        information,
        *((precision, known.shear) if random_walk else _learn_shear(precision, known.shear, groups)),
        _adjusted(known.group_step, groups.accepted, random_walk),
        ridge_step,
        stretch_step,
        sigma_degree,
        not random_walk and (known.stretching or _seen(information, sigma_degree, model) < _WEAK_ANSWERS),
        None,
    )


def _seen(information: np.ndarray, sigma_degree: float, model: Model) -> float:
    """The share of the information about σ that the answers hold, of what known α's would."""
    information = np.maximum(information[np.asarray(model.table.real_respondent)], 0)
    return float(np.mean((1 - 1 / (1 + information * sigma_degree**2)) ** 2))


def tuning_for(known: Adaptation, model: Model, random_walk: bool) -> Tuning:
    free = np.asarray(model.free)
    # Draws of σ lag by about the share of its information that is not seen. Overshoot by as much.
    lag = min(1.1 - _seen(known.information, known.sigma_degree, model), 0.45)
    group_width = 1 + _EXTRA_WIDTH / np.maximum(free.sum(1, keepdims=True), 2)
    tuned: Any = (
        known.information,
        _proposal(_WALK_STEP if random_walk else _RESPONDENT_PULL, random_walk, _RESPONDENT_WIDTH),
        known.precision,
        _root(known.precision, free),
        known.shear,
        _proposal(known.group_step[:, None], random_walk, group_width),
        _proposal(known.ridge_step, False),
        _proposal(known.stretch_step, random_walk),
        0.0 if random_walk else -lag / (1 - lag),
        known.leapfrog,
    )
    return with_dtype(Tuning(*tuned), model.table.covariates.dtype)


def _proposal(step: Any, random_walk: bool, width: Any = 1.0) -> Any:
    step = np.asarray(step, float)
    return Proposal(0 * step, step) if random_walk else Proposal(step, width * np.sqrt(step * (2 - step)))


def _adjusted(step: Any, accepted: Any, random_walk: bool) -> Any:
    if random_walk:
        return step * np.exp(1.5 * (accepted - _WALK_ACCEPTANCE))
    return np.clip(step * np.exp(2 * (accepted - _ACCEPTANCE)), 1e-3, _LONGEST_PULL)


def _among_free(matrix: np.ndarray, free: np.ndarray) -> np.ndarray:
    return np.where(free[:, :, None] & free[:, None, :], matrix, np.eye(free.shape[1]))


def _root(precision: np.ndarray, free: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(_among_free(precision, free))).mT * free[:, :, None]


def _learn_precision(precision: np.ndarray, secant: Any, free: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Regress the changes in slope on the steps that caused them.

    Unlike a covariance of draws or of slopes, this is nearly exact after a few steps, even while a chain still drifts.
    """
    lower = np.linalg.cholesky(_among_free(precision, free))
    bend = np.linalg.solve(lower, secant.bend) @ lower
    travel = lower.mT @ secant.travel @ lower
    anchor = 0.1 * np.minimum(step, 1)[:, None, None] * np.eye(free.shape[1])
    change = np.linalg.solve(travel + anchor, (bend + anchor).mT)
    values, vectors = np.linalg.eigh((change + change.mT) / 2)
    change = (vectors * np.clip(values, 0.25, 16)[:, None, :]) @ vectors.mT
    return np.where(free[:, :, None] & free[:, None, :], lower @ change @ lower.mT, precision * _lone(free))


def _learn_shear(precision: np.ndarray, shear: np.ndarray, secant: Any) -> tuple[np.ndarray, np.ndarray]:
    """Hand the link between rate and dispersion over from the precision, which is linear, to the shear."""
    moved = secant.growth > 0
    pace = np.where(moved, secant.growth, 1) / np.where(moved, secant.travel[:, DISPERSION, DISPERSION], 1)
    link = moved * precision[:, RATE, DISPERSION] / precision[:, RATE, RATE]
    back = np.tile(np.eye(precision.shape[1]), (len(shear), 1, 1))
    back[:, RATE, DISPERSION] = -link
    return back.mT @ precision @ back, shear + link / pace


def _lone(free: np.ndarray) -> np.ndarray:
    return np.eye(free.shape[1]) * ~free[:, :, None]
