"""Gathers one exam's report text from its OBX and NTE segments."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from radsect import hl7, limits
from radsect.errors import Reason, Rejection
from radsect.oru import documents
from radsect.oru.statuses import OBSERVATION_STATUSES
from radsect.report import Part
from radsect.text import headings

_CODED_TYPES = frozenset({"CE", "CWE", "CNE", "CF"})
_RESULT_TYPES = _CODED_TYPES | {"NM", "SN"}
# HL7 table 0125. A type that is not in it, or none, may be text, and so is read as text.
_NOT_TEXT_TYPES = _RESULT_TYPES | frozenset(
    "AD CK CN CP CQ CX DR DT DTM ED EI HD ID IS MA MO NA NR PL PN RP SI TM TN TS XAD XCN XON XPN "
    "XTN".split()
)

# OBX-3 suffixes, then LOINC's and DICOM's codes for the parts of a report.
_PARTS = {
    **dict.fromkeys(("GDT", "BODY", "59776-5", "18782-3", "121070", "121071"), Part.BODY),
    **dict.fromkeys(("IMP", "19005-8", "55110-1", "121072", "121073", "121076"), Part.IMPRESSION),
    **dict.fromkeys(("ADT", "55107-7", "121078"), Part.ADDENDUM),
    **dict.fromkeys(("11329-0", "55752-0", "18785-6", "121060"), Part.HISTORY),
}
_SUFFIX = re.compile(r"(?<=[^\w\s])(?:GDT|BODY|IMP|ADT)$")
_NAMED_PARTS = (Part.IMPRESSION, Part.ADDENDUM, Part.HISTORY)
_WHOLE_REPORT = re.compile(r"REPORT|RESULT|FINDING")
_STUDY_DETAIL = re.compile(r"\b(?:113014|1138\d\d|\w*UID|DLP|CTDI\w*|DOSE)\b")
_UID = re.compile(r"(?=.{16})[012](?:\.\d++){2,}")
_QUANTITY = re.compile(r"[<>]?[\d.,]++ ?(?:m?Gy\S*+(?: ?cm)?|mSv)?", re.IGNORECASE)
_OBX_LINE: Callable[[hl7.Segment], tuple[str, str, str, str]] = itemgetter(2, 3, 11, 5)
_DELETED = "[deleted] "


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
    #: Why the text could not be read. The other exams of the message are not held up by it.
    rejection: Rejection | None = None


class _Block(NamedTuple):
    text: str
    #: None for a note, which continues the part before it.
    part: Part | None
    status: str
    is_attached: bool


def gather(segments: list[hl7.Segment], syntax: hl7.Syntax) -> Content:
    """The text in the order sent. `segments` are OBX and NTE."""
    content = Content()
    try:
        blocks = _blocks(segments, syntax, content)
    except Rejection as rejection:
        if rejection.reason is Reason.TOO_LARGE:
            raise
        return Content(rejection=rejection)
    if len(blocks) > 1:
        blocks = _without_copies(blocks)
    written = {block.status for block in blocks if block.part and block.text.strip()}
    content.statuses = written or content.statuses
    if "D" in written and len(written) > 1:
        blocks = _deleted_last(blocks)
    length, current = 0, Part.BODY
    for text, part, _, _ in blocks:
        if part and part is not current and text.strip():
            content.marks.append((length, part))
            current = part
        length += len(text) + 1
    content.text = "\n".join([block.text for block in blocks]).rstrip()
    return content


def joined(notes: Content, shared: Content) -> Content:
    """An exam's own notes, then the report that it shares with another."""
    if not notes.text:
        return shared
    marks = [(len(notes.text) + 2 + offset, part) for offset, part in shared.marks]
    return replace(shared, text=f"{notes.text}\n\n{shared.text}".rstrip(), marks=marks)


def _blocks(segments: list[hl7.Segment], syntax: hl7.Syntax, content: Content) -> list[_Block]:
    """The text of each run of like segments. What else they hold is noted in `content`."""
    blocks: list[_Block] = []
    length = 0
    lines = [
        _OBX_LINE(s) if len(s) > 11 and s[5] and not s[6] and s[0] == "OBX" else _line(s, syntax)
        for s in segments
    ]
    for (value_type, identifier, status), run in groupby(lines, itemgetter(0, 1, 2)):
        values = [line[3] for line in run]
        value_type = value_type.strip().upper()
        part, is_detail = _identify(identifier, syntax)
        if value_type != "NTE":
            status = status if len(status) == 1 else syntax.components(status)[0]
            content.statuses.add(status := status.upper())
        if value_type in _NOT_TEXT_TYPES and value_type != "ED":
            content.has_results |= value_type in _RESULT_TYPES and not is_detail
            words = _coded_words(values, part, syntax) if value_type in _CODED_TYPES else ""
            texts = [(words, False)] if words else []
        elif all(_UID.fullmatch(v) or (is_detail and _QUANTITY.fullmatch(v)) for v in values):
            texts = []
        else:
            texts = list(_texts(values, value_type == "ED", syntax, content))
        for text, is_attached in texts:
            if value_type == "NTE":
                blocks.append(_Block(text, None, "", is_attached))
            else:
                blocks.append(_Block(text, part or Part.BODY, status, is_attached))
                _note_kind(text, value_type, part, content)
            length += len(text) + 1
        if length > limits.TEXT_CHARACTERS:
            raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)
    return blocks


def _note_kind(text: str, value_type: str, part: Part | None, content: Content) -> None:
    if value_type == "ST" and text.count(" ") < 3 and not part:
        content.has_results |= _QUANTITY.fullmatch(text) is not None
    elif part or value_type not in _CODED_TYPES:
        content.has_prose |= bool(text.strip())


