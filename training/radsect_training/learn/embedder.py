"""Word vectors in training. `table` folds them into the one array that the engine reads."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from radsect.model.features import Indices, Lexicon, Vocabulary
from radsect_training.learn.network import DIMENSIONS

# A known word is read by its n-grams alone this often, so that they can stand in for a new one.
_FORGOTTEN = 0.1


class Embedder(nn.Module):
    """A word's own row, its n-grams' rows and, if given, a projection of its pretrained vector.

    The pretrained vectors stay fixed, so words that the corpus lacks move with those that it has.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        start: Tensor | None = None,
        pretrained: Tensor | None = None,
        with_ngrams: bool = True,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.lexicon = Lexicon()
        self.rows = nn.Parameter(
            torch.zeros(len(vocabulary), DIMENSIONS) if start is None else start
        )
        self._pretrained = (
            torch.zeros(len(vocabulary.words), 1) if pretrained is None else pretrained
        )
        self._pretrained = nn.functional.pad(self._pretrained, (0, 0, 1, 0))  # Row 0: other words.
        self.projection = nn.Linear(self._pretrained.shape[1], DIMENSIONS, bias=False)
        self._with_ngrams = with_ngrams
        self._bags: list[tuple[Indices, NDArray[np.float32]]] = []

    def forward(self, numbers: Indices) -> Tensor:
        """The vectors of lexicon numbers. The first must be 0, the edge of a sentence."""
        self._learn_new_tokens()
        bags = [self._bags[number] for number in numbers[1:].tolist()]
        rows, weights = (torch.from_numpy(np.concatenate(part)) for part in zip(*bags, strict=True))
        starts = torch.tensor([0] + [len(bag[0]) for bag in bags[:-1]]).cumsum(0)
        if self.training and self._with_ngrams:
            rows[starts[torch.rand(len(starts)) < _FORGOTTEN]] = 0
        vectors = nn.functional.embedding_bag(
            rows, self.rows, starts, mode="sum", per_sample_weights=weights
        )
        vectors = vectors + self.projection(self._pretrained[rows[starts]])
        return nn.functional.pad(vectors, (0, 0, 1, 0))

    def table(self) -> NDArray[np.float16]:
        table = self.rows.detach().clone()
        table[: len(self._pretrained)] += self.projection(self._pretrained).detach()
        return table.numpy().astype(np.float16)

    def _learn_new_tokens(self) -> None:
        for token in self.lexicon.tokens[len(self._bags) :]:
            rows, weights, _ = self.vocabulary.bags([token])
            self._bags.append((rows, weights) if self._with_ngrams else (rows[:1], weights[:1]))
