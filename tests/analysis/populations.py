"""Surveys of a known population, drawn without the package's own simulator. They have the groups of `fitted`."""

import numpy as np
import pandas as pd

import jaxcount as jc

POPULATION = 1e7
KNOWN, HIDDEN = [f"known_{k}" for k in range(1, 15)], ["hidden_1", "hidden_2"]
SHARES = np.array([*np.geomspace(0.001, 0.008, 14), 0.003, 0.001])
SIZES = dict(zip(KNOWN, SHARES * POPULATION, strict=False)) | dict.fromkeys(HIDDEN)


def expected_ties(generator, people, bunching=2.0):
    """Each person's own rates, which a panel keeps."""
    mean = generator.lognormal(np.log(250), 0.6, (people, 1)) * SHARES
    return generator.gamma(mean / bunching, bunching)


def answers(generator, rates, **columns):
    return pd.DataFrame(generator.poisson(rates), columns=list(SIZES)).assign(**columns)


def survey_of(frame, groups=SIZES, **settings):
    settings = {"population": POPULATION, "answers_are_counts": True, "zeros": "real", **settings}
    return jc.Survey.from_frame(frame.reset_index(drop=True), groups, **settings)
