"""Gathers one exam's report text from its OBX and NTE segments."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from radsect import documents, headings, hl7, limits
from radsect.errors import Reason, Rejection
from radsect.report import Part
from radsect.statuses import OBSERVATION_STATUSES

_TEXT_TYPES = frozenset({"TX", "FT", "ST", ""})
_CODED_TYPES = frozenset({"CE", "CWE", "CNE", "CF"})
_RESULT_TYPES = _CODED_TYPES | {"NM", "SN"}

# OBX-3 suffixes, then LOINC's and DICOM's codes for the parts of a report.
_PARTS = {
    **dict.fromkeys(("GDT", "BODY", "59776-5", "18782-3", "121070", "121071"), Part.BODY),
    **dict.fromkeys(("IMP", "19005-8", "55110-1", "121072", "121073", "121076"), Part.IMPRESSION),
    **dict.fromkeys(("ADT", "55107-7", "121078"), Part.ADDENDUM),
    **dict.fromkeys(("11329-0", "55752-0", "18785-6", "121060"), Part.HISTORY),
}
_NAMED_PARTS = (Part.IMPRESSION, Part.ADDENDUM, Part.HISTORY)
_STUDY_DETAIL = re.compile(r"\b(?:113014|1138\d\d|UID|DLP|CTDI\w*|DOSE)\b")
_UID = re.compile(r"[012](?:\.\d+){2,}")
_QUANTITY = re.compile(r"[\d.,]+ ?(?:m?Gy\S*(?: ?cm)?|mSv)?", re.IGNORECASE)
_SHORTEST_UID = 16


@dataclass(slots=True)
class Content:
    """What the segments under one OBR hold."""

    text: str = ""
    marks: list[tuple[int, Part]] = field(default_factory=list)
    #: The distinct OBX-11 values of the text, or of the other OBX segments if there is none.
    statuses: set[str] = field(default_factory=set)
    #: Whether any text came in OBX and reads as prose, unlike a note or a result of one word.
    has_prose: bool = False
    has_results: bool = False
    attachment: Reason | None = None


def gather(segments: list[hl7.Segment], syntax: hl7.Syntax) -> Content:
    """The text in the order sent. `segments` are OBX and NTE."""
    content = Content()
    blocks: list[str] = []
    other_statuses: set[str] = set()
    length, current = 0, Part.BODY
    lines = [_line(segment, syntax) for segment in segments]
    for (value_type, identifier, status), run in groupby(lines, itemgetter(0, 1, 2)):
        status = syntax.components(status)[0].upper()
        part, is_detail = _identify(identifier, syntax)
        block = _text([line[3] for line in run], value_type, part, is_detail, syntax, content)
        if block is None or (value_type == "ED" and _repeats(block, blocks)):
            other_statuses.add(status)
            continue
        if value_type != "NTE" and block.strip():
            content.statuses.add(status)
            content.has_prose |= value_type != "ST" or block.count(" ") > 2
        part = Part.DELETED if status == "D" else part or Part.BODY
        if part is not current and value_type != "NTE":
            content.marks.append((length, part))
            current = part
        blocks.append(block)
        length += len(block) + 1
        if length > limits.TEXT_CHARACTERS:
            raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)
    content.text = "\n".join(blocks).rstrip()
    content.statuses = content.statuses or other_statuses
    return content


def _line(segment: hl7.Segment, syntax: hl7.Syntax) -> tuple[str, str, str, str]:
    """A segment's value type, identifier, status and value."""
    if segment[0] == "NTE":
        # NTE-4 is a short code, so prose there is the rest of a note with a raw "|" in it.
        cut = " " in hl7.field(segment, 4).partition(syntax.component)[0]
        return "NTE", "", "", syntax.field.join(segment[3 : None if cut else 4])
    if len(segment) < 12:
        segment = segment + [""] * (12 - len(segment))
    if segment[6] or not segment[5]:
        segment = _realigned(segment, syntax)
    return segment[2], segment[3], segment[11], segment[5]


