"""Do sampling intervals cover, with clustering and with selection that is tied to the answers?

A population of three regions is made once. Each survey draws clusters within regions, and then oversamples a kind of
person who knows more of the hidden groups.
"""

import argparse

import numpy as np
import pandas as pd

import jaxcount as jc

CLUSTERS, PER_CLUSTER, PER_REGION, PER_SAMPLED_CLUSTER, POPULATION = 3000, 100, 20, 15, 3e6
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--surveys", type=int, default=60)
arguments = parser.parse_args()

generator = np.random.default_rng(0)
cluster = np.repeat(np.arange(CLUSTERS), PER_CLUSTER)
region = np.searchsorted([300, 1200], cluster, "right")
outgoing = generator.random(len(cluster)) < 0.25
known = generator.uniform(0.002, 0.01, 12)
local = (
    generator.gamma(3, 1 / 3, (CLUSTERS, 4))[cluster] * (np.array([3, 1, 0.6])[region] * (1 + 2 * outgoing))[:, None]
)
degree = np.exp(generator.normal(np.log(250), 0.6, len(cluster)))
counts = generator.poisson(degree[:, None] * np.hstack([np.tile(known, (len(cluster), 1)), 0.002 * local]))
names = [f"known_{k}" for k in range(12)] + [f"hidden_{k}" for k in range(4)]
groups = dict(zip(names, [*(known * POPULATION), *[None] * 4], strict=True))


def true_sizes(rows: np.ndarray) -> np.ndarray:
    return POPULATION * rows.mean() * counts[rows, 12:].sum(0) / counts[rows, :12].sum() * known.sum()


nation, regions = true_sizes(region >= 0), np.concatenate([true_sizes(region == own) for own in range(3)])
domains = {own: POPULATION * (region == own).mean() for own in range(3)}
results = []
for seed in range(arguments.surveys):
    rows, weights = [], []
    for own in range(3):
        there = np.unique(cluster[region == own])
        for picked in generator.choice(there, PER_REGION, replace=False):
            chance = 1.0 + 3 * outgoing[picked * PER_CLUSTER : (picked + 1) * PER_CLUSTER]
            people = generator.choice(PER_CLUSTER, PER_SAMPLED_CLUSTER, p=chance / chance.sum())
            rows += list(picked * PER_CLUSTER + people)
            weights += list(len(there) * chance.sum() / chance[people])
    frame = pd.DataFrame(counts[rows], columns=names).assign(weight=weights, region=region[rows], cluster=cluster[rows])
    design = {"weight": "weight", "stratum": "region", "cluster": "cluster"}
    naive, fit = (
        jc.fit(
            jc.Survey.from_frame(frame, groups, population=POPULATION, covariates=["region"], **given),
            draws=250,
            seed=seed,
            progress=False,
        )
        for given in ({}, design)
    )
    by_region = fit.rescale(by="region", domains=domains)
    parts = by_region.domains[by_region.domains.group.str.startswith("hidden")]
    tables = {
        "design ignored": (naive.groups[12:], nation),
        "design given": (fit.groups[12:], nation),
        "regions": (parts, regions),
    }
    result = {
        name: ((table.sampling_low < truth) & (truth < table.sampling_high)).mean()
        for name, (table, truth) in tables.items()
    }
    results.append(result | {"regions over nation": parts["size"].sum() / by_region.groups["size"][12:].sum()})
print(pd.DataFrame(results).mean().round(3).to_string())
