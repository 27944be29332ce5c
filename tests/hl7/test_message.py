import pytest
from hl7apy.parser import parse_message
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect import hl7
from tests.support.messages import message, msh, obr, obx, pid
from tests.support.reading import exam, fates, report, text

USUAL = "|^~\\&"


def with_delimiters(data, delimiters):
    return data.translate(bytes.maketrans(USUAL.encode(), delimiters.encode()))


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        (r"a \F\ \S\ \T\ \R\ \E\ b", "a | ^ & ~ \\ b"),
        (r"a\E\T\E\b", r"a\T\b"),
        ("heart & lungs, 5 mm^3", "heart & lungs, 5 mm^3"),
        (r"right\left, up\down\ ", "right\\left, up\\down\\"),
        (r"right\left\.br\next", "right\\left\nnext"),
        ("one~~two", "one\n\ntwo"),
        ("measures ~5 mm (~6 before)", "measures ~5 mm (~6 before)"),
        ("IMPRESSION: ~1. Clot. ~2. Fluid.", "IMPRESSION: \n1. Clot. \n2. Fluid."),
        (r"a\.br\b\.BR\c\.sp\d\.sp2\e\.sp 3\f", "a\nb\nc\nd\n\ne\n\nf"),
        (r"a\X0D0A\b\X0D\\X0A\c\X0a\d\X0D\e", "a\nb\nc\nd\ne"),
        (r"\.in+4\\.ti-2\\.nf\\H\No\N\\.sk 2\clot\.fi\.", "No clot."),
        (r"a\X000d\b\X000D000A\c\X00D\\X00A\d\X00A\\X00e9\.", "a\nb\nc\nd\né."),
        (r"Heart:\.Zt\Normal.", "Heart:\tNormal."),
        (r"\XE289A4\ 4, \XE2\\X89\\XA4\ 5", "≤ 4, ≤ 5"),
        (r"\X41\\X4 and \Zlocal\ ", "A\\X4 and \\Zlocal\\"),
        (r"odd \X414\.", "odd \\X414\\."),
        ("<4 mm <b>or</b> =SUM(1)", "<4 mm <b>or</b> =SUM(1)"),
    ],
)
def test_text_is_unescaped_once_and_the_rest_is_kept(sent, meant):
    assert text(obx(sent)) == meant


def test_usual_delimiters_are_text_when_others_are_declared():
    data = with_delimiters(exam(obx(r"A \T\ B~C\.br\D", code="&IMP")), "!@*$%")
    found = report(data.replace(b"$D!", b"$D | ^ ~ \\T\\ &!"))
    assert (found.text, found.patient_id) == ("A % B\nC\nD | ^ ~ \\T\\ &", "P100")
    assert found.marks == ((0, "impression"),)


@pytest.mark.parametrize("characters", ["^~\\&#", "^~\\", "^~", "^~&"])
def test_msh_2_may_be_longer_or_shorter(characters):
    found = report(message(msh(f2=characters), pid(), obr(), obx("#1 & #2~Next", code="&IMP")))
    assert (found.text, found.marks) == ("#1 & #2\nNext", ((0, "impression"),))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"\x0b\x1c\r", "empty"),
        (message(pid(), obr(), obx("Clot.")), "no-header"),
        (message(msh(f2="^~\\\\&"), obr()), "bad-header"),
        (message(msh(f2="^~\\&amp;"), obr()), "bad-header"),
        (message(msh(f9=""), obr()), "bad-header"),
    ],
)
def test_message_without_a_sound_header_is_rejected(data, reason):
    assert fates(data) == [reason]


