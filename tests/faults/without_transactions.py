"""`radsect`, but with outputs that are written outside the transaction that commits the offsets."""

import os
from functools import cache

from radsect.commands import cli
from radsect.kafka import clients, transactions
from radsect.kafka.settings import KafkaSettings

_commit = transactions.commit


@cache
def _plain_producer():
    fields = KafkaSettings.model_fields
    given = {name: os.environ.get(f"RADSECT_{name.upper()}") for name in fields}
    return clients.producer(KafkaSettings(**{k: v for k, v in given.items() if v}))


def _write_then_commit(producer, outputs, positions, group):
    state = []
    for output in outputs:
        if output.topic == os.environ["RADSECT_VERSIONS_TOPIC"]:
            state.append(output)
        else:
            _plain_producer().send(*output)
    _plain_producer().flush()
    _commit(producer, state, positions, group)


if __name__ == "__main__":
    transactions.commit = _write_then_commit
    cli.main()
