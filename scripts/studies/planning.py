"""Do planned surveys achieve their aims? python scripts/studies/planning.py [--surveys 200]"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import jaxcount as jc

POPULATION, DEGREE, KNOWN = 1e7, 200, 20
CASES = {"rare": (0.0005, 3, 0.3, 3), "common": (0.003, 6, 0.1, 1.5)}  # as `scored` takes them
SHARES = 0.1 * np.geomspace(1, 10, KNOWN) / np.geomspace(1, 10, KNOWN).sum()
GROUPS = {f"known_{k}": POPULATION * share for k, share in enumerate(SHARES)} | {"hidden": None}


def survey(respondents: float, prevalence: float, overdispersion: float, seed: int, change: float = 0) -> jc.Survey:
    """Drawn apart from jaxcount's own simulator. With a change, there are two waves and a drift of 0.05."""
    generator, frames = np.random.default_rng(seed), []
    omega = np.array([*[2] * KNOWN, overdispersion])
    for wave, growth in enumerate([1, change] if change else [1]):
        shares = np.array([*SHARES, prevalence * growth])
        shares *= np.exp(wave * generator.normal(0, 0.05, KNOWN + 1))
        mean = DEGREE * generator.lognormal(-(0.7**2) / 2, 0.7, (int(respondents), 1)) * shares
        counts = generator.negative_binomial(mean / (omega - 1), 1 / omega)
        frames.append(pd.DataFrame(counts, columns=list(GROUPS)).assign(wave=wave))
    settings = {"wave": "wave" if change else None, "zeros": "real", "answers_are_counts": True}
    return jc.Survey.from_frame(pd.concat(frames), GROUPS, population=POPULATION, **settings)


def scored(prevalence: float, overdispersion: float, margin: float, rise: float, count: int) -> Iterator[dict]:
    guess = {"prevalence": prevalence, "degree": DEGREE, "overdispersion": overdispersion}
    pilots = list(jc.fit_many([survey(1000, prevalence, overdispersion, 10_000 + seed) for seed in range(10)]))
    for basis in ("guesses", "a pilot of 1,000"):

        def sizes(basis: str = basis, **aim: float) -> np.ndarray:
            plans = [jc.plan(**guess, **aim)] if basis == "guesses" else [jc.plan(own, **aim) for own in pilots]
            return np.resize([plan.respondents.iloc[-1] for plan in plans], count)

        row = {"basis": basis, "margin": margin, "n": np.median(needed := sizes(margin=margin))}
        fits = jc.fit_many(survey(n, prevalence, overdispersion, seed) for seed, n in enumerate(needed[:10]))
        last = pd.DataFrame(fit.groups.iloc[-1] for fit in fits)
        row["achieved"] = ((last.sampling_high - last.sampling_low) / 2 / last["size"]).median()
        for change in (rise, 0.5):
            needed = sizes(change=change)
            surveys = (survey(n, prevalence, overdispersion, seed, change) for seed, n in enumerate(needed))
            found = pd.DataFrame(fit.changes.iloc[-2] for fit in jc.fit_many(surveys, draws=20, warmup=20))
            row[f"n for {change}"] = np.median(needed)
            row[f"power for {change}"] = (found.ratio_low > 1 if change > 1 else found.ratio_high < 1).mean()
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=200)
    count = parser.parse_args().surveys
    for name, case in CASES.items():
        print(name, pd.DataFrame(scored(*case, count)).round(3).to_string(), sep="\n", flush=True)
