"""Run one peer: python run.py PEER INPUT.npz OUTPUT.npz

This file does not import jaxcount, so a peer can live in an environment of its own. Each returns its draws as
chains × draws × ..., with the seconds of warm-up plus sampling, compilation left out.
"""

import logging
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
Arrays = dict[str, Any]


def _stan_data(given: Arrays) -> Arrays:
    low, high, family = given["low"].T, given["high"].T, str(given["family"])
    exact = low == high
    who = np.argsort(~exact, axis=1, kind="stable")
    group, row = np.nonzero(~exact & ((low > 0) | (high < np.inf)))
    unknown = np.flatnonzero(np.isnan(given["known"]))
    return {
        **{"K": low.shape[0], "N": low.shape[1], "P": given["x"].shape[1], "Q": given["in_group"].shape[1]},
        **{"x": given["x"], "in_degree": given["in_degree"] * 1.0, "in_group": given["in_group"].T * 1.0},
        **{"count": exact.sum(1), "who": who + 1, "y": np.take_along_axis(low, who, 1).astype(int)},
        **{"R": len(row), "row": row + 1, "group": group + 1, "low": low[group, row].astype(int)},
        "high": np.nan_to_num(high[group, row], posinf=-1).astype(int),
        "correlated": int(family == "correlated"),
        **{"U": len(unknown), "unknown": unknown + 1, "largest": low.max(0)},
        "known_level": np.nan_to_num(np.log(given["known"])),
    }


def _child_seconds() -> float:
    return os.times().children_user + os.times().children_system


def cmdstan(given: Arrays) -> Arrays:
    import cmdstanpy

    cmdstanpy.utils.get_logger().setLevel(logging.ERROR)
    family, chains = str(given["family"]), int(given["chains"])
    name = {"negative_binomial": "counts", "barrier": "barrier"}.get(family, "mixed") + ".stan"
    built = Path.home() / ".cache" / "jaxcount-peers"
    built.mkdir(parents=True, exist_ok=True)
    shutil.copy2(Path(__file__).with_name(name), built)
    model = cmdstanpy.CmdStanModel(
        stan_file=built / name, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )
    with tempfile.TemporaryDirectory() as folder:
        began = _child_seconds()
        lengths = {"iter_warmup": int(given["warmup"]), "iter_sampling": int(given["draws"])}
        data = _stan_data(given)
        fit = model.sample(
            data, chains=chains, parallel_chains=CORES, seed=1, output_dir=folder, show_progress=False, **lengths
        )
        # Processor time over cores: never more than the wall time, and blind to other load on the machine.
        seconds = whole = (_child_seconds() - began) / min(CORES, chains)
        every = {
            name: fit.stan_variable(name)
            for name in {column.partition("[")[0] for column in fit.column_names}
            if name != "z" and not name.endswith("__")
        }
        found = {name: value.reshape(chains, -1, *value.shape[1:]) for name, value in every.items()}
    draws = {"seconds": seconds, "whole": whole, "level": found["beta"], "sigma_degree": found["sigma_alpha"]}
    if family == "barrier":
        return draws | {
            "log_degree": np.log(found["degree"]),
            "dispersion": np.log1p(200 * found["rho"] / (1 - found["rho"])),
        }
    draws["log_degree"] = found["residual"]
    if family != "negative_binomial":
        correlation = {"correlation": found["root"] @ found["root"].mT} if family == "correlated" else {}
        return draws | correlation | {"dispersion": np.log1p(found["cell_sd"] ** 2)}
    if given["x"].shape[1]:
        draws["degree_effect"] = found["phi"] * given["in_degree"]
        draws["log_degree"] = found["residual"] + draws["degree_effect"] @ given["x"].T
    if given["in_group"].size:
        draws["group_effect"] = found["psi"].mT * given["in_group"]
    return draws | {"dispersion": -np.log(found["inv_omega"])}


def _base_draws(found: Arrays, seconds: float, whole: float) -> Arrays:
    draws = {"log_degree": found["alpha"], "level": found["beta"], "dispersion": -np.log(found["inv_omega"])}
    return draws | {"sigma_degree": found["sigma_alpha"], "seconds": seconds, "whole": whole}


