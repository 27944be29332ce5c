"""Tells from OBR-4 what kind of exam a report is about."""

import re
import unicodedata
from functools import lru_cache

from radsect.exam import Exam, Modality
from radsect.report import Coding
from radsect.sections import BODY, Region

CPT_SYSTEMS = frozenset({"C4", "CPT", "CPT4", "CPT-4"})
_CHEST_CT_LOINC = frozenset("79077-4 36266-5 24627-2 24628-0 29252-4 30598-7".split())
# A CPT code may come with a prefix or a modifier, as in "CPT71275-26".
_CPT = re.compile(r"\D*([79]\d{4})(?:\D.*)?")
_CHEST_CT_CPT = re.compile(r"71250|71260|7127[015]")
# Cardiac CT, PET/CT, and limited or unlisted CT may cover the chest, so their text decides.
_CPT_EXAMS = {
    re.compile(codes): Exam(modality, regions)
    for codes, modality, regions in (
        (r"704[5-9]\d", Modality.CT, Region.HEAD),
        (r"7219[1-4]|741[5-7]\d|7426[1-3]|75635", Modality.CT, Region.ABDOMEN),
        (r"721(?:2[5-9]|3[0-3])|73[27]0[0-6]", Modality.CT, Region.ELSEWHERE),
        (r"7557[1-4]|7881[4-6]|7637[67]|76380|76497|76140", Modality.CT, Region.NONE),
        (r"710[1-4]\d", Modality.RADIOGRAPH, Region.CHEST),
        (r"7155\d", Modality.MR, Region.CHEST),
        (r"78\d{3}", Modality.NUCLEAR, Region.NONE),
        (r"76[5-9]\d\d|93[89]\d\d", Modality.ULTRASOUND, Region.NONE),
        (r"7\d{4}", Modality.OTHER, Region.NONE),
    )
}


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


_PULMONARY_ANGIOGRAM = _any_of(r"CT\s?P[AE]")
_LUNG_CT = _any_of("HRCT LDCT")
_CT = _any_of(r"\w{0,3}CT[AV]? CAT COMPUTED COMPUTERI[SZ]ED ANGIOCT")
_NOT_CT = _any_of(r"ACT DUCT TRACT SPECT ECT OCT HCT PCT")
_CHEST = _any_of(
    r"\w*CHEST\w* CXR CHST CH \w*THORA\w* THOR THX TORA[CX]\w* LUNGS? PULM\w* PE EMBOL\w* N?CAP "
    r"TAP [CT]\sA\sP MEDIAST\w*"
)
# "Neck to pelvis" names two other regions, and covers the chest.
_MAY_COVER_CHEST = _any_of(
    r"BODY THIGHS? AORT\w* HEART CARDIAC CORONAR\w* TRAUMA POLYTRAUMA TRUNK TORSO TAV[IR] RIBS? "
    r"STERN\w* TRACHE\w* O?ESOPH\w* DISSECTION STAGING C CX CH\w{1,2} THO\w{0,2} TH TX TO THRU "
    r"THROUGH VERTEX"
)
_MODALITIES = {
    Modality.MR: _any_of("MR[IAV]? MRCP MAGNETIC"),
    Modality.ULTRASOUND: _any_of(
        r"US ULTRASOUND ULTRASONO\w* SONO\w* DOPPLER DUPLEX \w*ECHO(?:CARDIO\w*)?"
    ),
    Modality.NUCLEAR: _any_of(r"NM SPECT V\s?Q SCINTI\w*"),
    Modality.OTHER: _any_of(r"MAMM\w* IR DE?XA FLUORO(?:SCOP\w*)?"),
    Modality.RADIOGRAPH: _any_of(
        r"XR X.?RAY CXR RADIOGRAPH\w* CR\sCHEST VIEWS? PA\s(?:AND\s)?LAT(?:ERAL)? "
        r"PORTABLE\sCHEST CHEST\s(?:PORTABLE|PA|AP)"
    ),
}
_HEAD = (
    r"HEAD BRAIN SKULL CRANI\w* CEREBR\w* STROKE SINUS\w* ORBITS? FACE FACIAL MAXILL\w* "
    r"MANDIB\w* TEMPORAL MASTOIDS? NECK CAROTIDS? NCAP NECKCHEST"
)
_ABDOMEN = (
    r"ABD\w* PELV\w* LIVER RENAL KIDNEYS? ADRENALS? KUB URO\w* COLON\w* ENTERO\w* PANCREA\w* "
    r"THORACO\s?ABD\w* N?CAP TAP A\sP"
)
_ELSEWHERE = (
    r"[CLT]?SPINE LUMBAR CERVICAL SACR\w* EXTREMIT\w* SHOULDERS? HUMERUS ELBOWS? FOREARMS? "
    r"WRISTS? HANDS? HIPS? FEMURS? KNEES? TIBIA ANKLES? FOOT FEET LEGS? ARMS?"
)
_REGIONS = {
    Region.CHEST: _CHEST,
    Region.HEAD: _any_of(_HEAD),
    Region.ABDOMEN: _any_of(_ABDOMEN),
    Region.ELSEWHERE: _any_of(_ELSEWHERE),
}
_OTHER_REGIONS = f"{_HEAD} {_ABDOMEN} {_ELSEWHERE}"
_OTHER_TEST = _any_of(
    r"PANEL CULTURE \w*PATHOLOGY CYTOLOGY HISTOLOGY ANTIBOD\w+ ANTIGEN ASSAY PCR CBC SERUM PLASMA "
    r"URINALYSIS E[CK]G EEG SPIROMETRY CONSULT\w* DISCHARGE"
)
# Codes run the modality and the region together, as in "CTCHEST" and "MRIBRAIN".
_RUN_TOGETHER = re.compile(
    rf"\b(CT(?:A|ANGIO)?|MRI?|XR)(?=CHEST|THORA|LUNG|PULM|CAP|{'|'.join(_OTHER_REGIONS.split())})"
)
_SPINE = re.compile(
    r"\b(?:(?:C|THOR|THORACIC|THORACO\w*)(?: (?:AND )?LUMBAR)? (?:SPINE|VERTEBRA\w*)"
    r"|SPINE(?: CERVICAL| AND)* THORACIC(?! AORT))"
)


