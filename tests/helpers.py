import html
import re
from dataclasses import replace

import numpy as np

from jaxcount.analysis.posterior.diagnostics import monte_carlo_gaps
from jaxcount.analysis.sizes.plausibility import require_sound
from jaxcount.analysis.summaries import summarised
from jaxcount.config.loading import changed
from jaxcount.config.schema import Config
from jaxcount.model.answers import Answers
from jaxcount.model.predictor import Point
from jaxcount.model.spec import ModelSpec
from jaxcount.model.values import Values
from jaxcount.problem.problem import Problem


def with_counts(survey, counts):
    return replace(survey, answers=Answers.from_counts(counts))


def with_known(survey, sizes):
    sizes = np.asarray(sizes, float)
    return replace(survey, groups=survey.groups.assign(known_size=sizes, known_share=sizes / survey.population))


def assert_same_posterior(first, second, errors=5):
    """Means and spreads of every reported quantity agree within this many Monte Carlo errors."""
    for name, draws in first.posterior["posterior"].data_vars.items():
        gaps = monte_carlo_gaps(draws.to_numpy(), second.posterior["posterior"][name].to_numpy())
        assert np.abs(gaps).max(initial=0) < errors, name


def page_text(path):
    """A report as a reader sees it."""
    body = path.read_text("utf-8").partition("<body")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def point_at(family, log_degree, log_rate, dispersion, group_effect, **own):
    values = Values(log_degree=log_degree, log_rate=log_rate, dispersion=dispersion, group_effect=group_effect, **own)
    return Point(values.map(np.float32), ModelSpec(family).predictor)


def device_of(fit):
    """For another process, which `--on-gpu` does not reach."""
    return "cpu" if fit.facts["device"] == "cpu" else "gpu"


def with_answers_of(fit, survey, **settings):
    """The sizes of another survey with the same groups. Those that come from the answers alone need no sampling."""
    assert survey.has_design or survey.waves
    problem = Problem.of(survey, changed(Config(), settings))
    require_sound(problem)
    posterior = fit.posterior.isel(respondent=np.arange(len(survey.ids)) % len(fit.survey.ids), missing_dims="ignore")
    posterior = posterior.isel(draw=slice(25), missing_dims="ignore")
    return replace(fit, **summarised(problem, posterior, fit.facts))
