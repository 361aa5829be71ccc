"""The posterior is Stan's, on a survey that every clone has. reference/README.md says how the reference was made."""

import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from scripts.stan_reference import EXTENDED, FACTORS, POPULATION, REFERENCE, summarise

COVARIATES = ["sex", "age"]


def gaps_from_stan(**settings):
    survey = jc.Survey.from_file(REFERENCE / "survey.csv", REFERENCE / "groups.csv", id="id", population=POPULATION)
    fit = jc.fit(survey, degree_covariates=COVARIATES, group_covariates=COVARIATES, progress=False, **settings)
    return gaps(fit, REFERENCE)


def gaps(fit, folder):
    """How far each mean and sd is from Stan's, in Monte Carlo errors of the difference."""
    assert fit.converged
    stan = pd.read_csv(folder / "posterior.csv", index_col=["variable", "position"])
    draws = {name: fit.posterior["posterior"][name].to_numpy() for name in stan.index.unique("variable")}
    if "correlation" in draws:
        draws["correlation"] = draws["correlation"][..., *np.triu_indices(len(fit.groups), 1)]
    ours = summarise(draws)
    assert ours.index.equals(stan.index)
    return pd.DataFrame(
        {
            name: (ours[name] - stan[name]) / np.hypot(ours[f"{name}_mcse"], stan[f"{name}_mcse"])
            for name in ("mean", "sd")
        }
    )


def disagreements(gaps):
    """By chance the gaps are about standard normal. One may be far out, or many may each be a little too large."""
    far = gaps.stack()[lambda gap: ~(gap.abs() < 5)]
    typical = np.sqrt((gaps**2).mean())
    return far.to_dict() | typical[typical > 1.3].to_dict()


def test_means_and_spreads_are_stans():
    assert not disagreements(gaps_from_stan())


@pytest.mark.parametrize(
    ("prior", "moved"),
    [({"inverse_overdispersion_a": 2}, "overdispersion"), ({"group_effect_sd": 1}, "group_effect")],
    ids=["overdispersion", "group_effect"],
)
def test_another_prior_is_told_from_stans(prior, moved):
    assert (moved, "mean") in {(key[0], key[-1]) for key in disagreements(gaps_from_stan(priors=prior))}


def by_both_samplers(gibbs_draws, nuts_draws):
    gibbs = pytest.param({"draws": gibbs_draws}, id="gibbs", marks=pytest.mark.slow)
    nuts = pytest.param({"method": "nuts", "draws": nuts_draws}, id="nuts", marks=pytest.mark.exhaustive)
    return pytest.mark.parametrize("sampler", [gibbs, nuts])


@by_both_samplers(3000, 700)
def test_heaping_and_mixing_are_stans(sampler):
    groups = [*(f"known_{number}" for number in range(1, 6)), "hidden_1", "hidden_2"]
    survey = jc.Survey.from_file(EXTENDED / "survey.csv", groups, id="id", population=POPULATION, heaping=True)
    assert not disagreements(
        gaps(jc.fit(survey, mixing=EXTENDED / "profiles.csv", progress=False, **sampler), EXTENDED)
    )


@by_both_samplers(4000, 2000)
def test_factors_are_stans(sampler):
    survey = jc.Survey.from_file(FACTORS / "survey.csv", FACTORS / "groups.csv", id="id", population=POPULATION)
    assert not disagreements(gaps(jc.fit(survey, factors=2, progress=False, **sampler), FACTORS))
