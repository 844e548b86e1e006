import html
import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from appraisal_toys import EMOTIONS, FILLERS, make_stories, save_model, write_study
from scipy.spatial.distance import pdist, squareform
from scipy.stats import kendalltau
from toy_study import run_without_report

import affectscope
from affectscope import write_report
from affectscope.appraisal.compare import unpack_guesses
from affectscope.appraisal.inputs import read_inputs
from affectscope.appraisal.report import sections
from affectscope.appraisal.stories import held_out_sets
from affectscope.config.load import load_study
from affectscope.errors import InputError
from affectscope.page.blocks import Finding, Plot
from affectscope.running.folder import RunFolder

RATED = 'appraisals = "stories.csv"\n'


def with_gaps(stories):
    stories = stories.copy()
    stories.loc[stories["id"] % 7 == 3, "pleasant"] = np.nan
    stories.loc[stories["id"] % 4 == 3, "attention"] = np.nan
    return stories


def summary_of(folder):
    return {block.topic: block.text for block in sections(folder.results())[0].blocks}


def methods_of(folder):
    return " ".join(map(str, sections(folder.results())[-1].blocks))


OTHERS = 'emoji = "other.csv"\n[transfer.corpora.other]\ntexts = "other.csv"\n'


def run(folder, stories=None, data=RATED, rest="", **overrides):
    study = load_study(write_study(folder, stories, data, rest), overrides)
    make_stories(seed=9)[["text", "emotion"]].to_csv(folder / "other.csv", index=False)
    return run_without_report(study, folder / "run")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A study with every table, and every kind of Hugging Face features."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    stories = with_gaps(make_stories()).assign(writer=[f"secret{i % 17}" for i in range(50)])
    stories[["id", "emotion", "pleasant", "attention"]].to_csv(folder / "readers.csv", index=False)
    distances = np.abs(np.subtract.outer(range(5), range(5)))
    people = {
        f"secret{i}": pd.DataFrame(distances + rng.random((5, 5)), EMOTIONS, EMOTIONS)
        for i in range(6)
    }
    pd.concat(people, names=["participant", "emotion"]).to_csv(folder / "V1.csv")
    save_model(folder / "t5", "t5"), save_model(folder / "bert", "bert")
    data = f'{RATED}readers = "readers.csv"\nbrain = "V1.csv"\n{OTHERS}'
    rest = '[features.asked]\nkind = "question"\nmodel = "t5"\n[features.bert]\nmodel = "bert"'
    return run(folder, stories, data, rest, replicates="campero2017")


def test_a_whole_study_learns_what_is_there(whole):
    tables = whole.results()
    scores = tables["prediction"].set_index(["features", "input"])
    assert scores.loc[("default", "text"), "accuracy"] > 0.7
    assert scores.loc[("default", "text+appraisals"), "accuracy"] > 0.85
    assert scores.loc[("chance", "text"), "accuracy"] == pytest.approx(0.2)
    errors = scores["appraisal_rmse"]
    assert errors["default", "text"] < 0.85 * errors["chance", "text"]
    assert ("multitask without appraisals or emojis", "text") in scores.index
    assert ("default + other transfer", "text") in scores.index
    assert tables["brain_rsa"].set_index("features").loc["appraisals", "tau"] > 0.5
    assert tables["brain_participants"]["n"].eq(6).all()
    assert not any(b"secret" in path.read_bytes() for path in whole.path.rglob("*.*"))


def test_the_stories_predictions_give_the_scores(whole):
    tables, rated = whole.results(), with_gaps(make_stories())
    stories = tables["story_predictions"].astype({"story": int}).set_index("story").sort_index()
    assert stories["emotion"].tolist() == rated["emotion"].tolist()
    accuracy = tables.row("default")["accuracy"]
    assert (stories["predicted"] == stories["emotion"]).mean() == pytest.approx(accuracy)
    np.testing.assert_allclose(stories.filter(regex="^p_").sum(axis=1), 1)
    for row in tables["appraisal_errors"].query("features == 'default'").itertuples():
        r = stories[f"appraisal_{row.appraisal}"].corr(rated[row.appraisal])
        assert (row.r, row.n) == pytest.approx((r, rated[row.appraisal].count()))
        assert row.ci_low < r < row.ci_high


