"""How often the 95% intervals hold what was planted: chances of rounding, make-ups, correlations and degrees.

python scripts/studies/planted.py heaping|mixing|factors [SURVEYS]
"""

import sys

import numpy as np
import pandas as pd

import jaxcount as jc

part, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 40
settings = {"respondents": 600, "groups": 16, "hidden": 6, "prevalence": (0.002, 0.02), "overdispersion": (1.1, 3)}
if part == "heaping":
    settings = {"respondents": 250, "groups": 8, "prevalence": (0.01, 0.08)}
planted, asked = {part: True}, {}
if part == "factors":  # two are planted, and `auto` has to find how many
    settings = {"respondents": 250, "groups": 10, "prevalence": (0.003, 0.02), "overdispersion": (1.1, 3)}
    planted, asked = {"factors": 2}, {"factors": "auto"}
rows = []
for seed in range(count):
    made = jc.simulate(**settings, **planted, seed=seed)
    fit = jc.fit(made.survey, **made.model | asked, progress=False)
    degrees = fit.respondents.rename(columns={"degree_low": "low", "degree_high": "high"})
    if part == "factors":
        truth = made.correlation.melt("group", var_name="other", value_name="truth")
        ends = {name: fit.groups[f"overdispersion_{name}"] for name in ("low", "high")}
        tables = {
            "correlation": fit.correlation.merge(truth),
            "degree": degrees.assign(truth=made.respondents.degree),
            "overdispersion": pd.DataFrame(ends).assign(truth=made.groups.overdispersion),
        }
    elif part == "heaping":
        tables = {"rounding": fit.heaping.assign(truth=made.heaping.probability)}
    else:
        truth = made.makeup.rename(columns={"share": "truth"})
        mean = {name: [fit.facts["mean_degree"][name]] for name in ("low", "high")}
        tables = {
            "make-up": fit.makeup.merge(truth),
            "degree": degrees.assign(truth=made.respondents.degree),
            "mean degree": pd.DataFrame(mean).assign(truth=made.respondents.degree.mean()),
        }
    for name, table in tables.items():
        held = ((table.low <= table.truth) & (table.truth <= table.high)).mean()
        rows.append([name, held, (table.high - table.low).mean(), fit.converged, fit.facts["sweeps"]])
found = pd.DataFrame(rows, columns=["quantity", "held", "width", "converged", "sweeps"]).groupby("quantity")
print(found.mean().assign(error_of_held=found.held.std() / np.sqrt(count)).round(3).to_string())
