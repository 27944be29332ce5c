"""Shares batches among processes, and keeps their output in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from radsect.errors import SetupError

B = TypeVar("B")
T = TypeVar("T")

# Forked processes inherit the loaded model through this, where pickling could not send it.
_in_turn: Callable[[int, Any], Any]


def write(output: bytes) -> None:
    rest = memoryview(output)
    try:
        # With PYTHONUNBUFFERED set, a signal or a full disk cuts a write short without an error.
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would try the failed write again at exit, and print the error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise SystemExit(128 + signal.SIGPIPE) from None
        raise SetupError(f"the output cannot be written: {error.strerror}") from None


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
        output, rest = work(batch)
        # The output is five times the input, so each process writes its own. After a failure the
        # turn never moves on, so that the output has no gap.
        with turn_changed:
            turn_changed.wait_for(lambda: turn.value == number)
            write(output)
            turn.value += 1
            turn_changed.notify_all()
        return rest

    _in_turn = in_turn
    waiting: deque[Future[T]] = deque()
    with ProcessPoolExecutor(processes, context, _follow_parent) as pool:
        try:
            for number, batch in enumerate(batches):
                waiting.append(pool.submit(_call, number, batch))
                if len(waiting) > 3 * processes:
                    yield waiting.popleft().result()
            for future in waiting:
                yield future.result()
        except BrokenProcessPool:
            raise SetupError("a job was killed, perhaps for memory; lower --jobs") from None
        except BaseException:
            for process in multiprocessing.active_children():
                process.terminate()
            raise


def _follow_parent() -> None:
    """The parent answers Ctrl-C, and a job never outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call(number: int, batch: Any) -> Any:
    return _in_turn(number, batch)