def test_a_known_writer_does_not_give_the_emotion_away(tmp_path):
    """Each writer has a few words of their own and one emotion, which the texts do not show."""
    rng, writers = np.random.default_rng(0), np.arange(200) // 4
    habits = [" ".join(rng.choice(FILLERS, 5)) for _ in range(50)]
    texts = [f"{habits[writer]} {FILLERS[i % 40]}" for i, writer in enumerate(writers)]
    stories = pd.DataFrame({"text": texts, "emotion": np.take(EMOTIONS, writers % 5)})
    mixed, apart = (
        run(tmp_path / name, rows, "").results()
        for name, rows in (("a", stories), ("b", stories.assign(writer=writers)))
    )
    assert mixed.row("default")["accuracy"] > 0.8
    assert apart.row("default")["ci_low"] < 0.2
    assert set(apart["story_predictions"]["story"]) == set(texts)


def test_findings_and_methods_carry_their_conditions(whole):
    summary, methods = summary_of(whole), methods_of(whole)
    assert "No writer of a test story was trained on." in summary["From text"]
    assert "public" not in summary["From text"]
    assert "Of the 100 ratings, 19 were missing" in summary["With rated appraisals"]
    assert "(6 participants and 5 emotions), this run cannot tell" in summary["Brain"]
    for fact in ("50 stories by 17 writers", "two-factor", "after a first look", "6 participants"):
        assert fact in methods


def test_envent_says_what_favours_the_model(whole):
    results = whole.results()
    data = load_study("envent").settings.data
    results.settings = results.settings.model_copy(update={"data": data})
    results.facts["n_writers"] = 0
    from_text, readers = (block.text for block in sections(results)[0].blocks[:2])
    for condition in ("words were hidden", "share writers", "may have met", "commonest emotion"):
        assert condition in from_text
    assert "same writers" in readers


def test_a_region_whose_interval_holds_zero_is_not_claimed_and_better_spaces_are_named(whole):
    results = whole.results()
    del results["brain_participants"]
    rsa = results["brain_rsa"]
    results["brain_rsa"] = rsa.assign(
        tau=np.where(rsa["features"] == "multitask", 0.4, 0.3), q=0.01, ci_low=-0.01
    )
    (text,) = (block.text for block in sections(results)[0].blocks if block.topic == "Brain")
    assert "in none of 1 region" in text
    assert "no evidence about other people" in text
    assert "higher in every region for multitask." in text


def test_the_report_has_every_section_and_draws_every_figure(whole):
    found = sections(whole.results())
    assert [section.id for section in found if section.blocks] == [
        "summary", "emotions", "appraisals", "brain", "paper", "methods",
    ]  # fmt: skip
    plots = [block for section in found for block in section.blocks if isinstance(block, Plot)]
    assert len(plots) == 7
    assert all(plot.draw().axes for plot in plots)


def test_the_written_report_keeps_markup_as_text_and_the_folder_holds_no_ids(tmp_path):
    roles = ("emotion", "appraisal", "answer", "region", "title")
    marked = {role: f"<blink id={role}>$_$&" for role in roles}
    stories = make_stories().replace("joy", marked["emotion"])
    stories = stories.rename(columns={"pleasant": marked["appraisal"]})
    raters = stories.assign(participant="secret-rater")
    raters.to_csv(tmp_path / "ratings.csv", index=False)
    raters.replace({"emotion": {"pride": marked["answer"]}}).to_csv(tmp_path / "readers.csv")
    emotions, rng = stories["emotion"].unique(), np.random.default_rng(0)
    for i in range(6):
        (person := tmp_path / "rdms" / f"sub-secret{i}").mkdir(parents=True)
        matrix = pd.DataFrame(rng.random((5, 5)) * (1 - np.eye(5)), emotions, emotions)
        matrix.to_csv(person / "V1.csv")
        (matrix + matrix.T).assign(region=marked["region"]).to_csv(person / "more.csv")
    data = 'appraisals = "ratings.csv"\nreaders = "readers.csv"\nbrain = "rdms"'
    folder = run(tmp_path, stories, data, title=marked["title"])
    page = write_report(folder).read_text(encoding="utf-8")
    assert "<blink" not in page
    assert all(name in html.unescape(page) for name in map(marked.get, roles[1:]))
    files = [path for path in folder.path.rglob("*") if path.is_file()]
    drawings = [path.read_bytes() for path in files if path.suffix == ".svg"]
    assert any(b"&lt;blink id=emotion" in drawing for drawing in drawings)
    assert not any(b"<blink" in drawing for drawing in drawings)
    assert not any("secret" in str(path.relative_to(folder.path)) for path in files)
    assert not any(b"secret" in path.read_bytes() for path in files)


