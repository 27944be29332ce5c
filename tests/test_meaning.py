"""A reader learns what the radiologist said, and nothing that they did not say."""

import re
import textwrap
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect.sentence import section_text
from tests.support.messages import escape, lines, message, msh, obr, obx, oru, pid

CLOT = "An embolus fills the left lower lobe pulmonary artery."
REST = "The lungs are clear.\nThe liver is fatty."


@pytest.fixture
def read(engine):
    def read(text, **fields):
        (result,) = engine.convert(text if isinstance(text, bytes) else oru(text, **fields))
        return result

    return read


def section(result, slug="pulmonary-arteries"):
    return section_text(result.by_section().get(slug, []))


@pytest.mark.parametrize(
    "page_break",
    [
        "\n\nPage 1 of 2\n\n",
        "\n\f",
        "\nPg. 1 of 2\n==========\nRiverside Imaging    Tel 555-0100\n==========\n",
        "\n\n- 1 -\n\n",
        "\n\nContd..2\nLAKE VIEW SCAN CENTRE\nReg: 40021     Page No. 2\n\n",
        "\n(continued)\n-----------------\nPatient: ROE, SAM   MRN: 40021   DOB: 01/02/1950\n\n",
        "\n\nRIVERSIDE GENERAL - RADIOLOGY     01/02/2026\nROE, SAM     UNIT 40021\n\n",
        "\n\nRiverside General Hospital\nDepartment of Radiology\nPage 2 of 2\n\n",
    ],
)
@pytest.mark.parametrize("case", [str, str.upper])
def test_a_denial_is_whole_across_a_page_break(read, page_break, case):
    result = read(
        case(f"FINDINGS:\n{REST}\nThere is no{page_break}clot in the pulmonary arteries.")
    )
    assert section(result) == case("There is no clot in the pulmonary arteries.")
    assert result.embolism == "absent"


@pytest.mark.parametrize("lead_in", ["Negative for:", "There is no sign of", "Not seen today:"])
@pytest.mark.parametrize("marker", ["- ", "• ", "1) ", "a. "])
def test_each_item_of_a_list_keeps_its_lead_in_and_the_next_sentence_does_not(
    read, lead_in, marker
):
    items = [f"{marker}Pulmonary embolus", f"{marker}Pneumothorax"]
    result = read("\n".join(["FINDINGS:", lead_in, *items, "The liver is fatty."]))
    assert section(result) == f"{lead_in.rstrip(':')}: Pulmonary embolus"
    assert section(result, "pleura") == f"{lead_in.rstrip(':')}: Pneumothorax"
    assert (section(result, "upper-abdomen"), result.embolism) == ("The liver is fatty.", "absent")


def test_a_list_goes_on_across_empty_lines_and_does_not_start_again(read):
    spaced = read(
        "FINDINGS:\nNo sign of:\n\n- Embolus\n\n- Pneumothorax\n\nFatty liver.\nOld rib fracture."
    )
    assert section(spaced, "pleura") == "No sign of: Pneumothorax"
    ended = read("FINDINGS:\nNo sign of:\nEmbolus.\nThe heart is large.\nPneumothorax.")
    assert section(ended, "pleura") == "Pneumothorax."


def test_each_organ_keeps_its_own_label(read):
    result = read("FINDINGS:\nAorta: Ectatic. Heart: Unremarkable.\nLiver: Normal.\nSpleen: Large.")
    assert section(result, "cardiovascular") == "Aorta: Ectatic.\nHeart: Unremarkable."
    assert section(result, "upper-abdomen") == "Liver: Normal.\nSpleen: Large."


@pytest.mark.parametrize("label", ["Previous CT", "Prior exam", "On the study of 2024"])
def test_a_line_about_an_earlier_study_keeps_its_label_and_sets_no_status(read, label):
    result = read(f"FINDINGS:\n{label}: Saddle embolus.\nToday the pulmonary arteries are clear.")
    assert not re.search(r"(?<!: )Saddle", section(result))
    assert result.embolism == "absent"


