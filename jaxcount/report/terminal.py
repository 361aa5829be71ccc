"""Results as plain text."""

import re
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd
from rich.cells import cell_len

from jaxcount.errors import counted
from jaxcount.numerals import number
from jaxcount.report import wording

if TYPE_CHECKING:
    from jaxcount.analysis.checks import Checks
    from jaxcount.result import Fit
    from jaxcount.survey.survey import Survey

_WIDTH, _LONGEST_NAME = 110, 40


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def paragraphs(texts: Iterable[str | None], prefix: str = "") -> str:
    lines = (
        textwrap.fill(text, _WIDTH, initial_indent=prefix, subsequent_indent=" " * len(prefix))
        for text in texts
        if text
    )
    return "\n".join(lines)


def text_table(table: pd.DataFrame, left: int = 1) -> str:
    columns = []
    for index, (name, values) in enumerate(table.items()):
        cells = [
            str(name),
            *(number(x, 4) if isinstance(x, float) else str(x).replace("\n", " ") for x in values),
        ]
        cells = [cell if len(cell) <= _LONGEST_NAME else cell[: _LONGEST_NAME - 3] + "..." for cell in cells]
        gaps = [" " * (max(map(cell_len, cells)) - cell_len(cell)) for cell in cells]
        columns.append([cell + gap if index < left else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def sections(*parts: str) -> str:
    return printable("\n\n".join(part for part in parts if part))


def _extent(survey: "Survey") -> str:
    missing = counted(survey.answers.missing, "answer") if survey.answers.missing else "no answer"
    return f"{counted(len(survey.ids), 'respondent')}, {counted(len(survey.groups), 'group')}, {missing} missing"


def fit_summary(fit: "Fit") -> str:
    title = f"{fit.config.model.family}: {_extent(fit.survey)}"
    discord = fit.facts.get("discord")
    return sections(
        paragraphs([discord], "Warning: "),
        title,
        text_table(wording.size_table(fit.groups)),
        wording.marks_key(fit.groups),
        paragraphs([wording.degree_sentence(fit), wording.hold_out_sentence(fit)]),
        paragraphs(wording.leading_effects(fit.effects, 8), "- "),
        paragraphs(fit.notes[bool(discord) :], "Note: "),
        paragraphs([fit.facts["verdict"]]),
    )


def checks_summary(checks: "Checks", with_prior: bool = False) -> str:
    lines = [
        f"{row.group}: {row.verdict}." + (f" Next: {row.try_next}." if row.flagged else "")
        for row in checks.verdicts.itertuples()
    ]
    findings = list(checks.findings)
    if with_prior:
        clash = checks.prior.statistic[checks.prior.flagged].tolist()
        findings.append(
            f"The priors alone never give a table like this one ({', '.join(clash)}). Widen model.priors."
            if clash
            else "The priors alone can give a table like this one."
        )
    return sections(paragraphs(lines, "- "), paragraphs(findings))


def comparison_summary(table: pd.DataFrame) -> str:
    return sections(text_table(wording.comparison_table(table)), paragraphs(wording.comparison_notes(table)))


def experiment_summary(table: pd.DataFrame) -> str:
    settings = list(table.columns[1 : table.columns.get_loc("converged")])
    shown = [*settings, "converged", "ess_per_second", "elpd_diff", "elpd_diff_se", "rank"]
    return sections(text_table(table.filter(shown), len(settings)))


def scale_up_summary(groups: pd.DataFrame, notes: list[str], discord: str | None, survey: "Survey") -> str:
    return sections(
        paragraphs([discord], "Warning: "),
        _extent(survey),
        text_table(wording.size_table(groups), 2),
        wording.marks_key(groups),
        paragraphs(notes[bool(discord) :], "Note: "),
    )


def sensitivity_summary(table: pd.DataFrame) -> str:
    ranges = table.groupby("variant", sort=False).ratio.agg(lambda ratio: wording.span(ratio.min(), ratio.max()))
    return sections(text_table(ranges.rename("Hidden sizes, times those above").rename_axis("Variant").reset_index()))
