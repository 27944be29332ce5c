"""`radsect check`: where a message departs from the standard, and what radsect read from it."""

import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import click
import hl7apy
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.core import Message
from hl7apy.exceptions import HL7apyException, InvalidName, ValidationError
from hl7apy.parser import get_message_info, parse_field, parse_segments

from radsect import hl7, terminal
from radsect.commands.settings import CheckSettings
from radsect.errors import Rejection
from radsect.files import inputs
from radsect.formats import as_text
from radsect.oru import reports
from radsect.process.options import command
from radsect.report import Outcome, Result

# hl7apy builds objects for every delimiter, and would take minutes over a large message.
_MOST_CHARACTERS = 50_000
_LONGEST_FIELD = 500
_MOST_FIELDS = 100
_LONGEST_NOTE = 160
_VERSION_IN_DOUBT = "2.5.1"
# Delimiters and free text, which have no data type to check.
_UNTYPED = {("MSH", 1), ("MSH", 2), ("OBX", 5), ("NTE", 3)}
_PLAINER: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\b([A-Z][A-Z0-9]{2})\.\1_(\d+)": r"\1-\2",
    r"\b([A-Z][A-Z0-9]{2})_(\d+)\.\w+_(\d+)": r"\1-\2.\3",
    r"<(?:Field|Segment) (\w+?)(?:_(\d+))?\b.*>: \[None\]": lambda found: (
        "-".join(filter(None, found.groups())) + ": more parts than this version has"
    ),
    r"Invalid children detected for ": "",
    r"Missing required child (\S+)": r"\1 is required, and missing",
    r"Child limit exceeded (\S+)": r"\1 is sent more often than this version allows",
    r"Datatype None is not correct for (\S+) .*": r"\1 has parts, and its type has none",
}


@command(CheckSettings)
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
def check(settings: CheckSettings, paths: tuple[Path, ...]) -> None:
    """Explain where each message in PATHS departs from HL7, and what radsect read from it.

    Exits 1 if radsect rejects any. A departure that it can read past is no failure.
    """
    pipeline = settings.pipeline()
    rejected = False
    for place, content in inputs.read(paths, settings, settings.charset):
        (results,) = pipeline.process([content])
        lines = [place]
        if isinstance(content, bytes):
            charset = reports.facility_of(content, settings).feed.charset
            notes = Counter(departures(content, charset))
            lines.append("  Departures from the standard:" if notes else "  It conforms.")
            for note, count in notes.items():
                note = note if len(note) <= _LONGEST_NOTE else f"{note[:_LONGEST_NOTE]}..."
                lines.append(f"    {note}" + (f" ({count} times)" if count > 1 else ""))
        else:
            lines.append("  It is not an HL7 message, so the standard does not apply.")
        lines += [f"  {line}" for result in results for line in _reading(result)]
        for line in lines:
            click.echo(terminal.printable(line).encode())
        click.echo()
        rejected |= any(result.outcome is Outcome.REJECTED for result in results)
    sys.exit(1 if rejected else 0)


def _reading(result: Result) -> Iterator[str]:
    report = result.report
    if not (report and result.published):
        yield f"radsect read: {result.outcome} ({result.reason}): {result.detail}"
        return
    yield f"radsect read: {result.outcome}"
    facts = {
        "Id": report.id,
        "Facility": report.facility,
        "Patient": report.patient_id,
        "Accession": report.accession,
        "Exam": ", ".join(" ".join(filter(None, code)) for code in report.codes),
        "Status": report.status,
        "Performed": report.effective,
        "Issued": report.issued,
        "Text": f"{len(report.text):,} characters",
        "Review": ", ".join(result.review),
    }
    yield from (f"  {name}: {value or '(none)'}" for name, value in facts.items())
    for title, block in as_text.blocks(result):
        yield from (f"  {title}:", *[f"    {line.expandtabs()}".rstrip() for line in block])


