"""A text in a template, and the names that can answer it, as tokens."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affectscope.errors import InputError
from affectscope.lm.chat import render_chat
from affectscope.lm.source import ModelSource

TEXT, NAME = "{text}", "{name}"
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"


@dataclass(frozen=True)
class Question:
    tokens: np.ndarray
    answer: int
    """The place at which the name is read: a decoder's last token, or the mask."""
    text: slice
    """The places of the text's own tokens."""


@dataclass(frozen=True)
class Names:
    """Names as a tree: node 0 is the answer position, and each other adds a token to its parent."""

    spellings: tuple[tuple[int, ...], ...]
    in_turn: bool
    """A decoder reads a name's tokens one after another. At a mask, their logits are averaged."""

    @cached_property
    def nodes(self) -> list[tuple[int, ...]]:
        return list(dict.fromkeys([(), *(path for _, path, _, _ in self._steps)]))

    @cached_property
    def _steps(self) -> list[tuple[int, tuple[int, ...], int, float]]:
        return [
            (number, name[:place], token, 1) if self.in_turn else (number, (), token, 1 / len(name))
            for number, name in enumerate(self.spellings)
            for place, token in enumerate(name)
        ]

    @cached_property
    def ancestors(self) -> np.ndarray:
        """[node, node]: whether the second is on the first's path."""
        return np.array(
            [[one[: len(other)] == other for other in self.nodes] for one in self.nodes]
        )

    @cached_property
    def readout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each logit's node and token, and the weights [logit, name] that sum them."""
        names, paths, tokens, shares = zip(*self._steps, strict=True)
        weights = np.zeros((len(names), len(self.spellings)), np.float32)
        weights[np.arange(len(names)), names] = shares
        return np.array([self.nodes.index(path) for path in paths]), np.array(tokens), weights

    def choice(self, among: Sequence[int]) -> "Names":
        """Some of the names, each cut after the token that tells it from the others."""
        names = [self.spellings[number] for number in among]

        def cut(name: tuple[int, ...]) -> tuple[int, ...]:
            starts = (name[:end] for end in range(1, len(name)))
            return next((s for s in starts if sum(n[: len(s)] == s for n in names) == 1), name)

        return Names(tuple(map(cut, names) if self.in_turn else names), self.in_turn)


def _needs_space_after(character: str) -> bool:
    """Wide scripts put no space between words, except Korean."""
    is_wide = unicodedata.east_asian_width(character) in "WF"
    is_hangul = unicodedata.name(character, "").startswith("HANGUL")
    return (is_hangul or not is_wide) and character not in "\n\"'\u201c("


@dataclass(frozen=True)
class Template:
    source: ModelSource
    before: str
    lead: str
    """From the text to the name."""
    after: str
    """For a masked model, the mask and what follows it."""
    space: str
    chat: bool

    @classmethod
    def of(cls, source: ModelSource, template: str, chat: bool) -> "Template":
        """In a chat, the last line begins the model's reply, and the rest is the user's message."""
        tokenizer = source.tokenizer
        written, marked, ending = template.partition(NAME)
        lead = written.rstrip(" ")
        space = " " if lead != written or (not marked and _needs_space_after(lead[-1])) else ""
        if chat:
            message, _, reply = lead.rpartition("\n")
            if not (source.causal and tokenizer.chat_template and TEXT in message):
                raise InputError(
                    f"task.chat needs a model with a chat template, and a line break after {TEXT} "
                    "in task.template. Change them, or set task.chat = false."
                )
            lead = render_chat(tokenizer, message, reply)
        if not (source.causal or tokenizer.mask_token):
            raise InputError(f"The tokenizer of {source.name} has no mask token.")
        after = "" if source.causal else space + tokenizer.mask_token + (ending if marked else ".")
        before, _, lead = lead.partition(TEXT)
        return cls(source, before, lead, after, space, chat)

    def questions(self, texts: Sequence[str], limit: int) -> tuple[list[Question], np.ndarray]:
        """Each text in the template, and whether it was cut to `limit` tokens."""
        tokenizer = self.source.tokenizer
        own, cut = self.source.encode(texts, limit)
        shown = [
            self._plain(tokenizer.decode(tokens) if was_cut else text)
            for text, tokens, was_cut in zip(texts, own, cut, strict=True)
        ]
        encoded = tokenizer(
            [self.before + text + self.lead + self.after for text in shown],
            add_special_tokens=not self.chat,
            return_offsets_mapping=True,
            return_special_tokens_mask=True,
        )
        parts = (encoded[key] for key in ("input_ids", "offset_mapping", "special_tokens_mask"))
        return list(map(self._question, shown, *parts)), cut

    @cached_property
    def length(self) -> int:
        """In tokens, with no text."""
        (empty,), _ = self.questions([""], 1)
        return len(empty.tokens)

    def _plain(self, text: str) -> str:
        """A typed `<mask>` or `<|im_end|>` stays text."""
        for special in self._specials:
            text = text.replace(special, f"{special[0]} {special[1:]}")
        return text

    @cached_property
    def _specials(self) -> list[str]:
        added = self.source.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special]

    def _question(self, text: str, ids: list[int], spans: list, added: list[int]) -> Question:
        starts, ends = np.array(spans).T
        own = np.flatnonzero((ends > len(self.before)) & (starts < len(self.before) + len(text)))
        if self.source.causal:
            ids = ids[: len(added) - added[::-1].index(0)]  # without a closing token
        answer = (
            len(ids) - 1 if self.source.causal else ids.index(self.source.tokenizer.mask_token_id)
        )
        places = slice(own[0], own[-1] + 1) if len(own) else slice(answer, answer + 1)
        return Question(np.array(ids, dtype=np.int64), answer, places)

    def names(self, words: Sequence[str]) -> Names:
        source, context = self.source, self.source.tokens(self.lead)
        spellings: dict[tuple[int, ...], str] = {}
        for word in words:
            joined = source.tokens(self.lead + self.space + word)
            apart = joined[: len(context)] == context
            tokens = tuple(joined[len(context) :] if apart else self._encode_alone(word))
            if not tokens or source.tokenizer.unk_token_id in tokens or tokens in spellings:
                fault = f"tell it from {spellings[tokens]!r}" if tokens in spellings else "spell it"
                raise InputError(
                    f"The name {word!r} cannot be an answer: {source.name} cannot {fault}. Give "
                    "the concept another wording in task.names, or choose a model for its language."
                )
            spellings[tokens] = word
        return Names(tuple(spellings), source.causal)

    def _encode_alone(self, word: str) -> list[int]:
        """Return the tokens of a name that would merge with the template's last token."""
        tokens = self.source.tokens(self.space + word)
        pieces = self.source.tokenizer.convert_ids_to_tokens(tokens)
        # SentencePiece marks the start of its input as the start of a word.
        return tokens[1:] if not self.space and pieces[:1] == [WORD_START] else tokens
