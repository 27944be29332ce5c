"""Reads reports: cuts them into pieces, asks the model, and gives each sentence what it needs."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from radsect import sections
from radsect.errors import Rejection
from radsect.exam import Exam
from radsect.model import bundle, columns, decisions, embolism, format_1, roles, wording
from radsect.model.bundle import Bundle
from radsect.model.decisions import Filing
from radsect.model.network import Networks, Scores
from radsect.report import Part, Reading, Report, Review
from radsect.sections import BODY, OTHER, PULMONARY_ARTERIES, Region
from radsect.sentence import Assertion, Flag, Role, Sentence
from radsect.text import furniture, outline
from radsect.text.headings import Headings
from radsect.text.labels import Labeller
from radsect.text.outline import Outline
from radsect.text.sentences import Piece

_EARLIER = (Role.QUOTED, Role.COMPARISON)
_NO_ASSERTIONS: tuple[float, ...] = ()


class Read(NamedTuple):
    reading: Reading
    #: The chance that the text is some other document than an imaging report.
    not_imaging: float


class _Draft(NamedTuple):
    """A report that waits for the model."""

    report: Report
    shape: Outline
    review: tuple[Review, ...]


class Reader:
    """A loaded model. One thread may use it at a time."""

    def __init__(self, source: Bundle) -> None:
        self.identity = source.identity
        self._chest_filer = None
        if source.manifest.format == 1:
            self._chest_filer = format_1.ChestFiler(source)
            source = bundle.load()
        self._networks = Networks(source)
        self._thresholds = source.manifest.thresholds

    def read(self, reports: Sequence[Report], headings: Headings) -> list[Read | Rejection]:
        """Exams that share a text, as linked exams do, are read once."""
        distinct = {(one.text, one.marks, one.exam): one for one in reports}
        reads: dict[tuple[object, ...], Read | Rejection] = {}
        drafts = {}
        for key, report in distinct.items():
            try:
                drafts[key] = self._draft(report, headings)
            except Rejection as rejection:
                reads[key] = rejection
        if drafts:
            reads.update(zip(drafts, self._read(list(drafts.values()), headings), strict=True))
        return [reads[one.text, one.marks, one.exam] for one in reports]

    def _draft(self, report: Report, headings: Headings) -> _Draft:
        """The report's pieces. A banner that breaks a sentence is found first, and passed over."""
        banners: list[Piece] = []
        if lines := furniture.near_page_breaks(report.text):
            alone = outline.of_lines(report.text, lines, headings)
            scores = self._networks.score([alone], [report.exam])
            banners = roles.banners(alone.pieces, *decisions.roles(scores.pieces))
        shape = outline.of(report, headings, [(one.start, one.end) for one in banners])
        amiss = {
            Review.TEXT_LEFT_OUT: not all([furniture.is_plain(one.text) for one in banners]),
            Review.CUT_OFF: shape.ends_open,
        }
        return _Draft(report, shape, tuple([reason for reason, holds in amiss.items() if holds]))

    def _read(self, drafts: list[_Draft], headings: Headings) -> Iterator[Read]:
        coded = [draft.report.exam for draft in drafts]
        scores = self._networks.score([draft.shape for draft in drafts], coded)
        lengths = [len(draft.shape.pieces) for draft in drafts]
        seen = decisions.seen(scores.reports, scores.pieces, lengths)
        exams = [one.exam(exam) for one, exam in zip(seen, coded, strict=True)]
        guessed, said_now = decisions.roles(scores.pieces)
        filings = self._file(scores, exams, lengths)
        assertions = self._assertions(scores)
        for number, end in enumerate(accumulate(lengths)):
            own = slice(end - lengths[number], end)
            report, shape, review = drafts[number]
            placing = roles.place(shape, guessed[own], said_now[own], headings)
            if self._chest_filer and exams[number].regions & Region.CHEST:
                filings[own] = self._refiled(shape, placing, filings[own])
            reading = Reading(
                exams[number],
                self._statements(report, shape, placing, filings[own], assertions[own]),
                roles.passages(shape, placing.pieces, len(report.text)),
                (*review, Review.TEXT_LEFT_OUT) if placing.left_out_in_doubt else review,
            )
            yield Read(reading, seen[number].not_imaging)

    def _file(self, scores: Scores, exams: list[Exam], lengths: list[int]) -> list[Filing]:
        """Each piece's filing, in the sections of its own report's exam."""
        regions = np.repeat([int(exam.regions & BODY) for exam in exams], lengths)
        filings: list[Filing] = [Filing((OTHER,), 0.0, ())] * len(regions)
        for covered in {exam.regions & BODY for exam in exams}:
            rows = np.flatnonzero(regions == covered)
            pieces = scores.pieces[rows]
            first, member = decisions.collapsed(pieces, covered)
            unfamiliar, slugs = pieces[:, columns.UNFAMILIAR], sections.of_exam(covered)
            filed = decisions.file(first, member, unfamiliar, slugs, self._thresholds)
            for row, filing in zip(rows.tolist(), filed, strict=True):
                filings[row] = filing
        return filings

    def _assertions(self, scores: Scores) -> list[tuple[float, ...]]:
        chances = decisions.assertions(scores.assertions, self._thresholds)
        assertions = [_NO_ASSERTIONS] * len(scores.pieces)
        for row, own in zip(scores.suspects.tolist(), chances.tolist(), strict=True):
            assertions[row] = tuple(own) if own[0] < 0.999 else _NO_ASSERTIONS
        return assertions

    def _refiled(
        self, shape: Outline, placing: roles.Placing, filings: list[Filing]
    ) -> list[Filing]:
        """A site's format 1 model files the sentences that lie in the sections that it knows."""
        assert self._chest_filer
        chosen = [
            number
            for number, placed in enumerate(placing.pieces)
            if placed.counts_as in (Role.FINDINGS, Role.ADDENDUM)
            and set(filings[number].sections) <= set(format_1.SLUGS)
        ]
        labels = [shape.labels[number] for number in chosen]
        sentences = [
            (shape.pieces[number].text, shape.pieces[own[-1]].text.strip(": ") if own else "")
            for number, own in zip(chosen, labels, strict=True)
        ]
        refiled = dict(zip(chosen, self._chest_filer.file(sentences), strict=True))
        return [refiled.get(number, filing) for number, filing in enumerate(filings)]

    def _statements(
        self,
        report: Report,
        shape: Outline,
        placing: roles.Placing,
        filings: list[Filing],
        assertions: list[tuple[float, ...]],
    ) -> tuple[Sentence, ...]:
        placed = placing.pieces
        labeller = Labeller(
            report.text, shape, [one.role for one in placed], [one.sections for one in filings]
        )
        statements: list[Sentence] = []
        rank = 1
        for number, piece in enumerate(shape.pieces):
            own_role, role, in_conclusion, is_remark = placed[number]
            if (
                piece.part is Part.ADDENDUM
                and statements
                and statements[0].role is not Role.ADDENDUM
            ):
                rank += 1  # Below the report, addenda are in order. Above it, nothing says so.
            if role is None:
                continue
            filed, confidence, flags = filings[number]
            # What an earlier study showed says nothing about this one.
            chances = _NO_ASSERTIONS if own_role in _EARLIER else assertions[number]
            if role is Role.ADDENDUM and _only_recalls(piece, chances):
                chances = _NO_ASSERTIONS
            if is_remark and not (chances and chances[0] < 0.5):
                filed, flags, chances = (OTHER,), (), _NO_ASSERTIONS
            elif is_remark:
                role = own_role if own_role is Role.TECHNIQUE else role
            if chances:
                filed, flags = self._with_arteries(filed, flags, chances)
            elif role is Role.TECHNIQUE:
                continue
            text, start, heading = labeller.labelled(number)
            statements.append(
                Sentence(
                    text,
                    start,
                    piece.end,
                    filed,
                    confidence,
                    flags,
                    heading,
                    role,
                    piece.marker,
                    in_conclusion,
                    rank if role is Role.ADDENDUM else 0,
                    chances,
                )
            )
        return tuple(statements)

    def _with_arteries(
        self, filed: tuple[str, ...], flags: tuple[str, ...], chances: tuple[float, ...]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Missing an embolus costs more than showing one sentence too many."""
        asserts = embolism.likeliest(chances) is not Assertion.NOTHING
        if asserts and filed == (OTHER,):
            return (PULMONARY_ARTERIES,), flags
        if PULMONARY_ARTERIES in filed or 1 - chances[0] <= self._thresholds.embolism:
            return filed, flags
        doubted = (Flag.LOW_CONFIDENCE, Flag.POSSIBLE_EMBOLISM, *flags[1:])
        return (*filed, PULMONARY_ARTERIES), flags if asserts else doubted


def _only_recalls(piece: Piece, chances: tuple[float, ...]) -> bool:
    denies = embolism.likeliest(chances) is Assertion.ABSENT
    return denies and wording.recalls_denial(piece.text)
