"""What OBX-3 says about its value: the part of the report, or the question that it answers."""

import re
from functools import lru_cache
from typing import NamedTuple

from radsect import hl7
from radsect.exam import Modality
from radsect.oru import exams
from radsect.report import Coding, Part
from radsect.text import headings

#: The coding system of the OBX segments that `--to hl7` adds.
OWN_SYSTEM = "99RADSECT"
OF_THE_REPORT = (Part.BODY, Part.IMPRESSION, Part.ADDENDUM)

# OBX-3 suffixes, then LOINC's and DICOM's codes for the parts of a report.
_PARTS = {
    **dict.fromkeys(("GDT", "BODY", "59776-5", "18782-3", "121070", "121071"), Part.BODY),
    **dict.fromkeys(("IMP", "19005-8", "55110-1", "121072", "121073", "121076"), Part.IMPRESSION),
    **dict.fromkeys(("ADT", "55107-7", "121078"), Part.ADDENDUM),
    **dict.fromkeys(("11329-0", "55752-0", "18785-6", "121060"), Part.HISTORY),
    **dict.fromkeys(("TCM", "TCOM"), Part.NOTE),
}
_SUFFIX = re.compile(r"(?<=[^\w\s])(?:GDT|BODY|IMP|ADT|TCM)$")
_NAMED_PARTS = (Part.IMPRESSION, Part.ADDENDUM, Part.HISTORY, Part.TECHNIQUE, Part.COMPARISON)
_WHOLE_REPORT = re.compile(
    r"REPORT|RESULT|FINDING|NARRATIVE|TEXT|DOCUMENT|TRANSCRI|DICTAT|IMAGING|RADIOLOGY|STUDY|HTML"
    r"|DISPLAY|BODY$|LINE \d|OBSERVATION|\bEXAM|^NOTES?$|^COMMENTS?$"
)
_NOTE = re.compile(r"\bTECH(?:S|NOLOGIST|NICIAN)?\b|DIAGNOSTIC CODE")
_DETAIL = re.compile(
    r"\b(?:113014|1138\d\d|\w*UID|DLP|CTDI\w*|DOSE|KVP|MODIFIERS?|^P PROCEDURE|CPT|ICD\w*|WEIGHT"
    r"|HEIGHT|URL)\b"
)


class Identifier(NamedTuple):
    part: Part | None = None
    #: Its name, if the value needs that to be understood, as "Absent" needs "Pulmonary embolism".
    question: str = ""
    names_anatomy: bool = False
    #: Whether it names a dose, a modifier or the like, which says nothing about the patient.
    is_detail: bool = False
    #: Whether radsect added the value, which is then nothing that the radiologist said.
    is_ours: bool = False


@lru_cache(maxsize=1024)
def read(value: str, syntax: hl7.Syntax, exam_code: str) -> Identifier:
    """`exam_code` is OBR-4's, which many senders repeat in OBX-3."""
    components = [*syntax.components(value), ""]
    if OWN_SYSTEM in components:
        return Identifier(is_ours=True)
    code, name = components[0].upper(), components[1]
    words = f"{code} {name}".upper().replace("_", " ")
    suffix = next(filter(None, (_SUFFIX.search(one.upper()) for one in components[:3])), None)
    if part := _PARTS.get(suffix[0] if suffix else code):
        return Identifier(part)
    if _DETAIL.search(words):
        return Identifier(Part.SIGNATURE if "MODIFIER" in words else None, is_detail=True)
    if _NOTE.search(words):
        return Identifier(Part.NOTE, name)
    # A code with a space in it is a name that was sent in the wrong component.
    name = name or (components[0] if " " in code else "")
    named = headings.part_of(name or code)
    is_whole = _WHOLE_REPORT.search((name or code).upper())
    if named in _NAMED_PARTS and (named in OF_THE_REPORT or not is_whole):
        return Identifier(named)
    is_exam = exams.classify((Coding("", name, ""),)).modality is not Modality.UNKNOWN
    if (is_whole and named is not Part.SUBHEADING) or is_exam or code == exam_code.upper():
        return Identifier()
    return Identifier(None, name.rstrip("?: "), named is Part.SUBHEADING)
