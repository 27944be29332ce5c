from zoneinfo import ZoneInfo

import pytest

from radsect.files.inputs import Item
from radsect.report import PlainText
from radsect.site import Site
from radsect_training.data import harvest, heading_sections
from tests.support.messages import oru


@pytest.mark.parametrize(
    ("heading", "sections"),
    [
        ("PULMONARY VASCULATURE", {"pulmonary-arteries"}),
        ("Pulmonary parenchyma", {"lungs-airways"}),
        ("Lungs/Pleurae", {"lungs-airways", "pleura"}),
        ("Heart & great vessels", {"cardiovascular"}),
        ("Mediastinum, hila and heart", {"mediastinum-nodes", "cardiovascular"}),
        ("MSK", {"soft-tissues-bones"}),
        ("Mediastinal window", set()),
        ("Other findings", set()),
    ],
)
def test_synonyms_and_combined_headings(heading, sections):
    assert set(heading_sections.sections_of(heading)) == sections


def gather(*contents):
    contents = [PlainText(one) if isinstance(one, str) else one for one in contents]
    items = [Item(f"item {number}", content) for number, content in enumerate(contents)]
    return harvest.gather(items, Site(timezone=ZoneInfo("UTC")), {})


def test_an_unknown_heading_does_not_inherit_the_one_before():
    found = gather("FINDINGS:\nLungs and pleura: Clear. Dry.\nGADGETS\nA wire.\nBones: Intact.")
    ((_, labels),) = found.reports.values()
    assert {label.text: (label.sections, label.also) for label in labels} == {
        "Clear.": ((), ("lungs-airways", "pleura")),
        "Dry.": ((), ("lungs-airways", "pleura")),
        "GADGETS": ((), ()),
        "A wire.": ((), ()),
        "Intact.": (("soft-tissues-bones",), ()),
    }
    assert list(found.unmapped) == ["Gadgets"]


def test_only_a_reports_last_version_counts_and_bad_input_is_named():
    found = gather(oru("Lungs: First.", status="P"), oru("Lungs: Second."), b"PID|1")
    ((patient, labels),) = found.reports.values()
    assert (patient, [label.text for label in labels]) == ("P100", ["Second."])
    assert found.complaints[0].startswith("item 2: no-header")
