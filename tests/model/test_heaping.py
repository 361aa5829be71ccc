import math
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import stats

import jaxcount as jc
from jaxcount import core
from jaxcount.config.loading import changed
from jaxcount.model.families import Heaped, ZeroInflated
from jaxcount.model.families.cells import Cell
from jaxcount.model.families.heaped import ROUNDINGS
from jaxcount.model.variates import make_key
from jaxcount.workflows.sources import problem_for
from tests.helpers import page_text, point_at

HEAPED = Heaped(core.FAMILIES["negative_binomial"])
CHANCES = dict(zip((rule.name for rule in ROUNDINGS), np.float32([0.1, 0.25, 0.2, 0.4, 0.3, 0.35, 0.5]), strict=True))
COUNTS = np.arange(1500)


def rounding_matrix(own):
    """True counts × answers, written out from the docs."""
    matrix = np.zeros((len(COUNTS), len(COUNTS) + 100))
    for count in COUNTS:
        band = 18 if count >= 18 else 8 if count >= 8 else 3
        steps = [(100, 78, "to_100_from_78"), (50, 38, "to_50_from_38"), (10, 8, f"to_10_from_{band}")]
        left = 1.0
        for step, first, name in [*steps, (5, 3, f"to_5_from_{band}")]:
            if count >= first:
                matrix[count, step * math.floor(count / step + 0.5)] += left * own[name]
                left *= 1 - float(own[name])
        matrix[count, count] += left
    return matrix


def negative_binomial_cell(mean, omega, own):
    rate = mean * np.log(omega) / (omega - 1)
    return Cell(np.float32(1), np.float32(rate), {"dispersion": np.float32(np.log(omega)), **own})


@jax.jit
def log_prob(low, high, cell):
    return core.log_prob(HEAPED, low, high, cell.degree, cell.rate, **cell.own)


def test_every_kind_of_answer_matches_a_sum_over_true_counts():
    low = np.float32([*range(260), *range(130), *range(1, 131)])
    high = np.float32([*range(260), *(low[260:390] + np.resize([1, 2, 3, 4, 9, 30, 61], 130)), *[np.inf] * 130])
    for mean, omega in ((8, 3), (60, 40)):
        mass = stats.nbinom(mean / (omega - 1), 1 / omega).pmf(COUNTS) @ rounding_matrix(CHANCES)
        expected = [mass[int(start) : int(min(stop, 2000)) + 1].sum() for start, stop in zip(low, high, strict=True)]
        found = log_prob(low, high, negative_binomial_cell(mean, omega, CHANCES))
        np.testing.assert_allclose(found, np.log(expected), atol=2e-3)

    # A fifth of the counts from 8 go to the nearest 10, and three tenths of those from 3 to the nearest 5.
    own = CHANCES | {"to_10_from_8": np.float32(0.2), "to_5_from_8": np.float32(0.3 / 0.8)}
    found = np.exp(log_prob(low, high, negative_binomial_cell(8, 3, own)))
    np.testing.assert_allclose(found[[5, 9, 10]], [0.191922, 0.035325, 0.196777], atol=2e-6)


def test_draws_follow_those_probabilities():
    cell = negative_binomial_cell(60, 40, CHANCES)
    counts = jax.jit(HEAPED.draw)(make_key(1), cell.replace(degree=np.ones(200_000, np.float32)))
    expected = 200_000 * stats.nbinom(60 / 39, 1 / 40).pmf(COUNTS) @ rounding_matrix(CHANCES)
    seen, often = np.bincount(np.int32(counts), minlength=len(expected)), expected > 20
    assert np.abs((seen - expected)[often] / np.sqrt(expected[often])).max() < 4.2


