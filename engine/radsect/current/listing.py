"""Lists the messages behind a merged report, so that its resource can be taken apart again.

The list holds none of a report's words or identifiers, so a Kafka header may carry it.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, cast, get_args

from radsect.current import blocks, versions
from radsect.current.merge import Current, Step
from radsect.current.standing import Effect
from radsect.current.versions import report_of
from radsect.report import Change, Report, Status

#: Such a message has no block of its own, although the report may hold its text.
_QUOTED = (Effect.REPLACED_PART, Effect.WITHDREW)


class Entry(NamedTuple):
    """One message."""

    #: The same for a message and its repeats.
    digest: str
    status: Status
    change: Change
    effect: Effect
    #: Where its text stands in the report's. They are equal if none of it does.
    start: int
    end: int
    time: str
    #: A hash of its document's number, if that document has a parent.
    document: str = ""
    #: Whether it is an addendum that a later report has spoken over.
    is_outdated: bool = False

    @property
    def has_text(self) -> bool:
        return self.start < self.end


def digest(report: Report) -> str:
    return _hash(report.patient_id, report.status, versions.words(report.text) or report.document)


def of(current: Current, before: Current | None = None) -> list[Entry]:
    """Its messages, the oldest first. Empty where one message is simply the report.

    A message that it had `before`, and that has turned out to be another report's, is listed too.
    """
    moved = _moved(current, before) if before else []
    report = report_of(current.result)
    if current.blocks is None:
        return [whole(report), *moved] if moved else []
    placed = {id(one.block.version): one for one in blocks.placed(current.blocks)}
    own = [_entry(step, report.text, placed.get(id(step.version))) for step in current.history]
    return own + moved


def whole(report: Report) -> Entry:
    """For a report that is one message."""
    effect = Effect.REPLACED if report.text else Effect.SET_STATUS
    end = len(report.text)
    return Entry(digest(report), report.status, Change.NONE, effect, 0, end, report.version_time)


def _moved(current: Current, before: Current) -> list[Entry]:
    own = {digest(report_of(step.version)) for step in current.history}
    earlier = [_entry(Step(step.version, Effect.NOTHING), "", None) for step in before.history]
    return [entry for entry in earlier if entry.digest not in own]


def _entry(step: Step, text: str, placed: blocks.Placed | None) -> Entry:
    sent = report_of(step.version)
    start = end = 0
    if placed:
        start, end = placed.start, placed.end
    elif step.effect in _QUOTED and sent.text in text:
        start = text.index(sent.text)
        end = start + len(sent.text)
    return Entry(
        digest(sent),
        sent.status,
        sent.change,
        step.effect,
        start,
        end,
        sent.version_time,
        document=_hashed_document(sent),
        is_outdated=placed is not None and placed.block.is_outdated,
    )


def _hashed_document(report: Report) -> str:
    if not report.parent_document:
        return ""
    # A message that was restored from an entry has the hash already, and is its own parent.
    return report.document if report.document == report.parent_document else _hash(report.document)


def _hash(*parts: str) -> str:
    return hashlib.sha256("\x1f".join(parts).encode("utf-8", "surrogatepass")).hexdigest()[:16]


def encode(entries: Sequence[Entry]) -> str:
    """Commas part an entry's fields, and spaces the entries."""
    return " ".join(",".join(map(str, (*one[:-1], int(one.is_outdated)))) for one in entries)


def decode(text: str) -> list[Entry]:
    """It raises a ValueError on anything that `encode` did not write."""
    return [_decoded(one) for one in text.split()]


def _decoded(text: str) -> Entry:
    known_by, status, change, effect, start, end, time, document, outdated = text.split(",")
    if status not in get_args(Status):
        raise ValueError("not a status")
    versions.instant(time)  # It raises if this is no time.
    return Entry(
        known_by,
        cast(Status, status),
        Change(change),
        Effect(effect),
        int(start),
        int(end),
        time,
        document,
        is_outdated=outdated == "1",
    )
