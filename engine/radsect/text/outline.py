"""A report's pieces in order, each with the heading and the labels that it stands under."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from radsect import limits
from radsect.report import Part, Report
from radsect.text import furniture, lines, sentences
from radsect.text.furniture import Span
from radsect.text.headings import Headings
from radsect.text.sentences import Piece

#: Among the findings, these label a line and do not end them: "Prior study:", "Assessment:".
_LABELS_IN_FINDINGS = (Part.HISTORY, Part.TECHNIQUE, Part.COMPARISON, Part.DIAGNOSIS)
_FINDINGS = (Part.FINDINGS, Part.FINDINGS_AND_IMPRESSION)
_LONGEST_PREAMBLE = 40
_LABELS = (Part.SUBHEADING, Part.LEAD_IN, *_LABELS_IN_FINDINGS)


class Outline(NamedTuple):
    #: Where OBX-3 opens a part, there is a heading with no text.
    pieces: list[Piece]
    #: For each piece, the part that the last heading opened.
    under: list[Part]
    #: For each piece, the numbers of the labels above it, the nearest last.
    labels: list[tuple[int, ...]]
    #: Furniture that no piece holds.
    blanks: list[Span]

    @property
    def ends_open(self) -> bool:
        """Whether the text stops where no report could: after "there is no", or "IMPRESSION:"."""
        if not self.pieces:
            return False
        last = self.pieces[-1]
        if last.part:
            return last.part is Part.IMPRESSION and bool(last.text)
        words = last.text.rpartition(":")[2].lower().split()
        ends_in_letter = last.text[-2:-1] == " " and last.text[-1].islower()  # "suspicious f"
        is_open = ends_in_letter or last.text[-1] == ","
        return len(words) > 1 and (words[-1] in lines.NEVER_LAST or is_open)


def of(report: Report, headings: Headings, banners: Iterable[Span] = ()) -> Outline:
    """`banners` are lines to pass over, so that a sentence is whole across a page break."""
    edges = [(0, Part.BODY), *report.marks, (len(report.text), Part.BODY)]
    ranges = [(start, end, part) for (start, part), (end, _) in pairwise(edges)]
    blanks = [*furniture.by_rule(report.text), *banners]
    blanks += [(start, end) for start, end, part in ranges if part is Part.DELETED]
    text = furniture.blanked(report.text, blanks) if blanks else report.text
    text = lines.unwrapped(text, headings)
    pieces: list[Piece] = []
    for number, (start, end, part) in enumerate(ranges):
        if number and part is not Part.DELETED:
            pieces.append(Piece("", start, start, "", 2, part))
        pieces += sentences.split(text, headings, start, end)
        if len(pieces) > limits.SENTENCES:
            raise limits.too_large("sentences in a report", limits.SENTENCES)
    labels = _labels_above(pieces)
    if sum([len(pieces[at].text) for own in labels for at in own]) > limits.TEXT_CHARACTERS:
        raise limits.too_large("characters of repeated labels", limits.TEXT_CHARACTERS)
    return Outline(pieces, _parts_above(pieces), labels, blanks)


def of_lines(text: str, spans: list[Span], headings: Headings) -> Outline:
    """Some lines, each as one piece, for the model to say which are a page's banner."""
    if len(spans) > limits.SENTENCES:
        raise limits.too_large("lines near page breaks", limits.SENTENCES)
    pieces = []
    for start, end in spans:
        line = " ".join(text[start:end][: limits.SENTENCE_CHARACTERS].split())
        pieces.append(Piece(line, start, end, "", 1, headings.part_of(line[:100])))
    return Outline(pieces, _parts_above(pieces), _labels_above(pieces), [])


def _parts_above(pieces: list[Piece]) -> list[Part]:
    under: list[Part] = []
    opened = Part.BODY
    parts = [piece.part for piece in pieces]
    for number, part in enumerate(parts):
        if part is Part.FINDINGS and _is_title(parts, number):
            opened = Part.BODY
        elif part and part not in (Part.SUBHEADING, Part.LEAD_IN):
            is_field = part in _LABELS_IN_FINDINGS and opened in _FINDINGS and pieces[number].text
            opened = opened if is_field else part
        under.append(opened)
    return under


def _is_title(parts: list[Part | None], number: int) -> bool:
    """Whether a heading such as "REPORT" stands above the history, and not above the findings."""
    opens_preamble = number + 1 < len(parts) and parts[number + 1] in _LABELS_IN_FINDINGS
    return opens_preamble and Part.FINDINGS in parts[number + 1 : number + _LONGEST_PREAMBLE]


def _labels_above(pieces: list[Piece]) -> list[tuple[int, ...]]:
    labels: list[tuple[int, ...]] = []
    above: tuple[int, ...] = ()  # The labels that have a line to themselves.
    beside: tuple[int, ...] = ()  # The labels on the line of a sentence.
    follows_label = is_in_list = False
    for number, piece in enumerate(pieces):
        if follows_label and piece.breaks:
            above, beside = (*above[:1], *beside[-1:]), ()
        elif piece.breaks > 1 and not (piece.marker and is_in_list):
            above = beside = ()
        elif piece.breaks and (piece.part or ":" in piece.text):
            beside = ()
            # A label on a line of its own ends the last such, unless that heads a group of them.
            if piece.part and number + 1 < len(pieces) and pieces[number + 1].breaks:
                above = above[:-1]
        labels.append(above + beside)
        is_label = piece.part in _LABELS and bool(piece.text)
        if is_label:
            beside = (*beside[-1:], number) if follows_label else (number,)
        elif piece.part:
            above = beside = ()
        follows_label = is_label
        is_in_list = bool(piece.marker) or (is_in_list and not piece.breaks)
    return labels
