"""Undoes hard wraps, double spacing and page breaks, so that a line break means something.

Where the two are hard to tell apart, joining is safer than cutting: a sentence can have several
sections, but an "embolus" cut off from its "no" misleads.
"""

import re
from functools import cached_property
from itertools import pairwise

from radsect.text.furniture import BLANK
from radsect.text.headings import Headings

#: No statement ends in one of these words.
NEVER_LAST = frozenset(
    "a an the of in on at to by for from with within without into and or nor no not is are was "
    "were than that which as but any show shows showing demonstrate demonstrates measures "
    "measuring image series acute chronic definite convincing significant see identify detect find "
    "suggest suggests indicate reveal reveals represent represents contain contains has have be "
    "been cannot neither".split()
)
#: Nor does one start with these.
_NEVER_FIRST = frozenset("of or nor and is are was were has have that which than cannot".split())
LIST_MARKER = (
    r"[•·●▪◦■►➢]|[-–—*]++(?![\d*]|[ ]?(?i:ve)\b)|\(?(?:\d\d?|[a-hA-H]|[ivx]{1,3})\)|\d\d?[.-](?!\d)"
    r"|(?:[a-hA-H]|[ivx]{1,3})\.(?=[ ])"
)

_STARTS_ITEM = re.compile(LIST_MARKER)
_STARTS_LABEL = re.compile(r"[^\W\d][^.:,;]{0,45}:(?!\d)")
_OPENS_STATEMENT = re.compile(r"(?i:no|there)\b|(?:The|This|These|It|Normal|Mild|An?)\b")
# A form's "No" answers its own line, and does not deny the next one.
_ENDS_IN_ANSWER = re.compile(r"(?:[?=|\t]|\.\.|\w   |[a-z] (?=No)) *N[oO]$")
_MAY_END_IN_ANSWER = re.compile(r"([^.:]*)(?::| [-–]) *\w+$")
_IS_ROW = re.compile(r"\S(?:\t|   | ?\.\.\.).|\? \w+$")
_BARE_ANSWER = re.compile(
    r"(?:yes|no|none|nil|absent|present|negative|positive|not \w+ed|not (?:seen|present))\.?", re.I
)
_FIRST_ITEM = re.compile(r"(?:^|[\s:(])1[.)-](?!\d)")
_STOPS = frozenset(".!?")
_NARROWEST_WRAP, _WIDEST_WRAP = 28, 160
_LONGEST_HEADING = 60
# Senders wrap by characters or by a font's widths, so a full line need not reach the margin.
_FULL = 0.85


def unwrapped(text: str, headings: Headings) -> str:
    """The text with the same length, but one line break between lines and two between paragraphs.

    A break inside a sentence becomes a space.
    """
    if "\n" not in text:
        return text
    raw = text.split("\n")
    numbers = [number for number, line in enumerate(raw) if line and not line.isspace()]
    lines = [raw[number].strip() for number in numbers]
    gaps = [after - before for before, after in pairwise(numbers)]
    spacing = 2 if len(gaps) > 2 and gaps.count(1) * 10 < len(gaps) else 1
    page = _Page(lines, headings)
    breaks = [" "] * len(raw)  # What follows each line.
    for at, gap in enumerate(gaps):
        number = numbers[at]
        is_paragraph = gap > spacing
        if is_paragraph and BLANK in "".join(raw[number + 1 : number + gap]):
            # A rule parts paragraphs, but a page can also end in the middle of a sentence.
            is_paragraph = lines[at][-1] in _STOPS
        if not page.goes_on(at, is_paragraph):
            breaks[number] = "\n"
            breaks[number + 1] = "\n" if is_paragraph else " "
    breaks[-1] = ""
    return "".join([line + after for line, after in zip(raw, breaks, strict=True)])


def is_one_word(text: str) -> bool:
    """After a question, such a text is its answer."""
    return text.removesuffix(".").isalpha()


