"""Steady traffic for the input topic, and a watch on how long each report takes to be readable.

Both ends are kcat, so that a fault in kafka-python cannot hide itself.
"""

import re
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager
from itertools import chain, count, zip_longest

from radsect import limits
from radsect.kafka.unpacking import LARGEST_RECORD_BYTES
from tests.support import histories, messages, mishaps
from tests.support.running import eventually

#: A history's accession holds its number.
HISTORY = re.compile(rb"HX(\d+)")
#: Where a message, and then a resource, says at what hour it was signed.
SENT_HOUR = re.compile(rb"\|20260304(\d\d)0000\|")
WRITTEN_HOUR = re.compile(rb'"issued":"2026-03-04T(\d\d)')
_KINDS = list(histories.HISTORIES.values())
_HISTORIES_AT_ONCE = 7

#: Each must end as a dead letter. None holds a line feed, where kcat would split it.
POISON = (
    b"PID|1||P1\rOBX|1|TX|||Lost its header.",
    bytes(range(128, 256)),
    b"MSH|^~\\&|" * 2000,
    messages.oru("FINDINGS:\nCaf\xe9.").replace("\xe9".encode(), b"\xe9"),
    messages.oru("A" * (limits.MESSAGE_BYTES + (2 << 20))),
)
#: Its dead letter is empty.
BOMB = b"B" * (LARGEST_RECORD_BYTES + 1)
#: It gives 100 reports.
CROWD = mishaps.many_exams("CROWD", "The liver has a cyst. ", 9000)


def kcat_line(topics, *arguments):
    return ["kcat", "-q", "-E", "-b", ",".join(topics.settings.brokers), *arguments]


def producer_line(topics):
    """A kcat that sends each line of its input: a key, a tab and a value."""
    options = ["-X", "enable.idempotence=true", "-X", "message.max.bytes=100000000"]
    # A new partition may refuse the first of several requests in flight, and take the next.
    options += ["-X", "max.in.flight=1"]
    options += ["-X", "reconnect.backoff.max.ms=500", "-z", "lz4", "-K", "\t"]
    return kcat_line(topics, "-P", "-t", topics.settings.input_topic, *options)


def consumer_line(topics, topic, layout):
    options = ["-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=50"]
    options += ["-X", "reconnect.backoff.max.ms=500", "-o", "beginning", "-f", layout]
    return kcat_line(topics, "-C", "-t", topic, *options)


def history(number):
    return _KINDS[number % len(_KINDS)]


def is_in_order(number):
    """Every fourth history has a key for each message, so those reach the merge in any order."""
    return number % 4 != 3


def waves():
    """The keys and messages of a few whole histories at a time, dealt out in turn."""
    for first in count(0, _HISTORIES_AT_ONCE):
        wave = [keyed(number) for number in range(first, first + _HISTORIES_AT_ONCE)]
        yield deque(filter(None, chain.from_iterable(zip_longest(*wave))))


def keyed(number):
    for place, message in enumerate(history(number).sent(f"HX{number}", f"P{number}")):
        yield b"%d-%d" % (number, 0 if is_in_order(number) else place), message


class Feed:
    def __init__(self, topics, per_second):
        self.reports = self.records = 0
        self._per_second = per_second
        self._waves, self._wave = waves(), deque()
        # By history and hour. The hour is None for the history's first current record.
        self._sent_at = {}
        self._begun = -1
        self._longest_wait = 0.0
        self._topics = topics
        self._writing = threading.RLock()
        self._stopping = threading.Event()
        self._writer = subprocess.Popen(producer_line(topics), stdin=subprocess.PIPE)
        self._readers = []
        self._flow = threading.Thread(target=self._keep_sending, daemon=True)
        self._flow.start()
        for topic in (topics.settings.reports_topic, topics.settings.current_topic):
            line = [*consumer_line(topics, topic, "%s\n"), "-u"]
            self._readers.append(subprocess.Popen(line, stdout=subprocess.PIPE))
            watched = (self._readers[-1], topic == topics.settings.current_topic)
            threading.Thread(target=self._watch, args=watched, daemon=True).start()

    def send(self, key, value):
        with self._writing:
            self._writer.stdin.write(b"%s\t%s\n" % (key, value))
            self._writer.stdin.flush()
            self.records += 1

    def send_with_bad_header(self, value):
        with self._writing:
            mishaps.send_with_bad_header(self._topics, value)
            self.records += 1

    @contextmanager
    def stopped(self, burst):
        """Kafka has all that was sent. A new writer then starts with that many reports at once."""
        with self._writing:
            self._writer.stdin.close()
            assert self._writer.wait(300) == 0
            yield
            self._writer = subprocess.Popen(producer_line(self._topics), stdin=subprocess.PIPE)
            for _ in range(burst):
                self._send_report()

    def _send_report(self):
        self._wave = self._wave or next(self._waves)
        key, message = self._wave.popleft()
        number = int(HISTORY.search(message)[1])
        if b"|ORU^R01|" in message:
            self._sent_at.setdefault((number, SENT_HOUR.search(message)[1]), time.monotonic())
        if number > self._begun:
            self._sent_at[number, None], self._begun = time.monotonic(), number
        self.send(key, message)
        self.reports += 1
        if self.reports % 10 == 0:
            self.send(b"adt", messages.message(messages.msh(f9="ADT^A01"), messages.pid()))

    def _keep_sending(self):
        while not self._stopping.wait(0.2):
            with self._writing:
                for _ in range(self._per_second // 5):
                    self._send_report()

    def _watch(self, reader, is_current):
        for line in filter(HISTORY.search, reader.stdout):
            hour = None if is_current else WRITTEN_HOUR.search(line)[1]
            if sent_at := self._sent_at.pop((int(HISTORY.search(line)[1]), hour), None):
                self._longest_wait = max(self._longest_wait, time.monotonic() - sent_at)

    def await_sent(self):
        """Waits until every report sent so far is readable."""
        now = time.monotonic()
        eventually(lambda: min(self._sent_at.copy().values(), default=now) >= now, 300)

    def recover(self):
        """Waits likewise, and gives the longest that a report has waited since the last call."""
        self.await_sent()
        longest, self._longest_wait = self._longest_wait, 0.0
        return longest

    def finish(self, reports):
        """Sends what is missing from that many reports, and waits until Kafka has them all."""
        self._stopping.set()
        self._flow.join()
        while self.reports < reports or self._wave:
            self._send_report()
        self._writer.stdin.close()
        assert self._writer.wait(300) == 0

    def kill(self):
        self._stopping.set()
        self._flow.join(5)
        for process in (self._writer, *self._readers):
            process.kill()
            process.wait()
