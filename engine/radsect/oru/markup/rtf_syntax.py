"""Parses RTF into a tree of groups, control words and text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from radsect import limits
from radsect.errors import Reason, Rejection

_TOKEN = re.compile(
    r"(?P<word>\\[a-zA-Z]{1,32}+(?:-?[0-9]{1,10})?) ?"
    r"|(?P<text>[^\\{}\r\n]+)"
    r"|(?P<open>\{)|(?P<close>\})"
    r"|(?P<bytes>(?:\\'[0-9a-fA-F]{2}[\r\n]*+)++)"
    r"|(?P<symbol>\\[^'])"
    r"|(?P<broken>\\)"
)
_SYMBOLS = {"\\": "\\", "{": "{", "}": "}", "~": "\xa0", "_": "-", "\t": "\t"}


class Word(NamedTuple):
    """A control word, such as \\f2."""

    name: str
    number: int | None = None


class Group:
    """What stands between two braces. Bytes are text in the character set of their font."""

    __slots__ = ("is_optional", "items")

    def __init__(self) -> None:
        self.items: list[Word | str | bytes | Group] = []
        #: Whether it starts with \*, which tells a reader that does not know it to pass over it.
        self.is_optional = False

    @property
    def name(self) -> str:
        first = self.items[0] if self.items else None
        return first.name if isinstance(first, Word) else ""

    def words(self) -> dict[str, int | None]:
        """Its own control words, with their numbers."""
        return {item.name: item.number for item in self.items if isinstance(item, Word)}

    def child(self, name: str) -> "Group | None":
        groups = (item for item in self.items if isinstance(item, Group))
        return next((group for group in groups if group.name == name), None)

    def find(self, name: str) -> Iterator["Group"]:
        """The outermost groups of this name within it."""
        for item in self.items:
            if isinstance(item, Group):
                yield from [item] if item.name == name else item.find(name)

    def characters(self) -> str:
        """Its text with no formatting, for a name or an instruction."""
        return "".join(map(_characters, self.items))


def _characters(item: Word | str | bytes | Group) -> str:
    if isinstance(item, Group):
        return "" if item.is_optional else item.characters()
    if isinstance(item, Word):
        return character(item.number) if item.name == "u" else ""
    return item if isinstance(item, str) else item.decode("latin-1")


def character(number: int | None) -> str:
    """What \\u stands for. Its number is a signed 16-bit one."""
    return "" if number is None else chr(number + 0x10000 if number < 0 else number)


@lru_cache(maxsize=4096)
def _word(token: str) -> Word:
    name = token[1:].rstrip("-0123456789")
    digits = token[1 + len(name) :]
    return Word(name, int(digits) if digits else None)


def parse(source: str, start: int) -> tuple[Group, int]:
    """The document that opens at `start`, and where it ends."""
    open_groups = [Group()]
    items = open_groups[0].items
    # After \u come stand-ins for old readers. \uc says how many, until its group ends.
    stand_ins, to_skip = [1], 0
    groups, position = 0, start + 1
    while token := _TOKEN.search(source, position):
        position, kind = token.end(), token.lastgroup
        if kind == "word":
            word = _word(token["word"])
            if word.name == "bin":
                position += max(word.number or 0, 0)
            elif word.name == "uc":
                stand_ins[-1] = max(word.number or 0, 0)
            else:
                items.append(word)
            to_skip = stand_ins[-1] if word.name == "u" else 0
        elif kind == "text" or kind == "bytes":
            text = token[0] if kind == "text" else bytes.fromhex(token[0].replace("\\'", ""))
            # Writers that indent their RTF put white space between a brace and its \*.
            is_indent = not items and text.isspace() and source.startswith("\\*", position)
            if len(text) > to_skip and not is_indent:
                items.append(text[to_skip:])
            to_skip = max(to_skip - len(text), 0)
        elif kind == "open":
            groups += 1
            _check_size(groups, len(open_groups))
            open_groups.append(group := Group())
            items.append(group)
            items, to_skip = group.items, 0
            stand_ins.append(stand_ins[-1])
        elif kind == "close":
            closed = open_groups.pop()
            if not open_groups:
                return closed, position
            items, to_skip = open_groups[-1].items, 0
            stand_ins.pop()
        elif kind == "broken":
            raise Rejection(Reason.BAD_ENCODING, "the RTF has a broken escape, or ends in one")
        elif to_skip:
            to_skip -= 1
        else:
            _add_symbol(open_groups[-1], token[0][1])
    raise Rejection(Reason.BAD_ENCODING, "the RTF is incomplete: its braces do not pair")


def _add_symbol(group: Group, symbol: str) -> None:
    if symbol == "*" and not group.items:
        group.is_optional = True
    elif symbol in "\r\n":
        group.items.append(_word("\\par"))
    elif symbol in _SYMBOLS:
        group.items.append(_SYMBOLS[symbol])


def _check_size(groups: int, depth: int) -> None:
    if groups > limits.MARKUP_ELEMENTS:
        raise limits.too_large("RTF groups", limits.MARKUP_ELEMENTS)
    if depth > limits.MARKUP_DEPTH:
        raise limits.too_large("RTF groups inside one another", limits.MARKUP_DEPTH)
