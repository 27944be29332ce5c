"""A bundle's word vectors, worked out for each word when it is first met."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radsect.model import features
from radsect.model.bundle import Bundle

# A feed brings new words for ever, so the table is emptied when it gets this big.
_MOST_WORDS = 40_000


class Vectors:
    def __init__(self, bundle: Bundle) -> None:
        self._embeddings = bundle.embeddings()
        words = bundle.words()
        self._vocabulary = features.Vocabulary(words, len(self._embeddings) - len(words) - 1)
        self._lexicon = features.Lexicon()
        self._forget()

    def inputs(self, texts: Sequence[str]) -> dict[str, NDArray[np.generic]]:
        """What a network needs to read the texts: their tokens, and a vector for each."""
        if max(len(self._lexicon), len(self._lexicon.tokens)) > _MOST_WORDS:
            self._forget()
        tokens = features.tokens(texts, self._lexicon)
        self._add_new_words()
        return {"words": self._table, **tokens._asdict()}

    def _forget(self) -> None:
        self._lexicon.forget()
        self._table = np.zeros((1024, self._embeddings.shape[1]), np.float32)
        self._known = 1

    def _add_new_words(self) -> None:
        tokens = self._lexicon.tokens
        if len(tokens) > len(self._table):
            # Rows of zeros take no memory until they are written.
            larger = np.zeros((2 * len(tokens), self._table.shape[1]), np.float32)
            larger[: self._known] = self._table[: self._known]
            self._table = larger
        while self._known < len(tokens):
            new = tokens[self._known : self._known + 1024]
            rows, weights, starts = self._vocabulary.bags(new)
            weighted = self._embeddings[rows] * weights[:, None]
            self._table[self._known : self._known + len(new)] = np.add.reduceat(weighted, starts)
            self._known += len(new)
