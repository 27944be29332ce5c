"""The tables at the start of an RTF document: its fonts, styles and lists."""

from typing import NamedTuple

from radsect import limits
from radsect.oru.markup import glyphs
from radsect.oru.markup.glyphs import Script
from radsect.oru.markup.rtf_syntax import Group, Word

# \fcharset, as Windows code pages. Any other leaves the document's own in force.
_CODE_PAGES = {0: 1252, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254}
_CODE_PAGES |= {163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
_CODE_PAGES |= {77: 10000, 254: 437, 255: 850}
_MAC_ROMAN, _UTF_8 = 10000, 65001
_DOCUMENT_CODE_PAGES = {"mac": _MAC_ROMAN, "pc": 437, "pca": 850}

_SCRIPTS = {"super": Script.SUPER, "up": Script.SUPER, "sub": Script.SUB, "dn": Script.SUB}
# \mvf marks the place that a tracked move took text from.
_SWITCHES = ("strike", "striked", "v", "deleted", "mvf")
# \levelnfc, as the first label of each kind of numbering. 23 is a bullet and 255 is nothing.
_NUMBERINGS = {1: "I", 2: "i", 3: "A", 4: "a", 23: glyphs.BULLET, 255: ""}
_OLD_NUMBERINGS = {"pnlvlblt": glyphs.BULLET, "pnlvlcont": "", "pnucrm": "I", "pnlcrm": "i"}
_OLD_NUMBERINGS |= {"pnucltr": "A", "pnlcltr": "a", "pndec": "1"}

#: What control words have set: a font's number, a script, or whether each switch is on.
Formatting = dict[str, int | Script]


class Font(NamedTuple):
    charset: str
    symbols: glyphs.Glyphs | None = None


class Numbering(NamedTuple):
    style: str
    start: int = 1


def formatting_of(word: Word) -> Formatting:
    """What a control word does to the meaning of the text after it."""
    if word.name == "f":
        return {"f": word.number or 0}
    if word.name in _SWITCHES:
        return {word.name: word.number != 0}
    if word.name in _SCRIPTS or word.name == "nosupersub":
        script = Script.LEVEL if word.number == 0 else _SCRIPTS.get(word.name, Script.LEVEL)
        # \up0 undoes only \up and \dn.
        return {"shift" if word.name in ("up", "dn") else "script": script}
    return {}


FORMATTING_WORDS = frozenset({"f", "nosupersub", *_SWITCHES, *_SCRIPTS})


class Header:
    def __init__(self, document: Group) -> None:
        words = document.words()
        named = [page for name, page in _DOCUMENT_CODE_PAGES.items() if name in words]
        self._code_page = words.get("ansicpg") or (named[0] if named else 1252)
        self._default_font = words.get("deff") or 0
        self._fonts: dict[int, Font] = {}
        self._styles: dict[int, Formatting] = {}
        self._lists: dict[int | None, list[Numbering]] = {}
        for table in document.find("fonttbl"):
            self._read_fonts(table)
        for table in document.find("stylesheet"):
            self._read_styles(table)
        if any(document.find("listtable")):
            self._read_lists(document)

    def font(self, number: object) -> Font:
        number = number if isinstance(number, int) else self._default_font
        return self._fonts.get(number) or Font(_charset(self._code_page))

    def style(self, number: int | None) -> Formatting:
        return self._styles.get(number or 0, {})

    def numbering(self, list_number: int, level: int) -> Numbering:
        levels = self._lists.get(list_number, [])
        return levels[level] if 0 <= level < len(levels) else Numbering(glyphs.BULLET)

    def _read_fonts(self, table: Group) -> None:
        if len(table.items) > limits.MARKUP_ELEMENTS:
            raise limits.too_large("entries in RTF's table of fonts", limits.MARKUP_ELEMENTS)
        # Each font has a group of its own, or they follow one another in the table's.
        entries = [item for item in table.items if isinstance(item, Group) and item.name]
        run = Group()
        for item in table.items:
            if isinstance(item, Word) and item.name == "f":
                entries.append(run := Group())
            run.items.append(item)
        for entry in entries:
            words = entry.words()
            if (number := words.get("f")) is None:
                continue
            symbols = glyphs.of_font(entry.characters().partition(";")[0][:100])
            charset = words.get("fcharset")
            page = self._code_page
            if charset is not None and page != _UTF_8:
                page = _CODE_PAGES.get(charset, page)
            self._fonts[number] = Font("latin-1" if symbols else _charset(page), symbols)

    def _read_styles(self, table: Group) -> None:
        own: dict[int, Formatting] = {}
        bases: dict[int, int | None] = {}
        for entry in table.items:
            words = entry.words() if isinstance(entry, Group) else None
            if words is None or "ts" in words or "ds" in words:
                continue
            number = words.get("cs") or words.get("s") or 0
            bases[number], own[number] = words.get("sbasedon"), {}
            for name, value in words.items():
                own[number] |= formatting_of(Word(name, value))
        for number in own:
            style, base = own[number], bases[number]
            for _ in range(20):  # Styles may be based on one another in a ring.
                if base is not None and base in own:
                    style, base = own[base] | style, bases[base]
            # Every paragraph style names a font, which must not undo the text's own.
            if not self.font(style.get("f")).symbols:
                style = {name: value for name, value in style.items() if name != "f"}
            self._styles[number] = style

    def _read_lists(self, document: Group) -> None:
        defined = {
            one.words().get("listid"): [_numbering(level) for level in one.find("listlevel")]
            for one in document.find("list")
        }
        for override in document.find("listoverride"):
            words = override.words()
            self._lists[words.get("ls")] = defined.get(words.get("listid"), [])


def old_numbering(group: Group) -> Numbering:
    """The numbering that a \\pn group gives its paragraph."""
    words = group.words()
    style = next((style for name, style in _OLD_NUMBERINGS.items() if name in words), "")
    return Numbering(style, words.get("pnstart") or 1)


def _numbering(level: Group) -> Numbering:
    words = level.words()
    return Numbering(
        _NUMBERINGS.get(words.get("levelnfc") or 0, "1"), words.get("levelstartat") or 1
    )


def _charset(code_page: int) -> str:
    return {_MAC_ROMAN: "mac-roman", _UTF_8: "utf-8"}.get(code_page, f"cp{code_page}")
