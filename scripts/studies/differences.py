"""How often the first page says that five regions differ: when they do not, and when one has three times the rest."""

import argparse

import numpy as np
import pandas as pd

import jaxcount as jc
from jaxcount.analysis.sizes.differences import p_value_of_equality

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--surveys", type=int, default=200)
arguments = parser.parse_args()

KNOWN = [0.003, 0.005, 0.004, 0.008, 0.002, 0.006]
HIDDEN = [(prevalence, bunching) for bunching in (3, 8) for prevalence in (0.004, 0.001, 0.0003, 0.0001)]
PREVALENCE, OVERDISPERSION = np.array([(share, 1.5) for share in KNOWN] + HIDDEN).T
NAMES = [f"g{group}" for group in range(len(PREVALENCE))]
ENDS = ["prevalence", "prevalence_sampling_low", "prevalence_sampling_high", "n_answered"]


def said_to_differ(seed: int, clustered: bool, ratio: float, n: int = 1000) -> list[bool]:
    generator = np.random.default_rng([seed, 1])
    region = generator.integers(5, size=n)
    cluster = 10 * region + generator.integers(10, size=n)
    mean = generator.lognormal(np.log(150), 0.7, (n, 1)) * PREVALENCE
    mean[:, len(KNOWN) :] *= np.where(region == 0, ratio, 1)[:, None]
    if clustered:
        mean[:, len(KNOWN) :] *= generator.gamma(4, 0.25, (50, len(HIDDEN)))[cluster]
    counts = generator.poisson(generator.gamma(mean / (OVERDISPERSION - 1), OVERDISPERSION - 1))
    frame = pd.DataFrame(counts, columns=NAMES).assign(region=region, cluster=cluster, w=generator.gamma(4, 0.25, n))
    groups = dict.fromkeys(NAMES) | {name: 1e7 * share for name, share in zip(NAMES, KNOWN, strict=False)}
    design = {"weight": "w", "cluster": "cluster", "stratum": "region"} if clustered else {}
    survey = jc.Survey.from_frame(frame, groups, population=1e7, zeros="real", answers_are_counts=True, **design)
    domains = jc.fit(survey, by="region", draws=60, progress=False).domains.set_index("group")[ENDS].fillna(0)
    return [p_value_of_equality(*domains.loc[name].to_numpy().T) < 0.05 for name in NAMES[len(KNOWN) :]]


rates = {
    (clustered, ratio): np.mean([said_to_differ(seed, clustered, ratio) for seed in range(arguments.surveys)], axis=0)
    for clustered in (False, True)
    for ratio in (1, 3)
}
table = pd.DataFrame(rates, pd.MultiIndex.from_tuples(HIDDEN, names=["prevalence", "overdispersion"]))
print(table.rename_axis(columns=["clustered", "ratio"]).round(2))
