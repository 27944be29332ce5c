"""Runs a bundle's CNN on onnxruntime."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from radsect.model import features
from radsect.model.bundle import NETWORK, Bundle

Scores = NDArray[np.float32]

# A feed brings new words for ever, so the table of word vectors is emptied when it gets this big.
_MOST_WORDS = 40_000
_MOST_TOKENS = 12_000  # The network needs 3 KB for each.
_CONTEXT_REACH = 3  # A sentence is affected by this many before it, and one after.


class Model:
    """Scores sentences. It keeps a table of word vectors, so one thread may use it at a time."""

    def __init__(self, bundle: Bundle) -> None:
        self.identity = bundle.identity
        self.thresholds = bundle.manifest.thresholds
        self._embeddings = bundle.embeddings()
        words = bundle.words()
        self._vocabulary = features.Vocabulary(words, len(self._embeddings) - len(words) - 1)
        self._lexicon = features.Lexicon()
        self._forget()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # Scale by processes.
        options.enable_mem_pattern = False  # No two batches have the same shape.
        self._session = onnxruntime.InferenceSession(
            bundle.files[NETWORK], options, providers=["CPUExecutionProvider"]
        )

    def score(self, reports: Sequence[features.Prose]) -> Scores:
        """A row of logits for each sentence, in the columns that `sections` names."""
        batch = self._pack(reports)
        if len(batch.owners) <= _MOST_TOKENS:
            return self._run(batch)
        return np.concatenate([part for report in reports for part in self._in_parts(report)])

    def _in_parts(self, report: features.Prose) -> Iterator[Scores]:
        """The same scores in bounded memory. Each part is read with the sentences around it."""
        start = size = 0
        for stop, (text, _) in enumerate(report, 1):
            size += len(text)
            if size > _MOST_TOKENS or stop == len(report):
                first = max(0, start - _CONTEXT_REACH)
                scores = self._run(self._pack([report[first : stop + 1]]))
                yield scores[start - first : stop - first]
                start, size = stop, 0

    def _pack(self, reports: Sequence[features.Prose]) -> features.Batch:
        if max(len(self._lexicon), len(self._lexicon.tokens)) > _MOST_WORDS:
            self._forget()
        return features.pack(reports, self._lexicon)

    def _run(self, batch: features.Batch) -> Scores:
        inputs = {"words": self._word_vectors(), **batch._asdict()}
        scores: Scores = self._session.run(None, inputs)[0]
        return scores[1:]

    def _forget(self) -> None:
        self._lexicon.forget()
        self._vectors = np.zeros((1024, self._embeddings.shape[1]), np.float32)
        self._known = 1

    def _word_vectors(self) -> Scores:
        """A vector for each token of the lexicon, worked out once."""
        tokens = self._lexicon.tokens
        if len(tokens) > len(self._vectors):
            # Rows of zeros take no memory until they are written.
            larger = np.zeros((2 * len(tokens), self._vectors.shape[1]), np.float32)
            larger[: self._known] = self._vectors[: self._known]
            self._vectors = larger
        while self._known < len(tokens):
            new = tokens[self._known : self._known + 1024]
            rows, weights, starts = self._vocabulary.bags(new)
            weighted = self._embeddings[rows] * weights[:, None]
            self._vectors[self._known : self._known + len(new)] = np.add.reduceat(weighted, starts)
            self._known += len(new)
        return self._vectors