@pytest.mark.slow
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("inflated", [False, True])
def test_a_table_rounds_only_in_the_chosen_groups(dense, inflated):
    ends = [(0, 0), (1, 1), (3, 3), (5, 5), (12, 12), (20, 20), (50, 50), (0, 3), (6, 10), (11, np.inf), (0, np.inf)]
    low, high = np.float32(ends).T[:, :, None].repeat(2, axis=2)
    family = Heaped(ZeroInflated(HEAPED.base) if inflated else HEAPED.base, (False, True))
    model = core.build_model(core.Answers(low, high), family, dense=dense)
    log_degree, mean, omega = np.linspace(-1, 1, len(ends)), np.array([6.0, 9]), np.array([5.0, 8])
    log_rate, share = np.log(mean * np.log(omega) / (omega - 1)), np.full(2, 0.3 * inflated)
    point = point_at(
        family,
        log_degree,
        log_rate,
        np.log(omega),
        np.zeros((2, 0)),
        zero_inflation=share,
        rounding_chance=np.array([*CHANCES.values()]),
    )
    shape = np.exp(log_degree)[:, None] * mean / (1 - share) / (omega - 1)
    mass = (1 - share[0]) * stats.nbinom(shape[..., None], 1 / omega[:, None]).pmf(COUNTS) + share[0] * (COUNTS == 0)
    mass[:, 1] = (mass[:, 1] @ rounding_matrix(CHANCES))[:, : len(COUNTS)]
    expected = np.log((mass * ((low[..., None] <= COUNTS) & (high[..., None] >= COUNTS))).sum(2)).sum()
    found = jax.jit(core.log_likelihood, static_argnums=0)(family, model.table, point)
    assert found == pytest.approx(expected, rel=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["negative_binomial", "poisson", "barrier"])
def test_gradients_match_finite_differences(name):
    ends = [[(0, 0), (3, 3)], [(10, 10), (50, 50)], [(6, 10), (1, 1)], [(11, np.inf), (5, 5)]]
    low, high = np.float32(ends).transpose(2, 0, 1)
    priors = core.Priors(mu_level_mean=-3.0 if name == "barrier" else 2, sigma_level_scale=0.3, sigma_degree_scale=0.3)
    with jax.enable_x64(True):
        family = Heaped(core.FAMILIES[name])
        model = core.build_model(core.Answers(low, high), family, priors=priors.replace(mu_degree_sd=0.1), dtype=float)
        flat, unravel = ravel_pytree(jax.jit(core.draw_prior)(make_key(1), model))
        density = jax.jit(jax.value_and_grad(lambda flat: core.log_density(model, unravel(flat))))
        changes = [(density(flat + step)[0] - density(flat - step)[0]) / 2e-5 for step in 1e-5 * jnp.eye(len(flat))]
        np.testing.assert_allclose(density(flat)[1], changes, rtol=1e-3, atol=1e-4, equal_nan=False)


@pytest.mark.exhaustive
def test_planted_rounding_is_found_scored_checked_and_saved(tmp_path):
    shape = {"respondents": 400, "groups": 8, "prevalence": (0.01, 0.06), "heaping": True, "missing": 0.03, "seed": 1}
    simulation = jc.simulate(**shape)
    fit = jc.fit(simulation.survey, progress=False)
    assert fit.converged and not fit.check().verdicts.flagged.any()
    error = (fit.heaping.probability - simulation.heaping.probability) / (fit.heaping.high - fit.heaping.low)
    assert error.abs().max() < 0.9  # 3.5 standard deviations
    assert (fit.heaping.high - fit.heaping.low)[:3].max() < 0.15

    known = simulation.survey.groups.reset_index()[["group", "known_size"]]
    plain = jc.fit(jc.Survey.from_frame(simulation.to_frame(), known, population=1e7), progress=False)
    assert plain.heaping is None and "heaping=True" in plain.check().advice.set_index("kind").remedy["heaping"]
    table = jc.compare(fit, plain, progress=False)
    assert table.model.tolist() == ["heaped negative_binomial", "negative_binomial"]
    assert table.elpd_diff[1] < -4 * table.elpd_diff_se[1]

    fit.save(tmp_path / "run", report=True)
    loaded = jc.load(tmp_path / "run")
    assert loaded.problem.family == HEAPED and np.allclose(loaded.heaping.probability, fit.heaping.probability)
    assert "rounded to the nearest 5" in page_text(tmp_path / "run" / "report.html")


def test_a_run_with_widened_answers_opens_as_it_was_and_is_refitted_from_its_file(stored, tmp_path):
    reference = Path(__file__).parents[1] / "reference"
    files = {"file": str(reference / "survey.csv"), "groups": str(reference / "groups.csv"), "id": "id"}
    config = changed(stored.config, {"survey": {**files, "heaping": True}})
    replace(stored, config=config, survey=replace(stored.survey, config=config.survey)).save(tmp_path / "old")
    old = jc.load(tmp_path / "old")
    assert old.survey.widened and old.problem.family == HEAPED.base
    assert problem_for(old, {}).family == HEAPED
