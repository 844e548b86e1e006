"""The study that asks for names, end to end on tiny models."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from stock import stock_names, stock_pass
from tiny import tiny_model, tiny_tokenizer
from toy_study import CONCEPTS, run_without_report, toy_texts, write_toy_study

import affectscope
from affectscope import InputError
from affectscope.lm.loading import load_stock_model
from affectscope.neurons.inputs import read_inputs
from affectscope.neurons.names.naming import build_naming_designs

WORDINGS = ["w10", "w11 w12", "w11 w13", ["w14", "w15"], "w16 w17", "w18"]
ALL_SPLITS = ["train", "dev", "test"]
NAMES = {
    "task": {
        "ask": "names",
        "template": "{text} . it is",
        "names": dict(zip(CONCEPTS, WORDINGS, strict=True)),
    },
    "interventions.controls": 5,
    "interventions.methods": ["erase", "steer", "lesion"],
}


@pytest.fixture
def study(tmp_path):
    return write_toy_study(tmp_path, "llama")


def planted_study(folder):
    """Concept k's word carries `used` and `idle` in eight dimensions each, and only `used` reaches
    the names. The first layer averages the words into the answer position."""
    rng, n = np.random.default_rng(0), 18
    ratings = pd.DataFrame(
        np.linalg.qr(rng.normal(size=(n, 3)))[0] * n**0.5, columns=["used", "idle", "absent"]
    )
    tokenizer = tiny_tokenizer([*(f"w{k}" for k in range(60)), *(f"c{k}" for k in range(n))])
    model = tiny_model("llama", len(tokenizer), num_hidden_layers=4, num_key_value_heads=4)
    for name, weights in model.named_parameters():
        weights.copy_(torch.ones(32) if "norm" in name else weights / 20)
    first, words = model.model.layers[0].self_attn, model.model.embed_tokens.weight
    first.v_proj.weight.copy_(torch.eye(32))
    first.o_proj.weight.copy_(torch.eye(32))
    words += torch.randn(words.shape) / 10
    words[:, -1] = 8  # so that the norms scale every word alike
    for k, row in ratings.iterrows():
        word, name = tokenizer.convert_tokens_to_ids([f"w{k}", f"c{k}"])
        words[word, :8] += row["used"]
        words[word, 8:16] += row["idle"]
        model.lm_head.weight[name, :8] = row["used"]
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    concepts = [f"c{k}" for k in range(n)]
    (folder / "study.toml").write_text(
        '[model]\nname = "model"\n[task]\nask = "names"\ntemplate = "{text} it is"'
    )
    data = {
        "texts": toy_texts(concepts, 30),
        "ratings": ratings.set_axis(pd.Index(concepts, name="concept")),
    }
    return affectscope.load_study(
        folder,
        {
            "data": data,
            "interventions.methods": ["erase", "steer"],
            "inference": {"permutations": 199, "bootstraps": 19},
        },
    )


def test_a_planted_direction_is_needed_and_an_idle_one_is_only_represented(tmp_path):
    run = run_without_report(planted_study(tmp_path), tmp_path / "run")
    results = run.results()

    assert set(results.layer_decoding.query("q <= 0.05")["attribute"]) == {"used", "idle"}
    found = results.interventions.query("q <= 0.05 and method != 'lesion'")
    assert set(zip(found["attribute"], found["method"], strict=True)) == {
        ("used", "erase"),
        ("used", "steer"),
    }
    assert (found["effect"] > found["detectable"]).all()
    direction = run.vectors()["directions"].sel(attribute="idle", layer=2)
    assert np.square(direction[8:16]).sum() > 0.8
    doses = results.steering_doses.query("attribute == 'used'")
    assert doses["effect"].is_monotonic_increasing


@pytest.mark.parametrize("model_type", ["llama", "roberta"])
def test_the_whole_study_matches_hooks(tmp_path, model_type):
    """From the texts to the stored answers, with nothing but stock transformers."""
    simple = {"task.names": {c: f"w1{k}" for k, c in enumerate(CONCEPTS)}}
    study = affectscope.load_study(
        write_toy_study(tmp_path, model_type), NAMES | simple | {"samples.train": 4}
    )
    run, inputs = run_without_report(study, tmp_path / "run"), read_inputs(study.settings)
    naming, design = inputs.naming, build_naming_designs(inputs.naming, inputs.human.scores)[0]
    model, fold = load_stock_model(naming.source), design.folds[0]

    def at_answer(question):
        return [
            x[:, question.answer] for x in stock_pass(model, question.tokens, question.answer)[1:]
        ]

    read = [[at_answer(one) for one in naming.questions(texts)] for texts in naming.training]
    states, neurons = (
        torch.stack([torch.stack([x[i] for x in own]) for own in read]) for i in (0, 1)
    )
    mean, spread = states.mean((0, 1)), states.std((0, 1), correction=0)
    ratings = torch.tensor(design.ratings[1, fold.others]).float()
    along = torch.einsum(
        "c,cld->ld", ratings - ratings.mean(), ((states - mean) / spread).mean(1)[fold.others]
    )
    along /= along.norm(dim=1, keepdim=True)
    held = np.isin(np.arange(288), run.shards("masks").load("0")["neurons"][1]).reshape(3, 96)
    changes = {
        "erase": [
            lambda n, x: (
                x - (n == 1) * ((x - mean[n]) / spread[n] @ along[n]) * along[n] * spread[n]
            )
        ],
        "steer": [lambda n, x: x + (n == 1) * 0.25 * 32**0.5 * along[n] * spread[n]],
        "lesion": [
            None,
            lambda n, x: torch.where(torch.tensor(held[n]), neurons.mean((0, 1))[n], x),
        ],
    }
    shards, spellings = (
        run.shards("interventions"),
        [naming.answers.names.spellings[c] for c in fold.concepts],
    )
    for method, hooks in changes.items():
        found = shards.load(shards.units[0])[method][0, 1]
        expected = stock_names(model, naming.questions(fold.texts)[0], spellings, *hooks)
        np.testing.assert_allclose(found - found.mean(), expected, atol=1e-4)


def test_it_reaches_its_report_predicts_and_exports(study, tmp_path, command):
    texts = pd.concat(
        [toy_texts(), toy_texts(["neutral"], seed=1).assign(text=lambda t: t.text + " w29")]
    )
    brain = {
        "path": np.abs(np.subtract.outer(*[np.arange(6.0) ** 2] * 2)),
        "region": "V1",
        "emotions": CONCEPTS,
    }
    more = {
        "data.texts": texts,
        "data.brain": brain,
        "geometry": {"pooling": "text", "remove_neutral": 2},
    }
    run = affectscope.run(study, tmp_path / "run", NAMES | more, progress=False)

    page = (run.path / "report.html").read_text()
    assert page.index('id="figure-answer"') == page.index('id="figure-')
    assert set(run.results().layer_rsa["kind"]) == {"similarity", "attribute", "brain"}
    assert "no evidence, for any of the 4 attributes, that erasing" not in page
    naming = read_inputs(affectscope.load_study(study, NAMES).settings).naming
    (question,), _ = naming.answers.template.questions(["w1 w40"], 9)
    words = stock_names(load_stock_model(naming.source), question, naming.answers.names.spellings)
    scores = (
        np.log(np.bincount(naming.answers.owners, np.exp(words)))
        - run.results().facts["name_means"]
    )
    predicted = affectscope.predict(run, ["w1 w40", ""]).filter(like="p_")
    np.testing.assert_allclose(predicted.iloc[0], softmax(scores), atol=1e-4)

    command("export", run.path, "--out", tmp_path / "v.npz", "--site", "neurons", "--layer", 2)
    saved = np.load(tmp_path / "v.npz")
    assert (saved["vectors"].shape, saved["site"], saved["layer"]) == ((6, 1, 96), "neurons", [2])
    assert "there already" in command("export", run.path, "--out", tmp_path / "v.npz", status=2).err


def test_cores_and_the_order_of_the_ratings_change_no_effect(study, tmp_path):
    first = run_without_report(study, tmp_path / "a", NAMES | {"execution.cores": 1}).results()
    turned = pd.read_csv(tmp_path / "ratings.csv", index_col="concept").iloc[::-1, ::-1]
    second = run_without_report(study, tmp_path / "b", NAMES | {"data.ratings": turned}).results()
    pd.testing.assert_frame_equal(first.interventions, second.interventions)
    for table in (first.layer_rsa, first.layer_decoding):
        other = second.layer_rsa if "tau" in table else second.layer_decoding
        np.testing.assert_allclose(np.sort(table["p"]), np.sort(other["p"]))


def test_no_test_text_reaches_the_vectors(study, tmp_path):
    texts = toy_texts().assign(split=np.resize(["train", "train", "dev", "test"], 72))
    changed = texts.assign(
        text=texts["text"].mask(texts["split"] == "test", texts["text"] + " w20")
    )
    runs = [
        run_without_report(study, tmp_path / str(n), NAMES | {"data.texts": t})
        for n, t in enumerate([texts, changed])
    ]
    assert runs[0].vectors().equals(runs[1].vectors())
    assert not runs[0].results().interventions.equals(runs[1].results().interventions)


def test_a_model_and_ratings_need_no_texts(study, tmp_path):
    task = {**NAMES["task"], "sentences": [f"w{30 + n} {{name}}" for n in range(10)]}
    del task["ask"]
    results = run_without_report(
        study, tmp_path / "run", NAMES | {"task": task, "data.texts": "none"}
    ).results()
    assert results.has(results.declared()["interventions"])
    assert set(results.baselines["baseline"]) == {"name embeddings"}


def test_ratings_and_similarity_need_no_model(study, tmp_path):
    study.write_text('[data]\nratings = "ratings.csv"\nsimilarity = "similarity.csv"')
    run = affectscope.run(study, tmp_path / "run", progress=False)
    assert len(run.results().attribute_weights) == 4
    assert "No model was run" in (run.path / "report.html").read_text()


def test_ratings_of_texts_become_the_concepts_scores(study, tmp_path):
    texts = toy_texts().rename_axis("id").reset_index()
    rated = pd.DataFrame({"id": texts["id"], "length": texts["text"].str.len()})[::-1]
    data = {"data.texts": texts, "data.text_ratings": {"path": rated, "splits": ALL_SPLITS}}
    scores = read_inputs(affectscope.load_study(study, NAMES | data).settings).human.scores
    expected = texts["text"].str.len().groupby(texts["label"]).mean()
    assert scores["length"].to_dict() == pytest.approx(expected.to_dict())


def test_what_describes_the_raters_of_texts_is_no_attribute(study):
    texts, rng = toy_texts().rename_axis("id").reset_index(), np.random.default_rng(0)
    rated = pd.concat(
        texts[["id"]].assign(rater=rater, age=age, warmth=rng.integers(1, 8, len(texts)))
        for rater, age in ((1, 23), (2, 51))
    )
    data = {
        "data.texts": texts,
        "data.text_ratings": {"path": rated, "splits": ALL_SPLITS},
        "data.ratings": [],
    }

    scores = read_inputs(affectscope.load_study(study, NAMES | data).settings).human.scores

    expected = rated["warmth"].groupby(rated["id"].map(texts["label"]).to_numpy()).mean()
    assert list(scores) == ["warmth"]
    assert scores["warmth"].to_dict() == pytest.approx(expected.to_dict())
    data["data.text_ratings"] = rated.assign(wait=rng.uniform(300, 900, len(rated)))
    with pytest.raises(InputError, match="unclear which columns"):
        read_inputs(affectscope.load_study(study, NAMES | data).settings)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task.template": "no text"}, "template needs"),
        ({"task.names": {}}, "cannot spell it"),
        ({"task.names.joi": "w1"}, "joi"),
        ({"task.template": "{text}" + " it" * 130}, "no room"),
        ({"geometry.remove_neutral": 3}, "there are 0"),
        ({"extras.text_means": True}, 'needs task.ask = "prompts"'),
        ({"task.ask": "prompts", "data.texts": "none"}, "has no texts"),
    ],
)
def test_a_wrong_setting_is_named_before_any_work(study, overrides, message):
    with pytest.raises(InputError, match=message):
        affectscope.check(study, NAMES | overrides)


def test_a_line_break_may_be_typed_in_a_literal_string(study):
    study.write_text(study.read_text() + "[task]\ntemplate = '{text}\\nit is'")
    assert affectscope.load_study(study).settings.task.template == "{text}\nit is"
