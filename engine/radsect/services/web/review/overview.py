"""Charts of each day's reports, by facility. They are how a site sees drift."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from radsect.report import Embolism
from radsect.services.web.review import lists
from radsect.services.web.review.desk import Desk, View
from radsect.services.web.review.index import Day

_SPANS = {"14": 14, "30": 30, "90": 90}
_MOST_FACILITIES = 20
_EARLIEST = date(1900, 1, 1)


@dataclass
class Totals:
    reports: int = 0
    flagged: int = 0
    reviewed: int = 0
    overruled: int = 0
    embolism: Counter[str] = field(default_factory=Counter)

    def add(self, day: Day) -> None:
        self.reports += day.reports
        self.flagged += day.flagged
        self.reviewed += day.reviewed
        self.overruled += day.overruled
        if day.embolism:
            self.embolism[day.embolism] += day.reports


class Series(NamedTuple):
    """One row of charts."""

    name: str
    #: Every day of the span, the oldest first.
    days: dict[str, Totals]
    totals: Totals


def overview(desk: Desk, request: Request) -> Response:
    desk.admit(request)
    only = View.of(request).only
    today = datetime.now(desk.settings.timezone).date().isoformat()
    try:
        span = _SPANS[request.query_params.get("days", "30")]
        until = request.query_params.get("until") or desk.index.last_day(only, today) or today
        last = max(date.fromisoformat(until), _EARLIEST)
    except (KeyError, ValueError):
        raise HTTPException(400, "?days is 14, 30 or 90, and ?until is a date.") from None
    dates = [(last - timedelta(back)).isoformat() for back in reversed(range(span))]
    by_facility: dict[str, list[Day]] = {}
    for day in desk.index.days(only, dates[0], dates[-1]):
        by_facility.setdefault(day.facility, []).append(day)
    rows = [_series(name, days, dates) for name, days in sorted(by_facility.items())]
    rows = sorted(rows, key=lambda row: -row.totals.reports)[:_MOST_FACILITIES]
    if len(rows) > 1:
        every = (day for days in by_facility.values() for day in days)
        rows.insert(0, _series("All facilities", every, dates))
    return desk.page(
        request,
        "overview.html",
        rows=rows,
        dates=dates,
        spans=_SPANS.values(),
        statuses=list(Embolism),
        left_out=max(0, len(by_facility) - _MOST_FACILITIES),
        choices=lists.choices(desk.index, only),
    )


def _series(name: str, days: Iterable[Day], dates: Sequence[str]) -> Series:
    series = Series(name, {one: Totals() for one in dates}, Totals())
    for day in days:
        series.days[day.day].add(day)
        series.totals.add(day)
    return series
