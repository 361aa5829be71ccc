"""One survey, saved in every format and in the ways that people save files."""

import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

import jaxcount as jc
from jaxcount.survey import limits

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010", "011", "012"],
        "town": ["São Tomé", "Évora", "Évora", "São Tomé", "Évora", "Açores"],
        "weight": [0.5, 1.25, 2.0, 0.75, 1.5, 1.0],
        "twin": [0, 3, 1, np.nan, 0, 2],
        "nurse": ["0", "2-5", "11+", "1", "None", "6-10"],
    }
)
GROUPS = {"twin": 1000, "nurse": None}
SETTINGS = {"id": "id", "population": 1e6, "weight": "weight", "covariates": ["town"]}
CSV = FRAME.to_csv(index=False, lineterminator="\n")


def read(path, groups=GROUPS, **settings):
    return jc.Survey.from_file(path, groups, **SETTINGS | settings)


def assert_is_the_survey(survey):
    assert survey.ids.tolist() == FRAME.id.tolist()
    assert survey.to_frame().twin.tolist() == ["0", "3", "1", "", "0", "2"]
    assert survey.to_frame().nurse.tolist() == ["0", "2-5", "11+", "1", "0", "6-10"]
    assert survey.weights.tolist() == FRAME.weight.tolist()
    assert survey.covariates["town"].tolist() == FRAME.town.tolist()


def for_r(frame):
    return frame.astype(dict.fromkeys(["id", "town", "nurse"], "category"))


WRITERS = {
    "csv": lambda path: path.write_text(CSV, "utf-8"),
    "tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "ods": lambda path: (pytest.importorskip("odf"), FRAME.to_excel(path, index=False, engine="odf")),
    "dta": lambda path: pyreadstat.write_dta(FRAME, str(path)),
    "sav": lambda path: pyreadstat.write_sav(FRAME, str(path)),
    "parquet": lambda path: FRAME.to_parquet(path),
    "rds": lambda path: rdata.write_rds(path, for_r(FRAME)),
    "rda": lambda path: rdata.write_rda(path, {"other": pd.DataFrame({"a": [1.0]}), "answers": for_r(FRAME)}),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format(tmp_path, ending):
    WRITERS[ending](tmp_path / f"survey.{ending}")
    assert_is_the_survey(read(tmp_path / f"survey.{ending}"))


header, *lines = CSV.splitlines()
VARIATIONS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=",").encode(),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=",").encode(),
    "pipes": CSV.replace(",", "|").encode(),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "upper-case header": "\n".join([header.upper(), *lines]).encode(),
    "spaces": CSV.replace(",", " , ").encode(),
    "blank rows": "\n".join(["", header, "", *lines[:2], ",,,,", *lines[2:], "", ""]).encode(),
    "title and footer": "\n".join(["Ties survey, wave 1", "", header, *lines, "", "Source: field team"]).encode(),
    "rows that end in a comma": "\n".join([header, *(line + "," for line in lines)]).encode(),
    "header repeated": "\n".join([header, *lines[:3], header, *lines[3:]]).encode(),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_ordinary_variations(tmp_path, name):
    (tmp_path / "survey.csv").write_bytes(VARIATIONS[name])
    assert_is_the_survey(read(tmp_path / "survey.csv"))


def test_long_layout(tmp_path):
    FRAME.melt(["id", "town", "weight"], var_name="about", value_name="n").dropna().sort_values("id").to_csv(
        tmp_path / "long.csv", index=False
    )
    assert_is_the_survey(read(tmp_path / "long.csv", long={"group": "about", "answer": "n"}))


def test_groups_table_with_its_own_names(tmp_path):
    (tmp_path / "survey.csv").write_text(CSV, "utf-8")
    (tmp_path / "groups.csv").write_text('Known groups\nWho;How many\nTwin;"36,147"\n')
    table = {"groups_table": {"group": "who", "known_size": "how_many"}, "add_groups": {"Nurses": {"column": "nurse"}}}
    groups = read(tmp_path / "survey.csv", tmp_path / "groups.csv", **table).groups
    assert groups.known_size.fillna(0).to_dict() == {"Twin": 36147, "Nurses": 0}


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_partly_labelled_counts_stay_counts(tmp_path, ending):
    frame = pd.DataFrame({"a": [0, 3, 98, 99, 7], "b": [1, 2, 3, 1, 2], "sex": [2, 1, 2, 1, 2]})
    labels = {
        "a": {98: "Don't know", 99: "Don't know"},
        "b": {1: "None", 2: "2-5", 3: "More than 10"},
        "sex": {1: "male", 2: "female"},
    }
    getattr(pyreadstat, f"write_{ending}")(frame, str(tmp_path / f"s.{ending}"), variable_value_labels=labels)
    survey = jc.Survey.from_file(tmp_path / f"s.{ending}", ["a", "b"], covariates=["sex"])
    assert survey.to_frame().to_dict("list") == {"a": ["0", "3", "", "", "7"], "b": ["0", "2-5", "11+", "0", "2-5"]}
    assert survey.covariates["sex"].cat.categories.tolist() == ["male", "female"]
    coded = jc.Survey.from_file(tmp_path / f"s.{ending}", {"a": None, "b": {"answer_codes": {1: 0, 2: 1, 3: "2+"}}})
    assert coded.to_frame().b.tolist() == ["0", "1", "2+", "0", "1"]


