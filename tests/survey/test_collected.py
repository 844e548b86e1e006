"""Scripted participants do all four tasks, and their files go into the analyses as they are."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy.spatial.distance import pdist
from survey_participants import SMALL, Participant, build_survey
from tiny import save_tiny_model

import affectscope
from affectscope.config.load import load_study
from affectscope.neurons.human import load_human_data
from affectscope.neurons.settings import NeuronData
from affectscope.people.scores import score_ratings
from affectscope.running.folder import RunFolder
from affectscope.settings import BUILTIN_FOLDER

CONCEPTS = ["joy", "love", "pride", "fear", "anger", "sadness"]
RATINGS = {
    attribute: pd.DataFrame(values, columns=CONCEPTS)
    for attribute, values in {
        "valence": [[9, 8, 7, 2, 3, 1], [8, 9, 6, 1, 1, 2], [9, 7, 8, 3, 2, 2]],
        "happy-face": [[9, 6, 5, 1, 2, 1], [8, 7, 7, 2, 1, 3]],
        "control": [[6, 4, 9, 1, 6, 2], [7, 5, 8, 3, 5, 1]],
        "fairness": [[7, 8, 9, 4, 1, 3], [6, np.nan, 8, 3, 2, 4]],
    }.items()
}
MEANS = pd.DataFrame({attribute: table.mean() for attribute, table in RATINGS.items()})
PLACES = [dict(zip(CONCEPTS, row, strict=True)) for row in RATINGS["valence"].to_numpy()[:2]]


def rater(attribute, row):
    return lambda screen: int(RATINGS[attribute].loc[row, screen.concepts[0]])


def recaller(row, concept):
    def rate(screen):
        value = RATINGS["control" if "control" in screen.question else "fairness"].loc[row, concept]
        return 0 if np.isnan(value) else int(value)

    return rate


def judge(place):
    return lambda screen: 9 - abs(place[screen.concepts[0]] - place[screen.concepts[1]])


@pytest.fixture(scope="module")
def results(survey_browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    pages = build_survey(folder, SMALL | {"data.concepts": CONCEPTS})
    page = survey_browser.new_page()

    def take_part(task, number, rate, failures=0):
        link = f"{(pages / task).as_uri()}.html?PROLIFIC_PID=secret{number}&slot={number + 1}"
        Participant(page, rate, failures).begin(link).finish(folder / "results")

    for row in range(3):
        take_part("scales", row, rater("valence", row))
    take_part("scales", 3, lambda screen: 9, failures=1)
    for row in range(2):
        take_part("pictures", row, rater("happy-face", row))
        take_part("similarity", row, judge(PLACES[row]))
        for position, concept in enumerate(CONCEPTS):
            take_part("recall", 6 * row + position, recaller(row, concept))
    page.close()
    return folder / "results"


def test_scores_leave_out_the_failed_check_and_not_applicable(results):
    scored = score_ratings(results)
    pd.testing.assert_frame_equal(scored.scores, MEANS, check_like=True, check_names=False)
    assert scored.n_excluded == 1


@pytest.mark.parametrize(
    ("attribute", "kind", "row"),
    [("valence", "ICC(2,k)", 4), ("happy-face", "ICC(2,k)", 4), ("control", "ICC(1,k)", 3)],
)
def test_reliability_matches_pingouin(results, attribute, kind, row):
    long = RATINGS[attribute].reset_index().melt("index")
    expected = pingouin.intraclass_corr(long, "variable", "index", "value")["ICC"][row]
    ours = score_ratings(results).reliability.set_index("attribute").loc[attribute]
    assert ours["icc_type"] == kind
    assert ours["icc"] == pytest.approx(expected)


def test_each_judge_gives_their_own_rdm(results):
    human = load_human_data(NeuronData(ratings=results, similarity=results))
    expected = [pdist([[place[concept]] for concept in human.scores.index]) for place in PLACES]
    found = human.distances.to_numpy()
    assert sorted((found - found.min()).tolist()) == sorted(rdm.tolist() for rdm in expected)


def test_the_folder_gives_a_finished_study_without_ids_or_stories(results, tmp_path):
    words = (BUILTIN_FOLDER / "example/texts.csv").read_text().lower().split()
    settings = SMALL | {
        "size": "smoke",
        "model.name": save_tiny_model(tmp_path / "model", words=words),
        "data.concepts": CONCEPTS,
        "data.texts": "builtin:example/texts.csv",
        "data.similarity": "results",
    }
    out = tmp_path / "run"
    affectscope.run(load_study(results.with_name("study.toml"), settings), out)

    tables = RunFolder(out).tables()
    scores = tables["attribute_scores"].set_index("concept")
    pd.testing.assert_frame_equal(scores, MEANS, check_like=True, check_names=False)
    assert tables["participants"]["excluded"].sum() == 1
    assert tables["attribute_weights"].set_index("attribute")["tau"].idxmax() == "valence"
    assert set(tables["attribute_effects"]["attribute"]) == set(RATINGS)
    assert (out / "report.html").is_file()
    for path in filter(Path.is_file, out.rglob("*")):
        assert not re.search(rb"secret\d|rainy afternoon|It rained", path.read_bytes()), path
