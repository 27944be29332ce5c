"""Series of messages through the real worker, to the current and pulmonary arteries topics."""

from radsect.current import merge
from radsect.kafka import versions
from tests.support.histories import CLOT, NEGATIVE, POSITIVE, sent


def test_a_history_gives_one_record_for_each_change(topics, start):
    kafka = topics.settings
    final = sent(2, "F", NEGATIVE)
    topics.send([sent(1, "P", POSITIVE), final, final, sent(3, "A", f"ADDENDUM: {CLOT}")], b"k")
    start("run", env=topics.env)

    records = topics.wait_for(kafka.current_topic, 3)
    assert [one.headers["radsect-change"] for one in records] == ["new", "text", "text"]
    assert [one.json()["status"] for one in records] == ["preliminary", "final", "appended"]
    assert len(topics.read(kafka.pulmonary_arteries_topic)) == 3
    name = records[-1].headers["radsect-family"]
    (report,) = merge.reports(versions.read(kafka, [name])[name].family.versions)
    assert [step.effect for step in report.history] == ["replaced", "replaced", "appended"]
