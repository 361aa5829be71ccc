"""What follows from the parts' declarations."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jaxtyping import TypeCheckError

from jaxcount import core
from jaxcount.model.parts import Parameter
from jaxcount.model.predictor import Term, expected_log_degree
from jaxcount.model.priors import STANDARD_NORMAL
from jaxcount.model.values import Draws
from jaxcount.sampling import gibbs, nuts
from tests.model.tastes import Tastes

ANSWERS = core.Answers.from_counts(np.arange(8).reshape(4, 2) % 3)
COVARIATES = {"covariates": np.array([[-1.5], [0.5], [0.25], [0.75]]), "group_terms": np.ones((2, 1), bool)}


def test_the_mean_is_the_sum_of_the_terms_for_any_leading_axes():
    generator, x = np.random.default_rng(0), COVARIATES["covariates"]
    shapes = {"level": (2,), "group_effect": (2, 1), "score": (4, 3), "loading": (2, 3)}
    draws = Draws({name: generator.normal(size=(5, 6, *shape)) for name, shape in shapes.items()})
    predictor = core.build_model(ANSWERS, terms=[Tastes(3)], **COVARIATES).spec.predictor
    one = draws.at((4, 1))
    expected = one.level + x @ one.group_effect.T + one.score @ one.loading.T
    np.testing.assert_allclose(predictor.log_mean(draws, x)[4, 1], expected)
    np.testing.assert_allclose(predictor.log_mean(predictor.among(one, np.array([1])), x), expected[:, 1:])


def test_a_dispersions_coordinate_has_its_inverse_and_derivative_however_few_know_the_group():
    positives = np.array([0, 1, 5, 12, 400])
    model = core.build_model(core.Answers.from_counts(1 * (np.arange(500)[:, None] < positives)))
    transform = model.spec.parameter("dispersion").prior.transform
    dispersion = np.float32([[1e-4], [0.1], [2], [14]]) * np.ones(5, np.float32)
    coordinate = transform.coordinate(model, dispersion)
    value, slope = jax.jvp(lambda own: transform.value(model, own), (coordinate,), (np.ones_like(dispersion),))
    np.testing.assert_allclose(value, dispersion, rtol=1e-4)
    np.testing.assert_allclose(transform.derivative(model, coordinate), slope, rtol=1e-4)


def test_a_parameter_that_no_block_moves_is_refused():
    @dataclass(frozen=True)
    class Trend(Term):
        parameters = (Parameter("trend", (), STANDARD_NORMAL),)

    with pytest.raises(ValueError, match="No block moves trend"):
        gibbs.blocks_for(core.build_model(ANSWERS, terms=[Trend()]), core.Options())


def test_an_unknown_prior_is_refused():
    with pytest.raises(ValueError, match="sigma_dof"):
        core.build_model(ANSWERS, priors=core.Priors(sigma_dof=2))


def test_shapes_are_checked_under_pytest():
    with pytest.raises(TypeCheckError):
        expected_log_degree(Draws(mu_degree=np.zeros(()), degree_effect=np.zeros(4)), np.zeros(4))


@pytest.mark.parametrize(("family", "shrinkage"), [("poisson", True), ("barrier", False)])
def test_the_coordinates_of_nuts_come_with_their_jacobian(family, shrinkage):
    model = core.build_model(ANSWERS, family, shrinkage=shrinkage, **COVARIATES)
    zeros = core.Parameters({own.coordinate: np.zeros(model.shape(own.axes)) for own in model.spec.parameters})
    free = ravel_pytree(core.Parameters({own.coordinate: own.free(model) for own in model.spec.parameters}))[0]
    flat, unravel = ravel_pytree(zeros)
    flat = np.where(free, np.random.default_rng(1).normal(size=len(flat)), 0).astype(np.float32)

    @jax.jit
    def both(flat):
        parameters, log_jacobian = nuts._parameters_at(model, unravel(flat))
        for part in reversed(model.spec.parts):
            parameters = part.to_standard(model, parameters)
        matrix = jax.jacfwd(lambda flat: ravel_pytree(nuts._parameters_at(model, unravel(flat))[0])[0])(flat)
        return ravel_pytree(parameters)[0], log_jacobian, matrix

    back, log_jacobian, matrix = jax.device_get(both(flat))
    np.testing.assert_allclose(back, flat, atol=1e-5)
    assert abs(log_jacobian) > 0.1
    assert log_jacobian == pytest.approx(np.linalg.slogdet(matrix[np.ix_(free, free)])[1], abs=1e-4)
