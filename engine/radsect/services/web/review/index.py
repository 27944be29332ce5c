"""The questions that the pages ask of the cache."""

from collections import Counter
from typing import NamedTuple

from radsect.services.web.review import tasks
from radsect.services.web.review.cache import Cache
from radsect.services.web.review.tasks import Place, Task

_LISTED = "id, accession, patient_id, reports.facility, title, time, status, embolism"
_FILTERED = "(:facility IN ('', {0}.facility) AND :exam IN ('', {0}.exam))"
_START = Place(-1, 0, "", 0)


class Filter(NamedTuple):
    """An empty field admits all."""

    facility: str = ""
    exam: str = ""


class Listed(NamedTuple):
    """What a list shows of a report."""

    id: str
    accession: str
    patient_id: str
    facility: str
    title: str
    time: str
    status: str
    #: Empty for a report that has none.
    embolism: str


class Day(NamedTuple):
    """The reports of one day and facility that have one embolism status."""

    day: str
    facility: str
    embolism: str
    reports: int
    flagged: int
    #: How many decisions stand on those reports, and how many of them differ from the model.
    reviewed: int
    overruled: int


class Index:
    def __init__(self, cache: Cache) -> None:
        self._select = cache.select

    def waiting(
        self, only: Filter, most: int, skip: int = 0, first: Place = _START
    ) -> list[tuple[Task, Listed]]:
        """The queue, from the task at `first` or the one that would follow it."""
        rows = self._select(
            f"""SELECT rank, age, start, excerpt, sections, {_LISTED}
            FROM waiting JOIN reports ON id = report_id
            WHERE waiting.rowid IN (
                SELECT rowid FROM waiting WHERE {_FILTERED.format("waiting")}
                AND (rank, age, report_id, start) >= (:rank, :age, :report_id, :start)
                ORDER BY rank, age, report_id, start LIMIT :most OFFSET :skip
            ) ORDER BY rank, age, report_id, start""",
            only._asdict() | first._asdict() | {"most": most, "skip": skip},
        )
        found = []
        for rank, age, start, excerpt, sections, *fields in rows:
            report = Listed(*fields)
            place = Place(rank, age, report.id, start)
            found.append((Task(place, excerpt, tuple(sections.split())), report))
        return found

    def backlog(self, only: Filter) -> Counter[str]:
        """How many tasks wait for each reason."""
        query = f"SELECT rank, sum(tasks) FROM backlog WHERE {_FILTERED.format('backlog')}"
        rows = self._select(f"{query} GROUP BY rank", only._asdict())
        return Counter({tasks.REASONS[rank]: count for rank, count in rows})

    def kinds(self) -> Counter[Filter]:
        """How many reports each facility has of each exam."""
        rows = self._select("SELECT facility, exam, reports FROM kinds WHERE reports > 0")
        return Counter({Filter(facility, exam): count for facility, exam, count in rows})

    def decisions(self) -> int:
        live = "kind = 'decision' AND value IS NOT NULL"
        return int(
            self._select(f"SELECT count(*) FROM records INDEXED BY decisions WHERE {live}")[0][0]
        )

    def report(self, report_id: str) -> Listed | None:
        rows = self._select(f"SELECT {_LISTED} FROM reports WHERE id = ?", [report_id])
        return Listed(*rows[0]) if rows else None

    def find(self, name: str, most: int) -> list[Listed]:
        """The newest reports that have this accession, patient id or id, in any letter case."""
        found: set[Listed] = set()
        for column in ("id", "folded_accession", "folded_patient_id") if name else ():
            query = f"SELECT {_LISTED} FROM reports WHERE {column} = ? ORDER BY day DESC LIMIT ?"
            found.update(Listed(*row) for row in self._select(query, [name.casefold(), most]))
        return sorted(found, key=lambda report: (report.time, report.id), reverse=True)[:most]

    def last_day(self, only: Filter, latest: str) -> str | None:
        """The last day with a report, up to `latest`."""
        rows = self._select(
            f"""SELECT day FROM days WHERE day <= :latest AND reports > 0
            AND {_FILTERED.format("days")} ORDER BY day DESC LIMIT 1""",
            only._asdict() | {"latest": latest},
        )
        return rows[0][0] if rows else None

    def days(self, only: Filter, first: str, last: str) -> list[Day]:
        rows = self._select(
            f"""SELECT day, facility, embolism, sum(reports), sum(flagged), sum(reviewed),
            sum(overruled) FROM days WHERE day BETWEEN :first AND :last AND reports > 0
            AND {_FILTERED.format("days")} GROUP BY day, facility, embolism""",
            only._asdict() | {"first": first, "last": last},
        )
        return [Day(*row) for row in rows]