@pytest.mark.parametrize(
    ("label", "status"), [("New since the last CT", "present"), ("Resolved since May", "absent")]
)
def test_a_line_that_only_compares_with_an_earlier_study_is_todays(read, label, status):
    assert read(f"FINDINGS:\n{REST}\n{label}: Right lower lobe embolus.").embolism == status


@pytest.mark.parametrize(
    "before",
    [
        "HISTORY: Known saddle embolus. Query new pulmonary embolism.",
        "COMPARISON: CT of 2 May 2025, which showed a saddle embolus.",
        "PREVIOUS REPORT (2 May 2025):\nSaddle embolus with right heart strain.",
    ],
)
def test_an_embolus_in_the_history_or_an_earlier_report_is_not_todays(read, before):
    result = read(f"{before}\n\nFINDINGS:\n{REST}\n\nIMPRESSION:\nFatty liver.")
    assert (section(result), result.embolism) == ("", "not-mentioned")


@pytest.mark.parametrize(
    ("after", "status", "label"),
    [
        (f"IMPRESSION:\n{CLOT}", "indeterminate", "Impression"),
        (f"IMPRESSION:\nNormal.\n\nATTESTATION: I do not agree. {CLOT}", "present", "Note"),
    ],
)
def test_a_part_that_contradicts_the_findings_is_shown_and_flagged(read, after, status, label):
    result = read(f"FINDINGS:\nNo pulmonary embolism.\n{REST}\n\n{after}")
    assert section(result).startswith(f"No pulmonary embolism.\n{label}: ")
    assert section(result).endswith(CLOT)
    assert (result.embolism, "embolism-conflict" in result.review) == (status, True)


@pytest.mark.parametrize(
    "form",
    [
        "[ ] Acute embolus\n[X] No embolus",
        "☐ Acute embolus  ☒ No embolus",
        "Embolus: Yes [ ] No [x]",
    ],
)
def test_an_unticked_box_is_no_finding(read, form):
    result = read(f"FINDINGS:\n{form}\n{REST}")
    assert not re.search("Acute|Yes", section(result))
    assert result.embolism == "absent"


def test_coded_and_numeric_findings_are_text_and_doses_are_not(read):
    answers = [
        obx("52101004^Present^SCT", "CWE", "PE^Pulmonary embolism"),
        obx("1.4", "NM", "RVLV^RV/LV ratio"),
        obx("412", "NM", "DLP^Total DLP"),
    ]
    result = read(message(msh(), pid(), obr(), *lines(REST), *answers))
    assert (section(result), result.embolism) == ("Pulmonary embolism: Present", "present")
    assert section(result, "cardiovascular") == "RV/LV ratio: 1.4"
    assert "412" not in result.report.text


def test_dictation_without_punctuation_is_cut_into_statements(read):
    result = read("there is no pulmonary embolus the heart is enlarged there is a left effusion")
    assert section(result) == "there is no pulmonary embolus"
    assert section(result, "cardiovascular") == "the heart is enlarged"


@pytest.mark.parametrize("end", ["In the right lower lobe there is no", "IMPRESSION:", "It is c"])
def test_text_that_stops_short_is_flagged(read, end):
    assert "cut-off" in read(f"FINDINGS:\n{REST}\n{end}").review


@pytest.mark.parametrize("exam", ["^CT abdomen", "^CT neck", "^MR angiogram chest", "^V/Q scan"])
def test_an_embolus_has_its_section_on_any_exam(read, exam):
    result = read(f"FINDINGS:\n{CLOT}", f4=exam)
    assert (section(result), result.embolism) == (CLOT, "present")
    assert [one.text for one in result.evidence] == [CLOT]
    assert "pulmonary-arteries" not in read("FINDINGS:\nNo mass.", f4=exam).by_section()


WIDE = (
    "FINDINGS:\nThe lungs are clear. No pleural effusion. The heart is not enlarged.\n"
    "The liver, spleen, pancreas and adrenals are normal. No hydronephrosis. The bowel is not "
    "dilated and the appendix is normal. No free fluid in the pelvis.\nThe uterus has a fibroid."
)


