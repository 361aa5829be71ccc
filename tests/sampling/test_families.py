import numpy as np
import pytest

import jaxcount as jc
from tests.helpers import with_known


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["lognormal", "correlated", "barrier"])
def test_each_family_recovers_its_truth_and_reports(family, tmp_path):
    settings = {"prevalence": (0.004, 0.02), "overdispersion": (2, 5), "correlation": 0.7, "missing": 0.03}
    simulation = jc.simulate(respondents=250, groups=8, family=family, seed=1, **settings)
    fit = jc.fit(simulation.survey, family=family, progress=False)
    groups, truth, own = fit.groups, simulation.groups, fit.problem.family.reported_by_group[-1]
    assert fit.converged
    assert ((groups.sampling_low < truth["size"]) & (truth["size"] < groups.sampling_high)).sum() >= 6
    assert ((groups[f"{own}_low"] < truth[own]) & (truth[own] < groups[f"{own}_high"])).sum() >= 6
    if family == "correlated":
        draws, apart = fit.posterior["posterior"]["correlation"].to_numpy(), ~np.eye(8, dtype=bool)
        true = simulation.correlation.set_index("group").to_numpy()
        assert (np.abs(draws.mean((0, 1)) - true)[apart] / draws.std((0, 1))[apart]).max() < 3.5
        assert draws.mean((0, 1))[apart & (true > 0)].mean() > 0.45
        assert fit.rescale(rule="correlation").groups["size"].notna().all()
    if family == "barrier":
        doubled = with_known(simulation.survey, simulation.survey.groups.known_size * [2, *[1] * 7])
        before, after = (
            jc.fit(survey, family=family, draws=600, progress=False).groups.filter(regex="^size_[lh]")
            for survey in (simulation.survey, doubled)
        )
        np.testing.assert_allclose(after.loc[0], before.loc[0], rtol=1e-3)
    fit.save(tmp_path / "run", report=True)
    assert fit.check().verdicts.flagged.sum() == 0
    assert jc.load(tmp_path / "run").posterior.equals(fit.posterior)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "barrier", "rule": "mean_ratio"}, "barrier takes its scale"),
        ({"rule": "correlation"}, "needs model.family: correlated"),
        ({"family": "correlated", "proposal": "random_walk"}, "cannot move the cell effects"),
        ({"shrinkage": True}, "acts on group effects"),
        ({"priors": {"barrier_a": 2}}, "barrier_a would change nothing"),
        ({"priors": {"mu_level_mean": -6}}, "flat until mu_level_sd"),
        ({"priors": {"group_effect_sd": 1}}, "no group_covariates"),
        ({"priors": {"mu_effect_sd": 1}}, "no degree_covariates"),
        ({"priors": {"inverse_overdispersion_a": 2}, "family": "poisson"}, "has no such parameter"),
        ({"priors": {"zero_inflation_a": 2}}, "model.zero_inflation is off"),
        ({"priors": {"zero_inflation_c": 2}}, 'Did you mean "zero_inflation_'),
        ({"priors": {"sigma_df": 0}}, "model.priors.sigma_df: should be greater than 0"),
        ({"family": "zero-inflated poisson"}, "family: poisson, with model.zero_inflation: true"),
        ({"family": "lognormale"}, 'Did you mean "lognormal"'),
    ],
)
def test_senseless_combinations_are_refused_by_name(simulated, settings, message):
    with pytest.raises(jc.InputError, match=message):
        jc.fit(simulated.survey, progress=False, **settings)
