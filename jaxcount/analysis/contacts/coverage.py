"""What mixing by age and sex does to a plain scale-up: whom the scaling groups cover badly, and by how much."""

from itertools import groupby

import numpy as np

from jaxcount.analysis.design.sample_design import Rows
from jaxcount.analysis.sizes.degrees import Networks
from jaxcount.errors import in_words
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.survey.demography import Demography

_BAND, _BADLY = 10, 2.0  # years; and a factor either way
_LARGE_CORRECTION = 1.5
_FEW_PEOPLE = 0.002  # of the population, in a band


def coverage(demography: Demography, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each decade starts; and sexes × decades, the groups' share of such people over their share of all."""
    _, firsts = np.unique(demography.age_low // _BAND, return_index=True)
    own, everyone = (
        np.add.reduceat(counts, firsts, axis=1) for counts in (demography.members[members].sum(0), demography.everyone)
    )
    everyone = np.where(everyone > _FEW_PEOPLE * everyone.sum(), everyone / everyone.sum(), np.nan)
    return demography.age_low[firsts], own / own.sum() / everyone


def coverage_note(demography: Demography, scaling: np.ndarray) -> str:
    """With even coverage a plain scale-up is free of mixing bias (McCormick, Salganik and Zheng 2010)."""
    members = scaling & demography.profiled
    if not members.any():
        return "No group that sets the scale has a profile, so mixing corrects no network size."
    starts, ratios = coverage(demography, members)

    def runs(marked: np.ndarray) -> list[str]:
        found = []
        for sex, row in zip(demography.sexes, marked, strict=True):
            who = {"female": "females", "male": "males"}.get(sex, f"people of sex {sex}")
            for places in (list(run) for on, run in groupby(range(len(row)), row.__getitem__) if on):
                end = "and over" if places[-1] + 1 == len(row) else f"to {starts[places[-1] + 1] - 1:.0f}"
                found.append(f"{who} aged {starts[places[0]]:.0f} {end}")
        return found

    parts = [
        f"{words} among {in_words(own)}"
        for words, marked in (("under half as common", ratios < 1 / _BADLY), ("over twice as common", ratios > _BADLY))
        if (own := runs(marked))
    ]
    partly = "" if members.sum() == scaling.sum() else "partly "
    whose = "The groups that set the scale" + " and have profiles" * bool(partly)
    if not parts:
        return f"{whose} cover every age and sex to within a factor of two."
    return (
        f"{whose} cover some people badly. Against the whole population they are {', and '.join(parts)}. Network sizes "
        f"are {partly}corrected for that, but the sizes of groups are not."
    )


def mixing_notes(raw: Draws, correction: float) -> list[str]:
    """Signs of ages or sexes that are miscoded. `correction` is the factor on the mean degree."""
    notes = []
    if np.quantile(raw.same_sex, 0.975) < 0.5:
        notes.append(
            "People seem to know fewer of their own sex than of the other, which is rare. Check that the sexes are "
            "coded alike in the survey and in the profiles."
        )
    if abs(np.log(correction)) > np.log(_LARGE_CORRECTION):
        notes.append(
            f"Mixing makes the mean network size {correction:.2g} times what a plain scale-up gives. So large a "
            "correction rests on the form of the kernel. Check the respondents' ages and the profiles."
        )
    return notes


def corrected(
    problem: Problem, populations: list[Networks], raw: Draws, degrees: np.ndarray, rows: Rows
) -> list[Networks]:
    """Mean degrees come from the ties to the scaling groups. Take out of each what mixing puts into those.

    The populations and the degrees are among these `rows`.
    """
    kinds, kind = np.unique(problem.rows[rows], axis=0, return_inverse=True)
    members, spec = problem.scale.members, problem.spec
    ratios = []
    for draw in map(raw.at, np.linspace(0, len(raw.level) - 1, 50).astype(int)):
        mixed, unmixed = (np.exp(own.log_mean(draw, kinds))[:, members].sum(1) for own in (spec.averaged, spec.unmixed))
        ratios.append(mixed / unmixed)
    by_draw, degree, found = np.array(ratios), degrees.mean(0), []
    for networks in populations:
        ties = np.bincount(kind[networks.rows], networks.tally.design.weights * degree[networks.rows], len(kinds))
        with np.errstate(invalid="ignore"):  # a domain may have no weight
            logs = np.log(by_draw @ ties / ties.sum())
        found.append(
            networks._replace(mean=networks.mean * np.exp(-logs.mean()), variance=networks.variance + logs.var())
        )
    return found