def departures(data: bytes, charset: str) -> Iterator[str]:
    """What radsect had to mend in a message, then what hl7apy finds in the mended segments."""
    try:
        header = hl7.read_header(data)
        try:
            message = hl7.read(data, hl7.charset_of(header, charset))
        except Rejection as rejection:
            message = hl7.read(data, "latin-1")
            yield rejection.detail
    except Rejection as rejection:
        yield f"It cannot be split into segments: {rejection.detail}"
        return
    if b"\n" in data:
        yield "It holds line feeds. Only a carriage return ends a segment; text needs \\.br\\."
    if not data.isascii() and not hl7.field(header.segments[0], 18):
        yield "It holds bytes beyond ASCII, and MSH-18 names no character set."
    yield from _raw_delimiters(message.segments, message.syntax)
    # Z segments may stand anywhere, and hl7apy loses its place at one.
    standard = [_shortened(segment) for segment in message.segments if segment[0][:1] != "Z"]
    sizes = accumulate(len("|".join(segment)) for segment in standard)
    segments = standard[: max(1, sum(size <= _MOST_CHARACTERS for size in sizes))]
    if len(segments) < len(standard):
        yield f"Only its first {len(segments):,} segments were checked."
    try:
        yield from _validated(segments, message.syntax)
    except Exception as error:  # hl7apy raises built-in errors too, on input that it cannot take.
        yield f"hl7apy could go no further: {error or type(error).__name__}"


def _shortened(segment: hl7.Segment) -> hl7.Segment:
    return [value[:_LONGEST_FIELD].replace("\n", " ") for value in segment[:_MOST_FIELDS]]


def _raw_delimiters(segments: list[hl7.Segment], syntax: hl7.Syntax) -> Iterator[str]:
    """hl7apy does not look at the type of OBX-5, so it lets these pass."""
    for segment in segments:
        if segment[0] == "OBX" and hl7.field(segment, 2) in ("TX", "FT", "ST"):
            for delimiter in (syntax.component, syntax.subcomponent):
                if delimiter in hl7.field(segment, 5):
                    yield f"OBX-5 holds an unescaped {delimiter}, which radsect takes as text."


def _validated(segments: list[hl7.Segment], syntax: hl7.Syntax) -> Iterator[str]:
    msh = segments[0] = segments[0] + [""] * (13 - len(segments[0]))
    version = syntax.first(msh, 12)
    if version not in hl7apy.SUPPORTED_LIBRARIES:
        yield f"MSH-12 is {version!r}, which hl7apy does not know. It used {_VERSION_IN_DOUBT}."
        msh[12] = version = _VERSION_IN_DOUBT
    if len(msh[2]) > 4 and version < "2.7":
        yield "MSH-2 has a fifth character, which came with version 2.7."
        msh[2] = msh[2][:4]
    lines = [syntax.field.join(["MSH", *msh[2:]]), *map(syntax.field.join, segments[1:])]
    text = "\r".join(lines)
    delimiters, structure, _ = get_message_info(text)

    yield from _mistyped(segments, syntax, version, delimiters)
    try:
        message = Message(structure or syntax.first(msh, 9), None, version, None, delimiters)
    except InvalidName:
        yield f"Version {version} has no message structure {structure}, so hl7apy stopped there."
        return
    message.children = parse_segments(text, version, delimiters, None, message.reference, True)
    placed = Counter(line[:3] for line in message.to_er7().split("\r"))
    for name in (Counter(segment[0] for segment in segments) - placed).elements():
        yield f"{name} stands where {message.name} has no place for it."
    with tempfile.TemporaryDirectory() as folder:
        # The validator raises the first fault, and tells the rest only to a file.
        report = Path(folder, "report")
        with suppress(ValidationError):
            message.validate(report_file=report)
        yield from map(_in_hl7_terms, report.read_text().splitlines())


def _mistyped(
    segments: list[hl7.Segment], syntax: hl7.Syntax, version: str, delimiters: dict[str, str]
) -> Iterator[str]:
    """Dates and numbers that are none, which hl7apy sees only in strict parsing."""
    for name, *values in segments:
        for number, value in enumerate(values, 1):
            for repetition in () if (name, number) in _UNTYPED else value.split(syntax.repetition):
                try:
                    if repetition.strip('"'):
                        field = f"{name}_{number}"
                        parse_field(repetition, field, version, delimiters, VALIDATION_LEVEL.STRICT)
                except ValueError as error:
                    yield f"Error: {name}-{number}: {error}"
                except HL7apyException:
                    pass  # A fault of structure, which the validator words better.


def _in_hl7_terms(note: str) -> str:
    for pattern, plainer in _PLAINER.items():
        note = re.sub(pattern, plainer, note)
    return note
