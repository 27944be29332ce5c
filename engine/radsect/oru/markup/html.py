"""Reads HTML as a browser shows it.

The tags come from Python's parser, and only the open elements are kept. Parsers that build a tree
either end <s> at the next <p>, as libxml2 does, or take 400 MB for 20 KB of unclosed tags.
"""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.oru.markup import css, glyphs, html_syntax
from radsect.oru.markup.glyphs import Script
from radsect.oru.markup.html_syntax import BLOCKS, VOID
from radsect.oru.markup.page import Page

_Attributes = list[tuple[str, str | None]]

_NOT_TEXT = "script style title template noscript iframe object svg button datalist xml".split()
# A browser's own style sheet.
_DEFAULTS: dict[str, css.Declarations] = {
    **{tag: {"display": "block"} for tag in BLOCKS},
    **{tag: {"display": "none"} for tag in _NOT_TEXT},
    **{tag: {"text-decoration": "line-through"} for tag in ("s", "strike", "del")},
    "pre": {"display": "block", "white-space": "pre"},
    "textarea": {"white-space": "pre"},
    "sup": {"vertical-align": "super"},
    "sub": {"vertical-align": "sub"},
}
_CELLS = ("td", "th")
_ROW_GROUPS = ("thead", "tbody", "tfoot")
# The open elements that a start tag ends, and those that it does not look beyond.
_IMPLIED_ENDS = {
    "li": (("li",), ("ul", "ol", "table")),
    "option": (("option",), ("select",)),
    "tr": (("tr",), ("table",)),
    **dict.fromkeys(("dd", "dt"), (("dd", "dt"), ("dl", "table"))),
    **dict.fromkeys(_CELLS, (_CELLS, ("table",))),
    **dict.fromkeys(_ROW_GROUPS, ((*_ROW_GROUPS, "tr"), ("table",))),
}
# Left open, these go on into the next paragraph.
_CARRIED_ON = ("s", "strike")
_NUMBERINGS = {"decimal": "1", "lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A"}
_NUMBERINGS |= {"upper-latin": "A", "lower-roman": "i", "upper-roman": "I", "none": ""}
_SCRIPTS = {"super": Script.SUPER, "sub": Script.SUB}
_NOT_ANSWERS = ("hidden", "button", "submit", "reset", "image", "password", "file")
_PICTURED_BOX = re.compile(r"(?<![a-z])(un|not[ _-]?)?(?:checked|ticked)(?![a-z])", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\n\r\f]+")


class _Look(NamedTuple):
    """How an element's text is shown."""

    is_removed: bool = False
    is_struck: bool = False
    is_invisible: bool = False
    has_no_size: bool = False
    script: Script = Script.LEVEL
    symbols: glyphs.Glyphs | None = None
    keeps_lines: bool = False

    @property
    def is_shown(self) -> bool:
        return not (self.is_removed or self.is_struck or self.is_invisible or self.has_no_size)

    def under(self, declared: css.Declarations) -> "_Look":
        """The look of a child. It cannot undo its parent's removal, or the line through it."""
        look = self
        if css.removes(declared):
            look = look._replace(is_removed=True)
        if css.strikes(declared):
            look = look._replace(is_struck=True)
        for name, value in declared.items():
            if value == "inherit":
                continue
            if name == "visibility":
                look = look._replace(is_invisible=value in ("hidden", "collapse"))
            elif name == "font-size":
                look = look._replace(has_no_size=css.is_zero(value))
            elif name == "font-family":
                look = look._replace(symbols=glyphs.of_font(value[:100].partition(",")[0]))
            elif name == "white-space":
                look = look._replace(keeps_lines=value.startswith(("pre", "break-spaces")))
            elif name in ("vertical-align", "font-variant-position") and value in _SCRIPTS:
                look = look._replace(script=_SCRIPTS[value])
        return look


@dataclass(slots=True)
class _Open:
    """An element whose end has not come yet."""

    tag: str
    attributes: dict[str, str]
    declared: css.Declarations
    look: _Look
    #: Of a list: its last item's number.
    number: int | None = None
    #: Of a row: whether each cell so far is a heading.
    headings: list[bool] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        display = self.declared.get("display", "inline")
        # A floating label, such as a list's number, shares its line with the text.
        floats = self.tag not in BLOCKS and self.declared.get("float") == "left"
        return not (floats or display.startswith(("inline", "table-cell")))


