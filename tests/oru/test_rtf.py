import pytest
from hypothesis import given
from hypothesis import strategies as st

from radsect import limits
from radsect.errors import Reason, Rejection
from radsect.oru.documents import plain_text

HEAD = (
    r"{\rtf1\ansi\deff0{\fonttbl{\f0 Arial;}{\f1\fcharset2{\*\panose 05}Symbol{\*\falt Times};}"
    r"{\f2\fcharset2 Wingdings;}{\f3\fcharset2 Wingdings 2;}{\f4\fcharset128 MS Gothic;}}"
    r"{\stylesheet{\f0 Normal;}{\s1\v\sbasedon0 Prompt;}{\s2\sbasedon1 Hint;}"
    r"{\*\cs10\additive\strike Gone;}{\*\cs11\super Power;}{\s3\sbasedon3 Ring;}}"
    r"{\*\listtable{\list{\listlevel\levelnfc0\levelstartat1}{\listlevel\levelnfc4}\listid7}}"
    r"{\*\listoverridetable{\listoverride\listid7\ls1}}"
)


def shown(body):
    return plain_text(HEAD + body + "}")


def field(instruction, result=""):
    return rf"{{\field{{\*\fldinst {{{instruction}}}}}{{\fldrslt {result}}}}}"


@pytest.mark.parametrize(
    "body",
    [
        r"There is {\strike no} clot.",
        r"There is \strike no \strike0 clot.",
        r"There is \striked1 no \striked0 clot.",
        r"There is \v no \v0 clot.",
        r"There is \v\strike no \plain clot.",
        r"There is \v\strike no \strike0 such \v0 clot.",
        r"There is {\strike n{\b\'f6}\u8804?\tab }clot.",
        r"There is {\deleted\revauthdel1 no\par }{\revised clot}.",
        r"There is {\mvf no }clot.",
        r"There is {\cs10 no }{\cs10\strike0 clot}.",
        r"\pard\s1 Normal.\par\pard\s2 Normal.\par\pard\s3 There is clot.",
        r"{\strike Normal.\par Negative.}\par There is clot.",
        r"{\listtext 1.\tab}{\strike Normal.}\par There is clot.",
        r"There is {\strike " + field("REF a", "no") + r"{\footnote Not so.}} clot.",
        r"{\header Page 1}There is {\*\annotation Sure?}{\pict\bin3 }{}00}clot.{ \*\new a}",
    ],
)
def test_what_is_struck_out_hidden_or_deleted_is_not_text(body):
    assert shown(body) == "There is clot."


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        (r"{\f1\'a3}4 {\f1 m}m {\f1\'b3\'b1\'b4} \'a3", "≤4 μm ≥±× £"),
        (r"{\f1\u-3933\'a3}4 {\f1\u181?}m {\f1\u179\'b3}", "≤4 µm ≥"),
        (field(r'SYMBOL 179 \\f "Symbol" \\s 10', r"\f1\fs20") + "4", "≥4"),
        (r"8 x 10{\super 3} mm\super 3\nosupersub  or 10{\up6 -}{\up6 2}", "8 x 10³ mm³ or 10⁻²"),
        (r"10{\cs11 2.5}, CO{\sub 2}, 4{\super th}, SUV{\sub max}", "10²·⁵, CO₂, 4th, SUVmax"),
        (r"{\up2 A 4 mm nodule.}", "A 4 mm nodule."),
        (r"{\f4\'83A\'94\'78} \uc2\u8804\'81\'85 \uc0\u-10179\u-8704", "ア肺 ≤ 😀"),
        (r"{\upr{?}{\*\ud{\u8804?}}} non\_occlu\-sive\emdash a", "≤ non-occlusive—a"),
        (r"{\f2\'a8} No clot\line{\f2\'fe} Clot {\f2 ox\u-3843?}", "☐ No clot\n☑ Clot ☐☑☑"),
        (r"{\f3\'a3} No clot {\f3 R} Clot {\f2\'e0\'21}", "☐ No clot ☑ Clot →\ufffd"),
    ],
)
def test_symbols_and_scripts_keep_their_meaning(body, meant):
    assert shown(body) == meant


@pytest.mark.parametrize(
    ("form", "result", "meant"),
    [
        (r"\fftype1\ffres25\ffdefres0", "", "☐"),
        (r"\fftype1\ffres25\ffdefres1", "", "☑"),
        (r"\fftype1\ffres0\ffdefres1", "", "☐"),
        (r"\fftype1\ffres1{\*\ffname Box}\ffdefres0", " ", " ☑"),
        (r"\fftype2\ffres1\ffdefres0{\*\ffl Absent}{\*\ffl Pr\'e9sent}", "", "Présent"),
        (r"\fftype2\ffres25\ffdefres0{\*\ffl Absent}{\*\ffl Present}", "", "Absent"),
        (r"\fftype2\ffres1{\*\ffl Absent}{\*\ffl Present}", "Present", "Present"),
        (r"\fftype0{\*\ffdeftext Normal}", "Large", "Large"),
    ],
)
def test_form_field_gives_its_answer(form, result, meant):
    assert shown("(" + field(rf"FORM {{\*\formfield{{{form}}}}}", result) + ")") == f"({meant})"


