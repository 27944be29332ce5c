"""The queue, and the search."""

from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from radsect.services.web import guard
from radsect.services.web.review import tasks
from radsect.services.web.review.desk import WAS_TAKEN, Desk, View, go_to, place_in
from radsect.services.web.review.index import Filter, Index

_ROWS = 50
_FORM_BYTES = 4096


def queue(desk: Desk, request: Request) -> Response:
    reviewer, view = desk.admit(request), View.of(request)
    desk.claims.release(reviewer)
    held = desk.claims.held_by_others(reviewer)
    waiting = desk.index.waiting(view.only, _ROWS, view.skip)
    rows = [(task, report) for task, report in waiting if task.place.address not in held]
    guard.record("queue_opened", request, report_ids=sorted({report.id for _, report in rows}))
    backlog = desk.index.backlog(view.only)
    counts = {
        "waiting": backlog.total(),
        "whole": sum(backlog[reason] for reason in tasks.OF_WHOLE_REPORTS),
        "arteries": sum(backlog[reason] for reason in tasks.OF_ARTERIES),
        "reviewed": desk.index.decisions(),
        "reports": desk.index.kinds().total(),
    }
    return desk.page(
        request,
        "queue.html",
        rows=rows,
        holders=[held[task.place.address] for task, _ in waiting if task.place.address in held],
        counts=counts,
        choices=choices(desk.index, view.only),
        reasons=tasks.REASONS,
        page_rows=_ROWS,
    )


def choices(index: Index, chosen: Filter) -> dict[str, Any]:
    """The values that each filter offers."""
    kinds = [*index.kinds(), chosen]
    return {name: sorted({getattr(one, name) for one in kinds} - {""}) for name in Filter._fields}


def next_task(desk: Desk, request: Request) -> Response:
    reviewer, view = desk.admit(request), View.of(request)
    first = place_in(request.query_params.get("first", ""))
    address = desk.claim_next(reviewer, view.only, first)
    was_taken = first is not None and first.address in desk.claims.held_by_others(reviewer)
    return go_to(request, view.link(address or "/queue"), WAS_TAKEN if was_taken else "")


async def find(desk: Desk, request: Request) -> Response:
    """A POST, so that no patient's number lands in a proxy's log or a browser's history.

    The list that follows is named by one of its reports, and by which of its numbers was typed.
    """
    desk.admit(request)
    name = (await guard.form(request, _FORM_BYTES)).get("name", "").strip()
    reports = await run_in_threadpool(desk.index.find, name, 2)
    if len(reports) < 2:
        guard.record("reports_found", request, report_ids=[report.id for report in reports])
        return go_to(request, tasks.address(reports[0].id) if reports else "/found")
    by = "accession" if reports[0].accession.casefold() == name.casefold() else "patient"
    return go_to(request, f"/found?{by}={reports[0].id}")


def found(desk: Desk, request: Request) -> Response:
    desk.admit(request)
    asked, name = request.query_params, ""
    if report := desk.index.report(asked.get("accession") or asked.get("patient", "")):
        name = report.accession if "accession" in asked else report.patient_id
    reports = desk.index.find(name, _ROWS + 1)
    listed = reports[:_ROWS]
    if listed:
        guard.record("reports_found", request, report_ids=[report.id for report in listed])
    return desk.page(request, "found.html", name=name, reports=listed, has_more=reports != listed)
