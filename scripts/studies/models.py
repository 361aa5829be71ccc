"""The hold-out coverage and interval scores of several models of one survey: python models.py CONFIG MODEL...

The config's own model comes first. Each MODEL changes it, by settings such as model.factors=auto,survey.heaping=true.
"""

import sys

import pandas as pd

import jaxcount as jc
from jaxcount.config.loading import parse_settings

first, rows = jc.fit(sys.argv[1], progress=False), {}
for model in ["", *sys.argv[2:]]:
    fit = jc.fit(first, progress=False, **parse_settings(model.split(","))) if model else first
    hold_out = fit.facts["hold_out"]
    rows[model or "as configured"] = {
        "groups": hold_out["groups"],
        **{level: hold_out[f"intervals{suffix}"]["held"] for level, suffix in ((95, ""), (80, "_80"), (50, "_50"))},
        "score": round(hold_out["intervals"]["score"], 2),
        "flagged": fit.check().by_group.flagged.sum(),
        "converged": fit.converged,
        "sweeps": fit.facts["sweeps"],
    }
print(pd.DataFrame.from_dict(rows, orient="index").to_string())
