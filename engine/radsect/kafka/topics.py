"""What radsect needs of its topics, and how it knows one from another of the same name."""

import time
from collections.abc import Sequence
from contextlib import closing

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from radsect.errors import SetupError
from radsect.kafka import clients, gaps
from radsect.kafka.clients import RECORD_BYTES
from radsect.kafka.settings import KafkaSettings
from radsect.process.logs import log

_BROKER_DEFAULT_RECORD_BYTES = 1_048_588
_RETRY_SECONDS = 0.2
_CONFIG_ATTEMPTS = 10

# It outlasts the clients, because deleting a topic may be what ends their session.
_known_ids: dict[str, str] = {}


class Remade(errors.KafkaError):  # type: ignore[misc]
    """A topic was deleted and made again, so positions in it mean nothing now."""


def check(settings: KafkaSettings, topics: Sequence[str]) -> dict[str, int]:
    """Each topic's largest record. A missing or unsafe topic stops start-up. None is ever made."""
    with closing(clients.admin(settings)) as admin:
        require(admin, topics)
        configs = _configs(admin, topics)
    sizes = {}
    for topic, config in configs.items():
        _check_policy(topic, config.get("cleanup.policy", "delete"), settings)
        largest = int(config.get("max.message.bytes", _BROKER_DEFAULT_RECORD_BYTES))
        if largest < RECORD_BYTES:
            log.warning("topic_limit_low", topic=topic, limit=largest, wanted=RECORD_BYTES)
        sizes[topic] = min(largest, RECORD_BYTES)
    return sizes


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
    found = _describe_ids(admin, topics)
    for topic, topic_id in found.items():
        if differ(_known_ids.get(topic, ""), topic_id):
            gaps.report(gaps.Cause.REMADE, topic)
    _known_ids.update(found)
    return found


def differ(one_id: str, other_id: str) -> bool:
    return bool(one_id and other_id) and one_id != other_id


def _describe_ids(admin: KafkaAdminClient, topics: Sequence[str]) -> dict[str, str]:
    """It waits for a while, because a broker may be restarting, or a topic about to be made."""
    deadline = time.monotonic() + clients.ANSWER_MS / 1000
    while True:
        try:
            described = admin.describe_topics(list(topics))
            for topic in described:
                if topic["error_code"]:
                    raise errors.for_code(topic["error_code"])(topic["name"])
            return {topic["name"]: str(topic.get("topic_id") or "") for topic in described}
        except errors.RetriableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def _configs(admin: KafkaAdminClient, topics: Sequence[str]) -> dict[str, dict[str, str]]:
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
