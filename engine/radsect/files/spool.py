"""Merges the messages of files of any size, in a temporary database that no name leads to."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from radsect.current import family, identity, merge, storage
from radsect.errors import Rejection, SetupError
from radsect.report import Result


class Spooled(NamedTuple):
    """A version, ready to pass between processes."""

    family_key: str
    data: bytes


def spooled(result: Result) -> Spooled | None:
    """What a message's result gives the merge, if anything."""
    version = family.version_in(result)
    if version is None or version.report is None:
        return None
    return Spooled(identity.family_key(version.report), storage.encode(version, with_envelope=True))


def current(arrivals: Iterable[Spooled]) -> Iterator[Result]:
    """Each report as it stands after all the messages, in order of first appearance."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("CREATE TABLE versions (family TEXT, data BLOB)")
            database.executemany("INSERT INTO versions VALUES (?, ?)", arrivals)
            database.execute("CREATE INDEX by_family ON versions (family)")
            yield from _in_order(database)
    except sqlite3.Error as error:
        raise SetupError(f"the temporary file cannot be written ({error}); set TMPDIR") from None


def _in_order(database: sqlite3.Connection) -> Iterator[Result]:
    # Only the numbers of reports whose family has been met wait in memory, and those are few.
    waiting: set[int] = set()
    firsts = (
        "SELECT rowid, family, rowid = (SELECT min(rowid) FROM versions WHERE family = v.family)"
    )
    for number, key, is_first in database.execute(f"{firsts} FROM versions AS v ORDER BY rowid"):
        if not is_first and number not in waiting:
            continue
        waiting.discard(number)
        rows = database.execute("SELECT rowid, data FROM versions WHERE family = ?", (key,))
        for first, result in _reports(rows):
            if first == number:
                yield result
            elif is_first:
                waiting.add(first)


def _reports(rows: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Result]]:
    """A family's reports, each with the number of its first message."""
    held: Sequence[Result] = []
    numbers: list[int] = []
    for number, data in rows:
        try:
            held = family.with_version(held, storage.decode(data))
        except Rejection as rejection:
            yield number, Result.rejected(rejection)
        numbers += [number] * (len(held) - len(numbers))
    for report in merge.reports(held):
        yield numbers[report.first], report.result
