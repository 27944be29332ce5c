"""Tells HTML from text that only has angle brackets in it."""

import re
from collections import Counter
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection

BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details dialog dir div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li main menu nav "
    "ol p pre section summary table tbody td tfoot th thead tr ul".split()
)
#: Elements that have no end tag.
VOID = frozenset(
    "area base basefont br col embed hr img input link meta param source track wbr".split()
)
_KNOWN = (BLOCKS | VOID) | frozenset(
    "a abbr b big button cite code colgroup del em font head i iframe ins kbd label mark nobr "
    "noscript object optgroup option q s samp script select small span strike strong style sub sup "
    "svg template textarea title tt u var".split()
)
_ATTRIBUTES = r"""[\s/](?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^<>=]{1,50}+|=){0,200}+"""
_TAG = re.compile(rf"</?(?P<name>[a-zA-Z][\w:-]*+)(?:{_ATTRIBUTES})?>", re.ASCII)
_MARKUP = re.compile(
    r"<!--.*?(?:-->|(?P<open_comment>\Z))"
    r"|<(?P<code>script|style|title)(?P<attributes>\s[^<>]*+)?(?<!/)>"
    r"(?P<content>.*?)(?:</(?P=code)\s*+>|(?P<open_code>\Z))"
    rf"|(?P<declaration><[!?][^<>]*+>)|{_TAG.pattern}|(?P<bracket><)",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)
_MEDIA = re.compile(r"""\bmedia\s*=\s*["']?([^"'>]*)""", re.IGNORECASE)
_PROLOGUE = r"\s*+(?:<\?xml[^<>]*+>\s*+)?(?:<!--.*?-->\s*+)*+"
_OPENS_DOCUMENT = re.compile(
    rf"{_PROLOGUE}<(?:!doctype\s+html|html|head|body|meta)(?:\s[^<>]*+)?>", re.I | re.S
)
_OPENS_LINE = re.compile(r"^[ \t]*+(?:<!doctype\s+html[^<>]*+>\s*+)?<html[\s>]", re.I | re.M)
_ENDS_DOCUMENT = re.compile(r"</html\s*>", re.IGNORECASE)
_LINE_TAG = re.compile(r"<br[\s/]*+>|</(?:p|div|li|tr|h[1-6]|pre)\s*+>|<(?:p|li)>", re.IGNORECASE)
_XML = re.compile(r"\s*+<(?:\?xml|(?:\w+:)?ClinicalDocument\b|\w+ xmlns[=:])")


def span(text: str) -> tuple[int, int] | None:
    """Where text is plainly HTML: a document, or a fragment whose lines are made by its tags."""
    if "<" not in text or ">" not in text:
        return None
    if _OPENS_DOCUMENT.match(text):
        return 0, _end_of_document(text, 0) or len(text)
    opening = _OPENS_LINE.search(text)
    if opening and (end := _end_of_document(text, opening.start())):
        return opening.start(), end
    if len(text) > limits.MARKUP_CHARACTERS:
        return None  # It is refused for its size either way.
    breaks = Counter(tag[1] == "/" for tag in _LINE_TAG.findall(text))
    # Each <p> or <li> may have been counted at both its ends.
    tagged_lines = max(breaks[True], breaks[False])
    is_wrapped = starts_with_tag(text) and text.rstrip().endswith(">")
    if is_wrapped and (breaks[True] or tagged_lines > 1):
        return 0, len(text)
    lines = sum(map(bool, map(str.strip, text.split("\n"))))
    return (0, len(text)) if tagged_lines >= max(2, lines / 2) else None


def _end_of_document(text: str, start: int) -> int:
    return max((found.end() for found in _ENDS_DOCUMENT.finditer(text, start)), default=0)


def starts_with_tag(text: str) -> bool:
    first = _TAG.match(text.lstrip())
    return bool(first and first["name"].lower() in _KNOWN) or bool(_OPENS_DOCUMENT.match(text))


def has_own_lines(source: str) -> bool:
    """Whether its tags make all its lines, so that a line end in the source is only a space."""
    return starts_with_tag(source) and _LINE_TAG.search(source) is not None


def is_xml(text: str) -> bool:
    """Whether text is XML of another kind, such as a CDA document."""
    return bool(_XML.match(text)) and not _OPENS_DOCUMENT.match(text)


class Style(NamedTuple):
    media: str
    rules: str


def separated(source: str) -> tuple[str, list[Style]]:
    """The tags and text, and the style sheets, which apply to the text above them too.

    Senders leave "RV<LV" and "<see note>" unescaped. A parser would take them for tags.
    """
    closed = {name.lower() for name in re.findall(r"</([\w:-]++)", source)}
    styles = []

    def kept(found: re.Match[str]) -> str:
        if found["open_comment"] is not None or found["open_code"] is not None:
            raise Rejection(
                Reason.BAD_ENCODING, "the HTML has a comment, script, style or title with no end"
            )
        if (found["code"] or "").lower() == "style":
            media = _MEDIA.search(found["attributes"] or "")
            styles.append(Style(media[1] if media else "", found["content"]))
        if name := (found["name"] or "").lower():
            is_tag = name in _KNOWN or name in closed or ":" in name or found[0].endswith("/>")
            return found[0] if is_tag else found[0].replace("<", "&lt;")
        return "&lt;" if found["bracket"] else ""

    return _MARKUP.sub(kept, source), styles
