"""The published design, to compare with: one sentence's max-pooled filters, and a softmax."""

import torch
from torch import Tensor, nn

from radsect.model import columns
from radsect.sections import FINE
from radsect_training.learn.network import FILTERS, Context


class AsPublished(Context):
    """The paper has no roles, so those stay ours, and only the sections are filed its way."""

    def __init__(self) -> None:
        super().__init__()
        self.published = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(FILTERS, 128), nn.ReLU(), nn.Linear(128, len(FINE))
        )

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
        pieces, whole, states = super().forward(
            pooled, cues, labels, reports, order, lengths, places
        )
        first = self.published(pooled[:, :FILTERS])
        roles, rest = pieces[:, columns.ROLE], pieces[:, columns.EMBOLISM :]
        # A softmax gives a sentence one section, so no second one is ever a member.
        return torch.cat((roles, first, torch.full_like(first, -10.0), rest), 1), whole, states
