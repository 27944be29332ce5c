import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect.commands.check import departures
from tests.support import running
from tests.support.messages import lines, message, msh, obr, obx, oru, pid

HEADER = msh(f9="ORU^R01^ORU_R01")
CONFORMING = message(HEADER, pid(), obr(), *lines())


def notes(data):
    return "\n".join(departures(data, "utf-8"))


def test_a_conforming_message_has_no_departures_even_with_a_z_segment():
    assert notes(message(HEADER, pid(), "ZPF|1|x", obr(), *lines())) == ""


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (message(HEADER, pid(name=""), obr(), obx("a")), "PID-5 is required, and missing"),
        (message(HEADER, pid(), obr(f7="yesterday"), obx("a")), "OBR-7: yesterday is not"),
        (message(HEADER, pid(), obr(f25="Final"), obx("a")), "not in table HL70123"),
        (message(HEADER, pid(), obr(f18="a^b"), obx("a")), "OBR-18 has parts"),
        (message(HEADER, pid(), obr(), obx("heart & lungs")), "unescaped &"),
        (message(HEADER, pid(), obr(), obx("a"), "AL1|1"), "AL1 stands where ORU_R01 has no"),
        (message(msh(f12="9"), pid(), obr(), obx("a")), "MSH-12 is '9'"),
        (message(msh(f9="QQQ^Q99"), pid()), "no message structure QQQ_Q99"),
        (CONFORMING + b"\xe9", "byte 0xE9"),
        (b"PID|1||P1", "does not start with an MSH"),
        (message(HEADER, pid(), obr(), *[obx("x" * 400)] * 5000), "Only its first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_departure_is_named(data, expected):
    assert expected in notes(data)


def test_other_line_ends_are_noted_once_and_do_not_hide_the_segments():
    (note,) = departures(CONFORMING.replace(b"\r", b"\r\n"), "utf-8")
    assert "line feeds" in note


@settings(max_examples=40)
@given(st.integers(0, 250), st.integers(0, 30), st.binary(max_size=6))
def test_damage_anywhere_gives_notes_and_no_exception(at, length, damage):
    found = list(departures(CONFORMING[:at] + damage + CONFORMING[at + length :], "utf-8"))
    assert all(isinstance(note, str) and note for note in found)


def test_check_shows_what_was_read_and_fails_only_for_a_rejection(tmp_path):
    good, bad = tmp_path / "good.hl7", tmp_path / "bad.hl7"
    good.write_bytes(oru(status="Final", accession="A1\x1b[2J"))
    bad.write_bytes(message(HEADER, pid(), obx("No order.")))

    done = running.run("check", good)
    assert done.returncode == 0
    for expected in (b"OBR-25", b"Status: final", b"Patient: P100", b"An embolus fills"):
        assert expected in done.stdout
    assert b"\x1b" not in done.stdout
    done = running.run("check", bad)
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"rejected (no-order)" in done.stdout