class _Option(NamedTuple):
    is_selected: bool
    text: list[str]


def text_of(source: str) -> str:
    if len(source) > limits.MARKUP_CHARACTERS:
        raise limits.too_large("characters of HTML", limits.MARKUP_CHARACTERS)
    if source.count("<") > 2 * limits.MARKUP_ELEMENTS:
        raise limits.too_large("HTML tags", 2 * limits.MARKUP_ELEMENTS)
    keeps_lines = not html_syntax.has_own_lines(source)
    source, styles = html_syntax.separated(source)
    rules = "\n".join(style.rules for style in styles if css.is_for_screens(style.media))
    try:
        return _Reader(css.Sheet(rules), keeps_lines).text(source)
    except RecursionError:
        raise Rejection(Reason.BAD_ENCODING, "the HTML's CSS is nested too deeply") from None


class _Reader(HTMLParser):
    def __init__(self, sheet: css.Sheet, keeps_lines: bool) -> None:
        super().__init__()
        self._sheet = sheet
        self._page = Page()
        self._open = [_Open("", {}, {}, _Look(keeps_lines=keeps_lines))]
        #: The open elements again, as selectors see them.
        self._path = [css.element("", {})]
        self._options: list[_Option] | None = None
        self._follows_tag_break = False

    def text(self, source: str) -> str:
        self.feed(source)
        self.close()
        while len(self._open) > 1:
            self._close(len(self._open) - 1)
        return self._page.text()

    def handle_starttag(self, tag: str, attrs: _Attributes) -> None:
        if tag == "head":  # Its end tag is optional, and what it holds is hidden anyway.
            return
        if tag in _IMPLIED_ENDS:
            self._close_nearest(*_IMPLIED_ENDS[tag])
        if tag in BLOCKS:
            self._close_nearest(("p",), ("table",))
        if len(self._open) > limits.MARKUP_DEPTH:
            raise limits.too_large("HTML elements inside one another", limits.MARKUP_DEPTH)
        attributes = {name: value or "" for name, value in reversed(attrs)}
        self._path.append(css.element(tag, attributes))
        declared = _declared_by(tag, attributes)
        declared |= self._sheet.declared(self._path, attributes.get("style", ""))
        self._open.append(_Open(tag, attributes, declared, self._open[-1].look.under(declared)))
        if not self._open[-1].look.is_removed:
            self._start(self._open[-1])
        if tag in VOID:
            self._close(len(self._open) - 1)

    def handle_startendtag(self, tag: str, attrs: _Attributes) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == "br":
            self.handle_starttag(tag, [])
        elif tag not in VOID:
            self._close_nearest((tag,), () if tag in ("table", "body", "html") else ("table",))

    def handle_data(self, data: str) -> None:
        look = self._open[-1].look
        if self._options and not look.is_removed:
            self._options[-1].text.append(data)
        elif not look.is_shown:
            if not data.isspace():
                self._page.leave_out()
        elif look.keeps_lines:
            self._write_lines(data, look)
        else:
            self._write(_SPACES.sub(" ", data), look)

    def _write_lines(self, data: str, look: _Look) -> None:
        first, *others = data.split("\n")
        self._write(first, look)
        for line in others:
            self._page.end_line(keep_empty=not self._follows_tag_break)
            self._follows_tag_break = False
            self._write(line, look)

    def _write(self, text: str, look: _Look) -> None:
        text = text.translate(look.symbols) if look.symbols else text
        self._page.write(text, look.script, collapse=not look.keeps_lines)
        self._follows_tag_break &= not text.strip()

    def _break_line(self, keep_empty: bool = False) -> None:
        self._page.end_line(keep_empty)
        self._follows_tag_break = True

    def _start(self, element: _Open) -> None:
        tag, attributes = element.tag, element.attributes
        if element.is_block or tag == "br":
            self._break_line(keep_empty=tag == "br")
        if tag == "table":
            self._page.leave_table()
        elif tag == "li":
            self._start_item(element)
        elif tag == "select":
            self._options = []
        elif tag == "option" and self._options is not None:
            self._options.append(_Option("selected" in attributes, []))
        elif element.look.is_shown and (answer := _answer(tag, attributes)):
            self._page.write(f" {answer} ", collapse=True)

    def _start_item(self, item: _Open) -> None:
        lists = [one for one in self._open if one.tag in ("ol", "ul")] or [item]
        owner = lists[-1]
        following = _number(owner, "start", 1) if owner.number is None else owner.number + 1
        owner.number = _number(item, "value", following)
        style = owner.attributes.get("type", "1") if owner.tag == "ol" else glyphs.BULLET
        for word in (owner.declared | item.declared).get("list-style-type", "").split():
            style = _NUMBERINGS.get(word, style)
        label = glyphs.list_number(owner.number, style) if style.isalnum() else style
        self._page.start_item(label, len(lists) - 1)

    def _close_nearest(self, tags: tuple[str, ...], fences: tuple[str, ...]) -> None:
        for depth in range(len(self._open) - 1, 0, -1):
            if self._open[depth].tag in tags:
                self._close(depth)
                return
            if self._open[depth].tag in fences:
                return

    def _close(self, depth: int) -> None:
        """Ends an element, and those in it that a browser would not keep open."""
        tag = self._open[depth].tag
        is_part_of_table = tag in ("table", "tr", *_CELLS, *_ROW_GROUPS)
        kept = []
        while len(self._open) > depth:
            element, selectable = self._open.pop(), self._path.pop()
            goes_on = element.tag in _CARRIED_ON or (element.tag in BLOCKS and tag not in BLOCKS)
            if goes_on and len(self._open) > depth and not is_part_of_table:
                kept.append((element, selectable))
            elif not element.look.is_removed:
                self._end(element)
        for element, selectable in reversed(kept):
            element.look = self._open[-1].look.under(element.declared)
            self._open.append(element)
            self._path.append(selectable)

    def _end(self, element: _Open) -> None:
        tag, parent = element.tag, self._open[-1]
        if element.is_block:
            self._break_line()
        if tag in _CELLS:
            parent.headings.append(tag == "th")
            for _ in range(min(max(_number(element, "colspan", 1), 1), 20)):
                self._page.end_cell()
        elif tag == "tr":
            self._page.end_row(is_header=parent.tag == "thead" or all(element.headings))
        elif tag == "table":
            self._page.leave_table()
        elif tag == "li":
            self._page.start_item("")
        elif tag == "select":
            options, self._options = self._options or [], None
            chosen = [option for option in options if option.is_selected]
            if "multiple" not in element.attributes:
                chosen = chosen[-1:] or options[:1]
            answers = (" ".join("".join(option.text).split()) for option in chosen)
            self.handle_data(", ".join(answers))


def _declared_by(tag: str, attributes: dict[str, str]) -> css.Declarations:
    """What an element's name and attributes set, before any style does."""
    declared = dict(_DEFAULTS.get(tag, {}))
    if "hidden" in attributes:
        declared["display"] = "none"
    if tag == "font" and "face" in attributes:
        declared["font-family"] = attributes["face"]
    return declared


def _answer(tag: str, attributes: dict[str, str]) -> str:
    """What a form's control shows, or a picture of a tick box."""
    kind = attributes.get("type", "").lower()
    if tag == "input" and kind in ("checkbox", "radio"):
        return glyphs.TICKED if "checked" in attributes else glyphs.UNTICKED
    if tag == "input" and kind not in _NOT_ANSWERS:
        return " ".join(attributes.get("value", "").split())
    if tag == "img":
        names = f"{attributes.get('alt', '')} {attributes.get('src', '')[:200].partition(',')[0]}"
        if box := _PICTURED_BOX.search(names):
            return glyphs.UNTICKED if box[1] else glyphs.TICKED
    return ""


def _number(element: _Open, attribute: str, default: int) -> int:
    value = element.attributes.get(attribute, "").strip()
    return int(value) if value.isdecimal() and len(value) < 9 else default
