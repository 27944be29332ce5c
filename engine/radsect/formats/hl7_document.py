"""What `radsect forward` sends: a structured report that is a document of its own.

It has its own number and exam code, and names the original only as its parent. So no receiver can
file it in the place of the signed report. docs/forward.md shows one.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from radsect import hl7
from radsect.formats import as_hl7
from radsect.formats.as_hl7 import NOTICE, Block
from radsect.hl7 import field, times, writer
from radsect.oru import own
from radsect.oru.identifiers import OWN_SYSTEM
from radsect.report import (
    OBR_CONTACT,
    ORC_CONTACT,
    REVISED,
    SIGNED,
    WITHDRAWN,
    Envelope,
    Report,
    Result,
)

_APPLICATION = "RADSECT"
_TEXT = f"text^Original report^{OWN_SYSTEM}"
# OBR-25 and OBX-11. R is "not verified".
_UNVERIFIED, _CORRECTED, _WITHDRAWN = ("R", "R"), ("C", "C"), ("X", "W")
_LETTERS = {"final": ("F", "F"), "preliminary": ("P", "P"), **dict.fromkeys(REVISED, _CORRECTED)}


class Addressing(NamedTuple):
    #: What caused the message. The same cause and content give the same MSH-10.
    cause: str
    time: datetime
    #: MSH-5 and MSH-6. Where they are empty, the message goes back to the original's sender.
    application: str = ""
    facility: str = ""


class Document(NamedTuple):
    number: str
    message: bytes


def report(result: Result, earlier: Report | None, addressing: Addressing) -> Document:
    """The report as it stands. `earlier` is what the receiver has of it."""
    assert result.report
    letters = _LETTERS.get(result.report.status, _UNVERIFIED)
    # A receiver that holds a final result takes only a correction of it.
    if result.report.status == "final" and earlier and earlier.status in (*SIGNED, *WITHDRAWN):
        letters = _CORRECTED
    return _document(result.report, _blocks(result, result.report), letters, addressing)


def withdrawal(report: Report, has_moved: bool, addressing: Addressing) -> Document:
    """Takes a document back. It holds no findings, which may be another patient's."""
    reason = "moved to another patient identifier" if has_moved else "been withdrawn"
    notice = f"WITHDRAWN. Disregard this structured report: {_original(report)} has {reason}."
    withdrawn = report._replace(status="entered-in-error")
    return _document(withdrawn, [Block(NOTICE, "", [notice])], _WITHDRAWN, addressing)


def _original(report: Report) -> str:
    return f"report {report.accession}" if report.accession else "its original"


def _blocks(result: Result, report: Report) -> Iterator[Block]:
    notice = f"This is a structured copy of {_original(report)}, and does not replace it."
    yield Block(NOTICE, "", [notice, f"Status of the original: {report.status}."])
    for block in as_hl7.blocks(result, report):
        # Whatever becomes of the rest, radsect never reads these lines as a report.
        yield block if block.identifier.endswith(OWN_SYSTEM) else block._replace(identifier=_TEXT)


def _document(
    report: Report, blocks: Iterable[Block], letters: tuple[str, str], addressing: Addressing
) -> Document:
    assert report.envelope
    original = report.envelope.standardised()
    order_letter, line_letter = letters
    number = own.document_number(report)
    shared = {3: f"{number}^{_APPLICATION}"}
    parent = _parent(original, report)
    confidentiality = "~".join(map(writer.text, report.context.confidentiality))
    # The radiologist's field is not copied, because they have signed none of this.
    orc = _segment(original.orc, ORC_CONTACT, "ORC", shared | {1: "RE", 8: parent})
    obr = _segment(original.obr, (*OBR_CONTACT, 24), "OBR", shared | {1: "1", 29: parent})
    exam = next((one.display or one.code for one in report.codes), "imaging")
    obr[4] = f"structured^{writer.text(f'Structured report (AI): {exam}')}^{OWN_SYSTEM}"
    obr[7], obr[22] = times.to_hl7(report.effective), times.to_hl7(report.version_time)
    obr[25], orc[28] = order_letter, confidentiality
    lines = [block._replace(status=line_letter) for block in blocks]
    body = as_hl7.body(original._replace(orc=orc, obr=obr), lines, report.interpretation)
    return Document(number, _header(original.msh, report, body, addressing) + body)


def _segment(
    original: hl7.Segment, copied: tuple[int, ...], name: str, values: dict[int, str]
) -> hl7.Segment:
    return writer.filled([name], {31: ""} | {n: field(original, n) for n in copied} | values)


def _parent(original: Envelope, report: Report) -> str:
    """The original's placer and filler numbers, each with its components as subcomponents."""
    placer, filler = (field(original.obr, n) or field(original.orc, n) for n in (2, 3))
    numbers = (placer, filler or writer.text(report.accession))
    nested = [one.partition("~")[0].replace("&", "\\T\\").replace("^", "&") for one in numbers]
    return "^".join(nested).rstrip("^")


def _header(original: hl7.Segment, report: Report, body: bytes, addressing: Addressing) -> bytes:
    # A time without a zone is read in MSH-7's, so that must be the hospital's.
    local = next((one for one in (report.version_time, report.effective) if "T" in one), "")
    time = addressing.time.astimezone(datetime.fromisoformat(local).tzinfo if local else UTC)
    values = {
        3: _APPLICATION,
        5: addressing.application or field(original, 3),
        6: addressing.facility or field(original, 4),
        7: times.to_hl7(time.isoformat(timespec="seconds")),
        10: hashlib.sha256(addressing.cause.encode() + body).hexdigest()[:20],
    }
    msh = as_hl7.header(_segment(original, (4, 11, 12), "MSH", values))
    return writer.write([msh]).encode()
