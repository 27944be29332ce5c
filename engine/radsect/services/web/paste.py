"""The page that converts a pasted report."""

from collections.abc import Sequence
from importlib.resources import files

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from radsect.formats import as_html
from radsect.services.web import answers, api, guard
from radsect.services.web.conversion import Converter, Placed

_SAMPLE = (files("radsect.examples") / "reports.hl7").read_text("utf-8").split("\nMSH")[0]


def route(converter: Converter) -> Route:
    async def paste(request: Request) -> Response:
        if request.method != "POST":
            return _page(request, "")
        form = await guard.form(request, converter.settings.max_request_bytes)
        pasted = form.get("report", "")
        text = _SAMPLE if "sample" in form else pasted

        def render(placed: list[Placed]) -> Response:
            # The sample takes the box only if nothing has been pasted there.
            return _page(request, pasted or text, placed, is_sample="sample" in form)

        try:
            return await converter.convert(text.encode(), api.Query(), "utf-8", render)
        except HTTPException as error:
            return _page(request, pasted, error=error)

    return Route("/", paste, methods=["GET", "POST"])


def _page(
    request: Request,
    text: str,
    placed: Sequence[Placed] = (),
    is_sample: bool = False,
    error: HTTPException | None = None,
) -> Response:
    published = [one for one in placed if one[1].published]
    return answers.page(
        request,
        "paste.html",
        error.status_code if error else 200,
        text=text,
        articles=(as_html.article(result) for _, result in placed),
        fhir=_indented_fhir(published) if published else "",
        is_sample=is_sample,
        problem=error.detail if error else "",
    )


def _indented_fhir(published: list[Placed]) -> str:
    compact = api.as_fhir(published, always_bundle=False, status=200).body
    return orjson.dumps(orjson.loads(compact), option=orjson.OPT_INDENT_2).decode()
