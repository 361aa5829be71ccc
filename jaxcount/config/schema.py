"""Every setting, with its type and default. docs/config.md says what each does."""

import datetime
import math
import numbers
import os
import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from jaxcount.errors import nearest


def _as_text(value: object) -> object:
    """Columns are sometimes called 2019, 4.10 or true, which YAML does not read as text."""
    plain = isinstance(value, numbers.Number | datetime.date) or hasattr(value, "__fspath__")
    return getattr(value, "as_typed", str(value)) if plain else value


def _as_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", value):
        return re.sub("[, ]", "", value)
    return value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | numbers.Number) else value


def _as_codes(value: object) -> object:
    """`98, 99` and `96-99` are lists too."""
    if not isinstance(items := _as_list(value), list):
        return items
    codes: list[object] = []
    for item in items:
        if isinstance(item, str) and re.fullmatch(r"-?\d+([,; ] *-?\d+)+", item):
            codes += re.split("[,; ]+", item)
        elif (
            isinstance(item, str)
            and (ends := re.fullmatch(r"(\d\d+)-(\d+)", item))
            and 0 < int(ends[2]) - int(ends[1]) < 20
        ):
            codes += range(int(ends[1]), int(ends[2]) + 1)
        else:
            codes.append(item)
    return codes


def _as_lower_case(value: object) -> object:
    return re.sub(r"[-\s]+", "_", value.strip().lower()) if isinstance(value, str) else value


MOST_FACTORS = 20


