"""What every request must pass, and the headers that every response carries."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

import structlog
from prometheus_client import Counter
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from radsect import limits
from radsect.formats.as_html import STYLE_SOURCE
from radsect.process.tls import is_loopback
from radsect.services.web import answers
from radsect.services.web.logins import Logins
from radsect.services.web.settings import ServeSettings

#: Who saw and changed what. --log-level does not silence it.
audit = structlog.wrap_logger(None, wrapper_class=structlog.make_filtering_bound_logger("info"))

RESPONSES = Counter("radsect_http_responses", "HTTP responses.", ["status"])

_POLICY = (
    f"default-src 'none'; style-src 'self' {STYLE_SOURCE}; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    # Under "no-referrer", browsers send our own forms with "Origin: null".
    (b"referrer-policy", b"same-origin"),
]
_BODY_SECONDS = 120
_MOST_FIELDS = limits.SENTENCES + 10  # Any sentence may be ticked as evidence.


class Guard:
    def __init__(self, application: ASGIApp, settings: ServeSettings) -> None:
        self._application = application
        self._settings = settings
        self._logins = Logins(settings)
        self._hosts = {settings.host.lower(), *settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                RESPONSES.labels(message["status"]).inc()
            await send(message)

        request = Request(scope)
        try:
            self._check_host(request)
            _check_origin(request)
            scope["user"] = await self._logins.user(request)
            request.state.has_queue = self._has_queue(request.user)
        except HTTPException as error:
            audit.warning("request_refused", status=error.status_code, client=_client(request))
            await (await answers.refusal(request, error))(scope, receive, send_guarded)
        else:
            await self._application(scope, receive, send_guarded)

    def _has_queue(self, user: str) -> bool:
        return bool(self._settings.brokers) and user not in self._settings.api_users

    def _check_host(self, request: Request) -> None:
        """Stops DNS rebinding, by which another site's page could read ours."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        except ValueError:
            name = ""
        if name not in self._hosts and not is_loopback(name):
            raise HTTPException(400, "The Host header is not one of --allowed-hosts.")


def _check_origin(request: Request) -> None:
    """Browsers send credentials with another site's forms too, and say whose form it was."""
    origin, host = request.headers.get("origin"), request.headers["host"]
    if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
        raise HTTPException(403, "The Origin header is not this server. A proxy must keep Host.")


def _client(request: Request) -> str | None:
    return request.client.host if request.client else None


def record(event: str, request: Request, **fields: object) -> None:
    """Adds a line to the audit log."""
    audit.info(event, user=request.user, client=_client(request), **fields)


async def body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The request is over {limit:,} bytes (--max-request-bytes).")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                received += chunk
                if len(received) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request's body did not arrive in full.") from None
    return bytes(received)


async def form(request: Request, limit: int) -> QueryParams:
    try:
        text = (await body(request, limit)).decode()
        return QueryParams(parse_qsl(text, errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise HTTPException(400, "The form is not one of this server's, in UTF-8.") from None
