"""Reads a report's context from the fields that HL7's v2-to-FHIR mapping names.

An empty field costs one look, and values that a feed repeats, such as its doctors, are cached.
"""

import re
from functools import lru_cache

from radsect import hl7
from radsect.context import Clinician, Context, Identifier, Interpretation
from radsect.errors import Rejection
from radsect.hl7 import field
from radsect.oru import systems
from radsect.oru.orders import Order
from radsect.site import Feed

# HL7 tables 0027 and 0485, and the words that senders use.
_PRIORITIES = {
    **dict.fromkeys(("S", "STAT"), "stat"),
    **dict.fromkeys(("A", "ASAP"), "asap"),
    **dict.fromkeys(("U", "URGENT"), "urgent"),
    **dict.fromkeys(("R", "ROUTINE"), "routine"),
}
_STUDY_CODE = re.compile(r"\b11(?:3014|0180)\b|STUDY[ _]?(?:INSTANCE[ _]?)?UID", re.IGNORECASE)
_UID = re.compile(r"(?=.{1,64}\Z)[012](?:\.(?:0|[1-9][0-9]*)){2,}")
# The field of each segment that holds the study's UID.
_UID_FIELDS = {"OBX": 5, "ZDS": 1, "IPC": 3}
_MOST_REPETITIONS = 20
# Anything longer is not the field that it stands in, and would be copied into every linked exam.
_LONGEST_FIELD = 1000
# Lists of components are padded, so that any of these fields can be read by its number.
_PADDING = [""] * 12


def read(
    order: Order,
    txa: hl7.Segment,
    interpretation: Interpretation | None,
    syntax: hl7.Syntax,
    feed: Feed,
) -> Context:
    obr, orc, pv1 = order.obr, order.orc, order.pv1
    signer = field(obr, 32) or field(txa, 22) or field(txa, 10) or field(txa, 9)
    radiologist = _clinician(signer, syntax)
    return Context(
        radiologists=(radiologist,) if radiologist else (),
        technologist=_clinician(field(obr, 34), syntax),
        ordering_provider=_clinician(field(orc, 12), syntax) or _clinician(field(obr, 16), syntax),
        callback=_telephone(field(obr, 17), syntax) or _telephone(field(orc, 14), syntax),
        priority=_priority(order, syntax),
        interpretation=interpretation,
        visit=_visit(field(pv1, 19), syntax, feed.visit_system),
        patient_class=_code(field(pv1, 2), syntax),
        location=_location(field(pv1, 3), syntax),
        placer=_order_number(order, 2, syntax, feed.placer_system),
        filler=_order_number(order, 3, syntax, feed.filler_system),
        study_uids=_study_uids(order, syntax),
        confidentiality=_codes(field(orc, 28) or field(txa, 18), syntax),
    )


def _components(value: str, syntax: hl7.Syntax) -> list[str]:
    """A field that cannot be read is left out, because it must not hold up the report."""
    try:
        return syntax.components(value) + _PADDING if len(value) <= _LONGEST_FIELD else _PADDING
    except Rejection:
        return _PADDING


def _system(authority: str, syntax: hl7.Syntax) -> str:
    """From an assigning authority that is written in subcomponents."""
    parts = authority.split(syntax.subcomponent) + _PADDING
    return systems.of(parts[1], parts[2])


def _order_number(
    order: Order, number: int, syntax: hl7.Syntax, configured: str
) -> Identifier | None:
    for value in (field(order.obr, number), field(order.orc, number)):
        if found := value and entity(value, syntax, configured):
            return found
    return None


def entity(value: str, syntax: hl7.Syntax, configured: str) -> Identifier | None:
    """An EI field, such as an order number."""
    if value.isalnum() and len(value) <= _LONGEST_FIELD:
        return Identifier(value, configured)
    parts = _components(value, syntax)
    return Identifier(parts[0], configured or systems.of(parts[2], parts[3])) if parts[0] else None


