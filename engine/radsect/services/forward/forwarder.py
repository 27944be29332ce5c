"""The forwarder's loop. The topic is its only queue: what is not acknowledged is read again."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from prometheus_client import Counter, Gauge, Histogram

from radsect import hl7
from radsect.errors import Rejection
from radsect.hl7 import mllp
from radsect.kafka import group
from radsect.kafka.outbound import DOCUMENT_HEADER
from radsect.kafka.record import Partition, Position, Record
from radsect.oru import patients
from radsect.process import metrics
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.services.forward import letters
from radsect.services.forward.letters import Postbox
from radsect.services.forward.link import Cause, Link, Undelivered
from radsect.services.forward.settings import ForwardSettings

_MESSAGES = Counter("radsect_forward_messages", "Messages dealt with.", ["outcome"])
_FAILURES = Counter("radsect_forward_failures", "Attempts that will be repeated.", ["cause"])
_WAITING = Gauge("radsect_forward_waiting", "1 while a message waits for the receiver.")
_LATENCY = Histogram(
    "radsect_forward_latency_seconds",
    "From the timestamp of a batch's oldest message to its commit.",
    buckets=metrics.LATENCY_BUCKETS,
)

_BATCH_RECORDS = 500
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 10


class Outcome(StrEnum):
    DELIVERED = "delivered"
    DEAD_LETTER = "dead-letter"
    #: Another facility's report, or a resend that is stale or is another receiver's.
    PASSED_OVER = "passed-over"


@dataclass
class _Wait:
    """A partition whose first message has failed."""

    pause_seconds: float = _FIRST_PAUSE_SECONDS / 2
    until: float = 0.0
    rejections: int = 0


class Forwarder:
    def __init__(self, settings: ForwardSettings, link: Link, vitals: Health) -> None:
        self._settings = settings
        self._link = link
        self._health = vitals
        # As they look in a header, which is read before its character set is known.
        self._senders = {name.encode().decode("latin-1").upper() for name in settings.senders}
        self._waits: dict[Partition, _Wait] = {}
        #: By document. It is true of this member's partitions, because no other writes for those.
        self._letters: dict[str, Position] = {}
        for outcome in Outcome:
            _MESSAGES.labels(outcome)
        for cause in Cause:
            _FAILURES.labels(cause)

    def session(self, is_done: Callable[[], bool] = lambda: False) -> None:
        """One set of Kafka clients, until the forwarder is stopped or any of them fails."""
        settings = self._settings
        name, topics = settings.forward_group, [settings.outbound_topic]
        with (
            letters.postbox(settings) as postbox,
            group.join(settings, self._health, name, topics, _BATCH_RECORDS) as member,
        ):
            log.info("forward_started")
            generation = None
            for records in member.polls():
                if member.is_stable and member.generation != generation:
                    generation = member.generation
                    self._letters = letters.outstanding(settings)
                    self._waits.clear()
                self._forward(records, member, postbox)
                self._pause(member)
                if is_done():
                    return

    def _pause(self, member: group.Member) -> None:
        now = time.monotonic()
        # A message that has not come again for this long has expired from its topic.
        forgotten = now - self._settings.stall_seconds
        self._waits = {one: wait for one, wait in self._waits.items() if wait.until > forgotten}
        member.pause([one for one, wait in self._waits.items() if wait.until > now])
        member.ready = not self._waits
        _WAITING.set(bool(self._waits))

    def _forward(self, records: list[Record], member: group.Member, postbox: Postbox) -> None:
        """Each partition's records, up to the first that has to wait."""
        done: dict[bytes | None, tuple[Record, Outcome]] = {}
        waiting: set[Partition] = set()
        for record in records:
            partition = record.position.topic_partition
            if partition in waiting:
                continue
            # Were both uncommitted at a crash, the receiver would get the older after the newer.
            if record.key in done:
                _commit(done, member)
            if not member.has_time:
                break
            try:
                done[record.key] = record, self._deal_with(record, postbox)
                self._waits.pop(partition, None)
            except Undelivered as failure:
                waiting.add(partition)
                self._wait(record, failure)
        _commit(done, member)

    def _deal_with(self, record: Record, postbox: Postbox) -> Outcome:
        message, document = record.value or b"", record.header(DOCUMENT_HEADER)
        if not (header := _header(message)):
            detail = record.fault or "it is not one HL7 message with an MSH-10"
            postbox.unreadable(record, detail)
            return _dead_letter(record, detail)
        if not self._is_wanted(record, header):
            return Outcome.PASSED_OVER
        ack = self._link.send(message, header.syntax.first(header.segments[0], 10))
        if ack.is_accepted:
            if document in self._letters:
                postbox.receipt(record)
                del self._letters[document]
            return Outcome.DELIVERED
        detail = f"the receiver answered {ack.code}"
        if ack.asks_for_resend and not self._gives_up_on(record):
            raise Undelivered(Cause.REJECTED, detail)
        self._letters[document] = postbox.refused(record, detail, ack.message)
        return _dead_letter(record, detail)

    def _is_wanted(self, record: Record, header: hl7.Message) -> bool:
        if letter := record.header(letters.RESEND_HEADER):
            return letter == str(self._letters.get(record.header(DOCUMENT_HEADER)))
        if not self._senders:
            return True
        names = patients.facility_names(header.segments[0], header.syntax)
        return not self._senders.isdisjoint(map(str.upper, names))

    def _gives_up_on(self, record: Record) -> bool:
        wait = self._waits.setdefault(record.position.topic_partition, _Wait())
        wait.rejections += 1
        return 0 < self._settings.most_rejections <= wait.rejections

    def _wait(self, record: Record, failure: Undelivered) -> None:
        wait = self._waits.setdefault(record.position.topic_partition, _Wait())
        wait.pause_seconds = min(2 * wait.pause_seconds, _LONGEST_PAUSE_SECONDS)
        wait.until = time.monotonic() + wait.pause_seconds
        _FAILURES.labels(failure.cause).inc()
        log.warning(
            "forward_waiting",
            position=str(record.position),
            cause=failure.cause,
            detail=failure.detail,
            retry_seconds=wait.pause_seconds,
        )


def _header(message: bytes) -> hl7.Message | None:
    """None for what another producer may have written, and no frame or ACK could tell apart."""
    try:
        header = hl7.read_header(message)
        has_id = header.syntax.first(header.segments[0], 10)
    except Rejection:
        return None
    return header if has_id and mllp.END not in message else None


def _dead_letter(record: Record, detail: str) -> Outcome:
    log.warning("forward_dead_letter", position=str(record.position), detail=detail)
    return Outcome.DEAD_LETTER


def _commit(done: dict[bytes | None, tuple[Record, Outcome]], member: group.Member) -> None:
    """It empties `done`."""
    if not done:
        return
    records = [record for record, _ in done.values()]
    member.commit(records)
    for _, outcome in done.values():
        _MESSAGES.labels(outcome).inc()
    metrics.observe_age(_LATENCY, [record.timestamp_ms for record in records])
    log.info("batch_committed", messages=len(records))
    done.clear()
