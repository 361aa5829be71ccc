"""`report.html`: one file that opens offline, with no respondent-level data."""

import base64
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.scaleup import classical_sizes
from jaxcount.numerals import number
from jaxcount.report import wording
from jaxcount.report.methods import methods_paragraph

if TYPE_CHECKING:
    from jaxcount.result import Fit
    from jaxcount.study import Study

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxcount.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters["image"] = lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _drawn(wanted: dict[str, Callable[[], Any]]) -> dict[str, str]:
    from jaxcount.report.canvas import as_svg

    return {name: as_svg(draw()) for name, draw in wanted.items()}


def _fit_figures(fit: "Fit") -> dict[str, str]:
    groups = fit.groups
    relevant = {
        "sizes": groups.prevalence.notna().any(),
        "estimated_against_known": (groups.prevalence.notna() & groups.known_share.notna()).sum() > 1,
        "overdispersion": (groups.overdispersion != 1).any(),
        "degrees": True,
        "effects": fit.effects.in_model.any(),
        "correlation": "correlation" in fit.posterior["posterior"],
        "traces": True,
    }

    def draw(names: Iterable[str]) -> dict[str, str]:
        from jaxcount.report import figures

        return _drawn({name: partial(getattr(figures, name), fit) for name in names})

    # The checks spend their time in compiled code, so they can run while Matplotlib loads and draws.
    with ThreadPoolExecutor(1) as background:
        checking = background.submit(fit.check)
        drawn = draw(name for name, shown in relevant.items() if shown)
        checking.result()
    return drawn | draw(("rootograms", "check_intervals", "residual_correlation"))


def _robustness(fit: "Fit") -> pd.DataFrame | None:
    """The hidden groups by other estimators, and without their largest reporters."""
    groups = fit.groups
    hidden = groups.known_share.isna() & groups["size"].notna()
    # Format 1 took a bias range otherwise, so its sizes cannot be set beside new ones.
    if not hidden.any() or (fit.degrees is None and fit.config.estimates.bias):
        return None
    columns = {"Model": groups["size"], "Without its top 3 respondents": groups.size_without_top_respondents}
    columns |= {f"Scale-up {name}": sizes for name, sizes in classical_sizes(fit.survey, fit.config).items()}
    return pd.concat([groups.label.rename("Group"), pd.DataFrame(columns).map(number)], axis=1)[hidden]


def _pull_sentence(groups: pd.DataFrame) -> str:
    strongest = groups.loc[np.log(groups.scale_pull).abs().dropna().nlargest(3).index]
    parts = [f"{row.label} ({100 * (row.scale_pull - 1):+.0f}%)" for row in strongest.itertuples()]
    return (
        "The known groups that pull the scale most, with the change in every size if one is left out: "
        f"{', '.join(parts)}."
        if parts
        else ""
    )


def _context(fit: "Fit") -> dict[str, Any]:
    groups, checks = fit.groups, fit.check()
    hidden = groups[groups.known_share.isna()]
    leading = (
        hidden[hidden.kind.str.casefold() == "hidden"] if (hidden.kind.str.casefold() == "hidden").any() else hidden
    )
    verdicts = checks.verdicts.assign(group=groups.label)[checks.verdicts.flagged]
    domains = own = None
    if fit.domains is not None and len(hidden):
        own = fit.domains[fit.domains.group.isin(hidden.group)]
        domains = pd.concat(
            [
                own.domain.rename(fit.config.estimates.by),
                wording.size_table(own).drop(columns="Known", errors="ignore"),
            ],
            axis=1,
        )
    return {
        "fit": fit,
        "leading": wording.size_table(leading.head(12)).drop(columns=["Known", "Overdispersion"], errors="ignore")
        if len(leading)
        else None,
        "more": len(hidden) - len(leading.head(12)),
        "sizes": wording.size_table(groups),
        "degree": wording.degree_sentence(fit),
        "hold_out": wording.hold_out_sentence(fit),
        "pull": _pull_sentence(groups),
        "robustness": _robustness(fit),
        "domains": domains,
        "marks": wording.marks_key(groups, own),
        "degrees": wording.degrees_table(fit.degrees) if fit.degrees is not None and len(fit.degrees) > 1 else None,
        "notes": fit.notes[bool(fit.facts.get("discord")) :],
        "effects": wording.leading_effects(fit.effects, 12),
        "findings": checks.findings,
        "verdicts": verdicts[["group", "verdict", "try_next"]].set_axis(
            ["Group", "What the model misses", "What to try"], axis=1
        ),
        "methods": methods_paragraph(fit),
    }


def fit_page(
    fit: "Fit", study: dict[str, Any] | None = None, more: dict[str, str] | None = None
) -> tuple[str, dict[str, str]]:
    """The page, and its figures as SVG."""
    figures = _fit_figures(fit) | (more or {})
    return _templates.get_template("report.html").render(**_context(fit), figures=figures, study=study), figures


def _write(folder: Path, page: str, figures: dict[str, str]) -> None:
    (folder / "report.html").write_text(page, "utf-8")
    (folder / "figures").mkdir()
    for name, svg in figures.items():
        (folder / "figures" / f"{name}.svg").write_text(svg, "utf-8")


def write_fit_report(fit: "Fit", folder: Path) -> None:
    _write(folder, *fit_page(fit))


def write_study_report(study: "Study", folder: Path) -> None:
    """The best model's report, with the comparison in front."""
    from jaxcount.report import figures

    ranked = study.comparison.sort_values("rank").model
    rival = next(name for name in ranked if name != "original")
    original, other = study.fits["original"], study.fits[rival]
    wanted: dict[str, Callable[[], Any]] = {"comparison": lambda: figures.comparison(study)}
    if original.problem.family.has_dispersion:
        wanted["overdispersion_by_model"] = lambda: figures.overdispersion({"original": original, rival: other})
        wanted["overdispersion_change"] = lambda: figures.overdispersion_change(original, other)
    kept = study.terms[study.terms.kept & ~study.terms.model.isin(["original", "full"])]
    labels = kept.group.map(original.survey.groups.label).fillna("(network size)").rename("Effect on")
    terms = kept.groupby([labels, "model"], sort=False).term.agg(", ".join).unstack(fill_value="").reset_index()
    context = {
        "best": study.best,
        "rival": rival,
        "table": wording.comparison_table(study.comparison),
        "notes": wording.comparison_notes(study.comparison),
        "terms": terms,
    }
    _write(folder, *fit_page(study.fits[study.best], context, _drawn(wanted)))


def notebook_summary(fit: "Fit") -> str:
    sentences = [wording.degree_sentence(fit), wording.hold_out_sentence(fit), *wording.leading_effects(fit.effects, 5)]
    return _templates.get_template("notebook.html").render(
        fit=fit, sizes=wording.size_table(fit.groups), sentences=[wording.marks_key(fit.groups), *sentences]
    )
