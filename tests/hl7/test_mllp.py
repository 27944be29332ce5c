from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect.hl7.mllp import Deframer, Fault, Frame
from tests.support.messages import oru
from tests.support.senders import framed

FIRST, SECOND = oru(accession="A1"), oru(accession="A2")
PIECES = [b"\x0b", b"\x1c", b"\r", b"\n", b"\x1c\r", b"\x0bMSH|^~\\&|", b"MSH", b"\x00", b" ", b"x"]
PIECES += [b"\xef\xbb\xbf", b"BHS|", b"x" * 900]


def read(stream, cuts=(), largest=10_000):
    deframer = Deframer(largest)
    edges = [0, *sorted(cuts), len(stream)]
    return [frame for start, end in pairwise(edges) for frame in deframer.feed(stream[start:end])]


def test_frames_are_the_same_wherever_the_stream_is_cut():
    stream = framed(FIRST) + b"\n\x00" + framed(SECOND)
    for cut in range(len(stream)):
        assert read(stream, [cut]) == [Frame(FIRST), Frame(SECOND)]
    assert read(stream, range(len(stream))) == [Frame(FIRST), Frame(SECOND)]


@pytest.mark.parametrize(
    "text", [b"a\x0bb", b"a\x1cb", b"Loss of\x0bMSH-2 staining.", b"a\x0b FHS: 140", b"a\x0bPID|"]
)
def test_block_characters_in_text_do_not_cut_a_report(text):
    message = FIRST.replace(b"Both lungs", text)
    assert read(framed(message)) == [Frame(message)]


@pytest.mark.parametrize(
    "following",
    [
        FIRST,
        b"\xef\xbb\xbf" + FIRST,
        b"BHS|^~\\&\r" + FIRST,
        b"\xef\xbb\xbfFHS|\rBHS|\r" + FIRST,
        b"\r\n \x00" + FIRST,
        b"msh" + FIRST[3:],
        FIRST.decode().encode("utf-16"),
        FIRST[FIRST.index(b"PID") :],
        b"",
    ],
)
def test_half_a_frame_is_never_passed_off_as_a_message(following):
    stream = b"\x0b" + FIRST[:-20] + framed(following)
    for cuts in ((), range(len(stream))):
        half, whole = read(stream, cuts)
        assert (half.fault, whole) == (Fault.UNFINISHED, Frame(following))


def test_a_frame_that_lacks_its_start_block_is_kept():
    assert read(FIRST + b"\x1c\n" + framed(SECOND)) == [Frame(FIRST), Frame(SECOND)]


def test_padding_between_frames_is_not_half_a_frame():
    deframer = Deframer(10_000)
    assert deframer.feed(framed(FIRST) + b"\r\n\x00") == [Frame(FIRST)]
    assert not deframer.midway


def test_a_frame_past_the_limit_is_reported_at_once_and_not_held():
    deframer = Deframer(2000)
    (refused,) = deframer.feed(b"\x0b" + FIRST + b"x" * 3000)
    assert refused.fault is Fault.TOO_LARGE
    assert refused.content.startswith(FIRST)
    assert deframer.feed(b"x" * 100_000) == []
    assert deframer.held < 1000
    assert deframer.feed(b"\x1c\r" + framed(SECOND)) == [Frame(SECOND)]


def test_a_frame_of_exactly_the_limit_passes():
    stream = framed(FIRST)
    assert read(stream, range(len(stream)), len(FIRST)) == [Frame(FIRST)]
    assert read(stream, (), len(FIRST) - 1)[0].fault is Fault.TOO_LARGE


def test_a_frame_given_up_for_room_is_reported_at_its_end():
    deframer = Deframer(10_000)
    deframer.feed(b"\x0b" + FIRST[:100])
    deframer.make_room()
    assert deframer.feed(FIRST[100:]) == []
    assert deframer.feed(b"\x1c\r" + framed(SECOND)) == [
        Frame(FIRST[:100], Fault.NO_ROOM),
        Frame(SECOND),
    ]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join), st.integers(10, 40))
def test_any_stream_reads_alike_whole_or_by_the_byte_and_the_next_frame_survives(noise, largest):
    stream = noise + framed(b"MSH|^~\\&|A")
    whole, by_byte = (
        [frame.fault or frame.content for frame in read(stream, cuts, largest)]
        for cuts in ((), range(len(stream)))
    )
    assert whole == by_byte
    assert whole[-1] == b"MSH|^~\\&|A"
