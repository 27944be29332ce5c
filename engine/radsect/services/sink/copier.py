"""The sink's loop. The topic is its only queue: what is not yet stored is read again."""

from collections.abc import Sequence
from typing import get_args

from prometheus_client import Counter, Histogram

from radsect import batching
from radsect.kafka import group, scans
from radsect.kafka.record import Partition, Position, Record
from radsect.process import metrics
from radsect.process.health import Health
from radsect.process.logs import log
from radsect.process.metrics import LATENCY_BUCKETS
from radsect.services.sink import letters
from radsect.services.sink.courier import Courier, Outcome
from radsect.services.sink.delivery import Delivered, Deliverer
from radsect.services.sink.failures import Cause, Refusal
from radsect.services.sink.letters import Postbox
from radsect.services.sink.records import Origin
from radsect.services.sink.relinking import Relinker
from radsect.services.sink.settings import SinkSettings

REPORTS = Counter("radsect_sink_reports", "Records dealt with.", ["outcome"])
DEAD_LETTERS = Counter("radsect_sink_set_aside", "Dead letters written.", ["reason"])
LATENCY = Histogram(
    "radsect_sink_latency_seconds",
    "From the timestamp of a batch's oldest report to its commit.",
    buckets=LATENCY_BUCKETS,
)

# A record counts once for each 4 KiB. Connections idle between batches, so these are large.
_BATCH_RECORDS = 4000
_RESEND_BATCH_BYTES = 4 << 20
_RESEND_PAUSE_SECONDS = 0.1

_Settled = list[tuple[Record, Outcome]]


class Copier:
    def __init__(self, settings: SinkSettings, deliverer: Deliverer, vitals: Health) -> None:
        self._settings = settings
        self._health = vitals
        self._courier = Courier(settings, deliverer, vitals)
        for outcome in get_args(Delivered):
            REPORTS.labels(outcome)
        for cause in Cause:
            DEAD_LETTERS.labels(cause)

    def session(self, relinker: Relinker) -> None:
        """One set of Kafka clients, until the sink is stopped or any of them fails."""
        settings, courier = self._settings, self._courier
        name, topics = f"{settings.group}-sink", [settings.current_topic]
        with (
            letters.postbox(settings) as postbox,
            group.join(settings, self._health, name, topics, _BATCH_RECORDS) as member,
            courier.working(),
        ):
            log.info("sink_started")
            # The first record of each partition that is neither stored nor a dead letter.
            heads: dict[Partition, Record] = {}
            for records in member.polls():
                courier.deliver(records)
                if settled := self._settled(records, heads):
                    _post_letters(settled, postbox)
                    member.commit([record for record, _ in settled])
                    _account(settled)
                courier.keep_from(member.committed())
                heads = {one: head for one, head in heads.items() if not courier.is_due(head)}
                member.pause(heads)
                relinker.is_on_duty = any(one.partition == 0 for one in member.committed())
                member.ready = not courier.check_waiting()

    def _settled(self, records: list[Record], heads: dict[Partition, Record]) -> _Settled:
        """Each partition's records up to the first that must wait, which is put in `heads`."""
        settled: _Settled = []
        waiting: dict[Partition, Record] = {}
        for record in records:
            partition = record.position.topic_partition
            if partition not in waiting and (outcome := self._courier.outcome(record)):
                settled.append((record, outcome))
            else:
                waiting.setdefault(partition, record)
        heads.update(waiting)
        return settled

    def resend(self) -> bool:
        """Tries each outstanding dead letter. True if the server now has them all."""
        topics = [self._settings.sink_dead_letter_topic]
        with letters.postbox(self._settings) as postbox, self._courier.working():
            wanted: set[Position] = letters.outstanding(scans.scan(self._settings, topics))
            chosen = (one for one in scans.scan(self._settings, topics) if one.position in wanted)
            for batch in batching.batches(chosen, _size, _RESEND_BATCH_BYTES):
                settled = self._see_through(batch)
                stored = [record for record, outcome in settled if not isinstance(outcome, Refusal)]
                _post_letters(settled, postbox)
                postbox.post(map(postbox.receipt, stored))
                _account(settled)
                wanted -= {record.position for record in stored}
                if self._health.stopping.is_set():
                    break
        return not wanted

    def _see_through(self, records: list[Record]) -> _Settled:
        """Waits until each record has an outcome, or the sink is stopped."""
        courier = self._courier
        while True:
            courier.deliver(records)
            self._health.ready = not courier.check_waiting()
            self._health.progressed()
            settled = [(one, outcome) for one in records if (outcome := courier.outcome(one))]
            if len(settled) == len(records) or self._health.stopping.wait(_RESEND_PAUSE_SECONDS):
                courier.keep_from({})
                return settled


def _size(record: Record) -> int:
    return len(record.value or b"")


def _post_letters(settled: Sequence[tuple[Record, Outcome]], postbox: Postbox) -> None:
    outputs = []
    for record, outcome in settled:
        if isinstance(outcome, Refusal):
            outputs.append(postbox.dead_letter(record, outcome))
        elif outcome == "erased":
            outputs.append(postbox.erasure(record))
    postbox.post(outputs)


def _account(settled: _Settled) -> None:
    for record, outcome in settled:
        if isinstance(outcome, Refusal):
            DEAD_LETTERS.labels(outcome.cause).inc()
            origin = str(Origin.of(record))
            log.warning(
                "report_set_aside", position=origin, reason=outcome.cause, detail=outcome.detail
            )
        else:
            REPORTS.labels(outcome).inc()
    metrics.observe_age(LATENCY, [record.timestamp_ms for record, _ in settled])
    log.info("batch_committed", records=len(settled))
