"""Each wave's own design, and the one that links them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.design.sample_design import SampleDesign
from jaxcount.analysis.design.ties import design_of
from jaxcount.errors import InputError
from jaxcount.survey.survey import Survey


class Designs(NamedTuple):
    each: list[SampleDesign]
    joint: SampleDesign | None  # of the whole survey; None if its waves were drawn apart
    last_alone: SampleDesign  # of the whole survey, with no weight on any wave but the last
    notes: list[str]


def designs_of(survey: Survey, waves: Sequence[Survey]) -> Designs:
    whole, notes = design_of(survey)
    if survey.waves is None:
        return Designs([whole], None, whole, notes)
    names, codes = survey.waves.names, survey.waves.codes
    last_alone = whole.poststratified((np.arange(len(names)) == len(names) - 1) * 1.0, codes)
    if survey.replicate_weights is not None:
        return Designs([whole.within(survey.waves.rows(at)) for at in range(len(names))], whole, last_alone, notes)
    each, notes = [], []
    for name, wave in zip(names, waves, strict=True):
        try:
            design, said = design_of(wave)
        except InputError as error:
            raise InputError(f'In wave "{name}": {error}') from None
        each.append(design)
        notes += [f"In wave {name}: {note}" for note in said]
    # An id or a cluster that recurs is taken to be the same one. If it is not, its answers show no correlation.
    units = survey.design["cluster"].to_numpy() if "cluster" in survey.design else pd.factorize(survey.ids)[0]
    if len(pd.unique(units)) == len(pd.unique(units.astype(np.int64) * len(names) + codes)):
        return Designs(each, None, last_alone, notes)
    linked = replace(survey, design=survey.design.assign(cluster=units))
    return Designs(each, design_of(linked)[0], last_alone, notes)
