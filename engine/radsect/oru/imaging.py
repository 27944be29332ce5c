"""Decides whether a message is a radiology report, and whether its text is the report.

A message is published only on a sign that it is imaging, and skipped only on a sign that it is
not. With neither it is rejected, so that someone sees it.
"""

import re

from radsect.errors import Reason, Rejection
from radsect.exam import Modality
from radsect.oru import exams
from radsect.report import WITHDRAWN, Reading, Report, Result, Sign
from radsect.sentence import SAID_NOW

#: HL7 table 0074. Local values, which are common, show nothing either way.
_IMAGING_SERVICES = frozenset("RAD CT NMR NMS RUS RX XRC VUS OUS CUS IMG MR US NM CR DX MG".split())
_OTHER_SERVICES = frozenset(
    "AU BG BLB CH CP CTH EC EN GE HM ICU IMM LAB MB MCB MYC NRS OSL OT PAR PAT PF PHR PHY RC SP SR "
    "TX URN VR CHEM HEM MICRO PATH LABORATORY PATHOLOGY".split()
)
# TXA-2, HL7 table 0270.
_IMAGING_DOCUMENTS = frozenset({"DI", "RAD", "IMG"})
_OTHER_DOCUMENTS = frozenset("AR CD CN DS ED HP OP PC PH PN PR SP TS".split())
_POINTS_AT_ATTACHMENT = re.compile(
    r"\b(?:attach\w+|pdf|enclosed|embedded|scanned (?:report|document)"
    r"|(?:see|refer to) (?:the )?(?:\w+ )?(?:report|document))\b",
    re.IGNORECASE,
)
#: For each sign, the text must have less than this chance of not being imaging to be published,
#: and more than this to be skipped.
_LIMITS = {
    Sign.NONE: (0.2, 0.9),
    Sign.OTHER_SERVICE: (0.1, 0.5),
    Sign.NOT_IMAGING: (0.01, -1.0),
}
_FEWEST_TO_OVERRULE_CODES = 3  # Sentences.


def sign_of(report: Report, service: str, document_type: str, has_only_results: bool) -> Sign:
    """What the coded fields show. `service` is OBR-24, and `document_type` is TXA-2."""
    if report.exam.modality is not Modality.UNKNOWN:
        return Sign.IMAGING
    if service in _IMAGING_SERVICES or document_type in _IMAGING_DOCUMENTS:
        return Sign.IMAGING
    if (
        document_type in _OTHER_DOCUMENTS
        or has_only_results
        or exams.names_other_test(report.codes)
    ):
        return Sign.NOT_IMAGING
    return Sign.OTHER_SERVICE if service in _OTHER_SERVICES else Sign.NONE


def not_radiology() -> Result:
    return Result.skipped("not-radiology", "its codes or its text show that it is not imaging")


def only_attached(report: Report) -> Result:
    assert report.attachment
    kind = "a PDF" if report.attachment is Reason.PDF_ONLY else "an attachment"
    detail = f"the report is only {kind}; have the sender include its text"
    return Result.rejected(Rejection(report.attachment, detail), report.row_id)


def refusal(report: Report, reading: Reading, not_imaging: float) -> Result | None:
    """Why a report that has been read is not published, if it is not.

    `not_imaging` is the model's chance that the text is some other document.
    """
    if report.sign is Sign.IMAGING and not report.attachment:
        return None
    said = [one.text for one in reading.statements if one.role in SAID_NOW]
    if report.sign is not Sign.IMAGING:
        publish_below, skip_above = _LIMITS[report.sign]
        fewest = _FEWEST_TO_OVERRULE_CODES if report.sign is Sign.NOT_IMAGING else 1
        if len(said) < fewest or not_imaging >= publish_below:
            if report.sign is Sign.NOT_IMAGING or (report.text and not_imaging > skip_above):
                return not_radiology()
            detail = "nothing shows whether it is imaging; set OBR-24 or --exam-codes"
            return Result.rejected(Rejection(Reason.UNKNOWN_DOCUMENT, detail), report.row_id)
    has_report = any(not _POINTS_AT_ATTACHMENT.search(text) for text in said)
    if report.attachment and not has_report and report.status not in WITHDRAWN:
        return only_attached(report)
    return None
