"""Do the intervals of changes hold? python scripts/studies/changes.py [--surveys 200] [--real RWANDA-DESIGN.yaml]"""

import argparse

import numpy as np
import pandas as pd

import jaxcount as jc
from jaxcount.config.loading import load_config

SHORT = {"draws": 20, "warmup": 20}  # a change comes from the answers, and not from the chains
CASES = {
    "drift 0.07": {"drift": 0.07},
    "drift 0.3": {"drift": 0.3},
    "panel": {"drift": 0.07, "panel": True, "factors": 3},
    "panel, drift 0.3": {"drift": 0.3, "panel": True, "factors": 3},
    "rare groups": {"drift": 0.07, "prevalence": [0.00003, 0.003]},
    "eight known groups": {"drift": 0.15, "groups": 12, "hidden": 4},
}


def scored(settings: dict, count: int) -> dict[str, float]:
    common = {"respondents": 800, "waves": 2, "change": 1.5, "degree_change": 1.2, "reporting_error": 0.8}
    made = [jc.simulate(**common, **settings, seed=seed) for seed in range(count)]
    fits = jc.fit_many([own.survey for own in made], **SHORT)
    table = pd.concat(fit.changes.assign(truth=own.changes.ratio) for fit, own in zip(fits, made, strict=True))
    table["held"] = (table.ratio_low <= table.truth) & (table.truth <= table.ratio_high.fillna(np.inf))
    table["alone"] = (table.sampling_low <= table.truth) & (table.truth <= table.sampling_high.fillna(np.inf))
    hidden, degree = table[table.group.str.startswith("hidden")], table[table.group == "degree"]
    span = hidden.ratio_high / hidden.ratio_low
    return {
        "held": hidden.held.mean(),
        "by sampling error alone": hidden.alone.mean(),
        "median span": span.median(),
        "90th centile": span.quantile(0.9),
        "degree held": degree.held.mean(),
    }


def split_at_random(file: str, count: int) -> dict[str, float]:
    """The share of groups that seem to change between random halves of the clusters."""
    config = load_config(file).survey
    frame, settings = pd.read_csv(config.file), config.model_dump(exclude_unset=True, exclude={"file"})
    clusters, surveys = frame[config.cluster].unique(), []
    for seed in range(count):
        first = np.random.default_rng(seed).permutation(clusters)[: len(clusters) // 2]
        waves = frame.assign(half=np.where(frame[config.cluster].isin(first), 1, 2))
        surveys.append(jc.Survey.from_frame(waves, **settings, wave="half"))
    table = pd.concat(fit.changes for fit in jc.fit_many(surveys, **SHORT))
    return {end: ((table[f"{end}_low"] > 1) | (table[f"{end}_high"] < 1)).mean() for end in ("ratio", "sampling")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=200)
    parser.add_argument("--real")
    options = parser.parse_args()
    if options.real:
        print("changed by chance:", split_at_random(options.real, options.surveys // 4), flush=True)
    print(pd.DataFrame({name: scored(own, options.surveys) for name, own in CASES.items()}).T.round(3).to_string())
