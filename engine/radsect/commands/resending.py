"""Puts dead letters back on the input topic: each once, and only if it would change a report."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from enum import StrEnum
from typing import TYPE_CHECKING

from kafka import KafkaProducer, errors

from radsect import batching, keys
from radsect.current import erasing, family, identity
from radsect.current.versions import report_of
from radsect.errors import Rejection, SetupError
from radsect.kafka import clients, letters, routing, topics, versions
from radsect.kafka.letters import REPLAY_HEADER, Letter
from radsect.kafka.record import Position
from radsect.kafka.settings import KafkaSettings
from radsect.report import Result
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
    ERASED = "erased"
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
    try:
        # The results are made again when their turn comes, because all may not fit in memory.
        known = _Families(settings, (x for one in chosen for x in _results(one, pipeline)))
        sent = {} if force else letters.replays(settings, min(one.time for one in chosen))
        # A refused record would leave a gap in an idempotent producer's sequence, and stop the
        # rest. Sending one at a time keeps the order, and a double is harmless.
        with closing(clients.producer(settings, enable_idempotence=False)) as producer:
            for letter in chosen:
                verdict = known.take(_results(letter, pipeline)) if letter.whole else None
                if not letter.whole:
                    yield letter, Resend.INCOMPLETE, ""
                elif letter.identity in sent:
                    yield letter, Resend.ALREADY_SENT, sent[letter.identity]
                elif verdict is Resend.ERASED or (verdict and not force):
                    yield letter, verdict, ""
                elif dry_run:
                    sent[letter.identity] = ""
                    yield letter, Resend.WOULD_SEND, ""
                elif place := _send(producer, letter, settings):
                    sent[letter.identity] = place
                    yield letter, Resend.SENT, place
                else:
                    yield letter, Resend.TOO_LARGE, ""
    except errors.KafkaError as error:
        problem = f"Kafka failed with {type(error).__name__}; run this again to send the rest"
        raise SetupError(problem) from None


def _results(letter: Letter, pipeline: "Pipeline") -> Iterator[Result]:
    """What the worker would make of a letter."""
    inputs = [taken for _, taken in routing.messages(letter.message)]
    for batch in batching.batches(inputs, weights.of_input):
        for results in pipeline.process(batch):
            yield from results


class _Families:
    """Some families as the merge has them, and as the letters so far would leave them."""

    def __init__(self, settings: KafkaSettings, results: Iterator[Result]) -> None:
        found = filter(None, map(family.version_in, results))
        names = {identity.family_key(report_of(version)) for version in found}
        has_state = topics.existing(settings, [settings.versions_topic])
        self._stored = versions.read(settings, names) if has_state else {}

    def take(self, results: Iterator[Result]) -> Resend | None:
        """Why none of a letter's results would be news, if it has any and that is so."""
        verdicts = {
            self._take(version) for version in filter(None, map(family.version_in, results))
        }
        if not verdicts or None in verdicts:
            return None
        return Resend.ERASED if Resend.ERASED in verdicts else Resend.SUPERSEDED

    def _take(self, version: Result) -> Resend | None:
        name = identity.family_key(report_of(version))
        before = self._stored.get(name, versions.Stored())
        if erasing.is_erased(version, before.erased):
            return Resend.ERASED
        try:
            after, updates = family.take(before.family, version)
        except Rejection:
            return None
        self._stored[name] = before._replace(family=after)
        # A cancellation that finds no report still withdraws one that comes later.
        is_kept_for_later = not version.published and after is not before.family
        return None if updates or is_kept_for_later else Resend.SUPERSEDED


def _send(producer: KafkaProducer, letter: Letter, settings: KafkaSettings) -> str:
    """The new record's position, or "" if the topic will not take one so large."""
    key = keys.input_key(letter.message)
    headers = [(REPLAY_HEADER, str(letter.source).encode())]
    try:
        delivery = producer.send(settings.input_topic, letter.message, key, headers)
        return str(Position.of(delivery.get(_WRITE_SECONDS)))
    except errors.MessageSizeTooLargeError:
        return ""
