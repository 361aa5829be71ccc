import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from tests.analysis.populations import HIDDEN, POPULATION, SHARES, answers, expected_ties, survey_of
from tests.helpers import with_answers_of


def in_areas(seed, areas=80, each=25, spread=0.35, drift=0.0):
    """With each area's true prevalences over the nation's. `drift` is in how it reports every group."""
    generator = np.random.default_rng(seed)
    truth = generator.lognormal(0, spread * (np.arange(16) >= 14), (areas, 16))
    truth /= truth.mean(0)
    area, reported = np.repeat(np.arange(areas), each), truth * generator.lognormal(0, drift, (areas, 16))
    return answers(generator, expected_ties(generator, len(area), 0.7) * reported[area], area=area), truth


def pooled(fitted, frame, design=None, **settings):
    survey = survey_of(frame.assign(weight=frame.get("weight", 1)), weight="weight", **design or {})
    return with_answers_of(fitted, survey, **{"by": "area", "pool": True, **settings})


def test_pooling_cuts_the_error_and_its_intervals_hold(fitted):
    tables = []
    for seed in range(3):
        frame, truth = in_areas(seed)
        table = pooled(fitted, frame).domains.assign(ratio_truth=truth.ravel(), truth=(truth * SHARES).ravel())
        tables.append(table[table.group.isin(HIDDEN)])
    table = pd.concat(tables)
    national = table.truth / table.ratio_truth
    direct, after = (
        (((table[name] - table.truth) / national) ** 2).mean() for name in ("direct_prevalence", "prevalence")
    )
    assert np.sqrt(after / direct) < 0.75
    margin = 3 * np.sqrt(0.95 * 0.05 / len(table))
    assert (
        abs(table.truth.between(table.prevalence_sampling_low, table.prevalence_sampling_high).mean() - 0.95) < margin
    )
    assert abs(table.ratio_truth.between(table.ratio_low, table.ratio_high).mean() - 0.95) < margin


@pytest.mark.parametrize("pool", [False, True])
def test_ratios_allow_for_local_misreporting(fitted, pool):
    frame, truth = in_areas(1, 30, 200, drift=0.4)
    table = pooled(fitted, frame, pool=pool).domains.assign(truth=truth.ravel())
    assert table.truth.between(table.ratio_low, table.ratio_high).mean() > 0.9
    assert table.truth.between(table.ratio_sampling_low, table.ratio_sampling_high).mean() < 0.7


def test_areas_add_up_and_the_unsurveyed_are_predicted(fitted):
    frame = in_areas(2, 12)[0]
    frame = frame[(frame.area != 0) | (frame.index < 3)]
    populations = dict(zip(range(13), POPULATION * np.arange(1, 14) / 91, strict=True))
    fit = pooled(fitted, frame, domains=populations)
    assert fit.domains.groupby("group", sort=False)["size"].sum().tolist() == pytest.approx(fit.groups["size"].tolist())
    own = fit.domains[fit.domains.group == "hidden_1"].set_index("domain")
    assert own.index[own.predicted].tolist() == own.index[own.direct_size.isna()].tolist() == ["0", "12"]
    assert own.n_answered[["0", "12"]].tolist() == [3, 0]
    assert own.prevalence["0"] == pytest.approx(own.prevalence["12"])  # three people's answers do not show
    assert (own.ratio_high / own.ratio_low)["12"] > (own.ratio_high / own.ratio_low).median()
    assert own.ratio.tolist() == pytest.approx((own.prevalence / fit.groups.prevalence[14]).tolist())
    assert fit.degrees.set_index("level").loc["0"].iloc[2:].isna().all()


def test_areas_without_populations_count_by_their_weights(fitted):
    frame = in_areas(3, 10)[0].assign(weight=lambda own: 1 + own.area)
    fit, plain = (pooled(fitted, frame, pool=pool) for pool in (True, False))
    prevalences = fit.domains.prevalence.to_numpy().reshape(10, 16)
    assert np.average(prevalences, 0, np.arange(1, 11)) == pytest.approx(fit.groups.prevalence.to_numpy())
    assert fit.domains["size"].isna().all()
    assert fit.domains.direct_prevalence.tolist() == pytest.approx(plain.domains.prevalence.fillna(0).tolist())


