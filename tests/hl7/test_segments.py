import pytest

from tests.support.messages import REPORT, message, msh, obr, obx, oru, pid
from tests.support.reading import exam, fates, read, report, text

OPEN = "OBX|1|TX|18748-4||"
CLOSE = "||||||F"


@pytest.mark.parametrize("end", [b"\r", b"\n", b"\r\n", b"\r\r\n", b"\n\n", b"\x00\r\x00", b"\r  "])
def test_segments_end_in_any_line_end(end):
    found = report(oru(status="P").replace(b"\r", end))
    assert (found.text, found.status) == (REPORT, "preliminary")


@pytest.mark.parametrize("end", [b"\r", b"\n", b"\r\n"])
def test_add_joins_in_mid_word_and_in_mid_escape(end):
    data = exam(OPEN + "No emb", "ADD|olus \\T", "ADD|\\ no clot.\\.b", "ADD|r\\Clear." + CLOSE)
    assert fates(data.replace(b"\r", end)) == ["No embolus & no clot.\nClear."]


def test_add_carries_the_status_of_its_segment():
    assert report(exam(OPEN + "No", "ADD", "ADD| clot.||||||P", f25="")).status == "preliminary"


def test_add_after_a_closed_obx_continues_its_text():
    found = report(exam(obx("No embolus on the ri"), "ADD|ght. One on the le", "ADD|ft.|", f25=""))
    assert (found.text, found.status) == ("No embolus on the right. One on the left.", "final")


def test_add_that_repeats_the_closing_fields_continues_the_text():
    assert text(obx("No embolus on the ri"), "ADD|ght." + CLOSE) == "No embolus on the right."


@pytest.mark.parametrize("rest", ["inal", "|||||7^VAN DER^A", "inal|||||7^VAN\rADD| DER^A"])
def test_add_may_fall_after_the_text(rest):
    found = report(exam(obx("No clot."), f"ADD|{rest}", f25=""))
    assert (found.text, found.status) == ("No clot.", "final")


def test_add_continues_other_segments():
    data = message(msh(), "PID|1||P1", "ADD|23^^^H^MR", obr(), "NTE|1||No cl", "ADD|ot.|RE")
    assert (report(data).patient_id, report(data).text) == ("P123", "No clot.")


@pytest.mark.parametrize("line", ["IVC", "IVC reflux.", "PID is unlikely.", "CTA", "", "  x"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_raw_line_break_stays_in_the_text(line, end):
    assert text(obx(f"Clot.{end}{line}{end}IVC"), obx("End.")) == f"Clot.\n{line}\nIVC\nEnd."


def test_line_that_looks_like_a_segment_stays_in_the_text():
    sent = "Nodules:\nRUL|5 mm\nLLL|7 mm\nNo others."
    assert text(obx(sent)) == sent


def test_site_segments_neither_stop_nor_enter_the_text():
    between = ["ZDS|1.2.3", "DG1|1||I26", "QQQ|1|x"]
    assert text(OPEN + "One.", *between, obx("Two."), "ZZ1||||||||x") == "One.\nTwo."


def test_raw_line_break_in_another_field_is_harmless():
    data = message(msh(), pid(name="TEST\nPATIENT") + "||19700101", obr(f13="a\nb"), obx("Clot."))
    assert (report(data).text, report(data).status) == ("Clot.", "final")


@pytest.mark.parametrize(
    "segments",
    [
        [obx("One."), "An embolus."],
        ["An embolus."],
        ["BX|1|TX|x||An embolus.||||||F"],
        [obx("One."), "BX|1|TX|x||An embolus.||||||F"],
    ],
)
def test_line_that_belongs_nowhere_is_rejected(segments):
    assert fates(exam(*segments)) == ["bad-segment"]


@pytest.mark.parametrize(
    "data",
    [
        exam(obx("Half of"), "DSC|W4"),
        exam(OPEN + "Half of", "ADD", "DSC|W4|F"),
        message(msh(f14="W4"), obx("the rest.")),
        message(msh(f14="W4"), "ADD|the rest.", obr(), obx("Next exam.")),
        message(msh(f14="W4"), pid(), obr(), "OBX|31|TX|x||the rest."),
    ],
)
def test_fragment_is_rejected(data):
    assert fates(data) == ["incomplete"]


def test_empty_dsc_and_stray_msh_14_are_no_fragment():
    assert fates(message(msh(f14="AL"), pid(), obr(), obx("Whole."), "DSC|")) == ["Whole."]


@pytest.mark.parametrize("end", [b"", b" ", b"\\r", b"\\r\\n", b"^M", b"<CR>", b"#015", b"\t"])
@pytest.mark.parametrize("lost", [b"", b"PID", b"OBR", b"OBX", b"NTE"])
def test_lost_segment_ends_are_named(end, lost):
    (found,) = read(exam(obx("One é."), "NTE|1||A note.").replace(b"\r" + lost, end + lost))
    assert found.reason == "bad-segment"
    assert "line break" in found.detail


def test_words_that_end_like_a_segments_name_are_text():
    sent = exam(obx("See the OBX", code="1^URGENTE"), obx("RAPID"), "NTE|1||PID|", f4="1^CT LIPID")
    assert fates(sent) == ["See the OBX\nRAPID\nPID"]
