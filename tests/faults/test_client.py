"""Each trap of kafka-python, shown on a real broker, beside the guard against it.

If the library's half of a test fails after an upgrade, that guard may no longer be needed.
"""

import threading
from contextlib import ExitStack, closing, suppress

import pytest
from kafka import KafkaProducer, TopicPartition, errors
from kafka.structs import OffsetAndMetadata

from radsect.kafka import clients, guards, transactions
from radsect.kafka.record import Output
from tests.faults.proxy import Request
from tests.support.running import eventually


class Bench:
    """Clients that reach one test's topics through the proxy."""

    def __init__(self, site, stack):
        self.topics = site.topics(partitions=2)
        self.input = self.topics.settings.input_topic
        self.output = Output(self.topics.settings.reports_topic, b"report", b"key", [])
        self.first, self.second = (TopicPartition(self.input, number) for number in range(2))
        self._settings = site.through_proxy()
        self._stack = stack

    def library_producer(self, **config):
        config |= {"transactional_id": self.topics.prefix}
        return self._begun(KafkaProducer(**clients.connection(self._settings) | config))

    def our_producer(self, **config):
        config |= {"transactional_id": self.topics.prefix}
        return self._begun(clients.producer(self._settings, **config))

    def _begun(self, producer):
        self._stack.callback(producer._sender.force_close)
        producer.init_transactions()
        return producer

    def consumer(self, **config):
        config |= {"group_id": self.topics.prefix, "heartbeat_interval_ms": 100}
        return self._stack.enter_context(closing(clients.consumer(self._settings, **config)))

    def member(self, **config):
        consumer = self.consumer(**config)
        consumer.subscribe([self.input])
        eventually(lambda: consumer.poll(200) == {} and len(consumer.assignment()) == 2)
        return consumer


@pytest.fixture
def bench(site):
    with ExitStack() as stack:
        yield Bench(site, stack)


def at(offset):
    return OffsetAndMetadata(offset, "", -1)


def test_an_expired_send_stops_the_commit(site, bench):
    member = bench.member()
    hasty = {"delivery_timeout_ms": 2100, "request_timeout_ms": 2000}
    site.proxy.swallowed.add(Request.PRODUCE)

    with pytest.raises(errors.KafkaError):
        producer = bench.our_producer(**hasty)
        transactions.commit(producer, [bench.output], {bench.first: at(1)}, member.group_metadata())

    library = bench.library_producer(**hasty)
    assert member.committed(bench.first) is None
    library.begin_transaction()
    delivery = library.send(*bench.output)
    library.send_offsets_to_transaction({bench.first: at(1)}, member.group_metadata())
    library.commit_transaction()
    assert delivery.failed()
    assert member.committed(bench.first) == 1
    assert bench.topics.read(bench.output.topic) == []


def test_a_member_that_timed_out_cannot_commit(bench):
    member = bench.member(max_poll_interval_ms=2000)
    after_poll = member.group_metadata()
    eventually(lambda: member.group_metadata().generation_id == -1)
    successor = bench.member()

    for group in (after_poll, member.group_metadata()):
        with pytest.raises(errors.CommitFailedError):
            transactions.commit(bench.our_producer(), [bench.output], {bench.first: at(1)}, group)

    library = bench.library_producer()
    assert successor.committed(bench.first) is None
    library.begin_transaction()
    library.send_offsets_to_transaction({bench.first: at(1)}, member.group_metadata())
    library.commit_transaction()
    assert successor.committed(bench.first) == 1


def test_only_a_new_producer_forgets_an_aborted_transactions_offsets(bench):
    member = bench.member()
    group = member.group_metadata()

    def abort(producer):
        producer.begin_transaction()
        with pytest.raises(errors.CommitFailedError):
            stale = group._replace(generation_id=group.generation_id + 1)
            producer.send_offsets_to_transaction({bench.first: at(7)}, stale)
        producer.abort_transaction()

    abort(bench.our_producer())
    transactions.commit(bench.our_producer(), [], {bench.second: at(1)}, group)
    assert member.committed(bench.first) is None

    abort(library := bench.library_producer())
    transactions.commit(library, [], {bench.second: at(2)}, group)
    assert member.committed(bench.first) == 7


def test_a_commit_without_an_answer_ends(site, bench):
    group = bench.member().group_metadata()
    site.proxy.swallowed.add(Request.END_TRANSACTION)

    producer = bench.our_producer()
    producer.config["max_block_ms"] = 1000
    with pytest.raises(errors.KafkaTimeoutError):
        transactions.commit(producer, [], {bench.first: at(1)}, group)

    library = bench.library_producer()
    library.config["max_block_ms"] = 100
    library.begin_transaction()
    library.send_offsets_to_transaction({bench.first: at(1)}, group)

    def commit():
        with suppress(errors.KafkaError):
            library.commit_transaction()

    waiting = threading.Thread(target=commit, daemon=True)
    waiting.start()
    waiting.join(1)
    assert waiting.is_alive()


@pytest.mark.parametrize(("guarded", "position"), [(True, 0), (False, 1)])
def test_a_rebalance_returns_to_the_committed_offset(bench, guarded, position):
    (sent,) = bench.topics.send([b"read and never committed"])
    member = bench.consumer()
    listener = guards.FromCommitted(member) if guarded else None
    member.subscribe([bench.input], listener=listener)
    eventually(lambda: member.poll(200))
    generation = member.group_metadata().generation_id

    member._coordinator.request_rejoin()
    member._coordinator.ensure_active_group()

    assert member.group_metadata().generation_id > generation
    assert member.position(sent.topic_partition) == position


def test_closing_a_producer_with_unsent_records_ends_its_thread(site, bench):
    site.proxy.swallowed.add(Request.PRODUCE)
    producer = bench.our_producer()
    producer.begin_transaction()
    delivery = producer.send(*bench.output)

    producer.close(timeout=0.1)

    assert eventually(lambda: not producer._sender.is_alive())
    assert delivery.failed()


def test_a_failed_bootstrap_names_the_settings_and_leaves_no_thread(site):
    site.proxy.go_away()

    with pytest.raises(errors.KafkaTimeoutError, match="check --brokers and --kafka-security"):
        clients.consumer(site.through_proxy(), bootstrap_timeout_ms=200, client_id="lost")

    assert "kafka-io-lost" not in [thread.name for thread in threading.enumerate()]
