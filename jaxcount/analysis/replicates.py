"""Weighted totals, and how they would vary over repeats of the survey's design."""

import numpy as np
import pandas as pd
import scipy.sparse

from jaxcount.errors import InputError, counted
from jaxcount.survey.survey import Survey

_MOST_CLUSTERS = 4000  # more are merged at random within their strata, which leaves the variance unbiased


class Replicates:
    """Rao and Wu's bootstrap over strata and clusters, or the file's own replicate weights."""

    def __init__(self, survey: Survey, count: int, generator: np.random.Generator) -> None:
        self.weights, self.count, self.notes = survey.weights, count, list[str]()
        self.given = survey.replicate_weights
        if self.given is None:
            self.cluster, strata = self._clusters(survey, generator)
            self.multipliers = np.empty((count, len(strata)), np.float32)
            for stratum in np.unique(strata):
                members = np.flatnonzero(strata == stratum)
                m = len(members)
                picks = generator.integers(m, size=(count, m - 1)) + m * np.arange(count)[:, None]
                self.multipliers[:, members] = (
                    np.bincount(picks.ravel(), minlength=count * m).reshape(count, m) * m / (m - 1)
                )
            return
        if "weight" not in survey.design:
            self.weights = self.given.mean(1)
        used = self.weights > 0
        # Bootstrap, jackknife and balanced replicates each have a constant that makes this sum 1 for every respondent.
        spread = ((self.given[used] / self.weights[used, None] - 1) ** 2).sum(1).mean()
        if not spread > 0:
            raise InputError("survey.replicate_weights: these columns all equal the weight. Name the replicates.")
        scale = survey.config.replicate_scale or 1 / spread
        self.notes.append(
            f"Variances are {scale:.4g} times the sum of squares over {self.given.shape[1]} replicate weights."
        )
        self.multipliers = np.sqrt(scale) * generator.standard_normal((count, self.given.shape[1]))

    def _clusters(self, survey: Survey, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each respondent's cluster, and each cluster's stratum."""
        n, design = len(survey.ids), survey.design
        stratum = design["stratum"].to_numpy(np.int64) if "stratum" in design else np.zeros(n, np.int64)
        within = design["cluster"].to_numpy(np.int64) if "cluster" in design else np.arange(n)
        pairs, cluster = np.unique(stratum * (within.max() + 1) + within, return_inverse=True)
        strata = pairs // (within.max() + 1)
        if len(pairs) < 2:
            raise InputError("survey.cluster: everyone is in one cluster, which gives no variance. Remove the key.")
        sizes = np.bincount(strata)
        if (lone := sizes[strata] == 1).any():
            others = np.flatnonzero(sizes > 1)
            strata[lone] = strata[lone][0] if lone.sum() > 1 else others[sizes[others].argmin()]
            merged = "pooled into one" if lone.sum() > 1 else "joined to the smallest other"
            number = counted(int(lone.sum()), "stratum").replace("stratums", "strata")
            self.notes.append(f"{number} of a single cluster: {merged}, which errs towards wider intervals.")
        if len(strata) > _MOST_CLUSTERS:
            shuffled = pd.Series(generator.random(len(strata))).groupby(strata)
            kept = np.maximum(shuffled.transform("size").to_numpy() * _MOST_CLUSTERS // len(strata), 2)
            slot = shuffled.rank(method="first").to_numpy(np.int64) % kept
            pairs, merged_into = np.unique(strata * _MOST_CLUSTERS + slot, return_inverse=True)
            cluster, strata = merged_into[cluster], pairs // _MOST_CLUSTERS
        return cluster, strata

    def totals(
        self, values: np.ndarray, rows: np.ndarray | slice = slice(None), which: slice = slice(None)
    ) -> np.ndarray:
        """Replicates × columns: weighted sums of `values`, which belong to the respondents `rows`."""
        weights = self.weights[rows]
        if self.given is None:
            shape = self.multipliers.shape[1], len(weights)
            by_cluster = scipy.sparse.csr_array((weights, (self.cluster[rows], np.arange(len(weights)))), shape)
            return self.multipliers[which] @ (by_cluster @ values)
        total = weights @ values
        change = self.multipliers[which] @ (self.given[rows].T @ values - total)
        return total * np.exp(change / np.where(total > 0, total, 1))
