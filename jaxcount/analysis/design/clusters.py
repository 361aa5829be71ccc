"""Strata and clusters, drawn with replacement, as R's survey package takes them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse

from jaxcount.analysis.design.sample_design import Freedom, Rows, SampleDesign
from jaxcount.errors import InputError
from jaxcount.survey.survey import Survey

_BATCH = 50_000  # clusters


@dataclass(frozen=True, eq=False)
class Clusters(SampleDesign):
    cluster: np.ndarray | None  # of each respondent; None if each is their own
    stratum: np.ndarray  # of each cluster
    drawn: np.ndarray  # the number of clusters in each stratum

    @classmethod
    def of_individuals(cls, weights: np.ndarray, stratum: np.ndarray | None = None) -> "Clusters":
        stratum = np.zeros(len(weights), int) if stratum is None else _without_lone(stratum)
        return cls(weights, None, stratum, np.bincount(stratum))

    def within(self, rows: Rows) -> "Clusters":
        if self.cluster is None:
            return replace(self, weights=self.weights[rows], stratum=self.stratum[rows])
        cluster, kept = pd.factorize(self.cluster[rows])
        return replace(self, weights=self.weights[rows], cluster=cluster, stratum=self.stratum[kept])

    def poststratified(self, factors: np.ndarray, domain: np.ndarray) -> "Clusters":
        weights = self.weights * factors[domain]
        if self.cluster is None:
            return self.of_individuals(weights, crossed(self.stratum, domain))
        # As strata, domains of a cluster or two would hide the variance between clusters.
        return replace(self, weights=weights)

    def unclustered(self) -> "Clusters":
        return self if self.cluster is None else self.of_individuals(self.weights, self.stratum[self.cluster])

    def cluster_mates(self) -> float:
        if self.cluster is None or not self.weights.any():
            return 0
        return float((np.bincount(self.cluster, self.weights) ** 2).sum() / (self.weights**2).sum() - 1)

    def covariance(self, values: np.ndarray) -> np.ndarray:
        weights, totals = self.weights, values
        if self.cluster is not None:
            weights, totals = np.ones(len(self.stratum)), _summing(self.cluster, weights, len(self.stratum)) @ values
        drawn = np.maximum(self.drawn, 2)
        products, by_stratum = np.zeros((values.shape[1],) * 2), np.zeros((len(drawn), values.shape[1]))
        for start in range(0, len(totals), _BATCH):
            part = slice(start, start + _BATCH)
            stratum = self.stratum[part]
            scaled = totals[part] * (weights[part] * np.sqrt(drawn / (drawn - 1))[stratum])[:, None]
            products += scaled.T @ scaled
            by_stratum += _summing(stratum, np.ones(len(stratum)), len(drawn)) @ scaled
        return products - (by_stratum.T / drawn) @ by_stratum

    def freedom(self, counted: np.ndarray) -> Freedom:
        # The variance estimate is e'Ae. The clusters' residuals e have covariance diag(v) + U M U'.
        weights, stratum, drawn = self.weights * counted, self.stratum, np.maximum(self.drawn, 2)
        if not weights.any():
            return Freedom(np.nan, np.nan)
        share, v = weights / weights.sum(), (weights / weights.sum()) ** 2
        if self.cluster is not None:
            share, v = (np.bincount(self.cluster, values, len(stratum)) for values in (share, v))

        def by_stratum(values: np.ndarray) -> np.ndarray:
            return np.bincount(stratum, values, len(drawn))

        def times_a(values: np.ndarray) -> np.ndarray:
            return (values - (by_stratum(values) / drawn)[stratum]) * (drawn / (drawn - 1))[stratum]

        u, au = np.array([share, v]), np.array([times_a(share), times_a(v)])
        m = np.array([[v.sum(), -1], [-1, 0]])
        centring = m @ (u @ au.T)
        between = ((by_stratum(v) ** 2 - by_stratum(v**2)) / (drawn - 1) ** 2).sum()
        squares = v @ v + between + 2 * np.trace(m @ (au * v) @ au.T) + np.trace(centring @ centring)
        return Freedom.of(v.sum() + np.trace(centring), squares, v.sum())


def _summing(codes: np.ndarray, weights: np.ndarray, count: int) -> scipy.sparse.csc_array:
    """The matrix that adds up weighted rows by their codes."""
    return scipy.sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), (count, len(codes)))


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each pair of codes that occurs."""
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0]


def _without_lone(stratum: np.ndarray) -> np.ndarray:
    """Strata of one cluster are pooled; a single one joins the smallest other."""
    sizes = np.bincount(stratum)
    lone, others = sizes[stratum] == 1, np.flatnonzero(sizes > 1)
    if lone.sum() > 1:
        return np.where(lone, stratum[lone][0], stratum)
    return np.where(lone, others[sizes[others].argmin()], stratum) if len(others) else stratum


def clusters_of(survey: Survey) -> tuple[Clusters, list[str]]:
    """The design, and notes on how it was read."""
    columns, notes = survey.design, list[str]()
    stratum = columns["stratum"].to_numpy(np.int64) if "stratum" in columns else np.zeros(len(survey.ids), np.int64)
    cluster = None
    if "cluster" in columns:
        cluster, stratum, notes = _nested(pd.factorize(columns["cluster"])[0], stratum, survey.config.nest)
    if len(stratum) < 2:
        raise InputError("survey.cluster: everyone is in one cluster, which gives no variance. Remove the key.")
    if lone := int((np.bincount(stratum) == 1).sum()):
        what = f"{lone} strata of a single cluster: pooled into one"
        what = what if lone > 1 else "1 stratum of a single cluster: joined to the smallest other"
        notes.append(f"{what}, which errs towards wider intervals.")
        stratum = _without_lone(stratum)
    return Clusters(survey.weights, cluster, stratum, np.bincount(stratum)), notes


def _nested(ids: np.ndarray, stratum: np.ndarray, nest: bool | None) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each respondent's cluster and each cluster's stratum, where an id may recur in several strata."""
    cluster, notes = crossed(stratum, ids), []
    pairs, distinct = cluster.max() + 1, ids.max() + 1
    if pairs > distinct and nest is None:
        notes.append(
            f"Cluster ids recur across strata. They were taken as numbered afresh in each, which makes {pairs:,} "
            f"clusters. If an id is one cluster wherever it occurs, set survey.nest: false, which makes {distinct:,}; "
            "if not, survey.nest: true ends this note."
        )
    if pairs > distinct and nest is False:
        from scipy.sparse.csgraph import connected_components

        meets = scipy.sparse.csr_array((np.ones(len(ids)), (stratum, ids)))
        cluster, stratum = ids, connected_components(meets @ meets.T)[1][stratum]
        notes.append(f"There are {distinct:,} clusters. Strata that share a cluster were merged.")
    of_cluster = np.empty(cluster.max() + 1, np.int64)
    of_cluster[cluster] = stratum
    return cluster, of_cluster, notes
