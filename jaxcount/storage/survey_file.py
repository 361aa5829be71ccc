"""`data.nc`: the survey as it was read, so that a run outlives the survey file."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from jaxcount.config.schema import SurveyConfig
from jaxcount.model.answers import Answers
from jaxcount.survey.demography import Demography
from jaxcount.survey.members import MemberSample
from jaxcount.survey.survey import Survey
from jaxcount.survey.waves import Waves

_OPEN = -1  # in answer_high


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)


def survey_dataset(survey: Survey) -> xr.Dataset:
    low = high = survey.answers.low.astype(np.int32)
    if not survey.answers.exact.all():
        high = np.where(survey.answers.high == np.inf, _OPEN, survey.answers.high).astype(np.int32)
    cells = "respondent", "group"
    variables: dict[str, tuple[object, ...]] = {
        "answer_low": (cells, low),
        "answer_high": (cells, high),
        **{
            name: ("group", column.to_numpy(object if column.dtype.kind != "f" else float))
            for name, column in survey.groups.items()
        },
        **{name: ("respondent", column.to_numpy()) for name, column in survey.design.items()},
    }
    if survey.replicate_weights is not None:
        variables["replicate_weights"] = ("respondent", "replicate"), survey.replicate_weights
    # Users' column names may hold characters that a netCDF name may not.
    for role, columns in (("covariate", survey.covariates), ("trait", survey.traits)):
        for index, (name, column) in enumerate(columns.items()):
            levels = column.cat.categories.tolist() if column.dtype == "category" else None
            values = column.to_numpy() if levels is None else column.cat.codes.to_numpy()
            variables[f"{role}_{index}"] = "respondent", values, {"column": name, "levels": json.dumps(levels)}
    coordinates = {"respondent": survey.ids, "group": survey.groups.index.to_numpy(object)}
    packed = {"zlib": True, "complevel": 1, "shuffle": True}
    about: dict[str, object] = {
        "notes": survey.notes,
        "columns": survey.column_names(),
        "labels": {name: list(survey.labels_of(name).items()) for name in survey.covariates},
        "exclude": survey.config.exclude,
        "heaped": survey.heaped,
    }
    if (demography := survey.demography) is not None:
        variables["profile_everyone"] = ("profile_sex", "profile_age"), demography.everyone
        variables["profile_members"] = ("group", "profile_sex", "profile_age"), demography.members
        variables["profile_ages"] = ("profile_end", "profile_age"), [demography.age_low, demography.age_high]
        about["profiles"] = {name: getattr(demography, name) for name in ("sexes", "file", "sized", "unused")}
    if (waves := survey.waves) is not None:
        variables["wave_of_row"] = "respondent", waves.codes
        variables["wave_population"] = "wave", waves.populations
        variables["wave_known"] = ("wave", "group", "known"), waves.known
        about["waves"] = waves.names
    about["members"] = {group: sample._asdict() for group, sample in survey.members.items()}
    dataset = xr.Dataset(
        variables, coordinates, {name: json.dumps(value, default=_plain) for name, value in about.items()}
    )
    dataset["answer_low"].encoding = dataset["answer_high"].encoding = packed
    return dataset


def saved_survey(dataset: xr.Dataset, config: SurveyConfig) -> Survey:
    def columns(role: str) -> dict[str, pd.Series]:
        by_name = {}
        for key, variable in dataset.data_vars.items():
            if str(key).startswith(f"{role}_"):
                name = variable.attrs["column"]
                levels = json.loads(variable.attrs["levels"])
                values = variable.to_numpy()
                by_name[name] = pd.Series(
                    values if levels is None else pd.Categorical.from_codes(values, pd.Index(levels, dtype=object)),
                    name=name,
                )
        return by_name

    about = {name: json.loads(text) for name, text in dataset.attrs.items()}
    high = dataset.answer_high.to_numpy().astype(np.float32)
    demography = None
    if (profiles := about.get("profiles")) is not None:
        (youngest, oldest), *counts = (
            dataset[f"profile_{name}"].to_numpy() for name in ("ages", "everyone", "members")
        )
        sexes, sized, unused = (tuple(profiles[name]) for name in ("sexes", "sized", "unused"))
        demography = Demography(sexes, youngest, oldest, counts[0], counts[1], profiles["file"], sized, unused)
    waves = None
    if "waves" in about:
        arrays = (dataset[f"wave_{name}"].to_numpy() for name in ("of_row", "population", "known"))
        waves = Waves(tuple(about["waves"]), *arrays)
    names = ("label", "kind", "known_size", "known_share", "size_sd")
    return Survey(
        ids=dataset.respondent.to_numpy().astype(object),
        groups=pd.DataFrame(
            {name: dataset[name].to_numpy() for name in names},
            pd.Index(dataset.group.to_numpy().tolist(), name="group"),
        ),
        answers=Answers(dataset.answer_low.to_numpy().astype(np.float32), np.where(high == _OPEN, np.inf, high)),
        config=config.model_copy(update={"exclude": about.get("exclude", config.exclude)}),
        covariates=columns("covariate"),
        traits=columns("trait"),
        design=pd.DataFrame(
            {name: dataset[name].to_numpy() for name in ("weight", "stratum", "cluster") if name in dataset}
        ),
        replicate_weights=dataset["replicate_weights"].to_numpy() if "replicate_weights" in dataset else None,
        heaped=tuple(about.get("heaped", ())),  # before 0.5.0, `heaping` widened the answers instead
        demography=demography,
        waves=waves,
        members={group: MemberSample(**sample) for group, sample in about.get("members", {}).items()},
        notes=tuple(about["notes"]),
        saved_columns=tuple(about.get("columns", ())),
        saved_labels={name: dict(pairs) for name, pairs in about.get("labels", {}).items()},
    )
