"""From a problem to a fit."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from jaxcount.analysis import convergence, effects
from jaxcount.analysis.convergence import Assessment
from jaxcount.analysis.posterior import (
    build_posterior,
    degree_draws,
    held_out_of,
    labels_of,
    pooled,
    raw_draws,
    whole_draws,
)
from jaxcount.analysis.sizes.degrees import DEGREE_DRAWS, degrees_table
from jaxcount.analysis.sizes.estimates import estimate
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
    with watch.stage("read"):
        problem.require_sound()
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
            "missing_answers": survey.answers.missing,
            "tracked_respondents": len(samples.tracked),
            "answers_sha256": survey.fingerprint(),
            "sampler_notes": convergence.sampler_notes(samples, survey.groups.index),
        }
        respondents = convergence.respondents_table(survey, problem.renormaliser, samples, found)
    if not problem.family.needs_rescaling:
        from jaxcount.refits import held_out_sizes

        with watch.stage("refits"):
            posterior["held_out"] = held_out_sizes(problem, pooled(found.quantities), show)
    with watch.stage("summaries"):
        fields = summarised(problem, posterior, facts)
    return Fit(**fields, respondents=respondents, diagnostics=diagnostics, seconds=watch.read())


def summarised(problem: Problem, posterior: xr.DataTree, facts: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Fit` that follow from the posterior, and that rescaling changes."""
    survey, renormaliser = problem.survey, problem.renormaliser
    named = {
        str(name): values.to_numpy() for name, values in posterior["posterior"].data_vars.items() if name != "degree"
    }
    raw, reported = pooled(raw_draws(posterior["parameters"])), pooled(named)
    estimates = estimate(survey, problem.config, renormaliser, raw, reported, held_out_of(posterior))
    degrees = degrees_table(estimates.networks, degree_draws(posterior, DEGREE_DRAWS))
    mean_degree = dict(zip(("median", "low", "high"), degrees.loc[0, ["mean", "mean_low", "mean_high"]], strict=True))
    mixing = None
    if problem.design.group_terms is not None:
        mixing = effects.mixing_table(survey, renormaliser, pooled(whole_draws(posterior, renormaliser, 400)))
    said = [estimates.facts["discord"], *survey.notes, *problem.design.notes, *estimates.notes, *facts["sampler_notes"]]
    return {
        "survey": survey,
        "config": problem.config,
        "posterior": posterior,
        "groups": estimates.groups,
        "domains": estimates.domains,
        "degrees": degrees,
        "effects": effects.effects_table(survey, problem.design, reported, problem.scale.measured_on),
        "mixing": None if mixing is None or mixing.empty else mixing,
        "facts": facts | estimates.facts | {"mean_degree": mean_degree},
        "notes": list(filter(None, said)),
    }


def checkpoint_for(problem: Problem, path: Path, resume: bool, writes: bool) -> Checkpoint:
    settings = problem.config.model_dump_json(include={"model", "scaling", "sampler"})
    digest = hashlib.sha256(f"{settings}{problem.survey.fingerprint()}{SOURCE_DIGEST}{version('jax')}".encode())
    digest.update(problem.design.x.tobytes() + problem.scale.known.tobytes())
    return Checkpoint(path, digest.hexdigest(), resume, writes)
