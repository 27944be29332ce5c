import pytest

from radsect import sections
from radsect.sections import Region

CHEST, ABDOMEN, HEAD = Region.CHEST, Region.ABDOMEN, Region.HEAD


def test_a_chest_ct_keeps_the_papers_sections():
    assert sections.of_exam(CHEST) == (
        "pulmonary-arteries",
        "lungs-airways",
        "pleura",
        "mediastinum-nodes",
        "cardiovascular",
        "head-neck",
        "soft-tissues-bones",
        "upper-abdomen",
        "lines-tubes",
        "other",
    )


@pytest.mark.parametrize(
    ("slug", "covered", "shown"),
    [
        ("liver", CHEST, "upper-abdomen"),
        ("liver", CHEST | ABDOMEN, "liver"),
        ("pleura", ABDOMEN, "lower-chest"),
        ("pulmonary-arteries", ABDOMEN, "pulmonary-arteries"),
        ("neck", CHEST, "mediastinum-nodes"),
        ("neck", CHEST | HEAD, "neck"),
        ("brain", CHEST, "head-neck"),
    ],
)
def test_a_region_that_the_exam_does_not_cover_collapses(slug, covered, shown):
    assert sections.shown_as(slug, covered) == shown


@pytest.mark.parametrize(
    ("heading", "covered", "named"),
    [
        ("PULMONARY VASCULATURE", CHEST, "pulmonary-arteries"),
        ("Pulmonary parenchyma", CHEST, "lungs-airways"),
        ("Lungs/Pleurae", CHEST, "lungs-airways pleura"),
        ("Heart & great vessels", CHEST, "cardiovascular"),
        ("Mediastinum, hila and heart", CHEST, "mediastinum-nodes cardiovascular"),
        ("MSK", CHEST, "soft-tissues-bones"),
        ("Other findings", CHEST, ""),
        ("Vessels", ABDOMEN, "abdominal-vessels"),
        ("Parenchyma", HEAD, "brain"),
        ("Lung bases", ABDOMEN, "lower-chest"),
    ],
)
def test_a_heading_names_the_sections_of_its_exam(heading, covered, named):
    assert set(sections.named_by(heading, covered)) == set(named.split())
