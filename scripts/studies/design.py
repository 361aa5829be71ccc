"""Do sampling intervals cover, and are sizes unbiased, under the designs that surveys really have?

A tenth of the people live in a town, where hidden groups are five times as common. Clusters differ in their hidden
groups and in network size, and a quarter of people are outgoing: they know more people, and more of the hidden groups.
Each row draws many surveys in its own way, and fits each with `jaxcount.fit`.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxcount as jc

POPULATION, RESPONDENTS = 1e7, 600
REGIONS = pd.DataFrame({"share": [0.1, 0.3, 0.3, 0.3], "hidden": [5, 1, 1, 1]}, ["town", "east", "south", "west"])
KNOWN, HIDDEN = np.geomspace(0.002, 0.01, 10), {"common": 0.001, "bunched": 0.001, "rare": 0.00002}
OVERDISPERSION = np.array([*np.linspace(1.05, 2.5, len(KNOWN)), 1.5, 4, 2])
NAMES = [*(f"known_{k}" for k in range(len(KNOWN))), *HIDDEN]
OUTGOING, OUTGOING_DEGREE, OUTGOING_HIDDEN = 0.25, 1.5, 2
MEAN_DEGREE = 300 * (1 + OUTGOING * (OUTGOING_DEGREE - 1))
OUTGOING_LIFT = 1 + OUTGOING * OUTGOING_DEGREE * (OUTGOING_HIDDEN - 1) * 300 / MEAN_DEGREE
RANGES = {0: "0", 1: "1", 2: "2-5", 6: "6-10", 11: "11+"}


class Row(NamedTuple):
    clusters: int = 0
    strata: bool = False
    weights: bool = False  # the town is 40% of the sample, and the outgoing are three times as likely to be asked
    ballot: bool = False  # hidden groups are asked of half, or with weights of 80% in the town and 40% elsewhere
    ranges: bool = False
    domains: bool = False


ROWS = [
    Row(),
    Row(ballot=True, ranges=True, domains=True),
    Row(4),
    Row(4, ballot=True, ranges=True),
    Row(8, strata=True),
    Row(10, weights=True, ballot=True),
    Row(20, strata=True, weights=True, ranges=True, domains=True),
    Row(30, domains=True),
    Row(30, strata=True, weights=True, ballot=True),
    Row(100, strata=True, weights=True, ballot=True, ranges=True, domains=True),
    Row(weights=True, ballot=True, domains=True),
    Row(weights=True, ballot=True, ranges=True),
]


def draw_sample(row: Row, generator: np.random.Generator) -> pd.DataFrame:
    """Who is asked. Without strata or domains, clusters are drawn from a nation in which the regions are mixed."""
    sampled = np.array([0.4, 0.2, 0.2, 0.2]) if row.weights else REGIONS.share.to_numpy()
    units = row.clusters or RESPONDENTS
    cluster = np.arange(RESPONDENTS) * units // RESPONDENTS
    if row.clusters and (row.strata or row.domains):
        allotted = np.maximum(np.round(sampled * units), 2).astype(int)
        region = np.repeat(np.arange(len(REGIONS)), allotted)[cluster] if units > 8 else cluster // 2
        sampled = np.bincount(region) / RESPONDENTS
    else:
        region = generator.choice(len(REGIONS), RESPONDENTS, p=sampled)
    chance = 0.5 if row.weights else OUTGOING
    outgoing = generator.random(RESPONDENTS) < chance
    weight = (REGIONS.share.to_numpy() / sampled)[region] * np.where(
        outgoing, OUTGOING / chance, (1 - OUTGOING) / (1 - chance)
    )
    return pd.DataFrame({"cluster": cluster, "region": REGIONS.index[region], "outgoing": outgoing, "weight": weight})


def draw_survey(row: Row, generator: np.random.Generator) -> jc.Survey:
    people = draw_sample(row, generator)
    degree = 300 * generator.lognormal(-0.18, 0.6, RESPONDENTS) * np.where(people.outgoing, OUTGOING_DEGREE, 1)
    degree *= generator.gamma(25, 1 / 25, RESPONDENTS)[people.cluster]
    local = generator.gamma(6, 1 / 6, (RESPONDENTS, len(HIDDEN)))[people.cluster] * list(HIDDEN.values())
    local *= (REGIONS.hidden[people.region].to_numpy() * np.where(people.outgoing, OUTGOING_HIDDEN, 1))[:, None]
    mean = degree[:, None] * np.hstack([np.tile(KNOWN, (RESPONDENTS, 1)), local])
    answers = pd.DataFrame(generator.negative_binomial(mean / (OVERDISPERSION - 1), 1 / OVERDISPERSION), columns=NAMES)
    if row.ranges:
        answers = answers.apply(pd.cut, bins=[*RANGES, np.inf], labels=list(RANGES.values()), right=False)
    answers = answers.astype(str)
    if row.ballot:
        asked = np.where(people.region == "town", 0.8, 0.4) if row.weights else 0.5
        answers.loc[generator.random(RESPONDENTS) > asked, list(HIDDEN)] = ""
        answers.loc[generator.random(RESPONDENTS) > 0.5, NAMES[:3]] = ""
    design = {
        "weight": "weight" if row.weights or row.strata else None,
        "stratum": "region" if row.strata or (row.clusters and row.domains) else None,
        "cluster": "cluster" if row.clusters else None,
    }
    groups = dict(zip(NAMES, [*(KNOWN * POPULATION), *[None] * len(HIDDEN)], strict=True))
    # The answers are known to be real, so the reader's questions about odd ones are answered in advance.
    trusted = {"zeros": "real", "real_counts": list(range(20, 1000)), "answers_are_counts": True}
    return jc.Survey.from_frame(answers.join(people), groups, population=POPULATION, **design, **trusted)


def results(fit: jc.Fit) -> Iterator[tuple[str, float, float, float]]:
    """Each quantity's kind, and its estimate and limits as multiples of the truth."""
    by_region = POPULATION * REGIONS.share * REGIONS.hidden * OUTGOING_LIFT
    tables = [fit.groups.assign(scale=by_region.sum(), kind="size")]
    if fit.domains is not None:
        tables.append(fit.domains.assign(scale=fit.domains.domain.map(by_region), kind="domain"))
    for table in tables:
        for own in table[table.group.isin(HIDDEN)].itertuples():
            values = np.array([np.nan_to_num(own.size), own.sampling_low, own.sampling_high])
            yield "rare" if own.group == "rare" else own.kind, *values / (own.scale * HIDDEN[own.group])
    yield "degree", *fit.degrees.loc[0, ["mean", "mean_low", "mean_high"]] / MEAN_DEGREE


def summary(row: Row, surveys: int, seed: int) -> dict[str, str]:
    drawn = (draw_survey(row, np.random.default_rng([seed, ROWS.index(row), number])) for number in range(surveys))
    by = {"by": "region", "domains": (POPULATION * REGIONS.share).to_dict()} if row.domains else {}
    found = [own for fit in jc.fit_many(drawn, chains=2, draws=150, **by) for own in results(fit)]
    table = pd.DataFrame(found, columns=["kind", "estimate", "low", "high"])
    table["held"] = (table.low <= 1) & (table.high >= 1)
    means = table.groupby("kind").mean()
    cells = {kind: f"{100 * own.held:.0f} ({100 * (own.estimate - 1):+.0f})" for kind, own in means.iterrows()}
    features = ", ".join(name for name, value in row._asdict().items() if value is True)
    return {"clusters": str(row.clusters or ""), "with": features, **cells}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, nargs="*", default=range(len(ROWS)))
    arguments = parser.parse_args()
    print("Per cent of sampling intervals that hold the truth, with the bias in per cent")
    for index in arguments.rows:
        print(summary(ROWS[index], arguments.surveys, arguments.seed), flush=True)
