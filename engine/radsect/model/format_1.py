"""A bundle of format 1, which a site trained on 0.1.0. It knows the chest's sections alone."""

import numpy as np

from radsect import batching
from radsect.model import bundle, decisions, network
from radsect.model.bundle import Bundle
from radsect.model.decisions import Filing
from radsect.model.vectors import Vectors

SLUGS = bundle.SECTIONS[1]
_MOST_CHARACTERS = 60_000


class ChestFiler:
    def __init__(self, source: Bundle) -> None:
        self._vectors = Vectors(source)
        self._session = network.session(source.files[bundle.NETWORK])
        self._thresholds = source.manifest.thresholds

    def file(self, sentences: list[tuple[str, str]]) -> list[Filing]:
        """One report's sentences in order, each with its sub-heading."""
        parts = batching.batches(sentences, lambda one: len(one[0]), _MOST_CHARACTERS, least=50)
        return [filing for part in parts for filing in self._file(part)]

    def _file(self, sentences: list[tuple[str, str]]) -> list[Filing]:
        count = len(sentences)
        texts = [text for text, _ in sentences] + [
            heading or "Findings" for _, heading in sentences
        ]
        # Each sentence's heading, the sentence before it and the one after it. Text 0 is "none".
        numbers = np.arange(1, count + 1)
        context = np.zeros((count + 1, 3), np.int64)
        context[1:] = np.column_stack((numbers + count, numbers - 1, (numbers + 1) % (count + 1)))
        scores = self._session.run(None, self._vectors.inputs(texts) | {"context": context})[0][1:]
        first, member = scores[:, : len(SLUGS)], scores[:, len(SLUGS) : 2 * len(SLUGS)]
        return decisions.file(first, member, scores[:, -1], SLUGS, self._thresholds)
