"""Cuts report text into sentences and headings, as offsets. The text itself is never changed.

Where the two are hard to tell apart, joining is safer than cutting: a sentence can have several
sections, but an "embolus" cut off from its "no" misleads.
"""

import re
from collections.abc import Callable
from itertools import groupby

from radsect import limits
from radsect.report import Part

#: Start, end, and the part that a heading opens. A sentence has None.
Span = tuple[int, int, Part | None]
Recogniser = Callable[[str], Part | None]

_ABBREVIATIONS = (
    "approx appr dr drs prof mr mrs vs e.g i.e cf ca fig incl esp resp st st.p susp rt lt ddx"
).split()
_BEFORE_A_NUMBER = "no nos nr im img ser se seg max min".split()


def _after(words: list[str]) -> str:
    """A pattern for the place after one of the words and its full stop."""
    by_length = groupby(sorted(words, key=len), len)
    return "|".join(rf"(?<=\b(?i:{'|'.join(map(re.escape, same))})\.)" for _, same in by_length)


# A piece runs to the next place where a sentence or heading could end.
_PIECE = re.compile(
    rf"""
    (?: \s*+ (?=[A-Z])
      | (?<!(?i:image))(?<!(?i:series)) \s*+                # "image" may be wrapped before "4."
        (?P<marker> [•·●▪◦■] | [-–—*]++(?!\d) | \(?(?:\d\d?|[a-h])\) | \d\d?\.(?!\d) )
        [^\S\n]*+ (?=\S)
      | \s*+ )
    (?P<piece>
        [A-Z]{{7,}} (?=[ ]+(?:[A-Z][a-z]|1\.[ ]))           # FINDINGS No embolus
      | (?=\S)
        (?: [^-.!?:\n]++
          | (?<![ ])- | -(?![ ]) | (?<=\d):(?=\d)
          | [!?](?![ ]+[A-Z]|[ ]*(?:\n|$))
          | \.(?: (?=[^\sA-Z"'”’)\]*]|["'”’)\]*]+[^\s"'”’)\]*]) # 3.5
                | (?=[A-Z])(?:(?<![\w)]{{2}}\.)(?<!\d\.)|(?![A-Z][A-Za-z ])) # M.D, not clear.The
                | (?<![a-z]{{7}}\.)
                  (?![^\S\n]*\n\s*\n) (?: {_after(_ABBREVIATIONS)}
                                       | (?=\s*\d)(?:{_after(_BEFORE_A_NUMBER)})
                                       | (?<=(?i:dr)\.[ ][A-Z]\.) )
              )
        )*
        (?: (?P<stop>[.!?]["'”’)\]*]*) | (?P<colon>[-:]\**) )?
    )
    """,
    re.VERBOSE,
)
# The words that may lead up to a signature's verb, in order, and the verbs.
_BEFORE_SIGNED = (
    "this ",
    "document |report |study |exam ",
    "has been |was ",
    "electronically |digitally |e-",
)
_SIGNED = (
    "signed|dictated|transcribed|verified|approved|authori[sz]ed|reported|interpreted|read"
    "|requested|finali[sz]ed|pending review|signature"
)
_SIGNATURE = re.compile(
    rf"\W*+(?:{''.join(f'(?:{words})?' for words in _BEFORE_SIGNED)}(?:{_SIGNED})"
    r"(?: and \w+)?(?: by\b| ?:)|electronically signed\b)",
    re.IGNORECASE | re.ASCII,
)
_SIGNATURE_OPENINGS = frozenset(
    word[:3] for word in "|".join((*_BEFORE_SIGNED, _SIGNED, "e-s")).split("|")
)
# A heading that follows other text on its line, as when line breaks were lost on the way.
_TRAILING_HEADING = re.compile(
    r"(?<=[\s,;.])(?=[A-Z])(?i:findings|impression|conclusions?|technique|comparison|addendum) ?:$"
)
_OPENER = re.compile(r"(?:no|there|the|this|these|it|normal|mild)\b", re.IGNORECASE)
_WRAP = re.compile(r"[a-z,] ?\n[a-z]")
_NEVER_LAST = frozenset(
    "a an the of in on at to by for from with within without into and or nor no not is are was "
    "were than that which as measures measuring image series acute chronic".split()
)
_LONGEST_LABEL = 100
_LONGEST_STOPPED_HEADING = len("Conclusions.")
_LONGEST_SIGNATURE = 160
_NARROWEST_WRAP, _WIDEST_WRAP = 30, 140


