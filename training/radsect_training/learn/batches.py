"""Turns drafts into arrays, by way of a fresh layout and the engine's own reading of it."""

import random
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radsect import sections
from radsect.exam import Exam, Modality
from radsect.model import columns, features
from radsect.model.features import Indices, Lexicon, Vocabulary
from radsect.report import Report
from radsect.sections import Region
from radsect.sentence import Assertion, Role
from radsect.text import outline
from radsect.text.headings import Headings
from radsect.text.outline import Outline
from radsect_training.data.labelled import Draft, Label, Typeset
from radsect_training.data.layouts import Composer

#: The loss knows the collapsed sections too, because some labels name no organ.
SLUGS = (*sections.FINE, *sections.COLLAPSED.values())
UNKNOWN = -100

_UNLABELLED = Label("", assertion=None, role=None)
_HEADINGS = Headings({})


class Words(NamedTuple):
    """The distinct tokens of a batch, as `Vocabulary.bags` gives them."""

    rows: Indices
    weights: NDArray[np.float32]
    starts: Indices


class Batch(NamedTuple):
    words: Words
    tokens: features.Tokens
    layout: features.Layout
    #: For each piece: its role and its assertion, as columns or UNKNOWN.
    classes: Indices
    #: For each piece: the fields of `fit.Targets`, side by side.
    targets: NDArray[np.float32]
    #: For each report: its kind or UNKNOWN, then whether it covers each region.
    reports: Indices


class Example(NamedTuple):
    shape: Outline
    #: What the network is told.
    exam: Exam
    labels: list[Label]
    #: Its row of `Batch.reports`.
    whole: list[int]


def example(draft: Draft, composer: Composer, rng: random.Random) -> Example:
    draft, typeset = composer.compose(draft, rng)
    if rng.random() < 0.03:
        # As the engine reads the lines around a page break.
        lines = [span for span in _lines(typeset.text) if typeset.text[slice(*span)].strip()]
        shape = outline.of_lines(
            typeset.text, lines[rng.randrange(max(1, len(lines) - 5)) :][:17], _HEADINGS
        )
        labels = [_UNLABELLED._replace(role=label.role) for label in _aligned(shape, typeset)]
        return Example(shape, draft.exam, labels, [UNKNOWN] * 4)
    shape = outline.of(Report("", typeset.text, marks=typeset.marks), _HEADINGS)
    labels = list(_aligned(shape, typeset))
    return Example(shape, _told(draft.exam, rng), labels, _whole(draft, labels))


