"""The tokens of prompts and names, across scripts, tokenizers and chat templates."""

from dataclasses import replace

import pytest
import transformers
from tiny import save_tiny_model, tiny_tokenizer
from tokenizers import Tokenizer, models, pre_tokenizers

from affectscope.lm.questions import Template
from affectscope.lm.source import open_model
from affectscope.neurons.corpus import as_written

TURNS = (
    "{{ strftime_now('%d %B %Y') }}{% for m in messages %}<{{ m.role }}>"
    "{% if m.role == 'assistant' %}<final>{% endif %}{{ m.content }}<end>{% endfor %}"
)
GENERATION_PROMPTS = {
    "<assistant>": "<assistant><final>",
    "<assistant><think>": "<assistant><final>",
    "<assistant><think>{{ '' if enable_thinking else '</think>' }}": "<assistant><think></think>",
}
"""Each with what must precede the reply."""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return open_model(save_tiny_model(tmp_path_factory.mktemp("model"), "llama"))


def build_sentencepiece_tokenizer(pieces):
    vocabulary = [("<unk>", 0.0), *((piece, -1.0) for piece in ["▁", *pieces])]
    core = Tokenizer(models.Unigram(vocabulary, unk_id=0))
    core.pre_tokenizer = pre_tokenizers.Metaspace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>")


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("감정은", " "),
        ("感到", ""),
        ("感じる", ""),
        ("feels", " "),
        ('feels "', ""),
        ("感到 ", " "),
    ],
)
def test_template_space_before_name_follows_script(source, ending, expected):
    assert Template.of(source, "{text} " + ending, chat=False).space == expected


def test_names_merged_with_template_get_no_word_start_token(source):
    tokenizer = build_sentencepiece_tokenizer(["很", "很难过", "难过", "生气"])
    template = Template.of(replace(source, tokenizer=tokenizer), "{text}很", chat=False)
    spellings = template.names(["难过", "生气"]).spellings
    assert [tokenizer.convert_ids_to_tokens(list(name)) for name in spellings] == [
        ["难过"],
        ["生气"],
    ]


@pytest.mark.parametrize("reply", ["It is", ""])
@pytest.mark.parametrize(("prompt", "expected"), GENERATION_PROMPTS.items())
def test_chat_continues_reply_with_fixed_date_and_no_reasoning(source, prompt, expected, reply):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = TURNS + "{% if add_generation_prompt %}" + prompt + "{% endif %}"
    template = Template.of(replace(source, tokenizer=tokenizer), "{text}?\n" + reply, chat=True)
    assert template.before == "26 July 2024<user>"
    assert template.lead == f"?<end>{expected}{reply}"


def test_as_written_lowercases_turkish_dotted_capital():
    assert as_written("İğrenme") == "iğrenme"
