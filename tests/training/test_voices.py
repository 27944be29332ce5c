from collections import Counter

from radsect.sections import FINE
from radsect.sentence import Assertion, Role
from radsect_training.data import voices


def test_the_corpus_is_large_distinct_and_covers_every_section_role_and_assertion():
    labels = [label for draft in voices.training_drafts() for label in draft.labels]
    assert len({label.text.lower() for label in labels}) > 80_000
    counts = Counter(one for x in labels for one in (*x.sections, x.role, x.assertion))
    assert min(counts[one] for one in FINE) > 500
    assert min(counts[one] for one in (*Role, *Assertion)) > 100


def test_held_out_voices_are_never_trained_on():
    trained = {tuple(draft.labels) for draft in voices.training_drafts()}
    names = filter(voices.is_held_out, voices.names())
    held_out = [tuple(draft.labels) for name in names for draft in voices.read(name)]
    assert held_out
    assert trained.isdisjoint(held_out)
