"""A small survey under the designs that R's survey package was run on, with its standard errors.

`python -m tests.analysis.designs DIR` writes the survey for scripts/peers/survey.R, which prints the constants.
"""

import sys

import numpy as np
import pandas as pd

POPULATION = 1e6
GROUPS = {"teacher": 8000, "nurse": 5000, "twin": 6000, "police": 3000, "widower": 4000, "hidden": None}


def _spread(count, step):
    """Evenly scattered numbers in (0, 1) that no version of NumPy can change."""
    return (np.arange(1, count + 1) ** 2 * np.sqrt(step)) % 1


def survey_frame():
    rows = np.arange(240)
    psu, size = rows // 10, np.array([*list(GROUPS.values())[:-1], 4000]) / POPULATION
    mean = (100 + 500 * _spread(240, 2))[:, None] * size
    mean[:, -1] *= 0.3 + 1.5 * _spread(24, 3)[psu]
    counts = np.floor(-np.log(_spread(240 * 6, 5).reshape(240, 6)) * mean + 0.5).astype(int)
    weight = np.round(1000 + 3000 * _spread(24, 7)[psu] + 1000 * _spread(240, 11))
    stratum = np.searchsorted([3, 9, 16], psu, "right")
    frame = pd.DataFrame(counts, columns=list(GROUPS)).assign(
        weight=weight,
        some_zero=np.where((rows % 3 == 0) | (psu == 5), 0, weight),
        psu=psu,
        stratum=stratum,
        afresh=psu - np.array([0, 3, 9, 16])[stratum],
        four=psu // 6,
        crossing=rows % 4,
    )
    each, in_stratum = np.arange(24), np.bincount(np.searchsorted([3, 9, 16], np.arange(24), "right"))[stratum]
    dropped, of_replicate = psu[:, None] == each, np.searchsorted([3, 9, 16], each, "right")
    signs = 1 - 2 * (np.bitwise_count(np.arange(16) & (psu // 2 + 1)[:, None]) % 2).astype(int)
    picks = np.array(
        [np.bincount((24 * own).astype(int), minlength=24) for own in _spread(80 * 23, 13).reshape(80, 23)]
    )
    fay = weight[:, None] * (1 + 0.7 * signs * (1 - 2 * (psu % 2))[:, None])
    fay[0, 0] = -120
    replicates = {
        "jk": np.where(dropped, 0, 24 / 23),
        "jkn": weight[:, None]
        * np.where(dropped, 0, np.where(stratum[:, None] == of_replicate, (in_stratum / (in_stratum - 1))[:, None], 1)),
        "fay": fay,
        "boot": weight[:, None] * picks.T[psu] * 24 / 23 / 1000,
    }
    return frame.join([pd.DataFrame(values).add_prefix(f"{name}_") for name, values in replicates.items()])


if __name__ == "__main__":
    survey_frame().to_csv(f"{sys.argv[1]}/designs.csv", index=False)
