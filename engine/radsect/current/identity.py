"""Which messages are one report. It rests on coded fields alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from radsect.current.versions import instant, may_be_whole, report_of
from radsect.exam import Modality
from radsect.oru.reports import report_id
from radsect.report import Change, Report, Result
from radsect.sections import BODY


class Group(NamedTuple):
    """One report's versions, in their order of arrival."""

    id: str
    versions: list[Result]
    #: Where its first published message stands among the family's.
    first: int
    #: Whether its first version matched several reports, and so joined none.
    is_ambiguous: bool


def family_key(report: Report) -> str:
    """A hash that all the messages which could be one report have in common."""
    if _has_accession(report):
        return report_id("accession", report.accession)
    if report.patient_id:
        return report_id("patient", report.patient_id)
    return report.id


def _has_accession(report: Report) -> bool:
    # An MDM with no accession shows its document's number as one, which each version has anew.
    return bool(report.accession) and report.accession != report.document


def groups(family: Sequence[Result]) -> list[Group]:
    """The reports among versions that share a family key, in order of first appearance."""
    if len(family) == 1:
        return [Group(report_of(one).id, [one], 0, False) for one in family if one.published]
    reports = [report_of(version) for version in family]
    is_whole = [may_be_whole(version) and version.published for version in family]
    found: list[list[int]] = []
    # A sender may give every patient one accession, so only the groups with a tie are compared.
    tied: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
    members: list[list[Report]] = []
    ambiguous = set()
    # Whole reports first, and by their own times, so that the order of arrival does not matter.
    places = [(not is_whole[n], instant(one.version_time), n) for n, one in enumerate(reports)]
    for *_, number in sorted(places):
        report = reports[number]
        ties = [(report.patient_id,), (report.facility, report.effective or report.id)]
        known = {n: members[n] for n in sorted(tied[ties[0]] | tied[ties[1]])}
        matches = _matches(report, is_whole[number], known)
        if not (len(matches) == 1 or (matches and report.change is Change.CANCELS_ORDER)):
            ambiguous |= {number} if matches else set()
            matches = [len(found)]
            found.append([])
            members.append([])
        for match in matches:
            found[match].append(number)
            members[match].append(report)
        for tie in ties:
            tied[tie].update(matches)
    ids, listed = _ids(family), []
    for group in found:
        if published := [number for number in group if family[number].published]:
            first = min(published)
            versions = [family[number] for number in sorted(group)]
            listed.append(Group(ids[first], versions, first, group[0] in ambiguous))
    return sorted(listed, key=lambda group: group.first)


def _ids(family: Sequence[Result]) -> dict[int, str]:
    """The id of a report that begins with each message: its own, unless an earlier one had that.

    An id so stays with the message that brought it, and never passes to another report.
    """
    ids = {}
    earlier: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for number, version in enumerate(family):
        if version.published:
            own = report_of(version)
            alike = earlier[own.id]
            ids[number] = second_id(own, alike[_marks(own)]) if alike else own.id
            alike[_marks(own)] += 1
    return ids


def second_id(report: Report, alike: int = 0) -> str:
    """For a report whose own id is taken. `alike` counts the earlier ones with its marks."""
    return report_id(report.id, *_marks(report), str(alike))


def _marks(report: Report) -> tuple[str, ...]:
    return report.patient_authority, *[one.code or one.display for one in report.codes[:1]]


def _matches(report: Report, is_whole: bool, known: dict[int, list[Report]]) -> list[int]:
    """The known reports that a message could belong to."""
    for number, group in known.items() if report.document or report.parent_document else ():
        if any(_are_linked(report, other) for other in group):
            return [number]
    has_siblings = is_whole and report.position != 0
    matches = [
        number
        for number, group in known.items()
        if any(_are_one(report, other, is_whole) for other in group)
        and not (has_siblings and any(_were_sent_together(report, other) for other in group))
    ]
    if len(matches) < 2:
        return matches
    with_code = [n for n in matches if any(_share_code(report, other) for other in known[n])]
    with_id = [n for n in with_code or matches if any(report.id == other.id for other in known[n])]
    return with_id if len(with_id) == 1 else with_code or matches


def _are_linked(one: Report, other: Report) -> bool:
    """Whether TXA-13 names one as the other's parent, or they have a parent in common."""
    documents = {one.document, one.parent_document} & {other.document, other.parent_document}
    return bool(documents - {""}) and _same_patient(one, other)


def _are_one(later: Report, earlier: Report, is_whole: bool) -> bool:
    if not _has_accession(later):
        placer = later.placer_order and later.placer_order == earlier.placer_order
        if later.id != earlier.id and not placer:
            return False
    if not same_exam(later, earlier, is_whole):
        return False
    if later.patient_id == earlier.patient_id:
        return _same_patient(later, earlier)
    # A temporary record number gave way to the real one, or the report was in the wrong chart.
    is_same_study = bool(later.effective) and later.effective == earlier.effective
    return is_whole and is_same_study and later.facility == earlier.facility


def _same_patient(one: Report, other: Report) -> bool:
    authorities = {one.patient_authority, other.patient_authority} - {""}
    # One facility's system may change with its settings. Two facilities' mean two patients.
    systems = {one.patient_system, other.patient_system} - {""}
    are_apart = len(authorities) > 1 or (len(systems) > 1 and one.facility != other.facility)
    return one.patient_id == other.patient_id and not are_apart


def same_exam(later: Report, earlier: Report, is_whole: bool) -> bool:
    if _share_code(later, earlier) or not (later.codes and earlier.codes):
        return True
    modalities = {later.exam.modality, earlier.exam.modality} - {Modality.UNKNOWN}
    if len(modalities) > 1:
        return False
    # A whole report replaces another, so it needs a region in common. An addendum only adds.
    is_in_doubt = not (later.exam.regions and earlier.exam.regions)
    return bool(later.exam.regions & earlier.exam.regions & BODY) or (is_in_doubt and not is_whole)


def _share_code(one: Report, other: Report) -> bool:
    codes = [{coding.code or coding.display for coding in report.codes} for report in (one, other)]
    return bool(codes[0] & codes[1])


def _were_sent_together(one: Report, other: Report) -> bool:
    """Whether two whole reports were separate OBRs of one message, so that neither is later."""
    is_simultaneous = len({(x.sent, x.version_time, x.status) for x in (one, other)}) == 1
    return is_simultaneous and one.position not in (0, other.position) and other.position != 0
