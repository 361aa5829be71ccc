"""Repeated surveys and panels: each row's wave, the waves' order, and what is known in each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.config.schema import CovariateConfig, GroupConfig, KnownSize, SurveyConfig
from jaxcount.errors import InputError, in_words, listing, nearest
from jaxcount.survey import limits
from jaxcount.survey.covariates import read_covariate
from jaxcount.survey.groups import for_wave, groups_frame, size_problem
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, folded, name_key, value_key, yaml_text

KNOWN = ["known_size", "known_share", "size_sd"]
# Words whose order in time is not that of the alphabet.
_STAGES = (
    "base(line)?|pre(test)?|before|first",
    "mid(line|term)?|during|second",
    "post(test)?|after|third",
    "follow(up)?|end(line)?|final|last|fourth",  # a follow-up may come on either side of an endline
)
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")


@dataclass(frozen=True, eq=False)
class Waves:
    names: tuple[str, ...]  # in order of time
    codes: np.ndarray  # each row's
    populations: np.ndarray  # NaN if none is given
    known: np.ndarray  # waves × groups × `KNOWN`; NaN too where a group was not asked about

    @classmethod
    def of(
        cls, wave: pd.Categorical, asked: np.ndarray, groups: Mapping[str, GroupConfig], config: SurveyConfig
    ) -> "Waves":
        """`asked` marks the cells that hold an answer."""
        names, codes = tuple(wave.categories), np.asarray(wave.codes, np.int64)
        populations, known, keys = [], [], set(map(value_key, names))
        stray = {group: [key for key in own.waves or () if value_key(key) not in keys] for group, own in groups.items()}
        for code, name in enumerate(names):
            if (codes == code).sum() < FEWEST_RESPONDENTS:
                raise InputError(
                    f'survey.wave: "{name}" has fewer than {FEWEST_RESPONDENTS} respondents who answered. Correct the '
                    "column, or choose the other waves with survey.where."
                )
            populations.append(population_in(name, config.population, "survey.population"))
            own = {group: _sized_for(name, settings) for group, settings in groups.items()}
            in_wave = asked[codes == code].any(0)
            for (group, settings), is_asked in zip(own.items(), in_wave, strict=True):
                strays = stray[group]
                if strays and is_asked and not (for_wave(name, settings.waves) or settings.size or settings.share):
                    raise InputError(
                        f'survey.groups.{group}: there is a size for wave "{strays[0]}", which the survey lacks, and '
                        f'none for "{name}". Spell the wave as in the survey, or give "{name}" an empty size.'
                    )
                if problem := size_problem(settings, populations[-1]):
                    raise InputError(f"survey.groups.{group}, in wave {name}: {problem}")
            sizes = groups_frame(own, populations[-1])[KNOWN].to_numpy(float)
            known.append(np.where(in_wave[:, None], sizes, np.nan))
        return cls(names, codes, np.array(populations, float), np.array(known))

    def rows(self, wave: int) -> np.ndarray:
        return np.flatnonzero(self.codes == wave)

    @property
    def labels(self) -> np.ndarray:
        """Each row's wave, by name."""
        return np.array(self.names, object)[self.codes]

    def describe(self, groups: Mapping[str, GroupConfig], asked: np.ndarray) -> pd.DataFrame:
        """A row per group, with its size in the last wave that asked about it."""
        by_wave = np.array([asked[self.rows(wave)].any(0) for wave in range(len(self.names))])
        last = len(by_wave) - 1 - by_wave[::-1].argmax(0)
        table = groups_frame({name: _with_size(group, KnownSize()) for name, group in groups.items()}, None)
        table[KNOWN] = self.known[last, np.arange(len(last))]
        return table


def population_in(wave: str, given: float | dict[str, float] | None, place: str) -> float | None:
    if not isinstance(given, dict):
        return given
    if (population := for_wave(wave, given)) is None:
        raise InputError(f'{place}: there is no number for wave "{wave}", only for {listing(given)}. Add it.')
    return population


def _with_size(group: GroupConfig, known: KnownSize) -> GroupConfig:
    return group.model_copy(update={key: getattr(known, key) for key in KnownSize.model_fields})