@pytest.mark.parametrize("exam", ["^CT chest abdomen pelvis", "^CT chest", "IMG1"])
def test_an_exam_is_as_wide_as_its_code_or_its_text(read, exam):
    assert section(read(WIDE, f4=exam), "pelvic-organs") == "The uterus has a fibroid."


def test_a_second_regions_findings_are_no_quotation(read):
    parts = [
        ("CT BRAIN", "There is no intracranial haemorrhage.", "Normal brain."),
        ("CT THORAX", "A left pneumothorax is present.", "Pneumothorax."),
        ("CT ABDOMEN", "The spleen is lacerated.", "Splenic injury."),
    ]
    text = "\n\n".join(f"{a}\nFINDINGS: {b}\nIMPRESSION: {c}" for a, b, c in parts)
    result = read(text, f4="IMG^CT polytrauma")
    assert (section(result, "pleura"), section(result, "spleen")) == (parts[1][1], parts[2][1])
    assert all(impression in result.conclusion for *_, impression in parts)


@pytest.mark.parametrize("label", ["Incidental findings:", "UNEXPECTED FINDINGS:"])
def test_findings_below_the_impression_reach_their_sections(read, label):
    result = read(f"FINDINGS:\n{REST}\nIMPRESSION: Nothing acute.\n\n{label}\n- Old rib fractures.")
    assert "Old rib fractures." in section(result, "soft-tissues-bones")


def test_a_result_that_was_told_above_the_report_counts(read):
    told = "The ward was notified at 09:10 of acute emboli in both pulmonary arteries."
    result = read(f"{told}\n\nHISTORY: Lymphoma.\nFINDINGS:\n{REST}")
    assert (result.embolism, section(result)) == ("present", f"Note: {told}")


def test_a_message_that_ends_inside_an_escape_is_flagged(read):
    assert "cut-off" in read(message(msh(), pid(), obr(), f"OBX|1|FT|||{CLOT}\\.b")).review


def test_a_word_means_what_it_does_in_the_exams_region(read):
    text = "FINDINGS:\nNo fracture.\nThe ventricles are enlarged."
    assert (
        section(read(text, f4="^CT head"), "ventricles-extra-axial")
        == "The ventricles are enlarged."
    )
    chest = read("FINDINGS:\nThe lungs are clear.\nThe ventricles are enlarged.")
    assert section(chest, "cardiovascular") == "The ventricles are enlarged."


@pytest.mark.parametrize("title", ["Portable chest radiograph:", "CXR, PA and lateral views:"])
def test_a_finding_on_the_line_of_the_exams_name_is_filed(read, title):
    result = read(f"{title} The lungs are hyperinflated. No pleural effusion.", f4="^XR chest")
    assert "The lungs are hyperinflated." in section(result, "lungs-airways")


def test_what_a_comparison_quotes_above_the_findings_is_not_todays(read):
    quoted = "COMPARISON: The CT of March was read as:\nLarge left effusion. Dilated heart."
    result = read(f"{quoted}\n\nFINDINGS:\n{REST}")
    assert "\n".join(one.text for one in result.sentences) == REST


def test_a_heading_inside_quotation_marks_is_the_earlier_reports(read):
    quoted = f'COMPARISON: March, reported as: "{CLOT} IMPRESSION: Acute embolism."'
    result = read(f"{quoted}\n\nFINDINGS:\nNo pulmonary embolism.")
    assert (result.embolism, result.conclusion) == ("absent", "")


def test_an_answer_stays_with_the_question_on_the_line_above(read):
    result = read("FINDINGS:\nPneumothorax?\nLeft.\nEmphysema?\nNil.")
    assert section(result, "pleura") == "Pneumothorax? Left."
    assert section(result, "lungs-airways") == "Emphysema? Nil."


