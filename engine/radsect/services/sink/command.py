"""`radsect sink`: copies the current topic to a FHIR server."""

import sys
from contextlib import closing

from kafka.errors import KafkaError

from radsect.errors import SetupError
from radsect.kafka import clients
from radsect.process import collector, health
from radsect.process.logs import log
from radsect.process.options import command
from radsect.services.sink.copier import Copier
from radsect.services.sink.delivery import Deliverer
from radsect.services.sink.directory import Directory
from radsect.services.sink.relinking import Relinker
from radsect.services.sink.rereading import Rereader
from radsect.services.sink.server import Server
from radsect.services.sink.settings import SinkSettings


@command(SinkSettings)
def sink(settings: SinkSettings) -> None:
    """Copy reports to a FHIR R4 server, waiting out its outages.

    With --resend it exits 1 unless every dead letter has now been dealt with.
    """
    vitals = health.start(settings)
    collector.settle()
    with (
        closing(Server(settings, vitals.stopping)) as server,
        closing(Directory(server)) as directory,
    ):
        model = Rereader(settings.model, settings.headings)
        copier = Copier(settings, Deliverer(server, directory, model), vitals)
        if settings.resend:
            sys.exit(0 if _resend(copier) else 1)
        relinker = Relinker(server, settings.link_seconds)
        with relinker.running():
            clients.keep_running(lambda: copier.session(relinker), vitals)
    log.info("sink_stopped")


def _resend(copier: Copier) -> bool:
    try:
        return copier.resend()
    except KafkaError as error:
        cause = clients.cause_of(error)
        raise SetupError(f"Kafka failed: {cause}; run this again to resend the rest") from None