def _as_rank(value: object) -> object:
    """True is `auto`, and false is 0."""
    value = _as_lower_case(value)
    if value is True or value == "auto":
        return "auto"
    for rank in range(MOST_FACTORS + 1):
        if isinstance(value, str | numbers.Number) and value in (rank, str(rank)):
            return rank
    raise ValueError(f"should be auto, or a whole number from 0 to {MOST_FACTORS}")


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Codes = Annotated[list[Text], BeforeValidator(_as_codes)]
Number = Annotated[float, BeforeValidator(_as_number), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_as_number)]
Count = Annotated[Whole, Field(ge=1)]
Counts = Annotated[list[Count], BeforeValidator(_as_list)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Word = BeforeValidator(_as_lower_case)
FamilyName = Annotated[str, Word]
ByWave = Positive | Annotated[dict[Text, Positive], Field(min_length=1)]
Rank = Annotated[Literal["auto"] | int, BeforeValidator(_as_rank)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: object) -> object:
        return {} if value is None else value


class Coding(Section):
    """How answers are written. A group's own settings replace the survey's."""

    missing_codes: Codes | None = None
    answer_codes: dict[Text, Text | None] | None = None
    top_code: Count | None = None
    blank: Annotated[Literal["missing", "zero"], Word] | None = None
    heaping: bool | None = None
    real_counts: Counts | None = None
    answers_are_counts: bool | None = None


class KnownSize(Section):
    size: Positive | None = None
    share: Share | None = None
    size_sd: Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_size(cls, value: object) -> object:
        if isinstance(value, dict):
            return {{"known_size": "size", "known_share": "share"}.get(key, key): item for key, item in value.items()}
        return value if value is None or isinstance(value, cls) else {"size": value}


class GroupConfig(KnownSize, Coding):
    waves: dict[Text, KnownSize] | None = None  # for the waves in which its size is another
    column: Text | None = None
    label: Text | None = None
    kind: Text | None = None


class FileConfig(Section):
    file: Text | None = None
    sheet: Text | None = None
    encoding: str | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    skip_rows: Counts = []


class GroupsTable(FileConfig):
    """The groups table's own names for its columns."""

    group: Text | None = None
    wave: Text | None = None
    known_size: Text | None = None
    known_share: Text | None = None
    size_sd: Text | None = None
    column: Text | None = None
    label: Text | None = None
    kind: Text | None = None


class CovariateConfig(Section):
    type: Annotated[Literal["number", "category"], Word] | None = None
    recode: dict[Text, Text | None] = {}
    missing_codes: Codes = []
    reference: Text | None = None


class LongLayout(Section):
    group: Text = "group"
    answer: Text = "answer"


def _names_as_mapping(value: object) -> object:
    return dict.fromkeys(map(str, map(_as_text, value))) if isinstance(value, list | tuple) else _as_text(value)


Groups = Annotated[dict[Text, GroupConfig], BeforeValidator(_names_as_mapping)]


class SurveyConfig(FileConfig, Coding):
    groups: Annotated[dict[Text, GroupConfig] | str, BeforeValidator(_names_as_mapping)] | None = None
    groups_table: GroupsTable = GroupsTable()
    add_groups: Groups = {}
    id: Text | None = None
    wave: Text | None = None
    wave_order: Texts = []
    long: LongLayout | None = None
    where: dict[Text, Texts] = {}
    exclude: Texts = []
    population: ByWave | None = None
    zeros: Annotated[Literal["real", "not_asked"], Word] | None = None
    totals_row: Annotated[Literal["drop", "keep"], Word] | None = None
    covariates: Annotated[dict[Text, CovariateConfig], BeforeValidator(_names_as_mapping)] = {}
    weight: Text | None = None
    stratum: Text | None = None
    cluster: Text | None = None
    nest: bool | None = None
    replicate_weights: Texts = []
    replicate_scale: Positive | None = None


def _as_priors(given: object) -> object:
    """The model's parts declare these settings. They are slow to import, so that waits until one is given."""
    if not isinstance(given, dict):
        return {} if given is None else given
    changed = {name: value for name, value in given.items() if value is not None}
    if not changed:
        return {}
    from jaxcount.model.spec import every_setting

    declared, fields = every_setting(), {}
    for name in changed:
        if name not in declared:
            raise ValueError(f'has no key "{name}". {nearest(name, declared)}'.rstrip("."))
        limits = Field(gt=0 if declared[name].positive else None, allow_inf_nan=math.isinf(declared[name].default))
        fields[name] = Annotated[float, BeforeValidator(_as_number), limits], ...
    return create_model("Priors", **fields).model_validate(changed).model_dump()  # type: ignore[call-overload]


class FamilySwitches(Section):
    """One for each of the wrappers that can go round a family. Under `simulate`, one left out follows `model`."""

    zero_inflation: bool | None = None


class MixingConfig(Section):
    profiles: Text | None = None  # a simulated survey brings its own
    age: Text = "age"
    sex: Text = "sex"
    makeup_ages: Annotated[Counts, Field(max_length=5)] = [25, 45]

    @model_validator(mode="before")
    @classmethod
    def _a_path_is_the_profiles(cls, value: object) -> object:
        return {} if value is True else {"profiles": value} if isinstance(value, str | os.PathLike) else value


class ModelConfig(FamilySwitches):
    family: FamilyName = "negative_binomial"
    degree_covariates: Texts = []
    group_covariates: Annotated[list[Text] | dict[Text, Texts], BeforeValidator(_as_list)] = []
    cell_covariates: dict[Text, dict[Text, Text]] = {}
    candidates: Texts = []
    coding: Annotated[Literal["treatment", "sum"], Word] = "treatment"
    shrinkage: bool = False
    factors: Rank | None = None
    mixing: Annotated[MixingConfig | None, BeforeValidator(lambda value: None if value is False else value)] = None
    priors: Annotated[dict[str, float], BeforeValidator(_as_priors)] = {}


Rule = Literal["pooled", "zheng", "mean_ratio", "median", "sum_to_zero", "correlation", "correlation_squared"]


class ScalingConfig(Section):
    rule: Annotated[Rule, Word] = "pooled"
    groups: Texts | None = None
    overlapping: bool = False
    recall: bool = False
    rare_female_names: Texts | None = None
    common_male_names: Texts | None = None
    common_female_names: Texts | None = None


class Factor(Section):
    """A bias factor: a number, or a distribution given by its mean and standard deviation or its 95% range."""

    mean: Positive | None = None
    sd: Positive | None = None
    low: Positive | None = None
    high: Positive | None = None
    beta: tuple[Positive, Positive] | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_mean(cls, value: object) -> object:
        if isinstance(value, list | tuple) and len(value) == 2:
            return {"low": value[0], "high": value[1]}
        return value if isinstance(value, dict | cls) else {"mean": value}

    @model_validator(mode="after")
    def _one_form(self) -> "Factor":
        given = {name for name, value in self if value is not None}
        if given not in ({"mean"}, {"mean", "sd"}, {"low", "high"}, {"beta"}):
            raise ValueError("should be a number, {mean, sd}, {low, high} or {beta: [a, b]}")
        if self.low and self.high and self.low >= self.high:
            raise ValueError("should have low under high")
        return self


class Members(FileConfig):
    """A sample of a hidden group. With no file, the one that a simulated survey brings."""

    contacts: Annotated[Texts, Field(min_length=1)] = ["contacts"]
    aware: Annotated[Texts, Field(min_length=1)] = ["aware"]
    probe_size: Annotated[Number, Field(ge=1)] | None = None
    weight: Text | None = None
    network_size: Text | None = None
    recruiter: Text | None = None
    id: Text | None = None
    missing_codes: Codes | None = None

    @model_validator(mode="after")
    def _one_reading(self) -> "Members":
        if self.file is None and any(self.model_dump(exclude_defaults=True)):
            raise ValueError("needs file, the path of the members' answers")
        if self.file is not None and self.probe_size is None:
            raise ValueError("needs probe_size, the number of people in the groups that members were asked about")
        if len(self.contacts) != len(self.aware):
            raise ValueError("should name as many columns under aware as under contacts")
        if self.weight and self.network_size:
            raise ValueError("should have weight or network_size, which stands for a weight, but not both")
        return self


class Bias(Section):
    transmission_rate: Factor | None = None
    degree_ratio: Factor | None = None
    members: Members | None = None

    @model_validator(mode="after")
    def _rate_is_a_share(self) -> "Bias":
        if self.members is not None and (self.transmission_rate or self.degree_ratio):
            raise ValueError("should have members, which gives both factors, or the factors, but not both")
        if (rate := self.transmission_rate) is not None:
            if max(rate.mean or 0, rate.high or 0) > 1:
                raise ValueError("transmission_rate is a share, and should be at most 1")
            if rate.mean and rate.sd and rate.sd**2 >= rate.mean * (1 - rate.mean):
                raise ValueError("transmission_rate has an sd too large for a share with this mean")
        return self


class Domain(Section):
    population: ByWave | None = None
    known_sizes: dict[Text, Positive] = {}
    denominators: dict[Text, Positive] = {}

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_population(cls, value: object) -> object:
        return value if value is None or isinstance(value, dict | cls) else {"population": value}


class EstimatesConfig(Section):
    reporting_error: Annotated[Literal["learned", "t"], Word] = "learned"
    bias: dict[Text, Bias] = {}
    denominators: dict[Text, Positive] = {}
    denominator_names: dict[Text, Text] = {}
    by: Text | None = None
    domains: Annotated[dict[Text, Domain] | str, BeforeValidator(_names_as_mapping)] = {}  # or the path of a table
    pool: bool = False
    replicates: Annotated[Whole, Field(ge=20, le=100_000)] = 1000


class SamplerConfig(Section):
    method: Annotated[Literal["gibbs", "nuts"], Word] = "gibbs"
    proposal: Annotated[Literal["langevin", "random_walk"], Word] = "langevin"
    chains: Annotated[Whole, Field(ge=1, le=4096)] | None = None
    warmup: Annotated[Whole, Field(ge=0, le=1_000_000)] | None = None
    draws: Annotated[Whole, Field(ge=4, le=1_000_000)] | None = None
    max_sweeps: Annotated[Whole, Field(ge=4, le=10_000_000)] | None = None
    seed: Seed = 1
    precision: Annotated[Literal["float32", "float64"], Word] = "float32"
    device: Annotated[Literal["auto", "cpu", "gpu"], Word] = "auto"
    split: Annotated[Literal["chains", "respondents"], Word] | None = None
    distributed: bool = False
    memory_mb: Positive = 200


class SelectionConfig(Section):
    total: Annotated[Literal["log", "plain"], Word] = "log"
    folds: Annotated[Whole, Field(ge=0, le=100)] | None = None

    @model_validator(mode="after")
    def _several_folds(self) -> "SelectionConfig":
        if self.folds == 1:
            raise ValueError("should have 2 folds or more, or 0 for leave-one-out")
        return self


class OutputConfig(Section):
    report: bool = True
    title: Text | None = None


class SimulateConfig(FamilySwitches):
    respondents: Annotated[Whole, Field(ge=2)] = 1000
    groups: Annotated[Whole, Field(ge=2)] = 24
    hidden: Annotated[Whole, Field(ge=0)] | None = None
    population: Positive = 10_000_000
    family: FamilyName | None = None
    median_degree: Positive = 300
    sigma_degree: Annotated[Number, Field(ge=0, le=3)] = 0.7
    prevalence: tuple[Share, Share] = (0.0004, 0.01)
    overdispersion: tuple[Annotated[Number, Field(ge=1)], Annotated[Number, Field(ge=1)]] = (1.1, 6.0)
    heaping: bool | None = None
    mixing: bool | None = None
    recall: bool | None = None
    factors: Rank | None = None
    factor_scale: Annotated[Number, Field(gt=0, le=1.5)] = 0.5
    reporting_error: Annotated[Number, Field(ge=0, le=3)] = 0
    correlation: Annotated[Number, Field(ge=0, lt=1)] = 0.5
    covariates: Annotated[Whole, Field(ge=0, le=100)] = 0
    effect_share: Annotated[Number, Field(ge=0, le=1)] = 0.2
    effect_size: Annotated[Number, Field(ge=0, le=3)] = 0.6
    missing: Annotated[Number, Field(ge=0, lt=1)] = 0
    ranges: Counts = []
    waves: Annotated[Whole, Field(ge=1, le=100)] = 1
    panel: bool = False
    change: Positive = 1
    degree_change: Positive = 1
    drift: Annotated[Number, Field(ge=0, le=3)] = 0
    areas: Annotated[Whole, Field(ge=1, le=1000)] = 1
    area_spread: Annotated[Number, Field(ge=0, le=3)] = 0.35
    members: Annotated[Whole, Field(ge=0, le=100_000)] = 0
    recruited: bool = False
    transmission_rate: Annotated[Number, Field(gt=0, le=1)] = 1
    degree_ratio: Positive = 1
    seed: Seed | None = None


class PlanConfig(Section):
    """What a survey must achieve, and the guesses that stand in for an earlier run."""

    margin: Annotated[Number, Field(ge=0.001, le=1)] | None = None
    change: Annotated[Number, Field(ge=0.001, le=1000)] | None = None
    power: Annotated[Number, Field(ge=0.5, lt=1)] = 0.8
    drift: Annotated[Number, Field(ge=0, le=3)] | None = None
    prevalence: Share | None = None
    degree: Positive | None = None
    overdispersion: Annotated[Number, Field(ge=1)] = 6
    design_effect: Positive = 1
    scaling_share: Annotated[Number, Field(gt=0, le=1)] = 0.1
    scaling_overdispersion: Annotated[Number, Field(ge=1)] = 2
    scaling_groups: Annotated[Whole, Field(ge=5, le=1000)] = 20


class Config(Section):
    survey: SurveyConfig = SurveyConfig()
    simulate: SimulateConfig | None = None
    model: ModelConfig = ModelConfig()
    scaling: ScalingConfig = ScalingConfig()
    estimates: EstimatesConfig = EstimatesConfig()
    sampler: SamplerConfig = SamplerConfig()
    selection: SelectionConfig = SelectionConfig()
    output: OutputConfig = OutputConfig()
    grid: dict[str, list[object]] = {}

    def simulated_family(self) -> dict[str, str | bool]:
        """The settings that choose the family of a simulated survey, with those of `model` where it gives none."""
        own = self.simulate or SimulateConfig()
        chosen = {
            key: self.model if getattr(own, key) is None else own for key in ("family", *FamilySwitches.model_fields)
        }
        return {key: getattr(section, key) or False for key, section in chosen.items()}

    def simulated_parts(self) -> dict[str, bool]:
        """Its other switches, each of which likewise follows the setting that fits it."""
        own = self.simulate or SimulateConfig()
        fitted = {"heaping": self.survey.heaping, "mixing": self.model.mixing, "recall": self.scaling.recall}
        return {key: bool(other if getattr(own, key) is None else getattr(own, key)) for key, other in fitted.items()}

    def covariate_names(self) -> list[str]:
        """The words of the model's terms, among which are the columns that it reads."""
        model, by_group = self.model, self.model.group_covariates
        terms = [*model.degree_covariates, *model.candidates]
        terms += [term for own in by_group.values() for term in own] if isinstance(by_group, dict) else by_group
        words = [word.strip() for term in terms for word in re.split(r"\w+\(|[:*,)]", term)]
        words += [model.mixing.age, model.mixing.sex] if model.mixing else []
        return list(dict.fromkeys(filter(None, [*words, self.estimates.by])))
