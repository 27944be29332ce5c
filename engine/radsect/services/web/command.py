"""`radsect serve`: the HTTP API and the review pages."""

from radsect.process.options import command
from radsect.services.web import server
from radsect.services.web.settings import ServeSettings


@command(ServeSettings)
def serve(settings: ServeSettings) -> None:
    """Serve POST /convert and a page to paste reports into. With --brokers, the review queue."""
    server.run(settings)
