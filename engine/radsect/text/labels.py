"""Gives a sentence the labels and lead-ins that it needs to read truly by itself."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from radsect import sections
from radsect.report import Part
from radsect.sentence import Role
from radsect.text.lines import NEVER_LAST
from radsect.text.outline import Outline
from radsect.text.sentences import Piece

_EARLIER = (Role.QUOTED, Role.COMPARISON, Role.HISTORY)
_QUALIFIES = re.compile(
    r"\b(?:no|not|none|without|negatives?|absent|absence|exclude\w*|resolved|ruled|free|possible"
    r"|following|follows|these|suspected|questionable|unlikely|probable|differential|doubtful"
    r"|equivocal|rule|neither|cannot|gone|cleared)\b",
    re.IGNORECASE,
)
_SIDE = re.compile(r"\b(?:right|left|rt|lt)\b", re.IGNORECASE)
_STANDS_ALONE = re.compile(
    r"^(?:no|the|small|mild|moderate|trace|stable|unchanged)\b|:"
    r"|\b(?:is|are|was|were|has|have|normal|clear|unremarkable)\b",
    re.IGNORECASE,
)
_LONGEST_LABEL = 80
_LONGEST_ITEM_WORDS = 4


class Labelled(NamedTuple):
    #: The sentence after its lead-ins.
    text: str
    start: int
    #: The anatomical sub-heading, which stays apart from the text.
    heading: str


class Labeller:
    """One report's labels. `roles` and `filed` hold each piece's role and sections."""

    def __init__(
        self, text: str, outline: Outline, roles: Sequence[Role], filed: Sequence[tuple[str, ...]]
    ) -> None:
        self._text = text
        self._outline = outline
        self._pieces = outline.pieces
        self._roles = roles
        self._filed = filed
        #: The last sentence that had a label inside it, such as "Right lung: clear."
        self._inline = -1
        #: The lead-ins whose lists have ended.
        self._ended: set[int] = set()

    def labelled(self, number: int) -> Labelled:
        """Call it for the sentences in order."""
        piece = self._pieces[number]
        text, start, heading = piece.text, piece.start, ""
        if ": " in text[:_LONGEST_LABEL]:
            self._inline = number
        elif self._inline >= 0 and self._is_on_one_line(self._inline, number):
            label = self._pieces[self._inline].text.partition(": ")[0]
            if self._goes_on_in_line(label, self._inline, number):
                text = f"{label}: {text}"
        for at in reversed(self._outline.labels[number]):
            label, part = self._pieces[at].text.strip(" :-.*#=_"), self._pieces[at].part
            if not self._reaches(label, at, number):
                continue
            if part is Part.SUBHEADING:
                if self._roles[at] is Role.TECHNIQUE and self._pieces[at + 1].breaks:
                    continue  # The exam's title, such as "CT CHEST".
                heading = f"{label}: {heading}" if heading else label
            elif part is Part.LEAD_IN or self._is_needed(at):
                text = f"{label}: {text}"
                start = self._pieces[at].start if at == number - 1 else start
        return Labelled(text, start, heading)

    def _is_needed(self, at: int) -> bool:
        """Whether a heading such as "Prior study:" labels a line among the findings."""
        part = self._pieces[at].part
        return part is not Part.DIAGNOSIS and self._outline.under[at] is not part

    def _reaches(self, label: str, at: int, number: int) -> bool:
        """Whether the label that is piece `at` belongs to a sentence below it."""
        first = at + 1
        while self._pieces[first].part:
            first += 1
        piece, opening = self._pieces[number], self._pieces[first]
        # A label above another line's label is a group's, or that of a field that was left empty.
        has_own_label = piece.breaks and ":" in piece.text and not piece.marker
        is_direct = self._outline.labels[number][-1] == at and not has_own_label
        if number == first and (is_direct or not self._pieces[at + 1].breaks):
            return True
        if self._roles[first] in _EARLIER:
            return self._roles[number] in _EARLIER or self._is_on_one_line(first, number)
        if _qualifies(label) or (self._pieces[at].part is Part.LEAD_IN and opening.marker):
            is_item = number == first or (at not in self._ended and self._are_items(opening, piece))
            if not (is_item or opening.marker):
                self._ended.add(at)
            return is_item
        if not (self._pieces[at + 1].breaks or self._is_on_one_line(first, number)):
            return False  # It is another line's label.
        if _SIDE.search(label) and not is_direct:
            return True
        named = sections.named_by(label, _regions_of(self._filed[number]))
        if self._filed[number][0] in named:
            return bool(is_direct) or len(named) < 4
        return bool(is_direct) and self._filed[number][0] == self._filed[first][0]

    def _goes_on_in_line(self, label: str, first: int, number: int) -> bool:
        words = self._pieces[number].text
        if self._roles[first] in _EARLIER:
            return True
        if _SIDE.search(label):
            # "Right: Nodule. No effusion." needs its side twice, but a wrap may have joined them.
            is_alike = self._filed[number][0] in self._filed[first]
            is_wrapped = (
                "\n" in self._text[self._pieces[number - 1].end : self._pieces[number].start]
            )
            return not _SIDE.search(words) and (is_alike or not is_wrapped)
        if _qualifies(label):
            # "No evidence of: embolism." is a whole sentence, and the next is another.
            is_whole = label.rpartition(" ")[2].lower() in NEVER_LAST
            is_item = words.count(" ") < _LONGEST_ITEM_WORDS and not _STANDS_ALONE.search(words)
            return is_item and not is_whole
        # In its own section it follows the label anyway.
        return False

    def _are_items(self, first: Piece, later: Piece) -> bool:
        """Whether a piece is still in the list that `first` starts."""
        if first.marker:
            return _form(later.marker) == _form(first.marker) and (
                not later.breaks or self._indent(later) >= self._indent(first)
            )
        is_alike = (later.text[-1] == ".") == (first.text[-1] == ".")
        return is_alike and not later.marker and not _STANDS_ALONE.search(later.text)

    def _indent(self, piece: Piece) -> int:
        line = self._text[self._text.rfind("\n", 0, piece.start) + 1 : piece.start]
        return len(line) - len(line.lstrip())

    def _is_on_one_line(self, first: int, last: int) -> bool:
        between = self._pieces[first + 1 : last + 1]
        return last - first < 20 and not any([piece.breaks or piece.part for piece in between])


def _qualifies(label: str) -> bool:
    """Whether a label changes what the words after it mean, as "No evidence of" does."""
    return bool(_QUALIFIES.search(label)) or label.rpartition(" ")[2].lower() in NEVER_LAST


def _form(marker: str) -> str:
    return re.sub(r"\w+", "0", marker)


def _regions_of(filed: tuple[str, ...]) -> sections.Region:
    section = sections.BY_SLUG[filed[0]]
    return sections.BODY & ~section.region if section.is_collapsed else sections.BODY
