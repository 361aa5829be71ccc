"""What does pooling gain for small areas? python scripts/studies/areas.py [--surveys 40]"""

import argparse

import numpy as np
import pandas as pd

import jaxcount as jc
from jaxcount.workflows.simulated import Simulation

HOT, AS_COUNTS = "area_01", {"zeros": "real", "answers_are_counts": True}
CASES = {
    "80 areas of 25": {},
    "no real differences": {"area_spread": 0},
    "a spread of 1": {"area_spread": 1},
    "rare groups": {"prevalence": [0.0001, 0.001]},
    "one of 30 has 8 times the rest": {"areas": 30, "area_spread": 0.2, "hot": 8},
    "10 areas of 200": {"areas": 10},
    "with clusters and weights": {"clustered": True},
}


def clustered(made: Simulation, seed: int) -> jc.Survey:
    """Five clusters in each area, in which the hidden groups' ties are thinned alike; and unequal weights."""
    generator, frame = np.random.default_rng(seed), made.to_frame()
    frame["cluster"] = np.arange(len(frame)) % (5 * frame.area.nunique())
    for group in made.survey.groups.index[made.survey.groups.known_size.isna()]:
        kept = generator.beta(2, 2, frame.cluster.max() + 1)[frame.cluster]
        frame[group] = generator.binomial(frame[group].astype(int), kept)
    frame["weight"] = generator.lognormal(0, 0.4, len(frame))
    settings = {"weight": "weight", "cluster": "cluster", **AS_COUNTS}
    return jc.Survey.from_frame(frame, made.survey.groups.known_size, population=1e7, **settings)


def with_hot_spot(made: Simulation, factor: float, seed: int) -> jc.Survey:
    """The hidden groups' ties are thinned in all areas but one, which alone is scored."""
    frame, generator = made.to_frame(), np.random.default_rng(seed)
    for group in made.survey.groups.index[made.survey.groups.known_size.isna()]:
        frame[group] = generator.binomial(frame[group].astype(int), np.where(frame.area == HOT, 1, 1 / factor))
    return jc.Survey.from_frame(frame, made.survey.groups.known_size, population=1e7, **AS_COUNTS)


def scored(settings: dict, count: int) -> dict[str, float]:
    settings, tables = {"respondents": 2000, "areas": 80, **settings}, []
    thinned, hot = settings.pop("clustered", False), settings.pop("hot", 0)
    for seed in range(count):
        made = jc.simulate(**settings, seed=seed)
        survey, truth = made.survey, made.domains.prevalence
        if thinned:
            survey, truth = clustered(made, seed), truth / 2
        if hot:
            survey, truth = with_hot_spot(made, hot, seed), truth / np.where(made.domains.domain == HOT, 1, hot)
        table = jc.fit(survey, progress=False, **made.model).domains.assign(truth=truth)
        table["national"] = table.groupby("group").truth.transform("mean")
        shown = table.group.str.startswith("hidden") & ((table.domain == HOT) | (not hot))
        tables.append(table.assign(true_ratio=table.truth / table.national)[shown])
    table = pd.concat(tables)

    def error(column: str) -> float:
        return np.sqrt((((table[column] - table.truth) / table.national) ** 2).mean())

    return {
        "direct error": error("direct_prevalence"),
        "pooled error": error("prevalence"),
        "sampling held": table.truth.between(table.prevalence_sampling_low, table.prevalence_sampling_high).mean(),
        "95% held": table.truth.between(table.prevalence_low, table.prevalence_high).mean(),
        "ratio held": table.true_ratio.between(table.ratio_low, table.ratio_high).mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=40)
    count = parser.parse_args().surveys
    print(pd.DataFrame({name: scored(own, count) for name, own in CASES.items()}).T.round(3).to_string())
