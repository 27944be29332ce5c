"""Runs a request's body through the pipeline, without holding up other requests."""

import asyncio
from itertools import islice

from starlette.exceptions import HTTPException

from radsect import hl7
from radsect.errors import Rejection
from radsect.files import inputs
from radsect.files.inputs import InputSettings, Item
from radsect.process import metrics
from radsect.report import PlainText, Result
from radsect.services.web.settings import ServeSettings

MOST_INPUTS = 1000
#: Up to this size, the work is quicker than the hop to a thread is worth.
INLINE_BYTES = 32 * 1024

#: Where in the request it stood, such as "request, message 3", and what became of it.
Placed = tuple[str, Result]


class Converter:
    def __init__(self, settings: ServeSettings) -> None:
        self.settings = settings
        self._pipeline = settings.pipeline()
        self._turn = asyncio.Lock()  # A model serves one thread at a time.
        self._pipeline.process([PlainText("This loads the tokenizer.")], settings.validate_fhir)
        metrics.initialise()

    async def convert(self, body: bytes, reading: InputSettings, charset: str) -> list[Placed]:
        """The outcomes, at least one. `charset` is the request's own, or empty."""
        inline = len(body) <= INLINE_BYTES
        arguments = (body, reading, charset)
        items = (
            self._read(*arguments) if inline else await asyncio.to_thread(self._read, *arguments)
        )
        placed: list[Placed] = []
        for batch in inputs.batches(items):
            async with self._turn:
                placed += self._run(batch) if inline else await asyncio.to_thread(self._run, batch)
        metrics.count([result for _, result in placed])
        return placed

    def _read(self, body: bytes, reading: InputSettings, declared: str) -> list[Item]:
        try:
            content = hl7.decode(body, declared, "the request") if declared else body
        except Rejection as rejection:
            return [Item("request", rejection)]
        most = self.settings.max_request_bytes
        found = inputs.in_memory(content, "request", reading, self.settings.charset, most)
        items = list(islice(found, MOST_INPUTS + 1))
        if len(items) > MOST_INPUTS:
            raise HTTPException(413, f"The request has over {MOST_INPUTS:,} messages or rows.")
        if not items:
            raise HTTPException(400, "The request holds no message, row or text.")
        return items

    def _run(self, batch: list[Item]) -> list[Placed]:
        contents = [item.content for item in batch]
        results = self._pipeline.process(contents, self.settings.validate_fhir)
        return [(item.place, r) for item, found in zip(batch, results, strict=True) for r in found]
