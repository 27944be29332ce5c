"""A report's prose beside its sections. `convert --to html` and the review pages share it."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from radsect import sections
from radsect.formats import Format, fhir
from radsect.report import EMBOLISM_STATUSES, REVIEW_REASONS, WITHDRAWN, Result
from radsect.sections import SECTIONS
from radsect.sentence import FLAGS, ORIGINS, ROLES, Role, Sentence, in_section_order, section_text

#: What ties a sentence to its section for a reader who cannot tell the colours apart.
_LABEL = Markup('<span class="label {}" title="{}">{}</span>')
_TIME = re.compile(r"(.*)T(\d\d:\d\d)[\d:.]*(?:Z|\+00:00|(.*))")

STYLE = (files("radsect.formats") / "html" / "report.css").read_text("utf-8")
#: Lets a content security policy admit that style sheet, and no other, inside a page.
STYLE_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()}'"


def in_words(code: str) -> str:
    """Such as "Not mentioned", for the code not-mentioned."""
    return code.replace("-", " ").capitalize()


def with_zone(time: str) -> str:
    """A FHIR time to the minute, such as "2026-03-04 09:15 UTC-05:00". A date stays as it is."""
    return _TIME.sub(r"\1 \2 UTC\3", time)


def exam_title(result: Result) -> str:
    """The sender's name for the exam."""
    codes = result.report.codes if result.report else ()
    return (codes[0].display or codes[0].code) if codes else "Report"


TEMPLATES = Environment(
    loader=PackageLoader("radsect.formats", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters.update(in_words=in_words, with_zone=with_zone, exam_title=exam_title)
TEMPLATES.globals.update(
    SECTIONS=SECTIONS,
    LABELS={one.slug: _LABEL.format(one.slug, one.title, one.short) for one in sections.ALL},
    FLAGS=FLAGS,
    ORIGINS=ORIGINS,
    ROLES=ROLES,
    EMBOLISM_STATUSES=EMBOLISM_STATUSES,
    section_text=section_text,
    in_section_order=in_section_order,
    REVIEW_REASONS=REVIEW_REASONS,
    WITHDRAWN=WITHDRAWN,
    SILENCE=fhir.SILENCE,
    STYLE=Markup(STYLE),
)


class Reviewing(NamedTuple):
    """What a reviewer's view adds to a report."""

    #: The address at which a sentence is reviewed.
    link: Callable[[Sentence], str]
    current: Sentence | None
    #: What reviewers decided, by each sentence's `start`, and about the embolism status.
    notes: Mapping[int, str]
    status_note: str
    #: What stands before the review reasons, in place of "Needs review", once nothing waits.
    settled_as: str


class _Piece(NamedTuple):
    """A sentence, as much of it as one passage holds, or what lies between two."""

    text: str
    sentence: Sentence | None = None
    starts_sentence: bool = False


class _Row(NamedTuple):
    #: None in a report of release 0.1.0, which gave no roles.
    role: Role | None
    pieces: list[_Piece]

    @property
    def is_left_out(self) -> bool:
        """Whether neither the sections nor the conclusion take any of it."""
        is_carried = self.role in (None, Role.FINDINGS, Role.IMPRESSION, Role.ADDENDUM)
        return not is_carried and not any(piece.sentence for piece in self.pieces)


def article(result: Result, reviewing: Reviewing | None = None) -> Markup:
    """One outcome."""
    report = result.report
    # One page can hold several versions of a report, and each needs anchors of its own.
    identity = f"{report.id}{report.status}{report.text}" if report else ""
    return Markup(
        TEMPLATES.get_template("report.html").render(
            result=result,
            report=report,
            rows=list(_rows(result)),
            anchor=f"r{hashlib.sha256(identity.encode()).hexdigest()[:8]}",
            reviewing=reviewing,
        )
    )


def _rows(result: Result) -> Iterator[_Row]:
    """The whole text as it was sent, passage by passage."""
    text = result.report.text if result.report else ""
    waiting = list(reversed(result.sentences))
    for start, end, role in result.passages or [(0, len(text), None)]:
        pieces, at = [], start
        while waiting and (sentence := waiting[-1]).start < end:
            # A page's banner can stand inside a sentence, and is no part of it.
            if role is not Role.FURNITURE:
                first, last = max(sentence.start, at), min(sentence.end, end)
                pieces.append(_Piece(text[at:first]))
                pieces.append(_Piece(text[first:last], sentence, first == sentence.start))
                at = last
            if sentence.end > end:
                break
            waiting.pop()
        if text[start:end].strip():
            yield _Row(role, [*pieces, _Piece(text[at:end].rstrip())])


def render(result: Result) -> bytes:
    return article(result).encode()


_HEAD = TEMPLATES.get_template("head.html").render(style_source=STYLE_SOURCE)
FORMAT = Format(render, "text/html; charset=utf-8", _HEAD.encode(), b"</main></body></html>\n")
