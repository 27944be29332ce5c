"""`radsect erase`: removes one patient's or one accession's reports."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

import click
from kafka import errors

from radsect import terminal
from radsect.commands import erasure_plan
from radsect.commands.erasure_plan import Plan
from radsect.commands.finding import Wanted
from radsect.commands.settings import EraseSettings
from radsect.errors import SetupError
from radsect.kafka import clients, placement, scans, topics, transactions, versions
from radsect.kafka.reader import reading
from radsect.kafka.record import Output, Partition, Position
from radsect.kafka.versions import Key, Kind
from radsect.process import logs
from radsect.process.options import command
from radsect.report import Report
from radsect.services.worker.cache import SPARE_SECONDS

# Kafka's way of saying "never" is a number of milliseconds that no date can hold.
_NEVER_MS = 100 * 365 * 24 * 3600 * 1000


@command(EraseSettings)
@click.option("--facility", required=True, help="The sending facility, as in MSH-4.")
@click.option("--patient", help="Every report of this patient id.")
@click.option("--accession", help="Every report with this accession.")
@click.option("--yes", is_flag=True, help="Erase. Without it, nothing changes.")
def erase(
    settings: EraseSettings, facility: str, patient: str | None, accession: str | None, yes: bool
) -> None:
    """Show a patient's or an accession's reports, and with --yes erase them for good.

    Exits 1 if there are none, or if the workers have yet to carry the erasure out.
    """
    wanted = Wanted.given(accession, patient, facility)
    logs.configure("error")
    try:
        plan = erasure_plan.make(settings, wanted)
        for line in _preview(settings, plan):
            click.echo(terminal.printable(line))
        is_done = bool(plan.erasures) and (not yes or _carry_out(settings, plan))
    except errors.KafkaError as error:
        raise SetupError(f"Kafka failed: {clients.cause_of(error)}; run this again") from None
    click.echo(_last_word(plan, yes, is_done), err=True)
    sys.exit(0 if is_done else 1)


def _preview(settings: EraseSettings, plan: Plan) -> Iterator[str]:
    yield from map(_described, plan.reports.values())
    for report in plan.spared:
        yield f"{_described(report)}  stays: it is now another patient's. Erase it by --accession"
    if plan.erasures:
        yield f"Reviewers' corrections: {len(erasure_plan.corrections(settings, plan.ids))}"
    if plan.erasures or plan.remains:
        yield from ("", "What will remain, and for about how long:")
        yield from (f"  {line}" for line in _remains(settings, plan))


def _described(report: Report) -> str:
    exam = next((one.display or one.code for one in report.codes), "")
    facts = [report.id, f"patient {report.patient_id}", f"accession {report.accession}"]
    return "  ".join(filter(None, [*facts, report.effective[:10], exam, report.status]))


def _last_word(plan: Plan, yes: bool, is_done: bool) -> str:
    if not plan.erasures:
        return "There is nothing to erase. Check --facility with `radsect trace`."
    if not yes:
        return "Nothing has changed. Add --yes to erase these."
    if not is_done:
        return "The request is stored, and the workers will carry it out once they run."
    return "Erased."


def _carry_out(settings: EraseSettings, plan: Plan) -> bool:
    """The workers do it, in order with each family's messages. False if they have not yet."""
    used = placement.agreed(settings)
    requests = [
        Output(
            settings.versions_topic,
            versions.erasure_value(erasure),
            Key(name, Kind.ERASURE).new(),
            [],
            used.of_family(name),
        )
        for name, erasure in plan.erasures.items()
    ]
    with closing(clients.producer(settings)) as producer:
        # First, because afterwards nothing may say whose these were.
        transactions.send(producer, _withdrawals(settings, plan))
        places = [
            Position.of(producer.send(*one).get(settings.wait_seconds + 30)) for one in requests
        ]
        is_done = _await_merge(settings, places)
        # A reviewer may have saved one meanwhile.
        transactions.send(producer, _withdrawals(settings, plan))
    return is_done


def _withdrawals(settings: EraseSettings, plan: Plan) -> list[Output]:
    return [
        Output(settings.corrections_topic, None, record.key, [], record.position.partition)
        for record in erasure_plan.corrections(settings, plan.ids)
    ]


def _await_merge(settings: EraseSettings, places: list[Position]) -> bool:
    waiting: dict[Partition, int] = {place.topic_partition: place.offset for place in places}
    deadline = time.monotonic() + settings.wait_seconds
    with reading(settings, [settings.versions_topic], **scans.HASTY) as reader:
        reader.assign_all()
        reader.seek(reader.ends() | waiting)
        while waiting and time.monotonic() < deadline:
            for record in reader.poll(100):
                partition = record.position.topic_partition
                merged_to = versions.merged_to(record, reader.topic_ids[partition.topic])
                if merged_to and merged_to > waiting.get(partition, merged_to):
                    del waiting[partition]
    return not waiting


def _remains(settings: EraseSettings, plan: Plan) -> Iterator[str]:
    compacted = topics.existing(settings, settings.compacted_topics)
    with closing(clients.admin(settings)) as admin:
        configs = topics.configs(admin, [*plan.remains, *compacted])
    now = datetime.now(UTC)
    for topic, times in plan.remains.items():
        # Kafka deletes a whole segment, once its newest record is past the retention.
        until = _until(settings, max(times), configs[topic], "retention.ms", "segment.ms")
        yield f"{topic}: {len(times)} records, {until}"
    for topic in compacted:
        until = _until(settings, now, configs[topic], "max.compaction.lag.ms")
        yield f"{topic}: the deleted records, on the brokers' disks, {until}"
    yield f"the workers' caches: {SPARE_SECONDS // 60} minutes, or until a stopped one is started"
    yield "the FHIR server: until the sink deletes them; their history, if it logs history_kept"
    if not settings.fhir_url:
        yield "the FHIR server: reports that no topic holds any more, unless you give --fhir-url"
    yield "backups, training sets, and whatever consumers and HL7 receivers have kept"


def _until(settings: EraseSettings, start: datetime, config: dict[str, str], *names: str) -> str:
    spans = {name: int(config.get(name) or -1) for name in names}
    if unset := [name for name, span in spans.items() if not 0 <= span < _NEVER_MS]:
        return f"without limit; set its {unset[0]}"
    end = start + timedelta(milliseconds=sum(spans.values()))
    return f"until {end.astimezone(settings.timezone):%Y-%m-%d}"
