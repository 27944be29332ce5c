"""What one more message changes. A family is all the messages that share a family key."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from radsect import limits
from radsect.current import contexts, listing, merge, versions
from radsect.current.versions import report_of
from radsect.report import ALERTING, Embolism, Result, Review


class Changed(StrEnum):
    """A hint for consumers, so that reprocessing does not look like live traffic."""

    NEW = "new"
    TEXT = "text"
    STATUS = "status"
    MODEL = "model"


class Update(NamedTuple):
    result: Result
    changed: Changed
    #: Whether it goes to the pulmonary arteries topic too.
    concerns_arteries: bool
    #: Whether it only fills in history that consumers have had already. It must alert no one.
    is_history: bool = False
    #: The messages behind it, for a reader that holds others which the merge never saw.
    messages: Sequence[listing.Entry] = ()
    #: The report as it stood, unless it is new.
    before: Result | None = None


class Published(NamedTuple):
    """What the merge cannot work out again about a report that has been written."""

    version_time: str
    #: Once it has, its later versions follow, so that a retraction arrives too.
    went_to_arteries: bool


class Family(NamedTuple):
    #: In their order of arrival.
    versions: Sequence[Result] = ()
    #: By report id.
    published: dict[str, Published] = {}  # noqa: RUF012 (It is never changed in place.)


def version_in(result: Result) -> Result | None:
    """What a message's result gives the merge, if anything."""
    return result if result.published else result.if_known


def take(family: Family, version: Result) -> tuple[Family, list[Update]]:
    """The family with one more message, and each report that this changes.

    It gives the same family back if there is nothing to store, and raises a Rejection if the
    family is past its limit.
    """
    held = with_version(family.versions, version)
    if held is family.versions:
        return family, []
    before = {report_of(one.result).id: one for one in merge.reports(family.versions)}
    after = {report_of(one.result).id: one for one in merge.reports(held)}
    published, updates = dict(family.published), []
    earlier = {name: one.result for name, one in before.items()}
    for result, changed in _changes(dict(earlier), [one.result for one in after.values()]):
        report = report_of(result)
        known = published.get(report.id, Published("", False))
        time = max(known.version_time, report.version_time, key=versions.instant)
        concerns = known.went_to_arteries or _concerns_arteries(result)
        published[report.id] = Published(time, concerns)
        if time != report.version_time:
            result = result._replace(report=report._replace(version_time=time))
        listed = listing.of(after[report.id], before.get(report.id)) if report.id in after else []
        updates.append(
            Update(result, changed, concerns, messages=listed, before=earlier.get(report.id))
        )
    return Family(held, published), updates


def as_history(family: Family, version: Result, updates: list[Update]) -> list[Update]:
    """What `take` gave, for a message that was published by itself before there was a merge.

    If it was published under an id that is not its report's, that id is withdrawn.
    """
    if version.published and report_of(version).id not in family.published:
        updates = [*updates, Update(_withdrawn(version), Changed.STATUS, False)]
    return [
        update._replace(changed=Changed.MODEL, concerns_arteries=False, is_history=True)
        for update in updates
    ]


def _withdrawn(result: Result) -> Result:
    report = report_of(result)._replace(status="entered-in-error")
    return result._replace(report=report, embolism=None, evidence=())


def _concerns_arteries(result: Result) -> bool:
    if Review.REPORT_MISSING in result.review and result.embolism is Embolism.NOT_MENTIONED:
        return False  # A consumer may know the report, and must not take a note for its successor.
    return result.reading.exam.is_chest_ct or result.embolism in ALERTING


def with_version(held: Sequence[Result], version: Result) -> Sequence[Result]:
    """A repeat is not held twice. It keeps its first time, and takes a new model's reading."""
    for number, known in enumerate(held):
        if _is_same_message(known, version):
            kept = versions.with_context_of(_of_two_copies(known, version), version)
            return held if kept is known else [*held[:number], kept, *held[number + 1 :]]
    if len(held) >= limits.VERSIONS:
        raise limits.too_large("different messages under one accession", limits.VERSIONS)
    return [*held, version]


def _is_same_message(known: Result, version: Result) -> bool:
    fields = {(x.id, x.codes, x.patient_authority) for x in map(report_of, (known, version))}
    old, new = report_of(known), report_of(version)
    # A later copy with another context is held too, so that their times can decide between them.
    is_simultaneous = (old.version_time, old.sent) == (new.version_time, new.sent)
    is_copy = is_simultaneous or contexts.are_alike(old, new)
    return len(fields) == 1 and is_copy and versions.repeats(known, version)


def _of_two_copies(known: Result, copy: Result) -> Result:
    old, new = report_of(known), report_of(copy)
    is_earlier = 0 < versions.instant(new.version_time) < versions.instant(old.version_time)
    if is_earlier or (copy.published and not known.published):
        return copy
    if old.text != new.text or (copy.reading, copy.model) == (known.reading, known.model):
        return known
    first_times = new._replace(version_time=old.version_time, issued=old.issued, sent=old.sent)
    return copy._replace(report=first_times)


def _changes(before: dict[str, Result], after: list[Result]) -> Iterator[tuple[Result, Changed]]:
    for result in after:
        earlier = before.pop(report_of(result).id, None)
        if changed := _change(earlier, result) if earlier else Changed.NEW:
            yield result, changed
    # Two reports have turned out to be one. The second's id is withdrawn, and never used again.
    for result in before.values():
        yield _withdrawn(result), Changed.STATUS


def _change(before: Result, after: Result) -> Changed | None:
    old, new = report_of(before), report_of(after)
    if old.text != new.text and versions.words(old.text) != versions.words(new.text):
        return Changed.TEXT
    if (old.status, old.patient_id, old.codes) != (new.status, new.patient_id, new.codes):
        return Changed.STATUS
    if not contexts.are_alike(old, new):
        return Changed.STATUS
    if _shown(before) == _shown(after):
        return None
    return Changed.MODEL if before.model != after.model else Changed.STATUS


def _shown(result: Result) -> tuple[object, ...]:
    sentences = [(one.text, one.sections, one.flags) for one in result.sentences]
    return sentences, result.conclusion, result.review, result.embolism, result.model
