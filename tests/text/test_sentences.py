import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radsect import limits
from radsect.errors import Rejection
from radsect.report import Report
from radsect.text import furniture, outline
from radsect.text.headings import Headings

HEADINGS = Headings({})


def cut(text):
    return [one.text for one in outline.of(Report("", text), HEADINGS).pieces if not one.part]


@pytest.mark.parametrize(
    "expected",
    [
        ["The trunk is 3.1 cm.", "The ratio is 0.9.", "Nothing else."],
        ["A cyst of approx. 2 cm was seen by Dr. A. Nobody.", "It is simple."],
        ["Scar vs. Aspergillus, e.g. on image 4.", "The heart is normal."],
        ["No susp. embolus on the lt. side.", "Nodule no. 2 is smaller."],
        ["Clot in the Rt. PA and Lt. PA.", "DDx. Artefact."],
        ["Findings suit M. avium.", "Known hepatitis C.", "The liver is smooth."],
        ["A nodule (series 2, im. 40).", "A cyst (see above).", "No more."],
        ['It has a "halo."', "No cavity."],
        ["Infarct?", "The lobe is dense."],
        ["Infection (?) in the lingula."],
        ["THE AORTA IS 4.1 CM.", "NO CLOT."],
        ["lungs are clear.", "heart is normal."],
        ["Lungs are clear.", "no effusion."],
        ["Pulmonary embolism: none.", "RV/LV ratio: 1.1."],
        ["Nodule in the lingula - probably benign.", "Mean density is -950 HU."],
        ["Reported at 10:45 to the ward.", "Vessels are 2:1 in size."],
    ],
)
def test_full_stops_end_only_sentences(expected):
    assert cut(" ".join(expected)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No clot is seen.The heart is large.", ["No clot is seen.", "The heart is large."]),
        ("NO CLOT IS SEEN.THE HEART IS LARGE.", ["NO CLOT IS SEEN.", "THE HEART IS LARGE."]),
        ("It is 5 mm.A cyst is new.", ["It is 5 mm.", "A cyst is new."]),
        (
            "No clot\nSmall effusion\nOld rib fracture",
            ["No clot", "Small effusion", "Old rib fracture"],
        ),
        ("no clot\nsmall effusion", ["no clot", "small effusion"]),
        ("NO CLOT\nSMALL EFFUSION", ["NO CLOT", "SMALL EFFUSION"]),
        ("No clot\n \nin doubt", ["No clot", "in doubt"]),
        ("1. No clot. 2. Small effusion.\n3) Scar", ["No clot.", "Small effusion.", "Scar"]),
        ("- no clot\n• small effusion\n* scar", ["no clot", "small effusion", "scar"]),
        (
            "A nodule is on image\n4. The liver is fatty.",
            ["A nodule is on image 4.", "The liver is fatty."],
        ),
        (
            "Follow up as in the\nFleischner guidelines.",
            ["Follow up as in the Fleischner guidelines."],
        ),
        (
            "It makes a mild\nimpression on the trachea.",
            ["It makes a mild impression on the trachea."],
        ),
        ("It makes a mild\nimpression.", ["It makes a mild impression."]),
        ("Pulmonary embolism:\nNone.", ["None."]),
        ("There is no\n\nPage 1 of 2\n\nembolus.", ["There is no embolus."]),
        ("[ ] Embolus\n[X] No embolus", ["No embolus"]),
        ("Embolus: Yes [ ] No [X]", ["Embolus: No"]),
        ("___ Embolus\n_X_ No embolus", ["No embolus"]),
        ("EMBOLUS ..... NO\nEFFUSION ..... YES", ["EMBOLUS ..... NO", "EFFUSION ..... YES"]),
        ("Embolus? No\nDissection? Yes, type B", ["Embolus? No", "Dissection? Yes, type B"]),
        ("Infarct? No effusion.", ["Infarct?", "No effusion."]),
        ("Embolus No\nEffusion Yes", ["Embolus No", "Effusion Yes"]),
        ("EMBOLUS\tNO\nEFFUSION\tYES", ["EMBOLUS NO", "EFFUSION YES"]),
        ("EMBOLUS - NO\nEFFUSION - YES", ["EMBOLUS - NO", "EFFUSION - YES"]),
        ("WE SEE NO\nEMBOLUS.", ["WE SEE NO EMBOLUS."]),
        ("None of these\n a. embolus\n b. effusion", ["embolus", "effusion"]),
        ("There is a saddle embolus:\nIMPRESSION: Done.", ["There is a saddle embolus:", "Done."]),
        ("HEART: NO\nEFFUSION.", ["NO EFFUSION."]),
        ("I DO NOT SEE\nEMBOLI.", ["I DO NOT SEE EMBOLI."]),
        ("THE EMBOLUS\nHAS GONE.", ["THE EMBOLUS HAS GONE."]),
        ("Embolus\nNo\nEffusion\nNot seen", ["Embolus No", "Effusion Not seen"]),
        ("FINDINGS:\nNO\nEMBOLUS.", ["NO EMBOLUS."]),
        ("There is no: 1. embolus 2. Effusion", ["embolus 2. Effusion"]),
        ("A cyst on images 10-\n45. No clot.", ["A cyst on images 10- 45.", "No clot."]),
        ("-ve for embolus", ["-ve for embolus"]),
        ("-----\nNo clot.\n=====", ["No clot."]),
    ],
)
def test_layout_decides_where_punctuation_does_not(text, expected):
    assert cut(text) == expected


PROSE = [
    "Thrombus in the right lower lobe artery reaches two basal branches and measures 14 mm.",
    "The RV to LV ratio is 1.2 on the axial images, with contrast in the IVC and hepatic veins.",
    "There is no pleural effusion.",
    "Nothing here would suggest Pneumocystis pneumonia or need Fleischner follow-up.",
    "Old fractures of T7 and T8 are unchanged since the CT of March 2021.",
]


@pytest.mark.parametrize("width", range(40, 100, 3))
@pytest.mark.parametrize("case", [str, str.upper])
def test_hard_wrapping_changes_nothing(width, case):
    expected = [case(sentence) for sentence in PROSE]
    assert cut(textwrap.fill(" ".join(expected), width, break_on_hyphens=False)) == expected


FRAGMENTS = [
    *"No clot FINDINGS Impression Lungs History Addendum Dr vs 3 12 a é signed by mm".split(),
    *'.:-?!)("*•,',
    *[" ", " ", " ", "\n", "\n\n", "\t", "\u00a0", "\x0c"],
]


@settings(max_examples=3000)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join) | st.text(max_size=60))
def test_every_character_lands_in_one_sentence_or_heading_or_is_a_list_marker(text):
    shape = outline.of(Report("", text), HEADINGS)
    left = furniture.blanked(text, shape.blanks)
    position = 0
    for piece in shape.pieces:
        assert position <= piece.start < piece.end
        assert left[position : piece.start].strip() == piece.marker
        assert left[piece.start : piece.end].split() == piece.text.split()
        position = piece.end
    assert not left[position:].strip()


@pytest.mark.parametrize(
    "text",
    [
        "word " * limits.SENTENCE_CHARACTERS,
        "No clot. " * (limits.SENTENCES + 2),
        "." * limits.TEXT_CHARACTERS,
        "No " * 3000 + "of:" + "\n- clot" * 200,
    ],
    ids=["long", "many", "dots", "labels"],
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(Rejection, match="limit"):
        cut(text)
