from radsect.report import SECTIONS
from radsect.text import headings
from radsect_training.data import heading_sections, voices


def test_the_corpus_is_large_distinct_and_covers_every_section():
    labels = [label for report in voices.training_reports() for label in report]
    assert len({label.text.lower() for label in labels}) > 15_000
    for slug in SECTIONS:
        assert sum(slug in label.sections for label in labels) > 1000
    assert all("pulmonary-arteries" in label.sections for label in labels if label.embolism)


def test_held_out_voices_are_never_trained_on():
    trained = {tuple(labels) for labels in voices.training_reports()}
    held_out = [tuple(labels) for name in voices.HELD_OUT for labels in voices.read(name)]
    assert held_out
    assert trained.isdisjoint(held_out)


def test_headings_shown_in_training_are_ones_that_the_engine_passes_on():
    for heading in heading_sections.EXAMPLES:
        assert headings.part_of(heading)
        assert heading_sections.sections_of(heading)
