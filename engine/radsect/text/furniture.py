"""Text that plainly says nothing: rules, page lines, unticked boxes, signatures.

Such text is blanked, never removed, so that offsets still point into the text as it was sent.
"""

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

#: What blanked text turns into. Python counts it as white space.
BLANK = "\x1f"

_RULE = re.compile(r"----+|____+|====+|\*\*\*\*+")
_EMPTY_BOX, _TICKED_BOX = r"\[[ _]{0,3}\]|\( {1,3}\)|[☐□]", r"\[ ?[xX✓✔*] ?\]|\([xX]\)|[☑☒✓✔]"
_BOX = re.compile(f"({_EMPTY_BOX})|{_TICKED_BOX}")
# A bare "___" is a box only on a form that ticks one so.
_TICKED_LINE = re.compile(r"(?<!\S)_++[xX]_++(?!\S)")
_LINE_BOX = re.compile(rf"((?<!\S)_{{2,6}}+(?!\S))|{_TICKED_LINE.pattern}")
_PAGE_LINE = re.compile(
    r"\W*(?:\(?cont(?:inued|'?d)\b[\w .]{0,20}|(?:page|pg)[.:]? ?\d+(?: ?(?:of|/) ?\d+)?)\W*"
    r"|\s*- ?\d+ ?-\s*",
    re.IGNORECASE,
)
_PAGE_WORDS = (
    "page",
    "pg",
    "1 -\n",
    "cont'd",
    "contd",
    "continued",
    "printed",
    "name:",
    "patient:",
    "mrn",
    "dob",
    "birth",
    "accession",
    "\f",
)
_PAGE_SIGN = re.compile(
    r"\b(?:page|pg)(?: no)?[.:]? ?\d|- \d -|\(cont|\bcontd"
    r"|\b(?:printed|mrn|dob|of birth|accession)\b|(?:name|patient):|\f",
    re.IGNORECASE,
)
# Whatever follows may be a banner, even with none of those words.
_BREAKS_OFF = re.compile(
    r"\n(?i:(?<=\bno\n)|(?<=\bnot\n)|(?<=\ba\n)|(?<=\bof\n)|(?<=\bor\n))[ ]*\n"
)
# A paragraph between the two halves of a sentence. In capitals, only the words can show those.
_INTERRUPTION = re.compile(r"[a-z,] *+\n\n++((?: *+[^\sa-z].{0,120}\n){1,6})\n++(?=[a-z]{2})")
_INTERRUPTION_IN_CAPITALS = re.compile(
    r" (?:(?:IS|ARE) NOT?|ANY|OF|OR|THE|WITHOUT) *+\n\n++((?:.{1,120}\n){1,6})\n"
)
_BANNER_REACH = 8
_PLAIN = re.compile(
    r"\b(?:signed|signature|dictated|transcribed|verified|approved|authori[sz]ed|finali[sz]ed"
    r"|(?:reported|interpreted|read) by|workstation|thank you|page \d|continued|mrn|dob"
    r"|accession|patient name|name(?=:)|printed|hospital|department|medical cent(?:er|re)"
    r"|end of report|radiologist|m\.?d|frcr|tel|fax|confidential)\b",
    re.IGNORECASE,
)


def is_plain(text: str) -> bool:
    """Whether words back the model up, when it takes a passage for a signature or a banner."""
    return _PLAIN.search(text) is not None or not any(map(str.isalpha, text))


def blanked(text: str, spans: Iterable[Span]) -> str:
    pieces, at = [], 0
    for start, end in sorted(spans):
        start = max(start, at)
        pieces += [text[at:start], re.sub("[^\n]", BLANK, text[start:end])]
        at = max(at, end)
    return "".join([*pieces, text[at:]])


def by_rule(text: str) -> list[Span]:
    """The rules, page lines and unticked boxes."""
    spans: list[Span] = []
    if "----" in text or "____" in text or "====" in text or "****" in text:
        spans += [rule.span() for rule in _RULE.finditer(text)]
    if ("[" in text or "( " in text or not text.isascii()) and _BOX.search(text):
        spans += [span for start, line in _lines(text) for span in _boxes(start, line, _BOX)]
    if "_" in text and _TICKED_LINE.search(text):
        spans += [span for start, line in _lines(text) for span in _boxes(start, line, _LINE_BOX)]
    if _may_be_paged(text):
        spans += [(at, at + len(line)) for at, line in _lines(text) if _PAGE_LINE.fullmatch(line)]
        spans += _interruptions(text)
    return spans


def near_page_breaks(text: str) -> list[Span]:
    """The lines that could be a page's banner. Only the model can tell which of them are."""
    if not (_may_be_paged(text) or _BREAKS_OFF.search(text)):
        return []
    lines = [(start, start + len(line)) for start, line in _lines(text) if line.strip()]
    near: set[int] = set()
    for number, (start, end) in enumerate(lines):
        if _PAGE_SIGN.search(text, max(0, start - 2), end) or _BREAKS_OFF.match(text, end):
            near.update(range(number - _BANNER_REACH, number + _BANNER_REACH + 1))
    return [span for number, span in enumerate(lines) if number in near]


def _interruptions(text: str) -> Iterator[Span]:
    """Paragraphs in the middle of a sentence that hold no sentence, and end as a banner does."""
    for form in (_INTERRUPTION, _INTERRUPTION_IN_CAPITALS):
        for found in form.finditer(text):
            has_sentence = re.search(r"[A-Za-z]{3}[.:] *\n", found[1])
            if _PAGE_SIGN.search(found[1].splitlines()[-1]) and not has_sentence:
                yield found.span(1)


def _may_be_paged(text: str) -> bool:
    small = text.lower()
    return any([word in small for word in _PAGE_WORDS])


def _lines(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    for line in text.split("\n"):
        yield start, line
        start += len(line) + 1


def _boxes(start: int, line: str, form: re.Pattern[str]) -> Iterator[Span]:
    """Each box of a line, and with an empty one, the words that it stands beside."""
    boxes = list(form.finditer(line))
    # "[ ] Yes [X] No" has its boxes first, and "Embolus: Yes [ ] No [X]" has them last.
    are_last = bool(boxes) and not line[boxes[-1].end() :].strip(" .\t")
    for number, box in enumerate(boxes):
        first, last = box.span()
        if box[1] and are_last:
            first = boxes[number - 1].end() if number else line.rfind(":", 0, first) + 1
        elif box[1]:
            last = boxes[number + 1].start() if number + 1 < len(boxes) else len(line)
        yield start + first, start + last
