"""From a problem to a fit."""

import hashlib
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from jaxcount.analysis import convergence
from jaxcount.analysis.effects.mixing import mixing_table
from jaxcount.analysis.effects.table import effects_table
from jaxcount.analysis.effects.withholding import shareable_names, withholding_notes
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
from jaxcount.chains import Run, run_chains
from jaxcount.problem import Problem
from jaxcount.progress import Show, silent
from jaxcount.result import Fit
from jaxcount.sampling.checkpoint import Checkpoint
from jaxcount.sampling.program_cache import KERNEL_DIGEST
from jaxcount.stopwatch import Stopwatch
from jaxcount.storage.run_folder import installed_versions


def fit_problem(
    problem: Problem, show: Show = silent, watch: Stopwatch | None = None, checkpoint: Checkpoint | None = None
) -> Fit:
    watch = watch or Stopwatch()
    with watch.stage("read"):
        problem.require_sound()
    return fit_of(run_chains(problem, show, watch, checkpoint), show, watch)


def fit_of(run: Run, show: Show, watch: Stopwatch) -> Fit:
    problem, samples, found, survey = run.problem, run.samples, run.assessment, run.problem.survey
    show("Summarising", 0, 0)
    with watch.stage("summaries"):
        posterior = build_posterior(survey, problem.renormaliser, samples, found.quantities)
        columns = shareable_names(problem.design)
        diagnostics = convergence.diagnostics_table(found, lambda name: labels_of(posterior, name, columns))
        facts = {
            "min_ess_bulk": float(diagnostics.ess_bulk.min()),
            "min_ess_tail": float(diagnostics.ess_tail.min()),
            "max_rhat": float(max(diagnostics.rhat.max(), found.streaming_rhat or 0)),
            "device": run.device,
            "versions": installed_versions(),
            "sampled_at": datetime.now(UTC).isoformat(timespec="minutes"),
            "warmup": samples.warmup,
            "sweeps": samples.sweeps,
            "draws": samples.draws["level"].shape[1],
            "respondents": len(survey.ids),
            "missing_answers": survey.answers.missing,
            "tracked_respondents": len(samples.tracked),
            "answers_sha256": survey.fingerprint(),
            "terms_picked_on_answers": problem.picked,
            "sampler_notes": convergence.sampler_notes(samples, survey.groups.index),
        }
        respondents = convergence.respondents_table(survey, problem.renormaliser, samples, found)
    converged = run.converged
    if not problem.family.needs_rescaling:
        from jaxcount.refits import held_out_sizes

        with watch.stage("refits"):
            held_out = held_out_sizes(run, show)
        posterior["held_out"], converged = held_out.draws, converged and held_out.converged
        diagnostics = convergence.slowest_first([diagnostics, held_out.diagnostics])
    with watch.stage("summaries"):
        fields = summarised(
            problem, posterior, {"converged": converged, "verdict": convergence.verdict(diagnostics, converged)} | facts
        )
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
        mixing = mixing_table(survey, renormaliser, pooled(whole_draws(posterior, renormaliser, 400)))
    said = [
        estimates.facts["discord"],
        *survey.notes,
        *problem.design.notes,
        *withholding_notes(survey, problem.design),
    ]
    said += [*problem.prior_notes(), *estimates.notes, *facts["sampler_notes"]]
    return {
        "survey": survey,
        "config": problem.config,
        "posterior": posterior,
        "groups": estimates.groups,
        "domains": estimates.domains,
        "degrees": degrees,
        "effects": effects_table(problem, raw, reported),
        "mixing": None if mixing is None or mixing.empty else mixing,
        "facts": facts | estimates.facts | {"mean_degree": mean_degree},
        "notes": list(filter(None, said)),
    }


def checkpoint_for(problem: Problem, path: Path, resume: bool, writes: bool) -> Checkpoint:
    settings = problem.config.model_dump_json(include={"model", "scaling", "sampler"})
    digest = hashlib.sha256(f"{settings}{problem.survey.fingerprint()}{KERNEL_DIGEST}{version('jax')}".encode())
    digest.update(problem.design.x.tobytes() + problem.scale.known.tobytes())
    return Checkpoint(path, digest.hexdigest(), resume, writes)
