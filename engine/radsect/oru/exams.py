"""Tells from OBR-4 and OBR-24 what kind of exam a report is about."""

import re
import unicodedata
from functools import lru_cache

from radsect.report import Coding, Exam

# LOINC, then CPT, which may come with a prefix or a modifier, as in "CPT71275-26".
_CHEST_CT_CODE = re.compile(
    r"79077-4|36266-5|24627-2|24628-0|29252-4|30598-7|\D*(?:71250|71260|7127[015])(?:\D.*)?"
)
CPT_SYSTEMS = frozenset({"C4", "CPT", "CPT4", "CPT-4"})
# Radiology CPT codes that may cover the chest: cardiac CT, PET/CT, and limited or unlisted CT.
_CPT_MAY_COVER_CHEST = re.compile(r"7557[1-4]|7881[4-6]|7637[67]|76380|76497|76140")

#: HL7 table 0074. Local values, which are common, show nothing either way.
IMAGING_SERVICES = frozenset("RAD CT NMR NMS RUS RX XRC VUS OUS CUS IMG MR US NM CR DX MG".split())
NON_IMAGING_SERVICES = frozenset(
    "AU BG BLB CH CP CTH EC EN GE HM ICU IMM LAB MB MCB MYC NRS OSL OT PAR PAT PF PHR PHY RC SP SR "
    "TX URN VR CHEM HEM MICRO PATH LABORATORY PATHOLOGY".split()
)


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


_PULMONARY_ANGIOGRAM = _any_of(r"CT\s?P[AE]")
_LUNG_CT = _any_of("HRCT LDCT")
_CT = _any_of(r"\w{0,3}CT[AV]? CAT COMPUTED COMPUTERI[SZ]ED ANGIOCT")
_NOT_CT = _any_of(r"ACT DUCT TRACT SPECT ECT OCT HCT PCT")
_CHEST = _any_of(
    r"\w*CHEST\w* CHST CH \w*THORA\w* THOR THX TORA[CX]\w* LUNGS? PULM\w* PE EMBOL\w* N?CAP TAP "
    r"[CT]\sA\sP MEDIAST\w*"
)
# "Neck to pelvis" names two other regions, and covers the chest.
_MAY_COVER_CHEST = _any_of(
    r"BODY THIGHS? AORT\w* HEART CARDIAC CORONAR\w* TRAUMA POLYTRAUMA TRUNK TORSO TAV[IR] RIBS? "
    r"STERN\w* TRACHE\w* O?ESOPH\w* DISSECTION STAGING C CX CH\w{1,2} THO\w{0,2} TH TX TO THRU "
    r"THROUGH VERTEX"
)
_OTHER_MODALITY = _any_of(
    r"MR[IAV]? MRCP MAGNETIC XR X.?RAY CXR RADIOGRAPH\w* US ULTRASOUND ULTRASONO\w* SONO\w* "
    r"DOPPLER DUPLEX \w*ECHO(?:CARDIO\w*)? MAMM\w* NM SPECT V\s?Q SCINTI\w* IR DE?XA "
    r"FLUORO(?:SCOP\w*)? CR\sCHEST VIEWS? PA\s(?:AND\s)?LAT(?:ERAL)?"
)
_OTHER_REGIONS = (
    r"HEAD BRAIN SKULL SINUS\w* ORBITS? FACE FACIAL MAXILL\w* MANDIB\w* TEMPORAL MASTOIDS? NECK "
    r"CAROTIDS? [CLT]?SPINE LUMBAR CERVICAL SACR\w* ABD\w* PELV\w* LIVER RENAL KIDNEYS? ADRENALS? "
    r"KUB URO\w* COLON\w* ENTERO\w* PANCREA\w* EXTREMIT\w* SHOULDERS? HUMERUS ELBOWS? FOREARMS? "
    r"WRISTS? HANDS? HIPS? FEMURS? KNEES? TIBIA ANKLES? FOOT FEET LEGS? ARMS?"
)
_OTHER_REGION = _any_of(_OTHER_REGIONS)
# Codes run the modality and the region together, as in "CTCHEST" and "MRIBRAIN".
_RUN_TOGETHER = re.compile(
    rf"\b(CT(?:A|ANGIO)?|MRI?|XR)(?=CHEST|THORA|LUNG|PULM|CAP|{'|'.join(_OTHER_REGIONS.split())})"
)
_SPINE = re.compile(
    r"\b(?:(?:C|THOR|THORACIC|THORACO\w*)(?: (?:AND )?LUMBAR)? (?:SPINE|VERTEBRA\w*)"
    r"|SPINE(?: CERVICAL| AND)* THORACIC(?! AORT))"
)


@lru_cache(maxsize=1024)
def classify(codes: tuple[Coding, ...], site_codes: frozenset[str]) -> Exam:
    """Only plain evidence makes an exam something else: an odd code must not hide an embolus."""
    if any(_CHEST_CT_CODE.fullmatch(coding.code) or coding.code in site_codes for coding in codes):
        return Exam.CHEST_CT
    words = _words(codes)
    is_ct, is_elsewhere = names_ct(codes), _OTHER_REGION.search(words)
    if _PULMONARY_ANGIOGRAM.search(words) or (is_ct and _CHEST.search(words)):
        return Exam.CHEST_CT
    if _LUNG_CT.search(words) and not is_elsewhere:
        return Exam.CHEST_CT
    has_other_cpt = any(map(_is_other_radiology_cpt, codes))
    # The letters of a local code such as "US1042" do not outweigh its description.
    described = _words(tuple(coding._replace(code="") for coding in codes))
    modality = described if _CHEST.search(described) else words
    if not is_ct and (has_other_cpt or _OTHER_MODALITY.search(modality)):
        return Exam.OTHER_IMAGING
    if _MAY_COVER_CHEST.search(words):
        return Exam.UNKNOWN
    return Exam.OTHER_IMAGING if (is_ct and is_elsewhere) or has_other_cpt else Exam.UNKNOWN


def names_ct(codes: tuple[Coding, ...]) -> bool:
    return any(not _NOT_CT.match(word) for word in _CT.findall(_words(codes)))


def _words(codes: tuple[Coding, ...]) -> str:
    described = " ".join(f"{coding.code} {coding.display}" for coding in codes).upper()
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", described))
    words = _RUN_TOGETHER.sub(r"\1 ", " ".join(word[:40] for word in re.findall("[A-Z]+", plain)))
    return _SPINE.sub("SPINE", words)


def _is_other_radiology_cpt(coding: Coding) -> bool:
    return (
        coding.system.upper() in CPT_SYSTEMS
        and re.fullmatch(r"7\d{4}", coding.code) is not None
        and not _CPT_MAY_COVER_CHEST.fullmatch(coding.code)
    )
