import pytest

from tests.support.messages import lines, obx
from tests.support.reading import exam, fates, report, text

UID = "1.2.840.113619.2.55.3.1234"


@pytest.mark.parametrize("kind", ["TX", "FT", "ST", "", "tx", "TEXT", "CE"])
def test_prose_is_read_whatever_its_type(kind):
    sent = ["There is no embolus.", "The nodule is 5 mm^3."]
    assert text(*(obx(line, kind) for line in sent)).split("\n") == sent


def test_empty_and_null_values_are_blank_lines():
    assert text(obx("One"), obx(""), obx('""'), "OBX|4|TX", obx("Two")) == "One\n\n\n\nTwo"


@pytest.mark.parametrize(
    "codes",
    [
        ("&GDT", "&IMP", "&ADT"),
        ("71275&BODY^CTA", "71275&imp^CTA", "71275&ADT^CTA"),
        ("1^CT CHEST&GDT", "1^CT CHEST&IMP", "1^CT CHEST&ADT"),
        ("59776-5^^LN", "19005-8^^LN", "55107-7^^LN"),
        ("1^Clinical report", "2^Conclusion", "3^Addendum"),
    ],
)
def test_obx_3_marks_the_parts(engine, codes):
    sent = ["No clot.", "Normal.", "One clot."]
    data = exam(*(obx(line, code=code) for line, code in zip(sent, codes, strict=True)))
    assert engine.convert(data)[0].conclusion == "Addendum: One clot.\n\nNormal."
    assert [part for _, part in report(data).marks] == ["impression", "addendum"]


def test_coded_impression_gives_the_words_of_each_repetition():
    coded = obx("I26^Pulmonary embolism^I10~J90^Effusion^I10~R91", "CE", "&IMP")
    assert text(obx("Clot."), coded) == "Clot.\nPulmonary embolism\nEffusion\nR91"


@pytest.mark.parametrize(
    "detail",
    [
        obx(UID, "ST", "113014^DICOM Study^DCM"),
        obx(UID, "ST", "X1"),
        obx(UID, "HD"),
        obx("412", "NM", "DLP"),
        obx("412 mGy.cm", "ST", "TOTAL_DLP"),
        "OBX|2|TX|DLP||412|mGy cm|||||F",
        "OBX|2||DLP||412|mGy.cm^milligray times centimetre",
        obx("https://pacs.example/1", "RP"),
        obx("Y^Yes^HL70136", "CE", "CRIT"),
    ],
)
def test_study_details_stay_out_of_the_text(detail):
    assert text(obx("No embolus is"), detail, obx("seen.")) == "No embolus is\nseen."


def test_numbers_and_dose_sentences_are_text():
    sent = [obx("412"), obx("3.4.2026"), obx("The dose was low.", code="DOSE")]
    assert text(*sent) == "412\n3.4.2026\nThe dose was low."


def test_report_may_be_in_notes():
    notes = [
        "NTE|1||FINDINGS:~No clot.",
        "NTE|2",
        "NTE|3|L|Series 3 | image 5.",
        "NTE|4|No free air",
    ]
    assert text(*notes) == "FINDINGS:\nNo clot.\n\nSeries 3 | image 5.\nNo free air"


def test_notes_beside_obx_are_kept_in_order():
    sent = ["NTE|1||Urgent.|RE^A remark", obx("No clot.", status="P"), "NTE|2||Telephoned."]
    found = report(exam(*sent, f25=""))
    assert (found.text, found.status) == ("Urgent.\nNo clot.\nTelephoned.", "preliminary")


@pytest.mark.parametrize("line", ["Series 3 | image 5.", "| RUL | 5 mm |", "a|b|c|d|e"])
def test_raw_field_separator_is_put_back(line):
    found = report(exam(obx(line, status="P"), f25=""))
    assert (found.text, found.status) == (line, "preliminary")


@pytest.mark.parametrize(
    "segment",
    [
        "OBX|1|TX|x|An embolus is seen.|||||||F",
        "OBX|1|TX|x||Series 3 | an embolus",
        "OBX|1|TX|x|||An embolus is seen.|||||F",
    ],
)
def test_text_outside_obx_5_is_rejected(segment):
    assert fates(exam(segment)) == ["bad-segment"]


def test_deleted_lines_are_labelled_and_give_no_sentence(engine):
    data = exam(
        *lines("FINDINGS:\nThe lungs are clear."),
        obx("No embolus.", status="D"),
        *lines("An embolus.\nIMPRESSION:"),
        obx("[deleted] Normal study.", status="D"),
        obx("Embolism."),
    )
    assert report(data).text.endswith("Embolism.\n[deleted] No embolus.\n[deleted] Normal study.")
    assert report(data).status == "final"
    (result,) = engine.convert(data)
    assert [one.text for one in result.sentences] == [
        "The lungs are clear.",
        "An embolus.",
        "Embolism.",
    ]
    assert result.conclusion == "Embolism."
