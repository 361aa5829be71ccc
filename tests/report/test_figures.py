"""Figures are ordinary axes in data coordinates, which users can restyle."""

import io
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg

import jaxcount as jc
from jaxcount.report import figures
from jaxcount.report.figures import covariates
from jaxcount.report.figures.canvas import as_svg
from jaxcount.report.figures.checks import rootogram_bars
from jaxcount.report.figures.style import label
from tests.helpers import with_answers_of

RELEASED = Path(__file__).parent / "released"
SCORES = pd.DataFrame(
    {"model": ["a", "b"], "rank": [1, 2], "optimistic": False, "elpd_diff": [0, -20], "elpd_diff_se": [0, 4]}
)

pytestmark = pytest.mark.filterwarnings("error:constrained_layout")


@pytest.fixture(scope="module")
def fit():
    return jc.load(RELEASED / "families-1" / "correlated")


@pytest.fixture(scope="module")
def wordy(fit):
    labels = [f"{index} $x$ people who drive a lorry or a taxi for a living" for index in range(len(fit.groups))]
    return replace(fit, groups=fit.groups.assign(label=labels))


@pytest.fixture(scope="module")
def repeated(fitted):
    survey = jc.simulate(respondents=300, groups=16, waves=3, areas=12).survey
    fit = with_answers_of(fitted, survey, by="area", pool=True)
    return replace(
        fit, groups=fit.groups.assign(label=fit.groups.label + " $x$ who drive a lorry or a taxi for a living")
    )


@pytest.fixture
def draw(wordy, repeated, monkeypatch):
    points = np.linspace(18, 80, 9)
    curves = [
        covariates.Curve("age", name, points, np.outer([1, 0.8, 1.3], points / 40)) for name in wordy.groups.label
    ]
    monkeypatch.setattr(covariates, "curves_of", lambda _: curves * 2)
    arguments = {
        "areas": [repeated],
        "changes": [repeated],
        "comparison": [SCORES],
        "overdispersion_change": [wordy, wordy],
        "predictive_bars": [[1], np.array([0.2, 0.5, 0.3]), (0, 1)],
    }
    return lambda name: getattr(figures, name)(*arguments.get(name, [wordy]))


def assert_fits(figure):
    """Nothing is cut off, and no panel's text runs into another's."""
    FigureCanvasAgg(figure).draw()
    boxes = [own.get_tightbbox() for own in (*figure.axes, *figure.legends, *figure.texts)]
    page = figure.bbox.padded(1)
    assert all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)
    assert not any(one.padded(-1).overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("name", figures.__all__)
def test_every_figure_fits_the_report_and_can_be_restyled(draw, name):
    figure = draw(name)
    assert all(type(axes) is Axes and axes.axison and axes.get_subplotspec() for axes in figure.axes)
    figure.set_layout_engine("none")
    assert_fits(figure)

    figure = draw(name)
    figure.set_size_inches(11, 9)
    for axes in figure.axes:
        axes.set_title("Mine")
        axes.tick_params(labelsize=11)
    assert_fits(figure)
    assert {text.get_size() for text in figure.axes[0].get_yticklabels()} == {11}


@pytest.mark.parametrize("name", ["sizes", "rootograms", "correlation", "traces"])
def test_the_report_shows_the_text_that_users_see(draw, name):
    def texts(svg):
        return sorted(own.text for own in ElementTree.fromstring(svg).findall(".//{*}text"))

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw(name).savefig(saved := io.StringIO(), format="svg")
    shown = texts(as_svg(draw(name)))
    assert shown == texts(saved.getvalue())
    assert name == "traces" or any("$x$" in text for text in shown)


def test_rootograms_hang_in_roots_of_respondents(fit):
    figure = figures.rootograms(fit, count=30)
    assert len(figure.axes) == len(fit.groups)
    for axes in figure.axes:
        group = fit.groups.label.tolist().index(axes.get_title())
        starts, seen, expected = rootogram_bars(fit.check().tables, group)
        tops, _, ends = axes.patches[0].get_data()
        np.testing.assert_allclose(tops[::2] ** 2, expected)
        np.testing.assert_allclose((tops - ends)[::2] ** 2, seen)
        assert axes.patches[0].get_transform() == axes.transData
        axes.set_xticks(range(len(starts)))
        assert [int(text.get_text().rstrip("+")) for text in axes.get_xticklabels()] == starts.tolist()
    before = figure.axes[2].get_xlim()
    figure.axes[3].set_xlim(0, 2)
    assert figure.axes[2].get_xlim() == before


def test_rootograms_say_when_groups_are_left_out(fit):
    figure = figures.rootograms(fit, count=2)
    assert len(figure.axes) == 2 and "the 2 groups that fit worst, of 6" in figure.get_supxlabel()
    with pytest.raises(jc.InputError, match="1 or more"):
        figures.rootograms(fit, count=0)


def test_traces_hold_the_draws(fit):
    only = replace(fit, diagnostics=fit.diagnostics[fit.diagnostics.quantity == "sigma_degree"])
    trace, ranks = figures.traces(only).axes
    draws = fit.posterior["posterior"]["sigma_degree"].to_numpy()
    trace.set_yscale("log")
    for line, chain in zip(trace.lines, draws, strict=False):
        np.testing.assert_array_equal(line.get_ydata(), chain[line.get_xdata()])
    assert np.mean(ranks.lines[0].get_ydata()[:-1]) == pytest.approx(1)


def test_no_trace_gives_away_a_group_that_few_know(fit, monkeypatch):
    rows = fit.diagnostics.of.str.contains(fit.groups.group.iloc[0], na=False)
    only = replace(fit, diagnostics=fit.diagnostics[rows])
    assert figures.traces(only).axes
    monkeypatch.setattr(type(fit.survey), "known_by_enough", property(lambda _: np.arange(len(fit.groups)) > 0))
    assert not (figure := figures.traces(only)).axes and as_svg(figure)


def test_rows_are_ticks_and_sizes_are_data(fit):
    [axes] = figures.sizes(fit).axes
    names = [text.get_text() for text in axes.get_yticklabels()]
    [estimates] = [line for line in axes.lines if line.get_label() == "estimate"]
    np.testing.assert_allclose(estimates.get_xdata(), fit.groups.set_index("label")["size"][names])


def test_each_statistic_has_a_panel_and_all_share_their_rows(fit):
    panels = figures.check_intervals(fit).axes
    assert [axes.get_title() for axes in panels[:2]] == ["Share of 0s", "Share of 1s"]
    panels[1].set_ylim(2.5, -0.5)
    assert panels[0].get_ylim() == (2.5, -0.5)


def test_a_colour_bar_follows_its_heat_map(fit):
    axes, key = figures.correlation(fit).axes
    axes.images[0].set_clim(-2, 2)
    assert key.get_xlim() == (-2, 2)


def test_wrapping_never_parts_a_dollar_from_its_escape():
    assert label("aaa$b$", wrap=4) == "aaa\\$\nb\\$"
