import orjson
import pytest

from tests.support import running
from tests.support.messages import lines, message, msh, obr, pid
from tests.support.reading import report

CONFIG = """
timezone = "America/New_York"
exam_codes = { IMG1 = "head-ct" }

[facilities.North]
timezone = "Europe/Oslo"
charset = "cp1252"
patient-system = "urn:oid:1.2.1"
patient_authority = "REGION"
accession_fields = ["OBR-18"]
statuses = { D = "preliminary" }
exam_codes = { IMG1 = "ctpa" }

[facilities."1.2.9"]
patient_system = "urn:oid:1.2.2"
"""


def sent(facility, charset="utf-8"):
    order = obr(f4="IMG1", f18="ACC", f25="D")
    patient = pid("P1^^^LOCAL^MR~R1^^^REGION^PI")
    return message(msh(f4=facility), patient, order, *lines("A 3 µm nodule."), charset=charset)


def test_each_facility_is_read_with_its_own_settings(tmp_path):
    (tmp_path / "site.toml").write_text(CONFIG)
    given = b"\r".join([sent("NORTH", "cp1252"), sent("SOUTH^1.2.9^ISO"), sent("WEST")])
    done = running.run("convert", "--config", tmp_path / "site.toml", stdin=given)
    assert [
        (
            one["subject"]["identifier"].get("system"),
            one["subject"]["identifier"]["value"],
            one["identifier"][0]["value"],
            one["effectiveDateTime"][-6:],
            one["status"],
            next(x["valueCode"] for x in one["extension"] if x["url"].endswith("/exam")),
        )
        for one in map(orjson.loads, done.stdout.splitlines())
    ] == [
        ("urn:oid:1.2.1", "R1", "ACC", "+01:00", "preliminary", "chest-ct"),
        ("urn:oid:1.2.2", "P1", "A100", "-05:00", "final", "head-ct"),
        (None, "P1", "A100", "-05:00", "final", "head-ct"),
    ]


@pytest.mark.parametrize("charset", ["utf-8", "iso8859-2"])
def test_a_facilitys_name_need_not_be_ascii(charset):
    tables = {"Łódź": {"charset": charset, "patient_system": "urn:x:1"}}
    given = message(msh(f4="Łódź"), pid(), obr(), charset=charset)
    assert report(given, facilities=tables).patient_system == "urn:x:1"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (['{"A": {"zone": "UTC"}}'], "A.zone: Extra inputs"),
        (['{"A": {"timezone": "Mars"}}'], "A.timezone: invalid timezone"),
        (['{"A": {}, "a": {}}'], "a name of its own"),
        (["A=1"], "each facility is a table"),
        (['{"A": {}}', "--patient-system", "urn:x:1"], "move patient_system into the table"),
    ],
)
def test_a_bad_table_stops_start_up(flags, complaint):
    done = running.run("convert", "--facilities", *flags)
    assert (done.returncode, complaint in done.stderr.decode()) == (2, True), done.stderr
