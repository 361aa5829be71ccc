import numpy as np
import pandas as pd
import pytest

import jaxcount as jc
from tests.analysis.populations import answers, expected_ties, survey_of
from tests.helpers import with_answers_of

GUESS = {"prevalence": 0.003, "degree": 115, "scaling_share": 0.11}


def margins(fit):
    return (fit.groups.sampling_high - fit.groups.sampling_low) / 2 / fit.groups["size"]


def test_guesses_give_the_formulas_size():
    row = jc.plan(margin=0.2, design_effect=1.5, **GUESS).iloc[0]
    assert (row.respondents, row.design_effect) == (np.ceil(2528.07), 1.5)
    assert jc.plan(margin=0.1, prevalence=0.01, degree=100).respondents_at_random.item() == np.ceil(1.96**2 * 100)


def test_the_margin_that_a_run_achieved_needs_its_size(fitted):
    for group, margin in margins(fitted)[-3:].items():
        assert jc.plan(fitted, margin=margin).respondents[group] == pytest.approx(300, abs=1)


def test_the_design_effect_of_repeated_respondents_is_their_number(fitted):
    generator = np.random.default_rng(1)
    frame = pd.concat([answers(generator, expected_ties(generator, 200), psu=np.arange(200))] * 3)
    table = jc.plan(with_answers_of(fitted, survey_of(frame, cluster="psu")), margin=0.2)
    assert table.design_effect.tolist() == pytest.approx([3] * 16, rel=0.01)


def test_a_survey_of_the_planned_size_reaches_the_margin(fitted):
    generator = np.random.default_rng(2)

    def run(people):
        frame = answers(generator, expected_ties(generator, int(people)), weight=generator.uniform(1, 4, int(people)))
        return with_answers_of(fitted, survey_of(frame, weight="weight"))

    needed = jc.plan(run(1500), margin=0.05).respondents[14]
    assert margins(run(needed))[14] == pytest.approx(0.05, rel=0.15)


def test_with_no_drift_and_many_known_groups_a_change_needs_the_textbook_size():
    own, scale = 6 / (0.003 * 115), 2 / (0.11 * 115)
    textbook = (1.96 + 0.8416) ** 2 * (own * (1 + 1 / 1.5) + 2 * scale) / np.log(1.5) ** 2
    planned = jc.plan(change=1.5, drift=0, scaling_groups=100, **GUESS).respondents.item()
    assert textbook < planned < 1.1 * textbook < jc.plan(change=1.5, drift=0.07, **GUESS).respondents.item()


def test_no_sample_overcomes_drift(command, tmp_path):
    guess = [word for key, value in GUESS.items() for word in (f"--{key.replace('_', '-')}", value)]
    status, output, _ = command("plan", "--change", 1.2, "--drift", 0.1, *guess, "--out", tmp_path / "plan")
    assert status == 0 and "no number suffices" in output and "A larger sample cannot fix" in " ".join(output.split())
    assert pd.read_csv(tmp_path / "plan" / "plan.csv").respondents.isna().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (GUESS, "either a margin"),
        ({"margin": 0.2}, "give an earlier run, or guess"),
        ({"margin": 20, **GUESS}, "margin: should be less than or equal to 1"),
        ({"change": 1, **GUESS}, "1 is none"),
        ({"margin": 0.2, "power": 0.9, **GUESS}, "takes no power"),
        ({"margn": 0.2}, 'Did you mean "margin"'),
    ],
)
def test_bad_plans_are_refused(settings, message):
    with pytest.raises(jc.InputError, match=message):
        jc.plan(**settings)
