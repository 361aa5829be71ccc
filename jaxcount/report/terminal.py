"""Results as plain text."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich.cells import cell_len

from jaxcount.analysis.checks.advice import Advice, convergence_advice
from jaxcount.analysis.sizes.trust import hidden_rows, wanted_rows
from jaxcount.common.numerals import number
from jaxcount.errors import counted
from jaxcount.report import areas, changes, contacts, ranking, wording
from jaxcount.report.commands import command_for

if TYPE_CHECKING:
    from jaxcount.analysis.checks.checks import CheckResults
    from jaxcount.analysis.results import FitResults, StudyResults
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
    return f"{wording.who_was_asked(survey)}, {counted(len(survey.groups), 'group')}, {missing} missing"


def _advice(ranked: Iterable[Advice], run: Path | None, heading: str = "") -> str:
    """A command stays on one line, so that it can be pasted."""
    lines = []
    for advice in ranked:
        lines.append(paragraphs([f"{advice.finding} {advice.remedy}".strip()], "- "))
        if command := command_for(advice, run):
            lines.append(f"    {command}")
    return "\n".join(filter(None, [heading, *lines])) if lines else ""


def _where(fit: "FitResults") -> str:
    device = fit.facts["device"]
    return f"{counted(fit.chains, 'chain')} ran on {'the CPU' if device == 'cpu' else device}."


def _changes(fit: "FitResults") -> str:
    if fit.changes is None:
        return ""
    table = changes.change_table(fit, fit.groups.index[wanted_rows(fit.groups)])
    return f"{text_table(table, 3)}\n{paragraphs([changes.hold_out_sentence(fit)])}".strip()


def _pooled_areas(fit: "FitResults") -> list[str]:
    if not fit.config.estimates.pool or (table := areas.latest_domains(fit)) is None:
        return []
    hidden, by = fit.groups[hidden_rows(fit.groups)].itertuples(), fit.config.estimates.by
    return [f"{row.label}, by {by}: {areas.pooled_sentence(table[table.group == row.group])}" for row in hidden]


def fit_summary(fit: "FitResults") -> str:
    title = f"{fit.problem.name}: {_extent(fit.survey)}"
    discord = fit.facts.get("discord")
    return sections(
        paragraphs([discord], "Warning: "),
        title,
        text_table(wording.size_table(fit.groups, fit.problem.family.reported_by_group)),
        wording.marks_key(fit.groups),
        paragraphs([wording.degree_sentence(fit), wording.hold_out_sentence(fit), wording.scale_sentence(fit)]),
        _changes(fit),
        paragraphs(_pooled_areas(fit), "- "),
        paragraphs(wording.member_sentences(fit)),
        paragraphs([contacts.mixing_sentence(fit), contacts.heaping_sentence(fit)]),
        paragraphs(wording.leading_effects(fit, 8), "- "),
        paragraphs(fit.notes[bool(discord) :], "Note: "),
        paragraphs([f"{_where(fit)} {fit.facts['verdict']}"]),
        "" if fit.converged else _advice([convergence_advice(fit.problem, fit.facts)._replace(finding="")], fit.folder),
    )


def _prior_finding(checks: "CheckResults") -> str:
    if not (clash := checks.prior.statistic[checks.prior.flagged].tolist()):
        return "The priors alone can give a table like this one."
    finding = f"The priors alone never give a table like this one ({', '.join(clash)})."
    if not checks.has_own_priors:
        return finding
    return _advice([Advice("priors", finding, "Try the default priors.", {"model.priors": {}})], checks.folder)


def checks_summary(checks: "CheckResults", saved: bool = False) -> str:
    """Once the checks are `saved`, the prior check has been run, and there is no need to say how to save them."""
    ranked = [own._replace(command="") if saved and own.command == "check" else own for own in checks.ranked]
    flagged = checks.by_group[checks.by_group.flagged]
    return sections(
        _advice(
            (own for own in ranked if own.leads),
            checks.folder,
            "What could move a quoted number, most important first:",
        ),
        _advice((own for own in ranked if not own.leads), checks.folder, "Findings of less consequence:"),
        paragraphs([checks.overview]),
        paragraphs((f"{row.group}: {row.verdict}." for row in flagged.itertuples()), "- "),
        _prior_finding(checks) if saved else "",
    )


def _dic(table: pd.DataFrame) -> str:
    rows = ranking.dic_table(table)
    return f"{paragraphs([ranking.ABOUT_DIC])}\n\n{text_table(rows)}" if len(rows) else ""


def comparison_summary(table: pd.DataFrame) -> str:
    return sections(text_table(ranking.ranking_table(table)), paragraphs(ranking.ranking_notes(table)), _dic(table))


def study_summary(study: "StudyResults") -> str:
    advice = "" if study.converged else _advice([ranking.study_advice(study)], study.folder and study.folder / "full")
    effects = [] if study.best == "original" else wording.leading_effects(study.fits[study.effects_from], 8)
    return sections(
        paragraphs(ranking.choice_sentences(study)),
        paragraphs(effects, "- "),
        comparison_summary(study.comparison),
        advice,
    )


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
