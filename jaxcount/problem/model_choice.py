"""From a config's `model` to the parts that it names, and the priors that it changes."""

from collections.abc import Mapping, Sequence

from jaxcount.config.schema import Config, ModelConfig
from jaxcount.errors import InputError, counted, nearest
from jaxcount.model.families import FAMILIES, WRAPPERS, Family
from jaxcount.model.spec import ModelSpec, every_setting
from jaxcount.model.terms.factors import Factors
from jaxcount.model.terms.mixing import Mixing
from jaxcount.survey import limits
from jaxcount.survey.text import name_key


def _meant(name: str, section: str) -> str:
    for switch, wrap in WRAPPERS.items():
        for base, family in FAMILIES.items():
            if name_key(wrap(family).name) == name_key(name):
                return f"Write {section}.family: {base}, with {section}.{switch}: true."
    return nearest(name, FAMILIES)


def family_for(settings: Mapping[str, object], section: str = "model") -> Family:
    name = str(settings["family"])
    if name not in FAMILIES:
        raise InputError(f'{section}.family: there is no family "{name}". {_meant(name, section)}')
    family = FAMILIES[name]
    for switch, wrap in WRAPPERS.items():
        family = wrap(family) if settings[switch] else family
    return family


def spec_for(model: ModelConfig, mixing: Mixing | None = None, rank: int = 1) -> ModelSpec:
    """Without a survey's own `mixing` and `rank` of factors, it has the right parameters but not their details."""
    terms = *[mixing or Mixing()] * bool(model.mixing), *[Factors(rank)] * bool(model.factors)
    return ModelSpec.of(family_for(dict(model)), model.shrinkage, terms)


def require_room_for_factors(spec: ModelSpec, respondents: int, groups: int, section: str = "model") -> None:
    if spec.factors is None:
        return
    if spec.has_cell_effects:
        raise InputError(
            f"The correlated family already has every correlation, so {section}.factors would add nothing. Leave one "
            "of them out."
        )
    if groups > limits.FACTOR_GROUPS:
        raise InputError(
            f"{section}.factors: {groups:,} groups is over the limit of {limits.FACTOR_GROUPS}. Use fewer."
        )
    if spec.factors.rank >= min(respondents, groups):
        found = counted(groups, "group") if groups <= respondents else counted(respondents, "respondent")
        raise InputError(
            f"{section}.factors: {found} cannot show {counted(spec.factors.rank, 'factor')}. Lower it, or leave it out."
        )


def changed_priors(config: Config) -> dict[str, float]:
    return {key: value for key, value in config.model.priors.items() if value != every_setting()[key].default}


def unused_priors(config: Config) -> dict[str, str]:
    """The priors that the config changes but its model does not have, each with the reason."""
    model, spec, changed = config.model, spec_for(config.model), changed_priors(config)
    in_use = {setting.name for own in spec.parameters if not own.fixed for setting in own.prior.settings}
    idle = {key: f"the {spec.family.name} family has no such parameter" for key in changed if key not in in_use}
    for switch, wrap in WRAPPERS.items():
        if not getattr(model, switch):
            added = ModelSpec(wrap(spec.family)).settings.keys() - spec.settings.keys()
            idle |= dict.fromkeys(added, f"model.{switch} is off")
    for switch, term in (("mixing", Mixing()), ("factors", Factors(1))):
        if not getattr(model, switch):
            idle |= {key.name: f"model.{switch} is off" for own in term.parameters for key in own.prior.settings}
    by_group = model.group_covariates
    if "mu_level_sd" not in changed:
        idle["mu_level_mean"] = "that prior is flat until mu_level_sd is set"
    if not model.degree_covariates:
        for key in ("mu_effect_sd", "sigma_effect_df", "sigma_effect_scale"):
            idle[key] = "there are no degree_covariates"
    if not (any(by_group.values() if isinstance(by_group, dict) else by_group) or model.cell_covariates):
        idle["group_effect_sd"] = "there are no group_covariates"
    if not model.shrinkage:
        idle["shrinkage_scale"] = "model.shrinkage is off"
    return {key: idle[key] for key in changed if key in idle}


def require_priors_used(configs: Sequence[Config]) -> None:
    """A prior that none of these models has would look like one to which the results are robust."""
    unused = [unused_priors(config) for config in configs]
    used = {
        key for config, idle in zip(configs, unused, strict=True) for key in changed_priors(config) if key not in idle
    }
    for idle in unused:
        for key, reason in idle.items():
            if key not in used:
                raise InputError(f"model.priors.{key} would change nothing, since {reason}. Leave it out.")
