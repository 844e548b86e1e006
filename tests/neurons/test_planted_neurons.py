"""A model built so that twenty known neurons carry valence, and its answers depend on them."""

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import tiny_model, tiny_tokenizer
from toy_study import run_without_report, toy_texts

CONCEPTS = [f"concept {letter}" for letter in "abcdefghijklmnop"]
VALENCE = np.concatenate([np.linspace(-2, -0.7, 8), np.linspace(0.7, 2, 8)])
PLANTED = np.arange(300, 320)
CONSTANT, RAW_VALENCE, IS_CONCEPT, RELAYED, CLASH, UNREAD, IDENTITY = range(7)
STUDY = """
model = { name = "model" }
data = { texts = "texts.csv", ratings = "ratings.csv" }
prompts = { start = "data", template = "{}", length = 1 }
tuning = { steps = 2, learning_rate = 1e-4, offset_learning_rate = 1e-4 }
lesions = { sizes = [20], controls = 79, spare = 0 }
interventions = { lesion_share = 0.01, lesion_depth = 0 }
inference = { permutations = 499 }
"""


def planted_model(tokenizer, relays):
    """The planted neurons relay a word's valence. In layer 1 the prompt attends to a word of the
    opposite valence, and answers "no" if it finds one. All other neurons write where nothing reads.
    """
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 1, "num_key_value_heads": 1}
    model = tiny_model("llama", intermediate_size=1024, tie_word_embeddings=False, **sizes)
    for name, weights in model.named_parameters():
        weights.fill_("norm" in name)
    words = model.get_input_embeddings().weight
    words[:, CONSTANT] = 8
    for number, valence in enumerate(VALENCE):
        word = words[tokenizer.convert_tokens_to_ids(f"w{number}")]
        word[RAW_VALENCE], word[IS_CONCEPT], word[IDENTITY + number] = valence, 1, 1
    for layer in model.model.layers:
        layer.mlp.gate_proj.weight[:, CONSTANT] = 0.2
        layer.mlp.up_proj.weight[:, IDENTITY : IDENTITY + 16].normal_()
        layer.mlp.down_proj.weight[UNREAD] = 0.02 * torch.rand(1024) * (-1) ** torch.arange(1024)
    first, attention = model.model.layers[0].mlp, model.model.layers[1].self_attn
    first.up_proj.weight[PLANTED] *= 0.1
    first.up_proj.weight[PLANTED, RAW_VALENCE] = 1
    first.down_proj.weight[:, PLANTED] = 0
    first.down_proj.weight[RELAYED if relays else UNREAD, PLANTED] = 0.01
    slowest_rotation = 15
    attention.q_proj.weight[slowest_rotation, RELAYED] = -400
    attention.k_proj.weight[slowest_rotation, RELAYED] = 400
    attention.v_proj.weight[0, IS_CONCEPT] = attention.o_proj.weight[CLASH, 0] = 1
    yes, no = tokenizer.convert_tokens_to_ids(["yes", "no"])
    model.lm_head.weight[no, CLASH], model.lm_head.weight[yes, CONSTANT] = 1, 0.4 / 8
    return model


@pytest.mark.parametrize("relays", [True, False], ids=["needed", "idle"])
def test_the_study_finds_planted_neurons_and_whether_they_matter(tmp_path, relays):
    tokenizer = tiny_tokenizer()
    planted_model(tokenizer, relays).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    toy_texts(CONCEPTS, each=30).to_csv(tmp_path / "texts.csv", index=False)
    ratings = {"concept": CONCEPTS, "valence": VALENCE}
    ratings |= dict(
        zip(["arousal", "control"], np.random.default_rng(0).random((2, 16)), strict=True)
    )
    pd.DataFrame(ratings).to_csv(tmp_path / "ratings.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)

    results = run_without_report(tmp_path / "study.toml", tmp_path / "run").results()

    top = results["top_neurons"].query("attribute == 'valence'")
    assert set(top["neuron"]) == set(PLANTED)
    assert (top["q"] <= 0.05).all()
    effects = results["attribute_effects"].set_index("attribute")
    assert list(effects.index[effects["q"] <= 0.05]) == (["valence"] if relays else [])
    assert effects.loc["valence", "drop"] == pytest.approx(0.25 if relays else 0, abs=0.08)
    tracked = results["interventions"].set_index("attribute")
    assert list(tracked.index[tracked["q"] <= 0.05]) == (["valence"] if relays else [])
