"""Merges with a report that survives only as a FHIR resource, because topics expire.

Both resources are taken apart into their messages, and those go through the one merge. So it makes
no difference how often a record is merged.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from radsect.current import contexts, identity, listing, merge, versions
from radsect.current.copies import Copy
from radsect.current.listing import Entry
from radsect.current.standing import Effect
from radsect.current.versions import instant, report_of
from radsect.report import WITHDRAWN, Change, Report, Result, Review
from radsect.sentence import Flag, Role, Sentence

#: Gives each report's result. A resource does not hold all that the merge needs of a reading.
Read = Callable[[Sequence[Report]], list[Result]]

#: The review reasons that reading the text again would not give.
_OF_THE_MESSAGES = {
    Review.PATIENT_CHANGED,
    Review.CUT_OFF,
    Review.SEVERAL_REPORTS,
    Review.ATTACHMENT_LEFT_OUT,
    Review.UNKNOWN_EXAM,
    Review.UNREADABLE_TIME,
}
_LEFT_NO_TRACE = (Effect.NOTHING, Effect.WITHDREW_ADDENDUM)


class _Message(NamedTuple):
    copy: Copy
    entry: Entry
    #: Whether it is a replaced report, whose text is gone, with its successor's text in its place.
    is_stand_in: bool = False


def is_another_exam(stored: Copy, incoming: Copy) -> bool:
    """An id comes from the patient and the order numbers, which two exams can share."""
    is_same = identity.same_exam(incoming.report, stored.report, is_whole=False)
    return not is_same and stored.digests.isdisjoint(incoming.digests)


def merged(stored: Copy, incoming: Copy, read: Read) -> Copy:
    """The report that the messages of both make. It has `incoming`'s result if that says it all.

    It raises a ValueError if a text cannot be read.
    """
    if incoming.has_seen(stored):
        return incoming
    # A copy from release 0.1.0 has no passages and no embolism status, so it is read again.
    if incoming.digests < stored.digests and stored.result.passages:
        return _with_context(stored, incoming.report)
    messages = list(_with_stand_ins(_messages(stored, incoming)))
    spoke_over = any(entry.is_outdated for entry in (*stored.entries, *incoming.entries))
    taken = list(_versions(messages, read, spoke_over))
    reasons = _OF_THE_MESSAGES & {*stored.result.review, *incoming.result.review}
    current = merge.in_this_order(versions.by_time(taken), incoming.report.id, reasons)
    if incoming.report.status in WITHDRAWN and not report_of(current.result).text:
        return incoming  # There was only an addendum under this id, and nothing of it stands.

    # A message keeps its digest, although only some of its text may be left.
    digests = {id(version): one.entry.digest for version, one in zip(taken, messages, strict=True)}
    entries = [
        entry._replace(digest=digests[id(step.version)])
        for step, entry in zip(current.history, listing.of(current), strict=True)
    ]
    listed = set(digests.values())
    entries += [one.entry for one in _distinct(stored, incoming) if one.entry.digest not in listed]
    both = Copy(current.result, entries)
    return both._replace(result=incoming.result) if _gist(both) == _gist(incoming) else both


def _with_context(stored: Copy, repeat: Report) -> Copy:
    """A message may come again only to be flagged. The stored copy knows more radiologists."""
    newer = repeat._replace(context=repeat.context._replace(radiologists=()))
    report = contexts.updated(stored.report, newer)
    if repeat.patient_id != report.patient_id or contexts.are_alike(stored.report, report):
        return stored
    return stored._replace(result=stored.result._replace(report=report))


def _messages(stored: Copy, incoming: Copy) -> list[_Message]:
    return [one for one in _distinct(stored, incoming) if one.entry.effect not in _LEFT_NO_TRACE]


def _distinct(stored: Copy, incoming: Copy) -> list[_Message]:
    """Each message once. A repeat keeps its first time."""
    found = {entry.digest: _Message(stored, entry) for entry in _in_time(stored.entries)}
    for entry in _in_time(incoming.entries):
        later = _Message(incoming, entry)
        earlier = found.get(entry.digest, later)
        chosen = _of_two_copies(earlier, later)
        time = min(earlier.entry.time, entry.time, key=instant)
        found[entry.digest] = chosen._replace(entry=chosen.entry._replace(time=time))
    return list(found.values())


def _in_time(entries: Sequence[Entry]) -> Iterator[Entry]:
    """With times that agree with their order, which the repeated hour can upset."""
    latest = ""
    for entry in entries:
        latest = max(entry.time, latest, key=instant)
        yield entry._replace(time=latest) if entry.time else entry


def _of_two_copies(earlier: _Message, later: _Message) -> _Message:
    """The one that still has the text, unless the other knows that this was withdrawn."""
    for one, other in ((later, earlier), (earlier, later)):
        knows_more = one.copy.withdrawn_addenda - other.copy.withdrawn_addenda
        was_replaced = one.entry.effect is Effect.REPLACED and not one.entry.has_text
        if knows_more and not was_replaced:
            return one
    if earlier.entry.effect is Effect.WITHDREW_ADDENDUM:
        return earlier
    return max(later, earlier, key=lambda one: (one.entry.has_text, one.copy.has_all(one.entry)))


def _with_stand_ins(messages: list[_Message]) -> Iterator[_Message]:
    """What was added to a report needs that report beneath it, even if it was replaced."""
    reports = [one for one in messages if _is_report(one.entry) and one.entry.has_text]
    last = max(reversed(reports), key=lambda one: instant(one.entry.time), default=None)
    for message in messages:
        entry = message.entry
        is_gone = _is_report(entry) and not entry.has_text
        if last and is_gone and instant(entry.time) <= instant(last.entry.time):
            entry = entry._replace(start=last.entry.start, end=last.entry.end)
            yield _Message(last.copy, entry, is_stand_in=True)
        else:
            yield message


def _versions(messages: list[_Message], read: Read, spoke_over: bool) -> Iterator[Result]:
    reread = read([one.copy.message(one.entry) for one in messages])
    for message, result in zip(messages, reread, strict=True):
        version = _as_published(message, result)
        yield _as_stand_in(version, spoke_over) if message.is_stand_in else version


def _as_stand_in(version: Result, spoke_over: bool) -> Result:
    """A successor that spoke over an addendum said something new about an embolus."""
    statements = [
        one._replace(assertions=()) if spoke_over else one
        for one in version.reading.statements
        if one.role is not Role.ADDENDUM
    ]
    return version._replace(reading=version.reading._replace(statements=tuple(statements)))


def _is_report(entry: Entry) -> bool:
    return entry.effect is Effect.REPLACED and entry.change is Change.NONE


def _as_published(message: _Message, reread: Result) -> Result:
    """No sentence that was published may be lost, or lose its mark of being unsigned."""
    if not reread.published:
        raise ValueError("the resource's text is past a limit")
    published = message.copy.sentences(message.entry)
    statements = list(reread.reading.statements)
    statements += [_restored(one) for one in published if not _overlaps(one, statements)]
    statements.sort(key=lambda one: one.start)
    if message.entry.effect is Effect.REPLACED:
        unsigned = [one for one in published if Flag.UNSIGNED in one.flags]
        statements = [
            one._replace(flags=(*one.flags, Flag.UNSIGNED)) if _overlaps(one, unsigned) else one
            for one in statements
        ]
    review = tuple(one for one in reread.reading.review if one in message.copy.result.review)
    reading = reread.reading._replace(statements=tuple(statements), review=review)
    # The marks came from the roles. No heading stood there, so they may not replace a part.
    return reread._replace(report=report_of(reread)._replace(marks=()), reading=reading)


def _overlaps(sentence: Sentence, others: Sequence[Sentence]) -> bool:
    return any(other.start < sentence.end and sentence.start < other.end for other in others)


def _restored(published: Sentence) -> Sentence:
    """As it was before `results.compose` flagged it."""
    role = Role.ADDENDUM if Flag.ADDENDUM in published.flags else Role.FINDINGS
    flags = tuple(flag for flag in published.flags if flag not in (Flag.ADDENDUM, Flag.UNSIGNED))
    return published._replace(role=role, flags=flags)


def _gist(copy: Copy) -> tuple[object, ...]:
    report, outdated = copy.report, {one.digest for one in copy.entries if one.is_outdated}
    return report.patient_id, report.status, report.text, outdated
