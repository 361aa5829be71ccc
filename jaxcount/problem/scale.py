"""Which groups set the scale, and by which rule."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jaxcount.config.schema import ScalingConfig
from jaxcount.errors import InputError, listing
from jaxcount.model.renormalise import Scaling, scaling_rule
from jaxcount.problem.recall import before_recall, recalled
from jaxcount.survey.groups import group_position
from jaxcount.survey.text import name_key

LARGEST_SHARE, _FEWEST_SMALL = 0.05, 3  # nobody can count their acquaintances in a larger group
_NAME_SETS = ("rare_female_names", "common_male_names", "common_female_names")


@dataclass(frozen=True)
class Scale:
    """The known shares and the user's choices. Every default follows from the known shares, so that a group whose
    share is withheld has no say in them."""

    known: np.ndarray  # as they would be reported
    config: ScalingConfig
    groups: pd.DataFrame

    @classmethod
    def checked(cls, groups: pd.DataFrame, config: ScalingConfig) -> "Scale":
        shares = groups.known_share.to_numpy(float)
        scale = cls(recalled(shares) if config.recall else shares, config, groups)
        for key in ("groups", *_NAME_SETS):
            unknown = groups.index[scale._named(key) & np.isnan(scale.known)]
            if len(unknown) and not scale.relative:
                raise InputError(f'scaling.{key}: "{unknown[0]}" has no known size, so it cannot set the scale.')
        if config.groups == []:
            raise InputError("scaling.groups is empty. Name the groups that set the scale, or leave the key out.")
        if scale.rule == "zheng" and not (scale.names & scale.members).any(1).all():
            raise InputError(
                "scaling.rule zheng needs known sizes for rare female, common male and common female names. Give the "
                f"groups a kind (female name, male name), or list them under scaling.{', '.join(_NAME_SETS)}."
            )
        return scale

    def reported(self, shares: np.ndarray) -> np.ndarray:
        """Shares of the population, as shares of what people recall of their networks."""
        return recalled(shares) if self.config.recall else shares

    def true(self, reported: np.ndarray) -> np.ndarray:
        return before_recall(reported) if self.config.recall else reported

    def true_factor(self, reported: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
        """How far a true share moves, when the reported one moves by this factor."""
        return self.true(reported * factor) / self.true(reported)

    def _named(self, key: str) -> np.ndarray:
        chosen = np.zeros(len(self.known), bool)
        chosen[
            [group_position(self.groups.index, name, f"scaling.{key}") for name in getattr(self.config, key) or ()]
        ] = True
        return chosen

    @property
    def rule(self) -> str:
        return "sum_to_zero" if np.isnan(self.known).all() else self.config.rule

    @property
    def relative(self) -> bool:
        return self.rule == "sum_to_zero"

    @cached_property
    def members(self) -> np.ndarray:
        known = ~np.isnan(self.known)
        if self.config.groups is not None:
            return self._named("groups") & (known | self.relative)
        small = self.known < self.reported(np.array(LARGEST_SHARE))
        usual = small if small.sum() >= _FEWEST_SMALL else known if known.any() else ~known
        return usual | (self.names.any(0) if self.rule == "zheng" else False)

    @cached_property
    def names(self) -> np.ndarray:
        """Rare female, common male and common female names. Unless they are listed, the median splits them."""
        kinds = self.groups.kind.map(name_key).to_numpy()
        sets = []
        for key, kind, side in zip(_NAME_SETS, ("femalename", "malename", "femalename"), (-1, 1, 1), strict=True):
            shares = np.where(kinds == kind, self.known, np.nan)
            if getattr(self.config, key) is not None or np.isnan(shares).all():
                sets.append(self._named(key) & ~np.isnan(self.known))
            else:
                sets.append(side * (shares - np.nanmedian(shares)) >= 0)
        return np.array(sets)

    @cached_property
    def relative_sd(self) -> np.ndarray:
        """Each known size's own uncertainty."""
        return (self.groups.size_sd / self.groups.known_size).fillna(0).to_numpy(float)

    def pooled_variance(self, sets: np.ndarray) -> np.ndarray:
        """The squared relative error that this gives the total of each set of known sizes."""
        known = np.nan_to_num(self.known)
        return np.nan_to_num(sets @ (self.relative_sd * known) ** 2 / (sets @ known) ** 2)

    @property
    def measured_on(self) -> str:
        """With no known size to go by, network size is only ties to some groups. This says which."""
        if not self.relative:
            return ""
        if self.members.all():
            return f", as measured on all {len(self.members)} groups"
        return f", as measured on {listing(self.groups.label[self.members], 12)}"

    def scaling(self, members: np.ndarray | None = None, known: np.ndarray | None = None) -> Scaling:
        """The rule, or variants of it for other members or other known shares."""
        names = self.names if self.rule == "zheng" else None
        known = self.known if known is None else known
        return scaling_rule(self.rule, known, self.members if members is None else members, names)

    @property
    def member_shares(self) -> np.ndarray:
        """The known shares that set the scale, and NaN for the other groups."""
        return np.where(self.members, self.known, np.nan)

    def withholding(self, group: int) -> "Scale":
        if np.isnan(self.known[group]):
            return self
        return replace(self, known=np.where(np.arange(len(self.known)) == group, np.nan, self.known))
