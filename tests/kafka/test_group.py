"""The group loop and the scans, in this process, on a real broker."""

from contextlib import closing, contextmanager

import pytest
from kafka import TopicPartition
from kafka.structs import OffsetAndMetadata
from structlog.testing import capture_logs

from radsect.errors import SetupError
from radsect.kafka import clients, group, scans, topics
from radsect.kafka.settings import GroupSettings
from radsect.process.health import Health
from tests.support import mishaps, running


@pytest.fixture
def own(kafka):
    return running.Topics(kafka.address, partitions=1)


@pytest.fixture
def gaps():
    with capture_logs() as logged:
        yield lambda: [(e["cause"], e["lost"]) for e in logged if e["event"] == "topic_gap"]


@contextmanager
def joined(own):
    """A member, and its polls. It is stopped as by SIGTERM."""
    settings, health = GroupSettings(**dict(own.settings)), Health(120)
    with group.join(settings, health, own.prefix, [settings.input_topic], 100) as member:
        polls = member.polls()
        yield member, polls
        health.stopping.set()
        list(polls)


def values(polls):
    return [record.value for record in next(filter(None, polls))]


def take_all(own):
    with joined(own) as (member, polls):
        member.commit(records := next(filter(None, polls)))
    return [record.value for record in records]


@contextmanager
def transaction(own, name, value):
    with closing(clients.producer(own.settings, transactional_id=own.prefix + name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(own.settings.input_topic, value).get(60)
        yield producer


def test_records_that_are_left_uncommitted_come_again(own):
    mishaps.send_as_one_batch(own, [b"1", b"2", b"3"])
    with joined(own) as (member, polls):
        member.commit(next(filter(None, polls))[:1])
        assert values(polls) == values(polls) == [b"2", b"3"]
    assert take_all(own) == [b"2", b"3"]


def test_expiry_is_reported_once_even_before_the_groups_first_record(own, gaps):
    with joined(own) as (member, polls):
        next(_ for _ in polls if member.committed())
    mishaps.send_as_one_batch(own, [b"1", b"2", b"3"])
    mishaps.expire(own, own.settings.input_topic, 2)
    with joined(own) as (_, polls):
        assert values(polls) == [b"3"]
    assert take_all(own) == [b"3"]
    assert gaps() == [("expired", 2)]


def test_the_expiry_of_what_was_read_or_came_before_the_group_is_no_gap(own, gaps):
    own.send([b"history"])
    mishaps.expire(own, own.settings.input_topic, -1)
    with transaction(own, "a", b"1") as producer:
        producer.commit_transaction()
    assert take_all(own) == [b"1"]
    mishaps.expire(own, own.settings.input_topic, -1)
    own.send([b"2"])
    assert (take_all(own), gaps()) == ([b"2"], [])


def test_an_offset_committed_after_the_topic_was_remade_skips_nothing(own, gaps):
    own.send([b"old"])
    with pytest.raises(topics.Remade), joined(own) as (member, polls):
        records = next(filter(None, polls))
        mishaps.remake(own, own.settings.input_topic)
        mishaps.send_as_one_batch(own, [b"1", b"2"])
        member.commit(records)
        values(polls)
    assert take_all(own) == [b"1", b"2"]
    assert set(gaps()) == {("remade", None)}


def test_an_offset_past_the_end_is_a_gap_and_skips_nothing(own, gaps):
    own.send([b"1"])
    with closing(clients.consumer(own.settings, group_id=own.prefix)) as operator:
        operator.commit({TopicPartition(own.settings.input_topic, 0): OffsetAndMetadata(9)})
    assert (take_all(own), gaps()) == ([b"1"], [("truncated", None)])


def test_a_scan_sees_what_is_committed_behind_an_open_transaction(own):
    own.send([b"first"])
    with transaction(own, "a", b"open") as unfinished:
        with transaction(own, "b", b"aborted") as producer:
            producer.abort_transaction()
            producer.begin_transaction()
            producer.send(own.settings.input_topic, b"committed")
            producer.commit_transaction()
        own.send([b"plain"])

        def scanned():
            found = scans.scan(own.settings, [own.settings.input_topic])
            return [(record.value, record.is_held_back) for record in found]

        assert scanned() == [(b"first", False), (b"committed", True), (b"plain", True)]
        unfinished.abort_transaction()


def test_a_timestamp_that_is_no_date_counts_as_none(own):
    mishaps.remake(own, own.settings.input_topic, message_timestamp_after_max_ms=(1 << 63) - 1)
    with closing(clients.producer(own.settings)) as producer:
        producer.send(own.settings.input_topic, b"1", timestamp_ms=1 << 60).get(60)
    (record,) = scans.scan(own.settings, [own.settings.input_topic])
    assert (record.timestamp_ms, record.time.year) == (-1, 1969)


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_topic_whose_records_share_keys_may_not_be_compacted(own, policy):
    mishaps.remake(own, own.settings.reports_topic, cleanup_policy=policy)
    with pytest.raises(SetupError, match=r"reports_topic needs cleanup\.policy=delete"):
        topics.check(own.settings, [own.settings.input_topic, own.settings.reports_topic])
