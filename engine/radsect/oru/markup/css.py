"""The little of CSS that changes what a text says: what is hidden, struck out or raised."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2

from radsect import limits
from radsect.errors import Reason, Rejection

#: Values by property, in small letters.
Declarations = dict[str, str]

_PROPERTIES = frozenset(
    "display float visibility opacity mso-hide font-size font-family font-variant-position "
    "text-decoration vertical-align white-space list-style-type".split()
)
_SAME_AS = {"text-decoration-line": "text-decoration", "list-style": "list-style-type"}
_ZERO = re.compile(r"0*\.?0+[a-z%]*")
_SIMPLE = r"""[.#]?[\w-]+|\*|\[[\w-]+(?:=(?:[\w-]+|"[\w-]*"|'[\w-]*'))?\]"""
_SIMPLE_PART = re.compile(_SIMPLE)
_COMPOUND = re.compile(f"(?:{_SIMPLE})++")
# These select something other than the text of a page at rest.
_NOT_THE_TEXT = re.compile(r"::|:(?:before|after|hover|focus|active|visited|empty|target|first-l)")
_FOR_SCREENS = re.compile(r"(?:^|,) *(?:only )?(?:screen|all) *(?:,|$)|^$")
_MOST_STEPS = 20


class Element(NamedTuple):
    tag: str
    #: What a simple selector may ask of it: "p", ".note", "#a", "[hidden]" and "[type=radio]".
    traits: frozenset[str]


class _Step(NamedTuple):
    traits: frozenset[str]
    is_child: bool


class _Rule(NamedTuple):
    #: Importance, the selector's specificity, and the rule's place in the sheet.
    rank: tuple[int, ...]
    steps: list[_Step]
    declarations: Declarations
    is_understood: bool


def element(tag: str, attributes: dict[str, str]) -> Element:
    traits = {tag, "*", f"#{attributes.get('id', '')}"}
    traits.update(f".{name}" for name in attributes.get("class", "").split(maxsplit=100))
    for name, value in attributes.items():
        traits.update((f"[{name}]", f"[{name}={value}]"))
    return Element(tag, frozenset(map(str.lower, traits)))


def removes(declared: Declarations) -> bool:
    """Whether an element is gone, with all that it holds."""
    return (
        declared.get("display") == "none"
        or declared.get("mso-hide") == "all"
        or is_zero(declared.get("opacity", ""))
    )


def strikes(declared: Declarations) -> bool:
    return "line-through" in declared.get("text-decoration", "")


def is_zero(value: str) -> bool:
    return len(value) < 20 and _ZERO.fullmatch(value) is not None


def is_for_screens(media: str) -> bool:
    return _FOR_SCREENS.search(" ".join(media.lower().split())) is not None


class Sheet:
    """A document's style rules."""

    def __init__(self, source: str) -> None:
        self._rules = _indexed(_within_limit(source))
        self._comparisons = 0

    def declared(self, path: Sequence[Element], style: str) -> Declarations:
        """What is set for the last element of `path`, whose own `style` attribute this is."""
        usual, important = _inline(_within_limit(style)) if style else ({}, {})
        candidates = [rule for trait in path[-1].traits for rule in self._rules.get(trait, ())]
        rules = [rule for rule in candidates if self._matches(rule.steps, path, len(path) - 1)]
        if not all(rule.is_understood for rule in rules):
            detail = "the HTML hides or strikes out text by a CSS selector that cannot be read"
            raise Rejection(Reason.BAD_ENCODING, detail)
        ranked = [(rule.rank, rule.declarations) for rule in rules]
        ranked += [((0, limits.STYLE_CHARACTERS), usual), ((2,), important)]
        declared: Declarations = {}
        for _, declarations in sorted(ranked, key=lambda pair: pair[0]):
            declared |= declarations
        return declared

    def _matches(self, steps: list[_Step], path: Sequence[Element], depth: int) -> bool:
        self._comparisons += 1
        if self._comparisons > limits.STYLE_COMPARISONS:
            raise limits.too_large("comparisons of CSS selectors", limits.STYLE_COMPARISONS)
        if not steps[-1].traits <= path[depth].traits:
            return False
        if len(steps) == 1:
            return True
        ancestors = range(depth)[-1:] if steps[-1].is_child else range(depth)
        return any(self._matches(steps[:-1], path, ancestor) for ancestor in ancestors)


def _within_limit(source: str) -> str:
    if len(source) > limits.STYLE_CHARACTERS:
        raise limits.too_large("characters of CSS", limits.STYLE_CHARACTERS)
    return source


@lru_cache(maxsize=64)
def _inline(style: str) -> tuple[Declarations, Declarations]:
    return _declarations(style)


def _declarations(block: Any) -> tuple[Declarations, Declarations]:
    """The usual declarations that matter here, and the important ones."""
    usual: Declarations = {}
    important: Declarations = {}
    for one in tinycss2.parse_blocks_contents(block, skip_comments=True):
        if one.type == "declaration":
            name = _SAME_AS.get(one.lower_name, one.lower_name)
            value = tinycss2.serialize(one.value).strip().lower()
            if name == "font":  # The family follows the size: "bold 10pt Symbol".
                name, value = "font-family", re.split(r"\d[a-z%]{0,3} ", value)[-1]
            if name in _PROPERTIES:
                (important if one.important else usual)[name] = value
    return usual, important


@lru_cache(maxsize=8)
def _indexed(source: str) -> dict[str, list[_Rule]]:
    """Each rule, under one trait of the element that it selects. A feed repeats its sheet."""
    rules = defaultdict(list)
    sheet = tinycss2.parse_stylesheet(source, skip_comments=True, skip_whitespace=True)
    for place, parsed in enumerate(_on_screen(sheet)):
        for importance, declarations in enumerate(_declarations(parsed.content)):
            for selector in tinycss2.serialize(parsed.prelude).lower().split(","):
                if declarations and (rule := _rule(selector, declarations, importance, place)):
                    rules[min(rule.steps[-1].traits)].append(rule)
    return dict(rules)


def _on_screen(rules: list[Any]) -> Iterator[Any]:
    for rule in rules:
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.lower_at_keyword == "media":
            media = tinycss2.serialize(rule.prelude)
            if rule.content and is_for_screens(media):
                yield from _on_screen(tinycss2.parse_rule_list(rule.content))


def _rule(selector: str, declarations: Declarations, importance: int, place: int) -> _Rule | None:
    words = selector.replace(">", " > ").split()
    if not words or _NOT_THE_TEXT.search(selector):
        return None
    if len(words) > _MOST_STEPS or not all(w == ">" or _COMPOUND.fullmatch(w) for w in words):
        hides = removes(declarations) or declarations.get("visibility") == "hidden"
        subject = _COMPOUND.match(re.split("[+~]", words[-1])[-1])
        steps = [_Step(_traits(subject[0] if subject else "*"), False)]
        return _Rule((), steps, {}, False) if hides or strikes(declarations) else None
    steps = [
        _Step(_traits(word), before == ">")
        for before, word in zip(["", *words], words, strict=False)
        if word != ">"
    ]
    signs = [trait[0] for step in steps for trait in step.traits if trait != "*"]
    specificity = (signs.count("#"), signs.count(".") + signs.count("["), len(signs))
    return _Rule((importance, *specificity, place), steps, declarations, True) if steps else None


def _traits(compound: str) -> frozenset[str]:
    return frozenset(re.sub("[\"']", "", part) for part in _SIMPLE_PART.findall(compound))
