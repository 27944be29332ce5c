"""Teaches an existing model a site's conventions, without letting it forget the rest."""

import random
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from radsect import sections
from radsect.exam import Exam
from radsect.model import bundle, columns
from radsect.model.bundle import Bundle
from radsect.report import Part
from radsect.text.outline import Outline
from radsect.text.sentences import Piece
from radsect_training.data import voices
from radsect_training.data.labelled import Draft, Label, LabelledReport, Labels
from radsect_training.data.layouts import Composer
from radsect_training.learn import batches, calibrate, fit, portable
from radsect_training.learn.batches import UNKNOWN, Encoder
from radsect_training.learn.fit import Learner

_HELD_OUT_ONE_IN = 5
_FEWEST_CORRECTIONS_TO_HOLD_OUT = 50
_REPLAYED_REPORTS = 1200
_LEARNING_RATE = 6e-4
# A lone correction has to outweigh hundreds of the corpus's sentences.
_CORRECTIONS_AN_EPOCH = 60
# The corpus's sentences that are this like a sentence which the site files elsewhere are left out.
_ALIKE = 0.4
_MOST_SILENCED = 2000


class Candidate(NamedTuple):
    bundle: Bundle
    held_out: list[LabelledReport]


def adapt(
    base: Bundle,
    headed: Sequence[tuple[str, Draft]],
    reviewed: Sequence[tuple[str, Draft]],
    epochs: int,
    seed: int,
) -> Candidate:
    """Each draft comes with its patient or report, whose drafts are all held out or all learnt."""
    fit.seed(seed)
    # Format 1 has other networks, so a site that has one starts again from the shipped model.
    start = base if base.manifest.format == bundle.FORMAT else bundle.load()
    learner = portable.from_bundle(start)
    # Held-out text that was also trained on would flatter the new model.
    distinct = {tuple(label.text for label in draft.labels): (who, draft) for who, draft in headed}
    site, held_out = _split(list(distinct.values()))
    corrected = [draft for _, draft in reviewed]
    if len(reviewed) >= _FEWEST_CORRECTIONS_TO_HOLD_OUT:
        corrected, unseen = _split(reviewed)
        held_out += unseen
    corpus = _without_contradictions(learner, voices.training_drafts(), site + corrected)
    repeats = max(2, _CORRECTIONS_AN_EPOCH // max(1, len(corrected)))

    def epoch_drafts(rng: random.Random) -> list[Draft]:
        replayed = rng.sample(corpus, min(len(corpus), max(_REPLAYED_REPORTS, len(site))))
        return [*site * 2, *corrected * repeats, *replayed]

    composer, rng = Composer(corpus), random.Random(seed)
    fit.fit(learner, composer, epoch_drafts, fit.Schedule(epochs, _LEARNING_RATE, seed))
    samples = [batches.example(draft, composer, rng) for draft in rng.sample(corpus, 100)]
    trained = portable.to_bundle(learner, samples, start.manifest.thresholds)
    reports = [voices.as_report(f"held-out-{n}", draft) for n, draft in enumerate(held_out, 1)]
    return Candidate(calibrate.keeping_recall(trained, base, voices.held_out_reports()), reports)


def _split(drafts: Sequence[tuple[str, Draft]]) -> tuple[list[Draft], list[Draft]]:
    """By a hash, so that a report held out once is held out from every later model too."""
    sides: tuple[list[Draft], list[Draft]] = ([], [])
    for who, draft in drafts:
        sides[zlib.crc32(who.encode()) % _HELD_OUT_ONE_IN == 0].append(draft)
    return sides


@torch.no_grad()
def _without_contradictions(
    learner: Learner, corpus: list[Draft], site: list[Draft]
) -> list[Draft]:
    """The corpus, unlabelled where it would argue with the site."""
    theirs = [x for draft in site for x in draft.labels if x.accepted and not x.continues]
    their_features, their_firsts = _read_alone(learner, theirs)
    disputed = [
        at
        for at, first in enumerate(their_firsts)
        if not any(first in sections.expanded(slug) for slug in theirs[at].accepted)
    ][:_MOST_SILENCED]
    if not disputed:
        return corpus
    at_stake = {their_firsts[at] for at in disputed}
    ours = [
        x for draft in corpus for x in draft.labels if at_stake & set(x.sections) and not x.embolism
    ]
    our_features, _ = _read_alone(learner, ours)
    centre = _read_alone(learner, [draft.labels[-1] for draft in corpus[::10]])[0].mean(0)
    our_features = torch.nn.functional.normalize(our_features - centre)
    silenced: set[Label] = set()
    for at in disputed:
        likeness = our_features @ torch.nn.functional.normalize(their_features[at] - centre, dim=0)
        alike = [ours[row] for row in (likeness > _ALIKE).nonzero()[:, 0].tolist()]
        silenced.update(label for label in alike if their_firsts[at] in label.sections)
    return [
        draft._replace(
            labels=[x._replace(sections=(), also=()) if x in silenced else x for x in draft.labels]
        )
        for draft in corpus
    ]


def _read_alone(learner: Learner, labels: Labels) -> tuple[Tensor, list[str]]:
    """Each sentence's pooled features, and the section that it gets with no context."""
    encoder = Encoder(learner.embedder.vocabulary)
    rows = [torch.zeros(0, learner.context.hidden.in_features)]
    for start in range(0, len(labels), 2000):
        part = list(labels[start : start + 2000])
        pieces = [Piece(label.text, 0, 0, "", 0) for label in part]
        shape = Outline(pieces, [Part.BODY] * len(part), [()] * len(part), [])
        batch = encoder.batch([batches.Example(shape, Exam(), part, [UNKNOWN] * 4)])
        words = learner.embedder(**learner.tensors(batch.words))
        rows.append(learner.networks["sentences"](words, **learner.tensors(batch.tokens))[1:])
    pooled = torch.cat(rows)
    firsts = learner.context.alone(pooled)[:, columns.FIRST].argmax(1).tolist()
    return pooled, [sections.FINE[first] for first in firsts]
