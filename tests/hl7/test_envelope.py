import pytest
from hypothesis import given
from hypothesis import strategies as st

from radsect import limits
from radsect.hl7 import envelope
from tests.support.messages import message, msh, obr, obx, oru, pid
from tests.support.reading import exam, fates

BOM = b"\xef\xbb\xbf"
ONE, TWO = oru("One."), oru("Two.")
WRAPPINGS = {
    "plain": ONE + b"\r" + TWO,
    "no line end": ONE + TWO,
    "blank lines": b"\r\n" + ONE + b"\r\n \r\n" + TWO + b"\n\n\x1a",
    "mllp": b"\x0b" + ONE + b"\r\x1c\r\x0b" + TWO + b"\x1c\r",
    "nul padding": b"\x00\x00" + ONE + b"\r\x00\x00" + TWO + b"\x00" * 500,
    "byte-order marks": BOM + ONE + b"\r\n" + BOM + TWO,
    "byte-order mark after no line end": BOM + ONE + BOM + TWO,
    "batch": b"FHS|^~\\&|RIS\rBHS|^~\\&\r" + ONE + b"\r" + TWO + b"\rBTS|2\rFTS|1\r",
    "two batches": b"BHS|^~\\&\n" + ONE + b"\nBTS\nBHS|^~\\&\n" + TWO + b"\nBTS|1|Done\n",
    "batch with other delimiters": b"FHS!@*$%\r" + ONE + b"\r" + TWO + b"\rBTS!2\rFTS!1",
    "everything": BOM + b"\x0bFHS|^~\\&\r\n\x1c\r\x0b" + ONE + b"\x1c\r\x00\x0b" + BOM + TWO
    + b"\r\x1c\r\x0bFTS|1\r\x1c\r",
}  # fmt: skip


@pytest.mark.parametrize("name", WRAPPINGS)
def test_messages_come_out_of_their_wrapping(name):
    assert envelope.split(WRAPPINGS[name]) == [ONE, TWO]


@given(st.sampled_from(list(WRAPPINGS.values())), st.integers(1, 40))
def test_where_a_stream_is_cut_makes_no_difference(data, size):
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    assert list(envelope.stream(chunks)) == [ONE, TWO]


def test_each_message_of_a_batch_has_its_own_character_set():
    def sent(declared, charset):
        return message(msh(f18=declared), pid(), obr(), obx("Löfgren."), charset=charset)

    frames = [sent("8859/1", "latin-1"), sent("", "latin-1"), sent("UNICODE UTF-8", "utf-8")]
    data = BOM + b"BHS|^~\\&\r" + b"".join(b"\x0b" + one + b"\x1c\r" for one in frames)
    assert fates(data) == ["Löfgren.", "bad-charset", "Löfgren."]


def test_damaged_header_does_not_join_the_message_before_it():
    assert fates(ONE + b"\r" + TWO.replace(b"^~\\&", b"", 1)) == ["One.", "bad-header"]


def test_frame_without_a_header_does_not_join_the_message_before_it():
    headless = message(obx("Another patient's text."))
    assert fates(b"\x0b" + ONE + b"\x1c\r\x0b" + headless + b"\x1c\r") == ["One.", "no-header"]


def test_text_before_the_first_header_is_rejected_alone():
    assert fates(b"Export of 4 March\n" + ONE) == ["no-header", "One."]


def test_last_line_that_starts_like_a_batch_trailer_is_text():
    sent = "A nodule.\nBTS: follow up in a year."
    assert fates(exam(obx(sent))) == [sent]


@pytest.mark.parametrize(
    "data", [b"PID|1||7", b"\r\nOBX|1|TX", b"msh|^~\\&|", b"PID!1!!7", b"ear.||F\rOBX|2|TX|"]
)
def test_segments_without_a_header_are_not_plain_text(data):
    assert envelope.is_hl7(data)


@pytest.mark.parametrize("data", [b"CTA | chest", b"MSH2 carrier.", b"PID: 7\nOBR: none", b""])
def test_prose_is_not_hl7(data):
    assert not envelope.is_hl7(data)


def test_endless_message_is_cut_and_the_next_one_is_read():
    chunks = [ONE, *[b"x" * (1 << 20)] * 60, b"\r" + TWO]
    cut, following = envelope.stream(chunks)
    assert len(cut) < limits.MESSAGE_BYTES + (1 << 20)
    assert fates(cut) + fates(following) == ["too-large", "Two."]


@pytest.mark.parametrize("last", [ONE, exam('OBX|1|TX|x||It is 5", or "large".')], ids=len)
@pytest.mark.parametrize(
    "around",
    [
        b'"%b"',
        b"'%b\r'\r\n",
        b'7,"%b",2026-03-04\n',
        b"2026-03-04 10:15:00,123 INFO [main] Received: %b\n",
        b"[10:15:00] Got a message\n%b\n[10:15:01] Sent an ACK\n  at once\n",
        b"INFO|channel 3|\x0b%b\x1c\r\n",
        b'ts=1772619300 message="%b"\n',
    ],
)
def test_messages_come_out_of_quotes_and_logs(around, last):
    data = around % last * 3
    assert envelope.split(around % last) == [last]
    assert list(envelope.stream(data[at : at + 7] for at in range(0, len(data), 7))) == [last] * 3


def test_text_that_looks_like_a_log_is_kept():
    sent = exam("OBX|1|TX|x||Called.\n2026-03-04 10:15 Read back: ")
    assert fates(sent + TWO) == ["Called.\n2026-03-04 10:15 Read back:", "Two."]
