import stat

import jax
import numpy as np
import pytest

import jaxcount as jc
from jaxcount import core
from jaxcount.model.variates import make_key
from jaxcount.sampling.history import Thinned
from jaxcount.workflows import fitting
from tests.helpers import assert_same_posterior, with_counts, with_known


def test_truth_is_recovered(simulated, fitted):
    assert fitted.converged
    truth, found = simulated.respondents.degree, fitted.respondents
    assert 0.9 < ((found.degree_low < truth) & (truth < found.degree_high)).mean() < 0.99
    groups, truth = fitted.groups, simulated.groups
    assert ((groups.sampling_low < truth["size"]) & (truth["size"] < groups.sampling_high)).sum() >= 13
    assert (
        (groups.overdispersion_low < truth.overdispersion) & (truth.overdispersion < groups.overdispersion_high)
    ).sum() >= 13


def test_same_seed_same_draws(simulated, fitted):
    assert jc.fit(simulated.survey, progress=False).posterior.equals(fitted.posterior)
    assert not jc.fit(simulated.survey, seed=2, progress=False).posterior.equals(fitted.posterior)


@pytest.mark.slow
def test_nuts_agrees_with_gibbs(simulated_with_covariates):
    settings = {"degree_covariates": ["sex", "age"], "group_covariates": {"known_1": ["sex"]}, "progress": False}
    gibbs = jc.fit(simulated_with_covariates.survey, **settings)
    assert_same_posterior(
        gibbs, jc.fit(simulated_with_covariates.survey, method="nuts", warmup=300, draws=400, **settings)
    )


@pytest.mark.parametrize("settings", [{"proposal": "random_walk"}, {"precision": "float64"}])
@pytest.mark.slow
def test_variants_agree(simulated, fitted, settings):
    other = jc.fit(simulated.survey, progress=False, **settings)
    assert other.converged
    assert other.posterior["posterior"]["degree"].dtype == settings.get("precision", "float32")
    assert_same_posterior(fitted, other)


@pytest.mark.slow
def test_listed_and_dense_layouts_take_the_same_step(simulated_with_covariates):
    answers = simulated_with_covariates.survey.answers
    choices = {"covariates": np.arange(300)[:, None] % 2 - 0.5, "group_terms": np.arange(16)[:, None] > 2}
    listed, dense = (core.build_model(answers, dense=dense, **choices) for dense in (False, True))
    chains, tuning, options = core.warm_up(listed, answers, chains=1)
    first = jax.tree.map(lambda leaf: leaf[0], chains)
    step = jax.jit(
        lambda model: core.sweep(make_key(0), core.state_at(model, first), model, tuning, options)[0].parameters
    )
    after = step(listed)
    assert np.abs(after.log_degree - first.log_degree).mean() > 0.05
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), after, step(dense))


def test_ordinary_oddities_fit(simulated):
    generator = np.random.default_rng(0)
    counts = generator.poisson(np.exp(generator.normal(0, 0.6, (300, 1))) * np.linspace(0.2, 2, 16))
    counts[:, -1], counts[0] = 0, 0
    fit = jc.fit(with_counts(simulated.survey, counts), progress=False)
    assert fit.converged
    assert fit.groups.overdispersion[:-1].max() < 1.3
    assert fit.groups.few_answers.tolist() == [False] * 15 + [True]
    assert fit.groups.size_low.iloc[-1] < fit.groups["size"][:-1].min() / 100


def test_large_answers_with_little_overdispersion_mix_well():
    """They leave a narrow ridge in rate and dispersion. Steps that ignore its curve give a tenth of this."""
    survey = jc.simulate(respondents=300, groups=16, prevalence=[0.01, 0.2], overdispersion=[1.05, 1.3], seed=1).survey
    assert jc.fit(survey, draws=1000, progress=False).facts["min_ess_bulk"] > 600


@pytest.mark.slow
def test_equal_degrees_converge_and_the_null_model_fits_them():
    survey = jc.simulate(respondents=300, groups=16, family="erdos_renyi", seed=3).survey
    free, null = (jc.fit(survey, family=family, progress=False) for family in ("poisson", "erdos_renyi"))
    assert free.converged and null.converged
    assert free.posterior["posterior"]["sigma_degree"].median() < 0.1
    assert null.respondents.degree.nunique() == 1
    assert null.respondents.degree[0] == pytest.approx(300, rel=0.06)


def test_no_known_size_gives_relative_degrees(simulated):
    fit = jc.fit(with_known(simulated.survey, [np.nan] * 16), progress=False)
    assert fit.groups["size"].isna().all()
    np.testing.assert_allclose(np.log(fit.posterior["posterior"]["degree"]).mean("respondent"), 0, atol=1e-4)
    assert "relative" in " ".join(fit.notes)


@pytest.mark.parametrize("stop_after", [3, 7])
def test_an_interrupted_run_resumes_to_the_same_draws(simulated, fitted, tmp_path, stop_after):
    checkpoint, calls = fitting.checkpoint_for(fitted.problem, tmp_path / "saved", True, True), []

    def interrupt(*progress):
        calls.append(progress)
        if len(calls) > stop_after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitting.fit_problem(fitted.problem, interrupt, checkpoint=checkpoint)
    assert stat.S_IMODE((tmp_path / "saved").stat().st_mode) == 0o600
    with pytest.raises(jc.InputError, match="other data or settings"):
        jc.fit(simulated.survey, seed=2, checkpoint=tmp_path / "saved", progress=False)
    calls.clear()
    resumed = fitting.fit_problem(fitted.problem, lambda *progress: calls.append(progress), checkpoint=checkpoint)
    assert calls[1][1] > 0, "it started again"
    assert resumed.posterior.equals(fitted.posterior)


@pytest.mark.slow
def test_a_large_survey_streams_its_degrees(tmp_path):
    simulation = jc.simulate(respondents=6000, groups=8, seed=4)
    fit = jc.fit(simulation.survey, memory_mb=5, progress=False)
    assert fit.converged
    assert fit.posterior["posterior"].sizes["respondent"] == 2000
    assert fit.posterior["thinned"]["degree"].nbytes <= 5e6
    truth, found = simulation.respondents.degree, fit.respondents
    assert ((found.degree_low < truth) & (truth < found.degree_high)).mean() == pytest.approx(0.95, abs=0.015)
    fit.save(tmp_path / "run")
    assert jc.load(tmp_path / "run").draws(20)["log_degree"].shape[1] == 6000


def test_thinning_keeps_evenly_spaced_rows():
    kept = Thinned()
    for start in range(0, 70, 7):
        rows = np.arange(start, start + 7)[None, :, None]
        kept = kept.add(rows, rows, 7, 1, 20)
    assert kept.whole()[1].ravel().tolist() == list(range(0, 70, 4))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_explained(simulated):
    with pytest.raises(jc.InputError, match="finds no GPU"):
        jc.fit(simulated.survey, device="gpu", progress=False)