def test_the_command_predicts_the_same_in_a_new_process(whole):
    texts = ["cue1x0 cue1x1 cue1x2 word3", "", "word7 cue2x0 cue2x1"]
    printed = subprocess.run(
        [sys.executable, "-m", "affectscope", "predict", whole.path, "--device", "cpu"],
        input="".join(f"{text}\n" for text in texts).encode(),
        capture_output=True,
        check=True,
    )
    table, expected = (
        pd.read_csv(io.BytesIO(printed.stdout)),
        predictor(whole, "cpu")(texts),
    )
    assert list(table) == ["text", *expected]
    assert table["text"].fillna("").tolist() == texts
    assert table["emotion"].fillna("").tolist() == ["fear", "", "joy"]
    numbers = expected.select_dtypes("number")
    np.testing.assert_allclose(table[numbers.columns], numbers, atol=1e-5)


def test_a_brain_matrix_is_compared_on_the_emotions_that_both_have(tmp_path):
    names = ["awe", "Pride", "joy", "anger", "no emotion"]
    matrix = pd.DataFrame(squareform(np.random.default_rng(0).random(10)), names, names)
    matrix.to_csv(tmp_path / "V1.csv")
    folder = run(tmp_path, data=f'{RATED}brain = "V1.csv"')
    shared = matrix.rename(index=str.lower, columns=str.lower).iloc[1:, 1:]
    means = make_stories().groupby("emotion")[["pleasant", "attention"]].mean().loc[shared.index]
    tau = folder.results()["brain_rsa"].set_index("features")["tau"]["appraisals"]
    assert tau == pytest.approx(kendalltau(pdist(means), squareform(shared)).statistic)
    assert "left out fear, which not every matrix had" in methods_of(folder)
    assert "not compared: 'fear'" in " ".join(affectscope.check(load_study(tmp_path)).facts)
    assert write_report(folder).exists()
    matrix.iloc[:4, :4].to_csv(tmp_path / "V1.csv")
    with pytest.raises(InputError, match=r"V1\.csv leaves 3"):
        affectscope.check(load_study(tmp_path))


def test_check_names_the_work(whole):
    plan = affectscope.check(load_study(whole.path.parent))
    assert "50 stories of 5 emotions" in plan.facts[0]
    assert "2 appraisals: pleasant, attention." in plan.facts


def test_new_texts_keep_their_rows_and_score_the_same_alone_and_after_a_move(whole, tmp_path):
    texts = [
        "cue1x0 cue1x1 cue1x2 word3",
        "  ",
        "cue2x0 cue2x1 " * 300,
        "cue1x0 cue1x1 cue1x2 word3",
    ]
    table = predictor(whole, "cpu")(texts)
    assert table["emotion"][[0, 1, 3]].tolist() == ["fear", "", "fear"]
    assert table["note"].tolist() == ["", "empty", "cut", ""]
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), [1, 0, 1, 1])
    moved = predictor(RunFolder(shutil.copytree(whole.path, tmp_path / "moved")), "cpu")
    pd.testing.assert_frame_equal(moved(texts[:1]), table[:1], atol=1e-5)
    assert list(moved([]).columns) == list(moved([""]).columns) == list(table.columns)


def test_shuffled_labels_give_chance_for_every_model(tmp_path):
    stories, accuracies = with_gaps(make_stories(per_emotion=60)), []
    for seed in range(4):
        stories["emotion"] = np.random.default_rng(seed).permutation(stories["emotion"])
        folder = run(tmp_path, stories, RATED + OTHERS, **{"evaluation.folds": 2})
        accuracies.append(folder.results()["prediction"]["accuracy"])
    # Four shuffles of 300 stories leave each mean a standard error of about .015.
    np.testing.assert_allclose(np.mean(accuracies, axis=0), 0.2, atol=0.045)
    summary = sections(folder.results())[0].blocks[0]
    assert isinstance(summary, Finding)
    assert "no evidence that it beats chance" in summary.text


