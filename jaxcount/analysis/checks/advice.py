"""Findings in the order of what they could do to a quoted number, each with the settings that deal with it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from jaxcount.analysis.facts import Facts
from jaxcount.config.loading import changed
from jaxcount.errors import InputError
from jaxcount.problem.model_choice import unused_priors
from jaxcount.problem.problem import Problem
from jaxcount.sampling.gibbs_sampler import GibbsSampler

MATTERS = 0.1  # a change in a quoted number, as a share of it
_MOST_LEADING = 5
_LONGEST_RUN = 10_000_000  # sweeps


class Advice(NamedTuple):
    kind: str
    finding: str
    remedy: str
    settings: dict[str, object] = {}
    command: str = "fit"  # or select, rescale or check; empty if none would run
    change: float = math.nan  # the most that it was measured to move a quoted number
    serious: bool = False  # whatever was measured
    leads: bool = False


def convergence_advice(problem: Problem, facts: Facts) -> Advice:
    finding = "The chains have not converged, so any number may change."
    lengths = [key for key in ("draws", "max_sweeps", "warmup") if getattr(problem.config.sampler, key) is not None]
    if lengths:
        settings: dict[str, object] = {f"sampler.{key}": None for key in lengths}
        return Advice("converged", finding, "Let the sampler choose how long to run.", settings, serious=True)
    if (factors := problem.spec.factors) is not None and factors.rank > 1:
        remedy = "Try one factor fewer: a weak one can waver between the groups that it might fit."
        return Advice("converged", finding, remedy, {"model.factors": factors.rank - 1}, serious=True)
    settings = {
        # It may have been a refit that met the cap.
        "sampler.max_sweeps": min(4 * max(facts["sweeps"], GibbsSampler.usual_max_sweeps), _LONGEST_RUN),
        "sampler.warmup": 4 * facts["warmup"],
    }
    return Advice("converged", finding, "Run them for longer, or simplify the model.", settings, serious=True)


def ranked(problem: Problem, found: Iterable[Advice]) -> list[Advice]:
    """The serious ones as they come, then the rest by how far they move a number, and last those not measured."""
    found = [_runnable(problem, advice) for advice in found]
    serious = [advice._replace(leads=True) for advice in found if advice.serious]
    rest = [advice for advice in found if not advice.serious]
    rest.sort(key=lambda advice: 1 if math.isnan(advice.change) else -advice.change)
    room = _MOST_LEADING - len(serious)
    return serious + [own._replace(leads=own.change >= MATTERS and place < room) for place, own in enumerate(rest)]


def _runnable(problem: Problem, advice: Advice) -> Advice:
    """With no command unless its settings go with the run's others, and the survey can be read again."""

    def without_command(reason: str) -> Advice:
        return advice._replace(remedy=f"{advice.remedy} {reason}", command="", settings={})

    if not advice.settings:
        return advice
    if reading := {
        key.removeprefix("survey."): own for key, own in advice.settings.items() if key.startswith("survey.")
    }:
        if not problem.survey.can_be_read_again:
            keywords = ", ".join(f"{key}={value!r}" for key, value in reading.items())
            return without_command(
                f"This run's survey file is not at hand, so read the survey again with `{keywords}`."
            )
        config = problem.config
    else:
        try:
            config = Problem.of(problem.survey, changed(problem.config, advice.settings)).config
        except InputError as error:
            return without_command(f"Another setting is in the way: {error}")
    idle = unused_priors(config) if advice.command == "fit" else {}
    return advice._replace(settings=advice.settings | {f"model.priors.{key}": None for key in idle})
