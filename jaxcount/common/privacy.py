"""What may be shared: nothing that describes fewer than five people."""

import numpy as np

FEWEST_RESPONDENTS = 5
PRIVATE_FILES = ("posterior.nc", "data.nc", "respondents.csv", "outliers.csv", "odd_respondents.csv", "scores.npz")
WITHHELD_ID = "withheld"  # in place of each excluded respondent's


def pooled_starts(people: np.ndarray, fewest: int = FEWEST_RESPONDENTS) -> np.ndarray:
    """Where the bars of a histogram start, once neighbouring bins are pooled so that each holds enough people."""
    starts = [0]
    held = 0.0
    for index, count in enumerate(people):
        held += count
        if held >= fewest:
            starts.append(index + 1)
            held = 0
    return np.array(starts[:-1] or starts)  # what is left over joins the last full bar


def inner_range(values: np.ndarray, fewest: int) -> tuple[float, float]:
    """From the lowest value that this many reach to the highest."""
    rising = np.sort(values[~np.isnan(values)])
    step = min(fewest, (len(rising) + 1) // 2)
    return float(rising[step - 1]), float(rising[-step])
