"""The three networks, in torch. `radsect.model.features` makes their inputs."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from radsect.model import columns, features

DIMENSIONS = 64
FILTERS = 256
_HIDDEN = 160
_MIXED = 96
_CARRIED = 48
_STATE = 96
_CHANNELS = 96
_DILATIONS = (2, 4, 8, 1)


class Sentences(nn.Module):
    """Reads each piece alone: its strongest response to each filter, and its words' drift."""

    def __init__(self) -> None:
        super().__init__()
        # A convolution of width 3, as a product with each token's window.
        self.convolution = nn.Linear(3 * DIMENSIONS, FILTERS)

    def forward(self, words: Tensor, windows: Tensor, owners: Tensor, texts: Tensor) -> Tensor:
        around = nn.functional.embedding(windows, words)
        strongest = _pool(self.convolution(around.flatten(1)), owners, texts, "max")
        total = _pool(around[:, 1], owners, texts, "add")
        length = _pool(torch.ones_like(owners, dtype=words.dtype)[:, None], owners, texts, "add")
        return torch.cat((strongest, total / length.clamp(min=1).sqrt()), 1)


class Context(nn.Module):
    """Lets a piece's label, headings and place in its report have a say."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(FILTERS + DIMENSIONS, _HIDDEN)
        self.own = nn.Linear(_HIDDEN, columns.PIECE_COLUMNS)
        self.mix = nn.Linear(_HIDDEN, 2 * _MIXED)
        self.cues = nn.Embedding(features.CUES, _MIXED)
        self.carry = nn.GRU(_MIXED, _CARRIED, bidirectional=True)
        self.state = nn.Linear(_MIXED + 2 * _CARRIED, _STATE)
        self.from_context = nn.Linear(_STATE, columns.PIECE_COLUMNS)
        self.of_report = nn.Linear(2 * _STATE, columns.REPORT_COLUMNS)
        self.dropout = nn.Dropout(0.3)
        nn.init.normal_(self.cues.weight, std=0.1)

    def forward(
        self,
        pooled: Tensor,
        cues: Tensor,
        labels: Tensor,
        reports: Tensor,
        order: Tensor,
        lengths: Tensor,
        places: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The pieces' scores, the reports' scores, and the pieces' states."""
        hidden = self._hidden(pooled)
        itself, as_label = self.mix(hidden).split(_MIXED, 1)
        mixed = (itself + as_label[labels] + self.cues(cues).sum(1)).relu()
        carried = self._carried(mixed[order.T], lengths).transpose(0, 1).flatten(0, 1)[places]
        state = self.state(torch.cat((mixed, carried), 1)).relu()
        zeros = torch.zeros_like(lengths, dtype=state.dtype)
        mean = _pool(state, reports, zeros, "add") / lengths.clamp(min=1)[:, None]
        whole = torch.cat((_pool(state, reports, zeros, "max"), mean), 1)
        return self.own(hidden) + self.from_context(state), self.of_report(whole), state

    def alone(self, pooled: Tensor) -> Tensor:
        """The scores that the pieces get from their own words."""
        scores: Tensor = self.own(self._hidden(pooled))
        return scores

    def _hidden(self, pooled: Tensor) -> Tensor:
        hidden: Tensor = self.hidden(self.dropout(pooled)).relu()
        return hidden

    def _carried(self, rows: Tensor, lengths: Tensor) -> Tensor:
        """The GRU's states, by place and then by report."""
        lengths = lengths.clamp(min=1)
        if not torch.onnx.is_in_onnx_export():
            packed = pack_padded_sequence(rows, lengths.cpu(), enforce_sorted=False)
            return pad_packed_sequence(self.carry(packed)[0], total_length=len(rows))[0]

        # The exporter cannot follow packed sequences, and ONNX has its gates in another order.
        def weights(name: str) -> Tensor:
            both = [getattr(self.carry, name + way) for way in ("_l0", "_l0_reverse")]
            reset, update, new = torch.stack(both).chunk(3, 1)
            return torch.cat((update, reset, new), 1)

        biases = torch.cat((weights("bias_ih"), weights("bias_hh")), 1)
        states = torch.onnx.ops.symbolic(
            "GRU",
            (rows, weights("weight_ih"), weights("weight_hh"), biases, lengths),
            {"hidden_size": _CARRIED, "direction": "bidirectional", "linear_before_reset": 1},
            dtype=rows.dtype,
            shape=(rows.shape[0], 2, rows.shape[1], _CARRIED),
        )
        return states.transpose(1, 2).flatten(2)


class Assertions(nn.Module):
    """Reads a suspect closely. Its layers see 33 words at once, so a "no" reaches far."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(3 * DIMENSIONS, _CHANNELS)
        self.layers = nn.ModuleList(nn.Linear(3 * _CHANNELS, _CHANNELS) for _ in _DILATIONS)
        self.hidden = nn.Linear(4 * _CHANNELS + _STATE, _HIDDEN)
        self.scores = nn.Linear(_HIDDEN, len(columns.ASSERTIONS))
        self.dropout = nn.Dropout(0.15)

    def forward(
        self,
        words: Tensor,
        windows: Tensor,
        owners: Tensor,
        texts: Tensor,
        around: Tensor,
        states: Tensor,
    ) -> Tensor:
        rows = self.first(nn.functional.embedding(windows, words).flatten(1)).relu()
        for layer, step in zip(self.layers, _DILATIONS, strict=True):
            seen = torch.cat((_shifted(rows, owners, step), rows, _shifted(rows, owners, -step)), 1)
            rows = rows + layer(self.dropout(seen)).relu()
        pooled = _pool(rows, owners, texts, "max")[around].flatten(1)
        scores: Tensor = self.scores(
            self.hidden(self.dropout(torch.cat((pooled, states), 1))).relu()
        )
        return scores


def _shifted(rows: Tensor, owners: Tensor, step: int) -> Tensor:
    """For each token, the row of the token `step` before it, or zeros outside its own text."""
    places = torch.arange(owners.shape[0], device=owners.device) - step
    inside = places.clamp(0, owners.shape[0] - 1)
    is_own = (owners[inside] == owners) & (inside == places)
    return rows[inside] * is_own[:, None]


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
