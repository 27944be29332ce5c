"""Matches every record on the input topic to its outputs on all three topics, as kcat reads them.

What a record should give is judged from its bytes alone, without radsect's reader.
"""

import hashlib
import subprocess
from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

from tests.faults.feed import BOMB, BRAIN_MR, POISON, SERIAL, consumer_line


class Balance(NamedTuple):
    inputs: int
    #: Outputs that are due and absent, there more than once, and not due at all.
    lost: int = 0
    doubled: int = 0
    stray: int = 0
    #: Outputs that a reader would meet after a later version of the same report.
    disordered: int = 0


def owed(topics):
    """For each record on the input topic, the outputs that are due."""
    kafka = topics.settings
    return [
        [(to, f"{kafka.input_topic}:{partition}:{offset}", mark) for to, mark in _due(kafka, value)]
        for partition, offset, _, _, value in _read(topics, kafka.input_topic)
    ]


def balance(topics, earlier=()):
    """`earlier` is what was owed by input topics that have since been deleted."""
    kafka = topics.settings
    inputs = [*earlier, *owed(topics)]
    due, found = Counter(chain.from_iterable(inputs)), Counter()
    disordered = 0
    for topic in (kafka.reports_topic, kafka.pulmonary_arteries_topic):
        latest = {}
        for partition, _, key, headers, value in _read(topics, topic):
            serial = _serial(value)
            found[topic, headers["radsect-source"], serial] += 1
            home, newest = latest.get(key, (partition, serial))
            disordered += partition != home or serial < newest
            latest[key] = home, max(serial, newest)
    pieces = defaultdict(bytes)
    for _, _, _, headers, value in _read(topics, kafka.dead_letter_topic):
        source = headers["radsect-source"]
        pieces[source] += value
        number, count = headers.get("radsect-part", "1/1").split("/")
        if number == count:
            found[kafka.dead_letter_topic, source, _digest(pieces.pop(source))] += 1
    surplus = found - due
    doubled = sum(count for output, count in surplus.items() if output in due)
    stray = surplus.total() - doubled + len(pieces)
    return Balance(len(inputs), (due - found).total(), doubled, stray, disordered)


def _due(kafka, value):
    if value in POISON:
        yield kafka.dead_letter_topic, _digest(value)
    elif value == BOMB:
        yield kafka.dead_letter_topic, _digest(b"")
    elif b"|ORU^R01|" in value:
        for _ in range(value.count(b"\rOBR|")):
            yield kafka.reports_topic, _serial(value)
            if BRAIN_MR.encode() not in value:
                yield kafka.pulmonary_arteries_topic, _serial(value)


def _serial(value):
    return int(SERIAL.search(value)[1])


def _digest(value):
    return hashlib.sha256(value).digest()


def _read(topics, topic):
    line = [*consumer_line(topics, topic, "%p\t%o\t%k\t%h\t%S\n%s"), "-e"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as kcat:
        while heading := kcat.stdout.readline():
            partition, offset, key, listed, size = heading.decode(errors="replace").split("\t")
            # A rejection's detail may hold commas, and only the other headers are needed.
            headers = dict(pair.partition("=")[::2] for pair in listed.split(","))
            yield int(partition), int(offset), key, headers, kcat.stdout.read(int(size))
    assert kcat.returncode == 0