def split(text: str, recognise: Recogniser) -> list[Span]:
    """The text's sentences and headings. Only white space and list markers lie outside them."""
    text = text.rstrip()
    spans: list[Span] = []
    opened = end = -1  # The sentence that the next piece may continue.
    ended = False
    width = 0
    for found in _PIECE.finditer(text):
        marker, piece, full_stop, colon = found.groups()
        last = found.end()
        first = last - len(piece)
        part = None
        if not full_stop or len(piece) <= _LONGEST_STOPPED_HEADING:
            last = first + len(piece.rstrip())
            part = _heading(text, first, last, bool(marker), bool(colon), recognise)

        if opened >= 0:
            if ended:
                joins = (
                    piece[0].islower()
                    and not marker
                    and _was_abbreviation(text, opened, end, first)
                )
                joins = joins and not part
            elif (breaks := text.count("\n", end, first)) == 0:
                joins = part in (None, Part.SUBHEADING, Part.ORNAMENT)
            elif breaks > 1 or marker or (part and not full_stop and not piece[0].islower()):
                joins = False
            else:
                width = width or max(map(len, text.split("\n")))
                is_label = bool(colon) and (part is not None or piece[0].isupper())
                joins = _was_wrapped(text, opened, end, first, is_label, width)
            if not joins:
                spans.append(_sentence(text, opened, end))
                opened = -1

        if opened < 0 and part:
            spans.append((first, last, part))
        elif colon and (label := _TRAILING_HEADING.search(text, max(first + 1, last - 14), last)):
            before = first + len(text[first : label.start()].rstrip())
            spans.append(_sentence(text, first if opened < 0 else opened, before))
            spans.append((label.start(), last, recognise(label[0])))
            opened = -1
        else:
            opened, end, ended = first if opened < 0 else opened, last, bool(full_stop)
        if len(spans) > limits.SENTENCES:
            raise limits.too_large("sentences in a report", limits.SENTENCES)
    if opened >= 0:
        spans.append(_sentence(text, opened, end))
    return spans


def _sentence(text: str, start: int, end: int) -> Span:
    if end - start > limits.SENTENCE_CHARACTERS:
        raise limits.too_large("characters in a sentence", limits.SENTENCE_CHARACTERS)
    opening = text[start : start + 3].lower()
    may_be = opening in _SIGNATURE_OPENINGS or not opening[0].isalpha()
    if may_be and end - start < _LONGEST_SIGNATURE and _SIGNATURE.match(text, start, end):
        return start, end, Part.SIGNATURE
    return start, end, None


def _heading(
    text: str, start: int, end: int, has_marker: bool, has_colon: bool, recognise: Recogniser
) -> Part | None:
    part = recognise(text[start:end]) if end - start <= _LONGEST_LABEL else None
    if part is None or has_colon or part is Part.ORNAMENT:
        return part
    if has_marker and part is Part.SUBHEADING:
        return None  # An item of a list, such as the places that hold metastases.
    # Without a colon a heading has its line to itself, unless its capitals set it off.
    ends_line = not text[end : end + 80].partition("\n")[0].strip()
    if text[end - 1] == ".":
        return part if ends_line and part in (Part.FINDINGS, Part.IMPRESSION) else None
    starts_line = not text[max(0, start - 80) : start].rpartition("\n")[2].strip(" \t-*#=_")
    return part if (starts_line if ends_line else part is not Part.SUBHEADING) else None


def _was_abbreviation(text: str, opened: int, end: int, following: int) -> bool:
    """Whether a full stop before a small letter belongs to a short word, as in "bilat. clot"."""
    return (
        not text[opened].islower()
        and not text[max(opened, end - 9) : end - 1].isalpha()
        and text.count("\n", end, following) < 2
        and not _OPENER.match(text, following)
    )


def _was_wrapped(
    text: str, opened: int, end: int, following: int, is_label: bool, width: int
) -> bool:
    """Whether a line that has no full stop goes on in the next line."""
    line = text[text.rfind("\n", 0, end) + 1 : end]
    last_word = line.rsplit(None, 1)[-1]
    if last_word[-1] == ":":
        return not is_label and len(line.split()) <= 4
    if last_word[-1] in ",(/&-" or last_word.endswith("."):
        return not is_label
    next_word = text[following : following + 40].split(None, 1)[0]
    if next_word[0].islower() and not text[opened].islower():
        return True
    if is_label:
        return False
    if last_word.lower() in _NEVER_LAST and (last_word != "A" or line.isupper()):
        return True
    if next_word.upper() in ("NO", "THERE"):
        return False
    if next_word.istitle() and next_word[:2].isalpha():
        # A capital opens a sentence, unless the lines around show that the text is hard-wrapped.
        is_wrapped = ". " in line or _WRAP.search(text, max(0, end - 600), end + 600)
        if not is_wrapped or _OPENER.match(next_word):
            return False
    is_full = (
        _NARROWEST_WRAP <= width <= _WIDEST_WRAP and len(line) + len(next_word) >= 0.85 * width
    )
    # Capitals and digits say nothing, so go by the layout: a full line in punctuated text.
    paragraph = text[following : following + 600].partition("\n\n")[0]
    return is_full and (". " in paragraph or ".\n" in paragraph or paragraph.endswith("."))
