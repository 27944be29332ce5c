"""Pages for people, and OperationOutcomes for programs."""

import re
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

import orjson
from jinja2 import ChoiceLoader, PackageLoader
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from radsect.formats import as_html
from radsect.formats.fhir import Json

FHIR_JSON = "application/fhir+json"

_ISSUE_TYPES = {
    400: "invalid",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    408: "timeout",
    409: "conflict",
    413: "too-long",
    415: "not-supported",
    429: "throttled",
    503: "transient",
}

assert as_html.TEMPLATES.loader
_TEMPLATES = as_html.TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("radsect.services.web"), as_html.TEMPLATES.loader])
)
_TEMPLATES.filters["number"] = "{:,}".format
_TEMPLATES.filters["exam_in_words"] = lambda name: re.sub(
    r"\b(ct|mr)$", lambda found: found[0].upper(), as_html.in_words(name), flags=re.IGNORECASE
)


def page(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    # A request that the guard refused has neither.
    context["user"] = request.scope.get("user")
    context["has_queue"] = getattr(request.state, "has_queue", False)
    return HTMLResponse(_TEMPLATES.get_template(template).render(context), status)


def see_other(request: Request, address: str) -> Response:
    """A script cannot read where a redirect leads without fetching that page, so it is told."""
    status = 204 if "radsect-script" in request.headers else 303
    return Response(status_code=status, headers={"Location": address})


def operation_outcome(issues: Iterable[Json]) -> Json:
    return {"resourceType": "OperationOutcome", "issue": list(issues)}


def resource(content: Json, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type=FHIR_JSON)


async def refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status = error.status_code
    if "text/html" in request.headers.get("accept", "") and request.scope["path"] != "/convert":
        title = HTTPStatus(status).phrase
        response = page(request, "refusal.html", status, title=title, detail=error.detail)
    else:
        code = _ISSUE_TYPES.get(status, "exception")
        issue = {"severity": "error", "code": code, "diagnostics": error.detail}
        response = resource(operation_outcome([issue]), status)
    response.headers.update(error.headers or {})
    return response


async def failure(request: Request, error: Exception) -> Response:
    # The exception's message could quote the report.
    return await refusal(request, HTTPException(500, f"radsect failed: {type(error).__name__}"))
