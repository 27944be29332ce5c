"""The Python API: text or HL7 in, results out."""

import threading
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from pydantic import ConfigDict

from radsect import formats
from radsect.files import inputs, spool
from radsect.files.inputs import InputSettings
from radsect.process import collector
from radsect.process.settings import LocalZone, ModelSettings
from radsect.report import Result


class _EngineSettings(LocalZone, InputSettings, ModelSettings):
    model_config = ConfigDict(extra="forbid")


class Engine:
    """A loaded model with a site's settings. Threads may share one.

    The keywords are `model`, `text_column`, `id_column`, and the site settings of docs/settings.md.
    """

    def __init__(self, **settings: Any) -> None:
        self._settings = _EngineSettings(**settings)
        self._pipeline = self._settings.pipeline()
        self._lock = threading.Lock()

    def convert(self, report: str | bytes) -> list[Result]:
        """A result for each report in what `radsect convert` would read from a file."""
        return list(self.convert_many([report]))

    def convert_many(self, reports: Iterable[str | bytes]) -> Iterator[Result]:
        """The same for many inputs, in order, and faster than one at a time."""
        if isinstance(reports, str | bytes):
            raise TypeError("convert_many takes a list of reports; use convert for one")
        reading, charset = self._settings, self._settings.charset
        items = (one for each in reports for one in inputs.in_memory(each, "", reading, charset))
        for batch in inputs.batches(items):
            with self._lock, collector.paused():
                results = self._pipeline.process([item.content for item in batch])
            for found in results:
                yield from found

    def current(self, reports: Iterable[str | bytes]) -> Iterator[Result]:
        """Each report as all its messages leave it, after any that were skipped or rejected."""
        others = []

        def versions() -> Iterator[spool.Spooled]:
            for result in self.convert_many(reports):
                if not result.published:
                    others.append(result)
                if version := spool.spooled(result):
                    yield version

        merged = spool.current(versions())
        first = list(islice(merged, 1))  # By now every input has been read.
        yield from (*others, *first)
        yield from merged

    @staticmethod
    def render(result: Result, to: formats.FormatName = "fhir") -> bytes:
        """A result as `radsect convert --to` writes it."""
        form = formats.by_name(to)
        return form.head + form.render(result) + form.tail


@cache
def _default_engine() -> Engine:
    return Engine()


def convert(report: str | bytes) -> list[Result]:
    """`Engine().convert`, with the shipped model loaded once."""
    return _default_engine().convert(report)
