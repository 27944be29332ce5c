"""Gathers one exam's report text from its OBX and NTE segments."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from radsect import hl7, limits
from radsect.context import Interpretation
from radsect.errors import Reason, Rejection
from radsect.hl7.writer import NULL
from radsect.oru import documents, identifiers
from radsect.oru.identifiers import Identifier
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

_UID = re.compile(r"(?=.{16})[012](?:\.\d++){2,}")
_QUANTITY = re.compile(r"[<>]?[\d.,]++ ?(?:m?Gy\S*+(?: ?cm)?|mSv)?", re.IGNORECASE)
_OBX_LINE: Callable[[hl7.Segment], tuple[str, str, str, str]] = itemgetter(2, 3, 11, 5)
_DELETED = "[deleted] "
# A value of just this length that stops in a word has met a column's width.
_FIELD_WIDTHS = frozenset(
    {200, 240, 250, 255, 256, 1000, 1024, 2000, 4000, 32000, 32767, 65535, 65536}
)
_MOST_ANSWER_LINES, _MOST_ANSWER_WORDS = 5, 4
_MOST_FLAGS = 10
# OBX-8, HL7 table 0078, and the words that senders use.
_INTERPRETATIONS = {
    **dict.fromkeys(("AA", "HH", "LL", "C", "CRIT", "CRITICAL", "PANIC"), Interpretation.CRITICAL),
    **dict.fromkeys(("A", "ABN", "ABNORMAL"), Interpretation.ABNORMAL),
    **dict.fromkeys(("N", "NORMAL"), Interpretation.NORMAL),
    NULL: Interpretation.REMOVED,
}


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
    seems_cut_off: bool = False
    interpretation: Interpretation | None = None
    #: Why the text could not be read. The other exams of the message are not held up by it.
    rejection: Rejection | None = None


class _Block(NamedTuple):
    text: str
    #: None for a note, which continues the part before it.
    part: Part | None
    status: str
    is_attached: bool


def gather(segments: list[hl7.Segment], syntax: hl7.Syntax, exam_code: str) -> Content:
    """The text in the order sent. `segments` are OBX and NTE, and `exam_code` is OBR-4's."""
    content = Content(seems_cut_off=_seems_cut_off(segments, syntax))
    content.interpretation = _interpretation(segments, syntax)
    try:
        blocks = _blocks(segments, syntax, exam_code, content)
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
    if content.has_prose and blocks[0].part is None:
        blocks[0] = blocks[0]._replace(part=Part.NOTE)  # Such as the order's questions.
    length, current = 0, Part.BODY
    for block in blocks:
        if block.part and block.part is not current and block.text.strip():
            content.marks.append((length, block.part))
            current = block.part
        length += len(block.text) + 1
    content.text = "\n".join([block.text for block in blocks]).rstrip()
    return content


def joined(notes: Content, shared: Content) -> Content:
    """An exam's own notes, then the report that it shares with another."""
    if not notes.text:
        return shared
    marks = [(len(notes.text) + 2 + offset, part) for offset, part in shared.marks]
    return replace(shared, text=f"{notes.text}\n\n{shared.text}".rstrip(), marks=marks)


def _interpretation(segments: list[hl7.Segment], syntax: hl7.Syntax) -> Interpretation | None:
    """The gravest flag on any line that stands."""
    flagged = [one for one in segments if len(one) > 8 and one[8]]
    if not flagged:
        return None
    sent = set()
    for line in flagged:
        status = hl7.field(line, 11).upper()
        # Text that a raw "|" has spilled into OBX-6 and beyond is no flag.
        is_aligned = not line[6] or status in OBSERVATION_STATUSES
        if line[0] == "OBX" and is_aligned and status != "D":
            for repetition in line[8].split(syntax.repetition, _MOST_FLAGS):
                code = repetition.partition(syntax.component)[0]
                sent.add(_INTERPRETATIONS.get(code.strip().upper()))
    return next((flag for flag in Interpretation if flag in sent), None)


def _seems_cut_off(segments: list[hl7.Segment], syntax: hl7.Syntax) -> bool:
    observations = [segment for segment in segments[-2:] if segment[0] == "OBX"]
    if not observations or observations[-1] is not segments[-1]:
        return False
    first, last = observations[0], observations[-1]
    value = hl7.field(last, 5)
    ends_in_escape = syntax.escape in value[-4:] and value.count(syntax.escape) % 2 == 1
    ends_in_value = len(last) <= 6 and (bool(hl7.field(first, 11)) or ends_in_escape)
    return ends_in_value or (len(value) in _FIELD_WIDTHS and value[-1].isalnum() and " " in value)


def _blocks(
    segments: list[hl7.Segment], syntax: hl7.Syntax, exam_code: str, content: Content
) -> list[_Block]:
    """The text of each run of like segments. What else they hold is noted in `content`."""
    blocks: list[_Block] = []
    length = 0
    lines = [
        _OBX_LINE(s) if len(s) > 11 and s[5] and not s[6] and s[0] == "OBX" else _line(s, syntax)
        for s in segments
    ]
    runs = [(like, [line[3] for line in run]) for like, run in groupby(lines, itemgetter(0, 1, 2))]
    is_form = len({code for (kind, code, _), _ in runs if kind not in ("NTE", "ED")}) > 1
    for (value_type, code, status), values in runs:
        value_type = value_type.strip().upper()
        identifier = identifiers.read(code, syntax, exam_code)
        if value_type == "NTE":
            found = [
                _Block(text, None, "", is_attached)
                for text, is_attached in _texts(values, False, syntax, content)
            ]
        else:
            status = (status if len(status) == 1 else syntax.components(status)[0]).upper()
            content.statuses.add(status)
            texts = _observed(values, value_type, identifier, is_form, syntax, content)
            found = [
                _Block(text, identifier.part or Part.BODY, status, is_attached)
                for text, is_attached in texts
            ]
        blocks += found
        length += sum([len(block.text) + 1 for block in found])
        if length > limits.TEXT_CHARACTERS:
            raise limits.too_large("characters of text", limits.TEXT_CHARACTERS)
    return blocks


