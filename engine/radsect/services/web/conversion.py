"""Runs a request's body through the pipeline, without holding up other requests."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from starlette.exceptions import HTTPException

from radsect import batching, hl7
from radsect.errors import Rejection
from radsect.files import inputs
from radsect.files.inputs import InputSettings, Item
from radsect.process import metrics
from radsect.report import PlainText, Result
from radsect.services import weights
from radsect.services.web.settings import ServeSettings

MOST_INPUTS = 1000
#: Each may need a thread, in which to wait for its turn.
MOST_CONNECTIONS = 256
#: An answer is held whole, because its status depends on every outcome.
MOST_OUTPUT_BYTES = 64 << 20
_LIGHT_BYTES = 128 << 10

#: Where in the request it stood, such as "request, message 3", and what became of it.
Placed = tuple[str, Result]


T = TypeVar("T")


class _Lane:
    """A model, which serves one request at a time."""

    def __init__(self, settings: ServeSettings) -> None:
        self.turn = threading.Lock()
        self._validate = settings.validate_fhir
        self._pipeline = settings.pipeline()
        self._pipeline.process([PlainText("This loads the tokenizer.")], self._validate)

    def run(self, items: list[Item]) -> list[Placed]:
        placed: list[Placed] = []
        size = 0
        for batch in batching.batches(items, _weight):
            if size > MOST_OUTPUT_BYTES:
                advice = f"The results pass {MOST_OUTPUT_BYTES >> 20} MiB. Send fewer at once."
                raise HTTPException(413, advice)
            found = self._pipeline.process([item.content for item in batch], self._validate)
            for item, results in zip(batch, found, strict=True):
                placed += [(item.place, result) for result in results]
                size += weights.of_results(results)
        return placed


class Converter:
    """Heavy requests take seconds, so they have a lane of their own, and others pass them."""

    def __init__(self, settings: ServeSettings) -> None:
        self.settings = settings
        self._light, self._heavy = _Lane(settings), _Lane(settings)
        self._threads = ThreadPoolExecutor(MOST_CONNECTIONS)
        metrics.initialise()

    async def convert(
        self,
        body: bytes,
        reading: InputSettings,
        charset: str,
        render: Callable[[list[Placed]], T],
    ) -> T:
        """What `render` makes of the outcomes, of which there is at least one.

        `charset` is the request's own, or empty.
        """

        def work() -> T:
            items = self._read(body, reading, charset)
            is_heavy = sum(map(_weight, items)) > _LIGHT_BYTES
            lane = self._heavy if is_heavy else self._light
            # Rendering is inside the turn, so that one heavy request's results are held at a time.
            with lane.turn:
                placed = lane.run(items)
                metrics.count([result for _, result in placed])
                return render(placed)

        return await asyncio.wrap_future(self._threads.submit(work))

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


def _weight(item: Item) -> int:
    return weights.of_input(item.content)
