"""Links the reports that came before their patients. The server's tags say which they are."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

from radsect.formats.fhir import Json
from radsect.process.logs import log
from radsect.services.sink import links
from radsect.services.sink.delivery import Deliverer
from radsect.services.sink.directory import Directory
from radsect.services.sink.failures import Outage, Refusal
from radsect.services.sink.server import Server

# A server that never gets its patients may hold millions, so each turn reads only so far.
_PAGES_A_TURN = 5
_TURNS_AFTER_A_REFUSAL = 20


class Relinker:
    def __init__(self, server: Server, seconds: float) -> None:
        self._server = server
        self._seconds = seconds
        self._ended = threading.Event()
        #: The pages after the first, which are read a few at each turn.
        self._older: Iterator[list[Json]] = iter(())
        #: One member of a group does this for all.
        self.is_on_duty = False

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="relinker")
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()

    def _run(self) -> None:
        while not self._ended.wait(self._seconds):
            try:
                if self.is_on_duty:
                    self.take_turn()
            except (Outage, Refusal) as failure:
                log.warning("relinking_failed", detail=failure.detail)
                if isinstance(failure, Refusal) or failure.is_unsupported:
                    self._ended.wait(_TURNS_AFTER_A_REFUSAL * self._seconds)
            except Exception as error:
                # Not even a bug of ours may end the linking of other reports.
                log.warning("relinking_failed", detail=f"{type(error).__name__} in radsect")

    def take_turn(self) -> None:
        """The newest reports, whose patients are the likeliest to have come, and some older."""
        pages = self._server.tagged(links.UNLINKED_TAG)
        with closing(Directory(self._server)) as directory:
            self._link(next(pages), directory)
            read = 0
            for page in islice(self._older, _PAGES_A_TURN):
                self._link(page, directory)
                read += 1
            if read < _PAGES_A_TURN:
                self._older = pages

    def _link(self, reports: list[Json], directory: Directory) -> None:
        waiting = {one["id"]: key for one in reports if (key := links.patient_key(one))}
        directory.expect(waiting.values())
        deliverer = Deliverer(self._server, directory)
        for report_id, key in waiting.items():
            if self._ended.is_set():
                return
            try:
                if len(directory.find(key) or []) == 1:
                    deliverer.link(report_id)
            except (Outage, Refusal) as failure:
                if isinstance(failure, Outage) and failure.is_general:
                    raise
                log.warning("relinking_failed", detail=failure.detail)
