"""What the checks found, in plain words, with what to try next."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxcount.errors import counted, listing
from jaxcount.problem import Problem

_NO_OVERDISPERSION = ("poisson", "erdos_renyi")


def _faults(family: str, flagged: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Each fault in one group, with a remedy."""
    above = set(flagged.statistic[flagged.z > 0])
    named = set(flagged.statistic)
    if "zeros_among_small" in above:
        above.add("share_0")
    wider = (
        "model.family: negative_binomial"
        if family in _NO_OVERDISPERSION
        else "model.family: lognormal"
        if family != "lognormal"
        else "model.family: negative_binomial"
    )
    if "spread" in above:
        yield "overdispersion: answers vary more than the model allows", f"try {wider}"
    elif "spread" in named:
        yield "answers vary less than the model expects", "look for a cap, and set survey.top_code"
    if "largest" in above and "spread" not in above:
        yield "a heavier upper tail than the model allows", "look at the largest answers, or set survey.top_code"
    if "share_0" in above:
        yield (
            "extra zeros: more people know nobody than the model expects",
            "add a covariate that marks who could know this group",
        )
    if "heaping" in named:
        yield "heaping on multiples of five", "set survey.heaping: true"
    shares = [name.removeprefix("share_").replace("_", " ") for name in flagged.statistic if name.startswith("share_")]
    if shares and not {"share_0", "spread"} & above:
        yield f"too many or too few answers of {listing(shares)}", f"try {wider}"
    if len(others := flagged.against[flagged.statistic == "correlation"]):
        remedy = "raise sampler.draws" if family == "correlated" else "try model.family: correlated"
        yield f"correlated with {listing(others, 3)}", remedy
    if len(traits := flagged.against[flagged.statistic == "covariate"]):
        yield (
            f"depends on an omitted covariate: {listing(traits, 3)}",
            f"add {listing(traits, 3)} to model.group_covariates",
        )


def verdicts_table(problem: Problem, statistics: pd.DataFrame, outliers: np.ndarray) -> pd.DataFrame:
    flagged = statistics[statistics.flagged].reindex(columns=["group", "statistic", "z", "against"])
    by_group, rows = dict(list(flagged.groupby("group"))), []
    for group, count in zip(problem.survey.groups.index, outliers, strict=True):
        faults = list(_faults(problem.family.name, by_group[group])) if group in by_group else []
        verdict = "; ".join(fault for fault, _ in faults) or "no sign of misfit"
        rows.append([group, bool(faults), verdict, "; ".join(dict.fromkeys(remedy for _, remedy in faults)), count])
    return pd.DataFrame(rows, columns=["group", "flagged", "verdict", "try_next", "n_outliers"])


def overall_findings(
    problem: Problem, statistics: pd.DataFrame, verdicts: pd.DataFrame, odd_rows: int, checked: int
) -> list[str]:
    flagged, groups, family = statistics[statistics.flagged], len(verdicts), problem.family.name
    count = int(verdicts.flagged.sum())
    findings = [
        f"The model misses something in {count} of {groups} groups." if count else "No group shows a sign of misfit."
    ]

    def groups_with(statistic: str, sign: int = 0) -> int:
        return flagged.group[(flagged.statistic == statistic) & (flagged.z * sign >= 0)].nunique()

    if family in _NO_OVERDISPERSION and (wide := groups_with("spread", 1)):
        findings.append(
            f"The {family} family is rejected: answers are overdispersed in {counted(wide, 'group')}. Use "
            "negative_binomial."
        )
    if heaped := groups_with("heaping"):
        findings.append(
            f"Answers show heaping on multiples of five in {counted(heaped, 'group')}. Try survey.heaping: true."
        )
    if correlated := groups_with("correlation"):
        findings.append(f"{correlated} groups are correlated with another beyond what the model explains.")
    for statistic, what, key in (
        ("degree_covariate", "Network size", "degree"),
        ("covariate", "Who knows whom", "group"),
    ):
        if groups_with(statistic):
            traits = listing(flagged.against[flagged.statistic == statistic].unique())
            findings.append(
                f"{what} depends on covariates that the model omits: {traits}. Add them to model.{key}_covariates."
            )
    if outliers := int(verdicts.n_outliers.sum()):
        findings.append(f"Poorly explained, even allowing for the number of answers: {counted(outliers, 'answer')}.")
    if odd_rows:
        findings.append(
            f"Implausible as a whole: the answers of {counted(odd_rows, 'respondent')}. Consider survey.exclude."
        )
    if checked < len(problem.survey.ids):
        findings.append(f"The groups were checked on an even sample of {checked:,} respondents.")
    return findings
