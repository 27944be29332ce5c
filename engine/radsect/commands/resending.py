"""Puts dead letters back on the input topic: each once, and never over a newer version."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

import click
import orjson
from kafka import KafkaProducer, errors

from radsect import batching, keys
from radsect.current import resources
from radsect.errors import SetupError
from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.kafka import clients, reports, routing, scans
from radsect.kafka.letters import REPLAY_HEADER, Letter
from radsect.kafka.record import Position, Record
from radsect.kafka.settings import KafkaSettings
from radsect.services import weights

if TYPE_CHECKING:
    from radsect.pipeline import Pipeline

_WRITE_SECONDS = 60


class Resend(StrEnum):
    """What a replay did with a letter."""

    SENT = "sent"
    WOULD_SEND = "would-send"
    ALREADY_SENT = "already-sent"
    SUPERSEDED = "superseded"
    INCOMPLETE = "incomplete"
    TOO_LARGE = "too-large"


def resend(
    chosen: Sequence[Letter],
    settings: KafkaSettings,
    pipeline: "Pipeline",
    force: bool,
    dry_run: bool,
) -> Iterator[tuple[Letter, Resend, str]]:
    """Each letter's outcome, and its new position, as soon as Kafka has it."""
    # The reports are made again when their turn comes, because all of them may not fit in memory.
    ids = {report["id"] for letter in chosen for report in _reports(letter.message, pipeline)}
    sent = {} if force else _sent_before(settings)
    published = _Published(settings, ids)
    if published.passed_over:
        count, topic = published.passed_over, settings.reports_topic
        click.echo(f"Records on {topic} that were passed over as unreadable: {count}", err=True)
    try:
        # A refused record would leave a gap in an idempotent producer's sequence, and stop the
        # rest. Sending one at a time keeps the order, and a double is harmless.
        with closing(clients.producer(settings, enable_idempotence=False)) as producer:
            for letter in chosen:
                own = _reports(letter.message, pipeline)
                identity = _identity(str(letter.source), letter.message)
                if not letter.whole:
                    yield letter, Resend.INCOMPLETE, ""
                elif identity in sent:
                    yield letter, Resend.ALREADY_SENT, sent[identity]
                elif not (force or published.admit(own, letter.time)):
                    yield letter, Resend.SUPERSEDED, ""
                elif dry_run:
                    sent[identity] = ""
                    yield letter, Resend.WOULD_SEND, ""
                elif place := _send(producer, letter, settings):
                    sent[identity] = place
                    yield letter, Resend.SENT, place
                else:
                    yield letter, Resend.TOO_LARGE, ""
    except errors.KafkaError as error:
        problem = f"Kafka failed with {type(error).__name__}; run this again to send the rest"
        raise SetupError(problem) from None


def _identity(source: str, message: bytes) -> tuple[str, bytes]:
    # One record can hold several rejected messages.
    return source, hashlib.sha256(message).digest()


def _sent_before(settings: KafkaSettings) -> dict[tuple[str, bytes], str]:
    """The input topic is the only record of what was replayed, so the two cannot disagree."""
    return {
        _identity(source, record.value or b""): str(record.position)
        for record in scans.scan(settings, [settings.input_topic])
        if (source := record.header(REPLAY_HEADER))
    }


def _reports(message: bytes, pipeline: "Pipeline") -> Iterator[Json]:
    """What the worker would publish for a message."""
    inputs = [taken for _, taken in routing.messages(message)]
    for batch in batching.batches(inputs, weights.of_input):
        for results in pipeline.process(batch):
            yield from (orjson.loads(fhir.diagnostic_report(r)) for r in results if r.published)


class _Published:
    """Some reports as their consumers have them now, and when each last changed."""

    def __init__(self, settings: KafkaSettings, ids: set[str]) -> None:
        self._reports: dict[str, tuple[Json, datetime]] = {}
        self.passed_over = 0
        wanted = {report_id.encode() for report_id in ids}
        for record in scans.scan(settings, [settings.reports_topic]) if ids else ():
            if record.key in wanted and record.value:
                self._take(record)

    def _take(self, record: Record) -> None:
        with suppress(*reports.MISSHAPEN):
            if found := reports.parse(record):
                self.admit([found.resource], record.time)
                return
        self.passed_over += 1

    def admit(self, incoming: Iterable[Json], time: datetime) -> bool:
        """Takes in one message's reports, unless none of them would be news."""
        news = []
        for report in incoming:
            stored, stored_at = self._reports.get(report["id"], (None, time))
            updated = resources.update(stored, report, behind=time < stored_at)
            news.append(bool(updated))
            if updated:
                self._reports[report["id"]] = updated, max(time, stored_at)
        return any(news) or not news


def _send(producer: KafkaProducer, letter: Letter, settings: KafkaSettings) -> str:
    """The new record's position, or "" if the topic will not take one so large."""
    key = keys.input_key(letter.message)
    headers = [(REPLAY_HEADER, str(letter.source).encode())]
    try:
        delivery = producer.send(settings.input_topic, letter.message, key, headers)
        return str(Position.of(delivery.get(_WRITE_SECONDS)))
    except errors.MessageSizeTooLargeError:
        return ""
