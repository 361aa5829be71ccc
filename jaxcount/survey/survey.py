"""A survey, read and checked."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.config.schema import CovariateConfig, SurveyConfig
from jaxcount.errors import InputError, nearest
from jaxcount.model.answers import Answers
from jaxcount.survey.answers import written
from jaxcount.survey.covariates import read_covariate
from jaxcount.survey.sheet import Sheet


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
    notes: tuple[str, ...] = ()
    sheet: Sheet | None = None  # where further covariates can be read from

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, groups: Any, **settings: Any) -> "Survey":
        """`groups` is a mapping, a list of names, a DataFrame or a path. Settings are those of a config's `survey`."""
        from jaxcount.survey.reading import survey_from

        return survey_from(frame, groups, settings)

    @classmethod
    def from_file(cls, file: str | Path, groups: Any, **settings: Any) -> "Survey":
        from jaxcount.survey.reading import survey_from

        return survey_from(None, groups, {**settings, "file": file})

    def __repr__(self) -> str:
        known = int(self.groups.known_share.notna().sum())
        return f"<Survey: {len(self.ids):,} respondents, {len(self.groups)} groups, {known} of known size>"

    @property
    def population(self) -> float | None:
        return self.config.population

    @cached_property
    def weights(self) -> np.ndarray:
        if "weight" in self.design:
            return self.design["weight"].to_numpy()
        if self.replicate_weights is not None:
            return np.maximum(self.replicate_weights.mean(1), 0)
        return np.ones(len(self.ids))

    @property
    def known_shares(self) -> np.ndarray:
        return self.groups.known_share.to_numpy(float)

    @property
    def has_design(self) -> bool:
        return bool(len(self.design.columns)) or self.replicate_weights is not None

    def has_column(self, name: str) -> bool:
        return name in self.covariates or (self.sheet is not None and bool(self.sheet.matches(name)))

    def covariate(self, name: str, wanted_for: str) -> pd.Series:
        if name in self.covariates:
            return self.covariates[name]
        if self.sheet is None:
            advice = nearest(name, self.covariates)
            raise InputError(f'{wanted_for}: "{name}" was not kept with this run; read the survey file again. {advice}')
        position = self.sheet.find(name, wanted_for)
        own = next((own for own in self.config.covariates if self.sheet.matches(own) == [position]), name)
        values = read_covariate(self.sheet, position, self.config.covariates.get(own, CovariateConfig()), own)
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
        digest = hashlib.sha256(str(self.answers.low.shape).encode())
        for bound in self.answers:
            digest.update(np.ascontiguousarray(bound, np.float32).data)
        return digest.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """The answers as they were understood: 3, 2-5, 11+, or empty."""
        columns = {}
        for name, low, high in zip(self.groups.index, self.answers.low.T, self.answers.high.T, strict=True):
            codes, pairs = pd.factorize(low.astype(float) + 1j * np.where(high == np.inf, -1, high))
            texts = [written(pair.real, np.inf if pair.imag < 0 else pair.imag) for pair in pairs]
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(texts))
        return pd.DataFrame(columns, pd.Index(self.ids, name="id"))