class _Page:
    """A text's lines, without the empty ones."""

    def __init__(self, lines: list[str], headings: Headings) -> None:
        self._lines = lines
        self._part_of = headings.part_of
        unfinished = [len(line) for line in lines[:-1] if line[-1] not in ".:"]
        self._width = max(unfinished, default=0)
        #: Whether some sentence has already been seen to run over a line's end.
        self._is_wrapped = False
        self._is_sentence_case = not all(map(str.islower, lines))
        self._has_stops = any(". " in line or line[-1] == "." for line in lines)
        self._full_lines = sum([length > _FULL * self._width for length in unfinished])

    def goes_on(self, at: int, is_paragraph: bool) -> bool:
        """Whether the next line continues this one."""
        line, following = self._lines[at : at + 2]
        if line[-1] == "?" and not is_paragraph and is_one_word(following):
            return not self._starts_afresh(following)
        if line[-1] in _STOPS:
            # The sentence ends either way. This only tells how far the label of its line reaches.
            is_wrap = self._is_wrapped and not is_paragraph and self._is_full(line, following)
            return is_wrap and not self._starts_afresh(following)
        if line[-1] == ":" or self._is_heading(at):
            return False
        if not is_paragraph and _BARE_ANSWER.fullmatch(following) and ":" not in line:
            return True
        last_word = line.rsplit(None, 1)[-1].lower()
        is_small = (
            self._is_sentence_case and following[0].islower() and not self._is_item(following)
        )
        if last_word in NEVER_LAST or line[-1] in ",;(/&-":
            is_whole = self._ends_in_answer(at) or self._starts_afresh(following)
            goes_on = is_small or not is_whole or last_word in ("image", "series")
        elif is_small and (self._is_wrapped or not line.islower()):
            goes_on = not is_paragraph or self._is_full(line, following)
        elif following.partition(" ")[0].lower() in _NEVER_FIRST and "?" not in following:
            goes_on = True
        else:
            return not is_paragraph and self._was_broken_at_margin(line, following)
        self._is_wrapped |= goes_on
        return goes_on

    def _ends_in_answer(self, at: int) -> bool:
        line, following = self._lines[at : at + 2]
        if _BARE_ANSWER.fullmatch(line):
            return at > 0 and self._lines[at - 1][-1] not in _STOPS and not self._is_heading(at - 1)
        end = line[-_LONGEST_HEADING:]
        if _ENDS_IN_ANSWER.search(end):
            return True
        # After "HEART:", a "NO" only starts the sentence.
        field = _MAY_END_IN_ANSWER.search(end)
        return bool(field and not self._part_of(field[1])) and not self._is_full(line, following)

    def _is_item(self, line: str) -> bool:
        """With no item 1 in the text, "45." at the start of a line ends a sentence."""
        if not _STARTS_ITEM.match(line):
            return False
        return not line[0].isdigit() or self._has_numbered_list

    @cached_property
    def _has_numbered_list(self) -> bool:
        return any(map(_FIRST_ITEM.search, self._lines))

    def _was_broken_at_margin(self, line: str, following: str) -> bool:
        """Where the words do not tell, as in capitals, the layout has to."""
        if not self._is_full(line, following) or self._starts_afresh(following):
            return False
        if _OPENS_STATEMENT.match(following) or _IS_ROW.search(line):
            return False
        if following[0].isupper() and following[1:2].islower():
            # A name, such as "Stanford", or a statement in a list that has no full stops.
            return self._is_wrapped or ". " in line
        return self._has_stops or self._full_lines > 1

    def _is_full(self, line: str, following: str) -> bool:
        reach = len(line) + len(following.split(None, 1)[0])
        return _NARROWEST_WRAP <= self._width <= _WIDEST_WRAP and reach >= _FULL * self._width

    def _is_heading(self, at: int) -> bool:
        line = self._lines[at]
        if len(line) > _LONGEST_HEADING or line.rsplit(None, 1)[-1].lower() in NEVER_LAST:
            return False
        return self._part_of(line) is not None and not self._is_full(line, self._lines[at + 1])

    def _starts_afresh(self, line: str) -> bool:
        """Whether a line is a list's item, starts with a label, or is a heading."""
        if self._is_item(line):
            return True
        if label := _STARTS_LABEL.match(line):
            # In capitals, the end of a wrapped sentence can look like a label.
            is_plain = self._part_of(label[0]) is not None
            return is_plain or not (self._is_wrapped and line.isupper())
        is_short = len(line) <= _LONGEST_HEADING and line[-1] != "."
        return is_short and len(line) < _FULL * self._width and self._part_of(line) is not None
