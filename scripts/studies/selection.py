"""The selection study on simulated surveys of Yau and Song's size: coverage, fresh answers, and overdispersion."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import jaxcount as jc
from jaxcount.refits import held_out_scores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--surveys", type=int, default=3)
parser.add_argument("--full-only", action="store_true", help="just the coverage of the full model, which is quick")
arguments = parser.parse_args()

rows = []
for seed in range(arguments.surveys):
    truth = jc.simulate(respondents=1370, groups=32, covariates=8, effect_share=0.2, seed=seed)
    # A tenth of the answers are kept from every step of the study, the picking of terms included.
    fresh = np.random.default_rng(seed).random(truth.survey.answers.low.shape) < 0.1
    seen, settings = truth.survey.without(fresh), {"progress": False, **truth.model}
    fits = {"full": jc.fit(seen, **settings)} if arguments.full_only else jc.select(seen, **settings).fits
    for name, fit in fits.items():
        effects = fit.effects.merge(truth.effects, on=["kind", "group", "covariate"], suffixes=("", "_true"))
        covered = (
            ((effects.effect_low <= effects.effect_true) & (effects.effect_true <= effects.effect_high))
            .groupby(effects.kind)
            .mean()
        )
        score = held_out_scores(fit.problem, replace(fit.problem, survey=truth.survey), fresh).sum()
        excess = np.log(fit.groups.overdispersion / truth.groups.overdispersion).mean()
        row = {"phi_covered": covered.get("degree"), "psi_covered": covered.get("group"), "fresh_score": score}
        rows.append(
            {"seed": seed, "model": name, "converged": fit.converged, **row, "log_overdispersion_over_true": excess}
        )
table = pd.DataFrame(rows)
table["fresh_score"] -= table.groupby("seed").fresh_score.transform("max")
print(table.drop(columns="seed").groupby("model", sort=False).mean().round(3).to_string())
print(table.pivot(index="seed", columns="model", values="fresh_score").round(1).to_string())
