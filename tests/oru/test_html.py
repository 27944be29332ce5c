import pytest

from radsect import limits
from radsect.errors import Rejection
from radsect.oru.documents import plain_text


def shown(body, style=""):
    head = f"<head><title>Report</title><style><!-- {style} --></style>"
    return plain_text(f"<!DOCTYPE html><html>{head}<body>{body}</body></html>")


@pytest.mark.parametrize(
    "typed",
    [
        "Nodules are <4 mm and >6 mm, RV<LV &amp; a <b>mixed</b> size.",
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)> No clot. <b>End</b>",
        "<b>FINDINGS</b>\nThe label reads <html> or <br>.\nNo clot.",
        "<Addendum>\nNo clot.\n</Addendum>",
        "One.\nTwo <br>.\nThree.\nFour <p>x</p> <br>.\nFive.\nSix.\nSeven.",
    ],
)
def test_stray_markup_stays_text(typed):
    assert plain_text(typed) == typed


@pytest.mark.parametrize(
    "sent",
    [
        "FINDINGS:<br>No clot.<BR/>End.",
        "FINDINGS:<br>\nNo clot.<br>\nEnd.",
        "<b>FINDINGS:</b><br>No\n  clot.<br>End.",
        "<p>FINDINGS:<p>No&nbsp;clot.<p>End.",
        "<div>FINDINGS:<div>No clot.</div></div>End.<!-- Draft -->",
        "<html>FINDINGS:\nNo clot.\nEnd.</html>",
        "<pre>FINDINGS:\nNo clot.\nEnd.</pre>",
        "<?xml version='1.0'?><html xmlns='x'><h1>FINDINGS:</h1>No clot.<o:p></o:p><hr/>End.",
    ],
)
def test_tags_make_the_lines(sent):
    assert plain_text(sent) == "FINDINGS:\nNo clot.\nEnd."


@pytest.mark.parametrize(
    ("body", "style"),
    [
        ("There is <s>no</s> <del>such </del><strike><b>a</b></strike>clot.", ""),
        ("There is <span style='TEXT-DECORATION: underline line-through'>no</span> clot.", ""),
        ("There is <s><u style='text-decoration:none'>no</u></s> clot.", ""),
        ("There is <i hidden>no</i><i style='display: none !important'>no</i> clot.", ""),
        ("There is <i style='mso-hide:all'>no</i><i style='font-size:0pt'>no</i> clot.", ""),
        ("<p style='visibility:hidden'>No <b style='visibility:visible'>There is clot.</b>", ""),
        ("<s><p>Normal.</p><p>Negative.</p></s>There is clot.", ""),
        ("<p><s>Normal.</p><p>Negative.</s>There is clot.</p>", ""),
        ("<s>Normal.<div>Negative.</s>There is clot.</div>", ""),
        ("<p hidden><b>Normal.<p>There is clot.", ""),
        ("<table><tr><td><s>Normal.<tr><td>There is clot.</table>", ""),
        ("There is <script>a<b; '<p>no'</script><template>no</template>clot.", ""),
        ("There is <i class='a cs1'>no</i><i id=x>no</i> clot.", ".cs1,#x{display:none}"),
        (
            "<p class=a>There is <b><i>no</i></b> <i>clot.</i>",
            ".a b>i{text-decoration:line-through}",
        ),
        ("<p class='a b'>There is clot.", "p.b{display:block} .a{display:none}"),
        ("<p class=a style='display:block'>There is clot.", ".a{display:none}"),
        ("<p>There is clot.", "@media print{p{display:none}} p:hover,a:not(b){display:none}"),
        ("There is <i>no</i> clot.<style>@media screen{i{opacity:0}}</style>", ""),
    ],
)
def test_what_is_struck_out_or_hidden_is_not_text(body, style):
    assert shown(body, style) == "There is clot."


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        ("<input type=checkbox>No clot<br><input type=radio checked> Clot", "☐ No clot\n☑ Clot"),
        ("<img src=box_unchecked.gif>No <img alt=Checked>Yes<img alt=Logo>", "☐ No ☑ Yes"),
        ("Clot: <select><option>Absent<option selected>Present</select>.", "Clot: Present."),
        ("Size:<input value='4 mm'><input type=hidden value=9><button>Go</button>", "Size: 4 mm"),
        ("10<sup>3</sup> <font face=Symbol>&#163;</font>4 &le;5 &amp;lt;", "10³ ≤4 ≤5 &lt;"),
        ("<span style='font:9pt \"Wingdings\"'>¨</span> No clot", "☐ No clot"),
        ("<p>RV<LV, <4 mm, <see note> and a<b c</p>", "RV<LV, <4 mm, <see note> and a<b c"),
        ("<ol start=2><li>A<ul><li>B</ul><li><p>C</ol>D", "2. A\n  • B\n3. C\nD"),
        ("<ol type=a><li><s>A</s><li hidden>B<li>C</ol>", "b. C"),
        ("A<br><br>B<p>&nbsp;</p>C", "A\n\nB\nC"),
        ("<table><tr><td><p>Lungs:</p><td><p>Clear</p></table>End", "Lungs:\tClear\nEnd"),
        (
            "<table><tr><th>Site<th>Prior<th>Now<tr><td>RLL<td>Clot<td>None</table>",
            "Site\tPrior\tNow\nRLL\tPrior: Clot\tNow: None",
        ),
    ],
)
def test_forms_symbols_lists_and_tables_keep_their_meaning(body, meant):
    assert shown(body) == meant


@pytest.mark.parametrize(
    ("body", "style", "reason"),
    [
        ("No <!-- clot", "", "bad-encoding"),
        ("<title>No clot", "", "bad-encoding"),
        ("<input><label>No clot</label>", "input+label{display:none}", "bad-encoding"),
        ("<div>" * 1000, "", "too-large"),
        ("<br>" * 2 * limits.MARKUP_ELEMENTS, "", "too-large"),
        ("<div>" * 100, "a div div div div div div{display:none}", "too-large"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_rejected(body, style, reason):
    with pytest.raises(Rejection) as raised:
        shown(body, style)
    assert raised.value.reason == reason
