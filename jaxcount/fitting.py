"""From a problem to a fit."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxcount.analysis import convergence, effects
from jaxcount.analysis.convergence import Assessment
from jaxcount.analysis.estimates import estimate
from jaxcount.analysis.posterior import build_posterior, held_out_of, labels_of, pooled, raw_draws, whole_draws
from jaxcount.problem import Problem
from jaxcount.progress import Show, silent
from jaxcount.result import Fit
from jaxcount.sampling.checkpoint import Checkpoint
from jaxcount.sampling.devices import Placement
from jaxcount.sampling.loop import Samples, make_sampler, sample
from jaxcount.sampling.program_cache import SOURCE_DIGEST
from jaxcount.stopwatch import Stopwatch


def run_chains(
    problem: Problem, show: Show, watch: Stopwatch, checkpoint: Checkpoint | None = None
) -> tuple[Samples, Assessment, Placement]:
    config = problem.config.sampler
    with watch.stage("prepare"):
        placement = Placement(config)
        if placement.dense:
            placement.require_room(problem.survey.answers.low.size, len(problem.survey.answers.kinds))
        model = problem.model(dense=placement.dense, round_shapes=config.method == "gibbs", dtype=placement.dtype)
    latest: list[Assessment] = []

    def shortfall(samples: Samples, last: bool) -> float:
        latest[:] = [
            convergence.assess(problem.renormaliser, samples, placement.on_gpu, lambda rest: last or rest <= 1)
        ]
        return latest[0].shortfall()

    with placement.active():
        with watch.stage("prepare"):
            sampler = make_sampler(model, problem.survey.answers, config, placement, watch)
        samples = sample(sampler, shortfall, show, checkpoint)
    return samples, latest[0], placement


def fit_problem(
    problem: Problem, show: Show = silent, watch: Stopwatch | None = None, checkpoint: Checkpoint | None = None
) -> Fit:
    watch = watch or Stopwatch()
    samples, found, placement = run_chains(problem, show, watch, checkpoint)
    survey, config = problem.survey, problem.config
    show("Summarising", 0, 0)
    with watch.stage("summaries"):
        posterior = build_posterior(survey, problem.renormaliser, samples, found.quantities)
        diagnostics = convergence.diagnostics_table(found, lambda name: labels_of(posterior, name))
        converged = found.shortfall() <= 1
        facts = {
            "converged": converged,
            "verdict": convergence.verdict(diagnostics, converged, config.sampler.draws is not None),
            "min_ess_bulk": float(diagnostics.ess_bulk.min()),
            "min_ess_tail": float(diagnostics.ess_tail.min()),
            "max_rhat": float(max(diagnostics.rhat.max(), found.streaming_rhat or 0)),
            "device": placement.describe(),
            "warmup": samples.warmup,
            "sweeps": samples.sweeps,
            "draws": samples.draws["level"].shape[1],
            "respondents": len(survey.ids),
            "tracked_respondents": len(samples.tracked),
            "answers_sha256": survey.fingerprint(),
            "sampler_notes": convergence.sampler_notes(samples, survey.groups.index),
        }
        respondents = convergence.respondents_table(survey, problem.renormaliser, samples, found)
    if not problem.family.needs_rescaling:
        from jaxcount.refits import held_out_prevalences

        with watch.stage("refits"):
            held_out = held_out_prevalences(problem, pooled(found.quantities)["prevalence"], show)
        posterior["held_out"] = xr.Dataset({"prevalence": (("sample", "group"), held_out)})
    with watch.stage("summaries"):
        fields = summarised(problem, posterior, facts)
    return Fit(**fields, respondents=respondents, diagnostics=diagnostics, seconds=watch.read())


def summarised(problem: Problem, posterior: xr.DataTree, facts: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Fit` that follow from the posterior, and that rescaling changes."""
    survey, renormaliser = problem.survey, problem.renormaliser
    named = {
        str(name): values.to_numpy() for name, values in posterior["posterior"].data_vars.items() if name != "degree"
    }
    reported = pooled(raw_draws(posterior["parameters"]) | named)

    def whole(most: int) -> dict[str, np.ndarray]:
        return pooled(whole_draws(posterior, renormaliser, most))

    estimates = estimate(survey, problem.config, renormaliser, reported, whole, held_out_of(posterior))
    mixing = effects.mixing_table(survey, renormaliser, whole(400)) if problem.design.group_terms is not None else None
    return {
        "survey": survey,
        "config": problem.config,
        "posterior": posterior,
        "groups": estimates.groups,
        "domains": estimates.domains,
        "effects": effects.effects_table(survey, problem.design, reported),
        "mixing": None if mixing is None or mixing.empty else mixing,
        "facts": facts | estimates.facts,
        "notes": [*survey.notes, *problem.design.notes, *estimates.notes, *facts["sampler_notes"]],
    }


def checkpoint_for(problem: Problem, path: Path, resume: bool, writes: bool) -> Checkpoint:
    settings = problem.config.model_dump_json(include={"model", "scaling", "sampler"})
    digest = hashlib.sha256(f"{settings}{problem.survey.fingerprint()}{SOURCE_DIGEST}{version('jax')}".encode())
    digest.update(problem.design.x.tobytes() + problem.scale.known.tobytes())
    return Checkpoint(path, digest.hexdigest(), resume, writes)
