from contextlib import closing

from radsect.kafka import clients
from tests.faults.gauges import metrics, status
from tests.faults.proxy import Request
from tests.faults.site import HASTY_WORKERS
from tests.support.messages import oru
from tests.support.running import eventually


def test_readiness_follows_the_broker_even_without_partitions(site, start):
    topics = site.topics(partitions=1)
    # With one partition between them, one of the two has none.
    workers = [start("run", env=topics.env | HASTY_WORKERS) for _ in range(2)]
    for worker in workers:
        worker.wait_until_ready()

    site.proxy.go_away()
    for worker in workers:
        eventually(lambda w=worker: metrics(w)[("radsect_reconnects_total",)])
        assert (status(worker, "/readyz"), status(worker, "/livez")) == (503, 200)

    site.proxy.mend()
    for worker in workers:
        worker.wait_until_ready()
    topics.send([oru()])
    assert len(topics.wait_for(topics.settings.reports_topic, 1)) == 1


def test_a_worker_is_not_ready_until_it_is_in_its_group(site, start):
    site.proxy.swallowed.add(Request.JOIN_GROUP)
    worker = start("run", env=site.topics().env)
    eventually(lambda: "worker_started" in worker.log())

    assert (status(worker, "/readyz"), status(worker, "/livez")) == (503, 200)


def test_a_hung_commit_fails_liveness_and_then_ends_the_process(site, start):
    topics = site.topics()
    patient = ("--transaction-timeout-seconds", 300, "--instance", "same")
    worker = start("run", *patient, "--stall-seconds", 8, env=topics.env | HASTY_WORKERS)
    worker.wait_until_ready()
    site.proxy.swallowed.add(Request.END_TRANSACTION)
    topics.send([oru()])

    eventually(lambda: status(worker, "/livez") == 503)
    assert status(worker, "/readyz") == 503
    assert worker.process.wait(60) == 1
    assert '"stalled"' in worker.log()

    site.proxy.mend()
    start("run", *patient, env=topics.env)
    assert len(topics.wait_for(topics.settings.reports_topic, 1)) == 1


def test_a_topic_that_is_deleted_stops_the_worker_and_commits_nothing(site, start):
    topics = site.topics(partitions=1)
    kafka = topics.settings
    worker = start("run", env=topics.env | HASTY_WORKERS).wait_until_ready()
    with closing(clients.admin(kafka)) as admin:
        admin.delete_topics([kafka.pulmonary_arteries_topic])
        eventually(lambda: kafka.pulmonary_arteries_topic not in admin.list_topics())
    (sent,) = topics.send([oru()])

    assert worker.process.wait(120) == 2
    assert f"topic {kafka.pulmonary_arteries_topic} does not exist" in worker.log()
    assert topics.read(kafka.reports_topic) == []
    with closing(clients.consumer(kafka, group_id=topics.prefix)) as reader:
        assert reader.committed(sent.topic_partition) in (None, sent.offset)
