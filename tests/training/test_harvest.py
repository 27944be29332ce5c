from radsect_training.data import harvest
from tests.support.messages import oru


def gather(engine, *sent):
    return harvest.gather(engine.current(sent), {}, {})


def test_an_unknown_heading_does_not_inherit_the_one_before(engine):
    text = "FINDINGS:\nLungs and pleura: Clear. Dry.\nGADGETS:\nA wire.\nBones: Intact."
    found = gather(engine, oru(text))
    ((_, draft),) = found.drafts
    assert {label.text: (label.sections, label.also) for label in draft.labels} == {
        "Clear.": ((), ("lungs-airways", "pleura")),
        "Dry.": ((), ("lungs-airways", "pleura")),
        "A wire.": ((), ()),
        "Intact.": (("soft-tissues-bones",), ()),
    }
    assert list(found.unmapped) == ["Gadgets"]


def test_a_report_counts_once_and_as_it_stands(engine):
    sent = oru("FINDINGS:\nLungs: Clear.", status="P"), oru("FINDINGS:\nLungs: A nodule.")
    ((patient, draft),) = gather(engine, *sent).drafts
    assert (patient, [label.text for label in draft.labels]) == ("P100", ["A nodule."])


def test_a_heading_that_holds_a_section_with_none_of_its_own_is_a_combined_one(engine):
    text = "FINDINGS:\nLungs: Clear.\nMediastinum: No enlarged nodes. The heart is enlarged."
    found = gather(engine, *[oru(text, f"A{number}") for number in range(5)])
    assert found.combined == {("Mediastinum", "cardiovascular"): 5}
    assert "cardiovascular" in found.drafts[0][1].labels[-1].accepted


def test_no_heading_files_a_plain_embolus_away_from_its_section(engine):
    found = gather(engine, oru("FINDINGS:\nLungs: Acute embolus in the right lower lobe artery."))
    assert found.drafts[0][1].labels[0].sections == ("pulmonary-arteries",)
