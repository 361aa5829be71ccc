"""How often the checks flag a model that is true, and how often its intervals cover."""

import argparse

import pandas as pd

import jaxcount as jc

KINDS = {
    "sparse": {"respondents": 1000, "groups": 24, "prevalence": (0.00003, 0.005), "overdispersion": (1, 12)},
    "dense": {"respondents": 300, "groups": 16, "prevalence": (0.005, 0.1)},
    "in the GSS's ranges": {
        "respondents": 1000,
        "groups": 24,
        "ranges": [2, 6, 11],
        "missing": 0.3,
        "prevalence": (0.001, 0.03),
    },
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--surveys", type=int, default=20)
parser.add_argument("--verbose", action="store_true")
arguments = parser.parse_args()

for kind, settings in KINDS.items():
    rows = []
    for seed in range(arguments.surveys):
        truth = jc.simulate(covariates=3, effect_share=0, seed=seed, **settings)
        fit = jc.fit(truth.survey, degree_covariates=truth.model["degree_covariates"], draws=500, progress=False)
        checks, groups, people = fit.check(), fit.groups, fit.respondents
        if arguments.verbose and checks.verdicts.flagged.any():
            print(checks.statistics[checks.statistics.flagged].to_string())
        rows.append(
            {
                "flags a group": checks.verdicts.flagged.any(),
                "lists an answer": checks.verdicts.n_outliers.any(),
                "lists a respondent": len(checks.odd_respondents) > 0,
                "sizes covered": truth.groups["size"].between(groups.sampling_low, groups.sampling_high).mean(),
                "overdispersions covered": truth.groups.overdispersion.between(
                    groups.overdispersion_low, groups.overdispersion_high
                ).mean(),
                "degrees covered": truth.respondents.degree.between(people.degree_low, people.degree_high).mean(),
            }
        )
    print(kind, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)
