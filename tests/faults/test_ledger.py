"""The ledger must be able to fail."""

import sys
from contextlib import closing

from radsect.kafka import clients
from tests.faults import ledger
from tests.faults.feed import POISON, keyed
from tests.faults.proxy import Request
from tests.faults.site import HASTY_WORKERS
from tests.faults.trial import Trial
from tests.support import running


def test_without_transactions_a_kill_doubles_reports(site, tmp_path, monkeypatch):
    launcher = [sys.executable, "-m", "tests.faults.without_transactions"]
    monkeypatch.setattr(running, "RADSECT", launcher)

    with closing(Trial(site, tmp_path, seed=1, per_second=30, env=HASTY_WORKERS)) as trial:
        trial.suffer(lambda trial: trial.kill_in_transaction(Request.ADD_OFFSETS))
        balance = trial.finish()

    assert balance.doubled > 0
    assert balance.lost == 0


def test_each_kind_of_fault_is_counted(engine, topics):
    kafka = topics.settings
    # A preliminary report, and its final.
    (key, first), (_, second) = keyed(0)
    sent = topics.send([first, second, POISON[0]], key)
    sources = [f"{kafka.input_topic}:{one.partition}:{one.offset}".encode() for one in sent]
    preliminary, final = (engine.render(engine.convert(one)[0]) for one in (first, second))
    written = {
        kafka.reports_topic: [(final, 1), (preliminary, 0), (final.replace(b"HX0", b"HX3"), 0)],
        kafka.current_topic: [(preliminary, 0), (final, 1), (preliminary, 0)],
        kafka.pulmonary_arteries_topic: [(preliminary, 0), (final, 1)],
    }
    with closing(clients.producer(kafka)) as producer:
        for topic, records in written.items():
            for value, place in records:
                producer.send(topic, value, b"id", [("radsect-source", sources[place])])

    assert ledger.balance(topics) == ledger.Balance(3, 1, 1, 1, 1, 1)
