"""A version as JSON, for the merge's topics and caches. It holds patient data."""

from collections.abc import Callable
from typing import Any

import orjson

from radsect.context import Clinician, Context, Identifier, Interpretation
from radsect.errors import SetupError
from radsect.exam import Exam
from radsect.hl7 import writer
from radsect.model import results
from radsect.report import (
    Change,
    Coding,
    Envelope,
    ModelIdentity,
    Outcome,
    Part,
    Reading,
    Report,
    Result,
    Review,
)
from radsect.sentence import Flag, Passage, Role, Sentence

FORMAT = 1

_ROLES = {role.value: role for role in Role}
#: Only the reader of a message needs these.
_NOT_STORED = ("sign", "attachment", "envelope", "exam", "context")
#: What makes each field of a context from its JSON.
_CONTEXT: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(Context._fields, str),
    **dict.fromkeys(("technologist", "ordering_provider"), Clinician._make),
    **dict.fromkeys(("visit", "placer", "filler"), Identifier._make),
    **dict.fromkeys(("study_uids", "confidentiality"), tuple),
    "radiologists": lambda stored: tuple(map(Clinician._make, stored)),
    "interpretation": Interpretation,
}


def encode(version: Result, with_envelope: bool = False) -> bytes:
    """The envelope names the patient, so it is kept only for those who write HL7."""
    report, reading = version.report, version.reading
    assert report is not None
    fields = {
        name: value for name, value in report._asdict().items() if value and name not in _NOT_STORED
    }
    record = {
        "format": FORMAT,
        "is_published": version.published,
        "model": version.model,
        "report": fields | {"id": report.id, "text": report.text},
        "exams": [report.exam.name, reading.exam.name],
        "envelope": with_envelope and report.envelope and report.envelope.standardised()[1:],
        "context": {name: value for name, value in report.context._asdict().items() if value},
        "statements": reading.statements,
        "passages": reading.passages,
        "review": reading.review,
    }
    return orjson.dumps(record, default=tuple)


def decode(data: bytes) -> Result:
    """It raises a ValueError, LookupError or TypeError on anything that `encode` did not write."""
    record: dict[str, Any] = orjson.loads(data)
    if record["format"] > FORMAT:
        raise SetupError(f"a version has format {record['format']}; upgrade radsect")
    fields = record["report"]
    coded, exam = map(Exam.named, record["exams"])
    fields |= {
        "exam": coded,
        "marks": tuple((offset, Part(part)) for offset, part in fields.get("marks", ())),
        "codes": tuple(Coding(*coding) for coding in fields.get("codes", ())),
        "change": Change(fields.get("change", "")),
        "review": tuple(map(Review, fields.get("review", ()))),
        "envelope": Envelope(writer.STANDARD, *record["envelope"]) if record["envelope"] else None,
        "context": Context(**{name: _CONTEXT[name](x) for name, x in record["context"].items()}),
    }
    reading = Reading(
        exam,
        tuple([_sentence(*stored) for stored in record["statements"]]),
        tuple([Passage(start, end, _ROLES[role]) for start, end, role in record["passages"]]),
        tuple(map(Review, record["review"])),
    )
    model = ModelIdentity(**record["model"]) if record["model"] else None
    version = results.compose(Report(**fields), reading, model)
    return version if record["is_published"] else version._replace(outcome=Outcome.SKIPPED)


def _sentence(
    text: str,
    start: int,
    end: int,
    sections: list[str],
    confidence: float,
    flags: list[str],
    heading: str,
    role: str,
    marker: str,
    in_conclusion: bool,
    rank: int,
    assertions: list[float],
) -> Sentence:
    return Sentence(
        text,
        start,
        end,
        tuple(sections),
        confidence,
        tuple(map(Flag, flags)),
        heading,
        _ROLES[role],
        marker,
        in_conclusion,
        rank,
        tuple(assertions),
    )
