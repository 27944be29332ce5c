"""Pages for people, and OperationOutcomes for programs."""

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
    503: "transient",
}

assert as_html.TEMPLATES.loader
_TEMPLATES = as_html.TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("radsect.services.web"), as_html.TEMPLATES.loader])
)


def page(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    context |= {"user": request.scope.get("user"), "saved": "saved" in request.query_params}
    return HTMLResponse(_TEMPLATES.get_template(template).render(context), status)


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