def test_nothing_about_a_test_story_reaches_training(tmp_path):
    """One test story stays. All others get new texts, emotions and appraisals."""
    stories = with_gaps(make_stories())
    stories["split"] = np.where(stories["id"] % 5, "train", "test")
    stories.loc[0, "text"] = "a cue0x0 cue3x1 word1"  # it sorts first
    changed, others = stories.copy(), stories.index[stories["split"] == "test"][1:]
    changed.loc[others, "text"] = make_stories(seed=5)["text"][others]
    changed.loc[others, "emotion"] = stories["emotion"][others].to_numpy()[::-1]
    changed.loc[others, ["pleasant", "attention"]] += 3
    first, second = (
        run(tmp_path / name, rows, RATED + OTHERS)
        for name, rows in (("a", stories), ("b", changed))
    )
    models = [folder.shards("model").load("model") for folder in (first, second)]
    for name in models[0]:
        np.testing.assert_array_equal(models[0][name], models[1][name])
    guesses = [unpack_guesses(folder.shards("splits").load("given")) for folder in (first, second)]
    for before, after in zip(*guesses, strict=True):
        assert before.emotions[0] == after.emotions[0]
        if before.appraisals is not None:
            np.testing.assert_allclose(before.appraisals[0], after.appraisals[0], atol=1e-6)
            assert not np.allclose(before.appraisals[1:], after.appraisals[1:])


def test_nothing_about_a_held_out_story_reaches_training_under_cross_validation(tmp_path):
    """A fold's guesses equal those of a study that tests it alone, half of it changed."""
    stories = with_gaps(make_stories())
    stories.loc[1::2, "text"] = stories["text"][::2].to_numpy() + "!"
    crossed = run(tmp_path / "a", stories, RATED + OTHERS)
    settings = load_study(tmp_path / "a").settings
    dealt = read_inputs(settings).stories
    unit, is_test = held_out_sets(dealt, settings.evaluation).popitem()
    held = dealt.table["id"][is_test].astype(int).to_numpy()
    assert set(held) == set(held ^ 1)  # each story's repeat is held out with it
    stories["split"] = np.where(stories["id"].isin(held), "test", "train")
    same, others = held[::2], held[1::2]
    stories.loc[others, "text"] = make_stories(seed=5)["text"][others]
    stories.loc[others, "emotion"] = np.roll(stories["emotion"][others], 1)
    stories.loc[others, ["pleasant", "attention"]] += 3
    alone = run(tmp_path / "b", stories, RATED + OTHERS)
    ids = read_inputs(load_study(tmp_path / "b").settings).stories.table.query("is_test")["id"]
    rows = pd.Index(ids.astype(int)).get_indexer(same)
    guesses = crossed.shards("splits").load(unit), alone.shards("splits").load("given")
    for before, after in zip(*map(unpack_guesses, guesses), strict=True):
        np.testing.assert_array_equal(before.emotions[::2], after.emotions[rows])
        if before.appraisals is not None:
            np.testing.assert_allclose(before.appraisals[::2], after.appraisals[rows], atol=1e-5)


def test_texts_and_emotions_alone_are_a_study_and_features_are_computed_once(tmp_path):
    folder = run(tmp_path, data="")
    shard = folder.shards("words-stories").path("0")
    written = shard.stat().st_mtime_ns
    folder = run(tmp_path, data="", size="smoke", **{"data.max_stories": 10, "evaluation.svm_c": 1})
    assert folder.shards("words-stories").path("0").stat().st_mtime_ns == written
    assert folder.results()["prediction"]["features"].tolist() == ["default", "words", "chance"]
    assert "random sample" not in methods_of(folder)
    sample = run(tmp_path / "few", data="max_stories = 6")
    assert "a random sample (seed 0) of at most 6 for each emotion" in methods_of(sample)
    assert len([one for one in sections(folder.results()) if one.blocks]) == 4
    assert predictor(folder, "cpu")(["cue2x0 cue2x1"])["emotion"].item() == "joy"
    (tmp_path / "vectors.txt").write_text("other 1 2 3\n")
    with pytest.raises(InputError, match="has changed"):
        predictor(folder, "cpu")([])


def predictor(folder, device):
    return lambda texts: affectscope.predict(folder, texts, device=device).drop(columns="text")
