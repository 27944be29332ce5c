"""Text that arrives inside another format: RTF, or an encapsulated (ED) value."""

import base64
import re
from collections.abc import Iterator
from itertools import pairwise

from striprtf.striprtf import font_table_group, rtf_to_text

from radsect import hl7, limits
from radsect.errors import Reason, Rejection

_TEXT_FORMAT = re.compile(r"\b(?:PLAIN|TXT|RTF)\b|\b(?:TEXT|TX|FT)\W*$")
_PDF_STARTS = ("JVBERi0", "%PDF-")
_BASE64_RTF = "e1xydGY"
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")
_WORD = re.compile(r"[A-Z]{2,20}|[A-Z]?[a-z]{2,20}")
_ENCODINGS = ("BASE64", "HEX", "A")
# Shorter pieces of equal length are more likely lines than a value cut at a fixed width.
_SHORTEST_CUT = 64

_RTF_START = "{\\rtf"
_RTF_BRACE = re.compile(r"\\[\\{}]|([{}])")
_RTF_FONT = re.compile(r"(\\f\d{1,9})[^;]{0,100}?(\\fcharset\d{1,3})")
_RTF_FIELD = re.compile(r"\\field\{", re.IGNORECASE)
_RTF_CELL = re.compile(r"(?<!\\)\\(?:nest)?cell(?![a-z])")
_RTF_DELETION = re.compile(r"\\deleted(?![a-z0])")
_RTF_BREAK = re.compile(r"\W(?:par|line|tab|cell|row)$")
_REST_OF_WORD = re.compile(r"d\b|[^A-Za-z0-9]")


class Attachment(list[str]):
    """The pieces of one encapsulated document, and what its first piece says about it."""

    def __init__(self, form: str, encoding: str) -> None:
        self.form = form
        self.encoding = encoding
        #: Whether every piece repeated the form, so that each may be a line of its own.
        self.all_headed = True

    @property
    def is_pdf(self) -> bool:
        return "PDF" in self.form or self[0].startswith(_PDF_STARTS)

    def text(self, syntax: hl7.Syntax) -> str | None:
        """What it says, or None if it is another kind of document."""
        is_text = _TEXT_FORMAT.search(self.form) or self[0].startswith(_BASE64_RTF)
        if self.is_pdf or not is_text:
            return None
        if self.encoding == "A":
            return prose(self, syntax)
        pieces = ["".join(syntax.text(piece).split()) for piece in self]
        if not any(piece.endswith("=") for piece in pieces[:-1]) and (
            not self.all_headed or _was_cut(pieces)
        ):
            pieces = ["".join(pieces)]
        return "\n".join(_decode(piece, self.encoding, syntax.charset) for piece in pieces)


def may_hold_attachment(values: str) -> bool:
    """A quick test of values that are typed as text, or not at all."""
    # A search for one character is many times quicker than a search for several.
    return any(mark[0] in values and mark in values for mark in ("64", "JVBE", "%PDF", "1xydGY"))


def separate(values: list[str], is_ed: bool, syntax: hl7.Syntax) -> list[Attachment | list[str]]:
    """A run of like values, as the documents and the lines of text that it holds."""
    found: list[Attachment | list[str]] = []
    for value in values:
        last = found[-1] if found else None
        form, encoding, data = _head(value, is_ed, syntax)
        if encoding:
            is_new = data.startswith((*_PDF_STARTS, _BASE64_RTF))
            if is_new or not isinstance(last, Attachment) or last.form != form:
                found.append(Attachment(form, encoding))
        elif isinstance(last, Attachment) and _continues(last, value, is_ed):
            last.all_headed = False
        elif is_ed and value and " " not in value and "rtf" not in value[:20]:
            is_line = last is not None and not isinstance(last, Attachment)
            if not is_line:
                found.append(Attachment(value[:100].upper() if "PDF" in value[:100] else "", ""))
        elif last is None or isinstance(last, Attachment):
            found.append([])
        found[-1].append(data)
    return found


def _continues(attachment: Attachment, value: str, is_ed: bool) -> bool:
    if attachment.encoding == "A":
        return True
    if attachment[-1].endswith("=") or not _BASE64.fullmatch(value):
        return False
    return is_ed or not _WORD.fullmatch(value)


def _head(value: str, is_ed: bool, syntax: hl7.Syntax) -> tuple[str, str, str]:
    """An encapsulated value's form, encoding and data. Any other value has no encoding."""
    if value.startswith((*_PDF_STARTS, _BASE64_RTF)):
        return "", "BASE64", value
    # Only the head is split, because the data can be a PDF of many megabytes.
    head = value[:300].split(syntax.component, 4)[:-1]
    # The encoding belongs in the fourth component, but senders leave out one before it.
    for place in range(len(head) - 1, 0, -1):
        encoding = head[place].strip().upper() or ("A" if place == 3 else "")
        if encoding in (_ENCODINGS if is_ed else _ENCODINGS[:1]):
            form = " ".join(head[max(0, place - 2) : place]).upper()
            return form, encoding, value.split(syntax.component, place + 1)[-1]
    return "", "", value