def _sized_for(wave: str, group: GroupConfig) -> GroupConfig:
    return _with_size(group, for_wave(wave, group.waves) or group)


def read_wave(sheet: Sheet, config: SurveyConfig) -> tuple[pd.Categorical, list[str]]:
    """Each row's wave, with the categories in order of time, and a note if that order is a guess."""
    position = sheet.find(str(config.wave), "survey.wave")
    settings = [own for name, own in config.covariates.items() if position in sheet.matches(name)]
    settings = [own.model_copy(update={"type": "category", "reference": None}) for own in settings]
    wave = read_covariate(sheet, position, next(iter(settings), CovariateConfig(type="category"))).array
    if (blank := wave.codes < 0).any():
        raise InputError(f"{sheet.place(int(blank.argmax()), config.wave)}: the wave is blank. Fill it in.")
    wave = wave.remove_unused_categories()
    names = [as_text(name) for name in wave.categories]
    limits.require_within(len(names), limits.WAVES, "waves", "survey.wave")
    if len(names) < 2:
        raise InputError(f'survey.wave: every row is of wave "{names[0]}", so there is no change. Remove the key.')
    order, notes = _given_order(names, config.wave_order) or _evident_order(names), []
    if order is None:
        # Rows that come wave by wave are taken to come in order of time.
        in_blocks = np.count_nonzero(np.diff(wave.codes)) < len(names) and not sheet.column(position).ordered
        order = [names[code] for code in pd.unique(wave.codes)] if in_blocks else names
        notes.append(
            f"The waves are taken to be in the order {in_words(order)}. To confirm or change that, add "
            f"`survey.wave_order: {yaml_text(order)}`."
        )
    return wave.rename_categories(names).reorder_categories(order), notes


def _given_order(names: list[str], given: Sequence[str]) -> list[str] | None:
    places = {value_key(name): place for place, name in enumerate(given)}
    if given and (lacking := [name for name in names if value_key(name) not in places]):
        raise InputError(f'survey.wave_order: wave "{lacking[0]}" is not listed. {nearest(lacking[0], given)}')
    return sorted(names, key=lambda name: places[value_key(name)]) if given else None


def _evident_order(names: list[str]) -> list[str] | None:
    """By the first reading that gives each wave a place of its own."""

    def numbers(name: str) -> tuple[float, ...] | None:
        """Of a number, a date that starts with its year, or a word and a count."""
        text = folded(name)
        if re.fullmatch(r"\d{4}([-/ _.]+[qw]?\d+|[qw]\d+)+", text):
            return tuple(map(int, re.findall(r"\d+", text)))
        wraps = (
            all(re.fullmatch(r"[0-2]?\d|[89]\d", own) for own in names)
            and max(map(int, names)) - min(map(int, names)) > 60
        )
        return (float(text),) if re.fullmatch(r"-?\d+(\.\d+)?", text) and not wraps else None  # as 99 and 00 do

    def date(name: str) -> tuple[float, ...] | None:
        when = pd.to_datetime(name, errors="coerce") if _MONTH.search(folded(name)) and year(name) else pd.NaT
        return None if pd.isna(when) else (when.toordinal(),)

    def year(name: str) -> tuple[float, ...] | None:
        return (int(found[0]),) if (found := re.search(r"(?<!\d)(19|20)\d\d(?!\d)", name)) else None

    def count(name: str) -> tuple[float, ...] | None:
        found = re.fullmatch(r"(\D*)(\d+)(\D*)", name)
        return (
            (int(found[2]),)
            if found and found[1] + found[3] and len({re.sub(r"\d", "", name_key(own)) for own in names}) == 1
            else None
        )

    def stage(name: str) -> tuple[float, ...] | None:
        return next(((at,) for at, words in enumerate(_STAGES) if re.fullmatch(words, name_key(name))), None)

    for reading in (numbers, date, year, count, stage):
        places = {place: name for name in names if (place := reading(name)) is not None}
        if len(places) == len(names):
            return [places[place] for place in sorted(places)]
    return None
