"""Builds the series of messages that make up one report."""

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
