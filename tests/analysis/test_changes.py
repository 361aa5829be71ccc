import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.analysis.effects.withholding import withheld_columns
from jaxcount.analysis.sizes.ratios import sampling_limits
from jaxcount.config.schema import ModelConfig
from jaxcount.report.page import fit_page
from jaxcount.survey.design_matrix import build_design
from tests.analysis.populations import HIDDEN, KNOWN, POPULATION, SIZES, answers, expected_ties, survey_of
from tests.helpers import page_text, with_answers_of

GROWTH = np.array([*[1] * 14, 2, 1])


def two_waves(seed, people=400, drift=0.07, panel=False):
    """hidden_1 doubles, and networks grow by a fifth."""
    generator = np.random.default_rng(seed)
    steady, rates = generator.lognormal(0, 0.8, 16), expected_ties(generator, people)
    later = (rates if panel else expected_ties(generator, people)) * GROWTH * 1.2 * generator.lognormal(0, drift, 16)
    first = answers(generator, rates * steady, year=2020, id=np.arange(people))
    return pd.concat([first, answers(generator, later * steady, year=2024, id=first.id + people * (not panel))])


def changes(fitted, frame, groups=SIZES, **settings):
    return with_answers_of(fitted, survey_of(frame, groups, wave="year", id="id", **settings))


def test_symmetric_limits_give_fiellers_interval():
    (x, dx), (y, dy), r = (3.0, 0.8), (2.0, 0.5), 0.4
    roots = np.sort(np.roots([y**2 - dy**2, -2 * (x * y - r * dx * dy), x**2 - dx**2]))
    found = sampling_limits(np.array([x, x - dx, x + dx]), np.array([y, y - dy, y + dy]), r)
    assert found == pytest.approx([1.5, *roots])


@pytest.mark.parametrize(("drift", "panel", "widest"), [(0.07, False, 2.5), (0.3, False, 6), (0.07, True, 2)])
@pytest.mark.slow
def test_intervals_hold_the_true_change(fitted, drift, panel, widest):
    table = pd.concat(changes(fitted, two_waves(seed, 400, drift, panel)).changes for seed in range(12))
    truth = np.tile([*GROWTH, 1.2], 12)
    held = ((table.ratio_low < truth) & (truth < table.ratio_high)).mean()
    assert abs(held - 0.95) < 3 * np.sqrt(0.95 * 0.05 / len(table))
    assert (table.ratio_high / table.ratio_low).median() < widest


