import numpy as np
import pandas as pd
import pyreadstat
import pytest

from jaxcount.config.loading import load_config
from jaxcount.survey.answers import written
from jaxcount.survey.bands import draft_bands
from jaxcount.survey.drafting.starter import starter_config
from jaxcount.survey.sheet import Sheet
from jaxcount.workflows.sources import survey_for

ROWS, GROUPS = 300, ["teacher", "nurse", "twin", "priest", "sex_workers", "inject"]


def drafted(path, folder, **options):
    text = starter_config(path, **options)
    (folder / "draft.yaml").write_text(text, "utf-8")
    return text, survey_for(load_config(folder / "draft.yaml"))


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    counts = generator.poisson(generator.gamma(2, 0.5, (ROWS, 1)) * [4, 2, 1.5, 1, 0.4, 0.03])
    before = {
        "caseid": np.arange(ROWS) + 1000,
        "visits": generator.poisson(1.5, ROWS),
        "psu": np.arange(ROWS) // 10,
        "ponderador": generator.uniform(0.5, 2, ROWS),
        "years": generator.integers(18, 90, ROWS),
        "trust": generator.integers(1, 6, ROWS),
    }
    after = {"left_right": generator.binomial(10, 0.5, ROWS), "agree": generator.integers(1, 6, ROWS)}
    return pd.DataFrame(before | dict(zip(GROUPS, counts.T, strict=True)) | after)


def test_it_finds_the_answers_despite_stray_cells_and_says_what_it_left_out(frame, tmp_path):
    frame = frame.astype(object)
    frame.loc[3, "twin"], frame.loc[5, "nurse"] = "UNK", 2_000_000
    frame.to_csv(tmp_path / "s.csv", index=False)
    text, survey = drafted(tmp_path / "s.csv", tmp_path)
    assert survey.groups.index.tolist() == GROUPS and survey.answers.missing == 2
    assert (survey.config.id, survey.config.weight, survey.config.cluster) == ("caseid", "ponderador", "psu")
    assert (
        'found "UNK"' in text
        and "apart from the answers): visits" in text
        and "says 0): trust, left_right, agree" in text
    )


def test_it_takes_labels_and_drafts_codes_from_a_labelled_file(frame, tmp_path):
    labels = {-999: "No responde", 1: "Ninguno", 2: "Uno", 3: "Entre 2 y 4", 4: "Entre 5 y 7", 5: "8 o más"}
    coded = frame.assign(**{name: np.searchsorted([0, 1, 2, 5, 8], frame[name], "right") for name in GROUPS})
    value_labels = dict.fromkeys(GROUPS, labels) | {"trust": {1: "Nunca", 5: "Siempre"}}
    titles = {"twin": 'Conocidos: "gemelos" #1'}
    pyreadstat.write_sav(coded, str(tmp_path / "s.sav"), column_labels=titles, variable_value_labels=value_labels)
    _, survey = drafted(tmp_path / "s.sav", tmp_path)
    assert survey.groups.index.tolist() == GROUPS and survey.groups.label.twin == titles["twin"]
    assert ((survey.answers.low <= frame[GROUPS]) & (frame[GROUPS] <= survey.answers.high)).all(axis=None)


@pytest.mark.parametrize(
    ("labels", "bands"),
    [
        (["Hiç", "Bir", "2 ile 5 arası", "5'ten fazla", "Bilmiyorum"], ["0", "1", "2-5", "6+", ""]),
        (["Moins de 3", "3 à 9", "10 et plus"], ["0-2", "3-9", "10+"]),
        (["لا أحد", "١-٢", "٣ أو أكثر"], ["0", "1-2", "3+"]),
        (["18-29", "30-44", "45+"], None),
        (["Never", "Sometimes", "Always"], None),
    ],
)
def test_bands_come_from_the_numbers_in_any_language(labels, bands):
    codes = dict(enumerate(labels, 1))
    found = draft_bands(Sheet.from_frame(pd.DataFrame({"a": list(codes)}), "", [codes]).column(0))
    assert (found and [written(*band) for band in found.values()]) == bands


@pytest.mark.parametrize(
    ("file", "names", "count"),
    [
        ("rwanda2011/original/example.survey.rda", "(?!id$|cluster|region|indweight|sex$|age).*", 30),
        ("singapore2017/original/nsum_sg.csv", "pop3._total", 24),
        ("gss2006/original/gss_panel06_long.rda", "(acq|trt).*", 120),
    ],
)
@pytest.mark.slow
def test_it_lists_exactly_the_answers_of_the_published_files(shared, tmp_path, file, names, count):
    if not (shared / "data" / file).exists():
        pytest.skip("the published files are not here")
    groups = drafted(shared / "data" / file, tmp_path)[1].groups.index
    assert len(groups) == count and groups.str.fullmatch(names).all()


def test_a_household_id_makes_no_panel_and_body_weight_no_design(frame, tmp_path):
    frame = frame.drop(columns=["caseid", "ponderador"]).assign(
        hhid=np.arange(ROWS) // 2,
        sex=np.arange(ROWS) % 2,
        weight=frame.years + 40,
        height=170,
        wtfinal=frame.ponderador,
    )
    frame.to_csv(tmp_path / "s.csv", index=False)
    _, survey = drafted(tmp_path / "s.csv", tmp_path)
    assert len(survey.ids) == ROWS and survey.config.weight == "wtfinal"