def _realigned(obx: hl7.Segment, syntax: hl7.Syntax) -> hl7.Segment:
    """Puts text back into OBX-5 after a raw "|" has spilled it into the following fields."""
    if obx[2].upper() not in _TEXT_TYPES:
        return obx
    if not obx[5] and obx[4].count(" ") > 1:
        raise Rejection(Reason.BAD_SEGMENT, "an OBX has its text in OBX-4, not OBX-5")
    if not obx[6] or obx[11].upper() in OBSERVATION_STATUSES:
        return obx
    for status_at in range(12, len(obx)):
        if obx[status_at].upper() in OBSERVATION_STATUSES and not any(
            obx[status_at - 5 : status_at]
        ):
            return [*obx[:5], syntax.field.join(obx[5 : status_at - 5]), *obx[status_at - 5 :]]
    if obx[2].upper() == "ST" and " " not in obx[5] + obx[6]:
        return obx  # A short result with its units.
    raise Rejection(
        Reason.BAD_SEGMENT, "an OBX has text beyond OBX-5; the sender must escape the separator"
    )


@lru_cache(maxsize=1024)
def _identify(identifier: str, syntax: hl7.Syntax) -> tuple[Part | None, bool]:
    """The part that OBX-3 names, and whether it names a study UID or a dose."""
    code, name, *_ = [*syntax.components(identifier.upper()), ""]
    part = _PARTS.get(code.rpartition(syntax.subcomponent)[2])
    if part is None:
        named = headings.part_of(name or code)
        part = named if named in _NAMED_PARTS else None
    return part, _STUDY_DETAIL.search(f"{code} {name}") is not None


def _text(
    values: list[str],
    value_type: str,
    part: Part | None,
    is_detail: bool,
    syntax: hl7.Syntax,
    content: Content,
) -> str | None:
    """The text in a run of like segments, or None. What else they hold is noted in `content`."""
    value_type = value_type.strip().upper()
    if value_type == "ED" or documents.looks_encapsulated(values[0], syntax):
        text = documents.encapsulated_text(values, syntax)
        if text is None and content.attachment is not Reason.PDF_ONLY:
            is_pdf = documents.is_pdf(values[0])
            content.attachment = Reason.PDF_ONLY if is_pdf else Reason.ATTACHMENT_ONLY
        return text
    if value_type in _CODED_TYPES and part:
        # A coded impression has its words in the second component.
        return "\n".join(syntax.text(v.split(syntax.component, 2)[:2][-1]) for v in values)
    if value_type not in _TEXT_TYPES and value_type != "NTE":
        content.has_results |= value_type in _RESULT_TYPES
        return None
    if _is_study_detail(values, is_detail):
        return None
    return _prose(values, syntax)


def _is_study_detail(values: list[str], is_detail: bool) -> bool:
    if is_detail:
        return all(_UID.fullmatch(value) or _QUANTITY.fullmatch(value) for value in values)
    return len(values) == 1 and len(values[0]) >= _SHORTEST_UID and bool(_UID.fullmatch(values[0]))


def _prose(values: list[str], syntax: hl7.Syntax) -> str:
    joined = "\n".join(values)
    if "rtf" in joined:
        for index, value in enumerate(values):
            if documents.is_rtf(value, syntax):
                return _around_rtf(values[:index], values[index:], syntax)
    if '""' in joined:
        joined = "\n".join("" if value == '""' else value for value in values)
    return syntax.text(joined)


def _around_rtf(before: list[str], values: list[str], syntax: hl7.Syntax) -> str:
    """Each RTF document runs over as many values as it takes to close its groups."""
    lines = [syntax.text(value) for value in before]
    document: list[str] = []
    depth = 0
    for value in values:
        if not document and not documents.is_rtf(value, syntax):
            lines.append(syntax.text(value))
            continue
        document.append(value)
        depth += documents.open_groups(value, syntax)
        if depth <= 0:
            lines.append(documents.rtf_text(document, syntax))
            document, depth = [], 0
    if document:
        lines.append(documents.rtf_text(document, syntax))
    return "\n".join(lines)


def _repeats(rendition: str, blocks: list[str]) -> bool:
    """Whether an attached text is only another copy of the text before it."""
    return len(blocks) < 100 and rendition.split() == " ".join(blocks).split()
