"""The CNN, in torch. Its inputs are `radsect.features.Batch`, its outputs `radsect.sections`'."""

import torch
from torch import Tensor, nn

from radsect import sections

DIMENSIONS = 64
_FILTERS = 256
_HIDDEN = 128
_SUMMARY = 48
_HOPS = 2  # With the first look, a section carries down three continuations.


class Network(nn.Module):
    """Reads each sentence alone, then lets its heading and neighbours have a gated say."""

    def __init__(self, with_context: bool = True) -> None:
        super().__init__()
        self.with_context = with_context
        # A convolution of width 3, as a product with each token's window.
        self.convolution = nn.Linear(3 * DIMENSIONS, _FILTERS)
        self.hidden = nn.Linear(_FILTERS, _HIDDEN)
        self.own = nn.Linear(_HIDDEN, sections.COLUMNS)
        self.gate = nn.Linear(_HIDDEN, 1)
        self.summary = nn.Linear(_HIDDEN, _SUMMARY)
        self.look = nn.Linear(4 * _SUMMARY, _SUMMARY)
        self.hop = nn.Linear(2 * _SUMMARY, _SUMMARY)
        self.from_context = nn.Linear(_SUMMARY, sections.COLUMNS)
        self.dropout = nn.Dropout(0.2)

    def forward(
        self, words: Tensor, windows: Tensor, owners: Tensor, context: Tensor, texts: Tensor
    ) -> Tensor:
        return self.scores(self.read(words, windows, owners, texts), context)[0]

    def read(self, words: Tensor, windows: Tensor, owners: Tensor, texts: Tensor) -> Tensor:
        """Each text's strongest response to each filter."""
        responses = self.convolution(nn.functional.embedding(windows, words).flatten(1))
        return _max_pool(responses, owners, texts[:, None].expand(-1, responses.shape[1]))

    def scores(self, pooled: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The sentences' scores with their context, and without."""
        state = self.hidden(self.dropout(pooled)).relu()
        count = context.shape[0]
        own = self.own(state[:count])
        if not self.with_context:
            return own, own
        summary = self.summary(state).tanh()
        around = torch.cat((summary[:count], summary[context].flatten(1)), 1)
        carried = self.look(around).tanh()
        # Row 0 stands for "no sentence". Its own context is itself, so it never sees a report.
        for _ in range(_HOPS):
            carried = carried + self.hop(torch.cat((carried, carried[context[:, 1]]), 1)).tanh()
        return own + self.gate(state[:count]).sigmoid() * self.from_context(carried), own


def _max_pool(responses: Tensor, owners: Tensor, zeros: Tensor) -> Tensor:
    """Starting from zero makes this a ReLU too."""
    if torch.onnx.is_in_onnx_export():
        # The exporter would choose ScatterElements, which onnxruntime runs one number at a time.
        return torch.onnx.ops.symbolic(
            "ScatterND",
            (zeros, owners[:, None], responses),
            {"reduction": "max"},
            dtype=zeros.dtype,
            shape=zeros.shape,
        )
    return zeros.scatter_reduce(0, owners[:, None].expand_as(responses), responses, "amax")
