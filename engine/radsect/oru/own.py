"""How radsect numbers the documents that it forwards, and knows one that comes back."""

import hashlib
import re

from radsect.oru.identifiers import OWN_SYSTEM
from radsect.report import Report

_NUMBER = re.compile(r"RS[0-9A-F]{18}")


def document_number(report: Report) -> str:
    """A report that moves to another patient becomes another document, in that patient's chart."""
    digest = hashlib.sha256(f"{report.id}\x1f{report.patient_id}".encode())
    return f"RS{digest.hexdigest()[:18].upper()}"


def is_own(report: Report) -> bool:
    """Either mark is enough, as a RIS may put its own number or exam code in place of ours."""
    filler = report.context.filler
    if filler and _NUMBER.fullmatch(filler.value):
        return True
    return any([coding.system == OWN_SYSTEM for coding in report.codes])
