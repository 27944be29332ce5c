from datetime import UTC, datetime

import pytest

from radsect.kafka.corrections import StatusCorrection
from radsect_training.data import reviewed

HEDGE = "The lingular artery is not seen beyond a shadow that I take for an embolus."
TEXT = f"FINDINGS:\n{HEDGE}\nThe lungs are clear."


@pytest.mark.parametrize(
    ("status", "assertions"),
    [
        ("present", ("acute", "present")),
        ("chronic", ("chronic",)),
        ("not-mentioned", ("nothing",)),
    ],
)
@pytest.mark.parametrize("evidence", [[], [(10, 10 + len(HEDGE))]])
def test_a_corrected_status_labels_the_sentence_that_it_rests_on(
    engine, status, assertions, evidence
):
    correction = StatusCorrection(
        reviewer="first",
        reviewed_at=datetime.now(UTC),
        report_id="r1",
        model_version="2.0.0",
        text=TEXT,
        model_embolism="absent",
        embolism=status,
        evidence=evidence,
    )
    ((report_id, draft),) = reviewed.drafts([correction], engine._pipeline.results_of)
    hedge, lungs = draft.labels
    assert (report_id, draft.embolism, hedge.text) == ("r1", status, HEDGE)
    assert (hedge.assertion in assertions, lungs.assertion) == (True, "nothing")


@pytest.mark.parametrize("status", ["indeterminate", "absent"])
def test_settling_a_conflict_teaches_nothing_false_about_a_plain_sentence(engine, status):
    correction = StatusCorrection(
        reviewer="first",
        reviewed_at=datetime.now(UTC),
        report_id="r1",
        model_version="2.0.0",
        text="FINDINGS: Saddle embolus.\nIMPRESSION: No pulmonary embolism.",
        model_embolism="indeterminate",
        embolism=status,
        review=["embolism-conflict"],
    )
    ((_, draft),) = reviewed.drafts([correction], engine._pipeline.results_of)
    assert [label.assertion for label in draft.labels] == [None, None]
