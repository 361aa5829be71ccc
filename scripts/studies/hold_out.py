"""How the intervals do on real known groups, and which estimator to use: python hold_out.py DATA

DATA holds rwanda2011, singapore2017 and gss2006, each with survey.csv and groups.csv (see docs/files.md).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxcount as jc

DATA, RULES, CAPS = Path(sys.argv[1]), ("pooled", "median", "mean_ratio"), (None, 30, 10)
SURVEYS = {"rwanda2011": (10_718_378, ["sex", "region"]), "singapore2017": (3_934_000, ["sex_code"])}


def scored(table: pd.DataFrame) -> pd.DataFrame:
    """For each known group, with its own size held out."""
    truth, found = table.known_share, {}
    for level, suffix in ((95, ""), (80, "_80"), (50, "_50")):
        low, high = table[f"prevalence_low{suffix}"], table[f"prevalence_high{suffix}"]
        found[f"held_{level}"] = (low <= truth) & (truth <= high)
    low, high = np.log(table.prevalence_low / truth), np.log(table.prevalence_high / truth)
    score = high - low + 40 * (low.clip(lower=0) - high.clip(upper=0))
    return pd.DataFrame(found).assign(score=score, span=np.exp(high - low), error=np.log(table.prevalence / truth))


def extrapolated(fit: jc.Fit) -> dict[str, pd.DataFrame]:
    """Scale on the ten known groups at one end, and estimate the five at the other."""
    by_size, found = fit.groups.dropna(subset="known_share").sort_values("known_share"), {}
    for name, order in (("five smallest", by_size), ("five largest", by_size[::-1])):
        found[name] = scored(
            fit.rescale(groups=order.group[-10:].tolist(), overlapping=True).groups.loc[order.index[:5]]
        )
    return found


def fitted(frame: pd.DataFrame, groups: pd.DataFrame, population: float) -> jc.Fit:
    return jc.fit(jc.Survey.from_frame(frame, groups, population=population, zeros="real"), progress=False)


def read(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return pd.read_csv(DATA / name / "survey.csv"), pd.read_csv(DATA / name / "groups.csv")


tests, rivals = {}, {}
for name, (population, cuts) in SURVEYS.items():
    frame, groups = read(name)
    whole = fitted(frame, groups, population)
    tests[name, "each in turn", "whole"] = scored(whole.groups[whole.groups.sets_scale])
    tests[name, "each in turn, by t", "whole"] = scored(whole.rescale(reporting_error="t").groups.query("sets_scale"))
    tests |= {(name, test, "whole"): table for test, table in extrapolated(whole).items()}
    parts = [extrapolated(fitted(part, groups, population)) for cut in cuts for _, part in frame.groupby(cut)]
    tests |= {(name, test, "cut"): pd.concat(part[test] for part in parts) for test in parts[0]}
    for cap in CAPS:
        fit = fitted(frame.assign(**frame[groups.group].clip(upper=cap)), groups, population) if cap else whole
        rivals |= {(rule, cap or 0, name): scored(fit.rescale(rule=rule).groups.query("sets_scale")) for rule in RULES}
        hidden = fit.groups.kind == "hidden"
        print(
            name, "cap", cap, "hidden sizes times", (fit.groups["size"] / whole.groups["size"])[hidden].round(2).values
        )

# The GSS gives ranges, so it is not capped. Its names' shares come from their profiles.
frame, groups = read("gss2006")
names = pd.read_csv(DATA / "gss2006" / "name_profiles.csv").groupby("group")["count"].sum()
groups["known_share"] = groups.known_share.fillna(groups.group.map(names / names["everyone"]))
gss = fitted(frame, groups, names["everyone"])
tests["gss2006", "each in turn", "whole"] = scored(gss.groups[gss.groups.sets_scale])
tests |= {("gss2006", test, "whole"): table for test, table in extrapolated(gss).items()}
rivals |= {(rule, 0, "gss2006"): scored(gss.rescale(rule=rule).groups.query("sets_scale")) for rule in RULES}

summary = {"groups": ("score", "size"), "score": ("score", "mean"), "span": ("span", "median")}
summary |= {f"held_{level}": (f"held_{level}", "sum") for level in (95, 80, 50)}
tests = pd.concat(tests, names=["survey", "test", "part"])
print(tests.groupby(["test", "survey", "part"]).agg(**summary).round(2).to_string())
print(tests.drop("gss2006").groupby("test").agg(**summary).round(2).to_string())

scores = pd.concat(rivals, names=["rule", "cap", "survey"]).score.groupby(["rule", "cap", "survey"]).mean().unstack()
print(scores.round(2).to_string())
uncapped = scores.xs(0, level="cap")
for survey in uncapped:
    chosen = uncapped.drop(columns=survey).mean(axis=1).idxmin()
    print(f"{survey}: the other surveys choose {chosen}, which scores {uncapped[survey][chosen]:.2f} here")
