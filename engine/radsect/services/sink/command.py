"""`radsect sink`: copies the reports topic to a FHIR server."""

import sys
from contextlib import closing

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
    with closing(Server(settings)) as server:
        copier = Copier(settings, server, vitals)
        clients.keep_running(copier.session, vitals)
    log.info("sink_stopped")
    if settings.resend and not copier.resent_all:
        sys.exit(1)
