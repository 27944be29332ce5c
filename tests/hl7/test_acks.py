import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.core import Message
from hl7apy.parser import parse_message, parse_segments
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect import hl7
from radsect.hl7 import acks
from radsect.hl7.acks import Verdict
from radsect.hl7.mllp import Deframer, Frame
from tests.support.messages import msh
from tests.support.senders import framed

STRICT = VALIDATION_LEVEL.STRICT
NOW = "20260304151500+0000"


def header(**fields):
    return hl7.read_header(msh(**fields).encode())


def ack(sent, verdict=Verdict.STORED):
    return acks.build(sent, verdict, acks.code(sent, verdict), "ID1", NOW)


def test_sender_and_receiver_swap_and_the_control_id_is_echoed():
    assert ack(header(f3="RIS^1.2^ISO", f4="EAST", f6="WEST", f10="C\\F\\7")) == (
        b"MSH|^~\\&|RADSECT|WEST|RIS^1.2^ISO|EAST|20260304151500+0000||ACK^R01^ACK|ID1|P|2.5.1\r"
        b"MSA|AA|C\\F\\7\r"
    )


@pytest.mark.parametrize("version", ["2.2", "2.3", "2.3.1", "2.4", "2.5", "2.5.1", "2.6", "2.8"])
def test_every_answer_is_valid_in_the_senders_version(version):
    for verdict in Verdict:
        written = ack(header(f12=version), verdict).decode()
        # hl7apy cannot tell the structure from the MSH-9 of an early version.
        parsed = Message("ACK", version=version, validation_level=STRICT)
        parsed.children = parse_segments(written, version, validation_level=STRICT)
        assert parsed.validate()
        assert parsed.msh.msh_12.value == version
        assert parsed.msa.msa_2.value == "M1"
        assert verdict.value.text in written


@pytest.mark.parametrize(
    ("accept", "application", "stored", "unavailable", "too_large"),
    [
        ("", "", "AA", "AR", "AE"),
        ("USA", '""', "AA", "AR", "AE"),
        ("AL", "NE", "CA", "CE", "CR"),
        ("AL", "AL", "CA", "CE", "CR"),
        ("al", "", "CA", "CE", "CR"),
        ("NE", "AL", "AA", "AR", "AE"),
        ("ER", "AL", "AA", "CE", "CR"),
        ("ER", "NE", "", "CE", "CR"),
        ("SU", "NE", "CA", "", ""),
        ("NE", "NE", "", "", ""),
    ],
)
def test_msh_15_and_16_choose_the_answer(accept, application, stored, unavailable, too_large):
    sent = header(f15=accept, f16=application)
    verdicts = (Verdict.STORED, Verdict.UNAVAILABLE, Verdict.TOO_LARGE)
    assert [acks.code(sent, verdict) for verdict in verdicts] == [stored, unavailable, too_large]
    assert acks.code(sent, Verdict.STORED, original_mode=True) == "AA"


def test_the_senders_delimiters_and_bytes_come_back():
    sent = b"MSH#$%!+#RIS#H\xd4PITAL#####ADT$A01#7#T#2.4######8859/1"
    assert ack(hl7.read_header(sent)) == (
        b"MSH#$%!+###RIS#H\xd4PITAL#20260304151500!T!0000##ACK$A01$ACK#ID1#T#2.4######8859/1\r"
        b"MSA#AA#7\r"
    )


def test_a_frame_without_a_header_gets_a_readable_answer():
    parsed = parse_message(ack(acks.NO_HEADER, Verdict.UNREADABLE).decode())
    assert parsed.msa.msa_1.value == "AE"


@settings(max_examples=300)
@given(
    st.sampled_from([b"MSH|^~\\&|", b"MSH|^~|", b"MSH.^~\\&.", b"MSH|+:\\.#|"]),
    st.lists(
        st.sampled_from([*(bytes([n]) for n in b"|||.^\\\x0b\x1c\xe9 "), b"2.3"]), max_size=40
    ),
    st.sampled_from(Verdict),
)
def test_any_header_gets_one_whole_frame_with_the_right_code(start, rest, verdict):
    written = ack(hl7.read_header(start + b"".join(rest)), verdict)
    assert Deframer(100_000).feed(framed(written)) == [Frame(written)]
    assert hl7.read(written, "latin-1").segments[1][:2] == ["MSA", verdict.value.application]
