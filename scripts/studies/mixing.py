"""Effective draws per sweep, slowest against median, on simulated surveys that are hard in different ways."""

import argparse

import pandas as pd

import jaxcount as jc

HARD = {
    "ordinary": {},
    "dense": {"prevalence": [0.01, 0.2]},
    "answers in the hundreds": {"prevalence": [0.0005, 0.1], "sigma_degree": 1.2, "overdispersion": [2, 100]},
    "rare and clustered": {"prevalence": [0.0001, 0.005], "overdispersion": [5, 200]},
    "overdispersion near 1": {"overdispersion": [1, 1.05]},
    "groups that few know": {"prevalence": [0.0000005, 0.01]},
    "weak answers": {"prevalence": [0.00005, 0.0008], "sigma_degree": 0.4},
    "similar degrees": {"sigma_degree": 0.15},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", default=list(HARD))
parser.add_argument("--surveys", type=int, default=5)
arguments = parser.parse_args()

for case in arguments.cases:
    # Few sizes are known, since a known group that nobody reports is refused.
    shape = {"respondents": 500, "groups": 24, "hidden": 21}
    surveys = [jc.simulate(**shape, seed=seed, **HARD[case]).survey for seed in range(arguments.surveys)]
    rows = []
    for fit in jc.fit_many(surveys):
        each = fit.diagnostics.set_index("quantity").ess_bulk / (fit.config.sampler.chains * fit.facts["sweeps"])
        row = {name: fit.facts[name] for name in ("converged", "sweeps")} | {"median": each.median()}
        rows.append(row | each.groupby("quantity").min().to_dict())
    print(f"\n{case}\n{pd.DataFrame(rows).round(3).to_string(index=False)}", flush=True)
