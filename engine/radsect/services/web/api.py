"""POST /convert, and its description."""

import codecs
import shlex
import uuid
from collections import Counter
from email.message import Message
from importlib.resources import files

import orjson
from pydantic import ConfigDict, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from radsect import formats
from radsect.files import kinds
from radsect.files.inputs import InputSettings
from radsect.formats import fhir
from radsect.formats.fhir import Json
from radsect.report import Outcome
from radsect.services.web import answers, guard
from radsect.services.web.conversion import Converter, Placed

_OPENAPI = (files("radsect.services.web") / "openapi.json").read_bytes()
_EXAMPLE = "FINDINGS: No pulmonary embolism. Small left pleural effusion."
#: These forms have a place for a rejection. The others would pass over it in silence.
_SHOW_REJECTIONS = ("json", "html")
#: Python knows these too. They take quadratic time, or give text that UTF-8 cannot hold.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7")


class Query(InputSettings):
    model_config = ConfigDict(extra="forbid")

    to: formats.FormatName = "fhir"
    bundle: bool = False


def routes(converter: Converter) -> list[Route]:
    limit = converter.settings.max_request_bytes

    async def convert(request: Request) -> Response:
        query, charset = _query(request), _charset(request)
        body = await guard.body(request, limit)
        return await converter.convert(body, query, charset, lambda placed: _answer(placed, query))

    async def openapi(_: Request) -> Response:
        return Response(_OPENAPI, media_type="application/json")

    async def docs(request: Request) -> Response:
        example = _example(request, bool(converter.settings.passwords))
        return answers.page(request, "docs.html", api=orjson.loads(_OPENAPI), example=example)

    return [
        Route("/convert", convert, methods=["POST"]),
        Route("/openapi.json", openapi),
        Route("/docs", docs),
    ]


def _example(request: Request, needs_password: bool) -> str:
    """A command for this server and this user. curl asks for the password."""
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    url = f"{'https' if is_https else 'http'}://{request.headers['host']}/convert"
    login = ["--user", request.user] if needs_password else []
    return shlex.join(["curl", "--fail-with-body", *login, "--data-binary", _EXAMPLE, url])


def _query(request: Request) -> Query:
    try:
        declared = kinds.of_media_type(request.headers.get("content-type", ""))
        return Query.model_validate({"from": declared, **request.query_params})
    except ValidationError as error:
        problem = error.errors()[0]
        raise HTTPException(400, f"?{problem['loc'][0]}: {problem['msg']}") from None


def _charset(request: Request) -> str:
    """The character set that Content-Type declares, or none."""
    header = Message()
    header["content-type"] = request.headers.get("content-type", "")
    if header.get_content_maintype() == "multipart" or "content-encoding" in request.headers:
        raise HTTPException(415, "Send the report itself as the body, not multipart or compressed.")
    charset = header.get_content_charset("")
    try:
        if charset and codecs.lookup(charset).name in _NOT_CHARSETS:
            raise LookupError
        "".encode(charset or "utf-8")
    except (LookupError, ValueError):
        raise HTTPException(415, "Content-Type's charset is not a known one.") from None
    return charset


def _answer(placed: list[Placed], query: Query) -> Response:
    counts = Counter([result.outcome for _, result in placed])
    # An interface engine takes any 2xx for success, so one rejection fails the whole request.
    status = 422 if counts[Outcome.REJECTED] else 200
    if query.to == "fhir":
        response = as_fhir(placed, query.bundle, status)
    elif status == 200 or (query.to in _SHOW_REJECTIONS and any(r.published for _, r in placed)):
        form = formats.by_name(query.to)
        content = b"".join([form.head, *[form.render(result) for _, result in placed], form.tail])
        response = Response(content, status, media_type=form.media_type)
    else:
        response = answers.resource(answers.operation_outcome(_issues(placed)), status)
    response.headers["Radsect-Outcomes"] = ", ".join([f"{each}={counts[each]}" for each in Outcome])
    return response


def as_fhir(placed: list[Placed], always_bundle: bool, status: int) -> Response:
    resources = [fhir.diagnostic_report(result) for _, result in placed if result.published]
    if issues := _issues(placed):
        resources.append(orjson.dumps(answers.operation_outcome(issues)))
    if len(resources) == 1 and not always_bundle:
        return Response(resources[0], status, media_type=answers.FHIR_JSON)
    entries = [
        # Two versions of a report share an id, and a Bundle's full URLs must differ.
        {
            "fullUrl": uuid.uuid5(uuid.NAMESPACE_OID, f"{number}{resource!r}").urn,
            "resource": orjson.Fragment(resource),
        }
        for number, resource in enumerate(resources)
    ]
    bundle = {"resourceType": "Bundle", "type": "collection", "entry": entries}
    return answers.resource(bundle, status)


def _issues(placed: list[Placed]) -> list[Json]:
    """An issue for each outcome that has no DiagnosticReport."""
    return [
        {
            "severity": "error" if result.outcome is Outcome.REJECTED else "information",
            "code": "invalid" if result.outcome is Outcome.REJECTED else "informational",
            "details": {"text": result.reason},
            "diagnostics": f"{place}: {result.outcome}: {result.detail or result.reason}",
        }
        for place, result in placed
        if not result.published
    ]
