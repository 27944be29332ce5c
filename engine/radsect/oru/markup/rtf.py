"""Reads RTF as its reader saw it.

Python's RTF libraries keep no character formatting, so they cannot tell a struck-out "No" from one
that stands, or Symbol's "≤" from "£".
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.oru.markup import glyphs, rtf_header, rtf_syntax
from radsect.oru.markup.glyphs import Script
from radsect.oru.markup.page import Page
from radsect.oru.markup.rtf_header import Formatting, Header, Numbering
from radsect.oru.markup.rtf_syntax import Group, Word

START = "{\\rtf"

_CHARACTERS = {"tab": "\t", "emdash": "—", "endash": "–", "bullet": "•", "lquote": "‘"}
_CHARACTERS |= {"rquote": "’", "ldblquote": "“", "rdblquote": "”"}
_CHARACTERS |= dict.fromkeys(("emspace", "enspace", "qmspace"), " ")
_CHARACTERS |= dict.fromkeys(("pmartabql", "pmartabqc", "pmartabqr"), "\t")
_CHARACTERS |= dict.fromkeys(("pindtabql", "pindtabqc", "pindtabqr"), "\t")
# Groups that hold no text of the report, and may lack the \* that says so.
_NOT_TEXT = frozenset(
    "fonttbl colortbl stylesheet info title subject author operator keywords comment doccomm "
    "listtable listoverridetable revtbl rsidtbl filetbl generator pict nonshppict objdata objclass "
    "header headerl headerr headerf footer footerl footerr footerf ftnsep ftnsepc ftncn aftnsep "
    "aftnsepc aftncn annotation atnid atnauthor xe tc tcn txe rxe bkmkstart bkmkend template "
    "pntxta pntxtb pnseclvl fldinst formfield datafield nonesttables sp private".split()
)
_SYMBOL_FIELD = re.compile(r"\s*SYMBOL\s+(0x[0-9a-f]{1,4}|\d{1,5})\b", re.IGNORECASE)
_SYMBOL_FONT = re.compile(r'\\f\s*("[^"]*"|\w+)')
_BUTTON_FIELD = re.compile(r"\s*MACROBUTTON\s+\S+\s+(.*)", re.IGNORECASE)
# In a symbol font these are its codes, even when spelt as Unicode. Three signs mean themselves.
_SYMBOL_CODE = re.compile("(?![µ×÷])[!-\xff\uf020-\uf0ff]")
_CHECK_BOX, _DROP_DOWN = 1, 2
# A form field's result when it still shows its default.
_UNCHANGED = 25


class _Paragraph(NamedTuple):
    style: Formatting
    in_table: bool = False
    list_number: int = 0
    level: int = 0
    old_numbering: Numbering | None = None


class _State(NamedTuple):
    """What a group inherits, and gives back unchanged when it ends."""

    formatting: Formatting
    paragraph: _Paragraph

    @property
    def is_hidden(self) -> bool:
        return any(map(self.formatting.get, ("v", "deleted", "mvf")))

    @property
    def is_shown(self) -> bool:
        return not any(map(self.formatting.get, ("v", "deleted", "mvf", "strike", "striked")))

    @property
    def script(self) -> Script:
        for name in ("script", "shift"):
            script = self.formatting.get(name)
            if isinstance(script, Script) and script is not Script.LEVEL:
                return script
        return Script.LEVEL


def text_of(source: str) -> str:
    """The text of each RTF document in `source`, and whatever stands between them."""
    if len(source) > limits.MARKUP_CHARACTERS:
        raise limits.too_large("characters of RTF", limits.MARKUP_CHARACTERS)
    try:
        text = "\n".join(filter(None, _pieces(source)))
        # RTF spells characters beyond U+FFFF as surrogate pairs.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, LookupError, OverflowError):
        detail = "the RTF holds a character that its code page does not have"
        raise Rejection(Reason.BAD_ENCODING, detail) from None


def _pieces(source: str) -> Iterator[str]:
    end = 0
    while (start := source.find(START, end)) >= 0:
        yield source[end:start].strip("\r\n\x00")
        document, end = rtf_syntax.parse(source, start)
        yield _Reader(Header(document)).text(document)
    if "\\par" in source[end:]:
        raise Rejection(Reason.BAD_ENCODING, "the RTF closes early: its braces do not pair")
    yield source[end:].strip("\r\n\x00")


class _Reader:
    """Writes one flow of text: the body, a footnote, a text box or a list's label."""

    def __init__(self, header: Header, note_mark: str = "") -> None:
        self._header = header
        self._page = Page()
        self._note_mark = note_mark
        self._notes = 0
        self._pieces_written = 0
        self._paragraph_is_new = True
        #: The paragraph's number or bullet, where the writer spelled it out.
        self._label = ""
        self._row_is_header = False
        self._item_counts: dict[int, list[int]] = {}

    def text(self, group: Group) -> str:
        self._read(group, _State({}, _Paragraph({})))
        return self._page.text()

    def _apart(self, group: Group, note_mark: str = "") -> str:
        """The text of a group that is no part of this flow."""
        return _Reader(self._header, note_mark).text(group).strip()

    def _read(self, group: Group, state: _State) -> None:
        held = bytearray()  # A character of two bytes may have its second written as a letter.
        for item in group.items:
            if isinstance(item, bytes):
                held += item
                continue
            if held:
                if isinstance(item, str) and item.isascii():
                    held += item.encode()
                    continue
                self._write(held, state)
                held.clear()
            if isinstance(item, Word):
                state = self._obey(item, state)
            elif isinstance(item, str):
                self._write(item, state)
            elif item.name == "pn":
                numbering = rtf_header.old_numbering(item)
                state = state._replace(paragraph=state.paragraph._replace(old_numbering=numbering))
            else:
                self._enter(item, state)
        if held:
            self._write(held, state)

    def _write(self, text: str | bytearray, state: _State) -> None:
        font = self._header.font(state.formatting.get("f"))
        if isinstance(text, bytearray):
            text = text.decode(font.charset)
        self._show(text.translate(font.symbols) if font.symbols else text, state)

    def _show(self, text: str, state: _State) -> None:
        self._pieces_written += bool(text.strip())
        if self._paragraph_is_new and not state.is_hidden:
            self._paragraph_is_new = False
            counted = self._next_label(state.paragraph)
            self._page.start_item(self._label or counted, state.paragraph.level)
        if state.is_shown:
            self._page.write(text, state.script)
        else:
            self._page.leave_out()

    def _next_label(self, paragraph: _Paragraph) -> str:
        """A paragraph's number or bullet, by its place in its list."""
        if paragraph.list_number:
            numbering = self._header.numbering(paragraph.list_number, paragraph.level)
        elif paragraph.old_numbering:
            numbering = paragraph.old_numbering
        else:
            self._item_counts.pop(0, None)  # Old numbering starts again after any other paragraph.
            return ""
        level = min(max(paragraph.level, 0), 8)
        counts = [*self._item_counts.get(paragraph.list_number, []), *[0] * 9][: level + 1]
        counts[level] += 1
        self._item_counts[paragraph.list_number] = counts
        if not numbering.style.isalnum():
            return numbering.style
        return glyphs.list_number(numbering.start + counts[level] - 1, numbering.style)

    def _obey(self, word: Word, state: _State) -> _State:
        """Carries out a control word, and gives the state after it."""
        formatting, paragraph = state
        name, number = word
        if name in rtf_header.FORMATTING_WORDS:
            return _State(formatting | rtf_header.formatting_of(word), paragraph)
        match name:
            case "plain":
                return _State({}, paragraph)
            case "pard":
                return _State(_without(formatting, paragraph.style), _Paragraph({}))
            case "s":
                style = self._header.style(number)
                formatting = _without(formatting, paragraph.style) | style
                return _State(formatting, paragraph._replace(style=style))
            case "cs":
                return _State(formatting | self._header.style(number), paragraph)
            case "intbl":
                return _State(formatting, paragraph._replace(in_table=True))
            case "ls":
                return _State(formatting, paragraph._replace(list_number=number or 0))
            case "ilvl":
                return _State(formatting, paragraph._replace(level=number or 0))
            case "u":
                self._write_unicode(rtf_syntax.character(number), state)
            case "chftn":
                mark = self._note_mark or f"[{self._notes + 1}]"
                self._show(mark, _State(_without(formatting, {"script": 0, "shift": 0}), paragraph))
            case _ if name in _CHARACTERS:
                self._show(_CHARACTERS[name], state)
            case _:
                self._lay_out(name, state)
        return state

    def _write_unicode(self, character: str, state: _State) -> None:
        if character in ("\n", "\r", "\x0b", "\u2028", "\u2029"):
            self._lay_out("line", state)
        elif _SYMBOL_CODE.match(character):
            self._write(character, state)
        else:
            self._show(character, state)

    def _lay_out(self, name: str, state: _State) -> None:
        match name:
            case "par" | "sect" if not state.is_hidden:
                self._page.end_line()
                self._paragraph_is_new, self._label = True, ""
                if not state.paragraph.in_table:
                    self._page.leave_table()
            case "line" | "page" | "column" if not state.is_hidden:
                self._page.end_line(keep_empty=name == "line")
            case "cell" | "nestcell":
                self._page.end_cell()
                self._paragraph_is_new, self._label = True, ""
            case "row" | "nestrow":
                self._page.end_row(self._row_is_header)
            case "trowd" | "trhdr":
                self._row_is_header = name == "trhdr"

    def _enter(self, group: Group, state: _State) -> None:
        match group.name:
            case "field":
                self._read_field(group, state)
            case "listtext" | "pntext":
                self._label = self._apart(group)
            case "footnote" if state.is_shown:
                self._notes += 1
                note = self._apart(group, f"[{self._notes}]")
                self._page.add_aside(note)
            case "shp" | "shpgrp" | "do":
                for box in _text_boxes(group) if not state.is_hidden else ():
                    self._page.add_aside(self._apart(box))
            case "upr":  # The same text twice: for old readers, and in Unicode.
                for unicode in group.find("ud"):
                    self._read(unicode, state)
            case "mmath" | "moMath" | "moMathPara" if state.is_shown:
                raise _unreadable("an equation")
            case "object" if state.is_shown and "objocx" in group.words():
                raise _unreadable("an ActiveX control")
            case "nesttableprops" | "fldrslt":
                self._read(group, state)
            case name if not (group.is_optional or name in _NOT_TEXT or name == "footnote"):
                self._read(group, state)

    def _read_field(self, field: Group, state: _State) -> None:
        """A field shows its result. Word stores none for a symbol, a tick box or a choice."""
        written = self._pieces_written
        self._read(field, state)
        instruction = field.child("fldinst")
        if self._pieces_written > written or instruction is None:
            return
        state = _State(state.formatting | _formatting_within(instruction), state.paragraph)
        code = instruction.characters()
        if form := next(instruction.find("formfield"), field.child("formfield")):
            self._show(self._answer(form), state)
        elif symbol := _SYMBOL_FIELD.match(code):
            character = chr(int(symbol[1], 16 if "x" in symbol[1].lower() else 10))
            font = _SYMBOL_FONT.search(code)
            symbols = glyphs.of_font(font[1][:100]) if font else None
            self._show(character.translate(symbols or {}), state)
        elif button := _BUTTON_FIELD.match(code):
            self._write(button[1].rstrip(), state)

    def _answer(self, form: Group) -> str:
        words = form.words()
        for inner in form.find("fftype"):
            words |= inner.words()
        chosen = words.get("ffres")
        if chosen is None or chosen == _UNCHANGED:
            chosen = words.get("ffdefres") or 0
        if words.get("fftype") == _CHECK_BOX:
            return glyphs.TICKED if chosen else glyphs.UNTICKED
        choices = list(form.find("ffl"))
        if words.get("fftype") == _DROP_DOWN and 0 <= chosen < len(choices):
            return self._apart(choices[chosen])
        return ""


def _without(formatting: Formatting, undone: Formatting) -> Formatting:
    return {name: value for name, value in formatting.items() if name not in undone}


def _formatting_within(instruction: Group) -> Formatting:
    """How a field's instruction is formatted, which is how a field with no result is shown."""
    formatting: Formatting = {}
    for item in instruction.items:
        if isinstance(item, Word):
            formatting |= rtf_header.formatting_of(item)
        elif isinstance(item, Group) and not item.is_optional:
            formatting |= _formatting_within(item)
    # A writer may hide the instruction, which says nothing of what it shows.
    return _without(formatting, {"v": 0})


def _text_boxes(shape: Group) -> list[Group]:
    """A shape's text. It may be there twice, the second time as an old kind of drawing."""
    for instructions in shape.find("shpinst"):
        for item in instructions.items:
            if isinstance(item, Group) and "".join(item.characters().split()) == "fHidden1":
                return []
    return list(shape.find("shptxt")) or list(shape.find("dptxbxtext"))


def _unreadable(what: str) -> Rejection:
    return Rejection(Reason.BAD_ENCODING, f"the RTF holds {what}, whose text cannot be read")
