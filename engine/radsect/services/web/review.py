"""The review queue, a sentence in its report, and the form that files it."""

import asyncio

from kafka.errors import KafkaError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from radsect.formats import as_html
from radsect.kafka import corrections
from radsect.kafka.corrections import Correction
from radsect.report import Result
from radsect.sections import SECTIONS
from radsect.services.web import answers, guard, index
from radsect.services.web.follower import Follower
from radsect.services.web.index import Entry, Flagged
from radsect.services.web.settings import ServeSettings

_ROWS = 50
_FORM_BYTES = 4096


def routes(settings: ServeSettings, follower: Follower | None) -> list[Route]:
    if follower is None:
        return [Route("/queue", _no_queue)]
    pages = _Pages(settings, follower)
    # Starlette runs plain functions in threads, where waiting for Kafka holds up no one else.
    return [
        Route("/queue", pages.queue),
        Route("/find", pages.find, methods=["POST"]),
        Route("/reports/{id}", pages.report),
        Route("/reports/{id}/{start:int}", pages.report),
        Route("/reports/{id}/{start:int}", pages.decide, methods=["POST"]),
    ]


def _no_queue(_: Request) -> Response:
    raise HTTPException(404, "The review queue reads Kafka. Start radsect serve with --brokers.")


class _Pages:
    def __init__(self, settings: ServeSettings, follower: Follower) -> None:
        self._settings = settings
        self._follower = follower
        self._index = follower.index

    def queue(self, request: Request) -> Response:
        self._admit(request)
        skip = request.query_params.get("skip", "0")
        if not (skip.isdecimal() and len(skip) < 10):
            raise HTTPException(400, "?skip is a number of rows.")
        waiting = self._index.waiting(int(skip), _ROWS)
        guard.record("queue_opened", request, report_ids=sorted({w.report_id for w in waiting}))
        return answers.page(
            request,
            "queue.html",
            rows=[
                (each, entry) for each in waiting if (entry := self._index.entry(each.report_id))
            ],
            counts=self._index.counts(),
            follower=self._follower,
            skip=int(skip),
            page_rows=_ROWS,
        )

    async def find(self, request: Request) -> Response:
        """A POST, so that no accession lands in a proxy's log or a browser's history."""
        self._admit(request)
        name = "".join((await guard.form(request, _FORM_BYTES)).get("name", [])).strip()
        found = await asyncio.to_thread(self._index.find, name, _ROWS) if name else []
        guard.record("reports_found", request, report_ids=[report_id for report_id, _ in found])
        if not found:
            raise HTTPException(404, self._not_found())
        if len(found) == 1:
            return RedirectResponse(f"/reports/{found[0][0]}", 303)
        return answers.page(request, "found.html", found=found)

    def report(self, request: Request) -> Response:
        report_id, entry, result = self._open(request)
        guard.record("report_opened", request, report_id=report_id)
        decided = {
            sentence.start: correction
            for sentence in result.sentences
            if (correction := self._index.correction(report_id, sentence))
        }
        current = following = None
        if "start" in request.path_params:
            current = result.sentences[_number(request, result)]
            following = self._index.following(index.flagged(report_id, current, entry.timestamp_ms))
        notes = {start: _note(correction) for start, correction in decided.items()}
        return answers.page(
            request,
            "sentence.html",
            article=as_html.article(
                result, current, lambda each: f"/reports/{report_id}/{each.start}", notes
            ),
            current=current,
            chosen=current and decided.get(current.start, current).sections,
            note=current and notes.get(current.start),
            version=_version(entry),
            following=_address(following),
            counts=self._index.counts(),
        )

    async def decide(self, request: Request) -> Response:
        form = await guard.form(request, _FORM_BYTES)
        return await asyncio.to_thread(self._decide, request, form)

    def _decide(self, request: Request, form: dict[str, list[str]]) -> Response:
        report_id, entry, result = self._open(request)
        if form.get("version") != [_version(entry)]:
            raise HTTPException(409, "A newer version of this report has come. Nothing was saved.")
        sections = tuple(form.get("sections", ()))
        if not sections or not set(sections) <= set(SECTIONS):
            raise HTTPException(400, "Choose one or more of the sections. Nothing was saved.")
        number = _number(request, result)
        correction = corrections.of(result, number, sections, request.user)
        try:
            corrections.write(self._settings, correction)
        except KafkaError as error:
            detail = f"Kafka did not confirm the record ({type(error).__name__}). Save it again."
            raise HTTPException(503, detail) from None
        self._index.set_correction(correction.key, correction)
        guard.record("sentence_reviewed", request, report_id=report_id, start=correction.start)
        place = index.flagged(report_id, result.sentences[number], entry.timestamp_ms)
        # Whoever corrects a sentence that was not in the queue is reading this report.
        following = self._index.following(place) if place in entry.flagged else place
        return RedirectResponse(f"{_address(following)}?saved", 303)

    def _admit(self, request: Request) -> None:
        if request.user in self._settings.api_users:
            guard.record("review_refused", request)
            raise HTTPException(403, "This user is one of --api-users, and may only convert.")

    def _open(self, request: Request) -> tuple[str, Entry, Result]:
        self._admit(request)
        report_id = request.path_params["id"]
        entry = self._index.entry(report_id)
        try:
            result = self._follower.fetch(entry) if entry else None
        except KafkaError as error:
            detail = f"Kafka did not answer ({type(error).__name__}). Nothing was changed."
            raise HTTPException(503, detail) from None
        if not (entry and result):
            raise HTTPException(404, self._not_found())
        return report_id, entry, result

    def _not_found(self) -> str:
        if self._follower.behind or not self._follower.connected:
            return "No such report so far, but the reports topic has not been read to its end."
        return "The reports topic holds no such report. It may have expired."


def _number(request: Request, result: Result) -> int:
    for number, sentence in enumerate(result.sentences):
        if sentence.start == request.path_params["start"]:
            return number
    raise HTTPException(404, "The report's latest version has no sentence there.")


def _version(entry: Entry) -> str:
    return f"{entry.partition}:{entry.offset}"


def _address(sentence: Flagged | None) -> str:
    return f"/reports/{sentence.report_id}/{sentence.start}" if sentence else "/queue"


def _note(correction: Correction) -> str:
    titles = ", ".join(SECTIONS[slug] for slug in correction.sections)
    verdict = "Confirmed" if correction.confirms else f"Corrected to {titles}"
    return f"{verdict} by {correction.reviewer}, {correction.reviewed_at:%Y-%m-%d %H:%M %Z}"
