"""A sample of a hidden group, reduced as it is read to a few totals. No member's own answers are kept."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.config.schema import CovariateConfig, Members
from jaxcount.errors import InputError, counted
from jaxcount.survey import limits, rows
from jaxcount.survey.covariates import likely_codes, recoded
from jaxcount.survey.formats import read_sheet
from jaxcount.survey.member_bootstrap import SEED, bootstrap_totals, recruitment_order
from jaxcount.survey.misreads.summaries import says_total
from jaxcount.survey.roles import ROLES
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, folded, is_no_value, value_key, yaml_text

_SEED_MARKS = re.compile(r"-?0|-1|seed.*|none|semilla|graine")


class MemberSample(NamedTuple):
    settings: str  # those that it was read with
    probe_size: float
    members: int
    effective_members: float  # Kish's
    left_out: int  # for a missing answer
    seeds: int  # 0 unless members recruited each other
    is_weighted: bool
    contacts: float  # the weighted mean, in the probe groups
    aware: float
    covariance: Sequence[Sequence[float]]  # of the logarithms of those two


def settings_of(config: Members) -> str:
    return config.model_dump_json(exclude_defaults=True)


def read_members(config: Members, place: str) -> MemberSample:
    named = [*config.contacts, *config.aware, config.weight, config.network_size, config.recruiter, config.id]
    sheet = read_sheet(Path(str(config.file)), config, list(filter(None, named)))
    limits.require_within(len(sheet), limits.MEMBERS, "members", sheet.source)
    return members_in(sheet, config, place)


def members_in(sheet: Sheet, config: Members, place: str) -> MemberSample:
    """`place` is where the config has these settings."""
    columns = [[sheet.find(name, f"{place}.{key}") for name in getattr(config, key)] for key in ("contacts", "aware")]
    if len({*columns[0], *columns[1]}) < 2 * len(columns[0]):
        raise InputError(f"{place}: contacts and aware name a column twice. Give each its own.")
    sheet = rows.without_filler(sheet, columns[0])
    rows.require_any(sheet)
    labels = rows.stripped(sheet, 0)
    sheet = sheet.keep(~(labels.map(says_total) | labels.map(folded).isin(["mean", "average"])).to_numpy(bool))
    contacts, aware = (np.column_stack([_counts(sheet, at, config, place) for at in own]) for own in columns)
    aware[(contacts == 0) & np.isnan(aware)] = 0  # the question is skipped for those who know nobody
    for row, pair in np.argwhere(aware > contacts):
        raise InputError(
            f"{sheet.place(row, sheet.names[columns[1][pair]])}: more contacts are aware than there are contacts in "
            f'"{sheet.names[columns[0][pair]]}". Correct the row, or empty it; or check which column is which.'
        )
    answers, weights = np.column_stack([contacts.sum(1), aware.sum(1)]), _weights(sheet, config, place)
    whole = ~np.isnan(answers.sum(1) + weights)
    answers, weights = np.where(whole[:, None], answers, 0), np.where(whole, weights, 0)
    for counts, what in zip(answers.T, ("a contact", "a contact who is aware"), strict=True):
        if np.count_nonzero(counts * weights) < FEWEST_RESPONDENTS:
            raise InputError(
                f"{sheet.source}: fewer than {FEWEST_RESPONDENTS} members have {what}, which is too few to measure "
                "bias factors. Check the columns, or assume a transmission_rate and a degree_ratio."
            )
    recruiters, used = _recruiters(sheet, config, place), int(np.count_nonzero(weights))
    if (effective := weights.sum() ** 2 / (weights @ weights)) < FEWEST_RESPONDENTS - 1e-9:
        name = config.weight or config.network_size
        raise InputError(
            f"{sheet.place(int(weights.argmax()), name)}: this member has {weights.max() / weights.sum():.0%} of all "
            f"the weight, so the sample is worth fewer than {FEWEST_RESPONDENTS} members. Correct it, or "
            f"{'trim the largest weights' if config.weight else 'raise the smallest network sizes to a floor'}."
        )
    values = np.column_stack([answers, np.ones(len(weights))]) * weights[:, None] / weights.sum()
    mean = values.sum(0)[:2]
    totals = bootstrap_totals(values, recruiters)
    # Linearised, since a replicate may have no aware contact, and so no logarithm.
    covariance = np.cov(totals[:, :2] / mean - totals[:, 2:], rowvar=False) * effective / (effective - 1)
    return MemberSample(
        settings_of(config),
        float(config.probe_size or 0),
        used,
        float(effective),
        int((~whole).sum()),
        int((recruiters == SEED).sum()) if config.recruiter else 0,
        bool(config.weight or config.network_size),
        float(mean[0]),
        float(mean[1]),
        covariance.tolist(),
    )


def _counts(sheet: Sheet, position: int, config: Members, place: str) -> np.ndarray:
    column = sheet.column(position)
    values, shown = recoded(column, CovariateConfig(missing_codes=config.missing_codes or []))
    numbers = sheet.numbers(column, values, whole=True)
    if config.missing_codes is None and (likely := likely_codes(column, numbers)):
        advice = (
            f"That looks like a code for no answer. If it is, add `missing_codes: "
            f"{yaml_text([as_text(code) for code in np.unique(numbers[likely])])}` under {place}. If it is a count, "
            "add `missing_codes: []`."
        )
        raise sheet.complain(column, likely, advice)
    if bad := [at for at, text in enumerate(shown) if text and not 0 <= numbers[at] <= limits.ANSWER]:
        advice = f"This column takes counts. If it means no answer, add it to {place}.missing_codes."
        raise sheet.complain(column, bad[:1], advice)
    return numbers[column.codes]


def _weights(sheet: Sheet, config: Members, place: str) -> np.ndarray:
    """Someone with many ties is the likelier to be recruited, and so stands for fewer members."""
    if config.network_size:
        sizes = _counts(sheet, sheet.find(config.network_size, f"{place}.network_size"), config, place)
        if (sizes == 0).any():
            raise InputError(
                f"{sheet.place(int((sizes == 0).argmax()), config.network_size)}: a network size of 0 gives no weight. "
                "A recruit knows at least the recruiter: correct it, or empty the cell to leave the member out."
            )
        return 1 / sizes
    if not config.weight:
        return np.ones(len(sheet))
    weights = sheet.number_per_row(sheet.find(config.weight, f"{place}.weight"))
    if (weights < 0).any():
        raise InputError(f"{sheet.place(int((weights < 0).argmax()), config.weight)}: a weight cannot be negative.")
    return weights


def _recruiters(sheet: Sheet, config: Members, place: str) -> np.ndarray:
    """The row of each member's recruiter."""
    if not config.recruiter:
        if config.id:
            rows.require_distinct(
                sheet, sheet.text_per_row(sheet.find(config.id, f"{place}.id")), config.id, of_survey=False
            )
        return np.full(len(sheet), SEED)
    column = sheet.find(config.recruiter, f"{place}.recruiter")

    def keys(position: int) -> pd.Index:
        return pd.Index([value_key(text) for text in sheet.text_per_row(position)])

    recruiters = keys(column)
    likely = [
        at
        for at, name in enumerate(sheet.names)
        if at != column and re.fullmatch(f"{ROLES['id']}|member|participant|coupon", folded(name))
    ]
    if not config.id and not likely:
        raise InputError(f"{place}.recruiter needs {place}.id, the column of the ids by which it names members.")
    position = (
        sheet.find(config.id, f"{place}.id")
        if config.id
        else max(likely, key=lambda at: recruiters.isin(keys(at)).sum())
    )
    ids = keys(position)
    rows.require_distinct(sheet, ids.to_numpy(object), sheet.names[position], of_survey=False)
    found = ids.get_indexer(recruiters)
    is_seed = np.array([is_no_value(key) or bool(_SEED_MARKS.fullmatch(key)) for key in recruiters])
    is_seed |= recruiters.isin([value_key(code) for code in config.missing_codes or ()])
    if (stranger := (found < 0) & ~is_seed).any():
        raise InputError(
            f'{sheet.source}, {sheet.places(np.flatnonzero(stranger))}, column "{config.recruiter}": the recruiter is '
            f'not in "{sheet.names[position]}". Leave a seed\'s recruiter empty, or give the column of ids as '
            f"{place}.id."
        )
    found = np.where((found < 0) | (found == np.arange(len(ids))), SEED, found)
    if (cut_off := len(ids) - len(order := recruitment_order(found))) > 0:
        raise InputError(
            f"{sheet.source}, {sheet.places(np.setdiff1d(np.arange(len(ids)), order))}: the recruiters of "
            f"{counted(cut_off, 'member')} go round in a circle, and lead to no seed. Correct one of them."
        )
    return found
