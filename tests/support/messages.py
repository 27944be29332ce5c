"""Builds HL7 messages for tests."""

CTPA = "79077-4^CTA pulmonary arteries^LN"
REPORT = (
    "HISTORY: Sudden breathlessness.\n\nFINDINGS:\n"
    "An embolus fills the left lower lobe pulmonary artery.\n"
    "Both lungs are clear.\nThere is no pleural effusion.\n\n"
    "IMPRESSION:\nLeft lower lobe embolism."
)


def segment(name, **fields):
    """`segment("OBR", f3="A1")` has A1 in OBR-3."""
    values = {int(key[1:]): value for key, value in fields.items()}
    first = 2 if name == "MSH" else 1
    return "|".join([name, *(values.get(n, "") for n in range(first, max(values, default=1) + 1))])


def msh(**fields):
    usual = {"f2": "^~\\&", "f3": "RIS", "f4": "GENERAL", "f5": "RADSECT", "f6": "GENERAL"}
    usual |= {"f7": "20260304101500", "f9": "ORU^R01", "f10": "M1", "f11": "P", "f12": "2.5.1"}
    return segment("MSH", **usual | fields)


def pid(identifier="P100^^^GENERAL^MR", name="TEST^PATIENT"):
    return segment("PID", f1="1", f3=identifier, f5=name)


def obr(**fields):
    usual = {"f1": "1", "f3": "A100", "f4": CTPA, "f7": "20260304091500", "f24": "CT", "f25": "F"}
    return segment("OBR", **usual | fields)


def obx(value, kind="TX", code="18748-4", status="F", flag=""):
    return segment("OBX", f1="1", f2=kind, f3=code, f5=value, f8=flag, f11=status)


def escape(text):
    for character, name in zip("\\|^~&", "EFSRT", strict=True):
        text = text.replace(character, f"\\{name}\\")
    return text


def lines(text=REPORT, **obx_fields):
    return [obx(escape(line), **obx_fields) for line in text.split("\n")] if text else []


def message(*segments, charset="utf-8"):
    return "\r".join(segments).encode(charset)


PV1 = segment("PV1", f1="1", f2="E", f3="ED^12^B^GENERAL", f19="V7^^^GENERAL&1.2.840.1.3&ISO^VN")


def detailed(text=REPORT, **obr_fields):
    """An ORU that has every field of a report's context."""
    usual = {"f2": "PL9^EHR^1.2.840.1.2^ISO", "f3": "A100^RIS^1.2.840.1.4^ISO", "f27": "^^^^^S"}
    usual |= {"f16": "77^ORDER^OLA^^^DR^^^NPI&2.16.840.1.113883.4.6&ISO", "f17": "(555)010-0100"}
    usual |= {"f32": "88&READER&RAE&&&&MD", "f34": "99&TECH&TAM"}
    return message(
        msh(),
        pid("P100^^^GENERAL&1.2.840.1.1&ISO^MR"),
        PV1,
        segment("ORC", f1="RE", f28="R"),
        obr(**usual | obr_fields),
        obx("1.2.840.99.1", "ST", "113014^DICOM Study^DCM"),
        *lines(text, flag="AA"),
    )


def oru(text=REPORT, accession="A100", status="F", patient="P100", **obr_fields):
    """An ordinary ORU with one OBX a line."""
    return message(
        msh(),
        pid(f"{patient}^^^GENERAL^MR"),
        obr(f3=accession, f25=status, **obr_fields),
        *lines(text, status=status),
    )
