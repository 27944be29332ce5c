"""The key of an input record, which puts a patient's messages on one partition, in order."""

import hashlib
import re
from contextlib import suppress

from radsect import hl7
from radsect.errors import Rejection
from radsect.oru import patients

# A byte-order mark or a batch header may stand before the message.
_MSH = re.compile(rb"MSH[^\w\s]{3}[^\r\n]{0,10000}")
# Only this other segment is read, so a message that the worker will reject has its key too.
_PID = re.compile(rb"[\r\n][ \t]{0,9}([Pp][Ii][Dd][^\w\s][^\r\n]{0,10000})")


def input_key(message: bytes) -> bytes:
    """32 hex digits of a SHA-256 over the facility and the first patient's id, as sent."""
    facility = patient = ""
    with suppress(Rejection):
        found = _MSH.search(message)
        syntax, (msh,) = hl7.read_header(found[0] if found else b"")
        names = patients.facility_names(msh, syntax)
        facility = names[0] if names else ""
        if pid := _PID.search(message):
            fields = pid[1].decode("latin-1").split(syntax.field)
            patient = patients.identify(fields, syntax, {name.upper() for name in names}).id
    return hashlib.sha256(f"{facility}\x1f{patient}".encode("latin-1")).hexdigest()[:32].encode()
