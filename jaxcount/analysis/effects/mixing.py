"""`mixing.csv`: each kind of respondent's share of the ties to each group, against its share of all ties."""

import numpy as np
import pandas as pd

from jaxcount.analysis.effects.predictions import QUANTILES
from jaxcount.model.values import Draws
from jaxcount.problem.renormaliser import Renormaliser
from jaxcount.survey.survey import Survey


def _estimated_for(renormaliser: Renormaliser, name: str, levels: int) -> np.ndarray:
    """The groups in which the model lets each level have its own rate. In any other, the share is an assumption."""
    design = renormaliser.design
    assert design.group_terms is not None
    own = np.array([[part.factor.column for part in parts] == [name] for parts in design.parts])
    free = design.group_terms[:, own].sum(1) >= levels - 1
    # All ties are those to the scaling groups, whose total must follow the level too.
    network = design.degree_terms[own].sum() >= levels - 1 or free[renormaliser.scaling.members].all()
    return free & (network or renormaliser.spec.degrees.vary)


def mixing_table(survey: Survey, renormaliser: Renormaliser, draws: Draws) -> pd.DataFrame:
    """Shares are among the levels that are shown, so that none gives away a level that is too small to show."""
    design, tables = renormaliser.design, []
    rows, back, _ = renormaliser.patterns
    for name in dict.fromkeys(
        part.factor.column for parts in design.parts for part in parts if design.has_levels(part)
    ):
        codes, levels = pd.factorize(design.sources[name], sort=True)
        shown = np.flatnonzero(np.bincount(codes + 1)[1:] >= survey.fewest_rows)
        groups = np.flatnonzero(_estimated_for(renormaliser, name, len(levels)) & survey.known_by_enough)
        if len(shown) < 2 or not len(groups):
            continue
        slot, found = (codes + 1) * len(rows) + back, []
        for draw in map(draws.at, range(len(draws.level))):
            each = np.exp(draw.log_degree + renormaliser.spec.beyond_alpha(draw))
            degree = np.bincount(slot, each, (len(levels) + 1) * len(rows)).reshape(-1, len(rows))
            ties = degree[shown + 1] @ np.exp(renormaliser.spec.unmixed.log_mean(draw, rows))
            network = ties[:, renormaliser.scaling.members].sum(1, keepdims=True)
            found.append(np.broadcast_arrays(ties[:, groups] / ties[:, groups].sum(0), network / network.sum()))
        share, random = np.array(found).swapaxes(0, 1).reshape(2, len(found), -1)
        labels = [[name], [str(level) for level in levels[shown]], survey.groups.index[groups]]
        table = pd.MultiIndex.from_product(labels, names=["covariate", "level", "group"]).to_frame(index=False)
        table["share"], table["random_share"] = np.median(share, 0), np.median(random, 0)
        table[["ratio", "ratio_low", "ratio_high"]] = np.quantile(share / random, QUANTILES, axis=0).T
        tables.append(table)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