@lru_cache(maxsize=1024)
def classify(codes: tuple[Coding, ...]) -> Exam:
    """Only plain evidence rules the chest out, because an odd code must not hide an embolus."""
    words = _words(codes)
    regions = Region(sum(region for region, names in _REGIONS.items() if names.search(words)))
    is_chest_ct = (
        any(
            one.code in _CHEST_CT_LOINC or _CHEST_CT_CPT.fullmatch(cpt_in(one.code))
            for one in codes
        )
        or _PULMONARY_ANGIOGRAM.search(words)
        or (_LUNG_CT.search(words) and not regions)
    )
    if is_chest_ct:
        return Exam(Modality.CT, regions | Region.CHEST)
    coded = next(filter(None, map(_cpt_exam, codes)), Exam())
    modality = _modality(codes, words) or coded.modality
    regions |= coded.regions
    may_have_chest = modality in (Modality.CT, Modality.UNKNOWN) and _MAY_COVER_CHEST.search(words)
    if may_have_chest and not regions & Region.CHEST:
        return Exam(modality)
    if modality is Modality.RADIOGRAPH and regions & BODY != Region.CHEST:
        regions = regions or Region.ELSEWHERE
    return Exam(modality, Region.NONE if modality is Modality.UNKNOWN else regions)


@lru_cache(maxsize=1024)
def names_other_test(codes: tuple[Coding, ...]) -> bool:
    return _OTHER_TEST.search(_words(codes)) is not None


def _modality(codes: tuple[Coding, ...], words: str) -> Modality | None:
    if any(not _NOT_CT.match(word) for word in _CT.findall(words)):
        return Modality.CT
    # The letters of a local code such as "US1042" do not outweigh its description.
    described = _words(tuple(coding._replace(code="") for coding in codes))
    for telling in (described,) if _CHEST.search(described) else (described, words):
        for modality, names in _MODALITIES.items():
            if names.search(telling):
                return modality
    return None


def _words(codes: tuple[Coding, ...]) -> str:
    described = " ".join(f"{coding.code} {coding.display}" for coding in codes).upper()
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", described))
    words = _RUN_TOGETHER.sub(r"\1 ", " ".join(word[:40] for word in re.findall("[A-Z]+", plain)))
    return _SPINE.sub("SPINE", words)


def cpt_in(code: str) -> str:
    """The five digits of a radiology CPT code, or ""."""
    found = _CPT.fullmatch(code)
    return found[1] if found else ""


def _cpt_exam(coding: Coding) -> Exam | None:
    """Only a code that says it is CPT's, because a local one can have the same five digits."""
    code = cpt_in(coding.code) if coding.system.upper() in CPT_SYSTEMS else ""
    return next((exam for codes, exam in _CPT_EXAMS.items() if codes.fullmatch(code)), None)
