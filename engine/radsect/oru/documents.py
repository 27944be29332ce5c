"""Text that arrives inside another format: RTF, HTML, or an encapsulated (ED) value."""

import base64
import re
from itertools import pairwise

from radsect import hl7
from radsect.errors import Reason, Rejection
from radsect.oru.markup import html_syntax, rtf

_TEXT_FORMAT = re.compile(r"\b(?:PLAIN|TXT|RTF|X?HTML?)\b|\b(?:TEXT|TX|FT)\W*$")
_HTML_FORMAT = re.compile(r"\bX?HTML?\b")
_PDF_STARTS = ("JVBERi0", "%PDF-")
_BASE64_RTF = "e1xydGY"
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")
_WORD = re.compile(r"[A-Z]{2,20}|[A-Z]?[a-z]{2,20}")
# HL7 table 0299, and other ways to say that there is no encoding.
_ENCODINGS = {"BASE64": "BASE64", "HEX": "HEX"}
_ENCODINGS |= dict.fromkeys(("A", "ASCII", "NONE", "UTF-8", "UTF8"), "A")
# Shorter pieces of equal length are more likely lines than a value cut at a fixed width.
_SHORTEST_CUT = 64

_OPENS_MARKUP = re.compile(r".{0,17}rtf|<")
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
        source = _source(self, syntax) if self.encoding == "A" else self._decoded(syntax)
        is_html = _HTML_FORMAT.search(self.form) is not None
        if html_syntax.is_xml(source) and not is_html:
            return None
        text = plain_text(source, is_html)
        # A page may only frame a picture or a PDF.
        return None if is_html and not text.strip() else text

    def _decoded(self, syntax: hl7.Syntax) -> str:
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
        elif is_ed and value and " " not in value and not _OPENS_MARKUP.match(value):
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
        if encoding == "BASE64" or (is_ed and encoding in _ENCODINGS):
            form = " ".join(head[max(0, place - 2) : place]).upper()
            return form, _ENCODINGS[encoding], value.split(syntax.component, place + 1)[-1]
    return "", "", value


def plain_text(text: str, is_html: bool = False) -> str:
    """Text with any RTF or HTML in it read. Unless `is_html`, stray tags stay as typed."""
    text = hl7.unify_line_ends(text)
    html_span = (0, len(text)) if is_html else html_syntax.span(text)
    rtf_start = text.find(rtf.START)
    # Either may quote the other. RTF that was made from HTML keeps its tags.
    if rtf_start >= 0 and not (html_span and html_syntax.starts_with_tag(text)):
        return rtf.text_of(text)
    if not html_span:
        return text
    from radsect.oru.markup import html  # Few feeds need its parsers.

    start, end = html_span
    parts = (text[:start], html.text_of(text[start:end]), text[end:])
    return "\n".join(filter(None, (part.strip("\n\x00") for part in parts)))


def prose(values: list[str], syntax: hl7.Syntax) -> str:
    """The text of consecutive values, each a line, with any RTF or HTML among them read."""
    return plain_text(_source(values, syntax))


def _source(values: list[str], syntax: hl7.Syntax) -> str:
    """The values unescaped, and joined again where a document was cut into pieces."""
    joined = "\n".join(values)
    if '"' in joined:
        values = ["" if value == '""' else value for value in values]
        joined = "\n".join(values)
    if "rtf" not in joined or rtf.START not in syntax.unescape(joined):
        if len(values) > 1 and html_syntax.starts_with_tag(values[0]):
            return _html_source(values, syntax)
        return syntax.text(joined)
    if rtf.START in joined:
        return syntax.unescape(_raw_rtf_lines(_rejoined(values), syntax))
    # A sender may cut RTF into pieces before it escapes them, or afterwards.
    pieces = [syntax.text(value) for value in values]
    if _was_cut(pieces) and not _was_cut(values):
        return _rejoined(pieces)
    return syntax.text(_rejoined(values))


def _html_source(values: list[str], syntax: hl7.Syntax) -> str:
    """HTML may be cut in mid-word or in mid-tag, before it is escaped or afterwards."""
    pieces = [syntax.text(value) for value in values]
    # Any two lines look like one that was cut, if the first is the longer.
    ends_line = len(values) == 2 and values[0].endswith((">", "."))
    if not ends_line and _was_cut(values):
        return syntax.text("".join(values))
    return ("" if not ends_line and _was_cut(pieces) else "\n").join(pieces)


def _raw_rtf_lines(raw: str, syntax: hl7.Syntax) -> str:
    """In raw RTF, a repetition mark is a line end beside markup, and text anywhere else."""
    mark = re.escape(syntax.repetition)
    beside_markup = rf"(\\[a-z]++\d*+ ?|[{{}}]){mark}++(?!\d)|(?<![\\{mark}]){mark}++(?=[\\{{}}])"
    return re.sub(beside_markup, "\\1\n", raw) if syntax.repetition in raw else raw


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
    return text
