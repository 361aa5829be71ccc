"""The labelled posterior: an ArviZ DataTree, and raw draws read back from it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from jaxcount.model.values import Draws
from jaxcount.problem.renormaliser import Renormaliser
from jaxcount.sampling.loop import Samples
from jaxcount.survey.survey import Survey


def as_dataset(draws: Draws, survey: Survey, renormaliser: Renormaliser, respondents: np.ndarray) -> xr.Dataset:
    """Labelled by the axes that the model's parts declare. `respondents` are the ids of those in the draws."""
    axes, groups = renormaliser.axes, survey.groups.index.to_numpy(object)
    variables = {
        name: (("chain", "draw", *(axis.name for axis in axes[name])), values)
        for name, values in draws.items()
        if values.size
    }
    chains, length = next(iter(draws.values())).shape[:2]
    labels = {
        "chain": np.arange(chains),
        "draw": np.arange(length),
        "group": groups,
        "other_group": groups,
        "covariate": np.array(renormaliser.design.names, object),
        "respondent": respondents,
    }
    labels |= {axis.name: np.array(axis.labels, object) for own in axes.values() for axis in own if axis.labels}
    used = {dimension for dimensions, _ in variables.values() for dimension in dimensions}
    return xr.Dataset(variables, {name: values for name, values in labels.items() if name in used})


def build_posterior(survey: Survey, renormaliser: Renormaliser, samples: Samples, quantities: Draws) -> xr.DataTree:
    raw = samples.draws.without("log_degree") | renormaliser.source_constants(samples.draws)
    raw = raw.replace(C=renormaliser.constant(samples.draws))
    tracked = survey.row_names[samples.tracked]
    tree = {
        "posterior": as_dataset(quantities, survey, renormaliser, tracked),
        "parameters": as_dataset(raw, survey, renormaliser, tracked),
    }
    if samples.snapshots is not None:
        degree = renormaliser.degree(samples.snapshots, np.arange(len(survey.ids)))
        thinned = samples.snapshots.without("log_degree").replace(degree=degree)
        tree["thinned"] = as_dataset(thinned, survey, renormaliser, survey.row_names)
    return xr.DataTree.from_dict(tree)


def _arrays(group: xr.DataTree | xr.DataArray) -> Draws:
    return Draws({str(name): variable.to_numpy() for name, variable in group.data_vars.items()})


def raw_draws(group: xr.DataTree | xr.DataArray) -> Draws:
    """The draws of a group of the tree, with the empty arrays that a file cannot hold."""
    draws = _arrays(group)
    return Draws(degree_effect=draws.level[..., :0], group_effect=draws.level[..., None][..., :0]) | draws


def thinned_to(draws: Draws, most: int) -> Draws:
    """About this many, evenly spaced in each chain."""
    chains, length = draws.level.shape[:2]
    return draws.at(np.s_[:, :: max(chains * length // most, 1)])


def whole_draws(tree: xr.DataTree, renormaliser: Renormaliser, most: int) -> Draws:
    """About `most` evenly spaced draws of every parameter, every respondent's α among them."""
    if "thinned" in tree.children:
        draws = raw_draws(tree["thinned"])
    else:
        draws = raw_draws(tree["parameters"]).replace(degree=tree["posterior"]["degree"].to_numpy())
    draws = thinned_to(draws, most)
    offset = renormaliser.respondent_offset(draws, np.arange(draws.degree.shape[2]))
    return draws.without("degree").replace(log_degree=np.log(draws.degree) - offset)


def renormalised(tree: xr.DataTree, survey: Survey, old: Renormaliser, new: Renormaliser) -> xr.DataTree:
    """The same draws under another scaling."""

    def undone(group: str, with_degrees: str) -> tuple[Draws, np.ndarray]:
        draws, degree = raw_draws(tree[group]).without("degree"), tree[with_degrees]["degree"]
        rows = pd.Index(survey.row_names).get_indexer(degree.respondent.to_numpy())
        return draws.replace(log_degree=np.log(degree.to_numpy()) - old.respondent_offset(draws, rows)), rows

    draws, tracked = undone("parameters", "posterior")
    snapshots = undone("thinned", "thinned")[0] if "thinned" in tree.children else None
    quantities = Draws(degree=new.degree(draws, tracked), **new.group_quantities(draws))
    result = build_posterior(survey, new, Samples(draws, tracked, snapshots, None, 0, 0, {}), quantities)
    if "held_out" in tree.children:
        result["held_out"] = tree["held_out"].copy()
    return result


def labels_of(tree: xr.DataTree, name: str, columns: list[str]) -> list[str]:
    """A name for each element of a reported quantity, in flattened order. `columns` names the covariates."""
    variable, labels = tree["posterior"].dataset[name], [""]
    for dimension in variable.dims[2:]:
        own = columns if dimension == "covariate" else variable[dimension].to_numpy()
        labels = [f"{a}, {b}" if a else str(b) for a in labels for b in own]
    return labels


def tracks_everyone(tree: xr.DataTree) -> bool:
    """Whether every draw of every degree is kept."""
    return (
        "thinned" not in tree.children or tree["thinned"].sizes["respondent"] == tree["posterior"].sizes["respondent"]
    )


def degree_draws(tree: xr.DataTree, most: int) -> np.ndarray:
    """Evenly spaced draws × respondents."""
    degree = tree["posterior" if tracks_everyone(tree) else "thinned"]["degree"].to_numpy()
    chains, length = degree.shape[:2]
    return degree[np.divmod(np.linspace(0, chains * length - 1, min(most, chains * length)).astype(int), length)]


def held_out_of(tree: xr.DataTree) -> Draws | None:
    return _arrays(tree["held_out"]) if "held_out" in tree.children else None


def pooled(draws: Mapping[str, np.ndarray]) -> Draws:
    """With chains and draws on one axis."""
    return Draws(draws).map(lambda values: values.reshape(values.shape[0] * values.shape[1], *values.shape[2:]))
