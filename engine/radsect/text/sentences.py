"""Cuts unwrapped text into sentences and headings, as offsets."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from radsect import limits
from radsect.report import Part
from radsect.text.headings import Headings
from radsect.text.lines import LIST_MARKER, NEVER_LAST, is_one_word


class Piece(NamedTuple):
    """A sentence or a heading."""

    #: With its white space collapsed.
    text: str
    start: int
    end: int
    #: The list number or bullet before it.
    marker: str
    #: The line breaks before that: none, one, or two where a paragraph starts.
    breaks: int
    #: What it opens, if it is a heading or a lead-in.
    part: Part | None = None


_ABBREVIATIONS = (
    "approx appr dr drs prof mr mrs vs e.g i.e i.v cf ca fig incl esp resp st st.p susp rt lt ddx "
    "al bilat pulm diam sec prev pt"
).split()
_BEFORE_A_NUMBER = "no nos nr im img ser se seg segm max min".split()


def _after(words: list[str]) -> str:
    """A pattern for the place after one of the words and its full stop."""
    by_length = groupby(sorted(words, key=len), len)
    return "|".join(rf"(?<=\b(?i:{'|'.join(map(re.escape, same))})\.)" for _, same in by_length)


# A piece runs to the next place where a sentence or a label could end.
_PIECE = re.compile(
    rf"""
    (\s*+)
    (?: (?![A-Z][^.)]) ({LIST_MARKER}) [^\S\n]*+ (?=\S) )?
    (   (?=\S)
        (?: [^.!?:\n]++
          | (?<=\d):(?=\d)                                      # 10:45
          | (?<!\.)\.{{3,}}+(?=[ ]*\S)                          # Embolus ..... No
          | \?(?=[ ]+(?i:yes|no|none|[yn]|present|absent|positive|negative)\b(?![ ]\w))
          | [!?](?![ ]+[A-Z]|[ ]*(?:\n|$))
          | \.(?: (?=[^\sA-Z"'”’)\]*]|["'”’)\]*]+[^\s"'”’)\]*]) # 3.5
                | (?=[A-Z])(?:(?<![\w)]{{2}}\.)(?<!\d\.)|(?![A-Z][A-Za-z ])) # M.D, not clear.The
                | (?<![a-z]{{7}}\.) (?![^\S\n]*\n\s*\n)
                  (?: {_after(_ABBREVIATIONS)}
                    | (?=\s*\d)(?:{_after(_BEFORE_A_NUMBER)})
                    | (?<=(?i:dr)\.[ ][A-Z]\.) ) \s*+
              )
        )*+
        (?: [.!?]["'”’)\]*]* | :\** )?
    )
    """,
    re.VERBOSE,
)
_MAIN = "findings|impression|conclusions?|technique|comparison|addendum|history|indication"
# "FINDINGS No embolus" and "Findings - No embolus" have no colon.
_LEADING_HEADING = re.compile(
    rf"(?=[A-Z]{{7}})(?i:{_MAIN})(?= [A-Z][a-z])|[A-Za-z /]{{4,30}} -(?= )"
)
# A heading that follows other text on its line, as when line breaks were lost on the way.
_TRAILING_HEADING = re.compile(rf"(?<=[\s,;.])(?=[A-Z])(?i:{_MAIN}) ?:$")
# In dictation that has no punctuation, these are the places where a statement plainly starts.
_STATEMENT = re.compile(
    rf"""(?<!\S)
    (?: (?P<heading> {_MAIN} ) (?= \s+ (?!(?:of|on|are|is|was|were|with)\b) \w )
      | (?P<denial> there \s+ (?:is|are) \s | no \s )
      | (?: (?:the|an?) \s+ (?: (?!the\s|no\s|there\s) [\w/-]+ \s+ ){{1,5}}? | (?:heart|lungs) \s+ )
        (?:is|are|appears?|measures?|shows?|contains?|has|have) \s )""",
    re.VERBOSE | re.IGNORECASE,
)
_VERB = re.compile(r"\b(?:is|are|no|appears?|measures?|shows?)\b", re.IGNORECASE)
_NEVER_BEFORE_STATEMENT = NEVER_LAST | {"both"}
_OPENER = re.compile(r"(?:no|there|the|this|these|it|normal|mild|an?|both)\b", re.IGNORECASE)
_ENDS_IN_ITEM_NUMBER = re.compile(r" [2-9]\.")
_NAME_AND_INITIAL = re.compile(r"\b[A-Z][a-z]+ [A-Z]\.$")
_ANNOUNCES_LIST = re.compile(
    r"\b(?:following|follows)\b|\b(?:these|below|namely|includ\w+|negatives)\W*$"
    r"|^(?:absent|negative|excluded|ruled out|not \w+)$",
    re.IGNORECASE,
)
_LONGEST_LABEL = 100
_FEWEST_WORDS_OF_STATEMENT = 3
_LONGEST_STOPPED_HEADING = len("Conclusions.")
_SHORTEST_RUN_ON, _SHORTEST_STOPPED_RUN_ON = 45, 200


def split(text: str, headings: Headings, start: int = 0, end: int | None = None) -> list[Piece]:
    """The pieces of a range of the text. Only white space and list markers lie outside them."""
    pieces: list[Piece] = []
    end = len(text[:end].rstrip())
    for found in _PIECE.finditer(text, start, end):
        gap, marker, words = found.groups("")
        breaks = gap.count("\n") if pieces else 2
        first, last = found.span(3)
        if pieces and pieces[-1].part is None:
            before = pieces[-1]
            if not breaks and _continues(before, marker, words):
                _, first, _, marker, breaks, _ = pieces.pop()
                words = text[first:last]
            elif (marker or before.text[-1] in ":*") and _is_lead_in(before, marker):
                pieces[-1] = before._replace(part=Part.LEAD_IN)
        if len(words) > limits.SENTENCE_CHARACTERS:
            raise limits.too_large("characters in a sentence", limits.SENTENCE_CHARACTERS)
        is_label = words[-1] == ":" and len(words) <= _LONGEST_LABEL
        piece = _piece(words, first, marker, breaks, headings.part_of(words) if is_label else None)
        is_ordinary = (
            words[-1] == "." and _LONGEST_STOPPED_HEADING < len(words) < _SHORTEST_STOPPED_RUN_ON
        )
        if piece.part or (is_ordinary and not (breaks and _LEADING_HEADING.match(words))):
            pieces.append(piece)
        else:
            pieces += _divided(piece, text, headings)
        if pieces[-1].part and len(pieces) > 1 and _is_idle_lead_in(*pieces[-2:]):
            pieces[-2] = pieces[-2]._replace(part=None)
        if len(pieces) > limits.SENTENCES:
            raise limits.too_large("sentences in a report", limits.SENTENCES)
    return pieces


def _piece(words: str, start: int, marker: str, breaks: int, part: Part | None = None) -> Piece:
    end = start + len(words.rstrip())
    if "  " in words or words[-1] == " " or not words.isprintable():
        words = " ".join(words.split())
    return Piece(words, start, end, marker, breaks, part)


def _continues(before: Piece, marker: str, words: str) -> bool:
    """Whether words belong to the piece before them on their line."""
    if before.text[-1] in ":*":
        # A label that is no heading stays in its sentence: "Pulmonary embolism: none."
        return not (marker and _announces_list(before))
    if before.text[-1] == "?" and not marker and is_one_word(words.rstrip()):
        return True
    if before.marker[:1].isdigit() and _ENDS_IN_ITEM_NUMBER.search(before.text[-3:]):
        return True  # A list that has lost its line breaks: "1. embolus 2. effusion".
    if marker or _OPENER.match(words):
        return False
    if words[0].islower():
        # A full stop before a small letter belongs to a short word, as in "M. avium".
        return not before.text[0].islower() and not before.text[-9:-1].isalpha()
    return before.text[-3:-2] == " " and _NAME_AND_INITIAL.search(before.text[-40:]) is not None


def _is_lead_in(before: Piece, next_marker: str) -> bool:
    if before.text.rstrip("*").endswith(":"):
        return True
    return bool(next_marker) and not before.marker and _announces_list(before)


def _is_idle_lead_in(piece: Piece, heading: Piece) -> bool:
    """A long one with a heading under it is a statement: "There is a saddle embolus:"."""
    is_long = piece.part is Part.LEAD_IN and piece.text.count(" ") >= _FEWEST_WORDS_OF_STATEMENT
    return is_long and heading.part is not Part.SUBHEADING


def _announces_list(piece: Piece) -> bool:
    last_word = piece.text.rstrip(":* ").rpartition(" ")[2].lower()
    return last_word in NEVER_LAST or _ANNOUNCES_LIST.search(piece.text) is not None


def _divided(piece: Piece, text: str, headings: Headings) -> Iterator[Piece]:
    """A piece that may be a heading, or may hold one, or may be several statements."""
    edges = sorted({piece.start, *_inner_edges(piece, text, headings), piece.end})
    marker, breaks = piece.marker, piece.breaks
    for start, end in pairwise(edges):
        if words := text[start:end].lstrip():
            one = _piece(words, end - len(words), marker, breaks)
            part = headings.part_of(one.text) if len(one.text) <= _LONGEST_LABEL else None
            if part and (len(edges) > 2 or _stands_as_heading(one, part, text)):
                one = one._replace(part=part)
            yield one
            marker, breaks = "", 0


def _stands_as_heading(piece: Piece, part: Part, text: str) -> bool:
    """Without a colon, a heading has its line to itself, and is no item of a list of organs."""
    if piece.text.rstrip("*").endswith(":"):
        return True
    if piece.text[-1] == "." and part not in (Part.FINDINGS, Part.IMPRESSION):
        return False
    ends_line = not text[piece.end : piece.end + 80].partition("\n")[0].strip()
    return piece.breaks > 0 and ends_line and not (piece.marker and part is Part.SUBHEADING)


def _inner_edges(piece: Piece, text: str, headings: Headings) -> Iterator[int]:
    start, end = piece.start, piece.end
    leading = _LEADING_HEADING.match(text, start, end) if piece.breaks else None
    if leading and headings.part_of(leading[0]):
        yield leading.end()
    elif piece.text[-1] == ":":
        trailing = _TRAILING_HEADING.search(text, max(start + 1, end - 14), end)
        if trailing and not headings.part_of(piece.text[-_LONGEST_LABEL:]):
            yield trailing.start()
    elif len(piece.text) > _SHORTEST_RUN_ON and "," not in piece.text:
        for found in _STATEMENT.finditer(text, start, end):
            before = text[max(start, found.start() - 200) : found.start()]
            if _may_end_statement(before, found):
                start = found.end() if found["heading"] else found.start()
                yield from (found.start(), start)


def _may_end_statement(before: str, found: re.Match[str]) -> bool:
    words = before.lower().split()
    if not words:
        return bool(found["heading"])
    if len(words) < 2 or words[-1] in _NEVER_BEFORE_STATEMENT or words[-1][-1] in ":;-":
        return False
    # "An embolus occluding the artery is seen" has no verb until its end.
    return bool(found["heading"] or found["denial"] or _VERB.search(before))
