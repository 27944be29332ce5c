"""Tells from OBR-4 and OBR-24 what kind of exam a report is about."""

import re
from functools import lru_cache

from radsect.report import Coding, Exam

_CHEST_CT_CODES = frozenset(
    "79077-4 36266-5 24627-2 24628-0 29252-4 30598-7 71250 71260 71270 71271 71275".split()
)
CPT_SYSTEMS = frozenset({"C4", "CPT", "CPT4", "CPT-4"})
# Radiology CPT codes that may cover the chest: cardiac CT, PET/CT, and limited or unlisted CT.
_CPT_MAY_COVER_CHEST = re.compile(r"7557[1-4]|7881[4-6]|7637[67]|76380|76497|76140")

#: HL7 table 0074. Local values, which are common, show nothing either way.
IMAGING_SERVICES = frozenset("RAD CT NMR NMS RUS RX XRC VUS OUS CUS IMG MR US NM CR DX MG".split())
NON_IMAGING_SERVICES = frozenset(
    "AU BG BLB CH CP CTH EC EN GE HM ICU IMM LAB MB MCB MYC NRS OSL OT PAR PAT PF PHR PHY RC SP SR "
    "TX URN VR".split()
)


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


_PULMONARY_ANGIOGRAM = _any_of(
    r"CTPA CTPE HRCT LDCT CT(?:A|ANGIO)?(?:CHEST|THORA|LUNG|PULM|CAP)\w*"
)
_CT = _any_of(r"\w{0,3}CT[AV]? CAT COMPUTED COMPUTERI[SZ]ED")
_NOT_CT = _any_of(r"ACT DUCT TRACT SPECT ECT OCT HCT PCT")
_CHEST = _any_of(r"CHEST CHST CH THORAX THOR\w* THX LUNGS? PULM\w* PE EMBOL\w* CAP TAP MEDIAST\w*")
_MAY_COVER_CHEST = _any_of(
    r"BODY THIGHS? AORT\w* HEART CARDIAC CORONAR\w* TRAUMA POLYTRAUMA TRUNK TORSO TAV[IR] RIBS? "
    r"STERN\w* TRACHE\w* O?ESOPH\w* DISSECTION STAGING C"
)
_OTHER_MODALITY = _any_of(
    r"MR[IAV]? MRCP MAGNETIC XR X.?RAY CXR RADIOGRAPH\w* US ULTRASOUND SONO\w* DOPPLER DUPLEX "
    r"\w*ECHO(?:CARDIO\w*)? MAMM\w* NM SPECT SCINTI\w* FLUORO\w* IR DE?XA VIEWS?"
)
_OTHER_REGION = _any_of(
    r"HEAD BRAIN SKULL SINUS\w* ORBITS? FACE FACIAL MAXILL\w* TEMPORAL NECK CAROTIDS? SPINE LUMBAR "
    r"CERVICAL ABD\w* PELV\w* LIVER RENAL KIDNEYS? KUB URO\w* COLON\w* ENTERO\w* PANCREA\w* "
    r"EXTREMIT\w* SHOULDER ELBOW WRIST HAND HIP FEMUR KNEE ANKLE FOOT LEG ARM"
)
_THORACIC_SPINE = re.compile(r"THOR\w*(?: (?:AND|LUMBAR))* (?:SPINE|VERTEBRA\w*)")


@lru_cache(maxsize=1024)
def classify(codes: tuple[Coding, ...], site_codes: frozenset[str]) -> Exam:
    """Only plain evidence makes an exam something else: an odd code must not hide an embolus."""
    if any(coding.code in _CHEST_CT_CODES or coding.code in site_codes for coding in codes):
        return Exam.CHEST_CT
    described = " ".join(f"{coding.code} {coding.display}" for coding in codes).upper()
    words = _THORACIC_SPINE.sub("SPINE", " ".join(re.findall("[A-Z]+", described)))
    is_ct = any(not _NOT_CT.match(word) for word in _CT.findall(words))
    if _PULMONARY_ANGIOGRAM.search(words) or (is_ct and _CHEST.search(words)):
        return Exam.CHEST_CT
    if not is_ct and _OTHER_MODALITY.search(words):
        return Exam.OTHER_IMAGING
    if _CHEST.search(words) or _MAY_COVER_CHEST.search(re.sub(r"\bC SPINE", "SPINE", words)):
        return Exam.UNKNOWN
    if (is_ct and _OTHER_REGION.search(words)) or any(map(_is_other_radiology_cpt, codes)):
        return Exam.OTHER_IMAGING
    return Exam.UNKNOWN


def _is_other_radiology_cpt(coding: Coding) -> bool:
    return (
        coding.system.upper() in CPT_SYSTEMS
        and re.fullmatch(r"7\d{4}", coding.code) is not None
        and not _CPT_MAY_COVER_CHEST.fullmatch(coding.code)
    )