@pytest.mark.parametrize(
    ("declared", "charset", "words"),
    [
        ("8859/1", "cp1252", "Löfgren’s 7 × 5"),
        ("iso-8859-1", "latin-1", "75°"),
        ("ISO_IR 100", "latin-1", "75°"),
        ("8859/2", "iso8859-2", "Łódź"),
        ("8859/15", "iso8859-15", "œdème"),
        ("Windows-1251", "cp1251", "тромб"),
        ("UNICODE UTF-8~8859/1", "utf-8", "≤ 4"),
        ("GB 18030-2000", "gb18030", "肺動脈億"),
        ("BIG-5", "big5", "許功蓋"),
        ("USA", "ascii", "plain"),
    ],
)
def test_msh_18_comes_before_the_sites_character_set(declared, charset, words):
    data = message(msh(f18=declared), pid(), obr(), obx(words), charset=charset)
    assert fates(data, charset="cp437") == [words]


@pytest.mark.parametrize("declared", ["", "ASCII"])
def test_undeclared_character_set_is_the_sites(declared):
    data = message(msh(f18=declared), pid(), obr(), obx("it’s \\XB0\\"), charset="cp1252")
    assert fates(data, charset="cp1252") == ["it’s °"]
    assert fates(data) == ["bad-charset"]


def test_unknown_character_set_is_not_guessed():
    data = message(msh(f18="KOI8-R"), pid(), obr(), obx("тромб"), charset="koi8-r")
    assert fates(data, charset="cp1252") == ["bad-charset"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r")))
def test_escaped_text_reads_back_the_same(words):
    syntax = hl7.Syntax("|", "^~\\&#", "utf-8")
    assert syntax.text(syntax.escaped(words)) == words


WORD = st.text("abcXYZ019éö.,-", min_size=1, max_size=8)
ESCAPE = st.sampled_from([f"\\{letter}\\" for letter in "FSTRE"])
LINE = st.builds("a{}z".format, st.lists(WORD | ESCAPE | st.just(" "), max_size=6).map("".join))


@settings(max_examples=40)
@given(
    identifiers=st.lists(st.tuples(WORD, st.sampled_from(["MR", "PI"])), min_size=1, max_size=3),
    accession=WORD,
    display=LINE,
    values=st.lists(st.lists(LINE, min_size=1, max_size=3), min_size=1, max_size=4),
    delimiters=st.sampled_from([USUAL, "!@*$%", "#:;/+"]),
    version=st.sampled_from(["2.3", "2.4", "2.5", "2.5.1", "2.6"]),
)
def test_reader_equals_hl7apy_on_conforming_messages(
    identifiers, accession, display, values, delimiters, version
):
    sent = message(
        msh(f12=version),
        pid("~".join(f"{number}^^^GENERAL&1.2&ISO^{kind}" for number, kind in identifiers)),
        obr(f3=f"{accession}^RIS", f4=f"71275^{display}^C4"),
        *(obx("~".join(lines)) for lines in values),
    )
    data = with_delimiters(sent, delimiters)
    theirs = parse_message(data.decode(), find_groups=False)
    ours = hl7.read(data)

    def spelled(element):
        return element.to_er7(theirs.encoding_chars)

    def plain(element):
        pieces = spelled(element).split(delimiters[3])
        meanings = dict(zip("FSRET", delimiters, strict=True))
        return "".join(meanings[piece] if n % 2 else piece for n, piece in enumerate(pieces))

    for mine, other in zip(ours.segments[1:], theirs.children[1:], strict=True):
        fields = {}
        for repetition in other.children:
            fields.setdefault(int(repetition.name[4:]), []).append(spelled(repetition))
        assert mine[0] == other.name
        assert {n: v.split(delimiters[2]) for n, v in enumerate(mine) if n and v} == fields
    found = report(data)
    typed = [cx for cx in theirs.pid.pid_3 if cx.cx_5.value == "MR"] or theirs.pid.pid_3
    assert found.patient_id == typed[0].cx_1.value
    assert found.facility == theirs.msh.msh_4.value
    assert found.accession == theirs.obr.obr_3.ei_1.value
    assert found.codes[0].display == plain(theirs.obr.obr_4[0].children[1])
    assert found.text.split("\n") == [plain(line) for one in theirs.obx for line in one.obx_5]
