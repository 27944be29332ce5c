"""Runs a bundle's networks on onnxruntime.

One CNN reads each piece alone. A second network adds its headings, labels and neighbours. A deeper
CNN then reads only the pieces that may concern an embolus, and says what they assert.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from radsect import batching
from radsect.exam import Exam
from radsect.model import bundle, columns, features
from radsect.model.bundle import Bundle
from radsect.model.vectors import Vectors
from radsect.text.outline import Outline

Floats = NDArray[np.float32]

#: A piece whose score for concerning an embolus is above this, a chance of 1 in 150, is a suspect.
SUSPECT = -5.0
_MOST_CHARACTERS = 60_000  # The CNN needs 3 KB for each token.
_MOST_PLACES = 6_000  # The reports of a batch are padded to the length of its longest.
_MOST_SUSPECTS = 100


class Scores(NamedTuple):
    """Logits, in the order of `columns`."""

    pieces: Floats
    reports: Floats
    #: The numbers of the pieces that may concern an embolus, and a row of Assertions for each.
    suspects: features.Indices
    assertions: Floats


def session(network: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # Scale by processes.
    options.enable_mem_pattern = False  # No two batches have the same shape.
    options.enable_cpu_mem_arena = False  # It would keep what the longest report needed.
    return onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])


class Networks:
    """It keeps a table of word vectors, so one thread may use it at a time."""

    def __init__(self, source: Bundle) -> None:
        self._vectors = Vectors(source)
        self._sentences = session(source.files[bundle.SENTENCES])
        self._context = session(source.files[bundle.CONTEXT])
        self._assertions = session(source.files[bundle.ASSERTIONS])

    def score(self, outlines: Sequence[Outline], exams: Sequence[Exam]) -> Scores:
        """The pieces of all the reports are numbered end to end, from 0."""
        parts, done = [], 0
        for run in _runs([len(outline.pieces) for outline in outlines]):
            part = self._score(outlines[run], exams[run])
            parts.append(part._replace(suspects=part.suspects + done))
            done += len(part.pieces)
        return (
            parts[0] if len(parts) == 1 else Scores(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def _score(self, outlines: Sequence[Outline], exams: Sequence[Exam]) -> Scores:
        texts = [piece.text for outline in outlines for piece in outline.pieces]
        placed = features.layout(outlines, exams)
        inputs = {"pooled": self._pooled(texts), **placed._asdict()}
        pieces, reports, states = self._context.run(None, inputs)
        is_sentence = placed.cues[:, 0] == 0
        chosen = np.flatnonzero(is_sentence[1:] & (pieces[1:, columns.EMBOLISM] > SUSPECT)) + 1
        assertions = self._asserted(chosen, placed, texts, states)
        return Scores(pieces[1:], reports[1:], chosen - 1, assertions)

    def _pooled(self, texts: list[str]) -> Floats:
        """A row for "none", then one for each text."""
        is_small = sum(map(len, texts)) <= _MOST_CHARACTERS
        parts = [texts] if is_small else batching.batches(texts, len, _MOST_CHARACTERS, least=50)
        rows = [self._sentences.run(None, self._vectors.inputs(part))[0] for part in parts]
        pooled: Floats = rows[0] if is_small else np.vstack([rows[0][:1], *[r[1:] for r in rows]])
        return pooled

    def _asserted(
        self, chosen: features.Indices, placed: features.Layout, texts: list[str], states: Floats
    ) -> Floats:
        found = [np.zeros((0, len(columns.ASSERTIONS)), np.float32)]
        for start in range(0, len(chosen), _MOST_SUSPECTS):
            # One more on each side, so that the first and the last keep their neighbours.
            first = max(0, start - 1)
            part = chosen[first : start + _MOST_SUSPECTS + 1]
            rows, around = features.suspects(part, placed)
            inputs = self._vectors.inputs([texts[row - 1][: features.CLOSELY_READ] for row in rows])
            (scores,) = self._assertions.run(
                None, inputs | {"around": around, "states": states[part]}
            )
            found.append(scores[start - first :][:_MOST_SUSPECTS])
        return np.concatenate(found)


def _runs(lengths: list[int]) -> Iterator[slice]:
    start = longest = 0
    for number, length in enumerate(lengths):
        longest = max(longest, length)
        if number > start and longest * (number - start + 1) > _MOST_PLACES:
            yield slice(start, number)
            start, longest = number, length
    yield slice(start, len(lengths))
