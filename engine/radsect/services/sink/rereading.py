"""The model, for the few reports that must be merged with the server's copy."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from radsect.errors import SetupError
from radsect.process.logs import log
from radsect.process.settings import ModelSettings
from radsect.report import Part, Report, Result
from radsect.services.sink.failures import Outage

if TYPE_CHECKING:
    from radsect.pipeline import Pipeline


class Rereader:
    """Threads share one. Most sinks never need the model, so it is loaded on first use."""

    def __init__(self, model: Path | None = None, headings: Mapping[str, Part] | None = None):
        # A resource's times have their zones, so this one is never used.
        zone = ZoneInfo("UTC")
        self._settings = ModelSettings(timezone=zone, model=model, headings=dict(headings or {}))
        self._lock = threading.Lock()
        self._pipeline: Pipeline | None = None

    def read(self, reports: Sequence[Report]) -> list[Result]:
        with self._lock:
            if self._pipeline is None:
                try:
                    self._pipeline = self._settings.pipeline()
                except SetupError as error:
                    raise Outage(f"--model: {error}") from None
                log.info("model_loaded", version=self._pipeline.model.identity.version)
            return self._pipeline.results_of(reports)
