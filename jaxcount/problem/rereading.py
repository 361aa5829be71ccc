"""A survey keeps the profiles and the members' samples that it has read, until settings name those files again."""

from collections.abc import Mapping
from dataclasses import replace

from jaxcount.survey.survey import Survey


def to_read_afresh(survey: Survey, settings: Mapping[str, object] | None = None) -> Survey:
    """With no settings, all of them are read again."""
    if survey.demography is not None and (settings is None or _names(settings, ("mixing", "profiles"))):
        survey = replace(survey, demography=replace(survey.demography, file=None))
    if survey.members and (settings is None or _names(settings, ("file",))):
        survey = replace(survey, members={name: own._replace(settings="") for name, own in survey.members.items()})
    return survey


def _names(settings: Mapping[str, object], keys: tuple[str, ...]) -> bool:
    return any(
        _names(value, keys) if isinstance(value, Mapping) else str(key).rpartition(".")[2] in keys
        for key, value in settings.items()
    )
