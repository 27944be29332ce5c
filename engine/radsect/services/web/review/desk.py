"""What all the review pages share: who is asking, for which part of the queue, and what is next."""

import re
import secrets
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from radsect.services.web import answers, guard
from radsect.services.web.review.claims import Claims, Reviewer
from radsect.services.web.review.follower import Follower
from radsect.services.web.review.index import Filter, Index
from radsect.services.web.review.tasks import Case, Place
from radsect.services.web.settings import ServeSettings

#: Any other news is the address of a decision that has just been saved.
WAS_TAKEN = "taken"

_BROWSER_COOKIE, _NEWS_COOKIE = "radsect-browser", "radsect-news"
_NEWS_SECONDS = 30
_ADDRESS = re.compile(r"/reports/[\w.-]+(/\d+)?", re.ASCII)
_PLACE = re.compile(r"(\d{1,3})_(-?\d{1,15})_([\w.-]+)_(-?\d{1,9})", re.ASCII)


class View(NamedTuple):
    """The part of the queue that a reviewer works on. Every address carries it along."""

    only: Filter
    skip: int

    @classmethod
    def of(cls, request: Request) -> "View":
        asked = request.query_params
        skip = asked.get("skip", "0")
        if not (skip.isdecimal() and len(skip) < 10):
            raise HTTPException(400, "?skip is a number of rows.")
        return cls(Filter(asked.get("facility", ""), asked.get("exam", "")), int(skip))

    def link(self, path: str, **changes: object) -> str:
        fields = self.only._asdict() | {"skip": self.skip} | changes
        query = urlencode({name: value for name, value in fields.items() if value})
        return f"{path}?{query}" if query else path

    def link_to(self, place: Place) -> str:
        """Leads to that task or, if it is no longer free, to the next one that is."""
        return self.link("/queue/next", first="_".join(map(str, place)))


def place_in(text: str) -> Place | None:
    """Reads back what `View.link_to` wrote."""
    found = _PLACE.fullmatch(text)
    return Place(int(found[1]), int(found[2]), found[3], int(found[4])) if found else None


class Desk:
    def __init__(self, settings: ServeSettings, follower: Follower) -> None:
        self.settings = settings
        self.follower = follower
        self.index = Index(follower.cache)
        self.claims = Claims()

    def admit(self, request: Request) -> Reviewer:
        if not request.state.has_queue:
            guard.record("review_refused", request)
            raise HTTPException(403, "This user is one of --api-users, and may only convert.")
        return Reviewer(request.user, request.cookies.get(_BROWSER_COOKIE, ""))

    def case(self, report_id: str) -> Case:
        if case := self.follower.cache.case(report_id):
            return case
        if self.follower.behind or not self.follower.connected:
            raise HTTPException(
                404, "No such report so far, but Kafka has not been read to its end."
            )
        raise HTTPException(404, "There is no such report. It may have been erased.")

    def claim_next(self, reviewer: Reviewer, only: Filter, first: Place | None) -> str | None:
        """The address of the first free task from there on. After the last comes the first."""
        # There is room for those that others take in the meantime.
        most = 2 * len(self.claims.held_by_others(reviewer)) + 10
        rows = self.index.waiting(only, most, first=first) if first else []
        if len(rows) < most:
            rows += self.index.waiting(only, most)
        return self.claims.take_first(reviewer, [task.place.address for task, _ in rows])

    def page(self, request: Request, template: str, status: int = 200, **context: Any) -> Response:
        news = unquote(request.cookies.get(_NEWS_COOKIE, "")) if status == 200 else ""
        response = answers.page(
            request,
            template,
            status,
            follower=self.follower,
            view=View.of(request),
            saved=news if _ADDRESS.fullmatch(news) else "",
            was_taken=news == WAS_TAKEN,
            **context,
        )
        if _NEWS_COOKIE in request.cookies:
            response.delete_cookie(_NEWS_COOKIE)
        if _BROWSER_COOKIE not in request.cookies:
            response.set_cookie(_BROWSER_COOKIE, secrets.token_hex(8), httponly=True)
        return response


def go_to(request: Request, address: str, news: str = "") -> Response:
    """The next page shows the news once. In its address, Back would show it again."""
    response = answers.see_other(request, address)
    if news:
        response.set_cookie(_NEWS_COOKIE, quote(news, safe=""), _NEWS_SECONDS, httponly=True)
    return response
