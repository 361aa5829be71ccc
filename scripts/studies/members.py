"""Bias factors from members, on a real network: python scripts/studies/members.py LASTFM_ASIA_FOLDER [--repeats 20]

The hidden groups are the countries of 200 users or more. The known groups are drawn at random, as first names fall.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import jaxcount as jc

RESPONDENTS, MEMBERS, KNOWN, KNOWN_SIZE, RATE = 1500, 150, 12, 300, 0.5


def recruited(ties: csr_array, members: np.ndarray, generator: np.random.Generator) -> pd.DataFrame:
    """By chains of referral among members, with a new seed whenever they die out."""
    unreached, sample, waiting = set(members), [], []
    while len(sample) < MEMBERS:
        if len(sample) < 8 or not waiting:
            recruiter, found = None, [generator.choice(sorted(unreached))]
        else:
            recruiter = waiting.pop(0)
            found = generator.permutation([peer for peer in ties[[recruiter]].indices if peer in unreached])[:3]
        unreached -= set(found)
        sample += [(member, recruiter) for member in found]
        waiting += list(found)
    return pd.DataFrame(sample, columns=["id", "recruiter"]).astype("Int64")


def trial(ties: csr_array, country: np.ndarray, by_referral: bool, seed: int, folder: Path) -> pd.DataFrame:
    generator, people = np.random.default_rng(seed), len(country)
    known = generator.permutation(np.arange(people) // KNOWN_SIZE)[:, None] == np.arange(KNOWN)
    hidden = {f"country_{code}": country == code for code in np.flatnonzero(np.bincount(country) >= 200)}
    aware = ties.copy()  # whether the row knows of the column's membership
    aware.data = (generator.random(aware.nnz) < RATE) * 1.0
    asked, probe = generator.choice(people, RESPONDENTS, replace=False), known.any(1) * 1.0
    frame = pd.DataFrame(ties[asked] @ known).add_prefix("name_")
    groups, bias = dict.fromkeys(frame, KNOWN_SIZE) | dict.fromkeys(hidden), {}
    for name, inside in hidden.items():
        frame[name], members = aware[asked] @ inside, np.flatnonzero(inside)
        settings = {"file": folder / f"{name}.csv", "probe_size": probe.sum(), "missing_codes": []}
        sample = pd.DataFrame({"id": generator.choice(members, MEMBERS, replace=False)})
        if by_referral:
            sample = recruited(ties, members, generator)
            settings |= {"network_size": "peers", "recruiter": "recruiter"}
        rows = sample.id.to_numpy(int)
        answers = {"contacts": ties @ probe, "aware": aware.T @ probe, "peers": np.maximum(ties @ inside, 1)}
        sample.assign(**{key: values[rows] for key, values in answers.items()}).to_csv(settings["file"], index=False)
        bias[name] = {"members": settings}
    survey = jc.Survey.from_frame(frame, groups, population=people, answers_are_counts=True, zeros="real")
    fit = jc.fit(survey, progress=False)
    truth = [inside.sum() for inside in hidden.values()]
    fits = {"plain": fit, "corrected": fit.rescale(bias=bias)}
    return pd.concat(own.groups[KNOWN:].assign(truth=truth, sizes=name) for name, own in fits.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    edges = pd.read_csv(options.folder / "edges.csv").to_numpy().T
    country = pd.read_csv(options.folder / "nodes.csv").sort_values("id").country.to_numpy()
    ties = csr_array((np.ones(edges.shape[1]), tuple(edges)), (len(country),) * 2)
    for by_referral in (False, True):
        with tempfile.TemporaryDirectory() as name:
            table = pd.concat(
                trial(ties + ties.T, country, by_referral, seed, Path(name)) for seed in range(options.repeats)
            )
        table["log error"] = np.log(table["size"] / table.truth).abs()
        table["held"] = table.truth.between(table.size_low, table.size_high)
        table["span"] = table.size_high / table.size_low
        summary = table.groupby("sizes").agg({"log error": "mean", "held": "mean", "span": "median", "truth": "size"})
        print("by referral" if by_referral else "at random", summary.round(3), sep="\n", flush=True)
