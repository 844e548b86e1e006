"""What a whole study makes of published norms, and what it records of its tables."""

import io

import numpy as np
import pandas as pd
import pytest
from table_files import write
from toy_study import run_without_report, write_toy_study

import affectscope
from affectscope.errors import InputError
from affectscope.neurons.corpus import read_labelled_texts
from affectscope.neurons.human import load_human_data
from affectscope.neurons.settings import NeuronData

VALENCE = {"joy": 8.1, "fear": 2.8, "act": 5.6, "anticipation": 5.4}
ALIASES = {"anticipating": "anticipation"}


@pytest.fixture
def data(tmp_path):
    others = {"ACT": 4.9, "anticipating": 1.5, "": 3.3, "bridge": "n.a."}
    words = VALENCE | others | {f"word{i}": 1 + i / 50 for i in range(300)}
    rows = [[i, word, mean, 1.1, 20] for i, (word, mean) in enumerate(words.items())]
    labels = ["joy", "fear", "act", "anticipating", "neutral"]
    texts = [[f"{label} {i}", label] for label in labels for i in range(10)]
    return {
        "ratings": write(tmp_path / "norms.csv", [["", "Word", "V.Mean", "V.SD", "V.N"], *rows]),
        "texts": write(tmp_path / "texts.csv", [["text", "label"], *texts]),
    }


@pytest.mark.parametrize("listed", [[], ["joy", "fear", "act", "anticipating"]])
def test_a_lexicon_serves_the_studys_concepts_alone(data, listed):
    scores = load_human_data(NeuronData(**data, concepts=listed, aliases=ALIASES)).scores
    expected = dict(zip(["joy", "fear", "act", "anticipating"], VALENCE.values(), strict=True))
    assert scores.to_dict() == {"V.Mean": expected}


def test_a_missing_concept_is_refused_with_an_alias_that_joins_texts_too(data):
    write(data["ratings"], [["word", "valence"], *VALENCE.items()])
    with pytest.raises(InputError, match='"anticipating" = "anticipation"'):
        load_human_data(NeuronData(**data))
    joined = NeuronData(**data, aliases={"anticipation": "anticipating"})
    concepts = list(load_human_data(joined).scores.index)
    assert concepts == list(VALENCE)
    assert read_labelled_texts(joined, concepts, 0).present.sum(axis=0).tolist() == [10] * 4


def test_the_record_says_what_was_read_and_identifies_nobody(tmp_path):
    concepts, rng = [f"c{i}" for i in range(6)], np.random.default_rng(0)
    values = rng.integers(1, 8, (4, 7))
    for i, row in enumerate(values):
        answers = {"concept": [*concepts, "spare"], "valence": row, "Mail": f"secret{i}@a.org"}
        write(tmp_path / f"people/secret{i}.csv", pd.DataFrame(answers).to_csv(index=False))
    write(tmp_path / "people/secret0.log", "began")
    np.savez(tmp_path / "a.npz", activations=rng.normal(size=(6, 20)), concepts=concepts)
    study = write(tmp_path / "study.toml", '[data]\nactivations = "a.npz"\nratings = "people"\n')
    out = tmp_path / "people/run"

    for excluded in (1, 2):
        settings = {"data.concepts": concepts, "inference.permutations": 19}
        settings["data.ratings.exclude"] = {"Mail": f"secret{excluded}@a.org"}
        run = (affectscope.run if excluded == 2 else run_without_report)(study, out, settings)
        expected = np.delete(values, excluded, axis=0).mean(axis=0)[:6]
        np.testing.assert_allclose(run.results().attribute_scores["valence"], expected)

    afresh = run_without_report(study, tmp_path / "afresh", settings).results()
    pd.testing.assert_frame_equal(run.results().attribute_rsa, afresh.attribute_rsa)
    said, page = str(affectscope.check(study, settings)), (out / "report.html").read_text()
    for part in (
        "told apart by file",
        "attributes: ",
        "Mail",
        "other concepts left out: 3",
        ".log",
    ):
        assert part in said and part in page
    for path in out.rglob("*.*"):
        assert b"secret" not in path.read_bytes(), path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    study = write_toy_study(tmp_path_factory.mktemp("study"))
    return run_without_report(study, study.parent / "run", {"size": "smoke"})


DIARY = pd.DataFrame(
    {
        "pid": ["007", "007", None, "010", "010"],
        "entry": ["we saw it,\nand then w1", "it was w2 and so on", None, "NA", "it is all w3 now"],
        "emotion": ["mine", "", None, "", ""],
    }
)


def test_predict_keeps_a_tables_rows_and_columns(run, command, tmp_path, monkeypatch):
    monkeypatch.setattr("affectscope.api.TEXTS_AT_ONCE", 2)
    DIARY.to_csv(tmp_path / "diary.csv", index=False)
    printed = io.StringIO(command("predict", run.path, tmp_path / "diary.csv").out)
    table = pd.read_csv(printed, dtype={"pid": str}, keep_default_na=False)
    assert table[list(DIARY)].to_numpy().tolist() == DIARY.fillna("").to_numpy().tolist()
    assert table["note"].tolist() == ["", "", "empty", "empty", ""]
    alone = affectscope.predict(run, DIARY["entry"][[0, 1, 4]])
    assert table["predicted_emotion"][[0, 1, 4]].tolist() == alone["emotion"].tolist()
    np.testing.assert_allclose(table["p_joy"][[0, 1, 4]].astype(float), alone["p_joy"], atol=1e-5)


def test_predict_keeps_a_data_frames_index_and_types(run):
    frame = DIARY.assign(day=[1, 2, 3, 4, 5]).set_axis([9, 9, 4, 2, 0])
    scored = affectscope.predict(run, frame)
    pd.testing.assert_frame_equal(scored[list(frame)], frame)
    assert scored["p_joy"].isna().tolist() == [False, False, True, False, False]
    assert affectscope.predict(run, ["w1", None])["note"].tolist() == ["", "empty"]


def test_predict_asks_which_column_holds_the_texts(run, tmp_path):
    frame = DIARY.assign(other=DIARY["entry"][0])
    no_header = write(tmp_path / "t.csv", "It was a good day.\nIt was a bad day.\n")
    for table in (frame, no_header):
        with pytest.raises(InputError, match="--column"):
            affectscope.predict(run, table)
    assert affectscope.predict(run, frame, column="other")["p_joy"].nunique() == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", 'text\nw1; w2\n""\nw3\n'), ("t.txt", "day\ttext\n1\tw1; w2\n\t\n3\tw3\n")],
)
def test_predict_scores_no_header_and_loses_no_row(run, command, tmp_path, name, content):
    printed = command("predict", run.path, write(tmp_path / name, content)).out
    assert pd.read_csv(io.StringIO(printed))["text"].fillna("").tolist() == ["w1; w2", "", "w3"]


@pytest.mark.parametrize("start", ["", "it was a day\n"])
def test_lines_with_commas_are_not_mistaken_for_a_table(run, tmp_path, start):
    lines = start + "Bad, very bad\nit was all fine\nwe went out again, at last\n"
    with pytest.raises(InputError, match="give the file the ending"):
        affectscope.predict(run, write(tmp_path / "t.csv", lines))