BOX = r"{\shp{\*\shpinst{\sp{\sn fHidden}{\sv 0}}{\shptxt Clot.\par}}%s}"
OLD_BOX = r"{\*\do\dptxbx{\dptxbxtext Clot.\par}}"


@pytest.mark.parametrize("box", [BOX % "", BOX % rf"{{\shprslt{OLD_BOX}}}", OLD_BOX])
def test_text_box_is_read_once_and_cuts_no_sentence(box):
    assert shown(rf"There is no {box}fluid.\par End.") == "There is no fluid.\nClot.\nEnd."
    assert shown(rf"{box}No fluid.") == "Clot.\nNo fluid."


def test_hidden_text_box_is_left_out():
    assert shown((BOX % "").replace("sv 0", "sv 1") + rf"{{\v{OLD_BOX}}}End.") == "End."


def test_footnote_follows_its_paragraph():
    note = r"{\super\chftn}{\*\footnote\pard{\super\chftn} Motion limits this.}"
    assert shown(rf"No clot{note} is seen.\par End.") == (
        "No clot[1] is seen.\n[1] Motion limits this.\nEnd."
    )


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        (r"{\listtext 3.\tab}\pard\ls1 A\par\pard B", "3. A\nB"),
        (r"{\pntext\f1\'b7\tab}{\*\pn\pnlvlblt{\pntxtb\'b7}}A\par B\par", "• A\n• B"),
        (r"{\*\pn\pnlvlbody\pndec\pnstart2{\pntxta .}}A\par B\par\pard C", "2. A\n3. B\nC"),
        (r"\ls1 A\par\ilvl1 B\par C\par\ilvl0 D\par", "1. A\n  a. B\n  b. C\n2. D"),
        (r"{\listtext\f2 q\tab}A\par{\listtext\f2 q\tab}B", "• A\n• B"),
        (r"{\listtext\f2 q\tab}A\par{\listtext\f2\'fe\tab}B", "☐ A\n☑ B"),
    ],
)
def test_list_keeps_its_numbers(body, meant):
    assert shown(body) == meant


def table(*rows, first=""):
    cells = ("".join(rf"\pard\intbl {cell}\cell" for cell in row.split("|")) for row in rows)
    return "".join(rf"\trowd{first * (not n)}\cellx9{row}\row" for n, row in enumerate(cells))


@pytest.mark.parametrize(
    ("body", "last_line"),
    [
        (table("Lungs|Clear|Stable", r"Heart|Large\par|New"), "Heart\tLarge\tNew"),
        (table("Site|Prior|Now", "RLL|Clot|None", first=r"\trhdr"), "RLL\tPrior: Clot\tNow: None"),
        (table("|Right|Left", "Clot||Lobar"), "Clot\tLeft: Lobar"),
        (table("Finding|Present|Absent", "Clot||X"), "Clot\t☑ Absent"),
        (table("|Right|Left") + r"\pard Next\par" + table("a|b|c"), "a\tb\tc"),
        (table("a|b") + r"\pard End.", "End."),
        (
            r"\intbl a\nestcell b\nestcell{\*\nesttableprops\trowd\nestrow}"
            r"{\nonesttables\par}\cell\row",
            "a\tb",
        ),
    ],
)
def test_row_of_a_table_reads_by_itself(body, last_line):
    assert shown(body).split("\n")[-1] == last_line


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (r"{\mmath{\*\moMath{\mr 4}}}", "bad-encoding"),
        (r"{\object\objocx{\*\objclass Forms.CheckBox.1}} No clot", "bad-encoding"),
        (r"\'8", "bad-encoding"),
        (r"\'81", "bad-encoding"),
        ("{" * 5000 + "}" * 5000, "too-large"),
        ("{}" * limits.MARKUP_ELEMENTS, "too-large"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_rejected(body, reason):
    with pytest.raises(Rejection) as raised:
        shown(body)
    assert raised.value.reason == reason


def test_deepest_document_is_read():
    depth = limits.MARKUP_DEPTH - 1
    assert shown(r"{\footnote " * depth + "Clot." + "}" * depth) == "Clot."


WORDS = "par cell row u u-5 u99 uc bin2 field fldinst footnote shp ls1 ilvl-1 s1 cs f f1 pn * 'a3 v"
PIECE = st.sampled_from([f"\\{word} " for word in WORDS.split()] + ["text"])
BODY = st.recursive(PIECE, lambda inner: st.lists(inner).map(lambda x: "{" + "".join(x) + "}"))


@given(BODY)
def test_no_markup_revives_struck_text_or_crashes(body):
    try:
        assert "text" not in shown(r"{\strike " + body + "}")
    except Rejection as rejection:
        assert rejection.reason is Reason.BAD_ENCODING