def numpyro(given: Arrays) -> Arrays:
    import numpyro as library

    chains = int(given["chains"])
    library.set_host_device_count(chains)
    import jax
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    on_gpu = jax.default_backend() != "cpu"
    library.enable_x64(bool(given["double"]))
    counts, answered = given["low"], given["low"] == given["high"]

    def model() -> None:
        half_t = dist.FoldedDistribution(dist.StudentT(3, 0, 2.5))
        sigmas = [
            library.sample(name, dist.ImproperUniform(dist.constraints.positive, (), ()))
            for name in ("sigma_alpha", "sigma_beta")
        ]
        library.factor("scales", sum(map(half_t.log_prob, sigmas)))
        mu_beta = library.sample("mu_beta", dist.ImproperUniform(dist.constraints.real, (), ()))
        alpha = library.sample("alpha", dist.Normal(0, sigmas[0]).expand(counts.shape[:1]))
        beta = library.sample("beta", dist.Normal(mu_beta, sigmas[1]).expand(counts.shape[1:]))
        inv_omega = library.sample("inv_omega", dist.Uniform().expand(counts.shape[1:]))
        rate = inv_omega / (1 - inv_omega)
        library.sample(
            "y", dist.GammaPoisson(jax.numpy.exp(alpha[:, None] + beta) * rate, rate).mask(answered), obs=counts
        )

    def run(warmup: int, draws: int) -> tuple[Arrays, float]:
        method = "vectorized" if on_gpu else "parallel"
        mcmc = MCMC(
            NUTS(model),
            num_warmup=warmup,
            num_samples=draws,
            num_chains=chains,
            chain_method=method,
            progress_bar=False,
        )
        began = time.perf_counter()
        mcmc.run(jax.random.key(1))
        return jax.device_get(mcmc.get_samples(group_by_chain=True)), time.perf_counter() - began

    compiling = run(1, 1)[1]
    found, whole = run(int(given["warmup"]), int(given["draws"]))
    return _base_draws(found, max(whole - compiling, whole / 2), whole)


def nutpie(given: Arrays) -> Arrays:
    import nutpie as library
    import pymc as pm

    counts = given["low"]
    row, group = np.nonzero(counts == given["high"])
    with pm.Model() as model:
        sigma_alpha, sigma_beta = (pm.HalfStudentT(name, nu=3, sigma=2.5) for name in ("sigma_alpha", "sigma_beta"))
        alpha = pm.Normal("alpha", 0, sigma_alpha, shape=counts.shape[0])
        beta = pm.Normal("beta", pm.Flat("mu_beta"), sigma_beta, shape=counts.shape[1])
        inv_omega = pm.Uniform("inv_omega", shape=counts.shape[1])
        shape = pm.math.exp(alpha)[row] * (pm.math.exp(beta) * inv_omega / (1 - inv_omega))[group]
        pm.NegativeBinomial("y", n=shape, p=inv_omega[group], observed=counts[row, group].astype(int))
    began = time.perf_counter()
    compiled = library.compile_pymc_model(model)
    ready = time.perf_counter()
    lengths = {"tune": int(given["warmup"]), "draws": int(given["draws"]), "chains": int(given["chains"])}
    trace = library.sample(compiled, cores=CORES, seed=1, progress_bar=False, **lengths)
    ended = time.perf_counter()
    return _base_draws(
        {name: value.to_numpy() for name, value in trace.posterior.data_vars.items()}, ended - ready, ended - began
    )


def _networkscaleup_chain(counts: np.ndarray, known: np.ndarray, warmup: int, draws: int, seed: int) -> Arrays:
    from networkscaleup import overdispersed

    np.random.seed(seed)
    indices = np.flatnonzero(~np.isnan(known))
    return overdispersed(counts, known[indices] * 1e7, indices, N=int(1e7), warmup=warmup, iter=warmup + draws)


def networkscaleup(given: Arrays) -> Arrays:
    """It takes no gaps, so they count as zeros here; its draws are timed, not trusted."""
    from concurrent.futures import ProcessPoolExecutor
    from functools import partial

    chain = partial(
        _networkscaleup_chain, given["low"].astype(int), given["known"], int(given["warmup"]), int(given["draws"])
    )
    began = time.perf_counter()
    with ProcessPoolExecutor(CORES) as pool:
        chains = list(pool.map(chain, range(int(given["chains"]))))
    seconds = time.perf_counter() - began
    found = {name: np.array([own[name] for own in chains]) for name in ("alphas", "betas", "omegas", "sigma_sq_alpha")}
    named = {
        "alpha": found["alphas"],
        "beta": found["betas"],
        "inv_omega": 1 / found["omegas"],
        "sigma_alpha": np.sqrt(found["sigma_sq_alpha"]),
    }
    return _base_draws(named, seconds, seconds)


if __name__ == "__main__":
    peer = {"cmdstan": cmdstan, "numpyro": numpyro, "nutpie": nutpie, "networkscaleup": networkscaleup}[sys.argv[1]]
    np.savez(sys.argv[3], **peer(dict(np.load(sys.argv[2]))))
