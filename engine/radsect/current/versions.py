"""A version is one message's result. This says what it holds, and puts versions in order."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from radsect.current import contexts
from radsect.report import REVISED, SIGNED, WITHDRAWN, Change, Part, Report, Result
from radsect.sentence import Role, Sentence
from radsect.text import headings

_HOUR_SECONDS = 3600
_FEWEST_FINDINGS = 3


def report_of(version: Result) -> Report:
    assert version.report is not None
    return version.report


def said_in(version: Result, *roles: Role) -> list[Sentence]:
    return [one for one in version.reading.statements if one.role in roles]


def words(text: str) -> str:
    """Text without its layout and letter case, for telling what is a repeat."""
    return " ".join(text.lower().split())


def words_of(sentences: Iterable[Sentence]) -> set[str]:
    return {words(one.labelled) for one in sentences}


def has_heading(version: Result, part: Part) -> bool:
    """Whether a heading or OBX-3 names the findings, or the impression."""
    report = report_of(version)
    return part in headings.main_parts(report.text) or any(own is part for _, own in report.marks)


def may_be_whole(version: Result) -> bool:
    """Whether it can stand as a report, where no other does."""
    report = report_of(version)
    findings, impression = said_in(version, Role.FINDINGS), said_in(version, Role.IMPRESSION)
    if report.status in REVISED:
        # A few bare sentences that are sent as a correction are more likely an addendum.
        is_long = len(findings) >= _FEWEST_FINDINGS
        return bool(findings) and bool(impression or is_long or has_heading(version, Part.FINDINGS))
    # Many a short report is only an impression.
    return bool(findings or (impression and report.change is Change.NONE))


def repeats(one: Result, other: Result) -> bool:
    """Whether two versions of one report say the same, whatever their times."""
    return _gist(one) == _gist(other)


def _gist(version: Result) -> tuple[str, ...]:
    report = report_of(version)
    return report.status, report.change, report.patient_id, report.document, words(report.text)


def in_order(versions: Sequence[Result]) -> list[Result]:
    """The oldest first, and without repeats."""
    kept: dict[tuple[str, ...], Result] = {}
    for version in by_time(versions):
        gist = _gist(version)
        kept[gist] = with_context_of(kept[gist], version) if gist in kept else version
    return list(kept.values())


def by_time(versions: Sequence[Result]) -> list[Result]:
    """The oldest first. `versions` are in their order of arrival.

    Times decide, as far as every version has one. Then statuses do, and then arrival.
    """
    if len(versions) < 2:
        return list(versions)
    times = [report_of(version).version_time for version in versions]
    precision = min(map(len, times))
    are_timed = all("T" in time for time in times)

    def place(version: Result) -> tuple[float | str, int, float, float]:
        report = report_of(version)
        if not are_timed:
            day = report.version_time[: min(precision, 10)]
            return day, _stage(report), 0, instant(report.sent)
        moment = instant(report.version_time)
        # In the hour that happens twice, the clock's minutes say nothing until statuses have.
        coarse = moment - moment % _HOUR_SECONDS if report.time_is_ambiguous else moment
        return coarse, _stage(report), moment, instant(report.sent)

    return sorted(versions, key=place)


def with_context_of(version: Result, repeat: Result) -> Result:
    """A sender may send a report again only to flag it, or because the patient has moved."""
    old, new = report_of(version), report_of(repeat)
    report = old if contexts.are_alike(old, new) else contexts.updated(old, new)
    return version if contexts.are_alike(old, report) else version._replace(report=report)


def _stage(report: Report) -> int:
    if report.status in WITHDRAWN:
        return 3
    if report.status in REVISED or report.change is not Change.NONE:
        return 2
    return int(report.status in SIGNED)


def instant(time: str) -> float:
    """A FHIR time in seconds, to compare. A date counts from the start of its day in UTC."""
    if not time:
        return 0.0
    full = time if "T" in time else f"{(time + '-01-01')[:10]}T00:00:00+00:00"
    return datetime.fromisoformat(full).timestamp()
