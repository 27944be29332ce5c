"""Turns a report's pieces into the network's inputs. Training uses this same code."""

import re
import sys
import unicodedata
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.lang.en import English

from radsect.exam import Exam, Modality
from radsect.report import Part
from radsect.sections import BODY
from radsect.text.outline import Outline

Indices = NDArray[np.int64]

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

    spaCy's rules never cross white space, so it is asked once about each distinct word. The answer
    is kept as the bytes of 64-bit numbers: b"(rll)" maps to those of "(", "rll" and ")". One
    `bytes.join` then gives a whole batch's array, with no Python step for each token.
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


class Tokens(NamedTuple):
    """Texts packed end to end, with no padding. Text 0 stands for "none", and has no token."""

    #: For each token: the numbers of the token before it, itself and the one after it.
    windows: Indices
    #: For each token: the text that it belongs to, from 1.
    owners: Indices
    #: One zero for each text.
    texts: NDArray[np.float32]


def tokens(texts: Sequence[str], lexicon: Lexicon) -> Tokens:
    numbers = lexicon.numbers(texts)
    places = np.flatnonzero(numbers)
    windows = numbers[places[:, None] + np.array([-1, 0, 1])]
    return Tokens(windows, places - np.arange(len(places)), np.zeros(len(texts) + 1, np.float32))


class Layout(NamedTuple):
    """Where each piece stands. Piece 0 stands for "none", and is a report of its own."""

    #: For each piece: four rows of one table of cues. See CUES.
    cues: Indices
    #: For each piece: the piece that is its nearest label.
    labels: Indices
    #: For each piece: its report.
    reports: Indices
    #: For each report: its pieces in order, and then zeros.
    order: Indices
    lengths: NDArray[np.int32]
    #: For each piece: where it is in `order`, counted row by row.
    places: Indices


_PARTS = {part: number for number, part in enumerate([None, *Part])}
_SHAPES = 12  # The line breaks before a piece, its list marker, and its full stop.
_EXAMS = 2 * (BODY + 1)  # Its regions, and whether it is a radiograph.
#: A piece's cues are the part that it opens, the part that it is under, its shape and its exam.
CUES = 2 * len(_PARTS) + _SHAPES + _EXAMS


def layout(outlines: Sequence[Outline], exams: Sequence[Exam]) -> Layout:
    pieces = [piece for outline in outlines for piece in outline.pieces]
    lengths = np.array([1, *[len(outline.pieces) for outline in outlines]], np.int32)
    reports = np.repeat(np.arange(len(lengths)), lengths)
    firsts = (np.cumsum(lengths) - lengths)[reports]
    places = reports * lengths.max() + np.arange(len(reports)) - firsts
    order = np.zeros(len(lengths) * lengths.max(), np.int64)
    order[places] = np.arange(len(reports))

    cues = np.zeros((len(reports), 4), np.int64)
    cues[1:, 0] = [_PARTS[piece.part] for piece in pieces]
    cues[1:, 1] = [_PARTS[part] for outline in outlines for part in outline.under]
    cues[1:, 2] = [
        4 * min(piece.breaks, 2) + 2 * bool(piece.marker) + (piece.text[-1:] == ".")
        for piece in pieces
    ]
    cues[:, 3] = np.array([0, *map(_exam_cue, exams)])[reports]
    cues += np.cumsum([0, len(_PARTS), len(_PARTS), _SHAPES])

    nearest = [labels[-1] if labels else -1 for outline in outlines for labels in outline.labels]
    own = np.array([-1, *nearest])
    labels = np.where(own < 0, 0, own + firsts)
    return Layout(cues, labels, reports, order.reshape(len(lengths), -1), lengths, places)


def _exam_cue(exam: Exam) -> int:
    if not exam.is_sectioned:
        return 0
    return 2 * (exam.regions & BODY) + (exam.modality is Modality.RADIOGRAPH)


#: How many characters of a suspect are read.
CLOSELY_READ = 1500


class Suspects(NamedTuple):
    """The pieces that may concern an embolus, for the second network to read closely."""

    #: The pieces to read: the suspects, and their labels.
    rows: Indices
    #: For each suspect: its own text among those, its label's, and those of the sentences before
    #: and after it if they are suspects too.
    around: Indices


def suspects(chosen: Indices, placed: Layout) -> Suspects:
    rows = np.setdiff1d(np.concatenate((chosen, placed.labels[chosen])), [0])
    texts = np.zeros(len(placed.reports) + 1, np.int64)
    texts[rows] = np.arange(1, len(rows) + 1)
    is_chosen = np.zeros(len(texts), bool)
    is_chosen[chosen] = True
    reports = np.append(placed.reports, -1)
    neighbours = [
        np.where(is_chosen[beside] & (reports[beside] == reports[chosen]), texts[beside], 0)
        for beside in (chosen - 1, chosen + 1)
    ]
    return Suspects(
        rows, np.column_stack((texts[chosen], texts[placed.labels[chosen]], *neighbours))
    )
