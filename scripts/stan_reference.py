"""Remake tests/reference/: a simulated survey, and a summary of CmdStan's posterior on it.

    python scripts/stan_reference.py survey       # needs jaxcount
    python scripts/stan_reference.py posterior    # needs cmdstanpy and CmdStan, and not jaxcount
    python scripts/stan_reference.py extended     # likewise, for the survey with heaping and mixing
    python scripts/stan_reference.py factors      # likewise, for the survey with latent factors

The last three share no code with jaxcount. They code the covariates and renormalise the draws from the formulas in
the docs, and sample the programs in peers/. tests/test_stan_reference.py compares fits with what they write.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
EXTENDED, FACTORS = REFERENCE / "extended", REFERENCE / "factors"
POPULATION = 10_000_000
CHAINS, DRAWS, BATCH = 4, 5000, 100
LOGGED = ("degree", "prevalence", "overdispersion", "sigma_degree")
Draws = dict[str, np.ndarray]  # each is chains × draws × ...


def write_survey() -> None:
    import jaxcount as jc

    made = jc.simulate(respondents=300, groups=16, covariates=2, effect_size=1.0, seed=2, population=POPULATION)
    REFERENCE.mkdir(exist_ok=True)
    made.to_frame().to_csv(REFERENCE / "survey.csv", index=False)
    made.survey.groups.known_size.astype("Int64").to_csv(REFERENCE / "groups.csv")

    shape = {"respondents": 150, "groups": 7, "hidden": 2, "prevalence": (0.003, 0.04), "population": POPULATION}
    made = jc.simulate(**shape, heaping=True, mixing=True, seed=3)
    EXTENDED.mkdir(exist_ok=True)
    made.to_frame().to_csv(EXTENDED / "survey.csv", index=False)
    made.survey.demography.to_frame(made.survey.groups.index).round(1).to_csv(EXTENDED / "profiles.csv", index=False)

    made = jc.simulate(**shape | {"groups": 8}, factors=2, factor_scale=0.7, overdispersion=(1.2, 2.5), seed=1)
    FACTORS.mkdir(exist_ok=True)
    made.to_frame().to_csv(FACTORS / "survey.csv", index=False)
    made.survey.groups.known_size.astype("Int64").to_csv(FACTORS / "groups.csv")


def sample(counts: np.ndarray, x: np.ndarray) -> Draws:
    """With every covariate on the degree and on every group."""
    (n, k), p = counts.shape, x.shape[1]
    data = {"N": n, "K": k, "P": p, "Q": p, "x": x, "in_degree": np.ones(p), "in_group": np.ones((p, k))}
    data |= {"count": np.full(k, n), "who": np.tile(np.arange(1, n + 1), (k, 1)), "y": counts.T}
    data |= {"R": 0, "row": [], "group": [], "low": [], "high": []}
    return run_stan("counts.stan", data, ("residual", "beta", "inv_omega", "phi", "psi", "sigma_alpha"))


def run_stan(program: str, data: dict[str, object], names: tuple[str, ...], draws: int = DRAWS) -> Draws:
    """The chains take turns on one core."""
    import cmdstanpy

    with tempfile.TemporaryDirectory() as folder:
        model = cmdstanpy.CmdStanModel(stan_file=shutil.copy(Path(__file__).parent / "peers" / program, folder))
        fit = model.sample(
            data,
            chains=CHAINS,
            parallel_chains=1,
            iter_sampling=draws,
            adapt_delta=0.9,
            seed=1,
            output_dir=folder,
            show_progress=False,
        )
        print(f"CmdStan {cmdstanpy.cmdstan_version()}: {fit.divergences.sum()} divergences")
        print(f"Largest R-hat: {fit.summary().R_hat.max():.4f}")
        pooled = {name: fit.stan_variable(name) for name in names}
    return {name: values.reshape(CHAINS, draws, *values.shape[1:]) for name, values in pooled.items()}


def renormalised(raw: Draws, x: np.ndarray, units: np.ndarray, known: np.ndarray) -> Draws:
    """By the pooled rule. `known` holds the known shares, with 0 for a hidden group; all are under 5%."""
    scaling = known > 0
    degree, prevalence = np.empty_like(raw["residual"]), np.empty_like(raw["beta"])
    for at in np.ndindex(degree.shape[:2]):
        alpha = raw["residual"][at] + x @ raw["phi"][at]
        mean = np.exp(alpha[:, None] + raw["beta"][at] + x @ raw["psi"][at])
        degree[at] = mean[:, scaling].sum(1) / known.sum()
        prevalence[at] = mean.sum(0) / degree[at].sum()
    common = raw["psi"] @ (known / known.sum())
    return {
        "degree": degree,
        "prevalence": prevalence,
        "overdispersion": 1 / raw["inv_omega"],
        "sigma_degree": raw["sigma_alpha"],
        "degree_effect": (raw["phi"] + common) / units,
        "group_effect": (raw["psi"] - common[..., None]).swapaxes(-1, -2) / units,
    }


def _error_of_mean(series: np.ndarray) -> np.ndarray:
    """By the means of batches of successive draws."""
    batches = series[:, : series.shape[1] // BATCH * BATCH].reshape(-1, BATCH, series.shape[-1]).mean(1)
    return batches.std(0, ddof=1) / np.sqrt(len(batches))


def summarise(draws: Draws) -> pd.DataFrame:
    """Each quantity's mean and sd, with their Monte Carlo errors. Those in LOGGED are summarised as logarithms."""
    tables = {}
    for name, values in draws.items():
        series = values.reshape(*values.shape[:2], -1).astype(float)
        series = np.log(series) if name in LOGGED else series
        mean, sd = series.mean((0, 1)), series.std((0, 1))
        errors = {"mean_mcse": _error_of_mean(series), "sd_mcse": _error_of_mean((series - mean) ** 2) / (2 * sd)}
        tables[name] = pd.DataFrame({"mean": mean, "sd": sd, **errors})
    return pd.concat(tables, names=["variable", "position"])


