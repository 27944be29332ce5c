"""The review pages' addresses."""

from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from radsect.services.web.review import lists, overview, report_page, saving
from radsect.services.web.review.desk import Desk
from radsect.services.web.review.follower import Follower
from radsect.services.web.settings import ServeSettings


def routes(settings: ServeSettings, follower: Follower | None) -> list[Route]:
    if follower is None:
        return [Route("/queue", _no_queue), Route("/overview", _no_queue)]
    desk = Desk(settings, follower)
    # Starlette runs plain functions in threads, where waiting for the cache holds up no one else.
    return [
        Route(path, partial(endpoint, desk), methods=[method])
        for method, path, endpoint in (
            ("GET", "/queue", lists.queue),
            ("GET", "/queue/next", lists.next_task),
            ("POST", "/find", lists.find),
            ("GET", "/found", lists.found),
            ("GET", "/overview", overview.overview),
            ("GET", "/reports/{id}", report_page.show),
            ("GET", "/reports/{id}/{start:int}", report_page.show),
            ("POST", "/reports/{id}", saving.save),
            ("POST", "/reports/{id}/{start:int}", saving.save),
        )
    ]


def _no_queue(_: Request) -> Response:
    raise HTTPException(404, "The review pages read Kafka. Start radsect serve with --brokers.")