def _visit(value: str, syntax: hl7.Syntax, configured: str) -> Identifier | None:
    parts = _components(value, syntax) if value else _PADDING
    return Identifier(parts[0], configured or _system(parts[3], syntax)) if parts[0] else None


@lru_cache(maxsize=4096)
def _clinician(value: str, syntax: hl7.Syntax) -> Clinician | None:
    """An XCN, or an NDL, whose first component has the same parts as subcomponents."""
    parts = _components(value, syntax)
    if syntax.subcomponent in value.partition(syntax.component)[0]:
        parts = [part.strip() for part in parts[0].split(syntax.subcomponent)] + _PADDING
        system = systems.of(parts[9], parts[10])
    else:
        system = _system(parts[8], syntax)
    number, family, given, middle, suffix, prefix, degree = parts[:7]
    family = family.partition(syntax.subcomponent)[0]
    name = " ".join(filter(None, (prefix, given, middle, family, suffix, degree)))
    if not name and " " in number:
        return Clinician(number)  # A whole name in the place of the id.
    return Clinician(name, number, system if number else "") if name or number else None


@lru_cache(maxsize=4096)
def _telephone(value: str, syntax: hl7.Syntax) -> str:
    """The first number among an XTN's repetitions."""
    for repetition in value.split(syntax.repetition, _MOST_REPETITIONS):
        parts = _components(repetition, syntax)
        if parts[2].upper() in ("FX", "INTERNET", "X.400"):
            continue
        country, area, local, extension = parts[4:8]
        pieces = (country and f"+{country.lstrip('+')}", area, local, extension and f"X{extension}")
        if number := parts[11] or (" ".join(filter(None, pieces)) if local else parts[0]):
            return number
    return ""


def _priority(order: Order, syntax: hl7.Syntax) -> str:
    """From TQ1-9, or the fields that it took over from, the latest first."""
    for segment in order.others:
        if segment[0] == "TQ1" and (found := _PRIORITIES.get(_code(field(segment, 9), syntax))):
            return found
    for timing in (field(order.orc, 7), field(order.obr, 27)):
        if found := timing and _PRIORITIES.get(_components(timing, syntax)[5].upper()):
            return found
    return _PRIORITIES.get(_code(field(order.obr, 5), syntax), "")


@lru_cache(maxsize=4096)
def _location(value: str, syntax: hl7.Syntax) -> str:
    """A PL's point of care, room and bed, else its description."""
    parts = _components(value, syntax)
    names = [part.partition(syntax.subcomponent)[0] for part in parts[:3]]
    return ", ".join(dict.fromkeys(filter(None, names))) or parts[8]


@lru_cache(maxsize=256)
def _code(value: str, syntax: hl7.Syntax) -> str:
    return " ".join(_components(value, syntax)[0].upper().split())


def _codes(value: str, syntax: hl7.Syntax) -> tuple[str, ...]:
    if not value:
        return ()
    codes = [_code(one, syntax) for one in value.split(syntax.repetition, _MOST_REPETITIONS)]
    return tuple(dict.fromkeys(filter(None, codes)))


def _study_uids(order: Order, syntax: hl7.Syntax) -> tuple[str, ...]:
    holders = order.others
    codes = {line[3] for line in order.lines if line[0] == "OBX" and len(line) > 5}
    if of_studies := set(filter(_names_study, codes)):
        holders = [*holders, *[line for line in order.lines if field(line, 3) in of_studies]]
    if not holders:
        return ()
    values = [field(one, _UID_FIELDS[one[0]]) for one in holders if one[0] in _UID_FIELDS]
    uids = [_components(value, syntax)[0] for value in values[:_MOST_REPETITIONS]]
    return tuple(dict.fromkeys(filter(_UID.fullmatch, uids)))


@lru_cache(maxsize=1024)
def _names_study(code: str) -> bool:
    return _STUDY_CODE.search(code) is not None
