"""Teaches an existing model a site's conventions, without letting it forget the rest."""

import random
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from radsect.kafka.corrections import Correction
from radsect.model import decisions
from radsect.model.bundle import Bundle
from radsect.report import PULMONARY_ARTERIES
from radsect_training.data import labelled, voices
from radsect_training.data.labelled import Label, LabelledReport, Labels
from radsect_training.learn import calibrate, fit, portable
from radsect_training.learn.fit import Learner

_HELD_OUT_ONE_IN = 5
_FEWEST_CORRECTIONS_TO_HOLD_OUT = 50
_REPLAYED_REPORTS = 800
_LEARNING_RATE = 1e-3
# A lone correction has to outweigh hundreds of the corpus's sentences.
_CORRECTIONS_AN_EPOCH = 40
# The corpus's sentences that are this like a sentence which the site files elsewhere are left out.
_ALIKE = 0.4
_MOST_SILENCED = 2000
_PLAIN_EMBOLUS = 0.8


class Candidate(NamedTuple):
    bundle: Bundle
    held_out: list[LabelledReport]


def adapt(
    base: Bundle,
    reports: Iterable[tuple[str, Labels]],
    corrections: Sequence[Correction],
    epochs: int,
    seed: int,
) -> Candidate:
    """Each report comes with its patient, whose reports are all held out or all trained on."""
    fit.seed(seed)
    learner = portable.from_bundle(base)
    # Held-out text that was also trained on would flatter the new model.
    distinct = {tuple(label.text for label in labels): (who, labels) for who, labels in reports}
    headed, held_out = _split([(who, _reconciled(learner, x)) for who, x in distinct.values()])
    reviewed = [
        (correction.report_id, _in_context(learner, correction)) for correction in corrections
    ]
    corrected = [labels for _, labels in reviewed]
    if len(reviewed) >= _FEWEST_CORRECTIONS_TO_HOLD_OUT:
        corrected, unseen = _split(reviewed)
        held_out += unseen
    corpus = _without_contradictions(learner, voices.training_reports(), headed + corrected)
    repeats = max(2, _CORRECTIONS_AN_EPOCH // max(1, len(corrected)))

    def epoch_reports(rng: random.Random) -> list[Labels]:
        replayed = rng.sample(corpus, min(len(corpus), max(_REPLAYED_REPORTS, len(headed))))
        return [*headed, *corrected * repeats, *replayed]

    fit.fit(learner, epoch_reports, fit.Schedule(epochs, _LEARNING_RATE, seed))
    trained = portable.to_bundle(learner, corpus[::20], base.manifest.thresholds)
    prose = [labelled.as_prose(f"held-out-{n}", labels) for n, labels in enumerate(held_out, 1)]
    return Candidate(calibrate.keeping_recall(trained, base, voices.held_out_reports()), prose)


def _split(reports: Sequence[tuple[str, Labels]]) -> tuple[list[Labels], list[Labels]]:
    """By a hash, so that a report held out once is held out from every later model too."""
    sides: tuple[list[Labels], list[Labels]] = ([], [])
    for who, labels in reports:
        sides[zlib.crc32(who.encode()) % _HELD_OUT_ONE_IN == 0].append(labels)
    return sides


@torch.no_grad()
def _in_context(learner: Learner, correction: Correction) -> Labels:
    """The reviewed sentence between its neighbours, whose sections are not known."""
    # A reviewer does not rank sections, so the model's own order stands.
    label = Label(correction.text, (), heading=correction.heading)
    (scores,) = learner([[label]])[1]
    ranked = sorted(correction.sections, key=lambda slug: -scores[decisions.SLUGS.index(slug)])
    embolism = None if PULMONARY_ARTERIES in ranked else False
    label = _keeping_embolus(label._replace(sections=tuple(ranked), embolism=embolism), scores)
    before, after = (
        [Label(text, (), (), None)] if text else []
        for text in (correction.before, correction.after)
    )
    return [*before, label, *after]


@torch.no_grad()
def _reconciled(learner: Learner, labels: Labels) -> Labels:
    """A heading gives one section a sentence. The model fills in what a heading cannot say."""
    with_context, alone = learner([labels])
    reconciled = []
    for label, scores, own in zip(labels, with_context, alone, strict=True):
        members = zip(decisions.SLUGS, scores[decisions.MEMBER].tolist(), strict=True)
        found = [slug for slug, logit in members if logit > 0]
        if agrees := any(slug in label.accepted for slug in found):
            further = tuple(slug for slug in found if slug not in label.accepted)
            label = label._replace(also=label.also + further)
        is_bare = label.text.count(" ") < 3 and _first(own) not in label.accepted
        reconciled.append(_keeping_embolus(label, own)._replace(continues=agrees and is_bare))
    return reconciled


def _keeping_embolus(label: Label, scores: Tensor) -> Label:
    """No convention and no reviewer's slip may file a plain embolus away from its section."""
    if not label.accepted or scores[decisions.EMBOLISM].sigmoid() < _PLAIN_EMBOLUS:
        return label
    also = tuple(slug for slug in label.accepted if slug != PULMONARY_ARTERIES)
    return label._replace(sections=(PULMONARY_ARTERIES,), also=also, embolism=True)


def _first(scores: Tensor) -> str:
    return decisions.SLUGS[int(scores[decisions.FIRST].argmax())]


@torch.no_grad()
def _without_contradictions(
    learner: Learner, corpus: list[Labels], site: list[Labels]
) -> list[Labels]:
    """The corpus, unlabelled where it would argue with the site."""
    theirs = [x for labels in site for x in labels if x.accepted and not x.continues]
    ours = [label for labels in corpus for label in labels]
    if not theirs:
        return corpus
    their_features, their_firsts = _read_alone(learner, theirs)
    disputed = [at for at, first in enumerate(their_firsts) if first not in theirs[at].accepted]
    our_features, _ = _read_alone(learner, ours)
    centre = our_features.mean(0)
    our_features = torch.nn.functional.normalize(our_features - centre)
    silenced = set()
    for at in disputed[:_MOST_SILENCED]:
        likeness = our_features @ torch.nn.functional.normalize(their_features[at] - centre, dim=0)
        for row in (likeness > _ALIKE).nonzero()[:, 0].tolist():
            if their_firsts[at] in ours[row].sections and not ours[row].embolism:
                silenced.add(ours[row])
    return [
        [label._replace(sections=(), also=()) if label in silenced else label for label in labels]
        for labels in corpus
    ]


def _read_alone(learner: Learner, labels: Labels) -> tuple[Tensor, list[str]]:
    """Each sentence's pooled features, and the section that it gets with no context."""
    features = []
    firsts: list[str] = []
    for start in range(0, len(labels), 1000):
        inputs = learner.inputs([labels[start : start + 1000]])
        context = inputs.pop("context")
        pooled = learner.network.read(**inputs)
        features.append(pooled[1 : len(context)])
        firsts += map(_first, learner.network.scores(pooled, context)[1][1:])
    return torch.cat(features), firsts
