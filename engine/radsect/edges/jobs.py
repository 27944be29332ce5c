"""Shares batches among processes, and keeps their output in order."""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

B = TypeVar("B")
T = TypeVar("T")

# Forked processes inherit the loaded model through this, where pickling could not send it.
_in_turn: Callable[[int, Any], Any]


def write(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.buffer.flush()


def in_order(
    work: Callable[[B], tuple[bytes, T]], batches: Iterable[B], processes: int
) -> Iterator[T]:
    """Writes each batch's bytes to standard output, and yields the rest of what `work` returns."""
    if processes == 1:
        for batch in batches:
            output, rest = work(batch)
            write(output)
            yield rest
        return

    global _in_turn
    context = multiprocessing.get_context("fork")
    turn, turn_changed = context.RawValue("q", 0), context.Condition()

    def in_turn(number: int, batch: B) -> T:
        # The output is five times the input, so each process writes its own.
        output = b""
        try:
            output, rest = work(batch)
        finally:
            with turn_changed:
                turn_changed.wait_for(lambda: turn.value == number)
                turn.value += 1
                turn_changed.notify_all()
                write(output)
        return rest

    _in_turn = in_turn
    waiting: deque[Future[T]] = deque()
    with ProcessPoolExecutor(processes, context) as pool:
        for number, batch in enumerate(batches):
            waiting.append(pool.submit(_call, number, batch))
            if len(waiting) > 3 * processes:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()


def _call(number: int, batch: Any) -> Any:
    return _in_turn(number, batch)
