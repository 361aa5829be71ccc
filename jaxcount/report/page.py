"""`report.html`: one file that opens offline, with no respondent-level data."""

import base64
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import pandas as pd
from markupsafe import Markup

from jaxcount.analysis.effects.contrasts import curved_numbers
from jaxcount.analysis.sizes.scaleup import classical_shares
from jaxcount.analysis.sizes.trust import hidden_rows, strongest_pulls, wanted_rows
from jaxcount.common.numerals import people
from jaxcount.errors import in_words
from jaxcount.report import changes, contacts, ranking, wording
from jaxcount.report.commands import advice_table
from jaxcount.report.first_page import first_page
from jaxcount.report.methods import methods_paragraph
from jaxcount.report.references import references

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxcount.analysis.results import FitResults, StudyResults

_NAMELESS = ("survey", "data", "answers", "responses")


def _with_code(text: str) -> Markup:
    """Messages mark settings with backticks."""
    pieces = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(own) if index % 2 else own for index, own in enumerate(pieces)
    )


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxcount.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters["image"] = lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
_templates.filters["with_code"] = _with_code


def _drawn(wanted: dict[str, Callable[[], "Figure"]]) -> dict[str, str]:
    from jaxcount.report.figures.canvas import as_svg

    return {name: as_svg(draw()) for name, draw in wanted.items()}


def _fit_figures(fit: "FitResults") -> dict[str, str]:
    groups, quotable = fit.groups, not fit.problem.picked
    shown = [True, *fit.survey.known_by_enough]
    relevant = {
        "sizes": groups.prevalence.notna().any(),
        "estimated_against_known": (groups.prevalence.notna() & groups.known_share.notna()).sum() > 1,
        "changes": fit.changes is not None,
        "areas": fit.config.estimates.pool and fit.domains is not None and fit.domains.ratio.notna().any(),
        "overdispersion": fit.problem.spec.is_overdispersed,
        "degrees": True,
        "effects": quotable and fit.contrasts.contrast[fit.contrasts.in_model].notna().any(),
        "curves": quotable and any(shown[row] for rows in curved_numbers(fit.problem.design).values() for row in rows),
        "group_map": "correlation" in fit.posterior["posterior"] and fit.survey.known_by_enough.sum() > 2,
        "correlation": "correlation" in fit.posterior["posterior"],
        "traces": True,
    }

    def draw(names: Iterable[str]) -> dict[str, str]:
        from jaxcount.report import figures

        return _drawn({name: partial(getattr(figures, name), fit) for name in names})

    # The checks spend their time in compiled code, so they can run while Matplotlib loads and draws.
    with ThreadPoolExecutor(1) as background:
        checking = background.submit(lambda: fit.check_results)
        drawn = draw(name for name, wanted in relevant.items() if wanted)
        checking.result()
    return drawn | draw(("rootograms", "check_intervals", "residual_correlation"))


def _robustness(fit: "FitResults") -> pd.DataFrame | None:
    """The hidden groups by other estimators, and without their largest reporters."""
    groups = fit.groups
    hidden = hidden_rows(groups) & groups["size"].notna()
    # Format 1 took a bias range otherwise, so its sizes cannot be set beside new ones.
    if not hidden.any() or (fit.is_format_1 and fit.config.estimates.bias):
        return None
    shares = classical_shares(fit.survey, fit.config)
    columns = {
        "As quoted": groups["size"],
        "Without the three who report most": groups.size_without_top_respondents,
        "Plain scale-up": shares["mle"] * fit.survey.population,
        "Mean of each respondent's scale-up": shares["pimle"] * fit.survey.population,
    }
    return pd.concat([groups.label.rename("Group"), pd.DataFrame(columns).map(people)], axis=1)[hidden]


def _pull_sentence(fit: "FitResults") -> str:
    parts = [f"{row.label} ({row.scale_pull - 1:+z.0%})" for row in strongest_pulls(fit.groups, 3).itertuples()]
    start = "The known groups that pull the scale most, with the change in every size if one is left out"
    return f"{start}: {in_words(parts)}.{fit.problem.pull_caveat}" if parts else ""


def _domain_tables(fit: "FitResults") -> dict[str, object] | None:
    if fit.domains is None:
        return None
    wanted = fit.groups[wanted_rows(fit.groups)]
    rows, tables = fit.domains[fit.domains.group.isin(wanted.group)], {}
    columns = {"domain": fit.config.estimates.by, "wave": fit.config.survey.wave}
    by = in_words(filter(None, columns.values()))
    rows = rows.assign(label=rows[[key for key, name in columns.items() if name]].agg(", ".join, axis=1))
    for group, label in zip(wanted.group, wanted.label, strict=True):
        table = wording.size_table(rows[rows.group == group]).drop(columns="Known", errors="ignore")
        tables[group] = label, table.rename(columns={"Group": by})
    return {"by": by, "tables": tables.values(), "marks": wording.marks_key(rows)}


def _naming(fit: "FitResults", run: Path | None, is_study: bool) -> dict[str, str]:
    """What tells this report from another."""
    file, family = Path(fit.config.survey.file or ""), fit.problem.family.name.replace("_", " ")
    survey = file.parent.name if file.stem.casefold() in _NAMELESS else file.stem
    model = f"{family} model"
    if is_study:
        model = f"study of six {family} models"
    elif sources := fit.problem.design.sources_for(None, *range(len(fit.groups))):
        model += f" with {in_words(sources)}"
    if fit.problem.mixing is not None:
        model += ", with mixing by age and sex"
    parts, date = [fit.config.output.title or survey or f"A survey of {len(fit.survey.ids):,}", model], ""
    if run is not None:
        parts.append(run.resolve().name)
    if "sampled_at" in fit.facts:
        when = datetime.fromisoformat(fit.facts["sampled_at"])
        parts, date = [*parts, f"{when:%Y-%m-%d %H:%M} UTC"], f"{when.day} {when:%B %Y}"
    return {"title": " · ".join(parts), "survey": survey, "model": model, "date": date}


