import pytest

from radsect.report import Exam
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


def cases(table, kind):
    return [(code.strip(), kind) for line in table.strip().split("\n") for code in line.split(";")]


@pytest.mark.parametrize(
    ("code", "kind"),
    cases(CHEST_CT, Exam.CHEST_CT)
    + cases(OTHER_IMAGING, Exam.OTHER_IMAGING)
    + cases(UNKNOWN, Exam.UNKNOWN),
)
def test_only_plain_evidence_makes_an_exam_something_else(code, kind):
    assert report(exam(f4=code)).exam is kind


def test_sites_own_code_is_a_chest_ct():
    assert report(exam(f4="417^CT head etc"), chest_ct_codes=[417]).exam is Exam.CHEST_CT
