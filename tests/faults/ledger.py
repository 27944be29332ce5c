"""Matches every record on the input topic to its outputs on the other topics, as kcat reads them.

What a record should give is judged from its bytes alone, without radsect's reader or merge.
"""

import hashlib
import re
import subprocess
from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

import orjson

from tests.faults import feed
from tests.faults.feed import BOMB, HISTORY, POISON, WRITTEN_HOUR, consumer_line
from tests.support import histories

_SENT_ACCESSION = re.compile(rb"\rOBR\|\d+\|[^|]*\|(\w+)")
_WRITTEN_ACCESSION = re.compile(rb'"value":"((?:HX|CROWDx)\d+)"')


class Balance(NamedTuple):
    inputs: int
    #: Outputs that are due and absent, there more than once, and not due at all.
    lost: int = 0
    doubled: int = 0
    stray: int = 0
    #: Reports whose outputs a reader would meet in another order than they were sent in.
    disordered: int = 0
    #: Histories whose last records do not hold their reports as they should stand.
    wrong: int = 0


def owed(topics):
    """For each record on the input topic, what is due on the reports and dead-letter topics."""
    kafka = topics.settings
    return [
        [(to, f"{kafka.input_topic}:{partition}:{offset}", mark) for to, mark in _due(kafka, value)]
        for partition, offset, _, _, value in _read(topics, kafka.input_topic)
    ]


def balance(topics, earlier=()):
    """`earlier` is what was owed by input topics that have since been deleted."""
    inputs = [*earlier, *owed(topics)]
    due = Counter(chain.from_iterable(inputs))
    faults = _of_logs(topics, due)
    accessions = {mark for to, _, mark in due if to == topics.settings.reports_topic}
    faults.update(_of_merge(topics, accessions))
    return Balance(len(inputs), **faults)


def _of_logs(topics, due):
    kafka, found = topics.settings, Counter()
    hours = defaultdict(list)
    for _, _, key, headers, value in _read(topics, kafka.reports_topic):
        found[kafka.reports_topic, headers["radsect-source"], _accession(value)] += 1
        if (history := HISTORY.search(value)) and feed.is_in_order(number := int(history[1])):
            hours[number, key].append(int(WRITTEN_HOUR.search(value)[1]))
    pieces = defaultdict(bytes)
    for _, _, _, headers, value in _read(topics, kafka.dead_letter_topic):
        source = headers["radsect-source"]
        pieces[source] += value
        number, count = headers.get("radsect-part", "1/1").split("/")
        if number == count:
            found[kafka.dead_letter_topic, source, _digest(pieces.pop(source))] += 1
    surplus = found - due
    doubled = sum(count for output, count in surplus.items() if output in due)
    return Counter(
        lost=(due - found).total(),
        doubled=doubled,
        stray=surplus.total() - doubled + len(pieces),
        disordered=sum(not _follows(own, number) for (number, _), own in hours.items()),
    )


def _follows(hours, number):
    sent = (hour for hour, *_ in feed.history(number).messages)
    return all(hour in sent for hour in hours)


def _of_merge(topics, accessions):
    kafka, faults = topics.settings, Counter()
    current, counts = _last_records(topics, kafka.current_topic, faults)
    subsets, subset_counts = _last_records(topics, kafka.pulmonary_arteries_topic, faults)
    faults["stray"] += len({*current, *subsets} - accessions)
    for accession in accessions:
        if not (history := HISTORY.fullmatch(accession)):
            faults["lost"] += accession not in current
            continue
        number = int(history[1])
        reports = {key: orjson.loads(value) for key, value in current[accession].items()}
        chests = {k: histories.verdict(x) for k, x in reports.items() if "CTA" in x["code"]["text"]}
        cut = {key: histories.verdict(orjson.loads(x)) for key, x in subsets[accession].items()}
        is_right = histories.are_right(reports.values(), feed.history(number)) and cut == chests
        faults["wrong"] += not is_right
        if feed.is_in_order(number):
            changes = feed.history(number).changes
            faults["lost"] += max(0, changes - counts[accession])
            faults["stray"] += max(0, counts[accession] - changes)
            faults["lost"] += subset_counts[accession] < changes - (len(reports) - len(chests))
    return faults


def _last_records(topics, topic, faults):
    """By accession: the last value of each key, and how many different records there are."""
    last, counts, seen, homes = defaultdict(dict), Counter(), set(), {}
    for partition, _, key, headers, value in _read(topics, topic):
        record = (key, headers["radsect-source"], _digest(value))
        faults["doubled"] += record in seen
        faults["disordered"] += homes.setdefault(key, partition) != partition
        counts[_accession(value)] += record not in seen
        last[_accession(value)][key] = value
        seen.add(record)
    return last, counts


def _due(kafka, value):
    if value in POISON:
        yield kafka.dead_letter_topic, _digest(value)
    elif value == BOMB:
        yield kafka.dead_letter_topic, _digest(b"")
    elif b"|ORU^R01|" in value:
        for accession in _SENT_ACCESSION.findall(value):
            yield kafka.reports_topic, accession


def _accession(value):
    return _WRITTEN_ACCESSION.search(value)[1]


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
