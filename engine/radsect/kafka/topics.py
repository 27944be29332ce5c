"""What radsect needs of its topics, and how it knows one from another of the same name."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType, NewTopic

from radsect.errors import SetupError
from radsect.kafka import clients, gaps
from radsect.kafka.clients import RECORD_BYTES
from radsect.kafka.settings import KafkaSettings
from radsect.process.logs import log

_BROKER_DEFAULT_RECORD_BYTES = 1_048_588
_RETRY_SECONDS = 0.2
_CONFIG_ATTEMPTS = 10
_DAY_MS = 24 * 3600 * 1000
#: What a compacted topic is made with, so that an erased record leaves the brokers' disks too.
COMPACTED = {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": str(7 * _DAY_MS),
    # A reader that is away for longer than this may miss a deletion.
    "delete.retention.ms": str(7 * _DAY_MS),
}
_NOT_MADE = (
    errors.AuthorizationError,
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
)
_COPIED = ("max.message.bytes", "min.insync.replicas")

# It outlasts the clients, because deleting a topic may be what ends their session.
_known_ids: dict[str, str] = {}


class Remade(errors.KafkaError):  # type: ignore[misc]
    """A topic was deleted and made again, so positions in it mean nothing now."""


class Shape(NamedTuple):
    partitions: int
    replicas: int


def make_merge_topics(settings: KafkaSettings) -> None:
    """Makes the current and versions topics like the reports topic, if they are missing."""
    with closing(clients.admin(settings)) as admin:
        wanted = {settings.current_topic, settings.versions_topic}
        if not (missing := sorted(wanted - set(admin.list_topics()))):
            return
        model = settings.reports_topic
        require(admin, [model])
        copied = configs(admin, [model])[model]
        config = {name: copied[name] for name in _COPIED if copied.get(name)} | COMPACTED
        for topic in missing:
            new = NewTopic(topic, *shape(admin, model), topic_configs=config)
            try:
                with suppress(errors.TopicAlreadyExistsError):
                    admin.create_topics([new])
                    log.info("topic_made", topic=topic)
            except _NOT_MADE:
                raise SetupError(
                    f"topic {topic} does not exist, or this user may not describe it, and may not "
                    "create it; docs/deploying.md shows how to create the topics and grant the ACLs"
                ) from None
        admin.wait_for_topics(missing)


def shape(admin: KafkaAdminClient, topic: str) -> Shape:
    (described,) = _describe(admin, [topic])
    return Shape(len(described["partitions"]), len(described["partitions"][0]["replica_nodes"]))


def tombstone_seconds(settings: KafkaSettings, topic: str) -> float:
    """How long a compacted topic shows that a record was deleted."""
    with closing(clients.admin(settings)) as admin:
        return int(configs(admin, [topic])[topic].get("delete.retention.ms", _DAY_MS)) / 1000


def check(settings: KafkaSettings, topics: Sequence[str]) -> dict[str, int]:
    """Each topic's largest record. A missing or unsafe topic stops start-up."""
    with closing(clients.admin(settings)) as admin:
        require(admin, topics)
        found = configs(admin, topics)
    sizes = {}
    for topic, config in found.items():
        _check_policy(topic, config.get("cleanup.policy", "delete"), settings)
        largest = int(config.get("max.message.bytes", _BROKER_DEFAULT_RECORD_BYTES))
        if largest < RECORD_BYTES:
            log.warning("topic_limit_low", topic=topic, limit=largest, wanted=RECORD_BYTES)
        sizes[topic] = min(largest, RECORD_BYTES)
    return sizes


def check_dead_letters(settings: KafkaSettings, topic: str, letters: str) -> int:
    """The largest record of a topic that must have room for any of another's."""
    sizes = check(settings, [topic, letters])
    if sizes[letters] < sizes[topic]:
        raise SetupError(f"topic {letters} needs a max.message.bytes as large as {topic}'s")
    return sizes[letters]


def existing(settings: KafkaSettings, topics: Iterable[str]) -> list[str]:
    """For a command, since a site has only the topics of the services that it has run."""
    with closing(clients.admin(settings)) as admin:
        listed = set(admin.list_topics())
    return [topic for topic in topics if topic in listed]


def require(admin: KafkaAdminClient, topics: Sequence[str]) -> None:
    if missing := sorted(set(topics) - set(admin.list_topics())):
        raise SetupError(
            f"topic {', '.join(missing)} does not exist, or this user may not describe it; "
            "docs/deploying.md shows how to create the topics"
        )


def ids(admin: KafkaAdminClient, topics: Sequence[str]) -> dict[str, str]:
    """Each topic's id, which is new when it is made again, or "" from brokers that have none.

    A change is reported as a gap.
    """
    found = {one["name"]: str(one.get("topic_id") or "") for one in _describe(admin, topics)}
    for topic, topic_id in found.items():
        if differ(_known_ids.get(topic, ""), topic_id):
            gaps.report(gaps.Cause.REMADE, topic)
    _known_ids.update(found)
    return found


def differ(one_id: str, other_id: str) -> bool:
    return bool(one_id and other_id) and one_id != other_id


def _describe(admin: KafkaAdminClient, topics: Sequence[str]) -> list[dict[str, Any]]:
    """It waits for a while, because a broker may be restarting, or a topic about to be made."""
    deadline = time.monotonic() + clients.ANSWER_MS / 1000
    while True:
        try:
            described: list[dict[str, Any]] = admin.describe_topics(list(topics))
            for topic in described:
                if topic["error_code"]:
                    raise errors.for_code(topic["error_code"])(topic["name"])
            return described
        except errors.RetriableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def configs(admin: KafkaAdminClient, topics: Sequence[str]) -> dict[str, dict[str, str]]:
    """kafka-python drops the broker's refusal, and gives that topic no settings at all."""
    wanted = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics]
    # A broker that has yet to hear of a new topic answers in the same way.
    for _ in range(_CONFIG_ATTEMPTS):
        described = admin.describe_configs(wanted, config_filter="all").get("topic", {})
        if not (hidden := [topic for topic in topics if not described.get(topic)]):
            return {
                topic: {name: setting["value"] for name, setting in described[topic].items()}
                for topic in topics
            }
        time.sleep(_RETRY_SECONDS)
    raise SetupError(
        f"this user may not read the configuration of topic {', '.join(hidden)}; "
        "grant it DescribeConfigs, as docs/deploying.md shows"
    )


def _check_policy(topic: str, policy: str, settings: KafkaSettings) -> None:
    if topic in settings.compacted_topics:
        if policy != "compact":
            raise SetupError(
                f"topic {topic} needs cleanup.policy=compact, or Kafka would delete records that "
                f"still hold; it has {policy}"
            )
    elif "compact" in policy:
        raise SetupError(
            f"topic {topic} needs cleanup.policy=delete, or Kafka would keep only the last record "
            f"of each patient or report; it has {policy}"
        )
