"""The settings under `estimates`, matched to a survey's groups."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxcount.config.loading import anchored
from jaxcount.config.schema import Bias, Config, EstimatesConfig
from jaxcount.errors import InputError, in_words
from jaxcount.problem.domains import require_respondents
from jaxcount.problem.model_choice import spec_for
from jaxcount.problem.scale import Scale
from jaxcount.problem.waves import Wave, each_wave
from jaxcount.survey.groups import group_position
from jaxcount.survey.members import read_members, settings_of
from jaxcount.survey.populations import read_domains
from jaxcount.survey.survey import Survey


def bias_by_group(groups: pd.DataFrame, config: EstimatesConfig) -> dict[int, Bias]:
    found = {group_position(groups.index, name, "estimates.bias"): bias for name, bias in config.bias.items()}
    if known := [groups.index[group] for group in found if not np.isnan(groups.known_share.iloc[group])]:
        raise InputError(f'estimates.bias: "{known[0]}" has a known size. Bias factors are for hidden groups.')
    return found


def scaled_by_members(groups: pd.DataFrame, config: EstimatesConfig) -> pd.Index:
    """The groups from whose sizes the mean degree cancels."""
    return groups.index[[index for index, bias in bias_by_group(groups, config).items() if bias.members is not None]]


def pull_caveat(scale: Scale, config: EstimatesConfig) -> str:
    """To follow a sentence on how sizes move with the scale."""
    caveat = " Under the recall curve, a group of over 0.09% of the population moves further." * scale.config.recall
    if len(fixed := scale.groups.label[scaled_by_members(scale.groups, config)]):
        caveat += f" That leaves out {in_words(fixed)}, for which members' answers set the scale."
    return caveat


def with_tables_read(survey: Survey, config: Config) -> tuple[Survey, Config]:
    """The survey with its members' samples, and the config with its domains. A run keeps those that it has read."""
    estimates, samples = anchored(config, Path()).estimates, {}
    as_given = bias_by_group(survey.groups, config.estimates)  # a saved path may since have come to lead elsewhere
    if isinstance(estimates.domains, str):
        table = read_domains(estimates.domains, estimates.by or "domain", survey.groups.index, survey.population)
        estimates = estimates.model_copy(update={"domains": table})
    for index, bias in bias_by_group(survey.groups, estimates).items():
        if (members := bias.members) is None:
            continue
        group = survey.groups.index[index]
        kept, place = survey.members.get(group), f"estimates.bias.{group}.members"
        wanted = [settings_of(own) for own in (members, as_given[index].members) if own]
        if members.file and (kept is None or kept.settings not in wanted):
            kept = read_members(members, place)
        if kept is None:
            raise InputError(f"{place}.file is missing: give the path of the members' answers.")
        if survey.population is None:
            raise InputError(f"{place} needs survey.population, of which the probe groups are a part. Add it.")
        if kept.probe_size > survey.population:
            raise InputError(f"{place}.probe_size is above survey.population. Correct one of them.")
        samples[group] = kept
    survey = replace(survey, members=survey.members | samples) if samples else survey
    return survey, config.model_copy(update={"estimates": estimates})


def check_settings(survey: Survey, config: Config, scale: Scale) -> list[Wave]:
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
    if scale.relative and (config.estimates.pool or any(own.members for own in config.estimates.bias.values())):
        key = "pool" if config.estimates.pool else "bias"
        raise InputError(f"estimates.{key} acts on sizes, and this fit gives none. Give known sizes, or leave it out.")
    require_respondents(survey, config.estimates)
    waves = each_wave(survey, config, scale)
    for wave in waves:
        bias_by_group(wave.survey.groups, config.estimates)
    return waves