def test_an_addendum_that_recalls_the_corrected_denial_clears_no_embolus(read):
    told = "ADDENDUM: The ward now knows that the original report stated no pulmonary embolism."
    text = f"FINDINGS:\nNo pulmonary embolism.\n\nADDENDUM: {CLOT}\n\n{told}"
    assert read(text).embolism == "present"


#: A label or lead-in, and what stands under it.
BLOCKS = [
    ("", "There is no filling defect in the main, lobar or segmental pulmonary arteries."),
    ("", "A 14 mm spiculated nodule lies in the right upper lobe, and is new since March."),
    ("", "The RV to LV ratio is 1.2, with reflux of contrast into the IVC and hepatic veins."),
    ("", "There is no pleural effusion or pneumothorax on either side."),
    ("", "Old fractures of T7 and T8 are unchanged, and no new lytic lesion is seen."),
    ("", "No enlarged mediastinal, hilar or axillary lymph nodes are identified."),
    ("Liver", "Diffusely low in attenuation, without a focal lesion in the part that was imaged."),
    ("Aorta", "Not dilated, with no dissection flap and only mild calcification of the arch."),
    ("Airways", "Patent."),
    ("Right lung", "No consolidation."),
]
REPORTS = st.lists(st.sampled_from(BLOCKS), min_size=3, max_size=8, unique=True)


def laid_out(blocks):
    findings = [f"{label}: {text}" if label else text for label, text in blocks]
    return ["HISTORY: Cough.", "", "FINDINGS:", *findings, "", "IMPRESSION:", "As described."]


def words(result):
    return {slug: section(result, slug).lower().split() for slug in result.by_section()}


@settings(max_examples=250)
@given(
    REPORTS,
    st.integers(40, 200),
    st.sampled_from([str, str.upper]),
    st.sampled_from(["\n", "\n\n"]),
    st.none() | st.integers(3, 12),
    st.sampled_from(["segments", "~", "\\.br\\", "\\X0D0A\\"]),
)
def test_layout_changes_no_sections_words(engine, blocks, width, case, spacing, page_end, form):
    plain = laid_out(blocks)
    wrapped = [part for line in plain for part in textwrap.wrap(case(line), width) or [""]]
    if page_end:
        wrapped[page_end:page_end] = ["", "Page 1 of 2", ""]
    text = spacing.join(wrapped)
    body = lines(text) if form == "segments" else [obx(escape(text).replace("\n", form), "FT")]
    expected, found = engine.convert_many(
        [oru("\n".join(plain)), message(msh(), pid(), obr(), *body)]
    )
    assert words(found) == words(expected)
    assert found.embolism == expected.embolism


@settings(max_examples=100)
@given(REPORTS)
def test_no_word_of_a_finding_or_its_label_is_missing_and_none_gets_anothers(engine, blocks):
    (result,) = engine.convert(oru("\n".join(laid_out(blocks))))
    findings = [one.labelled for one in result.sentences if one.role == "findings"]
    assert findings == laid_out(blocks)[3:-3]
    for slug, sentences in result.by_section().items():
        assert all(one.labelled in section(result, slug) for one in sentences)


FRAGMENTS = [
    *"FINDINGS: IMPRESSION: ADDENDUM History: Lungs: No embolus Signed by Dr 3 é [ ] [X]".split(),
    *[".", ":", "-", "1.", "-----", "Page 1 of 2", "MRN 5", "\f", "\n", "\n", "\n\n", "\t"],
]


@settings(max_examples=500)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(" ".join), max_size=3))
def test_passages_cover_the_text_exactly(engine, texts):
    codes = cycle(["&GDT", "&IMP", "&ADT"])
    body = [line for text in texts for line in lines(text, code=next(codes))]
    (result,) = engine.convert(message(msh(), pid(), obr(), *body))
    text, passages = result.report.text, result.passages
    assert [one.start for one in passages] == [0, *[one.end for one in passages]][:-1]
    assert "".join(text[start:end] for start, end, _ in passages) == text
    assert all(start < end for start, end, _ in passages)