def test_declared_missing_values_are_not_blanks(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"a": [0, 8, np.nan, 2], "b": [1, 0, 2, 0]}), str(tmp_path / "s.sav"), missing_ranges={"a": [8]}
    )
    assert jc.Survey.from_file(tmp_path / "s.sav", ["a", "b"], blank="zero").to_frame().a.tolist() == [
        "0",
        "",
        "0",
        "2",
    ]


def test_stata_bytes_do_not_overflow(tmp_path):
    pd.DataFrame({"a": [98, 90, 0], "b": [98, 80, 0]}, dtype=np.int8).to_stata(tmp_path / "s.dta", write_index=False)
    assert jc.Survey.from_file(tmp_path / "s.dta", ["a", "b"]).answers.low.sum(1).tolist() == [196, 170, 0]


def test_r_factors_are_read_by_label(tmp_path):
    rdata.write_rds(tmp_path / "s.rds", pd.DataFrame({"a": pd.Categorical(["0", "10", "3"]), "b": [1.0, 0, 2]}))
    assert jc.Survey.from_file(tmp_path / "s.rds", ["a", "b"]).answers.low[:, 0].tolist() == [0, 10, 3]


def test_a_range_that_excel_made_a_date(tmp_path):
    FRAME.assign(nurse=["0", datetime.datetime(2024, 2, 5), "1", "1", "0", "0"]).to_excel(
        tmp_path / "s.xlsx", index=False, sheet_name="Wave 1"
    )
    with pytest.raises(jc.InputError, match='sheet "Wave 1", row 3, column "nurse".*Excel turns a typed 2-5'):
        read(tmp_path / "s.xlsx")


def test_two_sheets_that_both_fit_need_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        FRAME.iloc[:3].to_excel(book, sheet_name="pilot", index=False)
        FRAME.to_excel(book, sheet_name="main", index=False)
    with pytest.raises(jc.InputError, match="several tables"):
        read(tmp_path / "s.xlsx")
    assert_is_the_survey(read(tmp_path / "s.xlsx", sheet="Main"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (header, "no row of answers"),
        (CSV.replace("3.0", "-3"), 'row 3, column "twin".*cannot be negative'),
        (CSV.replace("3.0", "2.5"), 'row 3, column "twin".*whole number'),
        (CSV.replace("3.0", "lots"), 'row 3, column "twin": found "lots"'),
        (CSV.replace("3.0", "3,1"), "row 3: has 6 cells"),
        (CSV.replace("3.0", "1e9"), "at most 1,000,000"),
        (CSV.replace("009", "007"), 'row 4, column "id".*repeated from row 2'),
        (CSV.replace("town", "twin"), 'header "twin" is repeated'),
        (CSV.replace("twin", "twins"), 'no column "twin".*Did you mean "twins"'),
        (CSV.replace("1.25", "-1"), 'row 3, column "weight"'),
    ],
)
def test_bad_input_names_file_place_and_fix(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text, "utf-8")
    with pytest.raises(jc.InputError, match=f"bad.csv.*{message}"):
        read(tmp_path / "bad.csv")


def test_a_known_size_above_the_population():
    with pytest.raises(jc.InputError, match="twin.*not under the population"):
        jc.Survey.from_frame(FRAME, GROUPS, population=500)


def test_limits_are_enforced(tmp_path, monkeypatch):
    (tmp_path / "survey.csv").write_text(CSV, "utf-8")
    for name in ("RESPONDENTS", "GROUPS", "FILE_BYTES"):
        with monkeypatch.context() as patch, pytest.raises(jc.InputError, match="over the limit"):
            patch.setattr(limits, name, 1)
            read(tmp_path / "survey.csv")


def test_filters_and_exclusions():
    survey = jc.Survey.from_frame(FRAME, GROUPS, **SETTINGS, where={"town": "évora"}, exclude=[9])
    assert survey.ids.tolist() == ["008", "011"]


def test_an_exact_name_wins_over_a_loose_one():
    survey = jc.Survey.from_frame(FRAME.assign(Age=1.0, age=range(6)), ["twin", "nurse"], covariates=["age"])
    assert survey.covariates["age"].tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "stray", ['6-10\n013,"Braga,1,0,0\n014,Faro,1,0,0\n', '6-10\n013,Braga,1,0,"0\n014,Faro,1,0,0\n']
)
def test_a_stray_quote_does_not_swallow_respondents(tmp_path, stray):
    (tmp_path / "s.csv").write_text(CSV.replace("6-10\n", stray), "utf-8")
    with pytest.raises(jc.InputError, match="row 8.*quote"):
        read(tmp_path / "s.csv")


def test_a_short_row_stops_the_run_until_it_is_skipped(tmp_path):
    (tmp_path / "s.csv").write_text(CSV + "013,Faro,1,0\n", "utf-8")
    with pytest.raises(jc.InputError, match=r"skip_rows: \[8\]"):
        read(tmp_path / "s.csv")
    assert_is_the_survey(read(tmp_path / "s.csv", skip_rows=[8]))


def test_codes_that_are_only_partly_labelled(tmp_path):
    labels = {"a": {1: "None", 5: "More than 10"}}
    pyreadstat.write_dta(
        pd.DataFrame({"a": [1, 2, 3, 5], "b": 0}), str(tmp_path / "s.dta"), variable_value_labels=labels
    )
    with pytest.raises(jc.InputError, match='no label, yet 1 is a code for "None"'):
        jc.Survey.from_file(tmp_path / "s.dta", ["a", "b"])


def test_numbered_questions_are_not_confused():
    with pytest.raises(jc.InputError, match='no column "q1_1"'):
        jc.Survey.from_frame(FRAME.rename(columns={"twin": "q11"}), ["q1_1", "nurse"])
