"""`radsect sink`: copies the reports topic to a FHIR server."""

import sys
from contextlib import closing

from kafka.errors import KafkaError

from radsect.errors import SetupError
from radsect.kafka import clients
from radsect.process import health
from radsect.process.logs import log
from radsect.process.options import command
from radsect.services.sink.copier import Copier
from radsect.services.sink.server import Server
from radsect.services.sink.settings import SinkSettings


@command(SinkSettings)
def sink(settings: SinkSettings) -> None:
    """Copy reports to a FHIR R4 server, waiting out its outages.

    With --resend it exits 1 unless every dead letter has now been dealt with.
    """
    vitals = health.start(settings)
    with closing(Server(settings, vitals.stopping)) as server:
        copier = Copier(settings, server, vitals)
        if settings.resend:
            sys.exit(0 if _resend(copier) else 1)
        clients.keep_running(copier.session, vitals)
    log.info("sink_stopped")


def _resend(copier: Copier) -> bool:
    try:
        return copier.resend()
    except KafkaError as error:
        cause = clients.cause_of(error)
        raise SetupError(f"Kafka failed: {cause}; run this again to resend the rest") from None
