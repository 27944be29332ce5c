"""Recognises the usual headings. They are the model's evidence, and it reads the rest itself.

A label is a heading only if every word of it is a heading word. A heading is left out of its
sentence, so anything that could be a finding ("Pulmonary embolism: none") has to stay in.
"""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache

from radsect import sections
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
    "examination study contrast dose dlp ctdi ctdivol acquisition"
)
_COMPARISON = _words("comparison comparisons correlation prior previous priors")
_FURTHER = _words(
    "other others additional incidental miscellaneous misc ancillary associated further remaining "
    "secondary etc extra non comment comments note notes remarks recommendation recommendations "
    "quality limitations"
)
_ANATOMY = sections.HEADING_WORDS - {"the", "lower", "upper", "below", "chest", "thorax", "extra"}
_ANATOMY |= _words("vessel tree parts extrathoracic extrapulmonary nonvascular")
_EXAM_NAME = _words("ct cta ctpa hrct msct chest thorax thoracic angiogram angiography scan")
_EXAM_NAME |= _words("cxr ray xray radiograph radiographs radiography")
_VIEW = _words("x pa ap lateral frontal view views projection portable supine erect upright")
_VERSION = _words("final preliminary original radiology end")
_FILLER = _words(
    "and or of the for from in with without to on at data details information info statement "
    "imaging radiological radiologic radiologist s diagnostic detailed key overall relevant "
    "patient medical provided given chief past signs physician doctor performed type name "
    "title used studies exams examinations images image date iv intravenous medium material agent "
    "radiation total parameters factors upper major systemic soft tract cells "
    "base visualized visualised imaged included partially structures organs "
    "space spaces cavity cavities cage gland glands window windows level region regions system "
    "support fields below evaluation analysis body"
)
_HEADING_WORDS = frozenset().union(
    *(_FINDINGS, _IMPRESSION, _DIAGNOSIS, _HISTORY, _TECHNIQUE, _COMPARISON),
    *(_FURTHER, _ANATOMY, _EXAM_NAME, _VIEW, _VERSION, _FILLER),
)
_OFTEN_MISSPELT = "findings impression conclusion indication technique comparison addendum".split()

_PHRASES = {
    re.compile(r"end (?:of )?addendum|addendum ends"): Part.BODY,
    re.compile(
        r"(?:(?:begin|start|of|report|final|first|second) )*"
        r"(?:addend(?:um|a|ed)|amend(?:ment|ed)|correct(?:ion|ed)|revised|supplement(?:ary)?)"
        r"(?: (?:to|the|original|report|begins|dated|on|at|am|pm|findings|impression|conclusion"
        r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}))*"
        r"(?: (?:signed |dictated |created )?by .*)?"
    ): Part.ADDENDUM,
    re.compile(r"(?:\w+ ){0,2}attestation(?: \w+)?"): Part.ATTESTATION,
    re.compile(r"(?:prior|previous|earlier|outside) (?:\w+ )?report(?: \w+){0,4}"): Part.QUOTED,
}
# Elsewhere these words describe or place a finding: "Large heart", "Main pulmonary artery: 34 mm".
_QUALIFIER = re.compile(
    r"(?:large|small|central|main) (?=airways|vessels|bronchi|findings|bowel)"
    r"|lower (?=neck|chest|thorax)|limited (?=upper|abdom)|present illness"
)
_WORD = re.compile(r"[^\W\d_]+")
_MEASUREMENT = re.compile(r"\d")


def normalised(label: str) -> str:
    return " ".join(_WORD.findall(label.lower()))


def part_of(label: str) -> Part | None:
    """The part that a label opens, or None if it is no heading."""
    name = normalised(label)
    if name.isalpha() and name not in _HEADING_WORDS and name[0] in "fictac":
        name = next(iter(get_close_matches(name, _OFTEN_MISSPELT, 1, 0.86)), name)
    for phrase, part in _PHRASES.items():
        if phrase.fullmatch(name):
            return part
    words = set(_QUALIFIER.sub("", name).split())
    if not words or not words <= _HEADING_WORDS or _MEASUREMENT.search(label):
        return None
    if words & _HISTORY:
        return Part.HISTORY
    if words & _COMPARISON:
        return None if words & _ANATOMY else Part.COMPARISON
    if words & _IMPRESSION and not words & _ANATOMY:
        return Part.FINDINGS_AND_IMPRESSION if "findings" in words else Part.IMPRESSION
    if words & _FURTHER or (words & _ANATOMY and not words & _TECHNIQUE):
        return Part.SUBHEADING
    if words & _DIAGNOSIS:
        return Part.DIAGNOSIS
    if "report" in words and words & _VERSION:
        return Part.BODY
    if words & _FINDINGS:
        return Part.TECHNIQUE if "technique" in words else Part.FINDINGS
    if words & _TECHNIQUE:
        return None if words & (_ANATOMY | _EXAM_NAME) else Part.TECHNIQUE
    return Part.SUBHEADING if words & _EXAM_NAME else None


def main_parts(text: str) -> set[Part]:
    """Which of the findings and the impression have a heading at the start of some line."""
    labels = (line.partition(":")[0][:60] for line in text.split("\n", 200))
    parts = {_usual_part(label) for label in labels}
    return {part for part in _MAIN_PARTS if parts & {part, Part.FINDINGS_AND_IMPRESSION}}


def title(text: str) -> set[str]:
    """The words of the addendum's or correction's heading that a text opens with, if it does."""
    label = text.lstrip(" \n-=*_#").partition("\n")[0].partition(": ")[0][:80]
    return set(normalised(label).split()) if _usual_part(label) is Part.ADDENDUM else set()


def names_further_findings(label: str) -> bool:
    """As "Incidental findings" does, wherever it stands."""
    words = set(normalised(label).split())
    return bool(words & {"finding", "findings"}) and bool(words & _BESIDES)


_BESIDES = _words("other additional incidental ancillary further secondary unexpected")
_usual_part = lru_cache(maxsize=1024)(part_of)
_MAIN_PARTS = (Part.FINDINGS, Part.IMPRESSION)


class Headings:
    """A site's own headings, and then the usual ones."""

    def __init__(self, own: Mapping[str, Part]) -> None:
        self._own = {normalised(label): part for label, part in own.items()}
        self.part_of = lru_cache(maxsize=4096)(self._part_of)

    def _part_of(self, label: str) -> Part | None:
        return self._own.get(normalised(label)) or part_of(label)

    def is_own(self, label: str) -> bool:
        """A site's own heading is binding, where a usual one is only evidence."""
        return bool(self._own) and normalised(label) in self._own
