"""`radsect sink`: copies the reports topic to a FHIR server."""

import sys
from contextlib import closing

from radsect.edges import clients, health
from radsect.edges.logs import log
from radsect.edges.settings import command
from radsect.edges.sink.copier import Copier
from radsect.edges.sink.server import Server
from radsect.edges.sink.settings import SinkSettings


@command(SinkSettings)
def sink(settings: SinkSettings) -> None:
    """Copy reports to a FHIR R4 server, waiting out its outages.

    With --resend it exits 1 unless every report that was set aside has now been dealt with.
    """
    vitals = health.start(settings)
    with closing(Server(settings)) as server:
        copier = Copier(settings, server, vitals)
        clients.keep_running(copier.session, vitals)
    log.info("sink_stopped")
    if settings.resend and not copier.resent_all:
        sys.exit(1)