def _observed(
    values: list[str],
    value_type: str,
    identifier: Identifier,
    is_form: bool,
    syntax: hl7.Syntax,
    content: Content,
) -> list[tuple[str, bool]]:
    """The texts of a run of OBX segments, answers with their questions, and which are attached.

    `is_form` says that the exam's OBX segments have several identifiers.
    """
    if identifier.is_ours:
        return []
    if value_type in _RESULT_TYPES and not identifier.is_detail:
        content.has_results = True
        words = _result_words(values, value_type, identifier, syntax)
        content.has_prose |= bool(words) and identifier.part in identifiers.OF_THE_REPORT
        return [(_answer(identifier.question, words), False)] if words else []
    if value_type in _NOT_TEXT_TYPES and value_type != "ED":
        return []
    if all(_is_detail(value, identifier) for value in values):
        return []
    texts = []
    for text, is_attached in _texts(values, value_type == "ED", syntax, content):
        is_short = text.count(" ") < _MOST_ANSWER_WORDS and "\n" not in text
        if value_type == "ST" and is_short and not identifier.part:
            content.has_results |= _QUANTITY.match(text) is not None
        elif identifier.part not in (Part.NOTE, Part.SIGNATURE):
            content.has_prose |= bool(text.strip())
        is_answer = identifier.names_anatomy or text.count("\n") < _MOST_ANSWER_LINES
        if identifier.question and (is_short or (is_form and is_answer)) and not is_attached:
            text = text if headings.main_parts(text) else _answer(identifier.question, text)
        texts.append((text, is_attached))
    return texts


def _is_detail(value: str, identifier: Identifier) -> bool:
    """Whether a value is a study's UID or a dose."""
    if len(value) > 100:
        return False
    return bool(_UID.fullmatch(value) or (identifier.is_detail and _QUANTITY.fullmatch(value)))


def _answer(question: str, text: str) -> str:
    if not (question and text.strip()) or text.lower().lstrip().startswith(question.lower()):
        return text
    return f"{question}:\n{text}" if "\n" in text.strip() else f"{question}: {text.strip()}"


def _line(segment: hl7.Segment, syntax: hl7.Syntax) -> tuple[str, str, str, str]:
    """A segment's value type, identifier, status and value."""
    if segment[0] == "NTE":
        return "NTE", "", "", _note(segment, syntax)
    if len(segment) < 12:
        segment = segment + [""] * (12 - len(segment))
    if segment[6] or not segment[5]:
        segment = _realigned(segment, syntax)
    value_type, code, status, value = _OBX_LINE(segment)
    if value_type in ("NM", "SN", "ST") and value and (units := syntax.first(segment, 6)):
        value = f"{value} {syntax.escaped(units)}"
    return value_type, code, status, value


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


def _result_words(
    values: list[str], value_type: str, identifier: Identifier, syntax: hl7.Syntax
) -> str:
    """A coded or numeric value as a reader would say it, or "" if nothing gives it a meaning."""
    lines = []
    for value in values:
        code = value.partition(syntax.component)[0]
        if value_type not in _CODED_TYPES:
            lines.append(value.replace(syntax.component, "") if identifier.question else "")
        elif code.count(" ") > (0 if identifier.part else 2):
            lines.append(value)  # Prose that is only typed as a code.
        elif identifier.part or identifier.question or (not code and value.count(" ") > 2):
            for repetition in value.split(syntax.repetition, limits.SENTENCES):
                components = repetition.split(syntax.component, 9)
                lines.append(hl7.field(components, 1) or hl7.field(components, 8) or components[0])
    return syntax.text((", " if identifier.question else "\n").join(filter(None, lines)))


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
    """Of an attached rendition of the report, keeps only what it adds, such as a letterhead."""
    if not any(block.is_attached for block in blocks):
        return blocks
    report = " ".join(" ".join(x.text for x in blocks if x.part and not x.is_attached).split())
    kept = []
    for block in blocks:
        words = " ".join(block.text.split()) if block.is_attached else ""
        if report and report in words and 2 * len(report) > len(words):
            before, _, after = words.partition(report)
            kept += [block._replace(text=text.strip()) for text in (before, after) if text]
        else:
            kept.append(block)
            report = report or words
    return kept


def _deleted_last(blocks: list[_Block]) -> list[_Block]:
    """Withdrawn lines stay in the text, but say so, and no longer interrupt the rest."""
    deleted = "\n".join(block.text for block in blocks if block.status == "D")
    lines = filter(str.strip, deleted.split("\n"))
    labelled = "\n".join(_DELETED + line.removeprefix(_DELETED) for line in lines)
    standing = [block for block in blocks if block.status != "D"]
    return [*standing, _Block(labelled, Part.DELETED, "D", False)]
