import html
import re

from hypothesis import given
from hypothesis import strategies as st

from radsect.formats import as_html
from radsect.formats.fhir import SILENCE
from radsect.sentence import FLAGS
from tests.support import messages
from tests.support.messages import oru

MARKUP = "\"'><script>alert(1)</script>"
PIECES = [
    "FINDINGS:",
    "Lungs:",
    "1. ",
    "No embolus.",
    " The liver is fatty. ",
    "\n",
    "&lt;",
    MARKUP,
]


def page(engine, report):
    return engine.render(engine.convert(report)[0], "html").decode()


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip))
def test_the_prose_is_the_whole_text_unchanged(engine, text):
    prose = re.search(r'<div class="prose">(.*?)</div>', page(engine, text), re.DOTALL)[1]
    assert html.unescape(re.sub(r"<span.*?</span>|<.*?>", "", prose, flags=re.DOTALL)) == text


def test_markup_in_any_field_stays_text(engine):
    text = f"FINDINGS:\nLungs: {MARKUP}\nIMPRESSION: {MARKUP}"
    shown = page(engine, oru(text, MARKUP, patient=MARKUP, f4=f"79077-4^{MARKUP}^LN"))
    assert "<script" not in shown
    assert shown.count("&lt;script&gt;") >= 6


def test_pulmonary_arteries_come_first_even_when_the_report_is_silent(engine):
    shown = page(engine, "FINDINGS: The liver is fatty.")
    assert re.findall(r"<h4>.*?([\w ]+)</h4>", shown) == ["Pulmonary arteries", "Upper abdomen"]
    assert SILENCE in shown


def test_each_link_has_one_target_among_several_versions(engine):
    results = engine.convert_many([oru(status="P"), oru()])
    shown = b"".join(map(as_html.render, results)).decode()
    targets = re.findall(r' id="(.*?)"', shown)
    assert len(set(targets)) == len(targets) > 0
    assert set(re.findall(r'href="#(.*?)"', shown)) <= set(targets)


def test_flags_say_why_they_were_raised(engine):
    assert FLAGS["addendum"] in page(engine, f"{messages.REPORT}\nADDENDUM: No embolus is seen.")


def test_other_outcomes_are_shown_too(engine):
    assert "Rejected: no-header" in page(engine, "PID|1||P1\rOBX|1|TX|||Text.")
    assert "No bleed." in page(engine, oru("No bleed.", f4="70450^CT HEAD^C4"))
    assert "withdrawn" in page(engine, oru("", status="X"))
