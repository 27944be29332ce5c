"""Puts dead letters back on the input topic: each once, and never over a newer version."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

import orjson
from kafka import KafkaProducer, errors

from radsect import keys
from radsect.current import versions
from radsect.errors import SetupError
from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.kafka import clients, routing, scans
from radsect.kafka.letters import REPLAY_HEADER, Letter
from radsect.kafka.record import Position
from radsect.kafka.settings import KafkaSettings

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
    reports = [_reports(letter.message, pipeline) for letter in chosen]
    sent = {} if force else _sent_before(settings)
    published = _Published(settings, {report["id"] for found in reports for report in found})
    try:
        # A refused record would leave a gap in an idempotent producer's sequence, and stop the
        # rest. Sending one at a time keeps the order, and a double is harmless.
        with closing(clients.producer(settings, enable_idempotence=False)) as producer:
            for letter, own in zip(chosen, reports, strict=True):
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


def _reports(message: bytes, pipeline: "Pipeline") -> list[Json]:
    """What the worker would publish for a message."""
    inputs = [taken for _, taken in routing.messages(message)]
    results = [result for found in pipeline.process(inputs) for result in found]
    return [orjson.loads(fhir.diagnostic_report(result)) for result in results if result.published]


class _Published:
    """Some reports as their consumers have them now, and when each last changed."""

    def __init__(self, settings: KafkaSettings, ids: set[str]) -> None:
        self._reports: dict[str, tuple[Json, datetime]] = {}
        wanted = {report_id.encode() for report_id in ids}
        for record in scans.scan(settings, [settings.reports_topic]) if ids else ():
            if record.key in wanted and record.value:
                self.admit([orjson.loads(record.value)], record.time)

    def admit(self, reports: list[Json], time: datetime) -> bool:
        """Takes in one message's reports, unless none of them would be news."""
        is_news = not reports
        for report in reports:
            stored, stored_at = self._reports.get(report["id"], (None, time))
            if updated := versions.update(stored, report, behind=time < stored_at):
                self._reports[report["id"]] = updated, max(time, stored_at)
                is_news = True
        return is_news


def _send(producer: KafkaProducer, letter: Letter, settings: KafkaSettings) -> str:
    """The new record's position, or "" if the topic will not take one so large."""
    key = keys.input_key(letter.message)
    headers = [(REPLAY_HEADER, str(letter.source).encode())]
    try:
        delivery = producer.send(settings.input_topic, letter.message, key, headers)
        return str(Position.of(delivery.get(_WRITE_SECONDS)))
    except errors.MessageSizeTooLargeError:
        return ""
