"""Plain words that overrule the model about a role, where a slip would lose or add a finding."""

import re
from collections.abc import Sequence

from radsect.report import Part
from radsect.sentence import SAID_NOW, Role
from radsect.text.headings import names_further_findings
from radsect.text.outline import Outline

_INTRODUCES_QUOTATION = re.compile(
    r"\b(?:prior|previous\w*|earlier|former|old|last|known|past|history"
    r"|outside|external|original\w*|initial\w*"
    r"|prelim\w*|provisional|wet|draft|resident|registrar|overnight|on.call|tele\w+|after.hours"
    r"|quot\w+|copied|reference|supersed\w+|compar\w+|report\w*|read|ago|(?:19|20)\d\d)\b|\d/\d",
    re.IGNORECASE,
)
_RECALLS_DENIAL = re.compile(
    r"\b(?:initial|original|preliminary|earlier|prior|previous)"
    r" (?:report|read|result|interpretation)"
    r" (?:of|stat\w+|said|saying|read|was) \W?(?:that )?(?:there (?:is|was) )?(?:no|negative)\b",
    re.IGNORECASE,
)
_TELLS_RESULT = re.compile(
    r"\b(?:informed|notified|communicated|relayed|conveyed|(?:discussed|phoned|called) (?:with|to)"
    r"|(?:critical|urgent|unexpected) (?:result|finding|value)s?)\b",
    re.IGNORECASE,
)
_OPENS_QUOTE = re.compile(r'(?:^|: )["“](?![^"”]*["”])')
_LONGEST_QUOTE = 30  # Pieces.


def corrected(outline: Outline, guessed: Sequence[Role]) -> list[Role]:
    roles = list(guessed)
    if Role.QUOTED in roles:
        _keep_what_nothing_introduces(outline, roles)
    if Part.COMPARISON in outline.under:
        _quote_what_a_comparison_gives(outline, roles)
    if Part.ADDENDUM in outline.under:
        _trust_marked_addenda(outline, roles)
    for number, under in enumerate(outline.under):
        role = guessed[number]
        if under is Part.BODY and role in (Role.HISTORY, Role.FURNITURE, Role.QUOTED):
            is_earlier = roles[number] is Role.QUOTED
            if not is_earlier and _TELLS_RESULT.search(outline.pieces[number].text):
                roles[number] = Role.NOTE
        elif under is Part.IMPRESSION and roles[number] in (Role.IMPRESSION, Role.NOTE):
            labels = [outline.pieces[at].text for at in outline.labels[number]]
            if any(map(names_further_findings, labels)):
                roles[number] = Role.FINDINGS
    return roles


def introduces_quotation(text: str) -> bool:
    return _INTRODUCES_QUOTATION.search(text) is not None


def recalls_denial(text: str) -> bool:
    """Whether an addendum only repeats the denial that is being corrected."""
    return _RECALLS_DENIAL.search(text) is not None


def _keep_what_nothing_introduces(outline: Outline, roles: list[Role]) -> None:
    """A second "FINDINGS" may be another region's, so a quotation needs an introduction."""
    is_introduced = False
    for number, role in enumerate(roles):
        if role is Role.QUOTED and not is_introduced:
            nearby = outline.pieces[max(0, number - 3) : number + 2]
            is_introduced = any([introduces_quotation(piece.text) for piece in nearby])
            if not is_introduced:
                roles[number] = _todays_role(outline.under[number])
        elif role in SAID_NOW and not outline.pieces[number].part:
            is_introduced = False


def _trust_marked_addenda(outline: Outline, roles: list[Role]) -> None:
    """Where OBX-3 names the addendum, the findings and impression beside it are the report's."""
    if any([piece.part is Part.ADDENDUM and not piece.text for piece in outline.pieces]):
        for number, under in enumerate(outline.under):
            if roles[number] is Role.ADDENDUM and under in (Part.FINDINGS, Part.IMPRESSION):
                roles[number] = _todays_role(under)


def _todays_role(under: Part) -> Role:
    if under in (Part.HISTORY, Part.COMPARISON, Part.QUOTED):
        return Role.QUOTED
    return Role.IMPRESSION if under is Part.IMPRESSION else Role.FINDINGS


def _quote_what_a_comparison_gives(outline: Outline, roles: list[Role]) -> None:
    """That is its words in quotation marks, and what it leads into above today's findings."""
    pieces = outline.pieces
    findings_start = outline.under.index(Part.FINDINGS) if Part.FINDINGS in outline.under else 0
    for number, under in enumerate(outline.under):
        if under is not Part.COMPARISON:
            continue
        is_led = any([pieces[at].part is Part.LEAD_IN for at in outline.labels[number]])
        if is_led and roles[number] is Role.FINDINGS and number < findings_start:
            roles[number] = Role.QUOTED
        if _OPENS_QUOTE.search(pieces[number].text):
            for at in _quoted_from(outline, number):
                roles[at] = Role.QUOTED


def _quoted_from(outline: Outline, first: int) -> range:
    """The pieces up to the closing quotation mark, or none if it never comes."""
    for last in range(first + 1, min(first + _LONGEST_QUOTE, len(outline.pieces))):
        if outline.pieces[last].text.rstrip(".").endswith(('"', "”")):
            return range(first, last + 1)
    return range(0)
