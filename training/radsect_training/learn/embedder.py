"""Word vectors in training. `table` folds them into the one array that the engine reads."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from radsect.model.features import Vocabulary
from radsect_training.learn.network import DIMENSIONS

# A known word is read by its n-grams alone this often, so that they can stand in for a new one.
_FORGOTTEN = 0.1


class Embedder(nn.Module):
    """A word's own row, its n-grams' rows and, if given, a projection of its pretrained vector.

    The pretrained vectors stay fixed, so words that the corpus lacks move with those that it has.
    """

    def __init__(
        self, vocabulary: Vocabulary, start: Tensor | None = None, pretrained: Tensor | None = None
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.rows = nn.Parameter(
            torch.zeros(len(vocabulary), DIMENSIONS) if start is None else start
        )
        given = torch.zeros(len(vocabulary.words), 1) if pretrained is None else pretrained
        # Row 0 is any other word.
        self.pretrained = nn.Buffer(nn.functional.pad(given, (0, 0, 1, 0)), persistent=False)
        self.projection = nn.Linear(given.shape[1], DIMENSIONS, bias=False)

    def forward(self, rows: Tensor, weights: Tensor, starts: Tensor) -> Tensor:
        """Zeros for the edge of a sentence, and then a vector for each bag of rows."""
        if self.training and len(rows) > len(starts):
            rows = rows.clone()
            rows[starts] *= torch.rand_like(starts, dtype=weights.dtype) > _FORGOTTEN
        vectors = nn.functional.embedding_bag(
            rows, self.rows, starts, mode="sum", per_sample_weights=weights
        )
        vectors = vectors + self.projection(self.pretrained[rows[starts]])
        return nn.functional.pad(vectors, (0, 0, 1, 0))

    def table(self) -> NDArray[np.float16]:
        table = self.rows.detach().clone()
        table[: len(self.pretrained)] += self.projection(self.pretrained).detach()
        return table.numpy().astype(np.float16)
