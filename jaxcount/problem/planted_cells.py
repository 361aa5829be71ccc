"""A simulated survey's waves and areas: who is in which, and the truth in each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.config.schema import SimulateConfig
from jaxcount.errors import InputError
from jaxcount.survey.waves import KNOWN, Waves

WAVE, AREA = "wave", "area"


class Cell(NamedTuple):
    """One area in one wave."""

    rows: np.ndarray
    commonness: np.ndarray  # each group's true prevalence, over the nation's in the last wave
    drift: np.ndarray  # the factor on each group's reports


@dataclass(frozen=True, eq=False)
class Cells:
    settings: SimulateConfig
    hidden: np.ndarray  # only these groups change, or differ by area
    drift: np.ndarray  # waves × groups
    local: np.ndarray  # areas × groups, each with a mean of 1

    @classmethod
    def of(cls, settings: SimulateConfig, hidden: np.ndarray, generator: np.random.Generator) -> "Cells":
        if settings.areas > settings.respondents:
            raise InputError("simulate.areas: there are more areas than respondents. Lower it.")
        if settings.waves == 1 and (settings.panel or settings.change != 1 or settings.degree_change != 1):
            raise InputError("simulate: a panel or a change needs `waves: 2` or more. Add it.")
        steps = settings.drift * generator.standard_normal((settings.waves, len(hidden)))
        local = np.exp(settings.area_spread * hidden * generator.standard_normal((settings.areas, len(hidden))))
        return cls(settings, hidden, np.exp(steps.cumsum(0) - steps.sum(0)), local / local.mean(0))

    @property
    def wave(self) -> np.ndarray:
        return np.repeat(np.arange(self.settings.waves), self.settings.respondents)

    @property
    def area(self) -> np.ndarray:
        return np.tile(np.arange(self.settings.respondents) % self.settings.areas, self.settings.waves)

    @property
    def person(self) -> np.ndarray:
        """Whose each row is."""
        rows = np.arange(self.settings.waves * self.settings.respondents)
        return rows % self.settings.respondents if self.settings.panel else rows

    @property
    def degree(self) -> np.ndarray:
        """In each wave, over that in the last."""
        return self.settings.degree_change ** np.arange(1.0 - self.settings.waves, 1)

    @property
    def wave_names(self) -> list[str]:
        return [str(wave + 1) for wave in range(self.settings.waves)]

    @property
    def area_names(self) -> list[str]:
        digits = len(str(self.settings.areas))
        return [f"{AREA}_{area + 1:0{digits}}" for area in range(self.settings.areas)]

    def __iter__(self) -> Iterator[Cell]:
        settings = self.settings
        for wave in range(settings.waves):
            growth = settings.change ** (self.hidden * (wave + 1.0 - settings.waves))
            for area, local in enumerate(self.local):
                rows = wave * settings.respondents + np.arange(area, settings.respondents, settings.areas)
                yield Cell(rows, growth * local, self.drift[wave])

    def columns(self) -> dict[str, pd.Series]:
        given = {WAVE: (self.wave, self.wave_names), AREA: (self.area, self.area_names)}
        return {
            name: pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object)), name=name)
            for name, (codes, levels) in given.items()
            if len(levels) > 1
        }

    def waves(self, groups: pd.DataFrame, population: float) -> Waves | None:
        count = self.settings.waves
        known = np.tile(groups[KNOWN].to_numpy(float), (count, 1, 1))
        return Waves(tuple(self.wave_names), self.wave, np.full(count, population), known) if count > 1 else None

    def true_domains(self, groups: pd.Index, prevalence: np.ndarray, population: float) -> pd.DataFrame | None:
        settings = self.settings
        if settings.waves * settings.areas == 1:
            return None
        keys = [self.wave_names, self.area_names if settings.areas > 1 else ["all"], groups]
        table = pd.MultiIndex.from_product(keys, names=[WAVE, "domain", "group"]).to_frame(index=False)
        shares = np.concatenate([prevalence * cell.commonness for cell in self])
        ratio = np.tile(self.local.ravel(), settings.waves)
        table = table.assign(size=shares * population / settings.areas, prevalence=shares, ratio=ratio)
        return table if settings.waves > 1 else table.drop(columns=WAVE)

    def true_changes(self, groups: pd.Index) -> pd.DataFrame | None:
        ratios = [*self.settings.change ** (self.hidden * 1.0), self.settings.degree_change]
        steps = pd.DataFrame({"from": self.wave_names[:-1], "to": self.wave_names[1:]})
        table = steps.merge(pd.DataFrame({"group": [*groups, "degree"], "ratio": ratios}), how="cross")
        return table[["group", "from", "to", "ratio"]] if len(table) else None
