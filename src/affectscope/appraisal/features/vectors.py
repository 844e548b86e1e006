"""The mean of a text's word vectors, from a word2vec, GloVe or fastText file."""

import mmap
import re
from collections.abc import Iterator, Sequence

import numpy as np

from affectscope.appraisal.features.base import Cost, Parts
from affectscope.appraisal.settings import FeatureSpace
from affectscope.data.locate import checksum, locate
from affectscope.errors import InputError

_WORD = re.compile(r"\w+(?:'\w+)?")
_HEADER = re.compile(rb"(\d+) (\d+)\s*")
_TEXT_ROW = re.compile(rb"\S+(?: [-+.\deE]+)+\s*")
LONGEST_ROW = 1 << 20


class WordVectors:
    """Only an index of the words is held in memory. Vectors are read from the file as needed."""

    def __init__(self, space: FeatureSpace) -> None:
        self._path, self._limit = locate(str(space.path)), space.max_text_tokens
        if not self._path.is_file():
            raise self._unreadable("it is a folder")
        with self._path.open("rb") as file:
            first, second = file.readline(LONGEST_ROW), file.readline(LONGEST_ROW)
        if header := _HEADER.fullmatch(first):
            self._start, self._size = len(first), int(header[2])
            is_text = _TEXT_ROW.fullmatch(second) and len(second.split()) == self._size + 1
            self._binary = not is_text
        elif _TEXT_ROW.fullmatch(first):
            self._start, self._size, self._binary = 0, len(first.split()) - 1, False
        else:
            raise self._unreadable("its first line is neither two counts nor a word and numbers")
        self.revision = checksum(self._path)

    def _unreadable(self, reason: str) -> InputError:
        return InputError(
            f"Cannot read word vectors from {self._path}: {reason}. It should be a whole, "
            "unpacked word2vec, GloVe or fastText .vec file."
        )

    def cost(self, texts: Sequence[str]) -> Cost:
        return Cost(0, self._path.stat().st_size / 8)

    def load(self, device: str) -> None:
        with self._path.open("rb") as file:
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._places: dict[bytes, int] = {}
        for word, place in self._entries():
            self._places.setdefault(word, place)

    def _entries(self) -> Iterator[tuple[bytes, int]]:
        """Each word, and where its vector starts."""
        data, at = self._data, self._start
        while (space := data.find(b" ", at)) >= 0:
            yield data[at:space].strip(), space + 1
            at = space + 1 + 4 * self._size if self._binary else self._line_end(space)
        if at > len(data):
            raise self._unreadable("it ends in the middle of a vector")

    def _line_end(self, place: int) -> int:
        end = self._data.find(b"\n", place)
        return len(self._data) if end < 0 else end

    def _vector(self, place: int) -> np.ndarray:
        if self._binary:
            return np.frombuffer(self._data[place : place + 4 * self._size], "<f4")
        row = self._data[place : self._line_end(place)].split()
        try:
            return np.array(row[-self._size :], np.float32).reshape(self._size)
        except ValueError:
            raise self._unreadable(
                f"the row at byte {place} has not {self._size} numbers"
            ) from None

    def _place(self, word: str) -> int | None:
        return self._places.get(word.encode()) or self._places.get(word.lower().encode())

    def encode(self, texts: Sequence[str], cores: int) -> tuple[Parts, np.ndarray]:
        """Words that the file lacks are skipped; a text with no other gets zeros."""
        words = [_WORD.findall(text.replace("\u2019", "'")) for text in texts]
        places = [list(filter(None, map(self._place, own[: self._limit]))) for own in words]
        vectors = {place: self._vector(place) for place in set().union(*places)}
        means = np.zeros((len(texts), self._size), np.float32)
        for row, own in enumerate(places):
            if own:
                means[row] = np.mean([vectors[place] for place in own], axis=0)
        return {"text": means}, np.array([len(own) > self._limit for own in words])
