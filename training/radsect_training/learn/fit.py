"""The training loop, which the shipped model and a site's model share."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from radsect.model import decisions, features
from radsect_training.data import augment, labelled
from radsect_training.data.labelled import Labels
from radsect_training.learn.embedder import Embedder
from radsect_training.learn.network import Network

_SENTENCES_A_STEP = 384
_NONSENSE_SHARE = 0.04
_DROPPED_TOKENS = 0.05
_FAR_BELOW = -1e4


class Learner(nn.Module):
    """Word vectors and the network, trained together."""

    def __init__(self, embedder: Embedder, network: Network) -> None:
        super().__init__()
        self.embedder = embedder
        self.network = network

    def inputs(self, reports: Sequence[Labels]) -> dict[str, Tensor]:
        """The network's arguments, with a table of only the words that the reports use."""
        batch = features.pack(labelled.for_model(reports), self.embedder.lexicon)
        numbers, windows = np.unique(batch.windows, return_inverse=True)
        arrays = batch._replace(windows=windows.reshape(-1, 3))._asdict()
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return {"words": self.embedder(numbers), **tensors}

    def forward(self, reports: Sequence[Labels]) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(reports)
        context = inputs.pop("context")
        if self.training:
            kept = torch.rand(len(inputs["words"]), 1) > _DROPPED_TOKENS
            inputs["words"] = nn.functional.dropout(inputs["words"] * kept, 0.1)
        scores, own = self.network.scores(self.network.read(**inputs), context)
        return scores[1:], own[1:]


class Schedule(NamedTuple):
    epochs: int
    learning_rate: float
    seed: int


def seed(number: int) -> None:
    """Makes what follows repeatable. Threads would sum gradients in a different order each run."""
    torch.manual_seed(number)
    torch.set_num_threads(1)


def fit(
    learner: Learner, epoch_reports: Callable[[random.Random], list[Labels]], schedule: Schedule
) -> None:
    """`epoch_reports` gives one epoch's reports. Call `seed` before the learner is made."""
    rng = random.Random(schedule.seed)
    optimiser = torch.optim.AdamW(learner.parameters(), weight_decay=0.05, fused=True)
    learner.train()
    for epoch in track(range(schedule.epochs), "Training", console=Console(stderr=True)):
        batches = list(_batches(epoch_reports(rng), learner.embedder.vocabulary.words, rng))
        for step, reports in enumerate(batches):
            done = (epoch + (step + 1) / len(batches)) / schedule.epochs
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(
                done / 0.05, 1.001 - done
            )
            labels = [label for report in reports for label in report]
            scores, own = learner(reports)
            loss = _loss(scores, own, Targets.of(labels))
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    learner.eval()


def _batches(
    reports: list[Labels], words: Sequence[str], rng: random.Random
) -> Iterator[list[Labels]]:
    varied = augment.vary_all(reports, rng)
    varied += [augment.nonsense(words, rng) for _ in range(int(len(reports) * _NONSENSE_SHARE))]
    rng.shuffle(varied)
    batch: list[Labels] = []
    size = 0
    for labels in varied:
        batch.append(labels)
        size += len(labels)
        if size >= _SENTENCES_A_STEP:
            yield batch
            batch, size = [], 0
    if size:
        yield batch


class Targets(NamedTuple):
    #: The value of each output column but the softmax, and whether it is known.
    values: Tensor
    known: Tensor
    #: For the softmax: the main section, if known, and every section that is right.
    main: Tensor
    accepted: Tensor
    stands_alone: Tensor

    @classmethod
    def of(cls, labels: Labels) -> "Targets":
        rows = np.array([_target_row(*label[1:5], label.unfamiliar) for label in labels])
        count = len(decisions.SLUGS)
        return cls(*torch.split(torch.from_numpy(rows), [count + 2, count + 2, count, count, 1], 1))


@cache
def _target_row(
    filed: tuple[str, ...],
    also: tuple[str, ...],
    embolism: bool | None,
    continues: bool,
    unfamiliar: bool,
) -> NDArray[np.float32]:
    slugs, labelled = decisions.SLUGS, bool(filed or also)
    return np.array(
        [
            *[slug in filed for slug in slugs],
            *(bool(embolism), unfamiliar),
            *[labelled and slug not in also for slug in slugs],
            *(embolism is not None, labelled or unfamiliar),
            *[slug in filed[:1] for slug in slugs],
            *[not labelled or slug in filed + also for slug in slugs],
            not continues,
        ],
        np.float32,
    )


def _loss(scores: Tensor, own: Tensor, targets: Targets) -> Tensor:
    # A sentence that names its anatomy must be filed right without its neighbours, too.
    alone = sentence_losses(own, targets) * targets.stands_alone[:, 0]
    return (sentence_losses(scores, targets) + 0.5 * alone).mean()


def sentence_losses(scores: Tensor, targets: Targets) -> Tensor:
    first = scores[:, decisions.FIRST].log_softmax(1)
    any_accepted = (first + _FAR_BELOW * (1 - targets.accepted)).logsumexp(1)
    rest = binary_cross_entropy_with_logits(
        scores[:, decisions.MEMBER.start :], targets.values, targets.known, reduction="none"
    )
    return rest.sum(1) - 0.6 * any_accepted - 0.4 * (first * targets.main).sum(1)
