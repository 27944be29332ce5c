"""A report's prose beside its sections. `convert --to html` and the review pages share it."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from radsect import sections
from radsect.formats import Format, fhir
from radsect.report import EMBOLISM_STATUSES, REVIEW_REASONS, WITHDRAWN, Result
from radsect.sections import SECTIONS
from radsect.sentence import FLAGS, ROLES, Sentence, section_text

#: What ties a sentence to its section for a reader who cannot tell the colours apart.
_LABEL = Markup('<span class="label {}" title="{}">{}</span>')

STYLE = (files("radsect.formats") / "html" / "report.css").read_text("utf-8")
#: Lets a content security policy admit that style sheet, and no other, inside a page.
STYLE_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()}'"

TEMPLATES = Environment(
    loader=PackageLoader("radsect.formats", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(
    SECTIONS=SECTIONS,
    LABELS={one.slug: _LABEL.format(one.slug, one.title, one.short) for one in sections.ALL},
    FLAGS=FLAGS,
    ROLES=ROLES,
    EMBOLISM_STATUSES=EMBOLISM_STATUSES,
    section_text=section_text,
    REVIEW_REASONS=REVIEW_REASONS,
    WITHDRAWN=WITHDRAWN,
    SILENCE=fhir.SILENCE,
    STYLE=Markup(STYLE),
)


def article(
    result: Result,
    current: Sentence | None = None,
    link: Callable[[Sentence], str] | None = None,
    notes: Mapping[int, str] | None = None,
) -> Markup:
    """One outcome. A reviewer's view adds a current sentence, links, and notes by `start`."""
    report = result.report
    # One page can hold several versions of a report, and each needs anchors of its own.
    identity = f"{report.id}{report.status}{report.text}" if report else ""
    return Markup(
        TEMPLATES.get_template("report.html").render(
            result=result,
            report=report,
            prose=_prose(report.text if report else "", result.sentences),
            anchor=f"r{hashlib.sha256(identity.encode()).hexdigest()[:8]}",
            current=current,
            link=link,
            notes=notes or {},
        )
    )


def _prose(text: str, sentences: tuple[Sentence, ...]) -> Iterator[tuple[str, Sentence | None]]:
    """The whole text as it was sent, in pieces that are each a sentence or lie between two."""
    at = 0
    for sentence in sentences:
        yield text[at : sentence.start], None
        yield text[sentence.start : sentence.end], sentence
        at = sentence.end
    yield text[at:], None


def render(result: Result) -> bytes:
    return article(result).encode()


_HEAD = TEMPLATES.get_template("head.html").render(style_source=STYLE_SOURCE)
FORMAT = Format(render, "text/html; charset=utf-8", _HEAD.encode(), b"</main></body></html>\n")
