import pytest

from radsect.exam import Exam
from tests.support.reading import exam, report

CHEST_CT = """
    79077-4; 36266-5^^LN; 24627-2; 24628-0; 29252-4; 30598-7; 71250; 71260^^C4; 71270; 71275
    CPT71275-26; X1^Local^L^71275^^C4; CTCHEST; CTPA; ^CT-PA; CT_THORAX_WC; ^CTAChest; ^HRCT
    ^CT Angio Chest w/ + w/o Contrast; ^Chest CT; ^CT pulmonary angiogram; ^CTA PE protocol
    ^Computed tomography, thorax; ^CAT scan of the lungs; ^CECT chest; ^LDCT lung screening
    ^CT chest/abdomen/pelvis; ^CT C/A/P; ^CT CAP; ^CT TAP; ^CT head, neck and chest; ^PET/CT thorax
    ^CT thoraco-abdominal; ^CT thorax and spine; ^CTA thoracic aorta; ^CT abdomen \\T\\ chest
    ^CT thoracic spine and chest; ^CT tórax, abdomen; ^CT NECKCHEST ABD
    US100^CT chest; ^CT chest with 3D views
"""
OTHER_IMAGING = """
    ^CT head without contrast; CTHEAD; ^CTA head and neck; ^CT abdomen/pelvis; ^CT KUB
    ^CT C-spine; ^CT T-spine; ^CT thoracic spine; ^CT spine thoracic wo; ^CT thoracolumbar spine
    ^HRCT temporal bones; ^CT left knee; ^XR chest; XRCHEST; ^Chest X-ray; ^Chest 2 views
    ^Chest PA and lateral; ^MRI chest; ^MRA pulmonary arteries; MRIBRAIN; ^US chest
    ^NM lung perfusion; ^V/Q scan; ^Screening mammogram; ^Venous Doppler, legs; 70450^^CPT
    71045^Chest 1V^C4; MR100^Knee; ^NM lung scan Tc-99m; ^CR chest
"""
UNKNOWN = """
    ; IMG1234; 70450; ^CT; ^CT trauma; ^CTA aorta; ^CT whole body; ^CT neck to pelvis
    ^PET/CT skull base to mid-thigh; ^CT coronary angiogram; ^CT CHE ABD PEL; ^Chest; ^PE study
    75574^^C4; US100^Chest angiogram; ^Outside study; ^Biliary duct and liver; 712500
    ^TC tórax, abdomen; CR^Creatinine
"""


SECTIONED = {
    "chest-ct": "^CTPA; 71275; ^HRCT",
    "head-ct": "^CT head without contrast; CTHEAD; ^CTA head and neck; 70450^^CPT; ^CT sinuses",
    "abdomen-pelvis-ct": "^CT abdomen/pelvis; ^CT KUB; 74177^^C4; ^CT A/P; ^CT urogram",
    "chest-abdomen-pelvis-ct": "^CT chest/abdomen/pelvis; ^CT C/A/P; ^CT TAP; ^CT CAP",
    "head-chest-abdomen-pelvis-ct": "^CT NECKCHEST ABD; ^CT NCAP",
    "chest-radiograph": "^XR chest; XRCHEST; ^Chest 2 views; 71045^Chest 1V^C4; ^Portable chest",
}


def codes(table):
    return [code.strip() for line in table.strip().split("\n") for code in line.split(";")]


def exam_of(code, **site):
    return report(exam(f4=code), **site).exam


@pytest.mark.parametrize("code", codes(CHEST_CT))
def test_a_ct_of_the_chest_is_known_by_any_of_its_names(code):
    assert exam_of(code).is_chest_ct


@pytest.mark.parametrize("code", codes(OTHER_IMAGING))
def test_plain_evidence_makes_an_exam_something_else(code):
    assert not exam_of(code).is_chest_ct
    assert not exam_of(code).is_in_doubt


@pytest.mark.parametrize("code", codes(UNKNOWN))
def test_a_code_that_may_cover_the_chest_leaves_the_text_to_decide(code):
    assert exam_of(code).is_in_doubt


@pytest.mark.parametrize(
    ("name", "code"), [(name, code) for name, table in SECTIONED.items() for code in codes(table)]
)
def test_a_code_gives_the_exams_regions(name, code):
    assert exam_of(code) == Exam.named(name)
    assert exam_of(code).name == name


def test_a_sites_own_codes_come_first():
    assert exam_of("417^CT head etc", chest_ct_codes=[417]).is_chest_ct
    assert exam_of("418^CT head", exam_codes="418=abdomen-ct") == Exam.named("pelvis-ct")
