"""Text that arrives inside another format: RTF, or an encapsulated (ED) value."""

import base64
import re

from striprtf.striprtf import rtf_to_text

from radsect import hl7, limits
from radsect.errors import Reason, Rejection

_TEXT_SUBTYPES = frozenset({"PLAIN", "TXT", "TEXT", "RTF", "TEXT/PLAIN", "TEXT/RTF"})
_TEXT_TYPES = frozenset({"TEXT", "TX", "FT", "TEXT/PLAIN"})
_BASE64_PDF = "JVBERi0"
_BASE64_RTF = "e1xydGY"
_RTF_ESCAPE = re.compile(r"\\[\\{}]")
# Shorter pieces of equal length are more likely lines than a value cut at a fixed width.
_SHORTEST_CUT = 64


def looks_encapsulated(value: str, syntax: hl7.Syntax) -> bool:
    """Whether a value that is typed as text, or not at all, is really a document."""
    marker = f"{syntax.component}BASE64{syntax.component}"
    return value.startswith(_BASE64_PDF) or marker in value[:100].upper()


def is_pdf(value: str) -> bool:
    return "PDF" in value[:100].upper() or _BASE64_PDF in value[:100]


def encapsulated_text(values: list[str], syntax: hl7.Syntax) -> str | None:
    """The text in a run of ED values, or None if they hold another kind of document."""
    # Only the head is split, because the data can be a PDF of many megabytes.
    head = values[0][:200].split(syntax.component, 4)
    if len(head) < 5:
        is_prose = len(head) == 1 and " " in head[0].strip()
        return "\n".join(map(syntax.text, values)) if is_prose else None
    kind, subtype, encoding = (part.strip().upper() for part in head[1:4])
    is_text = subtype in _TEXT_SUBTYPES or (not subtype and kind in _TEXT_TYPES)
    if head[4].startswith(_BASE64_PDF) or not (is_text or head[4].startswith(_BASE64_RTF)):
        return None
    pieces = [value.split(syntax.component, 4)[-1] for value in values]
    if encoding not in ("BASE64", "HEX"):
        return rtf_text(pieces, syntax) if is_rtf(pieces[0], syntax) else _lines(pieces, syntax)
    pieces = ["".join(syntax.text(piece).split()) for piece in pieces]
    if _was_cut(pieces) and not pieces[0].endswith("="):
        pieces = ["".join(pieces)]
    return "\n".join(_decode(piece, encoding, syntax.charset) for piece in pieces)


def is_rtf(value: str, syntax: hl7.Syntax) -> bool:
    return syntax.unescape(value[:40]).lstrip().startswith("{\\rtf")


def open_groups(rtf: str, syntax: hl7.Syntax) -> int:
    """How many more RTF groups a piece opens than it closes."""
    bare = _RTF_ESCAPE.sub("", syntax.unescape(rtf))
    return bare.count("{") - bare.count("}")


def rtf_text(pieces: list[str], syntax: hl7.Syntax) -> str:
    """The text of RTF that one or more OBX segments carry, with its backslashes escaped or raw."""
    rtf = ("" if _was_cut(pieces) else "\n").join(pieces)
    is_raw = rtf.lstrip().startswith("{\\rtf")
    return strip_rtf(rtf if is_raw else syntax.text(rtf))


def strip_rtf(rtf: str) -> str:
    if len(rtf) > 4 * limits.TEXT_CHARACTERS:
        raise limits.too_large("characters of RTF", 4 * limits.TEXT_CHARACTERS)
    bare = _RTF_ESCAPE.sub("", rtf)
    if bare.count("{") != bare.count("}"):
        raise Rejection(Reason.BAD_ENCODING, "the RTF's braces do not pair, so it is incomplete")
    try:
        # RTF spells characters beyond U+FFFF as surrogate pairs.
        text: str = rtf_to_text(rtf).encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, LookupError, TypeError, OverflowError):
        raise Rejection(Reason.BAD_ENCODING, "the RTF cannot be read") from None
    return hl7.unify_line_ends(text)


def _lines(pieces: list[str], syntax: hl7.Syntax) -> str:
    return "\n".join(map(syntax.text, pieces))


def _was_cut(pieces: list[str]) -> bool:
    """Whether the pieces are one value that was cut at a fixed width."""
    width = len(pieces[0])
    return (
        width >= _SHORTEST_CUT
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
    text = hl7.decode(raw, charset, "an ED value").removeprefix("\ufeff")
    return strip_rtf(text) if text.lstrip().startswith("{\\rtf") else hl7.unify_line_ends(text)
