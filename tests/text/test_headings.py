import pytest

from radsect.report import Part
from radsect.text import headings

EXPECTED = {
    Part.FINDINGS: "FINDINGS:|Results|Report:|CT findings:|Description of the study:",
    Part.IMPRESSION: "Impression:|CONCLUSIONS|Opinion:|Final impression:|**IMPRESSION**|IMPRESION:",
    Part.FINDINGS_AND_IMPRESSION: "Findings and conclusion:|FINDINGS/IMPRESSION:",
    Part.HISTORY: "Clinical history:|Reason for exam:|Clinical impression:|Cardiac history:",
    Part.TECHNIQUE: "Technique:|Radiation dose:|Techique:",
    Part.COMPARISON: "COMPARISON:|Prior findings:",
    Part.QUOTED: "Previous CT report:",
    Part.ATTESTATION: "Attending attestation:",
    Part.ADDENDUM: "ADDENDUM:|*** Addendum #2 ***|Addendum 03/04/2026 10:15 AM:|Amended report:",
    Part.SUBHEADING: "Lungs and pleura:|VASCULATURE|Other findings:|Lines/tubes:|Bone window:",
    Part.BODY: "ORIGINAL REPORT:|****Final Report****|End of addendum",
    None: "Pulmonary embolism:|No findings|Chest tube|Aorta 4 cm|Pleural effusion:|Large heart"
    "|Lower lung findings present|Limited study|Central line|Contrast in the pleural space",
}


@pytest.mark.parametrize(
    ("label", "part"),
    [(label, part) for part, labels in EXPECTED.items() for label in labels.split("|")],
)
def test_labels_open_their_parts_and_findings_are_no_headings(label, part):
    assert headings.part_of(label) is part


def test_a_sites_own_headings_come_first():
    recognise = headings.Headings({"Verdict": Part.IMPRESSION, "Report": Part.BODY}).part_of
    assert recognise("VERDICT:") is Part.IMPRESSION
    assert recognise("Report:") is Part.BODY
    assert recognise("Findings:") is Part.FINDINGS
