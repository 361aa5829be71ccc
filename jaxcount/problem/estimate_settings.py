"""The settings under `estimates`, matched to a survey's groups."""

import numpy as np
import pandas as pd

from jaxcount.config.schema import Bias, Config, EstimatesConfig
from jaxcount.errors import InputError
from jaxcount.problem.domains import Domains, find_domains
from jaxcount.problem.model_choice import spec_for
from jaxcount.problem.scale import Scale
from jaxcount.survey.groups import group_position
from jaxcount.survey.survey import Survey


def bias_by_group(groups: pd.DataFrame, config: EstimatesConfig) -> dict[int, Bias]:
    found = {group_position(groups.index, name, "estimates.bias"): bias for name, bias in config.bias.items()}
    if known := [groups.index[group] for group in found if not np.isnan(groups.known_share.iloc[group])]:
        raise InputError(f'estimates.bias: "{known[0]}" has a known size. Bias factors are for hidden groups.')
    return found


def check_settings(survey: Survey, config: Config, scale: Scale) -> Domains | None:
    """Everything that could be wrong with the estimates' settings, before any sampling."""
    bias_by_group(survey.groups, config.estimates)
    counted_in = {
        group_position(survey.groups.index, name, "estimates.denominators") for name in config.estimates.denominators
    }
    for name in config.estimates.denominator_names:
        if group_position(survey.groups.index, name, "estimates.denominator_names") not in counted_in:
            raise InputError(
                f'estimates.denominator_names: "{name}" has no denominator. Add it to estimates.denominators.'
            )
    if config.estimates.denominators and survey.population is None:
        raise InputError("estimates.denominators needs survey.population. Add it.")
    if scale.rule.startswith("correlation") and "correlation" not in spec_for(config.model).reported:
        raise InputError(f"scaling.rule {scale.rule} needs model.family: correlated, or model.factors: auto.")
    return find_domains(survey, config.estimates, scale)
