"""What other producers and operators can do to a topic."""

import subprocess
from contextlib import closing

import orjson
from kafka import TopicPartition, errors
from kafka.admin import NewTopic

from radsect.kafka import clients
from tests.support.messages import lines, message, msh, obr, pid
from tests.support.running import eventually


def many_exams(name="A", sentence="No PE. ", characters=9800):
    """About 18 KB, which gives 100 reports that share one text."""
    exams = [obr(f1=str(number), f3=f"{name}x{number}") for number in range(100)]
    text = "FINDINGS:\n" + sentence * (characters // len(sentence))
    return message(msh(), pid(), *exams, *lines(text))


def send_with_bad_header(topics, value, topic=None):
    """Its header's name is not UTF-8. kafka-python cannot write that."""
    line = ["kcat", "-P", "-b", ",".join(topics.settings.brokers), "-D", "\x01"]
    line += ["-t", topic or topics.settings.input_topic, "-H", b"caf\xe9=1"]
    subprocess.run(line, input=value, check=True, timeout=120)


def send_as_one_batch(topics, values, codec="zstd", topic=None):
    """Compression lets it past the topic's max.message.bytes."""
    roomy = {"max_request_size": 1 << 30, "batch_size": 1 << 30, "linger_ms": 60_000}
    with closing(clients.producer(topics.settings, compression_type=codec, **roomy)) as producer:
        sent = [producer.send(topic or topics.settings.input_topic, v, b"key") for v in values]
        producer.flush()
        return [delivery.get(60) for delivery in sent]


def expire(topics, topic, before, partition=0):
    """As retention does. -1 stands for the end."""
    with closing(clients.admin(topics.settings)) as admin:
        admin.delete_records({TopicPartition(topic, partition): before})


def remake(topics, topic, partitions=1, **config):
    """Deletes a topic and makes it again. `cleanup_policy` stands for cleanup.policy."""
    config = {"max_message_bytes": clients.RECORD_BYTES} | config
    dotted = {name.replace("_", "."): str(value) for name, value in config.items()}
    with closing(clients.admin(topics.settings)) as admin:
        admin.delete_topics([topic])
        eventually(lambda: topic not in admin.list_topics())

        def create():
            try:
                new = NewTopic(topic, partitions, -1, topic_configs=dotted)
                return admin.create_topics([new], wait_for_metadata=True)
            except errors.TopicAlreadyExistsError:
                return None

        eventually(create)


def events(service, name):
    rows = [orjson.loads(row) for row in service.log().splitlines() if row.endswith("}")]
    return [row for row in rows if row["event"] == name]


def gaps(service):
    """The cause, position and size of each gap that a service has logged, always as an error."""
    found = events(service, "topic_gap")
    assert all(event["level"] == "error" for event in found)
    return [(event["cause"], event["position"], event["lost"]) for event in found]
