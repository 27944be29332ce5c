import pytest

from radsect.context import Clinician, Context, Identifier
from tests.support import messages
from tests.support.messages import lines, message, msh, obr, obx, pid, segment
from tests.support.reading import exam, read, report

UUID = "426D2726-51FC-89FE-A946-8596E80A80EB"


def test_every_field_is_read():
    assert report(messages.detailed()).context == Context(
        radiologists=(Clinician("RAE READER MD", "88"),),
        technologist=Clinician("TAM TECH", "99"),
        ordering_provider=Clinician("DR OLA ORDER", "77", "urn:oid:2.16.840.1.113883.4.6"),
        callback="(555)010-0100",
        priority="stat",
        interpretation="AA",
        visit=Identifier("V7", "urn:oid:1.2.840.1.3"),
        patient_class="E",
        location="ED, 12, B",
        placer=Identifier("PL9", "urn:oid:1.2.840.1.2"),
        filler=Identifier("A100", "urn:oid:1.2.840.1.4"),
        study_uids=("1.2.840.99.1",),
        confidentiality=("R",),
    )


@pytest.mark.parametrize(
    ("fields", "name", "value"),
    [
        ({"f32": "8^READER^RAE"}, "radiologists", (Clinician("RAE READER", "8"),)),
        (
            {"f32": "8&READER&&&&&&&H&1.2.3&ISO^2026"},
            "radiologists",
            (("READER", "8", "urn:oid:1.2.3"),),
        ),
        ({"f32": "Rae Reader"}, "radiologists", (Clinician("Rae Reader"),)),
        ({"f32": "^^"}, "radiologists", ()),
        ({"f16": "^van Order&van^Ola~9^OTHER"}, "ordering_provider", Clinician("Ola van Order")),
        ({"f16": "7^M\\XFF\\LLER"}, "ordering_provider", None),
        ({"f16": "7^" + "x" * 20_000}, "ordering_provider", None),
        ({"f17": "^WPN^FX^^^555^0100~^WPN^PH^^1^555^0101^7"}, "callback", "+1 555 0101 X7"),
        ({"f17": "^NET^Internet^a@b.test"}, "callback", ""),
        ({"f5": "URGENT", "f27": "1^^^^^O"}, "priority", "urgent"),
        ({"f5": "O"}, "priority", ""),
    ],
)
def test_fields_are_read_as_senders_write_them(fields, name, value):
    assert getattr(report(exam(*lines(), **fields)).context, name) == value


@pytest.mark.parametrize(
    ("authority", "system"),
    [
        ("H&1.2.3&ISO", "urn:oid:1.2.3"),
        ("&1.2.3", "urn:oid:1.2.3"),
        (f"H&{UUID}&GUID", f"urn:uuid:{UUID.lower()}"),
        ("H&https://h.test/Mrn&URI", "https://h.test/Mrn"),
        ("H&1.2.3&L", ""),
        ("H&GENERAL&ISO", ""),
        ("1.2.3", ""),
    ],
)
def test_only_a_universal_id_is_a_system(authority, system):
    assert report(message(msh(), pid(f"P1^^^{authority}^MR"), obr())).patient_system == system


def test_another_authoritys_id_does_not_get_the_configured_system():
    site = {"patient_authority": "General", "patient_system": "urn:oid:1.2.3"}
    sent = ("P1^^^GENERAL&1.2.9&ISO^MR", "P1", "P1^^^NORTH^MR", "P1^^^NORTH&1.2.4&ISO^MR")
    systems = [report(message(msh(), pid(one), obr()), **site).patient_system for one in sent]
    assert systems == ["urn:oid:1.2.3", "urn:oid:1.2.3", "", "urn:oid:1.2.4"]


@pytest.mark.parametrize(
    ("segments", "flag"),
    [
        ([obx("Clot.", flag="N"), obx("More.", flag="A~AA^Critical^HL70078")], "AA"),
        ([obx("Clot.", flag="Critical")], "AA"),
        ([obx("Clot.", status="D", flag="AA"), obx("None.", flag="N")], "N"),
        ([obx("Clot.", flag='""')], None),
        ([obx("Types|x|y|A")], None),
        ([obx("Clot.", status="W", flag="AA")], None),
    ],
)
def test_the_flag_is_the_gravest_that_stands(segments, flag):
    assert report(exam(*segments)).interpretation == flag


def test_each_exam_has_its_own_visit_timing_and_study():
    first = [pid("P1"), messages.PV1, "ORC|RE", segment("TQ1", f9="A"), obr(f3="A1"), *lines()]
    second = [pid("P2"), obr(f3="A2"), segment("TQ1", f9="R^Routine"), *lines(), "ZDS|1.2.4^PACS"]
    found = [one.context for one in read(message(msh(), *first, "IPC|||1.2.3", *second))]
    assert [(one.location, one.priority, one.study_uids) for one in found] == [
        ("ED, 12, B", "asap", ("1.2.3",)),
        ("", "routine", ("1.2.4",)),
    ]


def test_a_linked_exam_shares_the_flag_with_the_text():
    sent = message(msh(), pid(), obr(f3="A1"), obr(f3="A2"), *lines(flag="AA"))
    assert [one.interpretation for one in read(sent)] == ["AA", "AA"]


def test_a_document_names_its_signer_and_its_confidentiality():
    txa = segment("TXA", f2="DI", f9="1^AUTHOR", f12="D1", f18="V", f22="2^SIGNER")
    context = report(message(msh(f9="MDM^T02"), pid(), txa, *lines())).context
    assert (context.radiologists, context.confidentiality) == ((Clinician("SIGNER", "2"),), ("V",))
