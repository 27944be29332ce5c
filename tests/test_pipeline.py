"""Which sentences of a report are published, and how they are filed, with the shipped model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import radsect
from radsect.report import Outcome
from radsect.sections import PULMONARY_ARTERIES
from radsect.sentence import Flag
from radsect.text import outline
from radsect_training.data import voices
from tests.support.messages import message, msh, obr, obx, oru, pid

CLOT = "An embolus fills the left lower lobe pulmonary artery."
LIVER = "The liver is fatty."


@pytest.fixture
def section(engine):
    return lambda text: engine.convert(text if isinstance(text, bytes) else oru(text))[0]


def texts(result):
    return [sentence.text for sentence in result.sentences]


def arteries(result):
    return [sentence.text for sentence in result.by_section()[PULMONARY_ARTERIES]]


@pytest.mark.parametrize(
    "layout",
    [
        "HISTORY: Pain. Known embolism.\nTECHNIQUE: Helical.\nFINDINGS: {}\nIMPRESSION: Done.",
        "IMPRESSION:\nDone.\n\nHistory: Pain.\n\nResults\n{}\n\nElectronically signed by X, M.D.",
        "CT OF THE CHEST WITH CONTRAST\n\nFindings:\n{}\n\nConclusion\nDone.",
        "Indication: Suspected pulmonary embolism. {}\nOpinion: Done.",
        "History: pain Findings: {} Impression: Done.",
        "History: pain;Findings: {}Impression: Done.",
        "FINDINGS {}\nIMPRESSION Done.",
        "Findings - {}\nImpression - Done.",
        "FINDINGS\n--------\n{}\n\nIMPRESSION\n----------\nDone.",
        "Diagnosis: Embolism?\nFindings: {}\nDiagnosis: Done.",
        "Technique: Helical.\nDiagnosis:\n{}\nImpression: Done.",
        "Examination:\n{}\nImpression: Done.",
        "Dictated by: X\n{}\nImpression: Done.",
        "REPORT\nHistory: Pain.\nTechnique: Helical.\nFindings: {}\nImpression: Done.",
    ],
)
def test_findings_and_conclusion_are_found_in_any_layout(section, layout):
    result = section(layout.format(f"{CLOT} {LIVER}"))
    assert texts(result) == [CLOT, LIVER]
    assert result.conclusion == "Done."
    assert all(result.report.text[s.start : s.end] == s.text for s in result.sentences)


def test_a_history_word_inside_the_findings_hides_no_finding(section):
    assert arteries(section(f"FINDINGS:\n{LIVER}\nBackground: {CLOT}")) == [f"Background: {CLOT}"]


def test_only_a_sub_heading_is_published_with_its_sentence(section):
    result = section("Comparison: None. Lungs are clear.\nPleura: Normal.")
    assert [sentence.heading for sentence in result.sentences] == ["", "Pleura"]


def test_findings_above_a_heading_that_heads_a_summary_are_kept(section):
    assert arteries(section(f"{CLOT}\n\nFindings:\n{LIVER}")) == [CLOT]


@pytest.mark.parametrize(
    "preamble",
    [
        "Referral: suspected pulmonary embolism.",
        "Clinical details: Chest pain. Please exclude pulmonary embolism.",
        "CT pulmonary angiogram. 70-year-old with dyspnea, rule out pulmonary embolism.",
        "CT of the pulmonary arteries, 4 March 2026\n\n",
    ],
)
def test_a_referrals_question_stays_out_of_pulmonary_arteries(section, preamble):
    assert arteries(section(f"{preamble} {CLOT}")) == [CLOT]


@pytest.mark.parametrize("heading", ["Lungs", "Heart", "Upper abdomen", "Comparison", "Other"])
def test_an_embolus_under_another_heading_reaches_pulmonary_arteries(section, heading):
    (said,) = arteries(section(f"FINDINGS:\nBones: No fracture.\n{heading}: {CLOT}"))
    assert said.endswith(CLOT)


def test_a_list_of_clotted_vessels_keeps_every_vessel(section):
    vessels = ["Right pulmonary artery", "Left lower lobe artery", "Pulmonary trunk"]
    result = section("FINDINGS:\nEmboli lie in:\n- " + "\n- ".join(vessels))
    assert arteries(result) == [f"Emboli lie in: {vessel}" for vessel in vessels]
    assert texts(section("FINDINGS:\nLeft pulmonary artery: occluded.")) == [
        "Left pulmonary artery: occluded."
    ]


def test_a_bare_normal_takes_its_heading_and_a_continuation_its_neighbour(section):
    result = section(
        "FINDINGS:\nPleura: Normal.\nBones: Normal.\n\n"
        "There is a cyst in the liver. It measures 9 mm. A lung nodule is new. It measures 9 mm."
    )
    assert [s.sections[0] for s in result.sentences] == [
        "pleura",
        "soft-tissues-bones",
        *["upper-abdomen"] * 2,
        *["lungs-airways"] * 2,
    ]
    assert result.sentences[0].heading == "Pleura"


def test_a_sentence_has_each_section_that_it_speaks_of(section):
    both, one = section(
        "Neither pleura nor pericardium holds fluid. No pericardial fluid."
    ).sentences
    assert set(both.sections) == {"pleura", "cardiovascular"}
    assert one.sections == ("cardiovascular",)


@pytest.mark.parametrize(
    "layout",
    [
        "ADDENDUM: {}\n\nFINDINGS: No clot.\nIMPRESSION: Negative.",
        "FINDINGS: No clot.\nIMPRESSION: Negative.\n\nAddendum 03/04/2026 10:15\n{}",
        "FINDINGS: No clot.\nIMPRESSION: Negative.\nSigned by X\n** ADDENDUM **\nImpression: {}",
        "FINDINGS: No clot.\nIMPRESSION: Negative.\nADDENDUM:\nDictated by X\n{}\nSigned by X",
        "FINDINGS: No clot.\nIMPRESSION: Negative.\nADDENDUM\nFindings:\n{}",
    ],
)
def test_addendum_reaches_pulmonary_arteries_and_leads_the_conclusion(section, layout):
    result = section(layout.format(CLOT))
    assert [s.text for s in result.sentences if "addendum" in s.flags] == [CLOT]
    assert CLOT in arteries(result)
    assert result.conclusion == f"Addendum: {CLOT}\n\nNegative."
    assert "addendum" in result.review


@pytest.mark.parametrize("heading", ["", "FINDINGS:", "IMPRESSION:"])
@pytest.mark.parametrize("position", range(3))
def test_obx_suffixes_outrank_headings_inside_an_addendum(section, heading, position):
    lines = [obx(LIVER, code="&GDT"), obx("Hepatic steatosis.", code="&IMP")]
    lines.insert(position, obx(f"{heading}~{CLOT}", code="&ADT"))
    result = section(message(msh(), pid(), obr(), *lines))
    assert {s.text: s.flags for s in result.sentences} == {CLOT: ("addendum",), LIVER: ()}
    assert result.conclusion == f"Addendum: {CLOT}\n\nHepatic steatosis."


def test_an_obx_coded_as_history_is_history_throughout(section):
    lines = [obx(f"Pain. {CLOT}", code="11329-0"), obx(LIVER, code="59776-5")]
    assert texts(section(message(msh(), pid(), obr(), *lines))) == [LIVER]


def test_an_impression_stands_in_for_missing_findings(section):
    result = section(f"CT chest with contrast.\nIMPRESSION: {CLOT}")
    assert [(s.text, s.flags) for s in result.sentences] == [(CLOT, ("impression",))]
    assert "no-findings" in result.review


def test_silence_about_the_arteries_needs_review(section):
    assert "no-pulmonary-arteries" in section(f"FINDINGS: {LIVER}").review


@pytest.mark.parametrize(
    "text",
    [
        "Walrus trombone marmalade under the velvet parliament.",
        "Qzxv wkjh plmnb trrrk.",
        "Beidseits zeigen sich frische Gerinnsel in den Unterlappenarterien.",
        "No se observan derrames ni adenopatías de tamaño significativo.",
        "Печень обычных размеров, без очагов.",
        "両肺に明らかな結節は認めない。",
    ],
)
def test_nonsense_and_other_languages_are_flagged(section, text):
    result = section(f"FINDINGS: {text}")
    (sentence,) = result.sentences
    assert {Flag.LOW_CONFIDENCE, "unfamiliar-text"} <= set(sentence.flags)
    assert sentence.confidence <= 0.5
    assert Flag.LOW_CONFIDENCE in result.review


REPORTS = [report.text for report in voices.held_out_reports()]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*REPORTS, "", "FINDINGS:", "Normal."]), min_size=2, max_size=40))
def test_a_reports_bytes_do_not_depend_on_its_batch(engine, reports):
    together = [engine.render(result) for result in engine.convert_many(reports)]
    assert together == [engine.render(engine.convert(report)[0]) for report in reports]


def test_a_bug_costs_only_the_message_that_meets_it(engine, monkeypatch):
    outline_of = outline.of

    def faulty(report, *others):
        if "POISON" in report.text:
            raise KeyError(report.text)
        return outline_of(report, *others)

    monkeypatch.setattr(outline, "of", faulty)
    before, poison, after = engine.convert_many([oru(), oru(f"POISON. {CLOT}"), oru()])
    assert (before.outcome, after.outcome) == (Outcome.SECTIONED, Outcome.SECTIONED)
    assert poison.reason == "internal-error"
    assert "embolus" not in poison.detail


def test_the_one_line_api_takes_text_and_hl7():
    assert arteries(radsect.convert(CLOT)[0]) == arteries(radsect.convert(oru(CLOT))[0]) == [CLOT]
