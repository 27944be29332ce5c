"""Turns sentences into the network's inputs. Training uses this same code."""

import re
import sys
import unicodedata
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.lang.en import English

Indices = NDArray[np.int64]
#: A report's sentences in order, each with the heading that it stands under.
Prose = Sequence[tuple[str, str]]

_FOLD = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789", b"abcdefghijklmnopqrstuvwxyz000000000"
)
_BOUNDARY = b"\xff"  # No UTF-8 text holds this byte.
_LONGEST_WORD = 80
_NUMBER = re.compile(r"0[0.,/:-]*0")
# These say nothing about anatomy. Without them a filter sees further, and has a fifth less to do.
_IGNORED = frozenset({".", "-", "the", "a", "an"})
_NGRAM_SIZES = (4, 5)


class Vocabulary:
    """Maps a token to rows of the embedding table: its own, then its character n-grams'."""

    def __init__(self, words: Sequence[str], buckets: int) -> None:
        self.words = words
        self.buckets = buckets
        self._rows = {word: row for row, word in enumerate(words, 1)}  # Row 0 is any other word.

    def __len__(self) -> int:
        return 1 + len(self.words) + self.buckets

    def bags(self, tokens: Sequence[str]) -> tuple[Indices, NDArray[np.float32], Indices]:
        """Rows, their weights, and where each token's rows start."""
        rows: list[int] = []
        weights: list[float] = []
        starts = []
        first_bucket = 1 + len(self.words)
        for token in tokens:
            marked = f"<{token}>".encode()
            ngrams = [
                first_bucket + zlib.crc32(marked[at : at + size]) % self.buckets
                for size in _NGRAM_SIZES
                for at in range(max(1, len(marked) - size + 1))
            ]
            starts.append(len(rows))
            rows += [self._rows.get(token, 0), *ngrams]
            weights += [1.0] + [len(ngrams) ** -0.5] * len(ngrams)
        return np.array(rows, np.int64), np.array(weights, np.float32), np.array(starts, np.int64)


class Lexicon(dict[bytes, bytes]):
    """Numbers the tokens met so far, from 1. Number 0 is the edge of a sentence.

    spaCy's rules never cross white space, so it is asked once about each distinct word, and the
    answer is kept as packed token numbers.
    """

    def __init__(self) -> None:
        self._nlp = English()
        self.tokens: list[str] = []
        self._numbers: dict[str, int] = {}
        self.forget()

    def forget(self) -> None:
        self.clear()
        self._numbers.clear()
        self.tokens[:] = [""]
        self[_BOUNDARY] = bytes(8)

    def numbers(self, texts: Sequence[str]) -> Indices:
        """The texts' tokens end to end, with a 0 before, between and after the texts."""
        joined = b" \xff ".join([b"", *map(str.encode, texts), b""]).translate(_FOLD)
        return np.frombuffer(b"".join(map(self.__getitem__, joined.split())), np.int64)

    def __missing__(self, word: bytes) -> bytes:
        plain = unicodedata.normalize("NFKD", word[:_LONGEST_WORD].decode(errors="ignore"))
        with self._nlp.memory_zone():
            tokens = [token.text for token in self._nlp.tokenizer(_NUMBER.sub("0", plain.lower()))]
        packed = b"".join(self._number(token) for token in tokens if token not in _IGNORED)
        if len(word) <= _LONGEST_WORD:
            self[word] = packed
        return packed

    def _number(self, token: str) -> bytes:
        number = self._numbers.setdefault(token, len(self.tokens))
        if number == len(self.tokens):
            self.tokens.append(token)
        return number.to_bytes(8, sys.byteorder)


class Batch(NamedTuple):
    """Reports packed end to end, with no padding. Text 0 and sentence 0 stand for "none"."""

    #: For each token: the numbers of the token before it, itself and the one after it.
    windows: Indices
    #: For each token: the text that it belongs to. Sentences come first, then headings.
    owners: Indices
    #: For each sentence: the text of its heading, the sentence before it and the one after it.
    context: Indices
    #: One zero for each text.
    texts: NDArray[np.float32]


def pack(reports: Sequence[Prose], lexicon: Lexicon) -> Batch:
    texts = [text for report in reports for text, _ in report]
    count = len(texts)
    headings = {"": 0}
    context = np.zeros((count + 1, 3), np.int64)
    context[1:, 0] = [
        headings.get(heading) or headings.setdefault(heading, count + len(headings))
        for report in reports
        for _, heading in report
    ]
    context[1:, 1] = np.arange(count)
    context[1:-1, 2] = np.arange(2, count + 1)
    ends = np.cumsum([len(report) for report in reports])
    context[ends, 2] = 0
    context[ends[ends < count] + 1, 1] = 0

    numbers = lexicon.numbers([*texts, *list(headings)[1:]])
    places = np.flatnonzero(numbers)
    windows = numbers[places[:, None] + np.array([-1, 0, 1])]
    owners = places - np.arange(len(places))
    return Batch(windows, owners, context, np.zeros(count + len(headings), np.float32))
