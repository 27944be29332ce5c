"""Steady traffic for the input topic, and a watch on how long each report takes to be readable.

Both ends are kcat, so that a fault in kafka-python cannot hide itself.
"""

import re
import subprocess
import threading
import time
from contextlib import contextmanager

from radsect import limits
from radsect.kafka.unpacking import LARGEST_RECORD_BYTES
from tests.support import messages, mishaps
from tests.support.running import eventually

#: Each report's conclusion holds its place in the feed, and so do both of its outputs.
SERIAL = re.compile(rb"Serial (\d+)\.")
BRAIN_MR = "70551^MR BRAIN^C4"
_EXAMS_AT_ONCE = 7
_STATUSES = "PFC"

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
CROWD = b"\r".join(
    [
        mishaps.many_exams("CROWD", "The liver has a cyst. ", 9000),
        messages.obx("IMPRESSION: Serial 999999999.").encode(),
    ]
)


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


def report(serial):
    """The three versions of an exam follow one another closely, under one key."""
    wave, place = divmod(serial, _EXAMS_AT_ONCE * len(_STATUSES))
    version, exam = divmod(place, _EXAMS_AT_ONCE)
    name = f"{wave}x{exam}"
    text = f"{messages.REPORT} Serial {serial}."
    code = messages.CTPA if exam else BRAIN_MR
    return name.encode(), messages.oru(text, f"A{name}", _STATUSES[version], f"P{name}", f4=code)


class Feed:
    def __init__(self, topics, per_second):
        self.reports = self.records = 0
        self._per_second = per_second
        self._sent_at = {}
        self._longest_wait = 0.0
        self._topics = topics
        self._writing = threading.RLock()
        self._stopping = threading.Event()
        self._writer = subprocess.Popen(producer_line(topics), stdin=subprocess.PIPE)
        watch = [*consumer_line(topics, topics.settings.reports_topic, "%s\n"), "-u"]
        self._reader = subprocess.Popen(watch, stdout=subprocess.PIPE)
        self._flow = threading.Thread(target=self._keep_sending, daemon=True)
        self._flow.start()
        threading.Thread(target=self._watch, daemon=True).start()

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
        self._sent_at[self.reports] = time.monotonic()
        self.send(*report(self.reports))
        self.reports += 1
        if self.reports % 10 == 0:
            self.send(b"adt", messages.message(messages.msh(f9="ADT^A01"), messages.pid()))

    def _keep_sending(self):
        while not self._stopping.wait(0.2):
            with self._writing:
                for _ in range(self._per_second // 5):
                    self._send_report()

    def _watch(self):
        for line in self._reader.stdout:
            if sent_at := self._sent_at.pop(int(SERIAL.search(line)[1]), None):
                self._longest_wait = max(self._longest_wait, time.monotonic() - sent_at)

    def await_sent(self):
        """Waits until every report sent so far is readable."""
        sent = self.reports
        eventually(lambda: min(self._sent_at.copy(), default=sent) >= sent, 300)

    def recover(self):
        """Waits likewise, and gives the longest that a report has waited since the last call."""
        self.await_sent()
        longest, self._longest_wait = self._longest_wait, 0.0
        return longest

    def finish(self, reports):
        """Sends what is missing from that many reports, and waits until Kafka has them all."""
        self._stopping.set()
        self._flow.join()
        while self.reports < reports:
            self._send_report()
        self._writer.stdin.close()
        assert self._writer.wait(300) == 0

    def kill(self):
        self._stopping.set()
        self._flow.join(5)
        for process in (self._writer, self._reader):
            process.kill()
            process.wait()
