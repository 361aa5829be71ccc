"""How often is a sound survey stopped by a question? python false_stops.py DATA [SEED]

DATA holds rwanda2011, singapore2017 and gss2006, each with survey.csv and groups.csv (see docs/files.md).
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import jaxcount as jc

DATA, TRIALS = Path(sys.argv[1]), 200
generator = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 12)


def subsets(name: str) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """From 30 respondents to all, and from six groups to all."""
    frame, groups = pd.read_csv(DATA / name / "survey.csv", dtype=str), pd.read_csv(DATA / name / "groups.csv").group
    for _ in range(TRIALS):
        rows = np.sort(generator.permutation(len(frame))[: int(30 * (len(frame) / 30) ** generator.random())])
        chosen = (
            groups if generator.random() < 0.5 else generator.permutation(groups)[: generator.integers(6, len(groups))]
        )
        yield frame.iloc[rows], list(chosen)


def simulated(kind: str) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    for _ in range(TRIALS):
        n, k = int(50 * 100 ** generator.random()), generator.integers(8, 31)
        degree = generator.lognormal(np.log(generator.uniform(100, 600)), generator.uniform(0.5, 1.1), (n, 1))
        mean = degree * np.exp(generator.uniform(np.log(2e-4), np.log(2e-2), k))
        if kind == "lognormal":
            spread = generator.uniform(0.2, 1.5, k)
            counts = generator.poisson(mean * generator.lognormal(-(spread**2) / 2, spread, (n, k)))
        else:
            omega = np.exp(generator.uniform(0.05, np.log(30), k))
            counts = generator.negative_binomial(mean / (omega - 1), 1 / omega)
        if kind == "heaped":
            step = np.select([counts >= 75, counts >= 25, counts >= 4], [50, 10, 5], 1)
            rounds = generator.random((n, k)) < np.select([counts >= 18, counts >= 8], [0.9, 0.7], 0.3)
            counts = np.where(rounds, np.round(counts / step) * step, counts)
        frame = pd.DataFrame(counts).add_prefix("g").mask(generator.random((n, k)) < generator.choice([0, 0.03, 0.2]))
        yield frame, list(frame)


sources = {name: subsets(name) for name in ("rwanda2011", "singapore2017", "gss2006")}
sources |= {kind: simulated(kind) for kind in ("negative binomial", "lognormal", "heaped")}
for name, surveys in sources.items():
    stops = []
    for frame, groups in surveys:
        try:
            jc.Survey.from_frame(frame, [group for group in groups if frame[group].notna().any()])
        except jc.InputError as error:
            stops.append(f"  {len(frame)} × {len(groups)}: {str(error)[:260]}")
    print(f"{name}: {len(stops)} of {TRIALS} stopped", *stops[:12], sep="\n", flush=True)
