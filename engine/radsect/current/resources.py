"""What a store should hold, given the versions of one report in whatever order they come.

A stored resource is one version, or a whole report followed by messages that only change its
status or add to it. A merged resource lists those versions, so that it can be taken apart again
when another arrives late.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cmp_to_key, reduce
from typing import NamedTuple

import orjson

from radsect.formats import fhir, fhir_reader
from radsect.formats.fhir import Json
from radsect.report import Report, Result, Status
from radsect.sections import OTHER
from radsect.sentence import Sentence

MERGED_EXTENSION = f"{fhir.BASE}/StructureDefinition/merged-version"

_SIGNED = 2
# A report never goes back a stage. The other statuses may follow, or be followed by, any.
_STAGES: dict[Status, int] = {
    "registered": 0,
    "partial": 1,
    "preliminary": 1,
    "final": _SIGNED,
    "amended": _SIGNED,
    "corrected": _SIGNED,
    "appended": _SIGNED,
}
_REVISED = ("amended", "corrected", "appended")
_ABSENCES = ("no-findings", "no-pulmonary-arteries")
_ADDENDUM = "Addendum: "
_GAP = "\n\n"
_TICK = timedelta(microseconds=1)
_FINDINGS_HEADING = re.compile(r"^[ \t*#]*findings[ \t*]*(?::|$)", re.IGNORECASE | re.MULTILINE)
# The model may take a title or a banner above an addendum for a finding.
_MOST_STRAY_SENTENCES = 2


class _Version(NamedTuple):
    """What differs from one version of a report to the next."""

    status: Status
    time: str
    text: str = ""
    sentences: tuple[Sentence, ...] = ()
    conclusion: str = ""
    review: tuple[str, ...] = ()

    @property
    def whole(self) -> bool:
        """Whether it stands in place of what came before. In doubt it does not."""
        if not self.text or _FINDINGS_HEADING.search(self.text):
            return bool(self.text)
        if not self.conclusion.startswith(_ADDENDUM):
            return self.status != "appended"
        findings = [
            sentence
            for sentence in self.sentences
            if sentence.sections != (OTHER,) and not {"addendum", "impression"} & {*sentence.flags}
        ]
        return len(findings) > _MOST_STRAY_SENTENCES


def update(stored: Json | None, incoming: Json, behind: bool = False) -> Json | None:
    """What to store now that `incoming` has come, or None if `stored` should stay.

    Of two versions that nothing else orders, the incoming one is the newer, unless it is known
    to be `behind` the stored one on the topic.
    """
    if stored is None:
        return incoming
    old, new = fhir_reader.result_of(stored), fhir_reader.result_of(incoming)
    known, version = _versions(stored, old), _version(new)
    kept = _surviving(_inserted(reduce(_inserted, known, []), version, behind))
    if kept == [version]:
        return None if old == new or (behind and kept == known) else incoming
    if kept == known:
        return None
    leads = version.text and next((each for each in kept if each.text), None) == version
    merged = _merged(kept, *((new, old) if leads else (old, new)))
    return None if _versions(merged, fhir_reader.result_of(merged)) == known else merged


def _version(result: Result) -> _Version:
    assert result.report
    status, time, text = result.report.status, result.report.version_time, result.report.text
    if not text:
        return _Version(status, time)
    return _Version(status, time, text, result.sentences, result.conclusion, result.review)


def _inserted(known: list[_Version], version: _Version, behind: bool = False) -> list[_Version]:
    for index, other in enumerate(known):
        if (other.status, other.time, other.text) == (version.status, version.time, version.text):
            # The same message again, which a new model may have sectioned differently.
            return known if behind else [*known[:index], version, *known[index + 1 :]]
    later = (index for index, other in enumerate(known) if _precedes(version, other, behind))
    place = next(later, len(known))
    return [*known[:place], version, *known[place:]]


def _precedes(version: _Version, other: _Version, behind: bool) -> bool:
    if order := _compare(version.time, other.time):
        return order < 0
    # Some senders leave OBR-22 as it was when they correct a report.
    if version.whole and other.whole:
        if version.status == "final" and other.status in _REVISED:
            return True
        if version.status in _REVISED and other.status == "final":
            return False
    return behind


def _compare(first: str, second: str) -> int:
    """Negative if the first time is the earlier, and zero if they do not tell."""
    if "T" in first and "T" in second:
        return (datetime.fromisoformat(first) - datetime.fromisoformat(second)) // _TICK
    first, second = first[: len(second)], second[: len(first)]
    return (first > second) - (first < second)


def _surviving(ordered: Sequence[_Version]) -> list[_Version]:
    """The versions that still count. If one of them is whole, it comes first."""
    kept: list[_Version] = []
    for version in ordered:
        report = next((each for each in kept if each.whole), None)
        goes_back = bool(kept) and _goes_back(_status(kept), version.status)
        added_to = report is not None and sum(bool(each.text) for each in kept) > 1
        if report and added_to and version.text == report.text:
            version = _Version(version.status, version.time)  # A resend withdraws no addendum.
        if version.whole and not goes_back:
            kept = [version]
        elif version.whole and not report:
            kept = [version, *kept]
        elif _status([*kept, version]) == version.status:
            # An addendum that quotes an earlier one takes its place, and so does a later status.
            kept = [*(each for each in kept if not _quotes(version, each)), version]
        elif version.text and not version.whole:
            kept.append(version)  # An unsigned addendum may report an embolus, so it is shown.
    return kept


def _quotes(later: _Version, earlier: _Version) -> bool:
    return " ".join(earlier.text.split()) in " ".join(later.text.split())


def _goes_back(current: Status, proposed: Status) -> bool:
    return _STAGES.get(proposed, _SIGNED) < _STAGES.get(current, 0)


def _status(versions: Sequence[_Version]) -> Status:
    status = versions[0].status
    for index, version in enumerate(versions):
        goes_back = any(_goes_back(earlier.status, version.status) for earlier in versions[:index])
        if version.status != "unknown" and not goes_back:
            status = version.status
    return status


def _merged(kept: list[_Version], source: Result, other: Result) -> Json:
    """`source` is the result that the findings came from, and so names the exam and the model."""
    assert source.report and other.report
    text, conclusion = "", ""
    sentences: list[Sentence] = []
    listed, written = [], []
    for version in kept:
        shown = _as_addendum(version) if text and version.text else version
        if version.text:
            written.append(shown)
            text += _GAP if text else ""
            sentences += _shifted(shown.sentences, len(text))
            conclusion = _GAP.join(filter(None, (shown.conclusion, conclusion)))
        listed.append(_listing(shown, len(text)))
        text += version.text
    time = max((each.time for each in kept if each.time), key=cmp_to_key(_compare), default="")
    issued = [each.issued for each in (source.report, other.report) if each.issued]
    report: Report = source.report._replace(
        text=text,
        status=_status(kept),
        version_time=time,
        issued=time if time in issued else source.report.issued,
    )
    review = _review(written) if written else source.review
    result = Result(source.outcome, report, tuple(sentences), conclusion, review, source.model)
    resource: Json = orjson.loads(fhir.diagnostic_report(result))
    resource["extension"] = [*resource.get("extension", []), *listed]
    return resource


def _as_addendum(version: _Version) -> _Version:
    """Marks added text as such, where its own message did not."""
    if version.conclusion.startswith(_ADDENDUM):
        return version
    return version._replace(
        sentences=tuple(s._replace(flags=(*s.flags, "addendum")) for s in version.sentences),
        conclusion=_ADDENDUM + " ".join(version.text.split()),
        review=(*version.review, "addendum"),
    )


def _review(versions: Sequence[_Version]) -> tuple[str, ...]:
    reasons = dict.fromkeys(reason for version in versions for reason in version.review)
    return tuple(
        reason
        for reason in reasons
        if reason not in _ABSENCES or all(reason in version.review for version in versions)
    )


def _shifted(sentences: Sequence[Sentence], by: int) -> tuple[Sentence, ...]:
    return tuple(each._replace(start=each.start + by, end=each.end + by) for each in sentences)


def _listing(version: _Version, start: int) -> Json:
    details: list[Json] = [
        {"url": "status", "valueCode": version.status},
        {"url": "start", "valueInteger": start},
        {"url": "end", "valueInteger": start + len(version.text)},
        *[{"url": "review", "valueCode": reason} for reason in version.review],
    ]
    if version.time:
        details.append({"url": "time", "valueDateTime": version.time})
    if version.conclusion:
        details.append({"url": "conclusion", "valueString": version.conclusion})
    return {"url": MERGED_EXTENSION, "extension": details}


def _versions(resource: Json, result: Result) -> list[_Version]:
    """Undoes `_merged`."""
    assert result.report
    versions = []
    for listing in resource.get("extension", []):
        if listing["url"] == MERGED_EXTENSION:
            (status,), (start,), (end,), time, conclusion, review = (
                fhir_reader.values(listing, name)
                for name in ("status", "start", "end", "time", "conclusion", "review")
            )
            text = result.report.text[start:end]
            own = _shifted([each for each in result.sentences if start <= each.start < end], -start)
            versions.append(
                _Version(status, "".join(time), text, own, "".join(conclusion), tuple(review))
            )
    return versions or [_version(result)]
