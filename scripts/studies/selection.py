"""The selection study on simulated surveys: which model it names, and whether each model's intervals hold."""

import argparse

import pandas as pd

import jaxcount as jc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--surveys", type=int, default=20)
parser.add_argument("--groups", type=int, default=16)
parser.add_argument("--covariates", type=int, default=3)
arguments = parser.parse_args()
size = {"respondents": 500, "groups": arguments.groups}

studies, coverage = [], []
for seed in range(arguments.surveys):
    truth = jc.simulate(**size, covariates=arguments.covariates, seed=seed)
    # Another survey's answers have nothing to do with these covariates.
    noise = jc.simulate(**size, seed=1000 + seed).survey.keeping(truth.survey.covariates)
    for kind, survey in (("noise", noise), ("effects", truth.survey)):
        study = jc.select(survey, progress=False, **truth.model)
        studies.append({"kind": kind, "best": study.best, "converged": study.converged})
        print(seed, studies[-1], flush=True)
    for name, table in {"quoted": study.effects, **{name: fit.effects for name, fit in study.fits.items()}}.items():
        both = table.merge(truth.effects, on=["kind", "group", "covariate"], suffixes=("", "_true"))
        # The reported effect of a group with none of its own is minus the scaling groups' mean, which is the median.
        real = (both.effect_true - both.groupby(["kind", "covariate"]).effect_true.transform("median")).abs() > 1e-6
        held = both.effect_true.between(both.effect_low, both.effect_high)
        coverage.append(pd.DataFrame({"model": name, "effect": both.kind.mask(real, "real group"), "held": held}))

table = pd.DataFrame(studies)
print(pd.crosstab(table.best, table.kind), f"\n{table.converged.sum()} of {len(table)} converged in every fold\n")
print(pd.concat(coverage).pivot_table("held", "model", "effect", margins=True).round(3))