def prose(values: list[str], syntax: hl7.Syntax) -> str:
    """The text of consecutive values, each a line, with any RTF among them read."""
    joined = "\n".join(values)
    if '"' in joined:
        values = ["" if value == '""' else value for value in values]
        joined = "\n".join(values)
    if "rtf" not in joined or _RTF_START not in syntax.unescape(joined):
        return syntax.text(joined)
    if _RTF_START in joined:
        return strip_rtf(syntax.unescape(_raw_rtf_lines(_rejoined(values), syntax)))
    # A sender may cut RTF into pieces before it escapes them, or afterwards.
    pieces = [syntax.text(value) for value in values]
    return strip_rtf(_rejoined(pieces) if _was_cut(pieces) else syntax.text(_rejoined(values)))


def _raw_rtf_lines(rtf: str, syntax: hl7.Syntax) -> str:
    """In raw RTF, a repetition mark is a line end beside markup, and text anywhere else."""
    mark = re.escape(syntax.repetition)
    beside_markup = rf"(\\[a-z]++\d*+ ?|[{{}}]){mark}++(?!\d)|(?<![\\{mark}]){mark}++(?=[\\{{}}])"
    return re.sub(beside_markup, "\\1\n", rtf) if syntax.repetition in rtf else rtf


def _rejoined(pieces: list[str]) -> str:
    """RTF ignores line ends, but one inside a control word breaks it, and none after one does."""
    width = max(map(len, pieces))
    is_cut = width >= _SHORTEST_CUT or _was_cut(pieces)
    joined = pieces[:1]
    for before, after in pairwise(pieces):
        ends_word = _RTF_BREAK.search(before[-6:]) and not _REST_OF_WORD.match(after)
        is_full = is_cut and len(before) == width
        starts_text = after[:1].isupper() and before[-1:].isalnum()
        joined.append(after if is_full and not (ends_word or starts_text) else f"\n{after}")
    return "".join(joined)


def strip_rtf(source: str) -> str:
    """The text of each RTF document in `source`, and whatever stands between them."""
    if len(source) > limits.RTF_CHARACTERS:
        raise limits.too_large("characters of RTF", limits.RTF_CHARACTERS)
    lines = (
        _rtf_text(piece) if piece.startswith(_RTF_START) else piece.strip("\r\n\x00")
        for piece in _rtf_pieces(source)
    )
    return hl7.unify_line_ends("\n".join(filter(None, lines)))


def _rtf_pieces(source: str) -> Iterator[str]:
    end = 0
    while (start := source.find(_RTF_START, end)) >= 0:
        yield source[end:start]
        depth = 0
        for brace in _RTF_BRACE.finditer(source, start):
            depth += {"{": 1, "}": -1, None: 0}[brace[1]]
            if depth == 0:
                end = brace.end()
                break
        else:
            raise Rejection(Reason.BAD_ENCODING, "the RTF is incomplete: its braces do not pair")
        yield source[start:end]
    if "\\par" in source[end:]:
        raise Rejection(Reason.BAD_ENCODING, "the RTF closes early: its braces do not pair")
    yield source[end:]


def _rtf_text(rtf: str) -> str:
    if _RTF_DELETION.search(rtf):
        raise Rejection(Reason.BAD_ENCODING, "the RTF holds tracked deletions; accept them first")
    # striprtf's patterns for fonts and links take minutes on a long table or line. It needs only
    # each font's character set, and a link's visible words.
    if fonts := font_table_group(rtf):
        listed = "".join(f"{font}{charset} x;" for font, charset in _RTF_FONT.findall(fonts))
        opening = fonts[: fonts.index("\\fonttbl")]
        rtf = rtf.replace(fonts, f"{opening}\\fonttbl{listed}}}", 1)
    rtf = _RTF_FIELD.sub(r"\\field {", rtf)
    try:
        # It would end each table cell with a "|" that nobody wrote.
        text: str = rtf_to_text(_RTF_CELL.sub(r"\\tab", rtf))
        # RTF spells characters beyond U+FFFF as surrogate pairs.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, LookupError, TypeError, OverflowError):
        raise Rejection(Reason.BAD_ENCODING, "the RTF cannot be read") from None


def _was_cut(pieces: list[str]) -> bool:
    """Whether the pieces are one value that was cut at a fixed width."""
    width = len(pieces[0])
    return (
        (width >= _SHORTEST_CUT or len(pieces) > 3)
        and len(pieces[-1]) <= width
        and all(len(piece) == width for piece in pieces[:-1])
    )


def _decode(data: str, encoding: str, charset: str) -> str:
    try:
        if encoding == "HEX":
            raw = bytes.fromhex(data)
        else:
            raw = base64.b64decode(data + "=" * (-len(data) % 4), validate=True)
    except ValueError:
        raise Rejection(Reason.BAD_ENCODING, f"an ED value is not {encoding.lower()}") from None
    text = hl7.decode(raw, charset, "an ED value").removeprefix("\ufeff").rstrip("\x00")
    if "\x00" in text:
        raise Rejection(Reason.BAD_ENCODING, f"an ED value is typed as text but is not {charset}")
    return strip_rtf(text) if _RTF_START in text else hl7.unify_line_ends(text)
