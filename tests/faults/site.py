"""Brokers with a second listener, which asks for a password and is reached through the proxy."""

import subprocess
import time
from contextlib import closing, contextmanager
from typing import NamedTuple

import orjson

from radsect.kafka import clients
from radsect.kafka.settings import KafkaSettings
from radsect.sandbox import broker
from radsect.sandbox.broker import HOST
from tests.faults.proxy import Proxy
from tests.support import acls
from tests.support.running import Topics

_LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_worker="sesame";'

# Brokers hear of a change of rights one after another.
_SPREAD_SECONDS = 0.5

#: Time-outs for tests that cannot wait for the defaults: the brokers', then the workers'.
HASTY_BROKERS = {
    "group.min.session.timeout.ms": 1000,
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
HASTY_WORKERS = {"RADSECT_SESSION_TIMEOUT_SECONDS": "3", "RADSECT_TRANSACTION_TIMEOUT_SECONDS": "5"}


class Site(NamedTuple):
    brokers: list[broker.Broker]
    proxy: Proxy
    has_acls: bool

    def topics(self, **options):
        """Fresh topics. The test reaches them directly, and `env` leads through the proxy."""
        topics = Topics(",".join(one.address for one in self.brokers), **options)
        topics.env |= {f"RADSECT_{name.upper()}": value for name, value in self._access().items()}
        if self.has_acls:
            self.grant(topics)
        return topics

    def grant(self, topics):
        """Gives the worker the manual's rights, and no others."""
        with closing(clients.admin(topics.settings)) as client:
            assert not client.create_acls(_rights(topics))["failed"]
        time.sleep(_SPREAD_SECONDS)

    def revoke(self, topics, topic, operation):
        (right,) = [
            one
            for one in _rights(topics)
            if (one.resource_pattern.resource_name, one.operation.name) == (topic, operation)
        ]
        with closing(clients.admin(topics.settings)) as client:
            client.delete_acls([right])
        time.sleep(_SPREAD_SECONDS)

    def through_proxy(self):
        return KafkaSettings(**self._access())

    def leader(self, topics, partition):
        """The broker that leads an input partition."""
        return self.brokers[_partitions(topics)[partition]["leader"]]

    def in_sync(self, topics):
        return all(len(found["isrs"]) == len(self.brokers) for found in _partitions(topics))

    def _access(self):
        return {
            "brokers": ",".join(f"{HOST}:{port}" for port in self.proxy.ports),
            "kafka_security": "SASL_PLAINTEXT",
            "kafka_mechanism": "PLAIN",
            "kafka_username": "worker",
            "kafka_password": "sesame",
        }


def _rights(topics):
    usual = KafkaSettings()
    names = {name: getattr(topics.settings, field) for field, name in usual if "_topic" in field}
    names |= {"radsect": topics.prefix, "radsect-": f"{topics.prefix}-"}
    return list(acls.documented(["worker"], names.get))


def _partitions(topics):
    kafka = topics.settings
    line = ["kcat", "-L", "-J", "-m", "90", "-b", ",".join(kafka.brokers), "-t", kafka.input_topic]
    listed = orjson.loads(subprocess.run(line, capture_output=True, check=True).stdout)
    return listed["topics"][0]["partitions"]


@contextmanager
def site(size, properties):
    hidden = [broker.free_port() for _ in range(size)]
    direct = f"PLAINTEXT://{HOST}:{{port}}"
    controller = f"CONTROLLER://{HOST}:{{controller_port}}"
    with closing(Proxy(hidden)) as proxy:
        listeners = {
            "listeners": [f"{direct},{controller},PROXIED://{HOST}:{port}" for port in hidden],
            "advertised.listeners": [f"{direct},PROXIED://{HOST}:{port}" for port in proxy.ports],
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:SASL_PLAINTEXT"
            ),
            "listener.name.proxied.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.proxied.plain.sasl.jaas.config": _LOGIN,
        }
        with broker.cluster(size, properties=listeners | properties) as brokers:
            yield Site(brokers, proxy, "authorizer.class.name" in properties)