def _context(fit: "FitResults", run: Path | None, study: "StudyResults | None") -> dict[str, object]:
    groups, checks = fit.groups, fit.check_results
    verdicts = checks.by_group.assign(group=groups.label)[checks.by_group.flagged]
    advice, methods = advice_table(checks.ranked, run), methods_paragraph(fit, study)
    if study is not None and run is not None and not study.converged:
        again = advice_table([ranking.study_advice(study)], run.with_name("full"))
        advice = pd.concat([again, advice[advice.kind != "converged"]])
    return {
        "fit": fit,
        "first": first_page(fit),
        "sizes": wording.size_table(groups, fit.problem.family.reported_by_group),
        "marks": wording.marks_key(groups),
        "trust": [
            wording.hold_out_sentence(fit),
            changes.hold_out_sentence(fit),
            wording.scale_sentence(fit),
            _pull_sentence(fit),
        ],
        "changes": None if fit.changes is None else changes.change_table(fit, groups.index),
        "robustness": _robustness(fit),
        "domains": _domain_tables(fit),
        "degree": wording.degree_sentence(fit),
        "degrees": wording.degrees_table(fit.degrees) if fit.degrees is not None and len(fit.degrees) > 1 else None,
        "segregation": contacts.segregation_table(fit),
        "mixing": contacts.mixing_sentence(fit),
        "makeup": contacts.makeup_table(fit),
        "heaping": contacts.heaping_sentence(fit),
        "effects": wording.effects_in_words(fit),
        "overview": checks.overview,
        "leading": list(advice[advice.leads].itertuples()),
        "lesser": list(advice[~advice.leads].itertuples()),
        "verdicts": verdicts[["group", "verdict"]].set_axis(["Group", "What the model misses"], axis=1),
        "methods": methods,
        "references": references(methods),
    }


def fit_page(fit: "FitResults", run: Path | None) -> tuple[str, dict[str, str]]:
    """The page, and its figures as SVG. `run` is the folder that its commands name."""
    figures = _fit_figures(fit)
    context = _context(fit, run, None) | _naming(fit, run, False)
    return _templates.get_template("report.html").render(**context, figures=figures), figures


def _write(folder: Path, page: str, figures: dict[str, str]) -> None:
    (folder / "report.html").write_text(page, "utf-8")
    (folder / "figures").mkdir()
    for name, svg in figures.items():
        (folder / "figures" / f"{name}.svg").write_text(svg, "utf-8")


def write_fit_report(fit: "FitResults", draft: Path, run: Path) -> None:
    _write(draft, *fit_page(fit, run))


def _picked_terms(study: "StudyResults") -> pd.DataFrame:
    picked = [name for name, fit in study.fits.items() if fit.problem.picked]
    kept = study.terms[study.terms.kept & study.terms.model.isin(picked)]
    labels = study.fits["original"].survey.groups.label
    table = kept.groupby(["group", "model"]).term.agg(", ".join).unstack()
    table = table.reindex([name for name in ["", *labels.index] if name in table.index], columns=picked).fillna("none")
    return table.set_axis(
        pd.Index([labels.get(name, "(network size)") for name in table.index], name="Effect on")
    ).reset_index()


def write_study_report(study: "StudyResults", draft: Path, folder: Path) -> None:
    """The report of a model that picks nothing, with the comparison in it."""
    from jaxcount.report import figures

    reported = "original" if study.best == "original" else study.effects_from
    fit, original, other = (study.fits[name] for name in (reported, "original", study.effects_from))
    wanted: dict[str, Callable[[], "Figure"]] = {"comparison": lambda: figures.comparison(study)}
    if original.problem.spec.is_overdispersed:
        wanted["overdispersion_by_model"] = lambda: figures.overdispersion(
            {"original": original, study.effects_from: other}
        )
        wanted["overdispersion_change"] = lambda: figures.overdispersion_change(original, other)
    about = {
        "reported": reported,
        "other": study.effects_from,
        "converged": study.converged,
        "plain": ranking.plain_finding(study),
        "choice": ranking.choice_sentences(study),
        "table": ranking.ranking_table(study.comparison),
        "notes": ranking.ranking_notes(study.comparison),
        "models": ranking.MODELS,
        "dic": ranking.dic_table(study.comparison),
        "about_dic": ranking.ABOUT_DIC,
        "terms": _picked_terms(study),
    }
    drawn = _fit_figures(fit) | _drawn(wanted)
    context = _context(fit, folder / reported, study) | _naming(fit, folder, True)
    _write(draft, _templates.get_template("report.html").render(**context, figures=drawn, study=about), drawn)


def notebook_summary(fit: "FitResults") -> str:
    sentences = [wording.marks_key(fit.groups), wording.degree_sentence(fit), wording.hold_out_sentence(fit)]
    return _templates.get_template("notebook.html").render(
        fit=fit,
        sizes=wording.size_table(fit.groups, fit.problem.family.reported_by_group),
        changes=None if fit.changes is None else changes.change_table(fit, fit.groups.index[hidden_rows(fit.groups)]),
        sentences=[*sentences, *wording.leading_effects(fit, 5)],
    )