def write_posterior() -> None:
    survey, groups = pd.read_csv(REFERENCE / "survey.csv"), pd.read_csv(REFERENCE / "groups.csv")
    columns = np.column_stack([survey.sex == "male", survey.age]).astype(float)
    units = np.array([1, 2 * columns[:, 1].std(ddof=1)])
    x = (columns - columns.mean(0)) / units
    known = groups.known_size.fillna(0).to_numpy() / POPULATION
    raw = sample(survey[groups.group].to_numpy(int), x)
    summarise(renormalised(raw, x, units, known)).to_csv(REFERENCE / "posterior.csv", float_format="%.6g")


def write_extended() -> None:
    survey, profiles = pd.read_csv(EXTENDED / "survey.csv"), pd.read_csv(EXTENDED / "profiles.csv")
    groups = list(survey.columns.drop(["id", "sex", "age"]))
    people = {name: own["count"].to_numpy().reshape(2, -1) for name, own in profiles.groupby("group")}
    everyone, known = people["everyone"], np.array([name in people for name in groups])
    members = np.stack([own / own.sum() for own in (people.get(name, everyone) for name in groups)], -1)
    male, age = (survey.sex == "male").to_numpy(int), (survey.age.to_numpy() - 45) / 25
    data = {"N": len(survey), "K": len(groups), "A": everyone.shape[1], "y": survey[groups].to_numpy(int)}
    data |= {"age": survey.age, "sex": male + 1, "ages": 2 + 5 * np.arange(everyone.shape[1])}
    data |= {"everyone": everyone / everyone.sum(), "members": members}
    data |= {"U": (~known).sum(), "unprofiled": np.flatnonzero(~known) + 1}
    data |= {"curve": np.column_stack([male - 0.5, 0.6 * age, 0.4 * age**2, 0.6 * (male - 0.5) * age])}
    names = "alpha beta lambda inv_omega sigma_alpha age_spread same_sex small middle large fifty hundred"
    raw = run_stan("heaped_mixing.stan", data, tuple(names.split()), 2000)

    share = sum(people[name].sum() for name in groups if name in people) / everyone.sum()
    ties = raw["lambda"].sum(2)
    tens, fives = ([raw[band][..., step] for band in ("middle", "large")] for step in (1, 0))
    draws = {
        "degree": np.exp(raw["alpha"]) * np.exp(raw["beta"])[..., known].sum(-1, keepdims=True) / share,
        "prevalence": share * ties / ties[..., known].sum(-1, keepdims=True),
        "overdispersion": 1 / raw["inv_omega"],
        "sigma_degree": raw["sigma_alpha"],
        "age_spread": raw["age_spread"],
        "same_sex": raw["same_sex"],
        "rounding": np.stack([raw["hundred"], raw["fifty"], *tens, raw["small"], *fives], -1),
    }
    summarise(draws).to_csv(EXTENDED / "posterior.csv", float_format="%.6g")


def write_factors() -> None:
    survey, groups = pd.read_csv(FACTORS / "survey.csv"), pd.read_csv(FACTORS / "groups.csv")
    data = {"N": len(survey), "K": len(groups), "R": 2, "y": survey[groups.group].to_numpy(int).T}
    raw = run_stan("factors.stan", data, ("alpha", "beta", "inv_omega", "sigma_alpha", "u", "v"))
    known = groups.known_size.fillna(0).to_numpy() / POPULATION
    mean, omega, v = np.exp(raw["beta"]), 1 / raw["inv_omega"], raw["v"]

    weight = mean * np.log(omega) / (omega - 1)
    weight /= weight.sum(-1, keepdims=True)
    squares, common = (v**2).sum(-1), np.einsum("cdk,cdkr->cdr", weight, v)
    gain = np.einsum("cdk,cdnk->cdn", weight, np.exp(raw["u"] @ v.swapaxes(-1, -2) - squares[:, :, None] / 2))
    per_person = mean[..., known > 0].sum(-1, keepdims=True) / known.sum()
    typical = mean * np.exp(raw["alpha"].mean(-1, keepdims=True))
    spread = np.sqrt(squares + np.log(1 + (omega - 1) / typical))
    correlation = v @ v.swapaxes(-1, -2) / (spread[..., :, None] * spread[..., None, :])
    draws = {
        "degree": np.exp(raw["alpha"]) * gain * per_person,
        "prevalence": mean / per_person,
        "overdispersion": omega + typical * np.expm1(((v - common[:, :, None]) ** 2).sum(-1)),
        "sigma_degree": np.sqrt(raw["sigma_alpha"] ** 2 + (common**2).sum(-1)),
        "correlation": correlation[..., *np.triu_indices(len(groups), 1)],
    }
    summarise(draws).to_csv(FACTORS / "posterior.csv", float_format="%.6g")


if __name__ == "__main__":
    steps = {"survey": write_survey, "posterior": write_posterior, "extended": write_extended, "factors": write_factors}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=steps)
    steps[parser.parse_args().step]()
