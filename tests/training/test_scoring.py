import pytest

from radsect.exam import CHEST_CT
from radsect.model import bundle
from radsect.sentence import Sentence
from radsect_training.data import voices
from radsect_training.data.labelled import Label, LabelledReport
from radsect_training.judge import gate, scoring


@pytest.mark.parametrize(
    ("sections", "also", "found", "modified", "exact", "strict"),
    [
        ("a", "", "a", True, True, True),
        ("a", "b", "b", True, True, True),
        ("a", "", "ab", True, False, True),
        ("a", "", "ba", False, False, False),
        ("ab", "", "a", True, False, False),
        ("ab", "", "ba", True, True, False),
        ("ab", "c", "ac", True, False, False),
        ("a", "", "", False, False, False),
    ],
)
def test_the_three_accuracies(sections, also, found, modified, exact, strict):
    judged = scoring.Judged(
        Label("", tuple(sections), tuple(also)), Sentence("", 0, 0, tuple(found), 1.0, ())
    )
    assert (judged.modified, judged.exact, judged.strict) == (modified, exact, strict)


def test_an_uncovered_sentence_is_wrong_and_an_early_embolus_spoils_the_start():
    text = "Findings: There is a saddle embolus. The liver is fatty.\nImpression: Fatty liver."
    labels = [Label(said, ("upper-abdomen",)) for said in ("The liver is fatty.", "Fatty liver.")]
    scores = scoring.scores(
        scoring.judge(bundle.load(), [LabelledReport("r", text, labels, CHEST_CT)])
    )
    assert scores["modified"][:2] == (1, 2)
    assert scores["clean start"][:2] == (0, 1)
    assert scores["modified"].low < 0.5 < scores["modified"].high


@pytest.mark.slow
def test_the_shipped_model_scores_what_its_manifest_says():
    shipped = bundle.load()
    measured = scoring.scores(scoring.judge(shipped, voices.held_out_reports()))
    for name, recorded in shipped.manifest.scores[gate.CORPUS].items():
        # Another CPU may round a few borderline sentences the other way.
        assert measured[name].right == pytest.approx(recorded["right"], abs=3)
    assert measured["modified"].share > 0.96
    assert measured["embolism recall"].share > 0.99
