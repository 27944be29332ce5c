"""A merged report's context. A message that leaves a field out does not erase it."""

from collections.abc import Iterable, Sequence

from radsect.context import Context, Identifier, Interpretation
from radsect.hl7 import Segment, field
from radsect.report import OBR_CONTACT, ORC_CONTACT, SIGNED, Change, Envelope, Report


def are_alike(one: Report, other: Report) -> bool:
    return _fields(one) == _fields(other)


def _fields(report: Report) -> tuple[Context, str, str]:
    return report.context, report.patient_system, report.accession_system


def updated(report: Report, newer: Report) -> Report:
    """The report, with each value of its context that the newer one has."""
    pairs = zip(report.context, newer.context, strict=True)
    return report._replace(
        context=Context._make([_newer(old, new) for old, new in pairs]),
        patient_system=newer.patient_system or report.patient_system,
        accession_system=newer.accession_system or report.accession_system,
        envelope=_overlaid(report.envelope, newer.envelope),
    )


def _newer(old: object, new: object) -> object:
    lost_its_system = isinstance(old, Identifier) and new == Identifier(old.value)
    return new if new and not lost_its_system else old


def _overlaid(envelope: Envelope | None, newer: Envelope | None) -> Envelope | None:
    if not (envelope and newer) or newer is envelope:
        return envelope or newer
    old, new = envelope.standardised(), newer.standardised()
    return old._replace(
        pid=_with_fields(old.pid, new.pid, range(len(new.pid))),
        pv1=_with_fields(old.pv1, new.pv1, range(len(new.pv1))),
        orc=_with_fields(old.orc, new.orc, (0, *ORC_CONTACT)),
        obr=_with_fields(old.obr, new.obr, OBR_CONTACT),
    )


def _with_fields(old: Segment, new: Segment, numbers: Iterable[int]) -> Segment:
    sent = {number: value for number in numbers if (value := field(new, number))}
    length = max(len(old), max(sent, default=-1) + 1)
    return [sent.get(number) or field(old, number) for number in range(length)]


def merged(report: Report, versions: Sequence[Report], standing: Sequence[Report]) -> Report:
    """The merged report, with the context that its versions give. They come oldest first.

    The flag and the radiologist belong to a text, so they come from those that are `standing`.
    """
    for version in versions:
        if version.change is not Change.CANCELS_ORDER:
            report = updated(report, version)
    signed = [one for one in standing if _speaks_for(report, one)]
    named = [name for one in reversed(signed) for name in one.context.radiologists]
    flags = [
        one.context.interpretation
        for one in standing
        # Unsigned text may raise the alarm on a signed report, but cannot call it off.
        if _speaks_for(report, one) or one.context.interpretation is Interpretation.CRITICAL
    ]
    context = report.context._replace(
        radiologists=tuple(dict.fromkeys(named)) or report.context.radiologists,
        interpretation=next(filter(None, reversed(flags)), None),
    )
    return report._replace(context=context)


def _speaks_for(report: Report, version: Report) -> bool:
    """Once a report is signed, only a signed version does."""
    # OBR-25 A is "partial" by itself, and an addendum once the report is signed.
    is_letter_a = version.change is Change.ADDS and version.status == "partial"
    return report.status not in SIGNED or version.status in SIGNED or is_letter_a
