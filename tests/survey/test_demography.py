import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from jaxcount.workflows.sources import problem_for

COUNTS = {"everyone": [4000, 3000, 2000, 4100, 2900, 1500], "anna": [50, 30, 5, 0, 0, 0], "ben": [0, 0, 0, 10, 40, 60]}
ROWS = pd.MultiIndex.from_product([COUNTS, ["female", "male"], ["0-19", "20-49", "50+"]], names=["group", "sex", "age"])
PROFILES = pd.DataFrame({"count": np.ravel([*COUNTS.values()])}, ROWS).reset_index()


@pytest.fixture
def problem(tmp_path):
    def read(profiles=PROFILES, groups=("anna", "ben", "hidden"), text=lambda text: text, settings={}, **columns):  # noqa: B006
        frame = pd.DataFrame(np.random.default_rng(0).poisson(2, (40, 3)), columns=["anna", "ben", "hidden"])
        frame = frame.assign(**{"age": np.arange(40) % 20 * 3 + 18, "sex": ["F", "Man"] * 20, **columns})
        (tmp_path / "profiles.csv").write_text(text(profiles.to_csv(index=False)), "utf-8")
        survey = jc.Survey.from_frame(frame, groups, **{"population": 1_750_000, **settings})
        return problem_for(survey, {"mixing": tmp_path / "profiles.csv"})

    return read


def test_a_profile_gives_a_known_size_unless_there_is_one(problem):
    found = problem(groups={"anna": None, "ben": 9000, "hidden": None})
    np.testing.assert_allclose(found.survey.groups.known_size, [8500, 9000, np.nan])
    assert found.mixing.ages == (9.5, 34.5, 64.5) and found.mixing.profiled == (True, True, False)
    assert found.traits[:2].tolist() == [[18, 0], [21, 1]]


ENDS = PROFILES.assign(age_low=[0, 20, 50] * 6, age_high=pd.array([19, 49, None] * 6)).drop(columns="age")
TOTALS = PROFILES.groupby(["group", "sex"], as_index=False)["count"].sum().assign(age="Total")


@pytest.mark.parametrize(
    "changes",
    [
        {"profiles": ENDS},
        {"profiles": ENDS.fillna(999)},
        {"profiles": PROFILES.replace({"0-19": "Aged 19 years and under"})},
        {"text": lambda text: text + "\nSource: the census office,,,\n"},
        {"profiles": ENDS.astype({"age_low": float, "age_high": float})},
        {"text": lambda text: text + "Total,,,17695\n"},
        {"profiles": PROFILES[PROFILES["count"] > 0][::-1]},
        {"profiles": pd.concat([PROFILES, TOTALS, PROFILES[6:12].assign(group="not asked about")])},
        {
            "profiles": PROFILES.replace(
                {"female": "Women", "male": "M", "0-19": "Under 20 years", "50+": "50 and over"}
            )
        },
        {"profiles": PROFILES.assign(count=PROFILES["count"].map("{:,}".format))},
        {"text": lambda text: "Census\n\n" + text.upper().replace(",", ";") + ";;;\n"},
    ],
)
def test_profiles_as_people_save_them_read_alike(problem, changes):
    assert problem(**changes).mixing == problem().mixing


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"profiles": PROFILES[6:]}, 'no group "everyone"'),
        ({"profiles": PROFILES[1:]}, "needs a count for each sex at every age"),
        ({"profiles": PROFILES.replace({"anna": "x", "ben": "y"})}, r"none of its groups \(x, y\)"),
        ({"profiles": pd.concat([PROFILES, PROFILES[6:7]])}, 'row 20, group "anna": this sex and age is listed twice'),
        ({"profiles": PROFILES.replace({50: 5000})}, 'row 8, group "anna": this is more than "everyone"'),
        ({"profiles": PROFILES.replace({50: -1})}, "row 8.*a number of people"),
        ({"profiles": PROFILES.replace({"0-19": "0-20"})}, "0-20 and 20-49 overlap"),
        ({"profiles": PROFILES.replace({"0-19": "0", "20-49": "20"})}, "leave out age 1"),
        ({"profiles": PROFILES.replace({"0-19": "young"})}, '"young" is not an age'),
        ({"profiles": PROFILES.query("sex == 'male'")}, "should have two sexes"),
        ({"profiles": PROFILES.drop(columns="count")}, 'no column "count"'),
        ({"sex": [1, 2] * 20}, r"survey.covariates.sex.recode: \{1: ..., 2: ...\}"),
        ({"age": np.arange(40) % 14 + 1}, "runs from 1 to 14"),
        ({"profiles": PROFILES.replace({"0-19": "15-19"})}, "start at age 15 and hold 17,500"),
        ({"profiles": pd.concat([PROFILES[:12], TOTALS.query("group == 'ben'")])}, 'group "ben": it has only totals'),
        (
            {"profiles": PROFILES.assign(count=[*COUNTS["everyone"], 50, 45, 5, 0, 0, 0, 0, 0, 0, 10, 30, 60])},
            "as shares",
        ),
        ({"profiles": PROFILES.astype(str).replace({"5": "<5"})}, "row 10.*write a guess"),
        ({"age": [1, 2, 3, 4] * 10}, "should be in years"),
        ({"age": [1970, 1980] * 20}, "1970, which is not an age"),
        ({"age": ["young", "old"] * 20}, "which is not an age"),
    ],
)
def test_a_slip_is_named(problem, changes, message):
    with pytest.raises(jc.InputError, match=message):
        problem(**changes)


def test_bands_codes_and_gaps_among_the_respondents(problem):
    recoded = {"covariates": {"sex": {"recode": {1: "male", 2: "female", 3: "other"}}}}
    found = problem(age=["18-24", "25-34", "65+", None] * 10, sex=[3, *[2, 1, 2] * 13], settings=recoded)
    assert found.traits[:4].tolist() == [[21, 0.5], [29.5, 0], [70, 1], [29.5, 0]]
    assert "median age for 10 respondents" in found.design.notes[1] and "for 1 respondent with" in found.design.notes[2]


def test_a_misspelt_group_is_pointed_out(problem):
    found = problem(PROFILES.replace({"ben": "benn"}))
    assert found.design.notes[0] == "The profiles of benn are not used, since no group has such a name."


def test_sizes_that_do_not_match_the_profiles_are_pointed_out(problem):
    assert not problem(settings={"population": 17_500}).design.notes
    scaled, far = problem(groups={"anna": 850, "ben": None, "hidden": None}).design.notes
    assert "hold 17,500 people, and the population is 1,750,000" in scaled and "anna (0.1 times)" in far


def test_a_corrected_file_is_read_again(problem, tmp_path):
    first = problem()
    PROFILES.replace({50: 135}).to_csv(tmp_path / "profiles.csv", index=False)
    again = problem_for(first.survey, {"mixing": tmp_path / "profiles.csv"})
    assert [own.survey.groups.known_size["anna"] for own in (first, again)] == pytest.approx([8500, 17_000])


@pytest.mark.slow
def test_the_scale_up_reads_a_corrected_file_too(problem, tmp_path):
    first = problem()
    fit = jc.fit(first.survey, mixing=tmp_path / "profiles.csv", draws=4, warmup=0, progress=False)
    PROFILES.replace({50: 135}).to_csv(tmp_path / "profiles.csv", index=False)
    named = {"mixing": tmp_path / "profiles.csv"}
    found = [jc.scaleup(fit), jc.scaleup(fit, **named), jc.scaleup(first.survey, **named)]
    assert [own.survey.groups.known_size["anna"] for own in found] == pytest.approx([8500, 17_000, 17_000])
