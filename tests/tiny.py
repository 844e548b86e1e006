"""Tiny models of every family, with random weights and a word-level tokenizer, made offline."""

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
COMMON = ["yes", "no", "positive", "negative", "is", "it", "?", ":", "."]
WORDS = [f"w{number}" for number in range(60)]
SIZES = {"num_hidden_layers": 3, "hidden_size": 32, "num_attention_heads": 4}
CONFIGS = {
    "roberta": {"intermediate_size": 96, "max_position_embeddings": 130, "type_vocab_size": 1},
    "xlm-roberta": {"intermediate_size": 96, "max_position_embeddings": 130},
    "camembert": {"intermediate_size": 96, "max_position_embeddings": 130},
    "bert": {"intermediate_size": 96, "max_position_embeddings": 128},
    "distilbert": {"hidden_dim": 96, "max_position_embeddings": 128},
    "gpt2": {"n_inner": 96, "n_positions": 128, "scale_attn_by_inverse_layer_idx": True},
    "llama": {"intermediate_size": 96, "num_key_value_heads": 2, "max_position_embeddings": 128},
    "mistral": {"intermediate_size": 96, "num_key_value_heads": 2, "sliding_window": 128},
    "qwen2": {"intermediate_size": 96, "num_key_value_heads": 1, "max_position_embeddings": 128},
}
GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2, "max_position_embeddings": 128}
LOCAL = GROUPED | {
    "head_dim": 16,
    "query_pre_attn_scalar": 4,
    "sliding_window": 4,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
}
STOCK_CONFIGS = {
    "qwen3": GROUPED | {"head_dim": 16},
    "gemma2": LOCAL | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": LOCAL,
    "gpt_neox": {"intermediate_size": 96},
    "phi3": GROUPED | {"original_max_position_embeddings": 128, "sliding_window": 4},
    "olmo2": GROUPED,
    "mixtral": GROUPED | {"num_local_experts": 4},
    "modernbert": {
        "intermediate_size": 96,
        "local_attention": 6,
        "cls_token_id": 0,
        "sep_token_id": 2,
    },
    "deberta-v2": {
        "intermediate_size": 96,
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": 8,
        "type_vocab_size": 2,
    },
    "bloom": {},
}
"""Families that the packed engine does not know. Their windows are shorter than the test texts."""
OWN_ATTENTION = ("deberta-v2", "bloom")
BACKENDS = [
    *((family, "packed") for family in CONFIGS),
    *((family, "padded" if family in OWN_ATTENTION else "stock") for family in STOCK_CONFIGS),
    *((family, backend) for family in ("roberta", "gpt2") for backend in ("stock", "padded")),
]


def tiny_tokenizer(words=WORDS):
    vocabulary = {word: i for i, word in enumerate(dict.fromkeys([*SPECIAL, *COMMON, *words]))}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    core.normalizer = normalizers.Lowercase()
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    names = ["bos_token", "pad_token", "eos_token", "unk_token", "mask_token"]
    special = dict(zip(names, SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, cls_token="<s>", sep_token="</s>", **special
    )


def tiny_model(model_type="roberta", vocabulary=None, seed=0, **settings):
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=vocabulary or len(SPECIAL + COMMON + WORDS),
        **{"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2},
        **(SIZES | (CONFIGS | STOCK_CONFIGS).get(model_type, {}) | settings),
    )
    torch.manual_seed(seed)
    is_decoder = type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING
    kind = transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModelForMaskedLM
    model = kind.from_config(config).eval().requires_grad_(False)
    for weights in model.parameters():  # so that no bias is 0 and no norm is the identity
        weights += 0.15 * torch.randn_like(weights)
    return model


def save_tiny_model(folder, model_type="roberta", words=WORDS, **settings):
    """A folder to give as `model.name`. Words outside `words` become the unknown token."""
    tokenizer = tiny_tokenizer(words)
    tiny_model(model_type, len(tokenizer), **settings).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