def _line(segment: hl7.Segment, syntax: hl7.Syntax) -> tuple[str, str, str, str]:
    """A segment's value type, identifier, status and value."""
    if segment[0] == "NTE":
        return "NTE", "", "", _note(segment, syntax)
    if len(segment) < 12:
        segment = segment + [""] * (12 - len(segment))
    if segment[6] or not segment[5]:
        segment = _realigned(segment, syntax)
    return _OBX_LINE(segment)


def _note(nte: hl7.Segment, syntax: hl7.Syntax) -> str:
    # NTE-2 and NTE-4 are short codes, so prose there is a misplaced note, or has a raw "|" in it.
    if not hl7.field(nte, 3) and hl7.field(nte, 2).count(" ") > 1:
        return nte[2]
    if " " in hl7.field(nte, 4).partition(syntax.component)[0]:
        return syntax.field.join(nte[3:]).rstrip(syntax.field)
    return hl7.field(nte, 3)


def _realigned(obx: hl7.Segment, syntax: hl7.Syntax) -> hl7.Segment:
    """Puts text back into OBX-5 after a raw "|" has spilled it into the following fields."""
    if obx[2].upper() in _NOT_TEXT_TYPES:
        return obx
    if not obx[5] and obx[4].count(" ") > 1:
        raise Rejection(Reason.BAD_SEGMENT, "an OBX has its text in OBX-4, not OBX-5")
    if not obx[6]:
        return obx
    units = obx[6].partition(syntax.component)[0]
    if obx[11].upper() in OBSERVATION_STATUSES and " " not in units:
        return obx
    for status_at in range(12, len(obx)):
        if obx[status_at].upper() in OBSERVATION_STATUSES and not any(
            obx[status_at - 5 : status_at]
        ):
            return [*obx[:5], syntax.field.join(obx[5 : status_at - 5]), *obx[status_at - 5 :]]
    is_short = _QUANTITY.fullmatch(obx[5]) or (obx[2].upper() == "ST" and " " not in obx[5])
    if is_short and units.count(" ") < 2:
        return obx  # A short result with its units.
    raise Rejection(
        Reason.BAD_SEGMENT, "an OBX has text beyond OBX-5; the sender must escape the separator"
    )


@lru_cache(maxsize=1024)
def _identify(identifier: str, syntax: hl7.Syntax) -> tuple[Part | None, bool]:
    """The part that OBX-3 names, and whether it names a study UID or a dose."""
    components = [*syntax.components(identifier.upper()), ""]
    code, name = components[:2]
    suffix = next(filter(None, map(_SUFFIX.search, components[:3])), None)
    part = _PARTS.get(suffix[0] if suffix else code)
    if part is None:
        named = headings.part_of(name or code)
        is_whole = named is Part.HISTORY and _WHOLE_REPORT.search(name or code)
        part = named if named in _NAMED_PARTS and not is_whole else None
    return part, _STUDY_DETAIL.search(f"{code} {name}".replace("_", " ")) is not None


def _coded_words(values: list[str], part: Part | None, syntax: hl7.Syntax) -> str:
    """The words of a coded part of the report, and any prose that is only typed as a code."""
    lines = []
    for value in values:
        code = value.partition(syntax.component)[0]
        if code.count(" ") > (0 if part else 2):
            lines.append(value)
        elif part or (not code and value.count(" ") > 2):
            for repetition in value.split(syntax.repetition, limits.SENTENCES):
                components = repetition.split(syntax.component, 9)
                lines.append(hl7.field(components, 1) or hl7.field(components, 8) or components[0])
    return syntax.text("\n".join(lines))


def _texts(
    values: list[str], is_ed: bool, syntax: hl7.Syntax, content: Content
) -> Iterator[tuple[str, bool]]:
    """Each text among the values, and whether it came as a document."""
    if not is_ed and not documents.may_hold_attachment("".join(values)):
        yield documents.prose(values, syntax), False
        return
    for found in documents.separate(values, is_ed, syntax):
        if not isinstance(found, documents.Attachment):
            yield documents.prose(found, syntax), False
        elif (text := found.text(syntax)) is not None:
            yield text, True
        elif content.attachment is not Reason.PDF_ONLY:
            content.attachment = Reason.PDF_ONLY if found.is_pdf else Reason.ATTACHMENT_ONLY


def _without_copies(blocks: list[_Block]) -> list[_Block]:
    """Drops an attached text that is only another rendition of the report."""
    if not any(block.is_attached for block in blocks):
        return blocks
    words = " ".join(b.text for b in blocks if b.part and not b.is_attached).split()
    words = words or next(block for block in blocks if block.is_attached).text.split()
    is_needed = all(
        block.is_attached or not (block.part and block.text.strip()) for block in blocks
    )
    kept = []
    for block in blocks:
        if not block.is_attached or block.text.split() != words:
            kept.append(block)
        elif is_needed:
            kept.append(block)
            is_needed = False
    return kept


def _deleted_last(blocks: list[_Block]) -> list[_Block]:
    """Withdrawn lines stay in the text, but say so, and no longer interrupt the rest."""
    deleted = "\n".join(block.text for block in blocks if block.status == "D")
    lines = filter(str.strip, deleted.split("\n"))
    labelled = "\n".join(_DELETED + line.removeprefix(_DELETED) for line in lines)
    standing = [block for block in blocks if block.status != "D"]
    return [*standing, _Block(labelled, Part.DELETED, "D", False)]
