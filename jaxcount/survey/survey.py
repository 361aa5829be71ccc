"""A survey, read and checked."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from jaxcount.common.batches import batches
from jaxcount.common.privacy import FEWEST_RESPONDENTS, WITHHELD_ID
from jaxcount.config.schema import CovariateConfig, SurveyConfig
from jaxcount.errors import InputError, NotKept, nearest
from jaxcount.model.answers import Answers
from jaxcount.survey.answers import written
from jaxcount.survey.covariates import read_covariate
from jaxcount.survey.demography import Demography
from jaxcount.survey.groups import steady_population
from jaxcount.survey.members import MemberSample
from jaxcount.survey.sheet import Labels, Sheet
from jaxcount.survey.text import name_key, read_numbers
from jaxcount.survey.waves import KNOWN, Waves

GivenGroups: TypeAlias = Mapping[str, object] | Sequence[str] | pd.DataFrame | pd.Series | str | Path


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Answers, with who gave them and what they are about. Make one with `from_frame` or `from_file`."""

    ids: np.ndarray
    groups: pd.DataFrame  # by group: label, kind, known_size, known_share, size_sd
    answers: Answers
    config: SurveyConfig = field(default_factory=SurveyConfig)
    covariates: dict[str, pd.Series] = field(default_factory=dict)  # those read so far
    traits: dict[str, pd.Series] = field(default_factory=dict)  # other columns, coarsened, for the checks
    design: pd.DataFrame = field(default_factory=pd.DataFrame)  # weight, stratum and cluster, where given
    replicate_weights: np.ndarray | None = None  # respondents × replicates
    heaped: tuple[str, ...] = ()  # the groups whose answers may be rounded
    demography: Demography | None = None  # the groups' profiles, once a model has read them
    waves: Waves | None = None
    members: dict[str, MemberSample] = field(default_factory=dict)  # by hidden group, once a config has named them
    notes: tuple[str, ...] = ()
    sheet: Sheet | None = None  # where further covariates can be read from
    # What a saved run recalls of the sheet.
    saved_columns: tuple[str, ...] = ()
    saved_labels: dict[str, Labels] = field(default_factory=dict)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, groups: GivenGroups, **settings: object) -> "Survey":
        """`groups` is a mapping, a list of names, a DataFrame or a path. Settings are those of a config's `survey`."""
        from jaxcount.survey.reading import survey_from

        return survey_from(frame, groups, settings)

    @classmethod
    def from_file(cls, file: str | Path, groups: GivenGroups, **settings: object) -> "Survey":
        from jaxcount.survey.reading import survey_from

        return survey_from(None, groups, {**settings, "file": file})

    def __repr__(self) -> str:
        known = int(self.groups.known_share.notna().sum())
        return f"<Survey: {len(self.ids):,} respondents, {len(self.groups)} groups, {known} of known size>"

    @property
    def population(self) -> float | None:
        """With waves, the last one's."""
        if self.waves is not None and isinstance(self.config.population, dict):
            return float(self.waves.populations[-1])
        return steady_population(self.config)

    @cached_property
    def row_names(self) -> np.ndarray:
        """The ids; with their waves, if some recur."""
        if self.waves is None or len(set(self.ids)) == len(self.ids):
            return self.ids
        return self.ids + " in " + self.waves.labels

    def identifiers(self, rows: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        """The columns that say whose rows these are."""
        return {"id": self.ids[rows]} | ({} if self.waves is None else {"wave": self.waves.labels[rows]})

    def in_wave(self, wave: int) -> "Survey":
        """One wave as a survey of its own, with its known sizes and its population."""
        assert self.waves is not None
        rows, population = self.waves.rows(wave), self.waves.populations[wave]
        answers, groups = self.answers.rows(rows), self.groups.copy()
        groups[KNOWN] = self.waves.known[wave]
        if self.demography is not None:  # a profile gives a share, which holds in every wave
            sized = groups.index.isin(self.demography.sized) & groups.known_share.isna() & answers.answered.any(0)
            groups.loc[sized, "known_share"] = self.groups.known_share[sized]
            groups.loc[sized, "known_size"] = self.groups.known_share[sized] * population
        return replace(
            self,
            ids=self.ids[rows],
            groups=groups,
            answers=answers,
            config=self.config.model_copy(update={"population": None if np.isnan(population) else float(population)}),
            covariates={name: values.iloc[rows].reset_index(drop=True) for name, values in self.covariates.items()},
            traits={},
            design=self.design.iloc[rows].reset_index(drop=True) if len(self.design) else self.design,
            replicate_weights=None if self.replicate_weights is None else self.replicate_weights[rows],
            waves=None,
            sheet=None,
        )

    @cached_property
    def weights(self) -> np.ndarray:
        if "weight" in self.design:
            return self.design["weight"].to_numpy()
        if self.replicate_weights is not None:
            return np.maximum(self.replicate_weights.mean(1), 0)
        return np.ones(len(self.ids))

    @cached_property
    def fewest_rows(self) -> int:
        """As many as are sure to hold enough people to be shared. In a panel each person has several."""
        visits = 1 if self.waves is None else int(np.bincount(pd.factorize(self.ids)[0]).max())
        return (FEWEST_RESPONDENTS - 1) * visits + 1

    @cached_property
    def known_by_enough(self) -> np.ndarray:
        """The groups that enough respondents know anyone in. To say who knows any other would be to describe them."""
        return (self.answers.low > 0).sum(0) >= self.fewest_rows

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.design or self.replicate_weights is not None

    @property
    def has_design(self) -> bool:
        return bool(len(self.design.columns)) or self.replicate_weights is not None

    def column_names(self) -> list[str]:
        """Of the table that it was read from, as far as they are known."""
        columns = self.saved_columns if self.sheet is None else self.sheet.names
        return list(
            dict.fromkeys([*columns, self.config.id or "id", *self.groups.index, *self.covariates, *self.traits])
        )

    def labels_of(self, name: str) -> Labels:
        """A covariate's value labels."""
        if self.sheet is None or not (places := self.sheet.matches(name)):
            return self.saved_labels.get(name, {})
        return self.sheet.labels.get(places[0], {})

    @cached_property
    def trait_terms(self) -> dict[str, str]:
        """For each trait that is not a covariate, the name by which a model can take it just as it is kept."""
        taken = set(map(name_key, self.covariates))
        terms = {}
        for name, trait in self.traits.items():
            if name_key(name) in taken:
                continue
            if trait.dtype != "category":
                terms[name] = f"{name}_decile"
            elif np.isnan(read_numbers(list(trait.cat.categories), False)[0]).all():
                terms[name] = name
            else:  # under its own name it would be read as a number
                terms[name] = f"{name}_category"
        return {name: term for name, term in terms.items() if name_key(term) not in taken}

    def _trait_for(self, term: str) -> pd.Series | None:
        return next(
            (self.traits[name] for name, known in self.trait_terms.items() if name_key(known) == name_key(term)), None
        )

    @property
    def widened(self) -> bool:
        """Whether its round answers were read as ranges, which is what `heaping` did before 0.5.0."""
        by_group = self.config.groups if isinstance(self.config.groups, dict) else {}
        asked = any(own.heaping for own in (self.config, *by_group.values(), *self.config.add_groups.values()))
        return asked and not self.heaped and self.sheet is None

    @property
    def can_be_read_again(self) -> bool:
        groups = self.config.groups
        files = [self.config.file, groups] if isinstance(groups, str) else [self.config.file]
        there = all(isinstance(file, str) and Path(file).is_file() for file in files)
        return there and groups is not None and WITHHELD_ID not in self.config.exclude

    def _in_sheet(self, name: str) -> bool:
        return self.sheet is not None and bool(self.sheet.matches(name))

    def has_column(self, name: str) -> bool:
        return name in self.covariates or self._in_sheet(name) or self._trait_for(name) is not None

    def covariate_config(self, name: str) -> tuple[str, CovariateConfig]:
        """A column's name as `survey.covariates` spells it, and its settings there."""
        if self.sheet is not None and (places := self.sheet.matches(name)):
            spellings = [spelling for spelling in self.config.covariates if self.sheet.matches(spelling) == places]
        else:
            spellings = [spelling for spelling in self.config.covariates if name_key(spelling) == name_key(name)]
        spelling = name if name in spellings or not spellings else spellings[0]
        return spelling, self.config.covariates.get(spelling, CovariateConfig())

    def covariate(self, name: str, wanted_for: str) -> pd.Series:
        if name in self.covariates:
            return self.covariates[name]
        if not self._in_sheet(name) and (trait := self._trait_for(name)) is not None:
            return trait
        if self.sheet is None:
            advice = nearest(name, self.covariates)
            raise NotKept(f'{wanted_for}: "{name}" was not kept with this run; read the survey file again. {advice}')
        spelling, config = self.covariate_config(name)
        values = read_covariate(self.sheet, self.sheet.find(name, wanted_for), config, spelling)
        if values.dtype == "category" and (garbled := [level for level in values.cat.categories if "\ufffd" in level]):
            raise InputError(
                f'{self.sheet.source}, column "{values.name}": "{garbled[0]}" is in another encoding. Add, say, '
                "`survey.encoding: latin1`."
            )
        return values

    def keeping(self, covariates: dict[str, pd.Series]) -> "Survey":
        """The survey with these covariates among those that a saved run holds."""
        return replace(self, covariates=self.covariates | covariates)

    def without(self, cells: np.ndarray) -> "Survey":
        return replace(self, answers=self.answers.without(cells))

    def fingerprint(self) -> str:
        """Equal for surveys with the same answers in the same order."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.answers.low.shape).encode())
        for bound in self.answers:
            for rows in batches(*bound.shape):
                digest.update(np.ascontiguousarray(bound[rows], np.float32).data)
        return digest.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """The answers as they were understood: 3, 2-5, 11+, or empty."""
        columns = {}
        for name, low, high in zip(self.groups.index, self.answers.low.T, self.answers.high.T, strict=True):
            codes, pairs = pd.factorize(low.astype(float) + 1j * np.where(high == np.inf, -1, high))
            texts = [written(pair.real, np.inf if pair.imag < 0 else pair.imag) for pair in pairs]
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(texts))
        return pd.DataFrame(columns, pd.Index(self.ids, name="id"))
