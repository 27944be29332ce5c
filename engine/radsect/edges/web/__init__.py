"""`radsect serve`: the HTTP API and the review pages."""

from radsect.edges.settings import command
from radsect.edges.web.settings import ServeSettings


@command(ServeSettings)
def serve(settings: ServeSettings) -> None:
    """Serve POST /convert and a page to paste reports into. With --brokers, the review queue."""
    # The web stack is slow to import, which a refused setting should not wait for.
    from radsect.edges.web import server

    server.run(settings)
