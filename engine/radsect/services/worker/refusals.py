"""Dead letters for the versions that the merge refused. Their messages are on the input topic."""

from collections.abc import Iterator, Sequence

from radsect.errors import Rejection
from radsect.kafka import routing, scans, versions
from radsect.kafka.record import Output, Record
from radsect.kafka.routing import Router
from radsect.report import Result

Refused = Sequence[tuple[Record, Rejection]]


def dead_letters(refused: Refused, router: Router) -> Iterator[Output]:
    """One for each message. It is empty if the input topic no longer has the message."""
    waiting = {
        (routing.source_of(version), version.header(versions.MESSAGE_HEADER)): Result.rejected(
            rejection
        )
        for version, rejection in refused
    }
    settings = router.settings
    sources = {source for source, _ in waiting if source.topic == settings.input_topic}
    for record in scans.at(settings, sources):
        for message, _ in routing.messages(record.value or b""):
            if refusal := waiting.pop((record.position, versions.digest(message)), None):
                yield from router.dead_letter(message, refusal, record.position)
    for (source, _), refusal in waiting.items():
        yield from router.dead_letter(b"", refusal, source)