def test_asking_the_same_people_or_clusters_narrows_the_interval(fitted):
    frame = two_waves(1, panel=True)
    apart = frame.assign(id=np.arange(800))

    def width(own, **settings):
        table = changes(fitted, own, **settings).changes
        return np.log(table.sampling_high / table.sampling_low)

    # The lasting part of an answer's variance is at least two thirds.
    assert (width(frame) / width(apart)).median() < 0.65
    assert (width(apart.assign(psu=frame.id.to_numpy() // 5), cluster="psu") / width(apart)).median() < 0.7
    assert (width(apart.assign(id=np.append(np.arange(400), np.arange(400)[::-1]))) / width(apart)).median() == (
        pytest.approx(1, abs=0.05)
    )


def test_the_ratios_are_those_of_the_sums(fitted):
    frame = two_waves(2)
    fit, means = changes(fitted, frame), frame.groupby("year").mean()
    degree = means[KNOWN].sum(axis=1)
    ratios = fit.changes.set_index("group").ratio
    assert ratios["degree"] == pytest.approx(degree[2024] / degree[2020])
    assert ratios["hidden_1"] == pytest.approx(means.hidden_1[2024] / means.hidden_1[2020] / ratios["degree"])
    assert fit.changes[["from", "to"]].drop_duplicates().to_numpy().tolist() == [["2020", "2024"]]
    alone = jc.scaleup(survey_of(frame[frame.year == 2024])).groups.query("estimator == 'mle'")
    assert fit.groups["size"].to_numpy() == pytest.approx(alone["size"].to_numpy(), rel=1e-5)
    assert fit.degrees.level.tolist() == ["all", "2020", "2024"]


def test_known_sizes_populations_and_questions_may_differ_by_wave(fitted):
    """The second wave is the first again, but for what is known to have changed. So nothing else has."""
    first = two_waves(3).query("year == 2020")
    second = first.assign(year=2024, id=first.id + 1000, known_14=first.known_14 * 3, known_13=np.nan)
    sizes = pd.Series(SIZES)
    later = (sizes * 1.1).mask(sizes.index == "known_14", sizes * 3.3).drop("known_13")
    table = pd.concat({2020: sizes, 2024: later}, names=["year", "group"]).rename("known_size").reset_index()
    table["group"] = table.group.where(table.year == 2020, table.group.str.title())
    fit = changes(fitted, pd.concat([first, second]), table, population={2020: POPULATION, 2024: 1.1 * POPULATION})
    found = fit.changes.set_index("group")
    assert found.ratio[["degree", "hidden_1", "known_1", "known_14"]].tolist() == pytest.approx([1, 1.1, 1.1, 3.3])
    assert found.prevalence_ratio["hidden_1"] == pytest.approx(1)
    assert np.isnan(found.ratio["known_13"])
    by_wave = fit.domains.pivot(index="group", columns="wave", values="size")
    assert (by_wave["2024"] / by_wave["2020"])[HIDDEN].tolist() == pytest.approx([1.1, 1.1])
    assert fit.groups.set_index("group").wave[["known_13", "hidden_1"]].tolist() == ["2020", "2024"]


def test_a_known_size_touches_neither_its_own_ratio_nor_its_interval(fitted):
    frame, table = two_waves(4), pd.Series(SIZES).rename_axis("group").rename("known_size").reset_index()
    wrong = pd.concat([table, pd.DataFrame({"group": ["known_3"], "known_size": 9000, "year": 2024})])
    right, other = (changes(fitted, frame, own).changes.iloc[2] for own in (table, wrong.reset_index(drop=True)))
    assert other.known_ratio < 0.7
    assert other.ratio == pytest.approx(right.ratio)
    assert other.ratio_high == pytest.approx(right.ratio_high, rel=1e-3)


def test_a_group_that_one_wave_never_reports_has_one_limit(fitted):
    frame = two_waves(5)
    fit = changes(
        fitted,
        frame.assign(hidden_1=frame.hidden_1 * (frame.year == 2024), hidden_2=frame.hidden_2 * (frame.year == 2020)),
    )
    new, gone = fit.changes.set_index("group").loc[HIDDEN].itertuples()
    assert np.isnan([new.ratio, new.ratio_high, gone.ratio]).all()
    assert new.ratio_low > 5 and gone.ratio_low == 0 and 0 < gone.ratio_high < 1


def test_a_known_group_that_is_seldom_reported_may_have_no_report_in_one_wave(fitted):
    frame = two_waves(15)
    frame["known_1"] = (frame.id < 4) * 1
    table = changes(fitted, frame, zeros=None).changes
    assert table.ratio_low[0] == 0 and table.ratio_high[0] > 1
    assert table.ratio_low[14] < 2 < table.ratio_high[14]


def test_a_group_that_a_wave_left_out_is_compared_across_it(fitted):
    frame = two_waves(11)
    between = frame[frame.year == 2020].assign(year=2022, id=lambda own: own.id + 5000, hidden_1=np.nan)
    direct, across = (
        changes(fitted, own).changes.query("group == 'hidden_1'") for own in (frame, pd.concat([frame, between]))
    )
    assert across.ratio.isna().tolist() == [True, False]
    assert across.iloc[1][["from", "to", "ratio"]].tolist() == direct.iloc[0][["from", "to", "ratio"]].tolist()


def test_no_change_is_given_across_waves_that_share_no_region(fitted):
    frame = two_waves(11).assign(region=lambda own: np.where(own.year == 2020, "north", "south"))
    between = frame.assign(year=2022, hidden_1=np.nan)
    found = with_answers_of(fitted, survey_of(pd.concat([frame, between]), wave="year"), by="region").changes
    assert found.ratio[found.group == "hidden_1"].isna().all()
    assert found.ratio[found.group == "hidden_2"].notna().all()


def test_a_region_that_is_added_is_not_a_change(fitted):
    city = two_waves(12).assign(region="city")
    rural = city[city.year == 2024].assign(region="rural", id=lambda own: own.id + 5000, hidden_1=0)
    both = with_answers_of(fitted, survey_of(pd.concat([city, rural]), wave="year"), by="region")
    assert both.changes.ratio.tolist() == pytest.approx(changes(fitted, city).changes.ratio.tolist(), rel=1e-5)
    assert "leave out rural" in " ".join(both.notes)
    with pytest.raises(jc.InputError, match="no region in common"):
        with_answers_of(fitted, survey_of(city.assign(region=city.year), wave="year"), by="region")


def test_three_people_asked_twice_are_not_five():
    frame = two_waves(13, 60, panel=True)
    frame = frame.assign(
        gender=np.select([frame.id < 3, frame.id < 30], ["other", "male"], "female"), hidden_2=(frame.id < 3) * 4
    )
    survey = survey_of(frame, wave="year", id="id")
    design = build_design(survey, ModelConfig(degree_covariates=["gender"]))
    assert not survey.known_by_enough[15] and survey.known_by_enough[14]
    assert ["other" in name for name in design.names] == withheld_columns(design).tolist() == [False, True]


def test_the_classical_estimators_are_of_the_last_wave():
    frame = two_waves(14)
    frame["hidden_2"] = frame.hidden_2.where(frame.year == 2020)
    waves = jc.scaleup(survey_of(frame, wave="year")).groups.query("group != 'hidden_2'")
    last = jc.scaleup(survey_of(frame[frame.year == 2024], {name: SIZES[name] for name in list(SIZES)[:-1]})).groups
    assert waves[["size", "size_low"]].to_numpy() == pytest.approx(last[["size", "size_low"]].to_numpy())


def test_with_few_known_groups_only_sampling_error_is_given(fitted):
    fit = changes(fitted, two_waves(6), dict.fromkeys(SIZES) | {name: SIZES[name] for name in KNOWN[-3:]})
    assert fit.changes.ratio_low.isna().all() and fit.changes.sampling_low.notna().all()
    assert "sampling intervals alone" in " ".join(fit.notes) and "rose" not in repr(fit)


@pytest.mark.parametrize(
    ("names", "order", "guessed"),
    [
        (["10", "9"], ["9", "10"], False),
        (["Wave 10", "Wave 2"], ["Wave 2", "Wave 10"], False),
        (["After", "Before"], ["Before", "After"], False),
        (["endline", "midline"], ["midline", "endline"], False),
        (["Autumn 2021", "Spring 2020"], ["Spring 2020", "Autumn 2021"], False),
        (["2020-11", "2020-03"], ["2020-03", "2020-11"], False),
        (["follow-up", "post"], ["post", "follow-up"], False),
        (["2020 Nov 3", "2020 Oct 15"], ["2020 Oct 15", "2020 Nov 3"], False),
        (["99", "00"], ["99", "00"], True),
        (["follow-up", "endline"], ["follow-up", "endline"], True),
        (["wet", "dry"], ["wet", "dry"], True),
    ],
)
def test_waves_are_put_in_order_of_time(names, order, guessed):
    frame = two_waves(7, 30).assign(year=np.repeat(names, 30))
    survey = survey_of(frame, wave="year")
    assert (list(survey.waves.names), "wave_order" in " ".join(survey.notes)) == (order, guessed)
    assert list(survey_of(frame, wave="year", wave_order=order[::-1]).waves.names) == order[::-1]


def test_a_question_that_a_wave_left_out_is_not_a_fall_to_zero():
    frame = two_waves(8)
    blank, zero = (frame.assign(hidden_1=frame.hidden_1.where(frame.year == 2020, fill)) for fill in (np.nan, 0))
    for own, settings in ((blank, {"blank": "zero"}), (zero, {"zeros": "not_asked"})):
        assert survey_of(own, wave="year", **settings).answers.answered[:, 14].sum() == 400
    with pytest.raises(jc.InputError, match='in wave "2024" every answer is 0 for hidden_1'):
        survey_of(zero, wave="year", zeros=None)


def test_a_row_for_each_answer_reads_the_same():
    frame = two_waves(9, 30, panel=True)
    long = frame.melt(["id", "year"], var_name="group", value_name="answer")
    wide, other = survey_of(frame, wave="year", id="id"), survey_of(long, wave="year", id="id", long={})
    assert (wide.fingerprint(), list(wide.row_names)) == (other.fingerprint(), list(other.row_names))


@pytest.mark.parametrize(
    ("edit", "settings", "message"),
    [
        (lambda frame: frame.assign(id=frame.id // 2), {}, 'id "0" is repeated from row 1. Both are of wave "2020"'),
        (lambda frame: frame.assign(year=frame.year.where(frame.id != 3)), {}, "row 4.*the wave is blank"),
        (lambda frame: frame.assign(year=2020), {}, "every row is of wave"),
        (lambda frame: frame.assign(year=frame.year.where(frame.id != 3, 2042)), {}, '"2042" has fewer than 5'),
        (lambda frame: frame, {"population": {2020: 1e7}}, 'no number for wave "2024"'),
        (
            lambda frame: frame.assign(**{name: frame[name].where(frame.year == 2020) for name in KNOWN}),
            {},
            'wave "2024" has no scaling group',
        ),
        (
            lambda frame: frame.assign(
                **{name: frame[name].where((frame.year == 2020) == (k % 2)) for k, name in enumerate(KNOWN)}
            ),
            {},
            "no group that sets the scale in common",
        ),
    ],
)
def test_bad_waves_are_refused(fitted, edit, settings, message):
    with pytest.raises(jc.InputError, match=message):
        changes(fitted, edit(two_waves(10, 60)), **settings)


@pytest.mark.slow
def test_a_panel_with_areas_and_members_from_simulation_to_report(command, tmp_path):
    settings = {"waves": 2, "panel": True, "change": 3, "areas": 10, "members": 100, "transmission_rate": 0.5}
    made = jc.simulate(respondents=300, groups=16, seed=3, recruited=True, missing=0.05, **settings)
    made.save(tmp_path / "made")
    assert command("fit", tmp_path / "made" / "config.yaml", "--out", tmp_path / "run")[0] == 0
    (tmp_path / "made").rename(tmp_path / "moved")
    fit = jc.load(tmp_path / "run")
    again = fit.rescale()
    for name in ("changes", "waves", "domains", "bias"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(fit, name), check_dtype=False, rtol=1e-4)
    assert made.changes.ratio.between(fit.changes.ratio_low, fit.changes.ratio_high).mean() > 0.8
    assert made.groups["size"].between(fit.groups.size_low, fit.groups.size_high).mean() > 0.8
    totals = fit.domains.groupby(["wave", "group"], sort=False)["size"].sum()
    assert totals.to_numpy() == pytest.approx(fit.waves["size"].to_numpy(), rel=1e-6)
    first_page = page_text(tmp_path / "run" / "report.html").partition("The rest of this report")[0]
    assert all(words in first_page for words in ("Has it changed?", "rose", "By area", "100 of its members"))
    assert {"changes", "areas"} <= set(fit_page(fit, None)[1])
    assert fit.respondents.groupby("wave").id.nunique().tolist() == [300, 300]


@pytest.mark.slow
def test_random_halves_of_rwanda_show_no_change(shared):
    frame = pd.read_csv(shared / "data" / "rwanda2011" / "survey.csv")
    design = {"weight": "weight", "stratum": "region", "cluster": "cluster", "population": 10718378, "wave": "half"}
    halves = [np.random.default_rng(seed).permutation(frame.cluster.max() + 1)[frame.cluster] % 2 for seed in range(8)]
    groups = shared / "data" / "rwanda2011" / "groups.csv"
    surveys = [jc.Survey.from_frame(frame.assign(half=half), groups, **design) for half in halves]
    table = pd.concat(fit.changes for fit in jc.fit_many(surveys, draws=20, warmup=20))
    assert table.ratio_low.notna().all()
    assert ((table.ratio_low > 1) | (table.ratio_high < 1)).mean() < 0.05 + 2 * np.sqrt(0.05 * 0.95 / len(table))
