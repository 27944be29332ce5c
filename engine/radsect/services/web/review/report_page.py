"""A report and its history, beside the form for one sentence or for its embolism status."""

import hashlib
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from radsect import sections
from radsect.formats import as_html
from radsect.kafka.corrections import Correction, Decision, StatusCorrection
from radsect.sections import SECTIONS
from radsect.sentence import Sentence
from radsect.services.web import guard
from radsect.services.web.review import history, tasks
from radsect.services.web.review.desk import Desk, View, go_to
from radsect.services.web.review.tasks import WHOLE, Case

#: A section has the same key on every exam. E, H, J, K, Q and S do other things.
KEYS = {
    "pulmonary-arteries": "1",
    "lungs-airways": "2",
    "pleura": "3",
    "mediastinum-nodes": "4",
    "cardiovascular": "5",
    "soft-tissues-bones": "6",
    "upper-abdomen": "7",
    "lines-tubes": "8",
    "other": "9",
    "lower-chest": "0",
    "liver": "l",
    "biliary": "g",
    "pancreas": "p",
    "spleen": "z",
    "adrenals": "a",
    "kidneys-ureters": "u",
    "bowel": "w",
    "peritoneum": "r",
    "abdominal-nodes": "n",
    "abdominal-vessels": "v",
    "pelvic-organs": "d",
    "brain": "b",
    "ventricles-extra-axial": "x",
    "head-neck-vessels": "c",
    "orbits": "o",
    "sinuses-mastoids": "m",
    "neck": "t",
    "head-neck": "y",
}


class Unsaved(NamedTuple):
    """A choice that the form shows again, and why it was not saved."""

    status: int
    cause: str
    chosen: Sequence[str] = ()
    evidence: Sequence[str] = ()
    #: Whether saving it again would replace a decision that its reviewer had not seen.
    is_conflict: bool = False


def show(desk: Desk, request: Request) -> Response:
    desk.admit(request)
    case = desk.case(request.path_params["id"])
    start = request.path_params.get("start", WHOLE)
    sentence = next((one for one in case.result.sentences if one.start == start), None)
    if start != WHOLE and not sentence:  # A later version has moved it.
        return go_to(request, View.of(request).link(tasks.address(case.report.id)))
    return page(desk, request, case, sentence)


def page(
    desk: Desk,
    request: Request,
    case: Case,
    sentence: Sentence | None,
    unsaved: Unsaved | None = None,
) -> Response:
    """Without a sentence, the form is for the embolism status."""
    reviewer, view = desk.admit(request), View.of(request)
    guard.record("report_opened", request, report_id=case.report.id)
    start = sentence.start if sentence else WHOLE
    address, zone = tasks.address(case.report.id, start), desk.settings.timezone
    desk.claims.take_first(reviewer, [address])
    merged = history.current_of(case.report.id, desk.follower.cache.family(case.report.id))
    decision, task = case.decision_at(start), case.tasks.get(start)
    if sentence:
        form = _sentence_form(case, sentence, unsaved)
    else:
        # A DiagnosticReport holds only the sentences of its sections, and a version all of them.
        is_same = merged and merged.result.report and merged.result.report.text == case.report.text
        statements = merged.result.reading.statements if merged and is_same else ()
        form = _status_form(case, statements or case.result.sentences, unsaved)
    return desk.page(
        request,
        "sentence.html" if sentence else "status.html",
        unsaved.status if unsaved else 200,
        case=case,
        article=as_html.article(case.result, _reviewing(case, sentence, view, zone)),
        history=history.entries(merged) if merged else [],
        address=address,
        about=about(case, sentence),
        context=contexts(case).get(start, ""),
        replaces=fingerprint(decision),
        note=note(case, decision, zone),
        holder=desk.claims.held_by_others(reviewer).get(address),
        skip_to=view.link_to(task.place.just_after()) if task else view.link("/queue/next"),
        is_task=task is not None,
        unsaved=unsaved,
        clinical_route=desk.settings.clinical_route,
        **form,
    )


def _sentence_form(case: Case, sentence: Sentence, unsaved: Unsaved | None) -> dict[str, Any]:
    decisions = case.on_sentences.get(sentence.start)
    standing = decisions[0].sections if decisions else sentence.sections
    chosen = unsaved.chosen if unsaved else standing
    offered = offered_sections(case, sentence)
    keys = {slug: KEYS[slug] for slug in SECTIONS if slug in offered}
    return {"sentence": sentence, "keys": keys, "chosen": chosen, "models": sentence.sections}


def offered_sections(case: Case, sentence: Sentence) -> set[str]:
    """Those of the exam. A decision may have been made while it was taken for another."""
    decided = [slug for one in case.on_sentences.get(sentence.start, ()) for slug in one.sections]
    return {*sections.of_exam(case.result.reading.exam.regions), *sentence.sections, *decided}


def _status_form(
    case: Case, statements: Sequence[Sentence], unsaved: Unsaved | None
) -> dict[str, Any]:
    decision = case.status_decision
    standing = [decision.embolism if decision else case.result.embolism]
    evidence = [f"{start}-{end}" for start, end in decision.evidence] if decision else []
    return {
        "statements": statements,
        "chosen": unsaved.chosen if unsaved and unsaved.chosen else standing,
        "evidence": unsaved.evidence if unsaved else evidence,
        "models": [case.result.embolism],
    }


def _reviewing(
    case: Case, sentence: Sentence | None, view: View, zone: tzinfo
) -> as_html.Reviewing:
    return as_html.Reviewing(
        link=lambda one: view.link(tasks.address(case.report.id, one.start)),
        current=sentence,
        notes={start: note(case, case.decision_at(start), zone) for start in case.on_sentences},
        status_note=note(case, case.status_decision, zone),
        settled_as="" if case.waiting() else "Reviewed" if case.tasks else "Note",
    )


def note(case: Case, decision: Decision | None, zone: tzinfo) -> str:
    """What was decided, by whom and when."""
    if decision is None:
        return ""
    if isinstance(decision, Correction):
        chosen = ", ".join(SECTIONS[slug] for slug in decision.sections)
    else:
        chosen = as_html.in_words(decision.embolism)
    verdict = "Confirmed as" if decision.confirms else "Corrected to"
    is_outdated = isinstance(decision, StatusCorrection) and not case.status_decision
    time = as_html.with_zone(decision.reviewed_at.astimezone(zone).isoformat())
    return f"{verdict} {chosen} by {decision.reviewer}, {time}" + (
        ", on an earlier version" if is_outdated else ""
    )


def about(case: Case, sentence: Sentence | None) -> str:
    """Stands for what a form asks about. It outlasts a resend, and a move of the sentence."""
    if sentence:
        return _digest(sentence.labelled)
    return _digest(f"{case.report.text}{case.reasons()}")


def contexts(case: Case) -> dict[int, str]:
    """By `start`: stands for a sentence's neighbours, which tell it from one of the same words."""
    sentences = case.result.sentences
    texts = ["", *[one.text for one in sentences], ""]
    return {
        sentence.start: _digest(f"{texts[number]}\n{texts[number + 2]}")
        for number, sentence in enumerate(sentences)
    }


def fingerprint(decision: Decision | None) -> str:
    return _digest(decision.model_dump_json()) if decision else "none"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
