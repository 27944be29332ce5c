"""The ledger must be able to fail."""

import sys
from contextlib import closing

from radsect.kafka import clients
from tests.faults import ledger
from tests.faults.feed import POISON, report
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


def test_lost_stray_and_disordered_outputs_are_each_counted(topics):
    kafka = topics.settings
    # These two are versions of one exam that is not of the chest.
    (key, first), (_, second) = report(0), report(7)
    sent = topics.send([first, second, POISON[0]], key)
    sources = [f"{kafka.input_topic}:{one.partition}:{one.offset}".encode() for one in sent]
    written = [(b"Serial 7.", sources[1]), (b"Serial 0.", sources[0]), (b"Serial 9.", sources[0])]
    with closing(clients.producer(kafka)) as producer:
        for value, source in written:
            producer.send(kafka.reports_topic, value, b"id", [("radsect-source", source)])

    assert ledger.balance(topics) == ledger.Balance(inputs=3, lost=1, stray=1, disordered=1)