def test_repeating_each_respondent_within_a_cluster_adds_nothing(fitted):
    frame = in_areas(4, 30)[0].assign(psu=lambda own: own.index)
    once, thrice = (pooled(fitted, own, {"cluster": "psu"}).domains for own in (frame, pd.concat([frame] * 3)))
    widths = [np.log(own.prevalence_sampling_high / own.prevalence_sampling_low) for own in (once, thrice)]
    assert (widths[1] / widths[0]).median() == pytest.approx(1, abs=0.05)


def test_a_large_area_keeps_its_own_estimate(fitted):
    table = pooled(fitted, in_areas(5, 4, 2500, spread=1)[0]).domains.query("group == 'hidden_1'")
    assert table.prevalence.tolist() == pytest.approx(table.direct_prevalence.tolist(), rel=0.02)


@pytest.mark.slow
def test_a_hot_spot_is_hardly_drawn_in(fitted):
    generator, area, tables = np.random.default_rng(9), np.arange(750) // 25, []
    for _ in range(8):
        rates = expected_ties(generator, 750, 0.7)
        rates[area == 0, 15] *= 8
        tables.append(pooled(fitted, answers(generator, rates, area=area)).domains.query("group == 'hidden_2'"))
    hot, rest = (pd.concat(tables).query(f"domain {sign} '0'") for sign in ("==", "!="))
    assert hot.prevalence.mean() == pytest.approx(0.008, abs=3 * hot.prevalence.sem())
    assert rest.prevalence.std() < 0.5 * rest.direct_prevalence.std()


def test_a_lone_respondent_does_not_stand_for_an_area(fitted):
    frame = in_areas(10, 11, 40)[0][:401]
    populations = dict.fromkeys(range(11), POPULATION / 11)
    edited = frame.assign(hidden_2=frame.hidden_2 + 10 * (frame.area == 10))
    before, after = (pooled(fitted, own, domains=populations).groups["size"][15] for own in (frame, edited))
    assert after / before == pytest.approx(edited.hidden_2.sum() / frame.hidden_2.sum())


def test_a_group_that_nobody_reports_has_upper_limits(fitted):
    fit = pooled(fitted, in_areas(6, 10)[0].assign(hidden_2=0))
    own = fit.domains[fit.domains.group == "hidden_2"]
    assert own.prevalence.isna().all() and (own.prevalence_high > fit.groups.prevalence_high[15]).all()


@pytest.mark.parametrize("total", ["Total", "Grand total", "Total (all areas)", "Insgesamt", "Freedonia"])
def test_populations_may_come_from_a_table(fitted, tmp_path, total):
    frame, file = in_areas(7, 3, 60)[0], tmp_path / "areas.csv"
    file.write_text(
        f"Census of 2020\n\nArea;Population;Known 14\n0;2 000 000;30000\n1;3000000;\n\n2;5000000;\n{total};10000000;\n"
    )
    given = {0: {"population": 2e6, "known_sizes": {"known_14": 30000}}, 1: 3e6, 2: 5e6}
    pd.testing.assert_frame_equal(*(pooled(fitted, frame, domains=own).domains for own in (file, given)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": None}, "estimates.pool needs estimates.by"),
        ({"by": "id"}, "it takes two domains of 5"),
        ({"by": "town", "domains": {"Kigalli": 1e6, "Huye": 1e6}}, '"Kigali" has respondents but is not listed'),
    ],
)
def test_bad_pooling_is_refused(fitted, settings, message):
    frame = in_areas(8, 2, 50)[0].assign(id=np.arange(100), town=np.repeat(["Kigali", "Huye"], 50))
    with pytest.raises(jc.InputError, match=message):
        pooled(fitted, frame, **settings)
