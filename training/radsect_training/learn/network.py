"""The CNN, in torch. Its inputs are `radsect.features.Batch`, its outputs `radsect.sections`'."""

import torch
from torch import Tensor, nn

from radsect.model import decisions

DIMENSIONS = 64
_FILTERS = 256
_HIDDEN = 128
_SUMMARY = 48
_HOPS = 2  # With the first look, a section carries down three continuations.


class Network(nn.Module):
    """Reads each sentence alone, then lets its heading and neighbours have a gated say."""

    def __init__(self, as_published: bool = False) -> None:
        """`as_published` leaves only the paper's design: max-pooled filters over one sentence."""
        super().__init__()
        self.as_published = as_published
        # A convolution of width 3, as a product with each token's window.
        self.convolution = nn.Linear(3 * DIMENSIONS, _FILTERS)
        self.hidden = nn.Linear(_FILTERS + DIMENSIONS, _HIDDEN)
        self.own = nn.Linear(_HIDDEN, decisions.COLUMNS)
        self.gate = nn.Linear(_HIDDEN, 1)
        self.summary = nn.Linear(_HIDDEN, _SUMMARY)
        self.look = nn.Linear(4 * _SUMMARY, _SUMMARY)
        self.hop = nn.Linear(2 * _SUMMARY, _SUMMARY)
        self.from_context = nn.Linear(_SUMMARY, decisions.COLUMNS)
        self.dropout = nn.Dropout(0.3)

    def forward(
        self, words: Tensor, windows: Tensor, owners: Tensor, context: Tensor, texts: Tensor
    ) -> Tensor:
        return self.scores(self.read(words, windows, owners, texts), context)[0]

    def read(self, words: Tensor, windows: Tensor, owners: Tensor, texts: Tensor) -> Tensor:
        """Each text's strongest response to each filter, then the drift of all its words."""
        around = nn.functional.embedding(windows, words)
        strongest = _pool(self.convolution(around.flatten(1)), owners, texts, "max")
        total = _pool(around[:, 1], owners, texts, "add")
        length = _pool(torch.ones_like(owners, dtype=words.dtype)[:, None], owners, texts, "add")
        drift = total / length.clamp(min=1).sqrt()
        return torch.cat((strongest, 0 * drift if self.as_published else drift), 1)

    def scores(self, pooled: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The sentences' scores with their context, and without."""
        state = self.hidden(self.dropout(pooled)).relu()
        count = context.shape[0]
        own = self.own(state[:count])
        if self.as_published:
            return own, own
        summary = self.summary(state).tanh()
        around = torch.cat((summary[:count], summary[context].flatten(1)), 1)
        carried = self.look(around).tanh()
        # Row 0 stands for "no sentence". Its own context is itself, so it never sees a report.
        for _ in range(_HOPS):
            carried = carried + self.hop(torch.cat((carried, carried[context[:, 1]]), 1)).tanh()
        return own + self.gate(state[:count]).sigmoid() * self.from_context(carried), own


def _pool(rows: Tensor, owners: Tensor, texts: Tensor, how: str) -> Tensor:
    """Joins each text's rows. Starting from zero makes "max" a ReLU too."""
    zeros = texts[:, None].expand(-1, rows.shape[1])
    if torch.onnx.is_in_onnx_export():
        # The exporter would choose ScatterElements, which onnxruntime runs one number at a time.
        inputs = (zeros, owners[:, None], rows)
        return torch.onnx.ops.symbolic(
            "ScatterND", inputs, {"reduction": how}, dtype=zeros.dtype, shape=zeros.shape
        )
    if how == "add":
        return zeros.index_add(0, owners, rows)
    return zeros.scatter_reduce(0, owners[:, None].expand_as(rows), rows, "amax")
