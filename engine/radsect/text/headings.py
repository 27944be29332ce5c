"""Recognises the headings of a report.

A label is a heading only if every word of it is a heading word. A heading is left out of its
sentence, so anything that could be a finding ("Pulmonary embolism: none") has to stay in.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from radsect.report import Part


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


_FINDINGS = _words("findings finding results result report description observations narrative")
_IMPRESSION = _words("impression impressions imp conclusion conclusions opinion")
_DIAGNOSIS = _words("diagnosis diagnoses assessment interpretation summary")
_HISTORY = _words(
    "history hx indication indications clinical referral referring reason question query "
    "complaint complaints symptoms anamnesis background request admitting provisional "
    "preoperative age sex"
)
_TECHNIQUE = _words(
    "technique techniques technical protocol procedure procedures method methods methodology exam "
    "examination study comparison comparisons correlation prior previous priors contrast dose dlp "
    "ctdi ctdivol acquisition"
)
_FURTHER = _words(
    "other others additional incidental miscellaneous misc ancillary associated further remaining "
    "secondary etc extra non comment comments note notes remarks recommendation recommendations "
    "quality limitations"
)
_ANATOMY = _words(
    "pulmonary artery arteries arterial vasculature vascular vessel vessels circulation tree lung "
    "lungs parenchyma parenchymal airway airways trachea tracheobronchial bronchi bronchial pleura "
    "pleurae pleural diaphragm diaphragms mediastinum mediastinal hila hilum hilar lymph node "
    "nodes nodal lymphatic lymphatics esophagus oesophagus thymus thyroid neck axilla axillae "
    "axillary supraclavicular inlet heart cardiac cardiovascular cardiomediastinal "
    "cardiomediastinum pericardium pericardial aorta aortic coronary coronaries veins venous "
    "valves chambers parietal parts bone bones bony osseous skeleton skeletal musculoskeletal msk "
    "spine ribs tissue tissues wall breast breasts muscles subcutaneous extrathoracic "
    "extrapulmonary nonvascular abdomen abdominal subdiaphragmatic infradiaphragmatic pelvis liver "
    "spleen pancreas kidneys adrenal adrenals gallbladder biliary hepatobiliary stomach bowel "
    "peritoneum retroperitoneum lines tubes devices catheters drains hardware apparatus"
)
_EXAM_NAME = _words("ct cta ctpa hrct msct chest thorax thoracic angiogram angiography scan")
_VERSION = _words("final preliminary original radiology end")
_FILLER = _words(
    "and or of the for from in with without to on at data details information info statement "
    "imaging radiological radiologic radiologist s diagnostic detailed key overall relevant "
    "patient medical provided given chief past signs physician doctor performed type name "
    "title used studies exams examinations images image date iv intravenous medium material agent "
    "radiation total parameters factors upper great major systemic soft "
    "base visualized visualised imaged included partially structures organs "
    "space spaces cavity cavities cage gland glands window windows level region regions system "
    "support fields below evaluation analysis body"
)
_HEADING_WORDS = frozenset().union(
    _FINDINGS,
    _IMPRESSION,
    _DIAGNOSIS,
    _HISTORY,
    _TECHNIQUE,
    _FURTHER,
    _ANATOMY,
    _EXAM_NAME,
    _VERSION,
    _FILLER,
)

_ADDENDUM = re.compile(
    r"(?:(?:begin|start|of|report|final|first|second) )*"
    r"(?:addend(?:um|a|ed)|amend(?:ment|ed)|correction|supplement(?:ary)?)"
    r"(?: (?:to|the|original|report|begins|dated|on|at|am|pm|findings|impression"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}))*"
    r"(?: (?:signed |dictated |created )?by .*)?"
)
_END_OF_ADDENDUM = re.compile(r"end (?:of )?addendum|addendum ends")
# Elsewhere these words describe or place a finding: "Large heart", "Main pulmonary artery: 34 mm".
_QUALIFIER = re.compile(
    r"(?:large|small|central|main) (?=airways|vessels|bronchi|findings)|lower (?=neck)"
    r"|limited (?=upper|abdom)|present illness"
)
_WORD = re.compile(r"[^\W\d_]+")
_MEASUREMENT = re.compile(r"\d")


def normalised(label: str) -> str:
    return " ".join(_WORD.findall(label.lower()))


def part_of(label: str) -> Part | None:
    """The part that a label opens, or None if it is no heading."""
    name = normalised(label)
    if not name:
        return None if _MEASUREMENT.search(label) else Part.ORNAMENT
    if _END_OF_ADDENDUM.fullmatch(name):
        return Part.BODY
    if _ADDENDUM.fullmatch(name):
        return Part.ADDENDUM
    words = set(_QUALIFIER.sub("", name).split())
    if not words <= _HEADING_WORDS or _MEASUREMENT.search(label):
        return None
    if words & _HISTORY:
        return Part.HISTORY
    if words & _IMPRESSION and not words & _ANATOMY:
        return Part.FINDINGS_AND_IMPRESSION if "findings" in words else Part.IMPRESSION
    if words & _FURTHER or (words & _ANATOMY and not words & _TECHNIQUE):
        return Part.SUBHEADING
    if words & _DIAGNOSIS:
        return Part.DIAGNOSIS
    if "report" in words and words & _VERSION:
        return Part.BODY
    if words & _FINDINGS:
        return Part.TECHNIQUE if words & {"prior", "previous", "technique"} else Part.FINDINGS
    if words & _TECHNIQUE:
        return Part.TECHNIQUE if not words & (_ANATOMY | _EXAM_NAME) else None
    return Part.SUBHEADING if words & _EXAM_NAME else None


def recogniser(extra: Mapping[str, Part]) -> Callable[[str], Part | None]:
    """`part_of`, with a site's own headings first and a bounded memory of labels."""
    own = {normalised(label): part for label, part in extra.items()}

    @lru_cache(maxsize=4096)
    def recognise(label: str) -> Part | None:
        return own.get(normalised(label)) or part_of(label)

    return recognise
