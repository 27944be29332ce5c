"""Chooses which of PID-3's identifiers is the patient's."""

from typing import NamedTuple

from radsect import hl7
from radsect.oru import systems

# HL7 table 0203, and how senders spell it. A medical record number comes before the other kinds.
_RECORD_NUMBERS = {"MR": 2, "MRN": 2, "MEDREC": 2, "PI": 1, "PT": 1, "MRT": 1}
_SOCIAL_SECURITY_TYPES = ("SS", "SSN")
_SOCIAL_SECURITY_AUTHORITIES = {"SSA", "USSSA", "SSN", "2.16.840.1.113883.4.1"}
_MOST_IDENTIFIERS = 100


class Patient(NamedTuple):
    id: str = ""
    #: PID-3.4: the assigning authority's name, and its universal id with that id's type.
    authority: tuple[str, ...] = ()
    kind: str = ""
    #: The universal id as a URI, if PID-3.4 has one.
    system: str = ""


def identify(pid: hl7.Segment, syntax: hl7.Syntax, own_authorities: set[str]) -> Patient:
    """The identifier of the facility's own authority. Among several, or none, the record number.

    `own_authorities` are in capitals. A social security number is never used.
    """
    social_security = syntax.first(pid, 19).replace("-", "") or None
    candidates = []
    for repetition in hl7.field(pid, 3).split(syntax.repetition, _MOST_IDENTIFIERS):
        parts = [*syntax.components(repetition), "", "", "", ""]
        authority = parts[3].split(syntax.subcomponent)
        system = systems.of(authority[1], hl7.field(authority, 2)) if len(authority) > 1 else ""
        patient = Patient(parts[0], tuple(map(str.upper, authority)), parts[4].upper(), system)
        is_social_security = (
            patient.kind in _SOCIAL_SECURITY_TYPES
            or not _SOCIAL_SECURITY_AUTHORITIES.isdisjoint(patient.authority)
            or patient.id.replace("-", "") == social_security
        )
        if patient.id and not is_social_security:
            candidates.append(patient)
    if len(candidates) > 1:
        own = [one for one in candidates if not own_authorities.isdisjoint(one.authority[:2])]
        return max(own or candidates, key=lambda one: _RECORD_NUMBERS.get(one.kind, 0))
    # Old versions of HL7 may fill only PID-2.
    return candidates[0] if candidates else Patient(syntax.first(pid, 2))


def facility_names(msh: hl7.Segment, syntax: hl7.Syntax) -> list[str]:
    """MSH-4's name and universal id, whichever were sent."""
    return list(filter(None, syntax.components(hl7.field(msh, 4))[:2]))
