"""Workers under steady traffic, and the faults that can be done to them."""

import random
import shutil
import signal
import time
from contextlib import closing

from kafka import TopicPartition
from kafka.admin import ConfigResource

from radsect.kafka import clients, topics
from tests.faults import ledger
from tests.faults.feed import BOMB, CROWD, POISON, Feed
from tests.faults.gauges import status
from tests.faults.proxy import Request, Trap
from tests.support import mishaps
from tests.support.running import Service, eventually

PARTITIONS = 6
_WORKERS = 2
_LARGEST_BURST = 1000
_STEPS = (
    Request.ADD_PARTITIONS,
    Request.PRODUCE,
    Request.ADD_OFFSETS,
    Request.COMMIT_OFFSETS,
    Request.END_TRANSACTION,
)


class Trial:
    """The seed fixes the faults, their victims and their places. It cannot fix the timing."""

    def __init__(self, site, folder, seed, per_second, env):
        self.chance = random.Random(seed)
        self.topics = site.topics(partitions=PARTITIONS)
        self.workers = {}
        self._site = site
        self._folder = folder
        self._env = self.topics.env | env
        self._started = []
        self._owed_earlier = []
        self._compact_often()
        self.feed = Feed(self.topics, per_second)

    def suffer(self, fault):
        """Does the fault. Gives the longest that any report then took to be readable."""
        while len(self.workers) < _WORKERS:
            self._start()
        self._await_ready()
        self.feed.recover()
        fault(self)
        time.sleep(0.5)
        return self.feed.recover()

    def finish(self, reports=0):
        self.feed.finish(reports)
        self.feed.recover()
        # What a zombie or a late retry has still to write must be in the ledger too.
        eventually(self._caught_up, 300)
        self._await_ready()
        eventually(lambda: self._caught_up(self.topics.settings.versions_topic), 300)
        assert [worker.stop() for worker in self.workers.values()] == [0] * len(self.workers)
        return ledger.balance(self.topics, self._owed_earlier)

    def close(self):
        self.feed.kill()
        for worker in self._started:
            worker.kill()

    def kill_at_random(self):
        time.sleep(self.chance.random())
        self.workers.pop(self._victim()).kill()

    def kill_in_transaction(self, step=None):
        """The worker comes back under its old name, or under a new one."""
        name = self._victim()
        self._signal_at(name, signal.SIGKILL, step or self.chance.choice(_STEPS))
        del self.workers[name]
        self._start(self.chance.choice([name, None]))

    def freeze_in_transaction(self):
        name = self._victim()
        self._signal_at(name, signal.SIGSTOP, self.chance.choice(_STEPS))
        self._await_takeover()
        self.workers[name].process.send_signal(signal.SIGCONT)

    def freeze_in_rebalance(self):
        """The zombie comes back alone, so it is given the partitions that it had before."""
        name = self._victim()
        frozen = self.workers[name].process
        trap = Trap(Request.JOIN_GROUP, name, lambda: frozen.send_signal(signal.SIGSTOP))
        self._site.proxy.set(trap)
        self._start()
        trap.wait()
        self._await_takeover()
        for other in [other for other in self.workers if other != name]:
            assert self.workers.pop(other).stop() == 0
        frozen.send_signal(signal.SIGCONT)

    def join_and_leave(self):
        name = self._victim()
        self._start()
        self._await_ready()
        assert self.workers.pop(name).stop() == 0

    def spoilt_cache(self):
        """The worker comes back to one cache that is damaged, or to none."""
        name = self._victim()
        assert self.workers.pop(name).stop() == 0
        caches = sorted((self._folder / name).glob("*.sqlite"))
        if self.chance.random() < 0.5:
            shutil.rmtree(self._folder / name)
        else:
            for cache in caches:
                cache.write_bytes(self.chance.randbytes(10_000))
        self._start(name)

    def added_partitions(self):
        """One worker starts again, so that only it has met the topics at their new size."""
        kafka = self.topics.settings
        with closing(clients.admin(kafka)) as admin:
            grown = topics.shape(admin, kafka.versions_topic).partitions + 1
            admin.create_partitions({kafka.versions_topic: grown, kafka.current_topic: grown})
        name = self._victim()
        assert self.workers.pop(name).stop() == 0
        self._start(name)

    def cut_before_commit(self):
        self._site.proxy.set(Trap(Request.END_TRANSACTION, deliver=False, cut=True)).wait()

    def cut_after_commit(self):
        """The broker gets the commit, and the worker never gets the answer."""
        self._site.proxy.set(Trap(Request.END_TRANSACTION, cut=True)).wait()

    def cut_after_write(self):
        self._site.proxy.set(Trap(Request.PRODUCE, cut=True)).wait()

    def lose_leader(self):
        """The broker stays down until the others have carried the traffic."""
        leader = self._site.leader(self.topics, self.chance.randrange(PARTITIONS))
        self._site.proxy.set(Trap(self.chance.choice(_STEPS), action=leader.kill)).wait()
        self._await_takeover()
        self._restart([leader])

    def restart_brokers(self):
        def kill_all():
            for one in self._site.brokers:
                one.kill()

        self._site.proxy.set(Trap(self.chance.choice(_STEPS), action=kill_all)).wait()
        self._restart(self._site.brokers)

    def poison(self):
        for value in (*POISON, BOMB, CROWD):
            self.feed.send(b"%d" % self.chance.randrange(100), value)
        self.feed.send_with_bad_header(POISON[0])

    def remade_topic(self):
        """The workers sleep through it, and wake to a new topic that already has records."""
        topic = self.topics.settings.input_topic
        with self.feed.stopped(burst=min(2 * self.feed.records, _LARGEST_BURST)):
            eventually(self._caught_up, 300)
            self._owed_earlier += ledger.owed(self.topics)
            self._signal_all(signal.SIGSTOP)
            mishaps.remake(self.topics, topic, PARTITIONS)
        time.sleep(0.5)
        self._signal_all(signal.SIGCONT)
        for worker in self.workers.values():
            eventually(lambda worker=worker: ("remade", topic, None) in mishaps.gaps(worker))

    def revoked_rights(self):
        """Each worker stops and says why. Their successors have the rights again."""
        topic = self.topics.settings.reports_topic
        self._site.revoke(self.topics, topic, "WRITE")
        for worker in self.workers.values():
            assert worker.process.wait(300) == 2
            assert "TopicAuthorizationFailedError" in worker.log()
        self.workers.clear()
        self._site.grant(self.topics)
        self._site.revoke(self.topics, topic, "DESCRIBE_CONFIGS")
        self._refused({}, f"may not read the configuration of topic {topic}")
        self._site.grant(self.topics)
        for _ in range(_WORKERS):
            self._start()

    def missing_topic(self):
        self._refused({"RADSECT_REPORTS_TOPIC": "absent"}, "topic absent does not exist")

    def refused_credentials(self):
        self._refused({"RADSECT_KAFKA_PASSWORD": "wrong"}, "refused --kafka-username")

    def _await_ready(self):
        eventually(lambda: all(status(w, "/readyz") == 200 for w in self.workers.values()), 300)

    def _victim(self):
        return self.chance.choice(sorted(self.workers))

    def _launch(self, name, env):
        log = self._folder / f"{len(self._started)}-{name}.log"
        line = ["run", "--instance", name, "--cache-dir", self._folder / name]
        self._started.append(Service(log, line, self._env | env))
        return self._started[-1]

    def _start(self, name=None):
        name = name or f"w{len(self._started):03}"
        self.workers[name] = self._launch(name, {})
        return self.workers[name]

    def _refused(self, env, words):
        worker = self._launch("misconfigured", env)
        assert worker.process.wait(300) == 2
        assert words in worker.log()

    def _signal_all(self, number):
        for worker in self.workers.values():
            worker.process.send_signal(number)

    def _signal_at(self, name, number, step):
        process = self.workers[name].process
        self._site.proxy.set(Trap(step, name, lambda: process.send_signal(number))).wait()

    def _await_takeover(self):
        """Waits until the survivors have carried the next second's traffic."""
        time.sleep(1)
        self.feed.await_sent()

    def _restart(self, brokers):
        for one in brokers:
            one.start()
        for one in brokers:
            one.wait_until_listening()
        eventually(lambda: self._site.in_sync(self.topics), 180)

    def _compact_often(self):
        """So that a new worker rebuilds its state from a topic that has been compacted."""
        kafka = self.topics.settings
        often = ConfigResource("topic", kafka.versions_topic, {"max.compaction.lag.ms": "10000"})
        with closing(clients.admin(kafka)) as admin:
            admin.alter_configs([often])

    def _caught_up(self, topic=None):
        kafka = self.topics.settings
        partitions = [TopicPartition(topic or kafka.input_topic, n) for n in range(PARTITIONS)]
        with closing(clients.consumer(kafka, group_id=self.topics.prefix)) as reader:
            ends = reader.end_offsets(partitions)
            return all((reader.committed(p, timeout_ms=60_000) or 0) == ends[p] for p in ends)


FAULTS = (
    Trial.kill_at_random,
    Trial.kill_in_transaction,
    Trial.freeze_in_transaction,
    Trial.freeze_in_rebalance,
    Trial.join_and_leave,
    Trial.spoilt_cache,
    Trial.added_partitions,
    Trial.cut_before_commit,
    Trial.cut_after_commit,
    Trial.cut_after_write,
    Trial.lose_leader,
    Trial.restart_brokers,
    Trial.poison,
    Trial.remade_topic,
    Trial.revoked_rights,
    Trial.missing_topic,
    Trial.refused_credentials,
)
