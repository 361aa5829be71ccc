"""A simulated sample of a hidden group."""

import numpy as np
import pandas as pd

from jaxcount.config.schema import Members, SimulateConfig

_SEEDS, _MOST_RECRUITS = 10, 3
_LIKENESS = 0.4  # the correlation of a recruit's log degree with the recruiter's
_OPENNESS = 6  # a + b of the beta law of members' own transmission rates
_TIES_TO_MEMBERS = 30  # of a typical member


def planted_members(settings: SimulateConfig, due: float, generator: np.random.Generator) -> pd.DataFrame:
    """`due` is the mean number of contacts that anyone has in the probe groups."""
    count, sigma, rate = settings.members, settings.sigma_degree, settings.transmission_rate
    scores, recruiter = generator.standard_normal(count), np.full(count, "", object)
    if settings.recruited:
        recruiters = np.repeat(np.arange(count), generator.integers(1, _MOST_RECRUITS + 1, count))
        for member, by in zip(range(_SEEDS, count), recruiters, strict=False):
            scores[member] = _LIKENESS * scores[by] + np.sqrt(1 - _LIKENESS**2) * scores[member]
            recruiter[member] = str(by + 1)
        scores += sigma  # members are then reached in proportion to their ties
    relative = np.exp(sigma * scores - sigma**2 / 2)
    contacts = generator.poisson(due * settings.degree_ratio * relative)
    rates = generator.beta(_OPENNESS * rate, _OPENNESS * (1 - rate), count) if rate < 1 else 1
    table = pd.DataFrame({"id": np.arange(1, count + 1), "contacts": contacts})
    table["aware"] = generator.binomial(contacts, rates)
    if settings.recruited:
        table["network_size"], table["recruiter"] = np.maximum(np.round(_TIES_TO_MEMBERS * relative), 1), recruiter
    return table


def member_settings(settings: SimulateConfig, file: str, probe_size: float) -> Members:
    """Those that read such a sample. Nothing in it is a code for no answer."""
    given = {"file": file, "probe_size": probe_size, "missing_codes": []}
    recruited = {"network_size": "network_size", "recruiter": "recruiter"} if settings.recruited else {}
    return Members.model_validate(given | recruited)
