"""Saves a decision, unless it would replace one that its reviewer has not seen."""

import re
import threading
from itertools import count

from kafka.errors import KafkaError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from radsect.kafka import corrections
from radsect.kafka.corrections import Correction, Decision, StatusCorrection
from radsect.report import EMBOLISM_STATUSES, Embolism
from radsect.sentence import Sentence
from radsect.services.web import guard
from radsect.services.web.review import report_page, tasks
from radsect.services.web.review.desk import Desk, View, go_to
from radsect.services.web.review.report_page import Unsaved
from radsect.services.web.review.tasks import WHOLE, Case

_FORM_BYTES = 1 << 20
_SPAN = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_TRY_AGAIN = "Your choice is kept, so try again."
#: Saves on one report take turns.
_TURNS = [threading.Lock() for _ in range(64)]


class _Refused(Exception):
    def __init__(self, status: int, cause: str, is_conflict: bool = False) -> None:
        self.status, self.cause, self.is_conflict = status, cause, is_conflict


async def save(desk: Desk, request: Request) -> Response:
    desk.admit(request)
    form = await guard.form(request, _FORM_BYTES)
    return await run_in_threadpool(_save, desk, request, form)


def _save(desk: Desk, request: Request, form: QueryParams) -> Response:
    report_id, start = request.path_params["id"], request.path_params.get("start", WHOLE)
    view = View.of(request)
    with _TURNS[hash(report_id) % len(_TURNS)]:
        # Another replica may have saved a decision a moment ago.
        is_up_to_date = desk.follower.catch_up_on_decisions()
        case = desk.case(report_id)
        sentence = None if start == WHOLE else _sentence_meant(case, start, form)
        if start != WHOLE and not sentence:
            gone = Unsaved(409, "The report has changed, and no longer has that sentence.")
            return report_page.page(desk, request, case, None, gone)
        start = sentence.start if sentence else WHOLE
        try:
            if not is_up_to_date:
                raise _Refused(503, f"Kafka is not answering. {_TRY_AGAIN}")
            if sentence:
                decision: Decision = _on_sentence(case, sentence, form, request.user)
            else:
                decision = _on_status(case, form, request.user)
            _write(desk, case, start, decision, form.get("replaces", ""))
        except _Refused as refusal:
            unsaved = _unsaved(refusal, case, sentence, form)
            return report_page.page(desk, request, case, sentence, unsaved)
    if sentence:
        guard.record("sentence_reviewed", request, report_id=report_id, start=start)
    else:
        guard.record("status_reviewed", request, report_id=report_id)
    # Whoever decides something that was never in the queue is reading this report, and stays.
    address = following = tasks.address(report_id, start)
    if task := case.tasks.get(start):
        reviewer = desk.admit(request)
        following = desk.claim_next(reviewer, view.only, task.place.just_after()) or "/queue"
    return go_to(request, view.link(following), news=address)


def _sentence_meant(case: Case, start: int, form: QueryParams) -> Sentence | None:
    """The one that the form showed, wherever it now stands. None if that cannot be told."""
    sentences = case.result.sentences
    same = [one for one in sentences if report_page.about(case, one) == form.get("about")]
    if len(same) > 1:
        contexts = report_page.contexts(case)
        same = [one for one in same if contexts[one.start] == form.get("context")]
    return min(same, key=lambda one: abs(one.start - start), default=None)


def _on_sentence(case: Case, sentence: Sentence, form: QueryParams, reviewer: str) -> Correction:
    chosen = tuple(form.getlist("sections"))
    if not (chosen and set(chosen) <= report_page.offered_sections(case, sentence)):
        raise _Refused(400, "Choose one or more of this exam's sections.")
    number = case.result.sentences.index(sentence)
    decision = corrections.of(case.result, number, chosen, reviewer)
    if replaced := case.decision_at(sentence.start):
        # One write under the same key replaces it, wherever the sentence has moved.
        return decision.under(replaced.key)
    # Another sentence may have been reviewed while it stood in this place.
    taken = {one.key for one in case.decisions}
    keys = (f"{decision.key}:{serial}" if serial else decision.key for serial in count())
    return decision.under(next(key for key in keys if key not in taken))


def _on_status(case: Case, form: QueryParams, reviewer: str) -> StatusCorrection:
    if form.get("about") != report_page.about(case, None) or not case.can_review_status:
        cause = "The report has changed since you opened it. Read it again before you save."
        raise _Refused(409, cause, is_conflict=True)
    spans = [_SPAN.fullmatch(span) for span in form.getlist("evidence")]
    evidence = [(int(span[1]), int(span[2])) for span in spans if span]
    fitting = [(start, end) for start, end in evidence if start < end <= len(case.report.text)]
    if form.get("embolism") not in EMBOLISM_STATUSES or len(fitting) < len(spans):
        raise _Refused(400, "Choose a status, and sentences of this report.")
    return corrections.of_status(case.result, Embolism(form["embolism"]), evidence, reviewer)


def _write(desk: Desk, case: Case, start: int, decision: Decision, replaces: str) -> None:
    standing = case.decision_at(start)
    if standing and replaces != report_page.fingerprint(standing):
        # A form that is sent again, because its answer was lost, meets its own decision.
        if decision.model_copy(update={"reviewed_at": standing.reviewed_at}) == standing:
            return
        zone = desk.settings.timezone
        cause = f"Another decision came first: {report_page.note(case, standing, zone)}."
        raise _Refused(409, cause, is_conflict=True)
    overruled = [one.key for one in case.on_sentences.get(start, [])[1:]]
    try:
        position = corrections.write(desk.settings, decision, overruled)
    except KafkaError:
        raise _Refused(503, f"Kafka did not confirm it. {_TRY_AGAIN}") from None
    desk.follower.wait_for({position.topic_partition: position.offset + 1})


def _unsaved(
    refusal: _Refused, case: Case, sentence: Sentence | None, form: QueryParams
) -> Unsaved:
    chosen = form.getlist("sections" if sentence else "embolism")
    # In another text, the same offsets are other sentences.
    is_same = form.get("about") == report_page.about(case, sentence)
    evidence = form.getlist("evidence") if is_same else []
    return Unsaved(refusal.status, refusal.cause, chosen, evidence, refusal.is_conflict)
