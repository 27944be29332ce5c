"""The records that the merge writes to the current topic, made without a broker."""

from collections import defaultdict
from itertools import count

from radsect.current import family
from radsect.kafka.record import Position, Record
from radsect.kafka.routing import Router
from radsect.kafka.settings import KafkaSettings

_SETTINGS = KafkaSettings()
_ROUTER = Router(_SETTINGS, defaultdict(lambda: 1 << 24))
_OFFSETS = count(1)


def record(key, value, headers=()):
    """Each stands later on the topic than the last."""
    offset = next(_OFFSETS)
    return Record(Position(_SETTINGS.current_topic, 0, offset), offset, key, value, headers)


def records(engine, *messages):
    """For the messages of one accession, from a merge that has seen no others."""
    known, written = family.Family(), []
    for version in filter(None, map(family.version_in, engine.convert_many(messages))):
        known, updates = family.take(known, version)
        written += [_ROUTER.publish(update, "", "radsect.oru:0:1")[0] for update in updates]
    return [record(one.key, one.value, one.headers) for one in written]
