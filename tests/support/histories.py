"""Builds the series of messages that make up one report."""

import base64
from typing import NamedTuple

from tests.support.messages import CTPA, lines, message, msh, obr, pid

CLOT = "Acute embolus in the right lower lobe pulmonary artery."
NO_CLOT = "No pulmonary embolism."


def whole(arteries, *others):
    """A headed report that says this about the pulmonary arteries."""
    findings = "\n".join([arteries, "The lungs are clear.", "No pleural effusion.", *others])
    return f"HISTORY: Chest pain.\n\nFINDINGS:\n{findings}\n\nIMPRESSION:\n{arteries}"


POSITIVE, NEGATIVE = whole(CLOT), whole(NO_CLOT)


def sent(
    hour,
    status,
    text,
    patient="P100^^^GENERAL^MR",
    facility="GENERAL",
    line=None,
    flag="",
    visit="",
    **fields,
):
    """A message that was signed at that hour. `line` is OBX-11, `flag` OBX-8, `visit` a PV1."""
    time = f"20260304{hour:02}0000" if isinstance(hour, int) else hour
    usual = {"f4": CTPA, "f7": "20260304001500", "f22": time, "f25": status}
    return message(
        msh(f4=facility, f7=time, f10=f"M{time}{status}"),
        pid(patient),
        *filter(None, [visit]),
        obr(**usual | fields),
        *lines(text, status=line or status, flag=flag),
    )


def order_cancelled(hour):
    header = msh(f7=f"20260304{hour:02}0000", f9="ORM^O01")
    return message(header, pid(), "ORC|CA||A100", obr(f25=""))


class History(NamedTuple):
    """Messages as (hour, status, text, OBR fields), and how their reports should stand."""

    messages: list[tuple]
    #: For each report: its status, its embolism status, and the words that it has and lacks.
    reports: list[tuple]
    #: How many of its messages change something, in this order.
    changes: int = 2

    def sent(self, accession, patient):
        for hour, status, text, *others in self.messages:
            fields = {"f3": accession} | dict(*others)
            whose = f"{fields.pop('patient', '')}{patient}^^^GENERAL^MR"
            if status == "CA":
                header = msh(f7=f"20260304{hour:02}0000", f9="ORM^O01")
                yield message(header, pid(whose), f"ORC|CA||{accession}", obr(f25="", **fields))
            else:
                yield sent(hour, status, text, whose, **fields)


ADDED = f"ADDENDUM: {CLOT}"
ABDOMEN = {"f4": "74177^CT abdomen and pelvis^C4"}
LIVER = "FINDINGS:\nThe liver has a cyst.\nThe kidneys are normal.\n\nIMPRESSION:\nLiver cyst."
_CLEAR = "The lungs are clear."
HISTORIES = {
    "a final after a preliminary": History(
        [(1, "P", POSITIVE), (2, "F", NEGATIVE)], [("final", "absent", NO_CLOT, CLOT)]
    ),
    "a preliminary that comes late": History(
        [(2, "F", NEGATIVE), (1, "P", POSITIVE)], [("final", "absent", NO_CLOT, CLOT)], changes=1
    ),
    "an addendum, and the final again": History(
        [(2, "F", NEGATIVE), (3, "A", ADDED), (2, "F", NEGATIVE)],
        [("appended", "present", _CLEAR, "")],
    ),
    "an addendum before its report": History(
        [(3, "A", ADDED), (2, "F", NEGATIVE)], [("appended", "present", _CLEAR, "")]
    ),
    "a correction, and the old final again": History(
        [(2, "F", POSITIVE), (3, "C", NEGATIVE), (2, "F", POSITIVE)],
        [("corrected", "absent", NO_CLOT, CLOT)],
    ),
    "a note": History(
        [(2, "F", POSITIVE), (3, "F", "Result viewed by Dr Lee.")],
        [("final", "present", CLOT, "")],
    ),
    "a status alone": History([(1, "P", POSITIVE), (2, "F", "")], [("final", "present", CLOT, "")]),
    "a withdrawal": History([(2, "F", POSITIVE), (3, "X", "")], [("cancelled", None, CLOT, "")]),
    "an order cancelled after a preliminary": History(
        [(1, "P", POSITIVE), (2, "CA", "")], [("cancelled", None, CLOT, "")]
    ),
    "an order cancelled after the final": History(
        [(2, "F", POSITIVE), (3, "CA", "")], [("final", "present", CLOT, "")], changes=1
    ),
    "a placer number in the final alone": History(
        [(1, "P", POSITIVE), (2, "F", NEGATIVE, {"f2": "O1"})], [("final", "absent", NO_CLOT, CLOT)]
    ),
    "a temporary record number": History(
        [(1, "P", POSITIVE, {"patient": "T"}), (2, "F", NEGATIVE)],
        [("final", "absent", NO_CLOT, CLOT)],
    ),
    "a chest and an abdomen under one accession": History(
        [(2, "F", POSITIVE), (3, "F", LIVER, ABDOMEN)],
        [("final", "present", CLOT, "liver"), ("final", "not-mentioned", "liver", CLOT)],
    ),
}


def verdict(resource):
    """Its status and its embolism status, from the JSON alone, without radsect's reader."""
    said = [one for one in resource.get("contained", []) if one["id"] == "embolism"]
    return resource["status"], said[0]["valueCodeableConcept"]["coding"][0][
        "code"
    ] if said else None


def text_of(resource):
    return "".join(base64.b64decode(x["data"]).decode() for x in resource.get("presentedForm", []))


def stands_as(resource, status, embolism, has, lacks):
    text = text_of(resource)
    is_worded = has in text and not (lacks and lacks in text)
    return is_worded and verdict(resource) == (status, embolism)


def are_right(resources, history):
    """Whether these are the history's reports, in any order."""
    return len(resources) == len(history.reports) and all(
        any(stands_as(resource, *wanted) for resource in resources) for wanted in history.reports
    )