def _lines(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for line in text.split("\n"):
        yield start, start + len(line)
        start += len(line) + 1


def _told(exam: Exam, rng: random.Random) -> Exam:
    """Often nothing, as for bare text, and sometimes fewer regions than the exam has."""
    chance = rng.random()
    if chance < 0.4:
        return Exam()
    if chance < 0.7 and exam.regions:
        return exam._replace(regions=rng.choice(list(exam.regions)))
    return exam


def _whole(draft: Draft, labels: list[Label]) -> list[int]:
    if not draft.is_imaging:
        return [columns.KINDS.index("not-imaging"), *[UNKNOWN] * 3]
    if not any(
        label.role in (Role.FINDINGS, Role.IMPRESSION) and not label.unfamiliar for label in labels
    ):
        return [UNKNOWN] * 4
    if not draft.exam.is_sectioned:
        return [columns.KINDS.index("other-imaging"), *[UNKNOWN] * 3]
    kind = "ct" if draft.exam.modality is Modality.CT else "chest-radiograph"
    return [columns.KINDS.index(kind), *[int(one in draft.exam.regions) for one in columns.REGIONS]]


def _aligned(shape: Outline, typeset: Typeset) -> Iterator[Label]:
    """Each piece's label. The engine may cut the text elsewhere than the corpus does."""
    spans, first = typeset.spans, 0
    sentence_starts = [piece.start for piece in shape.pieces if not piece.part]
    for piece in shape.pieces:
        while first + 1 < len(spans) and spans[first][1] <= piece.start:
            first += 1
        held = [span for span in spans[first : first + 6] if span[0] < piece.end]
        said = [span for span in held if not span[2].is_heading]
        if not held or not piece.text:
            yield _UNLABELLED
        elif piece.part or not said:
            yield _UNLABELLED._replace(role=held[0][2].role)
        elif len(said) > 1:
            yield _united([label for _, _, label in said])
        else:
            start, end, label = said[0]
            is_part = sum(start <= at < end for at in sentence_starts) > 1
            yield (
                label._replace(assertion=None, continues=True)
                if is_part and label.embolism
                else label
            )


def _united(labels: list[Label]) -> Label:
    asserting = [label.assertion for label in labels if label.assertion is not Assertion.NOTHING]
    return Label(
        "",
        also=tuple(dict.fromkeys(slug for label in labels for slug in label.accepted)),
        assertion=(*asserting, Assertion.NOTHING)[0] if len(asserting) < 2 else None,
        role=labels[0].role if len({label.role for label in labels}) == 1 else None,
    )


class Encoder:
    def __init__(self, vocabulary: Vocabulary, with_ngrams: bool = True) -> None:
        self._vocabulary = vocabulary
        self._with_ngrams = with_ngrams
        self._lexicon = Lexicon()
        self._bags: list[tuple[Indices, NDArray[np.float32]]] = []

    def batch(self, examples: Sequence[Example]) -> Batch:
        texts = [piece.text for one in examples for piece in one.shape.pieces]
        tokens = features.tokens(texts, self._lexicon)
        numbers, windows = np.unique(np.append(tokens.windows, 0), return_inverse=True)
        labels = [_UNLABELLED, *[label for one in examples for label in one.labels]]
        return Batch(
            self._words(numbers[1:]),
            tokens._replace(windows=windows[:-1].reshape(-1, 3)),
            features.layout([one.shape for one in examples], [one.exam for one in examples]),
            np.array([_classes(label.role, label.assertion) for label in labels]),
            np.array(
                [
                    _targets(x.sections, x.also, x.assertion, x.continues, x.unfamiliar)
                    for x in labels
                ]
            ),
            np.array([[UNKNOWN] * 4, *[one.whole for one in examples]]),
        )

    def _words(self, numbers: Indices) -> Words:
        for token in self._lexicon.tokens[len(self._bags) :]:
            rows, weights, _ = self._vocabulary.bags([token])
            self._bags.append((rows, weights) if self._with_ngrams else (rows[:1], weights[:1]))
        rows_each, weights_each = zip(
            *[self._bags[number] for number in numbers.tolist()], strict=True
        )
        starts = np.cumsum([0, *map(len, rows_each[:-1])])
        return Words(np.concatenate(rows_each), np.concatenate(weights_each), starts)


@cache
def _classes(role: Role | None, assertion: Assertion | None) -> tuple[int, int]:
    return (
        columns.ROLES.index(role) if role else UNKNOWN,
        columns.ASSERTIONS.index(assertion) if assertion else UNKNOWN,
    )


@cache
def _targets(
    filed: tuple[str, ...],
    also: tuple[str, ...],
    assertion: Assertion | None,
    continues: bool,
    unfamiliar: bool,
) -> NDArray[np.float32]:
    """In the order of `fit.Targets`."""
    is_labelled = bool(filed or also)
    accepted = {fine for slug in filed + also for fine in sections.expanded(slug)}
    members = {
        *filed,
        *[sections.shown_as(slug, Region.NONE) for slug in filed if slug in sections.FINE],
    }

    def is_known(slug: str) -> bool:
        return slug in members or (is_labelled and accepted.isdisjoint(sections.expanded(slug)))

    return np.array(
        [
            *[slug in members for slug in SLUGS],
            *(assertion not in (None, Assertion.NOTHING), unfamiliar),
            *map(is_known, SLUGS),
            *(assertion is not None, is_labelled or unfamiliar),
            *[slug in filed[:1] for slug in SLUGS],
            *[not is_labelled or slug in accepted for slug in sections.FINE],
            not continues,
        ],
        np.float32,
    )
