import re

from hypothesis import given
from hypothesis import strategies as st

from radsect.keys import input_key
from tests.support.messages import message, msh, oru, pid


def test_every_message_of_a_patient_has_one_key():
    admission = message(msh(f9="ADT^A01", f10="M9"), pid("V7^^^X^VN~P100^^^GENERAL^MR"))
    other_line_ends = oru(status="C", accession="A2").replace(b"\r", b"\n")
    undecodable = oru() + b"\xe9"
    wrapped = b"\xef\xbb\xbfBHS|^~\\&\r" + oru()
    assert len(set(map(input_key, [oru(), admission, other_line_ends, undecodable, wrapped]))) == 1


def test_patients_and_facilities_have_their_own_keys():
    elsewhere = message(msh(f4="OTHER"), pid())
    assert len(set(map(input_key, [oru(), oru(patient="P101"), elsewhere]))) == 3


@given(st.sampled_from([b"", b"MSH|^~\\&|A|", msh().encode() + b"\rPID|1||"]), st.binary())
def test_any_bytes_have_a_key_that_is_only_a_hash(start, rest):
    assert re.fullmatch(rb"[0-9a-f]{32}", input_key(start + rest))
