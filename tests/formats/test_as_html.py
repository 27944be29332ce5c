import html
import re

from hypothesis import given
from hypothesis import strategies as st

from radsect.formats import as_html
from radsect.formats.fhir import SILENCE
from radsect.report import Outcome, Reading, Report, Result
from radsect.sentence import FLAGS, ROLES, Passage, Role, Sentence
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
    passages = re.findall(r'<div class="prose">(.*?)</div>', page(engine, text), re.DOTALL)
    shown = [re.sub(r"<span.*?</span>|<.*?>", "", one, flags=re.DOTALL) for one in passages]
    (result,) = engine.convert(text)
    said = [text[start:end].rstrip() for start, end, _ in result.passages]
    assert list(map(html.unescape, shown)) == list(filter(None, said))


def test_the_embolism_status_comes_first_with_its_evidence_and_what_it_is(engine):
    header = page(engine, oru()).partition("<article")[2].partition("</header>")[0]
    assert '<b class="embolism present">Present</b>' in header
    assert "An embolus fills the left lower lobe pulmonary artery." in header
    assert "records the radiologist's statement" in header
    assert "2026-03-04 09:15 UTC-05:00" in header


def test_a_passage_that_is_left_out_says_why(engine):
    roles = re.findall(r'<p class="role">\s*<b>(\w+)</b>\s*(.*?)\s*</p>', page(engine, oru()))
    assert [(role, html.unescape(why)) for role, why in roles] == [
        ("History", f"In no section. {ROLES['history']}"),
        ("Findings", ""),
        ("Impression", ""),
    ]


def test_a_banner_inside_a_sentence_is_no_part_of_it():
    text = "The lungs are\nPage 1 of 2\nclear."
    whole = Sentence("The lungs are clear.", 0, len(text), ("lungs-airways",), 0.9, ())
    roles = [(0, 14, Role.FINDINGS), (14, 26, Role.FURNITURE), (26, len(text), Role.FINDINGS)]
    reading = Reading(passages=tuple(Passage(*one) for one in roles))
    shown = as_html.article(Result(Outcome.SECTIONED, Report("r", text), (whole,), reading=reading))
    pieces = re.findall(r'class="sentence [^>]*>(?:<span.*?</span>)?([^<]*)', shown)
    assert (pieces, shown.count("Page 1 of 2")) == (["The lungs are\n", "clear."], 1)


def test_markup_in_any_field_stays_text(engine):
    text = f"FINDINGS:\nLungs: {MARKUP}\nIMPRESSION: {MARKUP}"
    shown = page(engine, oru(text, MARKUP, patient=MARKUP, f4=f"79077-4^{MARKUP}^LN"))
    assert "<script" not in shown
    assert shown.count("&lt;script&gt;") >= 6


def test_pulmonary_arteries_come_first_even_when_the_report_is_silent(engine):
    shown = page(engine, "FINDINGS: There is a small left pneumothorax.")
    assert re.findall(r"<h4>.*?([\w ]+)</h4>", shown) == ["Pulmonary arteries", "Pleura"]
    assert SILENCE in shown


def test_each_link_has_one_target_among_several_versions(engine):
    results = engine.convert_many([oru(status="P"), oru()])
    shown = b"".join(map(as_html.render, results)).decode()
    targets = re.findall(r' id="(.*?)"', shown)
    assert len(set(targets)) == len(targets) > 0
    assert set(re.findall(r'href="#(.*?)"', shown)) <= set(targets)


def test_flags_say_why_they_were_raised(engine):
    (result,) = engine.convert(f"{messages.REPORT}\nADDENDUM: No embolus is seen.")
    unsure = result.sentences[0]._replace(flags=("low-confidence",), confidence=0.96)
    shown = as_html.article(result._replace(sentences=(unsure, *result.sentences[1:])))
    assert FLAGS["low-confidence"] in shown
    assert "96%" not in shown.partition("</header>")[2]
    assert "Addendum: No embolus is seen." in shown


def test_other_outcomes_are_shown_too(engine):
    assert "Rejected: no-header" in page(engine, "PID|1||P1\rOBX|1|TX|||Text.")
    assert "No bleed." in page(engine, oru("No bleed.", f4="70450^CT HEAD^C4"))
    assert "withdrawn" in page(engine, oru("", status="X"))
