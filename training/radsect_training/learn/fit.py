"""The training loop, which the shipped model and a site's model share."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.utils.data import DataLoader, Dataset

from radsect import sections
from radsect.exam import CHEST_CT
from radsect.model import bundle, columns, features
from radsect.model.network import SUSPECT
from radsect_training.data import augment
from radsect_training.data.labelled import Draft
from radsect_training.data.layouts import Composer
from radsect_training.learn import batches
from radsect_training.learn.batches import SLUGS, UNKNOWN, Batch, Encoder
from radsect_training.learn.embedder import Embedder
from radsect_training.learn.network import Assertions, Context, Sentences

_REPORTS_A_STEP = 32
_DROPPED_TOKENS = 0.05
_FAR_BELOW = -1e4
_GROUPS = [
    [sections.FINE.index(slug) for slug in sections.expanded(collapsed)]
    for collapsed in SLUGS[len(sections.FINE) :]
]


class Outputs(NamedTuple):
    pooled: Tensor
    pieces: Tensor
    reports: Tensor
    suspects: features.Indices
    assertions: Tensor


class Learner(nn.Module):
    """Word vectors and the networks, trained together."""

    def __init__(self, embedder: Embedder, context: Context) -> None:
        super().__init__()
        self.embedder = embedder
        self.context = context
        parts = {"sentences": Sentences(), "context": context, "assertions": Assertions()}
        self.networks = nn.ModuleDict(parts)

    def traced(self, batch: Batch) -> tuple[dict[str, dict[str, Tensor]], Outputs]:
        """What each network was given, by the name of its file, and what they gave."""
        words = self.embedder(**self.tensors(batch.words))
        # A missing "no" would teach the wrong assertion, so only the first network loses words.
        noisy = words
        if self.training:
            kept = torch.rand_like(words[:, :1]) > _DROPPED_TOKENS
            noisy = nn.functional.dropout(words * kept, 0.1)
        reading = {"words": noisy, **self.tensors(batch.tokens)}
        pooled = self.networks["sentences"](**reading)
        placing = {"pooled": pooled, **self.tensors(batch.layout)}
        pieces, reports, states = self.context(**placing)

        chosen = self._suspects(pieces, batch)
        rows, around = features.suspects(chosen, batch.layout)
        is_read = np.isin(batch.tokens.owners, rows)
        owners = np.searchsorted(rows, batch.tokens.owners[is_read]) + 1
        tokens = features.Tokens(
            batch.tokens.windows[is_read], owners, np.zeros(len(rows) + 1, np.float32)
        )
        closely = {"words": words, **self.tensors(tokens)}
        closely |= {"around": self.tensor(around), "states": states[self.tensor(chosen)]}
        assertions = self.networks["assertions"](**closely)
        inputs = {bundle.SENTENCES: reading, bundle.CONTEXT: placing, bundle.ASSERTIONS: closely}
        return inputs, Outputs(pooled, pieces, reports, chosen, assertions)

    def _suspects(self, pieces: Tensor, batch: Batch) -> features.Indices:
        scores = pieces[:, columns.EMBOLISM].detach().cpu().numpy()
        is_chosen = scores > SUSPECT
        if self.training:
            # Also those that are known to assert something, and no more than a share of the rest.
            is_chosen &= scores >= np.quantile(scores, 0.75)
            is_chosen |= batch.classes[:, 1] > 0
        is_chosen[np.argsort(scores)[-2:]] = True  # A network cannot run on nothing.
        is_chosen[0] = False
        return np.flatnonzero(is_chosen & (batch.layout.cues[:, 0] == 0))

    def tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self.embedder.rows.device)

    def tensors(self, arrays: Any) -> dict[str, Tensor]:
        return {name: self.tensor(array) for name, array in arrays._asdict().items()}


class Schedule(NamedTuple):
    epochs: int
    learning_rate: float
    seed: int
    #: Processes that lay reports out, besides the one that learns.
    helpers: int = 0
    with_ngrams: bool = True


def seed(number: int) -> None:
    """Makes what follows repeatable. Threads would sum gradients in a different order each run."""
    torch.manual_seed(number)
    torch.set_num_threads(1)


class _Steps(Dataset[Batch]):
    """Every batch of a run. Each has its own seed, so any process makes the same one."""

    def __init__(
        self, drafts: list[Draft], composer: Composer, learner: Learner, schedule: Schedule
    ) -> None:
        self._drafts = drafts
        self._composer = composer
        self._words = learner.embedder.vocabulary.words
        self._encoder = Encoder(learner.embedder.vocabulary, schedule.with_ngrams)
        self._seed = schedule.seed

    def __len__(self) -> int:
        return -(-len(self._drafts) // _REPORTS_A_STEP)

    def __getitem__(self, step: int) -> Batch:
        rng = random.Random(f"{self._seed}:{step}")
        drafts = self._drafts[step * _REPORTS_A_STEP :][:_REPORTS_A_STEP]
        drafts.append(Draft(augment.nonsense(self._words, rng), CHEST_CT))
        return self._encoder.batch([batches.example(one, self._composer, rng) for one in drafts])


def fit(
    learner: Learner,
    composer: Composer,
    epoch_drafts: Callable[[random.Random], Sequence[Draft]],
    schedule: Schedule,
) -> None:
    """`epoch_drafts` gives one epoch's reports. Call `seed` before the learner is made."""
    rng = random.Random(schedule.seed)
    drafts: list[Draft] = []
    for _ in range(schedule.epochs):
        epoch = epoch_drafts(rng)
        drafts += rng.sample(epoch, len(epoch))
    steps = _Steps(drafts, composer, learner, schedule)
    loader = DataLoader(steps, batch_size=None, num_workers=schedule.helpers, collate_fn=_as_it_is)
    optimiser = torch.optim.AdamW(learner.parameters(), weight_decay=0.05, fused=True)
    learner.train()
    for step, batch in enumerate(track(loader, "Training", console=Console(stderr=True)), 1):
        done = step / len(steps)
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(done / 0.05, 1.001 - done)
        optimiser.zero_grad()
        _loss(learner, batch).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(learner.networks.parameters(), 2.0)
        optimiser.step()
    learner.eval()


