"""Made-up stories whose words carry their emotion, and tiny random models to read them."""

import numpy as np
import pandas as pd

EMOTIONS = ["anger", "fear", "joy", "no emotion", "pride"]
FILLERS = [f"word{number}" for number in range(40)]
CUES = {emotion: [f"cue{i}x{j}" for j in range(3)] for i, emotion in enumerate(EMOTIONS)}
WORDS = [*FILLERS, *(cue for cues in CUES.values() for cue in cues)]


def make_stories(per_emotion=10, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        {
            "emotion": emotion,
            "text": " ".join([*rng.choice(FILLERS, 4), *rng.choice(CUES[emotion], 3)]),
            "pleasant": round(number + rng.normal(0, 0.3), 2),
            "attention": round(number % 2 + rng.normal(0, 0.3), 2),
        }
        for number, emotion in enumerate(EMOTIONS)
        for _ in range(per_emotion)
    ]
    return pd.DataFrame(rows).rename_axis("id").reset_index()


def write_vectors(path, size=24):
    rng = np.random.default_rng(1)
    vectors = {word: rng.normal(size=size).round(4) for word in WORDS}
    path.write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in vectors.items()))
    return vectors


def write_study(folder, stories=None, data="", rest=""):
    """A study on word vectors, which needs no model."""
    folder.mkdir(parents=True, exist_ok=True)
    (make_stories() if stories is None else stories).to_csv(folder / "stories.csv", index=False)
    write_vectors(folder / "vectors.txt")
    (folder / "study.toml").write_text(
        f'kind = "appraisal"\n[data]\nstories = "stories.csv"\n{data}\n'
        '[features.words]\nkind = "vectors"\npath = "vectors.txt"\n'
        "[evaluation]\nrepeats = 1\n[multitask]\nsteps = 30\nlearning_rate = 0.02\n"
        f'[inference]\npermutations = 99\nbootstraps = 99\n[execution]\ndevice = "cpu"\n{rest}'
    )
    return folder / "study.toml"


def save_model(folder, family):
    """A random `bert` or `t5` with a tokenizer of whole words."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    words = ["[PAD]", "[END]", "[UNK]", "[CLS]", "a", *WORDS, *" ".join(EMOTIONS).split()]
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="$A [END]" if family == "t5" else "[CLS] $A [END]",
        special_tokens=[("[CLS]", 3), ("[END]", 1)],
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="[UNK]", pad_token="[PAD]"
    ).save_pretrained(folder)
    torch.manual_seed(0)
    if family == "t5":
        config = transformers.T5Config(
            vocab_size=len(words), d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2
        )
        config.decoder_start_token_id, config.dense_act_fn = 0, "gelu_new"
        model = transformers.T5ForConditionalGeneration(config)
    else:
        config = transformers.BertConfig(
            vocab_size=len(words),
            hidden_size=16,
            num_hidden_layers=2,
            num_attention_heads=2,
            intermediate_size=32,
            max_position_embeddings=40,
            initializer_range=0.3,
        )
        model = transformers.BertModel(config)
    model.save_pretrained(folder)
    return str(folder)