def _as_it_is(batch: Any) -> Any:
    return batch


class Targets(NamedTuple):
    #: The value of each yes-or-no column, and whether it is known.
    values: Tensor
    known: Tensor
    #: For the softmax of sections: the main one, if known, and every one that is right.
    main: Tensor
    accepted: Tensor
    stands_alone: Tensor


def _loss(learner: Learner, batch: Batch) -> Tensor:
    _, outputs = learner.traced(batch)
    sizes = [len(SLUGS) + 2, len(SLUGS) + 2, len(SLUGS), len(sections.FINE), 1]
    targets = Targets(*torch.split(learner.tensor(batch.targets), sizes, 1))
    roles, assertions = learner.tensor(batch.classes).T
    # A sentence that names its anatomy must be filed right without its neighbours, too.
    alone = (
        _filing_losses(learner.context.alone(outputs.pooled), targets) * targets.stands_alone[:, 0]
    )
    pieces = _filing_losses(outputs.pieces, targets) + 0.5 * alone
    pieces = pieces + _class_losses(outputs.pieces[:, columns.ROLE], roles)
    asserted = _class_losses(outputs.assertions, assertions[learner.tensor(outputs.suspects)])

    whole = learner.tensor(batch.reports)
    covers = whole[:, 1:]
    reports = _class_losses(outputs.reports[:, columns.KIND], whole[:, 0]).sum()
    reports = reports + binary_cross_entropy_with_logits(
        outputs.reports[:, columns.COVERS],
        covers.clamp(min=0).float(),
        (covers != UNKNOWN).float(),
        reduction="sum",
    )
    return (pieces.sum() + 3 * asserted.sum() + 4 * reports) / len(pieces)


def _class_losses(scores: Tensor, classes: Tensor) -> Tensor:
    return cross_entropy(scores, classes, reduction="none", ignore_index=UNKNOWN)


def _filing_losses(scores: Tensor, targets: Targets) -> Tensor:
    first, member = scores[:, columns.FIRST].log_softmax(1), scores[:, columns.MEMBER]
    any_accepted = (first + _FAR_BELOW * (1 - targets.accepted)).logsumexp(1)
    # A collapsed section comes first if any of its own does, and has a member if any of them has.
    firsts = [first, *[first[:, group].logsumexp(1, keepdim=True) for group in _GROUPS]]
    members = [member, *[member[:, group].amax(1, keepdim=True) for group in _GROUPS]]
    yes_or_no = torch.cat((*members, scores[:, columns.EMBOLISM :]), 1)
    rest = binary_cross_entropy_with_logits(
        yes_or_no, targets.values, targets.known, reduction="none"
    )
    return rest.sum(1) - 0.6 * any_accepted - 0.4 * (torch.cat(firsts, 1) * targets.main).sum(1)
